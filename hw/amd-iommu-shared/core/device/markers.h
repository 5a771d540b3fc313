/*
 * Taking a marker from the guest
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef AVI_DEVICE_MARKERS_H
#define AVI_DEVICE_MARKERS_H

#include "../formats/markers.h"
#include "iommu.h"

typedef struct AviMarker {
    AviMarkerKind kind;
    AviSource source;
    uint64_t first;     /* or the table's address */
    uint64_t last;
    uint64_t target;
    unsigned rights;    /* 0 if the guest does not say */
    unsigned more;      /* how many further maps follow on */
    uint64_t where;     /* in the guest's memory */
} AviMarker;

/* Whether any observer has asked for some */
bool avi_wants_markers(const AviIommu *iommu);
/* Returns false if @port_value does not lead to a marker that is wanted. */
bool avi_read_marker(AviIommu *iommu, uint32_t port_value, AviMarker *marker);
void avi_take_marker(AviIommu *iommu, const AviMarker *marker);

static inline bool avi_marker_concerns_caches(const AviMarker *marker)
{
    return marker->kind >= AVI_MARK_EDIT;
}

#endif
