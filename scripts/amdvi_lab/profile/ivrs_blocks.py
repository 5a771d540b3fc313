# SPDX-License-Identifier: GPL-2.0-or-later
"""The blocks of the ACPI table IVRS, and the IOMMU's features as firmware copied them there.

An IVHD block describes an IOMMU, and an IVMD block a range of memory that devices must be able to
reach. Errors are ValueErrors, worded for the user.
"""

import struct
from collections.abc import Iterator

HEADER_BYTES = 48
OLD_IVHD = 0x10
IVHD_HEADER_BYTES = {OLD_IVHD: 24, 0x11: 40, 0x40: 40}

# An IVHD block of type 0x10 has no copy of the extended feature register. These give, for each
# bit of that register, the bits that stand for it in the block's flags and in its feature field.
OLD_FLAGS = {0: 0x40, 1: 0x80}  # PreFSup, PPRSup
# XTSup, NXSup, GTSup, IASup, GASup, HESup, and the number of performance counters
OLD_FEATURES = {2: 0x1, 3: 0x2, 4: 0x4, 6: 0x20, 7: 0x40, 8: 0x80, 9: 0x1E000}


def is_table(content: bytes) -> bool:
    """A text can start with the signature too, but the table's length has a zero byte."""
    return content.startswith(b"IVRS") and b"\0" in content[4:8]


def blocks(table: bytes) -> Iterator[bytes]:
    if not is_table(table):
        raise ValueError('its "ivrs" is not an IVRS table')
    if len(table) < HEADER_BYTES or int.from_bytes(table[4:8], "little") != len(table):
        raise ValueError("its IVRS is not as long as it says")

    offset = HEADER_BYTES
    while offset < len(table):
        length = int.from_bytes(table[offset + 2 : offset + 4], "little")
        if not IVHD_HEADER_BYTES.get(table[offset], 4) <= length <= len(table) - offset:
            raise ValueError(f"its IVRS has a block of {length} bytes at byte {offset}")
        yield table[offset : offset + length]
        offset += length


def iommu_blocks(table: bytes) -> dict[tuple[int, int], bytes]:
    """Each IOMMU's newest IVHD block, which a driver prefers, by its PCI segment and own ID."""
    newest = {}
    for block in sorted(block for block in blocks(table) if block[0] in IVHD_HEADER_BYTES):
        device, segment = struct.unpack_from("<4xH10xH", block)
        newest[segment, device] = block
    return dict(sorted(newest.items()))


def feature_registers(table: bytes) -> tuple[int, int] | None:
    """The first IOMMU's two extended feature registers, if the table has a copy of them."""
    block = next(iter(iommu_blocks(table).values()), None)
    if not block:
        raise ValueError("its IVRS describes no IOMMU")
    first, second = (0, 0) if block[0] == OLD_IVHD else struct.unpack_from("<QQ", block, 24)
    return (first, second) if first else None


def old_features(table: bytes) -> int:
    """The flags of the extended feature register that a block of type 0x10 gives."""
    block = next((block for block in blocks(table) if block[0] == OLD_IVHD), None)
    if not block:
        raise ValueError("its IVRS gives no features")
    flags, features = struct.unpack_from("<xB18xI", block)
    bits = [bit for bit, mask in OLD_FLAGS.items() if flags & mask]
    bits += [bit for bit, mask in OLD_FEATURES.items() if features & mask]
    return sum(1 << bit for bit in bits)
