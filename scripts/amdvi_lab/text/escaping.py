# SPDX-License-Identifier: GPL-2.0-or-later
"""Makes text from a guest, a tool or a file safe to print on a terminal."""

import re

LAYOUT = re.compile(r"(\r?\n|\t)")


def printable(text: str) -> str:
    """One line, in which each character that a terminal would obey is written as an escape."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def printable_lines(text: str) -> str:
    """As `printable`, but it keeps line ends and tabs."""
    parts = LAYOUT.split(text)
    return "".join(part if LAYOUT.fullmatch(part) else printable(part) for part in parts)
