# SPDX-License-Identifier: GPL-2.0-or-later
"""The checker's rules: which there are, from rules.txt, and what each means, from the manual."""

import difflib
import re
from dataclasses import dataclass
from functools import cache

from amdvi_lab.paths import CHECKOUT

TABLE = CHECKOUT / "hw/dma-check/rules.txt"
MANUAL = CHECKOUT / "docs/rules.md"


@dataclass(frozen=True)
class Rule:
    name: str
    weight: str  # "finding", "warning" or "opt-in"
    summary: str


# The harness applies this one, to what the kernel prints.
KERNEL_WARNING = Rule("kernel-warning", "finding", "The kernel reported a bug in itself")


def needs_sanitizer(name: str) -> bool:
    return name.startswith("dma-")


@cache
def all_rules() -> dict[str, Rule]:
    lines = map(str.strip, TABLE.read_text("utf-8").splitlines())
    rows = (line.split() for line in lines if line and not line.startswith("#"))
    rules = [Rule(name, weight, " ".join(summary)) for name, weight, _check, *summary in rows]
    return {rule.name: rule for rule in (*rules, KERNEL_WARNING)}


def paragraphs() -> dict[str, str]:
    """What stands below each heading of the manual that is a rule's name."""
    sections = re.findall(r"(?ms)^### `([^`\n]+)`\n(.*?)(?=^#|\Z)", MANUAL.read_text("utf-8"))
    return {name: text.strip() for name, text in sections}


def unknown(name: str) -> str:
    """The complaint about a name that is no rule's."""
    close = difflib.get_close_matches(name.lower(), all_rules(), 1)
    advice = f"did you mean {close[0]}?" if close else "`amdvi-lab explain` lists them"
    return f"there is no rule {name[:60]!r}; {advice}"
