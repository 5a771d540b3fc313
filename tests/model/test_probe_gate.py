# SPDX-License-Identifier: GPL-2.0-or-later
"""Protection in software alone: dma-probe runs what the host has validated, once."""

from contextlib import closing

import pytest

import probe
from probe import ABORT, BUSY, COPY, INVALID, OK, READ, REFUSED, WRITE
from qtest import Qtest

DEVICE, WITHDRAW, SLOTS = 0x20, 0x100, 64
RAM, OTHER = 0x100_0000, 0x200_0000


class Gated(Qtest):
    def __init__(self, *arguments):
        super().__init__("-device", "dma-probe,addr=04.0,validated=on", *arguments)
        self.probe = probe.Probe(self, DEVICE, 0xE000_0000)
        self.gate = probe.Probe(self, DEVICE, 0xE001_0000)

    def power_on(self):
        self.enable_ecam()
        self.config_write(DEVICE, 0x18, self.gate.bar)
        self.probe.enable()
        return self


@pytest.fixture
def machine():
    with closing(Gated()) as machine:
        yield machine.power_on()


def test_descriptor_runs_once_for_each_validation(machine):
    assert machine.probe.write(RAM, b"refused!") == REFUSED
    assert machine.read(RAM) == 0
    assert [machine.gate.run(WRITE, destination=RAM) for _ in range(2)] == [OK, OK]
    statuses = [machine.probe.write(RAM, word) for word in (b"first...", b"second..", b"third...")]
    assert (statuses, machine.read_bytes(RAM, 8)) == ([OK, OK, REFUSED], b"second..")


@pytest.mark.parametrize(
    "change",
    [
        {"command": READ},
        {"source": RAM + 8},
        {"destination": OTHER + 8},
        {"length": 9},
        {"translated": True},
    ],
    ids=str,
)
def test_descriptor_cannot_be_changed_afterwards(machine, change):
    descriptor = {"command": COPY, "source": RAM, "destination": OTHER}
    assert machine.gate.run(**descriptor) == OK
    assert machine.probe.run(**descriptor | change) == REFUSED
    assert machine.probe.run(**descriptor) == OK


@pytest.mark.parametrize(
    ("address", "length"),
    [(0xE000_0000, 8), (0xFEE0_0000, 4), (RAM, 1 << 40), (RAM, (1 << 64) - 1), ((1 << 64) - 4, 8)],
)
def test_only_ram_is_validated(machine, address, length):
    assert machine.gate.run(READ, source=address, length=length) == REFUSED
    assert machine.gate.run(WRITE, destination=address, length=length) == REFUSED


def test_withdrawal_and_bad_commands(machine):
    requests = READ, READ | WITHDRAW, READ | WITHDRAW, 0, ABORT, WITHDRAW
    statuses = [machine.gate.run(request, source=RAM) for request in requests]
    assert statuses == [OK, OK, REFUSED, INVALID, INVALID, INVALID]
    assert machine.probe.run(READ, source=RAM) == REFUSED


def test_gate_holds_only_so_many_and_none_after_a_reset(machine):
    for _ in range(SLOTS + 1):
        machine.gate.start(READ, source=RAM)
    assert machine.gate.get(probe.STATUS) == BUSY
    machine.qmp("system_reset")
    assert machine.power_on().probe.run(READ, source=RAM) == REFUSED


def test_only_a_faulty_device_strays(machine):
    machine.gate.run(WRITE, destination=RAM)
    assert machine.probe.run(WRITE, source=OTHER, destination=RAM, stray=True) == INVALID


def test_validated_descriptor_migrates(machine, tmp_path):
    machine.gate.run(READ, source=RAM)
    machine.process.migrate("migrate", tmp_path / "state")
    with closing(Gated("-incoming", "defer")) as moved:
        moved.process.migrate("migrate-incoming", tmp_path / "state")
        assert [moved.probe.run(READ, source=RAM) for _ in range(2)] == [OK, REFUSED]
