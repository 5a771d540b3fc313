/*
 * What each store requires, with a driver that does it and one that does not
 *
 * Unless a case says so, no DMA has cached what is edited.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include <string.h>
#include "../invalidation/tracker.h"
#include "checked.h"

#define GRACE       1000
#define WHOLE       (AVI_BITS(62, 12) | AVI_CMD1_SIZE | AVI_CMD1_PDE)
#define BLOCKED     (AVI_DTE0_V | AVI_DTE0_TV)
#define SEMAPHORE   (MARKER + 0x800)
#define SPARE(n)    PAGE(24 + (n))
#define IOVA        PAGE(20)
#define LEAF        (HOST_TABLE(1) + 20 * 8)
#define LARGE       AVI_BIT(21)
#define DTE(device) (DEVICE_TABLE + 32 * (device))
#define SPARE_DEVICE    4

static Machine *new_machine(bool npcache)
{
    AviConfig config;
    Machine *machine;

    avi_config_init(&config, "full");
    config.npcache = npcache;
    machine = machine_new(&config);
    /* So that the host tables are one domain's, and the interrupts one ID's */
    memset(word_at(machine, DTE(NESTED_DEVICE)), 0, 32);
    *word_at(machine, DTE(GUEST_DEVICE) + 16) = 0;
    machine_check(machine, (Setup) { GRACE, .watches_stores = true });
    return machine;
}

static void command(Machine *machine, AviOpcode opcode, uint64_t word0,
                    uint64_t word1)
{
    machine_command(machine, avi_put(AVI_CMD0_OPCODE, opcode) | word0, word1);
}

static void await(Machine *machine)
{
    command(machine, AVI_COMPLETION_WAIT, AVI_WAIT0_STORE | SEMAPHORE, 1);
}

static void queue(Machine *machine, uint16_t domain, uint64_t word1)
{
    command(machine, AVI_INVALIDATE_IOMMU_PAGES,
            avi_put(AVI_PAGES0_DOMAIN, domain) | !!(word1 & AVI_CMD1_GN),
            word1);
}

static void flush(Machine *machine, uint16_t domain, uint64_t word1)
{
    queue(machine, domain, word1);
    await(machine);
}

static void flush_device(Machine *machine, AviOpcode opcode, uint16_t device)
{
    command(machine, opcode, device, 0);
    await(machine);
}

static uint64_t range(uint64_t address, unsigned shift)
{
    return address | (avi_offset_mask(shift - 1) & AVI_CMD1_ADDRESS) |
           AVI_CMD1_SIZE;
}

static uint64_t table_entry(uint64_t table, unsigned level)
{
    return table | HOST_BITS | avi_put(AVI_HOST_NEXT_LEVEL, level);
}

static void dma(Machine *machine, uint16_t device, uint64_t address)
{
    AviFault fault;
    AviPage page;

    machine_dma(machine, device, address, true, &page, &fault);
}

static void interrupt(Machine *machine, uint16_t device)
{
    AviInterrupt remapped;
    AviFault fault;

    avi_remap_interrupt(machine->iommu, device, AVI_INTERRUPT_FIRST, 0,
                        &remapped, &fault);
}

static void toggle(Machine *machine, uint64_t address, uint64_t bits)
{
    machine_store(machine, address, *word_at(machine, address) ^ bits);
}

static void store_pair(Machine *machine, uint64_t address, uint64_t low,
                       uint64_t high)
{
    machine_store_bytes(machine, address, (uint64_t[]) { low, high }, 16);
}

static void attach(Machine *machine, uint16_t device, uint16_t domain,
                   uint64_t root, unsigned mode)
{
    store_pair(machine, DTE(device), BLOCKED | AVI_DTE0_IR | AVI_DTE0_IW |
               root | avi_put(AVI_DTE0_MODE, mode), domain);
    flush_device(machine, AVI_INVALIDATE_DEVTAB_ENTRY, device);
}

