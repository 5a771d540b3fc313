# SPDX-License-Identifier: GPL-2.0-or-later
"""Reads a user's file up to a size limit, since the path may name a disk image by mistake."""

import io
import os
from pathlib import Path
from typing import BinaryIO

from amdvi_lab.text.units import format_size


class TooLarge(ValueError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"it is larger than {format_size(limit)}")


def read_stream(stream: BinaryIO, limit: int) -> bytes:
    """A regular file that is over the limit is refused unread. A pipe is read up to the limit."""
    if os.fstat(stream.fileno()).st_size > limit or len(content := stream.read(limit + 1)) > limit:
        raise TooLarge(limit)
    return content


def read_file(path: Path, limit: int) -> bytes:
    with path.open("rb") as stream:
        return read_stream(stream, limit)


def decode_text(content: bytes) -> str:
    """Decodes UTF-8 or UTF-16, with or without a byte order mark, and with any line ends."""
    is_wide = content[:2] in (b"\xff\xfe", b"\xfe\xff")
    encoding = "utf-16" if is_wide else "utf-8-sig"
    return io.TextIOWrapper(io.BytesIO(content), encoding, errors="replace").read()
