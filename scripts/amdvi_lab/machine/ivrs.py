# SPDX-License-Identifier: GPL-2.0-or-later
"""What the ACPI table IVRS says of a machine's devices and memory. Errors are ValueErrors."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field

from amdvi_lab.profile.ivrs_blocks import IVHD_HEADER_BYTES, blocks, iommu_blocks
from amdvi_lab.selection import format_device

IVINFO_OFFSET, PREBOOT = 36, 2
IVMD_ALL, IVMD_ONE, IVMD_RANGE = 0x20, 0x21, 0x22
UNITY, EXCLUSION = 1, 8
# The types of the device entries in an IVHD block. The three of a kind are plain, alias, extended.
ONE_DEVICE, STARTS_RANGE, ALIASES = (0x02, 0x42, 0x46), (0x03, 0x43, 0x47), (0x42, 0x43)
ALL, RANGE_END, NAMED = 0x01, 0x04, 0xF0
NAMED_BYTES, UID_IS_NUMBER = 22, 1
PAGE = 4096


@dataclass
class Ivrs:
    """The strings in its lists have the syntax of the model's properties."""

    preboot: bool
    # For each IOMMU of the first PCI segment, by its own ID: the first and last device of each
    # range that it lists
    spans: dict[int, list[tuple[int, int]]] = field(default_factory=dict)
    in_other_segments: list[str] = field(default_factory=list)  # the other IOMMUs' addresses
    aliases: list[str] = field(default_factory=list)
    acpi_devices: list[str] = field(default_factory=list)
    unity: list[str] = field(default_factory=list)
    exclusion: list[str] = field(default_factory=list)

    def lists(self, device: int) -> bool:
        spans = (span for spans in self.spans.values() for span in spans)
        return any(first <= device <= last for first, last in spans)


def _devices(first: int, last: int) -> str:
    return "-".join(map(format_device, dict.fromkeys((first, last))))


def _entries(block: bytes) -> Iterator[bytes]:
    offset = IVHD_HEADER_BYTES[block[0]]
    while offset < len(block):
        kind = block[offset]
        length = NAMED_BYTES + block[offset + NAMED_BYTES - 1] if kind == NAMED else 4 << kind // 64
        yield block[offset : offset + length]
        offset += length


def _named(entry: bytes, device: int) -> str:
    hid, uid = (part.rstrip(b"\0").decode("latin-1") for part in (entry[4:12], entry[22:]))
    if entry[20] == UID_IS_NUMBER or not uid:
        uid = str(int.from_bytes(entry[22:], "little"))
    return f"{hid}:{uid}@{format_device(device)}"


def _read_ivhd(ivrs: Ivrs, own: int, block: bytes) -> None:
    spans = ivrs.spans[own] = []
    first, requester = None, None
    for entry in _entries(block):
        kind, device = struct.unpack_from("<BH", entry)
        if kind in STARTS_RANGE or kind in ONE_DEVICE:
            first = device
            requester = struct.unpack_from("<H", entry, 5)[0] if kind in ALIASES else None

        if kind == NAMED:
            ivrs.acpi_devices.append(_named(entry, device))
        elif kind == ALL:
            spans.append((0, 0xFFFF))
        elif first is not None and (kind == RANGE_END or kind in ONE_DEVICE):
            spans.append((first, device))
            if requester is not None:
                ivrs.aliases.append(f"{_devices(first, device)}@{format_device(requester)}")
            first = None


def _read_ivmd(ivrs: Ivrs, block: bytes) -> None:
    kind, flags, first, last, segment, start, length = struct.unpack_from("<BB2xHHH6xQQ", block)
    if segment or not length or not flags & (UNITY | EXCLUSION):
        return
    text = f"{start - start % PAGE:#x}-{start + length - 1 | PAGE - 1:#x}"
    if kind != IVMD_ALL:
        text += f"@{_devices(first, last if kind == IVMD_RANGE else first)}"
    (ivrs.exclusion if flags & EXCLUSION else ivrs.unity).append(text)


def parse(table: bytes) -> Ivrs:
    iommus = iommu_blocks(table)
    ivrs = Ivrs(preboot=bool(table[IVINFO_OFFSET] & PREBOOT))
    try:
        for (segment, own), block in iommus.items():
            if segment:
                ivrs.in_other_segments.append(f"{segment:04x}:{format_device(own)}")
            else:
                _read_ivhd(ivrs, own, block)
        for block in blocks(table):
            if block[0] in (IVMD_ALL, IVMD_ONE, IVMD_RANGE):
                _read_ivmd(ivrs, block)
    except (struct.error, IndexError):
        raise ValueError("its IVRS has a block that is cut short") from None
    return ivrs
