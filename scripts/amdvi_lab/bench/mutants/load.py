# SPDX-License-Identifier: GPL-2.0-or-later
"""The load: that of `exercise`, and some steps for the code that our own patches add."""

from pathlib import Path

from amdvi_lab.exercise import plan, steps
from amdvi_lab.exercise.plan import Rig
from amdvi_lab.exercise.steps import Step
from amdvi_lab.vm import VmConfig


def _selftests(name: str, *cases: str) -> Step:
    return Step(name, "\n".join(f"morsel-selftest {case}" for case in cases))


MORSEL = _selftests(
    "morsel",
    "eviction_stops_dma_to_all_of_its_range",
    "mount_takes_turns_with_ordinary_pages 1",
    "page_faulted_in_after_the_mount_is_reached_with_no_call 2",
)
MIRROR = _selftests("mirror", "--cpu-format eviction_stops_dma_to_all_of_its_range")
# The second time, its domain ID is used again.
PASID = _selftests("pasid", *["eviction_needs_no_force_and_empties_the_devices_cache"] * 2)

OWN_RIGS = (
    Rig("morsels", (MORSEL, MIRROR, PASID), devices=("dma-probe",)),
    Rig("morsels-npcache", (MORSEL,), properties=("npcache=on",)),
    Rig("async", (steps.drive_io("nvme"),), append="dma_strategy.invalidation=async"),
)
RIGS = (*plan.RIGS, *OWN_RIGS)


def config_for(rig: Rig, kernel: Path, *parameters: str, cold: bool) -> VmConfig:
    """Without markers, which another kernel would not have"""
    append = " ".join(["amd_iommu.markers=off", *parameters])
    # kexec cannot load an ELF file.
    image = kernel.with_name("bzImage") if rig.reboots else kernel
    return rig.config(VmConfig(kernel=image, append=append, cold=cold))
