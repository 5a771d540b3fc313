# SPDX-License-Identifier: GPL-2.0-or-later
"""Follows a flush from its store towards its command, to find where it went wrong.

The checker lists the flush functions that were called between the store and the trigger, with their
arguments: see hw/dma-check/invalidation/flush-calls.c. We arrange those calls as trees. A function
that was inlined is not in the list, so the answer may be a neighbour of the function at fault.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from amdvi_lab.guests.entries import entries_of, sender_of
from amdvi_lab.guests.kinds import LINUX
from amdvi_lab.guests.stacks import Frame, Stack, is_in, is_named
from amdvi_lab.trace.facts import WHY_NOT_COMPLETED
from amdvi_lab.trace.records import Finding, FlushCall


class Lost(NamedTuple):
    suspects: tuple[Frame, ...]  # one or two, the likelier first
    how: str = ""


@dataclass(eq=False)
class _Node:
    call: FlushCall
    parent: "_Node | None"
    children: list["_Node"] = field(default_factory=list)

    def walk(self) -> Iterator["_Node"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def ancestry(self) -> Iterator["_Node"]:
        yield self
        yield from self.parent.ancestry() if self.parent else ()

    @property
    def commands(self) -> int:
        return sum(node.call.has_queued for node in self.walk())

    @property
    def callers(self) -> Stack:
        """Those that made this call, the innermost first"""
        if self.parent and self.parent.call.sp == self.call.sp:
            return (self.parent.call.function,)
        own = (frame for frame in self.call.caller if not is_in(frame, LINUX.helpers))
        return tuple(own) or self.call.caller

    @property
    def is_of_wait(self) -> bool:
        return any(node.is_named(LINUX.waiting) for node in self.ancestry())

    @property
    def sends_one_command(self) -> bool:
        """Whether it only builds a command that its caller has chosen"""
        own = self.call.function.function
        return self.commands == 1 and all(
            child.is_named(LINUX.sending) and sender_of(child.callers).function == own
            for child in self.children
        )

    def lost(self, how: str) -> Lost:
        return Lost((self.call.function,), f"{self.call.function.function} {how}")

    def is_named(self, patterns: tuple[str, ...]) -> bool:
        return is_named(self.call.function, patterns)

    def contains(self, call: FlushCall) -> bool:
        """Whether this call had not yet returned when that one was made"""
        if call.sp != self.call.sp:
            return call.sp < self.call.sp
        # A tail call has its parent's stack and return address, and so has a loop's next turn.
        chain = [node.call.function for node in self.ancestry() if node.call.sp == call.sp]
        return call.caller == self.call.caller and call.function not in chain


def _trees(calls: Sequence[FlushCall]) -> list[_Node]:
    roots: list[_Node] = []
    last: _Node | None = None
    for call in calls:
        running = last.ancestry() if last else ()
        parent = next((node for node in running if node.contains(call)), None)
        last = _Node(call, parent)
        (parent.children if parent else roots).append(last)
    return roots


def _calls_for_the_store(finding: Finding, store: Stack) -> list[_Node]:
    """The calls in trees that got the store's range or ID, or were called from its stack"""
    callers = {frame.function for frame in store if frame.function}

    def is_meant(root: _Node) -> bool:
        if root.is_named(LINUX.flushing_for_maps) and "absent entry" not in finding.title:
            return False
        has_store = any(node.call.is_right for node in root.walk())
        return has_store or any(frame.function in callers for frame in root.callers)

    nodes = (node for root in _trees(finding.calls) if is_meant(root) for node in root.walk())
    return [node for node in nodes if node.children or not node.is_named(LINUX.seldom_flushing)]


def _sources_of_argument(node: _Node, store: Stack) -> tuple[Frame, ...]:
    driver = entries_of(store).driver
    # A gather is filled in by the driver's function that made the store.
    if node.call.wrong_kind == "gather" and not node.parent and driver is not None:
        return store[driver], node.callers[0]
    # A function that is given a device may have to flush for its aliases too.
    if node.call.wrong_kind == "device" and not node.sends_one_command:
        return node.call.function, node.callers[0]
    return node.callers[:2]


def _wrong_argument(nodes: Sequence[_Node], store: Stack) -> Lost | None:
    """The first call with the wrong range or ID, unless that function also got the right ones"""
    had_right = {node.call.function for node in nodes if node.call.is_right}
    for node in nodes:
        if node.call.wrong and node.call.function not in had_right:
            callee, caller = node.call.function.function, node.callers[0].function
            how = f"{callee} was given {node.call.wrong}" + f" by {caller}" * bool(caller)
            return Lost(_sources_of_argument(node, store), how)
    return None


def _dead_end(nodes: Sequence[_Node], finding: Finding) -> Lost | None:
    """The first function that should have led to a command, and called nothing"""
    # The list is cut short, so the last call of a full one may have led further.
    cut_short = finding.calls[FlushCall.MAX_LISTED - 1 :]
    for node in nodes:
        is_end = not node.children and not node.commands and node.call not in cut_short
        if is_end and not node.is_of_wait:
            return node.lost("sent no command")
    return None


def _last_with_the_store(nodes: Sequence[_Node]) -> Lost | None:
    """The innermost function that got the right arguments, and chose which commands to send"""
    right = [node for node in nodes if node.call.is_right and not node.sends_one_command]
    if not right:
        return None
    last = max(right, key=lambda node: len([*node.ancestry()]))
    return last.lost("had the right arguments, but sent no such command")


def _missing_wait(nodes: list[_Node]) -> Lost | None:
    """Blames the outermost flush function, since one wait serves many commands."""
    sent = [n for n, node in enumerate(nodes) if node.call.has_queued and not node.is_of_wait]
    waits = [node for node in nodes[max(sent, default=0) :] if node.is_named(LINUX.waiting)]
    # A function that only polls is not at fault if no wait was sent.
    for node in reversed(waits):
        if not node.is_named(LINUX.polling) or (node.parent and node.parent.commands):
            return node.lost("did not finish the wait")
    for node in nodes:
        is_flush = "flush" in node.call.function.function and not node.sends_one_command
        if is_flush and node.call.is_right:
            return node.lost("sent no wait")
    return None


def _after_last_right_call(nodes: Sequence[_Node], command: Stack) -> Lost | None:
    """The command is wrong, though each call that we saw had the right arguments."""
    right = {node.call.function.function for node in nodes if node.call.is_right}
    last_right = next((frame for frame in command if frame.function in right), None)
    return Lost(tuple(dict.fromkeys((sender_of(command), last_right)))) if last_right else None


def is_of_required_kind(finding: Finding) -> bool:
    """Whether its command is of the kind that was required, or either kind is unknown"""
    command, required = finding.command, finding.owed
    return not (command and required) or required.startswith(command.opcode.name)


def is_covered(finding: Finding) -> bool:
    """Whether its command is right, and only came too late or was not waited for"""
    return finding.why in WHY_NOT_COMPLETED.values()


def follow(finding: Finding) -> Lost | None:
    """None unless the calls show where the flush was lost"""
    store = finding.edit.stack if finding.edit else ()
    nodes = _calls_for_the_store(finding, store)
    if finding.rule == "missing-wait":
        return _missing_wait(nodes)
    if is_covered(finding):
        return None
    if lost := _wrong_argument(nodes, store):
        return lost
    if finding.command and is_of_required_kind(finding):
        return _after_last_right_call(nodes, finding.command.stack)
    return _dead_end(nodes, finding) or _last_with_the_store(nodes)
