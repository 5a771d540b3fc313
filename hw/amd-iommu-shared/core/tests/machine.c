/*
 * A little RAM and an IOMMU, for tests
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include <string.h>
#include "../device/mappings.h"
#include "machine.h"

/* Also checks that the core reads as AviReadRam says that it will. */
static bool in_ram(uint64_t address, unsigned count)
{
    g_assert(address % sizeof(uint64_t) == 0);
    g_assert(address % AVI_PAGE_SIZE + count * sizeof(uint64_t) <=
             AVI_PAGE_SIZE);
    return address < RAM_SIZE;
}

/* Page N points at the pages from 512 * N on. The first 512 are at level 3. */
static uint64_t made_up_entry(const Machine *machine, uint64_t address)
{
    unsigned next_level = address < PAGE(2 * FIRST_MADE_UP_PAGE) ? 2 : 1;

    if (address % AVI_PAGE_SIZE / 8 >= machine->fan_out_beyond_ram) {
        return 0;
    }
    return PAGE(address / 8) | AVI_ENTRY_PRESENT | AVI_HOST_IR |
           avi_put(AVI_HOST_NEXT_LEVEL, next_level);
}

static bool read_ram(void *opaque, uint64_t address, uint64_t *words,
                     unsigned count)
{
    Machine *machine = opaque;

    machine->reads++;
    if (machine->fan_out_beyond_ram && address >= PAGE(FIRST_MADE_UP_PAGE)) {
        for (unsigned i = 0; i < count; i++) {
            words[i] = made_up_entry(machine, address + i * sizeof(*words));
        }
        return true;
    }
    if (!in_ram(address, count)) {
        return false;
    }
    memcpy(words, word_at(machine, address), count * sizeof(*words));
    if (machine->after_read) {
        machine->after_read(machine, address, words);
    }
    return true;
}

static bool write_ram(void *opaque, uint64_t address, const uint64_t *words,
                      unsigned count)
{
    if (!in_ram(address, count)) {
        return false;
    }
    memcpy(word_at(opaque, address), words, count * sizeof(*words));
    return true;
}

static bool compare_swap(void *opaque, uint64_t address, uint64_t expected,
                         uint64_t desired)
{
    Machine *machine = opaque;

    if (machine->before_swap) {
        machine->before_swap(machine, address);
    }
    return *word_at(machine, address) == expected &&
           write_ram(machine, address, &desired, 1);
}

static void interrupt(void *opaque, const AviInterrupt *route)
{
}

static void interrupts_invalidated(void *opaque)
{
}

static void invalidate_device(void *opaque, uint16_t device, uint32_t pasid,
                              AviBlock range)
{
    g_assert(range.shift >= AVI_PAGE_SHIFT && range.shift <= 64);
}

static void page_response(void *opaque, uint16_t device, uint32_t pasid,
                          uint16_t group, unsigned code)
{
}

static bool serves(void *opaque, uint16_t device)
{
    return !device || device != ((Machine *)opaque)->foreign_device;
}

static uint64_t answer_time(void *opaque, uint16_t device)
{
    return ((Machine *)opaque)->answer_time;
}

static void record(void *opaque, const AviRecord *record)
{
    uint8_t encoded[AVI_RECORD_SIZE];
    Machine *machine = opaque;

    avi_encode_record(record, encoded);
    g_assert(encoded[0] == record->kind);
    if (record->kind == AVI_RECORD_FAULT) {
        g_assert(avi_event_name(record->code));
        g_assert(avi_reason_text(record->fault.reason));
    }
    if (machine->records) {
        g_array_append_val(machine->records, *record);
    }
}

static uint64_t now(void *opaque)
{
    return ((Machine *)opaque)->now;
}

static uint16_t cpu(void *opaque)
{
    return 0;
}

static bool check_mapping(void *opaque, uint64_t address, const AviPage *page)
{
    g_assert_true(page->rights & (AVI_READ | AVI_WRITE));
    g_assert_false(address & avi_offset_mask(page->shift));
    return true;
}

/* As a host with a shadow would, so that the fuzzer comes this way too. */
static void invalidated(void *opaque, const AviCommand *command)
{
    Machine *machine = opaque;
    AviBlock range;

    if (avi_command_concerns(machine->iommu, command, HOST_DEVICE, &range)) {
        avi_foreach_mapping(machine->iommu, HOST_DEVICE, range, 8,
                            check_mapping, NULL);
    }
}

