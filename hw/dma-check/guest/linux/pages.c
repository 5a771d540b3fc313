/*
 * struct page, compound pages and slabs, and what a call of an allocator frees
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "linux.h"

#define MAX_PFN         AVI_BIT(52 - AVI_PAGE_SHIFT)
#define MAX_ORDER       20      /* Linux's largest compound page has 18 */
#define MAX_OBJECT      (4u << 20)
#define REFCOUNT_SIZE   4
#define IS_TAIL         1       /* in compound_head */
#define PIN_BIAS        1024    /* Linux's GUP_PIN_COUNTING_BIAS */

void avi_find_vmemmap(AviView *view)
{
    AviGuest *guest = view->guest;
    const AviDescription *description = guest->description;

    guest->kernel.vmemmap = description->pages.vmemmap;
    if (!description->pages.size ||
        (description->pages.vmemmap_base &&
         !avi_peek(view, description->pages.vmemmap_base +
                   guest->kernel.kaslr_offset, 8, &guest->kernel.vmemmap))) {
        guest->kernel.vmemmap = 0;
    }
}

static uint64_t phys_to_page(const AviGuest *guest, uint64_t physical)
{
    return guest->kernel.vmemmap +
           (physical >> AVI_PAGE_SHIFT) * guest->description->pages.size;
}

uint64_t avi_page_to_phys(const AviGuest *guest, uint64_t page)
{
    uint64_t pfn = !guest->kernel.vmemmap ? MAX_PFN :
        (page - guest->kernel.vmemmap) / guest->description->pages.size;

    return pfn < MAX_PFN ? pfn << AVI_PAGE_SHIFT : AVI_UNKNOWN;
}

uint64_t avi_find_refcount(AviGuest *guest, uint64_t physical)
{
    uint64_t address, count;
    AviView view;

    if (!avi_open_view(guest, &view) || !avi_find_kernel(&view)) {
        return 0;
    }
    avi_find_vmemmap(&view);
    address = phys_to_page(guest, physical) +
              guest->description->pages.refcount;
    return guest->kernel.vmemmap && !(address % REFCOUNT_SIZE) &&
           avi_to_physical(&view, address, &address) &&
           avi_peek_physical(guest->iommu, address, REFCOUNT_SIZE, &count) &&
           count ? address : 0;
}

bool avi_refcount_is_zero(AviGuest *guest, uint64_t refcount)
{
    uint64_t count;

    return refcount &&
           avi_peek_physical(guest->iommu, refcount, REFCOUNT_SIZE, &count) &&
           !count;
}

/*
 * Linux's compound_head(). A tail page holds a pointer to its head page, or in
 * newer kernels a mask that gives the head from the tail's own address.
 */
static bool find_head(AviView *view, uint64_t physical, uint64_t *page)
{
    uint64_t head;

    *page = phys_to_page(view->guest, physical);
    if (!avi_peek(view, *page + view->guest->description->slabs.compound_head,
                  8, &head)) {
        return false;
    }
    if (head & IS_TAIL) {
        *page = head >> 32 == UINT32_MAX ? *page & head : head - IS_TAIL;
    }
    return true;
}

/* Linux's compound_order(), found from the tail pages that lead to @page */
static unsigned compound_order(AviView *view, uint64_t page)
{
    uint64_t start = avi_page_to_phys(view->guest, page), head;
    unsigned order = 0;

    while (view->guest->description->slabs.compound_head && order < MAX_ORDER &&
           !(start & (AVI_PAGE_SIZE << order)) &&
           find_head(view, start + (AVI_PAGE_SIZE << order), &head) &&
           head == page) {
        order++;
    }
    return order;
}

AviPageUse avi_page_use(AviView *view, uint64_t physical)
{
    const AviDescription *at = view->guest->description;
    uint64_t head, next_head, start, count;

    if (!view->guest->kernel.vmemmap || !at->slabs.compound_head ||
        !find_head(view, physical, &head) ||
        !avi_peek(view, head + at->pages.refcount, REFCOUNT_SIZE, &count)) {
        return AVI_PAGE_UNKNOWN;
    }
    /* A struct page that was never set up is filled with ones. */
    if ((int32_t)count <= 0) {
        return count ? AVI_PAGE_UNKNOWN : AVI_PAGE_FREE;
    }
    start = avi_page_to_phys(view->guest, head);
    if (start & AVI_PAGE_SIZE ||
        !find_head(view, start + AVI_PAGE_SIZE, &next_head) ||
        next_head != head) {
        return count >= PIN_BIAS ? AVI_PAGE_PINNED : AVI_PAGE_ALLOCATED;
    }
    /* A large folio counts its pins apart. */
    return at->folio_pincount &&
           avi_peek(view, head + at->folio_pincount, REFCOUNT_SIZE, &count) &&
           (int32_t)count > 0 ? AVI_PAGE_PINNED : AVI_PAGE_ALLOCATED;
}

