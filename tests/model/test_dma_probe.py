# SPDX-License-Identifier: GPL-2.0-or-later
"""The test endpoint itself."""

import random
import zlib

import pytest

import probe
from layouts import GIB, MIB, PAGE
from rig import DEVICE, FREE_MEMORY

SOURCE, DESTINATION = FREE_MEMORY + 3, 2 * FREE_MEMORY + 0xFFB


@pytest.mark.parametrize("length", [1, 7, PAGE, 3 * PAGE + 5])
def test_read_write_and_copy(rig, length):
    data = random.Random(length).randbytes(length)
    rig.write_bytes(SOURCE, data)
    assert rig.probe.read(SOURCE, length) == data[:PAGE]
    assert rig.probe.get(probe.CRC32) == zlib.crc32(data)

    assert rig.probe.run(probe.COPY, SOURCE, DESTINATION, length) == probe.OK
    assert rig.read_bytes(DESTINATION - 1, length + 2) == b"\0" + data + b"\0"

    assert rig.probe.write(DESTINATION, data[:PAGE][::-1], length) == probe.OK
    assert rig.read_bytes(DESTINATION, length) == (data[:PAGE][::-1] * 4)[:length]


def test_long_command_ends_within_its_write(rig):
    rig.write(FREE_MEMORY + 64 * MIB - 8, 0x1234)
    rig.probe.start(probe.COPY, FREE_MEMORY, GIB, 64 * MIB)
    assert (rig.probe.get(probe.STATUS), rig.read(GIB + 64 * MIB - 8)) == (probe.OK, 0x1234)


def test_endless_command_leaves_qemu_alive_and_can_be_aborted(rig):
    tables = rig.host_tables(4)
    for level in (4, 3, 2, 1):
        first = tables.slot(0, level)
        entry = tables.directory(rig.page(), level) if level > 1 else FREE_MEMORY | 3 << 61 | 1
        rig.write_bytes(first, entry.to_bytes(8, "little") * 512)
    rig.probe.start(probe.READ, source=1 << 40, length=1 << 46)
    assert rig.probe.get(probe.STATUS) == probe.BUSY
    rig.probe.set(probe.LENGTH, 1)
    rig.probe.set(probe.COMMAND, probe.ABORT)
    assert (rig.probe.get(probe.STATUS), rig.probe.get(probe.LENGTH)) == (probe.ABORTED, 1 << 46)


@pytest.mark.parametrize(
    ("source", "destination", "status"),
    [(PAGE - 8, 0, probe.READ_FAILED), (0, PAGE - 8, probe.WRITE_FAILED)],
)
def test_failure_says_where(rig, source, destination, status):
    rig.host_tables().map(0)
    assert rig.probe.run(probe.COPY, source, destination, 64) == status
    assert (rig.probe.get(probe.DONE), rig.probe.get(probe.FAULT)) == (8, PAGE)


@pytest.mark.parametrize(
    "options",
    [
        {"command": 9},
        {"command": probe.READ, "source": (1 << 64) - 4},
        {"command": probe.WRITE, "destination": (1 << 64) - 4},
        {"command": probe.READ, "pasid": 1 << 20},
        {"command": probe.READ, "privileged": True},
        {"command": probe.READ, "pri": True},
        {"command": probe.READ, "ats": True, "translated": True},
    ],
)
def test_invalid_command(rig, options):
    assert rig.probe.run(**options) == probe.INVALID


@pytest.mark.parametrize(
    ("register", "value", "options"),
    [
        (0x04, 0x2, {}),
        (probe.PASID_CONTROL, 0, {"pasid": 1}),
        (probe.PASID_CONTROL, 1, {"pasid": 1, "privileged": True}),
        (probe.ATS_CONTROL, 0, {"ats": True}),
        (probe.PRI_CONTROL, 0, {"ats": True, "pri": True}),
    ],
)
def test_capability_must_be_enabled(rig, register, value, options):
    rig.config_write(DEVICE, register, value, 2)
    assert rig.probe.run(probe.READ, **options) == probe.DISABLED


def test_interrupt_on_request_only(rig):
    rig.enable_msi(DEVICE, 0xFEE0_0000, 0x45)
    rig.probe.read(FREE_MEMORY)
    assert rig.interrupts() == []
    rig.probe.read(FREE_MEMORY, interrupt=True)
    assert rig.interrupts() == [(0, 0, 0, 0x45)]


def test_dma_to_its_own_registers_is_refused(rig):
    command = probe.WRITE.to_bytes(8, "little")
    assert rig.probe.write(rig.probe.bar + probe.COMMAND, command) == probe.WRITE_FAILED
