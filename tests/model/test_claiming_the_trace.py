# SPDX-License-Identifier: GPL-2.0-or-later
"""Claiming a trace file, and not destroying what it held."""

import fcntl
import os
import struct
import subprocess
import time

import pytest

from amdvi_lab.trace import Trace
from qtest import qemu_command

FIRST_BYTE = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, 0, 1, 0)


@pytest.fixture
def role():
    """The property that names the file. tests/checker runs the same tests on the verdict."""
    return "trace"


@pytest.fixture
def old(make_traced):
    """The path of a complete trace, which is longer than an idle machine's."""
    rig = make_traced()
    rig.qmp("amd-iommu-sync-trace", marker="old")
    return rig.end().path


def is_locked(path):
    with path.open("rb") as file:
        answer = fcntl.fcntl(file, fcntl.F_OFD_GETLK, FIRST_BYTE)
    return struct.unpack_from("h", answer)[0] != fcntl.F_UNLCK


def refusal(settings, *more):
    check = "check=on," if "verdict=" in settings else ""
    argv = qemu_command("-device", f"amd-iommu-shared,{check}{settings}", *more)
    result = subprocess.run(argv, capture_output=True, text=True, timeout=30)
    assert result.returncode == 1
    return result.stderr


def test_file_in_use_is_refused(launch, tmp_path, role):
    path = tmp_path / "file"
    rig = launch(check="on", verdict=path) if role == "verdict" else launch(trace=path)
    rig.qmp("amd-iommu-sync-trace")
    before = path.read_bytes()
    assert is_locked(path)
    assert f"the {role} '{path}' is in use by another run\n" in refusal(f"{role}={path}")
    assert path.read_bytes() == before
    rig.process.stop()
    assert not is_locked(path)


@pytest.mark.parametrize("content", [b"my notes, which took all day\n", b"AMD"])
@pytest.mark.parametrize("append", ["on", "off"])
def test_file_that_is_no_trace_is_refused(tmp_path, role, content, append):
    (path := tmp_path / "notes.txt").write_bytes(content)
    message = f"cannot write the {role} '{path}': it would replace a file that is no trace\n"
    assert message in refusal(f"{role}={path},trace-append={append}")
    assert path.read_bytes() == content


@pytest.mark.parametrize("mistake", ["-device edu,addr=99", "-incoming file:/dev/null"])
def test_qemu_that_fails_to_start_leaves_the_old_file(old, role, mistake):
    before = old.read_bytes()
    refusal(f"{role}={old}", *mistake.split())
    assert old.read_bytes() == before


@pytest.mark.parametrize("command", ["cont", "amd-iommu-sync-trace"])
def test_old_trace_lasts_until_the_machine_runs(launch, old, command):
    before = old.read_bytes()
    rig = launch("-S", trace=old)
    rig.qmp("query-status")
    time.sleep(0.1)  # Longer than records wait for their write
    assert old.read_bytes() == before
    rig.qmp(command)
    assert [type(record).__name__ for record in Trace(old)] == ["Reset"]


def test_descriptor_is_shared_with_its_lock(launch, old):
    with old.open("r+b") as file:
        fcntl.fcntl(file, fcntl.F_OFD_SETLK, FIRST_BYTE)
        fd = file.fileno()
        rig = launch("-add-fd", f"fd={fd},set=7", fds=[fd], trace="/dev/fdset/7")
        rig.qmp("amd-iommu-sync-trace", marker="new")
        file.seek(3)
        rig.process.stop()
        assert is_locked(old)
    assert Trace(old).is_complete
    assert [getattr(record, "text", None) for record in Trace(old)] == [None, "new"]


def test_device_is_neither_locked_nor_read(launch):
    for rig in [launch(trace="/dev/null"), launch(trace="/dev/null")]:
        assert rig.qmp("amd-iommu-sync-trace")["offset"] > 0
