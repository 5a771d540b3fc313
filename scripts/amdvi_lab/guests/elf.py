# SPDX-License-Identifier: GPL-2.0-or-later
"""A program's sections and symbols, from an ELF file or from the one within a bzImage."""

import bz2
import gzip
import io
import lzma
import struct
import zlib
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import IO, NamedTuple

import zstandard
from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.constants import P_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import NoteSection

# What a damaged file can cause
UNREADABLE = (
    *(ELFError, ConstructError, AssertionError, OSError, EOFError, struct.error),
    *(ValueError, LookupError, ArithmeticError, RecursionError, MemoryError),
    *(zlib.error, lzma.LZMAError, zstandard.ZstdError),
)
MAX_UNPACKED = 1 << 30
UNPACKERS: dict[bytes, Callable[[IO[bytes]], IO[bytes] | io.BufferedIOBase]] = {
    b"\x1f\x8b": lambda packed: gzip.GzipFile(fileobj=packed),
    b"BZh": bz2.BZ2File,
    b"\xfd7zXZ": lzma.LZMAFile,
    b"\x5d\0\0": lzma.LZMAFile,
    b"\x28\xb5\x2f\xfd": lambda packed: zstandard.ZstdDecompressor().stream_reader(packed),
}
SYMBOL = struct.Struct("<IBBHQQ")
TYPE_FUNCTION = 2  # The types below it are labels and variables.
EXECUTABLE = 4


class Symbol(NamedTuple):
    address: int  # in a module, from the start of its section
    name: str
    size: int = 0
    section: int = 0


class Function(NamedTuple):
    start: int
    end: int
    name: str


def functions_in(code: Sequence[range], symbols: Sequence[Symbol]) -> list[Function]:
    """In order. Each reaches to the next, and has the first of its names."""
    found: list[Function] = []
    for part in sorted(code, key=lambda part: part.start):
        names = {s.address: s.name for s in reversed(symbols) if s.address in part}
        bounds = pairwise([*sorted(names), part.stop])
        found += [Function(start, end, names[start]) for start, end in bounds]
    # Linux names the padding before each function.
    return [function for function in found if not function.name.startswith("__pfx_")]


class Section(NamedTuple):
    address: int
    content: bytes

    def read(self, address: int, size: int) -> bytes:
        """Empty if `address` lies outside it."""
        offset = address - self.address
        return self.content[offset : offset + size] if offset >= 0 else b""


def _unpacked(bzimage: bytes) -> bytes:
    """By the fields of Linux's boot protocol."""
    offset, length = struct.unpack_from("<II", bzimage, 0x248)
    start = (bzimage[0x1F1] + 1) * 512 + offset
    payload = bzimage[start : start + length]
    size = int.from_bytes(payload[-4:], "little")
    for magic, unpacker in UNPACKERS.items():
        if payload.startswith(magic) and size <= MAX_UNPACKED:
            return unpacker(io.BytesIO(payload)).read(size)
    raise ValueError("its compression is not known")


class Elf:
    """Any method may raise one of UNREADABLE."""

    def __init__(self, stream: IO[bytes]) -> None:
        stream.seek(0x202)
        is_bzimage = stream.read(4) == b"HdrS"
        stream.seek(0)
        if is_bzimage:
            stream = io.BytesIO(_unpacked(stream.read(MAX_UNPACKED)))
        self.file = ELFFile(stream)

    def section(self, name: str) -> Section:
        """Empty if there is none."""
        found = self.file.get_section_by_name(name)
        if not found or found["sh_type"] == "SHT_NOBITS" or found.data_size > MAX_UNPACKED:
            return Section(0, b"")
        return Section(found["sh_addr"], found.data())

    def section_name(self, number: int) -> str:
        return str(self.file.get_section(number).name)

    def code_ranges(self) -> list[range]:
        """Linux's .data can be marked executable too."""
        return [
            range(section["sh_addr"], section["sh_addr"] + section["sh_size"])
            for section in self.file.iter_sections()
            if section["sh_flags"] & EXECUTABLE and section.name.endswith(".text")
        ]

    def code_segments(self) -> dict[range, int]:
        """For each executable range of file offsets, the address that it is linked for."""
        return {
            range(s["p_offset"], s["p_offset"] + s["p_filesz"]): s["p_vaddr"]
            for s in self.file.iter_segments("PT_LOAD")
            if s["p_flags"] & P_FLAGS.PF_X
        }

    def build_id(self) -> bytes:
        sections = (s for s in self.file.iter_sections() if isinstance(s, NoteSection))
        notes = (note for section in sections for note in section.iter_notes())
        ids = (n for n in notes if n["n_type"] == "NT_GNU_BUILD_ID" and n["n_name"] == "GNU")
        return next((bytes.fromhex(note["n_desc"]) for note in ids), b"")

    def symbols(self) -> list[Symbol]:
        """Unpacked here, since pyelftools takes many seconds over a kernel's."""
        table, strings = self.section(".symtab"), self.section(".strtab")
        if self.file.elfclass != 64:
            return []
        text = strings.content.decode("latin-1")
        return [
            Symbol(value, text[name : text.index("\0", name)], size, section)
            for name, info, _, section, value, size in SYMBOL.iter_unpack(table.content)
            if name and section and info & 0xF <= TYPE_FUNCTION
        ]


def module_name(path: Path) -> str:
    """As the kernel knows it, whatever the file is called."""
    with path.open("rb") as stream:
        info = Elf(stream).section(".modinfo")
    fields = info.content.decode("latin-1").split("\0")
    return next((field[5:] for field in fields if field.startswith("name=")), "")
