# SPDX-License-Identifier: GPL-2.0-or-later
"""Text for people and from people: messages, progress, units, tables, and pasted logs.

The harness's own messages go to standard error, since standard output is the guest command's. Text
from a guest, a tool or a file goes through `escaping.py` before it reaches a terminal.
"""
