# SPDX-License-Identifier: GPL-2.0-or-later
"""Where QEMU listens for gdb. Whoever connects gets its monitor, and so the user's files."""

import os
import secrets
import stat
import tempfile
from contextlib import suppress
from pathlib import Path


def _private_folder() -> Path:
    """The folder is never removed, since a command line from `--dry-run` must work later."""
    # Not below TMPDIR or the cache, which can be too long for a socket's name.
    folder = Path(f"/tmp/amdvi-lab-{os.geteuid()}")
    with suppress(FileExistsError):
        folder.mkdir(mode=0o700)
    status = folder.lstat()
    if stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid() and not status.st_mode & 0o77:
        return folder
    # Another user has taken the name.
    return Path(tempfile.mkdtemp(prefix="amdvi-lab-", dir="/tmp"))


def private_socket() -> Path:
    """An unused name, in a folder that only this user can enter."""
    return _private_folder() / f"gdb-{secrets.token_hex(4)}"
