/*
 * What the guest has done since a store: its commands, and its calls
 *
 * A flush that was never sent has no stack. So each call of a function that
 * sends flushes is logged, which shows how far the driver got.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "tracker.h"

/* How far after a store to look for the command that was sent for it */
#define MAX_UNWAITED    4096
#define CALL_LOG_LENGTH 65536

typedef struct Call {
    uint64_t function;
    uint64_t caller;
    uint16_t cpu;
} Call;

static bool covers_domain(const AviCommand *command, const AviCacheEntry *entry)
{
    const AviTarget *root = &entry->value.target;
    bool is_guest = !root->level;
    unsigned span = is_guest ? AVI_WHOLE_RANGE :
                    MIN(avi_level_shift(root->level + 1), AVI_WHOLE_RANGE);

    return command->opcode == AVI_INVALIDATE_IOMMU_ALL ||
           (command->opcode == AVI_INVALIDATE_IOMMU_PAGES &&
            avi_host_tag(command->source.domain) == entry->block.tag &&
            (is_guest || command->source.pasid == AVI_NO_PASID) &&
            (command->raw[1] & AVI_CMD1_PDE) && !command->range.address &&
            command->range.shift >= span);
}

bool avi_covers(const AviCommand *command, const AviPending *pending)
{
    AviBlock range = command->range;

    switch (pending->cache) {
    case AVI_CACHE_DOMAIN:
        return covers_domain(command, pending->entry);
    case AVI_CACHE_ATS:
        range.tag = avi_tag(command->source.device, command->source.pasid);
        return command->opcode == AVI_INVALIDATE_IOTLB_PAGES &&
               avi_ats_covers(range, pending->entry->block);
    default:
        return avi_command_covers(command, pending->cache,
                                  pending->entry->block);
    }
}

bool avi_is_sent(AviTracker *tracker, const AviPending *pending)
{
    uint64_t first = MAX(pending->first_command,
                         tracker->state.completed_up_to);
    uint64_t end = MIN(tracker->state.history_length, first + MAX_UNWAITED);

    for (uint64_t i = first; i < end; i++) {
        AviCommand command = avi_recorded_command(avi_history_at(tracker, i));

        if (command.injection != AVI_INJECT_DROP &&
            avi_covers(&command, pending)) {
            return true;
        }
    }
    return false;
}

static Call *call_at(AviTracker *tracker, uint64_t index)
{
    return &g_array_index(tracker->call_log, Call, index % CALL_LOG_LENGTH);
}

static void log_call(void *opaque, const void *data, AviView *view)
{
    AviTracker *tracker = opaque;
    uint64_t *length = &tracker->state.call_log_length, caller;

    if (avi_peek(view, view->registers.sp, sizeof(caller), &caller)) {
        g_array_set_size(tracker->call_log, MIN(*length + 1, CALL_LOG_LENGTH));
        *call_at(tracker, (*length)++) = (Call) {
            view->registers.ip, caller - 1,
            view->guest->tracer->host->cpu(tracker->iommu->opaque)
        };
    }
}

void avi_log_flushing_calls(AviTracker *tracker)
{
    const GArray *starts = tracker->guest->description->flushing;

    tracker->call_log = g_array_new(false, false, sizeof(Call));
    for (unsigned i = 0; i < starts->len; i++) {
        avi_hook_function(tracker->guest, g_array_index(starts, uint64_t, i),
                          log_call, tracker, NULL);
    }
}

static void add_once(AviBacktrace *list, uint64_t address)
{
    for (unsigned i = 0; i < list->depth; i++) {
        if (list->frames[i].address == address) {
            return;
        }
    }
    if (list->depth < AVI_MAX_FRAMES) {
        list->frames[list->depth++] = (AviFrame) { address };
    }
}

/* Those of the store's CPU, or if it made none of any: it may have deferred. */
void avi_add_calls_since(AviFinding *finding, const AviTableStore *store)
{
    AviTracker *tracker = finding->checker->tracker;
    uint64_t end = tracker->state.call_log_length;
    AviBacktrace list = { 0 };

    if (end - store->call_log_length > CALL_LOG_LENGTH) {
        return;
    }
    for (int any_cpu = 0; any_cpu < 2 && !list.depth; any_cpu++) {
        for (uint64_t i = store->call_log_length;
             i < end && list.depth < AVI_MAX_FRAMES; i++) {
            const Call *call = call_at(tracker, i);

            if (any_cpu || call->cpu == store->store.moment.caller.cpu) {
                add_once(&list, call->caller);
                add_once(&list, call->function);
            }
        }
    }
    if (list.depth) {
        avi_add_functions(finding, "ran",
                          avi_record_stack(tracker->guest, &list));
    }
}
