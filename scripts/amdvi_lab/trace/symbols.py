# SPDX-License-Identifier: GPL-2.0-or-later
"""From the guest kernel's addresses to functions, files and lines."""

import re
import shutil
import subprocess
from collections.abc import Collection
from itertools import groupby
from pathlib import Path

from amdvi_lab.trace.file import PLAIN_TEXT, TraceError
from amdvi_lab.trace.records import Frame, Stack

PLACE = re.compile(r"(.*):(\d+)")
# Every stack passes through here, which shows where the tree's own paths begin.
IOMMU_DRIVERS = "drivers/iommu/"
MARKER_FILES = ("iommu/amd/markers.c", "linux/iommu-markers.h")


def is_elf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def _frame(address: int, function: str, place: str, root: str) -> Frame:
    if not PLAIN_TEXT.fullmatch(function):
        return Frame(address)
    match = PLACE.match(place)
    if not match or not PLAIN_TEXT.fullmatch(file := match[1].removeprefix(root)):
        return Frame(address, function)
    # Generated files lie in the build folder, which the compiler calls ".".
    return Frame(
        address, function, f"/{file}".rpartition("/./")[2].removeprefix("/"), int(match[2])
    )


def look_up(vmlinux: Path, addresses: Collection[int]) -> dict[int, Stack]:
    """An address gives a frame for each function that was inlined there, too."""
    if not is_elf(vmlinux):
        raise TraceError(f"{vmlinux} is not a vmlinux")
    if not shutil.which("addr2line"):
        raise TraceError("this host lacks addr2line (Debian: binutils)")
    output = subprocess.run(
        ["addr2line", "--addresses", "--functions", "--inlines", "--exe", vmlinux],
        input="\n".join(map(hex, addresses)),
        capture_output=True,
        text=True,
        errors="replace",
    ).stdout
    root = re.search(rf"(?m)^(.*/){IOMMU_DRIVERS}", output)

    found: dict[int, Stack] = {address: (Frame(address),) for address in addresses}
    for text, rest in re.findall(r"(?m)^(0x\w+)\n((?:(?!0x).*\n)*)", output):
        address, lines = int(text, 16), rest.splitlines()
        pairs = zip(lines[::2], lines[1::2], strict=False)
        found[address] = tuple(_frame(address, *pair, root[1] if root else "") for pair in pairs)
    return found


def tidy(stack: Stack) -> Stack:
    """Without the code that sent a marker, or a function's second frame for its own cold part."""
    sending = [n for n, frame in enumerate(stack) if frame.file.endswith(MARKER_FILES)]
    frames = stack[sending[-1] + 1 :] if sending else stack
    return tuple(next(same) for _, same in groupby(frames, lambda f: (f.address, f.function)))


def caller(stack: Stack) -> str:
    """Who called the IOMMU driver and, if that is the IOMMU or DMA layer, who called that."""

    def first_outside(*folders: str) -> str:
        skipped = (*folders, "include/", "arch/")
        return next((f.function for f in stack if f.file and not f.file.startswith(skipped)), "")

    names = first_outside(f"{IOMMU_DRIVERS}amd/"), first_outside(IOMMU_DRIVERS, "kernel/dma/")
    return " < ".join(dict.fromkeys(filter(None, names))) or (str(stack[0]) if stack else "")
