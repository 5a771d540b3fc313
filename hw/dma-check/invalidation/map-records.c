/*
 * Records of maps and unmaps, for a guest that sends no markers
 *
 * They are made from its stores. Those of one instruction to pages that follow
 * on are one record.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "tracker.h"

#define ACCESS_RIGHTS   (AVI_READ | AVI_WRITE)

static bool follows_on(const AviRecord *growing, const AviRecord *next)
{
    uint64_t size = next->address - growing->address;

    return growing->kind && growing->code == next->code &&
           growing->flags == next->flags && growing->domain == next->domain &&
           growing->pasid == next->pasid &&
           growing->marker.last + 1 == next->address &&
           (next->code == AVI_MARK_UNMAP ||
            growing->marker.target + size == next->marker.target);
}

static void record(AviTracker *tracker, AviMarkerKind kind, uint64_t tag,
                   uint64_t address, const AviDecoded *page)
{
    AviTracer *tracer = tracker->guest->tracer;
    AviSource source = { avi_tag_pasid(tag), 0, avi_get(tag, AVI_TAG_DOMAIN) };
    AviRecord next;

    /* A large page may fill several slots. */
    if (!page->shift || address & avi_offset_mask(page->shift)) {
        return;
    }
    next = avi_record(tracer, AVI_RECORD_MARKER, &source);
    next.code = kind;
    next.flags = AVI_NAMES_NO_DEVICE;
    next.address = address;
    next.marker.last = address | avi_offset_mask(page->shift);
    if (kind == AVI_MARK_MAP) {
        next.flags |= page->rights & ACCESS_RIGHTS;
        next.marker.target = page->page;
    }
    if (tracker->growing_site == tracker->cpu_store->site &&
        follows_on(&tracer->growing, &next)) {
        tracer->growing.marker.last = next.marker.last;
        return;
    }
    avi_emit_growing(tracer);
    next.marker.stack = avi_current_caller(tracer, true).stack;
    tracer->growing = next;
    tracker->growing_site = tracker->cpu_store->site;
}

void avi_record_mapping(AviTracker *tracker, uint64_t tag, uint64_t address,
                        const AviDecoded *old, const AviDecoded *new)
{
    const AviTraceOptions *options = &tracker->guest->tracer->options;

    if (!options->record_guest || options->ignore_maps ||
        tracker->iommu->guest_knows_markers ||
        (avi_leads_to_same(old, new) &&
         !((old->rights ^ new->rights) & ACCESS_RIGHTS))) {
        return;
    }
    if (!new->shift) {
        record(tracker, AVI_MARK_UNMAP, tag, address, old);
    }
    record(tracker, AVI_MARK_MAP, tag, address, new);
}
