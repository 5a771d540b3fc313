/*
 * For a trace: how many of the entries that a command drops were still valid,
 * and for how long the others had been stale
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "tracker.h"

void avi_add_to_window(AviTracker *tracker, const AviCacheEntry *entry)
{
    const AviEntryNotes *notes = entry->notes;
    const AviPending *pending = avi_covering_pending(tracker, entry);
    const AviPending *own = pending ? avi_own_pending(tracker, entry) : NULL;
    const AviStaleEntry *stale = own ? own->stale : NULL;
    AviRecord *sum = &tracker->window;
    uint64_t uses = stale ? stale->uses : 0;
    AviValidity validity = AVI_VALID;
    /* When it may have become stale */
    uint64_t now, earliest, latest;
    AviWalkResult present;

    if (uses) {
        validity = AVI_STALE;
    } else if (pending || avi_stores_are_unseen(tracker, entry)) {
        validity = avi_verify_range(tracker, entry, 0, UINT64_MAX, &present);
    }
    if (validity == AVI_VALID) {
        sum->window.live_pages_and_directories +=
            avi_halves(notes->cache == AVI_CACHE_TRANSLATION,
                       notes->cache == AVI_CACHE_DIRECTORY);
    }
    if (validity != AVI_STALE) {
        return;
    }

    now = avi_now(tracker->iommu);
    if (notes->is_announced) {
        earliest = latest = notes->announced.time;
    } else if (pending && avi_has_store(pending)) {
        earliest = latest = pending->blamed.store.moment.time;
    } else {
        earliest = notes->valid_at;
        latest = stale ? stale->since : now;
    }
    sum->window.stale_entries_and_uses += avi_halves(1, uses);
    sum->window.at_least = MAX(sum->window.at_least, now - latest);
    sum->window.at_most = MAX(sum->window.at_most, now - earliest);
}

void avi_record_window(AviTracker *tracker, const AviRecord *command)
{
    AviRecord record = *command;

    record.kind = AVI_RECORD_WINDOW;
    record.window = tracker->window.window;
    tracker->window = (AviRecord) { 0 };
    if (record.window.live_pages_and_directories ||
        record.window.stale_entries_and_uses) {
        avi_emit(tracker->checker->tracer, &record);
    }
}
