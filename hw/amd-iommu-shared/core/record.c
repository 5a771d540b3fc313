/*
 * The trace file format
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include <inttypes.h>
#include <string.h>
#include "fault.h"
#include "record.h"

#define MAGIC "AMDVITRC"

G_STATIC_ASSERT(sizeof(AviRecord) == AVI_RECORD_SIZE);

static void describe_caches(GString *json, const AviConfig *config)
{
    for (AviCacheId id = 0; id < AVI_CACHE_COUNT; id++) {
        const AviCacheGeometry *geometry = &config->caches[id];

        g_string_append_printf(json, "%s\"%s\":{\"entries\":%u,\"ways\":%u,"
                               "\"replacement\":\"%s\"}", id ? "," : "",
                               avi_cache_name(id), geometry->entries,
                               geometry->ways,
                               avi_replacement_name(geometry->replacement));
    }
}

GBytes *avi_trace_header(const AviConfig *config)
{
    GString *out = g_string_new(MAGIC);
    uint32_t numbers[2] = { GUINT32_TO_LE(AVI_TRACE_VERSION) };

    g_string_set_size(out, strlen(MAGIC) + sizeof(numbers));
    g_string_append_printf(out, "{\"efr\":%" PRIu64 ",\"npcache\":%s,"
                           "\"seed\":%" PRIu64 ",\"caches\":{", config->efr,
                           config->npcache ? "true" : "false", config->seed);
    describe_caches(out, config);
    g_string_append(out, "},\"reasons\":[");
    for (AviReason reason = 0; reason < AVI_REASON_COUNT; reason++) {
        g_string_append_printf(out, "%s\"%s\"", reason ? "," : "",
                               avi_reason_text(reason));
    }
    g_string_append(out, "]}");

    while (out->len % AVI_RECORD_SIZE) {
        g_string_append_c(out, ' ');
    }
    numbers[1] = GUINT32_TO_LE(out->len);
    memcpy(out->str + strlen(MAGIC), numbers, sizeof(numbers));
    return g_string_free_to_bytes(out);
}

void avi_encode_record(const AviRecord *record, uint8_t out[AVI_RECORD_SIZE])
{
    AviRecord little = *record;

    little.flags = GUINT16_TO_LE(record->flags);
    little.device = GUINT16_TO_LE(record->device);
    little.domain = GUINT16_TO_LE(record->domain);
    little.pasid = GUINT32_TO_LE(record->pasid);
    little.cpu = GUINT16_TO_LE(record->cpu);
    little.time = GUINT64_TO_LE(record->time);
    little.address = GUINT64_TO_LE(record->address);
    for (unsigned i = 0; i < G_N_ELEMENTS(little.words); i++) {
        little.words[i] = GUINT64_TO_LE(record->words[i]);
    }
    memcpy(out, &little, AVI_RECORD_SIZE);
}
