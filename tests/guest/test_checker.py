# SPDX-License-Identifier: GPL-2.0-or-later
"""The checker on Linux's own driver: silent when that is right, and precise when it is not."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import planted
import soak
from amdvi_lab.findings.text import format_all, format_finding
from amdvi_lab.trace import Action, Opcode
from amdvi_lab.trace.stats import measure
from amdvi_lab.vm import Vm, VmConfig
from bridged import BEHIND_A_BRIDGE, MOVE_INTERRUPTS
from mixed_load import MODES
from selftests import ON_HOST_TABLES

SWITCH = "/sys/module/amd_iommu/parameters/planted_bug"
READ_A_BLOCK = "dd if=/dev/nvme0n1 of=/dev/null bs=4K count=1 iflag=direct"

# The options and workload; then the title, and which stack must have the function with the bug.
PLANTED = {
    "no-flush": (
        {},
        "morsel-demo",
        ("stale translation used", "edit"),
    ),
    "narrow-range": (
        {},
        "morsel-selftest unmap_stops_dma",
        ("stale translation used", "command"),
    ),
    "no-pde": (
        ON_HOST_TABLES,
        "morsel-demo",
        ("stale directory entry used", "command"),
    ),
    "no-dte-flush": (
        {},
        "morsel-selftest address_space_grows_under_a_busy_device",
        ("stale device table entry used", "judged"),
    ),
    "no-wait": (
        {"properties": ["command-delay-ns=20000"], "icount": True},
        "morsel-demo",
        ("stale translation left cached", "command"),
    ),
    "wrong-pasid": (
        {"append": "amd_iommu=pgtbl_v2"},
        READ_A_BLOCK,
        ("stale translation left cached", "command"),
    ),
    "no-ats-flush": (
        {},
        "morsel-selftest unmap_stops_a_device_with_its_own_cache",
        ("stale device translation used", "command"),
    ),
    "early-free": (
        {},
        "morsel-selftest --guest-tables huge_page_replaces_an_empty_table",
        ("stale guest directory entry used", "judged"),
    ),
}

# With the markers off. The options and workload, and the rule that is broken.
UNMAP = "morsel-selftest unmap_stops_dma"
UNDONE_FIXES = {
    "early-free": ({}, PLANTED["early-free"][1], "stale-use"),
    "no-alias-flush": ({"devices": BEHIND_A_BRIDGE}, MOVE_INTERRUPTS, "stale-use"),
    "wrong-size": ({}, READ_A_BLOCK.replace("4K", "64K"), "stale-entry"),
    "no-gather": ({"properties": ["npcache=on"]}, UNMAP, "stale-use"),
    "no-wait": ({}, UNMAP, "missing-wait"),
    "no-attach-wait": ({}, UNMAP, "missing-wait"),
    "no-poll": ({}, UNMAP, "missing-wait"),
    "wrong-rights": ({}, "iommu-exercise rights", "wrong-mapping"),
    "early-unpin": ({}, UNMAP, "stale-entry"),
    "no-alias-dirty": (
        {"profile": "full", "properties": ["aliases=00:05.0@00:05.1"]},
        "iommu-exercise --iommufd dirty_tracking",
        "wrong-device-entry",
    ),
    "no-growth-wait": ({}, PLANTED["no-dte-flush"][1], "missing-wait"),
    "unordered-waits": ({"fail_on": ["wait-order"]}, UNMAP, "wait-order"),
    "shared-domain-id": (
        {"devices": ["dma-probe"]},
        "morsel-selftest --guest-tables group_added_late_sees_the_morsel 1",
        "shared-domain-id",
    ),
    "no-irt-flush": ({}, MOVE_INTERRUPTS, "stale-use"),
    "torn-irte": ({}, MOVE_INTERRUPTS, "torn-entry"),
}
# A finding shows the function that has the bug. These bugs are in helpers that have returned by
# then, so it shows a function that uses the helper's result: the one that has this other bug.
SHOWN_IN_PLACE_OF = {
    "no-alias-flush": "no-irt-flush",
    "wrong-size": "narrow-range",
    "shared-domain-id": "no-attach-wait",
}

pytestmark = pytest.mark.kernel_warning("IO_PAGE_FAULT", "callbacks suppressed")


@pytest.mark.parametrize("bug", PLANTED)
def test_planted_bug_is_traced_to_its_function(boot, bug):
    options, workload, (title, part) = PLANTED[bug]
    function = planted.pattern_for(bug)
    vm = boot(**options)
    vm.shell(workload)
    assert vm.take_findings() == []

    vm.shell(f"echo {bug} >{SWITCH}; {workload} || true")
    findings = vm.take_findings()
    frames = [frame for f in findings if f.title == title for frame in getattr(f, part).stack]
    guilty = [frame for frame in frames if re.fullmatch(function, frame.function or "")]
    assert guilty, format_all(findings)
    assert (guilty[0].file.startswith("drivers/iommu/"), guilty[0].line > 0) == (True, True)


@pytest.mark.parametrize("bug", UNDONE_FIXES)
def test_real_bug_is_found_with_no_help(bug):
    options, workload, rule = UNDONE_FIXES[bug]
    function = planted.pattern_for(SHOWN_IN_PLACE_OF.get(bug, bug))
    config = VmConfig(check=True, append="iommu.strict=1 amd_iommu.markers=off", **options)
    with Vm(config) as vm:
        vm.run("sh", "-c", f"echo {bug} >{SWITCH}; {workload}", check=False)
    texts = [format_finding(finding) for finding in vm.findings if finding.rule == rule]
    assert any(re.search(rf"\b{function}\b", text) for text in texts), format_all(vm.findings)
    assert max(text.count("\n") for text in texts) < 25


def test_unknown_bug_is_refused(vm):
    assert "Invalid argument" in vm.shell(f"(echo nonesuch >{SWITCH}) 2>&1 || true")
    assert vm.shell(f"cat {SWITCH}") == "none\n"


@pytest.mark.parametrize("mode", MODES)
def test_busy_cpus_give_windows_and_no_finding(boot, mode):
    vm = boot(append=MODES[mode], cpus=4)
    vm.shell(
        """
        for bs in 4K 12K 256K 2M; do
            dd if=/dev/nvme0n1 of=/dev/null bs=$bs count=40 iflag=direct &
            dd if=/dev/zero of=/dev/nvme0n1 bs=$bs count=40 oflag=direct &
        done
        morsel-demo; wait
        """
    )
    assert vm.take_findings() == []
    trace = vm.trace()
    assert len({command.cpu for command in trace.invalidations()}) > 1
    exposure = measure(trace).checked.exposure
    assert exposure.exact_windows >= (320 if mode == "strict" else 2)
    assert exposure.stale_uses == 0


def test_dropped_flush_is_found_when_lazy_mode_frees_the_iova(boot):
    vm = boot(append="iommu.strict=0")
    vm.take_findings()
    vm.inject("drop:1")
    vm.shell(READ_A_BLOCK)
    (finding,) = vm.take_findings()
    assert (finding.verdict, finding.judged.stack[0].file) == (
        "revoked",
        "drivers/iommu/dma-iommu.c",
    )
    assert finding.judged.time_ns - finding.edit.time_ns >= 5_000_000


@pytest.mark.vm(append="iommu.strict=1")
def test_this_unmap_sent_one_invalidation_that_covers_it(vm):
    with vm.recording() as trace:
        vm.run("morsel-selftest", "unmap_stops_dma")
    part = trace.between("unmap", "unmapped")
    unmaps = part.mappings(Action.UNMAP)
    (flush,) = part.invalidations(Opcode.INVALIDATE_IOMMU_PAGES)
    assert sum(unmap.size for unmap in unmaps) == 16 * 4096
    assert all(flush.covers(unmap.address, unmap.size) for unmap in unmaps)
    assert "drivers/vfio/vfio_iommu_type1.c" in [frame.file for frame in flush.stack]
    assert (part.faults(), len(trace.faults())) == ([], 16)


def test_maps_and_unmaps_are_linuxs_own_events(boot):
    vm = boot(append="iommu.strict=1")
    with vm.recording() as trace:
        log = vm.shell(
            """
            cd /sys/kernel/tracing
            echo 1 >events/iommu/map/enable; echo 1 >events/iommu/unmap/enable
            dd if=/dev/nvme0n1 of=/dev/null bs=64K count=2 iflag=direct; grep iova= trace
            """
        )
    theirs = [(w[4], int(w[6][5:], 16)) for w in map(str.split, log.splitlines())]
    ours = [m for m in trace.mappings() if m.action in (Action.MAP, Action.UNMAP)]
    assert [(f"{m.action.name.lower()}:", m.address) for m in ours] == theirs != []


@pytest.mark.parametrize("check", [True, False])
def test_any_program_can_mark_whether_or_not_it_is_heard(boot, check):
    vm = boot(check=check)
    vm.shell("su user -c 'echo hello >/dev/amdvi-mark'")
    assert "too long" in vm.shell("(head -c 225 /dev/zero >/dev/amdvi-mark) 2>&1 || true")
    if check:
        vm.mark("from the host")
        assert list(vm.trace().between("hello", "from the host"))


@pytest.mark.long
@pytest.mark.parametrize("mode", MODES)
def test_guest_suite_on_four_cpus(mode):
    """Each test runs in one of the modes. The options reach only guests that a fixture starts."""
    sample = "0/1" if soak.IS_EXHAUSTIVE else f"{[*MODES].index(mode)}/{len(MODES)}"
    options = ["-q", f"--guest-sample={sample}", "--vm-cpus=4", f"--vm-append={MODES[mode]}"]
    subprocess.run([sys.executable, "-m", "pytest", *options, Path(__file__).parent], check=True)
