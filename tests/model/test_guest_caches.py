# SPDX-License-Identifier: GPL-2.0-or-later
"""Which invalidation drops which guest entry."""

import pytest

import layouts as hw
from layouts import EVERYTHING, RW, US, invalidate_pages
from rig import DOMAIN, GUEST_PHYSICAL, PASID, SECOND_DEVICE
from tables import Gcr3Table, GuestTables

GVA = 0x7F12_3456_7000


@pytest.fixture
def warm(rig):
    tables = rig.guest_tables(nested=True)
    page = tables.map(GVA)
    assert rig.writes_to(GVA, page, pasid=PASID)
    return tables, page


@pytest.mark.parametrize(
    ("command", "drops"),
    [
        (invalidate_pages(DOMAIN, GVA, pasid=PASID), True),
        (invalidate_pages(DOMAIN, GVA + 0x1000, pde=True, pasid=PASID), False),
        (invalidate_pages(DOMAIN, 0, EVERYTHING, pde=True, pasid=PASID + 1), False),
        (invalidate_pages(DOMAIN + 1, 0, EVERYTHING, pde=True, pasid=PASID), False),
        (invalidate_pages(DOMAIN + 1, 0, EVERYTHING, pde=True), False),
        (invalidate_pages(DOMAIN, 0x5000), True),
        (hw.invalidate_dte(0x20), False),
        (hw.invalidate_all(), True),
    ],
)
def test_translation(rig, warm, command, drops):
    tables, old = warm
    new = tables.map(GVA)
    rig.submit(command)
    assert rig.writes_to(GVA, new if drops else old, pasid=PASID)


@pytest.mark.parametrize(
    ("command", "drops"),
    [
        (invalidate_pages(DOMAIN, 0, EVERYTHING, pasid=PASID), False),
        (invalidate_pages(DOMAIN, 0, EVERYTHING), False),
        (invalidate_pages(DOMAIN, GVA, pde=True, pasid=PASID), True),
        (invalidate_pages(DOMAIN, 0x5000, pde=True), True),
    ],
)
def test_directory(rig, warm, command, drops):
    tables, old = warm
    tables.unmap(GVA, level=2)
    new = tables.map(GVA)
    rig.submit(command)
    assert rig.writes_to(GVA, new if drops else old, pasid=PASID)


@pytest.mark.parametrize(
    ("command", "drops"),
    [
        (invalidate_pages(DOMAIN, 0, EVERYTHING, pasid=PASID), False),
        (invalidate_pages(DOMAIN, 0, 1 << 48, pde=True, pasid=PASID), False),
        (invalidate_pages(DOMAIN, 0, EVERYTHING, pde=True, pasid=PASID), True),
        (invalidate_pages(DOMAIN, 0x5000, pde=True), True),
    ],
)
def test_gcr3_entry(rig, warm, command, drops):
    tables, old = warm
    others = GuestTables(rig, host=tables.host)
    new = others.map(GVA)
    tables.gcr3.bind(PASID, others)
    rig.submit(command)
    assert rig.writes_to(GVA, new if drops else old, pasid=PASID)


def test_guest_flush_leaves_the_host_stage_stale(rig, warm):
    tables, old = warm
    new = tables.host.map(GUEST_PHYSICAL + old)
    rig.submit(invalidate_pages(DOMAIN, 0, EVERYTHING, pde=True, pasid=PASID))
    assert rig.writes_to(GVA, old, pasid=PASID)
    rig.submit(invalidate_pages(DOMAIN, GUEST_PHYSICAL + old))
    assert rig.writes_to(GVA, new, pasid=PASID)


@pytest.mark.parametrize("level", [1, 3])
def test_new_rights_and_pages_need_no_flush(make_rig, level):
    rig = make_rig(npcache="on")
    tables = rig.guest_tables()
    rig.fault(GVA, pasid=PASID)
    page = tables.map(GVA)
    tables.edit(GVA, level, clear=RW)
    assert rig.reads_from(GVA, page, pasid=PASID)
    rig.fault(GVA, pasid=PASID)
    tables.edit(GVA, level, set=RW)
    assert rig.writes_to(GVA, page, pasid=PASID)


def test_reduced_rights_do(rig, warm):
    tables, page = warm
    tables.edit(GVA, clear=RW | US)
    assert rig.writes_to(GVA, page, pasid=PASID)


def test_devices_of_one_domain_share_a_pasids_entries(rig, warm):
    tables, page = warm
    rig.attach(tables.host, Gcr3Table(rig), device=SECOND_DEVICE)
    assert rig.writes_to(GVA, page, by=rig.second_probe, pasid=PASID)
