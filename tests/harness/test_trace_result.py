# SPDX-License-Identifier: GPL-2.0-or-later
"""A trace is called clean only if all of a checked run was read, and none of it is a finding."""

import csv
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest

from amdvi_lab.findings.text import format_finding
from amdvi_lab.trace import Selection, Trace, layout
from amdvi_lab.trace.layout import SIZE, Kind
from amdvi_lab.trace_lock import hold
from lab import lab

SAMPLE = Path(__file__).parent / "samples/v1.trace"
WITH_FINDING = SAMPLE.read_bytes()
START = Trace(SAMPLE).start
ROWS = np.frombuffer(WITH_FINDING[START:], layout.RECORD)
(FINDING,) = START + SIZE * np.flatnonzero(ROWS["kind"] == Kind.FINDING)
(REPEAT,) = START + SIZE * np.flatnonzero(ROWS["kind"] == Kind.REPEAT)

END = layout.encode(Kind.END)
RESTORE = layout.encode(Kind.RESTORE)
SYMBOL = layout.encode(Kind.SYMBOL, b'[["writel", "io.h", 1]]', address=0x1000)
RUBBISH = b"\xee" * SIZE
UNFINISHED = WITH_FINDING[:FINDING]
CLEAN = UNFINISHED + END
UNCHECKED = CLEAN.replace(b'"check":true,', b'"check":false,').replace(
    b'"grace_ns":1000000000', b'"grace_ns":100000000'
)


def patched(content, offset, new):
    return content[:offset] + new + content[offset + len(new) :]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "trace"


def badge(result):
    return re.search(r'<span class="(\w*)">(.*?)</span></h1>', result.stdout.decode()).groups()


def assert_result(path, filters, status, words):
    """Checks the result in the text of `trace check`, in its JSON, and in the report."""
    text = lab("trace", "check", path, *filters)
    assert text.returncode == status
    assert words in (text.stdout + text.stderr).decode()
    assert (b"no findings" in text.stdout) == (status == 0)

    result = lab("trace", "check", "--json", path, *filters)
    document = json.loads(result.stdout)
    assert result.returncode == status
    assert document["verdict"] == {0: "clean", 123: "findings", 122: "none", 125: "none"}[status]

    page = lab("trace", "report", path, *filters)
    assert (page.returncode, words in page.stderr.decode()) == (0, status != 0)
    assert badge(page)[0] == {0: "good", 123: "bad", 122: "unknown", 125: "unknown"}[status]
    assert words in page.stdout.decode()
    assert (b"no findings" in page.stdout) == (status == 0)
    return document


CASES = {
    "clean": (CLEAN, 0, "no findings"),
    "restored": (CLEAN + RESTORE + END + SYMBOL + END, 0, "no findings"),
    "cut": (UNFINISHED, 122, "cut short"),
    "cut-after-the-finding": (WITH_FINDING[:REPEAT], 123, "cut short"),
    "cut-after-a-restore": (CLEAN + RESTORE, 122, "cut short"),
    "damaged": (patched(WITH_FINDING, START + SIZE, RUBBISH), 122, f"byte {START + SIZE} on"),
    "damaged-after-the-finding": (patched(WITH_FINDING, REPEAT, RUBBISH), 123, f"byte {REPEAT} on"),
    "unchecked": (UNCHECKED, 125, "without --check"),
}


@pytest.mark.parametrize(("content", "status", "words"), CASES.values(), ids=CASES)
def test_result(path, content, status, words):
    path.write_bytes(content)
    document = assert_result(path, [], status, words)
    assert len(document["findings"]) == (status == 123)
    assert len(document["not_looked_at"]) == (status != 0)


def test_stored_trace_of_a_crashed_run_has_its_panic_and_what_was_left():
    document = assert_result(SAMPLE.with_name("v3.trace"), [], 123, "crashed or reset")
    (finding,) = document["findings"]
    assert finding["summary"] == "kernel-warning in sysrq_handle_crash"


def test_filter_cannot_hide_that_there_are_findings():
    document = assert_result(SAMPLE, ["--domain=7"], 123, "the filter hides 1 finding")
    assert (document["findings"], document["hidden"], document["complete"]) == ([], 2, True)


def test_filter_leaves_a_clean_trace_clean(path):
    path.write_bytes(CLEAN)
    result = lab("trace", "check", path, "--kind=fault")
    assert (result.returncode, result.stdout) == (0, b"no findings\n")


def test_last_runs_trace_says_nothing_of_the_run_that_holds_it(path):
    with path.open("wb", buffering=0) as file:
        file.write(CLEAN)
        assert hold(file.fileno())
        assert_result(path, [], 122, "still being written")


