# SPDX-License-Identifier: GPL-2.0-or-later
"""Reading traces: the stored sample of each format version, and files that are not right."""

import random
from pathlib import Path

import pytest

from amdvi_lab import report
from amdvi_lab.findings.text import format_all
from amdvi_lab.trace import Trace, TraceError, export
from amdvi_lab.trace import show as words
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
    assert (result.stdout, result.returncode) == (sample.with_suffix(".txt").read_bytes(), 0)
    assert b"warning" not in result.stderr


@pytest.mark.parametrize("action", ["show", "stats", "check", "export", "report", "replay"])
def test_cut_short_is_read_with_a_warning(tmp_path, action):
    (tmp_path / "trace").write_bytes(WHOLE[: len(WHOLE) // 2])
    result = lab("trace", action, tmp_path / "trace")
    status = 122 if action == "check" else 0
    assert (result.returncode, bool(result.stdout)) == (status, True)
    assert b"was cut short" in result.stderr


def test_any_cut_leaves_the_whole_records_before_it(tmp_path):
    everything = list(Trace(SAMPLES / "v1.trace"))
    counts = []
    for size in range(Trace(SAMPLES / "v1.trace").start, len(WHOLE), 32):
        (tmp_path / "trace").write_bytes(WHOLE[:size])
        trace = Trace(tmp_path / "trace")
        counts.append(len(records := list(trace)))
        assert (records, trace.is_complete) == (everything[: len(records)], False)
    assert sorted(set(counts)) == list(range(len(everything) + 1))


@pytest.mark.parametrize("sample", ["v1.trace", "v1-guest.trace"])
def test_corruption_gives_a_result_or_one_clear_error(tmp_path, sample):
    rng, whole = random.Random(1), (SAMPLES / sample).read_bytes()
    refused = 0
    for _ in range(150 if sample == "v1.trace" else 40):
        content = bytearray(whole)
        for _ in range(len(whole) // 2000):
            content[rng.randrange(len(whole))] = rng.randrange(256)
        (tmp_path / "trace").write_bytes(content)
        try:
            trace = Trace(tmp_path / "trace")
            report.render(trace)
            text = format_all(trace.findings())
            text += "".join(words.format_line(record, stacks=True) for record in trace)
            assert text.replace("\n", "").isprintable()
            with (tmp_path / "out").open("wb") as output:
                for write in export.WRITERS.values():
                    write(trace, output)
        except TraceError as error:
            refused += "\n" not in str(error)
    assert refused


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
    assert (result.returncode, result.stdout) == (125, (SAMPLES / "v1.txt").read_bytes())
    assert result.stderr.decode().endswith(f"damaged record at byte {len(WHOLE) - 128}\n")


@pytest.mark.parametrize(
    ("path", "message"), [("/nonesuch", "No such file"), ("/", "not a regular file")]
)
def test_no_file(path, message):
    assert message in error_line(lab("trace", "show", path), 125)
