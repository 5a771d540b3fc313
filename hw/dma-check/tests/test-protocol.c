/*
 * The rules on how a driver programs the IOMMU
 *
 * Each scenario runs twice. The bad run must give one finding, of its rule and
 * with its title, and the good run none of any rule.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "checked.h"

#define TEXT        UINT64_C(0xffffffff81000000)
#define GRACE       AVI_DEFAULT_GRACE_NS
#define RING(order) avi_put(AVI_RING_ORDER, order)
#define OPCODE(op)  avi_put(AVI_CMD0_OPCODE, AVI_##op)
#define LOG_ENTRIES 256

static uint64_t read_register(Machine *m, uint64_t offset)
{
    uint64_t value;

    avi_read_register(m->iommu, offset, 8, &value);
    return value;
}

static void write_register(Machine *m, uint64_t offset, uint64_t value)
{
    machine_write_register(m, offset, 8, value);
}

static void control(Machine *m, uint64_t set, uint64_t clear)
{
    write_register(m, AVI_REG_CONTROL,
                   (read_register(m, AVI_REG_CONTROL) & ~clear) | set);
}

static uint64_t *dte(Machine *m)
{
    return word_at(m, DEVICE_TABLE) + AVI_DTE_WORDS * HOST_DEVICE;
}

static void dma(Machine *m, uint64_t address)
{
    AviFault fault;
    AviPage page;

    if (machine_dma(m, HOST_DEVICE, address, false, &page, &fault) ==
        AVI_FAULTED) {
        avi_report_fault(m->iommu, &fault);
    }
}

static void interrupt(Machine *m, uint32_t data)
{
    AviInterrupt route;
    AviFault fault;

    if (avi_remap_interrupt(m->iommu, HOST_DEVICE, AVI_INTERRUPT_FIRST, data,
                            &route, &fault) == AVI_REMAP_FAULTED) {
        avi_report_fault(m->iommu, &fault);
    }
}

static void request_page(Machine *m)
{
    avi_request_page(m->iommu, &(AviPageRequest) {
        .pasid = 1, .device = GUEST_DEVICE, .group = 7, .last = true,
        .read = true
    });
}

static void respond(Machine *m, uint32_t pasid)
{
    machine_command(m, OPCODE(COMPLETE_PPR_REQUEST) | GUEST_DEVICE |
                    avi_put(AVI_CMD0_PASID, pasid),
                    AVI_CMD1_GN | avi_put(AVI_COMPLETE1_GROUP, 7));
}

static void overflow_events(Machine *m)
{
    for (unsigned i = 0; i < LOG_ENTRIES; i++) {
        dma(m, PAGE(RAM_PAGES));
    }
}

/* As a right driver does, but for the flush and the @omitted controls */
static void turn_on(Machine *m, uint64_t omitted)
{
    write_register(m, AVI_REG_DEVICE_TABLE,
                   DEVICE_TABLE | AVI_DEVICE_TABLE_PAGES);
    write_register(m, AVI_REG_COMMAND_BASE, COMMANDS | RING(8));
    write_register(m, AVI_REG_EVENT_BASE, EVENTS | RING(8));
    write_register(m, AVI_REG_PPR_BASE, PAGE_REQUESTS | RING(8));
    control(m, AVI_CONTROL_IOMMU_EN | AVI_CONTROL_COMMAND_EN |
            ((AVI_CONTROL_EVENT_LOG_EN | AVI_CONTROL_PPR_EN |
              AVI_CONTROL_PPR_LOG_EN | AVI_CONTROL_GT_EN |
              AVI_CONTROL_EPH_EN) & ~omitted), 0);
}

static void flush_all(Machine *m)
{
    machine_command(m, OPCODE(INVALIDATE_IOMMU_ALL), 0);
}

/* The good twin is caught between its two stores. */
static void uneven_page(Machine *m, bool bad)
{
    uint64_t *slots = word_at(m, HOST_TABLE(1)) + 40;

    slots[1] = DATA | HOST_BITS | AVI_HOST_NEXT_LEVEL;
    dma(m, PAGE(41));
    slots[0] = bad ? 0 : slots[1] ^ AVI_ENTRY_DIRTY;
    machine_wait(m, GRACE / 10);
}

