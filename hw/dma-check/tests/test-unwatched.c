/*
 * The checker where stores cannot be seen, and walks must find what is stale
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include <string.h>
#include "checked.h"

#define GRACE       1000
#define ALL_PAGES   (AVI_BITS(62, 12) | AVI_CMD1_SIZE)

static Machine *checked_machine(uint32_t entries)
{
    AviConfig config;
    Machine *machine;

    avi_config_init(&config, "full");
    config.npcache = true;
    for (AviCacheId id = 0; id < AVI_CACHE_COUNT; id++) {
        config.caches[id].entries = entries;
    }
    machine = machine_new(&config);
    machine_check(machine, (Setup) { GRACE });
    machine->records = g_array_new(false, false, sizeof(AviRecord));
    return machine;
}

static void dma(Machine *machine, uint16_t device, uint64_t address)
{
    AviFault fault;
    AviPage page;

    machine_dma(machine, device, address, true, &page, &fault);
}

static void request(Machine *machine, AviRequestKind kind, uint16_t device,
                    uint64_t address)
{
    AviRequest request = {
        kind, address, device == HOST_DEVICE ? AVI_NO_PASID : 1, device, true
    };
    AviFault fault;
    AviPage page;

    if (kind == AVI_REQUEST_TRANSLATED_DMA) {
        request.pasid = AVI_NO_PASID;
    }
    avi_translate(machine->iommu, &request, &page, &fault);
}

static uint64_t opcode(AviOpcode code)
{
    return avi_put(AVI_CMD0_OPCODE, code);
}

static void flush(Machine *machine, uint16_t domain, uint64_t word1)
{
    machine_command(machine, opcode(AVI_INVALIDATE_IOMMU_PAGES) |
                    avi_put(AVI_PAGES0_DOMAIN, domain) |
                    !!(word1 & AVI_CMD1_GN), word1);
}

static void mark(Machine *machine, AviMarkerKind kind, uint64_t first,
                 uint64_t last)
{
    machine_mark(machine, kind | avi_put(AVI_MARKER0_ID, HOST_DEVICE), first,
                 last);
}

static uint64_t end(Machine *machine)
{
    return machine_check_now(machine, AVI_POWERED_OFF);
}

static bool has_said(Machine *machine, const char *text)
{
    g_autoptr(GString) all = g_string_new(NULL);

    for (unsigned i = 0; i < machine->records->len; i++) {
        const AviRecord *record =
            &g_array_index(machine->records, AviRecord, i);
        const char *payload = (const char *)record + AVI_PAYLOAD_OFFSET;

        if (record->kind == AVI_RECORD_PAYLOAD) {
            g_string_append_len(all, payload,
                                strnlen(payload, AVI_PAYLOAD_BYTES));
        }
    }
    return strstr(all->str, text);
}

/*
 * Whatever a random edit makes of the tables, and however small the caches, a
 * finding comes just when a request would be answered wrongly without a flush.
 */
static void test_findings_match_behaviour(void)
{
    static const uint64_t tables[] = {
        HOST_TABLE(1), HOST_TABLE(2), HOST_TABLE(3), GUEST_TABLE(1),
        GUEST_TABLE(2), GUEST_TABLE(4), GCR3_TABLE(1) + 8,
    };
    static const uint64_t bits[] = {
        AVI_ENTRY_PRESENT, AVI_GUEST_WRITE, AVI_HOST_IW, PAGE(1), AVI_BIT(3),
        AVI_BIT(55),
    };
    g_autoptr(GRand) rand = g_rand_new_with_seed(1);
    unsigned wrong_rounds = 0;

    for (unsigned round = 0; round < 2000; round++) {
        g_autoptr(Machine) machine = checked_machine(round % 2 ? 64 : 1);
        uint16_t device =
            g_rand_int_range(rand, HOST_DEVICE, NESTED_DEVICE + 1);
        AviRequest write = {
            .pasid = device == HOST_DEVICE ? AVI_NO_PASID : 1, .device = device,
            .write = true
        };
        bool flushes = g_rand_boolean(rand);
        AviPage cold, warm;
        AviFault fault;
        AviPath path;
        bool is_wrong;

        avi_translate(machine->iommu, &write, &warm, &fault);
        *word_at(machine, tables[g_rand_int(rand) % G_N_ELEMENTS(tables)]) ^=
            bits[g_rand_int(rand) % G_N_ELEMENTS(bits)];
        is_wrong = avi_explain(machine->iommu, &write, &path, &cold, &fault) !=
                   AVI_GRANTED || cold.address != warm.address;
        dma(machine, device, 0);
        dma(machine, device, PAGE(20));
        if (flushes) {
            flush(machine, device, ALL_PAGES | AVI_CMD1_PDE);
        }

        /* The mark makes host tables shared ones, with rules of their own. */
        if (!has_said(machine, "shared entry")) {
            g_assert_cmpint(end(machine) > 0, ==, is_wrong && !flushes);
            wrong_rounds += is_wrong && !flushes;
        }
    }
    g_assert_cmpuint(wrong_rounds, >, 300);
}