static void detach(Machine *machine, uint16_t device)
{
    store_pair(machine, DTE(device), BLOCKED, 0);
    flush_device(machine, AVI_INVALIDATE_DEVTAB_ENTRY, device);
}

static void toggle_control(Machine *machine, uint64_t bits)
{
    uint64_t control;

    avi_read_register(machine->iommu, AVI_REG_CONTROL, 8, &control);
    machine_write_register(machine, AVI_REG_CONTROL, 8, control ^ bits);
}

static void unmap(Machine *machine, bool right)
{
    machine_store(machine, LEAF, 0);
    flush(machine, HOST_DEVICE, right ? IOVA : IOVA + PAGE(1));
}

static void only_wait(Machine *machine, bool right)
{
    toggle(machine, LEAF, AVI_HOST_IW);
    if (right) {
        queue(machine, HOST_DEVICE, IOVA);
    }
    await(machine);
}

static void only_send(Machine *machine, bool right)
{
    machine_store(machine, LEAF, 0);
    queue(machine, HOST_DEVICE, IOVA);
    command(machine, AVI_COMPLETION_WAIT,
            right ? AVI_WAIT0_INTERRUPT : AVI_WAIT0_FENCE, 0);
}

static void flush_first(Machine *machine, bool right)
{
    queue(machine, HOST_DEVICE, IOVA);
    machine_store(machine, LEAF, 0);
    if (right) {
        queue(machine, HOST_DEVICE, IOVA);
    }
    await(machine);
}

static void remap(Machine *machine, bool right)
{
    machine_store(machine, LEAF, 0);
    if (right) {
        flush(machine, HOST_DEVICE, IOVA);
    }
    machine_store(machine, LEAF, DATA | HOST_BITS);
    flush(machine, HOST_DEVICE, IOVA);
}

static void put_back(Machine *machine, bool right)
{
    machine_store(machine, LEAF, 0);
    machine_store(machine, LEAF,
                  (IOVA | HOST_BITS) ^ (right ? 0 : AVI_HOST_IW));
}

static void move_under_dma(Machine *machine, bool right)
{
    dma(machine, HOST_DEVICE, IOVA);
    machine_store(machine, LEAF, DATA | HOST_BITS);
    if (!right) {
        dma(machine, HOST_DEVICE, IOVA);
    }
    flush(machine, HOST_DEVICE, IOVA);
    dma(machine, HOST_DEVICE, IOVA);
}

static void unmap_sized_page(Machine *machine, bool right)
{
    uint64_t slot = HOST_TABLE(1) + 64 * 8;

    for (unsigned i = 0; i < 4; i++) {
        machine_store(machine, slot + i % 2 * 8,
                      i < 2 ? table_entry(DATA, AVI_HOST_SIZED_LEAF) : 0);
    }
    flush(machine, HOST_DEVICE, right ? range(PAGE(64), 13) : PAGE(64));
}

static void unlink_table(Machine *machine, bool right)
{
    machine_store(machine, HOST_TABLE(2), 0);
    flush(machine, HOST_DEVICE, range(0, 21) | (right ? AVI_CMD1_PDE : 0));
}

static void unlink_pages(Machine *machine, bool right)
{
    machine_store(machine, HOST_TABLE(3), 0);
    flush(machine, HOST_DEVICE, range(0, right ? 30 : 16) | AVI_CMD1_PDE);
}

/* Either range has all the pages that are mapped there. */
static void unlink_sparse_table(Machine *machine, bool right)
{
    machine_store(machine, HOST_TABLE(3), 0);
    flush(machine, HOST_DEVICE, range(0, right ? 30 : 17) | AVI_CMD1_PDE);
}

static void reuse_table(Machine *machine, bool right)
{
    machine_store(machine, HOST_TABLE(2), 0);
    machine_store(machine, LEAF, right ? 0 : 0x6b6b);
    flush(machine, HOST_DEVICE, WHOLE);
    machine_store(machine, LEAF, 0x5a5a);
}

