# SPDX-License-Identifier: GPL-2.0-or-later
"""What every mutation operator works with: a source file, a place in it, and a change there."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from amdvi_lab.bench.mutants.c_source import Call, Function, Source, Span, Statement, path_to

# The statements that hold a place, each after the block that it stands in, from the outside in
Path = list[tuple[tuple[Statement, ...], Statement]]

FLUSH_OR_WAIT = re.compile(
    r"flush(?!ed)|iotlb_sync|sync_map|sync_shared|sync_unpin|domains_added|gather_add|gather_range"
    r"|queue_command|completion_wait|wait_on_sem"
)
# These are for a CPU's caches, bounce buffers, a work queue and a timer.
NOT_THE_IOMMUS = re.compile(
    r"clflush|flush_(tlb_mm|cpus|process|writes|incoherent)|arch_sync|swiotlb|iopf_queue|timer_setup"
)
# Statements that change a table
EDITS = re.compile(
    r"(?:^|[;{})]) ?(?:\*\w+|[\w>.-]+\[[^;=]*\]) [|&]?= |WRITE_ONCE|xchg|unmap(?!ped)"
    r"|read_and_clear|(?:set|clear|write|update)_dte|modify_irte|clear_allocated|tree_clear"
    r"|unmount|clear_(?:entries|contig)"
)
ASSIGNED = re.compile(r"(\w+)(?:(?:->|\.)\w+|\[[^]]*\])* [|&+-]?= |build_\w+\(&(\w+)")


@dataclass(frozen=True)
class Change:
    """What one mutant does at its site. With no arguments, it skips a call or negates an `if`."""

    operator: str
    arguments: tuple[tuple[Span, str], ...] = ()  # with what replaces each
    matters: str = "1"  # a condition in C: when this is false, the call would do the same
    copy: tuple[int, str] | None = None  # a place, and the statement that runs there instead


@dataclass(frozen=True)
class Site:
    function: Function
    span: Span  # a Call, or the condition of an `if`
    changes: Sequence[Change]


class File:
    def __init__(self, name: str, text: str, parameters: Mapping[str, Sequence[str]]) -> None:
        self.name, self.source, self.parameters = name, Source(text), parameters
        self.text = self.source.text

    def is_flush(self, call: Call) -> bool:
        """Whether it calls a flush or a wait, or is passed such a function."""
        if NOT_THE_IOMMUS.search(call.callee) or call.callee.startswith("build_"):
            return False
        passed = filter(self.parameters.__contains__, map(self.text, call.arguments))
        return any(map(FLUSH_OR_WAIT.search, (call.callee, *passed)))

    def has_flush(self, statement: Statement) -> bool:
        return any(map(self.is_flush, self.source.calls(statement)))

    def is_planted(self, statement: Statement) -> bool:
        return self.text(statement).startswith("if (planted(")

    def calls(self) -> Iterator[tuple[Function, Call, Path]]:
        """The calls outside planted bugs"""
        for function in self.source.functions():
            for call in self.source.calls(function.body):
                path = [*path_to(call, function.body)]
                if path and not any(self.is_planted(statement) for _, statement in path):
                    yield function, call, path

    def arguments(self, call: Call) -> dict[str, Span]:
        """The arguments, by the names of the callee's parameters"""
        return dict(zip(self.parameters.get(call.callee, ()), call.arguments, strict=False))

    def can_precede(self, block: Sequence[Statement], moved: Statement) -> Iterator[Statement]:
        """The statements that it can move above, the nearest first, up to a label or dependency"""
        needs = set(re.findall(r"\w+", re.sub(r"\w+ \|?= ", "", self.text(moved))))
        for before in reversed(block[: block.index(moved)]):
            if self.is_planted(before):
                continue
            assigned = {name for names in ASSIGNED.findall(self.text(before)) for name in names}
            if self.text(before).endswith(":") or needs & assigned:
                return
            yield before
