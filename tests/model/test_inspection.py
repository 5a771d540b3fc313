# SPDX-License-Identifier: GPL-2.0-or-later
"""Looking inside: the monitor, the counters, trace events and the trace file."""

import pytest

import layouts as hw
from amdvi_lab.trace import Command, Fault, PageRequest, Stage, Step, Trace, Translation
from amdvi_lab.trace.show import describe
from amdvi_lab.vm.process import QmpError
from layouts import IR, IW, PAGE
from rig import DEVICE, DOMAIN, PASID, SECOND_DEVICE

IOVA = 0x1000
COUNT, SOURCE, PASID_MATCH, DOMAIN_MATCH, DEVICE_MATCH = range(0, 40, 8)
IOTLB_HIT, IOTLB_MISS, TABLE_READS, COMMANDS = 0x06, 0x07, 0x0C, 0x11


def test_explain_shows_both_readings_and_changes_nothing(full_rig):
    rig = full_rig
    tables = rig.host_tables(levels=2, set=hw.HAD_DIRTY)
    page = tables.map(IOVA, bits=IR | hw.RW | hw.US)
    before = rig.counters()

    walk = rig.qmp("query-amd-iommu-address", device=DEVICE, address=IOVA + 8)
    assert (walk["target"], walk["page-size"]) == (page + 8, PAGE)
    assert [(s["address"], s["entry"]) for s in walk["steps"]] == [
        (tables.slot(IOVA, level), tables.entry(IOVA, level)) for level in (2, 1)
    ]
    assert rig.hmp("info amd-iommu-address -w 00:04.0 0x1000").splitlines()[-3:] == [
        f"    IOMMU: 4 KiB page at {page:#x} IR",
        f"    CPU:   4 KiB page at {page:#x} RW US key=4",
        "result: IO_PAGE_FAULT: permission denied",
    ]
    assert (rig.counters(), rig.events(), tables.entry(IOVA) & 0x60) == (before, [], 0)


def test_each_command_takes_the_id_of_an_iommu(make_rig, tmp_path):
    rig = make_rig("-device", "edu,id=other", id="first", trace=tmp_path / "trace")
    rig.host_tables().map(IOVA)
    commands = {
        "query-amd-iommu-counters": {},
        "query-amd-iommu-caches": {},
        "query-amd-iommu-device": {"device": DEVICE},
        "query-amd-iommu-address": {"device": DEVICE, "address": IOVA},
        "amd-iommu-inject": {"fault": "off"},
        "amd-iommu-sync-trace": {},
    }
    for command, arguments in commands.items():
        named = rig.qmp(command, **arguments, iommu="first")
        assert named == rig.qmp(command, **arguments) or not command.startswith("query")
        for wrong in ("second", "other"):
            with pytest.raises(QmpError, match=f"no amd-iommu-shared with the id '{wrong}'"):
                rig.qmp(command, **arguments, iommu=wrong)

    for line in ("counters {}", "caches {} dte", "device {} 00:04.0", "address -w {} 00:04.0 4096"):
        plain, named, wrong = (
            rig.hmp("info amd-iommu-" + line.format(option)) for option in ("", "-i first", "-i x")
        )
        assert named == plain
        assert "with the id 'x'" in wrong


def test_explain_a_nested_walk(rig):
    page = rig.guest_tables(nested=True, gcr3_levels=1).map(IOVA)
    walk = rig.qmp("query-amd-iommu-address", device=DEVICE, address=IOVA, pasid=PASID)
    host = ["host"] * 4
    assert [step["stage"] for step in walk["steps"]] == ["gcr3", *[*host, "guest"] * 4, *host]
    assert walk["target"] == page


def test_device_entry_in_memory_and_in_the_cache(rig):
    tables = rig.host_tables()
    rig.probe.read(IOVA)
    rig.write_dte(hw.V | hw.TV)
    info = rig.qmp("query-amd-iommu-device", device=DEVICE)
    assert info["memory"] == {"words": [3, 0, 0, 0], "description": "V TV"}
    assert info["cached"]["description"] == f"V TV IR IW DomainID=7 Mode=3 root={tables.root:#x}"
    assert "cached: 6000" in rig.hmp("info amd-iommu-device 00:04.0")


def test_cache_dump(rig):
    tables = rig.host_tables(levels=2)
    page = tables.map(IOVA, bits=IW)
    assert rig.writes_to(IOVA, page)
    assert rig.hmp("info amd-iommu-caches").splitlines()[:2] == [
        f"iotlb domain 7 0x1000-0x1fff: 4 KiB page at {page:#x} write",
        f"pde   domain 7 0x0-0x1fffff: level 1 table at {tables.slot(0):#x} read write",
    ]
    assert rig.qmp("query-amd-iommu-caches", limit=0) == []
    assert "iotlb-misses           1" in rig.hmp("info amd-iommu-counters")


def test_bad_queries(rig, launch):
    with pytest.raises(QmpError, match="No cache 'tlb'"):
        rig.qmp("query-amd-iommu-caches", cache="tlb")
    with pytest.raises(QmpError, match="at most 20 bits"):
        rig.qmp("query-amd-iommu-address", device=0, address=0, pasid=1 << 20)
    assert "not a device such as" in rig.hmp("info amd-iommu-device 4")
    stock = launch(model="amd-iommu")
    assert "has no amd-iommu-shared" in stock.hmp("info amd-iommu-counters")


