# SPDX-License-Identifier: GPL-2.0-or-later
"""A Linux image with its symbols, from a symbol table or else from kallsyms."""

import re
from contextlib import suppress

from amdvi_lab.guests import kallsyms
from amdvi_lab.guests.elf import UNREADABLE, Elf, Section, Symbol, functions_in

BANNER = b"Linux version "


def is_linux(elf: Elf) -> bool:
    return elf.file.elfclass == 64 and BANNER in elf.section(".rodata").content


def symbols_of(elf: Elf, vmlinux: Elf | None = None) -> list[Symbol]:
    """`vmlinux` is the same kernel before it was stripped."""
    with suppress(*UNREADABLE):
        if symbols := (vmlinux or elf).symbols():
            # Of two names for one address, that of a function has a size.
            return sorted(symbols, key=lambda symbol: (symbol.address, -symbol.size))
        return kallsyms.read(elf.section(".rodata").content, elf.code_ranges()[0].start)
    return []


class LinuxImage:
    """Its addresses are those that it was linked for, without the KASLR offset."""

    def __init__(self, elf: Elf, symbols: list[Symbol]) -> None:
        self.elf = elf
        self.text = elf.section(".text")
        release = re.search(BANNER + rb"(\d+)\.(\d+)", elf.section(".rodata").content)
        self.version = tuple(map(int, release.groups())) if release else ()
        self.addresses = {symbol.name: symbol.address for symbol in symbols}
        self.functions = functions_in(elf.code_ranges(), symbols)
        # Under each of its names, since two functions with the same code may have been merged
        at = {function.start: function for function in self.functions}
        self.function_named = {name: at[a] for name, a in self.addresses.items() if a in at}

    def code_of(self, name: str) -> Section:
        """Empty if .text has no such function."""
        start, end, _ = self.function_named.get(name, (0, 0, ""))
        return Section(start, self.text.read(start, end - start))
