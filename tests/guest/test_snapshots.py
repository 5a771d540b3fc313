# SPDX-License-Identifier: GPL-2.0-or-later
"""Starting from a saved guest: when it happens, and that nothing of an earlier run shows."""

import os
import shutil
import struct
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import Mock

import pytest

from amdvi_lab import build
from amdvi_lab.findings.text import format_finding
from amdvi_lab.trace import Reset, Trace
from amdvi_lab.trace.counters import totals
from amdvi_lab.vm import Vm, VmConfig, snapshot
from amdvi_lab.vm.inputs import Inputs
from amdvi_lab.vm.process import QemuProcess
from bridged import BEHIND_A_BRIDGE, MOVE_INTERRUPTS
from selftests import REFUSED_DMA, run_case


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot, "folder", lambda: tmp_path / "snapshots")
    return tmp_path / "snapshots"


def was_restored(**options):
    with Vm(VmConfig(**options)) as vm:
        assert vm.shell("echo alive") == "alive\n"
    assert not vm.was_lost
    return vm.was_restored


@REFUSED_DMA
@pytest.mark.parametrize("iommu", ["shared", "intel"])
def test_every_default_device_does_dma_after_a_restore(boot, nvme_round_trip, iommu):
    assert not boot(iommu=iommu, check=False).was_restored
    vm = boot(iommu=iommu, check=False)
    assert vm.was_restored
    nvme_round_trip(vm, 2)
    run_case(vm, "edu_copies_within_a_morsel")
    vm.run("morsel-demo")


def test_each_restore_has_its_own_disk_share_clock_and_randomness(tmp_path):
    look = "head -c 4 /dev/nvme0n1 | xxd -p; ls /tmp; cat /share/name; echo >/tmp/litter"
    spoil = "echo used | dd of=/dev/nvme0n1 conv=fsync"
    randomness = set()
    for name in "abc":
        (tmp_path / name).mkdir()
        (tmp_path / name / "name").write_text(name)
        with Vm(VmConfig(share=tmp_path / name)) as vm:
            before = time.time()
            noise, seconds = vm.shell("head -c 16 /dev/urandom | xxd -p; date +%s").split()
            assert before - 3 < int(seconds) <= time.time()
            assert (vm.was_restored, vm.shell(look)) == (name != "a", f"00000000\n{name}")
            vm.shell(spoil)
            randomness.add(noise)
        time.sleep(4 if name == "a" else 0)
    assert len(randomness) == 3


def test_one_snapshot_serves_any_root(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "name").write_text(name)
        with Vm(VmConfig(root=tmp_path / name)) as vm:
            assert (vm.was_restored, vm.shell("cat /name")) == (name == "b", name)


def test_other_options_or_another_kernel_boot_afresh(tmp_path):
    kernel = shutil.copy(build.artifact("kernel"), tmp_path / "kernel")
    assert [was_restored(kernel=kernel) for _ in range(2)] == [False, True]
    assert not was_restored(kernel=kernel, append="iommu.strict=1")
    assert not was_restored(kernel=kernel, cold=True)
    with kernel.open("ab") as file:
        file.write(b"\0")
    assert not was_restored(kernel=kernel)


def flip_a_bit_of_ram(file):
    at = os.lseek(file.fileno(), 32 << 20, os.SEEK_DATA)
    os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, at)[0] ^ 1]), at)


