# SPDX-License-Identifier: GPL-2.0-or-later
"""The model's core without QEMU: under sanitizers for its tests, and optimised for its tools."""

import shutil
from pathlib import Path

from amdvi_lab import host
from amdvi_lab.build.job import Job
from amdvi_lab.build.recipe import Recipe
from amdvi_lab.build.tree import mirror_checkout
from amdvi_lab.paths import CHECKOUT, cache_root, files_below

HOME = CHECKOUT / "hw/amd-iommu-shared/core"

SANITIZERS = "-fsanitize=address,undefined -fno-sanitize-recover=all"
COVERAGE = "-fprofile-instr-generate -fcoverage-mapping"


def _inputs() -> list[Path]:
    return [Path(__file__).resolve(), *files_below(HOME)]


def _project(name: str) -> tuple[Path, Path]:
    home = cache_root() / "trees" / name
    return mirror_checkout(files_below(HOME), home) / HOME.relative_to(CHECKOUT), home / "build"


def _build_tests(job: Job, output: Path) -> None:
    host.ensure("test")
    source, build = _project("core-tests")
    compile_flags = f"-Dc_args={SANITIZERS} {COVERAGE} -fsanitize=fuzzer-no-link"
    link_flags = f"-Dc_link_args={SANITIZERS} {COVERAGE}"
    job.meson(source, build, "-Doptimization=1", compile_flags, link_flags, env={"CC": "clang"})
    for program in (build / "fuzz", *build.glob("test-*")):
        if program.is_file():
            shutil.copy(program, output)


def _build_tools(job: Job, output: Path) -> None:
    source, build = _project("core-tools")
    tools = [path.stem for path in files_below(HOME / "tools")]
    job.meson(source, build, "-Doptimization=2", "-Dwerror=false", targets=tools)
    for tool in tools:
        shutil.copy(build / tool, output)


TESTS = Recipe("core-tests", None, _inputs, _build_tests)
TOOLS = Recipe("core-tools", None, _inputs, _build_tools)
