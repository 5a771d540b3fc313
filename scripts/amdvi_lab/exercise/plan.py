# SPDX-License-Identifier: GPL-2.0-or-later
"""The machines that `exercise` boots, and the steps that it runs on each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from amdvi_lab.errors import UsageError
from amdvi_lab.exercise import steps
from amdvi_lab.exercise.steps import Step, programs
from amdvi_lab.vm import VmConfig

# It comes first on each machine, and has the findings of the boot.
BOOT = Step("boot", "true")


@dataclass(frozen=True)
class Rig:
    """A machine, as what it adds to the user's options."""

    name: str
    steps: Sequence[Step]
    append: str = "iommu.strict=1"
    properties: Sequence[str] = ()
    devices: Sequence[str] = ()
    reboots: bool = False
    memory: str | None = None

    def config(self, users: VmConfig) -> VmConfig:
        """Of two settings for one parameter or property, the later wins."""
        return replace(
            users,
            check=True,
            profile=users.profile or "full",
            append=f"{self.append} {users.append}".strip(),
            properties=(*users.properties, *self.properties),
            devices=self.devices,
            reboots=self.reboots,
            memory=self.memory or users.memory,
        )


def _through_both(*names: str) -> Iterator[Step]:
    yield from programs("vfio", *names)
    yield from programs("iommufd", *names)


PAGES = (
    *("rights", "sizes", "ats", "many_pieces", "large_page_replaces_table", "growth"),
    *("pages_outlive_their_process_mapping", "map_of_a_hole", "failed_allocations_in_a_map"),
)
DEVICES = "two_devices", "domain_is_reused", "function_reset"
HWPTS = (
    *("replace", "replace_with_guest_tables", "block", "two_domains_of_one_ioas"),
    *("dirty_tracking", "hardware_information", "failed_allocations_in_an_attach"),
    "failed_allocations_in_a_new_domain",
)
NESTED = (
    *("nested_parent_unmaps", "nested_parent_grows"),
    *("nested_domain_is_reused", "nested_domain_is_replaced"),
)
# These keep the probe, so they come last.
SVA = "sva_mappings_change", "sva_fork", "sva_bad_requests", "sva_process_exits"

SECOND_PROBE = "dma-probe"
# The firmware numbers buses by their bridges' slots, and these bridges have the lowest.
VIRTIO = "pcie-root-port,id=virtio,addr=02.0", "virtio-blk,ats=on,bus=virtio"
VIRTIO_AT = "0000:01:00.0"
BRIDGE = "pcie-pci-bridge,id=bridge", "nvme,bus=bridge,addr=01.0", "nvme,bus=bridge,addr=02.0"
BEHIND_BRIDGE = "0000:01:01.0"
FAR_PROBE = "iommu,id=far", "dma-probe,bus=far"