static void reserved_bit(Machine *m, bool bad)
{
    *word_at(m, HOST_TABLE(1)) |= AVI_BIT(bad ? 52 : 63);
    dma(m, 0);
}

static void reserved_dte_bit(Machine *m, bool bad)
{
    dte(m)[0] |= bad ? AVI_BIT(63) : 0;
    dma(m, 0);
}

static void reserved_interrupt_type(Machine *m, bool bad)
{
    *word_at(m, INTERRUPTS) |= avi_put(AVI_IRTE0_TYPE, bad ? 3 : 1);
    interrupt(m, 0);
}

static void page_to_interrupts(Machine *m, bool bad)
{
    *word_at(m, HOST_TABLE(1)) = (AVI_INTERRUPT_FIRST - PAGE(!bad)) | HOST_BITS;
    dma(m, 0);
}

static void page_over_interrupts(Machine *m, bool bad)
{
    uint64_t gigabyte = bad ? 3 : 4;

    word_at(m, HOST_TABLE(3))[gigabyte] = HOST_BITS;
    dma(m, gigabyte << 30);
}

static void page_of_512_gib(Machine *m, bool bad)
{
    dte(m)[0] ^= avi_put(AVI_DTE0_MODE, bad ? 3 ^ 4 : 0);
    *word_at(m, HOST_TABLE(3)) = HOST_BITS;
    dma(m, 0);
}

/* The exclusion range passes on purpose. */
static void invalid_dte(Machine *m, bool bad)
{
    dte(m)[0] &= bad ? ~AVI_DTE0_V : UINT64_MAX;
    write_register(m, AVI_REG_EXCLUSION_BASE,
                   AVI_EXCLUSION_ENABLE | AVI_EXCLUSION_ALLOW);
    dma(m, 0);
    dma(m, PAGE(1));
}

static void invalid_interrupt_fields(Machine *m, bool bad)
{
    dte(m)[2] &= bad ? ~AVI_DTE2_IV : UINT64_MAX;
    interrupt(m, 0);
}

static void ppr_without_eph(Machine *m, bool bad)
{
    control(m, 0, AVI_CONTROL_EPH_EN);
    dte(m)[0] &= bad ? UINT64_MAX : ~AVI_DTE0_PPR;
    dma(m, 0);
}

static void gv_without_gt(Machine *m, bool bad)
{
    control(m, 0, AVI_CONTROL_GT_EN);
    dte(m)[0] |= bad ? AVI_DTE0_GV : 0;
    dma(m, 0);
}

static void iotlb_without_support(Machine *m, bool bad)
{
    m->iommu->config.ats = m->iommu->walker.ats = false;
    dte(m)[1] &= bad ? UINT64_MAX : ~AVI_DTE1_IOTLB;
    dma(m, 0);
}

static void small_table(Machine *m, bool bad)
{
    control(m, 0, AVI_CONTROL_IOMMU_EN);
    write_register(m, AVI_REG_DEVICE_TABLE, DEVICE_TABLE | (511 - bad));
    control(m, AVI_CONTROL_IOMMU_EN, 0);
}

static void short_interrupt_table(Machine *m, bool bad)
{
    interrupt(m, 15 + bad);
}

static void misaligned_interrupt_table(Machine *m, bool bad)
{
    unsigned offset = bad ? 64 : 128;

    dte(m)[2] += offset;
    *word_at(m, INTERRUPTS + offset) = AVI_IRTE0_REMAP_EN;
    interrupt(m, 0);
}

static void high_interrupt_index(Machine *m, bool bad)
{
    unsigned index = bad ? 513 : 510;

    dte(m)[2] ^= avi_put(AVI_DTE2_INT_ORDER, 4 ^ 10);
    *word_at(m, INTERRUPTS + 4 * index) = AVI_IRTE0_REMAP_EN;
    interrupt(m, index);
}

