# SPDX-License-Identifier: GPL-2.0-or-later
"""Each way that a run can go wrong ends it, says which it was, and leaves no QEMU."""

import os
import signal
import subprocess
import uuid

import pytest

from amdvi_lab import build
from amdvi_lab.errors import LostVm, TimedOut
from amdvi_lab.vm import Vm, VmConfig, lifecycle, process
from lab import LAB, error_line, eventually, lab, qemus_with


@pytest.fixture
def tag():
    """A word for the kernel's command line, by which to find this test's QEMU."""
    word = f"tag={uuid.uuid4().hex}"
    yield word
    assert qemus_with(word) == []


CRASH = ["--", "sh", "-c", "echo c >/proc/sysrq-trigger"]


@pytest.mark.parametrize(
    ("arguments", "status", "message", "console"),
    [
        (CRASH, 125, "the guest kernel panicked: sysrq triggered crash", "sysrq_handle_crash"),
        (["--append", "panic=0", *CRASH], 125, "the guest kernel panicked", "Call Trace"),
        (["--append", "rdinit=/none", "true"], 125, "found no init", "Kernel panic"),
        (["--", "poweroff", "-f"], 125, "powered off or reset before the command", "Power down"),
        (
            ["--timeout", "8", "--append", "rdinit=/bin/sh", "true"],
            124,
            "the guest was booting",
            "|",
        ),
        (
            ["--timeout", "1", "--qemu-arg=-S", "true"],
            124,
            "timed out after 1 s",
            "console is empty",
        ),
        (["--timeout", "10", "sleep", "600"], 124, "the command was still running", "|"),
    ],
)
def test_lost_guest(tag, arguments, status, message, console):
    result = lab("run", "--append", tag, *arguments)
    first, _, rest = result.stderr.decode().partition("\n")
    assert (result.returncode, result.stdout) == (status, b"")
    assert message in first
    assert console in rest


def test_guests_escapes_stay_text_in_an_error():
    panic = r"printf 'Kernel panic - not syncing: \033[31mred\302\233\n' >/dev/ttyS0; sleep 600"
    with pytest.raises(LostVm) as caught, Vm() as vm:
        vm.shell(panic)
    assert caught.value.message == r"the guest kernel panicked: \x1b[31mred\x9b"
    assert str(caught.value).replace("\n", "").isprintable()


@pytest.mark.parametrize(("cpus", "seconds"), [(None, 1), (3, 2)])
def test_hang_at_boot_ends_without_a_timeout(tag, monkeypatch, cpus, seconds):
    monkeypatch.setattr(lifecycle, "BOOT_SECONDS", 1)
    with (
        pytest.raises(TimedOut, match=f"the guest hangs: no sign of it after {seconds} s"),
        Vm(VmConfig(cpus=cpus, append=tag, qemu_args=["-S"])),
    ):
        pass


@pytest.fixture
def running(tag):
    argv = [
        LAB,
        "run",
        "--append",
        tag,
        "--",
        "sh",
        "-c",
        # A kernel thread writes the console, so give it time.
        "echo '<0>last words' >/dev/kmsg; sleep 1; echo up; sleep 600",
    ]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(argv, text=True, **pipes) as process:
        assert process.stdout.readline() == "up\n"
        yield process
        process.kill()


@pytest.mark.parametrize(
    ("number", "name"), [(signal.SIGINT, "Ctrl-C"), (signal.SIGTERM, "SIGTERM")]
)
def test_interruption(running, number, name):
    running.send_signal(number)
    said = running.stderr.read()
    assert running.wait() == 128 + number
    assert said.startswith(f"amdvi-lab: interrupted by {name}\n")
    assert "last words" in said


def test_qemu_goes_when_the_harness_is_killed(running, tag):
    assert qemus_with(tag)
    running.kill()
    eventually(lambda: not qemus_with(tag))


def test_qemu_is_killed(running, tag):
    subprocess.run(["kill", "-9", *map(str, qemus_with(tag))], check=True)
    assert "QEMU ended with signal 9" in running.stderr.readline()
    assert running.wait() == 125


