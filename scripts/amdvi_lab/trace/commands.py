# SPDX-License-Identifier: GPL-2.0-or-later
"""The `amdvi-lab trace` commands."""

import sys
from collections.abc import Iterator
from pathlib import Path

from amdvi_lab.errors import UsageError
from amdvi_lab.messages import say
from amdvi_lab.trace import records as r
from amdvi_lab.trace.export import WRITERS
from amdvi_lab.trace.reader import Trace
from amdvi_lab.trace.selection import Selection
from amdvi_lab.trace.show import format_line


def _to_the_end(trace: Trace) -> Iterator[r.Record]:
    yield from trace
    if not trace.is_complete:
        say(f"warning: {trace.path} was cut short, or is still being written")


def show(path: Path, selection: Selection, *, follow: bool) -> None:
    records = Trace.follow(path) if follow else _to_the_end(Trace(path))
    for record in selection.apply(records):
        print(format_line(record), flush=follow)


def export(path: Path, selection: Selection, format_name: str, output: Path | None) -> None:
    records = selection.apply(_to_the_end(Trace(path)))
    write = WRITERS[format_name]
    if output is None:
        if format_name == "perfetto" and sys.stdout.isatty():
            raise UsageError("a Perfetto trace is binary: name a file with --output")
        write(records, sys.stdout.buffer)
    elif output.exists() and output.samefile(path):
        raise UsageError(f"--output would overwrite the trace {path}")
    else:
        with output.open("wb") as file:
            write(records, file)
