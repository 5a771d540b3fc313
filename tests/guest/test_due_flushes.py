# SPDX-License-Identifier: GPL-2.0-or-later
"""Events in the guest make a flush due. The host's clock decides nothing."""

import os
import random
import signal
import threading
import time
from contextlib import contextmanager

import pytest

import actor
import soak
from amdvi_lab.errors import LostVm, TimedOut
from amdvi_lab.findings.text import format_all, summary_of
from amdvi_lab.vm import Vm, VmConfig
from mixed_load import NEWEST

NO_MARKERS = "amd_iommu.markers=off"
READ = "dd if=/dev/nvme0n1 of=/dev/null bs=4K count={} iflag=direct 2>/dev/null"
KEEP_READING = f"while :; do {READ.format(200)}; done >/dev/null &"


def verdict_of(script, **options):
    with Vm(VmConfig(check=True, share=actor.folder(), **{"append": NO_MARKERS} | options)) as vm:
        vm.shell(f"{actor.LOAD}; {script}")
    return vm.result


def summaries(verdict):
    return [" ".join(summary_of(finding).split()[:3]) for finding in verdict.findings]


@pytest.mark.parametrize(
    ("calls", "summary"),
    [
        ("attach dma+unmap+dma detach", "stale-use in unmap"),
        ("attach work detach", "stale-entry in unmap"),
        ("attach thread", "stale-entry in unmap"),
    ],
    ids=["system-call", "work-item", "kernel-thread"],
)
def test_missed_flush_is_not_excused_by_a_later_one(calls, summary):
    assert summaries(verdict_of(actor.calls(calls), check_grace=0.2)) == [summary]


def test_driver_may_take_longer_than_the_grace_period():
    verdict = verdict_of(actor.calls("attach dma+unmap+nap+dma+flush"), check_grace=0.05)
    assert (verdict.is_clean, verdict.stale_uses) == (True, 1), verdict.summary


def test_stale_dma_counts_after_a_reset():
    with Vm(VmConfig(check=True, share=actor.folder(), reboots=True)) as vm:
        vm.shell(f"{actor.LOAD}; {actor.calls('attach dma+unmap+dma')}; reboot -f")
    assert (vm.boots, len(vm.result.findings), vm.result.findings[0].use.count) == (2, 1, 1)


@pytest.mark.parametrize("kernel", [None, pytest.param(NEWEST, marks=pytest.mark.long)])
@pytest.mark.parametrize("is_flushed", [True, False])
def test_write_to_a_page_after_munmap_under_sva(kernel, is_flushed):
    """The process unbinds at once, which flushes all of its address space."""
    config = VmConfig(check=True, kernel=kernel, share=actor.folder(kernel))
    with Vm(config) as vm:
        vm.shell(f"{actor.LOAD}; mkfifo /tmp/go /tmp/done")
        steps = actor.calls("share_page dma"), actor.calls("munmap dma unbind")
        pause = "echo >/tmp/done; read _ </tmp/go"
        vm.shell(f"({steps[0]}; {pause}; {steps[1]}; echo >/tmp/done) >&- 2>&- & read _ </tmp/done")
        vm.inject("off" if is_flushed else "drop:1")
        vm.shell("echo >/tmp/go; read _ </tmp/done")
    found = [(finding.rule, finding.use.access) for finding in vm.result.findings]
    assert found == [("stale-use", "write")] * (not is_flushed), format_all(vm.result.findings)
    assert vm.result.faults == is_flushed


@pytest.mark.parametrize("mode", ["iommu.strict=1", "iommu.strict=0", "amd_iommu=pgtbl_v2"])
def test_dma_api_must_flush_before_it_frees_the_iova(mode):
    """Unbinding flushes again, and maps nothing first."""
    with Vm(VmConfig(check=True, append=f"{mode} {NO_MARKERS}")) as vm:
        vm.inject("drop:1")
        vm.shell(
            f"{READ.format(1)}; sleep 0.2; echo 0000:00:03.0 >/sys/bus/pci/drivers/nvme/unbind"
        )
    assert "iova-freed" in {finding.verdict for finding in vm.findings}


