# SPDX-License-Identifier: GPL-2.0-or-later
"""How long it takes to run `true` in a guest: from a snapshot, from cold, and with virtme-ng.

The ways take turns, and a ratio is the median of those within each round. "QEMU alone" is timed
within this process, from QEMU's start to its end, and so is what no harness could beat.
"""

import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from amdvi_lab import build
from amdvi_lab.bench.place import Place
from amdvi_lab.bench.plots import Bars, Plot
from amdvi_lab.bench.rows import Row
from amdvi_lab.errors import LabError
from amdvi_lab.paths import launcher
from amdvi_lab.text.messages import indented_tail, say
from amdvi_lab.text.tables import Table
from amdvi_lab.vm import Vm, VmConfig
from amdvi_lab.vm.run_options import options_of

GUESTS = {
    "ours": VmConfig(),
    "ours, checked": VmConfig(check=True),
    "Debian's, checked": VmConfig(check=True, kernel="debian:trixie"),
}
ROUNDS, QUICK_ROUNDS = 11, 1
PATIENCE_SECONDS = 600


def _time_program(argv: Sequence[str]) -> float:
    started = time.monotonic()
    result = subprocess.run(
        argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=PATIENCE_SECONDS
    )
    if result.returncode:
        complaint = indented_tail(result.stderr.decode(errors="replace"), 10)
        raise LabError(f"{argv[0]} failed with status {result.returncode}", complaint)
    return time.monotonic() - started


def _time_qemu(config: VmConfig) -> float:
    with Vm(config, keeps_trace=False) as vm:
        vm.run("true")
        vm.end()
        return vm.age


def _ways() -> dict[tuple[str, str], Callable[[], float]]:
    ways: dict[tuple[str, str], Callable[[], float]] = {}
    for guest, config in GUESTS.items():
        run = launcher(), "run", *options_of(config)
        ways[guest, "cold"] = partial(_time_program, [*run, "--cold", "--", "true"])
        ways[guest, "snapshot"] = partial(_time_program, [*run, "--", "true"])
        ways[guest, "snapshot, QEMU alone"] = partial(_time_qemu, config)
    if virtme := shutil.which("vng"):
        machine = "--disable-kvm", "--cpus", "2", "--memory", "1G"
        argv = virtme, "--run", str(build.artifact("bzimage")), *machine, "--", "true"
        ways["ours", "virtme-ng"] = partial(_time_program, argv)
    else:
        say("virtme-ng is left out, since vng is not on the path")
    return ways


def measure(place: Place) -> list[Row]:
    ways, rounds = _ways(), QUICK_ROUNDS if place.quick else ROUNDS
    say("warming up")
    for way in ways.values():
        way()
    times = [{key: way() for key, way in ways.items()} for _ in range(rounds)]
    return [
        {
            "guest": guest,
            "start": start,
            "seconds": statistics.median(each[guest, start] for each in times),
            "fastest": min(each[guest, start] for each in times),
            "slowest": max(each[guest, start] for each in times),
            "of_cold": statistics.median(t[guest, start] / t[guest, "cold"] for t in times),
            "trials": rounds,
        }
        for guest, start in ways
    ]


def _name(row: Row) -> str:
    return f"{row['guest']}: {row['start']}"


def tables(rows: list[Row]) -> Iterator[Table]:
    def figures(row: Row) -> tuple[str, ...]:
        spread = f"{row['fastest']:.2f}-{row['slowest']:.2f}"
        return f"{row['seconds']:.2f}", spread, f"{row['of_cold']:.2f}"

    heading = "Running `true`, wall clock", "seconds", "range", "of cold"
    yield Table(heading, [(_name(row), *figures(row)) for row in rows])


def plots(rows: list[Row]) -> Iterator[Plot]:
    yield Bars("start", "Running `true`", "seconds", {_name(row): row["seconds"] for row in rows})
