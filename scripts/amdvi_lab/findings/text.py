# SPDX-License-Identifier: GPL-2.0-or-later
"""A finding, laid out as a sanitizer would: its cause, its harm, and a line that sums it up."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from amdvi_lab.findings import blame, flush_path
from amdvi_lab.findings.causes import by_cause
from amdvi_lab.findings.kernel_warnings import report_in
from amdvi_lab.selection import format_device
from amdvi_lab.text.escaping import printable
from amdvi_lab.text.units import counted, format_duration
from amdvi_lab.trace import records as r
from amdvi_lab.trace import show
from amdvi_lab.trace.show import LABEL_WIDTH, format_moment

MAX_LINES = 25
WIDTH, RAN_LINES = 106, 4
# From here up, a number that we know nothing about is printed in hexadecimal.
LEAST_ADDRESS = 0x1000
# What made a pending invalidation due, by the keyword in Finding.verdict
TRIGGERS = {
    "revoked": "it was still cached when the kernel took the flush for done",
    "table-freed": "the table that it points at was freed",
    "overdue": "the grace period ran out",
    "never-invalidated": "it was never invalidated",
    "foreign": "it comes from tables that are not this device's",
    "remapped": "its address was mapped anew",
    "misdirected": "a DMA got the old page of an address that now maps another",
    "table-reused": "the table that was unlinked has been reused",
    "page-freed": "the page that it mapped was freed",
    "page-unpinned": "the page that it mapped was unpinned",
    "iova-freed": "its IOVA was freed",
    "returned": "the function that had to flush it has returned",
}


@dataclass(frozen=True, eq=False)
class Frames:
    """A stack's place among the lines, until it is known how much room there is."""

    stack: r.Stack
    order: list[int]  # the most telling first
    share: int  # of the room


Lines = Iterator[str | Frames]


def _frames(stack: r.Stack, share: int, owner: int | None = None) -> Frames:
    return Frames(stack, blame.telling_order(stack, owner, of_command=False), share)


def _field(label: str, *lines: str | None) -> Iterator[str]:
    for index, line in enumerate(filter(None, lines)):
        yield f"  {'' if index else label + ': ':<{LABEL_WIDTH}}{printable(line)}"


def _repeats(finding: r.Finding) -> Lines:
    # A lone repeat lies elsewhere if a filter has left out the finding that describes it.
    if finding.count > 1 or finding.extent not in (None, (finding.address, finding.last)):
        extent = ", in {:#x}-{:#x}".format(*finding.extent) if finding.extent else ""
        also = f"; also as: {', '.join(finding.also)}" if finding.also else ""
        yield from _field("repeats", f"{finding.count} in all{extent}{also}")


def _cached(finding: r.Finding) -> Lines:
    if finding.store and finding.cached_ns is None:
        return _field("may hold", finding.cached)
    since = "before the machine was restored"
    if finding.cached_ns is not None:
        since = format_moment(finding.cached_ns)
    if finding.cached_by is not None:
        since += f" for device {format_device(finding.cached_by)}"
    where = f"in the {finding.cache} cache" if finding.cache else "handed out"
    return _field("cached", finding.cached, f"{where} {since}")


def _state(finding: r.Finding, full: bool) -> Lines:
    # A store says what the entry was, and is.
    if full or not finding.store:
        yield from _cached(finding) if finding.cached else _field("cache", finding.cache)
        yield from _field("present", finding.present)
    elif finding.use:
        yield from _field("cached", finding.cached)
    yield from _field("CPU", finding.as_cpu)
    yield from _field("IOMMU", finding.as_iommu)
    yield from _field("note", finding.note)


def _harm(finding: r.Finding) -> Lines:
    if use := finding.use:
        times = f", {use.count} times so far" if use.count > 1 else ""
        yield from _field(
            "used", f"{use.access} of {use.address:#x} {format_moment(use.time_ns)}{times}"
        )


def _invalidation(finding: r.Finding) -> Lines:
    is_stale_entry = finding.verdict in TRIGGERS
    if command := finding.command:
        lines = show.describe(command), finding.why, format_moment(command.time_ns, command.cpu)
        yield from _field("missed by" if is_stale_entry else "command", *lines)
        yield Frames(command.stack, blame.telling_order(command.stack, of_command=True), 2)
    elif finding.why:
        yield from _field("why", finding.why)
    elif is_stale_entry:
        yield from _field("missed by", "no invalidation came near it")


def _details(finding: r.Finding) -> Lines:
    for name, value in (finding.details or {}).items():
        label = printable(name.replace("_", " "))
        match value:
            case r.Moment():
                yield from _field(label, format_moment(value.time_ns, value.cpu))
                is_drivers = blame.is_about_dma(finding)
                order = blame.order_for_dma(value.stack)
                yield Frames(value.stack, order, 1) if is_drivers else _frames(value.stack, 1)
            case int() if name.endswith("_ns"):
                yield from _field(label.removesuffix(" ns"), format_duration(value))
            case int():
                yield from _field(label, hex(value) if value >= LEAST_ADDRESS else str(value))
            case _:
                yield from _field(label, value)


