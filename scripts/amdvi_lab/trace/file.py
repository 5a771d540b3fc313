# SPDX-License-Identifier: GPL-2.0-or-later
"""A trace file: its header, and its records in bulk."""

import json
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np

from amdvi_lab.errors import LabError
from amdvi_lab.stored import TRACE_MAGIC as MAGIC
from amdvi_lab.text.messages import PLAIN_TEXT
from amdvi_lab.trace import layout
from amdvi_lab.trace.layout import RECORD, SIZE, Kind, Rows
from amdvi_lab.trace.records import Opcode

VERSION = 3
PREFIX = struct.Struct("<8sII")
MAX_HEADER = 1 << 20
CHUNK_BYTES = 4 << 20
TAIL_BYTES = 64 << 10
# What decoding raises, one way or another, on bytes that the model cannot have written
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError, struct.error)

T = TypeVar("T")


class TraceError(LabError):
    pass


class DamagedRecord(TraceError):
    def __init__(self, path: Path, offset: int) -> None:
        super().__init__(f"{path} has a damaged record at byte {offset}")
        self.offset = offset


def expect(kind: type[T], value: object) -> T:
    """Checks a value of the file's JSON: its type, that text is plain, and that a number fits."""
    if not isinstance(value, kind):
        raise TypeError
    if isinstance(value, str) and not PLAIN_TEXT.fullmatch(value):
        raise ValueError
    if isinstance(value, int) and not 0 <= value < 1 << 64:
        raise ValueError
    return value


@dataclass(frozen=True)
class Geometry:
    entries: int
    ways: int
    replacement: str


@dataclass(frozen=True)
class Header:
    efr: int
    npcache: bool
    seed: int
    translations: bool  # whether each one was recorded
    filtered: bool
    check: bool
    grace_ns: int
    caches: dict[str, Geometry]
    counters: list[str]
    reasons: list[str]
    iommu: str | None = None  # its id, if it has one
    check_dma: bool | None = None  # None if the file does not say


def _parse_header(values: Any) -> Header:
    def geometry(cache: Any) -> Geometry:
        sizes = expect(int, cache["entries"]), expect(int, cache["ways"])
        return Geometry(*sizes, expect(str, cache["replacement"]))

    return Header(
        efr=expect(int, values["efr"]),
        npcache=expect(bool, values["npcache"]),
        seed=expect(int, values["seed"]),
        translations=expect(bool, values["translations"]),
        filtered=expect(bool, values["filtered"]),
        check=expect(bool, values["check"]),
        grace_ns=expect(int, values["grace_ns"]),
        caches={n: geometry(values["caches"][n]) for n in ("iotlb", "pde", "dte", "gcr3", "irte")},
        counters=[expect(str, name) for name in expect(list, values["counters"])],
        reasons=[expect(str, text) for text in expect(list, values["reasons"])],
        iommu=expect(str, values["iommu"]) if "iommu" in values else None,
        check_dma=expect(bool, values["check_dma"]) if "check_dma" in values else None,
    )


