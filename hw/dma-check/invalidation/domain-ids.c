/*
 * Two devices that use one domain ID with different tables
 *
 * The caches know an entry only by that ID, so either device can be served from
 * the other's tables. It is reported only when both make DMAs, since a driver
 * that gives a domain a new root comes to one device after the other.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "tracker.h"

typedef struct Users {
    AviChecker *checker;
    uint16_t last[UINT16_MAX + 1];  /* of each domain */
} Users;

/* NULL unless the device is in @domain, and its entry has been invalidated */
static const AviDeviceState *settled(AviTracker *tracker, uint16_t device,
                                     uint16_t domain)
{
    const AviDeviceState *state = &tracker->devices[device];

    return state->translation && state->translation->user.id == domain &&
           !avi_find_pending(tracker, AVI_CACHE_DTE, 0, device) ? state : NULL;
}

static void translated(void *opaque, const AviWalk *walk,
                       const AviRequest *request, const AviPage *page)
{
    Users *users = opaque;
    AviTracker *tracker = users->checker->tracker;
    uint16_t domain = walk->source.domain, other = users->last[domain];
    uint16_t lower = MIN(request->device, other);
    const AviDeviceState *ours, *theirs;

    if (other == request->device) {
        return;
    }
    users->last[domain] = request->device;
    ours = settled(tracker, request->device, domain);
    theirs = settled(tracker, other, domain);
    if (ours && theirs &&
        !avi_has_grown_from(ours->translation, theirs->translation) &&
        !avi_has_grown_from(theirs->translation, ours->translation) &&
        !avi_find_pending(tracker, AVI_CACHE_DOMAIN, avi_host_tag(domain), 0)) {
        const AviStore *a = &ours->seen.attached, *b = &theirs->seen.attached;

        avi_report(&(AviFinding) {
            users->checker, AVI_RULE_SHARED_DOMAIN_ID,
            "one domain ID for different tables",
            &(AviSource) { AVI_NO_PASID, MAX(request->device, other), domain },
            .store = !b->kind || a->moment.time > b->moment.time ? a : b
        }, "device %02x:%02x.%x has the ID too; the roots are 0x%" PRIx64
           " and 0x%" PRIx64, lower >> 8, lower >> 3 & 31, lower & 7,
           ours->translation->child->id.address,
           theirs->translation->child->id.address);
    }
}

const AviCheck avi_check_domain_ids = { sizeof(Users), {
    .translated = translated,
} };
