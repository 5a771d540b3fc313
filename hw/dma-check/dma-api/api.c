/*
 * What each call of the DMA API maps or unmaps
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "sanitizer.h"

/* An AviApiCall, with what it takes to follow its pointers */
typedef struct Call {
    AviSanitizer *sanitizer;
    AviView *view;
    AviDmaDevice *device;
    uint64_t object, offset, size, handle;
    unsigned rights;
} Call;

static Call open_call(AviSanitizer *sanitizer, const AviApiCall *call,
                      AviView *view)
{
    /* By enum dma_data_direction */
    static const unsigned rights[] = { AVI_READ | AVI_WRITE, AVI_READ,
                                       AVI_WRITE };
    const uint64_t *arguments = call->arguments;
    uint32_t direction = arguments[AVI_ARGUMENT_DIRECTION];

    return (Call) {
        sanitizer, view, sanitizer->devices[call->device],
        arguments[AVI_ARGUMENT_OBJECT], arguments[AVI_ARGUMENT_OFFSET],
        arguments[AVI_ARGUMENT_SIZE], arguments[AVI_ARGUMENT_HANDLE],
        direction < G_N_ELEMENTS(rights) ? rights[direction] : 0
    };
}

/* Returns what stands for an address that could not be read. */
static uint64_t unreadable(const Call *call)
{
    avi_give_up_on(call->sanitizer, call->device, "the DMA of a device whose "
                   "call of the DMA API could not be read");
    return AVI_MAPPING_ERROR;
}

/* The DMA address that the call's handle points at */
static uint64_t read_handle(const Call *call)
{
    uint64_t address;

    return avi_peek(call->view, call->handle, 8, &address) ? address :
                                                             unreadable(call);
}

static uint64_t start_of_list(const Call *call, uint64_t sg)
{
    AviScatterEntry entry;

    return avi_read_sg_entry(call->view, &sg, &entry) ? entry.dma_address :
                                                        unreadable(call);
}

static uint64_t start_of_table(const Call *call, uint64_t table)
{
    uint64_t sgl, nents;

    return avi_read_sg_table(call->view, table, &sgl, &nents, &nents) ?
           start_of_list(call, sgl) : unreadable(call);
}

static uint64_t physical_of(const Call *call, uint64_t page, uint64_t offset)
{
    uint64_t physical = avi_page_to_phys(call->sanitizer->guest, page);

    if (physical == AVI_UNKNOWN) {
        avi_note_unchecked(call->sanitizer->checker, "frees of mapped memory "
                           "whose struct page was not found");
        return AVI_UNKNOWN;
    }
    return physical + offset;
}

static AviSpan span_of(uint64_t first, uint64_t size)
{
    return (AviSpan) {
        { .start = first, .last = first + MIN(size - 1, ~first) }
    };
}

static void map_one(const Call *call, AviMappingKind kind, uint64_t address,
                    uint64_t physical)
{
    AviSpan spans[] = {
        span_of(address, call->size), span_of(physical, call->size)
    };
    AviMapping mapping = {
        kind, call->device, call->rights, call->size, avi_moment_of(call->view),
        .dma_spans = 1, .span_count = physical == AVI_UNKNOWN ? 1 : 2
    };

    if (address == AVI_MAPPING_ERROR) {
        call->device->failed_map = mapping.mapped.caller.stack;
    } else {
        avi_map(call->sanitizer, &mapping, spans);
    }
}

/* Pages that follow on are one span. Slab objects that do are not. */
static void append(GArray *spans, uint64_t first, uint64_t size)
{
    AviSpan span = span_of(first, size);
    AviSpan *last = spans->len ?
                    &g_array_index(spans, AviSpan, spans->len - 1) : NULL;

    if (!size || first == AVI_UNKNOWN) {
        return;
    }
    if (last && first && last->range.last == first - 1 &&
        !(first % AVI_PAGE_SIZE)) {
        last->range.last = span.range.last;
    } else {
        g_array_append_val(spans, span);
    }
}

