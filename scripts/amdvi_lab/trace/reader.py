# SPDX-License-Identifier: GPL-2.0-or-later
"""The trace file format, which docs/tracing.md describes."""

import json
import re
import struct
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from amdvi_lab.errors import LabError
from amdvi_lab.trace import records as r

MAGIC = b"AMDVITRC"
VERSION = 1
PREFIX = struct.Struct("<8sII")
RECORD = struct.Struct("<BBHHHIHBBQQQQQQ")
FOLLOW_SECONDS = 0.05
# No terminal escape, and nothing that a spreadsheet would take for a formula
REASON = re.compile(r"[A-Za-z][ -~]*")
MAX_HEADER = 1 << 20
NO_PASID, NO_CPU = 0xFFFFFFFF, 0xFFFF

END, RESET, COMMAND, FAULT, PAGE_REQUEST, TRANSLATION, STEP = range(1, 8)


class TraceError(LabError):
    pass


class Raw(NamedTuple):
    kind: int
    code: int
    flags: int
    device: int
    domain: int
    pasid: int
    cpu: int
    shift: int
    level: int
    time: int
    address: int
    word0: int
    word1: int
    word2: int
    word3: int


def _device_and_domain(raw: Raw) -> tuple[int | None, int | None]:
    """The file has a zero where a record names none."""
    if raw.kind == FAULT and r.Event(raw.code) in r.COMMAND_EVENTS:
        return None, None
    if raw.kind != COMMAND or raw.code == r.Opcode.PREFETCH_IOMMU_PAGES:
        return raw.device, raw.domain
    if raw.code == r.Opcode.INVALIDATE_IOMMU_PAGES:
        return None, raw.domain
    if raw.code in (r.Opcode.COMPLETION_WAIT, r.Opcode.INVALIDATE_IOMMU_ALL):
        return None, None
    return raw.device, None


class Trace:
    """Iterate over it for its records. After that, `is_complete` says if QEMU ended it."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self.is_complete = False
        with self._open() as file:
            self.header = self._read_header(file)
            self._first_record = file.tell()

    def _open(self) -> BinaryIO:
        if self.path.exists() and not self.path.is_file():
            raise TraceError(f"{self.path} is not a regular file")
        try:
            return self.path.open("rb")
        except OSError as error:
            raise TraceError(f"{self.path}: {error.strerror}") from None

    def _read_header(self, file: BinaryIO) -> dict[str, Any]:
        prefix = file.read(PREFIX.size)
        if not prefix:
            raise TraceError(f"{self.path} is empty")
        if len(prefix) < PREFIX.size or not prefix.startswith(MAGIC):
            raise TraceError(f"{self.path} is not an amdvi-lab trace")
        _, self.version, size = PREFIX.unpack(prefix)
        if self.version > VERSION:
            raise TraceError(
                f"{self.path} has trace format {self.version}; this amdvi-lab reads up to {VERSION}"
            )

        damaged = TraceError(f"{self.path} has a damaged header")
        if not self.version or not PREFIX.size < size <= MAX_HEADER or size % RECORD.size:
            raise damaged
        try:
            header = json.loads(file.read(size - PREFIX.size))
        except (ValueError, RecursionError):
            raise damaged from None
        if not isinstance(header, dict) or not isinstance(header.get("reasons"), list):
            raise damaged
        if not all(isinstance(text, str) and REASON.fullmatch(text) for text in header["reasons"]):
            raise damaged
        return header

    def __iter__(self) -> Iterator[r.Record]:
        return self._records_from(self._first_record)

    @classmethod
    def follow(cls, path: Path) -> Iterator[r.Record]:
        """Wait for the file if need be, and yield records as they come, until QEMU ends it."""
        while not path.exists() or (path.is_file() and not path.stat().st_size):
            time.sleep(FOLLOW_SECONDS)

        trace = cls(path)
        offset = trace._first_record
        while True:
            for record in trace._records_from(offset):
                offset += RECORD.size
                yield record
            if trace.is_complete:
                return
            time.sleep(FOLLOW_SECONDS)
            if path.stat().st_size < offset:
                raise TraceError(f"{path} was overwritten while it was being followed")

    def _records_from(self, offset: int) -> Iterator[r.Record]:
        with self._open() as file:
            file.seek(offset)
            while len(data := file.read(RECORD.size)) == RECORD.size:
                raw = Raw._make(RECORD.unpack(data))
                self.is_complete = raw.kind == END
                if self.is_complete:
                    continue
                try:
                    record = self._decode(raw)
                except (ValueError, IndexError):
                    at = file.tell() - RECORD.size
                    raise TraceError(f"{self.path} has a damaged record at byte {at}") from None
                yield record

    def _decode(self, raw: Raw) -> r.Record:
        when = (raw.time, None if raw.cpu == NO_CPU else raw.cpu)
        pasid = None if raw.pasid == NO_PASID else raw.pasid
        common = (*when, *_device_and_domain(raw), pasid, raw.address)
        size = 1 << raw.shift if raw.shift else 0
        if raw.shift > 64:
            raise ValueError

        if raw.kind == RESET:
            return r.Reset(*when)
        if raw.kind == COMMAND:
            dropped = (raw.word2, raw.word3 & 0xFFFFFFFF, raw.word3 >> 32)
            return r.Command(*common, r.Opcode(raw.code), size, (raw.word0, raw.word1), *dropped)
        if raw.kind == FAULT:
            reason = self.header["reasons"][raw.word0]
            entry = None if raw.word2 else raw.word1
            result = r.LogResult(raw.word3)
            return r.Fault(*common, r.Event(raw.code), raw.flags, reason, raw.level, entry, result)
        if raw.kind == PAGE_REQUEST:
            group, write = raw.word0 >> 32 & 0x1FF, bool(raw.word0 >> 53 & 1)
            return r.PageRequest(*common, group, write, r.LogResult(raw.word2))
        if raw.kind == TRANSLATION:
            write, guest = bool(raw.flags & 1), bool(raw.flags & 2)
            target = raw.word0 if raw.word1 & 3 else None
            return r.Translation(
                *common, r.Request(raw.code), write, guest, target, size, raw.word2
            )
        if raw.kind == STEP:
            return r.Step(*common, r.Stage(raw.code), raw.level, raw.word0)
        raise ValueError
