# SPDX-License-Identifier: GPL-2.0-or-later
"""Our own standard streams, for a guest's command."""

import os
import select
import stat
import termios
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from amdvi_lab.errors import Interrupted, LabError
from amdvi_lab.guests import Streams, Watch
from amdvi_lab.guests.guest import POLL_SECONDS

ESCAPE = b"\x1d"  # Ctrl-]


def _writer(fd: int, watch: Watch) -> Callable[[bytes], None]:
    """A function that writes to `fd`.

    It calls `watch` while it waits, so a time-out still works.
    """
    piece = 1 << 20 if stat.S_ISREG(os.fstat(fd).st_mode) else select.PIPE_BUF

    def write(data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            if not select.select([], [fd], [], POLL_SECONDS)[1]:
                watch()
                continue
            try:
                rest = rest[os.write(fd, rest[:piece]) :]
            except BlockingIOError:
                continue
            except BrokenPipeError:
                raise
            except OSError as error:
                raise LabError(f"cannot write the command's output: {error.strerror}") from None

    return write


def _read_input(size: int) -> bytes:
    try:
        return os.read(0, size)
    except OSError:
        # A closed terminal, or nohup's unreadable input
        return b""


def _read_keys(size: int) -> bytes:
    keys = _read_input(size)
    if ESCAPE in keys or not keys:
        raise Interrupted
    return keys


def _terminal_size() -> tuple[int, int]:
    rows, columns = termios.tcgetwinsize(0)
    return rows or 24, columns or 80


@contextmanager
def own_streams(watch: Watch, *, is_interactive: bool) -> Iterator[Streams]:
    """An interactive command gets each key as it is pressed."""
    output = _writer(1, watch), _writer(2, watch)
    if not is_interactive:
        yield Streams(_read_input, *output, input_fd=0)
        return
    saved = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSANOW)
    try:
        yield Streams(_read_keys, *output, input_fd=0, terminal_size=_terminal_size)
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, saved)
