# SPDX-License-Identifier: GPL-2.0-or-later
"""When a stale entry becomes a finding, and fault injection."""

import struct

import pytest

import layouts as hw
from amdvi_lab.trace import Injection, Window
from amdvi_lab.trace.stats import measure
from amdvi_lab.vm.process import QmpError
from layouts import ATS, EVERYTHING, IR, IW, MIB, PAGE
from probe import ATS_CONTROL
from rig import DEVICE, DOMAIN, FREE_MEMORY, PASID
from traced import EDIT, GRACE, REVOKE

IOVA = 0x7000


def make_stale(rig, announce=False, **options):
    tables = rig.host_tables(set=ATS)
    frame = tables.map(IOVA)
    assert rig.writes_to(IOVA, frame, **options)
    if announce:
        rig.mark(EDIT, IOVA, PAGE)
    tables.unmap(IOVA)
    return tables, frame


def flush(rig, address=IOVA, size=PAGE, **options):
    rig.submit(hw.invalidate_pages(DOMAIN, address, size, **options))


def windows(rig):
    return [r for r in rig.trace() if isinstance(r, Window) and r.stale_entries]


def verdicts(findings):
    return [(finding.rule, finding.verdict) for finding in findings]


def test_marked_window_is_legal_however_long_and_is_measured(checked):
    _, frame = make_stale(checked, announce=True)
    checked.step_clock(5 * GRACE)
    assert checked.writes_to(IOVA, frame)
    checked.step_clock(123)
    flush(checked)
    checked.mark(REVOKE, IOVA, PAGE)
    ((*_, entries, uses, least, most),) = (vars(w).values() for w in windows(checked))
    assert (entries, uses, least, most) == (1, 1, 5 * GRACE + 123, 5 * GRACE + 123)
    assert checked.end().findings() == []


def test_unmarked_window_is_legal_within_the_grace_and_is_bounded(checked):
    _, frame = make_stale(checked)
    checked.step_clock(1000)
    assert checked.writes_to(IOVA, frame)
    checked.step_clock(GRACE - 2000)
    flush(checked)
    (window,) = windows(checked)
    assert 0 < window.at_least_ns <= GRACE - 1000 == window.at_most_ns
    assert checked.end().findings() == []


@pytest.mark.parametrize("grace", [GRACE, 50_000_000])
def test_unused_entry_is_found_once_its_grace_is_over(make_checked, grace):
    rig = make_checked(check_grace_ns=grace)
    make_stale(rig)
    rig.step_clock(grace - 1)
    assert rig.findings() == []
    rig.step_clock(grace)
    assert verdicts(rig.findings()) == [("stale-entry", "overdue")]
    assert "stale translation left cached: device 00:04.0" in rig.process.stderr.recent()


def test_no_grace_makes_a_use_a_finding_but_not_a_flush(make_checked):
    rig = make_checked(check_grace_ns=0)
    make_stale(rig)
    flush(rig, 0, EVERYTHING, pde=True)
    assert rig.findings() == []
    assert rig.writes_to(IOVA, make_stale(rig)[1])
    assert verdicts(rig.findings()) == [("stale-use", "overdue")]


@pytest.mark.parametrize(
    ("announce", "wait", "found"), [(False, 0, True), (True, 0, False), (True, GRACE, True)]
)
def test_at_exit(checked, announce, wait, found):
    make_stale(checked, announce)
    checked.step_clock(wait + 1)
    assert checked.findings() == []
    assert verdicts(checked.end().findings()) == [("stale-entry", "never-invalidated")] * found


def test_final_check_leaves_young_entries_alone(checked):
    checked.step_clock(500)
    make_stale(checked)
    status = checked.qmp("amd-iommu-check", final=True)
    assert status == {"findings": 0, "now-ns": 500, "grace-ns": GRACE, "undecided-since-ns": 500}
    assert checked.end().findings() == []


@pytest.mark.parametrize("flushes", [True, False])
def test_eviction_hides_nothing(make_checked, flushes):
    rig = make_checked(iotlb_entries=1)
    tables, frame = make_stale(rig, announce=True)
    assert rig.writes_to(0, tables.map(0))
    assert not rig.writes_to(IOVA, frame)
    if flushes:
        flush(rig)
    rig.mark(REVOKE, IOVA, PAGE)
    assert ["evicted" in finding.note for finding in rig.findings()] == [True] * (not flushes)


