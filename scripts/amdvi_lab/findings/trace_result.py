# SPDX-License-Identifier: GPL-2.0-or-later
"""The result of a run, as its trace shows it.

It is clean only if the run was checked, and the traces of all its IOMMUs are whole and have no
finding. A filter chooses which findings are shown, and has no say in the result.
"""

from dataclasses import dataclass, field

from amdvi_lab.errors import LabError
from amdvi_lab.findings.policy import Policy
from amdvi_lab.findings.result import Result
from amdvi_lab.findings.text import format_finding
from amdvi_lab.selection import Selection
from amdvi_lab.text.escaping import printable
from amdvi_lab.text.units import counted
from amdvi_lab.trace import run_facts
from amdvi_lab.trace.file import TraceError
from amdvi_lab.trace.reader import Trace
from amdvi_lab.trace.records import Finding
from amdvi_lab.trace_lock import is_held


def _total(found: list[Finding]) -> int:
    return sum(finding.count for finding in found)


@dataclass(frozen=True, kw_only=True)
class TraceResult(Result):
    # What the filter leaves of the findings and the warnings
    shown: list[Finding] = field(default_factory=list)
    warnings_shown: list[Finding] = field(default_factory=list)
    damaged_at: int | None = None  # the offset at which reading had to stop
    was_checked: bool = True

    @property
    def status(self) -> int:
        return super().status if self.was_checked else LabError.status

    @property
    def name(self) -> str:
        return "findings" if self.findings else "none" if self.status else "clean"

    @property
    def headline(self) -> str:
        return super().headline if self.was_checked else "not checked"

    @property
    def hidden(self) -> int:
        """How many findings the filter hides, counting each repeat."""
        return _total(self.findings) - _total(self.shown)

    @property
    def filter_remarks(self) -> list[str]:
        lines = []
        if (whole := len(self.findings) - len(self.shown)) > 0:
            lines.append(f"the filter hides {counted(whole, 'finding')}")
        elif self.hidden:
            lines.append(f"the filter hides {self.hidden} of the repeats")
        if (warnings := len(self.warnings) - len(self.warnings_shown)) > 0:
            lines.append(f"the filter hides {counted(warnings, 'warning')}")
        return lines

    def text(self, *, full: bool = False) -> str:
        shown = (format_finding(f, full=full) for f in (*self.warnings_shown, *self.shown))
        return "\n\n".join([*shown, "\n".join([*self.filter_remarks, self.summary])])

    def __str__(self) -> str:
        return self.text()


@dataclass
class _Reading:
    """What the traces of a run hold, so far."""

    policy: Policy
    found: list[Finding] = field(default_factory=list)
    selected: list[Finding] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)

    def add(self, trace: Trace, name: str) -> tuple[int | None, run_facts.RunFacts]:
        """Adds one IOMMU's trace. Returns the offset of any damage, and what it says of the run."""
        # These come before `end`, so that a file which grows meanwhile is not taken as read whole.
        # An end record proves nothing while a run holds the file: it may be the last run's.
        is_live, is_complete = is_held(trace.path), trace.is_complete
        end = trace.file.end()
        if (damaged_at := trace.file.first_damage(end)) is not None:
            end = damaged_at
            self.unchecked.append(f"{name} from byte {end} on, where a damaged record lies")
        elif is_live or not is_complete:
            why = "is still being written" if is_live else "was cut short"
            self.unchecked.append(f"the rest of the run, since {name} {why}")

        whole = trace.select(Selection()).part(trace.file.start, end)
        self.found += self.policy.findings_in(whole)
        self.selected += self.policy.findings_in(trace.before(end))
        facts = run_facts.read(whole)
        self.unchecked += facts.unchecked
        return damaged_at, facts


def judge(trace: Trace, policy: Policy | None = None) -> TraceResult:
    if not trace.header.check:
        return TraceResult(
            unchecked=["the whole run, which was recorded without --check"],
            damaged_at=trace.file.first_damage(trace.file.end()),
            was_checked=False,
        )
    policy = policy or Policy()
    # An older trace does not say whether the sanitizer ran.
    policy.refuse_idle_rules(has_sanitizer=trace.header.check_dma is not False)

    reading = _Reading(policy)
    damaged_at, facts = reading.add(trace, "the trace")
    for path in run_facts.other_traces(trace, facts):
        try:
            reading.add(trace.sibling(path), printable(path.name))
        except TraceError as error:
            reading.unchecked.append(f"a further IOMMU, since {printable(error.message)}")

    whole = Result.of(reading.found, reading.unchecked, policy)
    shown = Result.of(reading.selected, (), policy)
    return TraceResult(
        **vars(whole), shown=shown.findings, warnings_shown=shown.warnings, damaged_at=damaged_at
    )
