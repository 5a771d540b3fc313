# SPDX-License-Identifier: GPL-2.0-or-later
"""What a lone bzImage does not state, recovered from the functions that use it.

A bzImage with kallsyms must be checkable, though it may have no types and, without
CONFIG_KALLSYMS_ALL, no names for its variables. Nothing here is used for a fact that the kernel's
types or symbols give. Each fact is verified against the kernel's code in one of three ways:

- An offset that is the same in Linux 6.1 to 7.3 is listed in STABLE, with a short function that
  must access a member of that size at that offset.
- An offset that depends on the configuration is read from a function whose accesses have a known
  pattern. Exactly one offset must fit.
- A variable is the only one that a function refers to and that has the right initial value.

A fact that fails is left out, and a run that needs it is inconclusive or refused. Tests compare
every result with the BTF of Debian's kernels.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from capstone import CS_ARCH_X86, CS_MODE_64, Cs, x86

from amdvi_lab.guests.layouts import Layouts
from amdvi_lab.guests.linux_image import LinuxImage

# The start of vmemmap without KASLR or five levels, and so the initial value of vmemmap_base
FIXED_VMEMMAP = 0xFFFFEA0000000000
POINTER, INT, BYTE, ADDRESS_OF = 8, 4, 1, 0
# By key: its row, a function, and the offsets and sizes of members that the function accesses.
# layouts.ROWS names the members.
STABLE = {
    "pages": ([64, 52], "page_frag_free", {(52, INT)}),
    "page-lru": ([8], "page_frag_free", {(8, POINTER)}),  # It shares a word with compound_head.
    "folio-batch": ([0, 8], "free_unref_folios", {(0, BYTE), (8, POINTER)}),
    "device-name": ([0], "device_match_name", {(0, POINTER)}),
    "lists": ([32, 8, 12, 16, 24, 8, 12], "dma_direct_map_sg", {(8, INT), (12, INT), (24, INT)}),
    "sg-pointers": ([0, 0], "dma_map_sgtable", {(0, POINTER), (8, INT), (12, INT)}),
    "sg-dma-flags": ([28], "iommu_map_sg", {(28, BYTE)}),
    "domain-type": ([0], "iommu_iova_to_phys", {(0, INT)}),
    "shared-table": ([0, 8], "iommu_map_shared_table", {(0, POINTER), (8, POINTER)}),
    "irq-number": ([4], "pci_msi_domain_write_msg", {(4, INT)}),
    "modules": ([8, 24], "find_module_all", {(8, POINTER), (24, ADDRESS_OF)}),
}
PT_REGS = [128, 32]  # `ip` and `bp`. This layout is the ABI of ptrace(), and cannot change.
# Rows that start with a structure's size, and a function that shifts an index to multiply by it
INDEXED_IN = {"pages": "vmalloc_to_page", "lists": "sg_init_table"}
# The members of struct module that we look for lie beyond those of any ELF structure.
MIN_MODULE_OFFSET = 128


@dataclass
class _Operands:
    """Those of all instructions of one function."""

    members: set[tuple[int, int]] = field(default_factory=set)  # offset from a register, and size
    shifts: set[int] = field(default_factory=set)  # to the left
    constants: set[int] = field(default_factory=set)  # immediates, and addresses relative to rip


def _operands(image: LinuxImage, function: str) -> _Operands:
    disassembler, found = Cs(CS_ARCH_X86, CS_MODE_64), _Operands()
    disassembler.detail = disassembler.skipdata = True
    address, code = image.code_of(function)
    for instruction in disassembler.disasm(code, address):
        is_real = instruction.id not in (x86.X86_INS_INVALID, x86.X86_INS_NOP)
        for operand in instruction.operands if is_real else ():
            memory = operand.mem
            if operand.type == x86.X86_OP_IMM:
                is_shift = instruction.id == x86.X86_INS_SHL
                (found.shifts if is_shift else found.constants).add(operand.imm % 2**64)
            elif operand.type != x86.X86_OP_MEM or memory.segment:
                continue
            elif memory.base == x86.X86_REG_RIP:
                found.constants.add(instruction.address + instruction.size + memory.disp)
            elif memory.base != x86.X86_REG_RSP and memory.disp >= 0:
                is_lea = instruction.id == x86.X86_INS_LEA
                found.members.add((memory.disp, ADDRESS_OF if is_lea else operand.size))
    return found


def _only(candidates: Iterable[int]) -> int:
    """Raises ValueError unless there is exactly one."""
    (only,) = set(candidates)
    return only


def _initial_values(image: LinuxImage, addresses: Iterable[int]) -> dict[int, int]:
    sections = [image.elf.section(name) for name in (".rodata", ".data")]
    words = ((at, section.read(at, POINTER)) for at in addresses for section in sections)
    return {at: int.from_bytes(word, "little") for at, word in words if word}


def variables(image: LinuxImage) -> dict[str, int]:
    """The addresses of `modules` and `vmemmap_base`. The latter is 0 if vmemmap is fixed."""
    found = {}
    with suppress(ValueError):
        # An empty list's head points at itself.
        values = _initial_values(image, _operands(image, "find_module_all").constants)
        found["modules"] = _only(at for at, value in values.items() if value == at)
    with suppress(ValueError):
        constants = _operands(image, "vmalloc_to_page").constants
        bases = [at for at, v in _initial_values(image, constants).items() if v == FIXED_VMEMMAP]
        # The compiler may subtract the negative instead.
        is_fixed = not bases and constants & {FIXED_VMEMMAP, 2**64 - FIXED_VMEMMAP}
        found["vmemmap_base"] = 0 if is_fixed else _only(bases)
    return found


def _first_of(image: LinuxImage, function: str, sizes: list[int], minimum: int = 0) -> int:
    """The offset from which the function accesses a member of each size, eight bytes apart."""
    members = _operands(image, function).members
    starts = (start for start, _ in members if start >= minimum)
    return _only(s for s in starts if members >= {(s + 8 * n, z) for n, z in enumerate(sizes)})


def layouts(image: LinuxImage) -> Layouts:
    found = {
        key: row
        for key, (row, function, members) in STABLE.items()
        if members <= _operands(image, function).members
        if key not in INDEXED_IN
        or row[0].bit_length() - 1 in _operands(image, INDEXED_IN[key]).shifts
    }
    found["saved-registers"] = PT_REGS
    with suppress(ValueError, KeyError):
        # kfree() gets from a page to its cache. In every SLUB, `size` precedes `object_size`.
        slab_cache = 8 if image.version >= (6, 2) else 24
        object_size = _first_of(image, "kmem_cache_size", [INT])
        name = _first_of(image, "slab_kmem_cache_release", [POINTER])
        if (slab_cache, POINTER) in _operands(image, "kfree").members:
            found["slabs"] = [*found["page-lru"], slab_cache, object_size]
            found["slab-cache"] = [object_size - INT, name]

    # The base and the size of a module's text, and of its init text
    members = _operands(image, "__module_text_address").members
    regions = sorted((at, size) for at, size in members if size and at >= MIN_MODULE_OFFSET)
    if [size for _, size in regions] == [POINTER, INT, POINTER, INT]:
        found["module-regions"] = [offset for offset, _ in regions]
    with suppress(ValueError):
        # The pointer `kallsyms` is followed by symtab, num_symtab, strtab and typetab.
        sizes = [POINTER, POINTER, INT, POINTER, POINTER]
        kallsyms = _first_of(image, "add_kallsyms", sizes, MIN_MODULE_OFFSET)
        found["module-symbols"] = [kallsyms, 0, 8, 16]
    with suppress(ValueError):
        arch = _first_of(image, "unwind_module_init", [INT, POINTER, POINTER], MIN_MODULE_OFFSET)
        found["module-unwind-table"] = [arch, arch + 8, arch + 16]
    return found
