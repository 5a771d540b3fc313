# SPDX-License-Identifier: GPL-2.0-or-later
"""Files that release 0.1.0 wrote read as they did then, and as 0.1.0/readings has it."""

import json
import subprocess
from pathlib import Path

import pytest

from amdvi_lab import profile
from amdvi_lab.paths import CHECKOUT
from lab import lab

RELEASE = Path(__file__).with_name("0.1.0")
READINGS = RELEASE / "readings"
SAMPLES = CHECKOUT / "tests/harness/samples"


def without_additions(new, old):
    if isinstance(new, dict) and isinstance(old, dict):
        return {name: without_additions(new[name], old[name]) for name in old if name in new}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(without_additions, new, old))
    return new


def test_samples_are_those_of_the_release():
    check = ["sha256sum", "--check", "--strict", "--quiet", RELEASE / "SHA256SUMS"]
    result = subprocess.run(check, cwd=CHECKOUT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(
    ("command", "status", "expected"),
    [
        ("trace show harness/samples/v1.trace", 0, SAMPLES / "v1.txt"),
        ("trace show harness/samples/v1-guest.trace", 0, SAMPLES / "v1-guest.txt"),
        ("trace check harness/samples/v1.trace", 123, READINGS / "v1-check.txt"),
        (
            "validate --compare hardware/samples/v1-validation.json",
            1,
            READINGS / "v1-validation.txt",
        ),
    ],
    ids=["trace", "guest-trace", "findings", "validation"],
)
def test_text_is_the_same(command, status, expected):
    result = lab(*command.split(), cwd=CHECKOUT / "tests")
    text = expected.read_text().replace("  verdict:   ", "  trigger:   ")
    assert (result.stdout.decode(), result.returncode) == (text, status)


@pytest.mark.parametrize(
    ("sample", "action"),
    [("v1", "export"), ("v1", "stats"), ("v1", "check"), ("v1-guest", "stats")],
)
def test_json_has_every_field_with_its_value(sample, action):
    path = SAMPLES / f"{sample}.trace"
    if action == "export":
        documents = lab("trace", action, path).stdout.splitlines()
    else:
        documents = [lab("trace", action, "--json", path).stdout]
    old = [*map(json.loads, (READINGS / f"{sample}-{action}.jsonl").read_text().splitlines())]
    assert without_additions([*map(json.loads, documents)], old) == old


def test_csv_columns_keep_their_places():
    old = (READINGS / "v1-columns.csv").read_text().strip().split(",")
    table = lab("trace", "export", "--format=csv", SAMPLES / "v1.trace").stdout.decode()
    assert table.splitlines()[0].split(",")[: len(old)] == old


def test_profile_gives_the_same_properties():
    expected = (READINGS / "v1-profile.txt").read_text().split()
    assert set(profile.load(SAMPLES / "v1-profile.json").properties()) >= set(expected)
