# SPDX-License-Identifier: GPL-2.0-or-later
"""Prints the harness's own messages, on standard error."""

import re
import sys
from contextlib import suppress

from amdvi_lab.text.escaping import printable_lines

# No terminal escape, and nothing that a spreadsheet would take for a formula
PLAIN_TEXT = re.compile(r"[\w./][ -~]*", re.ASCII)


def write_as_is(text: str) -> None:
    """Writes without escaping. It ignores errors, so a closed stderr changes no exit status."""
    # In one write, so that the lines of two threads do not mix.
    with suppress(OSError):
        print(text, end="", file=sys.stderr, flush=True)


def tell(text: str) -> None:
    """Prints `text` with control characters escaped, since it may quote a guest or a file."""
    write_as_is(printable_lines(text))


def say(message: str) -> None:
    tell(f"amdvi-lab: {message}\n")


def indented_tail(text: str, lines: int) -> str:
    """The last lines of a program's output, indented for an error's `detail`."""
    return "\n".join(f"  | {printable_lines(line)}" for line in text.splitlines()[-lines:])