@pytest.mark.parametrize("calls", ["unmap+unmap_next", "unmap_next+unmap_and_flush_another"])
def test_suppression_hides_no_neighbouring_bug(tmp_path, calls):
    (known := tmp_path / "known").write_text("stale-*:unmap\nstale-*:unmap_and_flush_another\n")
    verdict = verdict_of(actor.calls(f"attach {calls}"), suppressions=known)
    assert summaries(verdict) == ["stale-entry in unmap_next"]


def test_two_bugs_outside_any_promise_are_two_findings():
    verdict = verdict_of(actor.calls("attach unmap unmap_next"))
    assert summaries(verdict) == ["stale-entry in unmap", "stale-entry in unmap_next"]


@pytest.mark.long
def test_one_flush_for_more_than_a_gib_of_small_pages():
    verdict = verdict_of(actor.calls("attach unmap_many+flush"))
    assert (verdict.is_clean, verdict.stores > 600_000) == (True, True), verdict.summary


def test_time_out_ends_the_wait_for_a_flush():
    config = VmConfig(check=True, share=actor.folder(), check_grace=3600)
    vm = Vm(config, timeout=600)
    with pytest.raises(TimedOut), vm:
        vm.shell(f"{actor.LOAD}; {actor.calls('attach thread')}")
        vm._watchdog.timeout = vm.age + 0.5
    assert vm.result.is_inconclusive


def test_panic_with_dma_in_flight_is_the_only_finding():
    vm = Vm(VmConfig(check=True, append=f"iommu.strict=0 {NO_MARKERS}"))
    with pytest.raises(LostVm), vm:
        vm.shell(f"{KEEP_READING} sleep 0.3; echo c >/proc/sysrq-trigger")
    assert [finding.rule for finding in vm.result.findings] == ["kernel-warning"]


@contextmanager
def stalls(vm, seconds):
    """Stops QEMU again and again, for as long as `seconds` says each time."""
    is_over = threading.Event()

    def stall():
        while not is_over.wait(random.uniform(0.02, 0.2)):
            os.kill(vm.qemu_pid, signal.SIGSTOP)
            time.sleep(seconds())
            os.kill(vm.qemu_pid, signal.SIGCONT)

    thread = threading.Thread(target=stall)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()


def read_under_stalls(seconds, **options):
    """The stalls go on while the checker waits for the last flushes."""
    with Vm(VmConfig(check=True, **options)) as vm, stalls(vm, seconds):
        vm.shell(f"{KEEP_READING} {READ.format(300)}", timeout=600)
        vm.take_findings()
    assert vm.result.is_clean, format_all(vm.result.findings) + vm.result.summary
    assert vm.result.invalidations > 0


def test_stalled_host_accuses_nobody():
    read_under_stalls(lambda: 0.4, append=f"iommu.strict=0 {NO_MARKERS}", check_grace=0.2)


def test_grace_period_stands_still_while_qemu_does():
    with Vm(VmConfig(check=True)) as vm:
        before = vm.qmp("amd-iommu-check")["now-ns"], time.monotonic()
        os.kill(vm.qemu_pid, signal.SIGSTOP)
        time.sleep(1)
        os.kill(vm.qemu_pid, signal.SIGCONT)
        vm.shell("sleep 0.1")
        counted = (vm.qmp("amd-iommu-check")["now-ns"] - before[0]) / 1e9
    assert 0 < counted < time.monotonic() - before[1] - 0.9


@pytest.mark.long
@pytest.mark.parametrize("kernel", [None, NEWEST], ids=["ours", "newest"])
def test_runs_under_random_stalls(kernel):
    """One run in five is strict. Every other run of our kernel has no markers."""
    for run in range((5 if kernel else 10) * soak.FACTOR):
        append = f"iommu.strict={int(run % 5 == 4)} {NO_MARKERS * (run % 2) * (not kernel)}"
        lengths = iter([random.uniform(1, 3), random.uniform(0, 3)])
        read_under_stalls(lambda left=lengths: next(left, 0.01), kernel=kernel, append=append)