/* The DMA API may have merged the @entries into fewer @segments. */
static void map_list(const Call *call, uint64_t sg, uint32_t entries,
                     uint32_t segments)
{
    g_autoptr(GArray) spans = g_array_new(false, false, sizeof(AviSpan));
    g_autoptr(GArray) memory = g_array_new(false, false, sizeof(AviSpan));
    AviMapping mapping = {
        AVI_MAPPED_LIST, call->device, call->rights, entries,
        avi_moment_of(call->view)
    };
    unsigned reads = call->view->reads_left;
    AviScatterEntry entry;

    if (entries > call->sanitizer->limits.live_spans) {
        avi_give_up_on(call->sanitizer, call->device,
                       "the DMA of a device with "
                       "a longer scatterlist than the sanitizer has room for");
        return;
    }
    for (uint32_t i = 0; i < entries; i++) {
        call->view->reads_left = reads;
        if (!avi_read_sg_entry(call->view, &sg, &entry)) {
            unreadable(call);
            return;
        }
        if (entry.page) {
            append(memory, physical_of(call, entry.page, entry.offset),
                   entry.length);
        }
        append(spans, entry.dma_address, i < segments ? entry.dma_length : 0);
    }
    mapping.dma_spans = spans->len;
    mapping.span_count = g_array_append_vals(spans, memory->data,
                                             memory->len)->len;
    if (mapping.dma_spans) {
        avi_map(call->sanitizer, &mapping, (AviSpan *)spans->data);
    }
}

static void map_table(const Call *call)
{
    uint64_t sgl, nents, orig_nents;

    if (avi_read_sg_table(call->view, call->object, &sgl, &nents,
                          &orig_nents)) {
        map_list(call, sgl, orig_nents, nents);
    } else {
        unreadable(call);
    }
}

static void take_block(const Call *call)
{
    AviSanitizer *sanitizer = call->sanitizer;
    uint64_t address = read_handle(call);

    AVI_FOREACH_SPAN(span, sanitizer,
                     &sanitizer->requesters[call->device->requester].live,
                     address, address) {
        span->mapping->is_pool_page |= span->mapping->kind ==
                                       AVI_MAPPED_COHERENT;
    }
    map_one(call, AVI_MAPPED_BLOCK, address, AVI_UNKNOWN);
}

static void create_pool(const Call *call, uint64_t address)
{
    AviSanitizer *sanitizer = call->sanitizer;
    AviPool pool = { call->device->id, call->size };

    if (g_hash_table_size(sanitizer->pools) >= sanitizer->limits.pools) {
        avi_note_unchecked(sanitizer->checker, "the blocks of more DMA pools "
                           "than the sanitizer has room for");
        return;
    }
    g_hash_table_insert(sanitizer->pools, GSIZE_TO_POINTER(address),
                        g_memdup2(&pool, sizeof(pool)));
}

/* Gives the call its pool's device and size. */
static bool find_pool(AviSanitizer *sanitizer, AviApiCall *call)
{
    const AviPool *pool = g_hash_table_lookup(
        sanitizer->pools,
        GSIZE_TO_POINTER(call->arguments[AVI_ARGUMENT_OBJECT]));

    if (pool) {
        call->device = pool->device;
        call->arguments[AVI_ARGUMENT_SIZE] = pool->block_size;
    }
    return pool;
}

static void check_leaks(AviSanitizer *sanitizer, AviDmaDevice *device)
{
    bool has_blocks = false;

    /* The newest first, so that a leaked block is reported and not its page. */
    for (GList *link = device->mappings.tail; link; link = link->prev) {
        AviMapping *mapping = link->data;

        has_blocks |= mapping->kind == AVI_MAPPED_BLOCK;
        if (!mapping->is_reported &&
            !avi_needs_no_unmap(device, mapping->kind) &&
            !(mapping->is_pool_page && has_blocks)) {
            avi_report_leak(sanitizer, mapping);
        }
    }
    avi_reset_device(sanitizer, device);
}

static void boot(AviSanitizer *sanitizer, AviView *view)
{
    avi_forget_all_dma(sanitizer);
    sanitizer->state.has_seen_boot = true;
    sanitizer->state.is_restored_empty = sanitizer->state.has_given_up = false;
    sanitizer->state.kernel = view->registers;
    avi_find_vmemmap(view);
}

static void unmap(const Call *call, AviMappingKind kind, uint64_t address)
{
    avi_unmap(call->sanitizer, call->device, &(AviUnmap) {
        kind, address,
        kind == AVI_MAPPED_LIST ? (uint32_t)call->size : call->size,
        call->rights, avi_moment_of(call->view)
    });
}

