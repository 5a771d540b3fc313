# SPDX-License-Identifier: GPL-2.0-or-later
"""`amdvi-lab trace report`: one HTML page that needs no other file and no network."""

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
from amdvi_lab.trace.layout import SIZE
from amdvi_lab.trace.reader import Trace
from amdvi_lab.trace.story import Stories, Story, format_story, moral, stories

LANES = ("mapping", "translation", "page-request", "invalidation", "fault", "marker", "finding")
MAPPING_LANES = {r.Action.MAP: "map", r.Action.UNMAP: "unmap"}
DRAWN_LANES = ("edit", *MAPPING_LANES.values(), *LANES[1:])
# So that a page stays at a few megabytes. Of a busier lane, it has every Nth record.
MARKS_PER_LANE = 5000
BADGES = {"clean": "good", "findings": "bad", "none": "unknown"}
EVERYTHING = (0, (1 << 64) - 1)


def _mark(lane: str, record: r.Record, told: Sequence[Story] = ()) -> dict[str, object]:
    if isinstance(record, r.Mapping):
        lane = MAPPING_LANES.get(record.action, "edit")
    mark: dict[str, object] = {
        "lane": lane,
        "time": record.time_ns / 1e9,
        "text": show.format_line(record).strip(),
    }
    if isinstance(record, r.Fault):
        mark["story"] = max((n for n, s in enumerate(told, 1) if s.is_of(record)), default=0)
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


def _marks(trace: Trace, strides: dict[str, int], told: Sequence[Story]) -> list[dict[str, object]]:
    marks = []
    seen: Counter[str] = Counter()
    for offset, rows, chosen in trace.chunks():
        for lane, stride in strides.items():
            places = np.flatnonzero(chosen & masks.of_kind(rows, lane))
            for place in places[-seen[lane] % stride :: stride].tolist():
                marks.append(_mark(lane, trace.record_at(offset + place * SIZE), told))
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


def _faults(faults: Stories) -> str:
    if not faults.told:
        return ""
    parts = ["<h2>Faults <small>click one in a plot for its story</small></h2>"]
    for number, story in enumerate(faults.told, 1):
        title = f"{story.address:#x} in domain {story.domain}: {moral(story, faults.has_mappings)}"
        parts.append(
            f'<details class="warning" id="story-{number}"><summary>{escape(title)}</summary>'
            f"<pre>{escape(format_story(story, faults.has_mappings))}</pre></details>"
        )
    if faults.left_out:
        parts.append(f"<p>{faults.left_out} more have no story here. A filter brings it back.</p>")
    return "".join(parts)


def render(trace: Trace, verdict: TraceResult | None = None) -> str:
    """Of a damaged trace, it shows what comes before the damage."""
    verdict = verdict or trace.verdict()
    if verdict.damaged_at is None:
        sums = stats.measure(trace)
    else:
        trace = trace.before(verdict.damaged_at)
        sums = replace(stats.measure(trace), caches=None, table_reads=None)
    found = verdict.shown
    strides = {lane: max(-(-sums.records[lane] // MARKS_PER_LANE), 1) for lane in LANES}
    del strides["finding"]
    faults = stories(trace)
    marks = [
        *_marks(trace, strides, faults.told),
        *(_mark("finding", finding) for finding in found),
    ]

    remarks = [
        f"The plots have one {lane} in {stride}. A filter such as --domain brings back the rest."
        for lane, stride in strides.items()
        if stride > 1
    ]
    remarks += ["The trace was cut short."] * (not sums.complete and not sums.checked)
    remarks += ["The trace was recorded with a filter."] * trace.header.filtered

    is_checked, caveats = trace.header.check, [*verdict.filter_remarks, *verdict.gaps]
    data = json.dumps({"lanes": DRAWN_LANES, "marks": marks}, separators=(",", ":"))
    assets = files(__package__)
    script = (assets / "report.js").read_text()
    return Template((assets / "report.html").read_text()).substitute(
        name=escape(trace.path.name),
        verdict="; ".join([verdict.headline, *verdict.tallies]) if is_checked else "not checked",
        verdict_class=BADGES[verdict.name],
        caveats="".join(f'<p class="caveat">{escape(text)}</p>' for text in caveats),
        remarks="".join(f"<p>{escape(text)}</p>" for text in remarks + tables.remarks(sums)),
        findings="".join(
            _finding(finding, not index)
            for index, finding in enumerate([*found, *verdict.warnings_shown])
        ),
        faults=_faults(faults),
        tables="".join(map(_table, tables.tables(sums))),
        # Or a guest's "</script>" would end the element.
        data=data.replace("<", "\\u003c"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