def test_stale_gcr3_entry(checked):
    tables = checked.guest_tables()
    frame, far = tables.map(IOVA), tables.map(1 << 40)
    assert checked.writes_to(IOVA, frame, pasid=PASID)
    checked.write(tables.gcr3.pasid_slot(PASID), 0)
    flush(checked, 0, 1 << 47, pde=True, pasid=PASID)
    assert checked.writes_to(1 << 40, far, pasid=PASID)
    finding = next(f for f in checked.end().findings() if f.cache == "gcr3")
    assert finding.title == "stale GCR3 entry used"
    assert finding.why == "a GCR3 entry goes only with PDE and the whole range"


def test_part_of_a_large_page(checked):
    tables = checked.host_tables()
    tables.map(0, FREE_MEMORY, level=2)
    assert checked.writes_to(0, FREE_MEMORY)
    with checked.revoking(MIB):
        tables.unmap(0, level=2)
        flush(checked, MIB)
    (finding,) = checked.findings()
    assert (finding.size, finding.why) == (2 * MIB, "its range is only a part of this large page")


def test_turning_ats_off_empties_the_device(checked):
    make_stale(checked, ats=True)
    flush(checked)
    checked.config_write(DEVICE, ATS_CONTROL, 0, 2)
    checked.submit(hw.invalidate_dte(DEVICE))
    checked.config_write(DEVICE, ATS_CONTROL, 0x8000, 2)
    assert checked.end().findings() == []


def test_live_entries_that_a_wide_flush_drops_are_counted(checked):
    tables, _ = make_stale(checked)
    for page in range(0, 3 * PAGE, PAGE):
        assert checked.writes_to(page, tables.map(page))
    flush(checked, 0, EVERYTHING, pde=True)
    flush(checked)
    stats = measure(checked.end())
    assert (stats.checked.live_translations_dropped, stats.checked.live_directories_dropped) == (
        3,
        2,
    )
    assert vars(stats.invalidations.by_opcode["INVALIDATE_IOMMU_PAGES"]) == {
        "count": 2, "dropped": 6, "dropped_nothing": 1
    }  # fmt: skip


def test_checker_changes_nothing_that_the_guest_sees(make_checked):
    def counters(rig):
        tables = rig.guest_tables(nested=True)
        for page in (0, PAGE, 0):
            rig.writes_to(page, tables.map(page), pasid=PASID)
        rig.step_clock(3 * GRACE)
        return rig.counters(), tables.entry(0)

    assert counters(make_checked(iotlb_entries=4)) == counters(
        make_checked(iotlb_entries=4, check="off")
    )


