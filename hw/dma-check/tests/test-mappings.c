/*
 * Page tables against the calls of the IOMMU core
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "core-calls.h"

static void rights(Machine *machine, bool right)
{
    begin_map(machine, 1, AVI_READ);
    set_entries(machine, 1, right ? READ_ONLY : HOST_BITS);
    leave(machine, 0);
}

static void address(Machine *machine, bool right)
{
    begin_map(machine, 1, AVI_READ_WRITE);
    machine_store(machine, ENTRY_OF(IOVA), (BUFFER + PAGE(!right)) | HOST_BITS);
    leave(machine, 0);
}

static void page_too_many(Machine *machine, bool right)
{
    begin_map(machine, 2, AVI_READ_WRITE);
    set_entries(machine, right ? 2 : 3, HOST_BITS);
    leave(machine, 0);
}

static void page_too_few(Machine *machine, bool right)
{
    begin_map(machine, 2, AVI_READ_WRITE);
    set_entries(machine, right ? 2 : 1, HOST_BITS);
    leave(machine, 0);
}

/* Both slots are within the map, but the page that they describe is larger. */
static void page_too_large(Machine *machine, bool right)
{
    uint64_t entry = PAGE(28) | (right ? 0 : PAGE(1)) | HOST_BITS |
                     avi_put(AVI_HOST_NEXT_LEVEL, AVI_HOST_SIZED_LEAF);

    ENTER(machine, AVI_CORE_MAP, DOMAIN, IOVA, PAGE(28), PAGE(2),
          AVI_READ_WRITE);
    machine_store(machine, ENTRY_OF(IOVA), entry);
    machine_store(machine, ENTRY_OF(IOVA + PAGE(1)), entry);
    leave(machine, 0);
}

static void store_outside_any_call(Machine *machine, bool right)
{
    machine_store(machine, ENTRY_OF(IOVA), (right ? IOVA : BUFFER) | HOST_BITS);
}

static void failed_map(Machine *machine, bool right)
{
    begin_map(machine, 2, AVI_READ_WRITE);
    set_entries(machine, 1, HOST_BITS);
    unmap(machine, 1, right, 1);
    leave(machine, FAILED);
}

static void map_over_another(Machine *machine, bool right)
{
    map(machine, 3);
    ENTER(machine, AVI_CORE_MAP, DOMAIN, IOVA + PAGE(1), PAGE(31), PAGE(1),
          AVI_READ_WRITE);
    leave(machine, right ? FAILED : 0);
}

static void inner_call(Machine *machine, bool right)
{
    begin_map(machine, 1, AVI_READ);
    begin_map(machine, 1, right ? AVI_READ : AVI_READ_WRITE);
    set_entries(machine, 1, right ? READ_ONLY : HOST_BITS);
    leave(machine, 0);
    leave(machine, 0);
}

/* A softirq and an interrupt share a stack, and both may use one domain. */
static void unmap_interrupts_a_map(Machine *machine, bool right)
{
    map(machine, 1);
    ENTER(machine, AVI_CORE_MAP, DOMAIN, IOVA + PAGE(1), BUFFER, PAGE(1),
          AVI_READ);
    unmap(machine, 1, right, 1);
    machine_store(machine, ENTRY_OF(IOVA + PAGE(1)), BUFFER | READ_ONLY);
    leave(machine, 0);
}

static void map_interrupts_an_unmap(Machine *machine, bool right)
{
    ENTER(machine, AVI_CORE_UNMAP, DOMAIN, IOVA + PAGE(1), PAGE(1));
    begin_map(machine, 1, right ? AVI_READ_WRITE : AVI_READ);
    set_entries(machine, 1, HOST_BITS);
    leave(machine, 0);
    leave(machine, 0);
}

