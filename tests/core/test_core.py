# SPDX-License-Identifier: GPL-2.0-or-later
"""The C unit tests and the fuzzer of the model's core and of the checker, with ASan and UBSan."""

import json
import os
import subprocess

import pytest

import soak
from amdvi_lab.build import core

UNIT_TESTS = sorted(path.stem for path in core.PROJECT.rglob("tests/test-*.c"))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs a program once, however many tests ask, and returns its coverage profile."""
    folder = tmp_path_factory.mktemp("core")

    def run(name, *arguments):
        profile = folder / f"{name}.profraw"
        if not profile.exists():
            env = os.environ | {"LLVM_PROFILE_FILE": str(profile), "G_SLICE": "always-malloc"}
            argv = [core.TESTS.ensure() / name, *arguments]
            result = subprocess.run(argv, env=env, cwd=folder, capture_output=True, text=True)
            if result.returncode:
                profile.unlink(missing_ok=True)
                pytest.fail(result.stdout + result.stderr[-6000:], pytrace=False)
        return profile

    return run


def short_fuzz(run):
    effort = "-runs=25000", "-max_len=256", "-len_control=0", "-entropic=0"
    return run("fuzz", "-seed=1", *effort, "-timeout=20")


@pytest.mark.parametrize("name", UNIT_TESTS)
def test_unit(run, name):
    assert run(name).stat().st_size


def test_seeded_fuzzing(run):
    assert short_fuzz(run).stat().st_size


def test_line_coverage(run, tmp_path):
    profiles = [short_fuzz(run), *map(run, UNIT_TESTS)]
    subprocess.run(["llvm-profdata", "merge", "-o", tmp_path / "all", *profiles], check=True)
    objects = [f"-object={core.TESTS.ensure() / name}" for name in UNIT_TESTS]
    options = [
        "-summary-only",
        "-ignore-filename-regex=/(core|dma-check)/tests/|/usr/|/trees/qemu-",
        f"-instr-profile={tmp_path / 'all'}",
    ]
    export = ["llvm-cov", "export", core.TESTS.ensure() / "fuzz", *objects, *options]
    lines = json.loads(subprocess.check_output(export))["data"][0]["totals"]["lines"]
    print(f"{lines['covered']} of {lines['count']} lines")
    assert lines["percent"] >= 95


@pytest.mark.long
def test_fuzzing():
    subprocess.run(["make", "fuzz", f"DURATION={120 * soak.FACTOR}"], cwd=core.CHECKOUT, check=True)
