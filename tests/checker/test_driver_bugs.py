# SPDX-License-Identifier: GPL-2.0-or-later
"""Mistakes that IOMMU drivers have made. Each is caught, and its good twin is clean.

A scenario acts rightly or wrongly, and returns what must be said of the wrong way. It runs once
as a kernel that sends markers, and once as one that does not.
"""

from functools import partial

import pytest

import layouts as hw
from amdvi_lab.findings.text import format_finding
from layouts import ADDRESS, ATS, EVERYTHING, IR, IW, MIB, PAGE, PRESENT, PS, RW, next_level
from rig import DEVICE, DOMAIN, FREE_MEMORY, PASID, SECOND_DEVICE
from tables import Gcr3Table, GuestTables, HostTables
from traced import EDIT, FREE_TABLE, GRACE

IOVA = 0x10_0000
SCENARIOS = {}


def scenario(name, variants=None, **properties):
    def add(function):
        for label, arguments in (variants or {"": {}}).items():
            SCENARIOS[f"{name} {label}".strip()] = partial(function, **arguments), properties
        return function

    return add


def flush(rig, address=IOVA, size=PAGE, domain=DOMAIN, **options):
    rig.submit(hw.invalidate_pages(domain, address, size, **options))


def warm(rig, tables, address=IOVA, **options):
    frame = tables.map(address)
    assert rig.writes_to(address, frame, **options)
    return frame


@scenario("1 no flush")
def _(rig, wrong):
    tables = rig.host_tables()
    frame = warm(rig, tables)
    with rig.revoking(IOVA):
        tables.unmap(IOVA)
        if not wrong:
            flush(rig)
    assert rig.writes_to(IOVA, frame) == wrong
    return [
        "stale translation used",
        "device 00:04.0 domain 7 address 0x100000-0x100fff",
        f"4 KiB page at {frame:#x} read write",
        f"not present (level 1 entry 0x0 at {tables.slot(IOVA):#x})",
        "no invalidation came near it",
    ]


@scenario("2 narrow range")
def _(rig, wrong):
    tables = rig.host_tables()
    pages = range(IOVA, IOVA + 16 * PAGE, PAGE)
    for page in pages:
        warm(rig, tables, page)
    with rig.revoking(IOVA, 16 * PAGE):
        for page in pages:
            tables.unmap(page)
        rig.submit((3 << 60 | DOMAIN << 32, (0x104000 if wrong else 0x107000) | 1))
    return [
        "stale translation left cached",
        "14 in all",
        "INVALIDATE_IOMMU_PAGES domain 7 0x104000-0x105fff (8 KiB) S: dropped 2 translations",
        "its range does not reach this address",
    ]


def free_last_table(rig, tables, wrong, pasid=None):
    """Unlinks it, flushes, and reuses the page for what looks like entries."""
    options = {} if pasid is None else {"pasid": pasid}
    warm(rig, tables, **options)
    table = tables.entry(IOVA, level=2) & ADDRESS
    rig.mark(EDIT, 0, 2 * MIB, pasid=pasid)
    tables.unmap(IOVA, level=2)
    flush(rig, 0, 2 * MIB, pde=not wrong, **options)
    rig.mark(FREE_TABLE, table)

    secret = rig.page()
    rig.write_bytes(table, (secret | IR | IW | 0x67).to_bytes(8, "little") * 512)
    assert rig.writes_to(IOVA + PAGE, secret, **options) == wrong
    verdict = "the table that it points at was freed" if rig.marks else "grace period"
    return [f"level 1 table at {table:#x}", "its PDE bit is clear", verdict]


@scenario("3 freed table")
def _(rig, wrong):
    return ["stale directory entry used", *free_last_table(rig, rig.host_tables(), wrong)]


