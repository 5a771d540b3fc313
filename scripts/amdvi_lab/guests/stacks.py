# SPDX-License-Identifier: GPL-2.0-or-later
"""A guest's stacks, and which of their frames matter."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import groupby

from amdvi_lab.guests.kinds import KINDS, LINUX, GuestKind, Layer

# To find the top of the tree from a stack that does not pass through the IOMMU's driver
COMMON_FOLDERS = "arch/x86/entry/", "arch/x86/include/asm/", "drivers/base/", "include/linux/"


@dataclass(frozen=True)
class Frame:
    """A call on the guest kernel's stack. Without symbols, it has only its address."""

    address: int
    function: str = ""
    file: str = ""
    line: int = 0
    module: str = ""

    def __str__(self) -> str:
        module = f" [{self.module}]" if self.module else ""
        place = f" {self.file}:{self.line}" if self.file else module
        return f"{self.function or hex(self.address)}{place}"


Stack = tuple[Frame, ...]  # the innermost first


def top_of_tree(places: str) -> str:
    """The folder in which a guest was built, from lines that each start with a source's path."""
    drivers = [folder for kind in KINDS for folder in kind.driver.folders]
    for folders in (drivers, COMMON_FOLDERS):
        if found := re.search(rf"(?m)^(.*/)(?:{'|'.join(map(re.escape, folders))})", places):
            return found[1]
    return ""


def kind_of(stack: Stack) -> GuestKind:
    own = (kind for kind in KINDS if any(f.file.startswith(kind.driver.folders) for f in stack))
    return next(own, LINUX)


@lru_cache(maxsize=4096)
def _matches(function: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(function, pattern) for pattern in patterns)


def is_named(frame: Frame, patterns: tuple[str, ...]) -> bool:
    return _matches(frame.function, patterns)


def is_in(frame: Frame, *layers: Layer) -> bool:
    if frame.file:
        return any(frame.file.startswith(layer.folders) for layer in layers)
    return any(is_named(frame, layer.functions) for layer in layers)


def tidy(stack: Stack) -> Stack:
    """Without the code that sent a marker, or a function's second frame for its own cold part."""
    markers = kind_of(stack).markers
    sending = [
        n
        for n, frame in enumerate(stack)
        if frame.file.endswith(markers.folders)
        or (not frame.file and is_named(frame, markers.functions))
    ]
    frames = stack[sending[-1] + 1 :] if sending else stack
    return tuple(next(same) for _, same in groupby(frames, lambda f: (f.address, f.function)))


def without_interrupted(stack: Stack) -> Stack:
    """Up to the entry of any interrupt."""
    interrupts = kind_of(stack).interrupts.functions
    entries = (n + 1 for n, frame in enumerate(stack) if is_named(frame, interrupts))
    return stack[: next(entries, None)]


def functions_in_turn(trail: Stack) -> tuple[str, ...]:
    """The functions of addresses that ran in this order: each once, before those inlined in it."""
    helpers = kind_of(trail).helpers
    places = (reversed([*frames]) for _, frames in groupby(trail, lambda frame: frame.address))
    own = (f.function for frames in places for f in frames if not is_in(f, helpers))
    return tuple(dict.fromkeys(filter(None, own)))


def _first_outside(stack: Stack, *layers: Layer) -> str:
    if any(frame.file for frame in stack[:1]):
        folders = tuple(folder for layer in layers for folder in layer.folders)
        outside = (f for f in stack if (f.file or f.module) and not f.file.startswith(folders))
        return next((frame.function for frame in outside), "")

    # Many of a layer's static functions have names that say nothing, but they lie between
    # others that do. So it ends with the last name that is known, unless that is far away.
    start = 0
    for n, frame in enumerate(stack):
        if frame.module or n > start + 2:
            break
        if any(is_named(frame, layer.functions) for layer in layers):
            start = n + 1
    return next((frame.function for frame in stack[start:] if frame.function), "")


def caller(stack: Stack) -> str:
    """Who called the IOMMU driver and, if that is the IOMMU or DMA layer, who called that."""
    kind = kind_of(stack)
    names = (
        _first_outside(stack, kind.helpers, kind.driver),
        _first_outside(stack, kind.helpers, kind.driver, kind.dma_layers),
    )
    return " < ".join(dict.fromkeys(filter(None, names))) or (str(stack[0]) if stack else "")
