# SPDX-License-Identifier: GPL-2.0-or-later
"""A device outside QEMU, whose DMA the model translates."""

import subprocess

import pytest

from amdvi_lab import build
from amdvi_lab.errors import LabError, LostVm
from amdvi_lab.trace import Trace, Translation
from selftests import cases, run_case

ACCEL = 0x40


@pytest.fixture
def own_server(tmp_path):
    argv = [build.artifact("accel"), tmp_path / "a, b"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as server:
        server.stdout.readline()
        server.socket = argv[1]
        yield server
        server.kill()


@pytest.mark.vm(vfio_user_accel=True)
@pytest.mark.kernel_warning("IO_PAGE_FAULT", "callbacks suppressed")
@pytest.mark.parametrize("case", cases("accel.c"))
def test_accel(vm, case):
    run_case(vm, case)


def test_every_page_of_its_dma_is_in_the_trace(boot, own_server, tmp_path):
    vm = boot(
        vfio_user=[own_server.socket],
        trace=tmp_path / "trace",
        properties=["trace-translations=on"],
    )
    run_case(vm, "accel_copies_and_checksums")
    trace = Trace(tmp_path / "trace")
    writes = [r for r in trace if isinstance(r, Translation) and r.device == ACCEL and r.write]
    assert [r.address for r in writes] == list(range(4 << 20, 6 << 20, 4096))
    assert not trace.header.npcache


def test_death_of_a_users_server_is_reported(boot, own_server):
    vm = boot(vfio_user=[own_server.socket])
    own_server.kill()
    with pytest.raises(LostVm, match="the vfio-user server died"):
        vm.run("sleep", "30")


def test_death_of_our_server_is_reported(boot):
    vm = boot(vfio_user_accel=True)
    vm.accel_server.process.kill()
    with pytest.raises(LostVm, match="the vfio-user server died"):
        vm.run("sleep", "30")


def test_device_that_needs_shadow_mappings_is_refused(boot, own_server):
    socket = f'{{"type": "unix", "path": "{own_server.socket}"}}'
    with pytest.raises(LabError, match=r"device 00:02\.0 needs shadow mappings"):
        boot(qemu_args=["-device", f'{{"driver": "vfio-user-pci", "socket": {socket}}}'])
