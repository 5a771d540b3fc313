# SPDX-License-Identifier: GPL-2.0-or-later
"""Memory that a device faults in: a morsel against shared virtual addressing (SVA)."""

from collections.abc import Iterator
from functools import partial

from amdvi_lab.bench.iotlb import DMA_PROBE
from amdvi_lab.bench.place import Place
from amdvi_lab.bench.plots import Bars, Plot
from amdvi_lab.bench.rows import Row, distinct, output_of, rows_from, select, summarise
from amdvi_lab.text.messages import say
from amdvi_lab.text.tables import Table
from amdvi_lab.text.units import format_size

MIB = 1 << 20
SIZES, QUICK_SIZES = (2 * MIB, 32 * MIB), (4 * MIB,)
TRIALS, QUICK_TRIALS = 9, 3
# The options of bench-demand
METHODS = {
    "morsel": (),
    "sva": ("--sva",),
    "morsel-huge": ("--huge",),
    "sva-huge": ("--sva", "--huge"),
}
OPERATIONS = {"fault": "first write", "unmap": "take away", "map": "give back", "free": "free"}
BIND_FOR_SVA = (
    f"echo uio_pci_sva >/sys/bus/pci/devices/{DMA_PROBE}/driver_override"
    f" && echo {DMA_PROBE} >/sys/bus/pci/drivers_probe"
)


def _measure_method(method: str, place: Place) -> list[Row]:
    options = METHODS[method]
    count = QUICK_TRIALS if place.quick else TRIALS
    rows = []
    with place.target() as vm:
        if "--sva" in options:
            output_of(vm, "sh", "-c", BIND_FOR_SVA)
        for size in QUICK_SIZES if place.quick else SIZES:
            trials = rows_from(vm, "bench-demand", *options, DMA_PROBE, size, 1 + count)
            # The first trial is a warm-up.
            rows += [summarise(select(trials, operation=name)[1:]) for name in OPERATIONS]
    return [{"method": method, **row} for row in rows]


def measure(place: Place) -> list[Row]:
    rows = []
    for number, method in enumerate(METHODS, 1):
        say(f"{method} ({number} of {len(METHODS)})")
        rows += place.part(method, partial(_measure_method, method, place))
    return rows


def tables(rows: list[Row]) -> Iterator[Table]:
    def line(method: str, size: int) -> tuple[str, ...]:
        cells = select(rows, method=method, bytes=size)
        spread = max(row["spread"] for row in cells)
        return method, *(f"{row['instructions']:,}" for row in cells), f"{spread:.1%}"

    for size in distinct(rows, "bytes"):
        heading = f"{format_size(size)}: instructions", *OPERATIONS.values(), "widest spread"
        yield Table(heading, [line(method, size) for method in METHODS])


def plots(rows: list[Row]) -> Iterator[Plot]:
    size = max(distinct(rows, "bytes"))
    faults = select(rows, operation="fault", bytes=size)
    title = f"A device's first write to {format_size(size)}"
    yield Bars(
        "demand", title, "guest instructions", {r["method"]: r["instructions"] for r in faults}
    )
