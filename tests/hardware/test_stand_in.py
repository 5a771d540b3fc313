# SPDX-License-Identifier: GPL-2.0-or-later
"""The hardware kit from end to end, over real SSH, against a stand-in."""

import json
import os
import subprocess
import sys
import tarfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from amdvi_lab import host
from amdvi_lab.build import package
from amdvi_lab.build.job import Job
from amdvi_lab.hardware import results
from amdvi_lab.paths import CHECKOUT, locked
from amdvi_lab.vm.drive import DRIVE
from lab import LAB, lab
from stand_in import IS_AS_IT_WAS, assert_all_agree, stand_in

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    host.ensure("test-long")
    folder = tmp_path_factory.mktemp("packages")
    result = lab("build", "kernel", "--deb", "--config", "lab", "-o", folder, timeout=3600)
    assert result.returncode == 0, result.stderr.decode()
    return [Path(line) for line in result.stdout.decode().splitlines()]


@pytest.fixture
def start(built, tmp_path):
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(stand_in(tmp_path, kernel=built[1], **options))


def test_package_installs_and_the_tools_are_static(built, tmp_path):
    tools, deb = built
    for folder in ("info", "updates"):
        (tmp_path / "var/lib/dpkg" / folder).mkdir(parents=True)
    # Its scripts, which would run this host's hooks, are only parsed.
    subprocess.run(["dpkg-deb", "--raw-extract", deb, tmp_path / "raw"], check=True)
    for name in package.PRELUDES:
        subprocess.run(["sh", "-n", tmp_path / "raw/DEBIAN" / name], check=True)
        (tmp_path / "raw/DEBIAN" / name).unlink()
    subprocess.run(
        ["dpkg-deb", "-Znone", "--build", tmp_path / "raw", tmp_path / "plain.deb"], check=True
    )
    dpkg = ["dpkg", f"--root={tmp_path}", f"--log={tmp_path}/log", "--force-not-root,bad-path"]
    subprocess.run([*dpkg, "--install", tmp_path / "plain.deb"], check=True)
    assert len([*tmp_path.glob("boot/vmlinuz-*"), *tmp_path.glob("usr/**/morsel-test.ko")]) == 2

    with tarfile.open(tools) as bundle:
        assert b"/ld-" not in bundle.extractfile("amdvi-lab-tools/device-guard").read(4096)


@pytest.mark.parametrize("start_from", ["ryzen", "own"])
def test_config_for_a_machine_has_morsels_and_no_planted_bug(tmp_path, start_from):
    """It is only configured here: building it takes too long."""
    own = tmp_path / "config"
    lab_config = (package.kernel.RECIPE.ensure() / "config").read_text()
    own.write_text(f"{lab_config}CONFIG_EXT4_FS=y\n")
    variant = package.variant_for(str(own) if start_from == "own" else start_from)
    with locked(variant.name) as lock:
        variant.configure(Job("deb", lock))
        config = (variant.build_folder() / ".config").read_text().splitlines()
    assert {"CONFIG_MORSEL=y", "CONFIG_EXT4_FS=y", "CONFIG_BLK_DEV_NVME=y"} <= set(config)
    assert "CONFIG_AMD_IOMMU_PLANTED_BUGS=y" not in config


def test_on_our_model_everything_agrees(start, tmp_path):
    machine = start(properties=["iotlb-entries=48", "hasup=on"])
    files = "-o", tmp_path / "results", "--save-profile", tmp_path / "profile"
    result = machine.lend_to("validate", "--broken-tables", *files)
    assert_all_agree(result)
    assert lab("validate", "--compare", tmp_path / "results").stdout == result.stdout

    command_line = lab("run", "--dry-run", "--profile", tmp_path / "profile").stdout.decode()
    assert ("hasup=on" in command_line, "iotlb-entries=48" in command_line) == (True, True)
    assert machine.vm.qmp("query-blockstats")[0]["stats"]["wr_bytes"] == 0


