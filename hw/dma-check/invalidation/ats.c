/*
 * What devices may hold in their own caches
 *
 * Turning ATS off empties a device's cache. The IOMMU is not told of that, so
 * we ask the device whenever its driver sends commands.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "tracker.h"

#define MAX_ATS_USERS   32

static void add_user(AviTracker *tracker, uint16_t device)
{
    bool *has_used_ats = &tracker->devices[device].seen.has_used_ats;

    if (!*has_used_ats && tracker->ats_users->len == MAX_ATS_USERS) {
        avi_note_unchecked(tracker->checker,
                           "the caches of more than 32 ATS devices");
    } else if (!*has_used_ats) {
        *has_used_ats = true;
        g_array_append_val(tracker->ats_users, device);
    }
}

static void note_answer(AviTracker *tracker, const AviWalk *walk,
                        const AviRequest *request, const AviPage *page)
{
    AviBlock block = avi_block(avi_tag(request->device, request->pasid),
                               request->address, page->shift);
    AviCacheEntry *entry = avi_cache_peek(tracker->ats_entries, block.tag,
                                          request->address);
    AviCacheValue value = { .target = { page->address, page->rights } };

    add_user(tracker, request->device);
    /* A new answer does not take a stale one from the device. */
    if (!(page->rights & (AVI_READ | AVI_WRITE)) ||
        (entry && avi_check_entry(tracker, entry, 0, UINT64_MAX))) {
        return;
    }
    if (entry && entry->block.shift == block.shift) {
        value.target.rights |= entry->value.target.rights;
    } else if (!tracker->watches_stores &&
               avi_cache_size(tracker->ats_entries) == AVI_MAX_ATS_ENTRIES) {
        avi_note_unchecked(tracker->checker, "ATS entries beyond 262,144");
    }

    entry = avi_cache_insert(tracker->ats_entries, block, &value);
    avi_take_notes(tracker, walk, AVI_CACHE_ATS, entry);
    avi_cache_insert(tracker->ats_targets,
                     avi_block(request->device, page->address, page->shift),
                     &(AviCacheValue) { { block.tag, block.address } });
}

/*
 * Such a DMA has only a system address. If several entries lead there, it is
 * put down to the newest, which at worst calls a stale entry unused, or used.
 */
static void check_translated_dma(AviTracker *tracker, const AviWalk *walk,
                                 const AviRequest *request)
{
    AviCacheEntry *target = avi_cache_peek(tracker->ats_targets,
                                           request->device, request->address);
    AviCacheEntry *entry;
    uint64_t address;

    if (!target) {
        return;
    }
    address = target->value.words[1] + request->address - target->block.address;
    entry = avi_cache_peek(tracker->ats_entries, target->value.words[0],
                           address);
    if (entry && entry->value.target.address == target->block.address) {
        avi_check_use(tracker, walk, entry, address);
    }
}

static void translated(void *opaque, const AviWalk *walk,
                       const AviRequest *request, const AviPage *page)
{
    if (page && request->kind == AVI_REQUEST_TRANSLATION) {
        note_answer(opaque, walk, request, page);
    } else if (page && request->kind == AVI_REQUEST_TRANSLATED_DMA) {
        check_translated_dma(opaque, walk, request);
    }
}

static void device_invalidated(void *opaque, uint16_t device, uint32_t pasid,
                               AviBlock range)
{
    range.tag = avi_tag(device, pasid);
    avi_ats_invalidate(((AviTracker *)opaque)->ats_entries, range);
}

static AviBlock all_of(uint16_t device)
{
    return avi_block(avi_host_tag(device), 0, AVI_WHOLE_RANGE);
}

static void commands_queued(void *opaque, uint64_t old_tail)
{
    AviTracker *tracker = opaque;

    for (unsigned i = tracker->ats_users->len; i--;) {
        uint16_t device = g_array_index(tracker->ats_users, uint16_t, i);
        AviDeviceState *state = &tracker->devices[device];

        if ((tracker->watches_stores && !state->may_use_ats) ||
            !avi_has_ats_on(tracker, device)) {
            state->seen.has_used_ats = false;
            g_array_remove_index_fast(tracker->ats_users, i);
            avi_ats_invalidate(tracker->pending_in[AVI_CACHE_ATS],
                               all_of(device));
        }
    }
}

static void invalidation_begins(void *opaque, const AviCommand *command)
{
    AviTracker *tracker = opaque;
    uint16_t device = command->source.device;

    if (command->opcode == AVI_INVALIDATE_DEVTAB_ENTRY &&
        !avi_has_ats_on(tracker, device)) {
        avi_ats_invalidate(tracker->ats_entries, all_of(device));
    }
}

const AviObserver avi_ats_observer = {
    .translated = translated,
    .device_invalidated = device_invalidated,
    .commands_queued = commands_queued,
    .invalidation_begins = invalidation_begins,
};
