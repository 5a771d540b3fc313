/*
 * The DMA sanitizer: compares a device's accesses with its driver's mappings
 *
 * Its inputs are the guest's calls of the DMA API and of the allocators, and an
 * AviDmaAccess for each DMA. Only iommu.c knows which IOMMU that came through.
 *
 * Data: an AviMapping for each map, with a span for each range of its DMA
 * addresses and of its physical memory. Interval trees hold the spans.
 *
 * Invariants:
 * - A mapping is live from the return of the call that made it to the start of
 *   the one that ends it. It is then kept for a while, to explain a late DMA.
 * - A device whose calls could not all be followed is no longer checked.
 *
 * Locks: the IOMMU's lock is held for every call. It is dropped only within the
 * host's requester_of(), so an AviDmaDevice is never freed.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef DMA_CHECK_DMA_API_SANITIZER_H
#define DMA_CHECK_DMA_API_SANITIZER_H

#include "dma-api.h"
#include "qemu/interval-tree.h"

#define AVI_KEPT_WRITES     8
#define AVI_MAPPING_ERROR   UINT64_MAX  /* DMA_MAPPING_ERROR */

typedef enum AviMappingKind {
    /* Streaming mappings */
    AVI_MAPPED_BUFFER,
    AVI_MAPPED_LIST,
    AVI_MAPPED_LINK,        /* by dma_iova_link() */
    /* For these kinds, the DMA API allocates the memory too. */
    AVI_MAPPED_COHERENT,
    AVI_MAPPED_BLOCK,       /* of a dma_pool */
} AviMappingKind;

/* A CPU's store to a device's register */
typedef struct AviDeviceWrite {
    uint64_t value;
    AviMoment moment;
} AviDeviceWrite;

typedef struct AviCheckedAccess {
    uint64_t first, last, epoch;
    bool write;
} AviCheckedAccess;

typedef struct AviDmaDevice {
    uint16_t id;
    uint16_t requester;
    uint64_t address;       /* of its struct device */
    uint32_t failed_map;    /* the stack of the last map that failed */
    bool has_driver;        /* one that uses the DMA API */
    bool has_mapped;        /* since its driver was bound */
    bool needs_no_unmap;    /* dma_need_unmap() has told its driver so */
    bool has_dropped;       /* such mappings, for lack of room */
    bool is_unchecked;      /* until its driver unbinds */
    GQueue mappings;        /* the live ones, the oldest first */

    unsigned write_count;
    AviDeviceWrite writes[AVI_KEPT_WRITES];
    /* An access is checked whole, but comes once for each of its pages. */
    AviCheckedAccess last_access;
} AviDmaDevice;

/* The mappings of one requester ID, which several devices can share */
typedef struct AviRequester {
    AviDmaDevice *latest;
    IntervalTreeRoot live;
    IntervalTreeRoot unmapped;
} AviRequester;

typedef struct AviMapping AviMapping;

typedef struct AviSpan {
    IntervalTreeNode range;
    AviMapping *mapping;
} AviSpan;

struct AviMapping {
    AviMappingKind kind;
    AviDmaDevice *device;
    unsigned rights;
    uint64_t size;          /* as its unmap must give it: bytes, or entries */
    AviMoment mapped, unmapped, freed;
    uint16_t requester, domain;
    uint64_t epoch;         /* when it was made */
    uint64_t refcount;      /* more than 1 only if it needs no unmap */

    bool is_live;
    bool is_pool_page;      /* so only its blocks may be accessed */
    bool was_read;          /* by the device */
    bool is_freed;          /* so its memory's spans are in no tree */
    bool is_reported;

    GList link;
    /* First the DMA addresses, and then the memory, if that is known */
    unsigned dma_spans;
    unsigned span_count;
    AviSpan spans[];
};

typedef struct AviPool {
    uint16_t device;
    uint64_t block_size;
} AviPool;

/* A call of a hooked function. Arguments that it does not have are 0. */
typedef struct AviApiCall {
    uint64_t function;
    AviAction action;
    uint16_t device;
    uint64_t arguments[AVI_ARGUMENT_COUNT];
    uint64_t return_address;
} AviApiCall;

typedef struct AviDmaAccess {
    uint16_t requester;
    uint16_t domain;
    uint64_t first;
    uint64_t last;
    bool write;
    bool is_translated;     /* or else the device is passed through */
    uint64_t target;        /* of the first byte; AVI_UNKNOWN if it faulted */
} AviDmaAccess;

/* A bad access, its first bad byte's DMA address, and that byte's target */
typedef struct AviBadAccess {
    const AviDmaAccess *whole;
    uint64_t address;
    uint64_t target;
} AviBadAccess;

/* What an unmap says of its mapping */
typedef struct AviUnmap {
    AviMappingKind kind;
    uint64_t address;
    uint64_t size;
    unsigned rights;
    AviMoment moment;
} AviUnmap;

/* These bound the host's memory and time, whatever the guest does. */
typedef struct AviDmaLimits {
    unsigned live_spans;
    unsigned unmapped_spans;
    unsigned pools;
    unsigned calls;         /* under way at once */
    unsigned steps;         /* spans looked at, for one call or one DMA */
} AviDmaLimits;

struct AviSanitizer {
    AviChecker *checker;
    AviGuest *guest;
    AviDmaLimits limits;
    unsigned steps_left;

