/*
 * From the code that a CPU reaches to the calls of the DMA API and allocators
 *
 * A call has returned when a CPU comes to its return address with the stack
 * pointer that it left.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "sanitizer.h"

/* The most stack that a BPF trampoline takes before it calls its function */
#define MAX_TRAMPOLINE_FRAME    1024

/*
 * A child device may have been given the name of its PCI function. The function
 * is the device for which the driver maps, or until then the one that was bound
 * first.
 */
static bool find_device(AviSanitizer *sanitizer, AviApiCall *call,
                        AviView *view)
{
    const AviGuest *guest = sanitizer->guest;
    uint64_t address = call->arguments[AVI_ARGUMENT_DEVICE];
    AviDmaDevice **slot, *device;

    if (!avi_read_pci_id(view, address, &call->device)) {
        return false;
    }
    slot = &sanitizer->devices[call->device];
    if (!*slot || !(*slot)->has_driver) {
        uint16_t requester = guest->host->requester_of(guest->opaque,
                                                       call->device);

        *slot = *slot ?: g_new0(AviDmaDevice, 1);
        (*slot)->id = call->device;
        (*slot)->requester = requester;
    }
    device = *slot;
    if (call->action != AVI_UNBIND &&
        !(call->action == AVI_BIND ? device->has_driver : device->has_mapped)) {
        device->address = address;
    }
    return true;
}

/* The call under way that will return with the stack pointer at @sp, or NULL */
static AviApiCall *call_at(AviSanitizer *sanitizer, uint64_t sp)
{
    return g_hash_table_lookup(sanitizer->calls, GSIZE_TO_POINTER(sp));
}

/*
 * A BPF program that traces a function's exit has a trampoline call the body of
 * that function. If the body jumps to another, that returns to the trampoline.
 */
static bool is_under_bpf(AviSanitizer *sanitizer, const AviApiCall *call,
                         AviView *view)
{
    if (avi_code_at(view, call->return_address - 1)) {
        return false;
    }
    for (unsigned at = 8; at <= MAX_TRAMPOLINE_FRAME; at += 8) {
        const AviApiCall *outer = call_at(sanitizer, view->registers.sp + at);

        if (outer) {
            return outer->device == call->device &&
                   outer->action == call->action;
        }
    }
    return false;
}

/* Whether one function of the API is only doing the work of another */
static bool is_inner(AviSanitizer *sanitizer, const AviApiCall *call,
                     AviView *view, bool knows_caller)
{
    const GArray *functions = sanitizer->guest->description->api_functions;
    const AviApiCall *outer = call_at(sanitizer, view->registers.sp);
    uint64_t from = call->return_address - 1 -
                    sanitizer->guest->kernel.kaslr_offset;

    /* The outer one has jumped to it. */
    if (outer && outer->function != call->function &&
        (outer->return_address == call->return_address || !knows_caller)) {
        return true;
    }
    for (unsigned i = 0; i < functions->len; i++) {
        const AviApiFunction *function = &g_array_index(functions,
                                                        AviApiFunction, i);

        if (function->start <= from && from < function->end) {
            return function->action < AVI_CREATE_POOL;
        }
    }
    return is_under_bpf(sanitizer, call, view);
}

/* Stops following the guest until it boots again. */
static void give_up(AviSanitizer *sanitizer, const char *what)
{
    avi_note_unchecked(sanitizer->checker, what);
    avi_forget_all_dma(sanitizer);
    sanitizer->state.has_given_up = true;
}

static void await_return(AviSanitizer *sanitizer, const AviApiCall *call,
                         uint64_t sp)
{
    /* Any of those may be a map, whose DMA we would take for a bad one. */
    if (g_hash_table_size(sanitizer->calls) >= sanitizer->limits.calls) {
        give_up(sanitizer, "all DMA, after more calls of the DMA API at once "
                "than the sanitizer has room for");
        return;
    }
    avi_watch_return(sanitizer->guest, call->return_address);
    g_hash_table_insert(sanitizer->calls, GSIZE_TO_POINTER(sp),
                        g_memdup2(call, sizeof(*call)));
}

static void enter(AviSanitizer *sanitizer, const AviApiFunction *function,
                  AviView *view)
{
    AviRegisters *registers = &view->registers;
    AviApiCall call = { function->start, function->action };
    bool knows_caller;

    if (!avi_peek(view, registers->sp, 8, &call.return_address)) {
        give_up(sanitizer,
                "all DMA, after a call whose stack could not be read");
        return;
    }
    /* A traced function that jumps here leaves us its trampoline. */
    knows_caller = avi_restore_return(view, registers->sp,
                                      &call.return_address);
    if (!knows_caller) {
        avi_report_lost_return(sanitizer->guest);
    }
    for (unsigned i = 0; i < AVI_ARGUMENT_COUNT; i++) {
        if (function->positions[i]) {
            call.arguments[i] =
                registers->arguments[function->positions[i] - 1];
        }
    }
    registers->ip = call.return_address;
    registers->sp += 8;
    registers->follows_call = true;

    if (call.action >= AVI_FREE_OBJECT) {
        if (!sanitizer->state.is_paused) {
            avi_check_free(sanitizer, &call, view);
        }
        return;
    }
    sanitizer->state.is_paused = false;
    if (function->positions[AVI_ARGUMENT_DEVICE] &&
        (!find_device(sanitizer, &call, view) ||
         is_inner(sanitizer, &call, view, knows_caller))) {
        return;
    }
    if (avi_call_begins(sanitizer, &call, view)) {
        await_return(sanitizer, &call, registers->sp);
    }
}

static void at_call(void *opaque, const void *data, AviView *view)
{
    const AviApiFunction *function = data;
    AviSanitizer *sanitizer = opaque;

    if (sanitizer->state.has_seen_boot || function->action == AVI_BOOT) {
        enter(sanitizer, function, view);
        avi_renew_steps(sanitizer);
    } else if (function->action < AVI_UNMAP && !sanitizer->state.has_given_up) {
        give_up(sanitizer, "the DMA API of a kernel whose boot the sanitizer "
                "did not see");
    }
}

static void at_return(void *opaque, const void *data, AviView *view)
{
    AviSanitizer *sanitizer = opaque;
    AviApiCall *call = call_at(sanitizer, view->registers.sp);

    if (call && call->return_address == view->registers.ip) {
        g_hash_table_steal(sanitizer->calls,
                           GSIZE_TO_POINTER(view->registers.sp));
        view->registers.follows_call = true;
        avi_call_ends(sanitizer, call, view);
        avi_renew_steps(sanitizer);
        g_free(call);
    }
}

static void at_packet_free(void *opaque, const void *data, AviView *view)
{
    AviSanitizer *sanitizer = opaque;

    sanitizer->state.packet_freed_at = sanitizer->state.epoch;
}

void avi_hook_dma_api(AviSanitizer *sanitizer)
{
    AviGuest *guest = sanitizer->guest;
    const GArray *functions = guest->description->api_functions;
    const GArray *frees = guest->description->packet_frees;

    avi_hook_returns(guest, at_return, sanitizer);
    for (unsigned i = 0; i < functions->len; i++) {
        const AviApiFunction *function = &g_array_index(functions,
                                                        AviApiFunction, i);

        avi_hook_function(guest, function->start, at_call, sanitizer, function);
    }
    for (unsigned i = 0; i < frees->len; i++) {
        avi_hook_function(guest, g_array_index(frees, AviCodeRange, i).start,
                          at_packet_free, sanitizer, NULL);
    }
}
