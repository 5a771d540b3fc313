# SPDX-License-Identifier: GPL-2.0-or-later
"""The parts of `amdvi-lab validate` that need no machine."""

import json
import re
from pathlib import Path

import pytest

from amdvi_lab.errors import TimedOut
from amdvi_lab.hardware import experiments, results
from amdvi_lab.hardware.machines import connect
from amdvi_lab.paths import CHECKOUT
from lab import error_line, lab

# From the stand-in on QEMU's own amd-iommu
SAMPLE = Path(__file__).with_name("samples") / "v1-validation.json"


def test_results_of_format_1_open_whole(tmp_path):
    results.save(tmp_path / "again", results.load(SAMPLE))
    assert json.loads((tmp_path / "again").read_text()) == json.loads(SAMPLE.read_text())

    result = lab("validate", "--compare", SAMPLE)
    assert result.returncode == 1
    assert re.search(r"DIFFERS +write-to-read-only\n +target: passed\n", result.stdout.decode())


def test_two_machines_are_compared_with_each_other(tmp_path):
    assert lab("validate", "--compare", SAMPLE, SAMPLE).returncode == 0
    sides = results.load(SAMPLE)
    sides["target"].outcomes["read"] = {"failed": "the drive does not answer"}
    results.save(tmp_path / "other", {"target": sides["target"]})

    result = lab("validate", "--compare", SAMPLE, tmp_path / "other")
    assert (result.returncode, b"FAILED   read\n" in result.stdout) == (1, True)
    assert "only its target's side" in error_line(
        lab("validate", "--compare", tmp_path / "other"), 125
    )


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "not a saved validation"),
        ("[]", "not a saved validation"),
        ('{"kind": "validation", "format": 1}', "not a saved validation"),
        ('{"kind": "validation", "format": 2}', "has format 2"),
    ],
)
def test_file_that_is_no_validation_gets_one_line(tmp_path, content, complaint):
    (tmp_path / "file").write_text(content)
    assert complaint in error_line(lab("validate", "--compare", tmp_path / "file"), 125)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("validate", "either --target and --device, or --compare"),
        ("validate --target local", "go together"),
        ("validate --target host --device 01:00.0", "--target takes ssh://"),
        ("validate --target ssh://-oOption --device 01:00.0", "--target takes ssh://"),
        ("validate --target local --device nvme0n1", "--device takes a PCI address"),
        ("validate --target local --device 01:00.0 -o /no/where", "cannot write"),
        ("bench stats --target local --device 01:00.0", "--target works with"),
        ("build qemu --deb", "goes with `build kernel`"),
        ("build kernel --deb --config /etc/passwd", "nor an x86-64 kernel's config"),
    ],
)
def test_wrong_usage_is_refused_before_anything_is_touched(arguments, complaint):
    assert complaint in error_line(lab(*arguments.split()), 2)


def test_local_target_runs_commands_in_its_folder(tmp_path):
    with connect("local") as machine:
        machine.folder = str(tmp_path)
        machine.run("sh", "-c", "cat >'a b'", stdin=b"\0\xff")
        assert machine.get("a b") == (tmp_path / "a b").read_bytes() == b"\0\xff"
        assert machine.run("sh", "-c", "exit 3", check=False).status == 3
        with pytest.raises(TimedOut):
            machine.run("sleep", "10", timeout=0.1)


def test_each_unconfirmed_behaviour_has_an_experiment_or_a_reason(vm):
    text = (CHECKOUT / "docs/model.md").read_text()
    table = text.partition("unconfirmed reading\n")[2].partition("\n## ")[0]
    cells = [line.split("|")[3].strip() for line in table.splitlines() if line.startswith("| ")][1:]
    named = {name for cell in cells for name in re.findall(r"`([\w-]+)`", cell)}
    assert len(cells) > 10
    assert all(cell.startswith(("`", "None: ")) for cell in cells)
    assert named <= dict(experiments.names(vm)).keys()