static void reuse_shared_table(Machine *machine, bool right)
{
    machine_store(machine, GUEST_TABLE(2), 0);
    if (!right) {
        machine_store(machine, GUEST_TABLE(1) + 8, 0);
    }
    machine_store(machine, GUEST_TABLE(1) + 8, *word_at(machine,
                                                        GUEST_TABLE(1)));
    flush(machine, GUEST_DEVICE, WHOLE);
}

static void replace_table_by_page(Machine *machine, bool right)
{
    machine_store(machine, HOST_TABLE(2) + 8, table_entry(SPARE(0), 1));
    machine_store(machine, HOST_TABLE(2) + 8, 0);
    machine_store(machine, HOST_TABLE(2) + 8, HOST_BITS);
    if (!right) {
        dma(machine, HOST_DEVICE, LARGE);
    }
    flush(machine, HOST_DEVICE, WHOLE);
    dma(machine, HOST_DEVICE, LARGE);
}

static void edit_new_table(Machine *machine, bool right)
{
    machine_store(machine, HOST_TABLE(2) + 8, table_entry(SPARE(0), 1));
    machine_store(machine, SPARE(0) + 8, DATA | HOST_BITS);
    machine_store(machine, SPARE(0) + 8, 0);
    flush(machine, HOST_DEVICE, PAGE(1) + (right ? LARGE : 0));
}

static void edit_mounted_twice(Machine *machine, bool right)
{
    machine_store(machine, SPARE(0) + 8, table_entry(HOST_TABLE(1), 1));
    attach(machine, SPARE_DEVICE, 9, SPARE(0), 2);
    machine_store(machine, LEAF, 0);
    flush(machine, HOST_DEVICE, IOVA);
    flush(machine, right ? 9 : 8, LARGE + IOVA);
}

static void map_under_npcache(Machine *machine, bool right)
{
    machine_store(machine, SPARE(0), DATA | HOST_BITS);
    machine_store(machine, HOST_TABLE(2) + 8, table_entry(SPARE(0), 1));
    flush(machine, HOST_DEVICE, right ? LARGE : 0);
}

static void split(Machine *machine, bool right)
{
    machine_store(machine, HOST_TABLE(2) + 8, HOST_BITS);
    for (unsigned i = 0; i < 512; i++) {
        machine_store(machine, SPARE(0) + i * 8, PAGE(i) | HOST_BITS);
    }
    machine_store(machine, HOST_TABLE(2) + 8, table_entry(SPARE(0), 1));
    flush(machine, HOST_DEVICE, right ? range(LARGE, 21) : LARGE);
}

static void split_into_empty_table(Machine *machine, bool right)
{
    machine_store(machine, HOST_TABLE(2) + 8, HOST_BITS);
    machine_store(machine, HOST_TABLE(2) + 8, table_entry(SPARE(0), 1));
    flush(machine, HOST_DEVICE, right ? range(LARGE, 21) : LARGE);
}

static void write_halves(Machine *machine, bool right)
{
    uint64_t entry = AVI_BIT(40) | DATA | HOST_BITS;
    uint32_t halves[] = { entry, entry >> 32 };

    if (right) {
        machine_store_bytes(machine, LEAF, &(uint32_t) { 0 }, 4);
        flush(machine, HOST_DEVICE, IOVA);
    }
    machine_store_bytes(machine, LEAF + 4, &halves[1], 4);
    machine_store_bytes(machine, LEAF, &halves[0], 4);
    flush(machine, HOST_DEVICE, IOVA);
}

static void clean(Machine *machine, bool right)
{
    toggle(machine, LEAF, AVI_ENTRY_DIRTY | AVI_ENTRY_ACCESSED);
    toggle(machine, LEAF, right ? AVI_ENTRY_ACCESSED : AVI_ENTRY_DIRTY);
    toggle(machine, LEAF + 8, AVI_ENTRY_DIRTY);
    toggle(machine, LEAF + 8, AVI_ENTRY_DIRTY);
    flush(machine, HOST_DEVICE, IOVA + PAGE(1));
}

