"""A connection: settings, tables and functions that several threads can share."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _display, _errors, _functions, _native, _sources
from ._dbapi import Cursor
from ._result import Result
from ._sources import ArrowSchema, ArrowStream

if TYPE_CHECKING:
    from types import FrameType

    from typing_extensions import Self

Parameters: TypeAlias = Mapping[str, object] | Sequence[object] | None
Table: TypeAlias = str | os.PathLike[str] | Result | ArrowStream | Mapping[str, Any]
_Change: TypeAlias = Callable[[_native.Session], _native.Session]

# A user's function that waits this long to change the connection is taken to be holding up the change before it.
_CALLBACK_WAIT_SECONDS = 2

_connections: weakref.WeakSet[Connection] = weakref.WeakSet()


class Connection:
    """Runs SQL, and keeps settings, tables and functions between statements. `connect` makes one.

    Threads may share it. Queries run side by side, each on what the connection held when it was written, and each
    within a memory limit of its own. Statements that change the connection take turns.
    """

    __module__ = "mrsql"

    def __init__(self, *, allow_scripts: bool = False, progress: bool | None = None, **settings: object) -> None:
        spelled = [
            ("TimeZone" if name == "time_zone" else name, str(it)) for name, it in settings.items() if it is not None
        ]
        # A session never changes. A change puts another in its place.
        self._session: _native.Session | None = _native.Session(spelled, allow_scripts)
        self._progress = progress
        self._make_locks()
        _connections.add(self)

    def sql(self, text: str, params: Parameters = None) -> Result:
        """Run `;`-separated statements up to the first that fails. A last query runs only when it is read.

        A table that the connection does not know is looked up among the caller's variables.

        Args:
            text: The statements.
            params: Values for `$name` in a mapping, or for `?` or `$1` in a sequence. They never become SQL text.
        """
        return self._run(text, params, sys._getframe(1))

    def register(self, name: str, source: Table) -> None:
        """Name a table, in place of whatever had the name.

        Args:
            name: What SQL calls it.
            source: A path, a `Result`, a dict of columns, or anything with `__arrow_c_stream__`, such as a table
                of pyarrow, pandas or Polars.
        """
        if isinstance(source, (str, os.PathLike)):
            path = os.fsdecode(source)
            self._change(lambda session: session.with_path(name, path))
        else:
            relation = _relation_of(source)
            self._change(lambda session: session.with_relation(name, relation))

    def unregister(self, name: str) -> None:
        """Forget the table or view of this name, if there is one."""
        self._change(lambda session: session.without(name))

    def create_function(
        self, name: str, function: Callable[..., object], returns: str | ArrowSchema, *, volatile: bool = False
    ) -> None:
        """Make a scalar function available to SQL.

        Args:
            name: What SQL calls it.
            function: Takes a pyarrow array for each argument, NULLs included, and returns a value for each row, in
                an array, a series or a list. Several threads may call it at once.
            returns: The type of its values, as in `"BIGINT"`, or as a pyarrow type.
            volatile: Whether equal arguments may give different results. If not, one call may serve several rows.
        """
        import pyarrow

        _functions.name_of(function)
        column = f"value {returns}" if isinstance(returns, str) else pyarrow.schema([("value", returns)])
        schema, adapter = _native.Schema(column), _functions.scalar(function)
        self._change(lambda session: session.with_function(name, adapter, schema, volatile))

    def cursor(self) -> Cursor:
        """A DB-API 2.0 cursor, which shares this connection's tables and settings."""
        self._current()
        return Cursor(self)

    def execute(self, operation: str, parameters: Parameters = None) -> Cursor:
        """Run a statement on a new cursor, and return that."""
        return self.cursor()._execute(operation, parameters, sys._getframe(1))

    def commit(self) -> None:
        """Do nothing: each statement takes effect as it ends."""
        self._current()

    def rollback(self) -> None:
        """Do nothing: there is never an open transaction, and a statement that fails has no effect."""
        self._current()

    def close(self) -> None:
        """Let go of the tables and functions. Results that were made earlier can still be read."""
        with self._swap:
            self._session = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _make_locks(self) -> None:
        # Held only to replace the session.
        self._swap = threading.RLock()
        # Held while a statement that may change the session runs.
        self._writer = threading.Lock()
        # The changes that were made meanwhile, and that its session must get too.
        self._missed: list[_Change] | None = None

    def _current(self) -> _native.Session:
        session = self._session
        if session is None:
            raise _errors.InterfaceError("the connection is closed", "closed")
        return session

    def _change(self, change: _Change) -> None:
        with self._swap:
            self._session = change(self._current())
            if self._missed is not None:
                self._missed.append(change)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        writer = self._writer
        if not writer.acquire(timeout=_CALLBACK_WAIT_SECONDS if _native.is_called_back() else -1):
            raise _errors.invalid(
                "a function cannot change the connection while another statement is changing it",
                "give the function a connection of its own",
            )
        try:
            self._missed = []
            yield
        finally:
            self._missed = None
            writer.release()

    def _publish(self, session: _native.Session) -> None:
        with self._swap:
            for change in self._missed or ():
                session = change(session)
            if self._session is not None:
                self._session = session

    def _run(self, text: str, params: Parameters, caller: FrameType) -> Result:
        text, parameters = _bind(text, params)
        is_writer = _native.may_change_session(text)
        with self._writing() if is_writer else nullcontext(), _display.progress(self._progress) as show:
            answer = self._current().run(text, parameters, _resolver(caller), show)
            if is_writer:
                self._publish(answer.session)
        if answer.failure is not None:
            raise answer.failure
        result = Result(answer.session, answer.relation, self._progress, answer.remarks)
        # A query makes its remarks again when it runs.
        if answer.remarks is not None or is_writer:
            result._end(*answer.ending)
        return result


