# SPDX-License-Identifier: GPL-2.0-or-later
"""DMA strategies by cost and by exposure, after Willmann, Peleg and Amit, each et al."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from amdvi_lab import build
from amdvi_lab.bench.place import Place
from amdvi_lab.bench.plots import Lines, Plot, Scatter
from amdvi_lab.bench.rows import Row, distinct, rows_from, select
from amdvi_lab.build.job import parallelism
from amdvi_lab.errors import LabError
from amdvi_lab.strategies import DEBUGFS, PRESETS, Strategy, prepare_for_loads
from amdvi_lab.target import Target
from amdvi_lab.text.messages import say
from amdvi_lab.text.tables import Table
from amdvi_lab.text.units import format_duration, format_size

PAGE, MEMORY = 4096, 1 << 30
# The delay is assumed, not measured. With none, waiting for an invalidation would be free.
MODEL = ["command-delay-ns=500"]
MORE_CPUS, QUICK_MORE_CPUS = (2, 4, 8), (8,)
# Drivers' busy waits are most of a boot on many CPUs. Only for guests that time nothing.
SHORT_DELAYS = "lpj=40000"


@dataclass(frozen=True)
class Load:
    name: str
    jobs: int
    ios: int  # of each job, in each round
    bytes: int

    def run(self, guest: Target, rounds: int, *options: str, warm_up: int = 1) -> list[Row]:
        shape = self.jobs, warm_up + rounds, self.ios, self.bytes
        return rows_from(guest, "dma-load", *options, self.name, *shape)[warm_up:]


NVME = Load("nvme", 4, 64, PAGE)
EXCHANGES = Load("request-response", 16, 8, 64)
LOADS = (NVME, Load("stream", 1, 64, 4 * PAGE), EXCHANGES)
MORSEL = Load("morsel", 1, NVME.jobs * NVME.ios, PAGE)


def _total(rounds: list[Row], name: str) -> int:
    return sum(row.get(name, 0) for row in rounds)


def _per_io(rounds: list[Row], name: str) -> float:
    return round(_total(rounds, name) / _total(rounds, "ios"), 4)


def _locks_per_io(rounds: list[Row]) -> float:
    """Each command is queued under the ring's lock."""
    names = ["commands", *(name for name in rounds[0] if name.startswith("locked_"))]
    return round(sum(_per_io(rounds, name) for name in names), 4)


def _cost(rounds: list[Row]) -> Row:
    costs = [row["busy_ns"] / row["ios"] for row in rounds]
    mean = _per_io(rounds, "busy_ns")
    counts = ("requested", "invalidations", "iotlb_misses")
    return {
        "instructions_per_io": round(mean),
        "spread": round((max(costs) - min(costs)) / mean, 4),
        **{f"{name.replace('requested', 'maps')}_per_io": _per_io(rounds, name) for name in counts},
        "reuse_rate": round(_total(rounds, "reused") / (_total(rounds, "requested") or 1), 4),
        "table_bytes": [row["nr_iommu_pages"] * PAGE for row in rounds],
        "locks_per_io": {"1": _locks_per_io(rounds)},
    }


def _exposure(
    rounds: list[Row], byte_ns: int, ns: int, peak: int, longest_ns: int, at_rest: int
) -> Row:
    return {
        "ios": _total(rounds, "ios"),
        "seconds": ns / 1e9,
        "exposure_byte_seconds": byte_ns / 1e9,
        "mean_exposed_bytes": round(byte_ns / ns),
        "peak_exposed_bytes": peak,
        "exposed_bytes_at_rest": at_rest,
        "longest_exposure_seconds": longest_ns / 1e9,
    }


def _metered(rounds: list[Row], rest: Row) -> Row:
    """Exposure by the kernel's meter.

    A round is shorter than any strategy's timer. So the longest exposure may show only in `rest`,
    the figures after the guest has been idle.
    """
    if _total([*rounds, rest], "meter_lost"):
        raise LabError("the guest had too little memory to meter its exposure")
    return _exposure(
        rounds,
        byte_ns=_total(rounds, "exposed_page_ns") * PAGE,
        ns=_total(rounds, "metered_ns"),
        peak=max(row["peak_exposed_pages"] for row in rounds) * PAGE,
        longest_ns=max(row["longest_exposure_ns"] for row in [*rounds, rest]),
        at_rest=rest["exposed_pages"] * PAGE,
    )


def _mapped_for_ever(rounds: list[Row], rest: Row) -> Row:
    """Exposure of the direct map, which maps all of RAM once and so has nothing to meter."""
    ns = _total(rounds, "elapsed_ns")
    exposure = _exposure(rounds, MEMORY * ns, ns, MEMORY, rest["elapsed_ns"], at_rest=MEMORY)
    return {"reuse_rate": 1.0} | exposure


def _rounds(place: Place) -> int:
    return 2 if place.quick else 24


def _on_one_cpu(place: Place, strategy: Strategy) -> list[Row]:
    """Exposure first, and then cost with the meter off, since it costs more than a map does."""
    options = strategy.guest("dma_strategy.meter=1")
    with place.target(memory=f"{MEMORY >> 20}M", properties=MODEL, **options) as guest:
        prepare_for_loads(guest)

        def run(load: Load, rounds: int, *options: str) -> list[Row]:
            guest.shell(f"echo 1 >{DEBUGFS}/drain")
            return load.run(guest, rounds, "--icount", *options)

        metered = [run(load, min(_rounds(place), 4), "--linger") for load in LOADS]
        guest.shell(f"echo 1 >{DEBUGFS}/stop_meter")
        costs = [run(load, _rounds(place)) for load in LOADS]

    exposure = _mapped_for_ever if strategy.reuse == "direct" else _metered
    return [
        {"workload": load.name} | _cost(cost) | exposure(rounds, rest)
        for load, cost, (*rounds, rest) in zip(LOADS, costs, metered, strict=True)
    ]


