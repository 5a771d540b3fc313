/*
 * Creating and dropping pending invalidations, and giving each its owner
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "tracker.h"

/* Each is looked at for every store and command. */
#define MAX_OWNER_CALLS 1024

static void leave_call(AviTracker *tracker, AviPending *pending)
{
    AviOwnerCall *call = g_steal_pointer(&pending->call);

    if (call) {
        g_queue_unlink(&call->pending, &pending->link);
        if (!call->pending.length) {
            g_queue_unlink(&tracker->owner_calls, &call->link);
            g_free(call);
        }
    }
}

static AviOwnerCall *call_of(AviTracker *tracker, const AviFlushOwner *owner)
{
    AviOwnerCall *call;

    for (GList *link = tracker->owner_calls.head; link; link = link->next) {
        call = link->data;
        if (call->owner.slot.address == owner->slot.address &&
            call->owner.slot.value == owner->slot.value &&
            call->owner.frame == owner->frame) {
            return call;
        }
    }
    if (tracker->owner_calls.length == MAX_OWNER_CALLS) {
        avi_note_unchecked(tracker->checker, "the returns of more than 1,024 "
                           "calls that had yet to flush at the same time");
        return NULL;
    }
    call = g_new(AviOwnerCall, 1);
    *call = (AviOwnerCall) { *owner, .link.data = call };
    g_queue_push_tail_link(&tracker->owner_calls, &call->link);
    avi_watch_return(tracker->guest, owner->slot.value);
    return call;
}

void avi_set_owner(AviTracker *tracker, AviPending *pending,
                   const AviFlushOwner *owner)
{
    leave_call(tracker, pending);
    pending->owner = owner->kind;
    /* The DMA API may return with the flush in a queue. */
    if (owner->slot.address && owner->kind != AVI_DMA_API_OWNS) {
        pending->call = call_of(tracker, owner);
    }
    if (pending->call) {
        pending->link = (GList) { pending };
        g_queue_push_tail_link(&pending->call->pending, &pending->link);
    }
}

void avi_insert_pending(AviTracker *tracker, AviPending *pending,
                        AviBlock block, const AviCacheValue *held)
{
    unsigned cache = pending->cache;

    pending->entry = cache < AVI_CACHE_COUNT ?
                     avi_caches_insert(&tracker->pending, cache, block, held) :
                     avi_cache_insert(tracker->pending_in[cache], block, held);
    pending->entry->notes = pending;
}

static AviSource source_of(unsigned cache, AviBlock block)
{
    uint16_t id = avi_get(block.tag, AVI_TAG_DOMAIN);

    switch (cache) {
    case AVI_CACHE_DTE:
        return (AviSource) { AVI_NO_PASID, block.address };
    case AVI_CACHE_INTERRUPT:
        return (AviSource) { AVI_NO_PASID, block.tag };
    case AVI_CACHE_ATS:
        return (AviSource) { avi_tag_pasid(block.tag), id };
    default:
        return (AviSource) { avi_tag_pasid(block.tag), 0, id };
    }
}

AviPending *avi_add_pending(AviTracker *tracker, const AviPending *template,
                            AviBlock block, const AviCacheValue *held)
{
    AviPending *pending = avi_take_spare(&tracker->spare_pending,
                                         sizeof(*pending));

    *pending = *template;
    pending->source = source_of(pending->cache, block);
    pending->first_command = tracker->state.history_length;
    avi_insert_pending(tracker, pending, block, held);
    return pending;
}

/*
 * A process's tables lead to the kernel's own, in the upper half. A device
 * cannot use their pages, but hardware may cache their directory entries. Linux
 * flushes those only before it frees a table, in a work item.
 */
static const AviFlushOwner *owner_for(AviTracker *tracker, unsigned cache,
                                      AviBlock block)
{
    static const AviFlushOwner whoever_frees = { AVI_FREE_OWNS };

    return cache == AVI_CACHE_DIRECTORY && (block.tag & AVI_TAG_GUEST) &&
           (int64_t)block.address < 0 ? &whoever_frees :
                                        avi_current_owner(tracker);
}

AviPending *avi_require(AviTracker *tracker, unsigned cache, AviBlock block,
                        const AviCacheValue *held, AviChange change)
{
    AviPending *pending = avi_exact_pending(tracker, cache, block);

    if (pending && (pending->trigger || pending->change > change ||
                    avi_is_sent(tracker, pending))) {
        avi_drop_pending(tracker, g_steal_pointer(&pending));
    }
    if (!pending) {
        pending = avi_add_pending(tracker, &(AviPending) { cache }, block,
                                  held);
    }
    if (!avi_has_store(pending)) {
        pending->change = change;
        pending->blamed = *avi_current_store(tracker);
        pending->since = pending->blamed.store.run_time;
    }
    pending->first_command = tracker->state.history_length;
    avi_set_owner(tracker, pending, owner_for(tracker, cache, block));
    return pending;
}

void avi_free_pending(AviTracker *tracker, AviPending *pending)
{
    leave_call(tracker, pending);
    avi_release_root(&tracker->tables, pending->table);
    tracker->state.remapped_directories -= pending->is_remapped;
    g_free(pending->stale);
    avi_keep_spare(&tracker->spare_pending, pending);
}

/* Its cache's watcher then frees it. */
void avi_drop_pending(AviTracker *tracker, AviPending *pending)
{
    avi_cache_remove(tracker->pending_in[pending->cache], pending->entry);
}

void avi_drop_all_pending(AviTracker *tracker)
{
    for (unsigned cache = 0; cache < AVI_PENDING_KINDS; cache++) {
        avi_cache_drop_all(tracker->pending_in[cache]);
    }
    tracker->state.completed_up_to = tracker->state.history_length;
}

void avi_foreach_pending(AviTracker *tracker, unsigned cache,
                         AviPendingVisitor *visit, void *opaque)
{
    AviCacheEntry *entry = avi_cache_seek(tracker->pending_in[cache],
                                          (AviBlock) { 0 });

    while (entry) {
        AviPending *pending = avi_pending_of(entry);

        entry = avi_cache_next(entry);
        visit(tracker, pending, opaque);
    }
}