def _relation_of(source: object) -> _native.Relation:
    return source._rows() if isinstance(source, Result) else _sources.relation_of(source)


def _resolver(caller: FrameType) -> Callable[[str], _native.Relation | None]:
    """Finds a table among a frame's variables: by its very name, and otherwise in any letter case."""
    found: dict[str, _native.Relation] = {}

    def resolve(name: str) -> _native.Relation | None:
        if name not in found:
            for scope in (dict(caller.f_locals), dict(caller.f_globals)):
                names = [name] if name in scope else [it for it in scope if str(it).lower() == name.lower()]
                if tables := [scope[it] for it in names if _sources.is_table(scope[it])]:
                    found[name] = _relation_of(tables[0])
                    break
        return found.get(name)

    return resolve


def _bind(text: str, params: Parameters) -> tuple[str, list[tuple[str, Any]]]:
    """The text with a name for each placeholder, and the named values as the native module takes them."""
    if isinstance(params, (str, bytes)):
        raise TypeError("params is a mapping or a sequence of values, not one string")
    if not isinstance(params, Mapping):
        values = [] if params is None else list(params)
        text, count = _native.number_placeholders(text)
        if count != len(values) and (count or "$" not in text):
            raise _errors.invalid(f"the SQL has {count} of ?, and params has {len(values)}", "give a value for each ?")
        params = {str(number): value for number, value in enumerate(values, 1)}
    return text, [(name, _parameter(value)) for name, value in params.items()]


def _parameter(value: object) -> object:
    if value is None or type(value) in (bool, float, str) or (type(value) is int and abs(value) < 2**63):
        return value
    from . import _values

    return _values.parameter(value)


def connect(*, allow_scripts: bool = False, progress: bool | None = None, **settings: object) -> Connection:
    """Make a connection.

    Args:
        allow_scripts: Whether `TRANSFORM … USING` may start the commands that SQL names.
        progress: Whether a long job shows its progress. By default it does in a notebook.
        settings: Any that `SET` takes, such as `memory_limit="256MiB"` or `threads=4`.
    """
    return Connection(allow_scripts=allow_scripts, progress=progress, **settings)


_default: list[Connection] = []


def default_connection() -> Connection:
    """The connection that `sql`, `register` and `create_function` use. If it is closed, another takes its place."""
    if _default and _default[0]._session is None:
        _default.clear()
    if not _default:
        # Of two threads that come first at once, both get the earlier one's.
        _default.append(Connection())
    return _default[0]


def sql(text: str, params: Parameters = None) -> Result:
    """`Connection.sql` on the default connection."""
    return default_connection()._run(text, params, sys._getframe(1))


def register(name: str, source: Table) -> None:
    """`Connection.register` on the default connection."""
    default_connection().register(name, source)


def create_function(
    name: str, function: Callable[..., object], returns: str | ArrowSchema, *, volatile: bool = False
) -> None:
    """`Connection.create_function` on the default connection."""
    default_connection().create_function(name, function, returns, volatile=volatile)


def _unlock_all() -> None:
    """The threads that held the locks are not in a forked child."""
    for connection in _connections:
        connection._make_locks()


os.register_at_fork(after_in_child=_unlock_all)
atexit.register(_native.stop_jobs)
