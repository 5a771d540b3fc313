/*
 * Saving and loading the tracker
 *
 * Which tables are reachable is not saved: a restore reads that from the
 * guest's memory.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "tracker.h"

static void archive_notes(AviArchive *archive, AviCache *cache)
{
    for (AviCacheEntry *entry = avi_cache_seek(cache, (AviBlock) { 0 }); entry;
         entry = avi_cache_next(entry)) {
        void *fresh = avi_is_loading(archive) ? entry->notes : NULL;

        entry->notes = avi_archive_item(archive, entry->notes,
                                        sizeof(AviEntryNotes));
        g_free(fresh);
    }
}

/* What the pointers of an AviPending lead to */
typedef struct Referred {
    AviFlushOwner owner;
    AviTableId table;
    AviRootUser user;
    bool was_wiped;
} Referred;

static void archive_pending(AviTracker *tracker, AviArchive *archive,
                            AviCacheEntry *entry)
{
    AviPending *pending = entry->notes = avi_archive_item(archive, entry->notes,
                                                          sizeof(AviPending));
    Referred referred = { { pending->owner } };

    pending->stale = avi_archive_item(archive, pending->stale,
                                      sizeof(AviStaleEntry));
    if (!avi_is_loading(archive)) {
        if (pending->call) {
            referred.owner = pending->call->owner;
        }
        if (pending->table) {
            referred.table = pending->table->child->id;
            referred.user = pending->table->user;
            referred.was_wiped = pending->table->child->was_wiped;
        }
        AVI_ARCHIVE(archive, referred);
        return;
    }

    AVI_ARCHIVE(archive, referred);
    pending->entry = entry;
    pending->call = NULL;
    avi_set_owner(tracker, pending, &referred.owner);
    pending->table = avi_hold_root(&tracker->tables, referred.table,
                                   referred.user);
    if (pending->table) {
        pending->table->child->was_wiped = referred.was_wiped;
    }
}

/* Only those of which something is known, since all would take megabytes */
static void archive_devices(AviTracker *tracker, AviArchive *archive)
{
    g_autoptr(GArray) known = g_array_new(false, false, sizeof(unsigned));

    for (unsigned id = 0; !avi_is_loading(archive) && id <= UINT16_MAX; id++) {
        const AviDeviceState *state = &tracker->devices[id];

        if (state->seen.attached.kind || state->seen.has_used_ats ||
            state->seen.has_interrupted) {
            g_array_append_val(known, id);
        }
    }
    avi_archive_array(archive, known);
    for (unsigned i = 0; i < known->len; i++) {
        AVI_ARCHIVE(archive,
                    tracker->devices[g_array_index(known, unsigned, i)].seen);
    }
}

void avi_archive_tracker(void *opaque, AviArchive *archive)
{
    AviTracker *tracker = opaque;

    AVI_ARCHIVE(archive, tracker->state);
    avi_archive_array(archive, tracker->history);
    avi_archive_array(archive, tracker->ats_users);
    avi_archive_array(archive, tracker->iova_domains);
    if (tracker->call_log) {
        avi_archive_array(archive, tracker->call_log);
    }
    archive_devices(tracker, archive);

    avi_archive_cache(archive, tracker->ats_targets);
    avi_archive_cache(archive, tracker->ats_entries);
    archive_notes(archive, tracker->ats_entries);
    for (AviCacheId id = 0; id < AVI_CACHE_COUNT; id++) {
        archive_notes(archive, tracker->iommu->caches.of[id]);
    }

    AVI_ARCHIVE(archive, tracker->pending.has_guest_entries);
    for (unsigned kind = 0; kind < AVI_PENDING_KINDS; kind++) {
        AviCache *cache = tracker->pending_in[kind];

        avi_archive_cache(archive, cache);
        for (AviCacheEntry *entry = avi_cache_seek(cache, (AviBlock) { 0 });
             entry; entry = avi_cache_next(entry)) {
            archive_pending(tracker, archive, entry);
        }
    }
}
