# SPDX-License-Identifier: GPL-2.0-or-later
"""One QEMU process, and its monitor."""

import os
import socket
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from amdvi_lab.errors import LabError, LostVm
from amdvi_lab.vm.console import Log

if TYPE_CHECKING:
    from concurrent.futures import Future

    from amdvi_lab.vm.monitor import Monitor

QMP_SECONDS = 60
EXIT_SECONDS = 5
MIGRATION_SECONDS = 120


class QmpError(LabError):
    """QEMU refused a command."""


class MigrationFailed(LabError):
    """QEMU could not save or load the VM."""


def tied_to_us(argv: Sequence[str | Path]) -> list[str | Path]:
    """A command that dies with the calling thread, from its first instruction on.

    The signal is sent only if we die after the child has asked for it, so the child then looks
    whether we are still there. QEMU later asks for SIGTERM instead, and so can end its trace.
    """
    script = f'[ $PPID = {os.getpid()} ] && exec "$@"'
    return ["setpriv", "--pdeathsig=KILL", "sh", "-c", script, "sh", *argv]


class QemuProcess:
    """Create it, give `qmp_fd` to QEMU on the command line, and `start` it."""

    def __init__(self) -> None:
        self._ours, self._theirs = socket.socketpair()
        self.qmp_fd = self._theirs.fileno()
        self.stderr = Log()
        self._process: subprocess.Popen[bytes] | None = None
        self._monitor: Monitor | None = None

    def start(self, argv: Sequence[str], fds: Sequence[int]) -> None:
        # In a session of its own, so that Ctrl-C reaches us alone and we can say what happened.
        self._process = subprocess.Popen(
            tied_to_us(argv),
            stdin=subprocess.DEVNULL,
            stdout=self.stderr.fd,
            stderr=self.stderr.fd,
            pass_fds=[self.qmp_fd, *fds],
            start_new_session=True,
        )
        self._theirs.close()

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def exit_status(self) -> int | None:
        return self._process.poll() if self._process else None

    def send(self, command: str, arguments: dict[str, Any] | None = None) -> "Future[Any]":
        """As `qmp`, but it does not wait for the answer."""
        # Importing it takes a tenth of a second, which is better spent while the guest boots.
        from amdvi_lab.vm.monitor import Monitor

        if not self._monitor:
            self._monitor = Monitor(self._ours, QMP_SECONDS)
        return self._monitor.send(command, arguments or {})

    def qmp(self, command: str, arguments: dict[str, Any] | None = None) -> Any:
        from qemu.qmp import ExecuteError, QMPError

        try:
            return self.send(command, arguments).result()
        except ExecuteError as error:
            raise QmpError(str(error)) from None
        except (QMPError, OSError, EOFError) as error:
            raise LostVm(f"QEMU did not answer {command}", self.stderr.recent()) from error

    def take_events(self) -> list[dict[str, Any]]:
        # QEMU sends this command's answer after all earlier events.
        self.qmp("query-status")
        return self._monitor.take_events() if self._monitor else []

    def migrate(self, command: str, path: Path, offset: int = 0) -> None:
        """`migrate` to a file, or `migrate-incoming` from one, and wait for the end."""
        address = {"transport": "file", "filename": str(path), "offset": offset}
        self.qmp("migrate-set-parameters", {"max-bandwidth": 1 << 40})
        self.qmp(command, {"channels": [{"channel-type": "main", "addr": address}]})

        deadline = time.monotonic() + MIGRATION_SECONDS
        while (state := self.qmp("query-migrate")).get("status") != "completed":
            if state.get("status") == "failed" or time.monotonic() > deadline:
                reason = state.get("error-desc", "it did not finish")
                raise MigrationFailed(f"{command} failed: {reason}")
            time.sleep(0.01)

    def save_mappable(self, path: Path, offset: int) -> None:
        """Saves the VM in the mapped-ram format, so that a later QEMU can mmap its RAM."""

        def set_format(is_mappable: bool) -> None:
            setting = {"capability": "mapped-ram", "state": is_mappable}
            self.qmp("migrate-set-capabilities", {"capabilities": [setting]})

        set_format(True)
        try:
            self.migrate("migrate", path, offset)
        except LabError:
            set_format(False)
            raise
        # Not after an interruption. QEMU would still be migrating and refuse, and its error would
        # take the interruption's place.
        set_format(False)

    def stop(self) -> None:
        """Sends SIGTERM, so that QEMU completes the trace, and SIGKILL if it does not exit."""
        if self._process and self._process.poll() is None:
            self._process.terminate()
            try:
                self._process.wait(EXIT_SECONDS)
            except subprocess.TimeoutExpired:
                pass
            finally:
                self._process.kill()
                self._process.wait()

    def close(self) -> None:
        self.stop()
        if self._monitor:
            self._monitor.close()
        for resource in (self._ours, self._theirs, self.stderr):
            resource.close()
