# SPDX-License-Identifier: GPL-2.0-or-later
"""I/O in flight while the VM moves to another QEMU."""

import pytest

WORKER = """
dd if=/dev/urandom of=/tmp/data bs=1M count=4 2>/dev/null
(
    while [ ! -e /tmp/stop ]; do
        date +%s%N | dd of=/tmp/data conv=notrunc
        dd if=/tmp/data of=/dev/nvme0n1 bs=64K oflag=direct
        dd if=/dev/nvme0n1 of=/tmp/back bs=64K count=64 iflag=direct
        [ "$(md5sum </tmp/data)" = "$(md5sum </tmp/back)" ] && echo same || echo DIFFERENT
    done >/tmp/rounds
    touch /tmp/stopped
) >/dev/null 2>&1 &
"""


def wait_for_more_rounds(vm):
    goal = int(vm.shell("touch /tmp/rounds; wc -l </tmp/rounds")) + 2
    vm.shell(f"until [ $(wc -l </tmp/rounds) -ge {goal} ]; do sleep 0.05; done", timeout=25)


@pytest.mark.parametrize("append", ["iommu.strict=1", "iommu.strict=0", "amd_iommu=pgtbl_v2"])
def test_nvme_goes_on(boot, append):
    vm = boot(append=append, memory="256M")
    vm.shell(WORKER)
    for _ in range(3):
        wait_for_more_rounds(vm)
        pid, requests = vm.qemu_pid, vm.counters()["requests"]
        vm.save_and_restore()
        assert vm.qemu_pid != pid
        assert vm.counters()["requests"] >= requests
    wait_for_more_rounds(vm)

    vm.shell("touch /tmp/stop; until [ -e /tmp/stopped ]; do sleep 0.05; done")
    assert set(vm.shell("cat /tmp/rounds").split()) == {"same"}
    assert vm.counters()["aborted"] == 0
