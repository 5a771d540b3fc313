# SPDX-License-Identifier: GPL-2.0-or-later
"""Machines as data, and `--device`."""

import random

import pytest

from amdvi_lab.errors import UsageError
from amdvi_lab.machine import Iommu, Machine, catalogue
from amdvi_lab.vm import Vm, VmConfig
from amdvi_lab.vm.hardware import machine_for
from amdvi_lab.vm.wiring import Wiring
from lab import error_line, lab


def placed(**options):
    vm = Vm(VmConfig(**options))
    return machine_for(vm.inputs, vm.guest, Wiring(channel=0)).placed


def test_no_two_devices_ever_share_a_slot(tmp_path):
    choose = random.Random(1)
    for _ in range(200):
        asked = choose.sample(range(0x0E, 0x18), 2)
        devices = [*choose.choices(list(catalogue.KINDS), k=5), f"edu,addr={asked[0]:x}"]
        found = placed(
            devices=choose.sample(devices, len(devices)),
            share=tmp_path,
            vfio_user=[tmp_path / "a", tmp_path / "b"],
            qemu_args=["-device", f"edu,addr={asked[1]:x}.0"],
        )
        taken = [asked[1], 0, 1, 0x1F]
        on_root = (device for device in found if device.bus == "pcie.0")
        taken += [device.slot.number + n for device in on_root for n in (0, *device.also_takes)]
        assert len(taken) == len(set(taken))


def test_each_iommu_has_its_slot_and_precedes_the_devices():
    iommus = (Iommu("shared", id="a"), Iommu("shared", id="b", root_bus="far"))
    words = Machine(1, 128, iommus, catalogue.make(["iommu,id=far", "edu"], None)).arguments()
    drivers = [word.partition(",")[0] for word in words[-7::2]]
    assert drivers == ["amd-iommu-shared", "pxb-pcie", "amd-iommu-shared", "edu"]
    with pytest.raises(UsageError, match="an IOMMU is there"):
        Machine(1, 128, iommus, catalogue.make(["edu,addr=1"], None)).arguments()


def test_has_follows_the_machine():
    vm = Vm(VmConfig(devices=["igb"], qemu_args=["-device", '{"driver": "pvpanic-pci"}']))
    assert all(map(vm.has, ("model", "nvme", "edu", "dma-probe", "igb", "pvpanic-pci")))
    assert not any(map(Vm(VmConfig(iommu="intel")).has, ("model", "igb")))


@pytest.mark.vm(devices=["pcie-root-port,id=first", "nvme,bus=first,size=2M"])
def test_drive_behind_a_port(vm):
    sizes = vm.shell("cat /sys/bus/pci/devices/0000:01:00.0/nvme/*/nvme*/size")
    assert int(sizes) * 512 == 2 << 20


def test_devices_lists_each_kind():
    table = lab("devices").stdout.decode().partition("\n\n")[0]
    assert [line.split()[0] for line in table.splitlines()] == list(catalogue.KINDS)


@pytest.mark.parametrize(
    ("devices", "message"),
    [
        ("toaster", "--device toaster: there is no such device; choose from nvme, "),
        ("edu,fast", "'fast' is not KEY=VALUE"),
        ("edu,addr=9,addr=a", "it has addr= twice"),
        ("edu,addr=20", "addr= takes a slot such as 09.0, not '20'"),
        ("edu,addr=3", "edu cannot have slot 03.0: nvme is there"),
        ("igb,addr=9 edu,addr=1a", "a virtual function of igb is there"),
        ("edu,bus=nowhere", "no bridge before edu has the id 'nowhere'"),
        ("edu,id=a edu,id=a", "two devices have the id 'a'"),
        ("pcie-root-port,id=p edu,bus=p edu,bus=p", "'p' has no slot left for edu"),
        ("pcie-root-port,id=port", "a bridge cannot have the id 'port'"),
        ("edu " * 24, "the root bus has no slot left"),
        ("nvme,size=big", "size= takes a size"),
        ("nvme,size=2048G", "size= must be above 0, and at most 1024G"),
        ("nvme,size=1G,file=x", "file= and size= exclude each other"),
        ("igb,cable=red", "cable= takes a number"),
        ("igb,vfs=8", "vfs= takes a number from 0 to 7"),
        ("e1000,reach=192.0.2.1", "reach= takes a number from 1 to 65535"),
        ("e1000,listen=0.0.0.0:22", "listen= takes a number"),
        ("e1000,reach=22,cable=1", "cable= and reach= exclude each other"),
        ("edu,colour=red", "--device edu,colour=red: Property 'edu.colour' not found"),
    ],
)
def test_wrong_device(devices, message):
    options = [f"--device={device}" for device in devices.split()]
    assert message in error_line(lab("run", *options, "true"), 2)


MACHINE = """
format = 1
[[device]]
name = "virtio-blk"  # a comment
file = "a,b.img"
ats = true
addr = "0c"
"""


@pytest.mark.parametrize(
    "content", [MACHINE.encode(), MACHINE.replace("\n", " \r\n").encode("utf-8-sig")]
)
def test_file_says_what_the_options_say(tmp_path, content):
    (tmp_path / "a,b.img").touch()
    (tmp_path / "machine.toml").write_bytes(content)
    from_file = placed(machine=tmp_path / "machine.toml")
    from_option = placed(devices=[f"virtio-blk,file={tmp_path}/a,,b.img,ats=on,addr=0c"])
    assert [[*d.arguments()] for d in from_file] == [[*d.arguments()] for d in from_option]


def test_file_may_be_a_pipe():
    result = lab("run", "--dry-run", "--machine=/dev/stdin", stdin=b"[[device]]\nname = 'e1000'")
    assert b" -device e1000," in result.stdout


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"[[device]\n", "is not TOML: "),
        (MACHINE.encode("utf-16"), "is not UTF-8 text"),
        (b"#" * 70_000, "larger than a machine file may be"),
        (b"format = 2", "has format 2, and this version reads 1"),
        (b'format = "1"', "has format '1', and this version reads 1"),
        (b"[[devices]]", "has 'devices', but may only have [[device]] tables"),
        (b"[device]", "each device must start with [[device]]"),
        (b"[[device]]\nsize = '1G'", "device 1 has no name"),
        (b"[[device]]\nname = 'toaster'", "device 1 (toaster): there is no such device"),
        (b"[[device]]\nname = 'edu'\naddr = 10", 'addr must be a string, such as "09.0"'),
        (b"[[device]]\nname = 'edu'\nmask = [1]", "'mask' must be a string, a whole number"),
        (b"[[device]]\nname = 'edu'\nbus = 'b'", "machine.toml: device 1 (edu): no bridge before"),
        (b"[[device]]\nname = 'nvme'\nfile = 'gone'", "gone: No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_machine_file(tmp_path, content, message):
    (tmp_path / "machine.toml").write_bytes(content)
    assert message in error_line(lab("run", "--machine", tmp_path / "machine.toml"), 2)
