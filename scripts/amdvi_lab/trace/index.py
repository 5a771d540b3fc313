# SPDX-License-Identifier: GPL-2.0-or-later
"""The records that others refer to: stacks, their symbols, and findings.

One address may hold different code in the course of a trace, as modules and kernels come and go.
So a symbol record may name a stack, for which alone it then holds.
"""

import json
import struct
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from amdvi_lab.errors import LabError
from amdvi_lab.guests.programs import PAGE_SIZE, ProgramPlace
from amdvi_lab.guests.stacks import Frame, Stack, tidy
from amdvi_lab.guests.symbols import ModulePlace, Symbols
from amdvi_lab.trace import layout
from amdvi_lab.trace.file import MALFORMED, TraceError, TraceFile, expect
from amdvi_lab.trace.layout import SIZE, Kind

ANY_STACK = 0

Key = tuple[int, int]  # a stack's number, and an address
Place = ModulePlace | ProgramPlace


class RawStack(NamedTuple):
    addresses: tuple[int, ...]
    slide: int
    is_foreign: bool  # of another kernel than the one that we have symbols for


def _name(value: object) -> str:
    return expect(str, value) if value else ""


def _parse_frame(
    address: int, function: object, file: object, line: object, module: object = ""
) -> Frame:
    return Frame(address, _name(function), _name(file), expect(int, line), _name(module))


def _parse_place(address: int, content: dict[str, object]) -> Place:
    if "code" in content:
        return ProgramPlace(bytes.fromhex(expect(str, content["code"])), address % PAGE_SIZE)
    names = _name(content["module"]), _name(content["function"])
    return ModulePlace(*names, expect(int, content["offset"]), expect(int, content["size"]))


def _encode(key: Key, frames: Stack) -> bytes:
    rows = [[f.function, f.file, f.line, *filter(None, [f.module])] for f in frames]
    return layout.encode(Kind.SYMBOL, json.dumps(rows).encode(), word0=key[0], address=key[1])


class Index:
    """A file's stacks and findings by number. `symbols` names the frames that the file does not."""

    def __init__(self, file: TraceFile, symbols: Path | Symbols | None) -> None:
        self._file = file
        self._has_symbols = bool(symbols)
        self._source = symbols if isinstance(symbols, Symbols) else Symbols(symbols)
        self._scanned = file.start
        self._stacks: dict[int, RawStack] = {}
        self._places: dict[Key, Place] = {}
        self._saved: dict[Key, Stack] = {}
        self._looked_up: dict[int | Place, Stack] = {}
        self._has_looked_up_all = False
        self._resolved: dict[int, Stack] = {}
        # By a finding's number. One can have several, since a restored machine counts from the
        # start.
        self.finding_offsets: dict[int, list[int]] = {}

    def update(self) -> None:
        end = self._file.end()
        # A damaged record is reported later, by the reader that gets to it.
        with suppress(TraceError):
            for offset, rows in self._file.chunks(self._scanned, end):
                wanted = layout.among(rows["kind"], Kind.STACK, Kind.SYMBOL, Kind.FINDING)
                for index in np.flatnonzero(wanted):
                    self._add(offset + int(index) * SIZE, rows[index])
                self._scanned = offset + len(rows) * SIZE

    def _add(self, offset: int, row: np.void) -> None:
        number, address = int(row["word0"]), int(row["address"])
        if row["kind"] == Kind.FINDING:
            self.finding_offsets.setdefault(number, []).append(offset)
            return
        self._has_looked_up_all = False
        with suppress(*MALFORMED):
            payload = self._file.payload(offset, int(row["word3"]))
            if row["kind"] == Kind.STACK:
                addresses = struct.unpack(f"<{len(payload) // 8}Q", payload)
                self._stacks[number] = RawStack(addresses, int(row["word1"]), bool(row["word2"]))
            elif isinstance(content := json.loads(payload), dict):
                self._places[number, address] = _parse_place(address, content)
                self._resolved.pop(number, None)
            else:
                self._saved[number, address] = tuple(_parse_frame(address, *f) for f in content)
                self._resolved.clear()

    def _saved_for(self, number: int, address: int) -> Stack | None:
        return self._saved.get((number, address), self._saved.get((ANY_STACK, address)))

    def _code_at(self, number: int, address: int) -> int | Place | None:
        """What to look up: an address as it was linked, or a place in a module or program."""
        stack = self._stacks[number]
        is_known = self._has_symbols and not stack.is_foreign and address >= stack.slide
        return self._places.get((number, address), address - stack.slide if is_known else None)

    def _unsaved(self) -> list[Key]:
        keys = ((number, a) for number, stack in self._stacks.items() for a in stack.addresses)
        return [key for key in keys if self._saved_for(*key) is None]

    def _look_up_the_rest(self) -> None:
        if self._has_looked_up_all:
            return
        missing = {self._code_at(*key) for key in self._unsaved()} - self._looked_up.keys()
        addresses = [code for code in missing if isinstance(code, int)]
        places = [code for code in missing if isinstance(code, ModulePlace)]
        in_programs = [code for code in missing if isinstance(code, ProgramPlace)]
        try:
            self._looked_up.update(self._source.look_up_in_programs(in_programs).items())
            self._looked_up.update(self._source.look_up(addresses).items())
            self._looked_up.update(self._source.look_up_in_modules(places).items())
        except LabError as error:
            raise TraceError(error.message) from None
        self._has_looked_up_all = True

    def _frames(self, number: int, address: int) -> Stack:
        if (saved := self._saved_for(number, address)) is not None:
            return saved
        if (code := self._code_at(number, address)) is None:
            return (Frame(address),)
        return tuple(replace(frame, address=address) for frame in self._looked_up[code])

    def stack(self, number: int) -> Stack:
        if number not in self._stacks:
            return ()
        if number not in self._resolved:
            self._look_up_the_rest()
            frames = (self._frames(number, a) for a in self._stacks[number].addresses)
            self._resolved[number] = tidy(tuple(chain.from_iterable(frames)))
        return self._resolved[number]

    def symbol_records(self) -> bytes:
        """Encodes a symbol record for each address that has none yet.

        The first code seen at an address holds for any stack. Other code there names its stack.
        """
        self.update()
        self._look_up_the_rest()
        first: dict[int, int | Place | None] = {}
        records: dict[Key, Stack] = {}
        for number, address in self._unsaved():
            code = self._code_at(number, address)
            is_usual = first.setdefault(address, code) == code
            if (key := (ANY_STACK if is_usual else number, address)) not in records:
                records[key] = self._frames(number, address)
        return b"".join(_encode(key, records[key]) for key in sorted(records))


def add_symbols(path: Path, symbols: Path | Symbols) -> None:
    """Appends symbols to a finished trace, so that it can be read after the kernel is rebuilt."""
    file = TraceFile(path)
    if records := Index(file, symbols).symbol_records():
        file.append(records)