/* Other pages use slab_cache's word otherwise, so every field is checked. */
bool avi_find_slab(AviView *view, uint64_t physical, AviSlab *slab)
{
    const AviGuest *guest = view->guest;
    const AviDescription *at = guest->description;
    uint64_t page;

    if (!guest->kernel.vmemmap || !at->slabs.object_size ||
        !find_head(view, physical, &page) ||
        !avi_peek(view, page + at->slabs.slab_cache, 8, &slab->cache)) {
        return false;
    }
    slab->start = avi_page_to_phys(guest, page);
    return slab->start <= physical &&
           avi_page_to_phys(guest, slab->cache) == AVI_UNKNOWN &&
           avi_peek(view, slab->cache + at->slabs.object_size, 4,
                    &slab->object_size) &&
           avi_peek(view, slab->cache + at->kmem_cache.size, 4,
                    &slab->stride) &&
           slab->object_size && slab->object_size <= slab->stride &&
           slab->stride <= MAX_OBJECT;
}

bool avi_read_slab_name(AviView *view, const AviSlab *slab, char *name,
                        size_t size)
{
    uint64_t text;

    return avi_peek(view, slab->cache +
                    view->guest->description->kmem_cache.name, 8, &text) &&
           avi_peek_name(view, text, name, size);
}

typedef struct Visit {
    AviView *view;
    AviFreeVisitor *visit;
    void *opaque;
} Visit;

/* An object that is too large for a slab is freed as pages by a later call. */
static void visit_object(const Visit *visit, uint64_t object)
{
    uint64_t physical;
    AviSlab slab;

    if (object >= AVI_PAGE_SIZE &&
        avi_to_physical(visit->view, object, &physical) &&
        avi_find_slab(visit->view, physical, &slab)) {
        visit->visit(visit->opaque, physical, slab.object_size, true);
    }
}

static void visit_pages(const Visit *visit, uint64_t page, uint32_t order)
{
    uint64_t physical = avi_page_to_phys(visit->view->guest, page);

    if (physical != AVI_UNKNOWN) {
        visit->visit(visit->opaque, physical,
                     AVI_PAGE_SIZE << MIN(order, MAX_ORDER), false);
    }
}

static void visit_folio(const Visit *visit, uint64_t page)
{
    visit_pages(visit, page, compound_order(visit->view, page));
}

static bool visit_array(const Visit *visit, uint64_t array, uint64_t count,
                        void (*visit_one)(const Visit *, uint64_t))
{
    uint64_t pointer;

    for (; count && avi_peek(visit->view, array, 8, &pointer); count--) {
        visit_one(visit, pointer);
        array += sizeof(pointer);
    }
    return !count;
}

bool avi_foreach_freed(AviView *view, AviAction action, uint64_t object,
                       uint64_t size, AviFreeVisitor *visitor, void *opaque)
{
    const AviDescription *at = view->guest->description;
    const Visit visit = { view, visitor, opaque };
    uint64_t link = object;

    switch (action) {
    case AVI_FREE_OBJECT:
        visit_object(&visit, object);
        return true;
    case AVI_FREE_OBJECTS:
        return visit_array(&visit, object, size, visit_object);
    case AVI_FREE_PAGES:
        visit_pages(&visit, object, size);
        return true;
    case AVI_FREE_BATCH:
        return avi_peek(view, object + at->folio_batch.nr, 1, &size) &&
               visit_array(&visit, object + at->folio_batch.folios, size,
                           visit_folio);
    default:
        while (avi_peek(view, link, 8, &link)) {
            if (link == object) {
                return true;
            }
            visit_pages(&visit, link - at->page_lru, 0);
        }
        return false;
    }
}
