# SPDX-License-Identifier: GPL-2.0-or-later
"""The records of a trace. hw/amd-iommu-shared/core/trace/record.h is the writer's side."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import ClassVar

from amdvi_lab.guests.stacks import Frame as Frame
from amdvi_lab.guests.stacks import Stack as Stack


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


class Injection(IntEnum):
    DROPPED = 1
    NARROWED = 2
    DELAYED = 3
    STRIPPED_OF_PDE = 4


class Action(IntEnum):
    MAP = 2
    UNMAP = 3
    EDIT = 4
    REVOKE = 5
    FREE_TABLE = 6
    EDIT_DEVICE = 7
    REVOKE_DEVICE = 8


@dataclass(frozen=True)
class Record:
    kind: ClassVar[str]
    time_ns: int  # virtual
    cpu: int | None  # None if no CPU's instruction caused it


@dataclass(frozen=True)
class Reset(Record):
    kind = "reset"
    restored: bool  # from a saved machine, with its caches


@dataclass(frozen=True)
class Marker(Record):
    kind = "marker"
    text: str  # the guest's own, so anything at all


@dataclass(frozen=True)
class Register(Record):
    """An access that trapped."""

    kind = "register"
    write: bool
    address: int  # the offset among the IOMMU's registers
    size: int
    value: int


@dataclass(frozen=True)
class Addressed(Record):
    """Each of the first three is None if the record does not name one."""

    device: int | None
    domain: int | None
    pasid: int | None
    address: int


@dataclass(frozen=True)
class Ranged(Addressed):
    size: int  # of the range at `address`; 0 if there is none

    @property
    def last(self) -> int:
        return self.address + self.size - 1

    def covers(self, address: int, size: int = 1) -> bool:
        return self.address <= address and address + size <= self.address + self.size


@dataclass(frozen=True)
class Command(Ranged):
    """Its CPU and stack are those that queued it."""

    kind = "command"
    opcode: Opcode
    raw: tuple[int, int]
    dropped_translations: int
    dropped_directories: int
    dropped_others: int  # device table, GCR3 and interrupt entries
    injection: Injection | None
    number: int | None  # as --inject counts; only if the trace is read whole
    stack: Stack

    @property
    def is_invalidation(self) -> bool:
        if self.opcode == Opcode.PREFETCH_IOMMU_PAGES:
            return bool(self.raw[1] & 0x10)
        return self.opcode.name.startswith("INVALIDATE")

    def covers(self, address: int, size: int = 1) -> bool:
        return self.opcode == Opcode.INVALIDATE_IOMMU_ALL or super().covers(address, size)

    @property
    def pde(self) -> bool:
        return self.opcode == Opcode.INVALIDATE_IOMMU_PAGES and bool(self.raw[1] & 2)


@dataclass(frozen=True)
class Window(Record):
    """What the checker saw of the entries that the command before it dropped."""

    kind = "window"
    live_translations: int
    live_directories: int
    stale_entries: int
    stale_uses: int
    # How long the oldest had been stale. They are equal if the kernel marked its edit.
    at_least_ns: int
    at_most_ns: int


@dataclass(frozen=True)
class Mapping(Ranged):
    """What the guest kernel says that it is doing, or else what its stores show."""

    kind = "mapping"
    action: Action
    target: int | None  # for MAP
    stack: Stack
    rights: str | None = None  # for MAP, if the guest has said: read, write or both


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
    hit: bool | None  # None if it needed no translation cache


@dataclass(frozen=True)
class NestedLookup(Addressed):
    """A host translation that the guest translation before it needed."""

    kind = "nested-lookup"
    hit: bool


@dataclass(frozen=True)
class Step(Addressed):
    kind = "step"
    stage: Stage
    level: int
    entry: int


@dataclass(frozen=True)
class Moment:
    time_ns: int
    cpu: int | None
    stack: Stack


@dataclass(frozen=True)
class Use:
    time_ns: int
    access: str
    address: int
    count: int


@dataclass(frozen=True)
class FlushCall:
    """A call of a function that lies on the way from a store to its flush."""

    MAX_LISTED: ClassVar[int] = 32  # in one finding

    function: Frame
    caller: Stack  # the frames at the call, of which all but the last were inlined
    sp: int
    has_queued: bool  # whether its CPU queued a command before the next such call
    is_right: bool = False  # it was given a range or an ID, and each is what the store required
    wrong: str = ""  # the first argument that is not what the store required, in words
    wrong_kind: str = ""  # range, gather, device, domain or pasid


@dataclass(frozen=True)
class Finding(Ranged):
    """docs/rules.md explains the rules, and docs/checker.md the triggers.

    The names of the fields are the keys of the stored format. What a rule lacks is None.
    """

    kind = "finding"
    rule: str
    title: str
    count: int = 1  # with its repeats,
    extent: tuple[int, int] | None = None  # and the first and last address of them all
    cache: str | None = None
    cached: str | None = None
    cached_ns: int | None = None
    cached_by: int | None = None
    present: str | None = None
    as_cpu: str | None = None
    as_iommu: str | None = None
    note: str | None = None
    stale_ns: int | None = None  # when the entry became stale, or was first seen to be
    edit: Moment | None = None
    verdict: str | None = None  # the trigger that made the flush due,
    judged: Moment | None = None  # and when it came
    use: Use | None = None
    command: Command | None = None  # the nearest invalidation,
    why: str | None = None  # and why it did not help
    # Whatever else the rule recorded, by name
    details: dict[str, str | int | Moment] | None = field(default=None, hash=False)
    store: str | None = None  # what was written at `edit`
    owed: str | None = None  # the invalidation that this store required
    cause: int | None = None  # the same for all findings of one bug
    promised_by: int | None = None  # the frame of `edit` that returned without having flushed
    warning: bool = False
    also: tuple[str, ...] = ()  # the titles of those of its cause that were folded into it
    ran: tuple[str, ...] = ()  # the flushing functions entered after `edit`, and their callers
    calls: tuple[FlushCall, ...] = ()  # the calls of those functions, in turn

    @property
    def stacks(self) -> list[Stack]:
        """All that it has, starting with that of its cause."""
        parts = self.edit, self.command, *(self.details or {}).values(), self.judged
        return [part.stack for part in parts if isinstance(part, Moment | Command) and part.stack]