static const AviHost host = {
    .read = read_ram,
    .compare_swap = compare_swap,
    .write = write_ram,
    .now = now,
    .serves = serves,
    .answer_time = answer_time,
    .interrupt = interrupt,
    .interrupts_invalidated = interrupts_invalidated,
    .invalidate_device = invalidate_device,
    .page_response = page_response,
    .invalidated = invalidated,
};
static const AviTracerHost tracer_host = { record, cpu };

static void build_tables(Machine *machine)
{
    const uint64_t host_bits = AVI_ENTRY_PRESENT | AVI_HOST_IR | AVI_HOST_IW;
    const uint64_t guest_bits = AVI_ENTRY_PRESENT | AVI_GUEST_WRITE |
                                AVI_GUEST_USER;

    for (unsigned level = 3; level > 1; level--) {
        *word_at(machine, HOST_TABLE(level)) =
            HOST_TABLE(level - 1) | host_bits |
            avi_put(AVI_HOST_NEXT_LEVEL, level - 1);
    }
    for (unsigned page = 0; page < RAM_PAGES; page++) {
        word_at(machine, HOST_TABLE(1))[page] = (page ? PAGE(page) : DATA) |
                                                host_bits;
    }

    *word_at(machine, GCR3_TABLE(2)) = GCR3_TABLE(1) | AVI_ENTRY_PRESENT;
    for (unsigned pasid = 0; pasid < 2; pasid++) {
        word_at(machine, GCR3_TABLE(1))[pasid] = GUEST_TABLE(4) |
                                                 AVI_ENTRY_PRESENT;
    }
    for (unsigned level = 4; level; level--) {
        *word_at(machine, GUEST_TABLE(level)) =
            (level > 1 ? GUEST_TABLE(level - 1) : DATA) | guest_bits;
    }
    *word_at(machine, INTERRUPTS) = AVI_IRTE0_REMAP_EN;
}

static void build_device_table(Machine *machine)
{
    for (unsigned device = HOST_DEVICE; device <= NESTED_DEVICE; device++) {
        uint64_t *dte = word_at(machine, DEVICE_TABLE) + AVI_DTE_WORDS * device;

        dte[0] = AVI_DTE0_V | AVI_DTE0_TV | AVI_DTE0_IR | AVI_DTE0_IW |
                 AVI_DTE0_PPR | avi_put(AVI_DTE0_HAD, AVI_HAD_DIRTY);
        dte[1] = avi_put(AVI_DTE1_DOMAIN, device) | AVI_DTE1_IOTLB;
        dte[2] = AVI_DTE2_IV | INTERRUPTS | avi_put(AVI_DTE2_INT_ORDER, 4) |
                 avi_put(AVI_DTE2_INT_CONTROL, AVI_INT_REMAP);
        if (device != GUEST_DEVICE) {
            dte[0] |= HOST_TABLE(3) | avi_put(AVI_DTE0_MODE, 3);
        }
        if (device != HOST_DEVICE) {
            dte[0] |= AVI_DTE0_GV | AVI_DTE0_GIOV | avi_put(AVI_DTE0_GLX, 1) |
                      avi_put(AVI_DTE0_GCR3_14_12, GCR3_TABLE(2) >> 12);
            dte[1] |= avi_put(AVI_DTE1_GCR3_30_15, GCR3_TABLE(2) >> 15);
        }
    }
}

Machine *machine_new(const AviConfig *config)
{
    Machine *machine = g_new0(Machine, 1);
    AviConfig full;

    avi_config_init(&full, "full");
    machine->iommu = avi_new(config ? config : &full, &host, machine);
    build_tables(machine);
    build_device_table(machine);

    machine_write_register(machine, AVI_REG_DEVICE_TABLE, 8, DEVICE_TABLE);
    machine_write_register(machine, AVI_REG_COMMAND_BASE, 8, COMMANDS);
    machine_write_register(machine, AVI_REG_EVENT_BASE, 8, EVENTS);
    machine_write_register(machine, AVI_REG_PPR_BASE, 8, PAGE_REQUESTS);
    machine_write_register(machine, AVI_REG_CONTROL, 8,
                           AVI_CONTROL_IOMMU_EN | AVI_CONTROL_COMMAND_EN |
                           AVI_CONTROL_EVENT_LOG_EN | AVI_CONTROL_EVENT_INT_EN |
                           AVI_CONTROL_PPR_EN | AVI_CONTROL_PPR_LOG_EN |
                           AVI_CONTROL_PPR_INT_EN | AVI_CONTROL_GT_EN |
                           AVI_CONTROL_EPH_EN);
    return machine;
}

