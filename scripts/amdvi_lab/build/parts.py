# SPDX-License-Identifier: GPL-2.0-or-later
"""The parts of our series for Linux. Each applies with only the parts that it needs."""

from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from amdvi_lab.errors import UsageError
from amdvi_lab.paths import CHECKOUT, files_below

LINUX_SERIES = "7.3"
HOME = CHECKOUT / "guest-kernel"
PATCHES = HOME / "patches" / LINUX_SERIES


@dataclass(frozen=True)
class Part:
    name: str
    patches: Path
    # The files that it lays over Linux: patterns for paths below `sources`
    files: tuple[str, ...] = ()
    sources: Path = HOME / "src"
    # Files from elsewhere in the checkout, each after its path in Linux
    borrowed: tuple[tuple[str, Path], ...] = ()
    config: str | None = None  # the fragment in config/ that switches it on
    needs: tuple[str, ...] = ()
    subject: str = ""  # what its patches' subjects start with, if it is kept outside PATCHES

    def overlay(self) -> dict[str, Path]:
        """Its files, by path in Linux."""
        found = {str(path.relative_to(self.sources)): path for path in files_below(self.sources)}
        return {
            name: path
            for name, path in found.items()
            if any(fnmatch(name, pattern) for pattern in self.files)
        } | dict(self.borrowed)


# In the order in which they are applied
PARTS = (
    Part("fixes", PATCHES / "fixes"),
    Part("nesting", PATCHES / "nesting", config="nesting"),
    Part("markers", PATCHES / "markers", files=("*markers*",), config="markers"),
    Part(
        "morsels",
        PATCHES / "morsels",
        # One planted bug is in a file of this part. Without the next part it compiles to nothing.
        files=(
            "*morsel*",
            "*shared[-_]table*",
            "*/generic_pt/*",
            "*/demand_paging.*",
            "*/planted_bugs.h",
        ),
        config="morsels",
        needs=("fixes", "markers"),
    ),
    Part(
        "planted",
        PATCHES / "planted",
        files=("*planted*",),
        config="planted",
        needs=("fixes", "markers"),
    ),
    Part(
        "strategies",
        HOME / "strategies/patches",
        files=("*",),
        sources=HOME / "strategies/src",
        borrowed=(
            (
                "drivers/iommu/strategies/dma-probe-registers.h",
                CHECKOUT / "hw/dma-probe/registers.h",
            ),
        ),
        config="strategies",
        needs=("markers",),
        subject="dma-strategy:",
    ),
)
NAMES = tuple(part.name for part in PARTS)


def choose(names: Iterable[str]) -> tuple[Part, ...]:
    """Those parts and all that they need, in the order of the series."""
    wanted = set(names)
    if unknown := sorted(wanted - set(NAMES)):
        raise UsageError(f"the series has no part '{unknown[0]}'; it has {', '.join(NAMES)}")
    # A part needs only earlier ones.
    for part in reversed(PARTS):
        if part.name in wanted:
            wanted.update(part.needs)
    return tuple(part for part in PARTS if part.name in wanted)


def configs(names: Iterable[str]) -> tuple[str, ...]:
    """The fragments that switch a choice of parts on."""
    return tuple(part.config for part in choose(names) if part.config)
