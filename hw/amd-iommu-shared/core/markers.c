/*
 * What a guest tells the model that hardware would not be told
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "check/checker.h"

#define TAIL_WORDS ((AVI_MARKER_SIZE - AVI_MARKER_TEXT) / sizeof(uint64_t))

static uint64_t wanted_kinds(const AviIommu *iommu)
{
    AviMarkerKind last = iommu->config.ignore_maps ? AVI_MARK_TEXT :
                                                     AVI_MARK_UNMAP;

    return (iommu->config.record_guest ? AVI_BITS(last, AVI_MARK_TEXT) : 0) |
           (iommu->checker ? AVI_BITS(AVI_MARK_COUNT - 1, AVI_MARK_EDIT) : 0);
}

uint64_t avi_marker_register(const AviIommu *iommu)
{
    if (!wanted_kinds(iommu)) {
        return 0;
    }
    return avi_put(AVI_MARKERS_SIGNATURE, AVI_MARKER_SIGNATURE) |
           avi_put(AVI_MARKERS_PORT, AVI_MARKER_PORT) | wanted_kinds(iommu);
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
        .more = avi_get(words[0], AVI_MARKER0_MORE),
        .where = where,
    };
    if (words[0] & AVI_MARKER0_GUEST) {
        marker->source.pasid = avi_get(words[0], AVI_MARKER0_PASID);
    }
    return marker->kind < AVI_MARK_COUNT && marker->first <= marker->last &&
           marker->more <=
               (marker->kind == AVI_MARK_MAP ? TAIL_WORDS / 2 : 0) &&
           (wanted_kinds(iommu) & AVI_BIT(marker->kind));
}

void avi_mark_text(AviIommu *iommu, const char *text, size_t length)
{
    AviRecord record = avi_record(iommu, AVI_RECORD_MARKER, NULL);

    record.code = AVI_MARK_TEXT;
    avi_emit_payload(iommu, &record, text, length);
}

static void take_text(AviIommu *iommu, const AviMarker *marker)
{
    uint64_t words[TAIL_WORDS];

    if (iommu->host->read(iommu->opaque, marker->where + AVI_MARKER_TEXT, words,
                          G_N_ELEMENTS(words))) {
        for (size_t i = 0; i < G_N_ELEMENTS(words); i++) {
            words[i] = GUINT64_TO_LE(words[i]);
        }
        avi_mark_text(iommu, (char *)words,
                      strnlen((char *)words, sizeof(words)));
    }
}

/* A scatter list comes in few markers, since each costs the guest an exit. */
static void take_more_maps(AviIommu *iommu, const AviMarker *marker,
                           AviRecord record)
{
    uint64_t words[TAIL_WORDS];

    if (!iommu->host->read(iommu->opaque, marker->where + AVI_MARKER_TEXT,
                           words, 2 * marker->more)) {
        return;
    }
    for (const uint64_t *map = words; map < words + 2 * marker->more &&
         record.marker.last + map[0] > record.marker.last; map += 2) {
        record.address = record.marker.last + 1;
        record.marker.last += map[0];
        record.marker.target = map[1];
        avi_emit(iommu, &record);
    }
}

static uint16_t unnamed(AviMarkerKind kind)
{
    switch (kind) {
    case AVI_MARK_FREE_TABLE:
        return AVI_NAMES_NO_DEVICE | AVI_NAMES_NO_DOMAIN;
    case AVI_MARK_EDIT_DEVICE:
    case AVI_MARK_REVOKE_DEVICE:
        return AVI_NAMES_NO_DOMAIN;
    default:
        return AVI_NAMES_NO_DEVICE;
    }
}

void avi_take_marker(AviIommu *iommu, const AviMarker *marker)
{
    AviCaller caller = { 0 };
    AviRecord record;

    if (marker->kind == AVI_MARK_TEXT) {
        take_text(iommu, marker);
        return;
    }
    if (avi_marker_is_for_checker(marker)) {
        caller = avi_current_caller(iommu);
    }

    record = avi_record(iommu, AVI_RECORD_MARKER, &marker->source);
    record.code = marker->kind;
    record.flags = unnamed(marker->kind);
    record.address = marker->first;
    record.marker.last = marker->last;
    record.marker.target = marker->target;
    record.marker.stack = caller.stack;
    avi_emit(iommu, &record);

    if (avi_marker_is_for_checker(marker)) {
        avi_check_marker(iommu->checker, marker, caller);
    } else if (marker->more) {
        take_more_maps(iommu, marker, record);
    }
}
