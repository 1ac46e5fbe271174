"""SQL over files and Arrow data, with your own function on each sorted group of a table larger than memory.

>>> import mrsql
>>> mrsql.sql("SELECT 6 * $n AS answer", {"n": 7}).fetchall()
[(42,)]

The module is also a DB-API 2.0 driver.
"""

from ._connection import Connection, connect, create_function, default_connection, register, sql
from ._dbapi import (
    BINARY,
    DATETIME,
    NUMBER,
    ROWID,
    STRING,
    Binary,
    Cursor,
    Date,
    DateFromTicks,
    Time,
    TimeFromTicks,
    Timestamp,
    TimestampFromTicks,
    apilevel,
    paramstyle,
    threadsafety,
)
from ._errors import (
    DatabaseError,
    DataError,
    Error,
    IntegrityError,
    InterfaceError,
    InternalError,
    NotSupportedError,
    OperationalError,
    ProgrammingError,
    Warning,
)
from ._native import VERSION as _VERSION
from ._result import Result

__version__: str = _VERSION

__all__ = [
    "BINARY", "DATETIME", "NUMBER", "ROWID", "STRING", "Binary", "Connection", "Cursor", "DataError", "DatabaseError",
    "Date", "DateFromTicks", "Error", "IntegrityError", "InterfaceError", "InternalError", "NotSupportedError",
    "OperationalError", "ProgrammingError", "Result", "Time", "TimeFromTicks", "Timestamp", "TimestampFromTicks",
    "Warning", "apilevel", "connect", "create_function", "default_connection", "paramstyle", "register", "sql",
    "threadsafety",
]  # fmt: skip
