/*
 * What a map or an unmap does to its domain's ranges
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "mappings.h"

/* The positions of the arguments that follow the domain and the IOVA */
enum { MAP_PADDR = 2, MAP_SIZE, MAP_PROT };
enum { LIST_SG = 2, LIST_NENTS, LIST_PROT };
enum { MOUNT_TABLE = 2, MOUNT_PROT };
enum { UNMAP_SIZE = 2 };

static bool is_valid(uint64_t first, uint64_t size)
{
    return size && first + (size - 1) >= first;
}

/* The call's own ranges follow one another, from call->first on. */
static void add_piece(AviMappings *mappings, AviDomain *domain,
                      AviCoreCall *call, AviView *view, uint64_t target,
                      uint64_t size, uint64_t prot)
{
    uint64_t first = call->first + call->size;
    AviRange range = {
        { .start = first, .last = first + size - 1 }, target,
        prot & AVI_READ_WRITE, call->action == AVI_CORE_MOUNT,
        .is_optional = true, .call = call->number
    };

    if (first < call->first || !is_valid(first, size)) {
        return;
    }
    call->size += size;
    /* A map over another either fails or replaces it. */
    AVI_FOREACH_RANGE(older, domain, first, range.iovas.last) {
        older->is_optional = true;
    }
    if (!range.is_mount && !(domain->type & AVI_DOMAIN_DMA_API)) {
        avi_note_page_use(mappings, &range, view);
    }
    if (range.rights) {
        avi_add_range(mappings, domain, &range);
    }
}

/* As iommu_map_sg() does, it joins entries that are physically contiguous. */
static bool add_list(AviMappings *mappings, AviDomain *domain,
                     AviCoreCall *call, AviView *view)
{
    const uint64_t *arguments = view->registers.arguments;
    uint64_t sg = arguments[LIST_SG], prot = arguments[LIST_PROT];
    uint64_t start = 0, size = 0;

    for (uint32_t left = arguments[LIST_NENTS]; left; left--) {
        AviScatterEntry entry;
        uint64_t page;

        if (!avi_read_sg_entry(view, &sg, &entry)) {
            return false;
        }
        if (entry.is_bus_address) {
            continue;
        }
        page = avi_page_to_phys(view->guest, entry.page);
        if (page == AVI_UNKNOWN) {
            return false;
        }
        if (page + entry.offset != start + size) {
            add_piece(mappings, domain, call, view, start, size, prot);
            start = page + entry.offset;
            size = 0;
        }
        size += entry.length;
    }
    add_piece(mappings, domain, call, view, start, size, prot);
    return true;
}

static bool read_shared_table(AviView *view, uint64_t *root, uint64_t *size)
{
    const AviDescription *at = view->guest->description;
    uint64_t table = view->registers.arguments[MOUNT_TABLE];

    return avi_peek(view, table + at->shared_table.root, 8, root) &&
           avi_peek(view, table + at->shared_table.size, 8, size);
}

static void give_up(AviMappings *mappings, AviDomain *domain)
{
    avi_give_up_domain(mappings, domain, "a domain's pages, after a call whose "
                       "arguments could not be read");
}

bool avi_map_begins(AviMappings *mappings, AviCoreCall *call, AviView *view)
{
    AviDomain *domain = avi_add_domain(mappings, view, call->domain);
    const uint64_t *arguments = view->registers.arguments;
    uint64_t root, size;

    if (!domain) {
        return false;
    }
    call->first = arguments[AVI_CORE_IOVA];
    call->stored = domain->stored;
    if (call->action == AVI_CORE_MAP) {
        add_piece(mappings, domain, call, view, arguments[MAP_PADDR],
                  arguments[MAP_SIZE], arguments[MAP_PROT]);
    } else if (call->action == AVI_CORE_MAP_LIST) {
        if (!add_list(mappings, domain, call, view)) {
            give_up(mappings, domain);
        }
    } else if (read_shared_table(view, &root, &size)) {
        add_piece(mappings, domain, call, view, root, size,
                  arguments[MOUNT_PROT]);
    } else {
        give_up(mappings, domain);
    }
    return call->size;
}

void avi_map_ends(AviMappings *mappings, const AviCoreCall *call, AviView *view)
{
    AviDomain *domain = avi_find_domain(mappings, call->domain);
    uint64_t result = view->registers.result;
    uint64_t first = call->first, last = first + call->size - 1;
    AviAddressSpace space;

    if (!domain) {
        return;
    }
    if (call->action == AVI_CORE_MAP_LIST ? (int64_t)result > 0 :
                                            !(int32_t)result) {
        avi_keep_ranges_of(mappings, domain, call);
        /* Mostly its stores have shown every page, so a walk adds nothing. */
        if (domain->stored - call->stored == call->size) {
            return;
        }
    } else {
        avi_remove_ranges_of(mappings, domain, call);
    }
    if (avi_find_address_space(mappings, domain, &space)) {
        avi_check_pages(mappings, domain, &space, first, last, call, view);
    }
}

/*
 * An unmap stops at a hole, and may refuse to split what one map has made. Or
 * it may take all of a large page of which it was asked for a part. So whatever
 * it touches becomes optional, and stays so.
 */
bool avi_unmap_begins(AviMappings *mappings, AviCoreCall *call, AviView *view)
{
    AviDomain *domain = avi_find_domain(mappings, call->domain);
    uint64_t first = view->registers.arguments[AVI_CORE_IOVA], last, root;
    bool is_unmount = call->action == AVI_CORE_UNMOUNT;

    call->first = first;
    call->size = view->registers.arguments[UNMAP_SIZE];
    if (domain && is_unmount && !read_shared_table(view, &root, &call->size)) {
        give_up(mappings, domain);
        return false;
    }
    if (!domain || !is_valid(first, call->size)) {
        return false;
    }
    last = first + call->size - 1;
    avi_check_page_uses(mappings, domain, first, last, view);
    AVI_FOREACH_RANGE(range, domain, first, last) {
        if (range->iovas.start == first + call->least_size &&
            range->iovas.last <= last && !range->is_optional &&
            !range->is_mount && !is_unmount) {
            call->least_size = range->iovas.last - first + 1;
        }
        range->is_optional = true;
    }
    return true;
}

void avi_unmap_ends(AviMappings *mappings, const AviCoreCall *call,
                    AviView *view)
{
    AviDomain *domain = avi_find_domain(mappings, call->domain);
    uint64_t result = view->registers.result;
    uint64_t size = call->action == AVI_CORE_UNMAP ?
                    MAX(result, call->least_size) :
                    (int32_t)result ? 0 : call->size;
    uint64_t first = call->first, last = first + size - 1;
    AviAddressSpace space;
    bool has_device;

    if (!domain || !is_valid(first, size)) {
        return;
    }
    has_device = avi_find_address_space(mappings, domain, &space);
    if (has_device && !(domain->type & AVI_DOMAIN_DMA_API)) {
        avi_note_unflushed_pages(mappings, domain, &space.source, first, last);
    }
    avi_cut_ranges(mappings, domain, first, last);
    if (has_device) {
        avi_check_pages(mappings, domain, &space, first, last, call, view);
    }
}
