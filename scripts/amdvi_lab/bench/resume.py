# SPDX-License-Identifier: GPL-2.0-or-later
"""Keeps the finished parts of a benchmark in the cache, so that an interrupted run can resume."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

from amdvi_lab.build.recipe import derived
from amdvi_lab.build.sources import sha256_of
from amdvi_lab.paths import PACKAGE, delete, files_below, locked, write_if_changed
from amdvi_lab.text.messages import say
from amdvi_lab.text.units import counted

# survivors.toml is applied to the mutants' outcomes after they have been saved.
NOT_IN_THE_KEY = {"__pycache__", "sources", "survivors.toml"}


def key_for(conditions: Sequence[object], package: Path = PACKAGE) -> bytes:
    """Covers all that can change a result: `conditions`, the harness and its libraries.

    The whole harness counts, since a list of the modules that matter would go out of date. A
    build's path can stand for it among the conditions, because it is a hash of its sources.
    """
    names = (path.relative_to(package) for path in files_below(package))
    own = {str(n): sha256_of(package / n) for n in names if NOT_IN_THE_KEY.isdisjoint(n.parts)}
    libraries = sorted({f"{each.name} {each.version}" for each in metadata.distributions()})
    return repr((conditions, own, libraries)).encode()


def remembered(path: Path, work: Callable[[], object]) -> Any:
    """The result of `work`, which is saved as JSON at `path`. If that exists, it is only read."""
    if not path.exists():
        write_if_changed(path, json.dumps(work(), indent=1).encode())
    return json.loads(path.read_text())


def _count(folder: Path) -> int:
    return len(files_below(folder))


@contextmanager
def folder_of_parts(benchmark: str, conditions: Sequence[object]) -> Iterator[Path]:
    """It is deleted if the block raises nothing, so that the next run measures everything again."""
    with locked(f"bench-{benchmark}"):
        folder = derived("bench-parts", key_for([benchmark, *conditions]), lambda _: None)
        if count := _count(folder):
            say(f"resuming after {counted(count, 'finished part')}")
        try:
            yield folder
        except BaseException:
            if count := _count(folder):
                say(f"kept {counted(count, 'finished part')}; the same command resumes")
            raise
        delete(folder)
