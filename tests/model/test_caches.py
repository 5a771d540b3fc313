# SPDX-License-Identifier: GPL-2.0-or-later
"""The caches keep all they may, and drop exactly what a command names."""

import pytest

import layouts as hw
from layouts import EVERYTHING, IR, IW, KIB, MIB, PAGE, invalidate_pages
from rig import DEVICE, DOMAIN, FREE_MEMORY, SECOND_DEVICE
from tables import HostTables

IOVA = 0x1000


def warm(rig, tables, address=IOVA):
    page = tables.map(address)
    assert rig.writes_to(address, page)
    return page


@pytest.mark.parametrize(
    "near_miss",
    [
        invalidate_pages(DOMAIN, 2 * IOVA, pde=True),
        invalidate_pages(DOMAIN, 2 * IOVA, 2 * PAGE),
        invalidate_pages(DOMAIN + 1, 0, EVERYTHING, pde=True),
        invalidate_pages(DOMAIN, 0, EVERYTHING, pde=True, pasid=0),
        invalidate_pages(DOMAIN, IOVA | 1 << 63),
        hw.invalidate_dte(DEVICE),
        hw.invalidate_iotlb(DEVICE, IOVA),
        hw.invalidate_interrupts(DEVICE),
    ],
)
def test_translation_survives_a_near_miss(rig, near_miss):
    tables = rig.host_tables()
    old, new = warm(rig, tables), tables.map(IOVA)
    rig.submit(near_miss)
    assert rig.writes_to(IOVA, old)
    rig.submit(invalidate_pages(DOMAIN, IOVA))
    assert rig.writes_to(IOVA, new)


@pytest.mark.parametrize(
    ("address", "size", "dropped"),
    [
        (0x10_4000, PAGE, {4}),
        (0x10_4000, 8 * KIB, {4, 5}),
        (0x10_8000, 32 * KIB, set(range(8, 16))),
        (0x10_0000, 64 * KIB, set(range(16))),
        (0, EVERYTHING, set(range(17))),
    ],
)
def test_range_drops_its_pages_and_no_others(rig, address, size, dropped):
    tables = rig.host_tables()
    pages = {n: warm(rig, tables, 0x10_0000 + n * PAGE) for n in range(17)}
    for n in pages:
        tables.unmap(0x10_0000 + n * PAGE)
    rig.submit(invalidate_pages(DOMAIN, address, size))
    assert {n for n in pages if not rig.writes_to(0x10_0000 + n * PAGE, pages[n])} == dropped


def test_directory_goes_only_with_the_pde_bit(rig):
    tables, replacement = rig.host_tables(), HostTables(rig, 1)
    old, new = warm(rig, tables), replacement.map(IOVA)
    tables.map(0, replacement.root, level=2, bits=IR | IW | hw.next_level(1))

    rig.submit(invalidate_pages(DOMAIN, 0, EVERYTHING))
    assert rig.writes_to(IOVA, old)
    rig.submit(invalidate_pages(DOMAIN, IOVA), invalidate_pages(DOMAIN, 2 * MIB, pde=True))
    assert rig.writes_to(IOVA, old)
    rig.submit(invalidate_pages(DOMAIN, 0, 2 * MIB, pde=True))
    assert rig.writes_to(IOVA, new)


def test_rights_of_a_directory_stay_cached(rig):
    tables = rig.host_tables()
    warm(rig, tables)
    neighbour = tables.map(2 * IOVA)
    tables.edit(IOVA, 3, clear=IW)
    assert rig.writes_to(2 * IOVA, neighbour)
    rig.submit(invalidate_pages(DOMAIN, 0, hw.GIB, pde=True))
    assert rig.fault_flags(2 * IOVA) == 0x70


def test_device_table_entry_is_cached(rig):
    old_tables, new_tables = rig.host_tables(), HostTables(rig, 3)
    old, new = warm(rig, old_tables), new_tables.map(IOVA)
    rig.write_dte(rig.dte_for(new_tables))
    flush = invalidate_pages(DOMAIN, 0, EVERYTHING, pde=True)

    rig.submit(flush, hw.invalidate_dte(SECOND_DEVICE))
    assert rig.writes_to(IOVA, old)
    rig.submit(hw.invalidate_dte(DEVICE), flush)
    assert rig.writes_to(IOVA, new)


def test_entries_belong_to_the_domain(rig):
    tables = rig.host_tables()
    old = warm(rig, tables)
    assert rig.writes_to(IOVA, rig.host_tables(domain=8).map(IOVA))

    tables.unmap(IOVA)
    rig.attach(tables, device=SECOND_DEVICE)
    assert rig.writes_to(IOVA, old, by=rig.second_probe), "another device's entry serves"


def test_each_device_of_a_domain_keeps_its_own_rights(rig):
    tables = rig.host_tables()
    warm(rig, tables)
    rig.attach(tables, device=SECOND_DEVICE, clear=IW)
    assert rig.fault_flags(IOVA, by=rig.second_probe) == 0x70


