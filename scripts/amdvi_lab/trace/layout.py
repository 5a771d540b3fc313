# SPDX-License-Identifier: GPL-2.0-or-later
"""A record as it lies in the file, which docs/trace-format.md describes."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

RECORD = np.dtype(
    [
        *(("kind", "u1"), ("code", "u1"), ("flags", "<u2"), ("device", "<u2"), ("domain", "<u2")),
        *(("pasid", "<u4"), ("cpu", "<u2"), ("shift", "u1"), ("level", "u1")),
        *((name, "<u8") for name in ("time", "address", "word0", "word1", "word2", "word3")),
    ]
)
SIZE = RECORD.itemsize
PAYLOAD_OFFSET = 8
PAYLOAD_BYTES = SIZE - PAYLOAD_OFFSET
MAX_PAYLOAD = 1 << 16

Rows = NDArray[np.void]
Mask = NDArray[np.bool_]
Words = NDArray[np.uint64]

NO_PASID, NO_CPU = 0xFFFFFFFF, 0xFFFF
NAMES_NO_DOMAIN, NAMES_NO_DEVICE = 1 << 14, 1 << 15
LOW_HALF = 0xFFFFFFFF
TEXT_MARKER = 1
FIRST_WARNING = 0x10000  # among the numbers of findings

# In word 3 of a translation or a nested lookup
LOOKUP_MADE, LOOKUP_PAGE_HIT = 1 << 16, 1 << 17


class Kind(IntEnum):
    END = 1
    RESET = 2
    COMMAND = 3
    FAULT = 4
    PAGE_REQUEST = 5
    TRANSLATION = 6
    STEP = 7
    NESTED_LOOKUP = 8
    WINDOW = 9
    PAYLOAD = 10
    MARKER = 11
    STACK = 12
    FINDING = 13
    REPEAT = 14
    COUNTER = 15
    RESTORE = 16
    SYMBOL = 17
    REGISTER = 18
    RUN = 19


def among(values: NDArray[np.uint8], *wanted: int) -> Mask:
    table = np.zeros(256, bool)
    table[list(wanted)] = True
    return table[values]


def follows(rows: Rows) -> Mask:
    """A mask of the records that continue the record before them."""
    return among(rows["kind"], Kind.STEP, Kind.NESTED_LOOKUP, Kind.WINDOW, Kind.PAYLOAD)


def has_payload(rows: Rows) -> Mask:
    is_text = (rows["kind"] == Kind.MARKER) & (rows["code"] == TEXT_MARKER)
    result: Mask = is_text | among(rows["kind"], Kind.STACK, Kind.FINDING, Kind.SYMBOL, Kind.RUN)
    return result


def payload_records(size: int) -> int:
    return -(-size // PAYLOAD_BYTES)


def encode(kind: Kind, payload: bytes = b"", **fields: int) -> bytes:
    rows = np.zeros(1, RECORD)
    blank = {"flags": NAMES_NO_DEVICE | NAMES_NO_DOMAIN, "pasid": NO_PASID, "cpu": NO_CPU}
    for name, value in (blank | {"kind": int(kind), "word3": len(payload)} | fields).items():
        rows[name] = value
    prefix = bytes([Kind.PAYLOAD]).ljust(PAYLOAD_OFFSET, b"\0")
    pieces = (payload[at : at + PAYLOAD_BYTES] for at in range(0, len(payload), PAYLOAD_BYTES))
    return rows.tobytes() + b"".join((prefix + piece).ljust(SIZE, b"\0") for piece in pieces)