@pytest.mark.parametrize("zeros", [0, 100])
def test_no_cut_of_a_trace_with_findings_is_clean(path, zeros):
    content = WITH_FINDING + SYMBOL + END
    statuses = []
    for size in range(START, len(content) + 1, SIZE // 2):
        path.write_bytes(content[:size] + bytes(zeros))
        statuses.append(Trace(path).verdict().status)
    assert (set(statuses), statuses[0], statuses[-1]) == ({123, 122}, 122, 123)


def test_cut_within_the_symbols_is_inconclusive(path):
    for size in range(1, len(SYMBOL + END), 9):
        path.write_bytes(CLEAN + (SYMBOL + END)[:size])
        assert Trace(path).verdict().status == 122


def test_finding_that_is_damaged_is_not_lost(path):
    alone = WITH_FINDING[:REPEAT] + END
    for kind in Kind:
        path.write_bytes(patched(alone, FINDING, bytes([kind])))
        # As a record of another kind that has a payload, it is still well-formed.
        if kind not in (Kind.STACK, Kind.SYMBOL, Kind.MARKER):
            assert Trace(path).verdict().status != 0, kind

    path.write_bytes(alone.replace(b'{"rule"', b'?"rule"'))
    result = lab("trace", "check", path)
    assert (result.returncode, b"description is damaged" in result.stdout) == (123, True)


def test_repeat_shows_where_it_is_when_its_finding_is_left_out():
    trace = Trace(SAMPLE)
    for part in trace.part(REPEAT, None), trace.select(Selection(ranges=[range(0x3000, 0x3001)])):
        (finding,) = part.findings()
        assert "repeats:   1 in all, in 0x3000-0x3fff" in format_finding(finding)
        assert part.verdict().hidden == 1


def test_stats_do_not_pass_a_part_off_as_the_whole(path):
    assert re.search(
        rb"hidden by the filter +2\n", lab("trace", "stats", SAMPLE, "--domain=7").stdout
    )
    figures = json.loads(lab("trace", "stats", "--json", SAMPLE, "--domain=7").stdout)
    assert (figures["checked"]["findings"], figures["hidden_findings"]) == (0, 2)
    path.write_bytes(UNFINISHED)
    assert b"may have had more findings" in lab("trace", "stats", path).stdout


@pytest.mark.parametrize("zeros", [1, 63, 64, 65, 4096, 300_001])
def test_zeros_after_the_last_record_change_nothing(path, zeros):
    for content, status in (CLEAN, 0), (WITH_FINDING, 123), (UNFINISHED, 122):
        path.write_bytes(content)
        expected = list(Trace(path)), Trace(path).is_complete
        path.write_bytes(content + bytes(zeros))
        assert (list(Trace(path)), Trace(path).is_complete) == expected
        assert Trace(path).verdict().status == status


def test_zeros_between_records_are_damage(path):
    path.write_bytes(UNFINISHED + bytes(SIZE) + END)
    assert "damaged record" in Trace(path).verdict().unchecked[0]


def test_rule_that_the_reader_has_never_heard_of(path):
    values = {
        "rule": "tail-overrun",
        "title": "the ring's tail passed its head",
        "verdict": "at-once",
        "why": "the ring was full",
        "register_written": 0xFFFF_FFFF_FFFF_F008,
        "waited_ns": 1500,
        "store": {"time_ns": 2000, "cpu": 1},
        "advice": "(see \x1b[2J<b>)",
        "slots": [1, 2],
    }
    finding = layout.encode(Kind.FINDING, json.dumps(values).encode(), word0=1)
    path.write_bytes(UNFINISHED + finding + END)

    assert lab("trace", "check", path).stdout.decode().splitlines() == [
        "FINDING: the ring's tail passed its head",
        "  why:       the ring was full",
        "  register written: 0xfffffffffffff008",
        "  waited:    1.5 us",
        "  store:     at 0.000002 s on cpu1",
        "  advice:    (see \\x1b[2J<b>)",
        "  slots:     [1, 2]",
        "  trigger:   at-once",
        "",
        "1 finding",
    ]
    shown = lab("trace", "show", "--kind=finding", path).stdout.decode()
    assert shown.endswith(" FINDING the ring's tail passed its head\n")
    assert b"(see \\x1b[2J&lt;b&gt;)" in lab("trace", "report", path).stdout

    def export(format):
        return lab("trace", "export", "--kind=finding", "--format", format, path).stdout

    details = json.loads(export("jsonl"))["details"]
    assert (details["register_written"], details["waited_ns"]) == ("0xfffffffffffff008", 1500)
    (row,) = csv.DictReader(io.StringIO(export("csv").decode()))
    assert (row["rule"], json.loads(row["details"])) == ("tail-overrun", details)
    assert b"register_written" in export("perfetto")
