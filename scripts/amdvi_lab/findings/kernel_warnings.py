# SPDX-License-Identifier: GPL-2.0-or-later
"""The guest kernel's own reports, as findings. The model never sees them; the harness does."""

from amdvi_lab.guests.linux_reports import Report
from amdvi_lab.rules import KERNEL_WARNING
from amdvi_lab.trace.records import Finding

MAX_TITLE, MAX_LINE = 200, 150


def _ascii(text: str) -> str:
    """Replaces all but printable ASCII, which is all that a trace's reader accepts in a title."""
    return "".join(c if " " <= c <= "~" else "?" for c in text)


def finding_of(report: Report) -> Finding:
    log = "\n".join(_ascii(line[:MAX_LINE]) for line in report.lines)
    title = _ascii(report.title[:MAX_TITLE])
    return Finding(
        0, None, None, None, None, 0, 0, KERNEL_WARNING.name, title, details={"log": log}
    )


def report_in(finding: Finding) -> Report | None:
    log = (finding.details or {}).get("log") if finding.rule == KERNEL_WARNING.name else None
    return Report(tuple(log.split("\n"))) if isinstance(log, str) else None