RIGS = (
    Rig(
        "strict",
        (
            steps.drive_io("nvme"),
            steps.retype(),
            steps.MOVE_INTERRUPTS,
            *_through_both(*PAGES, *DEVICES, "interrupts"),
            *programs("vfio", "event_log_overflow", "unwanted_page_request"),
            *programs("iommufd", *HWPTS, *NESTED),
            steps.REMOVE_AND_RESCAN,
            *programs("sva", *SVA),
        ),
        devices=(SECOND_PROBE,),
    ),
    Rig(
        "lazy",
        (steps.drive_io("nvme"), steps.virtio_io(VIRTIO_AT), steps.hot_plug("spare")),
        append="iommu.strict=0 iommu.forcedac=1",
        devices=("pcie-root-port,id=spare", *VIRTIO),
    ),
    Rig(
        "guest-tables",
        (
            steps.drive_io("nvme"),
            steps.virtio_io(VIRTIO_AT),
            steps.retype(),
            *programs("vfio", *PAGES, *DEVICES),
            *programs("sva", *SVA[:1]),
        ),
        append="iommu.strict=1 amd_iommu=pgtbl_v2",
        devices=(SECOND_PROBE, *VIRTIO),
    ),
    # It caches absent entries, has 32-bit interrupt entries, and lacks INVALIDATE_IOMMU_ALL.
    Rig(
        "old-hardware",
        (
            steps.drive_io("nvme"),
            steps.MOVE_INTERRUPTS,
            *programs("vfio", "sizes", "ats", "growth", "domain_is_reused", "interrupts"),
        ),
        properties=("npcache=on", "gasup=off", "xtsup=off", "iasup=off"),
    ),
    Rig(
        "slow-commands",
        (
            steps.drive_io("nvme"),
            steps.MOVE_INTERRUPTS,
            *programs("vfio", "rights", "growth", "domain_is_reused"),
        ),
        properties=("command-delay-ns=2000000",),
    ),
    # The drives have their bridge's requester ID, and share an interrupt table. Where a bug loses
    # their interrupts, each command takes as long as NVMe's time-out.
    Rig(
        "bridge",
        (steps.drive_io("nvme", BEHIND_BRIDGE), steps.MOVE_INTERRUPTS),
        append="iommu.strict=1 nvme_core.admin_timeout=5 nvme_core.io_timeout=5",
        devices=BRIDGE,
    ),
    Rig(
        "aliases",
        (
            *programs("vfio", "rights", "growth", "domain_is_reused", "interrupts"),
            *programs("iommufd", "replace", "block", "dirty_tracking"),
        ),
        properties=("aliases=00:05.0@00:05.1",),
    ),
    # Its firmware leaves the IOMMU on, asks for 1:1 mappings, and omits the device `edu`.
    Rig(
        "firmware",
        (steps.drive_io("nvme"), steps.retype(), *programs("vfio", "rights")),
        properties=(
            *("preboot=on", "unity=0x90000-0x93fff@00:03.0", "exclusion=0x98000-0x98fff@00:03.0"),
            "acpi-devices=AMDI0020:ID00@00:14.5+AMDI0020:ID01@00:14.5",
            "ivrs-omit=00:04.0",
        ),
    ),
    Rig(
        "two-iommus",
        (*_through_both("two_devices"), *programs("iommufd", "two_domains_of_one_ioas")),
        devices=FAR_PROBE,
    ),
    Rig(
        "restarts",
        (steps.KEXEC, steps.KDUMP),
        append="iommu.strict=0 crashkernel=256M",
        reboots=True,
    ),
    Rig(
        "sleep",
        (steps.SUSPEND, *programs("vfio", "rights", "interrupts")),
        append="iommu.strict=0",
        reboots=True,
    ),
    Rig(
        "linux-selftests",
        (
            *map(steps.vfio_selftest, ("pci_device", "iommufd_setup")),
            *map(steps.vfio_selftest, ("dma_mapping", "dma_mapping_mmio")),
            # The storm copies 250 GiB.
            steps.vfio_selftest("pci_driver", "-T memcpy_storm"),
        ),
        devices=("igb",),
        memory="3G",
    ),
)


def full_name(rig: Rig, step: Step) -> str:
    return f"{rig.name}/{step.name}"


def choose(patterns: Sequence[str]) -> list[Rig]:
    """The rigs that have a step whose full name matches, with those steps after their boots."""
    names = [full_name(rig, step) for rig in RIGS for step in (BOOT, *rig.steps)]
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise UsageError(f"--only: no step matches '{pattern}'; --list shows their names")

    def is_chosen(rig: Rig, step: Step) -> bool:
        return any(fnmatchcase(full_name(rig, step), pattern) for pattern in patterns or ["*"])

    chosen = ((rig, [step for step in rig.steps if is_chosen(rig, step)]) for rig in RIGS)
    return [replace(rig, steps=(BOOT, *own)) for rig, own in chosen if own or is_chosen(rig, BOOT)]