class TraceFile:
    """The file may still be growing, so each call reads its size again."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self.open() as file:
            self.header = self._read_header(file)
            self.start = file.tell()

    def open(self) -> BinaryIO:
        if self.path.exists() and not self.path.is_file():
            raise TraceError(f"{self.path} is not a regular file")
        try:
            return self.path.open("rb", buffering=0)
        except OSError as error:
            raise TraceError(f"{self.path}: {error.strerror}") from None

    def _read_header(self, file: BinaryIO) -> Header:
        prefix = file.read(PREFIX.size)
        if not prefix:
            raise TraceError(f"{self.path} is empty")
        if len(prefix) < PREFIX.size or not prefix.startswith(MAGIC):
            raise TraceError(f"{self.path} is not an amdvi-lab trace")
        _, version, size = PREFIX.unpack(prefix)
        if version > VERSION:
            raise TraceError(
                f"{self.path} has trace format {version}; this amdvi-lab reads up to {VERSION}"
            )

        damaged = TraceError(f"{self.path} has a damaged header")
        if not version or not PREFIX.size < size <= MAX_HEADER or size % SIZE:
            raise damaged
        text = file.read(size - PREFIX.size)
        if file.tell() < size:
            raise damaged
        try:
            return _parse_header(json.loads(text))
        except MALFORMED:
            raise damaged from None

    def damaged(self, offset: int) -> DamagedRecord:
        return DamagedRecord(self.path, offset)

    def _read(self, offset: int, size: int) -> bytes:
        with self.open() as file:
            file.seek(offset)
            data = file.read(size)
        if len(data) < size:
            raise TraceError(f"{self.path} was overwritten while it was being read")
        return data

    def rows(self, start: int, stop: int) -> Rows:
        return np.frombuffer(self._read(start, stop - start), RECORD)

    def _size(self) -> int:
        """The file's size without zeros after the last record, such as a crash may leave."""
        size = used = self.path.stat().st_size
        while used > self.start:
            start = max(used - TAIL_BYTES, self.start)
            used = start + len(self._read(start, used - start).rstrip(b"\0"))
            if used > start:
                break
        # A record never starts with a zero, but may well end with some.
        return min(size, used + -used % SIZE)

    def end(self) -> int:
        """The offset behind the last record that has been written whole, with its payload."""
        size = self._size()
        end = max(size - size % SIZE, self.start)
        start = max(end - SIZE * layout.payload_records(layout.MAX_PAYLOAD), self.start)
        tail = self.rows(start, end)
        leaders = np.flatnonzero(tail["kind"] != Kind.PAYLOAD)
        if len(leaders) and layout.has_payload(tail)[last := int(leaders[-1])]:
            size = int(tail["word3"][last])
            if size <= layout.MAX_PAYLOAD and last + layout.payload_records(size) >= len(tail):
                return start + last * SIZE
        return end

    def last_if_complete(self) -> np.void | None:
        """The end record, if that is the last thing in the file."""
        size = self._size()
        if size <= self.start or size % SIZE:
            return None
        last: np.void = self.rows(size - SIZE, size)[0]
        return last if last["kind"] == Kind.END else None

    def last_time(self) -> int:
        """The virtual time of the last record that has one."""
        end = self.end()
        tail = self.rows(max(end - TAIL_BYTES, self.start), end)
        return int(tail["time"][tail["kind"] != Kind.PAYLOAD].max(initial=0))

    def append(self, records: bytes) -> None:
        """Adds records after QEMU has exited.

        The file ends in an end record only if it did before.
        """
        last, end = self.last_if_complete(), self.end()
        with self.path.open("r+b") as output:
            output.truncate(end)
            output.seek(end)
            output.write(records + (b"" if last is None else last.tobytes()))

    def _is_damaged(self, rows: Rows) -> layout.Mask:
        kind, code = np.ascontiguousarray(rows["kind"]), np.ascontiguousarray(rows["code"])
        damaged: layout.Mask = ~layout.among(kind, *Kind)
        damaged |= (kind != Kind.PAYLOAD) & (rows["shift"] > 64)
        damaged |= (kind == Kind.COMMAND) & ~layout.among(code, *Opcode)
        damaged |= (kind == Kind.COUNTER) & (code >= min(len(self.header.counters), 255))
        damaged |= (kind == Kind.FAULT) & (rows["word0"] >= len(self.header.reasons))
        # A payload that belongs to nothing may be all that is left of a finding.
        is_piece = kind == Kind.PAYLOAD
        firsts = np.flatnonzero(is_piece[1:] & ~is_piece[:-1]) + 1
        damaged[firsts] |= ~layout.has_payload(rows[firsts - 1])
        return damaged

    def chunks(self, start: int, stop: int) -> Iterator[tuple[int, Rows]]:
        """Runs of records, each with its offset, up to the first that is damaged."""
        for offset in range(start, stop, CHUNK_BYTES):
            rows = self.rows(offset, min(offset + CHUNK_BYTES, stop))
            damaged = np.flatnonzero(self._is_damaged(rows))
            if len(damaged):
                yield offset, rows[: damaged[0]]
                raise self.damaged(offset + int(damaged[0]) * SIZE)
            yield offset, rows

    def first_damage(self, stop: int) -> int | None:
        """The offset of the first damaged record before `stop`."""
        try:
            for _ in self.chunks(self.start, stop):
                pass
        except DamagedRecord as damage:
            return damage.offset
        return None

    def payload(self, offset: int, size: int) -> bytes:
        """The payload of the record at `offset`."""
        length = layout.payload_records(size) * SIZE
        if size > layout.MAX_PAYLOAD or offset + SIZE + length > self.path.stat().st_size:
            raise self.damaged(offset)
        pieces = np.frombuffer(self._read(offset + SIZE, length), np.uint8).reshape(-1, SIZE)
        if (pieces[:, 0] != Kind.PAYLOAD).any():
            raise self.damaged(offset)
        return pieces[:, layout.PAYLOAD_OFFSET :].tobytes()[:size]
