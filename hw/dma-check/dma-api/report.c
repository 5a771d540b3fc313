/*
 * The sanitizer's findings, and the facts that each shows
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "sanitizer.h"

/* How far beyond an address that it was given a device may have got */
#define REACH               (1u << 20)
#define MAX_SLAB_NAME       64
/* Looking for a buffer's neighbours takes as long as several maps. */
#define PAGE_CHECKS_OF_STACK    8
#define MAX_CHECKED_STACKS      4096

static const char *const kinds[] = {
    [AVI_MAPPED_BUFFER] = "buffer",
    [AVI_MAPPED_LIST] = "list",
    [AVI_MAPPED_LINK] = "link",
    [AVI_MAPPED_COHERENT] = "coherent",
    [AVI_MAPPED_BLOCK] = "block",
};

#define FINDING(sanitizer, rule, title, device, address)                    \
    {                                                                       \
        (sanitizer)->checker, rule, title,                                  \
        &(AviSource) { AVI_NO_PASID, (device)->id }, { 0, address },        \
        AVI_NAMES_NO_DOMAIN                                                 \
    }

static void add_mapping(AviFinding *finding, const char *name,
                        const AviSpan *span)
{
    const AviMapping *mapping = span->mapping;

    AVI_ADD_FACT(finding, name, kinds[mapping->kind],
                 { "first", span->range.start }, { "last", span->range.last },
                 { "size", mapping->size }, { "rights", mapping->rights });
}

static void add_map(AviFinding *finding, const AviSpan *span)
{
    add_mapping(finding, "mapping", span);
    avi_add_moment(finding, "mapped", &span->mapping->mapped);
}

static void add_access(AviFinding *finding, const AviBadAccess *access)
{
    AVI_ADD_FACT(finding, "access", access->whole->write ? "write" : "read",
                 { "first", access->whole->first },
                 { "last", access->whole->last }, { "stray", access->address },
                 { access->target == AVI_UNKNOWN ? NULL : "target",
                   access->target });
}

static const AviDeviceWrite *recent_write(const AviDmaDevice *device,
                                          unsigned age)
{
    return age < MIN(device->write_count, AVI_KEPT_WRITES) ?
           &device->writes[(device->write_count - 1 - age) % AVI_KEPT_WRITES] :
           NULL;
}

/* A register may take an address in halves, so 32 bits are compared. */
const AviDeviceWrite *avi_find_address_write(const AviDmaDevice *device,
                                             uint64_t address)
{
    const AviDeviceWrite *best = NULL, *write;
    uint32_t nearest = REACH;

    for (unsigned age = 0; (write = recent_write(device, age)); age++) {
        uint32_t gap = address - write->value;

        if (gap < nearest && (write->value >= AVI_PAGE_SIZE || !gap)) {
            best = write;
            nearest = gap;
        }
    }
    return best;
}

/* The store that gave the device the address, or else the last to the device */
static void add_start(AviFinding *finding, const AviDmaDevice *device,
                      const AviBadAccess *access)
{
    const AviDeviceWrite *given = avi_find_address_write(device,
                                                         access->whole->first);
    const AviDeviceWrite *write = given ?: recent_write(device, 0);

    avi_add_moment(finding, given ? "given" : "doorbell",
                   write ? &write->moment : NULL);
}

/* What is at @physical, as seen from a buffer at @own */
static void add_memory(AviFinding *finding, const char *name, AviView *view,
                       uint64_t physical, uint64_t own)
{
    char cache[MAX_SLAB_NAME];
    AviSlab slab;

    if (avi_find_slab(view, physical, &slab)) {
        uint64_t offset = (physical - slab.start) % slab.stride;

        AVI_ADD_FACT(finding, name,
                     avi_read_slab_name(view, &slab, cache, sizeof(cache)) ?
                     cache : NULL,
                     { "address", physical }, { "offset", offset },
                     { "object_size", slab.object_size },
                     { "is_own", own - (physical - offset) < slab.stride });
    } else {
        AVI_ADD_FACT(finding, name, NULL, { "address", physical },
                     { "is_own", !((physical ^ own) >> AVI_PAGE_SHIFT) });
    }
}

