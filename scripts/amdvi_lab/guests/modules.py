# SPDX-License-Identifier: GPL-2.0-or-later
"""A kernel's modules, for guest-image/agent/modules.c. Kmod resolves dependencies and aliases."""

import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from amdvi_lab import host
from amdvi_lab.build.cpio import Archive
from amdvi_lab.build.recipe import derived, identity
from amdvi_lab.errors import LabError, UsageError
from amdvi_lab.paths import files_below
from amdvi_lab.text.messages import indented_tail, say

# To reach the host, and for NVMe and VFIO. Those that are built in or absent are skipped.
ALWAYS = (
    *("virtio_pci", "virtio_console", "9pnet_virtio", "9p"),
    *("nvme", "vfio_iommu_type1", "vfio_pci"),
)

IMAGE = "/run/amdvi-lab"
# kmod wants a version in the path. The guest links the index under its real one.
VERSION = "0.0"
MODPROBE = f"""#!{IMAGE}/bin/sh
exec {IMAGE}/kmod/ld-linux-x86-64.so.2 --library-path {IMAGE}/kmod {IMAGE}/kmod/modprobe "$@"
"""
# Newer versions of kmod, such as Debian 13's, load these with dlopen() when a module needs one.
DECOMPRESSORS = ("liblzma.so.5", "libzstd.so.1", "libz.so.1")


def beside(kernel: Path) -> Path | None:
    """For ROOT/boot/vmlinuz-VERSION or .../modules/VERSION/vmlinuz, installed or just unpacked."""
    kernel = kernel.resolve()
    if kernel.parent.parent.name == "modules":
        return kernel.parent if (kernel.parent / "kernel").is_dir() else None
    version = kernel.name.partition("-")[2]
    folders = (kernel.parent.parent / lib / "modules" / version for lib in ("lib", "usr/lib"))
    return next((folder for folder in folders if version and (folder / "kernel").is_dir()), None)


def parse(request: str) -> tuple[str, list[str]]:
    """From `NAME [PARAMETER=VALUE...]` to the name, and words for the kernel's command line."""
    name, *parameters = request.split() or [""]
    if not re.fullmatch(r"\w[\w-]*", name):
        raise UsageError(f"--load takes 'MODULE [PARAMETER=VALUE...]', not '{request}'")
    return name, [f"{name}.{parameter}" for parameter in parameters]


def _kmod(tool: str, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
    # Without the host's own configuration
    argv = [tool, "--config=/dev/null", *arguments]
    return subprocess.run(argv, executable=host.program("kmod"), capture_output=True, text=True)


def _index(folder: Path, state: bytes) -> Path:
    """A root for kmod, with links to what is in `folder`, which is the user's and is only read."""

    def make(root: Path) -> None:
        (home := root / "lib/modules" / VERSION).mkdir(parents=True)
        for entry in folder.iterdir():
            if not entry.name.startswith("modules.") or entry.suffix in (".order", ".modinfo"):
                (home / entry.name).symlink_to(entry)
        if (builtin := folder / "modules.builtin").is_file():
            (home / builtin.name).symlink_to(builtin)
        if (home / "kernel").is_dir():
            say("modules: indexing")
        if (result := _kmod("depmod", "--basedir", root, VERSION)).returncode:
            raise LabError(f"cannot index the modules in {folder}", indented_tail(result.stderr, 5))

    return derived("module-index", state, make)


def _needed_for(name: str, root: Path) -> list[Path] | None:
    result = _kmod("modprobe", "-d", root, "-S", VERSION, "--show-depends", name)
    files = re.findall(r"(?m)^insmod (.*?\.ko(?:\.\w+)?)(?: |$)", result.stdout)
    return None if result.returncode else [*map(Path, files)]


def _libraries_of(kmod: Path) -> list[Path]:
    """ldd also lists what is preloaded, with its dependencies, and skips what the host lacks."""
    environment = os.environ | {"LD_PRELOAD": " ".join(DECOMPRESSORS)}
    listing = subprocess.run(
        ["ldd", kmod], env=environment, capture_output=True, text=True, check=True
    ).stdout
    return [*map(Path, re.findall(r"/\S+", listing))]


def _add_kmod(archive: Archive) -> None:
    kmod = host.program("kmod")
    for library in _libraries_of(kmod):
        archive.file(f"kmod/{library.name}", library.read_bytes(), 0o755)
    archive.file("kmod/modprobe", kmod.read_bytes(), 0o755)
    archive.file("usr/bin/modprobe", MODPROBE.encode(), 0o755)


def _pack(folder: Path, root: Path, wanted: Sequence[str], asked: Sequence[str]) -> bytes:
    needed = {name: _needed_for(name, root) for name in (*wanted, *asked)}
    if lacking := [name for name in asked if needed[name] is None]:
        raise UsageError(f"--load: that kernel has no module '{lacking[0]}'")

    archive, home = Archive(), root / "lib/modules" / VERSION
    _add_kmod(archive)
    archive.directory("modules")
    for file in sorted({file for files in needed.values() for file in files or ()}):
        archive.file(f"modules/{file.relative_to(home)}", file.read_bytes())
    for entry in sorted(home.iterdir()):
        if entry.is_symlink():
            archive.symlink(f"module-index/{entry.name}", f"{IMAGE}/modules/{entry.name}")
        elif entry.suffix != ".symbols":
            archive.file(f"module-index/{entry.name}", entry.read_bytes())
    at_boot = " ".join(name for name, files in needed.items() if files)
    archive.file("module-index/at-boot", at_boot.encode())
    return archive.finish()


def archive(folder: Path, wanted: Sequence[str], asked: Sequence[str]) -> Path:
    """An initramfs with kmod, the index and those modules. The kernel must have those `asked`."""
    host.ensure("modules")
    folder = folder.resolve()
    state = bytes(folder) + identity(file for file in files_below(folder) if ".ko" in file.name)

    def make(output: Path) -> None:
        (output / "initrd").write_bytes(_pack(folder, _index(folder, state), wanted, asked))

    inputs = repr((wanted, asked)).encode() + Path(__file__).read_bytes()
    return derived("modules", state + inputs, make) / "initrd"
