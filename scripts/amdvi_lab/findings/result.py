# SPDX-License-Identifier: GPL-2.0-or-later
"""The result of a checked run: it is clean, has findings, or is inconclusive.

`run`, the pytest plugin, `trace check` and the report all get their result from this class.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from amdvi_lab.errors import FINDINGS_STATUS, INCONCLUSIVE_STATUS
from amdvi_lab.findings.causes import by_cause, without_causes_of
from amdvi_lab.findings.policy import Policy
from amdvi_lab.findings.text import summary
from amdvi_lab.text.units import counted
from amdvi_lab.trace.records import Finding

HOW_TO_ACCEPT = "to accept that, add --allow-unchecked"


@dataclass(frozen=True, kw_only=True)
class Result:
    # Each of these three has one finding for each bug.
    findings: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    suppressed: list[Finding] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)  # each thing that could not be checked
    allows_unchecked: bool = False

    @classmethod
    def of(cls, found: Iterable[Finding], unchecked: Iterable[str], policy: Policy) -> Self:
        """Suppression comes before grouping, so that a known bug cannot hide a new one."""
        each = policy.sort(found)
        # A bug that is still shown does not also count as suppressed.
        silent = without_causes_of(each.suppressed, [*each.findings, *each.warnings])
        return cls(
            findings=by_cause(each.findings),
            warnings=by_cause(each.warnings),
            suppressed=by_cause(silent),
            unchecked=[*dict.fromkeys(unchecked)],
            allows_unchecked=policy.allows_unchecked,
        )

    @property
    def status(self) -> int:
        if self.findings:
            return FINDINGS_STATUS
        return INCONCLUSIVE_STATUS if self.unchecked and not self.allows_unchecked else 0

    @property
    def is_clean(self) -> bool:
        return not self.status

    @property
    def is_inconclusive(self) -> bool:
        return self.status == INCONCLUSIVE_STATUS

    @property
    def can_be_accepted(self) -> bool:
        """Whether --allow-unchecked would make an inconclusive run pass."""
        return True

    @property
    def headline(self) -> str:
        return "inconclusive" if self.is_inconclusive else summary(self.findings)

    @property
    def other_counts(self) -> list[str]:
        warnings = [counted(len(self.warnings), "warning")] if self.warnings else []
        return [*warnings, f"{len(self.suppressed)} suppressed"] if self.suppressed else warnings

    @property
    def unchecked_remarks(self) -> list[str]:
        """What was not checked, and what to do about it."""
        parts = [f"not checked: {what}" for what in self.unchecked]
        return [*parts, HOW_TO_ACCEPT] if self.is_inconclusive and self.can_be_accepted else parts

    @property
    def summary(self) -> str:
        return "; ".join([self.headline, *self.other_counts, *self.unchecked_remarks])
