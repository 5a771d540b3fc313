/*
 * The calls of flush functions that have followed a store
 *
 * A flush that was never sent has no stack, and a wrong one does not show where
 * it went wrong. So each call on the flush path is logged, with the range and
 * the IDs that it was given. From those, the harness finds the function at
 * fault: see amdvi_lab/findings/flush_path.py.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "tracker.h"

#define CALL_LOG_LENGTH 65536
/* How many calls of other CPUs may lie between a call and its command */
#define MAX_CALLS_BETWEEN   256
/* Each has a function and a caller, which must fit into one recorded stack. */
#define MAX_CALLS_SHOWN (AVI_MAX_FRAMES / 2)
/* A command's range is at most this large, unless it is everything. */
#define ALL_IOVAS       avi_offset_mask(52)

typedef struct Call {
    uint64_t function, caller, sp;
    uint16_t cpu;
    bool has_queued;    /* a command, before that CPU's next call */

    uint8_t form;       /* AVI_NO_RANGE if its range could not be read */
    uint64_t first, last;
    uint64_t device, domain, pasid;     /* AVI_UNKNOWN if it has none */
} Call;

static Call *call_at(AviTracker *tracker, uint64_t index)
{
    return &g_array_index(tracker->call_log, Call, index % CALL_LOG_LENGTH);
}

static uint16_t current_cpu(AviTracker *tracker)
{
    return tracker->guest->tracer->host->cpu(tracker->iommu->opaque);
}

static uint64_t argument(const AviView *view, uint64_t position, uint64_t mask)
{
    return position ? view->registers.arguments[position - 1] & mask :
                      AVI_UNKNOWN;
}

static bool read_range(AviView *view, const AviFlushFunction *function,
                       Call *call)
{
    const AviDescription *at = view->guest->description;
    uint64_t first = argument(view, function->first, UINT64_MAX);
    uint64_t second = argument(view, function->second, UINT64_MAX);

    if (function->form == AVI_RANGE_GATHER) {
        return avi_peek(view, first + at->gather.start, 8, &call->first) &&
               avi_peek(view, first + at->gather.end, 8, &call->last);
    }
    call->first = first;
    call->last = function->form == AVI_RANGE_SIZE ? first + second - 1 :
                 function->form == AVI_RANGE_END ? second - 1 : second;
    return true;
}

static void log_call(void *opaque, const void *data, AviView *view)
{
    const AviFlushFunction *function = data;
    AviTracker *tracker = opaque;
    uint64_t *length = &tracker->state.call_log_length, caller;
    Call *call;

    if (!avi_peek(view, view->registers.sp, sizeof(caller), &caller)) {
        return;
    }
    g_array_set_size(tracker->call_log, MIN(*length + 1, CALL_LOG_LENGTH));
    call = call_at(tracker, (*length)++);
    *call = (Call) {
        view->registers.ip, caller - 1, view->registers.sp,
        current_cpu(tracker),
        .device = argument(view, function->device, UINT16_MAX),
        .domain = argument(view, function->domain, UINT16_MAX),
        .pasid = argument(view, function->pasid, UINT32_MAX),
    };
    call->form = read_range(view, function, call) ? function->form :
                                                    AVI_NO_RANGE;
}

void avi_log_flush_calls(AviTracker *tracker)
{
    const GArray *functions = tracker->guest->description->flushing;

    tracker->call_log = g_array_new(false, false, sizeof(Call));
    for (unsigned i = 0; i < functions->len; i++) {
        const AviFlushFunction *function =
            &g_array_index(functions, AviFlushFunction, i);

        avi_hook_function(tracker->guest, function->start, log_call, tracker,
                          function);
    }
}

void avi_note_queued_command(AviTracker *tracker)
{
    uint64_t end = tracker->state.call_log_length;
    uint16_t cpu = current_cpu(tracker);

    for (unsigned back = 1; back <= MIN(end, MAX_CALLS_BETWEEN); back++) {
        if (call_at(tracker, end - back)->cpu == cpu) {
            call_at(tracker, end - back)->has_queued = true;
            return;
        }
    }
}

