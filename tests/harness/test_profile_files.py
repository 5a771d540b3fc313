# SPDX-License-Identifier: GPL-2.0-or-later
"""`--profile` with a raw IVRS table, with several IOMMUs, and with files that are far too large."""

import re
import resource
import struct

import pytest

from amdvi_lab import profile
from amdvi_lab.errors import UsageError
from amdvi_lab.vm import VmConfig
from amdvi_lab.vm.hardware import buses_with_own_iommu, iommus_for
from amdvi_lab.vm.inputs import Inputs
from lab import error_line, lab
from made_up_ivrs import ALL_DEVICES, EFR, device_range, ivhd, ivrs_table, server


def inputs_with(tmp_path, content):
    if isinstance(content, bytes):
        (tmp_path / "profile").write_bytes(content)
    else:
        content.save(tmp_path / "profile")
    return Inputs(VmConfig(profile=str(tmp_path / "profile")))


def further_root_buses(inputs):
    roots = buses_with_own_iommu(inputs)
    assert len(iommus_for(inputs)) == 1 + len(roots)
    return [device.properties["bus_nr"] for device in roots]


def test_raw_table_gives_the_features_and_the_board(tmp_path):
    unity = struct.pack("<BBHHH8xQQ", 0x21, 7, 32, 0x400, 0, 0x2000_0000, 0x1000)
    table = ivrs_table(ivhd(0x10, ALL_DEVICES), ivhd(0x11, ALL_DEVICES, efr2=8), unity)
    settings = iommus_for(inputs_with(tmp_path, table))[0].settings
    assert profile.load(tmp_path / "profile") == profile.Profile(EFR, features2=8, ivrs=table)
    assert {"ephsup=on", "gcr3trpsup=on", "unity=0x20000000-0x20000fff@04:00.0"} <= set(settings)


def test_raw_table_of_old_firmware_sets_only_what_it_has(tmp_path):
    guest_translation, four_counters = 0x4, 4 << 13
    table = ivrs_table(ivhd(0x10, ALL_DEVICES, features=guest_translation | four_counters))
    (tmp_path / "IVRS").write_bytes(table)
    settings = profile.load(tmp_path / "IVRS").properties()
    assert {each for each in settings if "=off" not in each} == {
        *("pprsup=on", "gtsup=on", "pcsup=on")
    }
    assert len(settings) == 9


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (server(1)[:-1], "not as long as it says"),
        (server(1)[:20], "not as long as it says"),
        (ivrs_table(), "describes no IOMMU"),
        (ivrs_table(b"\x11\0\x08\0\0\0\0\0"), "a block of 8 bytes"),
        (b"IVRS @ 0x0000000000000000\n", "no saved profile, no binary IVRS table"),
    ],
    ids=["cut", "header", "empty", "short-block", "text"],
)
def test_bad_raw_table_is_refused(tmp_path, content, complaint):
    with pytest.raises(UsageError, match=complaint):
        iommus_for(inputs_with(tmp_path, content))


@pytest.mark.parametrize(
    "content",
    [
        server(4),
        profile.Profile(EFR, ivrs=server(4)),
        profile.Profile(EFR, ivrs=server(4), lspci="80:01.1 0604: 1022:1483"),
    ],
    ids=["raw", "no-lspci", "buses-without-bridges"],
)
def test_twin_has_every_iommu(tmp_path, capsys, content):
    assert sorted(further_root_buses(inputs_with(tmp_path, content))) == [0x40, 0x80, 0xC0]
    assert capsys.readouterr().err == ""


def test_iommu_that_lists_all_devices_is_placed_by_its_own_address(tmp_path):
    table = ivrs_table(ivhd(0x11, ALL_DEVICES), ivhd(0x11, ALL_DEVICES, own=0x4002))
    assert further_root_buses(inputs_with(tmp_path, table)) == [0x40]


def test_iommus_past_the_limit_are_named_and_those_with_devices_stay(tmp_path, capsys):
    content = profile.Profile(EFR, ivrs=server(16), lspci="f0:01.1 0604: 1022:1483")
    assert further_root_buses(inputs_with(tmp_path, content)) == [0xF0, *range(0x10, 0x70, 0x10)]
    said = capsys.readouterr().err
    assert ("0000:70:00.2" in said, "0000:e0:00.2" in said, "0000:f0" in said) == (
        True,
        True,
        False,
    )


@pytest.mark.parametrize(
    ("other", "name"),
    [({"segment": 1}, "0001:00:00.2"), ({"own": 0x0A}, "0000:00:01.2")],
    ids=["segment", "same-bus"],
)
def test_iommu_that_the_model_has_no_place_for_is_named(tmp_path, capsys, other, name):
    table = ivrs_table(ivhd(0x11, ALL_DEVICES), ivhd(0x11, device_range(8, 0xFF), **other))
    assert further_root_buses(inputs_with(tmp_path, table)) == []
    assert f"leaves out the IOMMU {name}" in capsys.readouterr().err


def test_guest_finds_the_iommus_of_a_raw_table(tmp_path):
    (tmp_path / "IVRS").write_bytes(server(2))
    result = lab("run", "--profile", tmp_path / "IVRS", "ls", "/sys/class/iommu")
    assert re.findall(rb"ivhd\d", result.stdout) == [b"ivhd0", b"ivhd1"], result.stderr.decode()


# The firmware has skipped bus numbers, so the twin has these devices on its buses 1 and 2.
TWO_CARDS = """
00:01.1 0604: 1022:1483
00:01.1/10:00.0 0300: 1002:73df
00:01.2 0604: 1022:1483
00:01.2/20:00.0 0300: 1002:73df
"""


def test_device_that_the_table_leaves_out_gets_no_iommu_group(tmp_path):
    table = ivrs_table(ivhd(0x11, device_range(8, 0x0FFF) + device_range(0x1001, 0x20FF)))
    profile.Profile(EFR, ivrs=table, lspci=TWO_CARDS).save(tmp_path / "profile")
    script = "cd /sys/bus/pci/devices; ls -d 0000:0[12]:00.0 0000:0[12]:00.0/iommu_group"
    result = lab("run", "--profile", tmp_path / "profile", "sh", "-c", script)
    assert result.stdout.split() == [
        *(b"0000:01:00.0", b"0000:02:00.0", b"0000:02:00.0/iommu_group")
    ], result.stderr.decode()


def with_little_memory():
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))


@pytest.mark.parametrize("file", ["disk.img", "/dev/zero"])
@pytest.mark.parametrize(
    ("command", "status"), [("run --profile {} true", 2), ("validate --compare {}", 125)]
)
def test_huge_file_is_refused_in_one_line(tmp_path, command, status, file):
    with (tmp_path / "disk.img").open("wb") as image:
        image.truncate(8 << 30)
    result = lab(*command.format(file).split(), cwd=tmp_path, preexec_fn=with_little_memory)
    assert "is larger than" in error_line(result, status)
