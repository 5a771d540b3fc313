# SPDX-License-Identifier: GPL-2.0-or-later
"""Our kernel with some function replaced by a `ret`: what is found, and who is blamed.

These are long tests because they name static functions, which a point release may rename.
"""

import shutil

import pytest

from amdvi_lab import build
from amdvi_lab.findings.text import format_all, summary_of
from amdvi_lab.guests.elf import Elf
from amdvi_lab.vm import Vm, VmConfig

pytestmark = pytest.mark.long

RET = b"\xc3"
# Linux patches these while it boots, and complains if they have changed.
ENDBR64, CALL, CALL_SIZE = bytes.fromhex("f30f1efa"), b"\xe8", 5


def kernel_without(folder, *functions):
    original = build.artifact("kernel")
    (folder / "vmlinux").symlink_to(original.with_name("vmlinux"))
    with original.with_name("vmlinux").open("rb") as stream:
        addresses = {symbol.name: symbol.address for symbol in Elf(stream).symbols()}
    with shutil.copy(original, folder / original.name).open("r+b") as image:
        file = Elf(image).file
        for name in functions:
            at = next(file.address_offsets(addresses[name]))
            image.seek(at)
            code = image.read(len(ENDBR64) + 1)
            at += len(ENDBR64) * code.startswith(ENDBR64)
            at += CALL_SIZE * code.removeprefix(ENDBR64).startswith(CALL)
            image.seek(at)
            image.write(RET)
    return folder / original.name


def findings_of(kernel, step):
    config = VmConfig(check=True, kernel=kernel, append="iommu.strict=1 amd_iommu.markers=off")
    with Vm(config) as vm:
        vm.run("iommu-exercise", step, check=False)
    return vm.result.findings


@pytest.mark.parametrize(
    ("functions", "step", "summary"),
    [
        (["iommu_put_pages_list"], "rights", "leaked-table in iommu_domain_free"),
        (
            ["irte_ga_deactivate", "irte_ga_clear_allocated"],
            "interrupts",
            "leaked-interrupt in irq_remapping_free",
        ),
        (["amd_iommu_iotlb_sync"], "rights", " in amd_iommu_iotlb_sync"),
        (["amd_iommu_domain_flush_pages"], "rights", " in amd_iommu_domain_flush_pages"),
    ],
    ids=["table", "interrupt", "sync", "flush"],
)
def test_summary_names_the_function(tmp_path, functions, step, summary):
    findings = findings_of(kernel_without(tmp_path, *functions), step)
    assert findings
    assert summary in summary_of(findings[0]), format_all(findings)
