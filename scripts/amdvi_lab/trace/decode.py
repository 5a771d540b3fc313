# SPDX-License-Identifier: GPL-2.0-or-later
"""From a record in the file to a typed one."""

import base64
import json
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from amdvi_lab.guests.stacks import Frame, Stack, functions_in_turn
from amdvi_lab.trace import facts, layout
from amdvi_lab.trace import records as r
from amdvi_lab.trace.file import MALFORMED, TraceFile, expect
from amdvi_lab.trace.index import Index
from amdvi_lab.trace.layout import LOW_HALF, Kind

FINDING_TEXTS = ("cache", "cached", "present", "as_cpu", "as_iommu", "note", "verdict", "why")
FINDING_NUMBERS = ("cached_ns", "cached_by", "stale_ns")
# A stored trace may have a rule's own field of such a name and another type.
LATER_FIELDS = {"store": str, "owed": str, "cause": int, "promised_by": int, "warning": bool}
RIGHTS = None, "read", "write", "read write"
MOMENT_FIELDS = {"time_ns", "cpu", "stack"}
EVENT_FLAGS = 0xFFF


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

    @property
    def when(self) -> tuple[int, int | None]:
        return self.time, None if self.cpu == layout.NO_CPU else self.cpu

    @property
    def where(self) -> tuple[int, int | None, int | None, int | None, int | None, int]:
        """The fields of an Addressed."""
        device = None if self.flags & layout.NAMES_NO_DEVICE else self.device
        domain = None if self.flags & layout.NAMES_NO_DOMAIN else self.domain
        pasid = None if self.pasid == layout.NO_PASID else self.pasid
        return *self.when, device, domain, pasid, self.address

    @property
    def size(self) -> int:
        if self.shift > 64:
            raise ValueError
        return 1 << self.shift if self.shift else 0


def _halves(word: int) -> tuple[int, int]:
    return word & LOW_HALF, word >> 32


