/*
 * What devices may hold in their own caches
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "state.h"

#define LAST_PASID  avi_offset_mask(AVI_PASID_BITS)

void avi_note_ats_answer(AviChecker *checker, const AviWalk *walk,
                         const AviRequest *request, const AviPage *page)
{
    AviBlock block = avi_block(avi_tag(request->device, request->pasid),
                               request->address, page->shift);
    AviCacheEntry *entry = avi_cache_peek(checker->device_cache, block.tag,
                                          request->address);
    AviCacheValue value = { .target = { page->address, page->rights } };

    /* A new answer does not take the old one from the device. */
    avi_read_clock(checker);
    if (!(page->rights & (AVI_READ | AVI_WRITE)) ||
        (entry && avi_examine(checker, entry, 0, UINT64_MAX) == AVI_STALE)) {
        return;
    }
    if (entry && entry->block.shift == block.shift) {
        value.target.rights |= entry->value.target.rights;
    }

    entry = avi_cache_insert(checker->device_cache, block, &value);
    avi_take_notes(checker, walk, AVI_DEVICE_CACHE, entry);
    value = (AviCacheValue) { .words = { block.tag, block.address } };
    avi_cache_insert(checker->device_targets,
                     avi_block(request->device, page->address, page->shift),
                     &value);
}

/*
 * Such a DMA has only a system address. If several entries lead there, it is
 * put down to the newest, which at worst calls a stale entry unused, or used.
 */
void avi_check_translated_dma(AviChecker *checker, const AviWalk *walk,
                              const AviRequest *request)
{
    AviCacheEntry *target = avi_cache_peek(checker->device_targets,
                                           request->device, request->address);
    AviCacheEntry *entry;
    uint64_t address;

    if (!target) {
        return;
    }
    address = target->value.words[1] + request->address - target->block.address;
    entry = avi_cache_peek(checker->device_cache, target->value.words[0],
                           address);
    if (entry && entry->value.target.address == target->block.address) {
        avi_check_use(checker, walk, entry, address);
    }
}

static void drop_all_pasids(AviChecker *checker, uint16_t device)
{
    avi_cache_drop_tags(checker->device_cache, avi_guest_tag(device, 0),
                        avi_guest_tag(device, LAST_PASID));
}

/* By PCIe's rule, one without a PASID also takes all that have a PASID. */
void avi_check_device_invalidated(AviChecker *checker, uint16_t device,
                                  uint32_t pasid, AviBlock range)
{
    avi_read_clock(checker);
    range.tag = avi_tag(device, pasid);
    avi_cache_drop_overlapping(checker->device_cache, range);
    if (pasid == AVI_NO_PASID) {
        drop_all_pasids(checker, device);
    }
}

/* Turning ATS off empties a device's cache, and its entry is changed next. */
void avi_forget_device_without_ats(AviChecker *checker, uint16_t device)
{
    AviIommu *iommu = checker->iommu;

    if (!iommu->host->has_ats_enabled(iommu->opaque, device)) {
        avi_cache_drop_tags(checker->device_cache, avi_host_tag(device),
                            avi_guest_tag(device, LAST_PASID));
    }
}

typedef struct InSpace {
    const AviSource *space;
    AviCacheVisitor *visit;
    void *opaque;
} InSpace;

static void visit_if_in_space(const AviCacheEntry *entry, void *opaque)
{
    const AviNotes *notes = entry->notes;
    const InSpace *in = opaque;

    if (notes->source.domain == in->space->domain &&
        notes->source.pasid == in->space->pasid) {
        in->visit(entry, in->opaque);
    }
}

/* Those of any device that came from the marker's address space and range */
void avi_foreach_device_entry(AviChecker *checker, const AviMarker *marker,
                              AviCacheVisitor *visit, void *opaque)
{
    InSpace in = { &marker->source, visit, opaque };
    AviBlock from = { 0 };
    AviCacheEntry *entry;

    while ((entry = avi_cache_seek(checker->device_cache, from))) {
        avi_cache_foreach_overlapping(checker->device_cache, entry->block.tag,
                                      marker->first, marker->last,
                                      visit_if_in_space, &in);
        from.tag = entry->block.tag + 1;
    }
}
