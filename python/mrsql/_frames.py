"""Rows as the data frames of pandas and Polars."""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import _native

if TYPE_CHECKING:
    import pandas
    import polars


def to_pandas(rows: _native.Rows) -> pandas.DataFrame:
    import pandas
    import pyarrow

    table = pyarrow.table(rows.for_frames())
    # By default pandas would make floats of integers that have a NULL among them, and round the large ones.
    exact = {}
    for at, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
        if column.type == pyarrow.decimal128(38, 0):
            try:
                column = column.cast(pyarrow.int64())
            except pyarrow.ArrowInvalid:
                exact[name] = pandas.Series([it if it is None else int(it) for it in column.to_pylist()], dtype=object)
        if column.null_count and (pyarrow.types.is_integer(column.type) or pyarrow.types.is_boolean(column.type)):
            masked = str(column.type).replace("uint", "UInt").replace("int", "Int").replace("bool", "boolean")
            exact[name] = column.to_pandas(types_mapper={column.type: pandas.api.types.pandas_dtype(masked)}.get)
        table = table.set_column(at, name, pyarrow.nulls(len(column)) if name in exact else column)
    frame = table.to_pandas(date_as_object=False, integer_object_nulls=True, split_blocks=False)
    for name, values in exact.items():
        frame[name] = values
    return frame


def to_polars(rows: _native.Rows) -> polars.DataFrame:
    import polars

    return polars.DataFrame(rows.for_frames())
