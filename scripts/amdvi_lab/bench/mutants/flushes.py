# SPDX-License-Identifier: GPL-2.0-or-later
"""Mutants of a flush or a wait: it is removed or moved, or gets a wrong range or ID."""

import re
from collections.abc import Iterator

from amdvi_lab.bench.mutants.c_source import Call
from amdvi_lab.bench.mutants.sites import EDITS, Change, File, Path, Site

# Only their arguments are mutated, since they send nothing.
BUILDS_A_COMMAND = re.compile(r"build_inv_(?!address)")
# Its command is a page response.
SENDS_NO_FLUSH = "__amd_iommu_complete_ppr"

RELEASES = re.compile(r"free|unpin|put_pages|destroy|finish")
# Statements that are ignored when deciding whether a block has nothing but the flush
INCIDENTAL = re.compile(r"\w*spin_(?:un)?lock|iommu_mark_|(?:unsigned|struct) |if \(ret\) goto ")

IDENTIFIERS = {
    "domid": ("wrong-domain", "({}) + 1"),
    "dom_id": ("wrong-domain", "({}) + 1"),
    "devid": ("wrong-device", "MUTANT_OTHER_DEVICE({})"),
    "pasid": ("wrong-pasid", "({}) ^ 1"),
}
GN_FLAG = "CMD_INV_IOMMU_PAGES_GN_MASK"


def _wrong_ranges(file: File, call: Call) -> Iterator[Change]:
    spans = file.arguments(call)
    given = {name: file.text(span) for name, span in spans.items()}
    start = next((name for name in ("address", "iova", "start") if name in given), None)
    gather = next((name for name in given if name.endswith("gather")), None)
    length = next((name for name in ("size", "len") if name in given), None)

    if start and length:
        first, size = f"({given[start]})", f"({given[length]})"
        yield Change("narrow", ((spans[length], "PAGE_SIZE"),), f"{size} > PAGE_SIZE")
        # No range lies behind that of everything.
        if given[start] != "0":
            behind = ((spans[start], f"{first} + {size}"),)
            yield Change("wrong-address", behind, f"MUTANT_IS_PARTIAL({size})")
    elif start and "last" in given:
        first, last = f"({given[start]})", f"({given['last']})"
        narrow = ((spans["last"], f"{first} + PAGE_SIZE - 1"),)
        yield Change("narrow", narrow, f"{last} - {first} >= PAGE_SIZE")
        if given[start] != "0":
            behind_it = (spans[start], f"{last} + 1"), (spans["last"], f"2 * {last} - {first}")
            yield Change("wrong-address", behind_it, f"MUTANT_IS_PARTIAL({last} - {first})")
    elif start and "end" in given:
        first, end = f"({given[start]})", f"({given['end']})"
        narrow = ((spans["end"], f"{first} + PAGE_SIZE"),)
        yield Change("narrow", narrow, f"{end} - {first} > PAGE_SIZE")
        behind_it = (spans[start], end), (spans["end"], f"2 * {end} - {first}")
        yield Change("wrong-address", behind_it)
    elif gather:
        size = f"MUTANT_GATHERED({given[gather]})"
        narrow = ((spans[gather], f"MUTANT_NARROW({given[gather]})"),)
        yield Change("narrow", narrow, f"{size} > PAGE_SIZE")
        behind = ((spans[gather], f"MUTANT_SHIFT({given[gather]})"),)
        yield Change("wrong-address", behind, size)


def _wrong_identifiers(file: File, call: Call) -> Iterator[Change]:
    spans = file.arguments(call)
    given = {name: file.text(span) for name, span in spans.items()}
    for name in filter(given.__contains__, IDENTIFIERS):
        operator, wrong = IDENTIFIERS[name]
        # A command carries a PASID only with GN.
        has_gn = f"({given['flags']}) & {GN_FLAG}" if "flags" in given else given.get("gn", "1")
        matters = has_gn if name == "pasid" else "1"
        if matters != "false":
            yield Change(operator, ((spans[name], wrong.format(given[name])),), matters)


def _moves(file: File, path: Path) -> Iterator[Change]:
    """Moves the call before an edit, or after a release, with any `if` or loop around only it."""
    block, moved = path.pop()
    while path and all(s is moved or INCIDENTAL.match(file.text(s)) for s in block):
        block, moved = path.pop()
    if file.text(moved).startswith("return"):
        return

    for before in file.can_precede(block, moved):
        if EDITS.search(file.text(before)) or file.has_flush(before):
            yield Change("early", copy=(before.start, file.text(moved)))
            break

    for after in block[block.index(moved) + 1 :]:
        if file.text(after).endswith(":") or file.text(after).startswith("return"):
            break
        if RELEASES.search(file.text(after)):
            yield Change("late", copy=(after.end, file.text(moved)))
            break


def sites(file: File) -> Iterator[Site]:
    for function, call, path in file.calls():
        is_flush = file.is_flush(call)
        if function.name != SENDS_NO_FLUSH and (is_flush or BUILDS_A_COMMAND.match(call.callee)):
            changes = [Change("remove"), *_moves(file, path)] if is_flush else []
            changes += *_wrong_ranges(file, call), *_wrong_identifiers(file, call)
            yield Site(function, call, changes)
