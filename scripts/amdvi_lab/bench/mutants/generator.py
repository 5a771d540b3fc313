# SPDX-License-Identifier: GPL-2.0-or-later
"""The rules that make mutants, and the rewriting that puts each behind a switch.

Text is only inserted, and never a line break, so every line keeps its number.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import filterfalse

from amdvi_lab.bench.mutants.c_source import Call, Function, Source, Span, Statement, path_to

# A site, where mutants are made, is a call of such a function or a call that is passed one.
FLUSH_OR_WAIT = re.compile(
    r"flush(?!ed)|iotlb_sync|sync_map|sync_shared|sync_unpin|domains_added|gather_add|gather_range"
    r"|queue_command|completion_wait|wait_on_sem"
)
# These are for a CPU's caches, bounce buffers, a work queue and a timer.
NOT_THE_IOMMUS = re.compile(
    r"clflush|flush_(tlb_mm|cpus|process|writes|incoherent)|arch_sync|swiotlb|iopf_queue|timer_setup"
)
# Only their arguments are mutated, since they send nothing.
BUILDS_A_COMMAND = re.compile(r"build_inv_(?!address)")
# Its command is a page response.
SENDS_NO_FLUSH = "__amd_iommu_complete_ppr"

# Statements that change a table. The operator "early" moves a flush before one.
EDITS = re.compile(
    r"(?:^|[;{})]) ?(?:\*\w+|[\w>.-]+\[[^;=]*\]) [|&]?= |WRITE_ONCE|xchg|unmap(?!ped)"
    r"|read_and_clear|(?:set|clear|write|update)_dte|modify_irte|clear_allocated|tree_clear"
    r"|unmount|clear_(?:entries|contig)"
)
RELEASES = re.compile(r"free|unpin|put_pages|destroy|finish")
# Statements that are ignored when deciding whether a block has nothing but the flush
INCIDENTAL = re.compile(r"\w*spin_(?:un)?lock|iommu_mark_|(?:unsigned|struct) |if \(ret\) goto ")
ASSIGNED = re.compile(r"(\w+)(?:(?:->|\.)\w+|\[[^]]*\])* [|&+-]?= |build_\w+\(&(\w+)")

IDENTIFIERS = {
    "domid": ("wrong-domain", "({}) + 1"),
    "dom_id": ("wrong-domain", "({}) + 1"),
    "devid": ("wrong-device", "MUTANT_OTHER_DEVICE({})"),
    "pasid": ("wrong-pasid", "({}) ^ 1"),
}
GN_FLAG = "CMD_INV_IOMMU_PAGES_GN_MASK"
HEADER = "#include <linux/iommu-mutants.h>\n#line 1\n"


@dataclass(frozen=True)
class Mutant:
    number: int  # for the kernel's switch, from 1
    name: str  # FUNCTION/CALLEE/OPERATOR, which does not change when lines move
    file: str
    line: int
    function: str
    operator: str


@dataclass(frozen=True)
class _Change:
    """What one mutant does at its site."""

    operator: str
    arguments: tuple[tuple[Span, str], ...] = ()  # with what replaces each; if none, it is skipped
    matters: str = "1"  # a condition in C: when this is false, the call would do the same
    copy: tuple[int, str] | None = None  # a place, and the statement that runs there instead


class _File:
    def __init__(self, text: str, parameters: Mapping[str, Sequence[str]]) -> None:
        self.source = Source(text)
        self._parameters = parameters

    def _flushes(self, call: Call) -> bool:
        if NOT_THE_IOMMUS.search(call.callee) or call.callee.startswith("build_"):
            return False
        handed = filter(self._parameters.__contains__, map(self.source.text, call.arguments))
        return any(map(FLUSH_OR_WAIT.search, (call.callee, *handed)))

    def _is_planted(self, statement: Statement) -> bool:
        return self.source.text(statement).startswith("if (planted(")

    def sites(self) -> Iterator[tuple[Function, Call, list[_Change]]]:
        for function in self.source.functions():
            if function.name == SENDS_NO_FLUSH:
                continue
            for call in self.source.calls(function.body):
                flushes = self._flushes(call)
                if not flushes and not BUILDS_A_COMMAND.match(call.callee):
                    continue
                path = [*path_to(call, function.body)]
                if any(self._is_planted(statement) for _, statement in path):
                    continue
                whole = [_Change("remove"), *self._moves(path)] if flushes else []
                yield function, call, [*whole, *self._changes_of_arguments(call)]

    def _changes_of_arguments(self, call: Call) -> Iterator[_Change]:
        """Mutations of the call's arguments, whose meaning it takes from the parameters' names."""
        spans = dict(zip(self._parameters.get(call.callee, ()), call.arguments, strict=False))
        given = {name: self.source.text(span) for name, span in spans.items()}
        start = next((name for name in ("address", "iova", "start") if name in given), None)
        gather = next((name for name in given if name.endswith("gather")), None)
        length = next((name for name in ("size", "len") if name in given), None)

        if start and length:
            first, size = f"({given[start]})", f"({given[length]})"
            yield _Change("narrow", ((spans[length], "PAGE_SIZE"),), f"{size} > PAGE_SIZE")
            # No range lies behind that of everything.
            if given[start] != "0":
                behind = ((spans[start], f"{first} + {size}"),)
                yield _Change("wrong-address", behind, f"MUTANT_IS_PARTIAL({size})")
        elif start and "last" in given:
            first, last = f"({given[start]})", f"({given['last']})"
            narrow = ((spans["last"], f"{first} + PAGE_SIZE - 1"),)
            yield _Change("narrow", narrow, f"{last} - {first} >= PAGE_SIZE")
            if given[start] != "0":
                behind_it = (spans[start], f"{last} + 1"), (spans["last"], f"2 * {last} - {first}")
                yield _Change("wrong-address", behind_it, f"MUTANT_IS_PARTIAL({last} - {first})")
        elif start and "end" in given:
            first, end = f"({given[start]})", f"({given['end']})"
            narrow = ((spans["end"], f"{first} + PAGE_SIZE"),)
            yield _Change("narrow", narrow, f"{end} - {first} > PAGE_SIZE")
            behind_it = (spans[start], end), (spans["end"], f"2 * {end} - {first}")
            yield _Change("wrong-address", behind_it)
        elif gather:
            size = f"MUTANT_GATHERED({given[gather]})"
            narrow = ((spans[gather], f"MUTANT_NARROW({given[gather]})"),)
            yield _Change("narrow", narrow, f"{size} > PAGE_SIZE")
            behind = ((spans[gather], f"MUTANT_SHIFT({given[gather]})"),)
            yield _Change("wrong-address", behind, size)

        for name in filter(given.__contains__, IDENTIFIERS):
            operator, wrong = IDENTIFIERS[name]
            # A command carries a PASID only with GN.
            has_gn = f"({given['flags']}) & {GN_FLAG}" if "flags" in given else given.get("gn", "1")
            matters = has_gn if name == "pasid" else "1"
            if matters != "false":
                yield _Change(operator, ((spans[name], wrong.format(given[name])),), matters)

    def _moves(self, path: list[tuple[tuple[Statement, ...], Statement]]) -> Iterator[_Change]:
        """Moves the call earlier or later, with any condition or loop that encloses only it."""
        text = self.source.text
        block, moved = path.pop()
        while path and all(s is moved or INCIDENTAL.match(text(s)) for s in block):
            block, moved = path.pop()
        if text(moved).startswith("return"):
            return
        index = block.index(moved)

        needs = set(re.findall(r"\w+", re.sub(r"\w+ \|?= ", "", text(moved))))
        for before in filterfalse(self._is_planted, reversed(block[:index])):
            assigned = {name for names in ASSIGNED.findall(text(before)) for name in names}
            if text(before).endswith(":") or needs & assigned:
                break
            if EDITS.search(text(before)) or any(map(self._flushes, self.source.calls(before))):
                yield _Change("early", copy=(before.start, text(moved)))
                break

        for after in block[index + 1 :]:
            if text(after).endswith(":") or text(after).startswith("return"):
                break
            if RELEASES.search(text(after)):
                yield _Change("late", copy=(after.end, text(moved)))
                break


def _insertions(call: Call, changes: Mapping[int, _Change]) -> Iterator[tuple[int, str]]:
    """`changes` are by their mutants' numbers."""
    skips = [f"mutant_meet({number}, 1)" for number, c in changes.items() if not c.arguments]
    if skips:
        yield call.start, f"MUTANT_SKIP({' | '.join(skips)}, "
    for number, change in changes.items():
        for span, wrong in change.arguments:
            yield span.start, f"(mutant_meet({number}, {change.matters}) ? {wrong} : "
            yield span.end, ")"
    if skips:
        yield call.end, ")"