static void xt_without_ga(Machine *m, bool bad)
{
    control(m, AVI_CONTROL_XT_EN | (bad ? 0 : AVI_CONTROL_GA_EN), 0);
}

static void cache_disabled_without_flush(Machine *m, bool bad)
{
    interrupt(m, 0);
    control(m, AVI_CONTROL_IRT_CACHE_DIS, 0);
    interrupt(m, 0);
    machine_command(m, OPCODE(INVALIDATE_INTERRUPT_TABLE) |
                    (bad ? GUEST_DEVICE : HOST_DEVICE), 0);
    machine_wait(m, GRACE);
    interrupt(m, 0);
}

static void range_of_all_ones(Machine *m, bool bad)
{
    machine_command(m, OPCODE(INVALIDATE_IOMMU_PAGES),
                    AVI_BITS(62 + bad, 12) | AVI_CMD1_SIZE);
}

static void range_too_large(Machine *m, bool bad)
{
    machine_command(m, OPCODE(INVALIDATE_IOTLB_PAGES),
                    AVI_BITS(50 + bad, 12) | AVI_CMD1_SIZE);
}

static void wait_for(Machine *m, uint64_t value)
{
    machine_command(m, OPCODE(COMPLETION_WAIT) | DATA | AVI_WAIT0_STORE, value);
}

static void wait_wraps(Machine *m, bool bad)
{
    wait_for(m, UINT32_MAX);
    wait_for(m, UINT32_MAX);
    wait_for(m, bad ? 0 : AVI_BIT(32));
}

static void wait_of_a_new_driver(Machine *m, bool bad)
{
    wait_for(m, 9);
    control(m, 0, bad ? 0 : AVI_CONTROL_COMMAND_EN);
    control(m, AVI_CONTROL_COMMAND_EN, 0);
    wait_for(m, 1);
}

/* No command runs meanwhile, as on slow hardware. */
static void full_ring(Machine *m, bool bad)
{
    uint64_t head = read_register(m, AVI_REG_COMMAND_HEAD);

    for (unsigned i = 1; i <= 255u + bad; i++) {
        avi_write_register(m->iommu, AVI_REG_COMMAND_TAIL, 4,
                           (head + i * AVI_RING_ENTRY_SIZE) % AVI_PAGE_SIZE);
    }
}

static void short_ring(Machine *m, bool bad)
{
    control(m, 0, AVI_CONTROL_EVENT_LOG_EN);
    write_register(m, AVI_REG_EVENT_BASE, EVENTS | RING(8 - bad));
    control(m, AVI_CONTROL_EVENT_LOG_EN, 0);
}

static void tail_beyond_ring(Machine *m, bool bad)
{
    write_register(m, AVI_REG_COMMAND_TAIL,
                   read_register(m, AVI_REG_COMMAND_TAIL) + PAGE(bad));
}

static void head_written(Machine *m, bool bad)
{
    control(m, 0, bad ? 0 : AVI_CONTROL_COMMAND_EN);
    write_register(m, AVI_REG_COMMAND_HEAD,
                   read_register(m, AVI_REG_COMMAND_TAIL));
}

static void reserved_command_bit(Machine *m, bool bad)
{
    machine_command(m, OPCODE(INVALIDATE_IOMMU_ALL), bad);
}

static void unknown_opcode(Machine *m, bool bad)
{
    machine_command(m, avi_put(AVI_CMD0_OPCODE, bad ? 15 : 1), 0);
}

static void restart_events(Machine *m, uint64_t cleared)
{
    control(m, 0, AVI_CONTROL_EVENT_LOG_EN);
    write_register(m, AVI_REG_EVENT_HEAD, read_register(m, AVI_REG_EVENT_TAIL));
    write_register(m, AVI_REG_STATUS, cleared);
    control(m, AVI_CONTROL_EVENT_LOG_EN, 0);
}

static void overflow_left_set(Machine *m, bool bad)
{
    overflow_events(m);
    restart_events(m, bad ? 0 : AVI_STATUS_EVENT_OVERFLOW);
    dma(m, PAGE(RAM_PAGES));
}

