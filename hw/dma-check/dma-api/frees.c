/*
 * Memory that goes back to its allocator while it is mapped
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "sanitizer.h"

/* One call of an allocator */
typedef struct Free {
    AviSanitizer *sanitizer;
    AviView *view;

    /* Found when the first mapping needs them */
    bool has_stack;
    AviMoment moment;
    bool is_of_packet;
} Free;

static void read_stack(Free *call)
{
    const AviGuest *guest = call->sanitizer->guest;
    AviBacktrace backtrace;

    call->has_stack = true;
    call->moment = avi_moment_of(call->view);
    avi_unwind(call->view, &backtrace);
    for (unsigned i = 0; i < backtrace.own_depth; i++) {
        call->is_of_packet |= !!avi_range_with(guest->description->packet_frees,
                                               backtrace.frames[i].address -
                                               guest->kernel.kaslr_offset);
    }
}

/*
 * Many network drivers drop their reference to a packet one call before they
 * unmap it. That is harmless unless the device accesses it in between, which
 * is reported by itself.
 *
 * A packet's pages are freed by whoever drops the last reference. That may be
 * any code on any CPU, so its stack says nothing. Such a page is told by what
 * happened since it was mapped: the device read it, and a packet was freed.
 */
static bool is_only_late_unmap(const Free *call, const AviMapping *mapping,
                               bool is_object)
{
    bool is_sent_page = !is_object && mapping->was_read &&
                        call->sanitizer->state.packet_freed_at >=
                            mapping->epoch;

    return !(mapping->rights & AVI_WRITE) &&
           (call->is_of_packet || is_sent_page);
}

/*
 * Freeing a slab object is a bug only if the mapping lies inside it or starts
 * at it. A mapping of whole pages also covers unrelated objects.
 */
static AviMapping *find_mapping(AviSanitizer *sanitizer, uint64_t first,
                                uint64_t last, bool is_object)
{
    AVI_FOREACH_SPAN(span, sanitizer, &sanitizer->memory, first, last) {
        if (!is_object ||
            (span->range.start >= first && span->range.last <= last) ||
            (span->range.start == first && first % AVI_PAGE_SIZE)) {
            return span->mapping;
        }
    }
    return NULL;
}

static void check_range(void *opaque, uint64_t first, uint64_t size,
                        bool is_object)
{
    Free *call = opaque;
    AviSanitizer *sanitizer = call->sanitizer;
    AviMapping *mapping;

    while ((mapping = find_mapping(sanitizer, first, first + size - 1,
                                   is_object))) {
        if (avi_needs_no_unmap(mapping->device, mapping->kind)) {
            avi_drop_mapping(sanitizer, mapping);
            continue;
        }
        if (!call->has_stack) {
            read_stack(call);
        }
        avi_mark_freed(sanitizer, mapping);
        mapping->freed = call->moment;
        mapping->is_reported = !is_only_late_unmap(call, mapping, is_object);
        avi_report_free(sanitizer, mapping->is_reported ?
                        AVI_RULE_DMA_FREED_MEMORY : AVI_RULE_DMA_LATE_UNMAP,
                        mapping, first, size, is_object);
    }
}

void avi_check_free(AviSanitizer *sanitizer, const AviApiCall *call,
                    AviView *view)
{
    if (!interval_tree_is_empty(&sanitizer->memory) &&
        (!avi_foreach_freed(view, call->action,
                            call->arguments[AVI_ARGUMENT_OBJECT],
                            call->arguments[AVI_ARGUMENT_SIZE], check_range,
                            &(Free) { sanitizer, view }) ||
         !view->reads_left)) {
        avi_note_unchecked(sanitizer->checker, "a free of many pages or "
                           "objects whose list could not be read to its end");
    }
}