def cut_in_half(file):
    file.truncate(file.seek(0, os.SEEK_END) // 2)


def cut_the_last_log_short(file):
    file.truncate(file.seek(0, os.SEEK_END) - 1)


def cut_within_the_header(file):
    file.truncate(10)


@contextmanager
def changing(path):
    """The file keeps its times, as when tar, rsync or a failing disk has had it."""
    before = path.stat()
    with path.open("r+b", buffering=0) as file:
        yield file
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_damaged_snapshot_is_replaced(folder, tmp_path):
    options = {"check": True, "trace": tmp_path / "trace"}
    was_restored(**options)
    for damage in (flip_a_bit_of_ram, cut_in_half, cut_the_last_log_short, cut_within_the_header):
        with changing(*folder.glob("*.state")) as file:
            damage(file)
        assert not was_restored(**options), damage.__name__
        assert len(resets_in(tmp_path / "trace")) == 1
    assert was_restored(**options)


def test_snapshot_that_qemu_cannot_load_is_replaced(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot, "_crc", lambda *_: 0)
    options = {"check": True, "trace": tmp_path / "trace"}
    was_restored(**options)
    with changing(*folder.glob("*.state")) as file:
        os.pwrite(file.fileno(), b"no migration stream", snapshot.STREAM_OFFSET)
    assert not was_restored(**options)
    assert len(resets_in(tmp_path / "trace")) == 1


def test_snapshot_is_read_whole_only_after_a_copy_or_a_new_boot(folder, tmp_path, monkeypatch):
    was_restored()
    monkeypatch.setattr(snapshot, "_crc", crc := Mock(wraps=snapshot._crc))
    assert (was_restored(), crc.call_count) == (True, 0)

    (path,) = folder.glob("*.state")
    subprocess.run(["cp", "--sparse=always", path, tmp_path / "copy"], check=True)
    (tmp_path / "copy").replace(path)
    assert (was_restored(), was_restored(), crc.call_count) == (True, True, 1)

    (tmp_path / "boot_id").write_text("another")
    monkeypatch.setattr(snapshot, "BOOT_ID", tmp_path / "boot_id")
    assert (was_restored(), crc.call_count) == (True, 2)


def write_qcow2(path, backing, features=0):
    """An empty image of 1 MiB: a header, the refcount table, its one block, and the L1 table."""
    cluster, name = 1 << 16, backing.encode()
    fields = 3, 512, len(name), 16, 1 << 20, 0, 1, 3 * cluster, cluster, 1, 0, 0
    header = b"QFI\xfb" + struct.pack(">IQIIQIIQQIIQQQQII", *fields, features, 0, 0, 4, 104)
    clusters = header.ljust(512, b"\0") + name, struct.pack(">Q", 2 * cluster), b"\0\1" * 4, b""
    path.write_bytes(b"".join(part.ljust(cluster, b"\0") for part in clusters))
    return path


def test_changed_backing_file_boots_afresh(tmp_path):
    (tmp_path / "below").mkdir()
    write_qcow2(tmp_path / "below/middle.qcow2", "base.raw")
    top = write_qcow2(tmp_path / "top.qcow2", "below/middle.qcow2")
    seen = []
    for content in ("old", None, "new"):
        if content:
            (tmp_path / "below/base.raw").write_text(content.ljust(1 << 20))
        with Vm(VmConfig(devices=[f"virtio-blk,file={top}"])) as vm:
            seen.append((vm.was_restored, vm.shell("head -c 3 /dev/vda")))
    assert seen == [(False, "old"), (True, "old"), (False, "new")]


@pytest.mark.parametrize(
    ("backing", "features"),
    [("nbd:unix:socket", 0), ("top.qcow2", 0), ("missing", 0), (os.devnull, 0), ("", 1 << 2)],
    ids=["protocol", "loop", "missing", "device", "external data"],
)
def test_image_whose_changes_cannot_be_seen_always_boots(tmp_path, backing, features):
    top = write_qcow2(tmp_path / "top.qcow2", backing, features)
    assert not snapshot.can_be_saved(Inputs(VmConfig(devices=[f"nvme,file={top}"])))


def test_interruption_while_saving_ends_the_run_and_leaves_no_file(folder, monkeypatch):
    qmp = QemuProcess.qmp

    def interrupt_the_migration(self, command, arguments=None):
        if command == "migrate":
            qmp(self, "migrate-set-parameters", {"max-bandwidth": 1 << 20})
        elif command == "query-migrate":
            raise KeyboardInterrupt
        return qmp(self, command, arguments)

    monkeypatch.setattr(QemuProcess, "qmp", interrupt_the_migration)
    with pytest.raises(KeyboardInterrupt):
        was_restored()
    assert [*folder.iterdir()] == []


def test_the_least_used_go_when_room_runs_out(folder, monkeypatch):
    was_restored(append="a")
    (first,) = folder.glob("*.state")
    (mine := folder / "mine.state").write_text("a user's")
    monkeypatch.setattr(snapshot, "KEPT_BYTES", first.stat().st_blocks * 512 * 2.5)
    assert [was_restored(append=name) for name in "bacab"] == [False, True, False, True, False]
    assert mine.exists()


def test_saved_ram_is_mapped_and_never_written(folder):
    was_restored()
    (path,) = folder.glob("*.state")
    with Vm(VmConfig()) as vm:
        vm.shell("head -c 20m /dev/urandom >/tmp/noise")
        mapped = Path(f"/proc/{vm.qemu_pid}/maps").read_text().splitlines()
        assert {line.split()[1] for line in mapped if str(path) in line} == {"rw-p"}
        vm.save_and_restore()
        assert vm.shell("stat -c %s /tmp/noise") == f"{20 << 20}\n"
    assert was_restored()


def resets_in(path):
    return [record for record in Trace(path) if isinstance(record, Reset)]


def test_trace_has_the_boot_and_no_seam(tmp_path):
    traces = []
    for name in ("booted", "restored"):
        with Vm(VmConfig(trace=tmp_path / name, trace_translations=True)) as vm:
            vm.run("morsel-demo")
            assert vm.was_restored == (name == "restored")
            counters = vm.counters()
        traces.append(list(Trace(tmp_path / name)))
        assert len(resets_in(tmp_path / name)) == 1
        assert totals(Trace(tmp_path / name))["aborted"] == counters["aborted"] > 0
    assert traces[0][:100] == traces[1][:100]


def findings_of(script, **options):
    """Whether it was restored, what QEMU announced, and each finding with its stacks."""
    said = []
    with Vm(VmConfig(check=True, **options), on_qemu_message=said.append) as vm:
        vm.run("sh", "-c", script, check=False)
        console = vm.console_text()
    found = vm.result.findings + vm.result.warnings
    causes = {(f.rule, f.title, format_finding(f).splitlines()[-1]) for f in found}
    rules = {line.rpartition(" ")[2] for line in said}
    return vm.was_restored, causes, rules, "AMD-Vi" in console


SWITCH = "/sys/module/amd_iommu/parameters/planted_bug"
STRICT = "iommu.strict=1 amd_iommu.markers=off loglevel=7"


def test_findings_are_those_of_a_cold_run():
    """Only a device that has sent an interrupt, as this one did in the boot, is owed this flush."""
    script = f"echo no-alias-flush >{SWITCH}; {MOVE_INTERRUPTS}"
    options = {"append": STRICT, "devices": BEHIND_A_BRIDGE}
    cold, restored = (findings_of(script, **options) for _ in range(2))
    assert (cold[0], restored[0]) == (False, True)
    assert "stale-use" in {found[0] for found in cold[1]}
    assert cold[1:] == restored[1:]
    assert restored[3]


@pytest.mark.parametrize(
    ("append", "check"),
    [(f"{STRICT} amd_iommu.planted_bug=no-wait", True), ("iommu.strict=maybe", False)],
    ids=["finding", "kernel-warning"],
)
def test_boot_that_had_trouble_is_not_saved(folder, append, check):
    assert not was_restored(append=append, check=check)
    assert [*folder.glob("*.state")] == []


def test_sanitizer_knows_what_the_boot_has_mapped():
    for _ in range(2):
        with Vm(VmConfig(check_dma=True)) as vm:
            vm.shell("echo 0000:00:03.0 >/sys/bus/pci/drivers/nvme/unbind")
            vm.shell("echo 0000:00:03.0 >/sys/bus/pci/drivers/nvme/bind")
            vm.shell("until [ -e /dev/nvme0n1 ]; do sleep 0.05; done")
        assert (vm.result.is_clean, vm.result.mappings > 10) == (True, True)
    assert vm.was_restored


def test_run_goes_on_if_no_snapshot_can_be_saved(folder):
    folder.touch()
    assert [was_restored(), was_restored()] == [False, False]


@pytest.mark.parametrize(
    "options",
    [
        {"cold": True},
        {"trace": Path(os.devnull)},
        {"inject": "drop:1"},
        {"icount": True},
        {"gdb_port": 1234},
        {"vfio_user": ["socket"]},
        {"vfio_user_accel": True},
        {"iommu": "stock"},
        {"properties": ["trace=file"]},
        {"qemu_args": ["-device", "edu"]},
    ],
    ids=lambda options: next(iter(options)),
)
def test_what_always_boots(options):
    assert (
        snapshot.can_be_saved(Inputs(VmConfig())),
        snapshot.can_be_saved(Inputs(VmConfig(**options))),
    ) == (
        True,
        False,
    )