def _copies(changes: Mapping[int, _Change]) -> Iterator[tuple[int, str]]:
    for number, change in changes.items():
        if change.copy:
            place, statement = change.copy
            yield place, f" if (mutant_is({number})) {{ {statement} }} "


def generate(
    files: Mapping[str, str], headers: Sequence[str] = ()
) -> tuple[list[Mutant], dict[str, str]]:
    """Returns the mutants of those files, and the text of each that has any."""
    parameters: dict[str, list[str]] = {}
    for text in (*headers, *files.values()):
        parameters |= Source(text).parameters()

    mutants: list[Mutant] = []
    rewritten = {}
    seen = Counter[str]()
    for name, text in files.items():
        file, insertions = _File(text, parameters), list[tuple[int, str]]()
        for function, call, changes in file.sites():
            seen[site := f"{function.name}/{call.callee}"] += 1
            site += f".{seen[site]}" if seen[site] > 1 else ""
            numbered = dict(enumerate(changes, len(mutants) + 1))
            place = name, file.source.line_of(call), function.name
            for number, change in numbered.items():
                mutants.append(Mutant(number, f"{site}/{change.operator}", *place, change.operator))
            # A whole statement goes before whatever else is inserted at its place.
            insertions = [*_copies(numbered), *insertions, *_insertions(call, numbered)]
        for at, inserted in sorted(insertions, key=lambda insertion: insertion[0])[::-1]:
            text = text[:at] + inserted + text[at:]
        if insertions:
            rewritten[name] = HEADER + text
    return mutants, rewritten
