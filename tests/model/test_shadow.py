# SPDX-License-Identifier: GPL-2.0-or-later
"""Shadow mappings from tables that Linux would never write, as the server's process has them."""

import json
from contextlib import closing
from pathlib import Path

import pytest

import layouts as hw
from amdvi_lab.vm.accel import AccelServer
from layouts import GIB, MIB, PAGE
from qtest import RAM_SIZE
from rig import DOMAIN
from tables import HostTables

ACCEL = 0x30
MOST_PIECES = 60000


@pytest.fixture
def rig(make_rig):
    with closing(AccelServer(is_direct=True)) as server:
        socket = {"type": "unix", "path": str(server.socket)}
        rig = make_rig(
            *("-object", f"memory-backend-memfd,id=ram,share=on,size={RAM_SIZE}"),
            *("-machine", "memory-backend=ram"),
            *("-device", json.dumps({"driver": "vfio-user-pci", "addr": "06.0", "socket": socket})),
            npcache="on",
        )
        rig.server_maps = Path(f"/proc/{server.process.pid}/maps")
        rig.tables = HostTables(rig, 4)
        rig.attach(rig.tables, device=ACCEL)
        yield rig


def held(rig):
    """Each stretch of RAM that the server has, as (address, size, is writable)."""
    found = set()
    for line in rig.server_maps.read_text().splitlines():
        if "memfd:" in line:
            span, rights, offset = line.split()[:3]
            start, end = (int(number, 16) for number in span.split("-"))
            found.add((int(offset, 16), end - start, "w" in rights))
    return found


def test_only_an_invalidation_of_that_range_and_domain_tells_the_server(rig):
    frame = rig.tables.map(PAGE)
    rig.submit(hw.invalidate_pages(DOMAIN + 1, PAGE))
    rig.submit(hw.invalidate_pages(DOMAIN, 2 * PAGE))
    assert held(rig) == set()
    rig.submit(hw.invalidate_pages(DOMAIN, PAGE))
    assert held(rig) == {(frame, PAGE, True)}

    maps = rig.counters()["shadow-maps"]
    rig.submit(hw.invalidate_all())
    assert (rig.counters()["shadow-maps"], held(rig)) == (maps, {(frame, PAGE, True)})


def test_entry_that_changes_in_place_is_unmapped_and_mapped(rig):
    rig.tables.map(0)
    rig.submit(hw.invalidate_pages(DOMAIN, 0))
    frame = rig.tables.map(0, bits=hw.IR)
    rig.submit(hw.invalidate_pages(DOMAIN, 0))
    assert held(rig) == {(frame, PAGE, False)}

    rig.tables.map(0, 512 * MIB, level=2)
    rig.submit(hw.invalidate_pages(DOMAIN, 0, 2 * MIB, pde=True))
    assert held(rig) == {(512 * MIB, 2 * MIB, True)}
    rig.tables.unmap(0, level=3)
    rig.submit(hw.invalidate_pages(DOMAIN, 0, GIB, pde=True))
    assert held(rig) == set()


def test_what_is_not_ram_is_passed_over_in_silence(rig):
    rig.tables.map(0, hw.MMIO)
    rig.tables.map(GIB, 3 * GIB, level=3)
    rig.tables.map(2 * GIB, hw.UNBACKED, level=3)
    rig.submit(hw.invalidate_all())
    assert held(rig) == set()
    assert "iommu" not in rig.process.stderr.recent()


def test_server_has_all_of_ram_while_the_iommu_is_off(rig):
    rig.control(clear=hw.IOMMU_EN)
    assert sum(size for _, size, _ in held(rig)) > RAM_SIZE - MIB
    rig.control(set=hw.IOMMU_EN)
    assert held(rig) == set()


def test_ring_full_of_commands_does_not_hold_up_qemu(rig):
    rig.submit(*[hw.invalidate_all()] * 100)
    assert rig.get(hw.COMMAND_HEAD) != rig.get(hw.COMMAND_TAIL)
    rig.step_clock(10**9)
    assert rig.get(hw.COMMAND_HEAD) == rig.get(hw.COMMAND_TAIL)


@pytest.mark.long
def test_tables_that_map_one_page_everywhere_are_cut_short(rig):
    rig.tables.map(0)
    for level in range(1, 5):
        entry = rig.tables.entry(0, level).to_bytes(8, "little")
        rig.write_bytes(rig.tables.slot(0, level), entry * 512)
    maps = rig.counters()["shadow-maps"]
    rig.submit(hw.invalidate_all())
    assert rig.counters()["shadow-maps"] - maps == MOST_PIECES
    assert "too many mappings to shadow" in rig.process.stderr.recent()