static void start_tracking(Machine *machine, bool right)
{
    for (int i = 0; i < 2; i++) {
        toggle(machine, DTE(HOST_DEVICE), AVI_DTE0_HAD);
        flush_device(machine, AVI_INVALIDATE_DEVTAB_ENTRY, HOST_DEVICE);
    }
    if (right) {
        flush(machine, HOST_DEVICE, WHOLE);
    }
}

static void change_guest_rights(Machine *machine, bool right)
{
    toggle(machine, GUEST_TABLE(1), AVI_GUEST_WRITE);
    flush(machine, GUEST_DEVICE, right ? WHOLE : WHOLE | AVI_CMD1_GN);
    toggle(machine, GUEST_TABLE(1), AVI_GUEST_WRITE);
}

static void clear_gcr3(Machine *machine, bool right)
{
    machine_store(machine, GCR3_TABLE(1) + 8, 0);
    flush(machine, GUEST_DEVICE,
          AVI_CMD1_GN | (right ? WHOLE : range(0, 48) | AVI_CMD1_PDE));
}

static void edit_device(Machine *machine, bool right)
{
    toggle(machine, DTE(HOST_DEVICE), AVI_DTE0_IW);
    flush_device(machine, AVI_INVALIDATE_DEVTAB_ENTRY,
                 right ? HOST_DEVICE : GUEST_DEVICE);
}

static void tear_device(Machine *machine, bool right)
{
    uint64_t low = *word_at(machine, DTE(HOST_DEVICE));

    if (right) {
        machine_store(machine, DTE(HOST_DEVICE), BLOCKED);
    }
    machine_store(machine, DTE(HOST_DEVICE) + 8, 9);
    machine_store(machine, DTE(HOST_DEVICE), (low & ~AVI_ADDRESS) | SPARE(0));
    flush_device(machine, AVI_INVALIDATE_DEVTAB_ENTRY, HOST_DEVICE);
    flush(machine, HOST_DEVICE, WHOLE);
}

static void pass_meanwhile(Machine *machine, bool right)
{
    uint64_t low = *word_at(machine, DTE(HOST_DEVICE));

    machine_store(machine, DTE(HOST_DEVICE), right ? BLOCKED : 0);
    machine_store(machine, DTE(HOST_DEVICE), low);
}

static void new_root(Machine *machine, bool right)
{
    machine_store(machine, SPARE(0), right ? table_entry(HOST_TABLE(3), 3) : 0);
    attach(machine, HOST_DEVICE, HOST_DEVICE, SPARE(0), 4);
}

static void leave_domain(Machine *machine, bool right)
{
    detach(machine, HOST_DEVICE);
    flush(machine, HOST_DEVICE, right ? WHOLE : WHOLE & ~AVI_CMD1_PDE);
}

static void return_to_domain(Machine *machine, bool right)
{
    detach(machine, HOST_DEVICE);
    if (!right) {
        machine_store(machine, LEAF, 0);
    }
    attach(machine, SPARE_DEVICE, HOST_DEVICE, HOST_TABLE(3), 3);
}

static void reuse_domain_id(Machine *machine, bool right)
{
    detach(machine, HOST_DEVICE);
    attach(machine, SPARE_DEVICE, HOST_DEVICE, SPARE(0), 3);
    if (right) {
        flush(machine, HOST_DEVICE, WHOLE);
    }
}

static void share_domain_id(Machine *machine, bool right)
{
    attach(machine, SPARE_DEVICE, HOST_DEVICE,
           right ? HOST_TABLE(3) : SPARE(0), 3);
    dma(machine, HOST_DEVICE, IOVA);
    dma(machine, SPARE_DEVICE, AVI_BIT(30));
}

static void move_interrupt(Machine *machine, bool right)
{
    toggle(machine, INTERRUPTS, AVI_IRTE0_VECTOR);
    flush_device(machine, right ? AVI_INVALIDATE_INTERRUPT_TABLE :
                                  AVI_INVALIDATE_DEVTAB_ENTRY, HOST_DEVICE);
}

