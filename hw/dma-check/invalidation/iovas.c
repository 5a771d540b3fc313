/*
 * The trigger of an IOVA that Linux's DMA API frees
 *
 * In strict and in lazy mode alike, an IOVA's flush is due when the IOVA goes
 * back to its struct iova_domain. But that does not say which domain of the
 * IOMMU it serves, and the same IOVA is in use in many. We learn it from a call
 * of the DMA API that allocates an IOVA and then maps it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "tracker.h"

static AviIovaDomain *iova_domain_at(AviTracker *tracker, unsigned index)
{
    return &g_array_index(tracker->iova_domains, AviIovaDomain, index);
}

static const AviIovaDomain *find_iova_domain(AviTracker *tracker,
                                             uint64_t address)
{
    for (unsigned i = 0; i < tracker->iova_domains->len; i++) {
        if (iova_domain_at(tracker, i)->address == address) {
            return iova_domain_at(tracker, i);
        }
    }
    return NULL;
}

/* So there are never more than there are domains with a device. */
void avi_forget_iova_domain(AviTracker *tracker, uint16_t domain)
{
    for (unsigned i = tracker->iova_domains->len; i--;) {
        if (avi_get(iova_domain_at(tracker, i)->tag, AVI_TAG_DOMAIN) ==
            domain) {
            g_array_remove_index_fast(tracker->iova_domains, i);
        }
    }
}

static void at_allocation(void *opaque, const void *data, AviView *view)
{
    AviTracker *tracker = opaque;
    uint64_t address = view->registers.arguments[0];

    tracker->state.allocating.iova_domain = address;
    tracker->state.allocating.call = find_iova_domain(tracker, address) ?
        (AviReturnSlot) { 0 } : avi_find_dma_api_call(tracker->guest);
}

void avi_note_mapped_page(AviTracker *tracker, uint64_t tag)
{
    AviReturnSlot *call = &tracker->state.allocating.call;
    AviIovaDomain learnt = { tracker->state.allocating.iova_domain, tag };

    if (call->address && avi_is_within(tracker->guest, *call)) {
        avi_forget_iova_domain(tracker, avi_get(tag, AVI_TAG_DOMAIN));
        g_array_append_val(tracker->iova_domains, learnt);
    }
    /* If this was another call, a later allocation gives another chance. */
    call->address = 0;
}

typedef struct Freed {
    AviTracker *tracker;
    uint64_t first;
    uint64_t last;
} Freed;

/* One that reaches beyond the range may be another unmap's. */
static void make_due_if_within(const AviCacheEntry *entry, void *opaque)
{
    const Freed *freed = opaque;
    AviPending *pending = avi_pending_of(entry);

    if (pending->owner == AVI_DMA_API_OWNS &&
        pending->change == AVI_ENTRY_CHANGED &&
        entry->block.address >= freed->first &&
        avi_block_last(entry->block) <= freed->last) {
        avi_make_due(freed->tracker, pending, AVI_IOVA_FREED,
                     avi_current_moment(freed->tracker->checker).caller);
    }
}

static void at_free(void *opaque, const void *data, AviView *view)
{
    AviTracker *tracker = opaque;
    const uint64_t *arguments = view->registers.arguments;
    const AviIovaDomain *domain = find_iova_domain(tracker, arguments[0]);
    Freed freed = {
        tracker, arguments[1] << AVI_PAGE_SHIFT,
        ((arguments[1] + arguments[2]) << AVI_PAGE_SHIFT) - 1
    };

    if (!domain || freed.first > freed.last) {
        return;
    }
    for (AviCacheId cache = AVI_CACHE_TRANSLATION; cache <= AVI_CACHE_DIRECTORY;
         cache++) {
        avi_cache_foreach_overlapping(tracker->pending_in[cache], domain->tag,
                                      freed.first, freed.last,
                                      make_due_if_within, &freed);
    }
    if (tracker->watcher) {
        tracker->watcher->iovas_freed(tracker->watcher_opaque, domain->tag,
                                      freed.first, freed.last);
    }
}

void avi_hook_iovas(AviTracker *tracker)
{
    AviGuest *guest = tracker->guest;

    avi_hook_function(guest, guest->description->alloc_iova, at_allocation,
                      tracker, NULL);
    avi_hook_function(guest, guest->description->free_iova, at_free, tracker,
                      NULL);
}
