# SPDX-License-Identifier: GPL-2.0-or-later
"""Writes a file that the user has named. It is replaced atomically, and never if it is a trace."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from amdvi_lab import trace_lock
from amdvi_lab.errors import LabError, UsageError
from amdvi_lab.stored import TRACE_MAGIC

# These name a file that is open already. Whoever opened it would never see a replacement.
DESCRIPTORS = ("/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd")


def is_stream(path: Path) -> bool:
    """Whether the path can only be appended to, like a pipe or a device."""
    return any(map(path.is_relative_to, DESCRIPTORS)) or (path.exists() and not path.is_file())


def _refuse_trace(path: Path) -> None:
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(TRACE_MAGIC)) == TRACE_MAGIC or trace_lock.is_held(path):
                raise UsageError(f"that would overwrite the trace {path}")


def check(path: Path) -> None:
    """Refuse now what `writing` would refuse after minutes of work."""
    _refuse_trace(path)
    folder = Path(os.path.realpath(path)).parent
    has_folder = is_stream(path) or (folder.is_dir() and os.access(folder, os.W_OK))
    if path.is_dir() or not has_folder or (path.exists() and not os.access(path, os.W_OK)):
        raise UsageError(f"cannot write {path}")


def _inherit(file: BinaryIO, old: Path) -> None:
    """Give `file` the owner and the mode of the one that it is to replace."""
    with suppress(FileNotFoundError):
        status = old.stat()
        # Renaming would get past a file's write protection.
        if not os.access(old, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        with suppress(OSError):  # Only root may give a file away.
            os.fchown(file.fileno(), status.st_uid, status.st_gid)
        os.fchmod(file.fileno(), stat.S_IMODE(status.st_mode))


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    final = Path(os.path.realpath(path))
    partial = final.with_name(f".amdvi-lab-{secrets.token_hex(8)}")
    try:
        with partial.open("xb") as file:
            _inherit(file, final)
            yield file
            file.flush()
            os.fsync(file.fileno())
        # Again, since a run may have taken the name meanwhile.
        _refuse_trace(path)
        partial.replace(final)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """Opens `path`. A regular file is created or replaced only if the block raises nothing."""
    try:
        _refuse_trace(path)
        with path.open("ab") if is_stream(path) else _replacing(path) as file:
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise LabError(f"cannot write {path}: {error.strerror or error}") from None


def write_text(path: Path, text: str) -> None:
    with writing(path) as file:
        file.write(text.encode())
