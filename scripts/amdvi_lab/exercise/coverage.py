# SPDX-License-Identifier: GPL-2.0-or-later
"""Line coverage of drivers/iommu, from the addresses that ran and the kernel's DWARF.

hw/dma-check/qemu/coverage.c writes the addresses. A line counts if the compiler made an
instruction for it, and is covered if one of those ran. There are no counts but 0 and 1.
"""

import subprocess
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from os.path import normpath
from pathlib import Path
from typing import Any

import numpy as np
from elftools.elf.elffile import ELFFile

from amdvi_lab import host
from amdvi_lab.errors import LabError, UsageError
from amdvi_lab.guests.elf import UNREADABLE
from amdvi_lab.text.messages import indented_tail

FOLDER = "drivers/iommu/"
TEXT_START = 0xFFFFFFFF80000000
# By source file and line: the ranges of addresses that the line was compiled to
Lines = dict[Path, dict[int, list[range]]]
# By source file and line: whether it ran
Covered = dict[Path, dict[int, bool]]


def _files_of(program: Any, build: Path) -> list[Path]:
    """By their numbers in that line program. Before DWARF 5, both lists leave out item 0."""
    padding = [] if program["version"] >= 5 else [b""]
    folders = [*padding, *program["include_directory"]]
    names = ((folders[entry.dir_index], entry.name) for entry in program["file_entry"])
    paths = (build / folder.decode() / name.decode() for folder, name in names)
    return [*(build for _ in padding), *(Path(normpath(path)) for path in paths)]


def _rows(vmlinux: Path) -> Iterator[tuple[Path, int, range]]:
    with vmlinux.open("rb") as stream:
        dwarf = ELFFile(stream).get_dwarf_info(relocate_dwarf_sections=False)
        for unit in dwarf.iter_CUs():
            attributes = unit.get_top_DIE().attributes
            is_wanted = FOLDER in attributes["DW_AT_name"].value.decode()
            if not (program := dwarf.line_program_for_CU(unit) if is_wanted else None):
                continue
            files = _files_of(program, Path(attributes["DW_AT_comp_dir"].value.decode()))
            states = (entry.state for entry in program.get_entries() if entry.state)
            for row, following in pairwise(states):
                # Code that the linker has discarded has no address.
                if not row.end_sequence and TEXT_START <= row.address < following.address:
                    yield files[row.file], row.line, range(row.address, following.address)


def lines_of(vmlinux: Path | None) -> Lines:
    lines: Lines = defaultdict(lambda: defaultdict(list))
    try:
        for file, line, addresses in _rows(vmlinux) if vmlinux else ():
            if line and FOLDER in str(file):
                lines[file][line].append(addresses)
    except UNREADABLE as error:
        raise UsageError(f"--coverage: cannot read the DWARF of {vmlinux}: {error}") from None
    if not lines:
        raise UsageError(
            f"--coverage needs debug information for {FOLDER}: build the kernel with"
            " CONFIG_DEBUG_INFO, or add --symbols with its vmlinux or debian:debug"
        )
    return lines


def covered(lines: Lines, addresses: Path) -> Covered:
    """`addresses` is the file that QEMU wrote."""
    end = max(part.stop for file in lines.values() for parts in file.values() for part in parts)
    packed = np.fromfile(addresses, np.uint8, (end - TEXT_START) // 8 + 1)
    ran = np.unpackbits(packed, bitorder="little")

    def has_run(part: range) -> bool:
        return bool(ran[part.start - TEXT_START : part.stop - TEXT_START].any())

    return {
        file: {line: any(map(has_run, parts)) for line, parts in sorted(own.items())}
        for file, own in sorted(lines.items())
    }


def _lcov(coverage: Covered) -> Iterator[str]:
    for file, lines in coverage.items():
        yield f"SF:{file}"
        yield from (f"DA:{line},{has_run:d}" for line, has_run in lines.items())
        yield from (f"LF:{len(lines)}", f"LH:{sum(lines.values())}", "end_of_record")


def write(coverage: Covered, folder: Path) -> None:
    """Writes lcov.info and index.html. The pages show the source if it is where it was built."""
    (folder / "lcov.info").write_text("".join(f"{line}\n" for line in _lcov(coverage)))
    options = ["--quiet", "--no-function-coverage", "--title=amdvi-lab exercise"]
    options += [] if all(map(Path.is_file, coverage)) else ["--no-source"]
    result = subprocess.run(
        [host.program("genhtml"), *options, "lcov.info"], cwd=folder, capture_output=True, text=True
    )
    if result.returncode:
        raise LabError("genhtml could not write the pages", indented_tail(result.stderr, 5))


def summary(coverage: Covered) -> str:
    def share(folder: str) -> str:
        own = [
            ran for file, lines in coverage.items() if folder in str(file) for ran in lines.values()
        ]
        return f"{sum(own)} of {len(own)} lines in {folder}"

    return f"{share(FOLDER)}, and {share(f'{FOLDER}amd/')}"
