# SPDX-License-Identifier: GPL-2.0-or-later
"""What the checker adds to the device: properties, commands and markers. And no false finding."""

import subprocess
from functools import partial

import pytest

import layouts as hw
from amdvi_lab.trace import Trace
from amdvi_lab.vm.process import QmpError
from qtest import qemu_command
from rig import DOMAIN
from test_against_reference import compare_guest_and_nested_walks, compare_host_walks
from test_recording import MARKER_REGISTER
from test_several_iommus import FAR, IOVA, SECOND, with_two_iommus
from traced import GRACE


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("compare", [compare_host_walks, compare_guest_and_nested_walks])
def test_random_tables_that_are_flushed_have_no_stale_entry(make_checked, compare, seed):
    rig = compare(partial(make_checked, check_grace_ns=0), seed)
    # Random bits also make shared entries, which other rules report.
    assert [finding for finding in rig.end().findings() if finding.verdict] == []


def test_it_asks_for_the_markers_of_edits(make_checked):
    assert make_checked().read(MARKER_REGISTER) & 0xFFFF == 0x1FE
    assert make_checked(trace_kind="fault").read(MARKER_REGISTER) & 0xFFFF == 0x1F2


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("check-grace-ns=4000000000000", "check-grace-ns must be at most 3600 seconds"),
        ("verdict=/dev/null", "verdict needs check=on"),
    ],
)
def test_bad_property(setting, message):
    argv = qemu_command("-device", f"amd-iommu-shared,{setting}")
    result = subprocess.run(argv, capture_output=True, text=True, timeout=30)
    assert (result.returncode, result.stderr.rpartition(f"{setting}: ")[2]) == (1, message + "\n")


def test_its_command_takes_the_id_of_an_iommu(make_checked):
    rig = make_checked("-device", "edu,id=other", id="first")
    assert rig.qmp("amd-iommu-check", iommu="first")["findings"] == 0
    for wrong in ("second", "other"):
        with pytest.raises(QmpError, match=f"no amd-iommu-shared with the id '{wrong}'"):
            rig.qmp("amd-iommu-check", iommu=wrong)


def test_flush_that_goes_to_the_wrong_iommu_is_a_finding(make_rig, tmp_path):
    rig = with_two_iommus(make_rig, f"{SECOND},check=on,trace={tmp_path / 'second'}")
    page = rig.tables.map(IOVA)
    assert rig.writes_to(IOVA, page, by=rig.far)
    rig.tables.unmap(IOVA)
    rig.submit(hw.invalidate_pages(DOMAIN, IOVA), hw.completion_wait())
    assert rig.writes_to(IOVA, page, by=rig.far)
    rig.step_clock(2 * GRACE)
    rig.qmp("amd-iommu-sync-trace", iommu="second")
    trace = Trace(tmp_path / "second")
    (finding,) = trace.findings()
    assert (finding.device, finding.details["iommu"], trace.header.iommu) == (FAR, *["second"] * 2)
