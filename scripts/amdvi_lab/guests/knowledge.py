# SPDX-License-Identifier: GPL-2.0-or-later
"""A guest's description and symbols. Making them takes seconds, so they are kept in the cache."""

import json
import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from amdvi_lab.build.recipe import derived, identity
from amdvi_lab.errors import UsageError
from amdvi_lab.guests.symbols import Symbols, files_in, is_elf, is_module

NO_NAMES, NO_UNWIND_DATA = "names", "unwind data"
# Only --check-dma misses these.
NO_DMA_API, NO_SLABS = "DMA API", "slab sizes"


@dataclass(frozen=True)
class Knowledge:
    symbols: Symbols = field(default_factory=Symbols)
    description: Path | None = None  # the file that QEMU reads
    # Short phrases for what could not be found: what every check needs, and what only the DMA
    # sanitizer needs. Each fits into "found no ... in the guest".
    lacks: Sequence[str] = (NO_NAMES, NO_UNWIND_DATA)
    dma_lacks: Sequence[str] = ()

    @property
    def has_dma_api(self) -> bool:
        return bool(self.description) and NO_DMA_API not in self.dma_lacks


def check_symbols(path: Path) -> None:
    if not os.access(path, os.R_OK):
        raise UsageError(f"--symbols: cannot read {path}")
    if not path.is_dir() and not (path.is_file() and is_elf(path)):
        raise UsageError(f"--symbols: {path} is no folder, vmlinux, or uncompressed module")


def _build_id(path: Path) -> bytes | None:
    from amdvi_lab.guests.elf import UNREADABLE, Elf

    with suppress(*UNREADABLE), path.open("rb") as stream:
        return Elf(stream).build_id()
    return None


def _debug_file(build_id: bytes, named: Sequence[Path], others: Sequence[Path]) -> Path | None:
    """One that the user named must fit. Where either has no build ID, we assume that it does."""
    for path in named:
        if (own := _build_id(path)) is None:
            raise UsageError(f"--symbols: {path} is damaged")
        if build_id and own and own != build_id:
            raise UsageError(f"--symbols: {path} is of another build than the kernel that boots")
    fitting = (path for path in others if _build_id(path) == build_id)
    return named[0] if named else next(fitting, None)


def _describe(
    boots: Path, named: Sequence[Path], others: Sequence[Path], tree: Path | None, output: Path
) -> None:
    from amdvi_lab.guests import layouts
    from amdvi_lab.guests.description import Description
    from amdvi_lab.guests.elf import UNREADABLE, Elf, Function
    from amdvi_lab.guests.kallsyms import xens_functions
    from amdvi_lab.guests.linux_image import LinuxImage, is_linux, symbols_of

    functions: list[Function] = []
    dma_lacks = [NO_DMA_API]
    debug_file = named[0] if named else None
    lacks = [NO_UNWIND_DATA] if named else [NO_NAMES, NO_UNWIND_DATA]
    with ExitStack() as files, suppress(*UNREADABLE):
        image = Elf(files.enter_context(boots.open("rb")))
        debug_file = _debug_file(image.build_id(), named, others)
        debug = Elf(files.enter_context(debug_file.open("rb"))) if debug_file else None
        if is_linux(image):
            linux = LinuxImage(image, symbols_of(image, debug))
            types = layouts.types_of_kernel(image, debug_file)
            description = Description(linux, layouts.of_kernel(types, debug_file, tree), types)
            (output / "description").write_text(str(description))
            lacks, dma_lacks = description.lacks(), description.dma_lacks()
            functions = linux.functions
        elif (debug and debug.section(".symtab").content) or (functions := xens_functions(image)):
            lacks = [NO_UNWIND_DATA]
    rows = (f"{start:x} {end:x} {name}\n" for start, end, name in functions if name.isprintable())
    (output / "names").write_text("".join(rows), "ascii", "replace")
    debug_path = debug_file and str(debug_file.resolve())
    summary = {"debug": debug_path, "lacks": lacks, "dma_lacks": dma_lacks}
    (output / "summary").write_text(json.dumps(summary))


def learn(
    boots: Path | None,
    own_symbols: Path | None,
    given: Sequence[Path],
    folders: Sequence[Path],
    tree: Path | None = None,
) -> Knowledge:
    """`given` are the user's symbols, `folders` have more modules, and `tree` is its build tree."""
    named = [path for path in given if not path.is_dir() and not is_module(path)]
    modules = [*(path for path in given if path not in named), *folders]
    if not boots:
        return Knowledge(Symbols(named[0]), lacks=[NO_UNWIND_DATA]) if named else Knowledge()

    below = (file for path in given if path.is_dir() for file in files_in(path))
    others = [file for file in below if file.name.startswith(("vmlinux", "xen-syms"))]
    others += [own_symbols] if own_symbols and own_symbols.is_file() else []
    sources = b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))
    inputs = sources + identity([boots, *named]) + identity(others)
    result = derived("knowledge", inputs, partial(_describe, boots, named, others, tree))

    summary = json.loads((result / "summary").read_text())
    description = next(result.glob("description"), None)
    debug_file = Path(summary["debug"]) if summary["debug"] else None
    symbols = Symbols(debug_file, result / "names", modules)
    return Knowledge(symbols, description, summary["lacks"], summary["dma_lacks"])
