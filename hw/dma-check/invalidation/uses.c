/*
 * Requests that cache an entry, or go by one
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "tracker.h"

/* Whether a DMA has got the old page of an address that now maps another */
static bool is_misdirected(const AviPending *pending,
                           const AviCacheEntry *entry)
{
    const AviWalkResult *present = &pending->stale->present;

    return (pending->cache == AVI_CACHE_TRANSLATION ||
            pending->cache == AVI_CACHE_ATS) &&
           avi_has_store(pending) && present->found &&
           !((entry->value.target.rights | present->value.target.rights) &
             AVI_ABSENT) && !avi_leads_as_cached(entry, present);
}

static void note_use(AviTracker *tracker, AviPending *pending,
                     const AviCacheEntry *entry, const AviWalk *walk)
{
    AviStaleEntry *stale = pending->stale;
    AviTrigger trigger = AVI_NOT_DUE;

    if (!stale->uses++ || pending->trigger) {
        stale->use = (typeof(stale->use)) {
            avi_now(tracker->iommu), stale->present.address,
            walk->source.device, walk->flags
        };
    }
    if (pending->trigger && !stale->is_use_reported) {
        stale->is_use_reported = true;
        avi_report_pending(tracker, pending, true);
    } else if (stale->origin != AVI_OWN_TABLES &&
               walk->source.device != stale->notes.source.device) {
        trigger = AVI_FOREIGN_USE;
    } else if (is_misdirected(pending, entry)) {
        trigger = AVI_MISDIRECTED;
    } else if (!avi_has_owner(pending) && !avi_is_announced(pending) &&
               avi_grace_is_over(tracker->checker, pending->since)) {
        trigger = AVI_OVERDUE;
    }
    if (trigger) {
        avi_make_due(tracker, pending, trigger, (AviCaller) { 0 });
    }
}

/* No store makes an entry wrong for a device that has other tables. */
static bool may_be_foreign(const AviCacheEntry *entry, const AviWalk *walk)
{
    const AviEntryNotes *notes = entry->notes;

    return notes->cache != AVI_CACHE_DTE &&
           notes->root != avi_root_of(walk->dte, entry->block.tag);
}

void avi_check_use(void *opaque, const AviWalk *walk,
                   const AviCacheEntry *entry, uint64_t address)
{
    AviTracker *tracker = opaque;
    AVI_UNINITIALIZED AviWalkResult present;
    AviPending *pending;

    /* An entry may have been cached after the store, so a walk has the say. */
    if (!(avi_stores_are_unseen(tracker, entry) ||
          may_be_foreign(entry, walk) ||
          avi_covering_pending(tracker, entry)) ||
        avi_verify(tracker, entry, walk, address, &present) != AVI_STALE) {
        return;
    }
    if (walk->request && !tracker->request_is_stale) {
        tracker->request_is_stale = true;
        tracker->checker->verdict.gains[AVI_SEEN_STALE_USES] +=
            walk->request->kind != AVI_REQUEST_TRANSLATION;
    }
    pending = avi_note_stale(tracker, entry, &present);
    pending->stale->origin = avi_find_origin(tracker, entry, walk);
    note_use(tracker, pending, entry, walk);
}

static void entry_cached(void *opaque, const AviWalk *walk, AviCacheId cache,
                         AviCacheEntry *entry)
{
    AviTracker *tracker = opaque;

    if (cache == AVI_CACHE_INTERRUPT) {
        return;
    }
    avi_take_notes(tracker, walk, cache, entry);
    if (!walk && cache == AVI_CACHE_DTE) {
        uint16_t domain = avi_get(entry->value.words[1], AVI_DTE1_DOMAIN);

        tracker->state.last_user[domain] = entry->block.address;
    }
    /* What a walk reads through a stale directory may be stale at once. */
    if (tracker->request_is_stale) {
        avi_check_entry(tracker, entry, 0, UINT64_MAX);
    }
}

/*
 * A driver may clear a directory entry, and put another in its place before it
 * flushes. That goes wrong only when a request comes for such an address.
 */
static void check_remapped(AviTracker *tracker, AviCacheId cache,
                           const AviSource *source, uint64_t address)
{
    AviPending *pending = avi_find_pending(
        tracker, cache, avi_tag(source->domain, source->pasid), address);

    if (pending && pending->is_remapped) {
        avi_make_due(tracker, pending, AVI_REMAPPED, (AviCaller) { 0 });
    }
}

static void translated(void *opaque, const AviWalk *walk,
                       const AviRequest *request, const AviPage *page)
{
    AviTracker *tracker = opaque;

    tracker->state.last_user[walk->source.domain] = request->device;
    tracker->request_is_stale = false;
    if (tracker->state.remapped_directories &&
        (walk->lookup.flags & AVI_LOOKUP_MADE)) {
        check_remapped(tracker, AVI_CACHE_DIRECTORY, &walk->source,
                       request->address);
        check_remapped(tracker, AVI_CACHE_GCR3, &walk->source, 0);
    }
}

/* An interrupt entry has no notes. It is stale if as before the store. */
static void interrupt_walked(void *opaque, const AviWalk *walk, uint32_t data,
                             AviRemap result)
{
    AviTracker *tracker = opaque;
    uint16_t device = walk->source.device;
    AviBlock block = avi_block(device, avi_get(data, AVI_MSI_INDEX), 0);
    AviPending *pending = avi_exact_pending(tracker, AVI_CACHE_INTERRUPT,
                                            block);
    const AviCacheEntry *cached = !pending ? NULL :
        avi_cache_find(tracker->iommu->caches.of[AVI_CACHE_INTERRUPT], block);

    tracker->devices[device].seen.has_interrupted |=
        result == AVI_REMAP_REMAPPED || result == AVI_REMAP_TO_GUEST;
    if (cached && !memcmp(&cached->value, &pending->entry->value,
                          sizeof(cached->value))) {
        AviEntryNotes notes = { AVI_CACHE_INTERRUPT, .is_restored = true };
        AviCacheEntry entry = { block, cached->value, .notes = &notes };

        avi_set_stale(tracker, pending, &entry,
                      &(AviWalkResult) { block.address });
        note_use(tracker, pending, &entry, walk);
    }
}

const AviObserver avi_uses_observer = {
    .entry_used = avi_check_use,
    .entry_cached = entry_cached,
    .translated = translated,
    .interrupt_walked = interrupt_walked,
};
