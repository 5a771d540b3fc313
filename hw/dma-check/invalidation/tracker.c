/*
 * Attaching the tracker, and its part in commands, registers and restarts
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "tracker.h"

/*
 * Beyond these, the oldest pending invalidation of its kind is forgotten. The
 * first is enough to unmap 8 GiB of small pages with one flush.
 */
#define MAX_PENDING_PAGES   (1u << 21)
#define MAX_PENDING_OTHERS  (1u << 16)

/* These decide whether and how the tables are read. */
#define READING_CONTROLS \
    (AVI_CONTROL_IOMMU_EN | AVI_CONTROL_GT_EN | AVI_CONTROL_GA_EN)

static void entry_departs(void *opaque, AviCacheEntry *entry, AviDeparture how)
{
    AviTracker *tracker = opaque;
    AviEntryNotes *notes = entry->notes;
    AviPending *pending;

    if (notes && how == AVI_REMOVED && tracker->is_invalidating &&
        tracker->checker->options.records_windows) {
        avi_add_to_window(tracker, entry);
    } else if (notes && how == AVI_DISPLACED && notes->cache != AVI_CACHE_ATS &&
               avi_stores_are_unseen(tracker, entry)) {
        /* So that a small cache hides no missing flush */
        pending = avi_check_entry(tracker, entry, 0, UINT64_MAX);
        if (pending) {
            pending->stale->is_evicted = true;
        }
    }
    if (notes) {
        avi_keep_spare(&tracker->spare_notes, notes);
    }
}

/* Before the commands run, or they would seem to have come in time. */
static void commands_queued(void *opaque, uint64_t old_tail)
{
    AviTracker *tracker = opaque;

    avi_note_driver_alive(tracker->checker);
    avi_note_queued_command(tracker);
    avi_check_owners(tracker);
}

static void invalidation_begins(void *opaque, const AviCommand *command)
{
    ((AviTracker *)opaque)->is_invalidating = true;
}

static void command_done(void *opaque, const AviCommand *command)
{
    AviTracker *tracker = opaque;
    const AviRecord *record = &tracker->checker->tracer->last_command;

    if (tracker->is_invalidating) {
        tracker->is_invalidating = false;
        avi_record_window(tracker, record);
    }
    if (command->opcode == AVI_COMPLETION_WAIT ||
        avi_is_invalidation(command)) {
        avi_add_to_history(tracker, record);
    }
}

/* Other memory is now read as tables, so what was pending no longer applies. */
static void register_written(void *opaque, const AviRegisterWrite *write)
{
    AviTracker *tracker = opaque;
    const AviState *state = &tracker->iommu->state;

    if (tracker->watches_stores &&
        ((write->offset == AVI_REG_CONTROL &&
          ((write->old ^ state->control) & READING_CONTROLS)) ||
         (write->offset == AVI_REG_DEVICE_TABLE &&
          write->old != state->device_table))) {
        if (!tracker->checker->options.expects_takeover) {
            avi_make_used_due(tracker);
        }
        avi_drop_all_pending(tracker);
        avi_follow_devices(tracker);
        avi_note_missed_stores(tracker);
    }
}

static void forget_announcement(const AviCacheEntry *entry, void *opaque)
{
    if (entry->notes) {
        ((AviEntryNotes *)entry->notes)->is_announced = false;
    }
}

/*
 * A kernel that takes over starts the ring anew. The next sweep finds what the
 * crashed one has left stale, and so gives the new one a grace period for it.
 */
static void ring_started(void *opaque)
{
    AviTracker *tracker = opaque;

    if (tracker->checker->options.expects_takeover) {
        avi_drop_all_pending(tracker);
        avi_note_missed_stores(tracker);
        avi_cache_foreach(tracker->ats_entries, forget_announcement, NULL);
        for (AviCacheId id = 0; id < AVI_CACHE_COUNT; id++) {
            avi_cache_foreach(tracker->iommu->caches.of[id],
                              forget_announcement, NULL);
        }
    }
}

static void caches_ending(void *opaque)
{
    AviTracker *tracker = opaque;

    avi_make_used_due(tracker);
    avi_drop_all_pending(tracker);
    avi_cache_drop_all(tracker->ats_entries);
    avi_cache_drop_all(tracker->ats_targets);
}

