# SPDX-License-Identifier: GPL-2.0-or-later
"""The PCI function, the registers, the properties and reset."""

import subprocess

import pytest

import layouts as hw
from lab import eventually
from layouts import MMIO
from qtest import qemu_command
from rig import FREE_MEMORY, IOMMU_FUNCTION, RING, RUNNING

CEZANNE = 0x206D_73EF_2225_4ADE
FEATURES = {"prefsup": 0, "pprsup": 1, "xtsup": 2, "nxsup": 3, "gtsup": 4, "iasup": 6, "gasup": 7}
FEATURES |= {
    "hesup": 8,
    "pcsup": 9,
    "ussup": 37,
    "giosup": 48,
    "hasup": 49,
    "ephsup": 50,
    "hdsup": 52,
    "gamsup": 21,
    "gddissup": 53,
    "gadissup": 61,
}
FULL = 0x2037_002F_0020_9BDF


def test_pci_function_is_as_on_silicon(rig):
    def read(offset):
        return rig.config_read(IOMMU_FUNCTION, offset)

    assert (read(0), read(8) >> 16, read(0x10)) == (0x1631_1022, 0x0806, 0)
    assert rig.capability(IOMMU_FUNCTION, 0x0F) == 0x40
    rig.config_write(IOMMU_FUNCTION, 0x44, 0)
    assert [read(offset) for offset in (0x40, 0x44, 0x48, 0x50)] == [
        0x190B_640F,
        MMIO | 1,
        0,
        0x20_3040,
    ]


def test_cezanne_claims_nothing_that_the_ryzen_lacks(rig):
    rig.set(hw.EFR, 0)
    assert rig.get(hw.EFR) == 0x2025_002F_0020_4ADE
    assert rig.get(hw.EFR) & ~CEZANNE == 0


@pytest.mark.parametrize("feature", FEATURES)
def test_each_feature_can_be_switched_off(launch, feature):
    assert launch(profile="full", **{feature: "off"}).get(hw.EFR) == FULL ^ 1 << FEATURES[feature]


@pytest.mark.parametrize(
    ("feature", "bit"), [("gcr3trpsup", 3), ("int2ksup", 8), ("htignoresup", 11)]
)
def test_second_feature_register(launch, feature, bit):
    assert launch(**{feature: "on"}).get(hw.EFR2) == 1 << bit
    assert launch(profile="full", **{feature: "off"}).get(hw.EFR2) == 0x908 ^ 1 << bit


def test_sizes_are_properties(launch):
    efr = launch(host_levels=5, guest_levels=5, gcr3_levels=1, pasid_bits=20).get(hw.EFR)
    assert (efr >> 10 & 3, efr >> 12 & 3, efr >> 14 & 3, efr >> 32 & 31) == (1, 1, 0, 19)


@pytest.mark.parametrize(
    ("feature", "bits"),
    [
        ("pprsup", hw.PPR_EN | hw.PPR_LOG_EN | hw.PPR_INT_EN),
        ("gtsup", hw.GT_EN),
        ("gadissup", hw.GA_UPDATE_DIS),
        ("gddissup", hw.GD_UPDATE_DIS),
        ("gamsup", hw.GAM_EN | hw.GA_LOG_EN | hw.GA_INT_EN),
        ("gcr3trpsup", hw.GCR3_TRP),
        ("int2ksup", hw.INT_2K),
        ("gasup", hw.GA_EN),
        ("xtsup", hw.XT_EN | hw.INTCAP_XT_EN),
        ("ephsup", hw.EPH_EN),
        ("ussup", hw.PRIV_ABORT),
    ],
)
def test_absent_feature_cannot_be_enabled(launch, feature, bits):
    for setting, expected in (("on", bits), ("off", 0)):
        rig = launch(**{feature: setting})
        rig.set(hw.CONTROL, bits)
        assert rig.get(hw.CONTROL) == expected


@pytest.mark.parametrize(
    ("feature", "register"), [("pprsup", 0x38), ("xtsup", 0x170), ("hesup", 0x48)]
)
def test_absent_feature_has_no_registers(launch, feature, register):
    for setting, expected in (("on", 0x1000), ("off", 0)):
        rig = launch(**{feature: setting})
        rig.set(register, 0x1000)
        assert rig.get(register) == expected


@pytest.mark.parametrize("size", [1, 2, 4, 8])
def test_accesses_of_every_size(rig, size):
    data = (0x000A_BCDE_F123_4003).to_bytes(8, "little")
    for offset in range(0, 8, size):
        piece = int.from_bytes(data[offset : offset + size], "little")
        rig.write(MMIO + hw.EXCLUSION_BASE + offset, piece, size)
        assert rig.read(MMIO + hw.EXCLUSION_BASE + offset, size) == piece
    assert rig.get(hw.EXCLUSION_BASE).to_bytes(8, "little") == data


