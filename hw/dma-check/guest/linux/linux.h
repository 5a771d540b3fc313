/*
 * What the checker knows of Linux: who must flush, struct page, slabs,
 * struct device and scatterlists
 *
 * Data: only guest->kernel.vmemmap is kept. All else is read from the guest's
 * memory for each call, at offsets that the description gives.
 *
 * Invariants: a wrong answer would cause a false finding, so a function that is
 * in doubt fails, or says that the answer is unknown.
 *
 * Locks: the IOMMU's lock is held for every call.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef DMA_CHECK_GUEST_LINUX_H
#define DMA_CHECK_GUEST_LINUX_H

#include "../guest.h"

/* In a directory entry: a morsel is mounted here. Hardware ignores the bit. */
#define AVI_MOUNT_MARK  AVI_BIT(1)

/* Who must flush a store to a table, and so when that flush is due */
typedef enum AviOwnerKind {
    /* Nobody: the guest is not described, or an interrupt handler stored. */
    AVI_NO_OWNER,
    /* The guest is described, but the store's stack could not be followed. */
    AVI_UNKNOWN_OWNER,
    /* A function such as iommu_unmap(), before it returns */
    AVI_FUNCTION_OWNS,
    /* The task, before it returns to user space, ends its work item or exits */
    AVI_TASK_OWNS,
    /* The DMA API, before it frees the IOVA. Lazy mode does that much later. */
    AVI_DMA_API_OWNS,
    /* For a table of the kernel's own: whoever frees it, before they do */
    AVI_FREE_OWNS,
} AviOwnerKind;

/* A word on a stack, by its physical address, and the return address in it */
typedef struct AviReturnSlot {
    uint64_t address;   /* 0 if there is none */
    uint64_t value;
} AviReturnSlot;

/* The call, still in progress, that must flush a store */
typedef struct AviFlushOwner {
    AviOwnerKind kind;
    AviReturnSlot slot; /* when this holds something else, it has returned */
    uint64_t frame;     /* the address in that function, on the store's stack */
    uint64_t function;  /* where the function starts */
} AviFlushOwner;

/* All the return addresses of a stack */
typedef struct AviReturnSlots {
    bool are_known;
    unsigned count;
    AviReturnSlot all[AVI_MAX_FRAMES];
} AviReturnSlots;

/* flush-owner.c. avi_find_flush_owner() also records the CPU's stack. */
AviCaller avi_find_flush_owner(AviGuest *guest, AviFlushOwner *owner,
                               AviReturnSlots *slots);
/* The outermost call of the DMA API that the current CPU is in, if any */
AviReturnSlot avi_find_dma_api_call(AviGuest *guest);
/* Whether the current CPU is within the call that returns through @slot */
bool avi_is_within(AviGuest *guest, AviReturnSlot slot);
bool avi_has_returned(AviGuest *guest, AviReturnSlot slot);
/* Whether the same functions are still on that stack, at the same calls */
bool avi_has_same_callers(AviGuest *guest, const AviReturnSlots *slots);

typedef struct AviSlab {
    uint64_t start;     /* physical */
    uint64_t stride;
    uint64_t object_size;
    uint64_t cache;     /* its struct kmem_cache */
} AviSlab;

typedef enum AviPageUse {
    AVI_PAGE_UNKNOWN,   /* as for a device's memory */
    AVI_PAGE_FREE,      /* its refcount is 0 */
    AVI_PAGE_ALLOCATED,
    AVI_PAGE_PINNED,    /* Linux's folio_maybe_dma_pinned() */
} AviPageUse;

/*
 * pages.c. Except for avi_find_refcount(), its functions work only if
 * avi_find_vmemmap() has been called since the guest booted.
 */
void avi_find_vmemmap(AviView *view);
/* The physical address of a page's refcount; 0 if unknown or already free */
uint64_t avi_find_refcount(AviGuest *guest, uint64_t physical);
bool avi_refcount_is_zero(AviGuest *guest, uint64_t refcount);
/* Linux's page_to_phys(), or AVI_UNKNOWN if @page is not in vmemmap */
uint64_t avi_page_to_phys(const AviGuest *guest, uint64_t page);
AviPageUse avi_page_use(AviView *view, uint64_t physical);
bool avi_find_slab(AviView *view, uint64_t physical, AviSlab *slab);
bool avi_read_slab_name(AviView *view, const AviSlab *slab, char *name,
                        size_t size);
/*
 * Visits the physical memory that a call of an allocator frees, as a slab
 * object or as pages. Returns false if it could not read all of that.
 */
typedef void AviFreeVisitor(void *opaque, uint64_t physical, uint64_t size,
                            bool is_object);
bool avi_foreach_freed(AviView *view, AviAction action, uint64_t object,
                       uint64_t size, AviFreeVisitor *visit, void *opaque);

typedef struct AviScatterEntry {
    uint64_t page;      /* its struct page; 0 for a device's own memory */
    uint64_t offset, length, dma_address, dma_length;
    bool is_bus_address;    /* peer to peer, so not through the IOMMU */
} AviScatterEntry;

/* dma.c. avi_read_pci_id() fails unless @device is a PCI function. */
bool avi_read_pci_id(AviView *view, uint64_t device, uint16_t *id);
/* Reads the entry at *@sg, following a chain link, and moves *@sg past it. */
bool avi_read_sg_entry(AviView *view, uint64_t *sg, AviScatterEntry *entry);
bool avi_read_sg_table(AviView *view, uint64_t table, uint64_t *sgl,
                       uint64_t *nents, uint64_t *orig_nents);

#endif