static void log_left_stopped(Machine *m, bool bad)
{
    overflow_events(m);
    dma(m, PAGE(RAM_PAGES));
    if (!bad) {
        restart_events(m, AVI_STATUS_EVENT_OVERFLOW);
    }
    machine_wait(m, GRACE);
    dma(m, PAGE(RAM_PAGES));
}

static void overflow_between_read_and_write(Machine *m, bool bad)
{
    uint64_t seen = read_register(m, AVI_REG_STATUS);

    overflow_events(m);
    write_register(m, AVI_REG_STATUS, bad ? UINT64_MAX : seen);
}

static void page_request_overflow_unread(Machine *m, bool bad)
{
    for (unsigned i = 0; i < LOG_ENTRIES; i++) {
        request_page(m);
    }
    read_register(m, bad ? AVI_REG_CONTROL : AVI_REG_STATUS);
    write_register(m, AVI_REG_STATUS, AVI_STATUS_PPR_OVERFLOW);
}

static void enable_before_base(Machine *m, bool bad)
{
    avi_reset(m->iommu);
    if (bad) {
        machine_write_register(m, AVI_REG_CONTROL, 1, AVI_CONTROL_IOMMU_EN);
    }
    turn_on(m, 0);
}

static void resume(Machine *m, bool bad)
{
    avi_reset(m->iommu);
    turn_on(m, AVI_CONTROL_PPR_LOG_EN);
    flush_all(m);
    dma(m, 0);
    control(m, bad ? 0 : AVI_CONTROL_PPR_LOG_EN, 0);
    machine_wait(m, GRACE);
    dma(m, 0);
}

static void enable_without_flush(Machine *m, bool bad)
{
    avi_reset(m->iommu);
    turn_on(m, 0);
    dma(m, 0);
    machine_command(m, OPCODE(INVALIDATE_DEVTAB_ENTRY) | HOST_DEVICE, 0);
    machine_command(m, OPCODE(INVALIDATE_IOMMU_PAGES),
                    bad ? 0 : AVI_BITS(62, 12) | AVI_CMD1_SIZE);
    machine_wait(m, GRACE);
    dma(m, 0);
}

static void answered_twice(Machine *m, bool bad)
{
    request_page(m);
    respond(m, 1);
    if (!bad) {
        request_page(m);
    }
    respond(m, 1);
}

static void answered_for_another(Machine *m, bool bad)
{
    request_page(m);
    respond(m, bad ? 0 : 1);
}

static void answered_late(Machine *m, bool bad)
{
    request_page(m);
    machine_wait(m, (9 + bad) * GRACE);
    respond(m, 1);
    machine_wait(m, 10 * GRACE);
}

static void answered_after_refusal(Machine *m, bool bad)
{
    control(m, 0, AVI_CONTROL_PPR_EN);
    if (!bad) {
        request_page(m);
    }
    respond(m, 1);
}

typedef struct Scenario {
    const char *name;
    void (*run)(Machine *m, bool bad);
    const char *rule;
    const char *title;  /* a part of it */
    bool has_stack;
} Scenario;

#define SCENARIO(run, ...) { "/protocol/" #run, run, __VA_ARGS__ }

