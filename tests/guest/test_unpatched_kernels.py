# SPDX-License-Identifier: GPL-2.0-or-later
"""The checker on Debian's kernels, which have no markers and no vmlinux, and do have KASLR."""

import re
from bisect import bisect

import pytest

from amdvi_lab.findings.causes import by_cause
from amdvi_lab.findings.text import format_all, format_finding
from bridged import BEHIND_A_BRIDGE, MOVE_INTERRUPTS
from lab import error_line, lab
from mixed_load import NEWEST

READ = "dd if=/dev/nvme0n1 of=/dev/null bs=64K count=64 iflag=direct"
# Part of a huge page leaves an empty table where a whole one then wants a large page. How a buffer
# lies among huge pages is left to chance, hence the many tries.
HUGE_AFTER_SMALL = """
cd /sys/block/vda/queue; cat max_hw_sectors_kb >max_sectors_kb
echo always >/sys/kernel/mm/transparent_hugepage/enabled
# The first pass leaves tables for small pages, wherever its buffers happen to lie.
for size in $(seq 3072 256 12288) $(seq 3072 256 12288); do
    dd if=/dev/vda of=/dev/null bs=${size}K count=1 iflag=direct
done
"""
# A drive that loses its interrupts is polled when a command times out.
IMPATIENT = "nvme_core.admin_timeout=1 nvme_core.io_timeout=1"

pytestmark = pytest.mark.kernel_warning(".")


def boot_with_moved_text(boot, **options):
    """About one boot in 500 leaves the kernel at the address that it was linked for."""
    for _ in range(3):
        vm = boot(cold=True, **options)
        if vm.shell("grep ' _text$' /proc/kallsyms") != "ffffffff81000000 T _text\n":
            return vm
    pytest.fail("KASLR has not moved the kernel in three boots")


def test_dropped_flush_gives_one_finding_with_names(boot):
    """This kernel's names change with each release, so its own kallsyms say which are right."""
    vm = boot_with_moved_text(boot, kernel=NEWEST, append="iommu.strict=1")
    vm.inject("drop:1")
    vm.shell("dd if=/dev/nvme0n1 of=/dev/null bs=64K count=1 iflag=direct")
    (finding,) = by_cause(vm.take_findings())

    lines = map(str.split, vm.get("/proc/kallsyms").decode().splitlines())
    symbols = sorted((int(address, 16), name) for address, _, name, *_ in lines)
    stack, text = finding.edit.stack, format_finding(finding)
    for frame in stack:
        start, _ = symbols[bisect(symbols, (frame.address,)) - 1]
        names = {name.partition(".")[0] for address, name in symbols if address == start}
        assert frame.function.partition(".")[0] in names, text
    assert (len(stack) > 3, " [nvme]\n" in text) == (True, True), text


def test_selftest_of_unmapping_needs_no_markers(boot):
    vm = boot(kernel=NEWEST, load=["vfio-pci", "vfio_iommu_type1"])
    vm.shell("[ ! -e /dev/amdvi-mark ]; morsel-selftest unmap_stops_dma")
    assert vm.take_findings() == []


@pytest.mark.long
@pytest.mark.parametrize("fault", ["drop:40+", "delay:16+"])
def test_every_flush_spoiled_from_the_command_line(fault):
    options = "--kernel", NEWEST, "--check", "--append=iommu.strict=1", f"--inject={fault}"
    result = lab("run", *options, "--", *READ.split(), timeout=600)
    assert result.returncode == 123
    assert re.search(rb"#\d+ +\w*iommu\w*\n", result.stderr), result.stderr.decode()


@pytest.mark.long
@pytest.mark.parametrize("suite", ["bookworm", "trixie"])
def test_early_free_of_a_guest_table(boot, suite):
    """A real bug, as in the next test. Take a suite off the list once Debian has the fix."""
    append = "amd_iommu=pgtbl_v2 iommu.strict=1"
    vm = boot(kernel=f"debian:{suite}", append=append, devices=["virtio-blk"])
    assert vm.take_findings() == []
    vm.shell(HUGE_AFTER_SMALL, timeout=600)
    text = format_all(vm.take_findings())
    assert "FINDING: stale guest directory entry" in text, text
    assert "iommu_v2_map_pages" in text, text


@pytest.mark.long
@pytest.mark.parametrize("suite", ["bookworm", "trixie"])
def test_interrupt_entry_under_an_alias(boot, suite):
    vm = boot(kernel=f"debian:{suite}", append=IMPATIENT, devices=BEHIND_A_BRIDGE)
    text = format_all(vm.take_findings())
    assert "INVALIDATE_INTERRUPT_TABLE for 01:00.0" in text, text


@pytest.mark.long
def test_debians_debug_package_gives_files_and_lines():
    options = "--kernel=debian:bookworm", "--check", "--inject=drop:1+", "--append=iommu.strict=1"
    advice = b"have no files and lines; add --symbols debian:debug"
    assert advice in lab("run", *options, "true", timeout=900).stderr
    said = lab("run", *options, "--symbols=debian:debug", "true", timeout=3600).stderr
    assert advice not in said
    assert re.search(rb"SUMMARY: .* drivers/iommu/\S+\.c:\d+", said), said.decode()
    assert re.search(rb"nvme\w+ drivers/nvme/host/pci.c:\d+", said), said.decode()


def test_debians_debug_package_is_only_for_its_kernels():
    assert "needs --kernel debian:" in error_line(
        lab("run", "--check", "--symbols=debian:debug"), 2
    )


@pytest.mark.long
def test_newest_has_the_fix_for_aliases(boot):
    vm = boot(kernel=NEWEST, devices=BEHIND_A_BRIDGE)
    vm.shell(MOVE_INTERRUPTS)
    assert vm.take_findings() == []
