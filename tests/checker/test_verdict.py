# SPDX-License-Identifier: GPL-2.0-or-later
"""The verdict file: what it holds, and what it survives."""

import fcntl
import os
import signal
import subprocess
from collections import Counter

import pytest

import layouts as hw
from amdvi_lab.trace import Trace
from amdvi_lab.trace.layout import Kind
from layouts import ATS, MMIO, PAGE
from rig import DOMAIN, SECOND_DEVICE
from test_migration import finish
from traced import EDIT, PORT, REVOKE

IOVA = 0x7000
COUNTERS = ["findings", "faults", "stale-uses", "dmas", "invalidations", "devices", "markers"]
COUNTERS += ["stores", "unfollowed", "warnings", "mappings", "untranslated"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "verdict"


def rows(path):
    return [row for _, chunk, _ in Trace(path).chunks() for row in chunk]


def totals(path):
    names, sums = Trace(path).header.counters, Counter()
    for row in rows(path):
        if row["kind"] == Kind.COUNTER:
            sums[names[row["code"]]] += int(row["word0"])
    return sums


def forget_a_flush(rig, pages=1):
    tables = rig.host_tables()
    with rig.revoking(IOVA, pages * PAGE):
        for address in range(IOVA, IOVA + pages * PAGE, PAGE):
            assert rig.writes_to(address, tables.map(address))
            tables.unmap(address)


def test_verdict_has_the_findings_of_the_trace_and_nothing_else(make_checked, path):
    rig = make_checked(verdict=path, trace_domain=99, trace_translations="on")
    forget_a_flush(rig, pages=3)
    rig.fault(0x1000)
    trace, verdict = rig.end(), Trace(path)
    assert verdict.is_complete
    assert verdict.header.counters == COUNTERS
    assert verdict.findings() == trace.findings()
    assert [finding.count for finding in verdict.findings()] == [3]
    kinds = {Kind.RESET, Kind.FINDING, Kind.PAYLOAD, Kind.REPEAT, Kind.COUNTER, Kind.END}
    assert {row["kind"] for row in rows(path)} == kinds


def test_trace_is_the_same_with_a_verdict(make_checked, path):
    def record(**properties):
        rig = make_checked(trace_translations="on", **properties)
        forget_a_flush(rig, pages=2)
        return rig.end().path.read_bytes()

    assert record(verdict=path) == record()


def test_counters_say_what_was_watched(make_checked, path):
    rig = make_checked(verdict=path)
    assert rig.writes_to(0x1000_0000, 0x1000_0000), "not translated, so counted apart"
    first, second = rig.host_tables(set=ATS), rig.host_tables(device=SECOND_DEVICE, domain=9)
    assert rig.writes_to(IOVA, second.map(IOVA), by=rig.second_probe)
    assert rig.writes_to(IOVA, frame := first.map(IOVA))
    assert rig.writes_to(PAGE, first.map(PAGE), ats=True)

    # Stale twice over, but within a legal window.
    rig.mark(EDIT, IOVA, PAGE)
    first.unmap(IOVA)
    rig.write_dte(rig.dte_for(first))
    assert rig.writes_to(IOVA, frame)
    rig.submit(hw.invalidate_all(), hw.invalidate_iotlb(rig.probe.device, PAGE))
    rig.mark(REVOKE, IOVA, PAGE)

    rig.fault(IOVA)
    rig.control(clear=hw.EVENT_LOG_EN)
    assert rig.refused(IOVA) == []
    rig.submit((0, 0))
    rig.qmp("amd-iommu-sync-trace")
    assert totals(path) == {
        "faults": 2,
        "stale-uses": 1,
        "dmas": 6,
        "untranslated": 1,
        "invalidations": 4,
        "devices": 2,
        "markers": 2,
        # The illegal command, and the rig's small device table
        "warnings": 2,
    }


def test_reset_loses_no_count(make_checked, path):
    rig = make_checked(verdict=path)
    forget_a_flush(rig, pages=2)
    rig.fault(PAGE)
    rig.qmp("system_reset")
    forget_a_flush(rig.power_on().enable())
    rig.end()
    assert [totals(path)[name] for name in ("findings", "faults", "devices")] == [3, 1, 1]
    assert [row["kind"] for row in rows(path)].count(Kind.RESET) == 2


def test_killed_qemu_leaves_its_finding(make_checked, path):
    rig = make_checked(verdict=path)
    forget_a_flush(rig)
    os.kill(rig.process.pid, signal.SIGKILL)
    assert not rig.end().is_complete
    assert [finding.verdict for finding in Trace(path).findings()] == ["revoked"]
    assert (totals(path)["findings"], totals(path)["dmas"]) == (1, 1)


def test_verdict_needs_no_trace(make_rig, make_checked, path):
    rig = make_rig(check="on", verdict=path)
    offer = rig.read(MMIO + 0x3FF8)
    assert offer == make_checked(trace_kind="finding").read(MMIO + 0x3FF8)
    assert offer >> 16 & 0xFFFF == PORT
    assert rig.writes_to(IOVA, rig.host_tables().map(IOVA))
    position = rig.qmp("amd-iommu-sync-trace", marker="goes nowhere")
    assert position == {"offset": 0, "verdict-offset": path.stat().st_size}
    assert totals(path)["dmas"] == 1
    assert "verdict-offset" not in make_checked().qmp("amd-iommu-sync-trace")


def test_trace_that_cannot_be_written_costs_no_finding(make_rig, path, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with subprocess.Popen(["head", "-c", "1", tmp_path / "pipe"], stdout=subprocess.DEVNULL):
        rig = make_rig(check="on", verdict=path, trace=tmp_path / "pipe")
    tables = rig.host_tables()
    assert rig.writes_to(IOVA, tables.map(IOVA))
    tables.unmap(IOVA)
    rig.process.stop()
    assert "cannot write the trace" in rig.process.stderr.recent()
    assert Trace(path).is_complete
    assert [finding.verdict for finding in Trace(path).findings()] == ["never-invalidated"]


def test_verdict_that_cannot_be_written_is_reported(make_checked):
    with os.fdopen(os.memfd_create("verdict", os.MFD_ALLOW_SEALING), "rb") as memory:
        path = f"/proc/{os.getpid()}/fd/{memory.fileno()}"
        rig = make_checked(verdict=path)
        rig.qmp("amd-iommu-sync-trace")
        fcntl.fcntl(memory, fcntl.F_ADD_SEALS, fcntl.F_SEAL_GROW)
        forget_a_flush(rig)
        assert len(rig.end().findings()) == 1
        assert f"cannot write the verdict '{path}'" in rig.process.stderr.recent()


def test_restored_machine_goes_on_in_the_verdict(make_rig, launch, path, tmp_path):
    rig = make_rig(check="on", verdict=path)
    tables = rig.host_tables()
    frame = tables.map(IOVA)
    assert rig.writes_to(IOVA, frame)
    slot = tables.slot(IOVA)
    finish(rig, "migrate", tmp_path / "state")
    rig.process.stop()

    restored = launch("-incoming", "defer", check="on", verdict=path, trace_append="on")
    finish(restored, "migrate-incoming", tmp_path / "state")
    restored.take_over_from(rig)
    assert restored.writes_to(IOVA, frame)
    restored.write(slot, 0)
    restored.submit(hw.invalidate_pages(DOMAIN + 1, IOVA))
    restored.process.stop()
    assert totals(path) == {"findings": 1, "dmas": 2, "invalidations": 2, "devices": 1}
    assert len(Trace(path).findings()) == 1
    assert Kind.RESTORE in {row["kind"] for row in rows(path)}


@pytest.mark.parametrize("is_alike", [True, False])
def test_restored_checker_has_its_notes_if_it_is_set_up_alike(
    make_rig, launch, path, tmp_path, is_alike
):
    rig = make_rig(check="on", verdict=path)
    tables = rig.host_tables()
    assert rig.writes_to(IOVA, tables.map(IOVA))
    rig.write(tables.slot(IOVA), 0)
    finish(rig, "migrate", tmp_path / "state")
    rig.process.stop()

    (tmp_path / "guest").write_text("[guest]\nmark=1000;1;2\nslides=0;1\n")
    other = {} if is_alike else {"guest": tmp_path / "guest"}
    going_on = {"trace_append": "on", "trace_seamless": "on"}
    restored = launch("-incoming", "defer", check="on", verdict=path, **going_on, **other)
    finish(restored, "migrate-incoming", tmp_path / "state")
    restored.process.stop()
    assert ("the checker starts anew" in restored.process.stderr.text()) != is_alike
    assert (Kind.RESTORE in {row["kind"] for row in rows(path)}) != is_alike
    (finding,) = Trace(path).findings()
    assert (finding.cached_ns is not None) == is_alike
