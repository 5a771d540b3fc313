/*
 * Entries in words
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "machine.h"

static void test_two_readings(void)
{
    static const struct {
        AviStep step;
        const char *iommu;
        const char *cpu;
    } cases[] = {
        { { AVI_STAGE_HOST, 1, 0, 0x7000000000005067 },
          "4 KiB page at 0x5000 IR IW FC",
          "4 KiB page at 0x5000 RW US key=14" },
        { { AVI_STAGE_HOST, 2, 0, 0x2000000000005203 },
          "level 1 table at 0x5000 IR", "level 1 table at 0x5000 RW" },
        { { AVI_STAGE_HOST, 2, 0, 0x0400000000005067 },
          "2 MiB page at 0x0 misaligned=0x5000 reserved=0x400000000000000",
          "level 1 table at 0x5000 RW US" },
        { { AVI_STAGE_HOST, 1, 0, 0x4000000000011e01 },
          "16 KiB page at 0x10000 IW", "4 KiB page at 0x11000 key=8" },
        { { AVI_STAGE_HOST, 6, 0, 0 }, "not present", "no such table" },
        { { AVI_STAGE_GUEST, 3, 0, 0x8000000040002081 },
          "1 GiB page at 0x40000000 NX reserved=0x2000",
          "1 GiB page at 0x40000000 NX reserved=0x2000" },
        { { AVI_STAGE_GCR3, 1, 0, 0x5001 },
          "guest root at 0x5000", "no such table" },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *iommu = avi_describe_as_iommu(&cases[i].step);
        g_autofree char *cpu = avi_describe_as_cpu(&cases[i].step);

        g_assert_cmpstr(iommu, ==, cases[i].iommu);
        g_assert_cmpstr(cpu, ==, cases[i].cpu);
    }
}

/* A live entry of an EPYC 7302P, from a public log */
static void test_real_dte(void)
{
    const uint64_t dte[] = { 0x600000010dbb7603, 0xd, 0x2000000195bf6013, 0 };
    g_autofree char *text = avi_describe_dte(dte);

    g_assert_cmpstr(text, ==, "V TV IR IW DomainID=13 Mode=3 IV IntCtl=2 "
                    "IntTabLen=9 root=0x10dbb7000 interrupts=0x195bf6000");
}

static void test_explaining_changes_nothing(void)
{
    AviRequest request = { .pasid = 1, .device = NESTED_DEVICE, .write = true };
    g_autoptr(Machine) machine = machine_new(NULL);
    g_autoptr(Machine) untouched = machine_new(NULL);
    g_autoptr(GBytes) before = avi_save(machine->iommu);
    g_autoptr(GBytes) after = NULL;
    AviFault fault;
    AviPage page;
    AviPath path;

    g_assert_cmpint(avi_explain(machine->iommu, &request, &path, &page, &fault),
                    ==, AVI_GRANTED);
    /* 2 GCR3 and 4 guest entries; all but the first, and the page, take 3 */
    g_assert_cmpuint(path.length, ==, 6 + 6 * 3);

    after = avi_save(machine->iommu);
    g_assert_true(g_bytes_equal(before, after));
    g_assert_cmpmem(machine->ram, RAM_SIZE, untouched->ram, RAM_SIZE);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/inspect/two-readings", test_two_readings);
    g_test_add_func("/inspect/real-dte", test_real_dte);
    g_test_add_func("/inspect/harmless", test_explaining_changes_nothing);
    return g_test_run();
}
