/*
 * The sanitizer at its limits, and under the guest's own tracers
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "driver.h"

/* All that was reported as unchecked, to be freed */
static char *unchecked(Machine *machine)
{
    g_autofree void **texts = g_hash_table_get_keys_as_array(
        machine->checks->checker->unchecked, NULL);

    return g_strjoinv("; ", (char **)texts);
}

static void assert_all_checked(Machine *machine)
{
    g_autofree char *text = unchecked(machine);

    g_assert_cmpstr(text, ==, "");
}

/* Each of these goes beyond a limit, or else just up to it. */

static AviDmaLimits *limits_of(Guest *guest)
{
    return &guest->machine->checks->sanitizer->limits;
}

static void live_mappings(Guest *guest, bool beyond)
{
    limits_of(guest)->live_spans = 8;
    for (unsigned i = 0; i < 4u + beyond; i++) {
        map(guest, BUFFER + 64 * i, 64, TO_DEVICE);
    }
    dma(guest, BUFFER, 64 * (4 + beyond), false);
    unmap(guest, BUFFER, 64, TO_DEVICE);
}

/* A lost device's DMA is not held against another that shares its ID. */
static void lost_alias(Guest *guest, bool beyond)
{
    live_mappings(guest, beyond);
    put_name(guest, OTHER_BUS, "0000:00:00.4");
    CALL(guest, AVI_MAP_PHYSICAL, SLAB, .device = OTHER_BUS);
    dma(guest, BUFFER + 64, 64, false);
    pass_through(guest);
    dma(guest, BUFFER + 64, 64, false);
}

static void mappings_without_unmap(Guest *guest, bool beyond)
{
    limits_of(guest)->live_spans = 16;
    pass_through(guest);
    CALL(guest, AVI_NEEDS_UNMAP);
    for (unsigned i = 0; i < 4u + beyond; i++) {
        map(guest, BUFFER + 64 * i, 64, TO_DEVICE);
    }
    dma(guest, BUFFER, 64, false);
}

static void unmapped_mappings(Guest *guest, bool beyond)
{
    limits_of(guest)->unmapped_spans = 8;
    pass_through(guest);
    for (unsigned i = 0; i < 4u + beyond; i++) {
        map(guest, BUFFER + 64 * i, 64, TO_DEVICE);
        unmap(guest, BUFFER + 64 * i, 64, TO_DEVICE);
    }
    CALL(guest, AVI_UNBIND);
    dma(guest, beyond ? BUFFER : SLAB, 64, false);
}

static void list_entries(Guest *guest, bool beyond)
{
    limits_of(guest)->live_spans = beyond ? 2 : 4;
    put_list(guest);
    CALL(guest, AVI_MAP_LIST, LIST, 0, 3, TO_DEVICE, .result = 2);
    dma(guest, SLAB, 0x40, false);
}

static void pools(Guest *guest, bool beyond)
{
    limits_of(guest)->pools = 2;
    for (unsigned i = 0; i < 2u + beyond; i++) {
        CALL(guest, AVI_CREATE_POOL, .size = 64, .result = POOL + i);
    }
}

static void calls_at_once(Guest *guest, bool beyond)
{
    limits_of(guest)->calls = 2;
    for (unsigned i = 0; i < 2u + beyond; i++) {
        enter(guest, AVI_MAP_PAGE, (Arguments) { PAGE_OF(BUFFER), .size = 8 });
    }
    leave(guest, BUFFER);
    map(guest, BUFFER, 8, TO_DEVICE);
    dma(guest, BUFFER, 8, false);
}

/* The newest comes last in a search, and it alone lets the device write. */
static void pile_up(Guest *guest, uint64_t address, bool beyond)
{
    for (unsigned i = 0; i < 8; i++) {
        map(guest, address, 200, TO_DEVICE);
    }
    map(guest, address, 200, FROM_DEVICE);
    limits_of(guest)->steps = beyond ? 4 : 16;
    avi_renew_steps(guest->machine->checks->sanitizer);
}

static void steps_of_access(Guest *guest, bool beyond)
{
    pile_up(guest, BUFFER, beyond);
    dma(guest, BUFFER, 8, true);
}

static void steps_of_unmap(Guest *guest, bool beyond)
{
    pile_up(guest, BUFFER, beyond);
    unmap(guest, BUFFER, 200, FROM_DEVICE);
}

static void steps_of_unlink(Guest *guest, bool beyond)
{
    *virtual_word(guest->machine, HANDLE) = BUFFER;
    CALL(guest, AVI_LINK, BUFFER, 0, 200, TO_DEVICE, HANDLE);
    pile_up(guest, BUFFER, beyond);
    CALL(guest, AVI_UNLINK, 0, 0, 200, TO_DEVICE, HANDLE);
}