static void test_nearest_misses(void)
{
    const uint64_t guest = AVI_CMD1_GN, pde = AVI_CMD1_PDE;
    const uint64_t pages = opcode(AVI_INVALIDATE_IOMMU_PAGES);
    const uint64_t ats = opcode(AVI_INVALIDATE_IOTLB_PAGES);
    const uint64_t host_pages = pages | avi_put(AVI_PAGES0_DOMAIN, HOST_DEVICE);
    const uint64_t guest_pages = pages | avi_put(AVI_PAGES0_DOMAIN,
                                                 GUEST_DEVICE);
    const uint64_t dte = DEVICE_TABLE + 32 * HOST_DEVICE;
    const struct {
        uint16_t device;
        uint64_t cleared;
        uint64_t command[2];
        const char *why;
    } cases[] = {
        { HOST_DEVICE, HOST_TABLE(1), { host_pages, PAGE(1) }, "other-range" },
        { HOST_DEVICE, HOST_TABLE(1), { guest_pages, 0 }, "other-domain" },
        { HOST_DEVICE, HOST_TABLE(1), { host_pages, guest }, "guest-for-host" },
        { HOST_DEVICE, HOST_TABLE(2), { host_pages, 0 }, "no-pde" },
        { HOST_DEVICE, HOST_TABLE(1), { host_pages, 0 }, "not-for-device" },
        { HOST_DEVICE, HOST_TABLE(1), { ats | 9, 0 }, "other-device" },
        { HOST_DEVICE,
          HOST_TABLE(1),
          { ats | HOST_DEVICE, guest },
          "guest-for-host" },
        { HOST_DEVICE, dte, { host_pages, 0 }, "not-for-dte" },
        { HOST_DEVICE,
          dte,
          { opcode(AVI_INVALIDATE_DEVTAB_ENTRY), 0 },
          "other-device" },
        { GUEST_DEVICE, GUEST_TABLE(1), { guest_pages, guest }, "other-pasid" },
        { GUEST_DEVICE,
          GUEST_TABLE(1),
          { ats | GUEST_DEVICE | avi_put(AVI_IOTLB0_PASID_7_0, 2), guest },
          "other-pasid" },
        { GUEST_DEVICE, GUEST_TABLE(2), { guest_pages, 0 }, "host-for-guest" },
        { GUEST_DEVICE,
          GCR3_TABLE(1) + 8,
          { guest_pages | 1, guest | pde },
          "not-for-gcr3" },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Machine) machine = checked_machine(64);

        request(machine, AVI_REQUEST_TRANSLATION, cases[i].device, 0);
        *word_at(machine, cases[i].cleared) = 0;
        machine_command(machine, cases[i].command[0], cases[i].command[1]);
        g_assert_cmpuint(end(machine), >, 0);
        g_assert_true(has_said(machine, cases[i].why));
    }
}

/* A prefetch that invalidates would have dropped the entry, had it run. */
static void test_pending_prefetch_is_the_nearest_miss(void)
{
    g_autoptr(Machine) machine = checked_machine(64);

    dma(machine, HOST_DEVICE, 0);
    *word_at(machine, HOST_TABLE(1)) = 0;
    machine_command(machine, 0, 0);
    machine_command(machine, opcode(AVI_PREFETCH_IOMMU_PAGES) | HOST_DEVICE,
                    AVI_PREFETCH1_INVAL);
    g_assert_cmpuint(end(machine), ==, 1);
    g_assert_true(has_said(machine, "ring-stopped"));
}

static void test_device_cache(void)
{
    g_autoptr(Machine) machine = checked_machine(64);

    request(machine, AVI_REQUEST_TRANSLATION, HOST_DEVICE, 0);
    request(machine, AVI_REQUEST_TRANSLATION, HOST_DEVICE, 0);
    request(machine, AVI_REQUEST_TRANSLATED_DMA, HOST_DEVICE, DATA);
    mark(machine, AVI_MARK_EDIT, 0, PAGE(1) - 1);
    *word_at(machine, HOST_TABLE(1)) = 0;
    flush(machine, HOST_DEVICE, 0);
    request(machine, AVI_REQUEST_TRANSLATED_DMA, HOST_DEVICE, DATA);
    g_assert_cmpuint(machine->checks->findings, ==, 0);

    mark(machine, AVI_MARK_REVOKE, 0, PAGE(1) - 1);
    g_assert_nonnull(
        strstr(machine->checks->headline, "device translation left"));
    request(machine, AVI_REQUEST_TRANSLATED_DMA, HOST_DEVICE, DATA);
    g_assert_nonnull(
        strstr(machine->checks->headline, "device translation used"));
}

