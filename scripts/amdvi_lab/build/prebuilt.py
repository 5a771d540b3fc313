# SPDX-License-Identifier: GPL-2.0-or-later
"""Kernels and hypervisors that come as Debian packages, unpacked into the cache."""

import gzip
import re
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

from amdvi_lab import host
from amdvi_lab.build import debian
from amdvi_lab.build.recipe import derived, identity
from amdvi_lab.errors import LabError, UsageError
from amdvi_lab.paths import cache_root, locked, new_directory
from amdvi_lab.text.messages import say

PREFIX = "debian:"
SUITES = ("bookworm", "bookworm-backports", "trixie", "trixie-backports", "forky", "sid")
# For --symbols: the debug package of the Debian kernel that boots
DEBUG_SYMBOLS = Path(f"{PREFIX}debug")
DEB_MAGIC = b"!<arch>\ndebian-binary"
# A kernel was one package, and is now several. Each ends in the kernel's release.
KERNEL_PACKAGE = re.compile(r"linux-(?:image|binary|modules|base)(?:-unsigned|-extra)?-(\d[^_\s]*)")
IMAGES = ("boot/vmlinuz-*", "usr/lib/modules/*/vmlinuz*", "lib/modules/*/vmlinuz*")


def suite_in(name: Path) -> str | None:
    if not str(name).startswith(PREFIX):
        return None
    if (suite := str(name).removeprefix(PREFIX)) not in SUITES:
        raise UsageError(f"--kernel: '{suite}' is not one of Debian's suites {', '.join(SUITES)}")
    return suite


def fetched(
    name: str,
    suites: Sequence[str],
    choose: Callable[[debian.PrivateApt], list[str]],
    finish: Callable[[Path], None] = lambda _: None,
) -> Path:
    """Downloads and unpacks the packages that `choose` names, and returns their folder.

    They are never updated, so that a test's kernel does not change between runs.
    """
    root = cache_root() / "downloads" / f"debian-{name}"
    if not root.is_dir():
        host.ensure("packages")
        with locked(root.name):
            if not root.is_dir():
                with new_directory(root) as partial, debian.suite_packages(partial, *suites) as apt:
                    for package in choose(apt):
                        say(f"debian: fetching {package}")
                        deb = apt.fetch(f"{package}_*.deb", "download", package)
                        debian.unpack_deb(deb, partial)
                    finish(partial)
    return root


def _kernel_packages(apt: debian.PrivateApt) -> list[str]:
    needed = apt.query("depends", "--important", "--recurse", "linux-image-amd64").splitlines()
    if not (packages := [*filter(KERNEL_PACKAGE.fullmatch, needed)]):
        raise LabError(f"the Debian mirror offers no kernel in that suite{apt.complaint}")
    return packages


def _with_siblings(deb: Path) -> list[Path]:
    """`deb`, and the other packages of the same kernel that lie in its folder."""
    host.ensure("packages")
    query = ["dpkg-deb", "--field", str(deb), "Package"]
    name = subprocess.run(query, capture_output=True, text=True, errors="replace").stdout.strip()
    if not (own := KERNEL_PACKAGE.fullmatch(name)):
        return [deb]
    others = ((path, KERNEL_PACKAGE.match(path.name)) for path in deb.parent.glob("linux-*.deb"))
    parts = {m[0]: path for path, m in sorted(others, key=lambda o: o[0]) if m and m[1] == own[1]}
    # The one that was named goes last, so that its files win.
    return [*(path for package, path in parts.items() if package != name), deb]


def _unpacked(deb: Path) -> Path:
    debs = _with_siblings(deb)

    def unpack(root: Path) -> None:
        for each in debs:
            debian.unpack_deb(each, root)

    return derived("packages", identity(debs), unpack)


def kernel_in(name: Path) -> Path | None:
    """The image of debian:SUITE or of a package. None if `name` is another kind of file."""
    if suite := suite_in(name):
        root = fetched(suite, [suite], _kernel_packages)
    else:
        with name.open("rb") as file:
            if file.read(len(DEB_MAGIC)) != DEB_MAGIC:
                return None
        root = _unpacked(name)
    images = (path for pattern in IMAGES for path in sorted(root.glob(pattern)))
    if not (image := next((path for path in images if not path.is_symlink()), None)):
        raise UsageError(
            f"{name} holds no kernel; if it is one part of a split package,"
            " put linux-binary-*.deb and linux-modules-*.deb beside it"
        )
    return image


def release_of(suite: str) -> str:
    root = fetched(suite, [suite], _kernel_packages)
    return next(
        path for above in ("usr/lib", "lib") for path in root.glob(f"{above}/modules/*")
    ).name


def debug_symbols_of(suite: str) -> Path:
    """A folder with the vmlinux and the modules of that suite's kernel, with their DWARF."""
    release = release_of(suite)

    def choose(apt: debian.PrivateApt) -> list[str]:
        if not apt.query("show", package := f"linux-image-{release}-dbg"):
            raise LabError(
                f"the Debian mirror has no {package}{apt.complaint}; if that kernel has been"
                " superseded, delete its folder below downloads/ in the cache"
            )
        return [package]

    return fetched(f"debug-{release}", [suite], choose)


def _xen_packages(apt: debian.PrivateApt) -> list[str]:
    names = apt.query("pkgnames", "xen-hypervisor-").split()
    if not (packages := [name for name in names if name.endswith("-amd64")]):
        raise LabError(f"the Debian mirror offers no Xen{apt.complaint}")
    return [max(packages)]


def xen() -> bytes:
    """The image of Debian's Xen, uncompressed."""
    root = fetched("xen", [debian.XEN_SUITE], _xen_packages)
    return gzip.decompress(next(root.glob("boot/xen-*.gz")).read_bytes())
