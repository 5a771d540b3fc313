# SPDX-License-Identifier: GPL-2.0-or-later
"""Variables and structure offsets, read from the code of the functions that use them.

This is for a kernel that has only kallsyms: no BTF, no DWARF, and no names for its variables.
Each function here was chosen because it is short and has hardly changed since Linux 5.19. An
answer must fit a pattern that chance would not give. If it does not, the answer is None, and the
kernel is said to lack that part.
"""

import re
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from amdvi_lab.guests.elf import Section

# Gives the code of the function with that name, which is empty if there is none.
CodeOf = Callable[[str], Section]

# The start of vmemmap without KASLR or five levels, and so also what vmemmap_base starts out as
FIXED_VMEMMAP = 0xFFFFEA0000000000
SHIFT_BY_SIX = re.compile(rb"[\x48\x49]\xc1[\xe0-\xff]\x06")
# A mov, add, sub or cmp whose operand is a register plus a 32-bit offset that is below 4096
FIELD_ACCESS = re.compile(
    rb"(?=([\x48-\x4f]|.)[\x03\x2b\x39\x3b\x89\x8b\xc7]"
    rb"(?:[\x84\x8c\x94\x9c\xa4\xac\xb4\xbc]\x24|[\x80-\xbf])(.[\0-\x0f])\0\0)",
    re.S,
)
REX_W = range(0x48, 0x50)
RETURNS_FIELD = re.compile(rb"\x8b\x47(.)", re.S)  # mov OFFSET(%rdi), %eax
LOADS_ARGUMENT = re.compile(rb"[\x48\x49]\x8b[\x78-\x7b\x7d-\x7f](.)", re.S)  # mov N(%reg), %rdi


class Field(NamedTuple):
    offset: int
    is_wide: bool  # it has 64 bits


def _fields(code: Section) -> set[Field]:
    return {
        Field(int.from_bytes(offset, "little"), prefix[0] in REX_W)
        for prefix, offset in FIELD_ACCESS.findall(code.content)
    }


def _only(candidates: set[int]) -> int | None:
    return candidates.pop() if len(candidates) == 1 else None


def _variables(code: Section, data: Sequence[Section]) -> Iterator[tuple[int, int]]:
    """The address and the first word of each variable that the code may refer to."""
    for end in range(4, len(code.content) + 1):
        address = code.address + end + struct.unpack_from("<i", code.content, end - 4)[0]
        for section in data:
            if address % 8 == 0 and 0 <= address - section.address <= len(section.content) - 8:
                yield (
                    address,
                    struct.unpack_from("<Q", section.content, address - section.address)[0],
                )


def vmemmap_base(code_of: CodeOf, data: Sequence[Section]) -> int | None:
    """The address of that variable, or 0 if vmemmap is at a fixed address."""
    code = code_of("vmalloc_to_page")
    if variables := {at for at, value in _variables(code, data) if value == FIXED_VMEMMAP}:
        return _only(variables)
    # The compiler may subtract the negative instead.
    constants = (struct.pack("<Q", value) for value in (FIXED_VMEMMAP, 2**64 - FIXED_VMEMMAP))
    return 0 if any(constant in code.content for constant in constants) else None


def has_usual_page_size(code_of: CodeOf) -> bool:
    """Whether `struct page` has 64 bytes."""
    return bool(SHIFT_BY_SIX.search(code_of("vmalloc_to_page").content))


def object_size_offset(code_of: CodeOf) -> int | None:
    """In `struct kmem_cache`."""
    load = RETURNS_FIELD.search(code_of("kmem_cache_size").content)
    return ord(load[1]) if load else None


def cache_name_offset(code_of: CodeOf) -> int | None:
    """In `struct kmem_cache`. The function passes no other field to another."""
    return _only({*map(ord, LOADS_ARGUMENT.findall(code_of("slab_kmem_cache_release").content))})


def module_list(code_of: CodeOf, data: Sequence[Section]) -> int | None:
    """The address of its head, which points at itself in the image."""
    return _only({at for at, value in _variables(code_of("find_module_all"), data) if value == at})


def module_regions(code_of: CodeOf) -> list[int] | None:
    """In `struct module`: the offsets of the base and size of its text, then of its init text."""
    fields = sorted(_fields(code_of("__module_text_address")))
    is_two_pairs = [field.is_wide for field in fields] == [True, False, True, False]
    return [field.offset for field in fields] if is_two_pairs else None


def _run_of_fields(code: Section, widths: Sequence[bool]) -> int | None:
    """The offset from which the code uses a field every eight bytes, each as wide as given."""
    fields = _fields(code)
    return _only(
        {
            start
            for start, _ in fields
            if all(Field(start + 8 * n, is_wide) in fields for n, is_wide in enumerate(widths))
        }
    )


def module_kallsyms_offset(code_of: CodeOf) -> int | None:
    """Of the pointer `kallsyms`, which symtab, num_symtab, strtab and typetab follow."""
    return _run_of_fields(code_of("add_kallsyms"), (True, True, False, True, True))


def module_orc_offset(code_of: CodeOf) -> int | None:
    """Of num_orcs, which orc_unwind_ip and orc_unwind follow."""
    return _run_of_fields(code_of("unwind_module_init"), (False, True, True))
