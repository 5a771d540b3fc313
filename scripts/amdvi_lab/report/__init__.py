# SPDX-License-Identifier: GPL-2.0-or-later
"""`amdvi-lab trace report`: a trace's plots, findings and statistics as one HTML page.

`render` fills in report.html and embeds report.js. The page needs no other file and no network.
Text from the guest is always escaped, and the page's policy lets only that one script run.
"""

import base64
import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from html import escape
from importlib.resources import files
from string import Template

import numpy as np

from amdvi_lab.findings.text import format_finding
from amdvi_lab.findings.trace_result import TraceResult
from amdvi_lab.text.tables import Table
from amdvi_lab.trace import masks, show, stats, tables
from amdvi_lab.trace import records as r
from amdvi_lab.trace.history import Histories, History, conclusion, format_history, histories
from amdvi_lab.trace.layout import SIZE
from amdvi_lab.trace.reader import Trace

LANES = ("mapping", "translation", "page-request", "invalidation", "fault", "marker", "finding")
MAPPING_LANES = {r.Action.MAP: "map", r.Action.UNMAP: "unmap"}
DRAWN_LANES = ("edit", *MAPPING_LANES.values(), *LANES[1:])
# This keeps a page to a few megabytes. A lane with more records shows every Nth.
MARKS_PER_LANE = 5000
BADGES = {"clean": "good", "findings": "bad", "none": "unknown"}
EVERYTHING = (0, (1 << 64) - 1)


def _mark(lane: str, record: r.Record, histories: Sequence[History] = ()) -> dict[str, object]:
    if isinstance(record, r.Mapping):
        lane = MAPPING_LANES.get(record.action, "edit")
    mark: dict[str, object] = {
        "lane": lane,
        "time": record.time_ns / 1e9,
        "text": show.format_line(record).strip(),
    }
    if isinstance(record, r.Fault):
        mark["history"] = max((n for n, s in enumerate(histories, 1) if s.is_of(record)), default=0)
    if isinstance(record, r.Marker):
        mark["label"] = record.text
    elif isinstance(record, r.Finding):
        mark["since"] = (record.cached_ns or record.time_ns) / 1e9
        mark |= {"domain": record.domain} if record.domain is not None else {}
        mark |= dict(zip(("first", "last"), map(hex, record.extent or EVERYTHING), strict=True))
    elif isinstance(record, r.Addressed) and record.domain is not None:
        size = record.size if isinstance(record, r.Ranged) else 1
        if size:
            last = record.address + size - 1
            mark |= {"domain": record.domain, "first": hex(record.address), "last": hex(last)}
    return mark


def _marks(
    trace: Trace, strides: dict[str, int], histories: Sequence[History]
) -> list[dict[str, object]]:
    marks = []
    seen: Counter[str] = Counter()
    for offset, rows, chosen in trace.chunks():
        for lane, stride in strides.items():
            places = np.flatnonzero(chosen & masks.of_kind(rows, lane))
            for place in places[-seen[lane] % stride :: stride].tolist():
                marks.append(_mark(lane, trace.record_at(offset + place * SIZE), histories))
            seen[lane] += len(places)
    return marks


def _cells(tag: str, values: Iterable[object]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(str(value))}</{tag}>" for value in values) + "</tr>"


def _table(table: Table) -> str:
    rows = [_cells("th", table.heading), *(_cells("td", row) for row in table.rows)]
    return f"<table>{''.join(rows)}</table>"


def _finding(finding: r.Finding, is_open: bool) -> str:
    short, full = (format_finding(finding, full=full).partition("\n")[2] for full in (False, True))
    title = f"Warning: {finding.title}" if finding.warning else finding.title
    more = f"<details><summary>In full</summary><pre>{escape(full)}</pre></details>"
    count = f" ({finding.count} times)" if finding.count > 1 else ""
    return (
        f"<details{' class=warning' * finding.warning}{' open' * is_open}>"
        f"<summary>{escape(title + count)}</summary>"
        f"<pre>{escape(short)}</pre>{more * (full != short)}</details>"
    )


def _faults(faults: Histories) -> str:
    if not faults.shown:
        return ""
    parts = ["<h2>Faults <small>click one in a plot for its history</small></h2>"]
    for number, history in enumerate(faults.shown, 1):
        why = conclusion(history, faults.has_mappings)
        title = f"{history.address:#x} in domain {history.domain}: {why}"
        parts.append(
            f'<details class="warning" id="history-{number}"><summary>{escape(title)}</summary>'
            f"<pre>{escape(format_history(history, faults.has_mappings))}</pre></details>"
        )
    if faults.left_out:
        parts.append(
            f"<p>{faults.left_out} more have no history here. A filter brings it back.</p>"
        )
    return "".join(parts)


def render(trace: Trace, result: TraceResult | None = None) -> str:
    """Of a damaged trace, it shows what comes before the damage."""
    result = result or trace.verdict()
    if result.damaged_at is None:
        sums = stats.measure(trace)
    else:
        trace = trace.before(result.damaged_at)
        sums = replace(stats.measure(trace), caches=None, table_reads=None)
    found = result.shown
    strides = {lane: max(-(-sums.records[lane] // MARKS_PER_LANE), 1) for lane in LANES}
    del strides["finding"]
    faults = histories(trace)
    marks = [
        *_marks(trace, strides, faults.shown),
        *(_mark("finding", finding) for finding in found),
    ]

    remarks = [
        f"The plots have one {lane} in {stride}. A filter such as --domain brings back the rest."
        for lane, stride in strides.items()
        if stride > 1
    ]
    remarks += ["The trace was cut short."] * (not sums.complete and not sums.checked)
    remarks += ["The trace was recorded with a filter."] * trace.header.filtered

    caveats = [*result.filter_remarks, *result.unchecked_remarks]
    data = json.dumps({"lanes": DRAWN_LANES, "marks": marks}, separators=(",", ":"))
    assets = files(__package__)
    script = (assets / "report.js").read_text()
    return Template((assets / "report.html").read_text()).substitute(
        name=escape(trace.path.name),
        result="; ".join([result.headline, *result.other_counts]),
        result_class=BADGES[result.name],
        caveats="".join(f'<p class="caveat">{escape(text)}</p>' for text in caveats),
        remarks="".join(f"<p>{escape(text)}</p>" for text in remarks + tables.remarks(sums)),
        findings="".join(
            _finding(finding, not index)
            for index, finding in enumerate([*found, *result.warnings_shown])
        ),
        faults=_faults(faults),
        tables="".join(map(_table, tables.tables(sums))),
        # Unescaped, a "</script>" from the guest would end the element.
        data=data.replace("<", "\\u003c"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
