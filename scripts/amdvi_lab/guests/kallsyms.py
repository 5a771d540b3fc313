# SPDX-License-Identifier: GPL-2.0-or-later
"""The names that Linux and Xen carry for their own backtraces, found in their read-only data.

Nothing points at the tables, so they are found by their format. In order, they are the number of
symbols; the names, as lengths and tokens; markers, which give the offset of each 256th name;
256 tokens; and an index to those. The symbols' offsets come first, or since Linux 6.4 last.
"""

import re
import struct
from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from amdvi_lab.guests.elf import Elf, Function, Symbol, functions_in

# A character that occurs in a name is its own token.
DIGITS = b"".join(b"%c\0" % digit for digit in b"0123456789")
TOKENS = 256
MARKED = 256
LEAST_MARKERS = 8
BYTES_PER_MARKER = range(2 * MARKED, 128 * MARKED)
MAX_CANDIDATES = 64
XEN_TEXT = 0xFFFF82D040200000


def _aligned(offset: int) -> set[int]:
    """Tables start at a multiple of eight bytes, or lately of four."""
    return {offset + -offset % 4, offset + -offset % 8}


def _token_tables(data: bytes) -> Iterator[tuple[int, list[str], int]]:
    """The start of each, its tokens, and the end of its index."""
    the_rest = re.compile(rb"(?:[^\0]{0,512}\0){%d}" % (TOKENS - ord("0")))
    for digits in islice(re.finditer(DIGITS, data), MAX_CANDIDATES):
        rest = the_rest.match(data, digits.start())
        for at in _aligned(rest.end()) if rest else ():
            index = struct.unpack(f"<{TOKENS}H", data[at : at + 2 * TOKENS].ljust(2 * TOKENS))
            start = digits.start() - index[ord("0")]
            tokens = data[start:at].decode("latin-1").split("\0")[:TOKENS]
            if len(tokens) == TOKENS and index[-1] == sum(len(t) + 1 for t in tokens[:-1]):
                yield start, tokens, at + 2 * TOKENS


def _names(data: bytes, at: int, count: int) -> Iterator[slice]:
    for _ in range(count):
        length, at = data[at], at + 1
        if length & 0x80:
            length, at = length & 0x7F | data[at] << 7, at + 1
        yield slice(at, at + length)
        at += length


def _name_tables(data: bytes, tokens_at: int) -> Iterator[tuple[int, int, int]]:
    """Where the number of symbols lies, that number, and where their names start."""
    words = np.frombuffer(data, "<u4", tokens_at // 4).astype(np.int64)
    steps = np.diff(words)
    is_step = np.append((steps >= BYTES_PER_MARKER.start) & (steps < BYTES_PER_MARKER.stop), False)
    starts = np.flatnonzero((words == 0) & is_step).tolist()
    runs = (at for at in reversed(starts) if is_step[at : at + LEAST_MARKERS].all())
    for first in islice(runs, MAX_CANDIDATES):
        # The word after the last marker may look like one more.
        markers = int(np.argmin(is_step[first:])) + 1
        latest = first - int(words[first + markers - 2]) // 4
        for word in range(latest, max(latest - BYTES_PER_MARKER.stop // 2, 0), -1):
            count = int(words[word])
            if (markers - 2) * MARKED < count <= markers * MARKED:
                for at in _aligned(4 * word + 4):
                    if [*_names(data, at, MARKED)][-1].stop - at == words[first + 1]:
                        yield 4 * word, count, at


def _decodings(offsets: NDArray[np.int64]) -> Iterator[NDArray[np.int64]]:
    """By each encoding that Linux has had. Only the right one gives a sorted list."""
    yield offsets
    # Those that are not negative are per-CPU variables.
    yield np.where(offsets < 0, -offsets, 0)
    # Each is relative to its own address.
    yield offsets + 4 * np.arange(len(offsets))


def _addresses(data: bytes, starts: set[int], count: int) -> Iterator[NDArray[np.int64]]:
    for at in starts:
        if 0 <= at <= len(data) - 4 * count:
            for decoded in _decodings(np.frombuffer(data, "<i4", count, at).astype(np.int64)):
                steps = np.diff(decoded)
                if (steps >= 0).all() and np.count_nonzero(steps > 4) > count // 2:
                    yield decoded


def read(rodata: bytes, text_address: int) -> list[Symbol]:
    """In order of address. Empty if there are none."""
    for tokens_at, tokens, end in _token_tables(rodata):
        for count_at, count, names_at in _name_tables(rodata, tokens_at):
            # In Linux, offsets that come first are followed by their base, of eight bytes.
            before = count_at - 4 * count
            # The index is aligned and has 512 bytes, so no padding follows it.
            starts = {end, (before - 8) & ~7, before, before & ~7}
            for addresses in _addresses(rodata, starts, count):
                packed = (rodata[name] for name in _names(rodata, names_at, count))
                # Each starts with a letter for its type.
                names = [name.decode("latin-1").translate(tokens)[1:] for name in packed]
                base = text_address - int(addresses[names.index("_stext")])
                return [Symbol(base + a, n) for a, n in zip(addresses.tolist(), names, strict=True)]
    return []


def xens_functions(image: Elf) -> list[Function]:
    """The image that boots is all one section, at its physical address."""
    if b"Xen version" not in (whole := image.section(".text")).content:
        return []
    # A static function's name has its file in front.
    symbols = [Symbol(s.address, s.name.rpartition("#")[2]) for s in read(whole.content, XEN_TEXT)]
    at = {symbol.name: symbol.address for symbol in symbols}
    code = [range(at["_stext"], at["_etext"]), range(at["_sinittext"], at["_einittext"])]
    return functions_in(code, symbols)