def _locks_on(place: Place, strategy: Strategy, cpus: int) -> float:
    with place.target(cpus=cpus, properties=MODEL, **strategy.guest(SHORT_DELAYS)) as guest:
        prepare_for_loads(guest)
        # Each CPU has a cache of its own to fill.
        return _locks_per_io(EXCHANGES.run(guest, _rounds(place), warm_up=2 * cpus))


def measure_preset(place: Place, name: str) -> list[Row]:
    say(f"preset {name}")
    strategy = PRESETS[name]
    rows = _on_one_cpu(place, strategy)
    for cpus in QUICK_MORE_CPUS if place.quick else MORE_CPUS:
        rows[LOADS.index(EXCHANGES)]["locks_per_io"][str(cpus)] = _locks_on(place, strategy, cpus)
    return [{"preset": name} | vars(strategy) | row for row in rows]


def measure_morsels(place: Place) -> Row:
    """Our user-space driver, which mounts each buffer for one read and meters that itself."""
    say("morsels")
    with place.target(properties=MODEL, **Strategy().guest()) as guest:
        prepare_for_loads(guest)
        rounds = MORSEL.run(guest, _rounds(place))
    longest = max(row["own_longest_exposure_ns"] for row in rounds)
    byte_ns, ns = _total(rounds, "own_exposed_byte_ns"), _total(rounds, "elapsed_ns")
    labels = {"preset": "morsel", **vars(Strategy("single-use", "strict")), "workload": NVME.name}
    # Its maps and its locks are VFIO's, which the DMA API's counters do not see.
    unknown: Row = {"maps_per_io": None, "locks_per_io": {}}
    exposure = _exposure(rounds, byte_ns, ns, MORSEL.bytes, longest, at_rest=0)
    return labels | _cost(rounds) | unknown | exposure


def _page_tables_alone(rows: list[Row]) -> list[Row]:
    """Subtracts the device table and rings, which Linux counts too. The direct map has no more."""
    fixed = select(rows, reuse="direct")[0]["table_bytes"][0]
    return [row | {"table_bytes": [size - fixed for size in row["table_bytes"]]} for row in rows]


def measure(place: Place) -> list[Row]:
    for artifact in ("qemu", "kernel", "initrd"):
        build.artifact(artifact)
    # Guests that count instructions do not slow each other's clocks.
    pool = ThreadPoolExecutor(parallelism())
    try:
        presets = pool.map(lambda n: place.part(n, partial(measure_preset, place, n)), PRESETS)
        morsels = pool.submit(place.part, "morsel", partial(measure_morsels, place))
        return _page_tables_alone([*(row for rows in presets for row in rows), morsels.result()])
    finally:
        place.cancel.set()
        pool.shutdown(cancel_futures=True)


def _line(row: Row) -> tuple[object, ...]:
    return (
        row["preset"],
        f"{row['instructions_per_io']:,}",
        f"{row['spread']:.0%}",
        f"{row['invalidations_per_io']:.3f}",
        f"{row['reuse_rate']:.1%}",
        f"{row['iotlb_misses_per_io']:.2f}",
        f"{row['mean_exposed_bytes']:,}",
        format_size(row["peak_exposed_bytes"]),
        format_size(row["exposed_bytes_at_rest"]),
        format_duration(round(row["longest_exposure_seconds"] * 1e9)),
    )


def tables(rows: list[Row]) -> Iterator[Table]:
    columns = "instructions", "spread", "invalidations", "reused", "IOTLB misses"
    exposure = "bytes exposed", "at most", "at rest", "longest"
    for load in LOADS:
        lines = [_line(row) for row in select(rows, workload=load.name)]
        yield Table((f"{load.name}, each I/O", *columns, *exposure), lines)

    exchanges = select(rows, workload=EXCHANGES.name)
    yield Table(
        ("Shared locks for each exchange, by CPUs", *exchanges[0]["locks_per_io"]),
        [(r["preset"], *(f"{n:.2f}" for n in r["locks_per_io"].values())) for r in exchanges],
    )
    yield Table(
        ("Page tables", "after the first round", "after the last"),
        [
            (preset, format_size(sizes[0]), format_size(sizes[-1]))
            for preset, sizes in _table_bytes(rows).items()
        ],
    )


def _table_bytes(rows: list[Row]) -> dict[str, list[int]]:
    """Each preset's page table bytes after each round. Its loads run in turn in one guest."""
    return {
        preset: [size for row in select(rows, preset=preset) for size in row["table_bytes"]]
        for preset in distinct(rows, "preset")
    }


def plots(rows: list[Row]) -> Iterator[Plot]:
    panels = {
        load.name: {
            row["preset"]: (row["mean_exposed_bytes"], row["instructions_per_io"])
            for row in select(rows, workload=load.name)
        }
        for load in LOADS
    }
    unit = "guest instructions for each I/O"
    yield Scatter("strategies", "Cost against exposure", unit, panels, "mean bytes exposed")

    growth = {
        preset: [(number, size / 1024) for number, size in enumerate(sizes, 1)]
        for preset, sizes in _table_bytes(rows).items()
    }
    yield Lines("strategies-tables", "Page tables of all domains", "KiB", growth, across="round")
