# SPDX-License-Identifier: GPL-2.0-or-later
"""An interrupted benchmark resumes after its finished parts."""

import json
import shutil
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from amdvi_lab.bench.place import Place
from amdvi_lab.bench.resume import folder_of_parts, key_for, remembered
from amdvi_lab.bench.rows import distinct
from amdvi_lab.paths import PACKAGE
from lab import LAB, lab


def test_outcome_is_kept_only_once_it_is_complete(tmp_path):
    with pytest.raises(ZeroDivisionError):
        remembered(tmp_path / "1.json", lambda: 1 / 0)
    assert [remembered(tmp_path / "1.json", work) for work in (lambda: 1, lambda: 2)] == [1, 1]


def test_saved_outcomes_are_dropped_when_anything_that_decides_them_changes(tmp_path, monkeypatch):
    package = shutil.copytree(PACKAGE, tmp_path / "copy", ignore=shutil.ignore_patterns("*.pyc"))
    keys = [key_for([Path("qemu")], package), key_for([Path("other-qemu")], package)]
    modules = [*package.glob("findings/*.py"), *package.glob("*/__init__.py")]
    for module in (*modules, package / "bench/mutants/trial.py", package / "findings/new.py"):
        with module.open("a") as file:
            file.write("# edited\n")
        keys.append(key_for([Path("qemu")], package))
    for version in ("1", "2"):
        library = SimpleNamespace(name="numpy", version=version)
        monkeypatch.setattr("importlib.metadata.distributions", [library].copy)
        keys.append(key_for([Path("qemu")], package))
    assert len(set(keys)) == len(keys) > 20


def test_saved_outcomes_survive_a_new_explanation_and_new_bytecode(tmp_path):
    package = shutil.copytree(PACKAGE, tmp_path / "copy")
    (package / "bench/mutants/survivors.toml").write_text("")
    (package / "__pycache__").mkdir(exist_ok=True)
    (package / "__pycache__/other.pyc").touch()
    assert key_for([], package) == key_for([])


def test_parts_serve_only_the_same_unfinished_run(tmp_path, monkeypatch):
    monkeypatch.setenv("AMDVI_LAB_CACHE", str(tmp_path))

    def measure(benchmark, condition, result, then=lambda: None):
        with folder_of_parts(benchmark, [condition]) as folder:
            first = Place(parts=folder).part("first", lambda: result)
            then()
        return first

    with pytest.raises(ZeroDivisionError):
        measure("map", "kernel", "old", then=lambda: 1 / 0)
    assert measure("map", "another kernel", "new") == measure("nvme", "kernel", "new") == "new"
    assert [measure("map", "kernel", "new") for _ in range(2)] == ["old", "new"]


def test_command_resumes_after_ctrl_c():
    arguments = "bench", "pool", "--quick", "--json"
    with subprocess.Popen([LAB, *arguments], stderr=subprocess.PIPE, text=True) as first:
        assert any("a pool on uring" in line for line in first.stderr)
        first.send_signal(signal.SIGINT)
        assert "kept 3 finished parts; the same command resumes" in first.stderr.read()
    assert first.returncode == 128 + signal.SIGINT

    second = lab(*arguments, timeout=600)
    assert distinct(json.loads(second.stdout), "store") == ["morsel", "vfio", "direct", "uring"]
    assert second.stderr.decode().splitlines() == [
        "amdvi-lab: resuming after 3 finished parts",
        "amdvi-lab: a pool on uring",
    ]
