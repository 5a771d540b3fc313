# SPDX-License-Identifier: GPL-2.0-or-later
"""A drive that has its bridge's requester ID, and a script that moves the drives' interrupts."""

from amdvi_lab.exercise import plan, steps

BEHIND_A_BRIDGE = plan.BRIDGE[:2]
MOVE_INTERRUPTS = steps.MOVE_INTERRUPTS.script
