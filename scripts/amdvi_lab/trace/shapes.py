# SPDX-License-Identifier: GPL-2.0-or-later
"""Records in bulk, without decoding each one.

Most records differ from an earlier one only in a few numbers, such as the time and the address.
All the rest is their *shape*. The first record of each shape is decoded, and the numbers that
vary are taken from the file as columns.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from amdvi_lab.trace import masks
from amdvi_lab.trace import records as r
from amdvi_lab.trace.file import DamagedRecord
from amdvi_lab.trace.layout import SIZE, Kind, Words, among
from amdvi_lab.trace.reader import Listed, Trace

SHAPES_KEPT = 8192
IN_PAGE = 0xFFF
PAGE_COMMANDS = (
    r.Opcode.INVALIDATE_IOMMU_PAGES,
    r.Opcode.INVALIDATE_IOTLB_PAGES,
    r.Opcode.PREFETCH_IOMMU_PAGES,
)
# A record of another kind is a shape of its own.
VARYING: dict[type[r.Record], tuple[str, ...]] = {
    r.Command: ("time_ns", "address", "last", "word0", "word1", "number"),
    r.Mapping: ("time_ns", "address", "last", "target"),
    r.Translation: ("time_ns", "address", "target"),
    r.NestedLookup: ("time_ns", "address"),
    r.Step: ("time_ns", "address", "entry"),
    r.Window: ("time_ns", "at_least_ns", "at_most_ns"),
    r.Register: ("time_ns", "value"),
}
FIELDS = {"time_ns": "time", "entry": "word0", "value": "word0"}
FIELDS |= {"at_least_ns": "word2", "at_most_ns": "word3"}

Places = NDArray[np.intp]
T = TypeVar("T")


def part(listed: Listed, places: Places | slice) -> Listed:
    rows = listed.rows[places] if isinstance(places, slice) else listed.rows.take(places)
    return Listed(listed.offsets[places], rows, listed.numbers[places])


def column(listed: Listed, name: str) -> Words:
    """One of the VARYING numbers. It means nothing for a record that lacks it."""
    rows = listed.rows
    match name:
        case "number":
            return listed.numbers
        case "last":
            of_block = rows["address"] + masks.OFFSET_MASKS[rows["shift"]]
            return np.where(rows["kind"] == Kind.MARKER, rows["word0"], of_block)
        case "target":
            return np.where(rows["kind"] == Kind.MARKER, rows["word1"], rows["word0"])
    values: Words = rows[FIELDS.get(name, name)]
    return values


def _shapes(listed: Listed) -> list[bytes]:
    """Each record's bytes with its VARYING numbers zeroed, except for bits that change its text."""
    rows, shapes = listed.rows, listed.rows.copy()
    kind, code = rows["kind"], rows["code"]
    is_command, is_mapping = kind == Kind.COMMAND, masks.of_kind(rows, "mapping")
    is_lookup = among(kind, Kind.TRANSLATION, Kind.NESTED_LOOKUP, Kind.STEP)
    is_window, is_register = kind == Kind.WINDOW, kind == Kind.REGISTER
    wraps = (is_command | is_mapping) & (column(listed, "last") < rows["address"])
    is_common = (is_command | is_mapping | is_lookup | is_window | is_register) & ~wraps

    shapes["time"] = np.where(is_common, 0, listed.offsets)
    shapes["address"] = np.where(is_register, rows["address"], rows["address"] != 0)
    shapes["word0"] -= rows["address"] * is_mapping
    shapes["word0"] *= ~(is_lookup | is_register)
    shapes["word1"] *= ~(is_mapping | (is_command & (code == r.Opcode.COMPLETION_WAIT)))
    shapes["word1"][is_command & among(code, *PAGE_COMMANDS)] &= IN_PAGE
    shapes["word2"] *= ~is_window
    shapes["word3"] *= ~is_window
    result: list[bytes] = shapes.view(f"V{SIZE}").tolist()
    return result


@dataclass(frozen=True)
class Batch(Generic[T]):
    listed: Listed
    made: list[T]  # what `make` gave for each shape in the batch
    which: Places  # for each record, the index of its shape in `made`


def _batch(
    trace: Trace, listed: Listed, make: Callable[[r.Record], T], known: dict[bytes, T]
) -> Batch[T]:
    shapes = _shapes(listed)
    first_of: dict[bytes, int] = {}
    firsts = np.fromiter(map(first_of.setdefault, shapes, range(len(shapes))), np.intp)
    new = {shape: place for shape, place in first_of.items() if shape not in known}
    records = trace.decode(part(listed, np.fromiter(new.values(), np.intp)))
    known.update(zip(new, map(make, records), strict=True))
    which = np.cumsum(firsts == np.arange(len(firsts)))[firsts] - 1
    return Batch(listed, [known[shape] for shape in first_of], which)


def batches(trace: Trace, make: Callable[[r.Record], T], size: int) -> Iterator[Batch[T]]:
    """Yields batches of at most `size` records, up to any damage.

    `make` is called with one decoded record of each shape.
    """
    known: dict[bytes, T] = {}
    for chunk in trace.listed():
        for start in range(0, len(chunk.rows), size):
            if len(known) > SHAPES_KEPT:
                known.clear()
            listed = part(chunk, slice(start, start + size))
            try:
                yield _batch(trace, listed, make, known)
            except DamagedRecord as damage:
                whole = np.flatnonzero(listed.offsets < damage.offset)
                yield _batch(trace, part(listed, whole), make, known)
                raise
