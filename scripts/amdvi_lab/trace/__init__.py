# SPDX-License-Identifier: GPL-2.0-or-later
"""Reads the files that `--trace` writes, and the checker's verdict, which has the same format.

A trace is a JSON header and then records of 64 bytes; docs/trace-format.md has the layout.
`file.py` reads them as numpy rows, `decode.py` makes a typed Record of one row, and `Trace` in
`reader.py` is the public interface. The other modules filter, print, sum, export or replay records.

A file is read in chunks, so it may be larger than memory, and it may still be growing. It is not
trusted: a damaged file raises TraceError. Files of every earlier format version can be read.
"""

from amdvi_lab.selection import Selection
from amdvi_lab.trace.file import TraceError
from amdvi_lab.trace.reader import Trace
from amdvi_lab.trace.records import (
    Action,
    Command,
    Fault,
    Finding,
    Frame,
    Injection,
    Mapping,
    Marker,
    NestedLookup,
    Opcode,
    PageRequest,
    Record,
    Register,
    Reset,
    Stage,
    Step,
    Translation,
    Window,
)

__all__ = [
    "Action",
    "Command",
    "Fault",
    "Finding",
    "Frame",
    "Injection",
    "Mapping",
    "Marker",
    "NestedLookup",
    "Opcode",
    "PageRequest",
    "Record",
    "Register",
    "Reset",
    "Selection",
    "Stage",
    "Step",
    "Trace",
    "TraceError",
    "Translation",
    "Window",
]
