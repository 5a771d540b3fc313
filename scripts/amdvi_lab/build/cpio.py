# SPDX-License-Identifier: GPL-2.0-or-later
"""Writing an initramfs: a cpio archive in the "newc" format."""

import os
import stat
from pathlib import PurePosixPath


class Archive:
    """Needs no root to hold device nodes, and gives the same bytes for the same content."""

    def __init__(self) -> None:
        self._members: list[bytes] = []
        self._directories = {"."}

    def _member(self, name: str, mode: int, data: bytes = b"", device: int = 0) -> bytes:
        encoded = name.encode() + b"\0"
        inode, links = len(self._members) + 1, 1
        fields = (inode, mode, 0, 0, links, 0, len(data), 0, 0)
        fields_of_name = (os.major(device), os.minor(device), len(encoded), 0)
        header = b"070701" + b"".join(b"%08x" % n for n in fields + fields_of_name) + encoded
        return b"".join(part + b"\0" * (-len(part) % 4) for part in (header, data))

    def _add(self, name: str, mode: int, data: bytes = b"", device: int = 0) -> None:
        self.directory(str(PurePosixPath(name).parent))
        self._members.append(self._member(name, mode, data, device))

    def directory(self, name: str, mode: int = 0o755) -> None:
        if name not in self._directories:
            self._directories.add(name)
            self._add(name, stat.S_IFDIR | mode)

    def file(self, name: str, data: bytes, mode: int = 0o644) -> None:
        self._add(name, stat.S_IFREG | mode, data)

    def symlink(self, name: str, target: str) -> None:
        self._add(name, stat.S_IFLNK | 0o777, target.encode())

    def character_device(self, name: str, major: int, minor: int) -> None:
        self._add(name, stat.S_IFCHR | 0o600, device=os.makedev(major, minor))

    def finish(self) -> bytes:
        return b"".join(self._members) + self._member("TRAILER!!!", 0)