static void steps_of_free(Guest *guest, bool beyond)
{
    pile_up(guest, SLAB + 128 + 8, beyond);
    CALL(guest, AVI_FREE_OBJECT, SLAB_POINTER + 128);
}

static void endless_list_of_pages(Guest *guest, bool beyond)
{
    uint64_t link = PAGE_OF(SLAB) + 8;

    *virtual_word(guest->machine, BATCH) = link;
    *virtual_word(guest->machine, link) = beyond ? link : BATCH;
    map(guest, BUFFER, 16, TO_DEVICE);
    CALL(guest, AVI_FREE_LIST, BATCH);
}

static void unreadable_batch(Guest *guest, bool beyond)
{
    map(guest, BUFFER, 16, TO_DEVICE);
    CALL(guest, AVI_FREE_BATCH, beyond ? UNMAPPED : BATCH);
}

static void unreadable_objects(Guest *guest, bool beyond)
{
    map(guest, BUFFER, 16, TO_DEVICE);
    CALL(guest, AVI_FREE_OBJECTS, beyond ? UNMAPPED : BATCH, .size = 1);
}

static void unreadable_list(Guest *guest, bool beyond)
{
    put_list(guest);
    CALL(guest, AVI_MAP_LIST, beyond ? UNMAPPED : LIST, 0, 3, .result = 2);
    dma(guest, SLAB, 0x40, false);
}

static void unreadable_table(Guest *guest, bool beyond)
{
    put_list(guest);
    CALL(guest, AVI_MAP_TABLE, beyond ? UNMAPPED : TABLE);
    dma(guest, SLAB, 0x40, false);
}

static void unreadable_handle(Guest *guest, bool beyond)
{
    *virtual_word(guest->machine, HANDLE) = BUFFER;
    CALL(guest, AVI_ALLOCATE_COHERENT, .size = 8,
         .handle = beyond ? UNMAPPED : HANDLE, 1);
    CALL(guest, AVI_FREE_COHERENT, 1, .size = 8, .handle = BUFFER);
}

static void unreadable_stack(Guest *guest, bool beyond)
{
    AviRegisters *registers = &guest->machine->checks->registers;

    registers->ip = HOOK(AVI_FREE_OBJECT);
    registers->sp = beyond ? UNMAPPED : registers->sp;
    avi_code_reached(guest->machine->checks->guest);
}

static void unknown_page(Guest *guest, bool beyond)
{
    CALL(guest, AVI_MAP_PAGE, beyond ? 8 : PAGE_OF(BUFFER), 0, 8, TO_DEVICE,
         .result = BUFFER);
}

static void unknown_length(Guest *guest, bool beyond)
{
    map(guest, BUFFER, 16, TO_DEVICE);
    dma(guest, BUFFER, beyond ? 0 : 16, false);
}

static void translated_by_ats(Guest *guest, bool beyond)
{
    AviRequest request = {
        .address = BUFFER, .pasid = AVI_NO_PASID, .device = HOST_DEVICE,
        .kind = beyond ? AVI_REQUEST_TRANSLATED_DMA : AVI_REQUEST_DMA,
        .length = 8
    };

    map(guest, BUFFER, 16, TO_DEVICE);
    avi_translate(guest->machine->iommu, &request, &(AviPage) { 0 },
                  &(AviFault) { 0 });
}

static void unseen_boot(Guest *guest, bool beyond)
{
    CALL(guest, AVI_LEAVE);
    if (!beyond) {
        CALL(guest, AVI_BOOT);
    }
    map(guest, BUFFER, 16, TO_DEVICE);
}

/* Firmware, which runs at low addresses, is no other kernel. */
static void other_kernel(Guest *guest, bool beyond)
{
    CALL(guest, AVI_LEAVE);
    *virtual_word(guest->machine, MARK) = 0;
    guest->machine->checks->registers.ip = beyond ? AVI_BITS(63, 31) : PLAIN;
    avi_device_written(guest->machine->checks->sanitizer, HOST_DEVICE, 1);
}

static void restore(Guest *guest, bool beyond)
{
    g_autoptr(GBytes) model = avi_save(guest->machine->iommu);

    map(guest, BUFFER, 16, TO_DEVICE);
    if (beyond) {
        g_assert_null(avi_load(guest->machine->iommu,
                               g_bytes_get_data(model, NULL),
                               g_bytes_get_size(model)));
    } else {
        machine_move(guest->machine);
    }
    dma(guest, BUFFER, 16, false);
}