def test_on_the_stock_model_the_known_differences_are_reported(start, tmp_path):
    result = start(iommu="stock").lend_to("validate", "--broken-tables", "-o", tmp_path / "results")
    sides = results.load(tmp_path / "results")
    theirs, ours = sides["target"].outcomes, sides["model"].outcomes
    assert result.returncode == 1
    assert results.agreement(theirs["write"], ours["write"]) == results.AGREES
    for name in ("write-to-read-only", "reserved-bit-52"):
        assert (theirs[name]["dma"], ours[name]["dma"]) == ("passed", "blocked")
        assert f"DIFFERS  {name}\n" in result.stdout.decode()
    assert results.agreement(theirs["write-to-absent"], ours["write-to-absent"]) == results.DIFFERS
    assert results.agreement(theirs["guest-write"], ours["guest-write"]) == "not run"


def test_mounted_drive_is_refused(start, tmp_path):
    machine = start()
    machine.vm.shell(
        "modprobe ext2; mke2fs /dev/nvme0n1 8192; mkdir /mnt; mount -t ext2 /dev/nvme0n1 /mnt"
    )
    result = machine.lend_to("validate", "-o", tmp_path / "results")
    assert (result.returncode, b"was not touched: /dev/nvme0n1 is mounted" in result.stderr) == (
        125,
        True,
    )
    machine.vm.shell("echo still works >/mnt/file; umount /mnt")


@pytest.mark.parametrize("how", ["dropped", "killed"])
def test_drive_is_given_back_if_the_connection_or_the_harness_goes(start, tmp_path, how):
    machine = start()
    argv = [LAB, "validate", "--broken-tables", "--target", machine.url, "--device", DRIVE]
    environment = os.environ | machine.environment
    with (
        machine.reachable(),
        subprocess.Popen(argv, cwd=tmp_path, env=environment, stderr=subprocess.PIPE) as harness,
    ):
        next(line for line in harness.stderr if b"write-after-unmap" in line)
        machine.drop_connection() if how == "dropped" else harness.kill()
        last_words = harness.stderr.read()
    if how == "dropped":
        assert (harness.returncode, b"was lost" in last_words) == (125, True), last_words
    machine.vm.shell(IS_AS_IT_WAS)


def test_benchmarks_run_there_in_nanoseconds(start):
    machine = start(memory="2G", properties=["iotlb-entries=32"])
    rows = json.loads(machine.lend_to("bench", "nvme", "--quick", "--json").stdout)
    # It has reserved no hugetlb pages, so two methods are left out.
    assert len(rows) == 18
    assert all(row["nanoseconds"] > 0 and "instructions" not in row for row in rows)
    (row,) = json.loads(machine.lend_to("bench", "iotlb", "--json").stdout)
    assert row["inferred_entries"] == 32
    assert b"Unmap: nanoseconds" in machine.lend_to("bench", "map", "--quick").stdout


def test_guest_tests_run_there_or_say_why_not(start):
    machine = start()
    files = [f"tests/guest/{name}" for name in ("test_portable.py", "test_nvme.py")]
    loan = f"--vm-target={machine.url}", f"--vm-device={DRIVE}"
    with machine.reachable():
        result = subprocess.run(
            [sys.executable, "-m", "pytest", "-q", "-rs", *loan, *files],
            cwd=CHECKOUT,
            env=os.environ | machine.environment,
            capture_output=True,
            text=True,
        )
    assert result.returncode == 0, result.stdout
    assert "needs a guest on the model" in result.stdout
    assert "needs the module morsel-test" in result.stdout
    machine.vm.shell(IS_AS_IT_WAS)


def test_avocado_job_runs_to_its_report(start, tmp_path):
    machine = start()
    job = [sys.executable, Path(__file__).with_name("job.py"), "--results", tmp_path / "job"]
    job += ["--target", machine.url, "--device", DRIVE, "-k", "write-to-read-only or server"]
    with machine.reachable():
        subprocess.run(job, env=os.environ | machine.environment, check=True)

    latest = tmp_path / "job/latest"
    summary = json.loads((latest / "results.json").read_text())
    assert (summary["total"], summary["pass"]) == (9, 9)
    assert all(test["whiteboard"].startswith("3 passed") for test in summary["tests"])
    assert "model-full-v2-lazy" in (latest / "results.html").read_text()
    assert any((latest / "sysinfo/pre").iterdir())