static void move_uncached_interrupt(Machine *machine, bool right)
{
    toggle_control(machine, right ? AVI_CONTROL_IRT_CACHE_DIS : 0);
    toggle(machine, INTERRUPTS, AVI_IRTE0_VECTOR);
}

static void move_aliased_interrupt(Machine *machine, bool right)
{
    machine_store(machine, DTE(SPARE_DEVICE) + 16,
                  *word_at(machine, DTE(HOST_DEVICE) + 16));
    interrupt(machine, SPARE_DEVICE);
    toggle(machine, INTERRUPTS, AVI_IRTE0_VECTOR);
    flush_device(machine, AVI_INVALIDATE_INTERRUPT_TABLE,
                 right ? SPARE_DEVICE : HOST_DEVICE);
    interrupt(machine, SPARE_DEVICE);
}

static void tear_interrupt(Machine *machine, bool right)
{
    uint64_t low = AVI_IRTE0_REMAP_EN | AVI_IRTE0_DEST;

    toggle_control(machine, AVI_CONTROL_GA_EN);
    if (!right) {
        machine_store(machine, INTERRUPTS, low);
    }
    store_pair(machine, INTERRUPTS, low, 0x30);
    flush_device(machine, AVI_INVALIDATE_INTERRUPT_TABLE, HOST_DEVICE);
}

static void disable_interrupt_meanwhile(Machine *machine, bool right)
{
    machine_store(machine, INTERRUPTS, 0);
    if (right) {
        flush_device(machine, AVI_INVALIDATE_INTERRUPT_TABLE, HOST_DEVICE);
    }
    machine_store(machine, INTERRUPTS, AVI_IRTE0_REMAP_EN | AVI_IRTE0_DEST);
    flush_device(machine, AVI_INVALIDATE_INTERRUPT_TABLE, HOST_DEVICE);
}

static void fill_in_disabled_interrupt(Machine *machine, bool right)
{
    toggle_control(machine, right ? AVI_CONTROL_IRT_CACHE_DIS : 0);
    toggle(machine, INTERRUPTS, AVI_IRTE0_REMAP_EN);
    toggle(machine, INTERRUPTS, AVI_IRTE0_VECTOR);
    toggle(machine, INTERRUPTS, AVI_IRTE0_DEST);
    toggle(machine, INTERRUPTS, AVI_IRTE0_REMAP_EN);
    flush_device(machine, AVI_INVALIDATE_INTERRUPT_TABLE, HOST_DEVICE);
}

static void route_new_interrupt(Machine *machine, bool right)
{
    uint64_t route = AVI_IRTE0_REMAP_EN | AVI_IRTE0_VECTOR;

    machine_store(machine, INTERRUPTS, 0);
    flush_device(machine, AVI_INVALIDATE_INTERRUPT_TABLE, HOST_DEVICE);
    machine_store(machine, INTERRUPTS, right ? route : AVI_IRTE0_REMAP_EN);
    machine_store(machine, INTERRUPTS, route | avi_put(AVI_IRTE0_DEST, 1));
    flush_device(machine, AVI_INVALIDATE_INTERRUPT_TABLE, HOST_DEVICE);
}

static void ask_for_translation(Machine *machine)
{
    AviRequest request = { AVI_REQUEST_TRANSLATION, 0, AVI_NO_PASID,
                           HOST_DEVICE };
    AviFault fault;
    AviPage page;

    avi_translate(machine->iommu, &request, &page, &fault);
}

static void unmap_with_ats(Machine *machine, bool right)
{
    ask_for_translation(machine);
    machine->checks->ats_is_off = right;
    machine_store(machine, LEAF, 0);
    flush(machine, HOST_DEVICE, IOVA);
}

static void order_ats(Machine *machine, bool right)
{
    ask_for_translation(machine);
    machine_store(machine, LEAF, 0);
    queue(machine, HOST_DEVICE, right ? IOVA : 0);
    command(machine, AVI_INVALIDATE_IOTLB_PAGES, HOST_DEVICE, IOVA);
    flush(machine, HOST_DEVICE, IOVA);
}

