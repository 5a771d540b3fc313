# SPDX-License-Identifier: GPL-2.0-or-later
"""Builds a user's module for our kernel or for their tree. `headers.py` does it for Debian's."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from amdvi_lab import host
from amdvi_lab.build import kconfig, kernel
from amdvi_lab.build.job import Job
from amdvi_lab.build.own import Kbuild, configured_tree
from amdvi_lab.errors import LabError
from amdvi_lab.paths import locked


def _check_takes_modules(tree: Kbuild) -> None:
    if not tree.has_modules:
        raise LabError(
            "that kernel cannot load modules; give --kconfig MODULES=y to both `module` and `run`"
        )


def _compile(tree: Kbuild, folder: Path) -> None:
    # With relative paths, two trees can give the same compiler command, and Kbuild would then keep
    # the objects that were compiled for the other tree.
    tree.run(f"compiling {folder}", "KBUILD_ABS_SRCTREE=1", f"M={folder}", "modules")


def build_for_ours(folder: Path, options: kconfig.UserOptions, *, debug: bool) -> None:
    variant = replace(kernel.DEBUG_VARIANT if debug else kernel.BASE_VARIANT, options=options)
    host.ensure("build")
    with locked(variant.name) as lock:
        job = Job("module", lock)
        # The build folder may last have served another checkout, or other options.
        make = variant.compile(job)
        tree = Kbuild(job, make, folder, variant.build_folder(), kernel.ENVIRONMENT)
        _check_takes_modules(tree)
        _compile(tree, folder)


def build_for_tree(
    folder: Path, source: Path, parts: Sequence[str], options: kconfig.UserOptions
) -> None:
    with configured_tree(source, parts, options) as tree:
        _check_takes_modules(tree)
        # Building the tree's modules writes Module.symvers, which lists the exported symbols.
        tree.run("compiling", "bzImage", "modules")
        _compile(tree, folder)
