# SPDX-License-Identifier: GPL-2.0-or-later
"""Reads the findings and warnings of a trace, and adds each repeat to the finding it repeats."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from amdvi_lab.trace import masks
from amdvi_lab.trace import records as r
from amdvi_lab.trace.file import MALFORMED, DamagedRecord, TraceError
from amdvi_lab.trace.layout import SIZE, Rows

if TYPE_CHECKING:
    from amdvi_lab.trace.reader import Trace

# What the model records once it has no room for another kind of finding
UNDESCRIBED = r.Finding(
    0, None, None, None, None, 0, 0, "more", "further findings, too many kinds to describe"
)
UNKNOWN_RULES = (UNDESCRIBED.rule, "damaged")


def _first_of(trace: "Trace", origin: int) -> r.Finding:
    try:
        record = trace.record_at(origin) if origin else UNDESCRIBED
    except DamagedRecord:
        title = f"one whose description is damaged, at byte {origin}"
        record = replace(UNDESCRIBED, rule="damaged", title=title)
    assert isinstance(record, r.Finding)
    return replace(record, count=0)


def _add(finding: r.Finding, rows: Rows) -> r.Finding:
    extent = finding.extent
    if finding.size:
        last = rows["address"] | masks.OFFSET_MASKS[rows["shift"]]
        ends = [int(rows["address"].min()), int(last.max()), *(extent or ())]
        extent = min(ends), max(ends)
    return replace(finding, count=finding.count + len(rows), extent=extent)


def _fold(trace: "Trace", kind: str, is_wanted: Callable[[int], bool]) -> list[r.Finding]:
    if not trace.header.check:
        raise TraceError(f"{trace.path} was recorded without --check, so nothing was checked")

    folded: dict[int, r.Finding] = {}
    for offset, rows, chosen in trace.chunks():
        places = np.flatnonzero(chosen & masks.of_kind(rows, kind))
        for number in np.unique(rows["word0"][places]).tolist():
            same = places[rows["word0"][places] == number]
            # Each is a repeat of the last finding before it that has its number.
            known = np.array([0, *trace.index.finding_offsets.get(number, [])])
            origins = known[np.searchsorted(known, offset + same * SIZE, "right") - 1]
            for origin in filter(is_wanted, np.unique(origins).tolist()):
                finding = folded.get(origin) or _first_of(trace, origin)
                folded[origin] = _add(finding, rows[same[origins == origin]])
    return [folded[origin] for origin in sorted(folded, key=lambda origin: origin or np.inf)]


def fold(trace: "Trace") -> list[r.Finding]:
    return _fold(trace, "finding", lambda _: True)


def fold_warnings(trace: "Trace", opts_in: Callable[[str], bool]) -> list[r.Finding]:
    def is_wanted(origin: int) -> bool:
        """Reads only the warning's JSON, since decoding would look up its stacks' symbols."""
        try:
            size = int(trace.file.rows(origin, origin + SIZE)["word3"][0])
            values = json.loads(trace.file.payload(origin, size))
            return "opt_in" not in values or opts_in(values["rule"])
        except MALFORMED:
            return True

    return _fold(trace, "warning", lambda origin: bool(origin) and is_wanted(origin))
