# SPDX-License-Identifier: GPL-2.0-or-later
"""`amdvi-lab trace export`: records for other tools."""

import csv
import io
import json
from collections.abc import Callable, Iterable
from dataclasses import fields, is_dataclass
from enum import Enum
from typing import Any, BinaryIO

from amdvi_lab.guests.stacks import caller
from amdvi_lab.selection import format_device
from amdvi_lab.text.escaping import printable
from amdvi_lab.trace import records as r
from amdvi_lab.trace.shapes import VARYING
from amdvi_lab.trace.show import describe, stack_of
from amdvi_lab.trace.templates import fill_all, literal

# In every row, as "format". Raise it when a field changes its meaning or goes.
FORMAT = 1

# As strings: spreadsheets and JavaScript would round a 64-bit number.
HEXADECIMAL = {"address", "last", "size", "entry", "target", "flags", "extent"}
HEXADECIMAL |= {"cause", "promised_by", "value", "sp"}
DEVICES = ("device", "cached_by")
RECORD_TYPES = (
    *(r.Command, r.Fault, r.PageRequest, r.Translation, r.Step),
    *(r.Window, r.Mapping, r.Marker, r.Finding, r.Reset, r.Register),
)
# A new column goes at the end, so that the others keep their places.
LAST_COLUMNS: tuple[str, ...] = ("last", "pde", "caller", "details")
LAST_COLUMNS += ("store", "owed", "cause", "promised_by", "warning", "also", "rights", "ran")
LAST_COLUMNS += ("value", "calls")
FIELDS = {field.name: field.type for kind in RECORD_TYPES for field in fields(kind)}
COLUMNS = ("format", "kind", *(name for name in FIELDS if name not in LAST_COLUMNS), *LAST_COLUMNS)
FORMULA_STARTS = ("=", "+", "-", "@", "'")


def _plain(name: str, value: Any) -> Any:
    match value:
        case Enum():
            return value.name
        case r.Record():
            return row(value)
        case tuple() if name == "raw":
            return " ".join(f"{word:#018x}" for word in value)
        case tuple():
            return [_plain(name, item) for item in value]
        case dict():
            return {key: _detail(key, item) for key, item in value.items()}
        case int() if name in DEVICES:
            return format_device(value)
        case int() if name in HEXADECIMAL:
            return hex(value)
        case _ if is_dataclass(value):
            return {f.name: _plain(f.name, getattr(value, f.name)) for f in fields(value)}
        case _:
            return value


def _detail(name: str, value: str | int | r.Moment) -> Any:
    """One of a finding's details. Any number but a time may be an address, so it is in hex."""
    if isinstance(value, int):
        return value if name.endswith("_ns") else hex(value)
    return _plain(name, value)


def row(record: r.Record) -> dict[str, Any]:
    values = {field.name: getattr(record, field.name) for field in fields(record)}
    if isinstance(record, r.Ranged):
        values["last"] = record.last
        if not record.size:
            values |= {"address": record.address or None, "last": None, "size": None}
    if isinstance(record, r.Command):
        values["pde"] = record.pde
    if "stack" in values:
        values["caller"] = caller(stack_of(record)) or None
    plain = {name: _plain(name, value) for name, value in values.items()}
    return {"format": FORMAT, "kind": record.kind, **plain}


def flat_row(record: r.Record) -> dict[str, str]:
    """The record's row as strings, without empty fields, and with JSON for nested ones."""
    values = row(record) | {"stack": " < ".join(map(str, stack_of(record))) or None}
    return {
        name: json.dumps(value) if isinstance(value, dict | list) else str(value)
        for name, value in values.items()
        if value is not None
    }


def _csv_row(record: r.Record) -> dict[str, str]:
    """A guest's text must not become a spreadsheet's formula, or a terminal's escape."""
    values = flat_row(record)
    if text := values.get("text"):
        text = printable(text)
        values["text"] = f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) else text
    return values


def _blanks(record: r.Record, values: dict[str, Any]) -> dict[str, str]:
    """A template's blank for each of the row's values that varies within the record's shape."""
    names = (name for name in VARYING.get(type(record), ()) if values.get(name) is not None)
    blanks = {name: f"%({name}){'#x' if name in HEXADECIMAL else 'd'}" for name in names}
    return blanks | ({"raw": "%(word0)#018x %(word1)#018x"} if "raw" in values else {})


def _json_template(record: r.Record) -> str:
    values = row(record)
    texts = {name: literal(json.dumps(value)) for name, value in values.items()}
    for name, blank in _blanks(record, values).items():
        texts[name] = f'"{blank}"' if isinstance(values[name], str) else blank
    return "{" + ", ".join(f'"{name}": {text}' for name, text in texts.items()) + "}\n"


def _json_lines(records: Iterable[r.Record], output: BinaryIO) -> None:
    output.writelines(map(str.encode, fill_all(_json_template, records)))


def _csv_line(cells: Iterable[str]) -> str:
    csv.writer(line := io.StringIO()).writerow(cells)
    return line.getvalue()


def _csv_template(record: r.Record) -> str:
    values = _csv_row(record)
    cells = {name: literal(text) for name, text in values.items()} | _blanks(record, values)
    return _csv_line(cells.get(name, "") for name in COLUMNS)


def _csv(records: Iterable[r.Record], output: BinaryIO) -> None:
    output.write(_csv_line(COLUMNS).encode())
    output.writelines(map(str.encode, fill_all(_csv_template, records)))


def _track(record: r.Record) -> str:
    match record:
        case r.Marker() | r.Mapping() | r.Finding() | r.Register():
            return f"{record.kind}s"
        case r.Addressed(device=int(device)) if not isinstance(record, r.Command):
            return f"device {format_device(device)}"
        case _:
            return "commands"


def _name(record: r.Record) -> str:
    match record:
        case r.Marker():
            return record.text
        case r.Finding():
            return record.title
        case r.Window():
            return record.kind
        case _:
            return describe(record).split()[0]


def _perfetto(records: Iterable[r.Record], output: BinaryIO) -> None:
    """An instant event for each record, on a track for its kind or its device."""
    from perfetto.trace_builder.proto_builder import StreamingTraceProtoBuilder

    builder = StreamingTraceProtoBuilder(output)
    tracks: dict[str, int] = {}
    for record in records:
        track = _track(record)
        if track not in tracks:
            packet = builder.create_packet()
            packet.track_descriptor.name = track
            packet.track_descriptor.uuid = tracks[track] = len(tracks) + 1
            builder.write_packet(packet)

        packet = builder.create_packet()
        packet.timestamp = record.time_ns
        packet.trusted_packet_sequence_id = 1
        event = packet.track_event
        event.type = event.TYPE_INSTANT
        event.track_uuid = tracks[track]
        event.name = _name(record)
        for name, value in flat_row(record).items():
            event.debug_annotations.add(name=name, string_value=value)
        builder.write_packet(packet)


WRITERS: dict[str, Callable[[Iterable[r.Record], BinaryIO], None]] = {
    "jsonl": _json_lines,
    "csv": _csv,
    "perfetto": _perfetto,
}
