# SPDX-License-Identifier: GPL-2.0-or-later
"""Files and sockets that QEMU inherits. None has a name, so none is left however we end."""

import os
import socket
import tempfile
from contextlib import ExitStack
from pathlib import Path


def path_of(fd: int) -> Path:
    """A path that is valid in this process, and in a child that inherits the descriptor."""
    return Path(f"/proc/self/fd/{fd}")


class Scratch:
    """What it makes lasts until `resources` is closed."""

    def __init__(self, resources: ExitStack) -> None:
        self._resources = resources
        self.inherited: list[int] = []

    def hand_on(self, fd: int) -> Path:
        self.inherited.append(fd)
        return path_of(fd)

    def file(self, size: int = 0) -> Path:
        file = self._resources.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
        file.truncate(size)
        return self.hand_on(file.fileno())

    def file_in_memory(self, purpose: str) -> Path:
        """A memfd, so that a full disk cannot cut the file short."""
        fd = os.memfd_create(purpose)
        self._resources.callback(os.close, fd)
        return self.hand_on(fd)

    def disk(self, size: int) -> str:
        return f"format=raw,cache=unsafe,file={self.file(size)},file.locking=off"

    def channel(self) -> tuple[socket.socket, int]:
        """Returns our end and QEMU's.

        QEMU's stays open here, for the new QEMU after a migration.
        """
        ours, theirs = map(self._resources.enter_context, socket.socketpair())
        self.hand_on(theirs.fileno())
        return ours, theirs.fileno()
