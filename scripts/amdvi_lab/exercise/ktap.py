# SPDX-License-Identifier: GPL-2.0-or-later
"""Outcomes in KTAP, the format of Linux's own tests: Documentation/dev-tools/ktap.rst."""

from amdvi_lab.exercise.runner import Outcome
from amdvi_lab.findings.text import summary_of
from amdvi_lab.text.escaping import printable


def header(count: int) -> str:
    return f"KTAP version 1\n1..{count}"


def problems_of(outcome: Outcome) -> list[str]:
    """A line for each finding, and the lines that the step printed if it failed."""
    findings = (f"{finding.title}: {summary_of(finding)}" for finding in outcome.findings)
    return [*map(printable, (*findings, *outcome.failure.splitlines()))]


def lines_for(number: int, outcome: Outcome) -> str:
    """Diagnostics come before the line with the result."""
    result = f"{'ok' if outcome.is_ok else 'not ok'} {number} {outcome.name}"
    if outcome.is_ok and outcome.skip_reason:
        result += f" # SKIP {printable(outcome.skip_reason)}"
    return "\n".join([*(f"# {line}" for line in problems_of(outcome)), result])
