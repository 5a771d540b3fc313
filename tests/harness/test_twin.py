# SPDX-License-Identifier: GPL-2.0-or-later
"""A machine from a profile that has a real one's IVRS and devices."""

import json
import random
import struct
from contextlib import suppress

import pytest

from amdvi_lab import profile
from amdvi_lab.machine import ivrs
from amdvi_lab.paths import CHECKOUT
from amdvi_lab.vm import VmConfig
from amdvi_lab.vm.hardware import added_devices, iommus_for
from amdvi_lab.vm.inputs import Inputs
from lab import error_line, lab
from made_up_ivrs import ivhd, ivrs_table

# Made up, in the shape of a desktop with a chipset behind a switch
LSPCI = """
00:00.2 0806: 1022:1631
00:01.2 0604: 1022:1633
00:01.2/01:00.0 0c03: 1022:43ee
00:01.2/01:00.2 0604: 1022:43e9
00:01.2/01:00.2/02:09.0 0604: 1022:43ea
00:01.2/01:00.2/02:09.0/03:00.0 0200: 10ec:8125 (rev 05)
00:02.1 0604: 1022:1634
00:02.1/04:00.0 0108: 144d:a808
"""


def desktops_table():
    entries = bytes.fromhex("03080000 04feff00 4300ff00 00a50000 04ffff00 480000d7 0da00001")
    named = bytes.fromhex("f0a50040") + b"AMDI0020" + bytes(8) + b"\x02\x04ID00"
    unity = struct.pack("<BBHHH8xQQ", 0x21, 7, 32, 0x400, 0, 0x2000_0000, 0x1800)
    blocks = ivhd(0x10, entries), unity, ivhd(0x40, entries + named, efr=0)
    return ivrs_table(*blocks, ivinfo=0x203043)


DESKTOP = profile.Profile(0x206D73EF22254ADE, features2=8, ivrs=desktops_table(), lspci=LSPCI)
SAMPLE = CHECKOUT / "tests/harness/samples/v2-profile.json"


def test_stored_profile_of_format_2():
    assert profile.load(SAMPLE) == DESKTOP
    assert DESKTOP.as_json() == json.loads(SAMPLE.read_text())


def test_twin_has_the_board_and_the_tree():
    inputs = Inputs(VmConfig(profile=str(SAMPLE)))
    assert set(iommus_for(inputs)[0].settings) >= {
        *("aliases=ff:00.0-ff:1f.7@00:14.5", "acpi-devices=AMDI0020:ID00@00:14.5"),
        *("unity=0x20000000-0x20001fff@04:00.0", "preboot=on", "ivrs-all-buses=on"),
        "gcr3trpsup=on",
    }
    assert [device.driver for device in added_devices(inputs)] == [
        *("pcie-root-port", "qemu-xhci", "x3130-upstream", "xio3130-downstream", "e1000e"),
        *("pcie-root-port", "nvme"),
    ]


@pytest.mark.long
def test_twins_devices_have_the_real_addresses():
    script = "cd /sys/bus/pci/devices; cat 0000:03:00.0/class 0000:04:00.0/class"
    result = lab("run", "--check", "--profile", SAMPLE, "sh", "-c", script, timeout=900)
    assert (result.returncode, result.stdout) == (0, b"0x020000\n0x010802\n"), (
        result.stderr.decode()
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ivrs": "xyz"}, "in hexadecimal"),
        ({"ivrs": "00" * 64}, "not an IVRS table"),
        ({"ivrs": desktops_table()[:-4].hex()}, "not as long as it says"),
        ({"lspci": "00:02.1 PCI bridge: AMD"}, "which `lspci -PPn` does not print"),
        ({"lspci": "00:02.1/04:00.0 0108: 144d:a808"}, "no bridge above 04:00.0"),
        ({"format": 1}, 'cannot have "features2"'),
    ],
)
def test_bad_profile(tmp_path, change, message):
    (tmp_path / "profile").write_text(json.dumps(DESKTOP.as_json() | change))
    assert message in error_line(lab("run", "--profile", tmp_path / "profile", "true"), 2)


def test_damaged_table_is_read_or_refused():
    choose, refused = random.Random(1), 2000
    for _ in range(refused):
        table = bytearray(desktops_table())
        table[choose.randrange(8, len(table))] = choose.randrange(256)
        with suppress(ValueError):
            ivrs.parse(bytes(table))
            refused -= 1
    assert 0 < refused < 2000
