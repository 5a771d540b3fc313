# SPDX-License-Identifier: GPL-2.0-or-later
"""The one allocator of PCI slots."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from amdvi_lab.errors import UsageError
from amdvi_lab.machine.device import ISA_BUS, ROOT_BUS, Device, Slot

# The same in every guest, whether or not it has the device, so that programs can rely on them
DRIVE, EDU, DMA_PROBE, AGENT, SHARE = map(Slot, range(3, 8))
# QEMU gives slot 2 to a device that is added by hand with no address.
# Our IOMMU puts a function in slot 0x14, unless a user insists on it.
FREE_ON_ROOT_BUS = (*range(8, 0x14), *range(0x15, 0x1F))
CHIPSET = {Slot(0): "the host bridge", Slot(0x1F): "the LPC bridge"}


def _refusal(device: Device, reason: str) -> UsageError:
    return UsageError(f"{device.asked_as}: {reason}" if device.asked_as else reason)


class _Bus:
    def __init__(self, name: str, slots: range, free: Sequence[int]) -> None:
        self._name = name
        self._slots = slots
        self._free = free
        self.owners: dict[Slot, str] = {}

    def claim(self, device: Device, slot: Slot) -> None:
        if slot.number not in self._slots:
            raise _refusal(device, f"{self._name} has no slot {slot} for {device.driver}")
        if owner := self.owners.get(slot):
            raise _refusal(device, f"{device.driver} cannot have slot {slot}: {owner} is there")
        self.owners[slot] = device.driver
        if device.iommu_settings is not None:
            self.claim(Device("an IOMMU", asked_as=device.asked_as), Slot(slot.number, 2))
        for distance in device.also_takes:
            owner = f"a virtual function of {device.driver}"
            self.owners.setdefault(Slot(slot.number + distance), owner)

    def choose(self, device: Device) -> Slot:
        used = {slot.number for slot in self.owners}
        for number in self._free:
            needed = [number + distance for distance in (0, *device.also_takes)]
            if used.isdisjoint(needed) and max(needed) < 0x20:
                self.claim(device, Slot(number))
                return Slot(number)
        raise _refusal(device, f"{self._name} has no slot left for {device.driver}")

    def needs_multifunction(self, slot: Slot) -> bool:
        return not slot.function and any(Slot(slot.number, n) in self.owners for n in range(1, 8))


def _buses(devices: Sequence[Device]) -> dict[str, _Bus]:
    buses = {ROOT_BUS: _Bus("the root bus", range(0x20), FREE_ON_ROOT_BUS)}
    names = {ROOT_BUS}
    for device in devices:
        if device.bus not in (*buses, ISA_BUS):
            raise _refusal(device, f"no bridge before {device.driver} has the id '{device.bus}'")
        if device.id in names:
            raise _refusal(device, f"two devices have the id '{device.id}'")
        if device.id:
            names.add(device.id)
        if device.id and device.own_slots:
            buses[device.id] = _Bus(f"'{device.id}'", device.own_slots, device.own_slots)
    return buses


def place(devices: Sequence[Device], iommus: int, others: Iterable[Device] = ()) -> list[Device]:
    """Give each device a slot of its own. `others` are those that the user adds to QEMU by hand."""
    buses = _buses(devices)
    # An IOMMU's own function takes the first slot that QEMU finds free.
    buses[ROOT_BUS].owners |= CHIPSET | {Slot(1 + n): "an IOMMU" for n in range(iommus)}
    # Devices with an explicit slot come first, so that no allocation takes their slot.
    for device in (*devices, *others):
        if device.slot and device.bus in buses:
            buses[device.bus].claim(device, device.slot)

    placed = list(devices)
    # Those with virtual functions next, since few slots will do for them.
    for index, device in sorted(enumerate(devices), key=lambda pair: not pair[1].also_takes):
        if device.bus != ISA_BUS:
            bus = buses[device.bus]
            slot = device.slot or bus.choose(device)
            more = {"multifunction": "on"} if bus.needs_multifunction(slot) else {}
            placed[index] = replace(device, slot=slot, properties={**more, **device.properties})
    return placed
