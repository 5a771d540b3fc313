# SPDX-License-Identifier: GPL-2.0-or-later
"""Joins all that decides a checked VM's result: the verdict of each IOMMU, the guest kernel's own
reports, and what the harness knows to be unchecked.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from amdvi_lab.guests.linux_reports import Report
from amdvi_lab.vm.checker import Checker
from amdvi_lab.vm.hardware import iommus_for
from amdvi_lab.vm.inputs import Inputs

if TYPE_CHECKING:
    from amdvi_lab.findings.policy import Sorted
    from amdvi_lab.trace import Finding
    from amdvi_lab.vm.result import RunResult


@dataclass
class Checks:
    inputs: Inputs
    checkers: Sequence[Checker]
    kernel_reports: Callable[[], list[Report]]  # all so far; later ones come last
    own_unchecked: list[str]  # what was not checked, and is not in any verdict
    _reports_taken: int = 0

    def kernel_findings(self, start: int = 0) -> list["Finding"]:
        from amdvi_lab.findings.kernel_warnings import finding_of

        return [*map(finding_of, self.kernel_reports()[start:])]

    def _take(self, reader: str, more: Sequence["Finding"] = ()) -> "Sorted":
        policy = self.inputs.policy
        found = [f for checker in self.checkers for f in policy.findings_in(checker.take(reader))]
        return policy.sort([*found, *more])

    def take_findings(self) -> list["Finding"]:
        """The findings since the last call."""
        reported = self.kernel_findings(self._reports_taken)
        self._reports_taken += len(reported)
        return self._take("findings", reported).findings

    def take_warnings(self) -> list["Finding"]:
        return self._take("warnings").warnings

    def unchecked(self) -> list[str]:
        from amdvi_lab.trace import run_facts

        recorded = [what for c in self.checkers for what in run_facts.read(c.verdict).unchecked]
        return [*recorded, *self.own_unchecked]

    def note_loss(self) -> None:
        """The checker notes a crash or a kill itself, but takes a power-off for a normal end."""
        if all(checker.is_final for checker in self.checkers) and not self.unchecked():
            self.own_unchecked.append("the rest of the run, since the guest was lost")

    def last_records(self, time_ns: int) -> bytes:
        """Records for the end of the first IOMMU's trace, with what only the harness knows."""
        from amdvi_lab.trace import run_facts

        others = [str(iommu.id) for iommu in iommus_for(self.inputs)[1:]]
        facts = run_facts.RunFacts(self.own_unchecked, others)
        return run_facts.encode(facts, self.kernel_findings(), time_ns)

    def result(self, *, was_lost: bool) -> "RunResult":
        from amdvi_lab.findings.result import Result
        from amdvi_lab.trace.counters import active_devices, totals
        from amdvi_lab.vm.result import RunResult

        policy = self.inputs.policy
        found = [f for checker in self.checkers for f in policy.findings_in(checker.verdict)]
        is_final = all(checker.is_final for checker in self.checkers)
        lost = [] if is_final else ["the rest of the run, since QEMU was lost"]
        result = Result.of([*found, *self.kernel_findings()], [*self.unchecked(), *lost], policy)

        whole: Counter[str] = Counter()
        own: Counter[str] = Counter()
        for checker in self.checkers:
            whole.update(totals(checker.verdict))
            own.update(totals(checker.since_boot()))
        return RunResult(
            **vars(result),
            is_final=is_final,
            was_lost=was_lost,
            faults=whole["faults"],
            stale_uses=whole["stale-uses"],
            has_markers=whole["markers"] > 0,
            dmas=own["dmas"],
            untranslated=own["untranslated"],
            devices=sum(len(active_devices(checker.since_boot())) for checker in self.checkers),
            invalidations=own["invalidations"],
            stores=own["stores"],
            mappings=own["mappings"] if self.inputs.config.check_dma else None,
        )
