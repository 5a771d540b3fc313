# SPDX-License-Identifier: GPL-2.0-or-later
"""The model's core and the checker, built without QEMU.

Their unit tests and fuzzer are built with sanitizers, and the core's tools are optimised.
"""

import shutil
from pathlib import Path

from amdvi_lab import host
from amdvi_lab.build import qemu
from amdvi_lab.build.job import Job
from amdvi_lab.build.recipe import Recipe
from amdvi_lab.build.tree import mirror_checkout
from amdvi_lab.paths import CHECKOUT, cache_root, files_below

PROJECT = CHECKOUT / "hw"
HOME = PROJECT / "amd-iommu-shared/core"
CHECKER = PROJECT / "dma-check"

SANITIZERS = "-fsanitize=address,undefined -fno-sanitize-recover=all"
COVERAGE = "-fprofile-instr-generate -fcoverage-mapping"


def _model_inputs() -> list[Path]:
    build_files = PROJECT / "meson.build", PROJECT / "meson.options"
    return [Path(__file__).resolve(), *build_files, *files_below(HOME)]


def _test_inputs() -> list[Path]:
    checker = [path for path in files_below(CHECKER) if path.parent != CHECKER / "qemu"]
    return [*_model_inputs(), *checker]


def _project(name: str, files: list[Path]) -> tuple[Path, Path]:
    """The source and build directories of a copy of `files` in the cache."""
    home = cache_root() / "trees" / name
    return mirror_checkout(files, home) / PROJECT.name, home / "build"


def _build_tests(job: Job, output: Path) -> None:
    host.ensure("test")
    source, build = _project("unit-tests", _test_inputs())
    options = (
        "-Doptimization=1",
        f"-Dqemu_source={qemu.TREE.unpacked()}",
        f"-Dc_args={SANITIZERS} {COVERAGE} -fsanitize=fuzzer-no-link",
        f"-Dc_link_args={SANITIZERS} {COVERAGE}",
    )
    job.meson(source, build, *options, env={"CC": "clang"})
    for program in (*build.rglob("fuzz"), *build.rglob("test-*")):
        if program.is_file() and not program.suffix:
            shutil.copy(program, output)


def _build_tools(job: Job, output: Path) -> None:
    source, build = _project("model-tools", _model_inputs())
    tools = [str(HOME.relative_to(PROJECT) / path.stem) for path in files_below(HOME / "tools")]
    job.meson(source, build, "-Doptimization=2", "-Dwerror=false", targets=tools)
    for tool in tools:
        shutil.copy(build / tool, output)


TESTS = Recipe("core-tests", qemu.UPSTREAM, _test_inputs, _build_tests)
TOOLS = Recipe("core-tools", None, _model_inputs, _build_tools)