    AviDmaDevice *devices[UINT16_MAX + 1];
    AviRequester requesters[UINT16_MAX + 1];
    IntervalTreeRoot memory;    /* of live mappings */
    GQueue unmapped;            /* the oldest first */
    GHashTable *unmapped_at;    /* the latest at each address of each device */
    unsigned live_spans, unmapped_spans;
    GHashTable *calls;          /* under way, by the stack pointer after them */
    GHashTable *pools;
    GHashTable *page_checks;    /* by stack: how many shared-page checks ran */

    /* Saved with the machine as it is, so it holds no pointer. */
    struct {
        bool has_seen_boot;
        bool is_restored_empty; /* while the guest may have mappings */
        bool has_given_up;      /* until the next boot, and has said so */
        bool has_seen_other_kernel;
        bool is_paused;         /* from a reset until the kernel resumes */
        AviRegisters kernel;    /* whose page tables last as long as it runs */
        uint64_t epoch;         /* counts changes to the live mappings */
        uint64_t packet_freed_at;   /* the epoch of the last sk_buff free */
        /* Whether an unmapped mapping of that domain has been forgotten */
        bool has_forgotten[UINT16_MAX + 1];
    } state;
};

static inline bool avi_needs_no_unmap(const AviDmaDevice *device,
                                      AviMappingKind kind)
{
    return device->needs_no_unmap && kind < AVI_MAPPED_COHERENT;
}

static inline AviSpan *avi_take_step(AviSanitizer *sanitizer,
                                     IntervalTreeNode *node)
{
    if (!node || !sanitizer->steps_left) {
        return NULL;
    }
    sanitizer->steps_left--;
    return (AviSpan *)node;
}

/* In the order of their starts. It ends early if the steps run out. */
#define AVI_FOREACH_SPAN(span, sanitizer, tree, first, last)                \
    for (AviSpan *span = avi_take_step(                                     \
             sanitizer, interval_tree_iter_first(tree, first, last));       \
         span; span = avi_take_step(                                        \
             sanitizer, interval_tree_iter_next(&span->range, first, last)))

/* Each file below uses only those above it. */

/* iommu.c */
uint16_t avi_domain_of(AviSanitizer *sanitizer, uint16_t requester);
/* Where the IOMMU's tables lead @address now, or AVI_UNKNOWN */
uint64_t avi_target_of(AviSanitizer *sanitizer, const AviDmaAccess *access,
                       uint64_t address);
AviDmaAccess avi_access_of(const AviWalk *walk, const AviRequest *request,
                           const AviPage *page);

/* report.c. Each reports nothing once the steps have run out. */
void avi_report_access(AviSanitizer *sanitizer, AviRule rule,
                       const AviBadAccess *access, const AviSpan *span);
void avi_report_never_mapped(AviSanitizer *sanitizer,
                             const AviDmaDevice *device,
                             const AviBadAccess *access);
/* With no @mapping, nothing is mapped at or around that address. */
void avi_report_unmap(AviSanitizer *sanitizer, const AviDmaDevice *device,
                      const AviUnmap *unmap, const AviMapping *mapping);
void avi_report_free(AviSanitizer *sanitizer, AviRule rule,
                     const AviMapping *mapping, uint64_t physical,
                     uint64_t size, bool is_object);
void avi_report_leak(AviSanitizer *sanitizer, const AviMapping *mapping);
void avi_check_shared_pages(AviSanitizer *sanitizer, const AviMapping *mapping);
/* The recent store that gave the device that address, or NULL */
const AviDeviceWrite *avi_find_address_write(const AviDmaDevice *device,
                                             uint64_t address);

/* mappings.c. avi_map() uses only range.start and range.last of @spans. */
void avi_map(AviSanitizer *sanitizer, const AviMapping *wanted,
             const AviSpan *spans);
void avi_unmap(AviSanitizer *sanitizer, AviDmaDevice *device,
               const AviUnmap *unmap);
/* Puts a live or an unmapped one into its trees and lists. */
void avi_insert_mapping(AviSanitizer *sanitizer, AviMapping *mapping);
void avi_drop_mapping(AviSanitizer *sanitizer, AviMapping *mapping);
void avi_mark_freed(AviSanitizer *sanitizer, AviMapping *mapping);
/* Starts checking the DMA that has @device's requester ID. */
void avi_note_driver(AviSanitizer *sanitizer, AviDmaDevice *device);
/* Stops checking it until its driver unbinds. @what is noted as unchecked. */
void avi_give_up_on(AviSanitizer *sanitizer, AviDmaDevice *device,
                    const char *what);
void avi_reset_device(AviSanitizer *sanitizer, AviDmaDevice *device);
void avi_forget_all_dma(AviSanitizer *sanitizer);
/* After each call and each DMA. It notes a search that ran out of steps. */
void avi_renew_steps(AviSanitizer *sanitizer);

/* accesses.c and frees.c */
void avi_check_access(AviSanitizer *sanitizer, const AviDmaAccess *access);
void avi_check_free(AviSanitizer *sanitizer, const AviApiCall *call,
                    AviView *view);

/*
 * api.c. @view is the caller's, as if the call had returned. avi_call_begins()
 * returns true if avi_call_ends() must run when the call returns.
 */
bool avi_call_begins(AviSanitizer *sanitizer, AviApiCall *call, AviView *view);
void avi_call_ends(AviSanitizer *sanitizer, AviApiCall *call, AviView *view);

/* calls.c */
void avi_hook_dma_api(AviSanitizer *sanitizer);

#endif
