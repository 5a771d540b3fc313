/*
 * What a patched kernel's markers say: that entries are about to change, that
 * their flush is over, or that a table is about to be freed
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "tracker.h"

typedef struct Visit {
    AviTracker *tracker;
    const AviMarker *marker;
    AviMoment moment;
    bool has_caller;
    uint64_t run_time;
    uint64_t first;
    uint64_t last;
    AviCacheVisitor *of_entry;
} Visit;

/* Few markers need their stack, and unwinding takes time. */
static AviCaller caller_of(Visit *visit)
{
    if (!visit->has_caller) {
        visit->has_caller = true;
        visit->moment.caller = avi_current_caller(visit->tracker->guest->tracer,
                                                  false);
    }
    return visit->moment.caller;
}

static void announce(const AviCacheEntry *entry, void *opaque)
{
    Visit *visit = opaque;
    AviTracker *tracker = visit->tracker;
    const AviPending *pending = avi_own_pending(tracker, entry);
    AviEntryNotes *notes = entry->notes;

    /* What is stale already is no part of this change. */
    if (!pending || !pending->stale) {
        notes->is_announced = true;
        notes->announced = visit->moment;
        /* A finding blames the marker only if it has no store to blame. */
        if (avi_stores_are_unseen(tracker, entry)) {
            notes->announced.caller = caller_of(visit);
        }
        notes->announced_run_time = visit->run_time;
        notes->valid_at_command = tracker->state.history_length;
    }
}

static void make_revoked(Visit *visit, AviPending *pending)
{
    if (pending->cache != AVI_CACHE_ATS ||
        avi_has_ats_on(visit->tracker, pending->source.device)) {
        avi_make_due(visit->tracker, pending, AVI_REVOKED, caller_of(visit));
    }
}

static void revoke_entry(const AviCacheEntry *entry, void *opaque)
{
    Visit *visit = opaque;
    AviPending *pending = avi_check_entry(visit->tracker, entry, visit->first,
                                          visit->last);

    if (pending) {
        make_revoked(visit, pending);
    } else {
        ((AviEntryNotes *)entry->notes)->is_announced = false;
    }
}

/* One that reaches beyond the range may be for another change. */
static void revoke_pending(const AviCacheEntry *entry, void *opaque)
{
    Visit *visit = opaque;
    AviPending *pending = avi_pending_of(entry);

    if (pending->change == AVI_ENTRY_CHANGED &&
        (!avi_has_store(pending) || (entry->block.address >= visit->first &&
                                     avi_block_last(entry->block) <=
                                     visit->last)) &&
        !avi_drop_if_valid(visit->tracker, pending)) {
        make_revoked(visit, pending);
    }
}

static void visit_cache(Visit *visit, AviCacheId cache, uint64_t tag)
{
    AviTracker *tracker = visit->tracker;

    avi_cache_foreach_overlapping(tracker->iommu->caches.of[cache], tag,
                                  visit->first, visit->last, visit->of_entry,
                                  visit);
    if (visit->of_entry == revoke_entry) {
        avi_cache_foreach_overlapping(tracker->pending_in[cache], tag,
                                      visit->first, visit->last, revoke_pending,
                                      visit);
    }
}

static void visit_if_from_domain(const AviCacheEntry *entry, void *opaque)
{
    const AviEntryNotes *notes = entry->notes;
    Visit *visit = opaque;

    if (notes->source.domain == visit->marker->source.domain &&
        notes->source.pasid == visit->marker->source.pasid) {
        visit->of_entry(entry, visit);
    }
}

static void visit_range(Visit *visit)
{
    AviCache *of_devices = visit->tracker->ats_entries;
    const AviSource *source = &visit->marker->source;
    uint64_t tag = avi_tag(source->domain, source->pasid);
    const AviCacheEntry *entry;

    visit_cache(visit, AVI_CACHE_TRANSLATION, tag);
    visit_cache(visit, AVI_CACHE_DIRECTORY, tag);
    for (tag = 0; (entry = avi_cache_seek(of_devices, (AviBlock) { tag }));
         tag = entry->block.tag + 1) {
        avi_cache_foreach_overlapping(of_devices, entry->block.tag,
                                      visit->first, visit->last,
                                      visit_if_from_domain, visit);
    }
}

/* The table is gone, so an entry for it is stale even if a walk gives it. */
static void free_table(const AviCacheEntry *entry, void *opaque)
{
    Visit *visit = opaque;
    AviTracker *tracker = visit->tracker;
    AviWalkResult present;
    AviFault fault;
    AviWalk user;

    /* Under nesting, a guest entry's address is not a system address. */
    if (entry->value.target.address == visit->first &&
        avi_find_user(tracker, entry, &user, &fault) &&
        !((entry->block.tag & AVI_TAG_GUEST) &&
          (user.dte[0] & AVI_DTE0_MODE))) {
        avi_verify(tracker, entry, &user, entry->block.address, &present);
        avi_make_due(tracker, avi_note_stale(tracker, entry, &present),
                     AVI_TABLE_FREED, caller_of(visit));
    }
}

void avi_check_marker(void *opaque, const AviMarker *marker)
{
    AviTracker *tracker = opaque;
    AviCache *const *caches = tracker->iommu->caches.of;
    AviMarkerKind kind = marker->kind;
    Visit visit = {
        tracker, marker, { avi_now(tracker->iommu), { .cpu = AVI_NO_CPU } },
        false, avi_run_time(tracker->checker), marker->first, marker->last,
        kind == AVI_MARK_EDIT || kind == AVI_MARK_EDIT_DEVICE ? announce :
                                                                revoke_entry
    };

    if (!avi_marker_concerns_caches(marker)) {
        return;
    }
    tracker->state.has_seen_markers = true;
    if (kind == AVI_MARK_FREE_TABLE) {
        avi_cache_foreach(caches[AVI_CACHE_DIRECTORY], free_table, &visit);
        avi_cache_foreach(caches[AVI_CACHE_GCR3], free_table, &visit);
        avi_make_table_due(tracker, marker->first, AVI_TABLE_FREED,
                           caller_of(&visit));
        return;
    }

    tracker->checker->verdict.gains[AVI_SEEN_MARKERS]++;
    if (kind == AVI_MARK_EDIT || kind == AVI_MARK_REVOKE) {
        visit_range(&visit);
    } else {
        visit.first = visit.last = marker->source.device;
        visit_cache(&visit, AVI_CACHE_DTE, 0);
    }
}
