# SPDX-License-Identifier: GPL-2.0-or-later
"""Finds the program or library that a user-space frame is in, by the bytes of its code."""

import mmap
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

PAGE_SIZE = 4096
MAX_PROGRAM_SIZE = 256 << 20


class ProgramPlace(NamedTuple):
    """As QEMU has read it from the guest's memory"""

    code: bytes  # an aligned block of code around the address
    page_offset: int


def _address_in(content: mmap.mmap, segments: dict[range, int], place: ProgramPlace) -> int | None:
    within = place.page_offset % len(place.code)
    for offsets, address in segments.items():
        first = offsets.start - offsets.start % PAGE_SIZE + place.page_offset - within
        for at in range(first, offsets.stop, PAGE_SIZE):
            if content[at : at + len(place.code)] == place.code:
                return address + at + within - offsets.start
    return None


def _addresses_in(path: Path, places: Collection[ProgramPlace]) -> dict[ProgramPlace, int]:
    from amdvi_lab.guests.elf import UNREADABLE, Elf

    with suppress(*UNREADABLE), path.open("rb") as stream:
        if stream.read(4) == b"\x7fELF" and os.fstat(stream.fileno()).st_size <= MAX_PROGRAM_SIZE:
            segments = Elf(stream).code_segments()
            with mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ) as content:
                found = {place: _address_in(content, segments, place) for place in places}
            return {place: address for place, address in found.items() if address is not None}
    return {}


def holding(
    places: Collection[ProgramPlace], files: Iterable[Path]
) -> Iterator[tuple[Path, dict[ProgramPlace, int]]]:
    """Each place once, with its address in the first file that has its code."""
    missing = {place for place in places if place.code}
    for file in files:
        if not missing:
            return
        may_run = os.access(file, os.X_OK) or ".so" in file.suffixes
        if may_run and (found := _addresses_in(file, missing)):
            missing -= found.keys()
            yield file, found
