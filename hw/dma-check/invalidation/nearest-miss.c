/*
 * Which invalidation came nearest to dropping an entry, and why it did not
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "tracker.h"

/* The nearest first */
typedef enum Miss {
    HITS,           /* it covers the entry, but has not completed it */
    NO_PDE,
    PART_OF_PAGE,
    PART_OF_DIRECTORY,
    NOT_FOR_GCR3,
    NOT_FOR_DOMAIN,
    GUEST_FOR_HOST,
    HOST_FOR_GUEST,
    OTHER_PASID,
    /* Of the rest, all but NOT_FOR_DEVICE must come right after the store. */
    OTHER_RANGE,
    OTHER_DEVICE,
    OTHER_DOMAIN,
    /* These are of another kind than the one that is required. */
    NOT_FOR_DEVICE,
    NOT_FOR_DTE,
    ONLY_WAITS,
    UNRELATED,
} Miss;

static const char *const keywords[UNRELATED] = {
    [NO_PDE] = "no-pde",
    [PART_OF_PAGE] = "part-of-page",
    [PART_OF_DIRECTORY] = "part-of-directory",
    [NOT_FOR_GCR3] = "not-for-gcr3",
    [NOT_FOR_DOMAIN] = "not-for-domain",
    [NOT_FOR_DEVICE] = "not-for-device",
    [GUEST_FOR_HOST] = "guest-for-host",
    [HOST_FOR_GUEST] = "host-for-guest",
    [OTHER_PASID] = "other-pasid",
    [OTHER_RANGE] = "other-range",
    [NOT_FOR_DTE] = "not-for-dte",
    [OTHER_DEVICE] = "other-device",
    [OTHER_DOMAIN] = "other-domain",
    [ONLY_WAITS] = "only-waits",
};

typedef struct Search {
    const AviPending *pending;
    Miss furthest;      /* that counts */
    Miss miss;
    uint64_t distance;
    AviRecord command;
    const char *why;
} Search;

static uint64_t distance(const AviCacheEntry *entry, const AviCommand *command)
{
    AviBlock block = entry->block, range = command->range;

    if (!block.shift || !range.shift) {
        return 0;
    }
    if (avi_block_last(range) < block.address) {
        return block.address - avi_block_last(range);
    }
    return range.address - MIN(range.address, avi_block_last(block));
}

/* The next four put a name to how a command that does not cover it differs. */

static Miss miss_of_pasid(const AviCacheEntry *entry, const AviCommand *command)
{
    if (distance(entry, command)) {
        return UNRELATED;
    }
    return entry->block.tag & AVI_TAG_GUEST ? OTHER_PASID : GUEST_FOR_HOST;
}

static Miss miss_of_dte(const AviCacheEntry *entry, const AviCommand *command)
{
    uint16_t domain = avi_get(entry->value.words[1], AVI_DTE1_DOMAIN);

    if (command->opcode == AVI_INVALIDATE_DEVTAB_ENTRY) {
        return OTHER_DEVICE;
    }
    return command->opcode == AVI_INVALIDATE_IOMMU_PAGES &&
           command->source.domain == domain ? NOT_FOR_DTE : UNRELATED;
}

static Miss miss_of_ats_entry(const AviCacheEntry *entry,
                              const AviCommand *command)
{
    const AviSource *owner = &avi_pending_of(entry)->source;
    const AviSource *named = &command->source;
    bool overlaps = !distance(entry, command);

    if (command->opcode != AVI_INVALIDATE_IOTLB_PAGES) {
        return command->opcode == AVI_INVALIDATE_IOMMU_ALL ||
               (command->opcode == AVI_INVALIDATE_IOMMU_PAGES && overlaps &&
                named->domain == owner->domain) ? NOT_FOR_DEVICE : UNRELATED;
    }
    if (named->device != owner->device) {
        return overlaps ? OTHER_DEVICE : UNRELATED;
    }
    return named->pasid == owner->pasid ? OTHER_RANGE :
                                          miss_of_pasid(entry, command);
}

static Miss miss_of_walked(const AviCacheEntry *entry,
                           const AviCommand *command)
{
    unsigned cache = avi_pending_of(entry)->cache;
    const AviSource *named = &command->source;
    bool overlaps = !distance(entry, command);

    if (command->opcode != AVI_INVALIDATE_IOMMU_PAGES) {
        return UNRELATED;
    }
    if (named->domain != avi_get(entry->block.tag, AVI_TAG_DOMAIN)) {
        return overlaps ? OTHER_DOMAIN : UNRELATED;
    }
    if (cache == AVI_CACHE_DOMAIN) {
        return NOT_FOR_DOMAIN;
    }
    if (named->pasid != avi_tag_pasid(entry->block.tag)) {
        return named->pasid == AVI_NO_PASID ? HOST_FOR_GUEST :
                                              miss_of_pasid(entry, command);
    }
    if (!overlaps) {
        return OTHER_RANGE;
    }
    return cache == AVI_CACHE_TRANSLATION ? PART_OF_PAGE :
           cache == AVI_CACHE_GCR3 ? NOT_FOR_GCR3 :
           command->raw[1] & AVI_CMD1_PDE ? PART_OF_DIRECTORY : NO_PDE;
}

