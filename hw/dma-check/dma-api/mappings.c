/*
 * The life of a mapping: made, unmapped, kept for a while, and forgotten
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "sanitizer.h"

static AviRequester *requester_of(AviSanitizer *sanitizer,
                                  const AviDmaDevice *device)
{
    return &sanitizer->requesters[device->requester];
}

/* A pool's page and its first block have one address. */
static void *unmapped_key(const AviMapping *mapping)
{
    return GSIZE_TO_POINTER(
        mapping->spans->range.start ^ (uint64_t)mapping->device->id << 47 ^
        (uint64_t)(mapping->kind == AVI_MAPPED_BLOCK) << 63);
}

static void update_trees(AviSanitizer *sanitizer, AviMapping *mapping,
                         void (*update)(IntervalTreeNode *, IntervalTreeRoot *))
{
    AviRequester *requester = &sanitizer->requesters[mapping->requester];

    for (unsigned i = 0; i < mapping->span_count; i++) {
        IntervalTreeNode *range = &mapping->spans[i].range;

        mapping->spans[i].mapping = mapping;
        if (i < mapping->dma_spans) {
            update(range, mapping->is_live ? &requester->live :
                                             &requester->unmapped);
        } else if (mapping->is_live && !mapping->is_freed) {
            update(range, &sanitizer->memory);
        }
    }
}

void avi_insert_mapping(AviSanitizer *sanitizer, AviMapping *mapping)
{
    update_trees(sanitizer, mapping, interval_tree_insert);
    mapping->link = (GList) { mapping };
    if (mapping->is_live) {
        g_queue_push_tail_link(&mapping->device->mappings, &mapping->link);
        sanitizer->live_spans += mapping->span_count;
    } else {
        g_queue_push_tail_link(&sanitizer->unmapped, &mapping->link);
        g_hash_table_insert(sanitizer->unmapped_at, unmapped_key(mapping),
                            mapping);
        sanitizer->unmapped_spans += mapping->span_count;
    }
}

static void remove_mapping(AviSanitizer *sanitizer, AviMapping *mapping)
{
    update_trees(sanitizer, mapping, interval_tree_remove);
    if (mapping->is_live) {
        g_queue_unlink(&mapping->device->mappings, &mapping->link);
        sanitizer->live_spans -= mapping->span_count;
        sanitizer->state.epoch++;
    } else {
        g_queue_unlink(&sanitizer->unmapped, &mapping->link);
        g_hash_table_remove(sanitizer->unmapped_at, unmapped_key(mapping));
        sanitizer->unmapped_spans -= mapping->span_count;
    }
}

void avi_drop_mapping(AviSanitizer *sanitizer, AviMapping *mapping)
{
    remove_mapping(sanitizer, mapping);
    g_free(mapping);
}

void avi_mark_freed(AviSanitizer *sanitizer, AviMapping *mapping)
{
    for (unsigned i = mapping->dma_spans; i < mapping->span_count; i++) {
        interval_tree_remove(&mapping->spans[i].range, &sanitizer->memory);
    }
    mapping->is_freed = true;
    sanitizer->state.epoch++;
}

static void drop_all(AviSanitizer *sanitizer, GQueue *mappings)
{
    while (mappings->head) {
        avi_drop_mapping(sanitizer, mappings->head->data);
    }
}

/* A DMA with a shared requester ID may be the unchecked device's: keep it. */
void avi_note_driver(AviSanitizer *sanitizer, AviDmaDevice *device)
{
    AviDmaDevice **latest = &requester_of(sanitizer, device)->latest;

    device->has_driver = true;
    if (!*latest || !(*latest)->is_unchecked) {
        *latest = device;
    }
}

void avi_give_up_on(AviSanitizer *sanitizer, AviDmaDevice *device,
                    const char *what)
{
    if (!device->is_unchecked) {
        avi_note_unchecked(sanitizer->checker, what);
    }
    avi_note_driver(sanitizer, device);
    device->is_unchecked = true;
    drop_all(sanitizer, &device->mappings);
}

