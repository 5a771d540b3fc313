# SPDX-License-Identifier: GPL-2.0-or-later
"""A trace as a Parquet file: the columns of the CSV export, with numbers as numbers."""

from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow.compute import if_else
from pyarrow.parquet import ParquetWriter

from amdvi_lab.trace import export, shapes
from amdvi_lab.trace import records as r
from amdvi_lab.trace.reader import Trace

ROW_GROUP = 65536
NUMBER, FLAG, TEXT = pa.uint64(), pa.bool_(), pa.dictionary(pa.int32(), pa.string())

Row = dict[str, Any]


def _type_of(name: str) -> pa.DataType:
    declared = export.FIELDS.get(name)
    if name == "pde" or declared in (bool, bool | None):
        return FLAG
    is_number = name in ("format", "last") or declared in (int, int | None)
    return NUMBER if is_number and name not in export.DEVICES else TEXT


TYPES = {name: _type_of(name) for name in export.COLUMNS if name != "raw"}
SCHEMA = pa.schema([*TYPES.items(), ("word0", NUMBER), ("word1", NUMBER)])


def _value(text: str, kind: pa.DataType) -> Any:
    if kind is NUMBER:
        # The size of the whole address space does not fit. `last` says as much.
        return number if 0 <= (number := int(text, 0)) < 1 << 64 else None
    return text == "True" if kind is FLAG else text.encode(errors="backslashreplace")


def _row(record: r.Record) -> tuple[Row, tuple[str, ...]]:
    """The record's row, and the names of the values that vary within its shape."""
    texts = export.flat_row(record)
    row = {name: _value(text, TYPES[name]) for name, text in texts.items() if name in TYPES}
    if isinstance(record, r.Command):
        row["word0"], row["word1"] = record.raw
    return row, shapes.VARYING.get(type(record), ())


def _column(batch: shapes.Batch[tuple[Row, tuple[str, ...]]], field: pa.Field) -> pa.Array:
    of_shapes = pa.array([row.get(field.name) for row, _ in batch.made], field.type)
    column = of_shapes.take(batch.which)
    varies = [field.name in names and row.get(field.name) is not None for row, names in batch.made]
    if not any(varies):
        return column
    own = shapes.column(batch.listed, field.name)
    return if_else(np.array(varies)[batch.which], own, column)


def write(trace: Trace, output: BinaryIO) -> None:
    with ParquetWriter(output, SCHEMA, compression="zstd") as writer:
        for batch in shapes.batches(trace, _row, ROW_GROUP):
            writer.write_batch(pa.record_batch([_column(batch, f) for f in SCHEMA], SCHEMA))
