# SPDX-License-Identifier: GPL-2.0-or-later
"""One IOMMU: ours, or one of QEMU's to compare it with."""

from dataclasses import dataclass
from pathlib import Path

from amdvi_lab.machine.device import escape

MODELS = {
    "shared": "amd-iommu-shared",
    "stock": "amd-iommu,dma-remap=on,intremap=on",
    "intel": "intel-iommu,intremap=on",
}

# Linux 7.3 remaps no interrupts without this function, and QEMU's model does not create it.
SOUTHBRIDGE = "amd-iommu-shared-southbridge,addr=14.0"


@dataclass(frozen=True)
class Iommu:
    model: str  # one of MODELS
    settings: tuple[str, ...] = ()  # PROPERTY=VALUE; of two for one property, the later wins
    id: str | None = None  # None if it is the machine's only IOMMU
    root_bus: str | None = None  # None for the first IOMMU, which serves every other bus

    @property
    def is_ours(self) -> bool:
        return self.model == "shared"

    def trace_name(self, first: Path) -> Path:
        """Where its trace goes, given where that of the machine's first IOMMU does."""
        return Path(f"{first}.{self.id}") if self.root_bus else first

    def option(self) -> str:
        """The value of QEMU's `-device`."""
        place = {"id": self.id, "root-bus": self.root_bus}
        words = [*self.settings, *(f"{name}={value}" for name, value in place.items() if value)]
        return ",".join([MODELS[self.model], *map(escape, words)])

    def arguments(self) -> list[str]:
        """All that QEMU's command line needs for it."""
        companion = ["-device", SOUTHBRIDGE] if self.model == "stock" else []
        return ["-device", self.option(), *companion]
