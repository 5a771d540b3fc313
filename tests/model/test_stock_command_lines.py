# SPDX-License-Identifier: GPL-2.0-or-later
"""Command lines for QEMU's own amd-iommu work once the device's name is changed."""

import json
import subprocess
from contextlib import closing

import pytest

from qtest import Qtest, qemu_command

OUR_FUNCTION, NOTHING = 0x1631_1022, 0xFFFF_FFFF
REGISTERS_ENABLED = 0xFED8_0001


def devices(*values):
    return [word for value in values for word in ("-device", value)]


def test_dma_remap_is_accepted(make_rig):
    rig = make_rig(dma_remap="on", intremap="on", xtsup="on")
    page = rig.host_tables().map(0x1000)
    assert rig.writes_to(0x1000, page)


def test_q35_starts_with_its_default_devices():
    argv = qemu_command("-S", "-device", "amd-iommu-shared", "-monitor", "stdio")
    argv.remove("-nodefaults")
    result = subprocess.run(argv, input="info pci\nquit\n", capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert all(ids in result.stdout for ids in ("1234:1111", "8086:10d3", "1022:1631"))


@pytest.mark.parametrize(
    "values",
    [
        (
            "AMDVI-PCI,id=place,bus=pcie.0,addr=0x05,multifunction=on",
            "edu,addr=05.1",
            "amd-iommu-shared,intremap=on,xtsup=on,dma-remap=on,pci-id=place",
        ),
        (
            json.dumps({"driver": "AMDVI-PCI", "id": "place", "bus": "pcie.0", "addr": "0x5"}),
            json.dumps({"driver": "amd-iommu-shared", "pci-id": "place", "dma-remap": True}),
        ),
    ],
    ids=["options", "json"],
)
def test_pci_id_places_the_function(values):
    with closing(Qtest(*devices(*values))) as machine:
        machine.enable_ecam()
        assert [machine.config_read(slot << 3, 0) for slot in (1, 5)] == [NOTHING, OUR_FUNCTION]
        assert machine.config_read(5 << 3, 0x44) == REGISTERS_ENABLED
        assert machine.qmp("qom-get", path="/machine/peripheral/place", property="addr") == 5 << 3


NO_SUCH = "pci-id must name an AMDVI-PCI device that comes before the IOMMU, and 'place' is none"


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["amd-iommu-shared,dma-remap=off"], "dma-remap cannot be turned off"),
        (["amd-iommu-shared,pci-id=place", "AMDVI-PCI,id=place"], NO_SUCH),
        (["edu,id=place", "amd-iommu-shared,pci-id=place"], NO_SUCH),
        (
            [
                "pcie-root-port,id=bridge",
                "AMDVI-PCI,id=place,bus=bridge",
                "amd-iommu-shared,pci-id=place",
            ],
            "must be on the bus pcie.0",
        ),
    ],
    ids=["no-remapping", "later", "other-device", "behind-a-bridge"],
)
def test_value_that_cannot_be_honoured_is_refused(values, message):
    result = subprocess.run(
        qemu_command(*devices(*values)), capture_output=True, text=True, timeout=30
    )
    assert (result.returncode, message in result.stderr) == (1, True), result.stderr
