# SPDX-License-Identifier: GPL-2.0-or-later
"""Running the experiments on any target that has lent us a device."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from amdvi_lab.errors import LabError
from amdvi_lab.profile import Profile
from amdvi_lab.target import Target

IOTLB_SIZE = "iotlb-size"
NOT_RUN, FAILED = "not run", "failed"
EXIT_CANNOT = 77
NPCACHE = 1 << 26
# What `lspci -PPn` prints for the first segment, on a machine that may lack it
LSPCI = r"""
for device in /sys/bus/pci/devices/0000:*; do
    path=$(readlink -f $device | sed 's,.*/pci0000:../,,; s,0000:,,g')
    echo $path $(cut -c3-6 $device/class): $(cut -c3- $device/vendor):$(cut -c3- $device/device)
done
"""

# What was seen, by name; or NOT_RUN or FAILED, and why
Outcome = dict[str, Any]


@dataclass(frozen=True)
class Observations:
    machine: dict[str, str]
    profile: Profile
    outcomes: dict[str, Outcome]


def names(target: Target) -> Iterator[tuple[str, bool]]:
    """Each experiment's name, and whether it needs --broken-tables."""
    for line in target.run("iommu-experiment", "--list").text.splitlines():
        yield line.split()[0], line.endswith(" broken-tables")
    yield IOTLB_SIZE, False


def run_one(target: Target, name: str) -> Outcome:
    device = str(target.device)
    argv = (
        ("bench-iotlb-size", device) if name == IOTLB_SIZE else ("iommu-experiment", device, name)
    )
    result = target.run(*argv, check=False, timeout=600)
    if not result.status:
        return dict(json.loads(result.text))
    reason = result.stderr.decode(errors="replace").strip().partition(": ")[2]
    return {NOT_RUN if result.status == EXIT_CANNOT else FAILED: reason or "it was killed"}


def read_profile(target: Target) -> Profile:
    folder = f"/sys/bus/pci/devices/{target.device}/iommu/amd-iommu"
    result = target.run("cat", f"{folder}/features", f"{folder}/cap", check=False)
    if result.status:
        raise LabError(f"{target.device} is not behind an AMD IOMMU")
    registers, capability = result.text.split()
    features, features2, *_ = (int(word, 16) for word in f"{registers}:0".split(":"))
    return Profile(
        features,
        npcache=bool(int(capability, 16) & NPCACHE),
        features2=features2,
        ivrs=target.run("cat", "/sys/firmware/acpi/tables/IVRS", check=False).stdout,
        lspci=target.shell(LSPCI),
    )


def _describe(target: Target) -> dict[str, str]:
    """The kernel, CPU and device. Nothing identifies the machine, so results can be shared."""
    questions = {
        "kernel": "uname -r",
        "cpu": "grep -m1 'model name' /proc/cpuinfo | cut -d: -f2",
        "device": f"cd /sys/bus/pci/devices/{target.device}; echo $(cat vendor device)",
    }
    return {name: target.shell(script).strip() for name, script in questions.items()}


def observe(
    target: Target, *, broken_tables: bool, progress: Callable[[str], object]
) -> Observations:
    profile = read_profile(target)
    outcomes: dict[str, Outcome] = {}
    for name, needs_module in names(target):
        progress(name)
        skipped = needs_module and not broken_tables
        outcomes[name] = {NOT_RUN: "it needs --broken-tables"} if skipped else run_one(target, name)

    if outcomes[IOTLB_SIZE].get("is_lower_bound") is False:
        profile = replace(profile, iotlb_entries=outcomes[IOTLB_SIZE]["inferred_entries"])
    return Observations(_describe(target), profile, outcomes)
