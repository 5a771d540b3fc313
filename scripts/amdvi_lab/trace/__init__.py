# SPDX-License-Identifier: GPL-2.0-or-later
"""Reading what `--trace` recorded."""

from amdvi_lab.trace.reader import Trace, TraceError
from amdvi_lab.trace.records import (
    Command,
    Fault,
    Opcode,
    PageRequest,
    Record,
    Reset,
    Stage,
    Step,
    Translation,
)

__all__ = [
    "Command",
    "Fault",
    "Opcode",
    "PageRequest",
    "Record",
    "Reset",
    "Stage",
    "Step",
    "Trace",
    "TraceError",
    "Translation",
]
