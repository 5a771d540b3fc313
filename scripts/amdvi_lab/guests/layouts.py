# SPDX-License-Identifier: GPL-2.0-or-later
"""The offsets in Linux's structures, and the parameters of its functions, from its own types.

The types come from its BTF, or else from its DWARF. CONFIG_DEBUG_INFO_REDUCED leaves out
`struct page` and others, so then we compile a file in the kernel's build tree.
"""

import re
import shlex
import struct
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

import drgn

from amdvi_lab.guests.elf import UNREADABLE, Elf

# The numbers of each of ROWS that could be found
Layouts = dict[str, list[int]]
# From a name such as "struct page" or "function iommu_map". Raises LookupError.
FindType = Callable[[str], drgn.Type]

# By the description's key. STRUCT is a size, and STRUCT.MEMBER an offset. A `|` separates the
# forms of different versions of Linux.
ROWS = {
    "saved-registers": "pt_regs.ip pt_regs.bp",
    "pages": "page page._refcount",
    "page-lru": "page.lru",
    "folio-batch": "folio_batch.nr folio_batch.folios",
    "slabs": """page.compound_info slab.slab_cache kmem_cache.object_size
        | page.compound_head slab.slab_cache kmem_cache.object_size
        | page.compound_head page.slab_cache kmem_cache.object_size""",
    "slab-cache": "kmem_cache.size kmem_cache.name",
    "device-name": "device.kobj.name",
    "lists": """scatterlist scatterlist.offset scatterlist.length scatterlist.dma_address
        scatterlist.dma_length sg_table.nents sg_table.orig_nents""",
    "sg-pointers": "scatterlist.page_link sg_table.sgl",
    "sg-dma-flags": "scatterlist.dma_flags",
    "domain-type": "iommu_domain.type",
    "folio-pincount": "folio._pincount",
    "irq-number": "irq_data.irq",
    "gather": "iommu_iotlb_gather.start iommu_iotlb_gather.end",
    "sva": "iommu_domain.mm mm_struct.pgd",
    "shared-table": "iommu_shared_table.root iommu_shared_table.size",
    "modules": "module.list module.name",
    "module-regions": """module.mem[MOD_TEXT].base module.mem[MOD_TEXT].size
        module.mem[MOD_INIT_TEXT].base module.mem[MOD_INIT_TEXT].size
        | module.core_layout.base module.core_layout.text_size
        module.init_layout.base module.init_layout.text_size""",
    "module-symbols": """module.kallsyms
        mod_kallsyms.symtab mod_kallsyms.num_symtab mod_kallsyms.strtab""",
    "module-unwind-table": "module.arch.num_orcs module.arch.orc_unwind_ip module.arch.orc_unwind",
}
# In include/linux, as far as a version has them. mm/slab_common.c itself brings the slab's types.
HEADERS = (
    *("device.h", "module.h", "scatterlist.h", "pagevec.h", "folio_batch.h"),
    *("iommu.h", "iommu-shared-table.h", "irq.h"),
)
INCLUDE = "#if __has_include(<linux/{0}>)\n#include <linux/{0}>\n#endif\n"
# Flags of kbuild's that would write into the tree, or keep types out of the object file
UNWANTED_FLAGS = "-Wp,", "-g", "-femit-struct-debug", "-flto", "-fsanitize", "-Werror"
COMPILE_SECONDS = 300

BTF_HEADER = struct.Struct("<HxxIIII")
BTF_MAGIC = 0xEB9F
BTF_WORDS = struct.Struct("<III")  # btf_type, btf_member and btf_array each have three
BTF_ARRAY, BTF_STRUCT, BTF_UNION, BTF_ENUM, BTF_FUNC, BTF_FUNC_PROTO = 3, 4, 5, 6, 12, 13
BTF_KEYWORDS = {BTF_STRUCT: "struct", BTF_ENUM: "enum", BTF_FUNC: "function"}
# By kind: the bytes that follow a btf_type, once and for each of its members
BTF_EXTRA = {1: (4, 0), 3: (12, 0), 4: (0, 12), 5: (0, 12), 6: (0, 8), 13: (0, 8), 14: (4, 0)}
BTF_EXTRA |= {15: (0, 12), 17: (4, 0), 19: (0, 12)}


def _number(find_type: FindType, term: str) -> int:
    def index(name: re.Match[str]) -> str:
        return str(dict(find_type("enum mod_mem_type").enumerators or ())[name[0]])

    name, _, member = re.sub(r"MOD_\w+", index, term).partition(".")
    found = find_type(f"struct {name}")
    return int(drgn.offsetof(found, member) if member else drgn.sizeof(found))


def from_types(find_type: FindType) -> Layouts:
    layouts: Layouts = {}
    for key, forms in ROWS.items():
        for form in forms.split("|"):
            # drgn raises TypeError for a structure that is only declared.
            with suppress(LookupError, TypeError):
                layouts.setdefault(key, [_number(find_type, term) for term in form.split()])
    return layouts


def _program() -> drgn.Program:
    return drgn.Program(drgn.Platform(drgn.Architecture.X86_64))