static void test_foreign_entries(void)
{
    g_autoptr(Machine) machine = checked_machine(64);
    uint64_t *owner = word_at(machine, DEVICE_TABLE + 32 * HOST_DEVICE);
    uint64_t *other = word_at(machine, DEVICE_TABLE + 32 * 5);

    memcpy(other, owner, 32);
    other[0] = (other[0] & ~AVI_ADDRESS) | PAGE(20);
    dma(machine, HOST_DEVICE, 0);
    dma(machine, HOST_DEVICE, PAGE(1));
    dma(machine, 5, 0);
    g_assert_nonnull(
        strstr(machine->checks->headline, "another's translation"));

    owner[1] = 0;
    machine_command(machine, opcode(AVI_INVALIDATE_DEVTAB_ENTRY) | HOST_DEVICE,
                    0);
    dma(machine, 5, PAGE(1));
    g_assert_nonnull(strstr(machine->checks->headline, "earlier owner"));
}

static void test_shared_entries(void)
{
    const struct {
        unsigned level;
        uint64_t flipped;
        const char *said;
    } cases[] = {
        { 1, AVI_BIT(10), "\"software_bits\": 1024" },
        { 1, AVI_BIT(53) | AVI_BIT(57), "software bit" },
        { 2, AVI_GUEST_LARGE, "differently" },
        { 2, AVI_BIT(9), "differently" },
    };

    for (size_t i = 0; i < 2 * G_N_ELEMENTS(cases); i++) {
        g_autoptr(Machine) machine = checked_machine(64);
        bool is_marked = i % 2;

        *word_at(machine, HOST_TABLE(3)) |= is_marked ? AVI_MOUNT_MARK : 0;
        *word_at(machine, HOST_TABLE(cases[i / 2].level)) ^=
            cases[i / 2].flipped;
        dma(machine, HOST_DEVICE, 0);
        g_assert_cmpint(has_said(machine, cases[i / 2].said), ==, is_marked);
    }
}

static void test_freed_table(void)
{
    g_autoptr(Machine) machine = checked_machine(64);

    dma(machine, HOST_DEVICE, 0);
    mark(machine, AVI_MARK_FREE_TABLE, PAGE(20), PAGE(20));
    g_assert_cmpuint(machine->checks->findings, ==, 0);
    mark(machine, AVI_MARK_FREE_TABLE, HOST_TABLE(1), HOST_TABLE(1));
    g_assert_true(has_said(machine, "table-freed"));
}

static void test_held_buffers(void)
{
    g_autoptr(Machine) machine = checked_machine(64);
    AviRequest first = { .pasid = AVI_NO_PASID, .device = HOST_DEVICE };
    AviRequest alias = first;

    /* One of two holds of a page has gone, and there is no telling which. */
    alias.address = DATA;
    avi_hold_buffer(machine->iommu, &first, PAGE(1), machine);
    avi_hold_buffer(machine->iommu, &alias, PAGE(1), machine);
    avi_release_buffer(machine->iommu, HOST_DEVICE, machine);
    *word_at(machine, HOST_TABLE(1)) = 0;
    flush(machine, HOST_DEVICE, 0);
    avi_release_buffer(machine->iommu, HOST_DEVICE, machine);

    avi_hold_buffer(machine->iommu, &alias, PAGE(2), machine);
    flush(machine, HOST_DEVICE, ALL_PAGES);
    g_assert_cmpuint(machine->checks->findings, ==, 0);
    word_at(machine, HOST_TABLE(1))[17] = 0;
    flush(machine, HOST_DEVICE, ALL_PAGES);
    g_assert_nonnull(strstr(machine->checks->headline, "holds it"));
}

