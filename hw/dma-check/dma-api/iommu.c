/*
 * All that the sanitizer knows of AMD's IOMMU
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "sanitizer.h"

uint16_t avi_domain_of(AviSanitizer *sanitizer, uint16_t requester)
{
    AviWalk walk;

    avi_peek_dte(sanitizer->checker->iommu, requester, &walk);
    return walk.source.domain;
}

uint64_t avi_target_of(AviSanitizer *sanitizer, const AviDmaAccess *access,
                       uint64_t address)
{
    AviRequest request = {
        AVI_REQUEST_DMA, address, AVI_NO_PASID, access->requester, access->write
    };
    AviFault fault;
    AviPath path;
    AviPage page;

    return !access->is_translated ? address :
           avi_explain(sanitizer->checker->iommu, &request, &path, &page,
                       &fault) == AVI_GRANTED ?
           avi_page_address(&page, address) : AVI_UNKNOWN;
}

AviDmaAccess avi_access_of(const AviWalk *walk, const AviRequest *request,
                           const AviPage *page)
{
    uint64_t first = request->address;

    return (AviDmaAccess) {
        request->device, walk->source.domain, first,
        first + MIN(request->length - 1, ~first), request->write,
        (walk->dte[0] & AVI_DTE0_V) &&
        (walk->dte[0] & (AVI_DTE0_MODE | AVI_DTE0_GV)),
        page ? avi_page_address(page, first) : AVI_UNKNOWN
    };
}
