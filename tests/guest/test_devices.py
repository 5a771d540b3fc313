# SPDX-License-Identifier: GPL-2.0-or-later
"""Each device of `--device` moves checked data through the IOMMU, with the checker on."""

import socket
import threading

import pytest

from amdvi_lab.errors import UsageError
from amdvi_lab.paths import CHECKOUT
from amdvi_lab.selection import Selection, parse_device
from amdvi_lab.strategies import CONNECT_PORTS
from amdvi_lab.trace import Translation
from lab import eventually
from mixed_load import NEWEST

WATCHED = {"trace_translations": True, "trace_filter": Selection(kinds=["translation"])}
KERNELS = pytest.mark.parametrize("kernel", [None, pytest.param(NEWEST, marks=pytest.mark.long)])
BRIDGES = [
    "pcie-pci-bridge,id=conventional",
    "switch,id=switch",
    "switch-port,id=lower,bus=switch",
    "pxb-pcie,id=second",
    "pcie-root-port,id=remote,bus=second",
]
DRIVES = {
    "behind-a-bridge": "nvme,bus=conventional",
    "behind-a-switch": "nvme,bus=lower",
    "on-a-second-root": "nvme,bus=remote",
    "blk": "virtio-blk",
    "blk-with-ats": "virtio-blk,ats=on",
    "scsi": "virtio-scsi",
    "usb": "usb-storage",
}
ROUND_TRIP = """
disk=/dev/$(basename $(find /sys/bus/pci/devices/{address}/ -name queue -type d | sed s,/queue,,))
head -c 512k /dev/urandom >/tmp/data
dd if=/tmp/data of=$disk bs=64K oflag=direct
dd if=$disk bs=64K count=8 iflag=direct | cmp - /tmp/data
"""


def translated(trace, address):
    """How many of that device's requests the IOMMU has let through to another address."""
    records = trace.select(Selection(devices=[parse_device(address)]))
    return sum(isinstance(r, Translation) and r.target not in (None, r.address) for r in records)


# An AHCI disk is in mixed_load.py as well, where Debian's kernels meet it.
@pytest.mark.parametrize(
    ("kernel", "chosen"),
    [
        pytest.param(None, DRIVES, id="most"),
        pytest.param(NEWEST, DRIVES, id="most-newest", marks=pytest.mark.long),
        # Older firmware waits half a minute for an AHCI disk.
        pytest.param(None, {"sata": "ahci"}, id="sata", marks=pytest.mark.long),
    ],
)
def test_drives(boot, kernel, chosen):
    drives = [f"{drive},id={name},size=8M" for name, drive in chosen.items()]
    vm = boot(kernel=kernel, devices=[*BRIDGES, *drives, "vga"], **WATCHED)
    for name in chosen:
        address = vm.address_of(name)
        with vm.recording() as trace:
            vm.shell(ROUND_TRIP.format(address=address))
        # Behind a conventional bridge, all devices go by the first one's ID.
        requester = address[:8] + "00.0" if name == "behind-a-bridge" else address
        assert translated(trace, requester), name
    assert "0x030000" in vm.shell("cat /sys/bus/pci/devices/*/class")


@KERNELS
@pytest.mark.parametrize(
    "cards",
    [
        ("e1000", "virtio-net,ats=on"),
        pytest.param(("e1000e", "virtio-net"), marks=pytest.mark.long),
        pytest.param(("igb", "igb"), marks=pytest.mark.long),
    ],
    ids="+".join,
)
def test_cabled_cards(boot, kernel, cards):
    devices = [f"{card},id=card{number}" for number, card in enumerate(cards)]
    vm = boot(kernel=kernel, devices=devices, load=["igb"] * ("igb" in cards), **WATCHED)
    vm.shell(CONNECT_PORTS)
    with vm.recording() as trace:
        vm.run("dma-load", "stream", "1", "1", "16", "16K")
    assert all(translated(trace, vm.address_of(f"card{number}")) for number in (0, 1))