class Decoder:
    def __init__(self, file: TraceFile, index: Index) -> None:
        self._file = file
        self._index = index

    def __call__(self, offset: int, raw: Raw, number: int | None = None) -> r.Record:
        try:
            return self._decode(offset, raw, number)
        except MALFORMED:
            raise self._file.damaged(offset) from None

    def _decode(self, offset: int, raw: Raw, number: int | None) -> r.Record:
        hit = bool(raw.word3 & layout.LOOKUP_PAGE_HIT)
        match raw.kind:
            case Kind.RESET | Kind.RESTORE:
                return r.Reset(*raw.when, restored=raw.kind == Kind.RESTORE)
            case Kind.REGISTER:
                return r.Register(*raw.when, bool(raw.code), raw.address, raw.size or 1, raw.word0)
            case Kind.COMMAND:
                return self._command(raw, number)
            case Kind.WINDOW:
                counts = *_halves(raw.word0), *_halves(raw.word1)
                return r.Window(*raw.when, *counts, raw.word2, raw.word3)
            case Kind.FAULT:
                event = r.Event(raw.code), raw.flags & EVENT_FLAGS
                cause = self._file.header.reasons[raw.word0], raw.level
                entry = None if raw.word2 else raw.word1
                return r.Fault(*raw.where, *event, *cause, entry, r.LogResult(raw.word3))
            case Kind.PAGE_REQUEST:
                group, write = raw.word0 >> 32 & 0x1FF, bool(raw.word0 >> 53 & 1)
                return r.PageRequest(*raw.where, group, write, r.LogResult(raw.word2))
            case Kind.TRANSLATION:
                asked = r.Request(raw.code), bool(raw.flags & 1), bool(raw.flags & 2)
                answer = raw.word0 if raw.word1 & 3 else None, raw.size, raw.word2
                looked = raw.word3 & layout.LOOKUP_MADE
                return r.Translation(*raw.where, *asked, *answer, hit if looked else None)
            case Kind.STEP:
                return r.Step(*raw.where, r.Stage(raw.code), raw.level, raw.word0)
            case Kind.NESTED_LOOKUP:
                return r.NestedLookup(*raw.where, hit)
            case Kind.MARKER if raw.code == layout.TEXT_MARKER:
                text = self._file.payload(offset, raw.word3).decode(errors="backslashreplace")
                return r.Marker(*raw.when, text)
            case Kind.MARKER:
                return self._mapping(raw)
            case Kind.FINDING:
                return self._finding(raw, json.loads(self._file.payload(offset, raw.word3)))
        raise ValueError

    def _command(self, raw: Raw, number: int | None) -> r.Command:
        others, stack = _halves(raw.word3)
        return r.Command(
            *raw.where,
            raw.size,
            r.Opcode(raw.code),
            (raw.word0, raw.word1),
            *_halves(raw.word2),
            others,
            r.Injection(raw.flags & 0xFF) if raw.flags & 0xFF else None,
            number,
            self._index.stack(stack),
        )

    def _mapping(self, raw: Raw) -> r.Mapping:
        action = r.Action(raw.code)
        if raw.word0 < raw.address:
            raise ValueError
        size = raw.word0 - raw.address + 1 if action < r.Action.FREE_TABLE else 0
        target = raw.word1 if action == r.Action.MAP else None
        rights = RIGHTS[raw.flags & 3] if action == r.Action.MAP else None
        return r.Mapping(*raw.where, size, action, target, self._index.stack(raw.word2), rights)

    def _moment(self, values: Any) -> r.Moment:
        cpu = expect(int, values["cpu"]) if "cpu" in values else None
        stack = self._index.stack(values.get("stack", 0))
        return r.Moment(expect(int, values["time_ns"]), cpu, stack)

    def _embedded_command(self, text: Any) -> r.Command:
        (fields,) = np.frombuffer(base64.b64decode(text, validate=True), layout.RECORD).tolist()
        return self._command(Raw._make(fields), None)

    def _detail(self, value: Any) -> str | int | r.Moment:
        """Of a field that only the rule itself knows."""
        if isinstance(value, dict) and "time_ns" in value and set(value) <= MOMENT_FIELDS:
            return self._moment(value)
        if type(value) is int and 0 <= value < 1 << 64:
            return value
        return value if isinstance(value, str) else json.dumps(value)

    def _flush_calls(self, calls: Any, addresses: Stack) -> tuple[r.FlushCall, ...]:
        """`addresses` has the frames of each function and caller."""

        def frames_at(address: Any) -> Stack:
            frames = (frame for frame in addresses if frame.address == address)
            return tuple(frames) or (Frame(expect(int, address)),)

        def parse(call: dict[str, Any]) -> r.FlushCall:
            arguments = {name: value for name, value in call.items() if isinstance(value, dict)}
            wrong = next((name for name, value in arguments.items() if not value["is_right"]), "")
            return r.FlushCall(
                function=frames_at(call["function"])[-1],
                caller=frames_at(call["caller"]),
                sp=expect(int, call["sp"]),
                has_queued=bool(call["has_queued"]),
                is_right=bool(arguments) and not wrong,
                wrong=wrong and facts.argument(wrong, **arguments[wrong]),
                wrong_kind=wrong,
            )

        return tuple(map(parse, expect(list, calls)[: r.FlushCall.MAX_LISTED]))

    def _finding(self, raw: Raw, values: Any) -> r.Finding:
        def use(values: Any) -> r.Use:
            time, address, count = (expect(int, values[n]) for n in ("time_ns", "address", "count"))
            return r.Use(time, expect(str, values["access"]), address, count)

        values = {name: facts.in_words(name, value) for name, value in expect(dict, values).items()}
        parsers: dict[str, Callable[[Any], Any]] = {
            **dict.fromkeys(FINDING_TEXTS, lambda value: expect(str, value)),
            **dict.fromkeys(FINDING_NUMBERS, lambda value: expect(int, value)),
            "edit": self._moment,
            "judged": self._moment,
            "use": use,
            "ran": lambda number: functions_in_turn(self._index.stack(expect(int, number))),
            "command": self._embedded_command,
        }
        if "ran" in values:
            ran = self._index.stack(expect(int, values["ran"]))
            parsers["calls"] = lambda calls: self._flush_calls(calls, ran)
        names = expect(str, values.pop("rule")), expect(str, values.pop("title"))
        known = {name: parse(values.pop(name)) for name, parse in parsers.items() if name in values}
        known |= {n: values.pop(n) for n, t in LATER_FIELDS.items() if type(values.get(n)) is t}
        values.pop("opt_in", None)
        others = {expect(str, name): self._detail(value) for name, value in values.items()}
        return r.Finding(*raw.where, raw.size, *names, **known, details=others or None)