static void mark_revoked(Machine *machine, bool right)
{
    machine_store(machine, LEAF, 0);
    if (right) {
        flush(machine, HOST_DEVICE, IOVA);
    }
    machine_mark(machine,
                 AVI_MARK_REVOKE | avi_put(AVI_MARKER0_ID, HOST_DEVICE), IOVA,
                 IOVA + PAGE(1) - 1);
    flush(machine, HOST_DEVICE, IOVA);
}

static void free_table(Machine *machine, bool right)
{
    uint64_t freed = right ? SPARE(0) : HOST_TABLE(1);

    machine_store(machine, HOST_TABLE(2), 0);
    machine_mark(machine, AVI_MARK_FREE_TABLE, freed, freed);
    flush(machine, HOST_DEVICE, WHOLE);
}

static void turn_off(Machine *machine, bool right)
{
    machine_store(machine, LEAF, 0);
    toggle_control(machine, right ? AVI_CONTROL_IOMMU_EN : 0);
}

typedef struct Case {
    const char *name;
    void (*drive)(Machine *machine, bool right);
    const char *rule;
    const char *trigger;
    const char *words;
} Case;

#define REQUIRES(address, shift) "\"address\": " #address ", \"shift\": " #shift
#define CASE(drive, ...) { "/pending/" #drive, drive, __VA_ARGS__ }

static const Case all_cases[] = {
    CASE(unmap, "stale-entry", "overdue", "other-range"),
    CASE(only_wait, "stale-entry", "overdue", "only-waits"),
    CASE(only_send, "missing-wait", "overdue", "no-wait"),
    CASE(flush_first, "stale-entry", "overdue", REQUIRES(81920, 12)),
    CASE(remap, "stale-entry", "remapped", "\"after\": 0"),
    CASE(put_back, "stale-entry", "overdue", "\"host\", \"level\": 1"),
    CASE(move_under_dma, "stale-use", "misdirected", "cached_ns"),
    CASE(unmap_sized_page, "stale-entry", "overdue", "part-of-page"),
    CASE(unlink_table, "stale-entry", "overdue", "no-pde"),
    CASE(unlink_pages, "stale-entry", "overdue", REQUIRES(126976, 12)),
    CASE(unlink_sparse_table, "partial-directory", NULL, REQUIRES(0, 30)),
    CASE(reuse_table, "stale-entry", "table-reused", "\"kind\": \"pde\""),
    CASE(reuse_shared_table, "stale-entry", "table-reused", "guest directory"),
    CASE(replace_table_by_page, "stale-entry", "remapped", "directory entry"),
    CASE(edit_new_table, "stale-entry", "overdue", REQUIRES(2101248, 12)),
    CASE(edit_mounted_twice, "stale-entry", "overdue",
         "9, \"pasid\": 4294967295, " REQUIRES(2179072, 12)),
    CASE(map_under_npcache, "stale-entry", "overdue", "absent entry"),
    CASE(split, "split-page", "overdue", REQUIRES(2097152, 21)),
    CASE(split_into_empty_table, "stale-entry", "overdue",
         REQUIRES(2097152, 21)),
    CASE(write_halves, "torn-entry", NULL, "leads to 0x10000014000"),
    CASE(clean, "stale-dirty-bit", "overdue", REQUIRES(81920, 12)),
    CASE(start_tracking, "stale-dirty-bit", "overdue", "\"kind\": \"domain\""),
    CASE(change_guest_rights, "stale-entry", "overdue", "\"pasid\": 0"),
    CASE(clear_gcr3, "stale-entry", "overdue", "not-for-gcr3"),
    CASE(edit_device, "stale-entry", "overdue", "other-device"),
    CASE(tear_device, "torn-device-entry", NULL, "DomainID=9"),
    CASE(pass_meanwhile, "torn-device-entry", NULL, "\"kind\": \"devices\""),
    CASE(new_root, "stale-entry", "overdue", "stale domain"),
    CASE(leave_domain, "abandoned-domain", "overdue", "not-for-domain"),
    CASE(return_to_domain, "stale-entry", "overdue", "stale domain"),
    CASE(reuse_domain_id, "stale-entry", "overdue", "stale domain"),
    CASE(share_domain_id, "shared-domain-id", NULL, "00:00.1 has the ID"),
    CASE(move_interrupt, "stale-entry", "overdue", "\"irte\", \"device\": 1"),
    CASE(move_uncached_interrupt, "stale-entry", "overdue", "interrupt"),
    CASE(move_aliased_interrupt, "stale-use", "overdue", "other-device"),
    CASE(tear_interrupt, "torn-entry", NULL, "half old"),
    CASE(route_new_interrupt, "torn-entry", NULL, "half old"),
    CASE(disable_interrupt_meanwhile, "torn-entry", NULL, "disabled entry"),
    CASE(fill_in_disabled_interrupt, "torn-entry", NULL, "disabled entry"),
    CASE(unmap_with_ats, "stale-entry", "overdue", "not-for-device"),
    CASE(order_ats, "stale-entry", "overdue", "before-iommu"),
    CASE(mark_revoked, "stale-entry", "revoked", "not invalidated"),
    CASE(free_table, "stale-entry", "table-freed", "directory entry"),
    CASE(turn_off, "stale-entry", "overdue", "not invalidated"),
};

