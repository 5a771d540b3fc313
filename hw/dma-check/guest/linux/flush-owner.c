/*
 * Finding the call on a stack that must flush a store, and whether it is over
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "linux.h"

/* @frame must not be the outermost, since the next has its return address. */
static AviReturnSlot return_slot_of(AviView *view, const AviFrame *frame)
{
    AviReturnSlot slot = { .value = frame[1].address + 1 };

    if (frame->return_slot && !(frame->return_slot % 8)) {
        avi_to_physical(view, frame->return_slot, &slot.address);
    }
    return slot;
}

static AviFlushOwner owner_at(AviView *view, const AviFrame *frame,
                              AviOwnerKind kind)
{
    AviFlushOwner owner = {
        kind, return_slot_of(view, frame), frame->address, frame->code->function
    };

    return frame[1].code && owner.slot.address ?
           owner : (AviFlushOwner) { AVI_UNKNOWN_OWNER };
}

static bool comes_from_user_space(AviView *view, const AviBacktrace *backtrace)
{
    uint64_t ip, sp;

    return backtrace->depth > 1 && backtrace->own_depth == backtrace->depth &&
           backtrace->frames[backtrace->depth - 2].code &&
           avi_find_user_registers(view, backtrace, &ip, &sp);
}

/*
 * The innermost function with a role decides. The search ends at an interrupt,
 * since the code that was interrupted need not flush the handler's stores. A
 * frame that is not understood may be a function that defers its flushes, so
 * beyond one only the task can be the owner.
 */
static AviFlushOwner find_owner(AviView *view, const AviBacktrace *backtrace)
{
    const AviFrame *last = &backtrace->frames[backtrace->own_depth - 1];
    /* Otherwise a flush that the DMA API queued would look like a task's. */
    bool knows_tasks = view->guest->description->queuing->len;
    bool is_understood = true;

    for (const AviFrame *frame = backtrace->frames; frame < last; frame++) {
        AviCodeRole role = frame->code ? frame->code->role : AVI_CODE_NAMELESS;

        if (role == AVI_CODE_DEFERS) {
            return (AviFlushOwner) { AVI_NO_OWNER };
        }
        if (role == AVI_CODE_QUEUES) {
            return owner_at(view, frame, AVI_DMA_API_OWNS);
        }
        if (role == AVI_CODE_OWNS_FLUSH && is_understood) {
            return owner_at(view, frame, AVI_FUNCTION_OWNS);
        }
        if (role == AVI_CODE_RUNS_TASK && knows_tasks) {
            return owner_at(view, frame, AVI_TASK_OWNS);
        }
        is_understood &= role != AVI_CODE_NAMELESS && frame->return_slot;
    }
    if (knows_tasks && comes_from_user_space(view, backtrace)) {
        return owner_at(view, last - 1, AVI_TASK_OWNS);
    }
    is_understood &= last->code && backtrace->own_depth < AVI_MAX_FRAMES;
    return (AviFlushOwner) { is_understood ? AVI_NO_OWNER : AVI_UNKNOWN_OWNER };
}

static bool unwind(AviGuest *guest, AviView *view, AviBacktrace *backtrace)
{
    backtrace->own_depth = 0;
    if (avi_open_view(guest, view)) {
        avi_unwind(view, backtrace);
    }
    return backtrace->own_depth;
}

AviCaller avi_find_flush_owner(AviGuest *guest, AviFlushOwner *owner,
                               AviReturnSlots *slots)
{
    AviCaller caller = {
        .cpu = guest->tracer->host->cpu(guest->iommu->opaque)
    };
    AVI_UNINITIALIZED AviBacktrace backtrace;
    AviView view;

    *owner = (AviFlushOwner) { AVI_NO_OWNER };
    if (unwind(guest, &view, &backtrace)) {
        caller.stack = avi_record_stack(guest, &backtrace);
        *owner = avi_knows_kernel(guest) ? find_owner(&view, &backtrace) :
                                           *owner;
    }

    slots->are_known = true;
    slots->count = 0;
    for (unsigned i = 0; i + 1 < backtrace.own_depth; i++) {
        AviReturnSlot slot = return_slot_of(&view, &backtrace.frames[i]);

        /* A known function has no slot only where it switches stacks. */
        slots->are_known &= slot.address || backtrace.frames[i].code;
        if (slot.address) {
            slots->all[slots->count++] = slot;
        }
    }
    return caller;
}

AviReturnSlot avi_find_dma_api_call(AviGuest *guest)
{
    AviReturnSlot outermost = { 0 };
    AviBacktrace backtrace;
    AviView view;

    unwind(guest, &view, &backtrace);
    for (unsigned i = 0; i + 1 < backtrace.own_depth; i++) {
        const AviFrame *frame = &backtrace.frames[i];

        if (frame->code && frame->code->role == AVI_CODE_QUEUES) {
            outermost = owner_at(&view, frame, AVI_DMA_API_OWNS).slot;
        } else if (outermost.address) {
            break;
        }
    }
    return outermost;
}

bool avi_is_within(AviGuest *guest, AviReturnSlot slot)
{
    AviBacktrace backtrace;
    AviView view;

    unwind(guest, &view, &backtrace);
    for (unsigned i = 0; i + 1 < backtrace.own_depth; i++) {
        AviReturnSlot own = return_slot_of(&view, &backtrace.frames[i]);

        if (own.address == slot.address) {
            return own.value == slot.value;
        }
    }
    return false;
}

bool avi_has_returned(AviGuest *guest, AviReturnSlot slot)
{
    uint64_t now;

    return slot.address &&
           guest->iommu->host->read(guest->iommu->opaque, slot.address, &now,
                                    1) &&
           now != slot.value &&
           avi_restore_physical_return(guest, slot.address, &now) &&
           now != slot.value;
}

bool avi_has_same_callers(AviGuest *guest, const AviReturnSlots *slots)
{
    for (unsigned i = 0; i < slots->count; i++) {
        if (avi_has_returned(guest, slots->all[i])) {
            return false;
        }
    }
    return slots->are_known;
}
