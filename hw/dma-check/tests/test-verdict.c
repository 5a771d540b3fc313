/*
 * The verdict: exact, and small whatever the guest does
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "checked.h"

#define QUOTA       65536
#define TEXT        UINT64_C(0xffffffff81000000)

/* Places in the header's list of counters */
enum { FINDINGS = 0, DEVICES = 5 };

static Machine *checked_machine(void)
{
    Machine *machine = machine_new(NULL);

    machine_check(machine, (Setup) { AVI_DEFAULT_GRACE_NS });
    return machine;
}

static const AviRecord *record_at(const Machine *machine, unsigned index)
{
    return &g_array_index(machine->checks->verdict, AviRecord, index);
}

static unsigned count(const Machine *machine, AviRecordKind kind)
{
    unsigned found = 0;

    for (unsigned i = 0; i < machine->checks->verdict->len; i++) {
        found += record_at(machine, i)->kind == kind;
    }
    return found;
}

static uint64_t total(const Machine *machine, unsigned counter)
{
    uint64_t sum = 0;

    for (unsigned i = 0; i < machine->checks->verdict->len; i++) {
        const AviRecord *record = record_at(machine, i);

        if (record->kind == AVI_RECORD_COUNTER && record->code == counter) {
            sum += record->other.number;
        }
    }
    return sum;
}

static void mark_page_0(Machine *machine, AviMarkerKind kind)
{
    machine_mark(machine, kind | avi_put(AVI_MARKER0_ID, HOST_DEVICE), 0, 1);
}

static void cache_page_0(Machine *machine)
{
    AviFault fault;
    AviPage page;

    *word_at(machine, HOST_TABLE(1)) = DATA | HOST_BITS;
    machine_dma(machine, HOST_DEVICE, 0, true, &page, &fault);
}

static void revoke_page_0(Machine *machine)
{
    *word_at(machine, HOST_TABLE(1)) = 0;
    mark_page_0(machine, AVI_MARK_REVOKE);
}

static void test_repeats_and_resets_have_quotas(void)
{
    g_autoptr(Machine) machine = checked_machine();

    for (unsigned i = 0; i < 1 + QUOTA + 5; i++) {
        cache_page_0(machine);
        revoke_page_0(machine);
        machine_command(machine,
                        avi_put(AVI_CMD0_OPCODE, AVI_INVALIDATE_IOMMU_ALL), 0);
    }
    for (unsigned i = 0; i < QUOTA + 2; i++) {
        avi_reset(machine->iommu);
    }
    g_assert_cmpuint(avi_sync_verdict(machine->checks->checker), ==, 5 + 2);
    g_assert_cmpuint(count(machine, AVI_RECORD_REPEAT), ==, QUOTA);
    g_assert_cmpuint(count(machine, AVI_RECORD_RESET), ==, QUOTA);
    g_assert_cmpuint(total(machine, FINDINGS), ==, 1 + QUOTA + 5);

    avi_reset(machine->iommu);
    g_assert_cmpuint(count(machine, AVI_RECORD_RESET), ==, QUOTA + 1);
}

static void call_from(Machine *machine, uint64_t ip)
{
    machine->checks->registers = (AviRegisters) { ip, 1, GUEST_TABLE(4), 4 };
}

/* Even the edit's, after more stacks than the tracer's table holds */
static void test_only_stacks_of_findings_are_recorded(void)
{
    g_autoptr(Machine) machine = checked_machine();
    uint64_t expected = TEXT;

    cache_page_0(machine);
    call_from(machine, TEXT);
    mark_page_0(machine, AVI_MARK_EDIT);
    for (unsigned i = 0; i < 70000; i++) {
        call_from(machine, TEXT + 2 + i);
        machine_command(machine, avi_put(AVI_CMD0_OPCODE, AVI_COMPLETION_WAIT),
                        0);
    }
    call_from(machine, TEXT + 1);
    revoke_page_0(machine);

    g_assert_cmpuint(count(machine, AVI_RECORD_STACK), ==, 2);
    for (unsigned i = 0; i < machine->checks->verdict->len; i++) {
        if (record_at(machine, i)->kind == AVI_RECORD_STACK) {
            g_assert_cmpmem((char *)record_at(machine, i + 1) +
                            AVI_PAYLOAD_OFFSET, 8, &expected, 8);
            expected++;
        }
    }
}

static void test_device_is_counted_once_across_machines(void)
{
    g_autoptr(Machine) first = checked_machine();
    g_autoptr(Machine) second = checked_machine();
    AviFault fault;
    AviPage page;

    cache_page_0(first);
    for (unsigned i = 0; i < first->checks->verdict->len; i++) {
        avi_resume_verdict(second->checks->checker, record_at(first, i));
    }
    cache_page_0(second);
    machine_dma(second, GUEST_DEVICE, 0, true, &page, &fault);
    g_assert_cmpuint(total(first, DEVICES) + total(second, DEVICES), ==, 2);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/verdict/quotas", test_repeats_and_resets_have_quotas);
    g_test_add_func("/verdict/stacks",
                    test_only_stacks_of_findings_are_recorded);
    g_test_add_func("/verdict/devices",
                    test_device_is_counted_once_across_machines);
    return g_test_run();
}
