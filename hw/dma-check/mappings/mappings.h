/*
 * Checking the tables against the calls of Linux's IOMMU core
 *
 * The invalidation tracker knows which flush a store needs, but not whether the
 * store was right. So we follow the guest's calls. Their arguments and results
 * alone say what each domain should map, and which domain each device is in.
 * That is compared with the tables at each store, and at each return.
 *
 * Data:
 * - An AviDomain is a struct iommu_domain, known by its address. It has an
 *   AviRange for each piece that was mapped.
 * - An AviAttachedDevice says which domain a device is in. A domain's tables
 *   are found through the device table entry of such a device. So a domain with
 *   no device is compared only once it gets one.
 * - An AviCoreCall is a call that has not yet returned.
 * - leaks.c and kexec.c each explain their own data.
 *
 * Invariants:
 * - Each page that the tables map must agree with some range. Each range must
 *   be mapped, unless it is optional, which means that it may be there or not.
 * - When a guest's call begins, we mark the ranges that it may change optional.
 *   So the calls that are under way on other CPUs need no special care.
 * - Ranges overlap only if the older ones are optional.
 * - A device is not checked while a call attaches or detaches it.
 * - After a restore that lost our state, we would not know what is mapped. So
 *   nothing is followed until a kernel boots.
 *
 * Locks: every function here runs under the lock of the emulated IOMMU.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef DMA_CHECK_MAPPINGS_MAPPINGS_H
#define DMA_CHECK_MAPPINGS_MAPPINGS_H

#include "../invalidation/tracker.h"
#include "api.h"
#include "qemu/interval-tree.h"

/* The bits of iommu_domain.type. A blocked domain has none. */
#define AVI_DOMAIN_PAGING       AVI_BIT(0)
#define AVI_DOMAIN_DMA_API      AVI_BIT(1)
#define AVI_DOMAIN_IDENTITY     AVI_BIT(2)
#define AVI_DOMAIN_SVA          AVI_BIT(4)
#define AVI_DOMAIN_NESTED       AVI_BIT(6)

/* Linux's IOMMU_READ and IOMMU_WRITE have the same values. */
#define AVI_READ_WRITE  (AVI_READ | AVI_WRITE)

typedef struct AviRange {
    IntervalTreeNode iovas;
    uint64_t target;    /* where the first IOVA leads; for a mount, its table */
    uint8_t rights;
    bool is_mount;      /* of a morsel, whose tables are not ours to judge */
    bool is_optional;
    /* Its pages when they were mapped, unless the DMA API did that */
    AviPageUse use;
    uint64_t call;      /* the number of the call that mapped it */
    AviMoment mapped;   /* only if @use is above AVI_PAGE_FREE */
} AviRange;

typedef struct AviDomain {
    uint64_t address;
    uint64_t type;
    bool tracks_dirty;
    bool has_had_mounts;
    bool is_unknown;    /* after a call whose arguments could not be read */
    IntervalTreeRoot ranges;
    /* Each store of a right page adds its bytes, and any other store adds 1. */
    uint64_t stored;
} AviDomain;

typedef struct AviAttachedDevice {
    uint64_t domain;
    uint16_t device;
    uint16_t alias;     /* the ID that its requests carry */
    bool is_unmanaged;  /* a paging domain that is not the DMA API's */
    /* Of a nested domain: the guest translation that the attach set up */
    uint64_t gcr3_table;
    uint64_t guest_bits;
    /* The last store to either ID's entry, if that is yet to be checked */
    AviStore store;
    uint64_t store_call;    /* the number of the call that made it, or 0 */
} AviAttachedDevice;

typedef struct AviCoreCall {
    uint64_t number;
    AviCoreAction action;
    uint64_t function;
    uint64_t sp;        /* after its return */
    AviReturnSlot slot;

    uint64_t domain;    /* 0 if it has none */
    uint64_t first, size;   /* its IOVAs, or its interrupts' numbers */
    uint64_t stored;        /* the domain's, when a map began */
    uint64_t least_size;    /* the bytes that an unmap must remove */
    uint16_t device, alias;
    uint32_t pasid;
    bool enables;
} AviCoreCall;

/* A page that has been unmapped, and must stay pinned until its flush */
typedef struct AviUnflushedPage {
    uint64_t tag, iova, physical;
} AviUnflushedPage;

