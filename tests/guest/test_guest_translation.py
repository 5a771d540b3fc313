# SPDX-License-Identifier: GPL-2.0-or-later
"""Unpatched Linux drivers on guest translation, ATS, PRI and the performance counters."""

import re
import struct
from pathlib import Path

import pytest

from amdvi_lab.build import prebuilt
from amdvi_lab.errors import LostVm
from amdvi_lab.trace import Command, Stage, Step, Trace
from amdvi_lab.trace.stats import measure

NVME = 0x18
MODES = {
    "v1 strict": "iommu.strict=1",
    "v1 lazy": "iommu.strict=0",
    "v2": "amd_iommu=pgtbl_v2",
}


@pytest.fixture(scope="module")
def debian_kernel():
    return prebuilt.kernel_in(Path("debian:trixie"))


@pytest.mark.parametrize(("strict", "levels"), [(1, 4), (0, 4), (0, 5)])
def test_nvme_on_v2_tables(boot, nvme_round_trip, five_levels, tmp_path, strict, levels):
    vm = boot(
        append=f"amd_iommu=pgtbl_v2 iommu.strict={strict}",
        trace=tmp_path / "trace",
        properties=["trace-translations=on", f"guest-levels={levels}"],
        **(five_levels if levels == 5 else {}),
    )
    nvme_round_trip(vm, 16)
    assert vm.counters()["aborted"] == 0

    records = list(Trace(tmp_path / "trace"))
    steps = {(r.stage, r.level) for r in records if isinstance(r, Step) and r.device == NVME}
    assert {level for stage, level in steps if stage != Stage.GCR3} == set(range(1, levels + 1))
    assert {stage for stage, _ in steps} == {Stage.GCR3, Stage.GUEST}
    assert any(r.pasid == 0 and r.dropped_translations for r in records if isinstance(r, Command))


@pytest.mark.parametrize(
    "mode", ["v1 strict", pytest.param("v1 lazy", marks=pytest.mark.long), "v2"]
)
def test_debians_kernel(boot, nvme_round_trip, debian_kernel, mode, tmp_path):
    vm = boot(kernel=debian_kernel, append=MODES[mode], share=tmp_path)
    assert "Debian" in vm.shell("uname -v")
    group_type = vm.shell("cat /sys/bus/pci/devices/0000:00:03.0/iommu_group/type").strip()
    assert group_type == ("DMA" if mode == "v1 strict" else "DMA-FQ")
    nvme_round_trip(vm, 16)

    counters = vm.counters()
    assert counters["aborted"] == 0
    assert (counters["guest-walks"] > 0, counters["host-table-reads"] > 0) == (
        mode == "v2",
        mode != "v2",
    )


def test_kernel_without_its_modules_says_what_it_lacks(boot, debian_kernel, tmp_path):
    with pytest.raises(LostVm, match="cannot mount /share"):
        boot(kernel=debian_kernel, modules=tmp_path, share=tmp_path)


def test_linux_enables_ats_pri_and_pasid_for_the_probe(vm):
    config = vm.get("/sys/bus/pci/devices/0000:00:05.0/config")
    ats, pri, pasid = (struct.unpack_from("<H", config, at)[0] for at in (0x106, 0x114, 0x126))
    assert (ats >> 15, pri & 1, pasid & 1) == (1, 1, 1)


def test_perf_events_count_what_the_model_counts(vm):
    events = {
        "mem_trans_total": "requests",
        "mem_iommu_tlb_pte_mis": "iotlb-misses",
        "page_tbl_read_tot": "table-reads",
    }
    read = ["dd", "if=/dev/nvme0n1", "of=/dev/null", "bs=1M", "count=4", "iflag=direct"]
    before = vm.counters()
    report = vm.run("iommu-stat", *events, "--", *read).stderr.decode()
    after = vm.counters()
    counted = {name: int(count) for count, name in re.findall(r"(\d+) (\w+_\w+)", report)}
    assert counted == {event: after[name] - before[name] for event, name in events.items()}
    assert counted["mem_trans_total"] > 1024


def test_kernel_without_markers_is_judged_when_it_frees_the_iova(boot, debian_kernel):
    vm = boot(kernel=debian_kernel, append="iommu.strict=0")
    read = "dd if=/dev/nvme0n1 of=/dev/null bs=4K count=1 iflag=direct"
    vm.shell(read)
    assert vm.take_findings() == []
    exposure = measure(vm.trace()).checked.exposure
    assert exposure.exact_windows == exposure.windows > 0

    vm.inject("drop:1")
    vm.shell(read)
    (finding,) = vm.take_findings()
    assert (finding.verdict, finding.why) == ("iova-freed", "fault injection dropped it")