/* An unmap's return is awaited too, so that its inner calls can be told. */
bool avi_call_begins(AviSanitizer *sanitizer, AviApiCall *given, AviView *view)
{
    bool is_of_pool = given->action == AVI_TAKE_BLOCK ||
                      given->action == AVI_RETURN_BLOCK;
    Call call;

    if (is_of_pool && !find_pool(sanitizer, given)) {
        return false;
    }
    call = open_call(sanitizer, given, view);
    switch (given->action) {
    case AVI_UNMAP:
        unmap(&call, AVI_MAPPED_BUFFER, call.handle);
        return true;
    case AVI_UNMAP_LIST:
        unmap(&call, AVI_MAPPED_LIST, start_of_list(&call, call.object));
        return true;
    case AVI_UNLINK:
        unmap(&call, AVI_MAPPED_LINK, read_handle(&call) + call.offset);
        return true;
    case AVI_FREE_COHERENT:
        if (call.object) {
            unmap(&call, AVI_MAPPED_COHERENT, call.handle);
        }
        return true;
    case AVI_FREE_SCATTERED:
        unmap(&call, AVI_MAPPED_COHERENT, start_of_table(&call, call.object));
        return true;
    case AVI_RETURN_BLOCK:
        unmap(&call, AVI_MAPPED_BLOCK, call.handle);
        return false;
    case AVI_DESTROY_POOL:
        g_hash_table_remove(sanitizer->pools, GSIZE_TO_POINTER(call.object));
        return false;
    case AVI_BIND:
        avi_note_driver(sanitizer, call.device);
        return false;
    case AVI_UNBIND:
        /* A child device with the same name is released by the same code. */
        return given->arguments[AVI_ARGUMENT_DEVICE] == call.device->address;
    case AVI_BOOT:
        boot(sanitizer, view);
        return false;
    case AVI_LEAVE:
        avi_forget_all_dma(sanitizer);
        return false;
    default:
        return true;
    }
}

static bool has_failed(AviAction action, uint64_t result)
{
    switch (action) {
    case AVI_MAP_LIST:
        return (int32_t)result <= 0;
    case AVI_MAP_TABLE:
    case AVI_LINK:
        return (int32_t)result;
    case AVI_ALLOCATE_COHERENT:
    case AVI_ALLOCATE_SCATTERED:
    case AVI_CREATE_POOL:
    case AVI_TAKE_BLOCK:
        return !result;
    default:
        return false;
    }
}

void avi_call_ends(AviSanitizer *sanitizer, AviApiCall *given, AviView *view)
{
    Call call = open_call(sanitizer, given, view);
    uint64_t result = view->registers.result;

    if (has_failed(given->action, result)) {
        return;
    }
    switch (given->action) {
    case AVI_MAP_PAGE:
        map_one(&call, AVI_MAPPED_BUFFER, result, result == AVI_MAPPING_ERROR ?
                AVI_UNKNOWN : physical_of(&call, call.object, call.offset));
        break;
    case AVI_MAP_PHYSICAL:
        map_one(&call, AVI_MAPPED_BUFFER, result, call.object);
        break;
    case AVI_MAP_LIST:
        map_list(&call, call.object, call.size, result);
        break;
    case AVI_MAP_TABLE:
        map_table(&call);
        break;
    case AVI_LINK:
        map_one(&call, AVI_MAPPED_LINK, read_handle(&call) + call.offset,
                call.object);
        break;
    case AVI_ALLOCATE_COHERENT:
        map_one(&call, AVI_MAPPED_COHERENT, read_handle(&call), AVI_UNKNOWN);
        break;
    case AVI_ALLOCATE_SCATTERED:
        map_one(&call, AVI_MAPPED_COHERENT, start_of_table(&call, result),
                AVI_UNKNOWN);
        break;
    case AVI_CREATE_POOL:
        create_pool(&call, result);
        break;
    case AVI_TAKE_BLOCK:
        take_block(&call);
        break;
    case AVI_NEEDS_UNMAP:
        call.device->needs_no_unmap |= !(uint8_t)result;
        break;
    case AVI_UNBIND:
        check_leaks(sanitizer, call.device);
        break;
    default:
        break;
    }
}
