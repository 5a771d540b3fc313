/*
 * Going through everything: for stale entries that no DMA uses, and for the
 * triggers of time, which are the grace period and the end of the run
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "tracker.h"

#define SWEEPS_PER_GRACE    4
#define MIN_PERIOD_NS       10000000
#define ENTRIES_PER_SWEEP   65536

typedef struct Sweep {
    AviOccasion occasion;
    uint64_t oldest;
} Sweep;

static AviCache *cached_in(AviTracker *tracker, unsigned cache)
{
    return cache == AVI_CACHE_ATS ? tracker->ats_entries :
                                    tracker->iommu->caches.of[cache];
}

static AviTrigger trigger_of_time(AviTracker *tracker,
                                  const AviPending *pending,
                                  AviOccasion occasion)
{
    const AviGuest *guest = tracker->guest;
    bool is_settled = occasion == AVI_SETTLED ||
                      occasion == AVI_SETTLED_FOR_GOOD;
    bool is_off = occasion == AVI_POWERED_OFF;
    bool awaits_marker = !avi_has_store(pending) && avi_is_announced(pending);
    /* Linux and kernels with markers may power off with flushes queued. */
    bool may_have_queued = awaits_marker ||
        (avi_has_store(pending) && tracker->state.has_seen_markers) ||
        (avi_knows_kernel(guest) && guest->description->flush_owners->len);
    /* What awaits an event has a deadline only when the run ends. */
    bool has_deadline = is_settled ||
                        (awaits_marker ? is_off : !avi_has_owner(pending));

    if (avi_has_no_deadline(pending)) {
        return AVI_NOT_DUE;
    }
    if (has_deadline && avi_grace_is_over(tracker->checker, pending->since)) {
        return AVI_OVERDUE;
    }
    return is_off && !may_have_queued ? AVI_NEVER_INVALIDATED : AVI_NOT_DUE;
}

static void sweep_pending(AviTracker *tracker, AviPending *pending,
                          void *opaque)
{
    Sweep *sweep = opaque;
    AviTrigger trigger;

    if (avi_drop_if_valid(tracker, pending) || pending->trigger ||
        avi_is_dormant(tracker, pending) ||
        (pending->cache == AVI_CACHE_ATS &&
         !avi_has_ats_on(tracker, pending->source.device))) {
        return;
    }
    avi_make_due_if_freed(tracker, pending);
    trigger = trigger_of_time(tracker, pending, sweep->occasion);
    if (trigger) {
        avi_make_due(tracker, pending, trigger, (AviCaller) { 0 });
    }
    if (!pending->trigger && !avi_has_no_deadline(pending)) {
        sweep->oldest = MIN(sweep->oldest, pending->since);
    }
}

static uint64_t sweep_all_pending(AviTracker *tracker, AviOccasion occasion)
{
    Sweep sweep = { occasion, AVI_NEVER };

    if (tracker->watcher) {
        sweep.oldest = tracker->watcher->sweep(tracker->watcher_opaque);
    }
    avi_check_owners(tracker);
    /* A driver need not poll until it reuses something, however late. */
    avi_complete_waited(tracker);
    for (unsigned cache = 0; cache < AVI_PENDING_KINDS; cache++) {
        avi_foreach_pending(tracker, cache, sweep_pending, &sweep);
    }
    return sweep.oldest;
}

/* Goes on where the last call stopped, so that no call takes long. */
void avi_sweep_some(void *opaque)
{
    AviTracker *tracker = opaque;
    AviNextSweep *next = &tracker->state.next_sweep;
    unsigned budget = ENTRIES_PER_SWEEP;

    next->at = avi_now(tracker->iommu) +
               MAX(tracker->checker->options.grace_ns / SWEEPS_PER_GRACE,
                   MIN_PERIOD_NS);
    sweep_all_pending(tracker, AVI_IN_PASSING);

    for (; next->cache <= AVI_CACHE_ATS; next->cache++) {
        for (AviCacheEntry *entry = avi_cache_seek(cached_in(tracker,
                                                             next->cache),
                                                   next->from);
             entry; entry = avi_cache_next(entry)) {
            if (!budget--) {
                next->from = entry->block;
                return;
            }
            if (entry->notes && avi_stores_are_unseen(tracker, entry)) {
                avi_check_entry(tracker, entry, 0, UINT64_MAX);
            }
        }
        next->from = (AviBlock) { 0 };
    }
    next->cache = 0;
    tracker->state.has_missed_stores = false;
}

void avi_note_missed_stores(AviTracker *tracker)
{
    tracker->state.has_missed_stores = true;
    tracker->state.next_sweep.cache = 0;
    tracker->state.next_sweep.from = (AviBlock) { 0 };
}

/*
 * The use was legal if the flush was on its way: a function that owns it was
 * still running, the DMA API had queued it, or a marker had announced it.
 */
static void make_due_if_used(AviTracker *tracker, AviPending *pending,
                             void *opaque)
{
    if (pending->stale && pending->stale->uses &&
        !avi_is_sent(tracker, pending) &&
        (avi_has_owner(pending) ? pending->owner == AVI_TASK_OWNS :
                                  !avi_is_announced(pending))) {
        avi_make_due(tracker, pending, AVI_NEVER_INVALIDATED,
                     (AviCaller) { 0 });
    }
}

void avi_make_used_due(AviTracker *tracker)
{
    for (unsigned cache = 0; cache < AVI_PENDING_KINDS; cache++) {
        avi_foreach_pending(tracker, cache, make_due_if_used, NULL);
    }
}

static void check_entry(const AviCacheEntry *entry, void *tracker)
{
    if (entry->notes) {
        avi_check_entry(tracker, entry, 0, UINT64_MAX);
    }
}

/* Walks even where CPUs' stores are watched, since a DMA may change tables. */
uint64_t avi_check_now(AviChecker *checker, AviOccasion occasion)
{
    AviTracker *tracker = checker->tracker;
    bool guest_has_gone = occasion == AVI_POWERED_OFF ||
                          occasion == AVI_CRASHED;
    bool is_exit = guest_has_gone || occasion == AVI_CUT_SHORT;
    uint64_t oldest;

    if (is_exit && checker->verdict.has_ended) {
        return AVI_NEVER;
    }
    checker->verdict.has_ended |= is_exit || occasion == AVI_SETTLED_FOR_GOOD;
    /* No other kernel will take over from one that is alive, or powers off. */
    if (occasion != AVI_CRASHED && occasion != AVI_CUT_SHORT) {
        avi_note_driver_alive(checker);
    }
    for (unsigned cache = 0; cache <= AVI_CACHE_ATS; cache++) {
        avi_cache_foreach(cached_in(tracker, cache), check_entry, tracker);
    }
    oldest = sweep_all_pending(tracker, occasion);
    if (guest_has_gone) {
        avi_make_used_due(tracker);
    }
    return oldest;
}