/* The text of all findings and warnings, once the grace period is over */
static char *findings(Machine *machine)
{
    machine_wait(machine, GRACE);
    machine_check_now(machine, AVI_SETTLED);
    return machine_findings(machine);
}

static char *drive(const Case *pair, bool right, bool moves)
{
    g_autoptr(Machine) machine = new_machine(pair->drive == map_under_npcache);

    machine->keeps_moving = moves;
    pair->drive(machine, right);
    return findings(machine);
}

static void assert_says(const char *text, const char *format, const char *words)
{
    g_autofree char *wanted = g_strdup_printf(format, words);

    if (words && !strstr(text, wanted)) {
        g_test_fail_printf("no %s in %s", wanted, text);
    }
}

static void test_case(const void *opaque)
{
    const Case *pair = opaque;
    g_autofree char *right = drive(pair, true, false);
    g_autofree char *wrong = drive(pair, false, false);
    g_autofree char *moved = drive(pair, false, true);

    g_assert_cmpstr(moved, ==, wrong);
    g_assert_cmpstr(right, ==, "");
    assert_says(wrong, "\"rule\": \"%s\"", pair->rule);
    assert_says(wrong, "\"verdict\": \"%s\"", pair->trigger);
    assert_says(wrong, "%s", pair->words);
    assert_says(wrong, "%s", "\"store\"");
}

static void test_one_bug_is_told_once(void)
{
    g_autoptr(Machine) machine = new_machine(false);

    dma(machine, HOST_DEVICE, IOVA);
    ask_for_translation(machine);
    machine_store(machine, HOST_TABLE(3), 0);
    dma(machine, HOST_DEVICE, IOVA);
    g_free(findings(machine));
    g_assert_cmpuint(machine->checks->findings, ==, 1);
}

static uint64_t answer(Machine *machine, uint16_t device)
{
    AviRequest request = {
        .pasid = device == GUEST_DEVICE ? 1 : AVI_NO_PASID, .device = device,
        .write = true,
    };
    AviFault fault;
    AviPage page;
    AviPath path;

    return avi_explain(machine->iommu, &request, &path, &page, &fault) ==
           AVI_GRANTED ? page.address : UINT64_MAX;
}

