# SPDX-License-Identifier: GPL-2.0-or-later
"""The harness's own words, which never go to standard output."""

import sys


def say(message: str) -> None:
    print(f"amdvi-lab: {message}", file=sys.stderr, flush=True)


def indented_tail(text: str, lines: int) -> str:
    return "\n".join(f"  | {line}" for line in text.splitlines()[-lines:])
