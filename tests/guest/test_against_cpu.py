# SPDX-License-Identifier: GPL-2.0-or-later
"""Guest walks of a live process's own tables, against the emulated CPU's reading of them."""

import random
import re
import socket
from collections import Counter
from contextlib import closing

import pytest

import layouts as hw
import probe
from qtest import QtestClient

DEVICE, PASID = 0x28, 1
RAM_SIZE = 256 << 20
MAPPING = re.compile(r"(?m)^(\w{16}): (\w{16}) (\S{9})")


def monitor(vm, line):
    return vm.qmp("human-monitor-command", **{"command-line": line})


def stop_in_user_mode(vm):
    """Returns CR3."""
    vm.shell("sh -c 'while :; do :; done' >/dev/null 2>&1 &")
    for _ in range(1000):
        vm.qmp("stop")
        if "CPL=3" in (registers := monitor(vm, "info registers")):
            return int(re.search(r"CR3=(\w+)", registers)[1], 16) & hw.ADDRESS
        vm.qmp("cont")
    raise AssertionError("the process never ran")


def give_the_probe(machine, cr3, levels):
    """Behind the back of the guest, which is stopped for good, and has not used the probe."""
    gcr3 = 0x8000
    machine.write(gcr3 + 8 * PASID, cr3 | hw.PRESENT)
    entry = hw.V | hw.TV | hw.IR | hw.IW | hw.GV | 99 << 64 | gcr3 >> 15 << 80 | (levels - 4) << 182
    table = machine.read(hw.MMIO + hw.DEVICE_TABLE) & hw.ADDRESS
    machine.write_bytes(table + 32 * DEVICE, entry.to_bytes(32, "little"))
    return probe.Probe(machine, DEVICE, machine.config_read(DEVICE, 0x10)).enable()


@pytest.mark.parametrize("levels", [4, 5])
def test_device_and_cpu_read_the_same(boot, five_levels, tmp_path, levels):
    vm = boot(
        kernel=five_levels["kernel"] if levels == 5 else None,
        cpus=1,
        memory=f"{RAM_SIZE >> 20}M",
        profile="full",
        qemu_args=[
            *(five_levels["qemu_args"] if levels == 5 else []),
            *("-chardev", f"socket,id=qtest,path={tmp_path}/qtest,server=on,wait=off"),
            *("-object", "qtest,id=qtest,chardev=qtest,log=none"),
        ],
    )
    cr3 = stop_in_user_mode(vm)
    vm.is_running = False
    mappings = [
        (int(virtual, 16), flags)
        for virtual, physical, flags in MAPPING.findall(monitor(vm, "info tlb"))
        if 1 << 20 <= int(physical, 16) < RAM_SIZE
    ]
    rng = random.Random(1)
    kinds = {flags for _, flags in mappings}
    sample = [
        m
        for kind in sorted(kinds)
        for m in rng.choices([m for m in mappings if m[1] == kind], k=25)
    ]

    connection = socket.socket(socket.AF_UNIX)
    connection.connect(f"{tmp_path}/qtest")
    seen = Counter()
    with closing(QtestClient(connection)) as machine:
        device = give_the_probe(machine, cr3, levels)
        for page, flags in sample:
            address = page + 8 * rng.randrange(1 << 18 if "P" in flags else 512)
            by_cpu = int(monitor(vm, f"x /1gx {address:#x}").split()[-1], 16).to_bytes(8, "little")
            physical = int(monitor(vm, f"gva2gpa {address:#x}").split()[-1], 16)
            walk = vm.qmp("query-amd-iommu-address", device=DEVICE, address=address, pasid=PASID)
            kernel = {"pasid": PASID, "privileged": True}

            assert walk.get("target") == (physical if "U" in flags else None)
            assert device.read(address, **kernel) == by_cpu
            assert (device.read(address, pasid=PASID) is not None) == ("U" in flags)
            assert (device.read(address, execute=True, **kernel) is None) == ("X" in flags)
            assert (device.write(address, by_cpu, **kernel) == probe.OK) == ("W" in flags)
            seen.update(flags)
        assert device.read(0x1000, **kernel) is None
    assert all(0 < seen[flag] < len(sample) for flag in "PUXW")
