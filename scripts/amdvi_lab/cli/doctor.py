# SPDX-License-Identifier: GPL-2.0-or-later
"""`amdvi-lab doctor`: what this host lacks. It changes nothing."""

import shutil
from argparse import Namespace

from amdvi_lab import build, host
from amdvi_lab.cli.parser import Commands
from amdvi_lab.paths import cache_root

COLD_BUILD_GIB = 5


def add(commands: Commands) -> None:
    commands.add("doctor", _diagnose, "say what this host lacks")


def _diagnose(_: Namespace) -> int:
    """Print a line for each problem or note. Return 1 if building cannot work as things are."""
    problems = [f"missing {need}" for need in host.missing("build")]
    if reason := host.why_unsupported():
        problems.append(reason)

    cache = cache_root()
    unbuilt = [name for name, recipe in build.RECIPES.items() if not recipe.is_built()]
    existing = next(folder for folder in (cache, *cache.parents) if folder.exists())
    free_gib = shutil.disk_usage(existing).free >> 30
    if unbuilt and free_gib < COLD_BUILD_GIB:
        problems.append(f"{free_gib} GiB free in the cache; a first build needs {COLD_BUILD_GIB}")

    for problem in problems:
        print(f"problem  {problem}")
    if not problems:
        print("ok       this host has all that building and running need")
    elif host.is_debian():
        print("note     `make run-vm` installs missing packages")
    for need in host.missing("test"):
        print(f"note     tests and linters also need {need}")
    print(
        f"note     cache {cache}: {free_gib} GiB free; to build: {', '.join(unbuilt) or 'nothing'}"
    )
    no_kvm = host.why_no_kvm()
    print(f"note     KVM is not usable: {no_kvm}" if no_kvm else "ok       KVM is usable")
    return 1 if problems else 0
