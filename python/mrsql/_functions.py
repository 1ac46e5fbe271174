"""Adapters between the engine's workers and a user's function.

A worker hands over some rows and the ends of their groups, and reads the Arrow streams that the adapter yields.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _native
from ._sources import ArrowStream, as_stream, is_a

if TYPE_CHECKING:
    import pyarrow

Adapter: TypeAlias = Callable[[_native.Rows, list[int]], Iterator[ArrowStream]]

# Small results are joined until they have this many rows, since each stream has its cost.
_JOINED_ROWS = 8192
# How long the engine may go without a chance to stop the calls.
_TURN_SECONDS = 0.05


def name_of(function: object) -> str:
    if not callable(function):
        raise TypeError(f"expected a function, not {type(function).__name__}")
    return getattr(function, "__name__", type(function).__name__)


def scalar(function: Callable[..., object]) -> Adapter:
    import pyarrow

    def adapter(rows: _native.Rows, ends: list[int]) -> Iterator[ArrowStream]:
        (batch,) = pyarrow.RecordBatchReader.from_stream(rows)
        if batch.num_columns:
            values = function(*batch.columns)
        else:
            # With no array to tell it how many rows there are, it makes one value a call.
            values = [function() for _ in range(ends[0])]
        if isinstance(values, (str, bytes, pyarrow.Scalar)) or not isinstance(values, Iterable):
            raise TypeError(f"{name_of(function)} must return a value for each row, not one {type(values).__name__}")
        if is_a(values, "polars", "Series"):
            values = pyarrow.chunked_array(values)
        yield pyarrow.table({"value": values})

    return adapter


def step(function: Callable[[pyarrow.Table], object], read_path: Callable[[str], ArrowStream]) -> Adapter:
    import pyarrow

    def joined(held: list[pyarrow.Table]) -> ArrowStream:
        table: ArrowStream = pyarrow.concat_tables(held).combine_chunks() if len(held) > 1 else held[0]
        held.clear()
        return table

    def stream_of(made: Any) -> Any:
        if isinstance(made, (str, os.PathLike)):
            return read_path(os.fsdecode(made))
        return pyarrow.Table.from_batches([made]) if isinstance(made, pyarrow.RecordBatch) else as_stream(made)

    def adapter(rows: _native.Rows, ends: list[int]) -> Iterator[ArrowStream]:
        table = pyarrow.RecordBatchReader.from_stream(rows).read_all()
        nothing = table.select([]).slice(0, 0)
        held: list[pyarrow.Table] = []
        schema, held_rows, start, due = None, 0, 0, time.monotonic() + _TURN_SECONDS
        for end in ends:
            made: Any = function(table.slice(start, end - start))
            start = end
            if made is not None and type(made) is not pyarrow.Table:
                made = stream_of(made)
            if type(made) is pyarrow.Table:
                if held and not made.schema.equals(schema):
                    yield joined(held)
                if not held:
                    schema, held_rows = made.schema, 0
                held.append(made)
                held_rows += made.num_rows
            elif made is not None:
                if held:
                    yield joined(held)
                yield made
            if (held and held_rows >= _JOINED_ROWS) or time.monotonic() >= due:
                yield joined(held) if held else nothing
                due = time.monotonic() + _TURN_SECONDS
        if held:
            yield joined(held)

    return adapter
