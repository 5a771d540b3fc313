# SPDX-License-Identifier: GPL-2.0-or-later
"""A driver that hands data to its clients: figures 5.6 to 5.9 of Albes's thesis."""

from collections.abc import Callable, Iterator
from itertools import product

from amdvi_lab.bench.place import Place
from amdvi_lab.bench.plots import Lines, Plot
from amdvi_lab.bench.rows import Row, distinct, rows_from, select, summarise
from amdvi_lab.text.messages import say
from amdvi_lab.text.tables import Table
from amdvi_lab.text.units import format_size
from amdvi_lab.vm.drive import DRIVE

KIB, MIB = 1 << 10, 1 << 20
SIZES = (128 * KIB, 512 * KIB, 2 * MIB, 8 * MIB, 32 * MIB, 128 * MIB)
QUICK_SIZES = (2 * MIB, 32 * MIB)
METHODS = {"morsel": "", "shm": "--shm"}
CLIENTS = (1, 2)
ROUNDS, QUICK_ROUNDS = 5, 3
# Enough that a round has its fair share of timer interrupts
BYTES_IN_A_ROUND = 64 * MIB

SCRIPT = """
({server} & echo $! >pid) | grep ready >/dev/null || exit
{clients} >rows
status=$?
kill $(cat pid)
while [ -e /proc/$(cat pid)/exe ]; do sleep 0.1; done
cat rows
exit $status
"""


def _row(rounds: list[Row], size: int, *, is_real: bool) -> Row:
    row = summarise(rounds)
    total, checksum, driver = row["instructions"], row.pop("checksum_ns"), row.pop("driver_ns")
    if not is_real:
        # It includes the waiting, which under emulation measures the host.
        del row["elapsed_ns"]
    return row | {
        "bytes": size,
        "bytes_per_instruction": round(size / total, 4),
        "checksum_instructions": checksum,
        "driver_instructions": driver,
        "kernel_share": round(1 - (checksum + driver) / total, 4),
    }


def _measure_row(place: Place, method: str, transfer: bool, clients: int, size: int) -> Row:
    requests = max(2, BYTES_IN_A_ROUND // size // (4 if place.quick else 1))
    counts = clients, size, requests, QUICK_ROUNDS if place.quick else ROUNDS
    options = f"{METHODS[method]} {'' if transfer else '--no-transfer'} --max-bytes {size}"

    # A new guest and one command, since what VFIO costs depends on which frames are free.
    # Shared memory may take only half of RAM.
    with place.target(memory=f"{(256 * MIB + 2 * clients * size) // MIB + 1}M") as target:
        script = SCRIPT.format(
            server=f"nvme-server --take {options} {target.device or DRIVE} socket",
            clients=" ".join(["bench-nvme", *place.timing, "socket", *map(str, counts)]),
        )
        results = rows_from(target, "sh", "-c", script)
    facts = {"method": method, "transfer": transfer, "clients": clients}
    return facts | _row(results, size, is_real=bool(place.machine))


def measure(place: Place) -> list[Row]:
    rows: list[Row] = []
    setups = list(product((True, False), METHODS))
    for number, (transfer, method) in enumerate(setups, 1):
        say(f"{method}, {'with' if transfer else 'without'} transfer ({number} of {len(setups)})")
        shapes = product(CLIENTS, QUICK_SIZES if place.quick else SIZES)
        rows += [_measure_row(place, method, transfer, *shape) for shape in shapes]
    return rows


def _groups(rows: list[Row]) -> Iterator[tuple[str, str, list[Row]]]:
    """Yields each group of rows, after a name for its files and a title."""
    for clients, transfer in product(CLIENTS, (True, False)):
        how = "with" if transfer else "without"
        title = f"{'One client' if clients == 1 else 'Two clients'}, {how} transfer"
        yield f"{clients}-{how}-transfer", title, select(rows, clients=clients, transfer=transfer)


def _line(morsel: Row, shm: Row) -> tuple[str, ...]:
    def both(cell: str) -> str:
        return f"{cell.format(**morsel)} / {cell.format(**shm)}"

    return (
        format_size(morsel["bytes"]),
        both("{instructions:,}"),
        f"{shm['instructions'] / morsel['instructions']:.1f}",
        f"{morsel['checksum_instructions']:,}",
        both("{kernel_share:.1%}"),
        both("{commands:.0f}"),
        both("{table_reads:.0f}"),
        both("{spread:.1%}"),
    )


def tables(rows: list[Row]) -> Iterator[Table]:
    heading = "instructions, morsel / shm", "ratio", "checksum alone", "in the kernel"
    for _, title, group in _groups(rows):
        lines = [_line(*select(group, bytes=size)) for size in distinct(group, "bytes")]
        yield Table((title, *heading, "commands", "table reads", "spread"), lines)


def plots(rows: list[Row]) -> Iterator[Plot]:
    def points(
        group: list[Row], value: Callable[[Row], float]
    ) -> dict[str, list[tuple[int, float]]]:
        return {m: [(r["bytes"], value(r)) for r in select(group, method=m)] for m in METHODS}

    for name, title, group in _groups(rows):
        rates = points(group, lambda row: row["bytes_per_instruction"])
        limits = points(group, lambda row: row["bytes"] / row["checksum_instructions"])
        rates["the checksum alone"] = limits["morsel"]
        yield Lines(f"nvme-rate-{name}", title, "bytes for each guest instruction", rates)

        shares = points(group, lambda row: 100 * row["kernel_share"])
        yield Lines(f"nvme-kernel-{name}", title, "instructions in the kernel, %", shares)
