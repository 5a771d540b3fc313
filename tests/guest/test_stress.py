# SPDX-License-Identifier: GPL-2.0-or-later
"""Morsels under load, and with allocations that fail."""

import math
import subprocess
import sys
from pathlib import Path

import pytest

import soak
from selftests import (
    APPROACH_SUITE,
    APPROACHES,
    REFUSED_DMA,
    assert_no_morsel_is_left,
    cases,
    in_setups,
    probes,
    run_case,
)

KMEMLEAK = "/sys/kernel/debug/kmemleak"

pytestmark = REFUSED_DMA


def stress(vm, seed, seconds):
    output = vm.run("morsel-stress", str(seed), str(seconds), timeout=seconds + 120).text
    print(output)
    assert_no_morsel_is_left(vm)
    return {name: int(count) for name, count in map(str.split, output.splitlines())}


def test_short_stress(boot):
    counts = stress(boot(cpus=4, devices=probes(4)), seed=1, seconds=15)
    assert all(counts.values()), counts


def test_short_stress_on_mirrors(boot):
    counts = stress(boot(iommu="intel", cpus=4, devices=probes(4)), seed=2, seconds=8)
    assert [name for name, count in counts.items() if not count] == ["paged-dmas"]


@pytest.mark.long
def test_stress_on_the_debug_kernel(boot):
    vm = boot(debug_kernel=True, cpus=4, devices=probes(4))
    counts = stress(vm, seed=3, seconds=120 * soak.FACTOR)
    assert min(counts.values()) > 20 * soak.FACTOR, counts


def run_on_the_debug_kernel(suite, *options):
    file = Path(__file__).with_name(f"test_{suite}.py")
    argv = sys.executable, "-m", "pytest", "-q", "--vm-debug-kernel", file, *options
    subprocess.run(argv, check=True)


@pytest.mark.long
@pytest.mark.parametrize("suite", ["morsels", "morsel_calls", "paging"])
def test_suite_on_the_debug_kernel(suite):
    run_on_the_debug_kernel(suite)


@pytest.mark.long
def test_approaches_on_the_debug_kernel():
    """`test_suite` repeats its cases in eight set-ups. A sample has each case in one or more."""
    count = len(cases(*APPROACH_SUITE))
    step = 1 if soak.IS_EXHAUSTIVE else next(n for n in range(4, 9) if math.gcd(n, count) == 1)
    run_on_the_debug_kernel("approaches", "-k", "test_suite", f"--guest-sample=0/{step}")
    run_on_the_debug_kernel("approaches", "-k", "not test_suite")


@pytest.mark.long
# Linux says so and tries again, if the failure falls in any page fault of the test program.
@pytest.mark.kernel_warning("VM_FAULT_OOM leaked out")
@in_setups(APPROACHES, alternate=not soak.IS_EXHAUSTIVE, debug_kernel=True, append="kmemleak=on")
def test_failing_each_allocation_leaks_nothing(vm, options):
    for case in cases("fail-nth.c"):
        print(case, run_case(vm, case, options))
    # kmemleak reports a block once it is five seconds old, and the same in two scans.
    scan = f"echo scan >{KMEMLEAK}"
    assert vm.shell(f"sleep 5; {scan}; {scan}; cat {KMEMLEAK}") == ""
