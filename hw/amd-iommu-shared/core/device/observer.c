/*
 * Attaching observers
 *
 * The walkers and the caches know nothing of observers. Each has a hook, which
 * is set here only if somebody listens, so that an unwatched DMA pays nothing.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "internal.h"

static AviIommu *iommu_of(const AviWalk *walk)
{
    return (AviIommu *)((char *)walk->walker - offsetof(AviIommu, walker));
}

static void entry_cached(const AviWalk *walk, AviCacheId cache,
                         AviCacheEntry *entry)
{
    AVI_NOTIFY(iommu_of(walk), entry_cached, walk, cache, entry);
}

static void entry_used(const AviWalk *walk, const AviCacheEntry *entry,
                       uint64_t address)
{
    AVI_NOTIFY(iommu_of(walk), entry_used, walk, entry, address);
}

static void entry_departs(void *opaque, AviCacheEntry *entry, AviDeparture how)
{
    AviIommu *iommu = opaque;

    AVI_NOTIFY(iommu, entry_departs, entry, how);
}

void avi_observe(AviIommu *iommu, const AviObserver *observer, void *opaque)
{
    AviAttachment **end = &iommu->observers;

    while (*end) {
        end = &(*end)->next;
    }
    *end = g_new(AviAttachment, 1);
    **end = (AviAttachment) { observer, opaque };

    if (observer->entry_cached) {
        iommu->walker.cached = entry_cached;
    }
    if (observer->entry_used) {
        iommu->walker.used = entry_used;
    }
    if (observer->entry_departs) {
        for (AviCacheId id = 0; id < AVI_CACHE_COUNT; id++) {
            avi_cache_watch(iommu->caches.of[id], entry_departs, iommu);
        }
    }
}

void avi_ask_for_markers(AviIommu *iommu, uint64_t kinds)
{
    iommu->wanted_markers |= kinds;
}

void avi_ask_for_journal(AviIommu *iommu)
{
    if (!iommu->journal) {
        iommu->journal = g_new0(AviJournal, 1);
    }
}

static void free_from(AviAttachment *attachment)
{
    if (attachment) {
        free_from(attachment->next);
        if (attachment->observer->free) {
            attachment->observer->free(attachment->opaque);
        }
        g_free(attachment);
    }
}

void avi_free_observers(AviIommu *iommu)
{
    free_from(iommu->observers);
    g_free(iommu->journal);
}

static uint64_t next_tick(const AviAttachment *attachment)
{
    const AviObserver *observer = attachment->observer;

    return observer->next_tick ? observer->next_tick(attachment->opaque) :
                                 AVI_NEVER;
}

uint64_t avi_next_observer_tick(const AviIommu *iommu)
{
    uint64_t first = AVI_NEVER;

    for (const AviAttachment *each = iommu->observers; each;
         each = each->next) {
        uint64_t when = next_tick(each);

        first = MIN(first, when);
    }
    return first;
}

void avi_tick_observers(AviIommu *iommu, uint64_t now)
{
    for (const AviAttachment *each = iommu->observers; each;
         each = each->next) {
        if (each->observer->tick && next_tick(each) <= now) {
            each->observer->tick(each->opaque);
        }
    }
}
