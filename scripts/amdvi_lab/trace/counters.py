# SPDX-License-Identifier: GPL-2.0-or-later
"""Sums the model's counters. Each counter record holds the increase since the one before."""

from amdvi_lab.trace.layout import Kind
from amdvi_lab.trace.reader import Trace


def totals(trace: Trace) -> dict[str, int]:
    sums = dict.fromkeys(trace.header.counters, 0)
    for _, rows, _ in trace.chunks():
        for code, gain in rows[rows["kind"] == Kind.COUNTER][["code", "word0"]].tolist():
            sums[trace.header.counters[code]] += gain
    return sums


def active_devices(verdict: Trace) -> set[int]:
    """The devices that made a DMA in this part of a verdict, which must start at a sync."""
    code = verdict.header.counters.index("devices")
    devices: set[int] = set()
    for _, rows, _ in verdict.chunks():
        named = rows[(rows["kind"] == Kind.COUNTER) & (rows["code"] == code)]
        devices.update(named["device"].tolist())
    return devices
