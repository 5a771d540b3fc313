# SPDX-License-Identifier: GPL-2.0-or-later
"""The devices that `--device` and `--machine` add. A new one is a function and a row."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from amdvi_lab.errors import UsageError
from amdvi_lab.machine import backing
from amdvi_lab.machine.backing import NewDisk, Request
from amdvi_lab.machine.builtin import WIDE_DMA, debug_exit
from amdvi_lab.machine.device import ROOT_BUS, Device, Slot
from amdvi_lab.machine.specs import DeviceSpec

# Two NICs on one cable
CABLED_PORTS = ("igb,addr=09.0,cable=0", "igb,addr=0b.0,cable=0")

# Without iommu_platform, a virtio device bypasses the IOMMU.
TRANSLATED_VIRTIO = {"disable-legacy": "on", "iommu_platform": "on"}
PLACE = "id", "bus", "addr"
MAX_IOMMUS = 8
IGB_VFS = 7
IGB_VF_SLOTS = (16, 17)


@dataclass(frozen=True)
class Kind:
    summary: str
    make: Callable[[Request], Device]


def _nvme(request: Request) -> Device:
    name = request.name("disk")
    return Device("nvme", {"drive": name, "serial": name}, backends=(backing.disk(request),))


def _virtio(driver: str, request: Request, **properties: object) -> Device:
    # ATS is a capability of PCIe, and virtio is conventional PCI on a root bus.
    needs_port = request.settings.get("ats") == "on"
    return Device(driver, TRANSLATED_VIRTIO | properties, needs_port=needs_port)


def _virtio_blk(request: Request) -> Device:
    device = _virtio("virtio-blk-pci", request, drive=request.name("disk"))
    return replace(device, backends=(backing.disk(request),))


def _with_scsi_disk(controller: Device, driver: str, request: Request) -> Device:
    name = request.settings.get("id") or request.name("controller")
    disk = f"{driver},bus={name}.0,drive={request.name('disk')}"
    backends = (backing.disk(request),)
    return replace(controller, id=name, plugged_in=(disk,), backends=backends, scsi_disks=1)


def _virtio_scsi(request: Request) -> Device:
    return _with_scsi_disk(_virtio("virtio-scsi-pci", request), "scsi-hd", request)


def _usb_storage(request: Request) -> Device:
    return _with_scsi_disk(Device("qemu-xhci"), "usb-storage", request)


def _ahci(request: Request) -> Device:
    return _with_scsi_disk(Device("ich9-ahci"), "ide-hd", request)


def _nic(card: Device, request: Request) -> Device:
    properties = {**card.properties, "netdev": request.name("net"), "romfile": ""}
    return replace(card, properties=properties, backends=(backing.network(request),))


def _igb(request: Request) -> Device:
    count = request.take_number("vfs", range(IGB_VFS + 1), 0)
    card = Device("igb", also_takes=IGB_VF_SLOTS, virtual_functions=count, needs_port=count > 0)
    return _nic(card, request)


def _port(driver: str, request: Request) -> Device:
    return Device(driver, {"chassis": request.number}, own_slots=range(1))


def _host_bridge(request: Request) -> Device:
    # Each leaves 15 buses for its ports, and the first host bridge keeps the low numbers.
    return Device("pxb-pcie", {"bus_nr": 0x100 - 0x10 * request.of_kind}, own_slots=range(0x20))


def _further_iommu(request: Request) -> Device:
    if request.of_kind >= MAX_IOMMUS:
        raise UsageError(f"a machine has at most {MAX_IOMMUS} IOMMUs")
    # Low numbers, since a driver's device table reaches to the last bus.
    bus = request.take_number("bus_nr", range(1, 0x100), 0x20 * request.of_kind)
    own = [key for key in request.settings if key not in PLACE]
    settings = tuple(f"{key}={request.settings.pop(key)}" for key in own)
    return Device("pxb-pcie", {"bus_nr": bus}, own_slots=range(0x20), iommu_settings=settings)


KINDS = {
    "nvme": Kind("drive: NVMe", _nvme),
    "virtio-blk": Kind("drive: virtio; ats=on", _virtio_blk),
    "virtio-scsi": Kind("drive: on a virtio SCSI controller; ats=on", _virtio_scsi),
    "usb-storage": Kind("drive: on an xHCI controller", _usb_storage),
    "ahci": Kind("drive: SATA, on an AHCI controller", _ahci),
    "e1000": Kind("NIC: Intel 82540EM", lambda request: _nic(Device("e1000"), request)),
    "e1000e": Kind("NIC: Intel 82574L", lambda request: _nic(Device("e1000e"), request)),
    "igb": Kind("NIC: Intel 82576; vfs=N for SR-IOV. Our kernel needs --load igb", _igb),
    "virtio-net": Kind(
        "NIC: virtio; ats=on", lambda request: _nic(_virtio("virtio-net-pci", request), request)
    ),
    "edu": Kind("QEMU's teaching device", lambda _: Device("edu", WIDE_DMA)),
    "dma-probe": Kind("our test device", lambda _: Device("dma-probe")),
    "vga": Kind("a display that shows nowhere, and does no DMA", lambda _: Device("VGA")),
    "isa-debug-exit": Kind("an I/O port that ends the VM; iobase=", lambda _: debug_exit()),
    "pcie-root-port": Kind(
        "bridge: for one device", lambda request: _port("pcie-root-port", request)
    ),
    "pcie-pci-bridge": Kind(
        "bridge: its devices share one requester ID",
        lambda _: Device("pcie-pci-bridge", own_slots=range(1, 0x20)),
    ),
    "switch": Kind(
        "bridge: for switch ports",
        lambda _: Device("x3130-upstream", own_slots=range(0x20), needs_port=True),
    ),
    "switch-port": Kind(
        "bridge: of a switch, for one device", lambda request: _port("xio3130-downstream", request)
    ),
    "pxb-pcie": Kind("bridge: a further root bus, for root ports", _host_bridge),
    "iommu": Kind("bridge: a further root bus with its own IOMMU; its properties", _further_iommu),
}


def _make(
    spec: DeviceSpec, request: Request, further_roots: Collection[str | None]
) -> list[Device]:
    if not (kind := KINDS.get(spec.name)):
        raise UsageError(f"there is no such device; choose from {', '.join(KINDS)}")
    device = kind.make(request)
    identity, bus, address = (request.settings.pop(key, None) for key in PLACE)
    slot = Slot.parse(address or "")
    if address is not None and not slot:
        raise UsageError(f"addr= takes a slot such as 09.0, not '{address}'")

    device = replace(
        device,
        id=identity or device.id or request.name("device"),
        bus=bus or device.bus,
        slot=slot,
        properties={**device.properties, **request.settings},
        asked_as=spec.origin,
    )
    # A further root bus takes only bridges.
    needs_port = device.needs_port or (device.bus in further_roots and not device.own_slots)
    if not (needs_port and device.bus in (ROOT_BUS, *further_roots)):
        return [device]
    port = _port("pcie-root-port", request)
    port = replace(port, id=request.name("port"), bus=device.bus, slot=slot)
    return [port, replace(device, bus=request.name("port"), slot=None)]


def make(
    specs: Sequence[str | DeviceSpec], new_disk: NewDisk, first_number: int = 1
) -> list[Device]:
    """A device that needs a root port, and is put on a root bus, gets a port of its own."""
    devices: list[Device] = []
    names = []
    for number, given in enumerate(specs, first_number):
        spec = DeviceSpec.parse(given) if isinstance(given, str) else given
        names.append(spec.name)
        request = Request(number, names.count(spec.name), spec, dict(spec.settings), new_disk)
        try:
            devices += _make(spec, request, [d.id for d in devices if d.driver == "pxb-pcie"])
        except UsageError as error:
            raise UsageError(f"{spec.origin}: {error}") from None
    return devices
