# SPDX-License-Identifier: GPL-2.0-or-later
"""Linux as released, built as a user's own tree. The tests that need it share one build."""

from amdvi_lab.build import kernel

# No test uses these there, and they take long to compile.
KCONFIG = "NET=n", "USB_SUPPORT=n", "SCSI=n", "ATA=n", "IO_URING=n", "INTEL_IOMMU=n"


def tree():
    return kernel.UNPATCHED_TREE.unpacked()