@pytest.mark.parametrize(("base", "head"), [(0x08, 0x2000), (0x10, 0x2010), (0x38, 0x2030)])
def test_writing_a_base_empties_its_ring(launch, base, head):
    rig = launch()
    rig.set(head, 0x2F)
    rig.set(head + 8, 0x30)
    assert (rig.get(head), rig.get(head + 8)) == (0x20, 0x30)
    rig.write(MMIO + base, FREE_MEMORY, 4)
    assert (rig.get(base), rig.get(head), rig.get(head + 8)) == (FREE_MEMORY | RING, 0, 0)


def test_run_bits_are_read_only(rig):
    rig.set(hw.STATUS, (1 << 64) - 1)
    assert rig.get(hw.STATUS) == hw.EVENT_RUN | hw.COMMAND_RUN


def test_reset(rig):
    rig.control(set=hw.GA_EN | hw.EVENT_INT_EN)
    assert rig.writes_to(0, rig.host_tables().map(0))
    assert rig.get(hw.CONTROL) & RUNNING == RUNNING
    rig.qmp("system_reset")
    assert rig.qmp("query-amd-iommu-caches") == []
    registers = (hw.CONTROL, hw.STATUS, hw.DEVICE_TABLE, hw.COMMAND_BASE, hw.COMMAND_HEAD)
    control = 1 << 10 | 1 << 41 | hw.EPH_EN
    assert [rig.get(register) for register in registers] == [control, 0, 0, RING, 0]
    assert rig.power_on().writes_to(FREE_MEMORY, FREE_MEMORY)


def test_firmware_can_leave_translation_on(launch):
    rig = launch(preboot="on").power_on()
    assert rig.get(hw.CONTROL) & hw.IOMMU_EN
    assert rig.writes_to(FREE_MEMORY, FREE_MEMORY)
    assert [entry["cache"] for entry in rig.qmp("query-amd-iommu-caches")] == ["dte"]


def test_sleep_takes_what_firmware_left(launch):
    rig = launch(preboot="on").power_on()
    # The LPC bridge's power management ports, and then S3
    rig.config_write(0xF8, 0x40, 0x601)
    rig.config_write(0xF8, 0x44, 0x80, 1)
    rig.ask("outw 0x604 0x2400")
    eventually(lambda: rig.qmp("query-status")["status"] == "suspended")
    rig.qmp("system_wakeup")
    eventually(lambda: rig.qmp("query-status")["running"])
    assert (rig.get(hw.CONTROL), rig.get(hw.DEVICE_TABLE)) == (1 << 10, 0)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("profile=milan", "profile must be cezanne or full, not 'milan'"),
        ("iotlb-entries=10,iotlb-ways=4", "iotlb-entries must be a multiple of the number of ways"),
        ("pde-entries=99999999", "pde-entries must be at most 4194304"),
        ("dte-replacement=mru", "dte-replacement must be lru, fifo or random, not 'mru'"),
        ("host-levels=7", "host-levels must be from 4 to 6"),
        ("command-delay-ns=99999999999", "command-delay-ns must be at most 10 seconds"),
        ("dma-translation=off", "dma-translation cannot be turned off"),
        ("trace-device=5", "trace-device takes devices such as 00:05.0, joined by +, not '5'"),
        (
            "inject=strip-pde:1:ats",
            "cannot inject 'strip-pde:1:ats': only an invalidation of pages has a PDE bit",
        ),
        ("fault-bytes=100", "fault-bytes must be a power of two from 32 to 4096"),
        (
            "aliases=00:08.0",
            "aliases takes up to 64 pairs such as 00:08.0@00:08.1, joined by +, not '00:08.0'",
        ),
        (
            "unity=0-16",
            "unity takes up to 64 whole pages such as 0x1000-0x2fff@00:05.0, joined by +,"
            " not '0-16'",
        ),
        ("root-bus=pcie.0", "the first IOMMU has the first root bus, so no root-bus"),
        ("trace=/dev/full", "cannot write the trace '/dev/full': No space left on device"),
    ],
)
def test_bad_property(setting, message):
    argv = qemu_command("-device", f"amd-iommu-shared,{setting}")
    result = subprocess.run(argv, capture_output=True, text=True, timeout=30)
    assert (result.returncode, result.stderr.rpartition(f"{setting}: ")[2]) == (1, message + "\n")


def test_binary_holds_the_promised_devices():
    listing = subprocess.run(qemu_command("-device", "help"), capture_output=True, text=True).stdout
    promised = "amd-iommu intel-iommu edu iommu-testdev nvme igb pcie-root-port vfio-user-pci"
    assert [name for name in promised.split() if f'name "{name}"' not in listing] == []
