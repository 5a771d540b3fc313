# SPDX-License-Identifier: GPL-2.0-or-later
"""Binds a guest's NVMe drive to vfio-pci, to stand in for a real machine's borrowed drive."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from amdvi_lab.guests.linux import Linux
from amdvi_lab.machine import slots
from amdvi_lab.vm.vm import Vm

DRIVE = f"0000:00:{slots.DRIVE}"
REBIND = """
cd /sys/bus/pci/devices/{drive}
echo {override} >driver_override
[ ! -e driver ] || echo {drive} >driver/unbind
echo {drive} >/sys/bus/pci/drivers_probe
"""


def _load_test_module(vm: Vm, module: Path) -> None:
    if module.is_file() and vm.run("test", "-e", "/dev/morsel-test", check=False).status:
        vm.put(module, "/morsel-test.ko")
        vm.run("insmod", "/morsel-test.ko")


@contextmanager
def lent_drive(vm: Vm) -> Iterator[Vm]:
    """Sets `vm.device` for the block. If the kernel is ours, it also loads morsel-test.ko."""
    if isinstance(vm.guest, Linux):
        _load_test_module(vm, vm.guest.kernel.image.with_name("morsel-test.ko"))
    vm.shell(REBIND.format(drive=DRIVE, override="vfio-pci"))
    vm.device = DRIVE
    try:
        yield vm
    finally:
        vm.device = None
        if vm.is_running:
            vm.shell(REBIND.format(drive=DRIVE, override=""))
