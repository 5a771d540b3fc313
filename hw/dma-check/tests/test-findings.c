/*
 * How findings and warnings are counted, folded and told
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "checked.h"

/* A rule that gives findings, and two that give warnings */
#define STRICT  AVI_RULE_STALE_USE
#define NOISY   AVI_RULE_SPLIT_PAGE
#define QUIET   AVI_RULE_WAIT_ORDER

static Machine *checked_machine(void)
{
    Machine *machine = machine_new(NULL);

    machine_check(machine, (Setup) { 0 });
    return machine;
}

/* Returns whether it was described. */
static bool report(Machine *machine, AviRule rule, unsigned kind,
                   uint64_t cause)
{
    AviFinding finding = {
        machine->checks->checker, rule, "title", .variant = kind, .cause = cause
    };
    bool is_new = avi_is_new(&finding);

    avi_report(&finding, NULL);
    return is_new;
}

static uint64_t total(Machine *machine, AviSeen counter)
{
    uint64_t sum = 0;

    avi_sync_verdict(machine->checks->checker);
    for (unsigned i = 0; i < machine->checks->verdict->len; i++) {
        AviRecord *record = &g_array_index(machine->checks->verdict, AviRecord,
                                           i);

        if (record->kind == AVI_RECORD_COUNTER && record->code == counter) {
            sum += record->other.number;
        }
    }
    return sum;
}

static void test_warnings_are_no_findings(void)
{
    g_autoptr(Machine) machine = checked_machine();

    g_assert_true(report(machine, NOISY, 1, 0));
    g_assert_false(report(machine, NOISY, 1, 0));
    g_assert_cmpuint(machine->checks->findings, ==, 0);
    g_assert_cmpuint(machine_check_now(machine, AVI_IN_PASSING),
                     ==, 0);
    g_assert_cmpuint(total(machine, AVI_SEEN_FINDINGS), ==, 0);
    g_assert_cmpuint(total(machine, AVI_SEEN_WARNINGS), ==, 2);
}

static void test_noisy_warning_takes_no_others_room(void)
{
    g_autoptr(Machine) machine = checked_machine();
    unsigned warnings = 0, findings = 0;

    for (unsigned kind = 0; kind < 300; kind++) {
        warnings += report(machine, NOISY, kind, 0);
    }
    for (unsigned kind = 0; kind < 4100; kind++) {
        findings += report(machine, STRICT, kind, 0);
    }
    g_assert_cmpuint(warnings, ==, 256);
    g_assert_cmpuint(findings, ==, 4096);
    g_assert_true(report(machine, QUIET, 0, 0));
    g_assert_cmpuint(total(machine, AVI_SEEN_WARNINGS), ==, 301);
    g_assert_cmpuint(total(machine, AVI_SEEN_FINDINGS), ==, 4100);
}

static void test_undescribed_finding_is_recorded_beyond_the_quota(void)
{
    g_autoptr(Machine) machine = checked_machine();
    unsigned before;

    for (unsigned i = 0; i < 70000; i++) {
        report(machine, STRICT, i % 4096, 0);
    }
    before = machine->checks->verdict->len;
    report(machine, STRICT, 4096, 0);
    report(machine, STRICT, 4097, 0);
    g_assert_cmpuint(machine->checks->verdict->len, ==, before + 1);
}

static void test_host_hears_once_of_each_cause(void)
{
    g_autoptr(Machine) machine = checked_machine();

    g_assert_true(report(machine, NOISY, 1, 7));
    g_assert_true(report(machine, STRICT, 1, 7));
    g_assert_true(report(machine, STRICT, 2, 7));
    g_assert_cmpuint(machine->checks->findings, ==, 1);
    report(machine, STRICT, 3, 8);
    report(machine, STRICT, 4, 0);
    report(machine, STRICT, 5, 0);
    g_assert_cmpuint(machine->checks->findings, ==, 4);
}

/* Or a new bug could be taken for a repeat of one that is suppressed. */
static void test_each_kind_of_one_cause_is_described(void)
{
    g_autoptr(Machine) machine = checked_machine();

    for (unsigned kind = 0; kind < 100; kind++) {
        g_assert_true(report(machine, STRICT, kind, 7));
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/findings/warnings", test_warnings_are_no_findings);
    g_test_add_func("/findings/room", test_noisy_warning_takes_no_others_room);
    g_test_add_func("/findings/undescribed",
                    test_undescribed_finding_is_recorded_beyond_the_quota);
    g_test_add_func("/findings/causes", test_host_hears_once_of_each_cause);
    g_test_add_func("/findings/kinds-of-a-cause",
                    test_each_kind_of_one_cause_is_described);
    return g_test_run();
}