typedef struct AviKexec {
    bool is_under_way;  /* until the next kernel probes a device */
    bool has_old_logs;
    AviMoment began;
} AviKexec;

struct AviMappings {
    AviChecker *checker;
    AviTracker *tracker;
    AviGuest *guest;

    GHashTable *domains;    /* by address */
    GArray *attachments;
    GArray *calls;
    GArray *unflushed_pages;
    unsigned range_count, max_ranges;

    /* leaks.c: by the physical address of a table, and of an interrupt entry */
    GHashTable *tables, *interrupts;
    /* kexec.c: from a page's number to the device that wrote it */
    GHashTable *written_pages;

    /* Saved with the machine as it is, so it holds no pointer. */
    struct {
        bool has_seen_boot;
        bool is_restored_empty;
        AviRegisters boot_registers;    /* with the kernel's own page tables */
        uint64_t call_count;
        bool may_have_leaks;
        AviKexec kexec;
    } state;
};

/* The tables that translate a device's requests */
typedef struct AviAddressSpace {
    AviTableId root;    /* has no kind if there is none */
    unsigned rights;
    AviSource source;
} AviAddressSpace;

#define AVI_FOREACH_ITEM(type, item, array)                             \
    for (type *item = (type *)(array)->data;                            \
         (array)->len && item < (type *)(array)->data + (array)->len; item++)

#define AVI_FOREACH_RANGE(range, domain, first, last)                   \
    for (AviRange *range = avi_first_range(domain, first, last); range; \
         range = avi_next_range(range, first, last))

static inline AviRange *avi_first_range(AviDomain *domain, uint64_t first,
                                        uint64_t last)
{
    return (AviRange *)interval_tree_iter_first(&domain->ranges, first, last);
}

static inline AviRange *avi_next_range(AviRange *range, uint64_t first,
                                       uint64_t last)
{
    return (AviRange *)interval_tree_iter_next(&range->iovas, first, last);
}

static inline uint64_t avi_range_target(const AviRange *range, uint64_t iova)
{
    return range->target + (iova - range->iovas.start);
}

/* A driver may block a device by giving it empty tables, as Linux 6.1 does. */
static inline bool avi_has_own_tables(const AviDomain *domain)
{
    return !domain->type || (domain->type & AVI_DOMAIN_PAGING);
}

/* The position of the IOVA among the arguments of a map or an unmap */
#define AVI_CORE_IOVA   1

static inline bool avi_maps(AviCoreAction action)
{
    return action == AVI_CORE_MAP || action == AVI_CORE_MAP_LIST ||
           action == AVI_CORE_MOUNT;
}

static inline bool avi_unmaps(AviCoreAction action)
{
    return action == AVI_CORE_UNMAP || action == AVI_CORE_UNMOUNT;
}

static inline bool avi_moves_device(AviCoreAction action)
{
    return action == AVI_CORE_ATTACH || action == AVI_CORE_DETACH ||
           action == AVI_CORE_RELEASE;
}

static inline bool avi_names_pasid(AviCoreAction action)
{
    return action == AVI_CORE_ATTACH_PASID || action == AVI_CORE_DETACH_PASID;
}

/* Each file below uses only those above it. */

/* domains.c. avi_find_domain() returns NULL unless the domain is followed. */
AviDomain *avi_find_domain(AviMappings *mappings, uint64_t address);
AviDomain *avi_add_domain(AviMappings *mappings, AviView *view,
                          uint64_t address);
void avi_forget_domain(AviMappings *mappings, uint64_t address);
/* Stops following @domain, and notes @what as unchecked. */
void avi_give_up_domain(AviMappings *mappings, AviDomain *domain,
                        const char *what);
void avi_add_range(AviMappings *mappings, AviDomain *domain,
                   const AviRange *range);
void avi_cut_ranges(AviMappings *mappings, AviDomain *domain, uint64_t first,
                    uint64_t last);
/* The map has succeeded: its ranges are required, and replace any others. */
void avi_keep_ranges_of(AviMappings *mappings, AviDomain *domain,
                        const AviCoreCall *call);
void avi_remove_ranges_of(AviMappings *mappings, AviDomain *domain,
                          const AviCoreCall *call);
