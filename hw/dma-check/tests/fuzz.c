/*
 * libFuzzer plays the guest and its devices
 *
 * It starts from working tables, so that a few flipped bits reach deep. Beyond
 * the sanitizers, it checks that with empty caches a request gets just what
 * avi_explain() says, that the checker then has nothing in doubt, and that
 * saved state loads.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include <string.h>
#include "hw/amd-iommu-shared/core/device/sidecore.h"
#include "program.h"

typedef struct Input {
    const uint8_t *next;
    size_t left;
} Input;

static uint64_t take(Input *in, size_t bytes)
{
    uint64_t value = 0;

    bytes = MIN(bytes, in->left);
    memcpy(&value, in->next, bytes);
    in->next += bytes;
    in->left -= bytes;
    return value;
}

static uint64_t below(Input *in, unsigned limit)
{
    return take(in, 1) % limit;
}

/* Mostly a value that means something */
static uint64_t take_value(Input *in)
{
    switch (below(in, 8)) {
    case 0:
        return take(in, 8);
    case 1:
        return AVI_INTERRUPT_FIRST;
    case 2:
        return AVI_HT_FIRST;
    case 3:
        return PAGE(below(in, RAM_PAGES));
    case 4:
        return AVI_BIT(below(in, 64));
    case 5:
        return take(in, 1);
    default:
        return 0;
    }
}

static uint32_t take_pasid(Input *in)
{
    uint32_t choices[] = { AVI_NO_PASID, AVI_NO_PASID, 0, 1, 1, 2, 0xfffff };

    return choices[below(in, G_N_ELEMENTS(choices))];
}

static uint16_t take_device(Input *in)
{
    unsigned choice = below(in, 8);

    return choice < 7 ? choice % 4 : take(in, 2);
}

static AviRequest take_request(Input *in)
{
    unsigned flags = take(in, 1);
    AviRequest request = {
        .kind = (flags >> 4) % 3, .write = flags & 1, .privileged = flags & 2,
        .execute = flags & 4,
    };

    request.device = take_device(in);
    request.pasid = take_pasid(in);
    request.address = take_value(in);
    return request;
}

static void edit_memory(Machine *machine, Input *in)
{
    uint64_t address = PAGE(1 + below(in, 14));
    unsigned how = below(in, 16);
    uint64_t words[2];

    address += 8 * (address == DEVICE_TABLE ? below(in, 16) : below(in, 4) / 3);
    memcpy(words, word_at(machine, address), sizeof(words));
    words[0] ^= below(in, 4) ? AVI_BIT(below(in, 64)) : take_value(in);
    if (how == 0) {
        /* As a device would, unseen */
        *word_at(machine, address) = words[0];
    } else if (how < 5) {
        machine_store_bytes(machine, address + below(in, 8), words, 1 << how);
    } else {
        machine_store(machine, address, words[0]);
    }
}

static void access_register(Machine *machine, Input *in)
{
    static const uint64_t blocks[] = {
        0, 0x40, AVI_REG_GA_BASE, 0x170, 0x2000, AVI_REG_GA_HEAD,
        AVI_REG_PC_CONFIG, AVI_REG_PC_FIRST, 0x7ff00
    };
    uint64_t offset = blocks[below(in, G_N_ELEMENTS(blocks))];
    unsigned size = 1 << below(in, 4);
    uint64_t value;

    offset += below(in, 64) & -size;
    avi_read_register(machine->iommu, offset, size, &value);
    value ^= take_value(in);
    avi_record_register(machine->tracer, offset, size, value, true);
    machine_write_register(machine, offset, size, value);
}

/* Each register must come to be shown as it is, whatever was written. */
static void write_to_polled_page(Machine *machine, Input *in)
{
    uint64_t words[AVI_POLLED_WORDS], value;
    AviPolledPage page = { words };

    avi_renew_page(machine->iommu, &page);
    for (unsigned writes = below(in, 4); writes; writes--) {
        unsigned index = below(in, AVI_POLLED_WORDS);

        words[index] ^= take_value(in);
    }
    avi_take_writes(machine->iommu, &page);
    machine_run_commands(machine);
    avi_show_registers(machine->iommu, &page);

    g_assert(!avi_page_was_written(&page));
    for (unsigned i = 0; i < AVI_POLLED_WORDS; i++) {
        avi_read_register(machine->iommu, AVI_POLLED_PAGE + 8 * i, 8, &value);
        g_assert(GUINT64_FROM_LE(words[i]) == value);
    }
}

