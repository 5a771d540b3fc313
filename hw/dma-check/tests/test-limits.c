/*
 * Each limit of the checker, once exceeded, makes the run inconclusive
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include <string.h>
#include "../invalidation/tracker.h"
#include "checked.h"

#define SPARE(n)    PAGE(24 + (n))
#define DTE(device) (DEVICE_TABLE + 32 * (device))
#define DEVICES     (AVI_PAGE_SIZE / 32)
/* Tables here can be linked, but not read. */
#define BEYOND_RAM(n)   (RAM_SIZE + PAGE(n))

static uint64_t table_entry(uint64_t table, unsigned level)
{
    return table | HOST_BITS | avi_put(AVI_HOST_NEXT_LEVEL, level);
}

static void attach(Machine *machine, uint16_t device, uint16_t domain,
                   uint64_t root, unsigned mode)
{
    const uint64_t dte[] = {
        AVI_DTE0_V | AVI_DTE0_TV | AVI_DTE0_IR | AVI_DTE0_IW | root |
        avi_put(AVI_DTE0_MODE, mode), domain | AVI_DTE1_IOTLB
    };

    machine_store_bytes(machine, DTE(device), dte, sizeof(dte));
}

static void request(Machine *machine, AviRequestKind kind, uint16_t device,
                    uint64_t address)
{
    AviRequest request = { kind, address, AVI_NO_PASID, device };
    AviFault fault;
    AviPage page;

    avi_translate(machine->iommu, &request, &page, &fault);
}

static void fill(Machine *machine, uint64_t table, unsigned count,
                 uint64_t entry)
{
    for (unsigned i = 0; i < count; i++) {
        machine_store(machine, table + i * 8, entry);
    }
}

/* Links @count level 3 tables, below which each table has @fan_out others. */
static void link_directories(Machine *machine, unsigned count, unsigned fan_out)
{
    machine->fan_out_beyond_ram = fan_out;
    attach(machine, 4, 4, SPARE(0), 4);
    for (unsigned i = 0; i < count; i++) {
        machine_store(machine, SPARE(0) + i * 8,
                      table_entry(PAGE(FIRST_MADE_UP_PAGE + i), 3));
    }
}

static void many_tables(Machine *machine)
{
    link_directories(machine, 1, 512);
}

static void many_directories(Machine *machine)
{
    link_directories(machine, 512, 15);
}

static void many_tables_on_a_page(Machine *machine)
{
    for (unsigned device = 4; device < DEVICES; device++) {
        machine_store(machine, DTE(device) + 16,
                      AVI_DTE2_IV | (SPARE(0) + device / 4 * 64) |
                      avi_put(AVI_DTE2_INT_ORDER, device % 4) |
                      avi_put(AVI_DTE2_INT_CONTROL, AVI_INT_REMAP));
    }
}

/* Each page is read as five directories, which skip down to one table. */
static void many_parents(Machine *machine)
{
    for (unsigned i = 0; i < 35; i++) {
        fill(machine, SPARE(i / 5), 512, table_entry(HOST_TABLE(1), 1));
        attach(machine, 4 + i, 4 + i, SPARE(i / 5), 2 + i % 5);
    }
}

static void many_places(Machine *machine)
{
    fill(machine, HOST_TABLE(2), 200, table_entry(HOST_TABLE(1), 1));
    machine_store(machine, HOST_TABLE(1), 0);
}

static void many_links_above(Machine *machine)
{
    fill(machine, HOST_TABLE(2), 40, table_entry(HOST_TABLE(1), 1));
    fill(machine, HOST_TABLE(3), 40, table_entry(HOST_TABLE(2), 2));
    machine_store(machine, HOST_TABLE(1), 0);
}

/* Each store leaves a directory pending at each of 256 places. */
static void many_pending(Machine *machine)
{
    fill(machine, HOST_TABLE(3), 128, table_entry(HOST_TABLE(2), 2));
    for (unsigned i = 1; i < 300; i++) {
        machine_store(machine, HOST_TABLE(2) + i * 8,
                      table_entry(BEYOND_RAM(i), 1));
        machine_store(machine, HOST_TABLE(2) + i * 8, 0);
    }
}

