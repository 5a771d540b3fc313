# SPDX-License-Identifier: GPL-2.0-or-later
"""A Recorder for each IOMMU of a VM that is traced, and a Checker for each that is checked."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from amdvi_lab.guests.knowledge import Knowledge
from amdvi_lab.machine import Iommu
from amdvi_lab.vm.checker import Checker
from amdvi_lab.vm.config import VmConfig
from amdvi_lab.vm.recorder import NamedTrace, Recorder
from amdvi_lab.vm.scratch import Scratch, path_of
from amdvi_lab.vm.signal_mask import signals_blocked
from amdvi_lab.vm.wiring import IommuFiles

Qmp = Callable[..., Any]

SLOW_LIBRARIES = "numpy.ma", "amdvi_lab.vm.result", "amdvi_lab.vm.monitor"


def addressed(qmp: Qmp, iommu: str | None) -> Qmp:
    """Adds `iommu=` to each command, which the model needs if the machine has several IOMMUs."""
    return partial(qmp, iommu=iommu) if iommu else qmp


class Observers:
    def __init__(self, config: VmConfig, scratch: Scratch) -> None:
        self._config = config
        self._scratch = scratch
        self._resources = ExitStack()
        self._libraries = iter(SLOW_LIBRARIES)
        self._files: list[tuple[Qmp, Path | None, Path | None]] = []  # as this process opens them
        self.qemu_files: dict[str | None, IommuFiles] = {}  # see Wiring, for this and the next
        self.fd_sets: dict[int, int] = {}
        self.recorders: dict[Iommu, Recorder] = {}
        self.checkers: list[Checker] = []
        self.names: dict[str, str] = {}  # from QEMU's path of a trace to the user's

    def close(self) -> None:
        self._resources.close()

    def _trace(self, iommu: Iommu, keeps_trace: bool) -> NamedTrace | Path | None:
        name = self._config.trace and iommu.trace_name(self._config.trace)
        if name and (name.is_file() or not name.exists()):
            named = self._resources.enter_context(closing(NamedTrace(name)))
            self._scratch.hand_on(named.fd)
            self.fd_sets[named.fd_set] = named.fd
            self.names[str(named.qemu_path)] = str(name)
            return named
        return self._scratch.file() if self._config.check and keeps_trace else name

    def open(
        self, iommus: Sequence[Iommu], knowledge: Knowledge, qmp: Qmp, *, keeps_trace: bool
    ) -> None:
        for iommu in iommus:
            trace, verdict = self._trace(iommu, keeps_trace), None
            own_qmp = addressed(qmp, iommu.id)
            if trace:
                self.recorders[iommu] = Recorder(trace, knowledge.symbols, own_qmp)
            if self._config.check:
                verdict = self._scratch.file_in_memory("verdict")
                self.checkers.append(Checker(verdict, knowledge.symbols, own_qmp))
            path = trace.qemu_path if isinstance(trace, NamedTrace) else trace
            self.qemu_files[iommu.id] = IommuFiles(path, verdict)
            own_path = path_of(trace.fd) if isinstance(trace, NamedTrace) else trace
            self._files.append((own_qmp, own_path, verdict))

    def load_a_library(self) -> None:
        """Imports one module that the end of the run needs. Call it while waiting for the guest."""
        if (self.recorders or self.checkers) and (name := next(self._libraries, None)):
            # Importing can swallow what a signal's handler raises, or make an ImportError of it.
            with signals_blocked():
                import_module(name)

    def read_files(self) -> Iterator[bytes]:
        """The content of each trace and verdict. The machine must be stopped."""
        for qmp, trace, verdict in self._files:
            size = qmp("amd-iommu-sync-trace")["offset"] if trace or verdict else 0
            if trace and trace.stat().st_size != size:
                raise OSError("the trace could not be written")
            yield from (path.read_bytes() for path in (trace, verdict) if path)

    def write_files(self, contents: Sequence[bytes]) -> None:
        """Writes back what `read_files` gave, for a restored machine to append to."""
        paths = [path for _, trace, verdict in self._files for path in (trace, verdict) if path]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content)
