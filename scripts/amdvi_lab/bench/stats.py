# SPDX-License-Identifier: GPL-2.0-or-later
"""How the time and memory of the trace tools grow with a trace.

The traces repeat one that a guest has just recorded, with the checker and every translation.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from amdvi_lab.bench.place import Place
from amdvi_lab.bench.plots import Bars, Plot
from amdvi_lab.bench.rows import Row, select
from amdvi_lab.errors import LabError
from amdvi_lab.text.messages import say
from amdvi_lab.text.tables import Table
from amdvi_lab.trace import Trace
from amdvi_lab.trace.layout import SIZE, Kind, among
from amdvi_lab.vm import Vm, VmConfig

RECORDS, QUICK_RECORDS = (1_000_000, 10_000_000), (100_000, 1_000_000)
# Each row's "kind", and its command
TOOLS = {
    "stats": ("stats",),
    "show": ("show",),
    **{name: ("export", f"--format={name}") for name in ("jsonl", "csv", "parquet")},
}
READS = "for bs in 4K 64K; do dd if=/dev/nvme0n1 of=/dev/null bs=$bs count=500 iflag=direct; done"


@dataclass(frozen=True)
class Reading:
    kind: str
    records: int
    seconds: float
    peak_mib: float


def _repeat(original: Path, path: Path, records: int) -> None:
    """Writes `original` once, and then repeats it without its stacks, symbols and payloads."""
    trace = Trace(original)
    again = b""
    for _, rows, _ in trace.chunks():
        defining = among(rows["kind"], Kind.END, Kind.STACK, Kind.SYMBOL, Kind.PAYLOAD)
        again += rows[~defining].tobytes()

    content = original.read_bytes()
    size = trace.start + (records - 1) * SIZE
    with path.open("wb") as file:
        file.write(content[:-SIZE])
        while file.tell() < size:
            file.write(again[: size - file.tell()])
        file.write(content[-SIZE:])


def _read(kind: str, path: Path, records: int) -> Reading:
    started = time.perf_counter()
    argv = [sys.executable, "-m", "amdvi_lab", "trace", *TOOLS[kind], str(path)]
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise LabError(f"`trace {' '.join(TOOLS[kind])}` failed")
    return Reading(kind, records, time.perf_counter() - started, usage.ru_maxrss / 1024)


def measure(place: Place) -> list[Row]:
    readings = []
    with tempfile.TemporaryDirectory(prefix="amdvi-lab-") as folder:
        original, long = Path(folder, "original"), Path(folder, "long")
        config = VmConfig(
            append="iommu.strict=1", trace=original, trace_translations=True, check=True
        )
        with Vm(config) as vm:
            vm.shell(READS)
        for records in QUICK_RECORDS if place.quick else RECORDS:
            say(f"reading {records} records")
            _repeat(original, long, records)
            readings += [_read(kind, long, records) for kind in TOOLS]
    return [asdict(row) for row in readings]


def tables(rows: list[Row]) -> Iterator[Table]:
    figures = [
        (row["kind"], row["records"], f"{row['seconds']:.2f}", round(row["peak_mib"]))
        for row in rows
    ]
    yield Table(("Tool", "records", "seconds", "MiB at the most"), figures)


def plots(rows: list[Row]) -> Iterator[Plot]:
    bars = {f"{row['records']} records": row["seconds"] for row in select(rows, kind="stats")}
    yield Bars("stats", "trace stats", "seconds", bars)
