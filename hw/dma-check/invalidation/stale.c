/*
 * From a cached entry to its pending invalidation
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "tracker.h"

/* The lowest address in the upper half of four levels of guest tables */
#define UPPER_HALF  AVI_BIT(47)

/* @walk is NULL for an entry that comes from a saved machine. */
void avi_take_notes(AviTracker *tracker, const AviWalk *walk, unsigned cache,
                    AviCacheEntry *entry)
{
    AviEntryNotes *notes = avi_take_spare(&tracker->spare_notes,
                                          sizeof(*notes));
    uint64_t now = avi_now(tracker->iommu);

    entry->notes = notes;
    *notes = (AviEntryNotes) {
        cache, { AVI_NO_PASID }, .is_restored = !walk, .cached_at = now,
        .valid_at = now, .valid_at_command = tracker->state.history_length,
    };
    if (walk) {
        notes->source = walk->source;
        notes->flags = walk->flags;
        notes->root = avi_root_of(walk->dte, entry->block.tag);
    }
}

/*
 * Guest tables are not watched under host tables, in PASID 0's upper half, or
 * for supervisor pages: see tables.c and decode.c. What a device holds through
 * ATS also depends on its own messages.
 */
bool avi_stores_are_unseen(AviTracker *tracker, const AviCacheEntry *entry)
{
    const AviEntryNotes *notes = entry->notes;
    const AviLink *root = tracker->devices[notes->source.device].translation;

    if (!tracker->watches_stores || tracker->state.has_missed_stores ||
        notes->cache == AVI_CACHE_ATS) {
        return true;
    }
    return (entry->block.tag & AVI_TAG_GUEST) &&
           (!root || root->child->id.kind != AVI_TABLE_GCR3 ||
            (entry->block.address >= UPPER_HALF &&
             !avi_tag_pasid(entry->block.tag)) ||
            (notes->cache != AVI_CACHE_GCR3 &&
             !(entry->value.target.rights & AVI_USER)));
}

/*
 * Under GIOV a device knows PASID 0's translations as having no PASID. A
 * command for PASID 0 reaches them too, unless strict-pasid0 is on.
 */
static AviBlock pending_block_of(AviTracker *tracker,
                                 const AviCacheEntry *entry)
{
    const AviEntryNotes *notes = entry->notes;
    AviBlock block = entry->block;

    if (notes->cache == AVI_CACHE_ATS &&
        !tracker->iommu->config.strict_pasid0) {
        block.tag = avi_tag(notes->source.device, notes->source.pasid);
    }
    return block;
}

AviPending *avi_own_pending(AviTracker *tracker, const AviCacheEntry *entry)
{
    return avi_exact_pending(tracker, ((AviEntryNotes *)entry->notes)->cache,
                             pending_block_of(tracker, entry));
}

AviPending *avi_covering_pending(AviTracker *tracker,
                                 const AviCacheEntry *entry)
{
    const AviEntryNotes *notes = entry->notes;
    const AviSource *source = &notes->source;
    uint64_t address = entry->block.address, tag = entry->block.tag;
    AviPending *pending;

    if (notes->cache == AVI_CACHE_DTE) {
        return avi_own_pending(tracker, entry);
    }
    if (notes->cache == AVI_CACHE_ATS) {
        tag = avi_tag(source->device, source->pasid);
    }
    pending = avi_find_pending(tracker, notes->cache, tag, address);
    if (notes->cache == AVI_CACHE_ATS) {
        tag = avi_tag(source->domain, source->pasid);
    }
    return pending ?:
           avi_find_pending(tracker, AVI_CACHE_DIRECTORY, tag, address) ?:
           avi_find_pending(tracker, AVI_CACHE_GCR3, tag, 0) ?:
           avi_find_pending(tracker, AVI_CACHE_DOMAIN, tag & AVI_TAG_DOMAIN, 0);
}

void avi_set_stale(AviTracker *tracker, AviPending *pending,
                   const AviCacheEntry *entry, const AviWalkResult *present)
{
    if (!pending->stale) {
        pending->stale = g_new(AviStaleEntry, 1);
        *pending->stale = (AviStaleEntry) {
            entry->block, entry->value, *(AviEntryNotes *)entry->notes,
            .since = avi_now(tracker->iommu)
        };
    }
    pending->stale->present = *present;
}

/* An entry below one that a store has changed is that store's doing too. */
static AviPending *add_own_pending(AviTracker *tracker,
                                   const AviCacheEntry *entry)
{
    const AviPending *above = avi_covering_pending(tracker, entry);
    const AviEntryNotes *notes = entry->notes;
    AviPending template = {
        notes->cache,
        .since = notes->is_announced ? notes->announced_run_time :
                                       avi_run_time(tracker->checker)
    };
    AviFlushOwner owner = { AVI_NO_OWNER };
    AviPending *pending;

    if (above && avi_has_store(above)) {
        template.blamed = above->blamed;
        template.since = above->since;
        owner = above->call ? above->call->owner :
                              (AviFlushOwner) { above->owner };
        if (above->change == AVI_ENTRY_CHANGED) {
            template.trigger = above->trigger;
            template.due = above->due;
            template.due_at_call = above->due_at_call;
            template.owner_frame = above->owner_frame;
        }
    }
    pending = avi_add_pending(tracker, &template,
                              pending_block_of(tracker, entry), &entry->value);
    if (notes->cache == AVI_CACHE_ATS) {
        pending->source.domain = notes->source.domain;
    }
    avi_set_owner(tracker, pending, &owner);
    return pending;
}

AviPending *avi_note_stale(AviTracker *tracker, const AviCacheEntry *entry,
                           const AviWalkResult *present)
{
    AviPending *pending = avi_own_pending(tracker, entry) ?:
                          add_own_pending(tracker, entry);

    avi_set_stale(tracker, pending, entry, present);
    return pending;
}

AviPending *avi_check_entry(AviTracker *tracker, const AviCacheEntry *entry,
                            uint64_t first, uint64_t last)
{
    AviEntryNotes *notes = entry->notes;
    AviWalkResult present;

    if (avi_verify_range(tracker, entry, first, last, &present) == AVI_STALE) {
        return avi_note_stale(tracker, entry, &present);
    }
    notes->valid_at = avi_now(tracker->iommu);
    notes->valid_at_command = tracker->state.history_length;
    return NULL;
}

bool avi_drop_if_valid(AviTracker *tracker, AviPending *pending)
{
    AviStaleEntry *stale = pending->stale;
    AviWalkResult present;
    AviCacheEntry entry;

    /* Putting the tables back does not undo a DMA that went astray. */
    if (avi_has_store(pending) || (stale->uses && !pending->trigger)) {
        return false;
    }
    entry = (AviCacheEntry) {
        stale->block, stale->value, .notes = &stale->notes
    };
    if (avi_verify(tracker, &entry, NULL, stale->present.address, &present) ==
        AVI_STALE) {
        return false;
    }
    avi_drop_pending(tracker, pending);
    return true;
}