/* Overwrites the return address at @slot, as a tracer would after its hook. */
static void trace_return(Guest *guest, uint64_t hook, uint64_t slot)
{
    Machine *machine = guest->machine;
    AviRegisters traced = machine->checks->registers;

    /* The stack pointer among saved registers */
    *virtual_word(machine, BATCH + 0x10 + AVI_PUSHED_SP) = slot;
    machine->checks->registers.ip = hook;
    machine->checks->registers.arguments[1] = BATCH;
    machine->checks->registers.arguments[3] = slot;
    avi_code_reached(machine->checks->guest);
    machine->checks->registers = traced;
    *virtual_word(machine, slot) = TRAMPOLINE;
}

/* A traced function of the API jumps to another, which is traced too. */
static void unmap_traced(Guest *guest, uint64_t hook)
{
    AviRegisters *registers = &guest->machine->checks->registers;

    map(guest, BUFFER, 16, TO_DEVICE);
    enter(guest, AVI_UNMAP, (Arguments) { .size = 16, TO_DEVICE, BUFFER });
    for (int round = 0; round < 2; round++) {
        trace_return(guest, hook, registers->sp);
        registers->ip = HOOK(AVI_UNMAP_LIST);
        registers->arguments[1] = LIST;
        avi_code_reached(guest->machine->checks->guest);
    }
}

static void graph_tracer(Guest *guest, bool beyond)
{
    unmap_traced(guest, beyond ? PLAIN : GRAPH_HOOK);
}

static void kretprobe(Guest *guest, bool beyond)
{
    unmap_traced(guest, beyond ? PLAIN : KRETPROBE_HOOK);
}

typedef struct Limit {
    const char *name;
    void (*drive)(Guest *guest, bool beyond);
    const char *words;
} Limit;

#define LIMIT(drive, words) { "/dma/limits/" #drive, drive, words }

static const Limit all_limits[] = {
    LIMIT(live_mappings, "more mappings"),
    LIMIT(lost_alias, "more mappings"),
    LIMIT(mappings_without_unmap, "needed no unmap"),
    LIMIT(unmapped_mappings, "unmapped long before"),
    LIMIT(list_entries, "longer scatterlist"),
    LIMIT(pools, "more DMA pools"),
    LIMIT(calls_at_once, "more calls"),
    LIMIT(steps_of_access, "too many overlapping"),
    LIMIT(steps_of_unmap, "at one address"),
    LIMIT(steps_of_unlink, "at one address"),
    LIMIT(steps_of_free, "too many overlapping"),
    LIMIT(endless_list_of_pages, "read to its end"),
    LIMIT(unreadable_batch, "read to its end"),
    LIMIT(unreadable_objects, "read to its end"),
    LIMIT(unreadable_list, "could not be read"),
    LIMIT(unreadable_table, "could not be read"),
    LIMIT(unreadable_handle, "could not be read"),
    LIMIT(unreadable_stack, "stack could not be read"),
    LIMIT(unknown_page, "struct page"),
    LIMIT(unknown_length, "length"),
    LIMIT(translated_by_ats, "ATS"),
    LIMIT(unseen_boot, "boot"),
    LIMIT(other_kernel, "another kernel"),
    LIMIT(restore, "restore"),
    LIMIT(graph_tracer, "tracer"),
    LIMIT(kretprobe, "kretprobe"),
};

/* Beyond a limit, the sanitizer says so, and accuses nobody. */
static void test_limit(const void *opaque)
{
    const Limit *limit = opaque;

    for (int beyond = 0; beyond < 2; beyond++) {
        Guest guest = boot();
        g_autoptr(Machine) machine = guest.machine;
        g_autofree char *text = NULL;

        limit->drive(&guest, beyond);
        text = unchecked(machine);
        g_assert_cmpuint(machine->checks->findings, ==, 0);
        if (beyond ? !strstr(text, limit->words) : *text) {
            g_test_fail_printf("beyond: %d, unchecked: '%s'", beyond, text);
        }
    }
}

/* @opaque is the distance from one buffer to the next. */
static void test_many_mappings(const void *opaque)
{
    const uint64_t count = 140000, stride = GPOINTER_TO_SIZE(opaque);
    Guest guest = boot();
    g_autoptr(Machine) machine = guest.machine;

    pass_through(&guest);
    for (uint64_t i = 0; i < count; i++) {
        map(&guest, SLAB + 128 + stride * i, 64, TO_DEVICE);
    }
    dma(&guest, SLAB + 128, 64 + stride * (count - 1), false);
    CALL(&guest, AVI_FREE_OBJECT, SLAB_POINTER + (stride ? 0 : 256));
    g_assert_cmpuint(machine->checks->findings, ==, 0);

    dma(&guest, SLAB + 128 + stride * (count - 1), 65, false);
    for (uint64_t i = 0; i < count; i++) {
        unmap(&guest, SLAB + 128 + stride * i, 64, TO_DEVICE);
    }
    g_assert_cmpuint(machine->checks->findings, ==, 1);
    g_assert_cmpuint(machine->checks->sanitizer->live_spans, ==, 0);
    g_assert_cmpuint(machine->checks->sanitizer->unmapped_spans, <=, 1 << 16);
    assert_all_checked(machine);
}

