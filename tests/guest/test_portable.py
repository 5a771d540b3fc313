# SPDX-License-Identifier: GPL-2.0-or-later
"""Tests that run on a real machine too, with --vm-target. Its drive is only read."""

import json

import pytest

from amdvi_lab.hardware import experiments
from selftests import HOST_TABLES, REFUSED_DMA, cases

PASSES = {"dma": "passed"}


def blocked(flags):
    return {
        "dma": "blocked",
        "event": "IO_PAGE_FAULT",
        "flags": f"{flags:#06x}",
        "address": "right",
    }


# As docs/model.md has it. On a real machine, a failure here is news about the model.
EXPECTED = {
    "write": PASSES,
    "read": PASSES,
    "write-to-write-only": PASSES,
    "write-to-read-only": blocked(0x70),
    "write-to-cached-read-only": blocked(0x70),
    "read-of-write-only": blocked(0x50),
    "write-to-absent": blocked(0x20),
    "read-of-absent": blocked(0x00),
    "write-to-absent-in-read-only": blocked(0x70),
    "excess-address-bit": blocked(0x30),
    "new-page-without-flush": PASSES,
    "write-after-unmap": blocked(0x20),
    "write-after-evict": blocked(0x20),
    "guest-write": PASSES,
    "guest-write-to-read-only": blocked(0x75),
    "guest-write-to-cached-read-only": blocked(0x75),
    "guest-write-to-absent": blocked(0x27),
    "guest-read-of-absent": blocked(0x07),
    "guest-new-page-without-flush": PASSES,
    "guest-write-to-absent-in-read-only": blocked(0x27),
    "guest-excess-address-bit": PASSES,
    "guest-write-after-unmap": blocked(0x27),
}
WITH_BROKEN_TABLES = {
    "reserved-bit-52": blocked(0xB0),
    "reserved-bit-58": blocked(0xB0),
    "bit-59-in-a-leaf": PASSES,
    "reserved-and-absent": blocked(0x20),
    "reserved-and-denied": blocked(0xB0),
    "bad-level": blocked(0x30),
    "bad-level-and-denied": blocked(0x70),
    "stale-before-flush": PASSES,
    "right-granted-without-flush": blocked(0x70),
}

# These fill its memory, change its cgroups, use a disk that we were not given, or expect our
# guest's size and configuration.
NOT_ON_A_REAL_MACHINE = (
    "filling_all_of_memory",
    "creators_cgroup",
    "nothing_pins",
    "bad_arguments_of_populate",
    "gigabyte_page_that_does_not_fit",
    "order_4_needs",
    "page_table_walkers",
    "transparent_huge_pages",
    "userfaultfd",
    "lock_limit",
)
IN_PROCESSES = cases("object.c", "mount.c", "evict.c", orders=[2])


def check(target, name, expected):
    outcome = experiments.run_one(target, name)
    if experiments.NOT_RUN in outcome and not target.has("model"):
        pytest.skip(outcome[experiments.NOT_RUN])
    # Real machines' logs show NX for absent guest pages, and have none of a denied one.
    if expected == blocked(0x75) and not target.has("model") and outcome == blocked(0x77):
        return
    assert outcome == expected


def test_each_experiment_is_here(target):
    listed = dict(experiments.names(target))
    assert listed.pop(experiments.IOTLB_SIZE) is False
    assert listed == dict.fromkeys(EXPECTED, False) | dict.fromkeys(WITH_BROKEN_TABLES, True)


@REFUSED_DMA
@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=() if "guest-" in name else HOST_TABLES) for name in EXPECTED],
)
def test_experiment(target, name):
    check(target, name, EXPECTED[name])


@pytest.mark.parametrize(
    "case", [c for c in IN_PROCESSES if not c.startswith(NOT_ON_A_REAL_MACHINE)]
)
def test_in_processes(target, case):
    target.run("morsel-selftest", *case.split())


def test_server_reads_the_same_bytes_into_a_morsel_as_into_shared_memory(target):
    script = """
    (nvme-server {variant} {device} socket & echo $! >pid) | grep ready >/dev/null
    nvme-client socket 0 5M | md5sum; nvme-client --sum socket 0 5M
    kill $(cat pid); while [ -e /proc/$(cat pid)/exe ]; do sleep 0.05; done
    """
    morsel, shm = (
        target.shell(script.format(variant=v, device=target.device)) for v in ("", "--shm")
    )
    assert (morsel, len(morsel.split())) == (shm, 3)


@HOST_TABLES
def test_mount_is_of_the_shared_tables(target):
    lines = target.run("bench-map", target.device, "morsel", "2M").text.splitlines()
    assert {json.loads(line)["approach"] for line in lines} == {1}


@REFUSED_DMA
@HOST_TABLES
@pytest.mark.vm(check=False)  # It would rightly object.
@pytest.mark.parametrize("name", WITH_BROKEN_TABLES)
def test_experiment_with_broken_tables(target, name):
    check(target, name, WITH_BROKEN_TABLES[name])
