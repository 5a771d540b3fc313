/*
 * Attaching the sanitizer, which DMAs it checks, and saving it
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "sanitizer.h"

#define NO_DEVICE   UINT64_MAX

/* The mappings then take under 300 MiB. */
static const AviDmaLimits limits = {
    .live_spans = 1 << 20,
    .unmapped_spans = 1 << 16,
    .pools = 1 << 16,
    .calls = 1 << 16,
    .steps = 1 << 21,
};

static void translated(void *opaque, const AviWalk *walk,
                       const AviRequest *request, const AviPage *page)
{
    AviSanitizer *sanitizer = opaque;
    const AviDmaDevice *device = sanitizer->requesters[request->device].latest;

    if (sanitizer->state.is_restored_empty) {
        avi_note_unchecked(sanitizer->checker, "DMA after a restore that lost "
                           "the sanitizer's state");
    } else if (!device || device->is_unchecked || sanitizer->state.is_paused ||
               request->kind == AVI_REQUEST_TRANSLATION ||
               request->pasid != AVI_NO_PASID) {
        /* The DMA API makes no mapping for a PASID. */
        return;
    } else if (request->kind == AVI_REQUEST_DMA && request->length) {
        AviDmaAccess access = avi_access_of(walk, request, page);

        avi_check_access(sanitizer, &access);
    } else if (device->has_mapped) {
        avi_note_unchecked(sanitizer->checker, request->length ?
                           "DMA to addresses that a device had from ATS" :
                           "DMA whose length the device's model did not give");
    }
}

void avi_device_written(AviSanitizer *sanitizer, uint16_t id, uint64_t value)
{
    AviDmaDevice *device = sanitizer->devices[id];
    AviView view;

    if (!avi_open_view(sanitizer->guest, &view)) {
        return;
    }
    /*
     * After a kexec or a reboot, a kernel may run whose functions are not
     * hooked. Unlike firmware, it drives devices from the upper half.
     */
    if ((!sanitizer->state.has_seen_boot || sanitizer->state.is_paused) &&
        !sanitizer->state.has_seen_other_kernel &&
        (int64_t)view.registers.ip < 0 && !avi_find_kernel(&view)) {
        sanitizer->state.has_seen_other_kernel = true;
        avi_note_unchecked(sanitizer->checker, "the DMA API of another kernel "
                           "than the one that was given");
    }
    if (device && device->has_driver) {
        device->writes[device->write_count++ % AVI_KEPT_WRITES] =
            (AviDeviceWrite) { value, avi_moment_of(&view) };
    }
}

/*
 * A reset may be a sleep, which mappings outlast. After a restore they are
 * lost, unless an archive follows.
 */
static void restarted(void *opaque, bool is_restore)
{
    AviSanitizer *sanitizer = opaque;

    sanitizer->state.is_paused = true;
    if (is_restore) {
        avi_forget_all_dma(sanitizer);
        sanitizer->state.is_restored_empty = true;
    }
}

static AviDmaDevice *archive_id(AviSanitizer *sanitizer, AviArchive *archive,
                                const AviDmaDevice *device)
{
    uint64_t id = avi_archive_number(archive, device ? device->id : NO_DEVICE);

    return id == NO_DEVICE ? NULL : sanitizer->devices[id];
}

static void archive_mappings(AviSanitizer *sanitizer, AviArchive *archive,
                             const GQueue *queue)
{
    uint64_t count = avi_archive_number(archive, queue->length);

    for (GList *link = queue->head; count--; link = g_list_next(link)) {
        AviMapping *saved = link ? link->data : NULL;
        AviMapping *mapping = avi_archive_item(archive, saved, !saved ? 0 :
            sizeof(*saved) + saved->span_count * sizeof(AviSpan));

        mapping->device = archive_id(sanitizer, archive,
                                     saved ? saved->device : NULL);
        if (!saved) {
            avi_insert_mapping(sanitizer, mapping);
        }
    }
}

static void *archive_value(AviArchive *archive, void *value, void *size)
{
    return avi_archive_item(archive, value, GPOINTER_TO_SIZE(size));
}

static void archive_sanitizer(void *opaque, AviArchive *archive)
{
    g_autoptr(GArray) ids = g_array_new(false, false, sizeof(unsigned));
    AviSanitizer *sanitizer = opaque;

    AVI_ARCHIVE(archive, sanitizer->state);
    for (unsigned id = 0; id <= UINT16_MAX; id++) {
        if (sanitizer->devices[id] || sanitizer->requesters[id].latest) {
            g_array_append_val(ids, id);
        }
    }
    avi_archive_array(archive, ids);
    for (unsigned i = 0; i < ids->len; i++) {
        AviDmaDevice **device = &sanitizer->devices[g_array_index(ids, unsigned,
                                                                  i)];

        *device = avi_archive_item(archive, *device, sizeof(**device));
        if (*device && avi_is_loading(archive)) {
            g_queue_init(&(*device)->mappings);
        }
        if (*device) {
            archive_mappings(sanitizer, archive, &(*device)->mappings);
        }
    }
    for (unsigned i = 0; i < ids->len; i++) {
        AviRequester *requester =
            &sanitizer->requesters[g_array_index(ids, unsigned, i)];

        requester->latest = archive_id(sanitizer, archive, requester->latest);
    }
    archive_mappings(sanitizer, archive, &sanitizer->unmapped);
    avi_archive_table(archive, sanitizer->pools, archive_value,
                      GSIZE_TO_POINTER(sizeof(AviPool)));
    avi_archive_table(archive, sanitizer->calls, archive_value,
                      GSIZE_TO_POINTER(sizeof(AviApiCall)));
    avi_archive_table(archive, sanitizer->page_checks, NULL, NULL);
}

static void free_sanitizer(void *opaque)
{
    AviSanitizer *sanitizer = opaque;

    avi_forget_all_dma(sanitizer);
    for (unsigned id = 0; id <= UINT16_MAX; id++) {
        g_free(sanitizer->devices[id]);
    }
    g_hash_table_unref(sanitizer->unmapped_at);
    g_hash_table_unref(sanitizer->calls);
    g_hash_table_unref(sanitizer->pools);
    g_hash_table_unref(sanitizer->page_checks);
    g_free(sanitizer);
}

AviSanitizer *avi_attach_sanitizer(AviChecker *checker)
{
    static const AviObserver observer = {
        .translated = translated,
        .restarted = restarted,
        .archive = archive_sanitizer,
        .free = free_sanitizer,
    };
    AviSanitizer *sanitizer = g_new0(AviSanitizer, 1);

    sanitizer->checker = checker;
    sanitizer->guest = checker->guest;
    sanitizer->limits = limits;
    sanitizer->steps_left = limits.steps;
    sanitizer->unmapped_at = g_hash_table_new(NULL, NULL);
    sanitizer->calls = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    sanitizer->pools = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    sanitizer->page_checks = g_hash_table_new(NULL, NULL);
    avi_hook_dma_api(sanitizer);
    avi_observe(checker->iommu, &observer, sanitizer);
    return sanitizer;
}
