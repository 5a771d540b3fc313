# SPDX-License-Identifier: GPL-2.0-or-later
"""What the host must have, and installing it on Debian."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from amdvi_lab.errors import LabError
from amdvi_lab.paths import locked
from amdvi_lab.text.messages import indented_tail, say

FIRMWARE_DIRS = (
    *(Path("/usr/share") / name for name in ("seabios", "qemu", "qemu-firmware", "ovmf")),
    Path("/usr/lib/ipxe/qemu"),
)


def find_firmware(name: str) -> Path | None:
    return next((d / name for d in FIRMWARE_DIRS if (d / name).is_file()), None)


def find_busybox() -> Path | None:
    """A statically linked busybox."""
    for name in ("busybox-static", "busybox.static", "busybox"):
        found = shutil.which(name)
        if found and b"/ld-" not in Path(found).read_bytes()[:4096]:
            return Path(found)
    return None


def find_program(name: str) -> Path | None:
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    return Path(found) if found else None


def program(name: str) -> Path:
    if not (found := find_program(name)):
        raise LabError(f"this host lacks the program {name}")
    return found


def _succeeds(*argv: str, stdin: str = "") -> bool:
    if not shutil.which(argv[0]):
        return False
    return subprocess.run(argv, input=stdin.encode(), capture_output=True).returncode == 0


@dataclass(frozen=True)
class Need:
    package: str  # Debian's name
    kind: str
    name: str

    def is_met(self) -> bool:
        match self.kind:
            case "program":
                return find_program(self.name) is not None
            case "header":
                return _succeeds("gcc", "-E", "-", stdin=f"#include <{self.name}>")
            case "library":
                return _succeeds("pkg-config", "--exists", self.name)
            case "shared library":
                from ctypes.util import find_library

                return find_library(self.name) is not None
            case "static library":
                argv = ("gcc", "-static", "-xc", "-", f"-l:{self.name}", "-o", os.devnull)
                return _succeeds(*argv, stdin="int main(void) { return 0; }")
            case "file":
                return Path(self.name).exists()
            case "firmware":
                return find_firmware(self.name) is not None
            case "static program":
                return find_busybox() is not None
            case _:
                link = ("clang", f"-fsanitize={self.name}", "-xc", "-", "-o", os.devnull)
                return _succeeds(*link, stdin="int LLVMFuzzerTestOneInput(void) { return 0; }")

    def __str__(self) -> str:
        return f"{self.kind} {self.name} (Debian: {self.package})"


def _programs(**packages: str) -> tuple[Need, ...]:
    return tuple(Need(package, "program", name) for name, package in packages.items())


NEEDS: dict[str, tuple[Need, ...]] = {
    "build": (
        *_programs(gcc="gcc", make="make", ninja="ninja-build", flex="flex", bison="bison"),
        *_programs(bc="bc", perl="perl", patch="patch", xz="xz-utils", strip="binutils"),
        *_programs(setpriv="util-linux"),
        Need("pkg-config", "program", "pkg-config"),
        Need("libc6-dev", "header", "stdio.h"),
        Need("libc6-dev", "static library", "libc.a"),
        Need("libelf-dev", "header", "gelf.h"),
        Need("libglib2.0-dev", "library", "glib-2.0"),
        Need("libslirp-dev", "library", "slirp"),
        Need("zlib1g-dev", "library", "zlib"),
        Need("libjson-c-dev", "library", "json-c"),
        Need("libcmocka-dev", "library", "cmocka"),
        Need("seabios", "firmware", "bios-256k.bin"),
        Need("qemu-system-data", "firmware", "pvh.bin"),
        Need("ipxe-qemu", "firmware", "efi-e1000e.rom"),
        Need("busybox-static", "static program", "busybox"),
    ),
    # For a QEMU that was built elsewhere
    "run": (
        *_programs(setpriv="util-linux", addr2line="binutils"),
        Need("libglib2.0-0", "shared library", "glib-2.0"),
        Need("libslirp0", "shared library", "slirp"),
    ),
    "modules": _programs(kmod="kmod"),
    "packages": (Need("dpkg", "program", "dpkg-deb"),),
    "coverage": _programs(genhtml="lcov"),
    "perf": _programs(perf="linux-perf"),
    "uefi": (Need("ovmf", "firmware", "OVMF.fd"),),
    "test": (
        *_programs(kmod="kmod", fio="fio", nvme="nvme-cli", iasl="acpica-tools"),
        *_programs(git="git", gdb="gdb", shellcheck="shellcheck", clang="clang", sparse="sparse"),
        *_programs(dropbear="dropbear-bin", ssh="openssh-client"),
        Need("llvm", "program", "llvm-cov"),
        Need("libclang-rt-dev", "sanitizer", "fuzzer"),
    ),
    "test-long": _programs(chromium="chromium"),
    "kselftests": (
        Need("libcap-dev", "static library", "libcap.a"),
        Need("uuid-dev", "static library", "libuuid.a"),
    ),
    "rust": _programs(cargo="cargo", rustc="rustc"),
    "rust-lint": (Need("rust-clippy", "program", "cargo-clippy"), *_programs(rustfmt="rustfmt")),
    "dpdk": (Need("dpdk-dev", "program", "dpdk-testpmd"),),
    "iso": (
        Need("xorriso", "program", "xorriso"),
        Need("grub-common", "program", "grub-mkrescue"),
        Need("grub-pc-bin", "file", "/usr/lib/grub/i386-pc/kernel.img"),
    ),
    "debian-disk": _programs(
        mmdebstrap="mmdebstrap", genext2fs="genext2fs", resize2fs="e2fsprogs", sfdisk="fdisk"
    ),
    "deb": (
        *_programs(zstd="zstd"),
        Need("dpkg", "program", "dpkg-deb"),
        Need("libssl-dev", "header", "openssl/opensslv.h"),
    ),
}


def is_debian() -> bool:
    import platform

    try:
        return platform.freedesktop_os_release().get("ID") == "debian"
    except OSError:
        return False


def missing(group: str) -> list[Need]:
    return [need for need in NEEDS[group] if not need.is_met()]


def _install(packages: list[str]) -> None:
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    say(f"installing host packages{' with sudo' if sudo else ''}: {' '.join(packages)}")
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    # One broken third-party source fails the update, but need not fail the installation.
    for arguments in (["update"], ["install", "--no-install-recommends", *packages]):
        result = subprocess.run(
            [*apt, *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
    if result.returncode:
        raise LabError("apt-get could not install them", indented_tail(result.stderr, 10))


def ensure(group: str) -> None:
    """Installs the group's missing packages on Debian, if allowed. Otherwise raises an error."""
    if not missing(group):
        return
    may_install = os.geteuid() == 0 or shutil.which("sudo")
    with locked("host-packages"):
        lacking = missing(group)
        if lacking and may_install and is_debian() and not os.environ.get("AMDVI_LAB_NO_INSTALL"):
            _install(sorted({need.package for need in lacking}))
            lacking = missing(group)
    if lacking:
        raise LabError("this host lacks " + ", ".join(map(str, lacking)))


def why_no_kvm() -> str | None:
    """A /dev/kvm that opens is not enough: without SVM or VMX a guest hangs silently."""
    if not {"svm", "vmx"} & set(Path("/proc/cpuinfo").read_text().split()):
        return "the CPU shows neither svm nor vmx"
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return "/dev/kvm is missing or not writable"
    return None


def why_unsupported() -> str | None:
    if (sys.platform, os.uname().machine) != ("linux", "x86_64"):
        return "the guest is built with the host's compiler, so the host must be x86-64 Linux"
    return None
