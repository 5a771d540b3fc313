/*
 * What must not outlive its owner: mapped pages, tables, interrupt entries, and
 * the DMA of a kernel that has started another
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "core-calls.h"

static void unpinned_before_unmap(Machine *machine, bool right)
{
    set_refcount(machine, BUFFER, PINNED);
    map(machine, 1);
    set_refcount(machine, BUFFER, right ? 2 * PINNED : 1);
    unmap(machine, 1, 1, 1);
    set_refcount(machine, BUFFER, 0);
    flush(machine);
}

static void large_folio_is_unpinned(Machine *machine, bool right)
{
    uint64_t *pincount = virtual_word(machine, PAGE_OF(BUFFER) + 0x58);

    set_refcount(machine, BUFFER, 2);
    *virtual_word(machine, PAGE_OF(BUFFER + PAGE(1)) + 8) = PAGE_OF(BUFFER) | 1;
    *pincount = 1;
    map(machine, 2);
    *pincount = right;
    ENTER(machine, AVI_CORE_DETACH, DOMAIN, DEVICE(HOST_DEVICE));
}

static void freed_before_dma(Machine *machine, bool right)
{
    for (unsigned i = 0; i < 3; i++) {
        set_refcount(machine, BUFFER + PAGE(i), 1);
    }
    map(machine, 3);
    set_refcount(machine, BUFFER + PAGE(1), right);
    dma(machine, IOVA + PAGE(1));
}

static void pages_of_dma_api(Machine *machine, bool right)
{
    ENTER(machine, AVI_CORE_BOOT, 0);
    leave(machine, 0);
    attach(machine, DOMAIN,
           AVI_DOMAIN_PAGING | (right ? AVI_DOMAIN_DMA_API : 0), HOST_DEVICE);
    freed_before_dma(machine, false);
}

static void unpinned_before_flush(Machine *machine, bool right)
{
    set_refcount(machine, BUFFER, PINNED);
    map(machine, 1);
    ENTER(machine, AVI_CORE_UNMAP, DOMAIN, IOVA, PAGE(1));
    set_entries(machine, 1, 0);
    leave(machine, PAGE(1));
    if (right) {
        flush(machine);
    }
    set_refcount(machine, BUFFER, 1);
    flush(machine);
}

static void free_page(Machine *machine, uint64_t page)
{
    CALL(machine, FREE_PAGES, PAGE_OF(page), 0);
    leave(machine, 0);
}

/* It frees the tables from @first_level to the root. */
static void free_domain(Machine *machine, unsigned first_level)
{
    ENTER(machine, AVI_CORE_DETACH, DOMAIN, DEVICE(HOST_DEVICE));
    change_dte(machine, HOST_DEVICE, AVI_DTE0_TV, 0);
    leave(machine, 0);
    ENTER(machine, AVI_CORE_FREE, DOMAIN);
    for (unsigned level = first_level; level <= 3; level++) {
        free_page(machine, HOST_TABLE(level));
    }
    leave(machine, 0);
}

static void let_grace_pass(Machine *machine)
{
    machine_wait(machine, AVI_DEFAULT_GRACE_NS);
    machine_check_now(machine, AVI_SETTLED);
}

static void table_is_left_out(Machine *machine, bool right)
{
    free_domain(machine, right ? 1 : 2);
    let_grace_pass(machine);
}

static void table_is_freed_late(Machine *machine, bool right)
{
    free_domain(machine, 2);
    g_assert_cmpuint(avi_check_now(machine->checks->checker, AVI_SETTLED), !=,
                     AVI_NEVER);
    machine_wait(machine, AVI_DEFAULT_GRACE_NS - right);
    machine_check_now(machine, AVI_SETTLED);
    free_page(machine, HOST_TABLE(1));
    let_grace_pass(machine);
}

static void unlinked_table_is_lost(Machine *machine, bool right)
{
    store_and_flush(machine, HOST_TABLE(2), 0);
    if (right) {
        free_page(machine, HOST_TABLE(1));
    }
    free_domain(machine, 2);
    let_grace_pass(machine);
}

static void table_has_another_user(Machine *machine, bool right)
{
    change_dte(machine, NESTED_DEVICE, 0, right ? AVI_DTE0_TV : 0);
    table_is_left_out(machine, false);
}

static void activate(Machine *machine, uint32_t irq, unsigned index)
{
    *virtual_word(machine, MM) = avi_halves(0, irq);
    ENTER(machine, AVI_CORE_ACTIVATE_IRQ, OTHER_DOMAIN, MM);
    store_and_flush(machine, INTERRUPTS + 8 * index, AVI_IRTE0_REMAP_EN);
    leave(machine, 0);
}

