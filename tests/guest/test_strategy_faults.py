# SPDX-License-Identifier: GPL-2.0-or-later
"""Which strategy stops which fault. The expected table is the manual's own."""

import re

import pytest

from amdvi_lab.paths import CHECKOUT
from amdvi_lab.strategies import PRESETS, statistics
from selftests import REFUSED_DMA

FAULTS = (
    "bad-address",
    "use-twice",
    "use-after-release",
    "use-long-after-release",
    "unrequested-access",
)
RIGHTS = ("write-to-read-only", "read-of-write-only")
# Linux gives a device with PASIDs the direct map, whatever the strategy.
PROBE = ["-global", "dma-probe.pasid=off", "-global", "dma-probe.faulty=on"]

pytestmark = REFUSED_DMA


def documented(name):
    manual = (CHECKOUT / "docs/strategies.md").read_text().partition("## What each stops")[2]
    cells = re.search(rf"(?m)^\|[^|]*`{name}`[^|]*\|(.*)\|$", manual)[1].split("|")
    return {fault: cell.strip(" *") for fault, cell in zip(FAULTS, cells, strict=False)}


def commit(vm, *faults):
    return {f: vm.shell(f"cat /sys/kernel/debug/dma_faults/{f}").strip() for f in faults}


def boot_with_probe(boot, *more, **options):
    # On one CPU, no timer's flush can come between a release and the use after it.
    vm = boot(**{"cpus": 1, "load": ["dma-faults"], "qemu_args": [*PROBE, *more]} | options)
    assert commit(vm, "none") == {"none": "reached"}
    return vm


def faults_on(boot, name):
    # The device races an asynchronous flush, and must win each time.
    racing = {"properties": ["command-delay-ns=20000"], "icount": True} if name == "async" else {}
    vm = boot_with_probe(boot, append=PRESETS[name].parameters(), **racing)
    assert commit(vm, *FAULTS) == documented(name)
    assert set(commit(vm, *RIGHTS).values()) == {"reached" if name == "direct" else "stopped"}
    return vm


LIKE_LAZY = ("global-queue", "tree")


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.long] * (n in LIKE_LAZY)) for n in PRESETS]
)
def test_faults(boot, name):
    vm = faults_on(boot, name)
    if name in ("identity", "shared"):
        before = statistics(vm)
        assert commit(vm, "crowd") == {"crowd": "reached"}
        gained = {figure: count - before[figure] for figure, count in statistics(vm).items()}
        overflow_or_sharing = (1100 - 1023, 0) if name == "identity" else (0, 1099)
        assert (gained["fell_back"], gained["reused"]) == overflow_or_sharing


def test_faults_with_protection_in_software_alone(boot):
    vm = boot_with_probe(boot, "-global", "dma-probe.validated=on", iommu="none", append="")
    assert commit(vm, *FAULTS) == documented("software")
