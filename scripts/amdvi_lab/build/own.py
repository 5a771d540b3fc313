# SPDX-License-Identifier: GPL-2.0-or-later
"""A user's own kernel: their Linux tree, or ours with their options."""

import hashlib
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from amdvi_lab import host
from amdvi_lab.build import kconfig, kernel, parts, patched_copy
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


@dataclass(frozen=True)
class Kbuild:
    """A configured kernel, and the way to run make on it."""

    job: Job
    make: Sequence[str]
    cwd: Path
    build: Path  # It has the .config.
    environment: dict[str, str]

    @property
    def has_modules(self) -> bool:
        return "CONFIG_MODULES=y" in (self.build / ".config").read_text()

    def run(self, doing: str, *arguments: str) -> None:
        self.job.run(doing, *self.make, *arguments, cwd=self.cwd, env=self.environment)


@contextmanager
def configured_tree(
    source: Path, names: Sequence[str], options: kconfig.UserOptions
) -> Iterator[Kbuild]:
    """Holds the lock of the tree's build. `names` are parts of our series.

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
        yield Kbuild(job, make, source, build, environment)


def build_tree(
    source: Path,
    names: Sequence[str] = (),
    options: kconfig.UserOptions = kconfig.NONE,
    needs_modules: bool = False,
) -> Path:
    """Returns its bzImage."""
    with configured_tree(source, names, options) as tree:
        if needs_modules and tree.has_modules:
            tree.run("compiling", "bzImage", "modules")
            shutil.rmtree(root := _modules_for(tree.build), ignore_errors=True)
            where = f"INSTALL_MOD_PATH={root}", "DEPMOD=true"
            tree.run("installing modules", *where, "modules_install")
        else:
            tree.run("compiling", "bzImage")
    return tree.build / "arch/x86/boot/bzImage"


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
