# SPDX-License-Identifier: GPL-2.0-or-later
"""A vfio-user server that reaches memory by itself, and has only what the guest has mapped."""

from pathlib import Path

import pytest

from selftests import cases, run_case

pytestmark = pytest.mark.vm(vfio_user_accel=True, vfio_user_shadow=True, append="")

MIB = 1 << 20
WAIT_FOR_STOP = "until grep -q '^State:.T' /proc/$(pidof bench-traps)/status; do sleep 0.01; done"


def bytes_in_server(vm):
    """Of the guest's RAM"""
    lines = Path(f"/proc/{vm.accel_server.process.pid}/maps").read_text().splitlines()
    spans = [line.split()[0].split("-") for line in lines if "memfd:" in line]
    return sum(int(end, 16) - int(start, 16) for start, end in spans)


@pytest.mark.parametrize("options", ["", "--iommufd", "--guest-tables"])
@pytest.mark.parametrize("case", [*cases("shadow.c"), "accel_copies_and_checksums"])
def test_accel(vm, case, options):
    before = vm.counters()
    run_case(vm, case, options)
    after = vm.counters()
    assert after["requests"] == before["requests"], "its DMA should not pass the model"
    assert after["shadow-maps"] > before["shadow-maps"]
    assert bytes_in_server(vm) == 0


def steps(vm, method, size):
    """What the map and the unmap each added to the counters, and what the server then had."""
    vm.shell(f"bench-traps {method} {size} >&- 2>&- & sleep 0.1; {WAIT_FOR_STOP}")
    for _ in range(2):
        before = vm.counters()
        vm.shell(f"killall -CONT bench-traps; {WAIT_FOR_STOP}")
        gained = {name: count - before[name] for name, count in vm.counters().items()}
        print(method, size, {k: v for k, v in gained.items() if k.startswith(("reg", "shadow"))})
        yield gained | {"held": bytes_in_server(vm)}
    vm.shell("killall -CONT bench-traps; while pidof bench-traps; do sleep 0.01; done")


@pytest.mark.parametrize(("method", "size"), [("vfio", 4096), ("morsel", 2 * MIB)])
def test_a_page_or_a_whole_morsel_costs_two_traps_each_way(vm, method, size):
    mapping, unmapping = steps(vm, method, size)
    assert (mapping["held"], unmapping["held"]) == (size, 0)
    assert mapping["shadow-maps"] == unmapping["shadow-unmaps"] == size // 4096
    for step in (mapping, unmapping):
        # Linux reads the ring's head once in 512 commands.
        assert (step["register-writes"], step["register-reads"] <= 1) == (2, True)


def test_ordinary_pages_trap_for_each_contiguous_run(vm):
    mapping, unmapping = steps(vm, "vfio", 2 * MIB)
    assert (mapping["held"], unmapping["held"]) == (2 * MIB, 0)
    assert mapping["register-writes"] == mapping["commands"] >= 2


@pytest.mark.kernel_warning(".")
def test_server_keeps_a_page_whose_invalidation_is_lost(boot):
    vm = boot(vfio_user_accel=True, vfio_user_shadow=True, check=False, append="")
    script = steps(vm, "vfio", 4096)
    next(script)
    vm.inject("drop:1")
    assert next(script)["held"] == 4096


@pytest.mark.kernel_warning(".")
def test_checker_finds_the_lost_invalidation_of_a_page_that_it_never_saw_used(boot):
    vm = boot(vfio_user_accel=True, vfio_user_shadow=True, append="amd_iommu.markers=off")
    script = steps(vm, "vfio", 4096)
    next(script)
    vm.inject("drop:1")
    next(script)
    (finding,) = vm.take_findings()
    assert finding.title == "stale translation not invalidated"
    assert "drivers/vfio/vfio_iommu_type1.c" in [frame.file for frame in finding.edit.stack]


def test_under_the_direct_map_it_has_all_of_ram(boot):
    vm = boot(vfio_user_accel=True, vfio_user_shadow=True, append="iommu=pt")
    assert 1023 * MIB < bytes_in_server(vm) < 1025 * MIB
