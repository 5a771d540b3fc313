# SPDX-License-Identifier: GPL-2.0-or-later
"""What QEMU must be told of a Linux in order to follow its stacks and to read its memory.

docs/trace-format.md lists the keys. QEMU reads the large tables from the guest's memory. Whatever
cannot be found is left out and named by `lacks` or `dma_lacks`, so that no run passes without it.
"""

import fnmatch
import re
from collections.abc import Iterable, Sequence

from amdvi_lab.guests import disassembly, dma_api, flush_arguments, iommu_core, orc, tracers
from amdvi_lab.guests.elf import Function
from amdvi_lab.guests.kinds import LINUX
from amdvi_lab.guests.knowledge import NO_DMA_API, NO_NAMES, NO_SLABS, NO_UNWIND_DATA
from amdvi_lab.guests.layouts import ROWS, FindType, Layouts, are_complete, parameters_of
from amdvi_lab.guests.linux_image import BANNER, LinuxImage

Keys = dict[str, Sequence[int] | Sequence[str]]

KASLR_OFFSETS = (2 << 20, 512)  # their step and their number
SETS_FRAME_POINTER = b"\x48\x89\xe5"  # mov %rsp, %rbp
MAX_RANGES = 65536
SANITIZER_ROWS = "lists", "sg-pointers", "device-name"

# The compiler's suffixes. A clone is the whole function, and a cold part runs in its frame.
# A .part is left out: it is called by itself, and the rest of the function may come after it.
CLONES = ("", ".isra.?", ".constprop.?", ".constprop.?.isra.?")
WHOLE_COPIES = [clone + part for clone in CLONES for part in ("", ".cold")]
FLUSH_OWNERS = [name + suffix for name in LINUX.flush_owners for suffix in WHOLE_COPIES]
TASKS = [name + suffix for name in LINUX.tasks for suffix in WHOLE_COPIES]
DEFERRING = [name + suffix for name in LINUX.deferring for suffix in ("", ".*")]
QUEUING = [name + suffix for name in LINUX.queuing for suffix in ("", ".*")]
# Every Linux with an AMD IOMMU driver has these, unless it has renamed one. The checker would
# then not see when some flushes are due.
ESSENTIAL = (
    *("iommu_map", "iommu_unmap", "iommu_dma_unmap_sg"),
    *("kthread", LINUX.alloc_iova, LINUX.free_iova, LINUX.task_exit),
)


def _flat(rows: Iterable[Sequence[int]]) -> list[int]:
    return [number for row in rows for number in row]


