# SPDX-License-Identifier: GPL-2.0-or-later
"""The functions of Linux's IOMMU core and AMD driver whose calls say what the tables must hold."""

from enum import IntEnum, auto

from amdvi_lab.guests.dma_api import PAGE_FREES, Need


class Action(IntEnum):
    """AviCoreAction in hw/dma-check/guest/description.h, which lists the arguments of each."""

    MAP = 0
    MAP_LIST = auto()
    MOUNT = auto()
    UNMAP = auto()
    UNMOUNT = auto()
    ATTACH = auto()
    DETACH = auto()
    RELEASE = auto()
    ATTACH_PASID = auto()
    DETACH_PASID = auto()
    TRACK_DIRTY = auto()
    FREE = auto()
    ACTIVATE_IRQ = auto()
    FREE_IRQS = auto()
    PROBE = auto()
    BOOT = auto()
    KEXEC = auto()


FUNCTIONS = {
    "iommu_map": Action.MAP,
    "iommu_map_atomic": Action.MAP,
    "iommu_map_nosync": Action.MAP,
    "iommu_map_sg": Action.MAP_LIST,
    "iommu_map_sg_atomic": Action.MAP_LIST,
    "iommu_map_shared_table": Action.MOUNT,
    "iommu_unmap": Action.UNMAP,
    "iommu_unmap_fast": Action.UNMAP,
    "iommu_unmap_shared_table": Action.UNMOUNT,
    "amd_iommu_attach_device": Action.ATTACH,
    "amd_iommu_identity_attach": Action.ATTACH,
    "blocked_domain_attach_device": Action.ATTACH,
    "nested_attach_device": Action.ATTACH,
    "amd_iommu_detach_device": Action.DETACH,
    "amd_iommu_release_device": Action.RELEASE,
    "iommu_attach_device_pasid": Action.ATTACH_PASID,
    "iommu_detach_device_pasid": Action.DETACH_PASID,
    "amd_iommu_set_dirty_tracking": Action.TRACK_DIRTY,
    "iommu_domain_free": Action.FREE,
    "amd_iommu_domain_free": Action.FREE,
    "irq_remapping_activate": Action.ACTIVATE_IRQ,
    "irq_remapping_free": Action.FREE_IRQS,
    "pci_device_probe": Action.PROBE,
    "rest_init": Action.BOOT,
    "machine_kexec": Action.KEXEC,
}
# If the checker missed one of these, it would report bugs in a correct kernel.
ESSENTIAL = (
    *map(Need, ("iommu_map", "iommu_map_sg", "iommu_unmap", "iommu_unmap_fast")),
    Need("iommu_map_atomic", before=(6, 3)),
    Need("iommu_map_sg_atomic", before=(6, 3)),
    Need("iommu_map_nosync", since=(6, 16)),
    Need("amd_iommu_attach_device"),
    # Later versions attach a blocked domain to a device that goes away.
    Need("amd_iommu_release_device", before=(6, 13)),
    Need("blocked_domain_attach_device", since=(6, 12)),
    Need("nested_attach_device", along_with="amd_iommu_alloc_domain_nested"),
    *map(Need, ("iommu_domain_free", "amd_iommu_domain_free", "rest_init")),
    Need("machine_kexec", along_with="kernel_kexec"),
    Need("pci_device_probe", along_with="kernel_kexec"),
    *PAGE_FREES,
)
# In our series for earlier versions, iommu_map_shared_table() had other arguments.
FIRST_WITH_MOUNTS = (7, 3)

# Keys of layouts.ROWS. Without the optional ones, less is compared.
ESSENTIAL_ROWS = "domain-type", "device-name", "lists", "sg-pointers"
OPTIONAL_ROWS = "sg-dma-flags", "slabs", "folio-pincount", "sva", "shared-table"
