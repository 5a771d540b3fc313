# SPDX-License-Identifier: GPL-2.0-or-later
"""What is known of the code of each kind of guest. Functions are given as shell patterns.

A function that a version lacks, or has inlined, is passed over.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Layer:
    """Code, by where it lies in its tree, or by its name if a stack has no files."""

    folders: tuple[str, ...] = ()
    functions: tuple[str, ...] = ()


@dataclass(frozen=True)
class GuestKind:
    driver: Layer  # AMD-Vi's. Its files in a stack tell which kind of guest that is from.
    dma_layers: Layer  # the IOMMU core and the DMA API, between that and its users
    helpers: Layer  # what any code may call, or have inlined
    users: Layer = Layer()  # what lies among those layers' files, but calls them as any driver does
    services: Layer = Layer()  # what maps or frees memory for a device's driver
    markers: Layer = Layer()  # what sends trace markers; `folders` are files here
    interrupts: Layer = Layer()  # entry points; the frames beyond them were interrupted
    # Each of these must flush, before it returns, for the stores that it and its callees made.
    flush_owners: tuple[str, ...] = ()
    # A flush owner further up the stack need not flush for the stores made within these.
    deferring: tuple[str, ...] = ()
    # These may hand an IOVA to a flush queue. Its flush is due when `free_iova` gets it.
    queuing: tuple[str, ...] = ()
    alloc_iova: str = ""
    free_iova: str = ""
    # These run a kernel thread or a work item, which must flush before it ends, like a system call.
    tasks: tuple[str, ...] = ()
    task_exit: str = ""  # the last function that a task calls
    flushing: tuple[str, ...] = ()  # on the way from a store to its invalidation commands
    flushing_for_maps: tuple[str, ...] = ()  # those of them that matter only under NpCache
    seldom_flushing: tuple[str, ...] = ()  # those that rightly send nothing in most domains
    waiting: tuple[str, ...] = ()  # those that send a completion wait, or poll for its end
    polling: tuple[str, ...] = ()  # those of them that only poll
    sending: tuple[str, ...] = ()  # those that put any command into the ring
    # These change page tables, and leave the flush to their callers.
    not_flushing: tuple[str, ...] = ()


LINUX = GuestKind(
    driver=Layer(
        ("drivers/iommu/amd/", "drivers/iommu/generic_pt/"),
        (
            *("amd_iommu_*", "__amd_iommu_*", "amd_ir_*", "amdv1_*", "iommu_v[12]_*"),
            *("*iommu_queue_command*", "*iommu_completion_wait", "iommu_flush_d[et]*"),
            *("*domain_flush_*", "device_flush_*", "iommu_flush_irt*", "*modify_irte*"),
            *("*set_dte_*", "dev_update_dte", "update_dte256", "clone_alias*"),
            *("x86_64_map_*", "x86_64_unmap_*", "irq_remapping_*"),
        ),
    ),
    dma_layers=Layer(
        ("drivers/iommu/", "kernel/dma/"),
        ("iommu_*", "__iommu_*", "dma_*", "__dma_*", "fq_*", "__unmap_range*", "__map_range*"),
    ),
    helpers=Layer(
        ("include/", "arch/", "drivers/iommu/generic_pt/fmt/", "drivers/iommu/generic_pt/pt_"),
        ("memset*", "__memset*", "memcpy*", "__memcpy*"),
    ),
    users=Layer(("drivers/iommu/iommufd/",)),
    services=Layer(
        ("mm/", "lib/", "block/", "net/core/", "drivers/base/"),
        (
            *("*kfree*", "*kmem_cache_free*", "*free_*page*", "*folio*put*", "*put_page*"),
            *("*skb*", "blk_*", "devm_*", "dmam_*", "iowrite*", "page_frag_*", "page_pool_*"),
        ),
    ),
    markers=Layer(
        ("drivers/iommu/amd/markers.c", "include/linux/iommu-markers.h"),
        ("iommu_mark*", "__iommu_mark*", "amd_iommu_mark*"),
    ),
    interrupts=Layer(
        functions=(
            *("asm_common_interrupt", "asm_sysvec_*", "asm_exc_*"),
            *("handle_softirqs", "__do_softirq"),
        )
    ),
    flush_owners=(
        *("iommu_map", "iommu_map_sg", "iommu_unmap", "iommu_unmap_shared_table"),
        *("morsel_ioctl", "morsel_evict", "morsel_add_page"),
        *("vfio_unmap_unpin", "vfio_iommu_type1_ioctl", "iommufd_fops_ioctl"),
        *("__iommu_attach_device", "amd_iommu_attach_device", "__iommu_group_set_domain_internal"),
        *("iommu_attach_device_pasid", "iommu_detach_device_pasid"),
        *("amd_iommu_set_dirty_tracking", "amd_ir_set_affinity"),
        *("irq_remapping_alloc", "irq_remapping_free"),
        *("irq_remapping_activate", "irq_remapping_deactivate"),
    ),
    deferring=(
        *("handle_softirqs", "__do_softirq", "do_softirq", "__common_interrupt", "__sysvec_*"),
        # Our strategies put off their flushes on purpose, and some reuse an IOVA meanwhile.
        *("dma_strategy*", "dma_space_*"),
    ),
    queuing=("iommu_dma_*", "__iommu_dma_*", "dma_unmap_*", "dma_free_*", "dma_iova_*"),
    alloc_iova="alloc_iova_fast",
    free_iova="free_iova_fast",
    tasks=("kthread", "process_one_work", "process_scheduled_works"),
    task_exit="do_task_dead",
    flushing=(
        *("*iommu*flush*", "*flush_dte*", "*flush_iotlb*", "*domain_flush*", "*flush_pasid*"),
        *("*irt_flush*", "*iotlb_sync*", "iommu_sync_*", "fq_flush_*", "vfio_sync_unpin*"),
        *("*iommu_queue_command*", "*iommu_completion_wait*", "wait_on_sem*"),
        *("sva_*invalidate_secondary_tlbs", "morsel_flush_domains", "morsel_domains_added"),
    ),
    flushing_for_maps=("*sync_map*", "morsel_domains_added"),
    seldom_flushing=("amd_iommu_flush_demand_pasid",),
    waiting=("*completion_wait*", "*flush_complete*", "wait_on_sem*"),
    polling=("wait_on_sem*",),
    sending=("*iommu_queue_command*", "copy_cmd_to_buffer"),
    not_flushing=("iommu_unmap_fast",),
)
XEN = GuestKind(
    driver=Layer(("drivers/passthrough/amd/",)),
    dma_layers=Layer(("drivers/passthrough/",)),
    helpers=Layer(("include/", "arch/x86/include/")),
    waiting=("flush_command_buffer",),
    sending=("*_iommu_command*",),
)
KINDS = (LINUX, XEN)
