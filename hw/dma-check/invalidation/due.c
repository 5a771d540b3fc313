/*
 * Making an invalidation due, and the triggers of frees and of its owner's end
 *
 * The other triggers are where their events are: in page-stores.c, uses.c,
 * iovas.c, markers.c and sweep.c.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "tracker.h"

/* Whether it can harm nobody for now, as when no device has its domain ID */
bool avi_is_dormant(AviTracker *tracker, const AviPending *pending)
{
    const AviSource *source = &pending->source;

    /* With no store to go by, a wait for the command is not demanded. */
    if (!avi_has_store(pending)) {
        return avi_is_sent(tracker, pending);
    }
    switch (pending->cache) {
    case AVI_CACHE_DTE:
    case AVI_CACHE_INTERRUPT:
    case AVI_CACHE_DOMAIN:
        return false;
    case AVI_CACHE_ATS:
        return !avi_caches_domain(tracker, source->device, source->domain);
    default:
        return !tracker->domain_users[source->domain];
    }
}

static const AviCacheEntry *cached_entry(AviTracker *tracker,
                                         const AviPending *pending)
{
    AviBlock block = pending->entry->block, without_pasid = block;

    switch (pending->cache) {
    case AVI_CACHE_DOMAIN:
    case AVI_CACHE_INTERRUPT:
        return NULL;
    case AVI_CACHE_ATS:
        /* Under GIOV the device knows PASID 0's translations as having none. */
        without_pasid.tag &= pending->source.pasid ? UINT64_MAX :
                                                     AVI_TAG_DOMAIN;
        return avi_cache_find(tracker->ats_entries, block) ?:
               avi_cache_find(tracker->ats_entries, without_pasid);
    default:
        return avi_cache_find(tracker->iommu->caches.of[pending->cache], block);
    }
}

/* The finding shows the stale entry if that is still cached, or did harm. */
static void update_stale(AviTracker *tracker, AviPending *pending)
{
    const AviCacheEntry *entry = cached_entry(tracker, pending);
    AviWalkResult present;

    if (entry && avi_verify_range(tracker, entry, 0, UINT64_MAX, &present) ==
                 AVI_STALE) {
        avi_set_stale(tracker, pending, entry, &present);
    } else if (pending->stale &&
               (!pending->stale->uses ||
                (!tracker->is_completing && avi_is_sent(tracker, pending)))) {
        g_clear_pointer(&pending->stale, g_free);
    }
}

void avi_make_due(AviTracker *tracker, AviPending *pending, AviTrigger trigger,
                  AviCaller caller)
{
    bool was_used;

    if (pending->trigger || avi_is_dormant(tracker, pending)) {
        return;
    }
    if (avi_has_store(pending)) {
        update_stale(tracker, pending);
    }
    /* A marker that announces a change also says that a flush will come. */
    pending->trigger = trigger == AVI_OVERDUE && avi_is_announced(pending) ?
                       AVI_NEVER_INVALIDATED : trigger;
    pending->due = (AviMoment) { avi_now(tracker->iommu), caller };
    pending->due_at_call = tracker->state.call_log_length;
    avi_set_owner(tracker, pending, &(AviFlushOwner) { AVI_NO_OWNER });

    /* Until now, that marker made each use legal. */
    was_used = pending->stale && pending->stale->uses &&
               (!avi_is_announced(pending) || trigger == AVI_MISDIRECTED);
    if (was_used) {
        pending->stale->is_use_reported = true;
    }
    avi_report_pending(tracker, pending, was_used);
}

void avi_make_due_if_freed(AviTracker *tracker, AviPending *pending)
{
    if (pending->refcount &&
        avi_refcount_is_zero(tracker->guest, pending->refcount)) {
        avi_make_due(tracker, pending,
                     pending->cache == AVI_CACHE_DIRECTORY ||
                     pending->cache == AVI_CACHE_GCR3 ?
                     AVI_TABLE_FREED : AVI_PAGE_FREED, (AviCaller) { 0 });
    }
}

typedef struct LostTable {
    uint64_t address;
    AviTrigger trigger;
    AviCaller caller;
} LostTable;

static void check_table(AviTracker *tracker, AviPending *pending, void *opaque)
{
    const LostTable *lost = opaque;

    if (pending->entry->value.target.address == lost->address &&
        (pending->table || !avi_has_store(pending))) {
        avi_make_due(tracker, pending, lost->trigger, lost->caller);
        avi_release_root(&tracker->tables, g_steal_pointer(&pending->table));
    }
}

void avi_make_table_due(AviTracker *tracker, uint64_t table, AviTrigger trigger,
                        AviCaller caller)
{
    LostTable lost = { table, trigger, caller };

    avi_foreach_pending(tracker, AVI_CACHE_DIRECTORY, check_table, &lost);
    avi_foreach_pending(tracker, AVI_CACHE_GCR3, check_table, &lost);
}

static void end_call(AviTracker *tracker, AviOwnerCall *call)
{
    AviFlushOwner owner = call->owner;
    bool is_task = owner.kind == AVI_TASK_OWNS;

    /* The call is freed with the last of these. */
    for (unsigned left = call->pending.length; left; left--) {
        AviPending *pending = g_queue_peek_head(&call->pending);

        avi_set_owner(tracker, pending, &(AviFlushOwner) { AVI_NO_OWNER });
        pending->owner_frame = is_task ? 0 : owner.frame;
        avi_make_due(tracker, pending,
                     is_task ? AVI_TASK_RETURNED : AVI_OWNER_RETURNED,
                     (AviCaller) { 0 });
    }
}

typedef bool HasEnded(AviGuest *guest, const AviFlushOwner *owner,
                      AviView *view);

static void end_calls(AviTracker *tracker, HasEnded *has_ended, AviView *view)
{
    for (GList *link = tracker->owner_calls.head, *next; link; link = next) {
        AviOwnerCall *call = link->data;

        next = link->next;
        if (has_ended(tracker->guest, &call->owner, view)) {
            end_call(tracker, call);
        }
    }
}

static bool has_left_stack(AviGuest *guest, const AviFlushOwner *owner,
                           AviView *view)
{
    return avi_has_returned(guest, owner->slot);
}

static bool has_just_returned(AviGuest *guest, const AviFlushOwner *owner,
                              AviView *view)
{
    uint64_t slot;

    return owner->slot.value == view->registers.ip &&
           avi_to_physical(view, view->registers.sp - sizeof(slot), &slot) &&
           slot == owner->slot.address;
}

static bool is_exiting(AviGuest *guest, const AviFlushOwner *owner,
                       AviView *view)
{
    return owner->kind == AVI_TASK_OWNS && avi_is_within(guest, owner->slot);
}

/* For the returns that no hook has seen, which show on the stack only later */
void avi_check_owners(AviTracker *tracker)
{
    end_calls(tracker, has_left_stack, NULL);
}

static void at_return(void *tracker, const void *data, AviView *view)
{
    end_calls(tracker, has_just_returned, view);
}

static void at_exit(void *tracker, const void *data, AviView *view)
{
    end_calls(tracker, is_exiting, view);
}

void avi_hook_owners(AviTracker *tracker)
{
    AviGuest *guest = tracker->guest;

    avi_hook_returns(guest, at_return, tracker);
    avi_hook_function(guest, guest->description->task_exit, at_exit, tracker,
                      NULL);
}
