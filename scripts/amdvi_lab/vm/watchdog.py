# SPDX-License-Identifier: GPL-2.0-or-later
"""Noticing that a VM is lost or out of time, and saying why."""

import re
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Event

from amdvi_lab.errors import Interrupted, LabError, LostTrace, LostVm, TimedOut, UsageError
from amdvi_lab.guests import Guest
from amdvi_lab.guests.guest import POLL_SECONDS
from amdvi_lab.text.escaping import printable
from amdvi_lab.text.messages import indented_tail
from amdvi_lab.vm import console
from amdvi_lab.vm.config import VmConfig
from amdvi_lab.vm.instance import Instance
from amdvi_lab.vm.sleep import SleepDetector

CRASH_REPORT_SECONDS = 2
# A new kernel closes the agent's port too, until its agent is up.
ASLEEP = "the guest went to sleep or started another kernel; --reboots allows that"

TRACE_FAILED = re.compile(r"cannot write the trace .*")
VERDICT_FAILED = re.compile(r"cannot write the verdict .*")
# A bridge's bus becomes a property of the bridge, under the bridge's id.
ID_IS_TAKEN = re.compile(r"attempt to add duplicate property ('.*?')")
UNINTERESTING = re.compile(r"terminating on signal|hub \d+ is not connected to host network")
SERVER_GONE = re.compile(r"server closed socket|failed to read header")


@dataclass
class Watchdog:
    instance: Instance
    config: VmConfig
    guest: Guest
    timeout: float | None
    cancel: Event | None
    on_message: Callable[[str], object]
    guest_is_up: bool = False
    was_refused: bool = False  # QEMU exited over its command line, so the guest never ran.
    _lost_trace: LostTrace | None = None
    _started: float = field(default_factory=time.monotonic)
    _last_check: float = 0.0
    _sleep: SleepDetector = field(default_factory=SleepDetector)

    def age(self) -> float:
        return time.monotonic() - self._started

    def check(self) -> None:
        now = time.monotonic()
        if now - self._last_check < POLL_SECONDS / 2:
            return
        self._last_check = now

        if self.cancel and self.cancel.is_set():
            raise Interrupted
        if self.instance.qemu.exit_status() is not None:
            raise self._why_qemu_left()
        if (server := self.instance.accel_server) and server.process.poll() is not None:
            raise LostVm("the vfio-user server died", indented_tail(server.log.recent(), 5))
        if self.guest_is_up:
            self.relay_messages(is_running=True)
        # Under gdb, a crashed guest must stay for the user to look at.
        if not self.config.is_debugged and self.guest.cause_of_death(
            self.instance.console.recent()
        ):
            self._wait_for_exit(CRASH_REPORT_SECONDS)
            raise self._why_qemu_left()
        if (
            self.guest_is_up
            and not self.config.reboots
            and self._sleep.is_asleep(self.instance.qemu)
        ):
            raise self.failure(LostVm, ASLEEP)
        if self.timeout is not None and self.age() > self.timeout:
            doing = "the command was still running" if self.guest_is_up else "the guest was booting"
            raise self.failure(TimedOut, f"timed out after {self.timeout:g} s: {doing}")

    def failure(self, kind: type[LabError], message: str) -> LabError:
        # The message may quote the guest, and pytest or a traceback would print it as it is.
        return kind(printable(message), console.excerpt(self.instance.console.recent(), self.guest))

    def relay_messages(self, *, is_running: bool) -> None:
        """Passes QEMU's new messages to `on_message`. Raises for one that reports a failure."""
        for line in self._with_users_paths(self.instance.qemu.stderr.take_new_lines()).splitlines():
            if failure := VERDICT_FAILED.search(line):
                raise LabError(failure[0])
            if (
                is_running
                and self.instance.machine.has("vfio-user-pci")
                and SERVER_GONE.search(line)
            ):
                raise LostVm("the vfio-user server died", indented_tail(line, 1))
            if failure := TRACE_FAILED.search(line):
                self._lost_trace = LostTrace(failure[0])
            elif not UNINTERESTING.search(line):
                self.on_message(line)
        # A checked run goes on without its trace, since the verdict is a file of its own.
        if self._lost_trace and not (is_running and self.config.check):
            raise self._lost_trace

    def _with_users_paths(self, text: str) -> str:
        for path, name in self.instance.observers.names.items():
            text = text.replace(path, name)
        return text

    def _wait_for_exit(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self.instance.qemu.exit_status() is None and time.monotonic() < deadline:
            time.sleep(0.02)

    def _why_qemu_left(self) -> LabError:
        if cause := self.guest.cause_of_death(self.instance.console.recent()):
            return self.failure(LostVm, cause)
        status = self.instance.qemu.exit_status() or 0
        if status == 0:
            when = "before the command ended" if self.guest_is_up else "before its init was ready"
            return self.failure(LostVm, f"the guest powered off or reset {when}")

        said = self.instance.qemu.stderr.recent()
        if not self.guest_is_up and (taken := ID_IS_TAKEN.search(said)):
            self.was_refused = True
            return UsageError(f"a bridge cannot have the id {taken[1]}: QEMU has a use for it")
        if status < 0 or self.guest_is_up:
            how = f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else "an error"
            error = self.failure(LostVm, f"QEMU ended with {how}")
            error.detail = f"{indented_tail(said, 10)}\n{error.detail}".lstrip("\n")
            return error
        self.was_refused = True
        return self._why_qemu_refused(said)

    def _why_qemu_refused(self, said: str) -> LabError:
        complaints = [
            line.partition(": ")[2] if line.startswith("qemu") else line
            for line in said.splitlines()
            if ": warning: " not in line
        ]
        complaint = (complaints or ["it gave no reason"])[0]
        for iommu in self.instance.machine.iommus:
            if (reason := complaint.removeprefix(f"-device {iommu.option()}: ")) != complaint:
                kind = LabError if "trace '" in reason else UsageError
                return kind(self._with_users_paths(reason))
        for device in filter(lambda device: device.asked_as, self.instance.machine.placed):
            words = [*device.arguments()]
            for option, value in zip(words[::2], words[1::2], strict=True):
                if (reason := complaint.removeprefix(f"{option} {value}: ")) != complaint:
                    return UsageError(f"{device.asked_as}: {reason}")

        if "kernel" in complaint and (files := self.guest.own_files()):
            return LabError(f"{files[0]} is not a kernel that QEMU can boot: {complaint}")
        by_user = any(word in complaint for word in self.instance.machine.qemu_args)
        return (UsageError if by_user else LabError)(f"QEMU did not start: {complaint}")
