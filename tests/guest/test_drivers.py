# SPDX-License-Identifier: GPL-2.0-or-later
"""The user-space NVMe driver, its server, and the pipeline to the accelerator."""

import zlib
from contextlib import contextmanager

import numpy
import pytest

from amdvi_lab.hardware import experiments
from amdvi_lab.trace import Stage, Step
from selftests import ON_HOST_TABLES, REFUSED_DMA, assert_no_morsel_is_left, cases, run_case

MIB = 1 << 20
DRIVE, SECOND_DRIVE, SOCKET = "0000:00:03.0", "0000:00:09.0", "/tmp/nvme"
# As guest-image/tests/selftests/pattern.h has it
PATTERN = (numpy.arange(1, 16 * MIB, 8, dtype="<u8") * numpy.uint64(0x9E3779B97F4A7C15)).tobytes()
# Between them, these have each option of the server that changes how a buffer is mapped.
SERVERS = {"morsel": "", "shm": "--shm", "registered": "--hugetlb --iommufd --keep-mapped"}
VARIANTS = pytest.mark.parametrize("variant", SERVERS.values(), ids=SERVERS)
HUGETLB = "/sys/kernel/mm/hugepages/hugepages-2048kB"


def write_pattern(vm):
    """Through Linux's driver, which a selftest may have left without the drive."""
    vm.shell(
        f"""
        cd /sys/bus/pci/devices/{DRIVE}
        [ -e nvme ] || {{ echo >driver_override; echo {DRIVE} >driver/unbind; }}
        [ -e nvme ] || echo {DRIVE} >/sys/bus/pci/drivers/nvme/bind
        until [ -e /dev/nvme0n1 ]; do sleep 0.05; done
        """
    )
    if vm.run("test", "-e", "/tmp/has-pattern", check=False).status:
        vm.run("dd", "of=/dev/nvme0n1", "bs=1M", "conv=fsync", stdin=PATTERN)
        vm.run("touch", "/tmp/has-pattern")
    return vm


@pytest.fixture
def filled(vm):
    return write_pattern(vm)


@contextmanager
def serving(vm, options, drive=DRIVE):
    start = f"nvme-server --take {options} {drive} {SOCKET} 2>/tmp/errors"
    record = "echo $! >/tmp/pid; exec >&-; wait $!; echo $? >/tmp/status"
    if "--hugetlb" in options:
        vm.shell(f"echo 80 >{HUGETLB}/nr_hugepages")
    vm.shell(f"rm -f /tmp/status; (({start} & {record}) 2>&- &) | grep ready || ! cat /tmp/errors")
    yield
    ended = vm.shell(
        "kill $(cat /tmp/pid); until [ -s /tmp/status ]; do sleep 0.05; done;"
        "cat /tmp/errors /tmp/status; ls /dev/shm"
    )
    assert ended == "0\n"
    assert_no_morsel_is_left(vm)
    # Pages that are still in use cannot be given back.
    assert vm.shell(f"echo 0 >{HUGETLB}/nr_hugepages; cat {HUGETLB}/nr_hugepages") == "0\n"
    vm.shell(f"[ ! -e {SOCKET} ]; [ -e /sys/bus/pci/drivers/nvme/{drive} ]")


@pytest.mark.parametrize("options", ["", "--iommufd --guest-tables"])
@pytest.mark.parametrize(
    "case",
    [pytest.param(case, marks=[REFUSED_DMA] * ("refuses" in case)) for case in cases("nvme.c")],
)
def test_driver(filled, case, options):
    run_case(filled, case, options)


@VARIANTS
@pytest.mark.parametrize("case", cases("server.c"))
def test_server(filled, case, variant):
    with serving(filled, variant):
        filled.run("morsel-selftest", case)


@VARIANTS
def test_client_prints_the_data_or_its_sum(filled, variant):
    part = PATTERN[512 : 512 + 3 * MIB]
    with serving(filled, variant):
        assert filled.run("nvme-client", SOCKET, "512", "3M").stdout == part
        total = filled.run("nvme-client", "--sum", SOCKET, "512", "3M").text
        assert int(total, 16) == numpy.frombuffer(part, "<u8").sum()


