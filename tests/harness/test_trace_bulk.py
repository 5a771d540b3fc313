# SPDX-License-Identifier: GPL-2.0-or-later
"""Formatting a trace in bulk gives the same text as formatting each record by itself."""

import csv
import io
import json
import os
import pty
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest

from amdvi_lab.cli import make_parser
from amdvi_lab.text import progress
from amdvi_lab.trace import Trace, TraceError, export, file, layout, parquet, shapes, templates
from amdvi_lab.trace.decode import Decoder
from amdvi_lab.trace.layout import Kind
from amdvi_lab.trace.show import format_line, format_lines
from lab import lab

SAMPLES = Path(__file__).parent / "samples"
NAMES = "v1", "v1-guest", "v2"
NUMBERS = "time", "address", "word0", "word1", "word2", "word3"
COMMON = Kind.COMMAND, Kind.TRANSLATION, Kind.STEP, Kind.WINDOW, Kind.MARKER
LACKING = [Kind.NESTED_LOOKUP, Kind.REGISTER]


def common_rows(sample):
    ((_, rows, _),) = Trace(sample).chunks()
    rows = rows[layout.among(rows["kind"], *COMMON) & ~layout.has_payload(rows)]
    others = b"".join(layout.encode(kind, shift=3, address=0x2008) for kind in LACKING)
    return np.concatenate([rows, np.frombuffer(others, layout.RECORD)])


def extended(sample, rows, path):
    content = sample.read_bytes()
    path.write_bytes(content[: -layout.SIZE] + rows.tobytes() + content[-layout.SIZE :])
    return path


@pytest.fixture(params=NAMES)
def varied(request, tmp_path, monkeypatch):
    """A sample, and then its common records again with any one bit of a number changed."""
    monkeypatch.setattr(templates, "BATCH", 500)
    monkeypatch.setattr(parquet, "ROW_GROUP", 700)
    monkeypatch.setattr(shapes, "SHAPES_KEPT", 900)
    sample, chance = SAMPLES / f"{request.param}.trace", np.random.default_rng(1)
    rows = chance.choice(common_rows(sample), 2500)
    for row in rows:
        row[chance.choice(NUMBERS)] ^= 1 << int(chance.integers(64))
    rows["address"][::50] = 0
    rows["address"][7::200] = 2**64 - 8
    rows = rows[(rows["kind"] != Kind.MARKER) | (rows["word0"] >= rows["address"])]
    text = layout.encode(Kind.MARKER, b"100% %(address)d %s %%", code=layout.TEXT_MARKER)
    rows = np.concatenate([rows, np.frombuffer(text, layout.RECORD)])
    return Trace(extended(sample, rows, tmp_path / "varied.trace"))


def exported(kind, records):
    export.WRITERS[kind](records, output := io.BytesIO())
    return output.getvalue().decode()


@pytest.mark.parametrize("stacks", [False, True])
def test_lines(varied, stacks):
    singly = [format_line(record, stacks=stacks) for record in varied]
    assert (
        "".join(format_lines(varied, stacks=stacks)).splitlines() == "\n".join(singly).splitlines()
    )
    assert singly[-1].endswith("MARKER '100% %(address)d %s %%'")


def test_json_lines(varied):
    singly = [json.dumps(export.row(record)) for record in varied]
    assert exported("jsonl", varied).splitlines() == singly
    assert exported("jsonl", list(varied)).splitlines() == singly


def test_csv(varied):
    rows = csv.DictReader(io.StringIO(exported("csv", varied), newline=""))
    for row, record in zip(rows, varied, strict=True):
        assert {name: text for name, text in row.items() if text} == {
            name: text for name, text in export._csv_row(record).items() if text
        }


def test_parquet(varied):
    parquet.write(varied, output := io.BytesIO())
    for row, record in zip(pyarrow.parquet.read_table(output).to_pylist(), varied, strict=True):
        expected = export.flat_row(record)
        if raw := expected.pop("raw", None):
            expected["word0"], expected["word1"] = (str(int(word, 0)) for word in raw.split())
        for name in export.HEXADECIMAL & expected.keys() - {"extent"}:
            number = int(expected.pop(name), 0)
            expected |= {} if number >> 64 else {name: str(number)}
        assert {name: str(value) for name, value in row.items() if value is not None} == expected


def test_parquet_has_numbers_as_numbers():
    output = lab("trace", "export", "--format=parquet", "--kind=fault", SAMPLES / "v1.trace").stdout
    table = pyarrow.parquet.read_table(io.BytesIO(output))
    assert table["address"].to_pylist() == [f.address for f in Trace(SAMPLES / "v1.trace").faults()]
    assert (table["address"].type, table["write"].type) == (pyarrow.uint64(), pyarrow.bool_())


def test_a_shape_is_decoded_once(tmp_path, monkeypatch):
    sample = SAMPLES / "v2.trace"
    rows = np.tile(common_rows(sample), 200)
    rows["time"] = np.arange(len(rows))
    trace = Trace(extended(sample, rows, tmp_path / "long.trace"))
    decoded, decode = [], Decoder.__call__
    monkeypatch.setattr(Decoder, "__call__", lambda *a: decoded.append(a) or decode(*a))
    assert "".join(format_lines(trace)).count("\n") > len(rows) > 50 * len(decoded)


def test_lines_before_damage_are_shown(tmp_path):
    sample = SAMPLES / "v1.trace"
    backwards = layout.encode(Kind.MARKER, code=2, address=0x2000, word0=0x1FFF)
    rows = np.concatenate([np.frombuffer(backwards, layout.RECORD), common_rows(sample)])
    shown = []
    with pytest.raises(TraceError, match=f"at byte {sample.stat().st_size - layout.SIZE}"):
        shown.extend(format_lines(Trace(extended(sample, rows, tmp_path / "bad.trace"))))
    assert "".join(shown) == (SAMPLES / "v1.txt").read_text()


def test_long_work_shows_progress_on_a_terminal(tmp_path, monkeypatch):
    clock = iter(range(1 << 20))
    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": clock.__next__}))
    monkeypatch.setattr(file, "CHUNK_BYTES", 32 * layout.SIZE)
    screen, terminal = pty.openpty()
    with os.fdopen(terminal, "w") as stderr:
        monkeypatch.setattr("sys.stderr", stderr)
        argv = ["trace", "export", str(SAMPLES / "v1.trace"), "-o", str(tmp_path / "out")]
        options = make_parser().parse_args(argv)
        assert options.handler(options) == 0
    shown = ""
    with os.fdopen(screen) as reader, suppress(OSError):
        shown = os.read(reader.fileno(), 4096).decode()
    assert shown.count("% read") > 1
    assert shown.endswith(progress.CLEAR_LINE)