/* The entry for the third of four pages changes, before or after its hold. */
static void test_held_pages_of_one_transfer(void)
{
    static const struct { uint64_t before, after; bool is_revoked; } cases[] = {
        { PAGE(3) | HOST_BITS, PAGE(3) | HOST_BITS, false },
        { PAGE(9) | HOST_BITS, PAGE(9) | HOST_BITS, false },
        { PAGE(3) | HOST_BITS, PAGE(9) | HOST_BITS, true },
        { PAGE(3) | HOST_BITS, 0, true },
        { 0, 0, false },
        { PAGE(3) | AVI_ENTRY_PRESENT | AVI_HOST_IW, 0, false },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Machine) machine = checked_machine(64);
        AviRequest read = { .pasid = AVI_NO_PASID, .device = HOST_DEVICE };

        word_at(machine, HOST_TABLE(1))[3] = cases[i].before;
        for (unsigned page = 1; page <= 4; page++) {
            read.address = PAGE(page);
            avi_hold_buffer(machine->iommu, &read, PAGE(1),
                            word_at(machine, PAGE(page)));
        }
        word_at(machine, HOST_TABLE(1))[3] = cases[i].after;
        flush(machine, HOST_DEVICE, ALL_PAGES);
        g_assert_cmpuint(machine->checks->findings, ==, cases[i].is_revoked);
    }
}

static void test_use_is_not_forgotten_at_a_reset(void)
{
    g_autoptr(Machine) machine = checked_machine(64);

    dma(machine, HOST_DEVICE, 0);
    *word_at(machine, HOST_TABLE(1)) = 0;
    dma(machine, HOST_DEVICE, 0);
    *word_at(machine, HOST_TABLE(1)) = DATA | HOST_BITS;
    machine_check_now(machine, AVI_IN_PASSING);
    g_assert_cmpuint(machine->checks->findings, ==, 0);
    avi_reset(machine->iommu);
    g_assert_nonnull(strstr(machine->checks->headline, "translation used"));
}

/* Each stack makes a kind of its own. */
static void test_kinds_of_finding_are_bounded(void)
{
    g_autoptr(Machine) machine = checked_machine(64);

    for (unsigned round = 0; round < 4100; round++) {
        machine->checks->registers = (AviRegisters) { .ip = round,
                                                      .levels = 4 };
        flush(machine, HOST_DEVICE, 0);
        *word_at(machine, HOST_TABLE(1)) = DATA | HOST_BITS;
        dma(machine, HOST_DEVICE, 0);
        *word_at(machine, HOST_TABLE(1)) = 0;
        mark(machine, AVI_MARK_REVOKE, 0, 0);
    }
    g_assert_cmpuint(machine->checks->findings, ==, 4096);
    g_assert_cmpuint(end(machine), ==, 4100);
}

static void test_sweeps_reach_every_entry_in_turn(void)
{
    g_autoptr(Machine) machine = checked_machine(AVI_DEFAULT_CACHE_ENTRIES);
    const unsigned count = 150 * 512;

    /* One table serves for all. */
    for (unsigned i = 0; i < 512; i++) {
        word_at(machine, HOST_TABLE(1))[i] = DATA | HOST_BITS;
        word_at(machine, HOST_TABLE(2))[i] = *word_at(machine, HOST_TABLE(2));
    }
    for (unsigned page = 0; page < count; page++) {
        dma(machine, HOST_DEVICE, PAGE(page));
    }
    memset(word_at(machine, HOST_TABLE(1)), 0, AVI_PAGE_SIZE);

    g_array_set_size(machine->records, 0);
    /* Two sweeps find them all, and the last are overdue at the third. */
    for (unsigned sweeps = 1; sweeps <= 3; sweeps++) {
        machine_wait(machine, AVI_DEFAULT_GRACE_NS);
        g_assert_cmpint(machine->records->len >= count, ==, sweeps == 3);
    }
    g_assert_cmpuint(machine->checks->findings, ==, 1);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/unwatched/behaviour", test_findings_match_behaviour);
    g_test_add_func("/unwatched/nearest-misses", test_nearest_misses);
    g_test_add_func("/unwatched/pending-prefetch",
                    test_pending_prefetch_is_the_nearest_miss);
    g_test_add_func("/unwatched/device-cache", test_device_cache);
    g_test_add_func("/unwatched/foreign", test_foreign_entries);
    g_test_add_func("/unwatched/shared", test_shared_entries);
    g_test_add_func("/unwatched/freed-table", test_freed_table);
    g_test_add_func("/unwatched/held-buffers", test_held_buffers);
    g_test_add_func("/unwatched/held-pages", test_held_pages_of_one_transfer);
    g_test_add_func("/unwatched/reset", test_use_is_not_forgotten_at_a_reset);
    g_test_add_func("/unwatched/bound", test_kinds_of_finding_are_bounded);
    g_test_add_func("/unwatched/sweeps", test_sweeps_reach_every_entry_in_turn);
    return g_test_run();
}
