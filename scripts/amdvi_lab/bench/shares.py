# SPDX-License-Identifier: GPL-2.0-or-later
"""Where QEMU's CPU time goes while its guest reads 1 MiB blocks, as `perf` samples it.

The model's share is all that tuning it could save, so the rest bounds `bench translate`. As there,
the guests take short turns.
"""

import re
import signal
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from amdvi_lab import build, host
from amdvi_lab.bench import translate
from amdvi_lab.bench.place import Place
from amdvi_lab.bench.plots import Bars, Plot
from amdvi_lab.bench.rows import Row
from amdvi_lab.errors import LabError
from amdvi_lab.text.messages import indented_tail
from amdvi_lab.text.tables import Table
from amdvi_lab.vm import Vm

SETUPS = (
    ("none", "-", "-"),
    ("intel", "lazy", "-"),
    *(("shared", "lazy", observer) for observer in ("-", "trace", "full-trace", "check-alone")),
)
PARTS = "guest and TCG", "memory API", "IOMMU", "its lock", "libraries", "drive and host"
MEMORY_API = re.compile(r"address_space_|flatview_|memory_region_|qemu_ram_|physical_memory_|dma_")
BLOCK = 1 << 20
SAMPLE_NANOSECONDS = 200_000
ROUNDS, QUICK_ROUNDS = 41, 2


def _model_functions() -> set[str]:
    """The functions from the first to the last `avi_` symbol, since the model is linked in a row.

    A static function whose name QEMU also uses counts as the model's.
    """
    listing = subprocess.check_output(["nm", "-n", build.artifact("qemu")], text=True)
    names = re.findall(r"(?m)^\w+ [tT] (\S+)$", listing)
    own = [index for index, name in enumerate(names) if name.startswith("avi_")]
    return set(names[own[0] : own[-1] + 1])


def part_of(thread: str, file: str, function: str, model: Collection[str]) -> str:
    is_qemus = file.startswith("qemu-system")
    if function == "avi_lock_eagerly":
        return "its lock"
    if is_qemus and (function in model or function.startswith("vtd_")):
        return "IOMMU"
    if file.startswith("lib"):
        return "libraries"
    if thread.endswith("/TCG") and not file.startswith("[kernel"):
        return "guest and TCG"
    return "memory API" if is_qemus and MEMORY_API.match(function) else "drive and host"


@contextmanager
def _sampling(vm: Vm, samples: Path) -> Iterator[None]:
    what = "-e", "cpu-clock", "-c", str(SAMPLE_NANOSECONDS), "-p", str(vm.qemu_pid)
    argv = host.program("perf"), "record", "--no-buildid-cache", *what, "-o", samples
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as perf:
        try:
            while perf.poll() is None and not (samples.exists() and samples.stat().st_size):
                time.sleep(0.05)
            if perf.poll() is not None:
                raise LabError("perf cannot sample QEMU", indented_tail(perf.communicate()[1], 10))
            yield
        finally:
            if perf.poll() is None:
                perf.send_signal(signal.SIGINT)
                perf.communicate()


def _count_samples(samples: Path, model: Collection[str]) -> Counter[str]:
    form = "--stdio", "--quiet", "-n", "--field-separator=|", "--sort=comm,dso,sym"
    report = subprocess.check_output(["perf", "report", "-i", samples, *form], text=True)
    counts: Counter[str] = Counter()
    for count, thread, file, symbol in re.findall(r"(?m)\| *(\d+) *\|(.*)\|(.*)\|(.*)$", report):
        counts[part_of(thread.strip(), file.strip(), symbol.split()[-1], model)] += int(count)
    return counts


def _take_turns(rounds: int, folder: Path) -> list[float]:
    """Returns each setup's mean microseconds for a read, and leaves its samples in `folder`."""
    with ExitStack() as stack:
        configs = (translate.config_for(*setup, folder) for setup in SETUPS)
        guests = [stack.enter_context(Vm(config, keeps_trace=False)) for config in configs]
        for number, vm in enumerate(guests):
            translate.read_rate(vm, BLOCK)
            stack.enter_context(_sampling(vm, folder / str(number)))
        times = [[BLOCK / translate.read_rate(vm, BLOCK) for vm in guests] for _ in range(rounds)]
    return [*map(statistics.mean, zip(*times, strict=True))]


def measure(place: Place) -> list[Row]:
    host.ensure("perf")
    model, rounds = _model_functions(), QUICK_ROUNDS if place.quick else ROUNDS
    with tempfile.TemporaryDirectory(prefix="amdvi-lab-") as folder:
        walls = _take_turns(rounds, Path(folder))
        profiles = [_count_samples(Path(folder, str(n)), model) for n in range(len(SETUPS))]
    each = SAMPLE_NANOSECONDS / 1000 / rounds / translate.BLOCKS_TO_READ[BLOCK]
    return [
        {
            **dict(zip(("iommu", "mode", "observer"), setup, strict=True)),
            "samples": counts.total(),
            "microseconds": {part: counts[part] * each for part in PARTS},
            "wall_microseconds": wall,
        }
        for setup, counts, wall in zip(SETUPS, profiles, walls, strict=True)
    ]


def tables(rows: list[Row]) -> Iterator[Table]:
    def figures(row: Row) -> list[int]:
        times = row["microseconds"].values()
        return [*map(round, (*times, sum(times), row["wall_microseconds"]))]

    heading = "CPU microseconds for a read of 1 MiB", *PARTS, "in all", "wall clock"
    yield Table(heading, [(translate.name_of(row), *figures(row)) for row in rows])


def plots(rows: list[Row]) -> Iterator[Plot]:
    for row in rows:
        name = translate.name_of(row)
        yield Bars(f"shares-{name.replace(' ', '-')}", name, "CPU µs a read", row["microseconds"])
