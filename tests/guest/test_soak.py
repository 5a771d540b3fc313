# SPDX-License-Identifier: GPL-2.0-or-later
"""No false finding under a mixed load on four CPUs, with each kernel in each mode."""

import pytest

import mixed_load
import soak
from mixed_load import MODES, NEWEST

KERNELS = {"ours": None, "6.12": "debian:trixie", "newest": NEWEST}
PROFILES = "cezanne", "full"
# The profiles alternate, so that each meets each kernel and each mode.
CASES = [
    pytest.param(KERNELS[kernel], mode, profile, id=f"{kernel}-{mode}-{profile}")
    for k, kernel in enumerate(KERNELS)
    for m, mode in enumerate(MODES)
    for p, profile in enumerate(PROFILES)
    if soak.IS_EXHAUSTIVE or (k + m) % len(PROFILES) == p
]
THROUGH_VFIO = "unmap_of_many_pieces_stops_dma", "huge_page_replaces_an_empty_table"


@pytest.mark.long
@pytest.mark.kernel_warning(".")
@pytest.mark.parametrize(("kernel", "mode", "profile"), CASES)
def test_mixed_load(boot, kernel, mode, profile):
    cards = ("igb", "e1000e") if profile == "cezanne" else ("e1000", "virtio-net,ats=on")
    options = {"kernel": kernel, "append": MODES[mode], "profile": profile, "cpus": 4}
    # Behind a bridge, 6.12 loses a drive's interrupts: docs/checker.md has that bug.
    vm = boot(**options, **mixed_load.machine(cards, has_alias=kernel != "debian:trixie"))
    for seed in range(soak.FACTOR):
        mixed_load.one_round(vm)
        for case in THROUGH_VFIO:
            vm.run("morsel-selftest", case, timeout=900)
        if not kernel:
            vm.run("morsel-stress", str(seed), "3", timeout=900)
    print(f"{vm.counters()['requests']} requests")
    assert vm.take_findings() == []