def test_warm_cache_logs_the_fault(rig):
    tables = rig.host_tables()
    assert rig.reads_from(IOVA, tables.map(IOVA, bits=IR))
    reads = rig.counters()["table-reads"]
    assert rig.fault_flags(IOVA) == 0x70
    assert rig.counters()["table-reads"] == reads


def test_granting_a_right_needs_a_flush(rig):
    tables = rig.host_tables()
    page = tables.map(IOVA, bits=IR)
    assert rig.fault_flags(IOVA) == 0x70
    tables.edit(IOVA, set=IW)
    assert rig.fault_flags(IOVA) == 0x70
    rig.submit(invalidate_pages(DOMAIN, IOVA))
    assert rig.writes_to(IOVA, page)


def test_large_page_is_one_entry_and_must_be_named_whole(rig):
    tables, new = rig.host_tables(), FREE_MEMORY + 2 * MIB
    tables.map(0, FREE_MEMORY, level=2)
    assert rig.writes_to(IOVA, FREE_MEMORY + IOVA)
    tables.map(0, new, level=2)

    assert rig.writes_to(MIB, FREE_MEMORY + MIB)
    rig.submit(invalidate_pages(DOMAIN, 0, MIB, pde=True))
    assert rig.writes_to(IOVA, FREE_MEMORY + IOVA)
    rig.submit(invalidate_pages(DOMAIN, 0, 2 * MIB))
    assert rig.writes_to(IOVA, new + IOVA)


@pytest.mark.parametrize("npcache", [False, True])
def test_absent_entries_are_cached_only_under_npcache(make_rig, npcache):
    rig = make_rig(npcache="on") if npcache else make_rig()
    assert rig.config_read(0x08, 0x40) >> 26 & 1 == npcache
    tables = rig.host_tables()
    assert rig.fault_flags(IOVA) == 0x20
    page = tables.map(IOVA)
    if npcache:
        assert rig.fault_flags(IOVA) == 0x20
        rig.submit(invalidate_pages(DOMAIN, IOVA))
    assert rig.writes_to(IOVA, page)


def test_invalidate_all_empties_every_cache(rig):
    warm(rig, rig.host_tables())
    rig.submit(hw.invalidate_all())
    assert rig.qmp("query-amd-iommu-caches") == []


@pytest.mark.parametrize(("invalidate", "stale"), [(False, {0, 1, 2}), (True, {2})])
def test_prefetch_invalidates_when_asked(full_rig, invalidate, stale):
    tables = full_rig.host_tables()
    pages = {n: warm(full_rig, tables, n * PAGE) for n in range(3)}
    for n in pages:
        tables.unmap(n * PAGE)
    full_rig.submit(hw.prefetch(DEVICE, 0, count=2, invalidate=invalidate))
    assert full_rig.events() == []
    assert {n for n in pages if full_rig.writes_to(n * PAGE, pages[n])} == stale


def cached_after(rig, page_numbers):
    tables = rig.host_tables()
    for n in page_numbers:
        assert rig.reads_from(n * PAGE, tables.map(n * PAGE, FREE_MEMORY))
    return {entry["first"] // PAGE for entry in rig.qmp("query-amd-iommu-caches", cache="iotlb")}


@pytest.mark.parametrize(
    ("properties", "expected"),
    [
        ({}, {0, 1, 2, 4}),
        ({"iotlb_entries": 0}, set()),
        ({"iotlb_entries": 3}, {0, 2, 4}),
        ({"iotlb_entries": 3, "iotlb_replacement": "fifo"}, {1, 2, 4}),
        ({"iotlb_entries": 4, "iotlb_ways": 2}, {0, 1, 4}),
        ({"iotlb_entries": 4, "iotlb_ways": 1}, {1, 2, 4}),
    ],
)
def test_size_ways_and_replacement(make_rig, properties, expected):
    assert cached_after(make_rig(**properties), [0, 1, 2, 0, 4]) == expected


def test_random_replacement_follows_its_seed(make_rig):
    def survivors(seed):
        rig = make_rig(iotlb_entries=8, iotlb_replacement="random", seed=seed)
        return cached_after(rig, range(24))

    assert survivors(1) == survivors(1) != survivors(2)


def test_the_other_caches_can_be_turned_off(make_rig):
    rig = make_rig(pde_entries=0, dte_entries=0)
    warm(rig, rig.host_tables())
    assert [entry["cache"] for entry in rig.qmp("query-amd-iommu-caches")] == ["iotlb"]


@pytest.mark.parametrize(
    ("strict", "size", "stays"),
    [("auto", PAGE, True), ("auto", 2 * MIB, False), ("on", PAGE, True), ("off", PAGE, False)],
)
def test_strict_side_drops_a_directory_only_with_all_its_span(make_rig, strict, size, stays):
    rig = make_rig(strict_pde=strict)
    tables = rig.host_tables()
    page = tables.map(0)
    assert rig.writes_to(0, page)
    tables.unmap(0, level=2)
    rig.submit(hw.invalidate_pages(DOMAIN, 0, size, pde=True))
    assert rig.writes_to(0, page) == stays
