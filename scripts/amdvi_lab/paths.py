# SPDX-License-Identifier: GPL-2.0-or-later
"""Where things are, and how to change the cache without leaving it half changed."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from amdvi_lab.text.messages import say

PACKAGE = Path(__file__).resolve().parent
IS_INSTALLED = (PACKAGE / "sources").is_dir()
# Where hw/, guest-kernel/ and the other sources are. A wheel has a copy of them.
CHECKOUT = PACKAGE / "sources" if IS_INSTALLED else PACKAGE.parents[1]


def name_in_checkout(path: Path) -> str:
    """The path relative to the checkout. An installed package gives the same, to share builds."""
    # As text, since each run names hundreds, and pathlib is slow at it.
    if (name := str(path).removeprefix(f"{CHECKOUT}/")) != str(path):
        return name
    return f"scripts/amdvi_lab/{path.relative_to(PACKAGE)}"


def launcher() -> str:
    return "amdvi-lab" if IS_INSTALLED else str(CHECKOUT / "scripts/amdvi-lab")


def cache_root() -> Path:
    if chosen := os.environ.get("AMDVI_LAB_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "amdvi-lab"


def _lock_file(name: str) -> Path:
    return cache_root() / "locks" / name


def was_locked(name: str) -> bool:
    """Whether we have ever worked on something of that name in this cache."""
    return _lock_file(name).is_file()


@contextmanager
def locked(name: str) -> Iterator[int]:
    """Hold a lock in the cache. A child that inherits the descriptor holds it too."""
    path = _lock_file(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"waiting for another amdvi-lab, which is working on {name}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield lock.fileno()


@contextmanager
def new_directory(final: Path) -> Iterator[Path]:
    """Fill a directory that appears under its name only once it is complete. Needs a lock."""
    partial = final.with_name(f".{final.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        yield partial
        partial.rename(final)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def delete(path: Path) -> None:
    """A directory is renamed first, so that a half-deleted one is never taken for complete."""
    if not path.is_dir():
        path.unlink(missing_ok=True)
        return
    if not path.name.startswith("."):
        shutil.rmtree(old := path.with_name(f".{path.name}.old"), ignore_errors=True)
        path = path.rename(old)
    shutil.rmtree(path)


def write_if_changed(path: Path, content: bytes) -> None:
    """An unchanged file keeps its mtime, so that make does not compile it again."""
    if path.is_file() and path.read_bytes() == content:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(content)
    if path.exists():
        shutil.copymode(path, partial)
    partial.replace(path)


def files_below(root: Path) -> list[Path]:
    """All files below `root` but hidden ones and editors' backups, which must cause no build."""
    files = []
    for entry in sorted(os.scandir(root) if root.is_dir() else (), key=lambda entry: entry.name):
        if entry.is_dir(follow_symlinks=False):
            files += files_below(root / entry.name)
        elif entry.is_file() and not (entry.name[0] in ".#" or entry.name.endswith("~")):
            files.append(root / entry.name)
    return files