class Description:
    def __init__(self, image: LinuxImage, layouts: Layouts, find_type: FindType) -> None:
        self._image, self._find_type = image, find_type
        self._layouts = layouts if are_complete(layouts) else disassembly.layouts(image) | layouts
        has_variables = "init_task" in image.addresses
        variables = {"vmemmap_base": 0} if has_variables else disassembly.variables(image)
        self._addresses = variables | image.addresses

        self.keys: Keys = {
            "mark": self._mark(),
            "slides": KASLR_OFFSETS,
            "code": _flat((code.start, code.stop, 0) for code in image.elf.code_ranges()),
            "trampolines": tracers.trampolines(image.addresses),
            "return-hooks": _flat(tracers.hooks(image.addresses)),
        }
        if "saved-registers" in self._layouts and (
            unwinder := self._orc() or self._frame_pointers()
        ):
            self.keys |= unwinder | self._rows("saved-registers") | self._flush_functions()
        self.keys |= self._modules() | self._pages() | self._mappings() | self._sanitizer()

    def __str__(self) -> str:
        def words(values: Sequence[int] | Sequence[str]) -> str:
            return ";".join(value if isinstance(value, str) else f"{value:x}" for value in values)

        return "[guest]\n" + "".join(f"{key}={words(row)}\n" for key, row in self.keys.items())

    def _rows(self, *keys: str) -> Keys:
        return {key: self._layouts[key] for key in keys if key in self._layouts}

    def _functions(self, patterns: Sequence[str]) -> list[Function]:
        pattern = re.compile("|".join(map(fnmatch.translate, patterns)))
        return [function for function in self._image.functions if pattern.match(function.name)]

    def _ranges(self, patterns: Sequence[str]) -> list[int]:
        return _flat(
            (f.start, f.end, self._addresses.get(f.name.removesuffix(".cold"), f.start))
            for f in self._functions(patterns)
        )

    def _mark(self) -> list[int]:
        """Bytes by which QEMU finds the KASLR offset: of the build ID, or else of the release."""
        for name, sought in ((".notes", self._image.elf.build_id()), (".rodata", BANNER)):
            if sought and sought in (section := self._image.elf.section(name)).content:
                at = section.address + section.content.rindex(sought)
                at += len(BANNER) if sought == BANNER else 0
                return [at, *(int.from_bytes(section.read(a, 8), "little") for a in (at, at + 8))]
        raise ValueError("it has no banner")

    def _orc(self) -> Keys:
        names = ".orc_header", ".orc_unwind_ip", ".orc_unwind"
        header, ips, entries = map(self._image.elf.section, names)
        count, codes = len(ips.content) // 4, orc.rule_codes(header.content, self._image.version)
        if not count or not codes or len(entries.content) != count * orc.ENTRY_SIZE:
            return {}
        return {"unwind-table": [count, ips.address, entries.address], "rule-codes": _flat(codes)}

    def _frame_pointers(self) -> Keys:
        """With CONFIG_FRAME_POINTER, all functions have one but some that call nothing."""
        text = self._image.text
        functions = [f for f in self._image.functions if text.read(f.start, 1)]
        frameless = [
            (start, end, start)
            for start, end, name in functions
            if ".cold" not in name and SETS_FRAME_POINTER not in text.read(start, end - start)
        ]
        if 2 * len(frameless) >= len(functions):
            return {}
        return {"frame-pointers": [1], "frameless": _flat(frameless[:MAX_RANGES])}

    def _flushing(self) -> list[int]:
        """A clone, such as NAME.isra.0, has no type. Its arguments may lie anywhere."""
        functions = [f for f in self._functions(LINUX.flushing) if ".cold" not in f.name]
        # A morsel's functions take offsets, and not IOVAs.
        names = {f.name for f in functions if not f.name.startswith("morsel_")}
        parameters = parameters_of(self._find_type, names)
        knows_gather = "gather" in self._layouts
        rows = (
            flush_arguments.row_for(parameters.get(f.name, []), knows_gather=knows_gather)
            for f in functions
        )
        return _flat((f.start, *row) for f, row in zip(functions, rows, strict=True))

    def _flush_functions(self) -> Keys:
        return {
            "promising": self._ranges(FLUSH_OWNERS),
            "deferring": self._ranges(DEFERRING),
            "queuing": self._ranges(QUEUING),
            "tasks": self._ranges(TASKS),
            "flushing": self._flushing(),
            **self._rows("gather"),
            "alloc-iova": [self._addresses.get(LINUX.alloc_iova, 0)],
            "free-iova": [self._addresses.get(LINUX.free_iova, 0)],
            "task-exit": [self._addresses.get(LINUX.task_exit, 0)],
        }

    def _modules(self) -> Keys:
        head = self._addresses.get("modules")
        if not head or not self._layouts.keys() >= {"modules", "module-regions"}:
            return {}
        return {
            "modules": [head, *self._layouts["modules"]],
            **self._rows("module-regions", "module-symbols", "module-unwind-table"),
            "promising-names": FLUSH_OWNERS,
            "deferring-names": DEFERRING,
        }

    def _pages(self) -> Keys:
        variable = self._addresses.get("vmemmap_base")
        if variable is None or "vmemmap_populate" not in self._addresses:
            return {}
        base, page = 0 if variable else disassembly.FIXED_VMEMMAP, self._layouts.get("pages")
        return {"pages": [base, variable, *page]} if page else {}

    def _missing(self, needs: Iterable[dma_api.Need]) -> list[str]:
        names = dma_api.missing(needs, self._image.function_named, self._image.version)
        return [f"{name}()" for name in names]

    def _missing_structs(self, keys: Iterable[str]) -> list[str]:
        missing = (key for key in keys if key not in self._layouts)
        return [*dict.fromkeys("struct " + re.split(r"\W", ROWS[key])[0] for key in missing)]

    def _rows_for_page_frees(self) -> list[str]:
        has_batches = "free_unref_folios" in self._addresses
        return ["page-lru", "folio-batch"] if has_batches else ["page-lru"]

    def _mappings_need(self) -> list[str]:
        """What the tables cannot be compared with the core's calls without, and was not found."""
        functions = self._image.function_named
        keys = [*iommu_core.ESSENTIAL_ROWS, *self._rows_for_page_frees()]
        if dma_api.has_lto(functions):
            return ["calls of the IOMMU core (link-time optimisation may inline them)"]
        if "irq_remapping_activate" in functions:
            keys.append("irq-number")
        if "iommu_map_shared_table" in functions:
            if self._image.version < iommu_core.FIRST_WITH_MOUNTS:
                return ["current form of iommu_map_shared_table()"]
            keys.append("shared-table")
        return [*self._missing(iommu_core.ESSENTIAL), *self._missing_structs(keys)]

    def _mappings(self) -> Keys:
        if self._mappings_need() or not self._pages():
            return {}
        hooks = {
            function.start: (function.start, action)
            for name, action in iommu_core.FUNCTIONS.items()
            if (function := self._image.function_named.get(name))
        }
        frees = {
            function.start: (function.start, action)
            for name, (action, _) in dma_api.FUNCTIONS.items()
            if action in dma_api.FREES_PAGES and (function := self._image.function_named.get(name))
        }
        return {
            "core-functions": _flat(hooks.values()),
            "page-frees": _flat(frees.values()),
            **self._rows(*iommu_core.ESSENTIAL_ROWS, *iommu_core.OPTIONAL_ROWS),
            **self._rows("irq-number", *self._rows_for_page_frees()),
        }

    def _sanitizer_needs(self) -> list[str]:
        """The functions and structures that it cannot run without, and that were not found."""
        keys = *SANITIZER_ROWS, *self._rows_for_page_frees()
        return [*self._missing(dma_api.ESSENTIAL), *self._missing_structs(keys)]

    def _sanitizer(self) -> Keys:
        if self._sanitizer_needs() or dma_api.has_lto(self._image.function_named):
            return {}
        hooks = {
            function.start: (*function[:2], *dma_api.row_for(name, self._image.version))
            for name in dma_api.FUNCTIONS
            if (function := self._image.function_named.get(name))
        }
        return {
            "hooks": _flat(hooks.values()),
            "consuming": self._ranges([f"{name}*" for name in dma_api.CONSUMING]),
            **self._rows(*SANITIZER_ROWS, *self._rows_for_page_frees(), "slabs", "slab-cache"),
        }

    def lacks(self) -> list[str]:
        has_modules = "module_finalize" in self._addresses
        module_keys = {"module-symbols"}
        module_keys |= {"module-unwind-table"} if "unwind-table" in self.keys else set()
        has = {
            NO_NAMES: bool(self._image.functions),
            NO_UNWIND_DATA: "promising" in self.keys,
            "module list": self.keys.keys() >= module_keys or not has_modules,
            "page refcounts": "pages" in self.keys,
            **{f"{name}()": name in self._addresses for name in ESSENTIAL if self._image.functions},
            **{f"{name}()": False for name in tracers.missing(self._addresses)},
            **dict.fromkeys(self._mappings_need() if self._image.functions else [], False),
        }
        return [part for part, is_there in has.items() if not is_there]

    def dma_lacks(self) -> list[str]:
        """What only the DMA sanitizer needs. With NO_DMA_API, it cannot run at all."""
        if "hooks" not in self.keys:
            return [NO_DMA_API, *(self._sanitizer_needs() if self._image.functions else [])]
        slabs = [] if self.keys.keys() >= {"slabs", "slab-cache"} else [NO_SLABS]
        return [*self._missing(dma_api.WANTED), *slabs]
