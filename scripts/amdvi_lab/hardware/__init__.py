# SPDX-License-Identifier: GPL-2.0-or-later
"""Runs tests on a real machine, and compares its IOMMU with the model.

`machines.py` runs commands locally or over SSH, and `loan.py` borrows one PCI device there.
`experiments.py`, `results.py` and `validate.py` are `amdvi-lab validate`.

A borrowed device goes back to its driver even if this process dies, since the program device-guard
on that machine returns it when the heartbeats stop.
"""

from amdvi_lab.hardware.loan import borrow

__all__ = ["borrow"]
