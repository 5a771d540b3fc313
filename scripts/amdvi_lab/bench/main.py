# SPDX-License-Identifier: GPL-2.0-or-later
"""Running one benchmark, and putting its results where the user wants them."""

import importlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol, cast

from amdvi_lab.bench import FORMAT
from amdvi_lab.bench.plots import Plot
from amdvi_lab.bench.rows import Row
from amdvi_lab.errors import LabError, UsageError
from amdvi_lab.messages import say
from amdvi_lab.trace.tables import Table
from amdvi_lab.vm.config import CPU


class Benchmark(Protocol):
    def measure(self, quick: bool) -> list[Row]: ...
    def tables(self, rows: list[Row]) -> Iterator[Table]: ...
    def plots(self, rows: list[Row]) -> Iterator[Plot]: ...


def _prepare(folder: Path) -> None:
    """Now, and not after minutes of measuring."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"--out: cannot make {folder}: {error.strerror}") from None
    if not os.access(folder, os.W_OK):
        raise UsageError(f"--out: cannot write to {folder}")


def run(name: str, *, quick: bool, as_json: bool, folder: Path | None) -> None:
    benchmark = cast(Benchmark, importlib.import_module(f"amdvi_lab.bench.{name}"))
    if folder:
        _prepare(folder)

    rows = [{"format": FORMAT, **row, "cpu": CPU} for row in benchmark.measure(quick)]
    text = json.dumps(rows, indent=1)
    tables = [*map(str, benchmark.tables(rows)), f"Emulated CPU: {CPU}"]
    print(text if as_json else "\n\n".join(tables), flush=True)
    if not folder:
        return

    try:
        (folder / f"{name}.json").write_text(text + "\n")
        for plot in benchmark.plots(rows):
            plot.save(folder)
    except OSError as error:
        raise LabError(f"cannot write to {folder}: {error.strerror}") from None
    say(f"the rows and plots are in {folder}")