@pytest.mark.parametrize("has_answered", [False, True])
def test_qemu_that_is_stuck_does_not_hang_its_monitor(tag, monkeypatch, has_answered):
    monkeypatch.setattr(process, "QMP_SECONDS", 2)
    monkeypatch.setattr(process, "EXIT_SECONDS", 0.1)
    with Vm(VmConfig(append=tag, cold=True)) as vm:
        if has_answered:
            vm.qmp("query-status")
        os.kill(vm.qemu_pid, signal.SIGSTOP)
        with pytest.raises(LostVm, match="QEMU did not answer query-status"):
            vm.qmp("query-status")


def test_timeout_works_while_nobody_reads_the_output(tag):
    argv = [LAB, "run", "--append", tag, "--timeout", "8", "yes"]
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        assert process.wait(60) == 124


@pytest.mark.parametrize("content", [b"", b"#!/bin/sh\n" * 999, "an ELF program"])
def test_file_that_is_no_kernel(tmp_path, content):
    file = tmp_path / "kernel"
    file.write_bytes(
        content if isinstance(content, bytes) else build.artifact("accel").read_bytes()
    )
    assert "is not a kernel" in error_line(lab("run", "--kernel", file, "true"), 125)


def test_trace_that_outgrows_the_disk(tmp_path):
    """A pipe whose reader leaves stands in for a full disk."""
    subprocess.run(["mkfifo", tmp_path / "trace"], check=True)
    with subprocess.Popen(["head", "-c", "100", tmp_path / "trace"], stdout=subprocess.DEVNULL):
        result = lab("run", "--trace", tmp_path / "trace", "true")
    assert "cannot write the trace" in error_line(result, 125)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "required: COMMAND"),
        ("run --frobnicate", "unrecognized arguments: --frobnicate"),
        ("run --iommu arm", "invalid choice: 'arm'"),
        ("run --cpus 0", "--cpus must be from 1 to 64"),
        ("run --gdb-port 65536", "--gdb-port takes a port from 1 to 65535"),
        ("run --cpus many", "invalid int value"),
        ("run --memory lots", "--memory takes a size"),
        ("run --memory 1K", "at least 128M"),
        ("run --timeout nan", "not a positive number"),
        ("run --share /nonesuch", "/nonesuch is not a folder"),
        ("run --kernel /nonesuch", "No such file"),
        ("run --trace /nonesuch/trace", "cannot write /nonesuch/trace"),
        ("run --check --iommu intel", "--check needs --iommu shared"),
        ("run --check --trace /dev/null", "must be a file"),
        ("run --check-grace 2", "--check-grace needs --check"),
        ("run --check --check-grace=-1", "not a positive number of seconds"),
        ("run --check --trace-kind fault", "need --trace"),
        ("run --inject lose:3", "cannot inject 'lose:3': it must be drop:N"),
        ("run --trace trace --iommu stock", "--trace needs --iommu shared"),
        ("run --vfio-user /etc/passwd", "is not a socket"),
        ("run --vfio-user-shadow", "needs --vfio-user or"),
        ("run --vfio-user-accel --vfio-user-shadow --iommu stock", "needs --iommu shared"),
        ("run --load r8169", "has no module 'r8169'"),
        ("run --icount --accel kvm", "--icount needs --accel tcg"),
        ("run --set npcache", "PROPERTY=VALUE"),
        ("run --set nonesuch=1", "nonesuch' not found"),
        ("run --set npcache=on,profile=full", "'npcache' expects 'on' or 'off'"),
        ("run --set iotlb-entries=lots", "'iotlb-entries' expects"),
        ("run --profile milan", "profile must be cezanne, full or a file, not 'milan'"),
        ("run --qemu-arg=-frobnicate", "-frobnicate: invalid option"),
        ("build everything", "cannot build 'everything'"),
        ("path nowhere", "invalid choice"),
    ],
)
def test_wrong_usage(arguments, message, tmp_path):
    assert message in error_line(lab(*arguments.split(), cwd=tmp_path), 2)
