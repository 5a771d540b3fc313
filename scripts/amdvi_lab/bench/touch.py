# SPDX-License-Identifier: GPL-2.0-or-later
"""The cost of a process's first touch of a page, and of mounting and unmounting a morsel."""

from collections.abc import Iterator

from amdvi_lab.bench.place import Place
from amdvi_lab.bench.plots import Bars, Plot
from amdvi_lab.bench.rows import Row, distinct, rows_from, select, summarise
from amdvi_lab.text.tables import Table
from amdvi_lab.text.units import format_size

TRIALS, QUICK_TRIALS = 9, 3


def measure(place: Place) -> list[Row]:
    with place.target() as vm:
        trials = rows_from(vm, "bench-touch", QUICK_TRIALS if place.quick else TRIALS)
    touches, mounts = select(trials, step="touch"), select(trials, step="mount")
    return [
        *(summarise(select(touches, memory=kind)) for kind in distinct(touches, "memory")),
        *(summarise(select(mounts, bytes=size)) for size in distinct(mounts, "bytes")),
    ]


def tables(rows: list[Row]) -> Iterator[Table]:
    def figures(row: Row) -> tuple[str, str]:
        return f"{row['instructions']:,}", f"{row['spread']:.1%}"

    touches = [(row["memory"], *figures(row)) for row in select(rows, step="touch")]
    yield Table(("First touch of 4 KiB", "instructions", "spread"), touches)
    mounts = [(format_size(row["bytes"]), *figures(row)) for row in select(rows, step="mount")]
    yield Table(("Mount and unmount, with present", "instructions", "spread"), mounts)


def plots(rows: list[Row]) -> Iterator[Plot]:
    bars = {row["memory"]: row["instructions"] for row in select(rows, step="touch")}
    yield Bars("touch", "First touch of 4 KiB", "guest instructions", bars)
