# SPDX-License-Identifier: GPL-2.0-or-later
"""Interrupts for a guest's virtual APIC, and their log."""

import pytest

import layouts as hw
from layouts import MIB
from rig import DEVICE, FREE_MEMORY, IOMMU_FUNCTION, RING
from test_interrupts import TABLE, remapping, send

APIC, LOG, TAIL_COPY = (FREE_MEMORY + n * MIB for n in (1, 2, 3))
VECTOR, TAG = 0x65, 0xC0FFEE
GUEST_MODE, WANTS_LOG, IS_RUNNING = 1 << 7, 1 << 2, 1 << 6
REQUESTS = APIC + 0x200 + VECTOR // 32 * 16


@pytest.fixture
def rig(rig):
    rig.enable_msi(IOMMU_FUNCTION, 0xFEE0_0000, 0x41)
    rig.set(hw.GA_BASE, LOG | RING)
    rig.set(hw.GA_TAIL_COPY, TAIL_COPY)
    rig.control(set=hw.GA_EN | hw.GAM_EN | hw.GA_LOG_EN | hw.GA_INT_EN)
    rig.set_dte(remapping())
    rig.write(TABLE, TAG << 32 | GUEST_MODE | WANTS_LOG | 1)
    rig.write(TABLE + 8, APIC | VECTOR)
    return rig


def test_guest_that_is_not_running_gets_its_bit_and_the_host_an_entry(rig):
    rig.write(REQUESTS, 1, 4)
    assert send(rig, 0) == [(0, 0, 0, 0x41)], "only the log's own"
    assert rig.read(REQUESTS, 4) == 1 << VECTOR % 32 | 1
    assert rig.read(LOG) == 1 << 60 | DEVICE << 32 | TAG
    assert (rig.get(hw.GA_TAIL), rig.read(TAIL_COPY)) == (8, 8)
    assert rig.get(hw.STATUS) >> 8 << 8 == hw.GA_RUN | hw.GA_INT


def test_whether_it_runs_is_never_cached_but_its_vector_is(rig):
    send(rig, 0)
    rig.write(REQUESTS, 0, 4)
    rig.edit(TABLE, set=IS_RUNNING)
    rig.write(TABLE + 8, APIC | VECTOR + 1)
    assert send(rig, 0) == []
    assert (rig.read(REQUESTS, 4), rig.get(hw.GA_TAIL)) == (1 << VECTOR % 32, 8)


def test_whether_it_wants_an_entry_is_never_cached(rig):
    send(rig, 0)
    rig.edit(TABLE, clear=WANTS_LOG)
    assert (send(rig, 0), rig.get(hw.GA_TAIL)) == ([], 8)


def test_overflow_stops_the_log_and_raises_no_interrupt(rig):
    rig.set(hw.GA_HEAD, 8)
    assert send(rig, 0) == []
    assert (rig.get(hw.STATUS) >> 8 << 8, rig.get(hw.GA_TAIL)) == (hw.GA_OVERFLOW, 0)
    assert rig.read(REQUESTS, 4) == 1 << VECTOR % 32


def test_guest_mode_needs_its_control(rig):
    rig.control(clear=hw.GAM_EN)
    assert (send(rig, 0), rig.read(REQUESTS)) == ([], 0)
    assert [event.flags for event in rig.events()] == [0x98]


def test_page_outside_ram(rig):
    rig.write(TABLE + 8, hw.UNBACKED | VECTOR)
    assert send(rig, 0) == []
    assert [event.code for event in rig.events()] == [hw.PAGE_TAB_ERROR]