@pytest.mark.parametrize(
    ("fault", "injection", "why"),
    [
        ("drop:2", Injection.DROPPED, "fault injection dropped it"),
        ("delay:2", Injection.DELAYED, "fault injection is holding it back"),
        ("narrow:2", Injection.NARROWED, "its range does not reach this address"),
        ("strip-pde:2", Injection.STRIPPED_OF_PDE, "its PDE bit is clear"),
    ],
)
def test_injection_spoils_just_the_nth(make_checked, fault, injection, why):
    rig = make_checked(inject=fault)
    tables = rig.host_tables()
    for round in range(3):
        base = round * 2 * MIB
        assert rig.writes_to(base + IOVA, tables.map(base + IOVA))
        with rig.revoking(base, 2 * MIB):
            tables.unmap(base, level=2)
            flush(rig, base, 2 * MIB, pde=True)
    findings = rig.findings()
    assert {(f.address // (2 * MIB), f.command.injection) for f in findings} == {(1, injection)}
    assert why in findings[0].why


def test_delayed_invalidation_comes_after_its_completion_wait(make_checked):
    rig = make_checked(check="off", inject_delay_ns=5000)
    _, frame = make_stale(rig)
    rig.qmp("amd-iommu-inject", fault="delay:1")
    rig.submit(hw.invalidate_pages(DOMAIN, IOVA), hw.completion_wait(FREE_MEMORY, 9))
    rig.step_clock(4999)
    assert (rig.read(FREE_MEMORY), rig.writes_to(IOVA, frame)) == (9, True)
    rig.step_clock(1)
    assert not rig.writes_to(IOVA, frame)


def test_injection_into_other_kinds_and_again_and_again(checked):
    checked.qmp("amd-iommu-inject", fault="drop:2+:dte")
    checked.submit(*[hw.invalidate_dte(DEVICE), hw.invalidate_pages(DOMAIN)] * 3)
    checked.qmp("amd-iommu-inject", fault="off")
    checked.submit(hw.invalidate_dte(DEVICE))
    assert [c.number for c in checked.trace().commands() if c.injection] == [2, 3]
    with pytest.raises(QmpError, match="must be drop:N"):
        checked.qmp("amd-iommu-inject", fault="skip:1")


def test_injection_that_never_struck_is_reported(make_checked):
    rig = make_checked(inject="narrow:1")
    flush(rig)
    rig.end()
    assert "no fault was injected" in rig.process.stderr.recent()


class Nvme:
    """Just enough of a driver to start one read into the page at DATA."""

    DEVICE, BAR = 0x30, 0xE200_0000
    ADMIN_SQ, ADMIN_CQ, SQ, CQ, DATA = range(PAGE, 6 * PAGE, PAGE)

    def __init__(self, rig):
        self.rig = rig
        self.tables = rig.host_tables(device=self.DEVICE)
        for page in range(PAGE, 6 * PAGE, PAGE):
            self.tables.map(page, FREE_MEMORY + page, bits=IR | IW)
        rig.config_write(self.DEVICE, 0x10, self.BAR)
        rig.config_write(self.DEVICE, 0x04, 0x6, 2)
        for register, value in ((0x24, 0x70007), (0x28, self.ADMIN_SQ), (0x30, self.ADMIN_CQ)):
            rig.write(self.BAR + register, value, 4)
        rig.write(self.BAR + 0x14, 0x460001, 4)

        self.submit(self.ADMIN_SQ, 0, opcode=5, buffer=self.CQ, words=(0x70001, 1))
        self.submit(self.ADMIN_SQ, 1, opcode=1, buffer=self.SQ, words=(0x70001, 0x10001))
        self.wait(self.ADMIN_CQ, 1)

    def submit(self, queue, slot, opcode, buffer, words=(0, 0), namespace=0):
        command = struct.pack("<II16xQ8xII16x", opcode, namespace, buffer, *words)
        self.rig.write_bytes(FREE_MEMORY + queue + 64 * slot, command)
        self.rig.write(self.BAR + (0x1008 if queue == self.SQ else 0x1000), slot + 1, 4)

    def wait(self, queue, slot):
        status = FREE_MEMORY + queue + 16 * slot + 14
        assert any(self.rig.read(status, 2) == 1 for _ in range(1_000_000))

    def start_read(self):
        """The drive maps the buffer in the same step in which it fetches the command."""
        self.submit(self.SQ, 0, opcode=2, buffer=self.DATA, namespace=1)
        assert any(
            entry.get("first") == self.SQ
            for _ in range(10_000)
            for entry in self.rig.qmp("query-amd-iommu-caches", cache="iotlb")
        )


@pytest.mark.parametrize("case", ["in flight", "finished", "still mapped"])
def test_buffer_that_nvme_holds(make_checked, case):
    latency = 0 if case == "finished" else 2 * GRACE
    drive = f"if=none,id=disk,driver=null-co,latency-ns={latency}"
    rig = make_checked("-drive", drive, "-device", "nvme,addr=06.0,drive=disk,serial=1")
    nvme = Nvme(rig)
    nvme.start_read()
    if case == "finished":
        nvme.wait(nvme.CQ, 0)
    if case != "still mapped":
        nvme.tables.unmap(nvme.DATA)
    flush(rig, 0, EVERYTHING)

    found = [(f.rule, f.device, f.address, f.command.size) for f in rig.findings()]
    assert found == [("held-buffer", nvme.DEVICE, nvme.DATA, EVERYTHING)] * (case == "in flight")


@pytest.mark.parametrize("level", [4, 5])
@pytest.mark.parametrize("bits", [0, 1 << 8])
def test_top_levels_of_a_shared_tree_differ_only_by_what_a_cpu_reserves(make_checked, level, bits):
    rig = make_checked()
    tables = rig.host_tables(levels=level + 1)
    frame = tables.map(IOVA)
    tables.edit(IOVA, level=level + 1, set=hw.RW)
    tables.edit(IOVA, level=level, set=bits)
    assert rig.writes_to(IOVA, frame)
    assert len(rig.findings()) == bool(bits)


def take_over(rig):
    rig.control(clear=hw.COMMAND_EN)
    rig.control(set=hw.COMMAND_EN)


@pytest.mark.parametrize("announce", [False, True])
def test_flush_that_a_crashed_driver_still_owed_is_no_finding(make_checked, announce):
    rig = make_checked(check_takeover="on")
    _, frame = make_stale(rig, announce)
    rig.step_clock(5 * GRACE)
    assert rig.writes_to(IOVA, frame)
    take_over(rig)
    flush(rig)
    assert rig.end().findings() == []


@pytest.mark.parametrize("is_inherited", [False, True])
def test_driver_that_lives_on_and_does_not_flush_is_still_found(make_checked, is_inherited):
    rig = make_checked(check_takeover="on")
    make_stale(rig, announce=is_inherited)
    if is_inherited:
        take_over(rig)
    rig.step_clock(2 * GRACE)
    flush(rig, IOVA + PAGE)
    rig.step_clock(GRACE)
    assert verdicts(rig.findings()) == [("stale-entry", "overdue")]
