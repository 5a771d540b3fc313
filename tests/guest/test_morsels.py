# SPDX-License-Identifier: GPL-2.0-or-later
"""Morsels in processes, and the calls that mount them in domains."""

import pytest

from amdvi_lab.pytest_plugin import take_kernel_warnings
from selftests import HOST_TABLES, IN_PROCESSES, INTERFACES, REFUSED_DMA, cases, probes, run_case

pytestmark = pytest.mark.vm(devices=probes(2))


@pytest.mark.parametrize("case", cases(*IN_PROCESSES))
def test_in_processes(vm, case):
    run_case(vm, case)


@pytest.mark.vm(memory="320M")  # With the debug kernel, 288M leaves under 56 MiB free.
@pytest.mark.parametrize("case", cases("pressure.c"))
def test_under_pressure(vm, case):
    run_case(vm, case)
    if case.startswith("oom_killer"):
        # Its reports have many lines, all of warning level.
        log = "\n".join(take_kernel_warnings(vm))
        assert (log.count("Killed process"), "WARNING" in log, "BUG" in log) == (2, False, False)


@pytest.mark.vm(cpus=4)
@pytest.mark.parametrize("case", cases("reserve.c"))
def test_reserve(vm, case):
    run_case(vm, case)


@REFUSED_DMA
@HOST_TABLES
@pytest.mark.parametrize("case", cases("type1.c", "revoke.c"))
def test_type1(vm, case):
    run_case(vm, case)


@REFUSED_DMA
@pytest.mark.parametrize("interface", INTERFACES)
@pytest.mark.parametrize("case", cases("library.c", "demand.c"))
def test_either_interface(vm, case, interface):
    run_case(vm, case, INTERFACES[interface])


@REFUSED_DMA
@HOST_TABLES
# For dirty tracking, but with the HyperTransport range still reserved
@pytest.mark.vm(profile="full", properties=["htignoresup=off"])
@pytest.mark.parametrize("case", cases("iommufd.c"))
def test_iommufd(vm, case):
    run_case(vm, case)


@pytest.mark.parametrize("flags", ["pti", "la57", "pti la57"])
def test_mounts_in_the_top_table(boot, five_levels, flags):
    """Isolation keeps two copies of that table, and five-level paging puts another above it."""
    append = "mitigations=auto pti=on" if "pti" in flags else ""
    vm = boot(append=append, **five_levels if "la57" in flags else {})
    assert set(flags.split()) <= set(vm.shell("cat /proc/cpuinfo").split())
    for case in cases("mount.c", "walkers.c", orders=[3, 4] if "la57" in flags else [3]):
        if case[-1].isdigit():
            run_case(vm, case)
