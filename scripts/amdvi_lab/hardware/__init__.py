# SPDX-License-Identifier: GPL-2.0-or-later
"""A real machine as a target: borrowing one of its devices, and comparing it with the model."""

from amdvi_lab.hardware.loan import borrow

__all__ = ["borrow"]
