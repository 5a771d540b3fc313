# SPDX-License-Identifier: GPL-2.0-or-later
"""Running one benchmark, and putting its results where the user wants them."""

import importlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Protocol, cast

from amdvi_lab import build, output
from amdvi_lab.bench import FORMAT, PORTABLE
from amdvi_lab.bench.place import Place
from amdvi_lab.bench.plots import Plot
from amdvi_lab.bench.resume import folder_of_parts
from amdvi_lab.bench.rows import Row
from amdvi_lab.errors import UsageError
from amdvi_lab.hardware import borrow
from amdvi_lab.machine.description import CPU
from amdvi_lab.text.messages import say
from amdvi_lab.text.tables import Table


class Benchmark(Protocol):
    def measure(self, place: Place) -> list[Row]: ...
    def tables(self, rows: list[Row]) -> Iterator[Table]: ...
    def plots(self, rows: list[Row]) -> Iterator[Plot]: ...


def _prepare(folder: Path) -> None:
    """Makes the output folder first, so that an error comes before minutes of measuring."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"--out: cannot make {folder}: {error.strerror}") from None
    if not os.access(folder, os.W_OK):
        raise UsageError(f"--out: cannot write to {folder}")


@contextmanager
def _place(name: str, place: Place, loan: tuple[str, str] | None) -> Iterator[tuple[Place, str]]:
    """Adds the machine and the folder of finished parts to `place`. Also gives the CPU's model."""
    with ExitStack() as stack:
        conditions: list[object] = [place.quick, build.artifact("initrd")]
        if loan:
            machine = stack.enter_context(borrow(*loan))
            place = replace(place, machine=machine)
            cpu = machine.shell("grep -m1 'model name' /proc/cpuinfo").partition(":")[2].strip()
            # After a reboot, it may have another kernel.
            conditions += [machine.shell("cat /proc/sys/kernel/random/boot_id"), machine.device]
        else:
            cpu = CPU
            conditions += [build.artifact("qemu"), build.artifact("kernel")]
        parts = stack.enter_context(folder_of_parts(name, conditions))
        yield replace(place, parts=parts), cpu


def _report(
    name: str,
    benchmark: Benchmark,
    rows: list[Row],
    cpu: str,
    *,
    is_real: bool,
    as_json: bool,
    folder: Path | None,
) -> None:
    def in_unit(text: str) -> str:
        """Renames the unit for a real machine, whose clock does not count instructions."""
        return text.replace("guest ", "").replace("instruction", "nanosecond") if is_real else text

    named = [{in_unit(key): value for key, value in row.items()} for row in rows]
    text = json.dumps([{"format": FORMAT, **row, "cpu": cpu} for row in named], indent=1)
    tables = [replace(t, heading=[*map(in_unit, t.heading)]) for t in benchmark.tables(rows)]
    footer = f"CPU: {cpu}" if is_real else f"Emulated CPU: {cpu}"
    print(text if as_json else "\n\n".join([*map(str, tables), footer]), flush=True)
    if not folder:
        return

    output.write_text(folder / f"{name}.json", text + "\n")
    for plot in benchmark.plots(rows):
        replace(plot, unit=in_unit(plot.unit)).save(folder)
    say(f"the rows and plots are in {folder}")


def run(
    name: str,
    *,
    quick: bool,
    as_json: bool,
    folder: Path | None,
    loan: tuple[str, str] | None,
    only: Sequence[str] = (),
    sample: int | None = None,
) -> None:
    """`loan` is a real machine and its device."""
    if loan and name not in PORTABLE:
        raise UsageError(f"--target works with {', '.join(PORTABLE)}")
    if (only or sample) and name != "mutants":
        raise UsageError(f"{'--only' if only else '--sample'} works with mutants")
    benchmark = cast(Benchmark, importlib.import_module(f"amdvi_lab.bench.{name}"))
    if folder:
        _prepare(folder)
        output.check(folder / f"{name}.json")

    with _place(name, Place(quick, only=only, sample=sample), loan) as (place, cpu):
        rows = benchmark.measure(place)
        _report(name, benchmark, rows, cpu, is_real=bool(loan), as_json=as_json, folder=folder)