static const Scenario scenarios[] = {
    SCENARIO(uneven_page, "uneven-page", "slots"),
    SCENARIO(reserved_bit, "illegal-entry", "page table entry"),
    SCENARIO(reserved_dte_bit, "illegal-entry", "device table entry"),
    SCENARIO(reserved_interrupt_type, "illegal-entry", "interrupt entry"),
    SCENARIO(page_to_interrupts, "forbidden-page", "leads to"),
    SCENARIO(page_over_interrupts, "forbidden-page", "lies over"),
    SCENARIO(page_of_512_gib, "forbidden-page", "512 GiB"),
    SCENARIO(invalid_dte, "open-device", "DMA passed"),
    SCENARIO(invalid_interrupt_fields, "open-device", "interrupt passed"),
    SCENARIO(ppr_without_eph, "disabled-feature", "EPHEn", true),
    SCENARIO(gv_without_gt, "disabled-feature", "GTEn", true),
    SCENARIO(iotlb_without_support, "disabled-feature", "IotlbSup"),
    SCENARIO(small_table, "small-device-table", "2 MiB", true),
    SCENARIO(short_interrupt_table, "bad-interrupt-table", "beyond"),
    SCENARIO(misaligned_interrupt_table, "bad-interrupt-table", "aligned"),
    SCENARIO(high_interrupt_index, "bad-interrupt-table", "2K"),
    SCENARIO(xt_without_ga, "bad-interrupt-mode", "XTEn", true),
    SCENARIO(cache_disabled_without_flush, "bad-interrupt-mode", "flush", true),
    SCENARIO(range_of_all_ones, "undefined-range", "undefined range", true),
    SCENARIO(range_too_large, "undefined-range", "undefined range", true),
    SCENARIO(wait_wraps, "wait-order", "backwards", true),
    SCENARIO(wait_of_a_new_driver, "wait-order", "backwards", true),
    SCENARIO(full_ring, "ring-overrun", "ring overrun", true),
    SCENARIO(short_ring, "ring-misuse", "fewer than", true),
    SCENARIO(tail_beyond_ring, "ring-misuse", "beyond", true),
    SCENARIO(head_written, "ring-misuse", "while it runs", true),
    SCENARIO(reserved_command_bit, "illegal-command", "illegal command", true),
    SCENARIO(unknown_opcode, "illegal-command", "illegal command", true),
    SCENARIO(overflow_left_set, "log-restart", "overflow set", true),
    SCENARIO(log_left_stopped, "log-restart", "left stopped"),
    SCENARIO(overflow_between_read_and_write, "unseen-overflow", "read", true),
    SCENARIO(page_request_overflow_unread, "unseen-overflow", "read", true),
    SCENARIO(enable_before_base, "bad-enable", "without a device table", true),
    SCENARIO(resume, "bad-enable", "not restored", true),
    SCENARIO(enable_without_flush, "unflushed-enable", "without a flush", true),
    SCENARIO(answered_twice, "page-response", "nothing asked", true),
    SCENARIO(answered_for_another, "page-response", "wrong PASID", true),
    SCENARIO(answered_late, "page-response", "unanswered"),
    SCENARIO(answered_after_refusal, "page-response", "nothing asked", true),
};

/* The JSON of each finding and warning, on a line of its own */
static char *findings_of(const Scenario *scenario, bool bad, bool moves)
{
    g_autoptr(Machine) m = machine_new(NULL);

    avi_reset(m->iommu);
    machine_check(m, (Setup) { GRACE });
    m->checks->registers = (AviRegisters) {
        .ip = TEXT, .bp = 1, .cr3 = GUEST_TABLE(4), .levels = 4
    };
    turn_on(m, 0);
    flush_all(m);
    m->keeps_moving = moves;
    scenario->run(m, bad);
    return machine_findings(m);
}

static void test_case(const void *opaque)
{
    const Scenario *scenario = opaque;
    g_autofree char *good = findings_of(scenario, false, false);
    g_autofree char *bad = findings_of(scenario, true, false);
    g_autofree char *moved = findings_of(scenario, true, true);
    g_autofree char *pattern = g_strdup_printf(
        "^.*\"rule\": \"%s\", \"title\": \"[^\"]*%s.*\n$", scenario->rule,
        scenario->title);

    g_test_message("%s", bad);
    g_assert_cmpstr(good, ==, "");
    g_assert_cmpstr(moved, ==, bad);
    g_assert_true(g_regex_match_simple(pattern, bad, 0, 0));
    g_assert_cmpint(!!strstr(bad, "\"stack\":"), ==, scenario->has_stack);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_set_nonfatal_assertions();
    for (size_t i = 0; i < G_N_ELEMENTS(scenarios); i++) {
        g_test_add_data_func(scenarios[i].name, &scenarios[i], test_case);
    }
    return g_test_run();
}
