# SPDX-License-Identifier: GPL-2.0-or-later
"""The records of a trace. hw/amd-iommu-shared/core/record.h is the writer's side."""

from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar


class Opcode(IntEnum):
    COMPLETION_WAIT = 1
    INVALIDATE_DEVTAB_ENTRY = 2
    INVALIDATE_IOMMU_PAGES = 3
    INVALIDATE_IOTLB_PAGES = 4
    INVALIDATE_INTERRUPT_TABLE = 5
    PREFETCH_IOMMU_PAGES = 6
    COMPLETE_PPR_REQUEST = 7
    INVALIDATE_IOMMU_ALL = 8


class Event(IntEnum):
    ILLEGAL_DEV_TABLE_ENTRY = 1
    IO_PAGE_FAULT = 2
    DEV_TAB_HARDWARE_ERROR = 3
    PAGE_TAB_HARDWARE_ERROR = 4
    ILLEGAL_COMMAND_ERROR = 5
    COMMAND_HARDWARE_ERROR = 6
    IOTLB_INV_TIMEOUT = 7
    INVALID_DEVICE_REQUEST = 8
    INVALID_PPR_REQUEST = 9


COMMAND_EVENTS = (Event.ILLEGAL_COMMAND_ERROR, Event.COMMAND_HARDWARE_ERROR)


class LogResult(IntEnum):
    LOGGED = 0
    SUPPRESSED = 1
    OFF = 2
    OVERFLOWED = 3
    UNWRITABLE = 4


class Request(IntEnum):
    DMA = 0
    TRANSLATED_DMA = 1
    ATS = 2


class Stage(IntEnum):
    HOST = 0
    GUEST = 1
    GCR3 = 2


@dataclass(frozen=True)
class Record:
    kind: ClassVar[str]
    time_ns: int  # virtual
    cpu: int | None  # None if no CPU's instruction caused it


@dataclass(frozen=True)
class Reset(Record):
    kind = "reset"


@dataclass(frozen=True)
class Addressed(Record):
    """Each of the first three is None if the record does not name one."""

    device: int | None
    domain: int | None
    pasid: int | None
    address: int

    @property
    def span(self) -> range:
        return range(self.address, self.address + 1)


@dataclass(frozen=True)
class Command(Addressed):
    kind = "command"
    opcode: Opcode
    size: int  # of the range at `address`; 0 if the command names none
    raw: tuple[int, int]
    dropped_translations: int
    dropped_directories: int
    dropped_others: int  # device table, GCR3 and interrupt entries

    @property
    def span(self) -> range:
        return range(self.address, self.address + self.size)

    @property
    def is_invalidation(self) -> bool:
        if self.opcode == Opcode.PREFETCH_IOMMU_PAGES:
            return bool(self.raw[1] & 0x10)
        return self.opcode.name.startswith("INVALIDATE")

    @property
    def last(self) -> int:
        return self.address + self.size - 1

    @property
    def pde(self) -> bool:
        return self.opcode == Opcode.INVALIDATE_IOMMU_PAGES and bool(self.raw[1] & 2)


@dataclass(frozen=True)
class Fault(Addressed):
    kind = "fault"
    event: Event
    flags: int  # as Linux prints them
    reason: str
    level: int  # of the table that was to blame, or 0
    entry: int | None  # its entry; None if that came from a cache
    log_result: LogResult


@dataclass(frozen=True)
class PageRequest(Addressed):
    kind = "page-request"
    group: int
    write: bool
    log_result: LogResult


@dataclass(frozen=True)
class Translation(Addressed):
    kind = "translation"
    request: Request
    write: bool
    guest: bool
    target: int | None  # None if it was refused
    page_size: int
    table_reads: int  # so many steps follow


@dataclass(frozen=True)
class Step(Addressed):
    kind = "step"
    stage: Stage
    level: int
    entry: int
