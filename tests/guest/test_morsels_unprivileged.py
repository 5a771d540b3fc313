# SPDX-License-Identifier: GPL-2.0-or-later
"""The morsel suite for an ordinary user, and the `user` argument that runs it."""

from selftests import IN_PROCESSES, ON_HOST_TABLES, PAGING, REFUSED_DMA, cases, probes, run_case

# What an administrator does for a user: the drive's node, and the groups of edu and the probes
HAND_OVER_DEVICES = """
for device in 0000:00:04.0 0000:00:05.0 0000:00:08.0; do
    echo vfio-pci >/sys/bus/pci/devices/$device/driver_override
    echo $device >/sys/bus/pci/drivers_probe
done
chown user /dev/vfio/[0-9]* /dev/nvme0n1
"""

NEED_ROOT = {
    "core_dump_of_a_vast_morsel_has_only_its_pages",
    "creators_cgroup_pays_whoever_populates",
    "hugetlb_replaces_only_a_whole_mount_and_is_replaced",
    "mount_stays_out_of_a_table_that_hugetlb_shares",
    "ordinary_user_reaches_the_morsel_and_nothing_else",
    "page_table_walkers_see_a_hole",
    "pager_supplies_whoever_needs_a_page",
    "perf_can_ask_for_its_page_size",
    "userfaultfd_and_soft_dirty_work_beside_a_mount",
    "walk_without_a_vma_stops_at_the_mount",
}
EXCEED_THE_LOCK_LIMIT = {
    "fault_does_not_wait_until_evicted_pages_are_freed",
    "filling_all_of_memory_kills_nobody",
    "mount_needs_no_tables_and_no_faults_of_its_own",
    "only_the_first_mount_of_a_mirror_makes_tables",
    "racing_faults_agree_on_each_page",
    "smaps_and_meminfo_count_its_pages",
}
# Each takes seconds, and the time-out is the same for root.
WAIT_FOR_A_TIME_OUT = {
    "device_gives_up_on_a_silent_pager",
    "exit_gives_up_on_a_silent_pager",
    "worker_that_inherited_the_pager_does_not_wait_for_itself",
}
LEFT_OUT = NEED_ROOT | EXCEED_THE_LOCK_LIMIT | WAIT_FOR_A_TIME_OUT


def test_command_runs_as_the_user(vm):
    assert vm.run("id", user="user").text.split() == ["uid=1000(user)", "gid=1000(user)"]
    assert vm.run("cat", user=1000, stdin=b"in").stdout == b"in"
    assert vm.run("echo", "$HOME 'a'", user="user").text == "$HOME 'a'\n"
    assert vm.shell("echo $USER $HOME >/dev/stdout", user="user") == "user /tmp\n"
    assert vm.shell("grep CapEff /proc/self/status", user="user").split()[1] == "0" * 16
    assert vm.run("sh", "-c", "exit 3", user="user", check=False).status == 3


def test_unknown_user_runs_nothing(vm):
    result = vm.run("echo", "ran", user="nonesuch", check=False)
    assert (result.status, result.stdout) == (125, b"")
    assert b"there is no user 'nonesuch'" in result.stderr


@REFUSED_DMA
def test_suite(boot):
    suite = cases(*IN_PROCESSES, *PAGING, "dma.c", "demand.c", orders=[2])
    assert {case.split()[0] for case in suite} >= LEFT_OUT

    vm = boot(devices=probes(2), **ON_HOST_TABLES)
    vm.shell(HAND_OVER_DEVICES)
    for case in suite:
        if case.split()[0] not in LEFT_OUT:
            run_case(vm, case, user="user")
