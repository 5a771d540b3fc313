# SPDX-License-Identifier: GPL-2.0-or-later
"""From a Linux image to what the model must be told in order to follow its stacks.

docs/trace-format.md lists the keys. The model reads the large tables from the guest's memory.
"""

import fnmatch
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property

from amdvi_lab.guests import dma_api, kallsyms, machine_code, orc, structs, tracers
from amdvi_lab.guests.elf import UNREADABLE, Elf, Function, Section, Symbol, functions_in
from amdvi_lab.guests.kinds import LINUX
from amdvi_lab.guests.knowledge import NO_DMA_API, NO_SLABS

Keys = dict[str, Sequence[int] | Sequence[str]]

BANNER = b"Linux version "
SLIDES = (2 << 20, 512)  # KASLR moves it by a multiple of 2 MiB, within 1 GiB.
SETS_FRAME_POINTER = b"\x48\x89\xe5"  # mov %rsp, %rbp
MAX_RANGES = 65536
STRUCTS: tuple[str, ...] = (
    "module",
    "module_memory",
    "module_layout",
    "mod_arch_specific",
    "mod_kallsyms",
    "page",
)
STRUCTS += ("slab", "kmem_cache", "device", "kobject", "folio_batch", "pt_regs")
STRUCTS += ("scatterlist", "sg_table")
SCATTERLIST = {"page_link": 0, "offset": 8, "length": 12, "dma_address": 16, "dma_length": 24}
# For a kernel whose types lack them
USUAL = {
    "page": structs.Struct(64, {"lru": 8, "compound_head": 8}),
    "device": structs.Struct(0, {"kobj": 0}),
    "kobject": structs.Struct(0, {"name": 0}),
    "folio_batch": structs.Struct(0, {"nr": 0, "folios": 8}),
    "pt_regs": structs.Struct(0, {"ip": 128, "bp": 32}),
    "scatterlist": structs.Struct(32, SCATTERLIST),
    "sg_table": structs.Struct(0, {"sgl": 0, "nents": 8, "orig_nents": 12}),
}
MOD_TEXT, MOD_INIT_TEXT = 0, 4
USUAL_PAGE = structs.Struct(64, {"_refcount": 52})
USUAL_MODULE = {"list": 8, "name": 24}
USUAL_KALLSYMS = {"symtab": 0, "num_symtab": 8, "strtab": 16}
USUAL_ORC = {"num_orcs": 0, "orc_unwind_ip": 8, "orc_unwind": 16}

# The compiler's suffixes. A clone is the whole function, and a cold part runs in its frame.
# A .part is left out: it is called by itself, and the rest of the function may come after it.
CLONES = ("", ".isra.?", ".constprop.?", ".constprop.?.isra.?")
WHOLE_COPIES = [clone + part for clone in CLONES for part in ("", ".cold")]
PROMISING = [name + suffix for name in LINUX.promising for suffix in WHOLE_COPIES]
TASKS = [name + suffix for name in LINUX.tasks for suffix in WHOLE_COPIES]
DEFERRING = [name + suffix for name in LINUX.deferring for suffix in ("", ".*")]
QUEUING = [name + suffix for name in LINUX.queuing for suffix in ("", ".*")]
# Every Linux with an AMD IOMMU driver has these, unless it has renamed one. The checker would
# then not see when some flushes fall due.
ESSENTIAL = (
    *("iommu_map", "iommu_unmap", "iommu_dma_unmap_sg"),
    *("kthread", LINUX.alloc_iova, LINUX.free_iova, LINUX.task_exit),
)


def is_linux(image: Elf) -> bool:
    rodata = image.section(".rodata")
    return bool(image.file.elfclass == 64 and rodata and BANNER in rodata.content)


def _flat(rows: Iterable[Sequence[int]]) -> list[int]:
    return [number for row in rows for number in row]


