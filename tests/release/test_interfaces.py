# SPDX-License-Identifier: GPL-2.0-or-later
"""The commands, options, properties and C headers of release 0.1.0, which 0.1.0/ lists, remain.

test_python_names.py does the same for Python.
"""

import subprocess
from pathlib import Path

import pytest

import surface
from amdvi_lab import build
from amdvi_lab.paths import CHECKOUT

RELEASE = Path(__file__).with_name("0.1.0")
# CHANGELOG.md gives the upgrade step for each of these.
RENAMED = {
    "option --target": "option --vm-target",
    "option --device": "option --vm-device",
    "option --broken-tables": "option --vm-broken-tables",
}


def released(name):
    lines = (RELEASE / f"{name}.txt").read_text().splitlines()
    facts = [line for line in lines if not line.startswith("#")]
    assert facts
    return facts


def as_named_today(fact):
    subject, colon, rest = fact.partition(": ")
    return RENAMED.get(subject, subject) + colon + rest


def assert_kept(name, facts):
    today = set(facts)
    lost = [fact for fact in released(name) if as_named_today(fact) not in today]
    assert not lost, "\n".join(["these no longer hold:", *lost])


@pytest.mark.parametrize(
    "name", ["command-line", "make-targets", "pytest-plugin", "device-properties", "monitor"]
)
def test_interface_is_kept(name):
    assert_kept(name, getattr(surface, name.replace("-", "_"))())


def test_c_interfaces_compile_and_link_against_the_installed_library(tmp_path):
    installed = build.RECIPES["image"].ensure()
    folders = installed / "include", CHECKOUT / "guest-kernel/src/include/uapi", CHECKOUT / "hw"
    argv = ["cc", "-Wall", "-Werror", *(f"-I{folder}" for folder in folders), "-o", tmp_path / "a"]
    argv += [RELEASE / "headers.c", installed / "lib/libmorsel.a"]
    result = subprocess.run(argv, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