static void many_commands_without_a_wait(Machine *machine)
{
    for (unsigned i = 0; i <= AVI_HISTORY_LENGTH; i++) {
        machine_command(machine, avi_put(AVI_CMD0_OPCODE,
                                         AVI_INVALIDATE_DEVTAB_ENTRY), 0);
    }
}

static void many_ats_devices(Machine *machine)
{
    for (unsigned device = 4; device < 4 + 33; device++) {
        attach(machine, device, HOST_DEVICE, HOST_TABLE(3), 3);
        request(machine, AVI_REQUEST_TRANSLATION, device, 0);
    }
}

static void many_ats_entries(Machine *machine)
{
    for (unsigned level = 1; level <= 3; level++) {
        uint64_t *table = word_at(machine, HOST_TABLE(level));

        for (unsigned i = 1; i < 512; i++) {
            table[i] = table[0];
        }
    }
    for (unsigned page = 0; page <= AVI_MAX_ATS_ENTRIES; page++) {
        request(machine, AVI_REQUEST_TRANSLATION, HOST_DEVICE, PAGE(page));
    }
}

static void many_held_buffers(Machine *machine)
{
    AviRequest request = { .pasid = AVI_NO_PASID, .device = HOST_DEVICE };

    for (unsigned i = 0; i <= 16384; i++) {
        avi_hold_buffer(machine->iommu, &request, 1, (char *)machine->ram + i);
    }
}

static void many_page_requests(Machine *machine)
{
    for (unsigned i = 0; i <= 512; i++) {
        uint64_t tail;

        avi_request_page(machine->iommu, &(AviPageRequest) {
            .device = GUEST_DEVICE, .pasid = 1, .group = i % 512,
            .read = true, .last = true,
        });
        avi_read_register(machine->iommu, AVI_REG_PPR_TAIL, 8, &tail);
        machine_write_register(machine, AVI_REG_PPR_HEAD, 8, tail);
    }
}

/* Pages of 8 KiB, of which only the first slot is filled in */
static void many_uneven_pages(Machine *machine)
{
    uint64_t *table = word_at(machine, HOST_TABLE(1));

    for (unsigned i = 0; i < 512; i++) {
        table[i] = i % 2 ? 0 : table_entry(DATA, AVI_HOST_SIZED_LEAF);
    }
    word_at(machine, HOST_TABLE(2))[1] = *word_at(machine, HOST_TABLE(2));
    for (unsigned i = 0; i <= 256; i++) {
        request(machine, AVI_REQUEST_DMA, HOST_DEVICE, PAGE(2 * i));
    }
}

typedef struct Limit {
    const char *name;
    void (*exceed)(Machine *machine);
    const char *words;
} Limit;

#define LIMIT(exceed, words) { "/limits/" #exceed, exceed, words }

static const Limit limits[] = {
    LIMIT(many_tables, "tables beyond 131,072"),
    LIMIT(many_directories, "directories beyond"),
    LIMIT(many_tables_on_a_page, "on one page"),
    LIMIT(many_parents, "entries point at"),
    LIMIT(many_places, "256 addresses"),
    LIMIT(many_links_above, "links above"),
    LIMIT(many_pending, "pending invalidations"),
    LIMIT(many_commands_without_a_wait, "completion waits"),
    LIMIT(many_ats_devices, "32 ATS devices"),
    LIMIT(many_ats_entries, "ATS entries"),
    LIMIT(many_held_buffers, "buffers held"),
    LIMIT(many_page_requests, "page request groups"),
    LIMIT(many_uneven_pages, "slots differed"),
};

static void test_limit(const void *opaque)
{
    const Limit *limit = opaque;
    g_autoptr(Machine) machine = machine_new(NULL);

    /* That limit matters only where stores cannot be seen. */
    machine_check(machine, (Setup) {
        AVI_DEFAULT_GRACE_NS,
        .watches_stores = limit->exceed != many_ats_entries
    });
    g_assert_false(machine_left_unchecked(machine, "unchecked"));
    limit->exceed(machine);
    g_assert_true(machine_left_unchecked(machine, limit->words));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(limits); i++) {
        g_test_add_data_func(limits[i].name, &limits[i], test_limit);
    }
    return g_test_run();
}
