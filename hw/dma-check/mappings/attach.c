/*
 * Attaching the check of mappings
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "mappings.h"

/* Enough for 8 GiB of scattered pages. They take under 256 MiB. */
#define MAX_RANGES  (1u << 21)

/* A reset may be a sleep, which mappings outlast. An archive may follow. */
static void restarted(void *opaque, bool is_restore)
{
    AviMappings *mappings = opaque;

    if (is_restore) {
        avi_forget_mappings(mappings);
        mappings->state.is_restored_empty = true;
    }
}

static void archive(void *mappings, AviArchive *archive)
{
    avi_archive_mappings(mappings, archive);
    avi_archive_leaks(mappings, archive);
}

static void free_mappings(void *opaque)
{
    AviMappings *mappings = opaque;

    avi_forget_mappings(mappings);
    g_hash_table_unref(mappings->domains);
    g_array_unref(mappings->attachments);
    g_array_unref(mappings->calls);
    g_array_unref(mappings->unflushed_pages);
    g_hash_table_unref(mappings->tables);
    g_hash_table_unref(mappings->interrupts);
    g_hash_table_unref(mappings->written_pages);
    g_free(mappings);
}

AviMappings *avi_attach_mappings(AviChecker *checker)
{
    static const AviObserver observer = {
        .restarted = restarted,
        .archive = archive,
        .free = free_mappings,
    };
    static const AviTableWatcher watcher = {
        .page_entry_stored = avi_check_page_entry,
        .device_entry_stored = avi_note_device_entry,
        .interrupt_entry_stored = avi_note_interrupt_entry,
        .iovas_freed = avi_check_freed_iovas,
        .sweep = avi_check_leaked_tables,
    };
    AviMappings *mappings = g_new(AviMappings, 1);

    *mappings = (AviMappings) {
        checker, checker->tracker, checker->guest,
        .domains = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .attachments = g_array_new(false, false, sizeof(AviAttachedDevice)),
        .calls = g_array_new(false, false, sizeof(AviCoreCall)),
        .unflushed_pages = g_array_new(false, false, sizeof(AviUnflushedPage)),
        .max_ranges = MAX_RANGES,
        .tables = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .interrupts = g_hash_table_new(NULL, NULL),
        .written_pages = g_hash_table_new(NULL, NULL),
    };
    checker->tracker->watcher = &watcher;
    checker->tracker->watcher_opaque = mappings;
    avi_hook_core_calls(mappings);
    avi_hook_page_frees(mappings);
    avi_observe(checker->iommu, &observer, mappings);
    avi_observe(checker->iommu, &avi_pins_observer, mappings);
    avi_watch_kexec(mappings);
    return mappings;
}
