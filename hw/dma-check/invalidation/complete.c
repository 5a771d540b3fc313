/*
 * Completing pending invalidations
 *
 * The model drops an entry as soon as it reads the command, but hardware need
 * not until a completion wait. So that is when the commands before it, in
 * their order, are applied to the pending invalidations.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "tracker.h"

/* A device that is flushed before the IOMMU can get the old answer again. */
static bool comes_too_early(AviTracker *tracker, const AviPending *pending)
{
    AviBlock block = pending->entry->block;
    const AviPending *iommus;

    if (pending->cache != AVI_CACHE_ATS || !avi_has_store(pending)) {
        return false;
    }
    block.tag = avi_tag(pending->source.domain, pending->source.pasid);
    iommus = avi_exact_pending(tracker, AVI_CACHE_TRANSLATION, block);
    return iommus && iommus->first_command <= pending->first_command;
}

void avi_pending_departs(void *opaque, AviCacheEntry *entry, AviDeparture how)
{
    AviTracker *tracker = opaque;
    AviPending *pending = avi_pending_of(entry);

    if (how == AVI_DISPLACED && !pending->trigger) {
        avi_note_unchecked(tracker->checker, "pending invalidations beyond 2 "
                           "million for pages, or 65,536 of another kind");
    } else if (tracker->is_completing) {
        /* The command has dropped it from its cache, so put it back. */
        if (pending->first_command > tracker->state.completed_up_to ||
            comes_too_early(tracker, pending)) {
            g_array_append_val(tracker->uncompleted, *entry);
            return;
        }
        avi_make_due_if_freed(tracker, pending);
        if (pending->owner == AVI_UNKNOWN_OWNER && pending->stale &&
            pending->stale->uses && !avi_is_announced(pending)) {
            avi_note_unchecked(tracker->checker,
                               "whether a DMA through a stale "
                               "entry was legal, since a store's stack could "
                               "not be read");
        }
    }
    avi_free_pending(tracker, pending);
}

static void apply(AviTracker *tracker, AviCommand command)
{
    AviPending *domain = avi_find_pending(tracker, AVI_CACHE_DOMAIN,
                                          avi_host_tag(command.source.domain),
                                          0);
    AviBlock range = command.range;

    if (command.opcode == AVI_INVALIDATE_IOTLB_PAGES) {
        range.tag = avi_tag(command.source.device, command.source.pasid);
        avi_ats_invalidate(tracker->pending_in[AVI_CACHE_ATS], range);
    } else {
        avi_caches_invalidate(&tracker->pending, &command);
    }
    if (command.opcode == AVI_INVALIDATE_IOMMU_ALL) {
        avi_cache_drop_all(tracker->pending_in[AVI_CACHE_DOMAIN]);
    } else if (domain && avi_covers(&command, domain)) {
        avi_drop_pending(tracker, domain);
    }

    for (unsigned i = 0; i < tracker->uncompleted->len; i++) {
        AviCacheEntry *old = &g_array_index(tracker->uncompleted, AviCacheEntry,
                                            i);

        avi_insert_pending(tracker, old->notes, old->block, &old->value);
    }
    g_array_set_size(tracker->uncompleted, 0);
}

void avi_complete(AviTracker *tracker, uint64_t end)
{
    uint64_t *next = &tracker->state.completed_up_to;

    tracker->is_completing = true;
    for (; *next < end; ++*next) {
        AviCommand command = avi_recorded_command(avi_history_at(tracker,
                                                                 *next));

        if (command.opcode != AVI_COMPLETION_WAIT &&
            command.injection != AVI_INJECT_DROP) {
            apply(tracker, command);
        }
    }
    tracker->is_completing = false;
}

void avi_add_to_history(AviTracker *tracker, const AviRecord *command)
{
    uint64_t length = tracker->state.history_length;

    if (length - tracker->state.completed_up_to >= AVI_HISTORY_LENGTH) {
        avi_note_unchecked(tracker->checker,
                           "completion waits, after more than "
                           "65,536 commands without one");
        avi_complete(tracker, length - AVI_HISTORY_LENGTH + 1);
    }
    g_array_set_size(tracker->history, MIN(length + 1, AVI_HISTORY_LENGTH));
    *avi_history_at(tracker, tracker->state.history_length++) = *command;

    /* Without its stores, what a driver did before a wait is unknown. */
    if (!tracker->watches_stores) {
        avi_complete(tracker, length + 1);
    }
}
