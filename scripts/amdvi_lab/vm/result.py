# SPDX-License-Identifier: GPL-2.0-or-later
"""The result of a checked run, with how much the checker saw. Importing it loads numpy."""

from dataclasses import dataclass

from amdvi_lab.findings.result import Result
from amdvi_lab.text.units import counted


@dataclass(frozen=True, kw_only=True)
class RunResult(Result):
    is_final: bool = True  # False if QEMU was lost before the checker's final check
    was_lost: bool = False  # The guest was lost, which --allow-unchecked does not excuse.
    faults: int = 0
    stale_uses: int = 0  # DMAs that a stale entry served, whether or not that was legal
    has_markers: bool = False
    # The rest leave out the boot, so that they show whether the commands did anything.
    dmas: int = 0
    untranslated: int = 0  # further DMAs, which passed through the IOMMU as they were
    devices: int = 0
    invalidations: int = 0
    stores: int = 0  # by CPUs, to the tables that were watched
    mappings: int | None = None  # made through the DMA API; None unless that was followed

    @property
    def can_be_accepted(self) -> bool:
        return not self.was_lost

    def _dmas(self) -> str:
        if not (total := self.dmas + self.untranslated):
            return "no DMA"
        untranslated = f" ({self.untranslated} untranslated)" if self.untranslated else ""
        return f"{counted(total, 'DMA')}{untranslated} of {counted(self.devices, 'device')}"

    def __str__(self) -> str:
        if self.is_inconclusive:
            return self.summary
        parts = [
            self.headline,
            counted(self.faults, "fault"),
            f"{counted(self.stale_uses, 'DMA')} used a stale entry",
            f"watched {self._dmas()} and {counted(self.invalidations, 'invalidation')},"
            f" {'with' if self.has_markers else 'without'} markers",
            f"watched {counted(self.stores, 'store')}",
        ]
        if self.mappings is not None:
            parts.append(f"followed {counted(self.mappings, 'DMA mapping')}")
        return "; ".join([*parts, *self.other_counts, *self.unchecked_remarks])
