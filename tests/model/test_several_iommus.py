# SPDX-License-Identifier: GPL-2.0-or-later
"""A second IOMMU, on the root bus of a pxb-pcie."""

import subprocess

import pytest

import layouts as hw
from probe import Probe
from qtest import qemu_command
from rig import DEVICE_TABLE, DOMAIN, FREE_MEMORY, RING, RUNNING
from tables import HostTables

BASE, FUNCTION, PORT, FAR = 0xFF00_0000, 0x42, 0x2000, 0x2100
IOVA, COMMANDS = 0x1000, FREE_MEMORY
EXPANDER = "-device", "pxb-pcie,id=far,bus_nr=32,addr=08.0,multifunction=on"
SECOND = "amd-iommu-shared,id=second,root-bus=far"


def with_two_iommus(make_rig, second):
    rig = make_rig(
        *(*EXPANDER, "-device", second),
        *("-device", "pcie-root-port,id=slot0,bus=far", "-device", "dma-probe,bus=slot0"),
        id="first",
    )
    rig.config_write(PORT, 0x18, 0x21_21_20)
    rig.config_write(PORT, 0x20, 0xE010_E010)
    rig.config_write(PORT, 0x04, 0x6, 2)
    rig.far = Probe(rig, FAR, 0xE010_0000).enable()
    rig.tables = HostTables(rig, 3)
    rig.write_dte(rig.dte_for(rig.tables), FAR)
    rig.write(BASE + hw.DEVICE_TABLE, DEVICE_TABLE | 0x1FF)
    rig.write(BASE + hw.COMMAND_BASE, COMMANDS | RING)
    rig.write(BASE + hw.CONTROL, RUNNING & ~hw.EVENT_LOG_EN)
    return rig


def test_it_has_its_own_function_caches_and_commands(make_rig):
    rig = with_two_iommus(make_rig, SECOND)
    assert rig.config_read(FUNCTION, 0x44) == BASE | 1
    old = rig.tables.map(IOVA)
    assert rig.writes_to(IOVA, old, by=rig.far)
    assert rig.qmp("query-amd-iommu-caches", iommu="first") == []

    new = rig.tables.map(IOVA)
    low, high = hw.invalidate_pages(DOMAIN, IOVA)
    rig.write_bytes(COMMANDS, (high << 64 | low).to_bytes(16, "little"))
    rig.write(BASE + hw.COMMAND_TAIL, 16)
    assert rig.writes_to(IOVA, new, by=rig.far)


@pytest.mark.parametrize(
    ("devices", "message"),
    [
        (["amd-iommu-shared"], "a further IOMMU needs root-bus, with the id of a pxb-pcie"),
        (["amd-iommu-shared,root-bus=far"], "each of several IOMMUs needs an id"),
        ([SECOND, "amd-iommu-shared,id=third,root-bus=far"], "that root-bus has an IOMMU already"),
        (["intel-iommu"], "QEMU does not support multiple vIOMMUs"),
    ],
)
def test_machine_that_cannot_be(devices, message):
    more = [word for device in devices for word in ("-device", device)]
    argv = qemu_command("-device", "amd-iommu-shared,id=first", *EXPANDER, *more)
    result = subprocess.run(argv, capture_output=True, text=True, timeout=30)
    assert (result.returncode, message in result.stderr) == (1, True), result.stderr
