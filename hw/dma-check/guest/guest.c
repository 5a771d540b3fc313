/*
 * Attaching the guest to an IOMMU, whose tracer then records stacks
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "guest.h"

static uint32_t record_stack(void *opaque, bool with_user_frames)
{
    AVI_UNINITIALIZED AviBacktrace backtrace;
    AviView view;

    if (!avi_open_view(opaque, &view)) {
        return 0;
    }
    avi_unwind(&view, &backtrace);
    return with_user_frames ? avi_record_with_user_frames(&view, &backtrace) :
                              avi_record_stack(opaque, &backtrace);
}

/* The restored guest's stacks are not those that we took the addresses from. */
static void restarted(void *opaque, bool is_restore)
{
    AviGuest *guest = opaque;

    if (is_restore) {
        g_hash_table_remove_all(guest->real_returns);
        g_hash_table_remove_all(guest->older_real_returns);
    }
}

static void archive_guest(void *opaque, AviArchive *archive)
{
    AviGuest *guest = opaque;

    AVI_ARCHIVE(archive, guest->kernel);
    avi_archive_stacks(guest, archive);
    avi_archive_return_sites(guest, archive);
    avi_archive_table(archive, guest->real_returns, NULL, NULL);
    avi_archive_table(archive, guest->older_real_returns, NULL, NULL);
}

static void free_guest(void *opaque)
{
    AviGuest *guest = opaque;
    GHashTable *tables[] = {
        guest->codes, guest->stacks, guest->older_stacks, guest->kept_stacks,
        guest->function_hooks, guest->return_sites, guest->real_returns,
        guest->older_real_returns,
    };

    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
        g_hash_table_unref(tables[i]);
    }
    g_clear_pointer(&guest->return_hooks, g_array_unref);
    g_clear_pointer(&guest->description, avi_free_description);
    g_free(guest);
}

static GHashTable *new_table(GDestroyNotify free_value)
{
    return g_hash_table_new_full(NULL, NULL, NULL, free_value);
}

AviGuest *avi_attach_guest(AviTracer *tracer, AviDescription *description,
                           const AviCheckHost *host, void *opaque)
{
    static const AviObserver observer = {
        .restarted = restarted,
        .archive = archive_guest,
        .free = free_guest,
    };
    AviGuest *guest = g_new(AviGuest, 1);

    *guest = (AviGuest) {
        tracer->iommu, tracer, host, opaque, description,
        .codes = new_table(avi_free_code),
        .stacks = new_table(avi_free_stack),
        .older_stacks = new_table(avi_free_stack),
        .kept_stacks = new_table(avi_free_stack),
        .function_hooks = new_table((GDestroyNotify)g_array_unref),
        .return_sites = new_table(NULL),
        .real_returns = new_table(NULL),
        .older_real_returns = new_table(NULL),
    };
    if (tracer->options.record_guest) {
        tracer->record_stack = record_stack;
        tracer->stack_opaque = guest;
    }
    avi_observe(guest->iommu, &observer, guest);
    return guest;
}
