# SPDX-License-Identifier: GPL-2.0-or-later
"""Text with blanks for the numbers that vary within a shape (see shapes.py).

A template is a format for Python's `%`, such as "at %(address)#x". It can be filled for one record,
or for thousands in one call.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from amdvi_lab.text.units import format_duration
from amdvi_lab.trace import records as r
from amdvi_lab.trace import shapes
from amdvi_lab.trace.reader import Listed, Trace

BATCH = 8192
BLANK = re.compile(r"%%|%\((\w+)\)")


def literal(text: str) -> str:
    """Escapes text from the trace, so that it can be part of a template."""
    return text.replace("%", "%%")


def _stale_for(at_least_ns: int, at_most_ns: int) -> str:
    least, most = format_duration(at_least_ns), format_duration(at_most_ns)
    return least if least == most else f"{least} to {most}"


def fill(template: str, record: r.Record) -> str:
    values = vars(record) | {"seconds": record.time_ns / 1e9}
    if isinstance(record, r.Ranged):
        values["last"] = record.last
    if isinstance(record, r.Command):
        values["word0"], values["word1"] = record.raw
    if isinstance(record, r.Window):
        values["stale_for"] = _stale_for(record.at_least_ns, record.at_most_ns)
    return template % values


def _column(listed: Listed, name: str) -> NDArray[Any] | list[str]:
    if name == "seconds":
        return shapes.column(listed, "time_ns") / 1e9
    if name == "stale_for":
        times = (shapes.column(listed, own).tolist() for own in ("at_least_ns", "at_most_ns"))
        return list(map(_stale_for, *times))
    return shapes.column(listed, name)


class _Form(NamedTuple):
    text: str  # whose blanks have no names
    blanks: tuple[str, ...]


def _form(template: str, record: r.Record) -> _Form:
    # Its last address does not fit a 64-bit column, so the record is formatted on its own.
    if isinstance(record, r.Ranged) and record.last >> 64 > 0:
        return _Form(literal(fill(template, record)), ())
    text = BLANK.sub(lambda blank: "%" if blank[1] else "%%", template)
    return _Form(text, tuple(filter(None, BLANK.findall(template))))


def _fill_batch(batch: shapes.Batch[_Form]) -> str:
    # Many forms have the same blanks, and their records are taken together.
    groups: dict[tuple[str, ...], int] = {}
    of_form = [groups.setdefault(form.blanks, len(groups)) for form in batch.made]
    group = np.array(of_form, np.intp)[batch.which]
    counts = np.array([*map(len, groups)], np.intp)[group]
    starts = np.cumsum(counts) - counts

    values = np.empty(counts.sum(), object)
    for blanks, number in groups.items():
        listed = shapes.part(batch.listed, places := np.flatnonzero(group == number))
        for position, name in enumerate(blanks):
            values[starts[places] + position] = _column(listed, name)
    texts = np.array([form.text for form in batch.made], object)[batch.which]
    return "".join(texts.tolist()) % tuple(values.tolist())


def fill_all(template_of: Callable[[r.Record], str], records: Iterable[r.Record]) -> Iterator[str]:
    """Yields the text of all the records, in pieces. A Trace is formatted in bulk."""
    if not isinstance(records, Trace):
        return (fill(template_of(record), record) for record in records)
    batches = shapes.batches(records, lambda record: _form(template_of(record), record), BATCH)
    return map(_fill_batch, batches)
