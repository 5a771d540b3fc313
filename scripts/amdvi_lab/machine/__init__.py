# SPDX-License-Identifier: GPL-2.0-or-later
"""A machine as data: its IOMMUs, buses and devices, and QEMU's arguments for them.

`--device`, a `--machine` file or a real machine's profile (`twin.py`) gives DeviceSpecs.
`catalogue.py` turns each into a Device, and a Machine holds those with its IOMMUs.

Nothing here starts a process or knows the guest. Only `slots.py` allocates PCI slots, and the
built-in devices have the same slots in every machine. A user's disk image is never written to.
"""

from amdvi_lab.machine.description import Machine
from amdvi_lab.machine.device import Backend, Device, Slot
from amdvi_lab.machine.iommu import Iommu

__all__ = ["Backend", "Device", "Iommu", "Machine", "Slot"]
