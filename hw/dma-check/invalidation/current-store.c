/*
 * The stack and the flush owner of the store at hand
 *
 * Unwinding takes far longer than a store. So a loop that stores to one entry
 * after another has its stack read once, and its time taken once.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "tracker.h"

/* How far apart the stores of such a loop may lie: two device table entries */
#define MAX_STRIDE  (2 * AVI_DTE_WORDS * sizeof(uint64_t))

/* Two callers may reach one instruction with the same stack pointer. */
static bool continues_loop(AviTracker *tracker)
{
    return tracker->cpu_store->address - tracker->last_stack.address - 1 <
           MAX_STRIDE &&
           tracker->state.history_length == tracker->store.history_length &&
           avi_has_same_callers(tracker->guest, &tracker->last_stack.slots);
}

static void read_stack(AviTracker *tracker)
{
    AviFlushOwner *owner = &tracker->last_stack.owner;
    AviTableStore *store = &tracker->store;

    tracker->last_stack.site = tracker->cpu_store->site;
    tracker->last_stack.stack_pointer = tracker->cpu_store->stack_pointer;
    store->store.moment = (AviMoment) {
        avi_now(tracker->iommu),
        avi_find_flush_owner(tracker->guest, owner, &tracker->last_stack.slots)
    };
    store->history_length = tracker->state.history_length;
    store->function = owner->kind == AVI_TASK_OWNS ? 0 : owner->function;
    if (tracker->call_log && tracker->guest->kernel.is_absent) {
        avi_note_unchecked(tracker->checker, "when flushes were due in another "
                           "kernel than the one that booted");
    }
}

const AviTableStore *avi_current_store(AviTracker *tracker)
{
    const AviCpuStore *store = tracker->cpu_store;

    if (!tracker->has_stack) {
        if (!store->site || store->site != tracker->last_stack.site ||
            !continues_loop(tracker)) {
            read_stack(tracker);
        }
        tracker->has_stack = true;
        tracker->last_stack.address = store->address;
        tracker->store.store.run_time = avi_run_time(tracker->checker);
        tracker->store.call_log_length = tracker->state.call_log_length;
    }
    return &tracker->store;
}

/*
 * An unrolled loop clears the slots of a large page with many instructions.
 * They are all within one call, so they have the same owner.
 */
const AviFlushOwner *avi_current_owner(AviTracker *tracker)
{
    const AviCpuStore *store = tracker->cpu_store;

    if (!tracker->has_stack && store->stack_pointer &&
        store->stack_pointer == tracker->last_stack.stack_pointer &&
        continues_loop(tracker)) {
        tracker->last_stack.address = store->address;
    } else {
        avi_current_store(tracker);
    }
    return &tracker->last_stack.owner;
}
