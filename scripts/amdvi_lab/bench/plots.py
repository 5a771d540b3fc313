# SPDX-License-Identifier: GPL-2.0-or-later
"""The two kinds of picture that benchmarks draw."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING

from amdvi_lab.trace.show import format_size

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Plot(ABC):
    name: str
    title: str
    unit: str

    @abstractmethod
    def draw(self, axes: "Axes") -> None: ...

    def save(self, folder: Path) -> None:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(8, 4.5), layout="constrained")
        axes = figure.subplots()
        axes.set_title(self.title)
        self.draw(axes)
        figure.savefig(folder / f"{self.name}.png")


@dataclass(frozen=True)
class Bars(Plot):
    values: Mapping[str, float]

    def draw(self, axes: "Axes") -> None:
        axes.barh(list(self.values), list(self.values.values()))
        axes.invert_yaxis()
        axes.set_xlabel(self.unit)


@dataclass(frozen=True)
class Lines(Plot):
    points: Mapping[str, Sequence[tuple[int, float]]]  # by label
    across: str = "size"
    logarithmic: bool = False

    def draw(self, axes: "Axes") -> None:
        # Hollow and of different shapes, since lines often coincide.
        for (label, points), marker in zip(self.points.items(), cycle("os^Dvx")):
            across, up = zip(*sorted(points), strict=True)
            axes.plot(across, up, marker=marker, fillstyle="none", label=label)

        axes.set_xscale("log", base=2)
        if self.across == "size":
            sizes = sorted({size for points in self.points.values() for size, _ in points})
            axes.set_xticks(sizes, [format_size(size) for size in sizes])
        else:
            axes.xaxis.set_major_formatter("{x:.0f}")
        if self.logarithmic:
            axes.set_yscale("log")
        axes.set(xlabel=self.across, ylabel=self.unit)
        axes.grid(alpha=0.3)
        axes.legend()