static void add_overrun(AviSanitizer *sanitizer, AviFinding *finding,
                        const AviBadAccess *access, const AviSpan *span)
{
    AviView view = avi_view_of(sanitizer->guest, &sanitizer->state.kernel);
    bool is_past = access->address > span->range.last;
    uint64_t edge = is_past ? span->range.last : span->range.start;

    AVI_ADD_FACT(finding, "overrun", span->mapping->is_pool_page ? "no-block" :
                 is_past ? "past" : "before",
                 { "bytes", is_past ? access->whole->last - edge :
                                      edge - access->address });
    if (access->target == AVI_UNKNOWN) {
        return;
    }
    if (span->mapping->kind == AVI_MAPPED_BLOCK) {
        avi_add_text(finding, "there", "unused-block");
    } else {
        add_memory(finding, "there", &view, access->target,
                   access->target + edge - access->address);
    }
}

void avi_report_access(AviSanitizer *sanitizer, AviRule rule,
                       const AviBadAccess *access, const AviSpan *span)
{
    const AviMapping *mapping = span->mapping;
    AviFinding finding = FINDING(sanitizer, rule, NULL, mapping->device,
                                 access->address);

    if (!sanitizer->steps_left) {
        return;
    }
    if (rule == AVI_RULE_DMA_FREED_MEMORY) {
        finding.title = "DMA to memory that was freed";
        finding.cause = mapping->freed.caller.stack;    /* as of the free */
        avi_add_moment(&finding, "freed", &mapping->freed);
        add_access(&finding, access);
        add_map(&finding, span);
    } else if (rule == AVI_RULE_DMA_AFTER_UNMAP) {
        finding.title = "DMA after unmap";
        avi_add_moment(&finding, "unmapped", &mapping->unmapped);
        add_access(&finding, access);
        avi_add_number(&finding, "late_by_ns",
                       avi_now(finding.checker->iommu) -
                           mapping->unmapped.time);
        add_map(&finding, span);
        add_start(&finding, mapping->device, access);
    } else {
        finding.title = "DMA against the mapping's direction";
        avi_add_moment(&finding, "mapped", &mapping->mapped);
        add_mapping(&finding, "mapping", span);
        add_access(&finding, access);
        if (rule == AVI_RULE_DMA_OUT_OF_BOUNDS) {
            finding.title = "DMA beyond the mapped bytes";
            add_overrun(sanitizer, &finding, access, span);
        }
        add_start(&finding, mapping->device, access);
    }
    avi_report(&finding, NULL);
}

/* The mappings of a device, as they lie to an address that none of them has */
typedef struct Neighbours {
    const AviSpan *below;
    const AviSpan *above;
    const AviSpan *truncated;   /* whose lower 32 bits have the address */
    const AviSpan *physical;    /* whose memory has it */
} Neighbours;

static void consider(Neighbours *near, const AviMapping *mapping,
                     uint64_t address)
{
    for (unsigned i = 0; i < mapping->span_count; i++) {
        const AviSpan *span = &mapping->spans[i];
        uint64_t start = span->range.start, last = span->range.last;

        if (i >= mapping->dma_spans) {
            near->physical = address - start <= last - start ? mapping->spans :
                                                               near->physical;
        } else if (start >> 32 && address - (uint32_t)start <= last - start) {
            near->truncated = span;
        } else if (last < address &&
                   (!near->below || last > near->below->range.last)) {
            near->below = span;
        } else if (start > address &&
                   (!near->above || start < near->above->range.start)) {
            near->above = span;
        }
    }
}

