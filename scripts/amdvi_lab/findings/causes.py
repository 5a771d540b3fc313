# SPDX-License-Identifier: GPL-2.0-or-later
"""Grouping the findings that come from one bug.

One mistake shows in many domains, devices and call paths. The model has no symbols, so it gives
two findings the same `cause` only if they have one stack, or if one function such as iommu_unmap()
had to send both invalidations. This module also joins those that blame the same code.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from amdvi_lab.findings import blame
from amdvi_lab.guests.entries import device_drivers_place
from amdvi_lab.guests.stacks import Frame
from amdvi_lab.trace.records import Finding, Moment

STRAY_FRAMES = 2


def _place(frame: Frame) -> Hashable:
    return frame.function, frame.file, frame.line or frame.address


def _dma_context(finding: Finding) -> Hashable:
    """What tells two bugs of drivers apart, when the code that they blame serves both."""
    if not blame.is_about_dma(finding):
        return None
    # The blamed function only writes a device register. The address is from its caller.
    if finding.rule == "dma-never-mapped":
        stack = finding.stacks[0]
        return tuple(map(_place, stack[device_drivers_place(stack) :][:STRAY_FRAMES]))
    # RCU or devres may do the free or the unmap, for any driver.
    mapped = (finding.details or {}).get("mapped")
    if not isinstance(mapped, Moment) or not mapped.stack:
        return None
    mapper = mapped.stack[device_drivers_place(mapped.stack)]
    return mapper.module or mapper.file


def _keys(finding: Finding) -> Iterator[Hashable]:
    """Findings that have any of these in common are one bug."""
    if finding.cause:
        yield finding.cause
    if blamed := next(iter(blame.culprits(finding)), None):
        if finding.verdict:
            # One missing flush breaks several rules, at several lines of its function.
            yield blamed.function.partition(".")[0] or blamed.address
        else:
            yield finding.rule, _place(blamed), _dma_context(finding)


def _groups(findings: Sequence[Finding]) -> list[list[int]]:
    """For each bug, the indexes of its findings. Bugs are in the order of their first finding."""
    leaders = [*range(len(findings))]
    first_with: dict[Hashable, int] = {}

    def leader(place: int) -> int:
        while leaders[place] != place:
            place = leaders[place]
        return place

    for place, finding in enumerate(findings):
        for key in _keys(finding):
            earlier, later = sorted((leader(first_with.setdefault(key, place)), leader(place)))
            leaders[later] = earlier

    groups: dict[int, list[int]] = {}
    for place in range(len(findings)):
        groups.setdefault(leader(place), []).append(place)
    return [*groups.values()]


def _merge(same: Sequence[Finding]) -> Finding:
    shown = max(same, key=lambda finding: (bool(finding.use), finding.rule == "stale-use"))
    ends = [end for f in same if f.domain == shown.domain for end in f.extent or ()]
    titles = dict.fromkeys(title for f in same for title in (f.title, *f.also))
    return replace(
        shown,
        count=sum(finding.count for finding in same),
        extent=(min(ends), max(ends)) if ends else None,
        also=tuple(title for title in titles if title != shown.title),
    )


def by_cause(findings: Sequence[Finding]) -> list[Finding]:
    """One finding for each bug. It prefers one in which a DMA used the stale entry."""
    return [_merge([findings[place] for place in group]) for group in _groups(findings)]


def without_causes_of(findings: Sequence[Finding], known: Sequence[Finding]) -> list[Finding]:
    """Those of `findings` that come from other bugs than `known` do."""
    both = [*known, *findings]
    return [both[place] for group in _groups(both) if group[0] >= len(known) for place in group]
