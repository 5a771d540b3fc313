# SPDX-License-Identifier: GPL-2.0-or-later
"""Where a benchmark runs: in guests that it sizes itself, or on a borrowed machine."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from typing import Any, TypeVar, cast

from amdvi_lab.bench.resume import remembered
from amdvi_lab.target import Target
from amdvi_lab.vm import Vm, VmConfig

T = TypeVar("T")


@dataclass(frozen=True)
class Place:
    quick: bool = False
    machine: Target | None = None
    cancel: Event = field(default_factory=Event)
    only: Sequence[str] = ()  # patterns for the names of mutants
    sample: int | None = None  # how many of those mutants to run
    parts: Path | None = None  # the folder for finished parts

    def part(self, name: str, work: Callable[[], T]) -> T:
        """What `work` returns, which must be JSON, or what it returned to an interrupted run."""
        return cast(T, remembered(self.parts / f"{name}.json", work)) if self.parts else work()

    def target(self, **options: Any) -> AbstractContextManager[Target]:
        """The real machine, or else a new guest in which each instruction takes one nanosecond."""
        if self.machine:
            return nullcontext(self.machine)
        return Vm(VmConfig(icount=True, **options), cancel=self.cancel)

    @property
    def timing(self) -> list[str]:
        """The first options of a program that times something."""
        return [] if self.machine else ["--in-phase"]