/* Two entries that follow on, one for a peer, and one that lies apart */
static void list(Machine *machine, bool right)
{
    const uint64_t entries[] = {
        PAGE_OF(BUFFER), avi_halves(0, PAGE(1)), 0, 0,
        PAGE_OF(BUFFER), avi_halves(PAGE(1), PAGE(1)), 0, 0,
        PAGE_OF(DATA), avi_halves(0, PAGE(1)), 0, avi_halves(0, 1),
        PAGE_OF(PAGE(31)), avi_halves(0, PAGE(1)), 0, 0,
    };

    memcpy(virtual_word(machine, LIST), entries, sizeof(entries));
    ENTER(machine, AVI_CORE_MAP_LIST, DOMAIN, IOVA, LIST, 4, AVI_READ_WRITE);
    set_entries(machine, 2, HOST_BITS);
    machine_store(machine, ENTRY_OF(IOVA + PAGE(2)),
                  (right ? PAGE(31) : BUFFER + PAGE(2)) | HOST_BITS);
    leave(machine, PAGE(3));
}

static void unmap_leaves_page(Machine *machine, bool right)
{
    map(machine, 2);
    unmap(machine, 2, right ? 2 : 1, 2);
}

static void unmap_stops_early(Machine *machine, bool right)
{
    map(machine, 2);
    unmap(machine, 3, right ? 2 : 1, right ? 2 : 1);
}

/* It may take all of what one map has made, or refuse to take a part. */
static void unmap_takes_too_much(Machine *machine, bool right)
{
    map(machine, 2);
    ENTER(machine, AVI_CORE_MAP, DOMAIN, IOVA + PAGE(2), BUFFER + PAGE(2),
          PAGE(1), AVI_READ_WRITE);
    set_entries(machine, 3, HOST_BITS);
    leave(machine, 0);
    unmap(machine, 1, 0, 0);
    unmap(machine, 1, right ? 2 : 3, 2);
}

static void directory_is_unlinked(Machine *machine, bool right)
{
    map(machine, 1);
    if (right) {
        unmap(machine, 1, 1, 1);
    }
    store_and_flush(machine, HOST_TABLE(2), 0);
}

/* What is in a morsel's own tables is no business of the domain's. */
static void mount(Machine *machine, bool right)
{
    uint64_t entry = SPARE_TABLE | avi_put(AVI_HOST_NEXT_LEVEL, 1);

    *virtual_word(machine, SHARED_TABLE) = SPARE_TABLE;
    *virtual_word(machine, SHARED_TABLE + 8) = LARGE;
    *word_at(machine, SPARE_TABLE) = BUFFER | HOST_BITS;
    ENTER(machine, AVI_CORE_MOUNT, DOMAIN, LARGE, SHARED_TABLE, AVI_READ);
    machine_store(machine, HOST_TABLE(2) + 8,
                  entry | (right ? READ_ONLY : HOST_BITS));
    leave(machine, 0);
    machine_store(machine, SPARE_TABLE + 8, BUFFER | HOST_BITS);
}

static void unmount(Machine *machine, bool right)
{
    mount(machine, true);
    ENTER(machine, AVI_CORE_UNMOUNT, DOMAIN, LARGE, SHARED_TABLE);
    if (right) {
        store_and_flush(machine, HOST_TABLE(2) + 8, 0);
    }
    leave(machine, 0);
}

static void map_before_attach(Machine *machine, bool right)
{
    ENTER(machine, AVI_CORE_DETACH, DOMAIN, DEVICE(HOST_DEVICE));
    leave(machine, 0);
    begin_map(machine, 1, AVI_READ_WRITE);
    set_entries(machine, right, HOST_BITS);
    leave(machine, 0);
    attach(machine, DOMAIN, AVI_DOMAIN_PAGING, HOST_DEVICE);
}

/* A page that may only be written can be read too, in the CPU's format. */
static void guest_tables(Machine *machine, bool right)
{
    *virtual_word(machine, OTHER_DOMAIN) = AVI_DOMAIN_PAGING;
    ENTER(machine, AVI_CORE_MAP, OTHER_DOMAIN, 0, DATA, PAGE(1),
          right ? AVI_WRITE : AVI_READ);
    leave(machine, 0);
    attach(machine, OTHER_DOMAIN, AVI_DOMAIN_PAGING, GUEST_DEVICE);
}

static void iova_is_freed(Machine *machine, bool right)
{
    machine->checks->registers.ip = DMA_API + 1;
    CALL(machine, DRIVER, MM);
    machine->checks->registers.ip = ALLOC_IOVA;
    machine_reach_code(machine);
    leave(machine, 0);
    map(machine, 1);
    if (right) {
        unmap(machine, 1, 1, 1);
    }
    CALL(machine, FREE_IOVA, MM, IOVA / PAGE(1), 1);
}

