# SPDX-License-Identifier: GPL-2.0-or-later
"""`amdvi-lab clean`: what the cache holds, and freeing it."""

from argparse import Namespace
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from amdvi_lab import build
from amdvi_lab.build import owned
from amdvi_lab.cli.parser import Commands
from amdvi_lab.paths import cache_root, delete, locked
from amdvi_lab.vm import snapshot


@dataclass(frozen=True)
class Folder:
    meaning: str
    entries: Callable[[], list[Path]]  # those that we made, since it may hold a user's files too


# The Python packages are not among these, since we are running on them.
FOLDERS = {
    "snapshots": Folder("saved guests", snapshot.own_files),
    "logs": Folder("logs of builds", owned.logs),
    "results": Folder("finished builds", partial(owned.results, build.RECIPES)),
    "trees": Folder("source and build trees, which make rebuilding quick", owned.trees),
    "downloads": Folder("QEMU's and Linux's sources", owned.downloads),
    "fuzz": Folder("the fuzzer's corpus", owned.fuzzer_inputs),
}
CHEAP = ("snapshots", "logs")


def add(commands: Commands) -> None:
    parser = commands.add("clean", _clean, "say what the cache holds, and free what is not needed")
    parser.add_argument("--all", action="store_true", help="also what the next run must make again")
    parser.add_argument("--dry-run", action="store_true", help="only say")


def _bytes_in(paths: Iterable[Path]) -> int:
    every = (inner for path in paths if path.exists() for inner in (path, *path.rglob("*")))
    return sum(path.lstat().st_blocks * 512 for path in every)


def _superseded(results: list[Path]) -> list[Path]:
    """The results that this checkout's recipes do not need. They can be built again."""
    needed = {recipe.result() for recipe in build.RECIPES.values() if recipe.is_built()}
    return [path for path in results if path not in needed]


def _to_free(name: str, entries: list[Path], everything: bool) -> list[Path]:
    if everything or name in CHEAP:
        return entries
    return _superseded(entries) if name == "results" else []


def _mib(size: int) -> str:
    return f"{size / (1 << 20):,.0f} MiB"


def _clean(options: Namespace) -> int:
    everything, dry_run = options.all, options.dry_run
    with ExitStack() as locks:
        # Builds take a recipe's lock first, and those of trees and downloads within it.
        kinds = {result.parent.name for result in owned.results(build.RECIPES)}
        for kind in [] if dry_run else sorted(kinds):
            locks.enter_context(locked(kind))

        print(f"{'holds':>12}{'to free' if dry_run else 'freed':>12}  in {cache_root()}")
        for name, folder in FOLDERS.items():
            entries = folder.entries()
            unneeded = _to_free(name, entries, everything)
            held, freed = _bytes_in(entries), _bytes_in(unneeded)
            for path in [] if dry_run else unneeded:
                delete(path)
            print(f"{_mib(held):>12}{_mib(freed):>12}  {name}: {folder.meaning}")
    if not everything:
        print("`clean --all` frees the rest, which the next run then fetches and builds again.")
    return 0