void avi_reset_device(AviSanitizer *sanitizer, AviDmaDevice *device)
{
    drop_all(sanitizer, &device->mappings);
    *device = (AviDmaDevice) { device->id, device->requester };
}

void avi_forget_all_dma(AviSanitizer *sanitizer)
{
    drop_all(sanitizer, &sanitizer->unmapped);
    for (unsigned id = 0; id <= UINT16_MAX; id++) {
        if (sanitizer->devices[id]) {
            avi_reset_device(sanitizer, sanitizer->devices[id]);
        }
        sanitizer->state.has_forgotten[id] = false;
    }
    g_hash_table_remove_all(sanitizer->calls);
    g_hash_table_remove_all(sanitizer->pools);
    sanitizer->state.has_seen_boot = false;
}

void avi_renew_steps(AviSanitizer *sanitizer)
{
    if (!sanitizer->steps_left) {
        avi_note_unchecked(sanitizer->checker, "a DMA or a free that met too "
                           "many overlapping DMA mappings");
    }
    sanitizer->steps_left = sanitizer->limits.steps;
}

static bool matches(const AviMapping *mapping, const AviUnmap *unmap)
{
    return mapping->kind == unmap->kind && mapping->size == unmap->size &&
           mapping->rights == unmap->rights;
}

/* Of those that start at the unmap's address: a match, or else the newest */
static AviMapping *find_at(AviSanitizer *sanitizer, IntervalTreeRoot *tree,
                           const AviDmaDevice *device, const AviUnmap *unmap)
{
    AviMapping *newest = NULL;

    AVI_FOREACH_SPAN(span, sanitizer, tree, unmap->address, unmap->address) {
        AviMapping *mapping = span->mapping;

        if (mapping->device != device || span != mapping->spans ||
            span->range.start != unmap->address ||
            (mapping->kind == AVI_MAPPED_BLOCK) !=
            (unmap->kind == AVI_MAPPED_BLOCK)) {
            continue;
        }
        if (matches(mapping, unmap)) {
            return mapping;
        }
        if (!newest || mapping->epoch > newest->epoch) {
            newest = mapping;
        }
    }
    return newest;
}

/*
 * Mappings that need no unmap pile up. The oldest are most likely out of use,
 * so they make way once half of the room is taken.
 */
static bool make_room(AviSanitizer *sanitizer, AviDmaDevice *device,
                      unsigned spans)
{
    GList *link = device->needs_no_unmap ? device->mappings.head : NULL;
    unsigned limit = sanitizer->limits.live_spans;

    while (link && sanitizer->live_spans + spans > limit / 2) {
        AviMapping *mapping = link->data;

        link = link->next;
        if (avi_needs_no_unmap(device, mapping->kind)) {
            avi_drop_mapping(sanitizer, mapping);
            device->has_dropped = true;
        }
    }
    return sanitizer->live_spans + spans <= limit;
}

/* For a buffer that needs no unmap: has an equal one stand for it too. */
static bool reuse_equal(AviSanitizer *sanitizer, const AviMapping *wanted,
                        uint64_t address)
{
    AviUnmap same = { wanted->kind, address, wanted->size, wanted->rights };
    AviDmaDevice *device = wanted->device;
    AviMapping *equal = find_at(
        sanitizer, &requester_of(sanitizer, device)->live, device, &same);

    if (!equal || !matches(equal, &same)) {
        return false;
    }
    equal->refcount++;
    equal->mapped = wanted->mapped;
    g_queue_unlink(&device->mappings, &equal->link);
    g_queue_push_tail_link(&device->mappings, &equal->link);
    return true;
}