static Miss miss_of(const AviPending *pending, const AviCommand *command)
{
    const AviCacheEntry *entry = pending->entry;

    if (avi_covers(command, pending)) {
        return HITS;
    }
    if (command->opcode == AVI_COMPLETION_WAIT) {
        return ONLY_WAITS;
    }
    switch (pending->cache) {
    case AVI_CACHE_INTERRUPT:
        return command->opcode == AVI_INVALIDATE_INTERRUPT_TABLE ?
               OTHER_DEVICE : UNRELATED;
    case AVI_CACHE_DTE:
        return miss_of_dte(entry, command);
    case AVI_CACHE_ATS:
        return miss_of_ats_entry(entry, command);
    default:
        return miss_of_walked(entry, command);
    }
}

/* @held_up says why the command would not help even if it covers the entry. */
static void consider(Search *search, const AviRecord *record,
                     const char *held_up)
{
    AviCommand command = avi_recorded_command(record);
    Miss miss = miss_of(search->pending, &command);
    uint64_t gap = distance(search->pending->entry, &command);

    if ((miss <= search->furthest || miss == NOT_FOR_DEVICE) &&
        (miss != HITS || held_up) &&
        (miss < search->miss ||
         (miss == search->miss && gap < search->distance))) {
        *search = (Search) {
            search->pending, search->furthest, miss, gap, *record,
            miss == HITS ? held_up : keywords[miss]
        };
    }
}

static const char *why_not_completed(AviTracker *tracker,
                                     const AviPending *pending, uint64_t index)
{
    AviInjection injection = (uint8_t)avi_history_at(tracker, index)->flags;

    if (injection == AVI_INJECT_DROP) {
        return "dropped";
    }
    if (!avi_has_store(pending)) {
        return NULL;
    }
    if (injection == AVI_INJECT_DELAY) {
        return "delayed";
    }
    if (index < tracker->state.completed_up_to) {
        return pending->cache == AVI_CACHE_ATS ? "before-iommu" : NULL;
    }
    return tracker->is_completing ? "freed-before-wait" :
           index < tracker->state.waited_up_to ? "no-poll" : "no-wait";
}

/* What the storing CPU sent up to its next wait was probably meant for it. */
static void consider_history(AviTracker *tracker, Search *search)
{
    const AviPending *pending = search->pending;
    bool has_store = avi_has_store(pending), has_waited = false;
    uint64_t end = tracker->state.history_length;
    uint64_t first = has_store ? pending->blamed.history_length :
                                 pending->stale->notes.valid_at_command;
    Miss furthest = has_store ? OTHER_RANGE - 1 : NOT_FOR_DTE;

    for (uint64_t i = MAX(first, end - MIN(end, AVI_HISTORY_LENGTH)); i < end;
         i++) {
        const AviRecord *command = avi_history_at(tracker, i);
        bool is_own = has_store && !has_waited &&
                      command->cpu == pending->blamed.store.moment.caller.cpu;

        search->furthest = is_own ? ONLY_WAITS : furthest;
        consider(search, command, why_not_completed(tracker, pending, i));
        has_waited |= is_own && command->code == AVI_COMPLETION_WAIT;
    }
    search->furthest = furthest;
}

static void consider_waiting(AviTracer *tracer, Search *search)
{
    AviIommu *iommu = tracer->iommu;
    const AviRing *ring = &iommu->state.commands;
    AviCommand command;
    AviRecord record;

    for (GList *link = iommu->delayed_commands.head; link; link = link->next) {
        const AviDelayedCommand *delayed = link->data;

        record = avi_command_record(tracer, &delayed->command);
        record.time = delayed->since;
        consider(search, &record, "being-delayed");
    }
    for (uint64_t offset = ring->head;
         avi_ring_wrap(ring, offset ^ ring->tail) &&
         avi_read_command(iommu, offset, &command);
         offset += AVI_RING_ENTRY_SIZE) {
        record = avi_command_record(tracer, &command);
        consider(search, &record, iommu->state.status & AVI_STATUS_COMMAND_RUN ?
                 "in-ring" : "ring-stopped");
    }
}

void avi_add_nearest_miss(AviFinding *finding, const AviPending *pending)
{
    Search search = { pending, .miss = UNRELATED };

    consider_history(finding->checker->tracker, &search);
    consider_waiting(finding->checker->tracer, &search);
    if (search.why) {
        avi_add_command(finding, &search.command, search.why);
    }
}
