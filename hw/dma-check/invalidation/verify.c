/*
 * Verifying a cached entry: would a walk with empty caches give it again?
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "tracker.h"

#define RIGHTS  (AVI_ALL_RIGHTS | AVI_ABSENT)

uint64_t avi_root_of(const uint64_t dte[AVI_DTE_WORDS], uint64_t tag)
{
    return tag & AVI_TAG_GUEST ? avi_gcr3_table(dte) : dte[0] & AVI_ADDRESS;
}

/* Whether @device uses the entries with @tag. If so, @walk is ready for it. */
static bool reaches(AviTracker *tracker, uint16_t device, uint64_t tag,
                    AviWalk *walk, AviFault *fault)
{
    unsigned mode;

    if (!avi_peek_dte(tracker->iommu, device, walk)) {
        return false;
    }
    walk->fault = fault;
    mode = avi_get(walk->dte[0], AVI_DTE0_MODE);
    return walk->source.domain == avi_get(tag, AVI_TAG_DOMAIN) &&
           (walk->dte[0] & AVI_DTE0_TV) && avi_check_dte(walk, 0) &&
           mode <= AVI_HOST_MAX_LEVELS &&
           (tag & AVI_TAG_GUEST ? avi_guest_translation_is_on(walk) : mode);
}

bool avi_find_user(AviTracker *tracker, const AviCacheEntry *entry,
                   AviWalk *walk, AviFault *fault)
{
    const AviEntryNotes *notes = entry->notes;
    uint64_t tag = entry->block.tag;

    return (!notes->is_restored &&
            reaches(tracker, notes->source.device, tag, walk, fault)) ||
           reaches(tracker,
                   tracker->state.last_user[avi_get(tag, AVI_TAG_DOMAIN)], tag,
                   walk, fault);
}

static void add_last_step(const AviTracker *tracker, AviWalkResult *result)
{
    if (tracker->path.length) {
        result->step = tracker->path.steps[tracker->path.length - 1];
    }
}

static void walk_cold(AviTracker *tracker, AviWalk *walk,
                      const AviCacheEntry *entry, AviWalkResult *result)
{
    const AviEntryNotes *notes = entry->notes;
    AviCatch catch = { notes->cache, entry->block };
    AviAccess access = { .address = result->address };
    AviPage page;
    bool granted;

    tracker->path.length = 0;
    walk->path = &tracker->path;
    walk->catch = &catch;
    walk->source.pasid = avi_tag_pasid(entry->block.tag);
    granted = entry->block.tag & AVI_TAG_GUEST ?
              avi_guest_translate(walk, access, &page) :
              avi_host_translate(walk, access, &page);

    result->found = catch.caught;
    result->block = catch.block;
    result->value = catch.value;
    result->reason = granted ? AVI_REASON_COUNT : walk->fault->reason;
    add_last_step(tracker, result);
}

static uint64_t destination(AviBlock block, const AviCacheValue *value,
                            uint64_t address)
{
    return value->target.address + (address & avi_offset_mask(block.shift));
}

bool avi_leads_as_cached(const AviCacheEntry *entry,
                         const AviWalkResult *result)
{
    return destination(entry->block, &entry->value, result->address) ==
           destination(result->block, &result->value, result->address);
}

static bool agrees(const AviCacheEntry *entry, const AviWalkResult *result)
{
    const AviEntryNotes *notes = entry->notes;
    const AviTarget *then = &entry->value.target;
    const AviTarget *now = &result->value.target;
    uint64_t changed = (then->rights ^ now->rights) & RIGHTS;

    if (!result->found || (then->rights & now->rights & AVI_ABSENT)) {
        return then->rights & AVI_ABSENT;
    }
    /* A guest entry that lacks a right is walked again, which is harmless. */
    if (changed & (entry->block.tag & AVI_TAG_GUEST ? then->rights : RIGHTS)) {
        return false;
    }
    if (notes->cache != AVI_CACHE_TRANSLATION) {
        return then->address == now->address && then->level == now->level;
    }
    return avi_leads_as_cached(entry, result);
}

uint64_t avi_walk_anew(AviTracker *tracker, const AviRequest *request,
                       AviWalkResult *result)
{
    AviFault fault = { .reason = AVI_REASON_COUNT };
    AviPage page;

    *result = (AviWalkResult) { .address = request->address };
    result->found = avi_explain(tracker->iommu, request, &tracker->path,
                                  &page, &fault) == AVI_GRANTED;
    result->reason = fault.reason;
    if (result->found) {
        result->block = avi_block(0, request->address, page.shift);
        result->value.target = (AviTarget) { page.address, page.rights };
    }
    add_last_step(tracker, result);
    return result->found ? avi_page_address(&page, request->address) :
                           AVI_UNKNOWN;
}

