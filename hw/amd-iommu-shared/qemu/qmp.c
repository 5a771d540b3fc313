/*
 * amd-iommu-shared: QMP commands
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qapi/qapi-commands-amd-iommu.h"
#include "../core/device/inspect.h"
#include "../core/device/markers.h"
#include "device.h"

#define DEFAULT_LIMIT 4096

static AmdIommuCounter *new_counter(const char *name, const char *suffix,
                                    uint64_t value)
{
    AmdIommuCounter *counter = g_new0(AmdIommuCounter, 1);

    counter->name = g_strconcat(name, suffix, NULL);
    counter->value = value;
    return counter;
}

AmdIommuCounterList *qmp_query_amd_iommu_counters(const char *iommu,
                                                  Error **errp)
{
    static const char *const cost_names[AVI_COST_COUNT] = {
        [AVI_COST_REGISTER_READS] = "register-reads",
        [AVI_COST_REGISTER_WRITES] = "register-writes",
        [AVI_COST_SHADOW_MAPS] = "shadow-maps",
        [AVI_COST_SHADOW_UNMAPS] = "shadow-unmaps",
    };
    AmdIommuCounterList *list = NULL, **tail = &list;
    AviDevice *s = avi_find_device(iommu, errp);

    if (!s) {
        return NULL;
    }

    QEMU_LOCK_GUARD(&s->lock);
    for (AviCounter id = AVI_COUNT_NOTHING + 1; id < AVI_COUNTER_COUNT; id++) {
        QAPI_LIST_APPEND(tail, new_counter(avi_counter_name(id), "",
                                           avi_counter(s->core, id)));
    }
    for (AviCacheId id = 0; id < AVI_CACHE_COUNT; id++) {
        const AviCache *cache = avi_cache(s->core, id);

        QAPI_LIST_APPEND(tail, new_counter(avi_cache_name(id), "-entries",
                                           avi_cache_size(cache)));
        QAPI_LIST_APPEND(tail, new_counter(avi_cache_name(id), "-evictions",
                                           avi_cache_evictions(cache)));
    }
    for (AviCost id = 0; id < AVI_COST_COUNT; id++) {
        QAPI_LIST_APPEND(tail, new_counter(cost_names[id], "", s->costs[id]));
    }
    return list;
}

typedef struct CacheDump {
    AviCacheId cache;
    uint32_t room;
    AmdIommuCacheEntryList **tail;
} CacheDump;

static void dump_entry(const AviCacheEntry *entry, void *opaque)
{
    CacheDump *dump = opaque;
    AviBlock block = entry->block;
    AmdIommuCacheEntry *out;

    if (!dump->room) {
        return;
    }
    dump->room--;

    out = g_new0(AmdIommuCacheEntry, 1);
    out->cache = g_strdup(avi_cache_name(dump->cache));
    out->description = avi_describe_cached(dump->cache, entry);
    out->first = block.address;
    out->last = avi_block_last(block);
    if (dump->cache == AVI_CACHE_DTE) {
        out->has_device = true;
        out->device = block.address;
    } else if (dump->cache == AVI_CACHE_INTERRUPT) {
        out->has_device = out->has_first = true;
        out->device = block.tag;
    } else {
        out->has_domain = out->has_target = true;
        out->has_first = out->has_last = dump->cache != AVI_CACHE_GCR3;
        out->has_pasid = block.tag & AVI_TAG_GUEST;
        out->domain = avi_get(block.tag, AVI_TAG_DOMAIN);
        out->pasid = avi_get(block.tag, AVI_TAG_PASID);
        out->target = entry->value.target.address;
    }
    QAPI_LIST_APPEND(dump->tail, out);
}

AmdIommuCacheEntryList *qmp_query_amd_iommu_caches(const char *name,
                                                   bool has_limit,
                                                   uint32_t limit,
                                                   const char *iommu,
                                                   Error **errp)
{
    AmdIommuCacheEntryList *list = NULL;
    CacheDump dump = { .tail = &list };
    AviDevice *s = avi_find_device(iommu, errp);
    bool found = false;

    if (!s) {
        return NULL;
    }

    QEMU_LOCK_GUARD(&s->lock);
    for (dump.cache = 0; dump.cache < AVI_CACHE_COUNT; dump.cache++) {
        if (!name || !strcmp(name, avi_cache_name(dump.cache))) {
            dump.room = has_limit ? limit : DEFAULT_LIMIT;
            avi_cache_foreach(avi_cache(s->core, dump.cache), dump_entry,
                              &dump);
            found = true;
        }
    }
    if (!found) {
        error_setg(errp, "No cache '%s': there are iotlb, pde, dte, gcr3 and "
                   "irte", name);
    }
    return list;
}

static AmdIommuDte *new_dte(const uint64_t words[AVI_DTE_WORDS])
{
    AmdIommuDte *dte = g_new0(AmdIommuDte, 1);
    uint64List **tail = &dte->words;

    for (unsigned i = 0; i < AVI_DTE_WORDS; i++) {
        QAPI_LIST_APPEND(tail, words[i]);
    }
    dte->description = avi_describe_dte(words);
    return dte;
}

AmdIommuDeviceInfo *qmp_query_amd_iommu_device(uint16_t device,
                                               const char *iommu, Error **errp)
{
    AviDevice *s = avi_find_device(iommu, errp);
    uint64_t words[AVI_DTE_WORDS];
    const AviCacheEntry *cached;
    AmdIommuDeviceInfo *info;

    if (!s) {
        return NULL;
    }

    QEMU_LOCK_GUARD(&s->lock);
    if (!avi_read_dte(s->core, device, words)) {
        error_setg(errp, "The device table has no entry 0x%04x in RAM", device);
        return NULL;
    }

    info = g_new0(AmdIommuDeviceInfo, 1);
    info->memory = new_dte(words);
    cached = avi_cache_peek(avi_cache(s->core, AVI_CACHE_DTE), 0, device);
    if (cached) {
        info->cached = new_dte(cached->value.words);
    }
    return info;
}

static AmdIommuStep *new_step(const AviStep *step)
{
    static const char *const stages[] = {
        [AVI_STAGE_HOST] = "host",
        [AVI_STAGE_GUEST] = "guest",
        [AVI_STAGE_GCR3] = "gcr3",
    };
    AmdIommuStep *out = g_new0(AmdIommuStep, 1);

    out->stage = g_strdup(stages[step->stage]);
    out->level = step->level;
    out->address = step->address;
    out->entry = step->entry;
    out->iommu = avi_describe_as_iommu(step);
    out->cpu = avi_describe_as_cpu(step);
    return out;
}

static void explain_grant(AmdIommuExplanation *out, const AviPage *page,
                          uint64_t address)
{
    g_autofree char *rights = avi_describe_rights(page->rights);

    out->has_target = out->has_page_size = true;
    out->target = avi_page_address(page, address);
    out->page_size = AVI_BIT(page->shift);
    out->result = g_strdup_printf("0x%" PRIx64 ", %s", out->target, rights);
}

static void explain_fault(AmdIommuExplanation *out, const AviFault *fault)
{
    uint64_t event[2];

    avi_encode_event(fault, event);
    out->has_event = true;
    out->event = event[0];
    out->result = g_strdup_printf(
        "%s: %s", avi_event_name(avi_reason_event(fault->reason)),
        avi_reason_text(fault->reason));
}

AmdIommuExplanation *qmp_query_amd_iommu_address(uint16_t device,
                                                 uint64_t address,
                                                 bool has_pasid, uint32_t pasid,
                                                 bool has_write, bool write,
                                                 const char *iommu,
                                                 Error **errp)
{
    AviRequest request = {
        .address = address,
        .pasid = has_pasid ? pasid : AVI_NO_PASID,
        .device = device,
        .write = has_write && write,
    };
    AviDevice *s = avi_find_device(iommu, errp);
    AmdIommuExplanation *out;
    AmdIommuStepList **tail;
    AviFault fault;
    AviPage page;
    AviPath path;

    if (!s) {
        return NULL;
    }
    if (has_pasid && pasid >> AVI_PASID_BITS) {
        error_setg(errp, "A PASID has at most %d bits", AVI_PASID_BITS);
        return NULL;
    }

    QEMU_LOCK_GUARD(&s->lock);
    out = g_new0(AmdIommuExplanation, 1);
    switch (avi_explain(s->core, &request, &path, &page, &fault)) {
    case AVI_GRANTED:
        explain_grant(out, &page, address);
        break;
    case AVI_FAULTED:
        explain_fault(out, &fault);
        break;
    case AVI_IS_INTERRUPT:
        out->result = g_strdup("an interrupt");
        break;
    }

    tail = &out->steps;
    for (unsigned i = 0; i < path.length; i++) {
        QAPI_LIST_APPEND(tail, new_step(&path.steps[i]));
    }
    return out;
}

AmdIommuTracePosition *qmp_amd_iommu_sync_trace(const char *marker,
                                                const char *iommu, Error **errp)
{
    AviDevice *s = avi_find_device(iommu, errp);
    AmdIommuTracePosition *position;

    if (!s) {
        return NULL;
    }
    if (!s->outputs) {
        error_setg(errp, "No trace is being recorded");
        return NULL;
    }
    if (marker && strlen(marker) > AVI_MARKER_SIZE - AVI_MARKER_TEXT) {
        error_setg(errp, "A marker has at most %d bytes",
                   AVI_MARKER_SIZE - AVI_MARKER_TEXT);
        return NULL;
    }

    QEMU_LOCK_GUARD(&s->lock);
    if (marker) {
        avi_mark_text(s->tracer, marker, strlen(marker));
    }
    position = g_new0(AmdIommuTracePosition, 1);
    if (s->extension) {
        AVI_EXTENSION_GET_CLASS(s->extension)->sync(s->extension, position);
    }
    if (s->trace) {
        avi_record_counters(s->tracer);
        position->offset = avi_output_sync(s->trace);
    }
    return position;
}