static const char *guess(AviIommu *iommu, const Neighbours *near,
                         uint64_t address)
{
    uint64_t word;

    return near->truncated ? "truncated" :
           near->physical ? "physical" :
           address < AVI_PAGE_SIZE ? "null" :
           address == AVI_MAPPING_ERROR ? "mapping-error" :
           address >> 56 == 0xff ? "virtual" :
           avi_peek_physical(iommu, address & ~7, 8, &word) ? "ram" : NULL;
}

void avi_report_never_mapped(AviSanitizer *sanitizer,
                             const AviDmaDevice *device,
                             const AviBadAccess *access)
{
    AviFinding finding = FINDING(sanitizer, AVI_RULE_DMA_NEVER_MAPPED,
                                 "DMA to an address that was never mapped",
                                 device, access->address);
    uint64_t address = access->whole->first;
    Neighbours near = { 0 };
    const char *seems;

    if (!sanitizer->steps_left) {
        return;
    }
    for (GList *link = device->mappings.head; link; link = link->next) {
        consider(&near, link->data, address);
    }
    finding.cause = address == AVI_MAPPING_ERROR ? device->failed_map : 0;
    add_start(&finding, device, access);
    add_access(&finding, access);
    seems = guess(finding.checker->iommu, &near, address);
    if (seems) {
        avi_add_text(&finding, "seems", seems);
    }
    if (near.truncated || near.physical) {
        add_map(&finding, near.truncated ?: near.physical);
    }
    if (near.below) {
        add_mapping(&finding, "below", near.below);
    }
    if (near.above) {
        add_mapping(&finding, "above", near.above);
    }
    if (!device->mappings.length) {
        avi_add_text(&finding, "nearest", "none");
    }
    avi_report(&finding, NULL);
}

void avi_report_unmap(AviSanitizer *sanitizer, const AviDmaDevice *device,
                      const AviUnmap *unmap, const AviMapping *mapping)
{
    AviFinding finding = FINDING(sanitizer, AVI_RULE_DMA_BAD_UNMAP, NULL,
                                 device, unmap->address);

    if (!sanitizer->steps_left || device->is_unchecked ||
        avi_needs_no_unmap(device, unmap->kind)) {
        return;
    }
    if (!mapping || (mapping->spans->range.start != unmap->address &&
                     unmap->kind != AVI_MAPPED_LINK)) {
        finding.title = "unmap of an address that is not mapped";
        /* It is one bug with the DMA to that error, or with the map's leak. */
        finding.cause =
            unmap->address == AVI_MAPPING_ERROR ? device->failed_map :
            mapping ? mapping->mapped.caller.stack : 0;
    } else {
        finding.title =
            !mapping->is_live ? "unmapped twice" :
            mapping->kind != unmap->kind ? "unmap with another kind of call" :
            mapping->rights != unmap->rights ? "unmap with another direction" :
                                               "unmap with another size";
    }
    avi_add_moment(&finding, "unmapped", &unmap->moment);
    AVI_ADD_FACT(&finding, "as", kinds[unmap->kind],
                 { "first", unmap->address }, { "size", unmap->size },
                 { "rights", unmap->rights });
    if (mapping) {
        avi_add_moment(&finding, "earlier",
                       mapping->is_live ? NULL : &mapping->unmapped);
        add_map(&finding, mapping->spans);
    }
    avi_report(&finding, NULL);
}

void avi_report_free(AviSanitizer *sanitizer, AviRule rule,
                     const AviMapping *mapping, uint64_t physical,
                     uint64_t size, bool is_object)
{
    bool is_packet = rule == AVI_RULE_DMA_LATE_UNMAP;
    AviFinding finding = FINDING(sanitizer, rule,
                                 is_packet ? "packet freed before its unmap" :
                                             "memory freed while it is mapped",
                                 mapping->device, mapping->spans->range.start);

    if (sanitizer->steps_left) {
        /* A driver that unmaps late does so whoever sent the packet. */
        finding.cause = is_packet ? AVI_BIT(16) | mapping->device->id :
                                    mapping->freed.caller.stack;
        avi_add_moment(&finding, "freed", &mapping->freed);
        AVI_ADD_FACT(&finding, "memory", is_object ? "object" : "pages",
                     { "address", physical }, { "size", size });
        add_map(&finding, mapping->spans);
        avi_report(&finding, NULL);
    }
}

