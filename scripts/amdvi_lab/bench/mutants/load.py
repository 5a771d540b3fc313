# SPDX-License-Identifier: GPL-2.0-or-later
"""The fixed load: a few machines, and short scripts for each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from amdvi_lab.vm import VmConfig

# Stands among a machine's steps for its boot, with the mutant on from the start
BOOT = "boot"


@dataclass(frozen=True)
class Rig:
    name: str
    steps: Mapping[str, str]  # A script goes on after a failure, which a mutant may well cause.
    append: str = "iommu.strict=1"
    properties: Sequence[str] = ()
    devices: Sequence[str] = ()
    profile: str | None = None

    def config(self, kernel: Path, *parameters: str) -> VmConfig:
        return VmConfig(
            kernel=kernel,
            check=True,
            memory="640M",  # Linux has no huge pages in much less.
            append=" ".join(["amd_iommu.markers=off", self.append, *parameters]),
            properties=self.properties,
            devices=self.devices,
            profile=self.profile,
        )


def _selftests(*cases: str) -> str:
    return "\n".join(f"morsel-selftest {case}" for case in cases)


# The sleep is for lazy mode's timer, and the second round uses the IOVAs again.
DISK = """
for round in 1 2; do
    dd if=/dev/nvme0n1 of=/dev/null bs=4K count=2 iflag=direct
    dd if=/dev/nvme0n1 of=/dev/null bs=64K count=3 iflag=direct
    dd if=/dev/zero of=/dev/nvme0n1 bs=12K count=2 oflag=direct
    sleep 0.03
done
"""
# Of a drive's interrupts, only the admin queue's can be moved. A rescan raises it.
MOVE_INTERRUPTS = """
for drive in /sys/class/nvme/*; do
    irq=$(awk -F: "/${drive##*/}q0/ { print \\$1 + 0 }" /proc/interrupts)
    for cpu in 0 1; do
        echo $cpu >/proc/irq/$irq/smp_affinity_list
        echo 1 >$drive/rescan_controller
        sleep 0.02
    done
done
"""
# Its domain is replaced twice, and its driver frees its interrupts and takes new ones.
RETYPE_BEHIND_BRIDGE = """
cd /sys/bus/pci/devices/0000:01:01.0
echo 0000:01:01.0 >driver/unbind
echo identity >iommu_group/type
echo DMA >iommu_group/type
echo 0000:01:01.0 >/sys/bus/pci/drivers_probe
"""
REMOVE_AND_RESCAN = """
echo 1 >/sys/bus/pci/devices/0000:00:03.0/remove
echo 1 >/sys/bus/pci/rescan
"""
BEHIND_A_BRIDGE = "pcie-pci-bridge,id=bridge", "nvme,bus=bridge,addr=01.0"

VFIO = _selftests(
    "unmap_stops_dma",
    "unmap_of_many_pieces_stops_dma",
    "process_replaces_pages_that_a_device_keeps",
)
IOMMUFD = _selftests("--iommufd unmap_stops_a_device_with_its_own_cache")
MORSEL = _selftests(
    "eviction_stops_dma_to_all_of_its_range",
    "mount_takes_turns_with_ordinary_pages 1",
    "page_faulted_in_after_the_mount_is_reached_with_no_call 2",
)

RIGS = (
    Rig(
        "strict",
        {
            "disk": DISK,
            "vfio": VFIO,
            "iommufd": IOMMUFD,
            "huge": _selftests("huge_page_replaces_an_empty_table"),
            "growth": _selftests("address_space_grows_under_a_busy_device"),
            "morsel": MORSEL,
            "guest-tables": _selftests(
                "--guest-tables unmap_stops_a_device_with_its_own_cache",
                "--guest-tables huge_page_replaces_an_empty_table",
            ),
            "mirror": _selftests("--cpu-format eviction_stops_dma_to_all_of_its_range"),
            # The second time, its domain ID is used again.
            "pasid": _selftests(*["eviction_needs_no_force_and_empties_the_devices_cache"] * 2),
            "dirty": _selftests("dirty_tracking_sees_every_write"),
            "interrupts": MOVE_INTERRUPTS,
            "retype": RETYPE_BEHIND_BRIDGE,
            "remove": REMOVE_AND_RESCAN,
        },
        devices=("dma-probe", *BEHIND_A_BRIDGE),
        profile="full",
    ),
    Rig("lazy", {"disk": DISK}, append="iommu.strict=0"),
    Rig(
        "v2",
        {"disk": DISK, "retype": RETYPE_BEHIND_BRIDGE},
        append="amd_iommu=pgtbl_v2 iommu.strict=1",
        devices=BEHIND_A_BRIDGE,
    ),
    # With 32-bit interrupt entries and no INVALIDATE_IOMMU_ALL, and absent entries are cached.
    Rig(
        "npcache",
        {
            "disk": DISK,
            "iommufd": IOMMUFD,
            "morsel": MORSEL,
            "interrupts": MOVE_INTERRUPTS,
            "retype": RETYPE_BEHIND_BRIDGE,
        },
        properties=("npcache=on", "gasup=off", "xtsup=off", "iasup=off"),
        devices=BEHIND_A_BRIDGE,
    ),
    Rig("async", {"disk": DISK}, append="dma_strategy.invalidation=async"),
    # Only if commands take time does it show whether a driver looks for the end of its wait.
    Rig(
        "slow",
        {"disk": DISK, "interrupts": MOVE_INTERRUPTS},
        properties=("command-delay-ns=2000000",),
    ),
)
