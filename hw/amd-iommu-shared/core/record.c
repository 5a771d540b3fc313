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

static void name_counters(GString *json)
{
    g_string_append(json, "\"nothing\"");
    for (AviCounter id = AVI_COUNT_NOTHING + 1; id < AVI_COUNTER_COUNT; id++) {
        g_string_append_printf(json, ",\"%s\"", avi_counter_name(id));
    }
    for (AviCacheId id = 0; id < AVI_CACHE_COUNT; id++) {
        g_string_append_printf(json, ",\"%s-evictions\"", avi_cache_name(id));
    }
}

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

GBytes *avi_trace_header(const AviConfig *config, bool filtered)
{
    GString *out = g_string_new(MAGIC);
    uint32_t numbers[2] = { GUINT32_TO_LE(AVI_TRACE_VERSION) };

    g_string_set_size(out, strlen(MAGIC) + sizeof(numbers));
    g_string_append_printf(out, "{\"efr\":%" PRIu64 ",\"npcache\":%s,"
                           "\"seed\":%" PRIu64 ",\"translations\":%s,"
                           "\"filtered\":%s,\"check\":%s,"
                           "\"grace_ns\":%" PRIu64 ",\"caches\":{", config->efr,
                           truth(config->npcache), config->seed,
                           truth(config->record_translations), truth(filtered),
                           truth(config->check), config->grace_ns);
    describe_caches(out, config);
    g_string_append(out, "},\"counters\":[");
    name_counters(out);
    g_string_append(out, "],\"reasons\":[");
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

/* Between the host's byte order and the file's, in either direction */
static AviRecord swap(AviRecord record)
{
    if (record.kind == AVI_RECORD_PAYLOAD) {
        return record;
    }
    record.flags = GUINT16_TO_LE(record.flags);
    record.device = GUINT16_TO_LE(record.device);
    record.domain = GUINT16_TO_LE(record.domain);
    record.pasid = GUINT32_TO_LE(record.pasid);
    record.cpu = GUINT16_TO_LE(record.cpu);
    record.time = GUINT64_TO_LE(record.time);
    record.address = GUINT64_TO_LE(record.address);
    for (unsigned i = 0; i < G_N_ELEMENTS(record.words); i++) {
        record.words[i] = GUINT64_TO_LE(record.words[i]);
    }
    return record;
}

void avi_encode_record(const AviRecord *record, uint8_t out[AVI_RECORD_SIZE])
{
    AviRecord little = swap(*record);

    memcpy(out, &little, AVI_RECORD_SIZE);
}

AviRecord avi_decode_record(const uint8_t in[AVI_RECORD_SIZE])
{
    AviRecord little;

    memcpy(&little, in, AVI_RECORD_SIZE);
    return swap(little);
}
