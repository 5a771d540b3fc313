# SPDX-License-Identifier: GPL-2.0-or-later
"""Finds all that a pasted log says of AMD-Vi."""

import re
from collections import Counter
from dataclasses import dataclass, field

from amdvi_lab import profile
from amdvi_lab.decode.forms import DEVICE, NAMES, Logged, read_event
from amdvi_lab.decode.notices import NOTICES, Notice, pattern_for, read_notice
from amdvi_lab.text.pasted import cleaned, squeezed, wrappable

# No message is longer than this, or is wrapped more often.
MAX_LENGTH = 400
MAX_LINES = 6

TAG = wrappable("AMD-Vi")
RATE_LIMIT = "amd_iommu_report_page_fault:"
DUMPS = {"DTE[": "ILLEGAL_DEV_TABLE_ENTRY", "CMD[": "ILLEGAL_COMMAND_ERROR"}
TITLES = (*NAMES, *DUMPS, RATE_LIMIT, "Extended features", "global IVHD EFR:")
START = re.compile("|".join([*map(pattern_for, NOTICES), *map(wrappable, TITLES)]))
# Before a message. Linux names the device only here, if it knows it.
LEAD = re.compile(rf"(?i)(?:({DEVICE}):)?(?:AMD-Vi:)?(?:Eventlogged)?\[?$")
# Those who quote a fault often take out the device's address, and leave its driver's name.
DRIVER = re.compile(r"(?a)(?:^|\s)(?!(?:kernel|klogd):)([A-Za-z][\w.:-]{1,40}): ?AMD-Vi:[^:]*$")
# Old kernels print an event in two pieces, and syslog puts its prefix before each.
SPLIT_EVENT = re.compile(rf"{wrappable('AMD-Vi: Event logged [')}\n.*")
DUMPED = re.compile(r"([0-7])\]:((?:[0-9a-f]{8}){1,2})(?![0-9a-f>$])")


@dataclass
class Reading:
    events: list[Logged] = field(default_factory=list)
    notices: Counter[Notice] = field(default_factory=Counter)
    unprinted_faults: int = 0  # that Linux's rate limit kept back
    cut: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)


def _beginnings(body: str) -> list[str]:
    """The first line, then the first two, and so on, each squeezed."""
    lines = body.split("\n")[:MAX_LINES]
    return [squeezed("".join(lines[:count])) for count in range(1, len(lines) + 1)]


def _event_in(name: str, body: str) -> Logged | None:
    """Reads an event that may be wrapped.

    A further line is joined on if the event is incomplete without it, or if all of that line fits
    the event.
    """
    found = None
    for text in _beginnings(body):
        read = read_event(name, text)
        if read and (not found or read[1] == len(text)):
            found = read[0]
    return found


def _add_dumped(reading: Reading, name: str, body: str) -> bool:
    matches = [match for text in _beginnings(body) if (match := DUMPED.match(text))]
    if not matches:
        return False
    if not reading.events or reading.events[-1].name != name:
        reading.events.append(Logged(name, None))
    index, digits = max(matches, key=lambda match: match.end()).groups()
    reading.events[-1].dump[int(index)] = digits
    return True


def _device_in(lead: str) -> str | None:
    match = LEAD.search(squeezed(lead))
    return match[1] if match else None


def _add_event(reading: Reading, name: str, lead: str, body: str) -> bool:
    if not (event := _event_in(name, body)):
        return False
    event.device = event.device or _device_in(lead)
    if not event.device and "COMMAND" not in name and (match := DRIVER.search(lead)):
        event.driver = match[1]
    reading.events.append(event)
    return True


def _take(reading: Reading, title: str, lead: str, body: str) -> bool:
    """Adds a message to `reading`, given the text around its title. False if it is cut short."""
    start = squeezed(title)
    if start in NAMES:
        return _add_event(reading, start, lead, body)
    if start in DUMPS:
        return _add_dumped(reading, DUMPS[start], body)
    if start == RATE_LIMIT:
        count = re.match(r"(\d{1,12})callbacks", squeezed(body))
        reading.unprinted_faults += int(count[1]) if count else 0
        return bool(count)
    if notice := read_notice(title, _device_in(lead)):
        reading.notices[notice] += 1
        return True
    return any(line.match(title + body) for line in (profile.FEATURES_LINE, profile.IVHD_LINE))


def _line_around(text: str, position: int) -> str:
    before = text[max(position - MAX_LENGTH, 0) : position].rpartition("\n")[2]
    return before + text[position : position + MAX_LENGTH].partition("\n")[0]


def _is_lead(text: str) -> bool:
    """Whether `text`, from a tag to a message, is part of the same line."""
    return "\n" not in text or bool(LEAD.fullmatch(squeezed(text)) or SPLIT_EVENT.fullmatch(text))


def read(pasted: str) -> Reading:
    text, reading = cleaned(pasted), Reading()
    starts = list(START.finditer(text))
    ends = [match.start() for match in starts[1:]] + [len(text)]
    # The places of the tags that belong to a message. Some titles start with theirs.
    claimed, previous = {match.start() for match in starts}, 0

    for match, end in zip(starts, ends, strict=False):
        first = max(previous, match.start() - MAX_LENGTH)
        lead, previous = text[first : match.start()], match.end()
        tags = [tag.start() for tag in re.finditer(TAG, lead)]
        if tags and _is_lead(lead[tags[-1] :]):
            claimed.add(first + tags[-1])
        body = text[match.end() : min(end, match.end() + MAX_LENGTH)]
        if not _take(reading, match[0], lead, body):
            reading.cut.append(_line_around(text, match.start()))

    unclaimed = (tag.start() for tag in re.finditer(TAG, text) if tag.start() not in claimed)
    reading.others = [_line_around(text, position) for position in unclaimed]
    return reading
