# SPDX-License-Identifier: GPL-2.0-or-later
"""Which Linux boots: ours, a tree, a package or a file. It is fetched or built when first used."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from amdvi_lab import build
from amdvi_lab.build import kconfig, prebuilt
from amdvi_lab.errors import LabError, UsageError
from amdvi_lab.guests import modules
from amdvi_lab.guests.knowledge import Knowledge, learn
from amdvi_lab.guests.symbols import is_elf
from amdvi_lab.paths import cache_root
from amdvi_lab.text.units import format_size

# QEMU reads the file whole. A vmlinux with all its debug information is smaller than this.
MAX_KERNEL_BYTES = 4 << 30


def head_of(path: Path, size: int, option: str = "--kernel") -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(size)
    except OSError as error:
        raise UsageError(f"{option}: {path}: {error.strerror}") from None


def is_bzimage(head: bytes) -> bool:
    return head[0x202:0x206] == b"HdrS"


def check_kernel(name: Path) -> None:
    if prebuilt.suite_in(name):
        return
    head = head_of(name, 0x206)
    if name.stat().st_size > MAX_KERNEL_BYTES:
        raise LabError(f"{name} is not a kernel: it is larger than {format_size(MAX_KERNEL_BYTES)}")
    if not head.startswith((b"\x7fELF", prebuilt.DEB_MAGIC)) and not is_bzimage(head):
        raise LabError(f"{name} is not a kernel: it is no bzImage, vmlinux or Debian package")


@dataclass(frozen=True)
class Kernel:
    """With neither `name` nor `tree`, it is ours."""

    name: Path | None = None  # a file, or debian:SUITE
    tree: Path | None = None
    parts: Sequence[str] = ()  # of our series, for the tree
    options: kconfig.UserOptions = kconfig.NONE
    is_debug: bool = False
    modules: Path | None = None
    needs_modules: bool = False  # A tree's may take long to build.

    @property
    def is_ours(self) -> bool:
        return not (self.name or self.tree)

    @cached_property
    def image(self) -> Path:
        """It stays the same if the sources are edited during the run."""
        if self.name:
            return prebuilt.kernel_in(self.name) or self.name
        if self.tree or self.options:
            from amdvi_lab.build import own

            if self.tree:
                return own.build_tree(self.tree, self.parts, self.options, self.needs_modules)
            return own.reconfigure(self.options, debug=self.is_debug) / "kernel"
        return build.artifact("debug-kernel" if self.is_debug else "kernel")

    def bootable_image(self) -> Path:
        """In the form that a boot loader takes, if we have that."""
        return self.image.with_name("bzImage") if self.is_ours else self.image

    @cached_property
    def module_folder(self) -> Path | None:
        if self.modules:
            return self.modules
        if self.is_ours:
            return self.image.parent if self.needs_modules else None
        if self.tree:
            from amdvi_lab.build import own

            return own.modules_of(self.image) if self.needs_modules else None
        return modules.beside(self.image)

    def symbols_file(self) -> Path | None:
        image = self.image.resolve()
        if self.is_ours or image.parent.parent.parent == cache_root().resolve() / "results":
            return image.with_name("vmlinux")
        if image.match("arch/x86/boot/bzImage") and (image.parents[3] / "vmlinux").is_file():
            return image.parents[3] / "vmlinux"
        return image if is_elf(image) else None

    def build_tree(self) -> Path | None:
        """For a kernel that we built and copied out: our build folder with its configuration."""
        if vmlinux := self.symbols_file():
            with suppress(OSError):
                for config in cache_root().glob("trees/linux-*/build/.config"):
                    if config.read_bytes() == vmlinux.with_name("config").read_bytes():
                        return config.parent
        return None

    def knowledge(self, given: Sequence[Path], folders: Sequence[Path]) -> Knowledge:
        vmlinux = self.symbols_file()
        # Modules are built beside their vmlinux. A distribution's have no debug information.
        own = [vmlinux.parent] if vmlinux and vmlinux != self.image.resolve() else []
        own += [self.modules] if self.modules else []
        if suite := self.name and prebuilt.suite_in(self.name):
            given = [
                prebuilt.debug_symbols_of(suite) if path == prebuilt.DEBUG_SYMBOLS else path
                for path in given
            ]
        return learn(self.image, vmlinux, given, [*folders, *own], self.build_tree())
