/*
 * The records of the guest's markers
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "tracer.h"

static bool read_tail(AviIommu *iommu, const AviMarker *marker, uint64_t *words,
                      unsigned count)
{
    return iommu->host->read(iommu->opaque, marker->where + AVI_MARKER_TEXT,
                             words, count);
}

void avi_mark_text(AviTracer *tracer, const char *text, size_t length)
{
    AviRecord record = avi_record(tracer, AVI_RECORD_MARKER, NULL);

    record.code = AVI_MARK_TEXT;
    avi_emit_payload(tracer, &record, text, length);
}

static void take_text(AviTracer *tracer, const AviMarker *marker)
{
    uint64_t words[AVI_MARKER_TAIL_WORDS];

    if (read_tail(tracer->iommu, marker, words, G_N_ELEMENTS(words))) {
        for (size_t i = 0; i < G_N_ELEMENTS(words); i++) {
            words[i] = GUINT64_TO_LE(words[i]);
        }
        avi_mark_text(tracer, (char *)words,
                      strnlen((char *)words, sizeof(words)));
    }
}

/* A scatter list comes in few markers, since each costs the guest an exit. */
static void take_more_maps(AviTracer *tracer, const AviMarker *marker,
                           AviRecord record)
{
    uint64_t words[AVI_MARKER_TAIL_WORDS];

    if (!read_tail(tracer->iommu, marker, words, 2 * marker->more)) {
        return;
    }
    for (const uint64_t *map = words; map < words + 2 * marker->more &&
         record.marker.last + map[0] > record.marker.last; map += 2) {
        record.address = record.marker.last + 1;
        record.marker.last += map[0];
        record.marker.target = map[1];
        avi_emit(tracer, &record);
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

void avi_record_marker(void *opaque, const AviMarker *marker)
{
    AviTracer *tracer = opaque;
    AviRecord record;

    if (marker->kind == AVI_MARK_TEXT) {
        take_text(tracer, marker);
        return;
    }
    record = avi_record(tracer, AVI_RECORD_MARKER, &marker->source);
    record.code = marker->kind;
    record.flags = unnamed(marker->kind) |
                   (marker->kind == AVI_MARK_MAP ? marker->rights : 0);
    record.address = marker->first;
    record.marker.last = marker->last;
    record.marker.target = marker->target;
    if (!tracer->options.ignore_maps || marker->kind > AVI_MARK_REVOKE) {
        record.marker.stack = avi_current_caller(
            tracer, !avi_marker_concerns_caches(marker)).stack;
    }
    avi_emit(tracer, &record);

    if (marker->more) {
        take_more_maps(tracer, marker, record);
    }
}
