# SPDX-License-Identifier: GPL-2.0-or-later
"""The meaning of the last 16 bits of a `struct orc_entry`: sp_reg, bp_reg, type and a flag.

Linux has renumbered ORC_REG_* and ORC_TYPE_*. Since 6.4, its section .orc_header holds a hash of
those definitions, which is there for tools such as this one.
"""

from itertools import product
from typing import NamedTuple

ENTRY_SIZE = 6
# The numbers that the description has for them, in the order of Encoding's fields
BASES, SAVED_BPS, FRAME_KINDS = (1, 2, 3, 4), (0, 1, 2), (0, 1, 2)


class Encoding(NamedTuple):
    sp_regs: tuple[int, ...]  # ORC_REG_SP, _BP, _SP_INDIRECT and _BP_INDIRECT
    bp_regs: tuple[int, ...]  # ORC_REG_UNDEFINED, _PREV_SP and _BP
    types: tuple[int, ...]  # ORC_TYPE_CALL, _REGS and _REGS_PARTIAL
    flag: int  # the bit above the type: `signal`, or before Linux 6.3 `end`


BEFORE_6_4 = Encoding((5, 4, 9, 8), (0, 1, 4), (0, 1, 2), 4)
BY_HASH = {
    "fe5d32bf581bd63b2ca9a5c65ba5a625eab3fe24": Encoding((5, 4, 9, 8), (0, 1, 4), (2, 3, 4), 8),
    "137c36ad7627c4dd55932176bb0ecdbd5041fc82": Encoding((3, 4, 9, 10), (0, 8, 4), (2, 3, 4), 8),
}


def rule_codes(header: bytes, version: tuple[int, ...]) -> list[tuple[int, int, int, int]]:
    """The rows of the description's `rule-codes`. Empty if we do not know the encoding."""
    encoding = BY_HASH.get(header.hex(), BEFORE_6_4 if () < version < (6, 4) else None)
    if not encoding:
        return []
    return [
        (sp_reg | bp_reg << 4 | (orc_type | flag) << 8, base, saved_bp, kind)
        for (sp_reg, base), (bp_reg, saved_bp), (orc_type, kind), flag in product(
            zip(encoding.sp_regs, BASES, strict=True),
            zip(encoding.bp_regs, SAVED_BPS, strict=True),
            zip(encoding.types, FRAME_KINDS, strict=True),
            (0, encoding.flag),
        )
    ]