def test_server_without_hugetlb_pages_tells_its_client(filled):
    with serving(filled, "--hugetlb"):
        filled.shell(f"echo 0 >{HUGETLB}/nr_hugepages")
        result = filled.run("nvme-client", SOCKET, "0", "512", check=False)
        assert (result.status, b"a file of hugetlb pages" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("command", "status", "complaint"),
    [
        (f"nvme-server {DRIVE} {SOCKET}", 1, "the nvme driver has"),
        (f"nvme-server --take 0000:00:06.0 {SOCKET}", 1, "is not an NVMe drive"),
        (f"nvme-server --take {DRIVE} /tmp", 1, "cannot listen at /tmp"),
        (f"nvme-server --max-bytes 1X {DRIVE} {SOCKET}", 2, "--max-bytes must be a number"),
        ("nvme-server", 2, "usage:"),
        (f"nvme-client {SOCKET} 0 512", 1, "cannot connect to"),
        (f"nvme-client {SOCKET} -1 512", 2, "the offset must be a number"),
        (f"morsel-pipeline --take {DRIVE} 0 512", 1, "--vfio-user-accel"),
        ("igb-forward", 1, "found 0 PCI devices 8086:10c9"),
        ("igb-forward --pool 1g", 2, "usage:"),
    ],
)
def test_bad_use_is_explained_and_leaves_the_drive_alone(filled, command, status, complaint):
    result = filled.run(*command.split(), check=False)
    assert (result.status, complaint in result.stderr.decode()) == (status, True), result.stderr
    filled.shell(f"[ ! -e {SOCKET} ]; [ -e /dev/nvme0n1 ]")


def second_drive(blockdev):
    device = "nvme,addr=09.0,serial=second,drive=second"
    return {"qemu_args": ["-blockdev", f"node-name=second,{blockdev}", "-device", device]}


def test_error_of_the_medium_reaches_the_client(boot):
    inner = "image.driver=raw,image.file.driver=null-co,image.file.read-zeroes=on"
    rule = "inject-error.0.event=none,inject-error.0.iotype=read,inject-error.0.sector=4096"
    vm = boot(**second_drive(f"driver=blkdebug,{inner},{rule}"))
    with serving(vm, "", SECOND_DRIVE):
        result = vm.run("nvme-client", SOCKET, "0", "4M", check=False)
        assert (result.stdout, b"status 0x281" in result.stderr) == (b"", True), result.stderr
        assert vm.run("nvme-client", SOCKET, "0", "1M").stdout == bytes(MIB)


@pytest.mark.kernel_warning("I/O error", "unable to read partition")
def test_time_out_stops_the_dma_before_the_buffer_is_unmapped(boot):
    """Or the checker would find the drive holding it."""
    vm = boot(**second_drive("driver=null-co,read-zeroes=on,latency-ns=1500000000"))
    with serving(vm, "--timeout 500", SECOND_DRIVE):
        result = vm.run("nvme-client", SOCKET, "0", "1M", check=False)
        assert (result.stdout, b"does not answer" in result.stderr) == (b"", True), result.stderr


def test_pipeline_hands_every_byte_from_one_device_to_the_other(boot):
    vm = write_pattern(boot(vfio_user_accel=True, trace_translations=True, **ON_HOST_TABLES))
    part = PATTERN[1024 : 1024 + 3 * MIB + 512]
    where = DRIVE, "1024", str(len(part))
    assert vm.run("morsel-pipeline", "--take", "--copy", *where).stdout == part
    assert int(vm.run("morsel-pipeline", "--take", *where).text, 16) == zlib.crc32(part)

    # In host tables, bit 1 marks a mount entry; bits 61 and 62 let the device read and write.
    steps = [step for step in vm.trace() if isinstance(step, Step) and step.stage == Stage.HOST]
    mounts = [step for step in steps if step.level == 3]
    rights = {(step.device, step.entry >> 61) for step in mounts if step.entry & 0b10}
    assert rights == {(0x18, 0b10), (0x40, 0b01)}

    refused = vm.run("morsel-pipeline", "--take", DRIVE, "1", "512", check=False)
    assert b"not in whole blocks" in refused.stderr
    assert_no_morsel_is_left(vm)
    vm.shell(f"[ -e /sys/bus/pci/drivers/nvme/{DRIVE} ]")


@pytest.mark.vm(append="amd_iommu=pgtbl_v2")
def test_programs_cope_if_every_domain_has_guest_tables(target):
    script = f"""
    (nvme-server {target.device} socket & echo $! >pid) | grep ready >/dev/null
    nvme-client socket 0 1M | wc -c
    kill $(cat pid); while [ -e /proc/$(cat pid)/exe ]; do sleep 0.05; done
    """
    assert target.shell(script) == f"{1 << 20}\n"
    assert "needs host tables" in experiments.run_one(target, "write")[experiments.NOT_RUN]
    assert experiments.run_one(target, "guest-write") == {"dma": "passed"}