static bool covers(const Call *call, AviBlock block)
{
    return block.shift ? call->first <= block.address &&
                         call->last >= avi_block_last(block) :
                         !call->first && call->last >= ALL_IOVAS;
}

/*
 * Adds, for each argument that matters to @pending, whether it is what
 * @pending requires.
 */
static void add_call(AviFinding *finding, const Call *call,
                     const AviPending *pending)
{
    const AviSource *source = &pending->source;
    bool is_entry_of_device = pending->cache == AVI_CACHE_DTE ||
                              pending->cache == AVI_CACHE_INTERRUPT;
    bool names_device = is_entry_of_device || pending->cache == AVI_CACHE_ATS;
    const struct {
        const char *name;
        bool matters;
        uint64_t given, required;
    } ids[] = {
        { "device", names_device, call->device, source->device },
        { "domain", !names_device, call->domain, source->domain },
        { "pasid", source->pasid != AVI_NO_PASID, call->pasid, source->pasid },
    };

    avi_start_object(finding, NULL);
    avi_add_number(finding, "function", call->function);
    avi_add_number(finding, "caller", call->caller);
    avi_add_number(finding, "sp", call->sp);
    avi_add_number(finding, "has_queued", call->has_queued);
    if (call->form != AVI_NO_RANGE && !is_entry_of_device) {
        AVI_ADD_FACT(finding,
                     call->form == AVI_RANGE_GATHER ? "gather" : "range", NULL,
                     { "first", call->first }, { "last", call->last },
                     { "is_right", covers(call, pending->entry->block) });
    }
    for (size_t i = 0; i < G_N_ELEMENTS(ids); i++) {
        if (ids[i].matters && ids[i].given != AVI_UNKNOWN) {
            AVI_ADD_FACT(finding, ids[i].name, NULL, { "id", ids[i].given },
                         { "is_right", ids[i].given == ids[i].required });
        }
    }
    avi_end_object(finding);
}

static void add_once(AviBacktrace *list, uint64_t address)
{
    for (unsigned i = 0; i < list->depth; i++) {
        if (list->frames[i].address == address) {
            return;
        }
    }
    list->frames[list->depth++] = (AviFrame) { address };
}

/*
 * Those between the store and the trigger, on the store's CPU. If that made
 * none, it may have deferred the flush, so we take those of any CPU.
 */
static unsigned find_calls(AviTracker *tracker, const AviPending *pending,
                           const Call *calls[MAX_CALLS_SHOWN])
{
    const AviTableStore *store = &pending->blamed;
    unsigned count = 0;

    if (tracker->state.call_log_length - store->call_log_length >
        CALL_LOG_LENGTH) {
        return 0;
    }
    for (int any_cpu = 0; any_cpu < 2 && !count; any_cpu++) {
        for (uint64_t i = store->call_log_length;
             i < pending->due_at_call && count < MAX_CALLS_SHOWN; i++) {
            if (any_cpu ||
                call_at(tracker, i)->cpu == store->store.moment.caller.cpu) {
                calls[count++] = call_at(tracker, i);
            }
        }
    }
    return count;
}

void avi_add_flush_calls(AviFinding *finding, const AviPending *pending)
{
    AviTracker *tracker = finding->checker->tracker;
    const Call *calls[MAX_CALLS_SHOWN];
    unsigned count = find_calls(tracker, pending, calls);
    AviBacktrace addresses = { 0 };

    if (!count) {
        return;
    }
    avi_start_array(finding, "calls");
    for (unsigned i = 0; i < count; i++) {
        add_call(finding, calls[i], pending);
        add_once(&addresses, calls[i]->caller);
        add_once(&addresses, calls[i]->function);
    }
    avi_end_array(finding);
    avi_add_functions(finding, "ran",
                      avi_record_stack(tracker->guest, &addresses));
}
