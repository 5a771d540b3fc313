/*
 * Taking a marker from the guest
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "internal.h"

uint64_t avi_marker_register(const AviIommu *iommu)
{
    if (!iommu->wanted_markers) {
        return 0;
    }
    return avi_put(AVI_MARKERS_SIGNATURE, AVI_MARKER_SIGNATURE) |
           avi_put(AVI_MARKERS_PORT, AVI_MARKER_PORT) | iommu->wanted_markers;
}

bool avi_wants_markers(const AviIommu *iommu)
{
    return iommu->wanted_markers;
}

bool avi_read_marker(AviIommu *iommu, uint32_t port_value, AviMarker *marker)
{
    uint64_t where = (uint64_t)port_value * AVI_MARKER_SIZE;
    uint64_t words[4];
    unsigned id;

    if (!iommu->host->read(iommu->opaque, where, words, G_N_ELEMENTS(words))) {
        return false;
    }
    id = avi_get(words[0], AVI_MARKER0_ID);
    *marker = (AviMarker) {
        .kind = avi_get(words[0], AVI_MARKER0_KIND),
        .source = { AVI_NO_PASID, id, id },
        .first = words[1],
        .last = words[2],
        .target = words[3],
        .rights = avi_get(words[0], AVI_MARKER0_RIGHTS),
        .more = avi_get(words[0], AVI_MARKER0_MORE),
        .where = where,
    };
    if (words[0] & AVI_MARKER0_GUEST) {
        marker->source.pasid = avi_get(words[0], AVI_MARKER0_PASID);
    }
    return marker->kind < AVI_MARK_COUNT && marker->first <= marker->last &&
           marker->more <=
               (marker->kind == AVI_MARK_MAP ? AVI_MARKER_TAIL_WORDS / 2 : 0) &&
           (iommu->wanted_markers & AVI_BIT(marker->kind));
}

void avi_take_marker(AviIommu *iommu, const AviMarker *marker)
{
    AVI_NOTIFY(iommu, marker, marker);
}
