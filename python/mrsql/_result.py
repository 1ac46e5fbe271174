"""A query that has yet to run, and the ways to read it."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from . import _display, _errors, _frames, _functions, _native
from ._sources import ArrowSchema

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

_DIRECTIONS = {
    f"{direction} {nulls}".strip(): (direction == "desc", nulls == "nulls first")
    for direction in ("asc", "desc", "")
    for nulls in ("nulls first", "nulls last", "")
}


class Result:
    """The rows of a query, which runs each time that they are read.

    It keeps the settings, tables, parameters and functions that the connection had when it was made, and outlives
    the connection. A statement such as `COPY` or `EXPLAIN` has run by the time that it gives one.
    """

    __module__ = "mrsql"

    def __init__(
        self,
        session: _native.Session,
        relation: _native.Relation | None,
        progress: bool | None,
        remarks: str | None = None,
    ) -> None:
        """Not for direct use: `Connection.sql` makes results."""
        self._session = session
        self._relation = relation
        self._progress = progress
        self._remarks = remarks
        self._profile: str | None = None

    @property
    def columns(self) -> list[str]:
        """The names of the columns. A statement with no result has none."""
        return [name for name, _ in self._relation.columns()] if self._relation else []

    @property
    def types(self) -> list[str]:
        """The SQL types of the columns. One that was guessed from a text file may widen when the rows are read."""
        return [kind for _, kind in self._relation.columns()] if self._relation else []

    @property
    def profile(self) -> dict[str, Any] | None:
        """The counters of the last run that was read to its end, as `--profile` writes them for one query."""
        import json

        return None if self._profile is None else dict(json.loads(self._profile))

    def fetchall(self) -> list[tuple[Any, ...]]:
        """Run the query, and return a tuple for each row."""
        return self._collect(is_classic=False).tuples() if self._relation else []

    def fetchone(self) -> tuple[Any, ...] | None:
        """Run the query as far as its first row, and return that. A cursor goes on from row to row."""
        if self._relation is None:
            return None
        head = Result(self._session, self._relation.head(1), self._progress).fetchall()
        return head[0] if head else None

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        """Run the query, and stream its rows as tuples."""
        return Tuples(self._stream(is_classic=False)) if self._relation else iter(())

    def arrow(self) -> pyarrow.Table:
        """Run the query, and return a pyarrow table."""
        import pyarrow

        # `pyarrow.table` would import pandas.
        return pyarrow.RecordBatchReader.from_stream(self._collect(is_classic=True)).read_all()

    def df(self) -> pandas.DataFrame:
        """Run the query, and return a pandas data frame."""
        return _frames.to_pandas(self._collect(is_classic=True))

    def pl(self) -> polars.DataFrame:
        """Run the query, and return a Polars data frame."""
        return _frames.to_polars(self._collect(is_classic=False))

    def batches(self) -> pyarrow.RecordBatchReader:
        """Run the query, and stream its record batches within the memory limit. Dropping the reader stops it."""
        import pyarrow

        stream = self._stream(is_classic=True)
        read = pyarrow.RecordBatchReader.from_stream
        batches = (batch for rows in iter(stream.read, None) for batch in read(rows))
        return pyarrow.RecordBatchReader.from_batches(read(stream.empty()).schema, batches)

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        """Run the query, and stream its rows to any Arrow library. They come in their own schema."""
        return self._stream(is_classic=True).export()

    def explain(self) -> str:
        """The query's MapReduce stages, as `EXPLAIN` prints them."""
        return self._session.explain(self._rows())

    def map_batches(self, function: Callable[[pyarrow.Table], object], schema: str | ArrowSchema) -> Result:
        """Add a map step, which keeps the order of the rows.

        Args:
            function: Takes some rows as a pyarrow table, and returns anything that `Connection.register` takes,
                or `None`. Several threads may call it at once.
            schema: The columns that it returns, as in `"who VARCHAR, n BIGINT"`, or as an Arrow schema.
        """
        name, adapter = _functions.name_of(function), self._adapter(function)
        return Result(self._session, self._rows().map(name, _native.Schema(schema), adapter), self._progress)

    def map_groups(
        self,
        keys: str | Sequence[str],
        function: Callable[[pyarrow.Table], object],
        schema: str | ArrowSchema,
        order_by: str | Sequence[str] | None = None,
    ) -> Result:
        """Add a reduce step. Only one group at a time need fit in memory, and the groups come in no promised order.

        Args:
            keys: The columns on which the rows of a group agree. NULL is a key like any other.
            function: Takes one whole group as a pyarrow table, and returns anything that `Connection.register`
                takes, or `None`. Several threads may call it at once.
            schema: The columns that it returns, as in `"who VARCHAR, n BIGINT"`, or as an Arrow schema.
            order_by: The columns that sort each group, as in `["day", "score DESC NULLS FIRST"]`.
        """
        name, adapter = _functions.name_of(function), self._adapter(function)
        order = [self._sort_key(key) for key in _listed(order_by or [])]
        relation = self._rows().reduce(name, _listed(keys), order, _native.Schema(schema), adapter)
        return Result(self._session, relation, self._progress)

    def __repr__(self) -> str:
        if self._relation is None:
            return "<mrsql.Result of a statement with no rows>"
        if self._is_plan():
            return "\n".join(line for (line,) in self.fetchall())
        _, rows, table = self._preview
        return f"{table}{_display.footer(len(rows))}\n{self._remarks or ''}".rstrip()

    def _repr_html_(self) -> str:
        if self._relation is None:
            return "<span></span>"
        if self._is_plan():
            return _display.preformatted(repr(self))
        columns, rows, _ = self._preview
        return _display.html_table(columns, rows) + _display.preformatted(self._remarks or "")

    @cached_property
    def _preview(self) -> tuple[list[tuple[str, str]], list[list[str | None]], str]:
        """Kept, since a notebook asks for both forms."""
        with _display.progress(self._progress) as show:
            return self._session.preview(self._rows(), _display.SHOWN_ROWS, show)

    def _is_plan(self) -> bool:
        return self._remarks is not None and self.columns == ["plan"]

    def _rows(self) -> _native.Relation:
        if self._relation is None:
            raise _errors.invalid("the statement has no rows", "end the SQL with a query")
        return self._relation

    def _collect(self, *, is_classic: bool) -> _native.Rows:
        with _display.progress(self._progress) as show:
            rows, ending = self._session.collect(self._rows(), is_classic, show)
        self._end_reading(*ending)
        return rows

    def _stream(self, *, is_classic: bool) -> _native.Stream:
        with _display.progress(self._progress) as show:
            return self._session.stream(self._rows(), is_classic, show, self._end_reading)

    def _end_reading(self, profile: str | None, notices: list[str]) -> None:
        # Of a statement that has run already, the counters of reading its rows back are of no interest.
        if self._remarks is None:
            self._end(profile, notices)

    def _end(self, profile: str | None, notices: list[str]) -> None:
        self._profile = profile
        for notice in notices:
            warnings.warn(notice, _errors.Warning, stacklevel=1)

    def _adapter(self, function: Callable[[pyarrow.Table], object]) -> _functions.Adapter:
        # A step must not keep the connection's other tables alive.
        session = self._session.emptied()

        def read_path(path: str) -> Result:
            answer = session.with_path("file", path).run("FROM file", [], lambda _: None, None)
            if answer.failure is not None:
                raise answer.failure
            return Result(session, answer.relation, progress=False)

        return _functions.step(function, read_path)

    def _sort_key(self, key: str) -> tuple[str, bool, bool]:
        """A column's name, whether it descends, and whether its NULLs come first."""
        reading, known = (key, False, False), [column.lower() for column in self.columns]
        for count in range(4):
            name, *words = key.rsplit(maxsplit=count) or [key]
            if direction := _DIRECTIONS.get(" ".join(words).lower()):
                reading = (name, *direction)
                if name.lower() in known:
                    break
        return reading


def _listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


class Tuples(Iterator[tuple[Any, ...]]):
    """A stream's rows. Unlike a generator, it does not seem to have ended once it has failed."""

    def __init__(self, stream: _native.Stream) -> None:
        self._stream = stream
        self._batch: Iterator[tuple[Any, ...]] = iter(())

    def __next__(self) -> tuple[Any, ...]:
        while (row := next(self._batch, None)) is None:
            if (rows := self._stream.read()) is None:
                raise StopIteration
            self._batch = iter(rows.tuples())
        return row