@pytest.mark.kernel_warning("attempted to set invalid MAC filter")
@KERNELS
def test_virtual_function(boot, kernel):
    vm = boot(kernel=kernel, devices=["igb,id=parent,vfs=1", "e1000e"], load=["igb"], **WATCHED)
    parent = f"/sys/bus/pci/devices/{vm.address_of('parent')}"
    vm.shell(
        f"""
        until [ -e {parent}/virtfn0/net ]; do sleep 0.1; done
        ip link set $(ls {parent}/net) name parent up
        ip link set $(ls {parent}/virtfn0/net) name one
        ip link set $(ls /sys/class/net | grep eth) name eth1
        ip link set one name eth0
        {CONNECT_PORTS}
        """
    )
    with vm.recording() as trace:
        vm.run("dma-load", "stream", "1", "1", "16", "16K")
    assert translated(trace, vm.shell(f"basename $(readlink {parent}/virtfn0)").strip())


@KERNELS
def test_hot_plug(boot, kernel):
    vm = boot(kernel=kernel, devices=["pcie-root-port,id=first"])
    for drive in ("nvme", "virtio-blk"):
        address = vm.plug(f"{drive},id=late,bus=first,size=8M")
        script = ROUND_TRIP.format(address=address)
        eventually(lambda script=script: not vm.run("sh", "-ec", script, check=False).status)
        vm.unplug("late")
        vm.shell(f"[ ! -e /sys/bus/pci/devices/{address} ]")
    with pytest.raises(UsageError, match="hot-plugging needs bus="):
        vm.plug("nvme")


def test_card_reaches_only_the_port_that_is_named(boot):
    with socket.create_server(("127.0.0.1", 0)) as named, socket.socket() as other:
        other.bind(("127.0.0.1", 0))
        other.listen()
        other.setblocking(False)
        port, other_port = named.getsockname()[1], other.getsockname()[1]

        def greet():
            with named.accept()[0] as connection:
                connection.sendall(b"from the host\n")

        threading.Thread(target=greet, daemon=True).start()
        vm = boot(devices=[f"virtio-net,reach={port}"])
        vm.shell("ifconfig eth0 10.0.2.15")
        assert vm.shell(f"sleep 1 | nc 10.0.2.100 {port}") == "from the host\n"
        for host in ("10.0.2.100", "10.0.2.2"):
            assert vm.run("nc", "-w1", host, str(other_port), check=False).status
        with pytest.raises(BlockingIOError):
            other.accept()


def test_host_reaches_the_guest_through_its_loopback(boot):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    vm = boot(devices=[f"e1000,listen={port}:7"])
    vm.shell("ifconfig eth0 10.0.2.15; nc -l -p 7 -e echo from the guest >&- 2>&- &")
    with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
        assert connection.makefile().readline() == "from the guest\n"


def test_image_is_read_and_never_written(boot, tmp_path):
    (image := tmp_path / "a,b.img").write_bytes(b"first".ljust(1 << 20))
    device = f"virtio-blk,file={str(image).replace(',', ',,')}"
    vm = boot(devices=[device])
    script = "echo other | dd of=/dev/vda conv=sync oflag=direct; head -c5 /dev/vda"
    assert (vm.shell("head -c5 /dev/vda"), vm.shell(script)) == ("first", "other")
    assert image.read_bytes() == b"first".ljust(1 << 20)


def test_machine_of_a_file_starts_from_a_snapshot(boot):
    for _ in range(2):
        vm = boot(machine=CHECKOUT / "examples/machine.toml", devices=["usb-storage"], check=False)
    assert vm.was_restored
    for drive in ("device2", "controller5"):
        vm.shell(ROUND_TRIP.format(address=vm.address_of(drive)))
    vm.shell(CONNECT_PORTS)
    vm.run("dma-load", "stream", "1", "1", "16", "16K")