void avi_report_leak(AviSanitizer *sanitizer, const AviMapping *mapping)
{
    AviFinding finding = FINDING(sanitizer, AVI_RULE_DMA_LEAK,
                                 "mapping left when the driver unbound",
                                 mapping->device, mapping->spans->range.start);

    finding.cause = mapping->mapped.caller.stack;
    avi_add_moment(&finding, "mapped", &mapping->mapped);
    add_mapping(&finding, "mapping", mapping->spans);
    avi_report(&finding, NULL);
}

/* Outside @span, in the page at @page. Returns its address, or 0. */
static uint64_t find_kernel_pointer(AviView *view, const AviSpan *span,
                                    uint64_t page)
{
    uint64_t word;

    for (uint64_t at = page; at < page + AVI_PAGE_SIZE; at += sizeof(word)) {
        if ((at < span->range.start || at > span->range.last) &&
            avi_peek_physical(view->guest->iommu, at, sizeof(word), &word) &&
            word >> 56 == 0xff && avi_to_physical(view, word, &word)) {
            return at;
        }
    }
    return 0;
}

/* Reports what else is in the page that has @end, which is an end of @span. */
static bool check_shared_page(AviSanitizer *sanitizer, const AviSpan *span,
                              uint64_t end)
{
    AviView view = avi_view_of(sanitizer->guest, &sanitizer->state.kernel);
    const AviMapping *mapping = span->mapping;
    AviFinding finding = FINDING(sanitizer, AVI_RULE_DMA_SHARED_PAGE,
                                 "device may write beside its buffer",
                                 mapping->device, mapping->spans->range.start);
    uint64_t page = end & ~avi_offset_mask(AVI_PAGE_SHIFT), pointer = 0;
    AviSlab slab;

    if (span->range.start <= page &&
        span->range.last >= page + AVI_PAGE_SIZE - 1) {
        return false;
    }
    if (!avi_find_slab(&view, end, &slab) || !(slab.stride % AVI_PAGE_SIZE)) {
        pointer = find_kernel_pointer(&view, span, page);
        if (!pointer) {
            return false;
        }
    }
    avi_add_moment(&finding, "mapped", &mapping->mapped);
    add_mapping(&finding, "mapping", mapping->spans);
    if (pointer) {
        AVI_ADD_FACT(&finding, "beside", NULL, { "pointer_at", pointer });
    } else {
        add_memory(&finding, "beside", &view, end, end);
    }
    avi_report(&finding, NULL);
    return true;
}

void avi_check_shared_pages(AviSanitizer *sanitizer, const AviMapping *mapping)
{
    void *stack = GUINT_TO_POINTER(mapping->mapped.caller.stack);
    unsigned checks =
        GPOINTER_TO_UINT(g_hash_table_lookup(sanitizer->page_checks, stack));
    const AviSpan *first = &mapping->spans[mapping->dma_spans];
    const AviSpan *last = &mapping->spans[mapping->span_count - 1];

    if (!(mapping->rights & AVI_WRITE) || first > last ||
        checks == PAGE_CHECKS_OF_STACK) {
        return;
    }
    /* Then each stack is checked anew, so that no new one is left out. */
    if (g_hash_table_size(sanitizer->page_checks) == MAX_CHECKED_STACKS) {
        g_hash_table_remove_all(sanitizer->page_checks);
    }
    g_hash_table_insert(sanitizer->page_checks, stack,
                        GUINT_TO_POINTER(checks + 1));
    if (!check_shared_page(sanitizer, first, first->range.start)) {
        check_shared_page(sanitizer, last, last->range.last);
    }
}
