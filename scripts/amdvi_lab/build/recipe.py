# SPDX-License-Identifier: GPL-2.0-or-later
"""Build results, each in a directory named after the content that it was built from."""

import hashlib
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from amdvi_lab import host
from amdvi_lab.build import owned
from amdvi_lab.build.job import Job
from amdvi_lab.build.sources import Release, Upstream
from amdvi_lab.errors import LabError
from amdvi_lab.paths import cache_root, delete, locked, name_in_checkout, new_directory
from amdvi_lab.text.messages import say

# An older result goes only when it is also unused for this long: a script may hold its path.
RESULTS_KEPT = 8
UNUSED_SECONDS = 24 * 3600


class _InputsChanged(Exception):
    """The inputs were edited during the build, so its output matches neither version."""


_known_results: ContextVar[dict["Recipe", Path]] = ContextVar("known_results")


@contextmanager
def sources_held_still() -> Iterator[None]:
    """Within it, each recipe reads its inputs once, and then always gives the same result."""
    token = _known_results.set({})
    try:
        yield
    finally:
        _known_results.reset(token)


@dataclass(frozen=True)
class Recipe:
    name: str
    upstream: Upstream | None
    inputs: Callable[[], list[Path]]
    build: Callable[[Job, Path], None]

    def result(self) -> Path:
        return self.result_on(self.upstream.release() if self.upstream else None)

    def result_on(self, release: Release | None) -> Path:
        digest = hashlib.sha256(release.sha256.encode() if release else b"")
        for path in self.inputs():
            content = path.read_bytes()
            digest.update(f"{name_in_checkout(path)} {len(content)}\n".encode() + content)
        return cache_root() / "results" / self.name / digest.hexdigest()[:16]

    def _existing_result(self) -> Path | None:
        if self.upstream and not self.upstream.is_known():
            return None
        return result if (result := self.result()).is_dir() else None

    def is_built(self) -> bool:
        return self._existing_result() is not None

    def ensure(self) -> Path:
        known = _known_results.get({})
        if self not in known:
            known[self] = self._find_or_build()
        return known[self]

    def _find_or_build(self) -> Path:
        if not (result := self._existing_result()):
            if reason := host.why_unsupported():
                raise LabError(reason)
            if re.search(r"[\s:,]", str(cache_root().resolve())):
                raise LabError(
                    f"QEMU and Linux cannot be built in {cache_root()}: set AMDVI_LAB_CACHE"
                    " to a path with no space, colon or comma"
                )
            host.ensure("build")
            if self.upstream:
                self.upstream.fetch()
            with locked(self.name) as lock:
                while not (result := self._existing_result()):
                    with suppress(_InputsChanged):
                        self._build(Job(self.name, lock))
        result.touch()
        return result

    def _build(self, job: Job) -> None:
        started = time.monotonic()
        result = self.result()
        with new_directory(result) as output:
            self.build(job, output)
            if self.result() != result:
                raise _InputsChanged
        say(f"{self.name}: built in {time.monotonic() - started:.0f} s")
        _prune_beside(result)


def _prune_beside(new: Path) -> None:
    # Unpacking an archive gives a folder the archive's date.
    new.touch()
    by_use = sorted(owned.results_in(new.parent), key=lambda path: path.stat().st_mtime)
    for old in by_use[:-RESULTS_KEPT]:
        if time.time() - old.stat().st_mtime > UNUSED_SECONDS:
            delete(old)


def derived(kind: str, inputs: bytes, make: Callable[[Path], object]) -> Path:
    """A result whose inputs are not files of the checkout. `make` fills its directory."""
    result = cache_root() / "results" / kind / hashlib.sha256(inputs).hexdigest()[:16]
    if not result.is_dir():
        with locked(kind):
            if not result.is_dir():
                with new_directory(result) as output:
                    make(output)
                _prune_beside(result)
    result.touch()
    return result


def identity(files: Iterable[Path]) -> bytes:
    """The files' paths, inodes, sizes and ctimes: a key for `derived` that needs no reading."""
    # By the inode, since resolving the paths of a distribution's modules takes half a second.
    states = ((str(file.absolute()), file.stat()) for file in files)
    return repr([(path, s.st_ino, s.st_size, s.st_ctime_ns) for path, s in states]).encode()
