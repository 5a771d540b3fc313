# SPDX-License-Identifier: GPL-2.0-or-later
"""Upstream tarballs: one that the user names, or Debian's, or the project's own."""

import hashlib
import json
import os
import re
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

from amdvi_lab.errors import LabError
from amdvi_lab.paths import cache_root, locked, new_directory, write_if_changed
from amdvi_lab.text.messages import say

TARBALL = "source.tar"


@dataclass(frozen=True)
class Release:
    version: str
    sha256: str  # of its tarball


@dataclass(frozen=True)
class Source:
    tarball: Path
    version: str
    sha256: str


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def download(url: str, destination: Path) -> None:
    import http.client
    import urllib.request

    try:
        with urllib.request.urlopen(url, timeout=60) as response, destination.open("wb") as file:
            shutil.copyfileobj(response, file)
            promised = response.headers.get("Content-Length")
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise LabError(f"cannot download {url}: {getattr(error, 'reason', error)}") from None
    if promised and int(promised) != destination.stat().st_size:
        raise LabError(f"the download of {url} was cut short")


@dataclass(frozen=True)
class Upstream:
    """A project whose source we patch. Once fetched, a version stays until it is deleted."""

    name: str
    series: str
    tested: str
    release_site: str
    release_file: str  # with {} for the version
    checksum_file: str | None  # beside the releases
    version_file: str  # in the tarball
    parse_version: Callable[[str], str]
    from_debian: Callable[["Upstream", Path], None]

    def _setting(self, suffix: str) -> str:
        return os.environ.get(f"AMDVI_LAB_{self.name.upper()}_{suffix}", "")

    def _directory(self) -> Path:
        choice = self.series
        if named := self._setting("TARBALL"):
            identity = [named, self._setting("SHA256")]
            if Path(named).is_file():
                status = Path(named).stat()
                identity += [str(Path(named).resolve()), f"{status.st_size} {status.st_mtime_ns}"]
            choice = hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
        return cache_root() / "downloads" / f"{self.name}-{choice}"

    def _adopted(self) -> Path:
        return cache_root() / "downloads" / f"{self.name}-{self.series}.adopted"

    def is_named_by_user(self) -> bool:
        return bool(self._setting("TARBALL"))

    def adopt(self, release: Release) -> None:
        """Assumes this release until one is fetched, so imported builds need no download."""
        write_if_changed(self._adopted(), json.dumps(asdict(release)).encode())

    def is_fetched(self) -> bool:
        return self._directory().is_dir()

    def is_known(self) -> bool:
        """Whether `release` can answer without a download."""
        return self.is_fetched() or (self._adopted().is_file() and not self.is_named_by_user())

    def release(self) -> Release:
        if self.is_known() and not self.is_fetched():
            return Release(**json.loads(self._adopted().read_text()))
        source = self.fetch()
        return Release(source.version, source.sha256)

    def fetch(self) -> Source:
        directory = self._directory()
        if not directory.is_dir():
            with locked(f"{self.name}-download"):
                if not directory.is_dir():
                    with new_directory(directory) as partial:
                        self._fetch_into(partial)
        facts = json.loads((directory / "source.json").read_text())
        return Source(directory / TARBALL, facts["version"], facts["sha256"])

    def _fetch_into(self, directory: Path) -> None:
        tarball = directory / TARBALL
        say(f"{self.name}: fetching the source")
        if named := self._setting("TARBALL"):
            origin = self._from_user(named, tarball)
        else:
            origin = self._from_anywhere(tarball)

        sha256 = sha256_of(tarball)
        if self._setting("SHA256").strip().lower() not in ("", sha256):
            raise LabError(f"{origin} has SHA-256 {sha256}, not {self._setting('SHA256')}")
        version = self._version_in(tarball, origin)
        facts = {"version": version, "sha256": sha256, "origin": origin}
        (directory / "source.json").write_text(json.dumps(facts))
        untested = "" if version == self.tested else f" (last tested: {self.tested})"
        say(f"{self.name}: using {version} from {origin}{untested}")

    def _from_user(self, named: str, tarball: Path) -> str:
        if re.match(r"https?://", named):
            download(named, tarball)
        elif Path(named).is_file():
            shutil.copyfile(named, tarball)
        else:
            raise LabError(f"AMDVI_LAB_{self.name.upper()}_TARBALL names no file: {named}")
        return named

    def _from_anywhere(self, tarball: Path) -> str:
        try:
            self.from_debian(self, tarball)
        except LabError as error:
            say(f"{self.name}: {error.message}; trying the project's own release")
        else:
            return "Debian"

        try:
            return self._from_release(tarball)
        except LabError as error:
            hint = f"set AMDVI_LAB_{self.name.upper()}_TARBALL to a {self.series}.x tarball"
            raise LabError(f"{error.message}; {hint}") from None

    def _from_release(self, tarball: Path) -> str:
        site = (self._setting("SITE") or self.release_site).rstrip("/")
        name = self.release_file.format(self.tested)
        download(f"{site}/{name}", tarball)
        if self.checksum_file:
            sums = tarball.with_name("checksums")
            download(f"{site}/{self.checksum_file}", sums)
            if f"{sha256_of(tarball)}  {name}" not in sums.read_text(errors="replace").splitlines():
                raise LabError(f"{site}/{name} does not match {self.checksum_file}")
        return f"{site}/{name}"

    def _version_in(self, tarball: Path, origin: str) -> str:
        """Reads the whole archive, and so has its decompressor check it too."""
        member = ["--wildcards", "--no-wildcards-match-slash", f"*/{self.version_file}"]
        result = subprocess.run(
            ["tar", "-xOf", tarball, *member], capture_output=True, text=True, errors="replace"
        )
        if result.returncode:
            raise LabError(f"{origin} is damaged, or is no tarball of {self.name}")
        version = self.parse_version(result.stdout)
        if not version.startswith(f"{self.series}."):
            raise LabError(f"{origin} holds {self.name} {version}, but {self.series}.x is needed")
        return version
