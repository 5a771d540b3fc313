# SPDX-License-Identifier: GPL-2.0-or-later
"""Linux as released, built as a user's own tree. The tests that need it share one build."""

from amdvi_lab.build import kernel

KCONFIG = (
    # No test uses these there, and they take long to compile.
    *("NET=n", "USB_SUPPORT=n", "SCSI=n", "ATA=n", "IO_URING=n", "INTEL_IOMMU=n"),
    # generic_pt's unit tests, for every format
    *("KUNIT=m", "IOMMU_PT_VTDSS=y", "IOMMU_PT_RISCV64=y", "IOMMU_PT_KUNIT_TEST=m"),
)


def tree():
    return kernel.UNPATCHED_TREE.unpacked()
