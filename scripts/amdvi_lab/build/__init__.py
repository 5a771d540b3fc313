# SPDX-License-Identifier: GPL-2.0-or-later
"""Fetches, patches and builds QEMU, Linux and the guest's tools, in the cache.

`sources.py` fetches a tarball, `tree.py` patches it, and a Recipe (`recipe.py`) builds it.

A result's folder is named after the hash of its inputs, appears only once it is complete, and is
never changed. All checkouts share the trees, so a build holds its recipe's lock and first makes the
tree match this checkout. A recipe's lock is taken before those of trees and downloads. Only what
`owned.py` recognises as the lab's own is ever deleted.
"""

from collections.abc import Sequence
from pathlib import Path

from amdvi_lab.build import accel, image, kernel, qemu, rust
from amdvi_lab.build.recipe import Recipe
from amdvi_lab.errors import UsageError

_ALL = qemu.RECIPE, kernel.RECIPE, image.RECIPE, accel.RECIPE, kernel.DEBUG, rust.RECIPE
RECIPES: dict[str, Recipe] = {recipe.name: recipe for recipe in _ALL}

ARTIFACTS: dict[str, tuple[Recipe, str]] = {
    "qemu": (qemu.RECIPE, qemu.BINARY),
    "kernel": (kernel.RECIPE, "kernel"),
    "vmlinux": (kernel.RECIPE, "vmlinux"),
    "bzimage": (kernel.RECIPE, "bzImage"),
    "debug-kernel": (kernel.DEBUG, "kernel"),
    "debug-vmlinux": (kernel.DEBUG, "vmlinux"),
    "initrd": (image.RECIPE, "initrd"),
    "sdk": (image.RECIPE, ""),
    "accel": (accel.RECIPE, accel.BINARY),
    "rust": (rust.RECIPE, ""),
}


def recipes_named(names: Sequence[str]) -> list[Recipe]:
    """The recipes with those names. With no names, those that a plain run needs."""
    if unknown := [name for name in names if name not in RECIPES]:
        raise UsageError(f"cannot build '{unknown[0]}': choose from {', '.join(RECIPES)}")
    return [RECIPES[name] for name in dict.fromkeys(names or ("qemu", "kernel", "image"))]


def artifact(name: str) -> Path:
    """The path of one of ARTIFACTS, built first if need be."""
    recipe, relative = ARTIFACTS[name]
    return recipe.ensure() / relative
