"""Python objects as tables. A library is never imported to ask whether an object is its."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Mapping
from typing import Any, Protocol

from . import _errors, _native


class ArrowStream(Protocol):
    """A table or a stream of any Arrow library."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class ArrowSchema(Protocol):
    """A schema or a type of any Arrow library."""

    def __arrow_c_schema__(self) -> object: ...


# A second export of a reader would seem to be an empty table.
_readers: weakref.WeakKeyDictionary[object, _native.Relation] = weakref.WeakKeyDictionary()


def is_a(value: object, module: str, *classes: str) -> bool:
    return any(isinstance(value, getattr(sys.modules.get(module), name, ())) for name in classes)


def is_table(value: object) -> bool:
    return hasattr(type(value), "__arrow_c_stream__")


def as_stream(source: Any) -> ArrowStream:
    """The object, or what stands for it as a table."""
    if is_a(source, "pandas", "DataFrame"):
        import pyarrow

        # Rows are numbered by an index with no name, and that is no column.
        has_names = any(name is not None for name in source.index.names)
        source = pyarrow.Table.from_pandas(source, preserve_index=has_names)
        for field in source.schema:
            # Arrow stores a period as a bare number.
            if getattr(field.type, "extension_name", None) == "pandas.period":
                hint = "convert it with to_timestamp()"
                message = f'column "{field.name}": the type Period is not supported\nhint: {hint}'
                raise _errors.of_kind("unsupported", message, hint)
    elif isinstance(source, Mapping):
        import pyarrow

        source = pyarrow.table(dict(source))
    elif not is_table(source):
        raise TypeError(
            f"a table is a path, a Result, a dict of columns or has __arrow_c_stream__, unlike {type(source).__name__}"
        )
    stream: ArrowStream = source
    return stream


def relation_of(source: object) -> _native.Relation:
    stream = as_stream(source)
    if is_a(stream, "pyarrow", "RecordBatchReader"):
        if stream not in _readers:
            _readers[stream] = _native.Relation(stream, False)
        return _readers[stream]
    is_held = is_a(stream, "pyarrow", "Table", "RecordBatch", "ChunkedArray") or is_a(stream, "polars", "DataFrame")
    return _native.Relation(stream, is_held)
