# SPDX-License-Identifier: GPL-2.0-or-later
"""Logs that QEMU writes."""

import os
import tempfile

from amdvi_lab.guests import Guest
from amdvi_lab.text.messages import indented_tail

TAIL_BYTES = 64 * 1024
TAIL_LINES = 25


class Log:
    """A file without a name, so that nothing is left behind however we end."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self.fd = self._file.fileno()
        self._seen = 0

    def close(self) -> None:
        self._file.close()

    def add(self, data: bytes) -> None:
        self._file.write(data)
        self._file.flush()

    def _since(self, offset: int) -> str:
        data = os.pread(self.fd, max(0, os.fstat(self.fd).st_size - offset), offset)
        return data.decode(errors="replace").replace("\r", "")

    def text(self) -> str:
        return self._since(0)

    def recent(self) -> str:
        return self._since(max(0, os.fstat(self.fd).st_size - TAIL_BYTES))

    def take_new_lines(self) -> str:
        data = os.pread(self.fd, os.fstat(self.fd).st_size - self._seen, self._seen)
        lines = data[: data.rfind(b"\n") + 1]
        self._seen += len(lines)
        return lines.decode(errors="replace")


def excerpt(console: str, guest: Guest) -> str:
    """The console's last lines.

    If it has a crash report, they reach back to that report's start.
    """
    if not console.strip():
        return "the console is empty"
    crash = guest.crash_report_start(console)
    report_lines = 0 if crash is None else console[crash:].count("\n") + 3
    return "the console ends with:\n" + indented_tail(
        console, min(max(TAIL_LINES, report_lines), 4 * TAIL_LINES)
    )
