# SPDX-License-Identifier: GPL-2.0-or-later
"""Paging morsels out and in, the buffer pool that does so, and what a trace shows of it."""

import json
import re

import pytest

import soak
from amdvi_lab.bench.pool import DRIVES
from amdvi_lab.trace import Opcode
from selftests import (
    APPROACHES,
    ON_HOST_TABLES,
    PAGING,
    REFUSED_DMA,
    Setup,
    assert_no_morsel_is_left,
    cases,
    in_setups,
    run_case,
)

DEVICE_WRITES = "each_write_of_a_device_is_reported"
EVENTS = "/sys/kernel/tracing/events/morsel/enable"


@pytest.mark.parametrize("case", cases(*PAGING))
def test_paging(vm, case):
    run_case(vm, case)


@pytest.mark.parametrize("store", DRIVES)
def test_buffer_pool_keeps_its_data(vm, store):
    row = json.loads(vm.run("bench-pool", store, DRIVES[store], "2M", "1000", "1").text)
    assert min(row["reads"], row["writes"]) > 50
    assert_no_morsel_is_left(vm)


@pytest.mark.parametrize(
    "accesses", [1000, pytest.param(10000 * soak.FACTOR, marks=pytest.mark.long)]
)
def test_buffer_pool_survives_forced_eviction(vm, accesses):
    argv = "bench-pool", "--page-out", "morsel", DRIVES["morsel"], "2M", str(accesses), "1"
    last_row = vm.run(*argv, timeout=900 * soak.FACTOR).text.splitlines()[-1]
    assert json.loads(last_row)["evicted_frames"] > 256
    assert_no_morsel_is_left(vm)


def test_tracepoints_are_in_ftrace_and_on_the_timeline(vm):
    vm.shell(f"echo 1 >{EVENTS}")
    with vm.recording() as trace:
        run_case(vm, "each_kind_of_event_once")
    in_ftrace = re.findall(
        "morsel_.*", vm.shell(f"echo 0 >{EVENTS}; cat /sys/kernel/tracing/trace")
    )

    assert [record.text for record in trace if record.kind == "marker"] == in_ftrace
    steps = [re.fullmatch(r"morsel_(\w+): inode=\d+ start=(\w+) .* error=0", x) for x in in_ftrace]
    assert [step[1] for step in steps[:2]] == ["mount", "map"]
    assert [step.groups() for step in steps[2:]] == [
        ("fault", "0x1000"),
        ("populate", "0x2000"),
        ("page_request", "0x3000"),
        ("evict", "0x0"),
    ]


@REFUSED_DMA
def test_many_ranges_are_evicted_with_one_flush(vm):
    with vm.recording() as trace:
        run_case(vm, "evict_many_ranges_under_a_device")
    sent = [command.opcode for command in trace.between("evicting", "evicted").invalidations()]
    assert sent == [Opcode.INVALIDATE_IOMMU_PAGES, Opcode.INVALIDATE_IOTLB_PAGES]


@in_setups(APPROACHES | {"dirty-bits": Setup("--approach=1", {"profile": "full"} | ON_HOST_TABLES)})
def test_writes_of_a_device_are_seen(vm, options):
    is_exact = vm.config.profile == "full" or "--guest-tables" in options
    said = run_case(vm, DEVICE_WRITES, options)
    assert said == ("exact\n" if is_exact else "every page\n")
