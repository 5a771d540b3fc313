/*
 * DMA that is left over from the old kernel, into the next kernel's memory
 *
 * From machine_kexec() until the next kernel probes its first PCI device, no
 * driver of that kernel can have started a DMA. So we note each page that a
 * device writes in that time. The IOMMU's writes to its logs count too, until
 * any log's base register is written.
 *
 * At that probe, the new kernel's direct map says which of those pages it owns.
 * After a crash it owns only what was reserved for it, and DMA to the rest may
 * go on.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "mappings.h"

#define MAX_PAGES   (1u << 18)
/* In the place of a device's ID */
#define THE_IOMMU   (UINT16_MAX + 1)

static void stop_noting(AviMappings *mappings)
{
    mappings->state.kexec.is_under_way = false;
    g_hash_table_remove_all(mappings->written_pages);
}

void avi_kexec_begins(AviMappings *mappings, AviView *view)
{
    stop_noting(mappings);
    mappings->state.kexec = (AviKexec) {
        .is_under_way = true, .has_old_logs = true, avi_moment_of(view)
    };
}

static void note_write(AviMappings *mappings, uint32_t writer, uint64_t address)
{
    if (g_hash_table_size(mappings->written_pages) == MAX_PAGES) {
        avi_note_unchecked(mappings->checker,
                           "DMA across kexec, beyond 262,144 pages");
    } else {
        g_hash_table_insert(mappings->written_pages,
                            GSIZE_TO_POINTER(address >> AVI_PAGE_SHIFT),
                            GUINT_TO_POINTER(writer));
    }
}

static bool is_noted(const AviMappings *mappings, const AviRequest *request)
{
    return mappings->state.kexec.is_under_way && request->write &&
           request->kind != AVI_REQUEST_TRANSLATION;
}

static void translated(void *mappings, const AviWalk *walk,
                       const AviRequest *request, const AviPage *page)
{
    if (page && is_noted(mappings, request)) {
        note_write(mappings, request->device,
                   avi_page_address(page, request->address));
    }
}

static void passed_through(void *mappings, const AviRequest *request)
{
    if (is_noted(mappings, request)) {
        note_write(mappings, request->device, request->address);
    }
}

static void logged(void *opaque, uint64_t address)
{
    AviMappings *mappings = opaque;
    const AviKexec *kexec = &mappings->state.kexec;

    if (kexec->is_under_way && kexec->has_old_logs) {
        note_write(mappings, THE_IOMMU, address);
    }
}

static void register_written(void *mappings, const AviRegisterWrite *write)
{
    if (write->offset == AVI_REG_EVENT_BASE ||
        write->offset == AVI_REG_PPR_BASE || write->offset == AVI_REG_GA_BASE) {
        ((AviMappings *)mappings)->state.kexec.has_old_logs = false;
    }
}

static void restarted(void *mappings, bool is_restore)
{
    stop_noting(mappings);
}

static void archive(void *mappings, AviArchive *archive)
{
    avi_archive_table(archive, ((AviMappings *)mappings)->written_pages, NULL,
                      NULL);
}

/*
 * We would not see the first probe of a kernel that is not described. But the
 * host reports unrelated code too, so any kernel soon comes here.
 */
static void at_any_code(void *opaque, const void *data, AviView *view)
{
    AviMappings *mappings = opaque;

    if (mappings->state.kexec.is_under_way && !avi_find_kernel(view)) {
        stop_noting(mappings);
    }
}

void avi_watch_kexec(AviMappings *mappings)
{
    static const AviObserver observer = {
        .translated = translated,
        .passed_through = passed_through,
        .logged = logged,
        .register_written = register_written,
        .restarted = restarted,
        .archive = archive,
    };

    avi_observe(mappings->checker->iommu, &observer, mappings);
    avi_hook_returns(mappings->guest, at_any_code, mappings);
}

static void report(AviMappings *mappings, uint32_t writer, uint64_t page)
{
    AviSource source = { AVI_NO_PASID, writer };
    AviFinding finding = {
        mappings->checker, AVI_RULE_KEXEC_DMA,
        writer == THE_IOMMU ? "IOMMU logged into the next kernel's memory" :
                              "device wrote into the next kernel's memory",
        writer == THE_IOMMU ? NULL : &source,
        avi_block(0, page, AVI_PAGE_SHIFT), AVI_NAMES_NO_DOMAIN
    };

    avi_add_moment(&finding, "kexec", &mappings->state.kexec.began);
    avi_report(&finding, NULL);
}

/* A struct device comes from kmalloc(), and so shows where the map lies. */
void avi_check_kexec(AviMappings *mappings, AviView *view, uint64_t device)
{
    GHashTableIter iterator;
    void *number, *writer;
    uint64_t physical;

    /* With CONFIG_KEXEC_JUMP, the old kernel may have come back. */
    if (mappings->state.has_seen_boot &&
        avi_to_physical(view, device, &physical)) {
        g_hash_table_iter_init(&iterator, mappings->written_pages);
        while (g_hash_table_iter_next(&iterator, &number, &writer)) {
            uint64_t page = GPOINTER_TO_SIZE(number) << AVI_PAGE_SHIFT, mapped;
            AviView own = avi_view_of(view->guest, &view->registers);

            if (avi_to_physical(&own, device - physical + page, &mapped) &&
                mapped == page) {
                report(mappings, GPOINTER_TO_UINT(writer), page);
            }
        }
    }
    stop_noting(mappings);
}
