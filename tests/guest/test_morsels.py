# SPDX-License-Identifier: GPL-2.0-or-later
"""Morsels in processes and in domains."""

import pytest

from selftests import cases, run_case

TWO_PROBES = ("-device", "dma-probe,addr=09.0")
pytestmark = pytest.mark.vm(qemu_args=TWO_PROBES)


@pytest.mark.parametrize("case", cases("object.c"))
def test_object(vm, case):
    run_case(vm, case)


@pytest.mark.parametrize("case", cases("mount.c"))
def test_mount(vm, case):
    run_case(vm, case)


@pytest.mark.kernel_warning("IO_PAGE_FAULT", "callbacks suppressed")
@pytest.mark.parametrize("case", cases("dma.c") + cases("revoke.c"))
def test_dma(vm, case):
    run_case(vm, case)


@pytest.mark.parametrize("flag", ["pti", "la57"])
def test_order_3_in_the_top_table(boot, five_levels, flag):
    """Isolation keeps two copies of that table, and five-level paging puts another above it."""
    vm = boot(append="mitigations=auto pti=on") if flag == "pti" else boot(**five_levels)
    assert flag in vm.shell("cat /proc/cpuinfo").split()
    for case in cases("mount.c"):
        if case.endswith(" 3"):
            run_case(vm, case)
