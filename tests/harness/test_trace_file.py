# SPDX-License-Identifier: GPL-2.0-or-later
"""Reading traces: the stored sample of each format version, and files that are not right."""

from pathlib import Path

import pytest

from lab import error_line, lab

SAMPLES = Path(__file__).parent / "samples"
WHOLE = (SAMPLES / "v1.trace").read_bytes()


@pytest.fixture
def show(tmp_path):
    def show(content):
        (tmp_path / "trace").write_bytes(content)
        return lab("trace", "show", tmp_path / "trace")

    return show


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("*.trace")), ids=lambda path: path.stem)
def test_sample_opens_whole(sample):
    result = lab("trace", "show", sample)
    assert (result.stdout, result.stderr) == (sample.with_suffix(".txt").read_bytes(), b"")


def test_cut_short_reads_to_the_last_whole_record(show):
    result = show(WHOLE[:-100])
    assert result.stdout.splitlines() == (SAMPLES / "v1.txt").read_bytes().splitlines()[:-1]
    assert (result.returncode, b"was cut short" in result.stderr) == (0, True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"amdvi_shared_command 1 2 3\n", "is not an amdvi-lab trace"),
        (WHOLE[:8] + b"\x63" + WHOLE[9:], "has trace format 99"),
        (WHOLE[:100], "damaged header"),
        (WHOLE[:12] + b"\xff" * 4 + WHOLE[16:], "damaged header"),
        (WHOLE.replace(b'"not present"', b'"=ot present"'), "damaged header"),
    ],
    ids=["empty", "foreign", "newer", "cut", "size", "formula"],
)
def test_unreadable(show, content, message):
    assert message in error_line(show(content), 125)


def test_damaged_record(show):
    result = show(WHOLE[:-128] + b"\xee" * 128)
    assert result.returncode == 125
    assert result.stderr.decode().endswith(f"damaged record at byte {len(WHOLE) - 128}\n")


@pytest.mark.parametrize(
    ("path", "message"), [("/nonesuch", "No such file"), ("/", "not a regular file")]
)
def test_no_file(path, message):
    assert message in error_line(lab("trace", "show", path), 125)