def types_in_btf(data: bytes) -> FindType:
    """drgn does not read BTF, so this makes its types. Scalars all become `int`."""
    magic, header_size, types_at, types_size, strings_at = BTF_HEADER.unpack_from(data)
    if magic != BTF_MAGIC:
        raise ValueError("it is not BTF")

    def text(offset: int) -> str:
        start = header_size + strings_at + offset
        return data[start : data.index(0, start)].decode("latin-1")

    def make_type(number: int) -> drgn.Type:
        kind, size, extra = types[number]
        integer = program.int_type("int", 4, True)
        if kind == BTF_ARRAY:
            element, _, length = BTF_WORDS.unpack(extra)
            return program.array_type(make_type(element), length)
        if kind == BTF_ENUM:
            values = [drgn.TypeEnumerator(text(n), v) for n, v in struct.iter_unpack("<Ii", extra)]
            return program.enum_type(None, integer, values)
        if kind in (BTF_STRUCT, BTF_UNION):
            members = [
                drgn.TypeMember(partial(make_type, inner), text(name) or None, bits & 0xFFFFFF)
                for name, inner, bits in BTF_WORDS.iter_unpack(extra)
            ]
            return program.struct_type(None, size, members)
        if kind == BTF_FUNC:
            return make_type(size)
        if kind == BTF_FUNC_PROTO:
            names = (text(name) for name, _ in struct.iter_unpack("<II", extra))
            return program.function_type(integer, [drgn.TypeParameter(integer, n) for n in names])
        return integer

    program, types, numbers = _program(), [(0, 0, b"")], dict[str, int]()
    at = header_size + types_at
    while at < header_size + types_at + types_size:
        name, info, size = BTF_WORDS.unpack_from(data, at)
        kind, start = info >> 24 & 0x1F, at + BTF_WORDS.size
        once, each = BTF_EXTRA.get(kind, (0, 0))
        at = start + once + each * (info & 0xFFFF)
        if keyword := BTF_KEYWORDS.get(kind):
            numbers.setdefault(f"{keyword} {text(name)}", len(types))
        types.append((kind, size, data[start:at]))
    return lambda name: make_type(numbers[name])


def types_in_dwarf(path: Path) -> FindType:
    def find_type(name: str) -> drgn.Type:
        function = name.removeprefix("function ")
        try:
            return program.type(name) if function == name else program.function(function).type_
        except Exception as error:
            raise LookupError(name) from error

    program = _program()
    # drgn raises a plain Exception for damaged DWARF, here or at a look-up.
    with suppress(Exception):
        program.extra_module(path.name, create=True).try_file(path, force=True)
    return find_type


def no_type(name: str) -> drgn.Type:
    raise LookupError(name)


def parameters_of(find_type: FindType, functions: Iterable[str]) -> dict[str, list[str]]:
    """Their names, for each function that the types describe"""
    found = {}
    for function in functions:
        with suppress(LookupError):
            parameters = find_type(f"function {function}").parameters
            found[function] = [parameter.name or "" for parameter in parameters]
    return found


def from_build_tree(tree: Path, vmlinux: Path) -> Layouts:
    """Compiles mm/slab_common.c as kbuild did, but with all types. Nothing is written to the tree.

    Empty if a header is newer than `vmlinux`, which may then have been built from another.
    """
    command = (tree / "mm/.slab_common.o.cmd").read_text().partition(" := ")[2]
    flags, _, files = command.partition(" -c -o ")
    source = "".join(map(INCLUDE.format, HEADERS)) + f'#include "{files.split()[1]}"\n'
    with tempfile.TemporaryDirectory() as folder:
        output, dependencies = Path(folder, "types.o"), Path(folder, "types.d")
        argv = [word for word in shlex.split(flags) if not word.startswith(UNWANTED_FLAGS)]
        argv += ["-g", "-fno-eliminate-unused-debug-types", "-MD", f"-MF{dependencies}"]
        argv += ["-c", f"-o{output}", "-xc", "-"]
        subprocess.run(
            argv,
            input=source.encode(),
            cwd=tree,
            capture_output=True,
            timeout=COMPILE_SECONDS,
            check=True,
        )
        used = (tree / name for name in dependencies.read_text().split() if name.endswith(".h"))
        is_stale = max(header.stat().st_mtime for header in used) > vmlinux.stat().st_mtime
        return {} if is_stale else from_types(types_in_dwarf(output))


def are_complete(layouts: Layouts) -> bool:
    """Whether they come from all of a kernel's types, so that it truly lacks any other row."""
    return "pages" in layouts or "page-lru" in layouts


def types_of_kernel(elf: Elf, vmlinux: Path | None) -> FindType:
    with suppress(*UNREADABLE):
        return types_in_btf(elf.section(".BTF").content)
    return types_in_dwarf(vmlinux) if vmlinux else no_type


def of_kernel(find_type: FindType, vmlinux: Path | None, tree: Path | None) -> Layouts:
    """Without `tree`, the folder of `vmlinux` may be its build tree."""
    layouts = from_types(find_type)
    if vmlinux and not are_complete(layouts):
        with suppress(*UNREADABLE, subprocess.SubprocessError):
            layouts |= from_build_tree(tree or vmlinux.parent, vmlinux)
    return layouts
