# SPDX-License-Identifier: GPL-2.0-or-later
"""The pytest plugin, on a user's tests."""

import subprocess
import sys

from lab import lab

USERS_TESTS = """
import pytest

def test_warns(vm):
    vm.shell("echo '<4>something is off' >/dev/kmsg; touch /tmp/spoiled")

def test_after_a_failure(vm):
    vm.shell("[ ! -e /tmp/spoiled ]; touch /tmp/kept; echo '<6>just news' >/dev/kmsg")

@pytest.mark.kernel_warning("is off")
def test_expects_its_warning(vm):
    vm.shell("[ -e /tmp/kept ]; echo '<4>something is off' >/dev/kmsg")

def test_panics(vm):
    vm.shell("echo c >/proc/sysrq-trigger")

@pytest.mark.vm(append="iommu.strict=1", properties=["npcache=off"])
def test_misses_a_flush(vm):
    vm.inject("drop:1")
    vm.shell("dd if=/dev/nvme0n1 of=/dev/null bs=4K count=1 iflag=direct")

@pytest.mark.vm(cpus=1)
def test_has_its_own_options(vm):
    assert vm.shell("nproc") == "1\\n"
"""


def test_warning_panic_or_finding_fails_only_the_test_that_caused_it(tmp_path):
    (tmp_path / "test_mine.py").write_text(USERS_TESTS)
    argv = [sys.executable, "-m", "pytest", "-p", "amdvi_lab.pytest_plugin", "-v", "--vm-keep=kept"]
    report = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True).stdout
    outcomes = [
        line.split()[1] for line in report.splitlines() if line.startswith("test_mine.py::")
    ]
    assert outcomes == ["FAILED", "PASSED", "PASSED", "FAILED", "FAILED", "PASSED"]
    assert "the guest kernel warned:" in report
    assert "LostVm: the guest kernel panicked" in report
    assert "FINDING: stale translation left cached" in report
    assert "run --append=iommu.strict=1 --set=npcache=off --check\n" in report

    kept = {path.name.split("-")[2]: path for path in (tmp_path / "kept").iterdir()}
    assert set(kept) == {"test_warns", "test_panics", "test_misses_a_flush"}
    assert "Kernel panic" in (kept["test_panics"] / "console.txt").read_text()
    trace = kept["test_misses_a_flush"] / "run.trace"
    assert f"kept: {trace}" in report
    assert b" drivers/nvme/host/pci.c:" in lab("trace", "check", trace).stdout


NEIGHBOURS = """
import pytest

@pytest.mark.parametrize("turn", range(2))
def test_is_alone(vm, turn):
    vm.shell("[ ! -e /tmp/litter ]; touch /tmp/litter")
    assert vm.config.check and (vm.was_restored or not turn)
"""


def test_each_test_can_have_a_fresh_checked_guest(tmp_path):
    (tmp_path / "test_mine.py").write_text(NEIGHBOURS)
    argv = [sys.executable, "-m", "pytest", "-p", "amdvi_lab.pytest_plugin", "--vm-fresh"]
    report = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "2 passed" in report


LATE_TESTS = """
import pytest
from amdvi_lab.errors import LostVm

BUG = "amd_iommu.planted_bug=no-flush"

def test_expects_to_lose_its_guest(boot):
    with pytest.raises(LostVm):
        boot(append=BUG).shell("morsel-demo || true; poweroff -f")

def test_never_comes_up(boot):
    boot(append="iommu.strict=1 rdinit=/missing", inject="drop:1+")

@pytest.fixture
def untidy(boot):
    vm = boot(append=BUG)
    yield
    vm.run("morsel-demo", check=False)

def test_with_a_bug_in_its_teardown(untidy):
    pass
"""


def test_findings_count_even_if_the_guest_is_lost_or_the_test_is_over(tmp_path):
    (tmp_path / "test_mine.py").write_text(LATE_TESTS)
    argv = [sys.executable, "-m", "pytest", "-p", "amdvi_lab.pytest_plugin", "--vm-keep=kept"]
    report = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "FAILED test_mine.py::test_expects_to_lose_its_guest - Failed: the checker" in report
    assert "FAILED test_mine.py::test_never_comes_up - Failed: the checker" in report
    assert "ERROR test_mine.py::test_with_a_bug_in_its_teardown - Failed: the checker" in report
