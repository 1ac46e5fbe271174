"""The exceptions, in the hierarchy of DB-API 2.0."""


class Warning(UserWarning):
    """A remark on a statement that succeeded, such as how many rows `ignore_errors` skipped."""


class Error(Exception):
    """A failed statement. Its text names the cause and the place, and ends with a remedy if one is known."""

    kind: str
    """`syntax`, `invalid`, `unsupported`, `data`, `io`, `memory`, `cancelled`, `closed` or `internal`."""
    hint: str | None
    """What to try."""

    def __init__(self, message: str, kind: str = "invalid", hint: str | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.hint = hint


class InterfaceError(Error):
    """A connection or a cursor is closed."""


class DatabaseError(Error):
    """An error of the engine."""


class DataError(DatabaseError):
    """A value or a file's content is wrong: a bad cast, an overflow, a damaged file."""


class OperationalError(DatabaseError):
    """The system refused a read or a write, or something does not fit the memory limit."""


class IntegrityError(DatabaseError):
    """Never raised, since there are no constraints."""


class InternalError(DatabaseError):
    """A fault in mrsql."""


class ProgrammingError(DatabaseError):
    """The statement is wrong: its syntax, a name, a type or a parameter."""


class NotSupportedError(DatabaseError):
    """Valid SQL, or an Arrow type, that mrsql does not take."""


_CLASSES: dict[str, type[Error]] = {
    "syntax": ProgrammingError,
    "invalid": ProgrammingError,
    "unsupported": NotSupportedError,
    "data": DataError,
    "internal": InternalError,
}

_PARAMETER_HINT = "give it one with --param"
_OWN_PARAMETER_HINT = "give it one in params"

# Tracebacks and pickles should give the public names.
for _class in (Warning, Error, InterfaceError, DatabaseError, *DatabaseError.__subclasses__()):
    _class.__module__ = "mrsql"


def of_kind(kind: str, message: str, hint: str | None = None) -> Error:
    """The exception for an error of the engine, whose message has its hint already."""
    if hint is not None and hint.startswith(_PARAMETER_HINT):
        message, hint = message.removesuffix(hint) + _OWN_PARAMETER_HINT, _OWN_PARAMETER_HINT
    return _CLASSES.get(kind, OperationalError)(message, kind, hint)


def invalid(message: str, hint: str) -> Error:
    return of_kind("invalid", f"{message}\nhint: {hint}", hint)