static bool is_valid_ats_entry(AviTracker *tracker, const AviCacheEntry *entry,
                               AviWalkResult *result)
{
    const AviEntryNotes *notes = entry->notes;
    uint64_t rights = entry->value.target.rights & (AVI_READ | AVI_WRITE);
    AviRequest request = {
        .address = result->address,
        .pasid = avi_tag_pasid(entry->block.tag),
        .device = notes->source.device,
        .write = rights & AVI_WRITE,
        .privileged = !(notes->flags & AVI_FLAG_US),
        .execute = notes->flags & AVI_FLAG_NX,
    };

    return avi_walk_anew(tracker, &request, result) != AVI_UNKNOWN &&
           avi_allows(result->value.target.rights, rights) &&
           avi_leads_as_cached(entry, result);
}

static bool is_valid_dte(AviTracker *tracker, const AviCacheEntry *entry,
                         AviWalkResult *result)
{
    result->found = avi_read_dte(tracker->iommu, entry->block.address,
                                   result->value.words);
    result->reason = AVI_DTE_UNREADABLE;
    return result->found &&
           !memcmp(&result->value, &entry->value, sizeof(entry->value));
}

AviValidity avi_verify(AviTracker *tracker, const AviCacheEntry *entry,
                       const AviWalk *user, uint64_t address,
                       AviWalkResult *result)
{
    const AviEntryNotes *notes = entry->notes;
    bool is_valid;

    *result = (AviWalkResult) { .address = address };
    if (!avi_enabled(tracker->iommu, AVI_CONTROL_IOMMU_EN)) {
        return AVI_UNREACHABLE;
    }

    if (notes->cache == AVI_CACHE_DTE) {
        is_valid = is_valid_dte(tracker, entry, result);
    } else if (notes->cache == AVI_CACHE_ATS) {
        is_valid = is_valid_ats_entry(tracker, entry, result);
    } else {
        AviFault fault;
        AviWalk walk = {
            &tracker->iommu->walker, .is_dry_run = true, .fault = &fault
        };

        /* If the user's device table entry is stale, that is reported apart. */
        if (user) {
            walk.source = user->source;
            memcpy(walk.dte, user->dte, sizeof(walk.dte));
        } else if (!avi_find_user(tracker, entry, &walk, &fault)) {
            return AVI_UNREACHABLE;
        }
        walk_cold(tracker, &walk, entry, result);
        is_valid = agrees(entry, result);
    }
    return is_valid ? AVI_VALID : AVI_STALE;
}

AviValidity avi_verify_range(AviTracker *tracker, const AviCacheEntry *entry,
                             uint64_t first, uint64_t last,
                             AviWalkResult *result)
{
    const AviEntryNotes *notes = entry->notes;
    AviValidity validity;

    first = MAX(first, entry->block.address);
    last = MIN(last, avi_block_last(entry->block));
    validity = avi_verify(tracker, entry, NULL, first, result);
    if (validity == AVI_VALID && notes->cache != AVI_CACHE_DIRECTORY &&
        (first ^ last) >> AVI_PAGE_SHIFT) {
        validity = avi_verify(tracker, entry, NULL, last, result);
    }
    return validity;
}

AviOrigin avi_find_origin(AviTracker *tracker, const AviCacheEntry *entry,
                          const AviWalk *user)
{
    const AviEntryNotes *notes = entry->notes;
    uint64_t tag = entry->block.tag;
    AviFault fault;
    AviWalk owner;

    if (notes->cache == AVI_CACHE_DTE || notes->cache == AVI_CACHE_ATS ||
        notes->is_restored || notes->is_announced ||
        notes->root == avi_root_of(user->dte, tag)) {
        return AVI_OWN_TABLES;
    }
    /* An address space that has grown has its old root below the new. */
    for (unsigned i = 0; i < tracker->path.length; i++) {
        if ((tracker->path.steps[i].address & AVI_ADDRESS) == notes->root) {
            return AVI_OWN_TABLES;
        }
    }
    return reaches(tracker, notes->source.device, tag, &owner, &fault) &&
           avi_root_of(owner.dte, tag) == notes->root ? AVI_OTHER_DEVICE :
                                                        AVI_EARLIER_OWNER;
}