void machine_observe(Machine *machine, const AviTraceOptions *options)
{
    machine->tracer = avi_attach_tracer(machine->iommu, options, &tracer_host);
}

/* Attaches what the IOMMU had, to a new one. */
static void renew(Machine *machine)
{
    AviConfig config = machine->iommu->config;
    AviTraceOptions options = machine->tracer->options;

    avi_free(machine->iommu);
    machine->iommu = avi_new(&config, &host, machine);
    machine_observe(machine, &options);
    if (machine->checks) {
        machine->attach_checks(machine);
    }
}

void machine_move(Machine *machine)
{
    g_autoptr(GBytes) model = avi_save(machine->iommu);
    g_autoptr(GBytes) observers = avi_save_observers(machine->iommu, "");

    renew(machine);
    g_assert(!avi_load(machine->iommu, g_bytes_get_data(model, NULL),
                       g_bytes_get_size(model)));
    g_assert(avi_load_observers(machine->iommu, "",
                                g_bytes_get_data(observers, NULL),
                                g_bytes_get_size(observers)));
}

void machine_end_step(Machine *machine)
{
    if (machine->keeps_moving) {
        machine_move(machine);
    }
}

void machine_free(Machine *machine)
{
    avi_free(machine->iommu);
    g_clear_pointer(&machine->records, g_array_unref);
    g_clear_pointer(&machine->checks, machine->free_checks);
    g_free(machine);
}

void machine_run_commands(Machine *machine)
{
    while (avi_command_is_waiting(machine->iommu)) {
        avi_run_command(machine->iommu);
    }
}

void machine_write_register(Machine *machine, uint64_t offset, unsigned size,
                            uint64_t value)
{
    avi_write_register(machine->iommu, offset, size, value);
    machine_run_commands(machine);
    machine_end_step(machine);
}

void machine_command(Machine *machine, uint64_t word0, uint64_t word1)
{
    uint64_t tail;

    avi_read_register(machine->iommu, AVI_REG_COMMAND_TAIL, 8, &tail);
    tail %= AVI_PAGE_SIZE;
    *word_at(machine, COMMANDS + tail) = word0;
    *word_at(machine, COMMANDS + tail + 8) = word1;
    machine_write_register(machine, AVI_REG_COMMAND_TAIL, 8,
                           (tail + AVI_RING_ENTRY_SIZE) % AVI_PAGE_SIZE);
}

void machine_mark(Machine *machine, uint64_t word0, uint64_t first,
                  uint64_t last)
{
    uint64_t *words = word_at(machine, MARKER);
    AviMarker marker;

    words[0] = word0;
    words[1] = first;
    words[2] = last;
    if (avi_read_marker(machine->iommu, MARKER / AVI_MARKER_SIZE, &marker)) {
        avi_take_marker(machine->iommu, &marker);
        machine_end_step(machine);
    }
}

void machine_wait(Machine *machine, uint64_t nanoseconds)
{
    machine->now += nanoseconds;
    if (avi_next_tick(machine->iommu) <= machine->now) {
        avi_tick(machine->iommu);
        machine_run_commands(machine);
    }
    machine_end_step(machine);
}

AviOutcome machine_dma(Machine *machine, uint16_t device, uint64_t address,
                       bool write, AviPage *page, AviFault *fault)
{
    AviRequest request = {
        .address = address,
        .pasid = device == GUEST_DEVICE || device == NESTED_DEVICE ?
                 1 : AVI_NO_PASID,
        .device = device,
        .write = write,
    };
    AviOutcome outcome = avi_translate(machine->iommu, &request, page, fault);

    machine_end_step(machine);
    return outcome;
}