class LinuxImage:
    """`debug` is the same kernel with its symbols, if we have that."""

    def __init__(self, image: Elf, debug: Elf | None) -> None:
        self._image = image
        self._debug = debug or image
        self._code = image.code_ranges()

    @cached_property
    def _symbols(self) -> list[Symbol]:
        with suppress(*UNREADABLE):
            if symbols := self._debug.symbols():
                # Of two names for one address, that of a function has a size.
                return sorted(symbols, key=lambda symbol: (symbol.address, -symbol.size))
            if rodata := self._image.section(".rodata"):
                return kallsyms.read(rodata.content, self._code[0].start)
        return []

    @cached_property
    def _addresses(self) -> dict[str, int]:
        return {symbol.name: symbol.address for symbol in self._symbols}

    @cached_property
    def functions(self) -> list[Function]:
        return functions_in(self._code, self._symbols)

    @cached_property
    def _structs(self) -> dict[str, structs.Struct]:
        with suppress(*UNREADABLE):
            if btf := self._image.section(".BTF"):
                return structs.from_btf(btf.content, STRUCTS)
            # Reduced debug information has module.h's structures only for a module.c.
            return structs.from_dwarf(self._debug, self._addresses["module_finalize"], STRUCTS)
        return {}

    def _mark(self) -> list[int]:
        """Its build ID, or else the release in its banner."""
        for name, sought in ((".notes", self._image.build_id()), (".rodata", BANNER)):
            if sought and (section := self._image.section(name)) and sought in section.content:
                at = section.content.rindex(sought) + len(BANNER) * (sought == BANNER)
                words = (section.content[start : start + 8] for start in (at, at + 8))
                return [section.address + at, *(int.from_bytes(word, "little") for word in words)]
        raise ValueError("it has no banner")

    def _named(self, patterns: Sequence[str]) -> list[Function]:
        pattern = re.compile("|".join(map(fnmatch.translate, patterns)))
        return [function for function in self.functions if pattern.match(function.name)]

    def _matching(self, patterns: Sequence[str]) -> list[int]:
        return _flat(
            (f.start, f.end, self._addresses.get(f.name.removesuffix(".cold"), f.start))
            for f in self._named(patterns)
        )

    def _orc(self) -> Keys:
        places, entries = map(self._image.section, (".orc_unwind_ip", ".orc_unwind"))
        if not places or not entries or len(entries.content) * 4 != len(places.content) * 6:
            return {}
        table = [len(entries.content) // orc.ENTRY_SIZE, places.address, entries.address]
        codes = orc.rule_codes(entries.content)
        return {"unwind-table": table, "rule-codes": _flat(codes)} if codes else {}

    def _frame_pointers(self) -> Keys:
        """Even then, the compiler gives none to a function that calls nothing."""
        if not (text := self._text):
            return {}
        own = [f for f in self.functions if f.start - text.address < len(text.content)]
        frameless = [
            (f.start, f.end, f.start)
            for f in own
            if ".cold" not in f.name
            and text.content.find(SETS_FRAME_POINTER, f.start - text.address, f.end - text.address)
            < 0
        ]
        if 2 * len(frameless) >= len(own):
            return {}
        return {"frame-pointers": [1], "frameless": _flat(frameless[:MAX_RANGES])}

    def _code_of(self, name: str) -> Section:
        """Empty if there is no such function."""
        own = (f for f in self.functions if f.name == name)
        if not (text := self._text) or not (function := next(own, None)):
            return Section(0, b"")
        start, end = function.start - text.address, function.end - text.address
        return Section(function.start, text.content[start:end])

    @cached_property
    def _text(self) -> Section | None:
        return self._image.section(".text")

    @cached_property
    def _data(self) -> list[Section]:
        return [*filter(None, map(self._image.section, (".rodata", ".data")))]

    def _module_regions(self) -> list[int]:
        module = self._structs["module"].offsets
        if "mem" in module:
            size, fields = self._structs["module_memory"]
            starts = [module["mem"] + size * index for index in (MOD_TEXT, MOD_INIT_TEXT)]
            return _flat((at + fields["base"], at + fields["size"]) for at in starts)
        fields = self._structs["module_layout"].offsets
        starts = [module["core_layout"], module["init_layout"]]
        return _flat((at + fields["base"], at + fields["text_size"]) for at in starts)

    def _module_layout_from_types(self, head: int) -> Keys:
        keys: Keys = {}
        with suppress(KeyError):
            module = self._structs["module"].offsets
            keys["module-regions"] = self._module_regions()
            keys["modules"] = [head, *(module[name] for name in USUAL_MODULE)]
            with suppress(KeyError):
                fields = self._structs["mod_kallsyms"].offsets
                keys["module-symbols"] = [module["kallsyms"], *(fields[n] for n in USUAL_KALLSYMS)]
            fields = self._structs["mod_arch_specific"].offsets
            keys["module-unwind-table"] = [module["arch"] + fields[name] for name in USUAL_ORC]
        return keys

    def _module_layout_from_code(self, head: int) -> Keys:
        """With randomised structures, the code does not fit, and so nothing is assumed."""
        regions = machine_code.module_regions(self._code_of)
        symbols = machine_code.module_kallsyms_offset(self._code_of)
        if not regions or not symbols:
            return {}
        keys: Keys = {
            "module-regions": regions,
            "modules": [head, *USUAL_MODULE.values()],
            "module-symbols": [symbols, *USUAL_KALLSYMS.values()],
        }
        if table := machine_code.module_orc_offset(self._code_of):
            keys["module-unwind-table"] = [table + offset for offset in USUAL_ORC.values()]
        return keys

    def _modules(self) -> Keys:
        """As far as the kernel has each part, and we know its layout."""
        head = self._addresses.get("modules") or machine_code.module_list(self._code_of, self._data)
        if not head:
            return {}
        keys = self._module_layout_from_types(head) or self._module_layout_from_code(head)
        return keys | {"promising-names": PROMISING, "deferring-names": DEFERRING}

    def _vmemmap_base(self) -> int | None:
        """The address of that variable, or 0 if vmemmap is at a fixed address."""
        # Only if the symbols include variables does that one's absence mean anything.
        if "init_task" in self._addresses:
            return self._addresses.get("vmemmap_base", 0)
        return machine_code.vmemmap_base(self._code_of, self._data)

    def _pages(self) -> Keys:
        page = self._structs.get("page")
        if not page and machine_code.has_usual_page_size(self._code_of):
            page = USUAL_PAGE
        if not page or "_refcount" not in page.offsets or "vmemmap_populate" not in self._addresses:
            return {}
        if (variable := self._vmemmap_base()) is None:
            return {}
        base = 0 if variable else machine_code.FIXED_VMEMMAP
        return {"pages": [base, variable, page.size, page.offsets["_refcount"]]}

    @cached_property
    def _version(self) -> tuple[int, ...]:
        rodata = self._image.section(".rodata")
        found = re.search(BANNER + rb"(\d+)\.(\d+)", rodata.content) if rodata else None
        return tuple(map(int, found.groups())) if found else ()

    def _offsets(self, struct: str, *members: str) -> list[int]:
        return [(USUAL | self._structs)[struct].offsets[member] for member in members]

    def _slabs(self) -> Keys:
        page = (USUAL | self._structs)["page"].offsets
        head = page.get("compound_info") or page["compound_head"]
        with suppress(KeyError):
            cache = self._structs["slab"].offsets["slab_cache"]
            slabs = [head, cache, *self._offsets("kmem_cache", "object_size")]
            return {"slabs": slabs, "slab-cache": self._offsets("kmem_cache", "size", "name")}
        offset = machine_code.object_size_offset(self._code_of)
        if offset and (name := machine_code.cache_name_offset(self._code_of)):
            cache = 8 if self._version >= (6, 2) else 24
            return {"slabs": [head, cache, offset], "slab-cache": [offset - 4, name]}
        return {}

    def _sanitizer_layouts(self) -> Keys:
        entry = self._offsets("scatterlist", "offset", "length", "dma_address", "dma_length")
        table = self._offsets("sg_table", "nents", "orig_nents")
        pointers = self._offsets("scatterlist", "page_link") + self._offsets("sg_table", "sgl")
        keys: Keys = {
            "lists": [(USUAL | self._structs)["scatterlist"].size, *entry, *table],
            "sg-pointers": pointers,
            "device-name": [
                self._offsets("device", "kobj")[0] + self._offsets("kobject", "name")[0]
            ],
            "page-lru": self._offsets("page", "lru"),
        }
        if "folio_batch" in self._structs or self._version >= (5, 17):
            keys["folio-batch"] = self._offsets("folio_batch", "nr", "folios")
        return keys

    def _flush_duties(self) -> Keys:
        """Which functions must flush before they return, and which may leave it for later."""
        return {
            "promising": self._matching(PROMISING),
            "deferring": self._matching(DEFERRING),
            "queuing": self._matching(QUEUING),
            "tasks": self._matching(TASKS),
            "flushing": [f.start for f in self._named(LINUX.flushing) if ".cold" not in f.name],
            "alloc-iova": [self._addresses.get(LINUX.alloc_iova, 0)],
            "free-iova": [self._addresses.get(LINUX.free_iova, 0)],
            "task-exit": [self._addresses.get(LINUX.task_exit, 0)],
        }

    @cached_property
    def _hookable(self) -> dict[str, Function]:
        """By each of their names, since two functions with the same code may be one."""
        starting_at = {function.start: function for function in self.functions}
        return {name: starting_at[at] for name, at in self._addresses.items() if at in starting_at}

    def _missing(self, needs: Iterable[dma_api.Need]) -> list[str]:
        return [f"{name}()" for name in dma_api.missing(needs, self._hookable, self._version)]

    def _can_follow_dma_api(self) -> bool:
        return not self._missing(dma_api.ESSENTIAL) and not dma_api.has_lto(self._hookable)

    def _dma_api(self) -> Keys:
        if not self._can_follow_dma_api():
            return {}
        hooks = {
            function.start: (function.start, function.end, *dma_api.row_for(name, self._version))
            for name in dma_api.FUNCTIONS
            if (function := self._hookable.get(name))
        }
        consuming = self._matching([f"{name}*" for name in dma_api.CONSUMING])
        keys: Keys = {"hooks": _flat(hooks.values()), "consuming": consuming}
        return keys | self._sanitizer_layouts() | self._slabs()

    @cached_property
    def keys(self) -> Keys:
        keys: Keys = {
            "mark": self._mark(),
            "slides": SLIDES,
            "code": _flat((code.start, code.stop, 0) for code in self._code),
            "saved-registers": self._offsets("pt_regs", "ip", "bp"),
            "trampolines": tracers.trampolines(self._addresses),
            "return-hooks": _flat(tracers.hooks(self._addresses)),
        }
        if unwinding := self._orc() or self._frame_pointers():
            keys |= self._flush_duties()
        return keys | unwinding | self._modules() | self._pages() | self._dma_api()

    def lacks(self) -> list[str]:
        has_modules = "module_finalize" in self._addresses
        has = {
            "names": bool(self.functions),
            "unwind data": "promising" in self.keys,
            "module list": "module-symbols" in self.keys or not has_modules,
            "page use counts": "pages" in self.keys,
            **{f"{name}()": name in self._addresses for name in ESSENTIAL if self.functions},
            **{f"{name}()": False for name in tracers.missing(self._addresses)},
        }
        return [part for part, is_there in has.items() if not is_there]

    def dma_lacks(self) -> list[str]:
        """What only the DMA sanitizer needs. With NO_DMA_API, it cannot run at all."""
        if not self._can_follow_dma_api():
            return [NO_DMA_API, *(self._missing(dma_api.ESSENTIAL) if self.functions else [])]
        slabs = [] if self._slabs() else [NO_SLABS]
        return [*self._missing(dma_api.WANTED), *slabs]

    def description(self) -> str:
        def words(values: Sequence[int] | Sequence[str]) -> str:
            return ";".join(value if isinstance(value, str) else f"{value:x}" for value in values)

        return "[guest]\n" + "".join(f"{key}={words(row)}\n" for key, row in self.keys.items())
