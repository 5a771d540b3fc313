# SPDX-License-Identifier: GPL-2.0-or-later
"""Nothing that happens to a trace changes a run's result, and no run destroys a file unasked."""

import os
import re
import shutil
import signal
import subprocess
import uuid
from contextlib import contextmanager

import pytest

from amdvi_lab.paths import CHECKOUT
from lab import LAB, error_line, lab, qemus_with

SAMPLE = CHECKOUT / "tests/harness/samples/v1.trace"
BUGGY = ["--check", "--append=amd_iommu.planted_bug=no-flush"]


@contextmanager
def waiting_run(*options):
    """A run whose guest is up. It goes on with the script that it is then sent."""
    argv = [LAB, "run", *options, "--", "sh", "-c", "echo up; sh"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(argv, text=True, **pipes) as process:
        try:
            assert process.stdout.readline() == "up\n"
            yield process
        finally:
            process.kill()


def test_findings_outlive_a_rival_run_and_a_rename(tmp_path):
    trace, moved = tmp_path / "trace", tmp_path / "moved"
    with waiting_run(*BUGGY, "--trace", trace) as first:
        second = lab("run", "--check", "--trace", trace, "true")
        assert error_line(second, 2).endswith(f"{trace} is in use by another run")
        trace.rename(moved)
        shutil.copy(SAMPLE, trace)
        _, said = first.communicate("morsel-demo")

    assert first.returncode == 123
    assert re.fullmatch(
        r"amdvi-lab: checker: \d+ finding.*; 1 fault; 1 DMA used a stale .*", said.splitlines()[-1]
    )
    assert trace.read_bytes() == SAMPLE.read_bytes()
    later = lab("trace", "check", moved)
    assert later.returncode == 123
    assert b"unmount_from_domain mm/morsel/iommu.c:" in later.stdout


def test_findings_outlive_a_trace_that_cannot_grow(tmp_path):
    """A limit on the size of QEMU's files stands in for a full disk."""
    trace, tag = tmp_path / "trace", f"tag={uuid.uuid4().hex}"
    with waiting_run(*BUGGY, "--append", tag, "--trace", trace, "--trace-translations") as run:
        (qemu,) = qemus_with(tag)
        subprocess.run(["prlimit", f"--pid={qemu}", f"--fsize={trace.stat().st_size}"], check=True)
        _, said = run.communicate("morsel-demo")

    assert run.returncode == 123
    assert "FINDING: stale translation used" in said
    assert f"cannot write the trace '{trace}'" in said


def test_run_whose_qemu_is_killed_is_never_called_clean():
    tag = f"tag={uuid.uuid4().hex}"
    with waiting_run("--check", "--append", tag) as run:
        os.kill(*qemus_with(tag), signal.SIGKILL)
        _, said = run.communicate()
    assert run.returncode == 125
    assert "checker: inconclusive; not checked: the rest of the run, since QEMU was lost\n" in said


def test_file_that_is_no_trace_is_not_replaced(tmp_path):
    (notes := tmp_path / "notes.txt").write_text("a week of work\n")
    assert "is not a trace" in error_line(lab("run", "--trace", notes, "true"), 2)
    assert notes.read_text() == "a week of work\n"


@pytest.mark.parametrize("mistake", ["--qemu-arg=-frobnicate", "--device=edu,colour=red"])
def test_run_that_does_not_start_leaves_the_folder_as_it_was(tmp_path, mistake):
    shutil.copy(SAMPLE, tmp_path / "old")
    for name in ("old", "new"):
        error_line(lab("run", "--check", "--trace", tmp_path / name, mistake, "true"), 2)
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {
        "old": SAMPLE.read_bytes()
    }


def test_run_that_hangs_at_the_start_keeps_the_old_trace(tmp_path):
    shutil.copy(SAMPLE, old := tmp_path / "old")
    result = lab("run", "--check", "--trace", old, "--timeout=2", "--qemu-arg=-S", "true")
    assert (result.returncode, old.read_bytes()) == (124, SAMPLE.read_bytes())
