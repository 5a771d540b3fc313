# SPDX-License-Identifier: GPL-2.0-or-later
"""Adding devices to a running machine, and taking them out."""

from collections.abc import Callable, Iterator
from typing import Any

from amdvi_lab.errors import LabError, UsageError
from amdvi_lab.machine import Machine, backing, catalogue, sockets

Qmp = Callable[..., Any]


def _addresses(devices: list[Any]) -> Iterator[tuple[str, str]]:
    for device in devices:
        yield device["qdev_id"], "0000:{bus:02x}:{slot:02x}.{function}".format(**device)
        yield from _addresses(device.get("pci_bridge", {}).get("devices", []))


def addresses(qmp: Qmp) -> dict[str, str]:
    """The guest's address of each PCI device, by the device's id."""
    return {name: at for bus in qmp("query-pci") for name, at in _addresses(bus["devices"]) if name}


def _human(qmp: Qmp, line: str) -> None:
    """Runs an HMP command. Unlike QMP, HMP takes a device in the syntax of the command line."""
    if (answer := qmp("human-monitor-command", **{"command-line": line}).strip()) not in ("", "OK"):
        raise LabError(answer.removeprefix("Error: "))


def address_of(qmp: Qmp, device_id: str) -> str:
    if not (address := addresses(qmp).get(device_id)):
        raise UsageError(f"no PCI device has the id '{device_id}'")
    return address


def plug(qmp: Qmp, machine: Machine, spec: str, number: int) -> str:
    """Adds the machine's `number`th hot-plugged device, and returns its PCI address."""
    device = catalogue.make([spec], backing.standalone_disk, len(machine.devices) + number)[-1]
    if device.bus not in (bridge.id for bridge in machine.devices if bridge.own_slots):
        raise UsageError(f"{device.asked_as}: hot-plugging needs bus=, with the id of a bridge")

    commands = {"drive": "drive_add 0", "netdev": "netdev_add"}
    try:
        sockets.check_free_for([device])
        for backend in device.backends:
            quoted = backend.value.replace("\\", "\\\\").replace('"', '\\"')
            value = f'"{quoted}"' if backend.option == "drive" else backend.value
            _human(qmp, f"{commands[backend.option]} {value}")
        for value in (device.option(), *device.plugged_in):
            _human(qmp, f"device_add {value}")
    except LabError as error:
        raise UsageError(f"{device.asked_as}: {error}") from None
    return address_of(qmp, str(device.id))
