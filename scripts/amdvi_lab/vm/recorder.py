# SPDX-License-Identifier: GPL-2.0-or-later
"""A running VM's trace."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from amdvi_lab import trace_lock
from amdvi_lab.errors import LostTrace, LostVm, UsageError
from amdvi_lab.guests.symbols import Symbols
from amdvi_lab.stored import TRACE_MAGIC
from amdvi_lab.vm.scratch import path_of

# Not at run time: numpy takes long to load, and most runs have no trace.
if TYPE_CHECKING:
    from amdvi_lab.trace import Trace

# Gives what the harness adds to a trace, for the virtual time at which that ends.
LastRecords = Callable[[int], bytes]

FIRST_FD_SET = 1000  # clear of any that a user numbers from 0


class NamedTrace:
    """The file of `--trace`. This run holds it open and locked, even if it is renamed.

    An older trace is replaced only once the machine runs, or has a snapshot to start from.
    """

    def __init__(self, name: Path) -> None:
        self.name = name
        self._is_new = not name.exists()
        try:
            self.fd = os.open(name, os.O_RDWR | os.O_CREAT, 0o666)
        except OSError as error:
            raise UsageError(f"--trace: cannot write {name}: {error.strerror}") from None
        self._found = os.fstat(self.fd)
        if refusal := self._why_not():
            os.close(self.fd)
            raise UsageError(f"--trace: {name} {refusal}")
        self._is_open = True
        # QEMU must share our open file, or our lock would keep it out.
        self.fd_set = FIRST_FD_SET + self.fd
        self.qemu_path = Path(f"/dev/fdset/{self.fd_set}")

    def _why_not(self) -> str | None:
        if not trace_lock.hold(self.fd):
            return "is in use by another run"
        if os.pread(self.fd, len(TRACE_MAGIC), 0) not in (b"", TRACE_MAGIC):
            return "is not a trace, so it is not replaced"
        return None

    def _has_its_name(self) -> bool:
        with suppress(OSError):
            return os.path.samestat(self.name.stat(), self._found)
        return False

    def path(self) -> Path:
        return path_of(self.fd) if self._is_open and not self._has_its_name() else self.name

    def was_written(self) -> bool:
        now = os.fstat(self.fd)
        return (now.st_size, now.st_mtime_ns) != (self._found.st_size, self._found.st_mtime_ns)

    def close(self) -> None:
        if self._is_new and self._has_its_name() and not os.fstat(self.fd).st_size:
            self.name.resolve().unlink()
        self._is_open = False
        os.close(self.fd)


class Recorder:
    """Reads one IOMMU's trace while the VM runs. `file` is the user's, or a temporary file."""

    def __init__(
        self, file: NamedTrace | Path, symbols: Symbols | Path | None, qmp: Callable[..., Any]
    ) -> None:
        self._file = file
        self._symbols = symbols
        self._qmp = qmp
        self._opened: Trace | None = None
        self._has_ended = False

    def _path(self) -> Path:
        return self._file if isinstance(self._file, Path) else self._file.path()

    def _whole(self) -> "Trace":
        from amdvi_lab.trace import Trace

        if not self._opened or self._opened.path != self._path():
            self._opened = Trace(self._path(), self._symbols)
        return self._opened

    def sync(self, marker: str | None = None) -> int | None:
        """Returns how far the file reaches, or None once it has ended."""
        if self._has_ended:
            return None
        arguments = {} if marker is None else {"marker": marker}
        return int(self._qmp("amd-iommu-sync-trace", **arguments)["offset"])

    def trace(self) -> "Trace":
        stop = self.sync()
        return self._whole().part(self._whole().start, stop)

    @contextmanager
    def recording(self) -> Iterator["Trace"]:
        start = self.sync() or self._whole().file.end()
        part = self._whole().part(start, start)
        yield part
        part.stop = self.sync()

    def finish(self, last_records: LastRecords | None = None) -> None:
        """Adds the harness's records and the symbols to the user's file. QEMU must have exited."""
        self._has_ended = True
        if isinstance(self._file, NamedTrace) and self._file.was_written():
            self._complete(self._file.path(), self._file.name, last_records)

    def _complete(self, path: Path, name: Path, last_records: LastRecords | None) -> None:
        from amdvi_lab.trace.file import TraceFile
        from amdvi_lab.trace.index import add_symbols

        try:
            file = TraceFile(path)
            if last_records and (records := last_records(file.last_time())):
                file.append(records)
            if self._symbols:
                add_symbols(path, self._symbols)
        except OSError as error:
            raise LostTrace(f"cannot write the trace '{name}': {error.strerror}") from None

    def save(self, path: Path, last_records: LastRecords | None = None) -> None:
        """Copies the trace so far to `path`."""
        try:
            self.sync()
        except LostVm:
            self._has_ended = True
        shutil.copyfile(self._path(), path)
        self._complete(path, path, last_records)
