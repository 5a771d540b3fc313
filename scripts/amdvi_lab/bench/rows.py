# SPDX-License-Identifier: GPL-2.0-or-later
"""Rows of results, and getting them from a guest whose nanoseconds are instructions."""

import json
import statistics
from collections.abc import Iterable, Sequence
from typing import Any

from amdvi_lab.errors import LabError
from amdvi_lab.target import Target
from amdvi_lab.text.messages import indented_tail

Row = dict[str, Any]

PATIENCE_SECONDS = 3600
UNKNOWN = -1  # what the guest's programs print for a figure that they lack


def output_of(target: Target, *argv: object) -> str:
    result = target.run(*map(str, argv), check=False, timeout=PATIENCE_SECONDS)
    if result.status:
        complaint = indented_tail(result.stderr.decode(errors="replace"), 10)
        raise LabError(f"a program failed in the guest, with status {result.status}", complaint)
    return result.text


def rows_from(target: Target, *argv: object) -> list[Row]:
    """Run a program that prints a JSON object on each line."""
    return [
        {name: None if value == UNKNOWN else value for name, value in json.loads(line).items()}
        for line in output_of(target, *argv).splitlines()
    ]


def select(rows: Iterable[Row], **wanted: object) -> list[Row]:
    return [row for row in rows if all(row.get(name) == value for name, value in wanted.items())]


def distinct(rows: Iterable[Row], name: str) -> list[Any]:
    """The different values of that field, in the order in which they first appear."""
    return list(dict.fromkeys(row[name] for row in rows))


def summarise(trials: Sequence[Row]) -> Row:
    """The trial with the median time, and how far the others lie from it."""
    times = [trial["nanoseconds"] for trial in trials]
    median = statistics.median_low(times)
    row = dict(trials[times.index(median)])
    del row["nanoseconds"]
    spread = (max(times) - min(times)) / max(median, 1)
    return row | {"instructions": median, "spread": round(spread, 4), "trials": len(trials)}
