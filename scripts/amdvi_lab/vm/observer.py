# SPDX-License-Identifier: GPL-2.0-or-later
"""A VM's trace and checker, from the outside."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from amdvi_lab.errors import LabError, LostVm
from amdvi_lab.vm.config import VmConfig

# Not at run time: numpy takes long to load, and most runs have no trace.
if TYPE_CHECKING:
    from amdvi_lab.trace import Finding, Trace

POLL_SECONDS = 0.01
# On top of the grace period, for a guest whose clock stands still
PATIENCE_SECONDS = 5


class Observer:
    def __init__(self, config: VmConfig, path: Path, qmp: Callable[..., Any]) -> None:
        self._config = config
        self._path = path
        self._qmp = qmp
        # Now, since the sources may be edited during the run.
        self._vmlinux = config.symbols_file()
        self._taken_to: int | None = None
        self._has_ended = False

    @cached_property
    def _trace(self) -> "Trace":
        from amdvi_lab.trace import Trace

        return Trace(self._path, self._vmlinux)

    def sync(self, marker: str | None = None) -> int | None:
        """Returns how far the file reaches, or None once it has ended."""
        if self._has_ended:
            return None
        arguments = {} if marker is None else {"marker": marker}
        return int(self._qmp("amd-iommu-sync-trace", **arguments)["offset"])

    def trace(self) -> "Trace":
        return self._trace.part(self._trace.start, self.sync())

    @contextmanager
    def recording(self) -> Iterator["Trace"]:
        start = self.sync() or self._trace.file.end()
        part = self._trace.part(start, start)
        yield part
        part.stop = self.sync()

    def _settle(self) -> None:
        """Wait until each entry that is stale now has been flushed, or has had its grace."""
        first = status = self._qmp("amd-iommu-check")
        deadline = time.monotonic() + PATIENCE_SECONDS + 2 * first["grace-ns"] / 1e9
        while (
            status.get("undecided-since-ns", float("inf")) <= first["now-ns"]
            and status["now-ns"] <= first["now-ns"] + first["grace-ns"]
            and time.monotonic() < deadline
        ):
            time.sleep(POLL_SECONDS)
            status = self._qmp("amd-iommu-check")

    def take_findings(self) -> list["Finding"]:
        if not self._has_ended:
            self._settle()
        start, self._taken_to = self._taken_to, self.sync() or self._trace.file.end()
        return self._trace.part(start or self._trace.start, self._taken_to).findings()

    def before_end(self) -> None:
        """So that a flush which is merely deferred is not taken for one that never comes."""
        if self._config.check:
            self._settle()
            self._qmp("amd-iommu-check", final=True)

    def after_end(self) -> None:
        self._has_ended = True
        if self._config.trace and self._path.is_file():
            self._add_symbols(self._path)

    def _add_symbols(self, path: Path) -> None:
        from amdvi_lab.trace.index import add_symbols

        try:
            if self._vmlinux:
                add_symbols(path, self._vmlinux)
        except OSError as error:
            raise LabError(f"cannot write the trace '{path}': {error.strerror}") from None

    def save(self, path: Path) -> None:
        """A copy, as far as it has got."""
        try:
            self.sync()
        except LostVm:
            self._has_ended = True
        shutil.copyfile(self._path, path)
        self._add_symbols(path)
