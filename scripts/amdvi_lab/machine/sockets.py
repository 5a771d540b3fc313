# SPDX-License-Identifier: GPL-2.0-or-later
"""The paths of QEMU's Unix sockets, checked first since QEMU deletes any file at such a path."""

import errno
import os
import socket
from collections.abc import Iterable
from pathlib import Path

from amdvi_lab.errors import UsageError
from amdvi_lab.machine.device import Device

MAX_PATH_BYTES = 107  # sockaddr_un.sun_path, without its NUL


def _is_bound(path: Path) -> bool:
    # Connecting a datagram socket asks the kernel, and disturbs no server. The answer is
    # ECONNREFUSED only if no process has the socket open any more.
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as probe:
        return probe.connect_ex(str(path)) not in (errno.ECONNREFUSED, errno.ENOENT)


def check_free_for(devices: Iterable[Device], gdb: Path | None = None) -> None:
    """Refuses a socket's path unless it is unused, or is a socket whose server has gone."""
    paths = [backend.socket for device in devices for backend in device.backends]
    seen = set()
    for path in filter(None, [*paths, gdb]):
        if len(bytes(path)) > MAX_PATH_BYTES:
            raise UsageError(f"{path} is too long for a socket: at most {MAX_PATH_BYTES} bytes")
        if path.is_symlink() or (path.exists() and not path.is_socket()):
            raise UsageError(f"{path} is not a socket, so it is not replaced")
        if (real := os.path.realpath(path)) in seen or (path.exists() and _is_bound(path)):
            raise UsageError(f"the socket {path} is in use, so it is not replaced")
        seen.add(real)
