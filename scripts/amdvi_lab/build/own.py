# SPDX-License-Identifier: GPL-2.0-or-later
"""A user's own work: their Linux tree, their options for our kernel, and their module for it."""

import hashlib
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from amdvi_lab import host
from amdvi_lab.build import headers, kconfig, kernel, parts, patched_copy
from amdvi_lab.build.job import Job, parallelism
from amdvi_lab.build.recipe import derived
from amdvi_lab.errors import LabError, UsageError
from amdvi_lab.paths import cache_root, locked
from amdvi_lab.text.messages import say

# Without these the guest cannot talk to the harness.
NEEDED = """\
CONFIG_BLK_DEV_INITRD=y
CONFIG_DEVTMPFS=y
CONFIG_VIRTIO_PCI=y
CONFIG_VIRTIO_CONSOLE=y
"""


def _check_needs(config: Path, name: object) -> None:
    if lacking := kernel.unhonoured(NEEDED, config.read_text()):
        raise LabError(f"{name} must have {', '.join(lacking)} built in")


def home_for(source: Path, is_copy: bool) -> Path:
    digest = hashlib.sha256(bytes(source)).hexdigest()[:8]
    return cache_root() / "trees" / f"own-{digest}{'-copy' if is_copy else ''}"


def _modules_for(build: Path) -> Path:
    return home_for(build, is_copy=False).with_suffix(".modules")


def modules_of(image: Path) -> Path | None:
    """The folder of the modules that `build_tree` made with that image."""
    return next(_modules_for(image.parents[3]).glob("lib/modules/*"), None)


def _configure(
    job: Job,
    source: Path,
    build: Path,
    theirs: Path | None,
    names: Sequence[str],
    options: kconfig.UserOptions,
) -> list[str]:
    """Starts from the tree's .config, `theirs`, or else from ours. Returns the make command."""
    build.mkdir(parents=True, exist_ok=True)
    make = ["make", f"-j{parallelism()}", f"O={build}"]
    if theirs:
        configs = parts.configs(names)
    else:
        # A tree from `patches edit` has these options. With any other, the user gets a note.
        configs = "base", *parts.configs(names or ["morsels", "planted"])
    wanted = kernel.fragment(*configs) + options.fragment
    dropped = kernel.configure(job, make, source, build, wanted, theirs or "tinyconfig")
    kernel.check_required(options, build)
    if dropped:
        say(f"that tree does not have {', '.join(dropped)}")
    return make


def _install_modules(job: Job, make: list[str], source: Path, build: Path) -> None:
    shutil.rmtree(root := _modules_for(build), ignore_errors=True)
    where = f"INSTALL_MOD_PATH={root}", "DEPMOD=true"
    job.run("installing modules", *make, *where, "modules_install", cwd=source)


def build_tree(
    source: Path,
    names: Sequence[str] = (),
    options: kconfig.UserOptions = kconfig.NONE,
    has_modules: bool = False,
) -> Path:
    """Returns its bzImage. `names` are parts of our series.

    A tree with a .config is built in place if nothing is to be changed, and any other outside.
    """
    source = source.resolve()
    if not (source / "arch/x86/Kconfig").is_file():
        raise UsageError(f"--kernel-tree: {source} is not a Linux source tree")
    host.ensure("build")

    theirs = source / ".config" if (source / ".config").is_file() else None
    needs_copy = bool(names or (options and theirs))
    home = home_for(source, needs_copy)
    with locked(home.name) as lock:
        job, environment = Job(home.name, lock), kernel.ENVIRONMENT
        if needs_copy:
            patched_copy.update(source, kernel.tree_with(names), home / "source")
            source, build = home / "source", home / "build"
        else:
            build = source if theirs else home
        if build == source:
            make, environment = ["make", f"-j{parallelism()}"], {"ARCH": "x86_64"}
        else:
            make = _configure(job, source, build, theirs, names, options)
        _check_needs(build / ".config", theirs or "the kernel")

        has_modules &= "CONFIG_MODULES=y" in (build / ".config").read_text()
        targets = ["bzImage", *["modules"] * has_modules]
        job.run("compiling", *make, *targets, cwd=source, env=environment)
        if has_modules:
            _install_modules(job, make, source, build)
    return build / "arch/x86/boot/bzImage"


def reconfigure(options: kconfig.UserOptions, *, debug: bool) -> Path:
    """Our kernel with those options too. Returns the folder of the result."""
    usual = kernel.DEBUG_VARIANT if debug else kernel.BASE_VARIANT

    def build(output: Path) -> None:
        host.ensure("build")
        # In the usual variant's build folder, so that only what the options touch is compiled
        with locked(usual.name) as lock:
            replace(usual, options=options).build(Job(usual.name, lock), output)

    result = derived("custom-kernel", f"{usual.recipe().result().name} {options}".encode(), build)
    if dropped := kernel.unhonoured(options.fragment, (result / "config").read_text()):
        say(f"our kernel does not have {', '.join(dropped)}")
    return result


def build_module(folder: Path, *, debug: bool, suite: str | None = None) -> list[Path]:
    """For our kernel, or else for that of Debian's suite."""
    folder = folder.resolve()
    if not any((folder / name).is_file() for name in ("Kbuild", "Makefile")):
        raise UsageError(f"{folder} has no Kbuild file, such as one with `obj-m += mine.o`")
    if suite:
        headers.build_module(folder, suite)
        return sorted(folder.rglob("*.ko"))

    variant = kernel.DEBUG_VARIANT if debug else kernel.BASE_VARIANT
    host.ensure("build")
    with locked(variant.name) as lock:
        job = Job("module", lock)
        # The tree may last have served another checkout.
        make = variant.compile(job)
        job.run(
            f"compiling {folder}",
            *make,
            f"M={folder}",
            "modules",
            cwd=folder,
            env=kernel.ENVIRONMENT,
        )
    return sorted(folder.rglob("*.ko"))
