# SPDX-License-Identifier: GPL-2.0-or-later
"""Linux's own NVMe and IOMMU drivers on the model."""

import pytest

GROUP_TYPE = "/sys/bus/pci/devices/0000:00:03.0/iommu_group/type"


@pytest.mark.parametrize(("strict", "domain_type"), [(1, "DMA"), (0, "DMA-FQ")])
def test_64_mib_come_back_intact(boot, nvme_round_trip, strict, domain_type):
    vm = boot(append=f"iommu.strict={strict}")
    assert vm.shell(f"cat {GROUP_TYPE}").strip() == domain_type
    nvme_round_trip(vm, 64)

    interrupts = [line.split() for line in vm.shell("grep nvme0q /proc/interrupts").splitlines()]
    assert all(line[-3].startswith("IR-PCI-MSIX") for line in interrupts)
    assert sum(int(count) for line in interrupts for count in line[1:-3]) >= 128
    counters = vm.counters()
    assert counters["requests"] >= 2 * (64 << 20) // 4096
    assert counters["page-invalidations"] >= (128 if strict else 1)
    assert counters["aborted"] == 0


@pytest.mark.parametrize(
    "options",
    [
        {"append": "iommu=pt"},
        {"profile": "full"},
        {"properties": ["npcache=on"]},
        {
            "properties": ["xtsup=off", "gasup=off", "iasup=off", "pcsup=off", "gtsup=off"],
            "append": "",
        },
        {"properties": ["iotlb-entries=4", "pde-entries=1", "dte-entries=1"]},
        {"properties": ["command-delay-ns=20000"], "append": "iommu.strict=1"},
    ],
    ids=str,
)
def test_other_configurations(boot, nvme_round_trip, options):
    vm = boot(**options)
    nvme_round_trip(vm, 4)
    assert vm.counters()["aborted"] == 0


def test_default_devices_each_have_a_group(vm):
    groups = vm.shell(
        "for n in 3 4 5; do ls /sys/bus/pci/devices/0000:00:0$n.0/iommu_group/devices; done"
    )
    assert groups.split() == ["0000:00:03.0", "0000:00:04.0", "0000:00:05.0"]
    assert int(vm.shell("cat /sys/block/nvme0n1/size")) * 512 >= 1 << 30
    flags = set(vm.shell("cat /proc/cpuinfo").split())
    assert {"AuthenticAMD", "ospke", "pdpe1gb"} <= flags
    assert "erms" not in flags
