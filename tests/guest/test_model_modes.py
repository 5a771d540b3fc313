# SPDX-License-Identifier: GPL-2.0-or-later
"""Linux on the model's other modes: the strict readings, late DMA and the sidecore."""

import subprocess
import sys

import pytest

from amdvi_lab.findings.text import format_all
from amdvi_lab.paths import CHECKOUT
from mixed_load import NEWEST
from selftests import GUEST_TABLES, REFUSED_DMA, probes, run_case

STRICT = ["strict-pde=on", "strict-pasid0=on"]


@REFUSED_DMA
@pytest.mark.vm(properties=STRICT, devices=probes(2))
@pytest.mark.parametrize("options", ["", GUEST_TABLES])
@pytest.mark.parametrize(
    "case", ["eviction_stops_dma_through_every_mount 2", "unmap_stops_a_device_with_its_own_cache"]
)
def test_morsels_on_the_strict_sides(vm, case, options):
    run_case(vm, case, options)


@REFUSED_DMA
def test_flush_of_part_of_a_directory_is_explained(boot):
    vm = boot(properties=STRICT, devices=probes(2))
    vm.inject("narrow:1+")
    vm.run("morsel-selftest", "eviction_stops_dma_through_every_mount", "2", check=False)
    text = format_all(vm.take_findings())
    assert "only a part of what this directory entry maps" in text, text


@pytest.mark.long
def test_whole_morsel_suite_on_the_strict_sides():
    suite = [f"tests/guest/test_{name}.py" for name in ("morsels", "approaches", "portable")]
    options = [f"--vm-set={setting}" for setting in STRICT]
    subprocess.run(
        [sys.executable, "-m", "pytest", "-q", *options, *suite], cwd=CHECKOUT, check=True
    )


@pytest.mark.parametrize("late", ["on", "off"])
def test_drives_move_the_same_data_with_copies_and_without(boot, nvme_round_trip, late):
    vm = boot(properties=[f"late-dma={late}"], devices=["virtio-blk"], append="iommu.strict=1")
    nvme_round_trip(vm, 4)
    vm.shell(
        """
        head -c 4m /dev/urandom >/tmp/data
        dd if=/tmp/data of=/dev/vda bs=2M oflag=direct
        dd if=/dev/vda bs=2M count=2 iflag=direct | cmp - /tmp/data
        """
    )


@pytest.mark.parametrize("kernel", [None, pytest.param(NEWEST, marks=pytest.mark.long)])
def test_with_a_sidecore_linux_maps_and_unmaps_without_a_trap(boot, nvme_round_trip, kernel):
    append = "iommu.strict=1 amd_iommu.markers=off"
    vm = boot(kernel=kernel, properties=["sidecore=on"], append=append, cpus=1)
    before = vm.counters()
    nvme_round_trip(vm, 2, "16K")
    gained = {name: count - before[name] for name, count in vm.counters().items()}
    assert gained["commands"] >= 512, "so that the ring has gone round"
    assert (gained["register-reads"], gained["register-writes"]) == (0, 0)
