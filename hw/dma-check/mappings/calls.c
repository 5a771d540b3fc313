/*
 * From the code that a CPU reaches to the calls of the IOMMU core
 *
 * Maps and unmaps are hooked where the core exports them. The core inlines its
 * own attach functions, so those are hooked at the driver's operations.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "mappings.h"

#define MAX_CALLS   1024
/* How much stack a hooked function may use before it calls another */
#define MAX_FRAME   2048

/*
 * Whether @call only does a part of another, whose arguments are what counts.
 * An interrupt may run on the stack of a map or an unmap, and make calls of its
 * own. Those are for other IOVAs.
 */
static bool is_inner(AviMappings *mappings, const AviCoreCall *call,
                     const AviView *view)
{
    bool has_iova = avi_maps(call->action) || avi_unmaps(call->action);
    uint64_t iova = view->registers.arguments[AVI_CORE_IOVA];

    AVI_FOREACH_ITEM(AviCoreCall, outer, mappings->calls) {
        if (outer->domain == call->domain &&
            (!has_iova || iova - outer->first < outer->size) &&
            outer->sp - call->sp < MAX_FRAME &&
            (outer->sp != call->sp || outer->function != call->function) &&
            !avi_has_returned(mappings->guest, outer->slot)) {
            return true;
        }
    }
    return false;
}

/* Returns false for a device that is not behind this IOMMU. */
static bool find_device(AviMappings *mappings, AviCoreCall *call, AviView *view,
                        uint64_t address)
{
    const AviGuest *guest = mappings->guest;

    if (!avi_read_pci_id(view, address, &call->device) ||
        !guest->iommu->host->serves(guest->iommu->opaque, call->device)) {
        return false;
    }
    call->alias = guest->host->requester_of(guest->opaque, call->device);
    return true;
}

/* Returns whether its return matters. */
static bool begin(AviMappings *mappings, AviCoreCall *call, AviView *view)
{
    const uint64_t *arguments = view->registers.arguments;

    if (avi_maps(call->action)) {
        return avi_map_begins(mappings, call, view);
    }
    if (avi_unmaps(call->action)) {
        return avi_unmap_begins(mappings, call, view);
    }
    if (avi_moves_device(call->action)) {
        bool has_domain = call->action != AVI_CORE_RELEASE;

        if (!find_device(mappings, call, view, arguments[has_domain])) {
            return false;
        }
        avi_detach(mappings, call->device, view);
    } else if (avi_names_pasid(call->action)) {
        call->pasid = arguments[2];
        return find_device(mappings, call, view, arguments[1]);
    } else if (call->action == AVI_CORE_TRACK_DIRTY) {
        AviDomain *domain = avi_add_domain(mappings, view, call->domain);

        call->enables = (uint8_t)arguments[1];
        if (domain) {
            domain->tracks_dirty &= call->enables;
        }
    } else if (call->action == AVI_CORE_ACTIVATE_IRQ) {
        return avi_peek(view, arguments[1] +
                        view->guest->description->irq_number, 4, &call->first);
    } else if (call->action == AVI_CORE_FREE_IRQS) {
        call->first = (uint32_t)arguments[1];
        call->size = (uint32_t)arguments[2];
    } else {
        /* Now, since another domain may have its address before it returns. */
        avi_domain_free_begins(mappings, call);
        avi_forget_domain(mappings, call->domain);
    }
    return true;
}

static void end(AviMappings *mappings, const AviCoreCall *call, AviView *view)
{
    bool has_succeeded = !(int32_t)view->registers.result;

    if (avi_maps(call->action)) {
        avi_map_ends(mappings, call, view);
    } else if (avi_unmaps(call->action)) {
        avi_unmap_ends(mappings, call, view);
    } else if (call->action == AVI_CORE_ATTACH && has_succeeded) {
        avi_check_attach(mappings, call, view);
    } else if (call->action == AVI_CORE_DETACH_PASID ||
               (call->action == AVI_CORE_ATTACH_PASID && has_succeeded)) {
        avi_check_pasid(mappings, call, view);
    } else if (call->action == AVI_CORE_TRACK_DIRTY && has_succeeded) {
        AviDomain *domain = avi_find_domain(mappings, call->domain);

        if (domain) {
            domain->tracks_dirty = call->enables;
        }
    } else if (call->action == AVI_CORE_FREE) {
        avi_domain_free_ends(mappings, call, view);
    } else if (call->action == AVI_CORE_FREE_IRQS) {
        avi_check_freed_interrupts(mappings, call, view);
    }
    avi_check_devices(mappings, call, view);
}

