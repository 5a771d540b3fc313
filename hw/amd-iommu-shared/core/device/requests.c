/*
 * Requests from devices: each starts a walk
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "internal.h"

AviOutcome avi_translate(AviIommu *iommu, const AviRequest *request,
                         AviPage *page, AviFault *fault)
{
    AviWalk walk = { &iommu->walker, .fault = fault, .request = request };
    AviOutcome outcome;

    if (iommu->journal) {
        walk.journal = iommu->journal;
        walk.path = &walk.journal->path;
        walk.journal->nested_count = walk.path->length = 0;
    }
    outcome = avi_walk_request(&walk, request, page);
    if (outcome == AVI_IS_INTERRUPT) {
        return outcome;
    }
    if (!avi_enabled(iommu, AVI_CONTROL_IOMMU_EN)) {
        AVI_NOTIFY(iommu, passed_through, request);
        return outcome;
    }

    avi_walk_count(&walk, request->kind == AVI_REQUEST_TRANSLATION ?
                          AVI_COUNT_ATS_REQUESTS : AVI_COUNT_REQUESTS);
    AVI_NOTIFY(iommu, translated, &walk, request,
               outcome == AVI_GRANTED ? page : NULL);
    return outcome;
}

AviRemap avi_remap_interrupt(AviIommu *iommu, uint16_t device, uint64_t address,
                             uint32_t data, AviInterrupt *interrupt,
                             AviFault *fault)
{
    AviWalk walk = {
        .walker = &iommu->walker,
        .source = { .pasid = AVI_NO_PASID, .device = device },
        .flags = AVI_FLAG_I,
        .fault = fault,
    };
    AviRemap result = avi_walk_interrupt(&walk, address, data, interrupt);

    if (avi_enabled(iommu, AVI_CONTROL_IOMMU_EN)) {
        AVI_NOTIFY(iommu, interrupt_walked, &walk, data, result);
    }
    return result;
}

void avi_hold_buffer(AviIommu *iommu, const AviRequest *request,
                     uint64_t length, const void *pointer)
{
    AVI_NOTIFY(iommu, buffer_held, request, length, pointer);
}

void avi_release_buffer(AviIommu *iommu, uint16_t device, const void *pointer)
{
    AVI_NOTIFY(iommu, buffer_released, device, pointer);
}
