# SPDX-License-Identifier: GPL-2.0-or-later
"""The device table entry or the command that Linux prints after an event."""

from collections.abc import Iterator

from amdvi_lab.trace.records import Opcode

# The bits of each quadword that are reserved on every IOMMU
DTE_RESERVED = ((2, 3, 4, 5, 6, 63), (), (52, 53, 59), ())
INTERRUPTS = ("aborted", "passed on", "remapped", "in a reserved mode")
RIGHTS = ("no access", "read-only", "write-only", "read and write")


def _field(word: int, high: int, low: int) -> int:
    return word >> low & (1 << high - low + 1) - 1


def _quadwords(dump: dict[int, str]) -> dict[int, int]:
    """The DTE's quadwords that the log has whole. Old kernels print it as eight 32-bit words."""
    if max(dump) < 4:
        return {index: int(digits, 16) for index, digits in dump.items() if len(digits) == 16}
    pairs = {index: dump.get(2 * index + 1, "") + dump.get(2 * index, "") for index in range(4)}
    return {index: int(digits, 16) for index, digits in pairs.items() if len(digits) == 16}


def _translation(word: int) -> str:
    if not word & 1:
        return "not valid, so DMA passes"
    if not word & 2:
        return "valid but not translating, so DMA is refused"
    mode = _field(word, 11, 9)
    tables = f"{mode} levels at {_field(word, 51, 12) << 12:#x}" if mode else "no host tables"
    names = [name for bit, name in enumerate(("PPR", "GPRP", "GIOV", "GV"), 52) if word >> bit & 1]
    return "; ".join(filter(None, [tables, RIGHTS[_field(word, 62, 61)], " ".join(names)]))


def _interrupts(word: int) -> str:
    return f"interrupts {INTERRUPTS[_field(word, 61, 60)] if word & 1 else 'passed on'}"


def _suspects(words: dict[int, int]) -> Iterator[str]:
    for index, word in words.items():
        for bit in DTE_RESERVED[index]:
            if word >> bit & 1:
                yield f"reserved bit {64 * index + bit} is set"
    first, third = words.get(0, 0), words.get(2, 0)
    if _field(first, 53, 52):
        yield "PPR and GPRP are illegal while the control bit EPHEn is off, as it is after S3"
    if _field(first, 55, 55):
        yield "GV is illegal while the control bit GTEn is off"
    if _field(words.get(1, 0), 36, 35) == 3:
        yield "IoCtl has the reserved value 3"
    if third & 1 and (_field(third, 61, 60) == 3 or _field(third, 4, 1) > 11):
        yield "IntCtl or the interrupt table's length has a reserved value"


def explain_dte(dump: dict[int, str]) -> Iterator[tuple[str, str]]:
    words = _quadwords(dump)
    parts = [_translation(words[0])] if 0 in words else []
    parts += [f"domain {words[1] & 0xFFFF}{', ATS' * (words[1] >> 32 & 1)}"] if 1 in words else []
    parts += [_interrupts(words[2])] if 2 in words else []
    if parts:
        yield "entry", "; ".join(parts)
    if missing := [str(index) for index in range(4) if index not in words]:
        yield "entry", f"quadword {', '.join(missing)} is missing or cut"
    for suspect in _suspects(words):
        yield "likely", suspect


def explain_command(dump: dict[int, str]) -> Iterator[tuple[str, str]]:
    if len(dump.get(1, "")) != 8:
        yield "it is", "not known, since CMD[1] is missing or cut"
        return
    opcode = int(dump[1], 16) >> 28
    names = {known.value: known.name for known in Opcode}
    yield "it is", names.get(opcode, f"no command, with the opcode {opcode}")
