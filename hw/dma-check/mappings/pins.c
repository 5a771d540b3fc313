/*
 * Pages that are freed or unpinned while a device can reach them
 *
 * We note whether a range's pages were pinned, or at least allocated, when they
 * were mapped. That is checked again at three times: for the page of each DMA,
 * for the first and last page when an unmap begins, and for the first page when
 * that unmap's flush is queued.
 *
 * Domains of the DMA API are left to ../dma-api/. Device drivers own the pages
 * there, and many of them free a buffer just before they unmap it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "mappings.h"

/* VFIO flushes after 512 unmaps. */
#define MAX_UNFLUSHED_PAGES 1024

void avi_note_page_use(AviMappings *mappings, AviRange *range, AviView *view)
{
    range->use = MIN(avi_page_use(view, range->target),
                     avi_page_use(view, avi_range_target(range,
                                                         range->iovas.last)));
    if (range->use > AVI_PAGE_FREE) {
        range->mapped = avi_moment_of(view);
    }
}

/* What has become of the page at @iova, or AVI_PAGE_UNKNOWN if nothing */
static AviPageUse lost_use(const AviRange *range, uint64_t iova, AviView *view)
{
    AviPageUse use = range->use > AVI_PAGE_FREE && !range->is_optional ?
                     avi_page_use(view, avi_range_target(range, iova)) :
                     AVI_PAGE_UNKNOWN;

    return use < range->use ? use : AVI_PAGE_UNKNOWN;
}

static AviFinding finding_for(AviMappings *mappings, const AviSource *source,
                              const AviRange *range, uint64_t iova,
                              AviPageUse use)
{
    return (AviFinding) {
        mappings->checker, AVI_RULE_RELEASED_PAGE,
        use == AVI_PAGE_FREE ? "page freed while a device can reach it" :
                               "page unpinned while a device can reach it",
        source, avi_block(0, iova, AVI_PAGE_SHIFT),
        .cause = avi_stack_site(mappings->guest, range->mapped.caller.stack)
    };
}

static void report(AviFinding *finding, AviRange *range)
{
    avi_add_moment(finding, "mapped", &range->mapped);
    avi_add_range_fact(finding, "asked", range);
    avi_report(finding, NULL);
    range->use = AVI_PAGE_UNKNOWN;
}

void avi_check_page_uses(AviMappings *mappings, AviDomain *domain,
                         uint64_t first, uint64_t last, AviView *view)
{
    AviAddressSpace space;

    if ((domain->type & AVI_DOMAIN_DMA_API) ||
        !avi_find_address_space(mappings, domain, &space)) {
        return;
    }
    AVI_FOREACH_RANGE(range, domain, first, last) {
        AviView own = avi_view_of(view->guest, &view->registers);
        uint64_t ends[] = {
            MAX(first, range->iovas.start), MIN(last, range->iovas.last)
        };

        for (unsigned i = 0; i < G_N_ELEMENTS(ends); i++) {
            AviPageUse use = lost_use(range, ends[i], &own);
            AviFinding finding;
            AviMoment moment;

            if (use) {
                finding = finding_for(mappings, &space.source, range, ends[i],
                                      use);
                moment = avi_moment_of(&own);
                avi_add_moment(&finding, "noticed", &moment);
                report(&finding, range);
            }
        }
    }
}

/* Devices make their requests outside any CPU. */
static AviView kernel_view(AviMappings *mappings)
{
    return avi_view_of(mappings->guest, &mappings->state.boot_registers);
}

static AviDomain *domain_of_requester(AviMappings *mappings, uint16_t id)
{
    AVI_FOREACH_ITEM(AviAttachedDevice, attachment, mappings->attachments) {
        if (attachment->alias == id && attachment->is_unmanaged) {
            return avi_find_domain(mappings, attachment->domain);
        }
    }
    return NULL;
}

static void translated(void *opaque, const AviWalk *walk,
                       const AviRequest *request, const AviPage *page)
{
    AviMappings *mappings = opaque;
    AviDomain *domain = domain_of_requester(mappings, request->device);
    uint64_t iova = request->address;
    AviRange *range = domain && page && page->rights &&
                      request->kind != AVI_REQUEST_TRANSLATED_DMA ?
                      avi_first_range(domain, iova, iova) : NULL;
    AviFinding finding;
    AviPageUse use;
    AviView view;

    if (!range ||
        avi_range_target(range, iova) != avi_page_address(page, iova)) {
        return;
    }
    view = kernel_view(mappings);
    use = lost_use(range, iova, &view);
    /* After a reset, another kernel may have made the same mapping. */
    if (use && avi_kernel_is_at(&view, mappings->guest->kernel.kaslr_offset)) {
        finding = finding_for(mappings, &walk->source, range, iova, use);
        AVI_ADD_FACT(&finding, "use",
                     request->kind == AVI_REQUEST_TRANSLATION ? "ats" :
                     request->write ? "write" : "read",
                     { "time_ns", avi_now(mappings->checker->iommu) },
                     { "count", 1 }, { "address", iova });
        report(&finding, range);
    }
}

static AviPending *pending_for(AviMappings *mappings,
                               const AviUnflushedPage *page)
{
    AviPending *pending = avi_find_pending(mappings->tracker,
                                           AVI_CACHE_TRANSLATION, page->tag,
                                           page->iova);

    return pending && pending->entry->value.target.address +
                      (page->iova - pending->entry->block.address) ==
                      page->physical ? pending : NULL;
}

void avi_note_unflushed_pages(AviMappings *mappings, AviDomain *domain,
                              const AviSource *source, uint64_t first,
                              uint64_t last)
{
    AVI_FOREACH_RANGE(range, domain, first, last) {
        uint64_t iova = MAX(first, range->iovas.start);
        AviUnflushedPage page = {
            avi_tag(source->domain, source->pasid), iova,
            avi_range_target(range, iova)
        };

        if (range->use == AVI_PAGE_PINNED && pending_for(mappings, &page) &&
            mappings->unflushed_pages->len < MAX_UNFLUSHED_PAGES) {
            g_array_append_val(mappings->unflushed_pages, page);
        }
    }
}

/* Before the commands run, or they would seem to have come in time. */
static void commands_queued(void *opaque, uint64_t old_tail)
{
    AviMappings *mappings = opaque;
    GArray *pages = mappings->unflushed_pages;

    for (unsigned i = pages->len; i--;) {
        AviUnflushedPage *page = &g_array_index(pages, AviUnflushedPage, i);
        AviPending *pending = pending_for(mappings, page);
        AviView view = kernel_view(mappings);

        if (pending &&
            avi_page_use(&view, page->physical) == AVI_PAGE_ALLOCATED) {
            avi_make_due(mappings->tracker, pending, AVI_PAGE_UNPINNED,
                         (AviCaller) { 0 });
        }
        if (!pending || pending->trigger) {
            g_array_remove_index_fast(pages, i);
        }
    }
}

const AviObserver avi_pins_observer = {
    .translated = translated,
    .commands_queued = commands_queued,
};
