# SPDX-License-Identifier: GPL-2.0-or-later
"""The lock that says that a run is writing a trace: a write lock on the file's first byte.

It belongs to the open file, not to a process. So a child that inherits the descriptor shares
it, and it goes when the last of them has closed it or died.
"""

import fcntl
import os
import struct
from pathlib import Path

# Linux's struct flock: type, whence, start, length and process
FLOCK = struct.Struct("hhqqi4x")
FIRST_BYTE = FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 1, 0)


def hold(fd: int) -> bool:
    """Take the lock on a file that is open for writing. False if another writer has it."""
    try:
        fcntl.fcntl(fd, fcntl.F_OFD_SETLK, FIRST_BYTE)
    except BlockingIOError:
        return False
    return True


def is_held(path: Path) -> bool:
    """Tests the lock without taking it, so no run is kept from starting. False with no file."""
    try:
        # Without O_NONBLOCK, opening a named pipe would wait for its writer.
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except FileNotFoundError:
        return False
    try:
        kind, *_ = FLOCK.unpack(fcntl.fcntl(fd, fcntl.F_OFD_GETLK, FIRST_BYTE))
    except OSError:  # The file system has no locks.
        return False
    finally:
        os.close(fd)
    return bool(kind != fcntl.F_UNLCK)