static void send_command(Machine *machine, Input *in)
{
    AviOpcode opcode = below(in, 10);
    uint64_t word0 = avi_put(AVI_CMD0_OPCODE, opcode);
    uint64_t word1 = take_value(in);

    if (opcode == AVI_INVALIDATE_IOMMU_PAGES) {
        word0 |= avi_put(AVI_PAGES0_DOMAIN, below(in, 4));
        word1 |= below(in, 2) ? AVI_BITS(62, 12) : 0;
    }
    if (opcode != AVI_INVALIDATE_IOMMU_ALL) {
        word0 |= below(in, 4);
    }
    word0 ^= take_value(in);
    machine_command(machine, word0, word1 | (below(in, 2) ? below(in, 32) : 0));
}

static void translate(Machine *machine, Input *in)
{
    AviRequest request = take_request(in);
    /* Enough to fill a log */
    unsigned times = below(in, 32) ? 1 : 300;
    AviFault fault;
    AviPage page;

    while (times--) {
        switch (avi_translate(machine->iommu, &request, &page, &fault)) {
        case AVI_GRANTED:
            g_assert(page.shift >= AVI_PAGE_SHIFT && page.shift < 64);
            g_assert(request.kind == AVI_REQUEST_TRANSLATION ||
                     (page.rights & (request.write ? AVI_WRITE : AVI_READ)));
            break;
        case AVI_FAULTED:
            avi_report_fault(machine->iommu, &fault);
            break;
        case AVI_IS_INTERRUPT:
            break;
        }
    }
}

static void send_interrupt(Machine *machine, Input *in)
{
    uint16_t device = take_device(in);
    uint32_t data = below(in, 2) ? below(in, 2) : take(in, 2);
    uint64_t address = AVI_INTERRUPT_FIRST | below(in, 8);
    /* Enough to fill a log */
    unsigned times = below(in, 32) ? 1 : 600;
    AviInterrupt interrupt;
    AviFault fault;

    while (times--) {
        AviRemap result = avi_remap_interrupt(machine->iommu, device, address,
                                              data, &interrupt, &fault);

        if (result == AVI_REMAP_FAULTED) {
            avi_report_fault(machine->iommu, &fault);
        } else if (result == AVI_REMAP_TO_GUEST) {
            avi_post_interrupt(machine->iommu, device, &interrupt);
        }
    }
}

static void give_interrupt_to_guest(Machine *machine, Input *in)
{
    uint64_t control;

    avi_read_register(machine->iommu, AVI_REG_CONTROL, 8, &control);
    machine_write_register(machine, AVI_REG_GA_BASE, 8, DATA + PAGE(1));
    machine_write_register(machine, AVI_REG_CONTROL, 8,
                           control | AVI_CONTROL_GA_EN | AVI_CONTROL_GA_LOG_EN |
                           AVI_CONTROL_GA_INT_EN |
                           avi_put(AVI_CONTROL_GAM_EN, 1));
    machine_store(machine, INTERRUPTS + 8, take_value(in));
    machine_store(machine, INTERRUPTS, AVI_IRTE0_REMAP_EN |
                                       AVI_IRTE0_GUEST_MODE | take(in, 1));
    send_interrupt(machine, in);
}

static void request_page(Machine *machine, Input *in)
{
    AviRequest like = take_request(in);
    AviPageRequest request = {
        like.address, like.pasid, like.device, take(in, 2), true, !like.write,
        like.write, like.privileged, like.execute
    };

    avi_request_page(machine->iommu, &request);
}

static void send_marker(Machine *machine, Input *in)
{
    uint64_t word0 = below(in, AVI_MARK_COUNT + 1);
    uint64_t first = take_value(in);

    word0 |= avi_put(AVI_MARKER0_ID, take_device(in));
    if (!below(in, 4)) {
        word0 |= avi_put(AVI_MARKER0_MORE, take(in, 1));
        *word_at(machine, MARKER + AVI_MARKER_TEXT) = take_value(in);
    }
    if (below(in, 2)) {
        word0 |= AVI_MARKER0_GUEST | avi_put(AVI_MARKER0_PASID, below(in, 2));
    }
    machine->checks->registers = (AviRegisters) {
        .ip = take(in, 1), .cr3 = GUEST_TABLE(4), .levels = 4 + below(in, 2)
    };
    machine->checks->registers.bp = take_value(in);
    machine_mark(machine, word0, first, first | take_value(in));
}

