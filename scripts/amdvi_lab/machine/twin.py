# SPDX-License-Identifier: GPL-2.0-or-later
"""A twin: the emulated copy of a real machine, from its profile's IVRS table and PCI devices.

Its bridges come in the same order, so that firmware which numbers the buses one by one gives the
same numbers. What is behind them gets a stand-in of its class. The root bus keeps our own devices.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from amdvi_lab.errors import UsageError
from amdvi_lab.machine import ivrs as table
from amdvi_lab.machine.catalogue import MAX_IOMMUS
from amdvi_lab.machine.specs import DeviceSpec
from amdvi_lab.profile import Profile
from amdvi_lab.selection import format_device, parse_device
from amdvi_lab.text.messages import say

ADDRESS = r"[0-9a-f]{2}:[01][0-9a-f]\.[0-7]"
LINE = re.compile(rf"(?i)(?:0000:)?({ADDRESS}(?:/{ADDRESS})*) +([0-9a-f]{{4}}):.*")
BRIDGE = "0604"
STAND_INS = {"0108": "nvme", "0106": "ahci", "0200": "e1000e", "0c03": "usb-storage"}
# For each kind of bridge, the kind that the twin gives to a bridge directly below it
NEXT_BRIDGE = {"pcie-root-port": "switch", "switch": "switch-port", "switch-port": "switch"}
LAST_BUSES = 0xFE00

# Each device's PCI class, by the addresses on the path to it from its root bus
Classes = dict[tuple[str, ...], str]
# The twin's devices by the same paths, and its further root buses by their numbers
Specs = dict[tuple[str, ...], DeviceSpec]


@dataclass(frozen=True)
class Twin:
    settings: list[str]  # of its IOMMUs
    specs: list[DeviceSpec]


def _settings(ivrs: table.Ivrs, omitted: list[str]) -> list[str]:
    lists = {"aliases": ivrs.aliases, "acpi-devices": ivrs.acpi_devices}
    lists |= {"unity": ivrs.unity, "exclusion": ivrs.exclusion, "ivrs-omit": omitted}
    has_all_buses = any(last >= LAST_BUSES for spans in ivrs.spans.values() for _, last in spans)
    switches = {"preboot": ivrs.preboot, "ivrs-all-buses": has_all_buses}
    return [
        *(f"{name}={'+'.join(items)}" for name, items in lists.items() if items),
        *(f"{name}=on" for name, is_on in switches.items() if is_on),
    ]


def _classes(lspci: str) -> Classes:
    """In the order in which firmware meets the devices."""
    classes = {}
    for line in filter(None, map(str.strip, lspci.lower().splitlines())):
        if not (match := LINE.fullmatch(line)):
            raise ValueError(f"its lspci has {line[:40]!r}, which `lspci -PPn` does not print")
        classes[tuple(match[1].split("/"))] = match[2]
    return dict(sorted(classes.items()))


def _name(address: str) -> str:
    return "pci-" + address.replace(":", "-")


def _further_iommus(ivrs: table.Ivrs, classes: Classes, origin: str) -> list[int]:
    """The root buses that get an IOMMU besides bus 0. Tells the user of IOMMUs that do not fit."""
    by_bus: dict[int, int] = {}
    left_out = dict.fromkeys(ivrs.in_other_segments, "it has only PCI segment 0")
    for own, spans in ivrs.spans.items():
        # A real IOMMU is on the root bus that it serves. The model's are all on bus 0.
        bus = own >> 8 or min((first for first, _ in spans), default=0) >> 8
        if by_bus.setdefault(bus, own) != own:
            left_out[f"0000:{format_device(own)}"] = "it has one IOMMU for each root bus"

    with_bridges = {int(path[0][:2], 16) for path, kind in classes.items() if kind == BRIDGE}
    buses = sorted(by_bus.keys() - {0}, key=lambda bus: (bus not in with_bridges, bus))
    for bus in buses[MAX_IOMMUS - 1 :]:
        left_out[f"0000:{format_device(by_bus[bus])}"] = f"it has at most {MAX_IOMMUS} IOMMUs"
    for address, reason in left_out.items():
        say(f"{origin}: the model leaves out the IOMMU {address}, since {reason}")
    return buses[: MAX_IOMMUS - 1]


def _root_bus(number: int, has_iommu: bool, origin: str) -> DeviceSpec:
    place = {"id": f"root-{number:02x}", "bus_nr": str(number)}
    return DeviceSpec("iommu" if has_iommu else "pxb-pcie", place, origin)


def _specs(classes: Classes, iommu_buses: list[int], origin: str) -> Specs:
    specs: Specs = {}
    for path, kind in classes.items():
        settings = {"id": _name(path[-1])}
        if len(path) > 1:
            if not (parent := specs.get(path[:-1])) or parent.name not in NEXT_BRIDGE:
                raise ValueError(f"its lspci has no bridge above {path[-1]}")
            name = NEXT_BRIDGE[parent.name] if kind == BRIDGE else STAND_INS.get(kind, "edu")
            settings |= {"bus": parent.settings["id"], "addr": path[-1][3:]}
            # A port leads to one slot; more are a conventional bridge's, or virtual functions.
            if parent.name != "switch" and not settings["addr"].startswith("00"):
                continue
        elif kind == BRIDGE:
            name, root = "pcie-root-port", path[0][:2]
            if number := int(root, 16):
                host = specs.setdefault((root,), _root_bus(number, number in iommu_buses, origin))
                settings["bus"] = host.settings["id"]
        else:
            continue
        specs[path] = DeviceSpec(name, settings, f"{origin}: {path[-1]}")
    # An IOMMU is part of the machine even if nothing is known to be behind it.
    for number in iommu_buses:
        specs.setdefault((f"{number:02x}",), _root_bus(number, True, origin))
    return specs


def _omitted(ivrs: table.Ivrs, specs: Specs) -> list[str]:
    """The twin's addresses of the devices behind bridges that the machine's IVRS does not list.

    They differ from the machine's if its firmware skipped bus numbers, which the twin's does not.
    """
    omitted = []
    last_buses: dict[int, int] = {}  # by root bus
    secondary_buses: dict[tuple[str, ...], int] = {}  # by bridge
    for path, spec in specs.items():
        if spec.name in NEXT_BRIDGE:
            root = int(path[0][:2], 16)
            secondary_buses[path] = last_buses[root] = last_buses.get(root, root) + 1
        if len(path) > 1 and ivrs.spans and not ivrs.lists(parse_device(path[-1])):
            omitted.append(f"{secondary_buses[path[:-1]]:02x}:{path[-1][3:]}")
    return omitted


def of(profile: Profile, path: Path) -> Twin:
    try:
        ivrs = table.parse(profile.ivrs) if profile.ivrs else table.Ivrs(preboot=False)
        classes = _classes(profile.lspci)
        iommu_buses = _further_iommus(ivrs, classes, str(path))
        specs = _specs(classes, iommu_buses, str(path))
        return Twin(_settings(ivrs, _omitted(ivrs, specs)), [*specs.values()])
    except ValueError as error:
        raise UsageError(f"--profile: cannot read {path}: {error}") from None