def test_performance_counters(rig):
    def counter(bank, number, register):
        return 0x40000 + bank * 0x1000 + number * 0x100 + register

    assert rig.get(0x4000) == 2 << 12 | 4 << 7
    tables = rig.host_tables()
    rig.attach(tables, device=SECOND_DEVICE)
    tables.map(IOVA)
    settings = {
        (0, 0): (IOTLB_HIT, None, 0),
        (0, 1): (IOTLB_MISS, None, 0),
        (0, 2): (TABLE_READS, None, 0),
        (0, 3): (COMMANDS, None, 0),
        (1, 0): (IOTLB_HIT, DEVICE_MATCH, SECOND_DEVICE),
        (1, 1): (IOTLB_HIT, DOMAIN_MATCH, DOMAIN),
        (1, 2): (IOTLB_HIT, DOMAIN_MATCH, DOMAIN + 1),
        (1, 3): (IOTLB_HIT, PASID_MATCH, PASID),
    }
    for place, (source, match, value) in settings.items():
        rig.set(counter(*place, SOURCE), source)
        if match:
            rig.set(counter(*place, match), 0xFFFF << 32 | 1 << 31 | value)

    for device in (rig.probe, rig.probe, rig.second_probe):
        device.read(IOVA)
    rig.submit(hw.completion_wait())
    rig.set(counter(0, 0, SOURCE), 0)
    rig.probe.read(IOVA)
    assert [rig.get(counter(*place, COUNT)) for place in settings] == [2, 1, 3, 1, 1, 3, 0, 0]


def test_no_performance_counters_without_pcsup(make_rig):
    rig = make_rig(pcsup="off")
    rig.set(0x40008, IOTLB_HIT)
    assert (rig.get(0x4000), rig.get(0x40008)) == (0, 0)


def test_qemu_trace_events(make_rig):
    rig = make_rig("-trace", "amd_iommu_shared_*", strict_pde="off")
    assert rig.writes_to(IOVA, rig.host_tables().map(IOVA))
    rig.submit(hw.invalidate_pages(DOMAIN, 0, 4 * PAGE, pde=True))
    rig.fault(0x5000)
    log = rig.process.stderr.text()
    assert "range 0x0-0x3fff pde 1 dropped 1 translations 2 directories" in log
    assert (
        "IO_PAGE_FAULT device 0x0020 domain 7 pasid -1 address 0x5000 flags 0x0020: not present"
        in log
    )


def test_trace_file_has_every_kind_of_record(make_rig, tmp_path):
    rig = make_rig(trace=tmp_path / "trace", trace_translations="on", iotlb_entries=64)
    rig.control(set=hw.PPR_EN | hw.PPR_LOG_EN)
    tables = rig.guest_tables(gcr3_levels=1, set=hw.ATS | hw.SA)
    page = tables.map(IOVA)
    rig.step_clock(5000)
    assert rig.writes_to(IOVA, page, pasid=PASID)
    rig.submit(hw.invalidate_pages(DOMAIN, IOVA, pasid=PASID))
    rig.refused(0x5000, pasid=PASID)
    rig.probe.read(0x5000, pasid=PASID, ats=True, pri=True)
    rig.process.stop()

    trace = Trace(tmp_path / "trace")
    records = [record for record in trace if record.time_ns == 5000]
    assert trace.is_complete
    assert vars(trace.header.caches["iotlb"]) == {"entries": 64, "ways": 0, "replacement": "lru"}
    assert (records[0].target, records[0].guest, records[0].table_reads) == (page, True, 5)
    assert [step.stage for step in records[1:6]] == [Stage.GCR3] + [Stage.GUEST] * 4
    assert [describe(r) for r in records if not isinstance(r, Step | Translation)] == [
        "INVALIDATE_IOMMU_PAGES #1 domain 7 pasid 5 0x1000-0x1fff (4 KiB) GN:"
        " dropped 1 translation",
        "IO_PAGE_FAULT device 00:04.0 domain 7 pasid 5 address 0x5000 flags 0x0027 (GN NX US RW):"
        " not present (level 1, entry 0x0) [suppressed]",
        "PAGE_REQUEST device 00:04.0 domain 7 pasid 5 read 0x5000 group 1",
    ]
    assert {type(r) for r in records} == {Command, Fault, PageRequest, Step, Translation}


def test_features_are_those_offered_and_follow_the_driver(make_rig):
    def in_use(rig):
        return {row["name"]: row["in-use"] for row in rig.qmp("query-amd-iommu-features")}

    rig = make_rig()
    unused = ["guest translation", "page requests", "the guest virtual APIC", "interrupt remapping"]
    assert [name for name, is_used in in_use(rig).items() if not is_used] == unused
    rig.control(set=hw.GT_EN | hw.PPR_EN | hw.GAM_EN)
    remap = 2 << 188
    rig.write_dte(hw.IV | remap, device=0x14 << 3)
    assert all(in_use(rig).values())
    assert "interrupt remapping" not in in_use(make_rig(intremap="off"))
