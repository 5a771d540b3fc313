# SPDX-License-Identifier: GPL-2.0-or-later
"""The whole path: the demo, what it leaves in a trace, and what it shows of QEMU's own model."""

import re

import pytest

from amdvi_lab.trace import Command, Fault, Opcode
from selftests import ON_HOST_TABLES

PROBE = 0x28


@pytest.mark.kernel_warning("IO_PAGE_FAULT")
def test_demo_passes_and_its_unmap_is_traced(boot):
    vm = boot(**ON_HOST_TABLES)
    output = vm.run("morsel-demo").text
    assert output.count("\nok ") == 5
    first, last, read_only = (int(n, 16) for n in re.findall(r"0x\w+", output))
    log = vm.shell("dmesg")
    assert f"address={read_only:#x} flags=0x0070" in log
    assert f"address={first:#x} flags=0x0000" in log

    records = [record for record in vm.trace() if isinstance(record, Command | Fault)]
    refused, unmapped = (r for r in records if isinstance(r, Fault))
    between = records[records.index(refused) + 1 : records.index(unmapped)]
    # Lazy mode may flush the disk's domain at any time.
    between = [r for r in between if any("morsel" in frame.function for frame in r.stack)]
    assert [r.opcode for r in between] == [
        Opcode.INVALIDATE_IOMMU_PAGES,
        Opcode.INVALIDATE_IOTLB_PAGES,
        Opcode.COMPLETION_WAIT,
    ]
    flush = between[0]
    assert (flush.address, flush.last, flush.pde, flush.domain) == (
        first,
        last,
        True,
        refused.domain,
    )
    assert flush.dropped_translations == 2
    assert (refused.device, refused.level, refused.reason) == (PROBE, 2, "permission denied")


def test_stock_model_lets_the_read_only_write_through(boot):
    vm = boot(iommu="stock", append="")
    assert (vm.has("dma-probe"), vm.has("model")) == (True, False)
    result = vm.run("morsel-demo", check=False)
    assert result.status == 1
    assert result.text.splitlines()[-1] == "FAIL  a write through the read-only mount is refused"


@pytest.mark.kernel_warning("DMAR: ", "callbacks suppressed")
def test_demo_runs_unchanged_on_intel(boot):
    assert boot(iommu="intel").run("morsel-demo").text.count("\nok ") == 5


def test_demo_says_why_it_cannot_run(boot):
    result = boot(iommu="none").run("morsel-demo", check=False)
    assert result.status == 1
    assert "not behind an IOMMU" in result.stderr.decode()
