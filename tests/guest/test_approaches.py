# SPDX-License-Identifier: GPL-2.0-or-later
"""One suite for the three approaches, through VFIO and iommufd."""

import pytest

from selftests import (
    APPROACH_SUITE,
    APPROACHES,
    GUEST_TABLES,
    ON_HOST_TABLES,
    REFUSED_DMA,
    Setup,
    cases,
    in_setups,
    probes,
    run_case,
)

OTHER_MACHINES = {
    "npcache-shared": Setup("--approach=1", {"properties": ["npcache=on"]} | ON_HOST_TABLES),
    "npcache-guest": Setup(GUEST_TABLES, {"properties": ["npcache=on"]}),
    "intel-caching": Setup("--approach=3", {"iommu": "intel", "properties": ["caching-mode=on"]}),
}

# Each test leaves a few kernel objects in gigabytes that were free.
ROOMY = "12G"

pytestmark = REFUSED_DMA


@pytest.mark.parametrize("case", cases(*APPROACH_SUITE))
@in_setups(APPROACHES)
def test_suite(vm, options, case):
    run_case(vm, case, options)


@pytest.mark.long
@in_setups(OTHER_MACHINES)
def test_suite_on_other_machines(vm, options):
    for case in cases(*APPROACH_SUITE, orders=[2]):
        run_case(vm, case, options)


@in_setups(OTHER_MACHINES)
def test_iommu_that_caches_absent_entries_hears_of_new_pages(vm, options):
    run_case(vm, "page_faulted_in_after_the_mount_is_reached_with_no_call 2", options)
    run_case(vm, "static_buffer_grows_as_the_process_touches_it", options)


@pytest.mark.vm(
    iommu="intel",
    append="intel_iommu=sm_on",
    properties=["scalable-mode=on", "fsts=on"],
    devices=probes(2),
)
def test_suite_on_intels_first_stage(vm):
    """QEMU's walks are incoherent, hence a mirror."""
    for case in cases(*APPROACH_SUITE, orders=[2]):
        run_case(vm, case, "--approach=3 --no-write-only")


@pytest.mark.vm(memory=ROOMY, devices=probes(2))
def test_gigabyte_pages_are_charged(vm):
    run_case(vm, "gigabyte_pages_are_charged_to_the_creator")


@in_setups(APPROACHES, memory=ROOMY)
def test_gigabyte_pages(vm, options):
    run_case(vm, "gigabyte_pages_are_shared_whole", options)


def test_order_4(boot, five_levels):
    vm = boot(profile="full", **ON_HOST_TABLES | five_levels)
    for name in ("shared", "guest", "amd-mirror"):
        run_case(vm, "order_4_is_shared", APPROACHES[name].options)
        run_case(vm, "order_4_is_shared", f"{APPROACHES[name].options} --iommufd")


@pytest.mark.parametrize("machine", [{"iommu": "intel"}, {"properties": ["gtsup=off"]}])
def test_guest_tables_need_guest_translation(boot, machine):
    vm = boot(append="", **machine)
    for interface in ([], ["--iommufd"]):
        result = vm.run(
            "morsel-selftest", "--guest-tables", *interface, "unmap_stops_dma", check=False
        )
        assert b"guest tables need AMD's guest translation" in result.stderr