static void restarted(void *opaque, bool is_restore)
{
    AviTracker *tracker = opaque;

    avi_follow_devices(tracker);
    if (is_restore) {
        avi_note_missed_stores(tracker);
    }
    /* A restored machine's clock can be anywhere. */
    tracker->state.next_sweep.at = 0;
}

static uint64_t next_tick(void *opaque)
{
    return ((AviTracker *)opaque)->state.next_sweep.at;
}

static void free_tracker(void *opaque)
{
    AviTracker *tracker = opaque;

    for (unsigned cache = 0; cache < AVI_PENDING_KINDS; cache++) {
        avi_cache_free(tracker->pending_in[cache]);
    }
    avi_cache_free(tracker->ats_entries);
    avi_cache_free(tracker->ats_targets);
    avi_unfollow_devices(tracker);
    avi_destroy_tables(&tracker->tables);
    g_array_unref(tracker->ats_users);
    g_array_unref(tracker->history);
    g_array_unref(tracker->iova_domains);
    g_array_unref(tracker->uncompleted);
    g_clear_pointer(&tracker->call_log, g_array_unref);
    avi_free_spares(&tracker->spare_notes);
    avi_free_spares(&tracker->spare_pending);
    g_free(tracker);
}

static AviCache *new_cache(AviTracker *tracker, uint32_t entries,
                           AviCacheWatcher *watcher)
{
    AviCache *cache = avi_cache_new(&(AviCacheGeometry) {
        entries, 0, AVI_REPLACE_FIFO
    }, 0);

    avi_cache_watch(cache, watcher, tracker);
    return cache;
}

void avi_attach_tracker(AviChecker *checker)
{
    static const AviObserver observer = {
        .entry_departs = entry_departs,
        .commands_queued = commands_queued,
        .invalidation_begins = invalidation_begins,
        .command_done = command_done,
        .register_written = register_written,
        .ring_started = ring_started,
        .marker = avi_check_marker,
        .next_tick = next_tick,
        .tick = avi_sweep_some,
        .caches_ending = caches_ending,
        .restarted = restarted,
        .archive = avi_archive_tracker,
        .free = free_tracker,
    };
    AviTracker *tracker = checker->tracker = g_new0(AviTracker, 1);

    tracker->checker = checker;
    tracker->iommu = checker->iommu;
    tracker->guest = checker->guest;
    for (unsigned cache = 0; cache < AVI_PENDING_KINDS; cache++) {
        bool has_pages = cache == AVI_CACHE_TRANSLATION ||
                         cache == AVI_CACHE_ATS;

        tracker->pending_in[cache] = new_cache(
            tracker, has_pages ? MAX_PENDING_PAGES : MAX_PENDING_OTHERS,
            avi_pending_departs);
    }
    memcpy(tracker->pending.of, tracker->pending_in,
           sizeof(tracker->pending.of));
    tracker->ats_entries = new_cache(tracker, AVI_MAX_ATS_ENTRIES,
                                     entry_departs);
    tracker->ats_targets = new_cache(tracker, AVI_MAX_ATS_ENTRIES, NULL);
    tracker->ats_users = g_array_new(false, false, sizeof(uint16_t));
    tracker->history = g_array_new(false, false, sizeof(AviRecord));
    tracker->iova_domains = g_array_new(false, false, sizeof(AviIovaDomain));
    tracker->uncompleted = g_array_new(false, false, sizeof(AviCacheEntry));
    avi_init_tables(&tracker->tables, checker);

    avi_ask_for_markers(tracker->iommu,
                        AVI_BITS(AVI_MARK_COUNT - 1, AVI_MARK_EDIT));
    avi_observe(tracker->iommu, &avi_ats_observer, tracker);
    avi_observe(tracker->iommu, &avi_uses_observer, tracker);
    avi_observe(tracker->iommu, &avi_waits_observer, tracker);
    avi_observe(tracker->iommu, &observer, tracker);
}

void avi_watch_stores(AviChecker *checker)
{
    checker->tracker->watches_stores = true;
    avi_follow_devices(checker->tracker);
}

static void lost_return(void *checker)
{
    avi_note_unchecked(checker, "the callers of a function whose return "
                       "address a tracer or a kretprobe had replaced");
}

void avi_watch_calls(AviChecker *checker)
{
    avi_hook_tracers(checker->guest, lost_return, checker);
    avi_hook_owners(checker->tracker);
    avi_hook_iovas(checker->tracker);
    avi_log_flush_calls(checker->tracker);
}
