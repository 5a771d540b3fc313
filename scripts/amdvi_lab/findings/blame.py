# SPDX-License-Identifier: GPL-2.0-or-later
"""Which frames of a finding's stacks tell the most, and which function is to blame."""

from amdvi_lab import rules
from amdvi_lab.findings import flush_path
from amdvi_lab.findings.kernel_warnings import report_in
from amdvi_lab.guests.entries import device_drivers_place, entries_of, sender_of
from amdvi_lab.guests.stacks import Frame, Stack, kind_of, without_interrupted
from amdvi_lab.trace.records import Finding, Moment

# How far above the IOMMU layer two stacks may join, and still be of one operation
KINSHIP_DEPTH = 4
DRIVERS_FRAMES = 5


def _place_of(address: int | None, stack: Stack) -> int | None:
    """The last of the frames there, since those before it were inlined."""
    places = [place for place, frame in enumerate(stack) if frame.address == address]
    return places[-1] if places else None


def telling_order(stack: Stack, owner: int | None = None, *, of_command: bool) -> list[int]:
    """Each place in the stack, the most telling first.

    `owner` is the address of the frame that had to flush before it returned.
    All commands are queued by the same few functions, so a command's innermost say little.
    """
    at = entries_of(stack)
    inner = range(at.innermost, at.innermost + 3)
    if of_command and at.driver is not None:
        inner = range(at.driver - 1, at.driver - 4, -1)
    above_driver = None if at.driver is None else at.driver + 1
    places = [_place_of(owner, stack), at.driver if of_command else inner[0], at.user]
    places += [at.driver, inner[0], at.layer, inner[1], above_driver, inner[2]]
    places += [*range(at.innermost, len(stack)), *range(at.innermost)]
    return [n for n in dict.fromkeys(places) if n is not None and 0 <= n < len(stack)]


def is_about_dma(finding: Finding) -> bool:
    """Then the guilty code is a device's driver, and not the IOMMU's."""
    return rules.needs_sanitizer(finding.rule)


def order_for_dma(stack: Stack) -> list[int]:
    """The driver's own frame and a few of its callers, with the call that it made."""
    own = device_drivers_place(stack)
    places = [own, own + 1, own - 1, *range(own, own + DRIVERS_FRAMES)]
    return [n for n in dict.fromkeys(places) if 0 <= n < len(stack)]


def _frame(stack: Stack, *places: int | None) -> Frame | None:
    return next((stack[place] for place in places if place is not None and stack), None)


def _users(stack: Stack) -> set[str]:
    user = entries_of(stack).user
    return set() if user is None else {f.function for f in stack[user : user + KINSHIP_DEPTH]}


def _command_is_to_blame(finding: Finding) -> bool:
    """It is, if it was meant as the store's flush: the same operation sent it, afterwards."""
    command, edit = finding.command, finding.edit
    if not command or not command.stack:
        return False
    if not edit or not edit.stack:
        return True
    # A flush owner sends commands only for the stores that were made below it.
    owners = set(kind_of(command.stack).flush_owners) & {frame.function for frame in command.stack}
    if owners - {frame.function for frame in edit.stack}:
        return False
    is_kin = bool(_users(command.stack) & _users(edit.stack) - {""})
    return is_kin and command.time_ns >= edit.time_ns


def _sender_is_to_blame(finding: Finding) -> bool:
    return flush_path.is_of_required_kind(finding) and _command_is_to_blame(finding)


def other_suspect(finding: Finding) -> Frame | None:
    """A second function that may be at fault, where the facts do not decide between two."""
    if lost := flush_path.follow(finding):
        return next(iter(lost.suspects[1:]), None)
    if not finding.verdict or not finding.edit or _sender_is_to_blame(finding):
        return None
    # No flush was begun. A driver's function may have had to begin it, or to gather its range.
    stack = finding.edit.stack
    at = entries_of(stack)
    writer = None if at.driver is None or at.leaves_flush_to_user else stack[at.innermost]
    return None if writer in culprits(finding) else writer


def culprits(finding: Finding) -> list[Frame]:
    """The guilty function first, and then whoever called for that work. Empty without a stack."""
    if report := report_in(finding):
        return [*report.stack[:1]]
    if is_about_dma(finding):
        return [stack[device_drivers_place(stack)] for stack in finding.stacks[:1]]
    if finding.command and _sender_is_to_blame(finding):
        stack = finding.command.stack
        at = entries_of(stack)
        is_covered = flush_path.is_covered(finding)
        guilty = _frame(stack, at.driver, at.innermost) if is_covered else sender_of(stack)
    else:
        stack = next(iter(finding.stacks), ())
        at = entries_of(stack)
        # Some unmap functions leave the flush to their caller.
        caller = at.user if finding.verdict and at.leaves_flush_to_user else None
        own = at.driver if finding.verdict or not finding.edit else None
        guilty = _frame(stack, _place_of(finding.promised_by, stack), caller, own, at.innermost)
    if lost := flush_path.follow(finding):
        guilty = lost.suspects[0]
    return [frame for frame in dict.fromkeys([guilty, _frame(stack, at.user)]) if frame]


def implicated(finding: Finding) -> list[Frame]:
    """The frames that may be at fault, and so can be named in a suppression.

    Bystanders are left out, or a known bug would hide a new one: the code that an interrupt came
    upon, whoever sent a nearby command, and whoever made a missing flush matter.
    """
    if report := report_in(finding):
        return [*without_interrupted(report.stack)]
    if not (finding.edit and finding.edit.stack):
        return [frame for stack in finding.stacks for frame in without_interrupted(stack)]

    moments = [finding.edit, *(finding.details or {}).values()]
    stacks = [moment.stack for moment in moments if isinstance(moment, Moment)]
    if finding.command and _command_is_to_blame(finding):
        # Only the IOMMU's own code. Its caller may have meant the command for another edit.
        stacks.append(finding.command.stack[: entries_of(finding.command.stack).user])
    if lost := flush_path.follow(finding):
        stacks.append(lost.suspects)
    return [frame for stack in stacks for frame in without_interrupted(stack)]
