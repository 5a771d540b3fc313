/*
 * Saving and restoring, and what is derived from a configuration
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include <string.h>
#include "../device/archive.h"
#include "machine.h"

static GBytes *warm_state(void)
{
    g_autoptr(Machine) machine = machine_new(NULL);
    AviFault fault;
    AviPage page;

    for (unsigned device = HOST_DEVICE; device <= NESTED_DEVICE; device++) {
        machine_dma(machine, device, 0, true, &page, &fault);
    }
    return avi_save(machine->iommu);
}

static const char *load(Machine *machine, GBytes *state, size_t size)
{
    return avi_load(machine->iommu, g_bytes_get_data(state, NULL), size);
}

static void test_round_trip(void)
{
    g_autoptr(Machine) machine = machine_new(NULL);
    g_autoptr(GBytes) state = warm_state();
    g_autoptr(GBytes) again = NULL;
    AviFault fault;
    AviPage page;

    g_assert_null(load(machine, state, g_bytes_get_size(state)));
    again = avi_save(machine->iommu);
    g_assert_true(g_bytes_equal(state, again));

    /* The guest entry serves, and a host invalidation still finds it. */
    *word_at(machine, GUEST_TABLE(1)) = 0;
    g_assert_cmpint(machine_dma(machine, NESTED_DEVICE, 0, true, &page, &fault),
                    ==, AVI_GRANTED);
    machine_command(machine,
                    avi_put(AVI_CMD0_OPCODE, AVI_INVALIDATE_IOMMU_PAGES) |
                    avi_put(AVI_PAGES0_DOMAIN, NESTED_DEVICE), 0);
    g_assert_cmpint(machine_dma(machine, NESTED_DEVICE, 0, true, &page, &fault),
                    ==, AVI_FAULTED);
}

static void test_truncated(void)
{
    g_autoptr(Machine) machine = machine_new(NULL);
    g_autoptr(GBytes) state = warm_state();

    for (size_t size = 0; size < g_bytes_get_size(state); size += 7) {
        g_assert_nonnull(load(machine, state, size));
    }
}

static void test_other_configuration(void)
{
    g_autoptr(GBytes) state = warm_state();
    g_autoptr(Machine) machine = NULL;
    AviConfig config;

    g_assert_true(avi_config_init(&config, "cezanne"));
    machine = machine_new(&config);
    g_assert_nonnull(strstr(load(machine, state, g_bytes_get_size(state)),
                            "other features"));
}

static void test_foreign_archive_is_refused(void)
{
    g_autoptr(Machine) machine = machine_new(NULL);
    g_autofree uint8_t *data = NULL;
    size_t size;

    machine_observe(machine, &(AviTraceOptions) { .record_guest = true });
    data = g_bytes_unref_to_data(avi_save_observers(machine->iommu, "ours"),
                                 &size);
    g_assert_false(avi_load_observers(machine->iommu, "other", data, size));
    g_assert_false(avi_load_observers(machine->iommu, "ours", data, size - 1));
    g_assert_false(avi_load_observers(machine->iommu, "ours", data, 3));
    data[size / 2] ^= 1;
    g_assert_false(avi_load_observers(machine->iommu, "ours", data, size));
    data[size / 2] ^= 1;
    g_assert_true(avi_load_observers(machine->iommu, "ours", data, size));
}

/* It lacks the last word of the configuration, and the end of the state. */
static void test_version_1(void)
{
    const size_t config_end = 8 * (4 + 3 * AVI_CACHE_COUNT);
    const size_t state_start = config_end + 8;
    const size_t state_end = state_start + sizeof(AviState);
    g_autoptr(Machine) machine = machine_new(NULL);
    g_autoptr(GByteArray) old = g_byte_array_new();
    g_autoptr(GBytes) state = warm_state();
    g_autoptr(GBytes) again = NULL;
    size_t size;
    const uint8_t *new = g_bytes_get_data(state, &size);

    g_byte_array_append(old, new, config_end);
    g_byte_array_append(old, new + state_start,
                        offsetof(AviState, guest_interrupts));
    g_byte_array_append(old, new + state_end, size - state_end);
    old->data[0] = 1;
    old->data[8 + 21 / 8] &= ~AVI_BIT(21 % 8);

    g_assert_null(avi_load(machine->iommu, old->data, old->len));
    again = avi_save(machine->iommu);
    g_assert_cmpmem(g_bytes_get_data(again, NULL) + state_end, size - state_end,
                    new + state_end, size - state_end);

    old->data[0] = 3;
    g_assert_nonnull(strstr(avi_load(machine->iommu, old->data, old->len),
                            "unknown version"));
}

/* The first three are what real parts report, less the capability's links. */
static void test_cezanne(void)
{
    g_autoptr(GBytes) header = NULL;
    AviConfig config;

    avi_config_init(&config, "cezanne");
    g_assert_cmphex(avi_capability_header(&config), ==, 0x190b0000);
    g_assert_cmphex(avi_capability_misc(&config), ==, 0x00203040);
    g_assert_cmphex(avi_ivhd_features(&config), ==, 0x80048f6f);
    g_assert_cmphex(avi_mmio_size(&config), ==, 0x80000);

    header = avi_trace_header(&config, &(AviTraceOptions) { 0 }, false);
    g_assert_cmpmem(g_bytes_get_data(header, NULL), 12, "AMDVITRC\1\0\0", 12);
    g_assert_cmpuint(g_bytes_get_size(header) % AVI_RECORD_SIZE, ==, 0);
}

static void test_everything_has_a_name(void)
{
    for (AviCounter id = AVI_COUNT_NOTHING + 1; id < AVI_COUNTER_COUNT; id++) {
        g_assert_nonnull(avi_counter_name(id));
    }
    for (AviReason reason = 0; reason < AVI_REASON_COUNT; reason++) {
        g_assert_nonnull(avi_reason_text(reason));
        g_assert_nonnull(avi_event_name(avi_reason_event(reason)));
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/state/round-trip", test_round_trip);
    g_test_add_func("/state/version-1", test_version_1);
    g_test_add_func("/state/truncated", test_truncated);
    g_test_add_func("/state/other-configuration", test_other_configuration);
    g_test_add_func("/state/foreign-archive", test_foreign_archive_is_refused);
    g_test_add_func("/config/cezanne", test_cezanne);
    g_test_add_func("/config/names", test_everything_has_a_name);
    return g_test_run();
}