static void give_up(AviMappings *mappings, const char *what)
{
    avi_note_unchecked(mappings->checker, what);
    avi_forget_mappings(mappings);
}

/* Removes the call that returns with the stack pointer at @sp, if any does. */
static bool take_call(AviMappings *mappings, uint64_t sp, uint64_t ip,
                      AviCoreCall *taken)
{
    GArray *calls = mappings->calls;

    AVI_FOREACH_ITEM(AviCoreCall, call, calls) {
        if (call->sp == sp && call->slot.value == ip) {
            *taken = *call;
            g_array_remove_index_fast(calls, call - (AviCoreCall *)calls->data);
            return true;
        }
    }
    return false;
}

static void enter(AviMappings *mappings, AviCoreAction action, AviView *view)
{
    AviRegisters *registers = &view->registers;
    AviCoreCall call = {
        ++mappings->state.call_count, action, registers->ip, registers->sp + 8,
        .domain = action == AVI_CORE_RELEASE ? 0 : registers->arguments[0]
    };
    bool knows_caller =
        avi_to_physical(view, registers->sp, &call.slot.address) &&
        avi_peek(view, registers->sp, 8, &call.slot.value) &&
        avi_restore_return(view, registers->sp, &call.slot.value);

    if (is_inner(mappings, &call, view)) {
        return;
    }
    if (!knows_caller) {
        give_up(mappings, "all mappings, after a call of the IOMMU core whose "
                "return address could not be found");
        return;
    }
    if (mappings->calls->len >= MAX_CALLS) {
        give_up(mappings, "all mappings, after more than 1,024 calls of the "
                "IOMMU core at once");
        return;
    }
    /* The function has no frame as yet, so stacks start at its caller. */
    registers->ip = call.slot.value;
    registers->sp = call.sp;
    registers->follows_call = true;
    if (begin(mappings, &call, view) && mappings->state.has_seen_boot) {
        avi_watch_return(mappings->guest, call.slot.value);
        g_array_append_val(mappings->calls, call);
    }
}

static void at_call(void *opaque, const void *data, AviView *view)
{
    const AviCoreFunction *function = data;
    AviMappings *mappings = opaque;

    if (function->action == AVI_CORE_BOOT) {
        avi_forget_mappings(mappings);
        avi_find_vmemmap(view);
        mappings->state.boot_registers = view->registers;
        mappings->state.has_seen_boot = true;
    } else if (function->action == AVI_CORE_KEXEC) {
        avi_forget_mappings(mappings);
        avi_kexec_begins(mappings, view);
    } else if (function->action == AVI_CORE_PROBE) {
        avi_check_kexec(mappings, view, view->registers.arguments[0]);
    } else if (mappings->state.has_seen_boot) {
        enter(mappings, function->action, view);
    } else if (mappings->state.is_restored_empty) {
        avi_note_unchecked(mappings->checker, "mappings after a restore that "
                           "lost the checker's state");
    }
}

static void at_return(void *opaque, const void *data, AviView *view)
{
    AviCoreCall call;

    if (take_call(opaque, view->registers.sp, view->registers.ip, &call)) {
        view->registers.follows_call = true;
        end(opaque, &call, view);
    }
}

void avi_hook_core_calls(AviMappings *mappings)
{
    AviGuest *guest = mappings->guest;

    avi_hook_returns(guest, at_return, mappings);
    AVI_FOREACH_ITEM(AviCoreFunction, function,
                     guest->description->core_functions) {
        avi_hook_function(guest, function->start, at_call, mappings, function);
    }
}
