# SPDX-License-Identifier: GPL-2.0-or-later
"""Filtering, following and exporting traces."""

import csv
import io
import json
import subprocess
from pathlib import Path

import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace as PerfettoTrace

from lab import LAB, error_line, lab

SAMPLE = Path(__file__).parent / "samples/v1.trace"
LINES = SAMPLE.with_suffix(".txt").read_text().splitlines()


@pytest.mark.parametrize(
    ("filters", "line_numbers"),
    [
        ("--kind fault", [6, 20]),
        ("--kind fault --kind page-request", [6, 16, 20]),
        ("--kind invalidation", [1, 7, 8, 9, 10, 12, 18, 19]),
        ("--kind translation --range 0x1000", [2, 3, 4, 5]),
        ("--kind command --domain 0x0007", [7, 10, 18, 19]),
        ("--kind command --domain 0", [19]),
        ("--kind fault --device 0000:00:04.0", [6]),
        ("--device 00:00.0", [0, 19]),
        ("--kind invalidation --range 0x1fffff-0x300000", [7, 8, 18, 19]),
        ("--kind invalidation --range 0x200000 --range 0xffffffffffffffff", [18, 19]),
    ],
)
def test_filters(filters, line_numbers):
    shown = lab("trace", "show", SAMPLE, *filters.split()).stdout.decode().splitlines()
    assert shown == [LINES[n] for n in line_numbers]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--device 00:20.0", "not a device such as"),
        ("--domain 65536", "not a 16-bit number"),
        ("--range fee00000", "write hexadecimal with 0x"),
        ("--range 0x2000-0x1000", "ends before it starts"),
        ("--kind flush", "invalid choice"),
    ],
)
def test_bad_filter(arguments, message):
    assert message in error_line(lab("trace", "show", SAMPLE, *arguments.split()), 2)


def test_follow_shows_a_fault_while_the_guest_runs_and_ends_with_it(tmp_path):
    follow = [LAB, "trace", "show", "--follow", "--kind", "fault", tmp_path / "trace"]
    run = [
        LAB,
        "run",
        "--timeout",
        "100",
        "--trace",
        tmp_path / "trace",
        "sh",
        "-c",
        "morsel-demo; cat",
    ]
    with subprocess.Popen(follow, stdout=subprocess.PIPE, text=True) as follower:
        try:
            with subprocess.Popen(run, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as guest:
                assert "flags 0x0070" in follower.stdout.readline()
                assert guest.poll() is None
            assert (len(follower.stdout.readlines()), follower.wait()) == (1, 0)
        finally:
            follower.kill()


def export(*arguments):
    result = lab("trace", "export", SAMPLE, *arguments)
    assert (result.returncode, result.stderr) == (0, b"")
    return result.stdout


def test_json_lines():
    rows = [json.loads(line) for line in export().splitlines()]
    assert len(rows) == len(LINES)
    assert rows[18] == {
        "format": 1,
        "kind": "command",
        "time_ns": 1_501_000,
        "cpu": None,
        "device": None,
        "domain": 7,
        "pasid": 5,
        "opcode": "INVALIDATE_IOMMU_PAGES",
        "address": "0x0",
        "last": "0xffffffffffffffff",
        "size": "0x10000000000000000",
        "pde": True,
        "raw": "0x3000000700000005 0x7ffffffffffff007",
        "dropped_translations": 0,
        "dropped_directories": 0,
        "dropped_others": 1,
    }


def test_csv_holds_what_json_lines_do():
    rows = csv.DictReader(io.StringIO(export("--format", "csv").decode()))
    assert [{name: value for name, value in row.items() if value} for row in rows] == [
        {name: str(value) for name, value in json.loads(line).items() if value is not None}
        for line in export().splitlines()
    ]


def test_perfetto_loads_with_its_own_schema(tmp_path):
    export("--format", "perfetto", "-o", tmp_path / "out", "--kind", "fault")
    packets = PerfettoTrace.FromString((tmp_path / "out").read_bytes()).packet
    tracks = {p.track_descriptor.uuid: p.track_descriptor.name for p in packets}
    events = [(p.timestamp, p.track_event) for p in packets if p.HasField("track_event")]
    assert [(time, tracks[event.track_uuid], event.name) for time, event in events] == [
        (1000, "device 00:04.0", "IO_PAGE_FAULT"),
        (1_501_000, "commands", "ILLEGAL_COMMAND_ERROR"),
    ]
    details = {note.name: note.string_value for note in events[0][1].debug_annotations}
    assert (details["address"], details["reason"]) == ("0x1000", "permission denied")


def test_export_destroys_nothing(tmp_path):
    copy = tmp_path / "trace"
    copy.write_bytes(SAMPLE.read_bytes())
    assert "would overwrite" in error_line(lab("trace", "export", copy, "-o", copy), 2)
    assert "No such file" in error_line(lab("trace", "export", "/nonesuch", "-o", copy), 125)
    assert copy.read_bytes() == SAMPLE.read_bytes()
    assert "No space left" in error_line(lab("trace", "export", copy, "-o", "/dev/full"), 125)
