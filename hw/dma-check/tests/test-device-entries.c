/*
 * Device table entries against the calls of the IOMMU core
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "core-calls.h"

static void blocked(Machine *machine, bool right)
{
    begin_attach(machine, OTHER_DOMAIN, 0, HOST_DEVICE);
    change_dte(machine, HOST_DEVICE, right ? AVI_DTE0_TV : AVI_DTE0_V, 0);
    leave(machine, 0);
}

static void blocked_by_empty_tables(Machine *machine, bool right)
{
    map(machine, 1);
    begin_attach(machine, OTHER_DOMAIN, 0, HOST_DEVICE);
    change_dte(machine, HOST_DEVICE, right ? AVI_ADDRESS : 0,
               right ? SPARE_TABLE : 0);
    leave(machine, 0);
}

static void identity(Machine *machine, bool right)
{
    begin_attach(machine, OTHER_DOMAIN, AVI_DOMAIN_IDENTITY, HOST_DEVICE);
    change_dte(machine, HOST_DEVICE, right ? AVI_DTE0_MODE : 0, 0);
    leave(machine, 0);
}

static void entry_changes_in_a_map(Machine *machine, bool right)
{
    begin_map(machine, 1, AVI_READ_WRITE);
    change_dte(machine, HOST_DEVICE, AVI_DTE0_V, 0);
    change_dte(machine, HOST_DEVICE, right ? 0 : AVI_DTE0_MODE, AVI_DTE0_V);
    set_entries(machine, 1, HOST_BITS);
    leave(machine, 0);
}

static void change_nested_in_a_map(Machine *machine, uint64_t clear)
{
    change_dte(machine, NESTED_DEVICE, 0, AVI_DTE0_TV);
    attach(machine, OTHER_DOMAIN, AVI_DOMAIN_NESTED, NESTED_DEVICE);
    begin_map(machine, 1, AVI_READ_WRITE);
    change_dte(machine, NESTED_DEVICE, clear, 0);
    set_entries(machine, 1, HOST_BITS);
    leave(machine, 0);
}

static void nested_guest_tables(Machine *machine, bool right)
{
    change_nested_in_a_map(machine, right ? AVI_DTE0_HAD : AVI_DTE0_GV);
}

static void nested_host_tables(Machine *machine, bool right)
{
    change_nested_in_a_map(machine, right ? 0 : AVI_DTE0_MODE);
}

static void track_dirty(Machine *machine, uint16_t device, uint16_t alias)
{
    ENTER(machine, AVI_CORE_TRACK_DIRTY, DOMAIN, true);
    change_dte(machine, device, 0, AVI_DTE0_HAD);
    change_dte(machine, alias, 0, AVI_DTE0_HAD);
    leave(machine, 0);
}

static void dirty_tracking(Machine *machine, bool right)
{
    change_dte(machine, HOST_DEVICE, AVI_DTE0_HAD, 0);
    track_dirty(machine, right ? HOST_DEVICE : GUEST_DEVICE, GUEST_DEVICE);
}

/* ALIASED_DEVICE's requests carry HOST_DEVICE's ID. */
static void alias(Machine *machine, bool right)
{
    begin_attach(machine, DOMAIN, AVI_DOMAIN_PAGING, ALIASED_DEVICE);
    change_dte(machine, HOST_DEVICE, AVI_DTE0_HAD, 0);
    for (unsigned offset = 8; offset <= 8; offset -= 8) {
        store_and_flush(machine, DTE(ALIASED_DEVICE) + offset,
                        *word_at(machine, DTE(HOST_DEVICE) + offset));
    }
    leave(machine, 0);
    track_dirty(machine, ALIASED_DEVICE, right ? HOST_DEVICE : GUEST_DEVICE);
}

static void domain_is_freed(Machine *machine, bool right)
{
    map(machine, 1);
    ENTER(machine, AVI_CORE_FREE, DOMAIN);
    change_dte(machine, HOST_DEVICE, right ? AVI_DTE0_TV : 0, 0);
    leave(machine, 0);
}

static void released_device(Machine *machine, bool right)
{
    ENTER(machine, AVI_CORE_RELEASE,
          DEVICE(right ? HOST_DEVICE : GUEST_DEVICE));
    leave(machine, 0);
    domain_is_freed(machine, false);
}

/* PASID 1 has the CPU's own tables, which virtual page 9 then shows. */
static void call_for_pasid(Machine *machine, AviCoreAction action,
                           uint32_t pasid, uint64_t root)
{
    *virtual_word(machine, OTHER_DOMAIN) = AVI_DOMAIN_PAGING;
    ENTER(machine, AVI_CORE_MAP, OTHER_DOMAIN, 0, DATA, PAGE(1), AVI_WRITE);
    leave(machine, 0);
    attach(machine, OTHER_DOMAIN, AVI_DOMAIN_PAGING, GUEST_DEVICE);
    word_at(machine, GUEST_TABLE(1))[9] = root | AVI_ENTRY_PRESENT;
    *virtual_word(machine, MM) = PAGE(9);
    *virtual_word(machine, LIST) = AVI_DOMAIN_SVA;
    *virtual_word(machine, LIST + 8) = MM;
    ENTER(machine, action, LIST, DEVICE(GUEST_DEVICE), pasid);
    leave(machine, 0);
}

static void attached_pasid(Machine *machine, bool right)
{
    call_for_pasid(machine, AVI_CORE_ATTACH_PASID, right ? 1 : 2,
                   GUEST_TABLE(4));
}

static void process_of_pasid(Machine *machine, bool right)
{
    call_for_pasid(machine, AVI_CORE_ATTACH_PASID, 1,
                   right ? GUEST_TABLE(4) : SPARE_TABLE);
}

static void detached_pasid(Machine *machine, bool right)
{
    call_for_pasid(machine, AVI_CORE_DETACH_PASID, right ? 2 : 1,
                   GUEST_TABLE(4));
}

static const Case cases[] = {
    CASE(blocked, "is not blocked"),
    CASE(blocked_by_empty_tables, "page mapped that no call asked for"),
    CASE(identity, "is not passed through"),
    CASE(entry_changes_in_a_map, "is not translated by its domain's tables"),
    CASE(nested_guest_tables, "has lost its guest tables"),
    CASE(nested_host_tables, "has no host tables"),
    CASE(dirty_tracking, "writes are not tracked"),
    CASE(alias, "its alias have different entries"),
    CASE(domain_is_freed, "uses a domain that was freed"),
    CASE(released_device, "uses a domain that was freed"),
    CASE(attached_pasid, "attached PASID has no tables"),
    CASE(process_of_pasid, "other tables than its process"),
    CASE(detached_pasid, "detached PASID still has tables"),
};

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    add_cases(cases, G_N_ELEMENTS(cases));
    return g_test_run();
}