def _edit(finding: r.Finding) -> Lines:
    if edit := finding.edit:
        label = "store" if finding.store else "edited"
        yield from _field(label, finding.store, format_moment(edit.time_ns, edit.cpu))
        yield _frames(edit.stack, 3, finding.promised_by)
    elif finding.store:
        yield from _field("store", finding.store)
    elif finding.stale_ns is not None:
        yield from _field("stale", f"first seen so {format_moment(finding.stale_ns)}")
    yield from _field("owed", finding.owed)
    yield from _field(
        "then ran", *textwrap.wrap(", ".join(finding.ran), WIDTH, max_lines=RAN_LINES)
    )
    if lost := flush_path.follow(finding):
        yield from _field("lost", lost.how)


def _trigger(finding: r.Finding) -> Lines:
    trigger = TRIGGERS.get(finding.verdict or "", finding.verdict)
    judged = finding.judged
    yield from _field(
        "trigger", trigger, format_moment(judged.time_ns, judged.cpu) if judged else None
    )
    if judged:
        yield _frames(judged.stack, 1)


def summary_of(finding: r.Finding) -> str:
    """The rule, the guilty function or two that may be, and for whom that was working."""
    names = [*map(str, blame.culprits(finding))]
    if names and (other := blame.other_suspect(finding)):
        names[0] += f" or {other}"
    places = (f"{word} {name}" for word, name in zip((" in", ", for"), names, strict=False))
    return printable(finding.rule + "".join(places))


def _lines(finding: r.Finding, full: bool) -> Lines:
    guilty = blame.culprits(finding) if blame.is_about_dma(finding) else []
    title = ", in ".join([finding.title, *map(str, guilty)])
    yield f"{'WARNING' if finding.warning else 'FINDING'}: {printable(title)}"
    if subject := show.subject(finding):
        yield f"  {subject}"
    yield from _repeats(finding)
    if report := report_in(finding):
        log = report.lines if full else report.essence()
        yield from (f"  | {printable(line)}" for line in log)
        yield f"SUMMARY: {summary_of(finding)}"
        return
    effects = *_state(finding, full), *_harm(finding)
    knows_cause = finding.store or (finding.edit and finding.edit.stack)
    if knows_cause:
        yield from (*_edit(finding), *_invalidation(finding), *effects, *_details(finding))
    else:
        yield from (*effects, *_invalidation(finding), *_details(finding), *_edit(finding))
    yield from _trigger(finding)
    if finding.warning or knows_cause or finding.stacks:
        yield f"SUMMARY: {summary_of(finding)}"


def _share_out(stacks: list[Frames], room: int) -> list[tuple[Frames, int]]:
    """Each takes its share of the lines in turn."""
    turns = (
        [[(each, n) for n in each.order[at : at + each.share]] for at in range(0, room, each.share)]
        for each in stacks
    )
    rounds = zip_longest(*turns, fillvalue=[])
    return [frame for a_round in rounds for turn in a_round for frame in turn][:room]


def _whole_stack(stack: r.Stack, above: list[r.Stack]) -> list[str]:
    """Cut short where it joins one that has been printed."""
    for own in range(1, len(stack) - 2):
        if any(other[own - len(stack) :] == stack[own:] for other in above):
            return [*show.format_stack(stack[:own]), f"      then as above, from {stack[own]}"]
    return show.format_stack(stack)


def format_finding(finding: r.Finding, *, full: bool = False) -> str:
    """In MAX_LINES unless `full`. A frame keeps its number, so a gap shows what is left out."""
    parts = [*_lines(finding, full)]
    stacks = [part for part in parts if isinstance(part, Frames)]
    kept = _share_out(stacks, max(MAX_LINES - (len(parts) - len(stacks)), 0))

    lines: list[str] = []
    for part in parts:
        if isinstance(part, str):
            lines.append(part)
            continue
        if full:
            frames = _whole_stack(part.stack, [s.stack for s in stacks[: stacks.index(part)]])
        else:
            frames = [s for n, s in enumerate(show.format_stack(part.stack)) if (part, n) in kept]
        lines += (f"  {'':<{LABEL_WIDTH}}{printable(frame)}" for frame in frames)
    if len(lines) > MAX_LINES and not full:
        lines[MAX_LINES - 2 : -1] = ["  ... and more, which --full-findings shows"]
    return "\n".join(lines)


def summary(findings: Sequence[r.Finding]) -> str:
    total = sum(finding.count for finding in findings)
    repeats = f", {total} with repeats" if total > len(findings) else ""
    return f"{counted(len(findings), 'finding')}{repeats}" if findings else "no findings"


def format_all(findings: Sequence[r.Finding], *, full: bool = False) -> str:
    bugs = by_cause(findings)
    return "\n\n".join([*(format_finding(bug, full=full) for bug in bugs), summary(bugs)])