/* Now and then with a wrong digit */
static void describe_program(Machine *machine, Input *in)
{
    g_autofree char *text = program_description(below(in, 3));
    g_autofree char *problem = NULL;
    AviDescription *description;

    if (!below(in, 4)) {
        text[take(in, 2) % strlen(text)] = "0138f;"[below(in, 6)];
    }
    description = avi_parse_description(text, strlen(text), &problem);
    g_assert(!description != !problem);
    if (description) {
        AviGuest *guest = machine->checks->guest;

        g_clear_pointer(&guest->description, avi_free_description);
        g_hash_table_remove_all(guest->codes);
        guest->description = description;
    }
}

static uint64_t take_guest_word(Input *in)
{
    static const uint64_t starts[] = { PLAIN, PLAIN, IN_MODULE, STACK, MODULE };
    uint64_t start = starts[below(in, G_N_ELEMENTS(starts))];

    return below(in, 8) ? start + take(in, 1) * (start == STACK ? 1 : 10) :
                          take_value(in);
}

static void look_at_guest(Machine *machine, Input *in)
{
    static const uint64_t targets[] = { STACK, STACK, STACK, MODULE, 0x3000 };
    AviGuest *guest = machine->checks->guest;
    AviReturnSlots slots;
    AviFlushOwner owner;
    uint64_t where;

    if (machine->checks->registers.sp != STACK) {
        program_load(machine);
        describe_program(machine, in);
    }
    for (unsigned edits = below(in, 8); edits; edits--) {
        uint64_t *words = virtual_word(machine, targets[below(in, 5)]);

        words += below(in, 16);
        *words = take_guest_word(in);
    }
    machine->checks->registers.ip = take_guest_word(in);
    machine->checks->registers.bp = take_guest_word(in);
    avi_find_flush_owner(guest, &owner, &slots);
    g_assert(!avi_has_returned(guest, owner.slot));
    where = avi_find_refcount(guest, take_value(in));
    g_assert(!avi_refcount_is_zero(guest, where));
}

static void inject(Machine *machine, Input *in)
{
    AviInjectionPlan plan = { .injection = 1 + below(in, 4), .delay_ns = 100 };

    plan.opcode = plan.injection == AVI_INJECT_DROP ||
                  plan.injection == AVI_INJECT_DELAY ?
                  AVI_INVALIDATE_DEVTAB_ENTRY + below(in, 3) :
                  AVI_INVALIDATE_IOMMU_PAGES;
    plan.spared = below(in, 2);
    plan.repeats = below(in, 2);
    avi_inject(machine->iommu, plan);
}

static void let_time_pass(Machine *machine, Input *in)
{
    static const uint64_t answer_times[] = { 0, 0, 1000, 5000000, AVI_NEVER };

    machine->checks->ats_is_off = !below(in, 8);
    machine->answer_time = answer_times[below(in, G_N_ELEMENTS(answer_times))];
    machine_wait(machine, AVI_BIT(below(in, 32)));
    if (below(in, 2)) {
        avi_check_now(machine->checks->checker, below(in, 3));
    }
}

static void move_buffer(Machine *machine, Input *in)
{
    AviRequest request = take_request(in);
    const void *pointer = &machine->ram[below(in, 2)];

    request.kind = AVI_REQUEST_DMA;
    if (below(in, 3)) {
        avi_hold_buffer(machine->iommu, &request, PAGE(1 + below(in, 3)),
                        pointer);
    } else {
        avi_release_buffer(machine->iommu, request.device, pointer);
    }
}

static void describe_entry(const AviCacheEntry *entry, void *cache)
{
    g_free(avi_describe_cached(GPOINTER_TO_UINT(cache), entry));
}

static bool caches_are_empty(const Machine *machine)
{
    for (AviCacheId id = 0; id < AVI_CACHE_COUNT; id++) {
        if (avi_cache_size(avi_cache(machine->iommu, id))) {
            return false;
        }
    }
    return true;
}

