# SPDX-License-Identifier: GPL-2.0-or-later
"""One buffer pool on the NVMe drive, with four ways to read and write its pages."""

from collections.abc import Iterator
from functools import partial

from amdvi_lab.bench.place import Place
from amdvi_lab.bench.plots import Bars, Plot
from amdvi_lab.bench.rows import Row, rows_from, summarise
from amdvi_lab.text.messages import say
from amdvi_lab.text.tables import Table
from amdvi_lab.vm.drive import DRIVE

BLOCK_DEVICE = "/dev/nvme0n1"
DRIVES = {"morsel": DRIVE, "vfio": DRIVE, "direct": BLOCK_DEVICE, "uring": BLOCK_DEVICE}
# The pool's bytes, the accesses in a round, and the rounds
SHAPE, QUICK_SHAPE = (8 << 20, 20000, 5), (2 << 20, 2000, 3)


def _measure_row(place: Place, backend: str) -> Row:
    size, accesses, rounds = QUICK_SHAPE if place.quick else SHAPE
    say(f"a pool on {backend}")
    with place.target() as vm:
        trials = rows_from(vm, "bench-pool", backend, DRIVES[backend], size, accesses, rounds)
    return {"store": backend, "pool_bytes": size, "accesses": accesses} | summarise(trials)


def measure(place: Place) -> list[Row]:
    return [place.part(backend, partial(_measure_row, place, backend)) for backend in DRIVES]


def tables(rows: list[Row]) -> Iterator[Table]:
    cells = "{store}", "{instructions:,.0f}", "{spread:.1%}", "{reads}", "{writes}"
    yield Table(
        ("Buffer pool", "instructions an access", "spread", "reads", "writes", "to set up"),
        [[cell.format(**row) for cell in (*cells, "{setup_instructions:,}")] for row in rows],
    )


def plots(rows: list[Row]) -> Iterator[Plot]:
    bars = {row["store"]: row["instructions"] for row in rows}
    yield Bars("pool", "An access through a buffer pool", "guest instructions", bars)
