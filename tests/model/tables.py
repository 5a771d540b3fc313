# SPDX-License-Identifier: GPL-2.0-or-later
"""Page tables in the machine's memory."""

from layouts import (
    ADDRESS,
    GV,
    IR,
    IW,
    PAGE,
    PRESENT,
    PS,
    RW,
    US,
    encode_size,
    index,
    level_size,
    next_level,
)


class Tables:
    def __init__(self, rig, levels):
        self.rig = rig
        self.levels = levels
        self.root = self.new_table()

    def new_table(self):
        return self.rig.page()

    def located(self, address):
        return address

    def slot(self, address, level=1):
        """Where the entry for `address` at `level` is, with the tables above it made."""
        table = self.root
        for above in range(self.levels, level, -1):
            slot = self.located(table) + 8 * index(address, above)
            if not self.rig.read(slot) & PRESENT:
                self.rig.write(slot, self.directory(self.new_table(), above))
            table = self.rig.read(slot) & ADDRESS
        return self.located(table) + 8 * index(address, level)

    def edit(self, address, level=1, set=0, clear=0):
        self.rig.edit(self.slot(address, level), set, clear)

    def entry(self, address, level=1):
        return self.rig.read(self.slot(address, level))

    def unmap(self, address, level=1):
        self.rig.write(self.slot(address, level), 0)


class HostTables(Tables):
    def directory(self, table, level):
        return table | next_level(level - 1) | IR | IW | PRESENT

    def map(self, address, frame=None, level=1, bits=IR | IW):
        """Returns the frame, which is a new page unless one is given."""
        frame = self.rig.page() if frame is None else frame
        self.rig.write(self.slot(address, level), frame | bits | PRESENT)
        return frame

    def map_sized(self, address, frame, size, level=1):
        for offset in range(0, size, level_size(level)):
            self.map(address + offset, encode_size(frame, size), level, IR | IW | next_level(7))

    def dte(self):
        return self.root | next_level(self.levels)


class GuestTables(Tables):
    """With `host`, each guest-physical page is given a different system address."""

    def __init__(self, rig, levels=4, host=None):
        self.host = host
        super().__init__(rig, levels)

    def new_table(self):
        return self.rig.guest_page(self.host)

    def located(self, address):
        return self.rig.system_address(address)

    def directory(self, table, level):
        return table | RW | US | PRESENT

    def map(self, address, frame=None, level=1, bits=RW | US):
        """Returns the system address of the frame."""
        frame = self.new_table() if frame is None else frame
        self.rig.write(self.slot(address, level), frame | bits | PRESENT | (PS if level > 1 else 0))
        return self.located(frame)


class Gcr3Table(GuestTables):
    def __init__(self, rig, levels=2, host=None):
        super().__init__(rig, levels, host)
        self.root = rig.page()

    def directory(self, table, level):
        return table | PRESENT

    def pasid_slot(self, pasid, level=1):
        return self.slot(pasid * PAGE, level)

    def bind(self, pasid, tables):
        self.rig.write(self.pasid_slot(pasid), tables.root | PRESENT)

    def dte(self):
        pointer = (self.root >> 12 & 7) << 58 | (self.root >> 15 & 0xFFFF) << 80
        return GV | (self.levels - 1) << 56 | pointer | self.root >> 31 << 107