static AviBacktrace unwind(Machine *machine)
{
    AviBacktrace backtrace;
    AviView view;

    g_assert_true(avi_open_view(machine->checks->guest, &view));
    avi_unwind(&view, &backtrace);
    return backtrace;
}

static void test_stack_goes_on_past_trampolines(void)
{
    Guest guest = boot();
    g_autoptr(Machine) machine = guest.machine;
    uint64_t sp = machine->checks->registers.sp;
    g_autofree char *text = NULL;

    machine->checks->registers.ip = PLAIN;
    put_callers(&guest, 3, FIRST + 0x10);
    trace_return(&guest, GRAPH_HOOK, sp + 8);
    trace_return(&guest, KRETPROBE_HOOK, sp + 24);
    g_assert_cmpuint(unwind(machine).depth, ==, 4);
    g_assert_cmphex(unwind(machine).frames[2].address, ==, CALLER - 1);
    assert_all_checked(machine);

    /* One whose hook was not seen ends the stack, and that is reported. */
    trace_return(&guest, PLAIN, sp + 40);
    g_assert_cmphex(unwind(machine).frames[3].address, ==, TRAMPOLINE);
    text = unchecked(machine);
    g_assert_nonnull(strstr(text, "tracer"));
}

/* A function that owns a flush may jump to another that is traced. */
static void test_trampoline_is_no_return(void)
{
    Guest guest = boot();
    g_autoptr(Machine) machine = guest.machine;
    uint64_t slot = machine->checks->registers.sp + 8;
    AviReturnSlots slots;
    AviFlushOwner owner;

    machine->checks->registers.ip = OWNING;
    put_callers(&guest, 2, FIRST + 0x10);
    avi_find_flush_owner(machine->checks->guest, &owner, &slots);
    trace_return(&guest, GRAPH_HOOK, slot);
    g_assert_false(avi_has_returned(machine->checks->guest, owner.slot));
    g_assert_true(avi_is_within(machine->checks->guest, owner.slot));

    /* A call from elsewhere leaves the same trampoline in the same slot. */
    avi_find_flush_owner(machine->checks->guest, &owner, &slots);
    *virtual_word(machine, slot) = CALLER + 8;
    trace_return(&guest, GRAPH_HOOK, slot);
    g_assert_true(avi_has_returned(machine->checks->guest, owner.slot));
    g_assert_false(avi_has_same_callers(machine->checks->guest, &slots));
}

static void count_loss(void *count)
{
    ++*(unsigned *)count;
}

static void test_room_for_return_addresses(void)
{
    Guest guest = boot();
    g_autoptr(Machine) machine = guest.machine;
    uint64_t sp = machine->checks->registers.sp;
    unsigned losses = 0;

    machine->checks->guest->real_returns_room = 2;
    machine->checks->guest->lost_return = count_loss;
    machine->checks->guest->lost_return_opaque = &losses;
    machine->checks->registers.ip = PLAIN;
    put_callers(&guest, 2, FIRST + 0x10);
    trace_return(&guest, GRAPH_HOOK, sp + 8);

    /* Its copy outlasts many calls that return, but not many that stay. */
    for (unsigned stay = 0; stay < 2; stay++) {
        for (uint64_t slot = sp - 8; slot > sp - 0x200; slot -= 8) {
            *virtual_word(machine, slot) = CALLER;
            trace_return(&guest, GRAPH_HOOK, slot);
            *virtual_word(machine, slot) = stay ? TRAMPOLINE : 0;
        }
        g_assert_cmpuint(unwind(machine).depth, ==, stay ? 2 : 3);
        g_assert_cmpuint(losses, ==, stay);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(all_limits); i++) {
        g_test_add_data_func(all_limits[i].name, &all_limits[i], test_limit);
    }
    g_test_add_data_func("/dma/many/buffers", GSIZE_TO_POINTER(64),
                         test_many_mappings);
    g_test_add_data_func("/dma/many/of-one-buffer", NULL, test_many_mappings);
    g_test_add_func("/dma/trampolines", test_stack_goes_on_past_trampolines);
    g_test_add_func("/dma/trampoline-is-no-return",
                    test_trampoline_is_no_return);
    g_test_add_func("/dma/room-for-returns", test_room_for_return_addresses);
    return g_test_run();
}