void avi_map(AviSanitizer *sanitizer, const AviMapping *wanted,
             const AviSpan *spans)
{
    size_t spans_size = wanted->span_count * sizeof(*spans);
    AviDmaDevice *device = wanted->device;
    AviMapping *mapping;

    sanitizer->checker->verdict.gains[AVI_SEEN_MAPPINGS]++;
    device->has_mapped = true;
    avi_note_driver(sanitizer, device);
    if (device->is_unchecked || !wanted->size ||
        (device->needs_no_unmap && wanted->kind == AVI_MAPPED_BUFFER &&
         reuse_equal(sanitizer, wanted, spans->range.start))) {
        return;
    }
    if (!make_room(sanitizer, device, wanted->span_count)) {
        avi_give_up_on(sanitizer, device, "the DMA of a device with more "
                       "mappings than the sanitizer has room for");
        return;
    }

    mapping = g_malloc(sizeof(*mapping) + spans_size);
    *mapping = *wanted;
    memcpy(mapping->spans, spans, spans_size);
    mapping->requester = device->requester;
    mapping->domain = avi_domain_of(sanitizer, device->requester);
    mapping->epoch = ++sanitizer->state.epoch;
    mapping->refcount = 1;
    mapping->is_live = true;
    avi_insert_mapping(sanitizer, mapping);
    avi_check_shared_pages(sanitizer, mapping);
}

/* An address that is used again and again is kept only once. */
static void keep_unmapped(AviSanitizer *sanitizer, AviMapping *mapping,
                          const AviMoment *moment)
{
    AviMapping *older = g_hash_table_lookup(sanitizer->unmapped_at,
                                            unmapped_key(mapping));

    if (older) {
        avi_drop_mapping(sanitizer, older);
    }
    remove_mapping(sanitizer, mapping);
    mapping->is_live = false;
    mapping->unmapped = *moment;
    avi_insert_mapping(sanitizer, mapping);
    while (sanitizer->unmapped_spans > sanitizer->limits.unmapped_spans) {
        older = sanitizer->unmapped.head->data;
        sanitizer->state.has_forgotten[older->domain] = true;
        avi_drop_mapping(sanitizer, older);
    }
}

/* For an unmap that ends nothing: an ended mapping, or one around it */
static const AviMapping *find_meant(AviSanitizer *sanitizer,
                                    const AviDmaDevice *device,
                                    const AviUnmap *unmap)
{
    AviRequester *requester = requester_of(sanitizer, device);
    const AviMapping *ended = find_at(sanitizer, &requester->unmapped, device,
                                      unmap);

    AVI_FOREACH_SPAN(span, sanitizer, &requester->live, unmap->address,
                     unmap->address) {
        if (!ended && span->mapping->device == device &&
            span->mapping->kind == unmap->kind) {
            return span->mapping;
        }
    }
    return ended;
}

void avi_unmap(AviSanitizer *sanitizer, AviDmaDevice *device,
               const AviUnmap *unmap)
{
    IntervalTreeRoot *live = &requester_of(sanitizer, device)->live;
    uint64_t last = unmap->address + MIN(unmap->size - 1, ~unmap->address);
    bool is_unlink = unmap->kind == AVI_MAPPED_LINK;
    g_autoptr(GSList) ended = NULL;

    if (!is_unlink) {
        AviMapping *mapping = find_at(sanitizer, live, device, unmap);

        ended = mapping ? g_slist_prepend(NULL, mapping) : NULL;
    } else if (unmap->size) {
        /* One unlink ends all the links in its range. */
        AVI_FOREACH_SPAN(span, sanitizer, live, unmap->address, last) {
            if (span->mapping->kind == AVI_MAPPED_LINK) {
                ended = g_slist_prepend(ended, span->mapping);
            }
        }
    }

    if (!sanitizer->steps_left) {
        avi_give_up_on(sanitizer, device, "the DMA of a device with too many "
                       "mappings at one address");
        return;
    }
    if (!ended && unmap->size && device->has_driver) {
        avi_report_unmap(sanitizer, device, unmap,
                         find_meant(sanitizer, device, unmap));
    }
    for (GSList *link = ended; link; link = link->next) {
        AviMapping *mapping = link->data;

        if (is_unlink ? mapping->rights != unmap->rights :
                        !matches(mapping, unmap)) {
            avi_report_unmap(sanitizer, device, unmap, mapping);
        }
        if (!--mapping->refcount) {
            keep_unmapped(sanitizer, mapping, &unmap->moment);
        }
    }
}
