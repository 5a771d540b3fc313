/*
 * Filters and injections, and what users write to ask for them
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include <string.h>
#include "../trace/filter.h"
#include "machine.h"

static void test_filters(void)
{
    const AviRecord records[] = {
        { AVI_RECORD_COMMAND, AVI_INVALIDATE_IOMMU_PAGES, AVI_NAMES_NO_DEVICE,
          .domain = 16, .shift = 21 },
        { AVI_RECORD_WINDOW },
        { AVI_RECORD_COMMAND, AVI_PREFETCH_IOMMU_PAGES, AVI_NAMES_NO_DOMAIN },
        { AVI_RECORD_TRANSLATION, .device = 0x128, .address = 0x5000 },
        { AVI_RECORD_STEP },
        { AVI_RECORD_MARKER, AVI_MARK_MAP, AVI_NAMES_NO_DEVICE, .domain = 16,
          .address = 0x4000, .marker.last = 0x5000 },
        { AVI_RECORD_MARKER, AVI_MARK_TEXT },
        { AVI_RECORD_FINDING },
    };
    const struct {
        AviCriterion criterion;
        const char *list;
        const char *kept;
    } cases[] = {
        { AVI_BY_DEVICE, "00:01.0+01:05.0", "...xx.xx" },
        { AVI_BY_DOMAIN, "0x10", "xx...xxx" },
        { AVI_BY_RANGE, "0x200000-0x300000", "......xx" },
        { AVI_BY_RANGE, "20480", "xx.xxxxx" },
        { AVI_BY_KIND, "invalidation+mapping", "xx...x.x" },
        { AVI_BY_KIND, "translation", "...xx..x" },
        { AVI_BY_DEVICE, "00:20.0" },
        { AVI_BY_DOMAIN, "65536" },
        { AVI_BY_RANGE, "2-1" },
        { AVI_BY_RANGE, "1+" },
        { AVI_BY_KIND, "" },
        { AVI_BY_KIND, "flush" },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        AviFilter filter = { 0 };
        char kept[G_N_ELEMENTS(records) + 1] = "";
        bool is_valid = !avi_filter_add(&filter, cases[i].criterion,
                                        cases[i].list);

        for (size_t r = 0; r < G_N_ELEMENTS(records); r++) {
            kept[r] = avi_filter_keeps(&filter, &records[r]) ? 'x' : '.';
        }
        g_assert_cmpstr(is_valid ? kept : NULL, ==, cases[i].kept);
        g_assert_cmpint(avi_filter_names(&filter, AVI_RECORD_TRANSLATION), ==,
                        g_str_equal(cases[i].list, "translation"));
        avi_filter_clear(&filter);
    }
}

static void test_injection_syntax(void)
{
    static const char *const wrong[] = {
        "", "drop", "drop:", "drop:0", "drop:+", "drop:-1", "skip:1",
        "drop:1:irte", "narrow:1:dte", "strip-pde:1:ats", "drop:1:dte:ats",
    };
    AviInjectionPlan plan = { .delay_ns = 5 };

    for (size_t i = 0; i < G_N_ELEMENTS(wrong); i++) {
        g_assert_nonnull(avi_parse_injection(wrong[i], &plan));
    }
    g_assert_null(avi_parse_injection("delay:3+:ats", &plan));
    g_assert_true(plan.injection == AVI_INJECT_DELAY && plan.spared == 2 &&
                  plan.repeats && plan.opcode == AVI_INVALIDATE_IOTLB_PAGES &&
                  plan.delay_ns == 5);
    g_assert_null(avi_parse_injection("off", &plan));
    g_assert_cmpint(plan.injection, ==, AVI_INJECT_NOTHING);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/trace/filters", test_filters);
    g_test_add_func("/trace/injection-syntax", test_injection_syntax);
    return g_test_run();
}
