"""DB-API 2.0 (PEP 249): the cursor, and the module's constants and constructors."""

from __future__ import annotations

import datetime
import sys
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

from . import _errors
from ._result import Tuples

if TYPE_CHECKING:
    from types import FrameType

    from typing_extensions import Self

    from ._connection import Connection, Parameters

apilevel = "2.0"
threadsafety = 2
paramstyle = "qmark"

Date = datetime.date
Time = datetime.time
Timestamp = datetime.datetime
Binary = bytes


def DateFromTicks(ticks: float) -> datetime.date:
    """The local date at this many seconds since 1970."""
    return Date(*time.localtime(ticks)[:3])


def TimeFromTicks(ticks: float) -> datetime.time:
    """The local time at this many seconds since 1970."""
    return Time(*time.localtime(ticks)[3:6])


def TimestampFromTicks(ticks: float) -> datetime.datetime:
    """The local date and time at this many seconds since 1970."""
    return Timestamp(*time.localtime(ticks)[:6])


class _Types:
    """Equals the type code of each of some types. A type code is the type's name in SQL."""

    def __init__(self, names: str) -> None:
        self._names = frozenset(names.split())

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str) and not other.endswith("]"):
            return other.partition("(")[0].partition(" ")[0] in self._names
        return other is self

    def __hash__(self) -> int:
        return hash(self._names)


STRING = _Types("VARCHAR")
BINARY = _Types("BLOB")
NUMBER = _Types("TINYINT SMALLINT INTEGER BIGINT UTINYINT USMALLINT UINTEGER UBIGINT FLOAT DOUBLE DECIMAL")
DATETIME = _Types("DATE TIME TIMESTAMP TIMESTAMP_NS TIMESTAMPTZ_NS INTERVAL")
ROWID = _Types("")


class Cursor:
    """Runs statements, and streams the rows of the latest. It is for one thread at a time."""

    __module__ = "mrsql"

    arraysize: int = 1
    """How many rows `fetchmany` returns by default."""
    rowcount: int = -1
    """Always -1: the number of rows is not known ahead of them."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.description: list[tuple[str, str, None, None, None, None, None]] | None = None
        """Each column's name and SQL type, or `None` after a statement with no result."""
        self._rows: Iterator[tuple[Any, ...]] | None = None
        self._is_closed = False

    def execute(self, operation: str, parameters: Parameters = None) -> Self:
        """Run statements, as `Connection.sql` does, and start a last query."""
        return self._execute(operation, parameters, sys._getframe(1))

    def executemany(self, operation: str, seq_of_parameters: Iterable[Parameters]) -> Self:
        """Run a statement once for each set of parameters. Its rows are dropped."""
        self._check_open()
        for parameters in seq_of_parameters:
            for _ in self._execute(operation, parameters, sys._getframe(1))._rows or ():
                pass
        self._rows = self.description = None
        return self

    def fetchone(self) -> tuple[Any, ...] | None:
        """The next row, or `None` at the end."""
        return next(self._remaining(), None)

    def fetchmany(self, size: int | None = None) -> list[tuple[Any, ...]]:
        """The next `size` rows, or fewer at the end."""
        return list(islice(self._remaining(), self.arraysize if size is None else size))

    def fetchall(self) -> list[tuple[Any, ...]]:
        """The rows that are left."""
        return list(self._remaining())

    def close(self) -> None:
        """Stop the query, if it is still running."""
        self._rows, self._is_closed = None, True

    def setinputsizes(self, sizes: object) -> None:
        """Do nothing."""

    def setoutputsize(self, size: int, column: int | None = None) -> None:
        """Do nothing."""

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> tuple[Any, ...]:
        return next(self._remaining())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _execute(self, operation: str, parameters: Parameters, caller: FrameType) -> Self:
        self._check_open()
        self._rows = self.description = None
        result = self.connection._run(operation, parameters, caller)
        if result.columns:
            stream = result._stream(is_classic=False)
            self.description = [(name, kind, None, None, None, None, None) for name, kind in stream.empty().columns()]
            self._rows = Tuples(stream)
        return self

    def _check_open(self) -> None:
        if self._is_closed:
            raise _errors.InterfaceError("the cursor is closed", "closed")
        self.connection._current()

    def _remaining(self) -> Iterator[tuple[Any, ...]]:
        self._check_open()
        if self._rows is None:
            raise _errors.invalid("there are no rows to fetch", "execute a query first")
        return self._rows
