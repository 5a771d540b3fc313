# SPDX-License-Identifier: GPL-2.0-or-later
"""Fetching from Debian's archive, which apt verifies, without touching the host's apt state."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import filterfalse
from pathlib import Path

from amdvi_lab.build import owned
from amdvi_lab.build.sources import Upstream
from amdvi_lab.errors import LabError

KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
QEMU_SUITES = ("trixie-backports", "forky", "sid")
LINUX_SUITE = "trixie-backports"
XEN_SUITE = "trixie"
# A release such as trixie or testing, or its security updates; no backports or debug symbols
SUITE = r"[a-z]+(?:-security)?"


def _host_sources() -> list[tuple[str, str]]:
    """The address and suite of each apt source that may be Debian's, the likeliest first."""
    # Without release information, so that this works before the first `apt-get update`.
    query = ["indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE) $(COMPONENT)"]
    listing = subprocess.run(["apt-get", *query], capture_output=True, text=True).stdout
    sources = set(re.findall(rf"(?m)^(\S+) ({SUITE}) main$", listing))
    return sorted(sources, key=lambda source: ("debian.org" not in source[0], source))


def _is_security(source: tuple[str, str]) -> bool:
    return source[1].endswith("-security")


def _main_source() -> tuple[str, str]:
    """The address and suite of the first apt source that has Debian's signature.

    The suite's name is not enough, since vendors' archives use the same names.
    """
    if not shutil.which("apt-get") or not KEYRING.is_file():
        raise LabError("this host has no apt with Debian's keyring")
    if mirror := os.environ.get("AMDVI_LAB_DEBIAN_MIRROR"):
        return mirror, LINUX_SUITE

    complaints = []
    for source in filterfalse(_is_security, _host_sources()):
        with tempfile.TemporaryDirectory() as directory:
            apt = PrivateApt(Path(directory), [("deb", *source)], with_indexes=False)
            if apt.has_signed_release():
                return source
            complaints.append(apt.complaint)
    first = "".join(complaints[:1])
    raise LabError(f"apt reaches no Debian mirror, and AMDVI_LAB_DEBIAN_MIRROR is not set{first}")


def main_archive() -> str:
    return _main_source()[0]


class PrivateApt:
    def __init__(
        self, directory: Path, sources: list[tuple[str, str, str]], *, with_indexes: bool = True
    ) -> None:
        self.directory = directory
        self._with_indexes = with_indexes
        for name in ("lists/partial", "cache", "parts"):
            (directory / name).mkdir(parents=True)
        (directory / "status").touch()
        (directory / "sources.list").write_text(
            "".join(
                f"{kind} [signed-by={KEYRING} arch=amd64] {address} {suite} main\n"
                for kind, address, suite in dict.fromkeys(sources)
            )
        )
        # A suite that is gone or cannot be verified just offers nothing.
        errors = re.findall(r"(?m)^[EW]: (.*)", self._run("apt-get", "update").stderr)
        self.complaint = f": {errors[0]}" if errors else ""

    def _run(self, program: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        options = {
            "Dir::Etc::SourceList": self.directory / "sources.list",
            "Dir::Etc::SourceParts": self.directory / "parts",
            "Dir::State::Lists": self.directory / "lists",
            "Dir::State::Status": self.directory / "status",
            "Dir::Cache": self.directory / "cache",
            "Dir::Cache::pkgcache": "pkgcache.bin",
            "Acquire::Languages": "none",
            "Acquire::IndexTargets::deb::Packages::DefaultEnabled": self._with_indexes,
            "APT::Sandbox::User": "root",
        }
        argv = [program, *(f"-o{key}={value}" for key, value in options.items()), *arguments]
        return subprocess.run(argv, cwd=self.directory, capture_output=True, text=True)

    def has_signed_release(self) -> bool:
        """apt keeps a suite's Release file only if it has verified the signature."""
        return any(self.directory.glob("lists/*Release"))

    def query(self, *arguments: str) -> str:
        return self._run("apt-cache", *arguments).stdout

    def choose_version(self, package: str, upstream: Upstream) -> str:
        """The version last tested if it is still there, or else the newest of the series."""
        offers = [
            line.split("|")[1].strip() for line in self.query("madison", package).splitlines()
        ]
        pattern = re.compile(rf"(?:\d+:)?({re.escape(upstream.series)}\.(\d+))")
        ranked = [
            (match[1] == upstream.tested, int(match[2]), offer)
            for offer in offers
            if (match := pattern.match(offer))
        ]
        if not ranked:
            raise LabError(f"Debian offers no {package} {upstream.series}.x")
        return max(ranked)[2]

    def fetch(self, pattern: str, *arguments: str) -> Path:
        result = self._run("apt-get", *arguments)
        found = next(self.directory.glob(pattern), None)
        if result.returncode or not found:
            reason = (result.stderr.strip().splitlines() or ["nothing came"])[-1]
            raise LabError(f"apt-get cannot fetch {arguments[-1]}: {reason}")
        return found


@contextmanager
def _private_apt(beside: Path, sources: list[tuple[str, str, str]]) -> Iterator[PrivateApt]:
    with tempfile.TemporaryDirectory(prefix=owned.TEMPORARY_PREFIX, dir=beside.parent) as directory:
        yield PrivateApt(Path(directory), sources)


@contextmanager
def linux_packages(beside: Path) -> Iterator[PrivateApt]:
    mirror, suite = _main_source()
    suites = [(mirror, suite), (mirror, LINUX_SUITE)]
    if not os.environ.get("AMDVI_LAB_DEBIAN_MIRROR"):
        suites += filter(_is_security, _host_sources())
    sources = [("deb", *each) for each in suites]
    with _private_apt(beside, sources) as apt:
        yield apt


@contextmanager
def suite_packages(beside: Path, *suites: str) -> Iterator[PrivateApt]:
    with _private_apt(beside, [("deb", main_archive(), suite) for suite in suites]) as apt:
        yield apt


def fetch_qemu(upstream: Upstream, tarball: Path) -> None:
    mirror = main_archive()
    with _private_apt(tarball, [("deb-src", mirror, suite) for suite in QEMU_SUITES]) as apt:
        wanted = f"qemu={apt.choose_version('qemu', upstream)}"
        apt.fetch("qemu_*.orig.tar.*z", "source", "--download-only", wanted).rename(tarball)


def fetch_linux(upstream: Upstream, tarball: Path) -> None:
    package = f"linux-source-{upstream.series}"
    with linux_packages(tarball) as apt:
        deb = apt.fetch("*.deb", "download", f"{package}={apt.choose_version(package, upstream)}")
        unpack_deb(deb, apt.directory / "root")
        (apt.directory / f"root/usr/src/{package}.tar.xz").rename(tarball)


def unpack_deb(deb: Path, destination: Path) -> None:
    result = subprocess.run(["dpkg-deb", "-x", deb, destination], capture_output=True, text=True)
    if result.returncode:
        raise LabError(f"cannot unpack {deb.name}: {result.stderr.strip()}")