static void kexec(Machine *machine, bool right)
{
    if (right) {
        ENTER(machine, AVI_CORE_KEXEC, 0);
    }
    page_too_many(machine, false);
}

static const Case cases[] = {
    CASE(rights, "mapped with the wrong rights"),
    CASE(address, "mapped to the wrong address"),
    CASE(page_too_many, "page mapped that no call asked for"),
    CASE(page_too_few, "map left a page out"),
    CASE(page_too_large, "page mapped that no call asked for"),
    CASE(store_outside_any_call, "page mapped that no call asked for"),
    CASE(failed_map, "failed map left a page mapped"),
    CASE(map_over_another, "mapped to the wrong address"),
    CASE(inner_call, "mapped with the wrong rights"),
    CASE(unmap_interrupts_a_map, "unmap left a page mapped"),
    CASE(map_interrupts_an_unmap, "mapped with the wrong rights"),
    CASE(list, "mapped to the wrong address"),
    CASE(unmap_leaves_page, "unmap left a page mapped"),
    CASE(unmap_stops_early, "unmap left a page mapped"),
    CASE(unmap_takes_too_much, "page unmapped that no call asked for"),
    CASE(directory_is_unlinked, "page unmapped that no call asked for"),
    CASE(mount, "mapped with the wrong rights"),
    CASE(unmount, "unmap left a page mapped"),
    CASE(map_before_attach, "cannot reach a page of its domain"),
    CASE(guest_tables, "mapped with the wrong rights"),
    CASE(iova_is_freed, "IOVA freed while it is still mapped"),
    CASE(kexec, "page mapped that no call asked for"),
};

static void expect_unchecked(Machine *machine, const char *words)
{
    g_assert_true(machine_left_unchecked(machine, words));
    set_entries(machine, 8, HOST_BITS);
    g_assert_cmpuint(machine->checks->checker->reported.findings, ==, 0);
}

static void test_unreadable_arguments(void)
{
    for (AviCoreAction action = AVI_CORE_MAP_LIST; action <= AVI_CORE_UNMOUNT;
         action += action == AVI_CORE_MOUNT ? 2 : 1) {
        g_autoptr(Machine) machine = boot(false);

        ENTER(machine, action, DOMAIN, IOVA, NOT_MAPPED, 1, AVI_READ);
        expect_unchecked(machine, "arguments could not be read");
    }
}

static void test_ranges_are_bounded(void)
{
    g_autoptr(Machine) machine = boot(false);

    machine->checks->mappings->max_ranges = 1;
    map(machine, 3);
    ENTER(machine, AVI_CORE_UNMAP, DOMAIN, IOVA + PAGE(1), PAGE(1));
    store_and_flush(machine, ENTRY_OF(IOVA + PAGE(1)), 0);
    leave(machine, PAGE(1));
    expect_unchecked(machine, "ranges were mapped at once");
}

static void test_calls_are_bounded(void)
{
    g_autoptr(Machine) machine = boot(false);

    for (unsigned i = 0; i <= 1024; i++) {
        g_assert_false(machine_left_unchecked(machine, "1,024 calls"));
        ENTER(machine, AVI_CORE_FREE, NOT_MAPPED + i);
        machine->checks->registers.sp += 16;
    }
    expect_unchecked(machine, "1,024 calls");
}

static void test_restore_without_state(void)
{
    g_autoptr(Machine) machine = boot(false);
    g_autoptr(GBytes) state = avi_save(machine->iommu);

    g_assert_null(avi_load(machine->iommu, g_bytes_get_data(state, NULL),
                           g_bytes_get_size(state)));
    begin_map(machine, 1, AVI_READ);
    expect_unchecked(machine, "after a restore");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    add_cases(cases, G_N_ELEMENTS(cases));
    g_test_add_func("/unreadable", test_unreadable_arguments);
    g_test_add_func("/ranges-are-bounded", test_ranges_are_bounded);
    g_test_add_func("/calls-are-bounded", test_calls_are_bounded);
    g_test_add_func("/restore", test_restore_without_state);
    return g_test_run();
}
