# SPDX-License-Identifier: GPL-2.0-or-later
"""A rig that writes a trace, and can send the markers of a kernel."""

from contextlib import contextmanager

from amdvi_lab.trace import Trace
from layouts import PAGE
from rig import DEVICE, DOMAIN, Rig

GRACE = 1_000_000_000
MARKER, PORT = 0x60_0000, 0x5A0
TEXT, MAP, UNMAP, EDIT, REVOKE, FREE_TABLE, EDIT_DEVICE, REVOKE_DEVICE = range(1, 9)


class TracedRig(Rig):
    def __init__(self, path, *arguments, marks=True, **properties):
        super().__init__(*arguments, trace=path, **properties)
        self.path = path
        self.marks = marks
        self.power_on().enable()

    def mark(self, kind, first=0, size=1, id=DOMAIN, pasid=None, target=0, text=b""):
        if not self.marks:
            return
        header = kind | id << 16 | (0 if pasid is None else 1 << 8 | pasid << 32)
        words = (header, first, first + size - 1, target)
        content = b"".join(word.to_bytes(8, "little") for word in words) + text
        self.write_bytes(MARKER, content.ljust(256, b"\0"))
        self.ask(f"outl {PORT:#x} {MARKER // 256:#x}")

    @contextmanager
    def revoking(self, first, size=PAGE, **space):
        self.mark(EDIT, first, size, **space)
        yield
        self.mark(REVOKE, first, size, **space)

    @contextmanager
    def changing_dte(self):
        self.mark(EDIT_DEVICE, id=DEVICE)
        yield
        self.mark(REVOKE_DEVICE, id=DEVICE)

    def trace(self):
        self.qmp("amd-iommu-sync-trace")
        return Trace(self.path)

    def findings(self):
        """So far."""
        return self.trace().findings()

    def end(self):
        self.process.stop()
        return Trace(self.path)