/* Nothing is followed from now until the next boot. */
void avi_forget_mappings(AviMappings *mappings);
void avi_archive_mappings(void *mappings, AviArchive *archive);

/* blame.c. The current CPU's call, or NULL */
const AviCoreCall *avi_current_call(AviMappings *mappings);
/* For both, @view is that of the CPU to which @call has just returned. */
AviMoment avi_moment_of_return(const AviCoreCall *call, AviView *view);
void avi_add_call(AviFinding *finding, const AviCoreCall *call, AviView *view);
void avi_add_range_fact(AviFinding *finding, const char *name,
                        const AviRange *range);

/* leaks.c */
void avi_note_table(AviMappings *mappings, const AviDomain *domain,
                    uint64_t address);
void avi_note_unlinked_table(AviMappings *mappings, uint64_t address);
void avi_hook_page_frees(AviMappings *mappings);
void avi_domain_free_begins(AviMappings *mappings, const AviCoreCall *call);
void avi_domain_free_ends(AviMappings *mappings, const AviCoreCall *call,
                          AviView *view);
uint64_t avi_check_leaked_tables(void *mappings);
void avi_note_interrupt_entry(void *mappings, uint16_t device, uint64_t address,
                              bool is_enabled);
void avi_check_freed_interrupts(AviMappings *mappings, const AviCoreCall *call,
                                AviView *view);
void avi_archive_leaks(void *mappings, AviArchive *archive);

/* kexec.c. avi_check_kexec() is for the probe of the struct device @device. */
void avi_kexec_begins(AviMappings *mappings, AviView *view);
void avi_check_kexec(AviMappings *mappings, AviView *view, uint64_t device);
void avi_watch_kexec(AviMappings *mappings);

/* compare.c. @pasid counts only if the device has guest tables alone. */
AviAddressSpace avi_address_space_of(AviMappings *mappings, uint16_t device,
                                     uint32_t pasid);
/* Of any device in @domain. Fails if it has none, or if the IOMMU is off. */
bool avi_find_address_space(AviMappings *mappings, const AviDomain *domain,
                            AviAddressSpace *space);
/* After @call has returned: compares the IOVAs from @first to @last. */
void avi_check_pages(AviMappings *mappings, AviDomain *domain,
                     const AviAddressSpace *space, uint64_t first,
                     uint64_t last, const AviCoreCall *call, AviView *view);
void avi_check_page_entry(void *mappings, AviPlace place, AviTableId table,
                          const AviDecoded *old, const AviDecoded *entry);
void avi_check_freed_iovas(void *mappings, uint64_t tag, uint64_t first,
                           uint64_t last);

/* pins.c */
void avi_note_page_use(AviMappings *mappings, AviRange *range, AviView *view);
/* Before those IOVAs are unmapped, or their domain loses a device */
void avi_check_page_uses(AviMappings *mappings, AviDomain *domain,
                         uint64_t first, uint64_t last, AviView *view);
void avi_note_unflushed_pages(AviMappings *mappings, AviDomain *domain,
                              const AviSource *source, uint64_t first,
                              uint64_t last);
extern const AviObserver avi_pins_observer;

/* devices.c */
void avi_note_device_entry(void *mappings, uint16_t id, const uint64_t *before,
                           const uint64_t *after);
/* Before a call that attaches, detaches or releases @device */
void avi_detach(AviMappings *mappings, uint16_t device, AviView *view);
/* Each of these is for a call that has just returned. */
void avi_check_attach(AviMappings *mappings, const AviCoreCall *call,
                      AviView *view);
void avi_check_pasid(AviMappings *mappings, const AviCoreCall *call,
                     AviView *view);
void avi_check_devices(AviMappings *mappings, const AviCoreCall *call,
                       AviView *view);

/* maps.c. If a call's beginning returns false, its end is of no interest. */
bool avi_map_begins(AviMappings *mappings, AviCoreCall *call, AviView *view);
void avi_map_ends(AviMappings *mappings, const AviCoreCall *call,
                  AviView *view);
bool avi_unmap_begins(AviMappings *mappings, AviCoreCall *call, AviView *view);
void avi_unmap_ends(AviMappings *mappings, const AviCoreCall *call,
                    AviView *view);

/* calls.c */
void avi_hook_core_calls(AviMappings *mappings);

#endif
