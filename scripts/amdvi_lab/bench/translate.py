# SPDX-License-Identifier: GPL-2.0-or-later
"""How fast the guest reads its NVMe drive behind each IOMMU, and what watching it costs.

These are wall-clock figures of an emulator, so only their ratios within one run mean anything.
All the guests are up at once and take short turns. A ratio is the median of those within each
round, so that a slow spell of the host hits both of its sides alike.
"""

import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path

from amdvi_lab.bench.place import Place
from amdvi_lab.bench.plots import Bars, Plot
from amdvi_lab.bench.rows import Row, select
from amdvi_lab.build import core
from amdvi_lab.selection import Selection
from amdvi_lab.text.messages import say
from amdvi_lab.text.tables import Table
from amdvi_lab.text.units import format_size
from amdvi_lab.vm import Vm, VmConfig

CHECKS = "check", "check-dma"  # with a trace
CHECKS_ALONE = "check-alone", "check-dma-alone"
# Linux is always strict on the stock model, which reports NpCache.
SETUPS = (
    ("none", "-", "-"),
    ("stock", "strict", "-"),
    ("intel", "strict", "-"),
    ("intel", "lazy", "-"),
    *(
        ("shared", mode, observer)
        for mode in ("strict", "lazy")
        for observer in ("-", "invalidations", "trace", "full-trace", *CHECKS, *CHECKS_ALONE)
    ),
)
BLOCKS_TO_READ = {1 << 20: 128, 4096: 600}
ROUNDS, QUICK_ROUNDS = 41, 1


@dataclass(frozen=True)
class Throughput:
    iommu: str
    mode: str
    observer: str
    block_bytes: int
    mb_per_s: float  # the median round
    slowest: float
    fastest: float
    of_none: float
    of_stock: float
    cost: float  # time, as a multiple of that with no observer
    accel: str = "tcg"


@dataclass(frozen=True)
class Invalidation:
    cached_entries: int
    nanoseconds: float


def read_rate(vm: Vm, block: int) -> float:
    """Megabytes a second. It is timed in the guest, whose clock under TCG is the host's."""
    count = BLOCKS_TO_READ[block]
    nanoseconds = int(vm.run("time-reads", "/dev/nvme0n1", str(block), str(count)).text)
    return block * count / nanoseconds * 1e3


def config_for(iommu: str, mode: str, observer: str, folder: Path) -> VmConfig:
    return VmConfig(
        iommu=iommu,
        cpus=1,
        cold=True,  # The stock model has no snapshot, and all must start alike.
        append=f"iommu.strict={int(mode == 'strict')}",
        trace=None if observer in ("-", *CHECKS_ALONE) else folder / f"{mode}-{observer}",
        trace_filter=Selection(kinds=["invalidation"] if observer == "invalidations" else []),
        trace_translations=observer == "full-trace",
        check=observer in ("check", "check-alone"),
        check_dma=observer in ("check-dma", "check-dma-alone"),
    )


def measure_throughput(rounds: int) -> list[Throughput]:
    rates: dict[tuple[str, str, str, int], list[float]] = {}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="amdvi-lab-")))
        guests = {
            setup: stack.enter_context(Vm(config_for(*setup, folder), keeps_trace=False))
            for setup in SETUPS
        }

        # Round 0 has TCG translate the guest's code, and does not count.
        for number in range(rounds + 1):
            if number % 10 == 0:
                say(f"round {number} of {rounds}" if number else "warming up")
            for block in BLOCKS_TO_READ:
                for setup, vm in guests.items():
                    rates.setdefault((*setup, block), []).append(read_rate(vm, block))

    def ratio(ours: list[float], iommu: str, mode: str, observer: str, block: int) -> float:
        theirs = rates[iommu, mode, observer, block]
        return statistics.median(a / b for a, b in zip(ours[1:], theirs[1:], strict=True))

    return [
        Throughput(
            *key,
            mb_per_s=statistics.median(values[1:]),
            slowest=min(values[1:]),
            fastest=max(values[1:]),
            of_none=ratio(values, "none", "-", "-", key[3]),
            of_stock=ratio(values, "stock", "strict", "-", key[3]),
            cost=1 / ratio(values, key[0], key[1], "-", key[3]),
        )
        for key, values in rates.items()
    ]


def measure_invalidation() -> list[Invalidation]:
    output = subprocess.check_output([core.TOOLS.ensure() / "bench-cache"], text=True)
    return [Invalidation(int(n), float(ns)) for n, ns in map(str.split, output.splitlines())]


def measure(place: Place) -> list[Row]:
    costs = measure_invalidation()
    reads = measure_throughput(QUICK_ROUNDS if place.quick else ROUNDS)
    rows: list[Row] = [{"kind": "read", **asdict(row)} for row in reads]
    return rows + [{"kind": "invalidation", **asdict(row)} for row in costs]


def name_of(row: Row) -> str:
    return " ".join(row[key] for key in ("iommu", "mode", "observer") if row[key] != "-")


def tables(rows: list[Row]) -> Iterator[Table]:
    for block in BLOCKS_TO_READ:
        title = f"Direct reads of {format_size(block)}, wall clock"
        yield Table(
            (title, "MB/s", "range", "of none", "of stock", "cost"),
            [
                (
                    *(name_of(row), f"{row['mb_per_s']:.1f}"),
                    f"{row['slowest']:.1f}-{row['fastest']:.1f}",
                    *(f"{row[ratio]:.2f}" for ratio in ("of_none", "of_stock", "cost")),
                )
                for row in select(rows, block_bytes=block)
            ],
        )
    costs = select(rows, kind="invalidation")
    yield Table(
        ("One-page invalidation, in the core alone", "ns"),
        [(f"{row['cached_entries']} entries cached", round(row["nanoseconds"])) for row in costs],
    )


def plots(rows: list[Row]) -> Iterator[Plot]:
    for block in BLOCKS_TO_READ:
        bars = {name_of(row): row["mb_per_s"] for row in select(rows, block_bytes=block)}
        title = f"Direct reads of {format_size(block)}"
        yield Bars(f"translate-{block >> 10}k", title, "MB/s under TCG", bars)
