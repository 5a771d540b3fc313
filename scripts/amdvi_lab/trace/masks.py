# SPDX-License-Identifier: GPL-2.0-or-later
"""Applying a Selection to many records at once, as core/trace/filter.c does when recording."""

import numpy as np

from amdvi_lab.selection import Selection
from amdvi_lab.trace import layout
from amdvi_lab.trace.layout import Kind, Mask, Rows, Words, among
from amdvi_lab.trace.records import Action, Opcode

OFFSET_MASKS = np.array([(1 << min(shift, 64)) - 1 for shift in range(256)], np.uint64)
PREFETCH_INVALIDATES = 0x10
INVALIDATING = [opcode for opcode in Opcode if opcode.name.startswith("INVALIDATE")]
RANGED_ACTIONS = (Action.MAP, Action.UNMAP, Action.EDIT, Action.REVOKE)
WHOLE_KINDS = {
    "command": (Kind.COMMAND,),
    "fault": (Kind.FAULT,),
    "page-request": (Kind.PAGE_REQUEST,),
    "translation": (Kind.TRANSLATION,),
    "register": (Kind.REGISTER,),
    "reset": (Kind.RESET, Kind.RESTORE),
}


def of_kind(rows: Rows, name: str) -> Mask:
    kind, code = rows["kind"], rows["code"]
    result: Mask
    if name == "invalidation":
        prefetch = (code == Opcode.PREFETCH_IOMMU_PAGES) & (
            rows["word1"] & PREFETCH_INVALIDATES > 0
        )
        result = (kind == Kind.COMMAND) & (among(code, *INVALIDATING) | prefetch)
    elif name in ("marker", "mapping"):
        result = (kind == Kind.MARKER) & ((code == layout.TEXT_MARKER) == (name == "marker"))
    elif name in ("finding", "warning"):
        is_warning = rows["word0"] >= layout.FIRST_WARNING
        result = among(kind, Kind.FINDING, Kind.REPEAT) & (is_warning == (name == "warning"))
    else:
        result = among(kind, *WHOLE_KINDS[name])
    return result


def _spans(rows: Rows) -> tuple[Mask, Words]:
    """Which records have addresses, and the last of each."""
    kind, address = rows["kind"], rows["address"]
    is_block = among(kind, Kind.COMMAND, Kind.FINDING, Kind.REPEAT) & (rows["shift"] > 0)
    is_point = among(kind, Kind.FAULT, Kind.PAGE_REQUEST, Kind.TRANSLATION)
    is_range = (kind == Kind.MARKER) & among(rows["code"], *RANGED_ACTIONS)
    last = np.where(is_block, address | OFFSET_MASKS[rows["shift"]], address)
    return is_block | is_point | is_range, np.where(is_range, rows["word0"], last)


def _matches(selection: Selection, rows: Rows) -> Mask:
    chosen: Mask = np.ones(len(rows), bool)
    for field, unnamed, values in (
        ("device", layout.NAMES_NO_DEVICE, selection.devices),
        ("domain", layout.NAMES_NO_DOMAIN, selection.domains),
    ):
        if values:
            chosen &= (rows["flags"] & unnamed == 0) & np.isin(rows[field], list(values))
    if selection.ranges:
        has_span, last = _spans(rows)
        overlaps = [(rows["address"] <= x.stop - 1) & (last >= x.start) for x in selection.ranges]
        chosen &= has_span & np.any(overlaps, axis=0)

    chosen |= of_kind(rows, "reset") | of_kind(rows, "marker")
    chosen |= (rows["kind"] == Kind.COMMAND) & (rows["code"] == Opcode.INVALIDATE_IOMMU_ALL)
    if selection.kinds:
        kinds = [*selection.kinds, *["warning"] * ("finding" in selection.kinds)]
        chosen &= np.any([of_kind(rows, name) for name in kinds], axis=0)
    return chosen


class Chooser:
    """Applies a Selection to chunks of records.

    Call it with the chunks in order, since one may begin with records that continue the last.
    """

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._chose_last = False

    def __call__(self, rows: Rows) -> Mask:
        if not self._selection or not len(rows):
            return np.ones(len(rows), bool)
        own = np.append(self._chose_last, _matches(self._selection, rows))
        leader = np.where(layout.follows(rows), 0, np.arange(1, len(rows) + 1))
        chosen: Mask = own[np.maximum.accumulate(leader)]
        self._chose_last = bool(chosen[-1])
        return chosen