static void explain(Machine *machine, Input *in)
{
    AviRequest request = take_request(in);
    AviPage explained, translated;
    AviOutcome outcome;
    AviFault fault;
    AviPath path;

    for (AviCacheId id = 0; id < AVI_CACHE_COUNT; id++) {
        avi_cache_foreach(avi_cache(machine->iommu, id), describe_entry,
                          GUINT_TO_POINTER(id));
    }
    machine_command(machine,
                    avi_put(AVI_CMD0_OPCODE, AVI_INVALIDATE_IOMMU_ALL), 0);

    outcome = avi_explain(machine->iommu, &request, &path, &explained, &fault);
    for (unsigned i = 0; i < path.length; i++) {
        g_free(avi_describe_as_iommu(&path.steps[i]));
        g_free(avi_describe_as_cpu(&path.steps[i]));
    }
    if (!caches_are_empty(machine)) {
        return;
    }
    /* A watched store needs a wait, which the ring may be unable to run. */
    if (!machine->checks->pages_to_watch) {
        machine->checks->ats_is_off = true;
        g_assert(avi_check_now(machine->checks->checker, AVI_IN_PASSING) ==
                 AVI_NEVER);
    }

    g_assert(avi_translate(machine->iommu, &request, &translated, &fault) ==
             outcome);
    if (outcome == AVI_GRANTED) {
        g_assert(avi_page_address(&explained, request.address) ==
                 avi_page_address(&translated, request.address));
        g_free(avi_describe_rights(explained.rights));
    }
}

static void migrate(Machine *machine, Input *in)
{
    size_t size;
    g_autofree uint8_t *state = g_bytes_unref_to_data(avi_save(machine->iommu),
                                                      &size);

    /* Seldom, since it takes as long as a whole input otherwise does. */
    if (take(in, 1) == 'M' && machine->reads < 100) {
        machine->reads += 100;
        machine_move(machine);
        return;
    }
    g_assert(!avi_load(machine->iommu, state, size));
    if (!below(in, 4)) {
        size_t at = take(in, 2) % size;

        state[at] ^= take(in, 1);
        avi_load(machine->iommu, state, size);
        /* Whatever it took, it must survive using. Then, no more promises. */
        translate(machine, in);
        (below(in, 2) ? avi_reset : avi_wake)(machine->iommu);
    }
}

static void take_config(Input *in, AviConfig *config, AviTraceOptions *options,
                        Setup *setup)
{
    unsigned flags = take(in, 2);

    avi_config_init(config, flags & 1 ? "cezanne" : "full");
    config->ats = !(flags & 2);
    config->npcache = flags & 4;
    config->strict_host_pde = config->strict_guest_pde = flags & 256;
    config->strict_pasid0 = flags & 512;
    config->firmware_table = flags & 1024 ? DEVICE_TABLE : 0;
    config->efr2 &= flags & 2048 ? take(in, 2) : UINT64_MAX;
    *options = (AviTraceOptions) {
        .record_translations = flags & 8,
        .record_guest = flags & 8,
        .record_registers = flags & 8,
    };
    *setup = (Setup) { flags & 16 ? 0 : 1000, flags & 64, !(flags & 128) };
    config->efr &= ~(flags & 16 ? take_value(in) : 0);
    for (AviCacheId id = 0; id < AVI_CACHE_COUNT; id++) {
        config->caches[id] = (AviCacheGeometry) {
            .entries = flags & 32 ? below(in, 3) * 2 : 64,
            .ways = flags & 64 ? 2 : 0,
            .replacement = flags % 3,
        };
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const actions[])(Machine *, Input *) = {
        edit_memory, edit_memory, edit_memory, access_register, send_command,
        translate, translate, translate, send_interrupt, request_page, explain,
        migrate, send_marker, inject, let_time_pass, move_buffer,
        look_at_guest, write_to_polled_page, give_interrupt_to_guest,
    };
    g_autoptr(Machine) machine = NULL;
    Input in = { data, size };
    AviTraceOptions options;
    AviConfig config;
    Setup setup;

    take_config(&in, &config, &options, &setup);
    machine = machine_new(&config);
    machine->foreign_device = below(&in, 8);
    machine_observe(machine, &options);
    machine_check(machine, setup);
    /* Or the corpus would fill with inputs that scan huge tables over again. */
    while (in.left && machine->reads < 4000) {
        actions[below(&in, G_N_ELEMENTS(actions))](machine, &in);
    }

    for (AviCacheId id = 0; id < AVI_CACHE_COUNT; id++) {
        g_assert(avi_cache_size(avi_cache(machine->iommu, id)) <=
                 config.caches[id].entries);
    }
    return 0;
}
