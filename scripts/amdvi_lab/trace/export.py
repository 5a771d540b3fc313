# SPDX-License-Identifier: GPL-2.0-or-later
"""`amdvi-lab trace export`: records for other tools."""

import csv
import io
import json
from collections.abc import Callable, Iterable
from dataclasses import fields
from enum import Enum
from typing import BinaryIO

from amdvi_lab.trace import records as r
from amdvi_lab.trace.show import describe, format_device

# In every row, as "format". Raise it when a field changes its meaning or goes.
FORMAT = 1

Value = int | bool | str | None

# As strings: spreadsheets and JavaScript would round a 64-bit number.
HEXADECIMAL = {"address", "last", "size", "entry", "target", "flags"}
RECORD_TYPES = (r.Command, r.Fault, r.PageRequest, r.Translation, r.Step)


def _plain(name: str, value: object) -> Value:
    match value:
        case Enum():
            return value.name
        case tuple():
            return " ".join(f"{word:#018x}" for word in value)
        case int() if name == "device":
            return format_device(value)
        case int() if name in HEXADECIMAL:
            return hex(value)
        case int() | str():
            return value
        case _:
            return None


def row(record: r.Record) -> dict[str, Value]:
    values: dict[str, object] = {
        field.name: getattr(record, field.name) for field in fields(record)
    }
    if isinstance(record, r.Command):
        values |= {"last": record.last, "pde": record.pde}
        if not record.size:
            values |= {"address": None, "last": None, "size": None}
    plain = {name: _plain(name, value) for name, value in values.items()}
    return {"format": FORMAT, "kind": record.kind, **plain}


def _json_lines(records: Iterable[r.Record], output: BinaryIO) -> None:
    for record in records:
        output.write(json.dumps(row(record)).encode() + b"\n")


def _csv(records: Iterable[r.Record], output: BinaryIO) -> None:
    names = dict.fromkeys(field.name for kind in RECORD_TYPES for field in fields(kind))
    text = io.TextIOWrapper(output, encoding="utf-8", newline="")
    try:
        writer = csv.DictWriter(text, ["format", "kind", *names, "last", "pde"])
        writer.writeheader()
        writer.writerows(map(row, records))
    finally:
        text.detach()


def _track(record: r.Record) -> str:
    if isinstance(record, r.Command) or not isinstance(record, r.Addressed):
        return "commands"
    return "commands" if record.device is None else f"device {format_device(record.device)}"


def _perfetto(records: Iterable[r.Record], output: BinaryIO) -> None:
    """An instant event for each record, on a track for commands and one for each device."""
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
        event.name = describe(record).split()[0]
        for name, value in row(record).items():
            if value is not None:
                event.debug_annotations.add(name=name, string_value=str(value))
        builder.write_packet(packet)


WRITERS: dict[str, Callable[[Iterable[r.Record], BinaryIO], None]] = {
    "jsonl": _json_lines,
    "csv": _csv,
    "perfetto": _perfetto,
}