/* With nothing cached: each store that a request would notice needs a flush. */
static void test_every_bit(void)
{
    static const uint64_t entries[] = {
        HOST_TABLE(1), HOST_TABLE(2), HOST_TABLE(3), GUEST_TABLE(1),
        GUEST_TABLE(2), GUEST_TABLE(4), GCR3_TABLE(1) + 8, GCR3_TABLE(2),
    };

    for (unsigned n = 0; n < G_N_ELEMENTS(entries) * 64 * 2; n++) {
        g_autoptr(Machine) machine = new_machine(false);
        uint64_t entry = entries[n / 128];
        uint16_t device = entry < GCR3_TABLE(1) ? HOST_DEVICE : GUEST_DEVICE;
        bool flushes = n % 2;

        toggle(machine, entry, AVI_BIT(n / 2 % 64));
        if (flushes) {
            flush(machine, device, WHOLE);
        }
        g_free(findings(machine));
        if (flushes || answer(machine, device) != DATA) {
            g_assert_cmpuint(machine->checks->findings, ==, !flushes);
        }
    }
}

/* Four tables whose entries all lead to the next map 2^36 pages. */
static void test_work_is_bounded(void)
{
    g_autoptr(Machine) machine = new_machine(true);
    uint64_t unfollowed = 0;

    for (unsigned level = 1; level <= 4; level++) {
        for (unsigned i = 0; i < 512; i++) {
            machine_store(machine, SPARE(level) + i * 8,
                          table_entry(SPARE(level - 1), level - 1));
        }
    }
    attach(machine, SPARE_DEVICE, 9, SPARE(4), 4);
    for (unsigned i = 0; i < 512; i++) {
        machine_store(machine, SPARE(1) + i * 8, 0);
    }
    machine_store(machine, SPARE(4), 0);
    g_free(findings(machine));
    avi_sync_verdict(machine->checks->checker);

    for (unsigned i = 0; i < machine->checks->verdict->len; i++) {
        const AviRecord *record =
            &g_array_index(machine->checks->verdict, AviRecord, i);

        if (record->kind == AVI_RECORD_COUNTER &&
            record->code == AVI_SEEN_UNCHECKED) {
            unfollowed += record->other.number;
        }
    }
    g_assert_cmpuint(unfollowed, >, 0);
    g_assert_cmpuint(machine->checks->findings, ==, 1);
}

static void test_a_driver_that_never_waits_is_bounded(void)
{
    g_autoptr(Machine) machine = new_machine(false);

    machine_store(machine, LEAF, 0);
    for (unsigned i = 0; i <= AVI_HISTORY_LENGTH; i++) {
        queue(machine, HOST_DEVICE, i ? 0 : IOVA);
    }
    machine_store(machine, LEAF + 8, 0);
    queue(machine, HOST_DEVICE, IOVA + PAGE(1));
    g_free(findings(machine));
    g_assert_cmpuint(machine_check_now(machine, AVI_SETTLED), ==,
                     1);
}

static void test_restore_follows_anew(void)
{
    g_autoptr(Machine) machine = new_machine(false);
    g_autoptr(GBytes) saved = avi_save(machine->iommu);
    uint32_t watched = machine->checks->watched_pages;

    machine_store(machine, LEAF, 0);
    avi_reset(machine->iommu);
    g_assert_cmpuint(machine->checks->watched_pages, ==, 0);
    g_assert_null(avi_load(machine->iommu, g_bytes_get_data(saved, NULL),
                           g_bytes_get_size(saved)));
    g_assert_cmpuint(machine->checks->watched_pages, ==, watched);
    g_free(findings(machine));
    g_assert_cmpuint(machine->checks->findings, ==, 0);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(all_cases); i++) {
        g_test_add_data_func(all_cases[i].name, &all_cases[i], test_case);
    }
    g_test_add_func("/pending/told-once", test_one_bug_is_told_once);
    g_test_add_func("/pending/every-bit", test_every_bit);
    g_test_add_func("/pending/bounded", test_work_is_bounded);
    g_test_add_func("/pending/never-waits",
                    test_a_driver_that_never_waits_is_bounded);
    g_test_add_func("/pending/restore", test_restore_follows_anew);
    return g_test_run();
}
