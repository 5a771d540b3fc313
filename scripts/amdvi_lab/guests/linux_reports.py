# SPDX-License-Identifier: GPL-2.0-or-later
"""The reports in which Linux says that it has found a bug in itself.

These are WARN(), BUG(), an oops, a panic, and the reports of lockdep, KASAN, KFENCE, UBSAN and the
slab allocator. Lockups and stalls are left out, since a busy host can cause them in any kernel.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile, takewhile

from amdvi_lab.guests.stacks import Frame, Stack

MAX_LINES = 300
CONTEXT_LINES = 3

# The priority that `dmesg -r` shows, the time, and the caller that CONFIG_PRINTK_CALLER adds
PREFIX = re.compile(r"(<\d+>)?(\[ *\d+\.\d+\] ?)?(\[ *[TC]\d+\] )?")
ANY_START = re.compile(r"WARNING: |BUG|Oops|UBSAN: |Kernel panic|general protection fault")
START = re.compile(
    r"WARNING: CPU: \d+ PID: \d+ at "  # WARN() up to 6.18
    r"|WARNING: .*, CPU#\d+: "  # and since
    r"|(\[ )?BUG: (?!workqueue lockup)|BUG \S+ \(.*\): |kernel BUG at |UBSAN: "
    r"|Oops: |general protection fault|Kernel panic - not syncing: "
)
# Lockdep draws a line above its title. Other messages that start so are mere advice.
LOCKDEP_START, LOCKDEP_RULE = "WARNING: ", re.compile(r"={16,}$")
PANIC = "Kernel panic - not syncing: "
CUT_HERE = "------------[ cut here ]------------"
END = re.compile(r"---\[ end |={66}$")
# These continue a report that is fatal.
CONTINUATION = re.compile(
    r"Oops: |Kernel panic - not syncing: (Fatal exception|.*panic_on_|.*kill init)"
)

SYMBOL = r"(?P<function>[\w.]+)\+(?P<offset>0x[0-9a-f]+)/0x[0-9a-f]+(?: \[(?P<module>\w+)[^]]*\])?"
FRAME = re.compile(rf"(?: |RIP: 0010:){SYMBOL}$")
SOURCE_LINE = re.compile(r"(?P<file>[\w./-]+\.(?:[chS]|rs)):(?P<line>\d+)")
# The functions that print a report, and so are on its stack
REPORTING = re.compile(
    r"(__)?(dump_stack|v?panic|print_|kasan_|asan_|kfence_|ubsan_|check_|lock_|might_|schedule_bug"
    r"|validate_chain|mark_lock|lockdep_|bad_page|object_err|slab_err|_raw_|mutex_lock|warn|die)"
)
NOISE = re.compile(
    r" \? |(R[A-Z0-9]{2}|[CDEFG]S|[CD]R\d|PKRU|Code|Hardware name|Tainted|Kernel Offset): (?!0010)"
    r"|Modules linked in| </?(TASK|IRQ)>|CS: |---\[ end |[-=]{12}|\s*$"
)


@dataclass(frozen=True)
class Report:
    lines: tuple[str, ...]  # without their prefixes

    @cached_property
    def _head(self) -> int:
        """The index of the line that says what kind of report it is."""
        starts = (n for n, line in enumerate(self.lines) if START.match(line))
        return next(starts, 0)

    @property
    def headline(self) -> str:
        return self.lines[self._head]

    @property
    def title(self) -> str:
        """The headline, without what differs each time."""
        return re.sub(r"^\[ | \]$|CPU: \d+ PID: \d+ at |, CPU#.*", "", self.headline)

    @property
    def panic(self) -> str | None:
        """The panic's reason, if the report is no more than that."""
        return self.title.partition(PANIC)[2] or None

    @property
    def is_fatal(self) -> bool:
        return any(line.startswith(PANIC) for line in self.lines)

    @cached_property
    def stack(self) -> Stack:
        """From the function at fault outwards. A frame's address is its offset in the function."""
        after = self.lines[self._head :]
        trace = next((n for n, line in enumerate(after) if line.startswith("Call Trace:")), None)
        calls = takewhile(lambda line: line.startswith((" ", "RIP")), after[(trace or 0) + 1 :])
        rip = [line for line in after[:trace] if line.startswith("RIP")][:1]
        named = [*map(_frame, filter(None, [re.search(SYMBOL, after[0]), *map(FRAME.match, rip)]))]
        callers = map(_frame, filter(None, map(FRAME.match, calls)))
        frames = [*named, *dropwhile(_prints_the_report, callers)]
        if frames and (source := SOURCE_LINE.search(after[0])):
            first = frames[0]
            frames[0] = Frame(first.address, first.function, source["file"], int(source["line"]))
            frames[1:] = [frame for frame in frames[1:] if frame != first]
        return tuple(dict.fromkeys(frames))

    def has(self, logged: str) -> bool:
        """Whether that line of the log is one of its own, or a separator between reports."""
        line = without_prefix(logged)
        return line in self.lines or line in ("", CUT_HERE) or bool(LOCKDEP_RULE.match(line))

    def essence(self) -> list[str]:
        """Without registers, guessed frames and the like."""
        return [line for line in self.lines if not NOISE.match(line)]


def _frame(match: re.Match[str]) -> Frame:
    return Frame(int(match["offset"], 16), match["function"], module=match["module"] or "")


def _prints_the_report(frame: Frame) -> bool:
    return not frame.module and bool(REPORTING.match(frame.function))


def without_prefix(line: str) -> str:
    return PREFIX.sub("", line, count=1)


def _starts_report(lines: list[str], at: int) -> bool:
    if lines[at].startswith(LOCKDEP_START) and at and LOCKDEP_RULE.match(lines[at - 1]):
        return True
    return bool(START.match(lines[at]))


def _with_message(lines: list[str], head: int, floor: int) -> int:
    """Where the report starts: WARN() prints its message before the line that names it."""
    above = range(head - 1, max(head - CONTEXT_LINES - 1, floor) - 1, -1)
    return next((at + 1 for at in above if lines[at] == CUT_HERE), head)


def _end_of(lines: list[str], head: int) -> int:
    """Not every report has a line to end it. The others end with their last stack."""
    end, is_in_stack, has_ended = head + 1, False, False
    for at in range(head + 1, min(head + MAX_LINES, len(lines))):
        line = lines[at]
        if CONTINUATION.match(line):
            end, has_ended = at + 1, False
        elif line == CUT_HERE or _starts_report(lines, at):
            break
        elif not has_ended:
            is_in_stack = line.startswith("Call Trace:") or (is_in_stack and line.startswith(" "))
            has_ended = bool(END.match(line))
            end = at + 1 if is_in_stack or has_ended else end
    return end


def reports_in(log: str) -> Iterator[Report]:
    """Of a console's text, or of what `dmesg` prints."""
    if not ANY_START.search(log):
        return
    lines = [without_prefix(line) for line in log.split("\n")]
    end = 0
    for at in range(len(lines)):
        if at >= end and _starts_report(lines, at):
            start, end = _with_message(lines, at, end), _end_of(lines, at)
            yield Report(tuple(lines[start:end]))
