# SPDX-License-Identifier: GPL-2.0-or-later
"""The model alone. These tests must pass on a QEMU that was built without hw/dma-check."""

from rig_fixtures import full_rig, launch, make_rig, make_traced, rig  # noqa: F401