static void interrupt_is_freed(Machine *machine, bool right)
{
    for (unsigned i = 1; i <= 3; i++) {
        activate(machine, 40 + i, i);
    }
    ENTER(machine, AVI_CORE_FREE_IRQS, OTHER_DOMAIN, 41, 2);
    for (unsigned i = 1; i <= 1 + right; i++) {
        store_and_flush(machine, INTERRUPTS + 8 * i, 0);
    }
    leave(machine, 0);
}

/* The kernel's direct map has this page, and does not have BUFFER. */
#define OWNED   (DATA + PAGE(1))

static void probe_in_next_kernel(Machine *machine)
{
    ENTER(machine, AVI_CORE_BOOT, 0);
    ENTER(machine, AVI_CORE_PROBE, DEVICE(GUEST_DEVICE));
}

static void write_after_crash(Machine *machine, bool right)
{
    ENTER(machine, AVI_CORE_KEXEC, 0);
    dma(machine, right ? BUFFER : OWNED);
    probe_in_next_kernel(machine);
}

static void write_while_iommu_is_off(Machine *machine, bool right)
{
    machine_write_register(machine, AVI_REG_CONTROL, 8, 0);
    ENTER(machine, AVI_CORE_KEXEC, 0);
    if (right) {
        probe_in_next_kernel(machine);
    }
    dma(machine, OWNED);
    probe_in_next_kernel(machine);
}

static void event_after_kexec(Machine *machine, bool right)
{
    AviFault fault;
    AviPage page;

    machine_write_register(machine, AVI_REG_EVENT_BASE, 8, OWNED);
    ENTER(machine, AVI_CORE_KEXEC, 0);
    if (right) {
        machine_write_register(machine, AVI_REG_EVENT_BASE, 8, OWNED);
    }
    machine_dma(machine, HOST_DEVICE, IOVA, true, &page, &fault);
    avi_report_fault(machine->iommu, &fault);
    probe_in_next_kernel(machine);
}

/* The DMA may be that kernel's own. */
static void other_kernel_runs_between(Machine *machine, bool right)
{
    ENTER(machine, AVI_CORE_KEXEC, 0);
    *virtual_word(machine, MARK) ^= right;
    machine_reach_code(machine);
    dma(machine, OWNED);
    *virtual_word(machine, MARK) ^= right;
    probe_in_next_kernel(machine);
}

static void old_kernel_comes_back(Machine *machine, bool right)
{
    ENTER(machine, AVI_CORE_KEXEC, 0);
    dma(machine, OWNED);
    if (right) {
        ENTER(machine, AVI_CORE_PROBE, DEVICE(GUEST_DEVICE));
    }
    probe_in_next_kernel(machine);
}

static const Case cases[] = {
    CASE(unpinned_before_unmap, "unpinned while a device can reach it"),
    CASE(large_folio_is_unpinned, "unpinned while a device can reach it"),
    CASE(freed_before_dma, "freed while a device can reach it"),
    CASE(pages_of_dma_api, "freed while a device can reach it"),
    CASE(unpinned_before_flush, "page-unpinned"),
    CASE(table_is_left_out, "page table outlives its domain"),
    CASE(table_is_freed_late, "page table outlives its domain"),
    CASE(unlinked_table_is_lost, "{\"kind\": \"host\", \"level\": 2"),
    CASE(table_has_another_user, "page table outlives its domain"),
    CASE(interrupt_is_freed, "\"irq\": 42"),
    CASE(write_after_crash, "device wrote into the next kernel"),
    CASE(write_while_iommu_is_off, "device wrote into the next kernel"),
    CASE(event_after_kexec, "IOMMU logged into the next kernel"),
    CASE(old_kernel_comes_back, "device wrote into the next kernel"),
    CASE(other_kernel_runs_between, "device wrote into the next kernel"),
};

static void test_unreadable_list_of_pages(void)
{
    g_autoptr(Machine) machine = boot(false);

    CALL(machine, FREE_LIST, NOT_MAPPED);
    leave(machine, 0);
    table_is_left_out(machine, false);
    g_assert_true(machine_left_unchecked(machine, "list of pages"));
    g_assert_cmpuint(machine->checks->findings, ==, 0);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    add_cases(cases, G_N_ELEMENTS(cases));
    g_test_add_func("/unreadable-list", test_unreadable_list_of_pages);
    return g_test_run();
}