@scenario("4 grown root")
def _(rig, wrong):
    old, new = rig.host_tables(levels=3), HostTables(rig, 4)
    warm(rig, old)
    rig.write(new.root, new.directory(old.root, 4))
    with rig.changing_dte():
        (rig.write_dte if wrong else rig.set_dte)(rig.dte_for(new))
    assert rig.writes_to(1 << 40, new.map(1 << 40)) != wrong
    return [
        "stale device table entry used",
        f"Mode=3 root={old.root:#x}",
        f"Mode=4 root={new.root:#x}",
    ]


@scenario("5 reused domain", {"by another": {"heir": SECOND_DEVICE}, "by itself": {"heir": DEVICE}})
def _(rig, wrong, heir):
    frame = warm(rig, rig.host_tables())
    rig.host_tables(domain=DOMAIN + 1)
    if not wrong:
        flush(rig, 0, EVERYTHING, pde=True)
    rig.host_tables(device=heir).map(IOVA)
    by = rig.probe if heir == DEVICE else rig.second_probe
    assert rig.writes_to(IOVA, frame, by=by) == wrong
    return ["translation from the domain ID's earlier owner", "for device 00:04.0"]


# Without markers, only a grace period that is shorter than the delay tells this from a window.
@scenario("6 no completion wait", command_delay_ns=1000, check_grace_ns=0)
def _(rig, wrong):
    tables = rig.host_tables()
    rig.step_clock(1000)
    frame = warm(rig, tables)
    with rig.revoking(IOVA):
        tables.unmap(IOVA)
        flush(rig)
        if not wrong:
            rig.submit(hw.completion_wait(store=FREE_MEMORY, data=1))
            while not rig.read(FREE_MEMORY):
                rig.step_clock(100)
    assert rig.writes_to(IOVA, frame) == wrong
    return ["stale translation used", "still pending in the ring"]


def map_after_a_fault(rig, flushes):
    tables = rig.host_tables()
    rig.fault(IOVA)
    frame = tables.map(IOVA)
    if flushes:
        flush(rig)
    return rig.writes_to(IOVA, frame)


@scenario("7 no flush after map", npcache="on")
def _(rig, wrong):
    assert map_after_a_fault(rig, flushes=not wrong) != wrong
    return ["stale absent entry used", "cached:    not present", "present:   4 KiB page"]


@scenario("8 shared domain ID")
def _(rig, wrong):
    frame = warm(rig, rig.guest_tables(), pasid=PASID)
    other, gcr3 = GuestTables(rig), Gcr3Table(rig)
    other.map(IOVA)
    gcr3.bind(PASID, other)
    rig.attach(gcr3, device=SECOND_DEVICE, domain=DOMAIN + (not wrong))
    assert rig.writes_to(IOVA, frame, by=rig.second_probe, pasid=PASID) == wrong
    return [
        "one device got another's translation",
        "device 00:05.0 domain 7 pasid 5",
        "for device 00:04.0",
    ]


@scenario("9 freed CPU table")
def _(rig, wrong):
    said = free_last_table(rig, rig.guest_tables(), wrong, PASID)
    return ["stale guest directory entry used", "pasid 5", *said]


@scenario(
    "10 wrong tag",
    {
        "pasid": {"mistake": {"pasid": PASID + 1}, "why": "it names another PASID"},
        "domain": {"mistake": {"domain": DOMAIN + 1}, "why": "it names another domain"},
        # A host flush does take all the domain's guest pages, but without PDE no directory.
        "host": {"mistake": {"pasid": None, "pde": False}, "why": "GN and PDE bits are clear"},
    },
)
def _(rig, wrong, mistake, why):
    tables = rig.guest_tables()
    warm(rig, tables, pasid=PASID)
    with rig.revoking(0, 2 * MIB, pasid=PASID):
        tables.unmap(IOVA, level=2)
        flush(rig, 0, 2 * MIB, **{"pasid": PASID, "pde": True} | (mistake if wrong else {}))
    return ["left cached", "domain 7 pasid 5", "missed by: INVALIDATE_IOMMU_PAGES", why]


@scenario("10 wrong tag guest")
def _(rig, wrong):
    tables = rig.host_tables()
    warm(rig, tables)
    with rig.revoking(IOVA):
        tables.unmap(IOVA)
        flush(rig, pasid=0 if wrong else None)
    return ["stale translation left cached", "it has GN and a PASID"]


