/*
 * Holding a device's access to its mappings, whatever the IOMMU makes of it
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "sanitizer.h"

/* A buffer can be mapped many times over, and a read may be for any of them. */
#define MAX_MARKED_READ 16

typedef enum Fitness {
    UNFIT,
    WRONG_DIRECTION,
    FREED,
    FIT,
} Fitness;

static Fitness fitness(const AviSpan *span, unsigned need)
{
    const AviMapping *mapping = span ? span->mapping : NULL;

    return !mapping || mapping->is_pool_page ? UNFIT :
           !(mapping->rights & need) ? WRONG_DIRECTION :
           mapping->is_freed ? FREED : FIT;
}

/* The span that best allows an access to @address, or NULL if none has it */
static const AviSpan *find_best(AviSanitizer *sanitizer, IntervalTreeRoot *live,
                                uint64_t address, unsigned need)
{
    const AviSpan *best = NULL;
    unsigned marked = 0;

    AVI_FOREACH_SPAN(span, sanitizer, live, address, address) {
        best = fitness(span, need) > fitness(best, need) ? span : best;
        if (fitness(span, need) == FIT) {
            span->mapping->was_read |= need == AVI_READ;
            if (++marked == MAX_MARKED_READ) {
                break;
            }
        }
    }
    return best;
}

static const AviSpan *find_last_unmapped(AviSanitizer *sanitizer,
                                         const AviDmaAccess *access,
                                         uint64_t address)
{
    const AviSpan *best = NULL;

    AVI_FOREACH_SPAN(span, sanitizer,
                     &sanitizer->requesters[access->requester].unmapped,
                     address, address)
    {
        const AviMapping *mapping = span->mapping;

        if (mapping->domain == access->domain &&
            (!best || mapping->unmapped.time > best->mapping->unmapped.time)) {
            best = span;
        }
    }
    return best;
}

static uint64_t distance(const AviSpan *span, uint64_t address)
{
    /* A pool's page has the address, but any of its blocks says more. */
    return span->mapping->is_pool_page ? UINT64_MAX :
           span->range.start > address ? span->range.start - address :
                                         address - span->range.last;
}

static const AviSpan *find_nearest_in_page(AviSanitizer *sanitizer,
                                           IntervalTreeRoot *live,
                                           uint64_t address)
{
    uint64_t mask = avi_offset_mask(AVI_PAGE_SHIFT);
    const AviSpan *best = NULL;

    AVI_FOREACH_SPAN(span, sanitizer, live, address & ~mask, address | mask) {
        if (!best || distance(span, address) < distance(best, address)) {
            best = span;
        }
    }
    return best;
}

/* The access has been translated only for its first page so far. */
static AviBadAccess bad_from(AviSanitizer *sanitizer,
                             const AviDmaAccess *access, uint64_t address)
{
    return (AviBadAccess) {
        access, address,
        (address ^ access->first) >> AVI_PAGE_SHIFT ?
        avi_target_of(sanitizer, access, address) :
        access->target == AVI_UNKNOWN ? AVI_UNKNOWN :
                                        access->target + address - access->first
    };
}

/* No mapping has the byte at @address. The access began in @left, if any. */
static void explain_unmapped(AviSanitizer *sanitizer,
                             const AviDmaAccess *access, uint64_t address,
                             const AviSpan *left)
{
    AviRequester *requester = &sanitizer->requesters[access->requester];
    const AviDmaDevice *device = requester->latest;
    const AviSpan *near = find_nearest_in_page(sanitizer, &requester->live,
                                               address);
    const AviSpan *ended;
    AviBadAccess bad;

    /* A driver may also map pages through the IOMMU's own API. */
    if (!near && access->is_translated &&
        avi_target_of(sanitizer, access, address) != AVI_UNKNOWN) {
        return;
    }
    ended = find_last_unmapped(sanitizer, access, address);
    bad = bad_from(sanitizer, access, address);
    if (device->has_dropped) {
        avi_note_unchecked(sanitizer->checker, "a DMA that may be to an old "
                           "mapping which needed no unmap");
    } else if (!left && ended &&
               (!near || ended->range.start == access->first ||
                ended->mapping->unmapped.time > near->mapping->mapped.time)) {
        avi_report_access(sanitizer, AVI_RULE_DMA_AFTER_UNMAP, &bad, ended);
    } else if (left || near) {
        avi_report_access(sanitizer, AVI_RULE_DMA_OUT_OF_BOUNDS, &bad,
                          left ?: near);
    } else if (device->has_driver &&
               (device->has_mapped ||
                avi_find_address_write(device, access->first))) {
        /* Before either, it may be a DMA that firmware has left running. */
        avi_report_never_mapped(sanitizer, device, &bad);
    } else if (!device->has_driver &&
               sanitizer->state.has_forgotten[access->domain]) {
        avi_note_unchecked(sanitizer->checker, "a DMA that may be to a buffer "
                           "which was unmapped long before");
    }
}

void avi_check_access(AviSanitizer *sanitizer, const AviDmaAccess *access)
{
    AviRequester *requester = &sanitizer->requesters[access->requester];
    AviCheckedAccess *last = &requester->latest->last_access;
    unsigned need = access->write ? AVI_WRITE : AVI_READ;
    const AviSpan *left = NULL, *span;
    uint64_t address = access->first;

    if (last->first < access->first && last->last == access->last &&
        last->epoch == sanitizer->state.epoch && last->write == access->write) {
        return;
    }
    *last = (AviCheckedAccess) {
        access->first, access->last, sanitizer->state.epoch, access->write
    };

    while (fitness(span = find_best(sanitizer, &requester->live, address, need),
                   need) == FIT && span->range.last < access->last) {
        address = span->range.last + 1;
        left = span;
    }
    if (!span) {
        explain_unmapped(sanitizer, access, address, left);
    } else if (fitness(span, need) != FIT) {
        AviBadAccess bad = bad_from(sanitizer, access, address);

        avi_report_access(sanitizer, fitness(span, need) == FREED ?
                          AVI_RULE_DMA_FREED_MEMORY : AVI_RULE_DMA_DIRECTION,
                          &bad, span);
    }
    avi_renew_steps(sanitizer);
}
