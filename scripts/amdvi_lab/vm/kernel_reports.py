# SPDX-License-Identifier: GPL-2.0-or-later
"""Collects the guest kernel's own bug reports, such as those of WARN(), KASAN and lockdep."""

from collections.abc import Callable

from amdvi_lab.guests import Guest
from amdvi_lab.guests.linux_reports import Report
from amdvi_lab.target import Target


class KernelReports:
    """From the console, which outlives a crash, and from the log, which has every level."""

    def __init__(self, guest: Guest, read_console: Callable[[], str]) -> None:
        self._guest = guest
        self._read_console = read_console
        self._logged: list[Report] = []

    def read_log(self, target: Target) -> None:
        self._logged = self._guest.bug_reports(self._guest.read_log(target))

    def keep(self) -> None:
        """Copies the console's text. Call it before the console is closed."""
        text = self._read_console()
        self._read_console = lambda: text

    def __call__(self) -> list[Report]:
        """All so far. Those that only the log has come last."""
        shown = self._guest.bug_reports(self._read_console())
        titles = {report.title for report in shown}
        return shown + [report for report in self._logged if report.title not in titles]