@scenario("11 device cache")
def _(rig, wrong):
    tables = rig.host_tables(set=ATS)
    frame = warm(rig, tables, ats=True)
    with rig.revoking(IOVA):
        tables.unmap(IOVA)
        flush(rig)
        if not wrong:
            rig.submit(hw.invalidate_iotlb(DEVICE, IOVA))
    assert rig.writes_to(IOVA, frame, ats=True) == wrong
    return ["stale device translation used", "in the ats cache", "not the device's own"]


@scenario("12 reduced rights")
def _(rig, wrong):
    tables = rig.host_tables()
    frame = warm(rig, tables)
    with rig.revoking(0, 2 * MIB):
        tables.edit(IOVA, level=2, clear=IW)
        if not wrong:
            flush(rig, 0, 2 * MIB, pde=True)
    assert rig.writes_to(IOVA, frame) == wrong
    return ["stale permission used", f"{frame:#x} read write\n", f"{frame:#x} read (level 1"]


def shared_tables(rig):
    """With a marked mount entry at level 3."""
    tables = rig.host_tables()
    tables.map(IOVA)
    tables.edit(IOVA, level=3, set=RW)
    return tables


@scenario(
    "13 software bit",
    {
        str(bit): {"bit": bit, "use": use}
        for bit, use in {
            9: "special pages",
            10: "userfaultfd",
            11: "soft-dirty",
            57: "device memory",
            58: "the saved dirty bit",
        }.items()
    },
)
def _(rig, wrong, bit, use):
    # The twin has bits that only a CPU reads.
    shared_tables(rig).edit(IOVA, set=1 << bit if wrong else 0x19E | hw.NX)
    assert (rig.probe.read(IOVA) is None) == wrong
    return ["software bit in a shared entry", f"bit {bit} is set, which Linux uses for {use}"]


@scenario(
    "14 two readings",
    {
        "large page": {"right": PS, "cpu": "2 MiB page", "iommu": "level 1 table"},
        "directory": {"right": next_level(1), "cpu": "level 1 table", "iommu": "2 MiB page"},
    },
)
def _(rig, wrong, right, cpu, iommu):
    entry = FREE_MEMORY | IR | IW | PRESENT | right ^ (next_level(1) if wrong else 0)
    rig.write(shared_tables(rig).slot(IOVA, level=2), entry)
    rig.probe.read(IOVA)
    return ["read a shared entry differently", f"CPU:       {cpu}", f"IOMMU:     {iommu}"]


def play(make_checked, name, marks, wrong):
    act, properties = SCENARIOS[name]
    rig = make_checked(marks=marks, **properties)
    expected = act(rig, wrong)
    rig.step_clock(2 * GRACE)
    return expected, [format_finding(finding) for finding in rig.end().findings()]


each_kernel = pytest.mark.parametrize("marks", [True, False], ids=["marked", "unmarked"])


@each_kernel
@pytest.mark.parametrize("name", SCENARIOS)
def test_bug_is_caught(make_checked, name, marks):
    expected, reports = play(make_checked, name, marks, wrong=True)
    assert any(all(text in report for text in expected) for report in reports), "\n".join(reports)


@each_kernel
@pytest.mark.parametrize("name", SCENARIOS)
def test_good_twin_is_clean(make_checked, name, marks):
    assert play(make_checked, name, marks, wrong=False)[1] == []


def test_all_fourteen_are_there():
    assert {int(name.split()[0]) for name in SCENARIOS} == set(range(1, 15))


def test_map_needs_no_flush_without_npcache(checked):
    assert map_after_a_fault(checked, flushes=False)
    assert checked.end().findings() == []


def test_tables_without_the_mark_may_hold_any_bit(checked):
    tables = checked.host_tables()
    tables.map(IOVA, bits=IR | IW | 1 << 57)
    checked.fault(IOVA)
    assert checked.end().findings() == []
