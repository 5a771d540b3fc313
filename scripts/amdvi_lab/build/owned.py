# SPDX-License-Identifier: GPL-2.0-or-later
"""Which entries of the cache's folders we made.

AMDVI_LAB_CACHE may name a folder that has a user's own `logs/` or `results/`. So nothing there is
deleted or overwritten because of where it is. It must have a name that we give, and where a user
might choose the same name, we must also have left a lock file or a manifest for it.
"""

import os
import re
from collections.abc import Collection
from pathlib import Path

from amdvi_lab.paths import cache_root, was_locked

TEMPORARY_PREFIX = ".amdvi-lab-"
# What `new_directory` and `delete` leave if they are killed
LEFTOVER = re.compile(r"\.(.+)\.(?:partial|old)")

RESULT = re.compile(r"[0-9a-f]{16}")
UPSTREAM_TREE = re.compile(r"\w+-[\d.]+-[0-9a-f]{8}(-[\w-]+)?")
BUILD_OF_USERS_TREE = re.compile(r"own-[0-9a-f]{8}(-copy|\.modules)?")
SOURCE = re.compile(r"\w+-(\d+\.\d+|[0-9a-f]{16})")
FUZZER_INPUT = re.compile(r"([a-z-]+-)?[0-9a-f]{40}")
# These jobs hold the lock of a kernel's tree, and none of their own name.
JOBS_WITHOUT_A_LOCK = ("module", "deb", "each-patch")


def _final_name(path: Path) -> str:
    leftover = LEFTOVER.fullmatch(path.name)
    return leftover[1] if leftover else path.name


def _folders_in(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*") if path.is_dir() and not path.is_symlink()]


def _is_log(path: Path) -> bool:
    if path.suffix != ".log" or path.is_symlink() or not path.is_file():
        return False
    job = path.name.partition(".")[0]
    if not (was_locked(job) or job in JOBS_WITHOUT_A_LOCK):
        return False
    # A job logs each command before it runs it.
    with path.open("rb") as file:
        return file.read(2) in (b"", b"$ ")


def log_for(job: str) -> Path:
    """The path of a job's log. It gets a longer name if a user's file has the usual one."""
    log = cache_root() / "logs" / f"{job}.log"
    return log.with_suffix(".amdvi-lab.log") if os.path.lexists(log) and not _is_log(log) else log


def logs() -> list[Path]:
    return [*filter(_is_log, cache_root().glob("logs/*"))]


def results_in(kind: Path) -> list[Path]:
    """The results in `kind`, which is one of our folders in `results/`."""
    return [path for path in _folders_in(kind) if RESULT.fullmatch(_final_name(path))]


def results(recipes: Collection[str]) -> list[Path]:
    """Those of the named recipes, and of any other kind that has been built in this cache."""
    kinds = (k for k in cache_root().glob("results/*") if k.name in recipes or was_locked(k.name))
    return [path for kind in kinds for path in results_in(kind)]


def _is_tree(path: Path) -> bool:
    name = _final_name(path)
    if UPSTREAM_TREE.fullmatch(name):
        return name != path.name or "source" in map(_final_name, _folders_in(path))
    if name == "clippy":
        return (path / ".rustc_info.json").is_file()
    is_copy_of_checkout = was_locked(name) and (path / "source.json").is_file()
    return is_copy_of_checkout or bool(BUILD_OF_USERS_TREE.fullmatch(name))


def trees() -> list[Path]:
    return [*filter(_is_tree, _folders_in(cache_root() / "trees"))]


def _is_download(path: Path) -> bool:
    name = _final_name(path)
    if SOURCE.fullmatch(name) and (name != path.name or (path / "source.json").is_file()):
        return True
    return name.startswith(TEMPORARY_PREFIX) or (name.startswith("debian-") and was_locked(name))


def downloads() -> list[Path]:
    folder = cache_root() / "downloads"
    adopted = [path for path in folder.glob("*.adopted") if SOURCE.fullmatch(path.stem)]
    return [*filter(_is_download, _folders_in(folder)), *adopted]


def fuzzer_inputs() -> list[Path]:
    """The fuzzer's inputs, which libFuzzer names after their SHA-1."""
    paths = [*cache_root().glob("fuzz/*"), *cache_root().glob("fuzz/corpus/*")]
    has_fuzzer = was_locked("core-tests")
    return [path for path in paths if has_fuzzer and FUZZER_INPUT.fullmatch(path.name)]
