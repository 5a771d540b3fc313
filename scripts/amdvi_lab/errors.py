# SPDX-License-Identifier: GPL-2.0-or-later
"""Errors that are shown to the user as a message, each with its exit status."""

import signal

INCONCLUSIVE_STATUS = 122
FINDINGS_STATUS = 123


class LabError(Exception):
    """The lab could not do what was asked. `detail` is shown below the one-line message."""

    status = 125

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.message}\n{self.detail}".rstrip()


class UsageError(LabError):
    status = 2


class LostVm(LabError):
    """The guest or QEMU went away. This is not a failure of the command in it."""


class LostTrace(LabError):
    """The trace could not be written. A checked run still has its result."""


class LostTarget(LabError):
    """There is no connection to a real machine, or no longer."""


class TimedOut(LabError):
    status = 124


class Interrupted(KeyboardInterrupt):
    """A signal told us to stop. A Vm that it passes through puts its console into `detail`."""

    def __init__(self, signal_number: int = signal.SIGINT) -> None:
        super().__init__()
        self.signal_number = signal_number
        self.detail = ""
