/*
 * The trace file format
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include <inttypes.h>
#include <string.h>
#include "record.h"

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

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

/* The oldest version that has all which the file may hold */
static uint32_t version_for(const AviConfig *config,
                            const AviTraceOptions *options)
{
    if (options->check) {
        return AVI_TRACE_VERSION;
    }
    return options->record_registers || config->strict_host_pde ? 2 : 1;
}

GBytes *avi_header_with_counters(const AviConfig *config,
                                 const AviTraceOptions *options, bool filtered,
                                 const char *const *counters)
{
    GString *out = g_string_new(AVI_TRACE_MAGIC);
    uint32_t numbers[2] = { GUINT32_TO_LE(version_for(config, options)) };

    g_string_set_size(out, strlen(AVI_TRACE_MAGIC) + sizeof(numbers));
    g_string_append_printf(out, "{\"efr\":%" PRIu64 ",\"npcache\":%s,"
                           "\"seed\":%" PRIu64 ",\"translations\":%s,"
                           "\"filtered\":%s,\"check\":%s,"
                           "\"grace_ns\":%" PRIu64 ",\"caches\":{", config->efr,
                           truth(config->npcache), config->seed,
                           truth(options->record_translations), truth(filtered),
                           truth(options->check), options->grace_ns);
    describe_caches(out, config);
    g_string_append(out, "},\"counters\":[");
    for (unsigned i = 0; counters[i]; i++) {
        g_string_append_printf(out, "%s\"%s\"", i ? "," : "", counters[i]);
    }
    g_string_append(out, "],\"reasons\":[");
    for (AviReason reason = 0; reason < AVI_REASON_COUNT; reason++) {
        g_string_append_printf(out, "%s\"%s\"", reason ? "," : "",
                               avi_reason_text(reason));
    }
    g_string_append_c(out, ']');
    if (options->check) {
        g_string_append_printf(out, ",\"check_dma\":%s",
                               truth(options->check_dma));
    }
    if (options->name) {
        g_string_append_printf(out, ",\"iommu\":\"%s\"", options->name);
    }
    g_string_append_c(out, '}');

    while (out->len % AVI_RECORD_SIZE) {
        g_string_append_c(out, ' ');
    }
    numbers[1] = GUINT32_TO_LE(out->len);
    memcpy(out->str + strlen(AVI_TRACE_MAGIC), numbers, sizeof(numbers));
    return g_string_free_to_bytes(out);
}

GBytes *avi_trace_header(const AviConfig *config,
                         const AviTraceOptions *options, bool filtered)
{
    g_auto(GStrv) names = g_new0(char *, AVI_RECORDED_COUNTERS + 1);

    for (AviCounter id = 0; id < AVI_COUNTER_COUNT; id++) {
        names[id] = g_strdup(avi_counter_name(id) ?: "nothing");
    }
    for (AviCacheId id = 0; id < AVI_CACHE_COUNT; id++) {
        names[AVI_COUNTER_COUNT + id] = g_strconcat(avi_cache_name(id),
                                                    "-evictions", NULL);
    }
    return avi_header_with_counters(config, options, filtered,
                                    (const char *const *)names);
}

void avi_send_with_payload(AviRecordSink *sink, void *opaque, AviRecord *record,
                           const void *data, size_t size)
{
    record->other.payload_size = size;
    sink(opaque, record);

    for (size_t done = 0; done < size; done += AVI_PAYLOAD_BYTES) {
        AviRecord piece = { .kind = AVI_RECORD_PAYLOAD };

        memcpy((char *)&piece + AVI_PAYLOAD_OFFSET, (const char *)data + done,
               MIN(size - done, AVI_PAYLOAD_BYTES));
        sink(opaque, &piece);
    }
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

AviCommand avi_recorded_command(const AviRecord *record)
{
    AviCommand command = avi_decode_command(record->command.raw);

    /* A prefetch got its domain from the device table. */
    command.names_domain = !(record->flags & AVI_NAMES_NO_DOMAIN);
    command.source.domain = record->domain;
    command.injection = (uint8_t)record->flags;
    command.is_strict = record->flags & AVI_COMMAND_STRICT;
    return command;
}
