# SPDX-License-Identifier: GPL-2.0-or-later
"""A driver for dma-probe, over qtest."""

import time

ID, SOURCE, DESTINATION, LENGTH, FLAGS, PASID, COMMAND, STATUS, DONE, FAULT, CRC32 = range(0, 88, 8)
BUFFER = 0x1000
READ, WRITE, COPY, ABORT = 1, 2, 3, 4
OK, BUSY, WAITING, READ_FAILED, WRITE_FAILED, INVALID, DISABLED, ABORTED, REFUSED = range(9)
FLAG_NAMES = ("interrupt", "pasid", "privileged", "execute", "ats", "pri", "translated", "stray")
ATS_CONTROL, PRI_CONTROL, PASID_CONTROL = 0x106, 0x114, 0x126


class Probe:
    def __init__(self, machine, device, bar):
        self.machine = machine
        self.device = device
        self.bar = bar

    def enable(self):
        write = self.machine.config_write
        write(self.device, 0x10, self.bar)
        write(self.device, 0x04, 0x6, 2)
        write(self.device, ATS_CONTROL, 0x8000, 2)
        write(self.device, PRI_CONTROL, 0x1, 2)
        write(self.device, PASID_CONTROL, 0x7, 2)
        return self

    def get(self, register):
        return self.machine.read(self.bar + register)

    def set(self, register, value):
        self.machine.write(self.bar + register, value)

    def start(self, command, source=0, destination=0, length=8, pasid=None, **flags):
        flags["pasid"] = pasid is not None
        self.set(SOURCE, source)
        self.set(DESTINATION, destination)
        self.set(LENGTH, length)
        self.set(FLAGS, sum(on << FLAG_NAMES.index(name) for name, on in flags.items()))
        self.set(PASID, pasid or 0)
        self.set(COMMAND, command)

    def settle(self):
        deadline = time.monotonic() + 60
        while (status := self.get(STATUS)) == BUSY:
            assert time.monotonic() < deadline
        return status

    def run(self, *arguments, **options):
        self.start(*arguments, **options)
        return self.settle()

    def read(self, address, length=8, **options):
        """The bytes, or None if the read failed."""
        if self.run(READ, source=address, length=length, **options) != OK:
            return None
        return self.machine.read_bytes(self.bar + BUFFER, min(length, 4096))

    def write(self, address, data, length=None, **options):
        self.machine.write_bytes(self.bar + BUFFER, data)
        return self.run(WRITE, destination=address, length=length or len(data), **options)
