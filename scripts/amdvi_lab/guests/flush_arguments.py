# SPDX-License-Identifier: GPL-2.0-or-later
"""Which arguments of a flush function are its range and its IDs, by its parameters' names."""

from collections.abc import Sequence
from enum import IntEnum, auto

# Those that are passed in registers
MAX_ARGUMENTS = 6


class RangeForm(IntEnum):
    """AviRangeForm in hw/dma-check/guest/description.h"""

    NONE = 0
    LAST = auto()
    END = auto()
    SIZE = auto()
    GATHER = auto()


RANGES = {
    RangeForm.LAST: (("address", "iova"), ("last",)),
    RangeForm.END: (("address", "iova", "start"), ("end",)),
    RangeForm.SIZE: (("address", "iova"), ("size", "len")),
}
GATHER = "gather", "iotlb_gather"
IDS = ("devid", "alias"), ("domid", "dom_id"), ("pasid",)


def row_for(parameters: Sequence[str], *, knows_gather: bool) -> list[int]:
    """An AviFlushFunction without its start"""

    def position(names: Sequence[str]) -> int:
        numbered = enumerate(parameters[:MAX_ARGUMENTS], 1)
        return next((number for number, name in numbered if name in names), 0)

    ids = [*map(position, IDS)]
    for form, (first, second) in RANGES.items():
        if position(first) and position(second):
            return [form, position(first), position(second), *ids]
    if knows_gather and position(GATHER):
        return [RangeForm.GATHER, position(GATHER), 0, *ids]
    return [RangeForm.NONE, 0, 0, *ids]
