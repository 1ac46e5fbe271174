"""Python's values to and from SQL's. The native module calls the `to_` functions and `Decimal` by name."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any

from ._errors import of_kind

_EPOCH = datetime(1970, 1, 1)
_EPOCH_DAY = _EPOCH.toordinal()
_INFINITE_DAYS = 2**31 - 1
_INFINITE_MICROS = 2**63 - 1
_MOST_DIGITS = 38


def _out_of_range(type_name: str) -> Exception:
    hint = "cast it to VARCHAR, or read it with arrow()"
    return of_kind("data", f"a value of type {type_name} is beyond the range of Python's\nhint: {hint}", hint)


def to_date(days: int) -> date:
    if abs(days) == _INFINITE_DAYS:
        return date.max if days > 0 else date.min
    try:
        return date.fromordinal(_EPOCH_DAY + days)
    except (ValueError, OverflowError):
        raise _out_of_range("DATE") from None


def to_time(micros: int) -> time:
    if micros >= 86_400_000_000:
        raise _out_of_range("TIME")
    return to_naive(micros).time()


def to_naive(micros: int) -> datetime:
    if abs(micros) == _INFINITE_MICROS:
        return datetime.max if micros > 0 else datetime.min
    try:
        return _EPOCH + timedelta(0, 0, micros)
    except OverflowError:
        raise _out_of_range("TIMESTAMP") from None


def to_aware(micros: int) -> datetime:
    return to_naive(micros).replace(tzinfo=timezone.utc)


def to_timedelta(micros: int) -> timedelta:
    try:
        return timedelta(0, 0, micros)
    except OverflowError:
        raise _out_of_range("INTERVAL") from None


def parameter(value: object) -> str | tuple[str, str] | None:
    """A text as it is, or else the name of the value's SQL type and the value in JSON, from which the engine casts it."""
    type_name, (encoded,) = _column([value])
    if encoded is None or type_name == "VARCHAR":
        return encoded if isinstance(encoded, str) else None
    return type_name, json.dumps(encoded, ensure_ascii=False)


def _unwrapped(value: Any) -> Any:
    """Python's own value for one of NumPy, pandas or pyarrow."""
    library = type(value).__module__.partition(".")[0]
    if library == "pandas" and (value is sys.modules["pandas"].NA or value is sys.modules["pandas"].NaT):
        return None
    if library == "numpy" and value.dtype.kind in "mM":
        # In nanoseconds these would turn into bare integers.
        value = value.astype(f"{value.dtype.kind}8[us]")
    if library in ("numpy", "pandas", "pyarrow", "polars"):
        for method in ("as_py", "to_pylist", "to_list", "tolist"):
            if hasattr(value, method):
                return getattr(value, method)()
    return value


def _column(values: Sequence[object]) -> tuple[str, list[object]]:
    """The one type that holds all the values, and each as JSON can spell it."""
    values = [_unwrapped(value) for value in values]
    present = [value for value in values if value is not None]
    type_name, encoded = _present(present) if present else ("INTEGER", [])
    items = iter(encoded)
    return type_name, [None if value is None else next(items) for value in values]


def _present(values: list[Any]) -> tuple[str, Sequence[object]]:
    def are(*kinds: type) -> bool:
        return all(isinstance(value, kinds) for value in values)

    if are(bool):
        return "BOOLEAN", values
    if are(int) and all(-(2**63) <= value < 2**63 for value in values):
        return "INTEGER" if all(abs(value) < 2**31 for value in values) else "BIGINT", [int(value) for value in values]
    if are(int, Decimal) and all(Decimal(value).is_finite() for value in values):
        return _decimal_type([Decimal(value) for value in values]), [f"{Decimal(value):f}" for value in values]
    if are(int, float, Decimal):
        return "DOUBLE", [number if math.isfinite(number) else str(number) for number in map(float, values)]
    if are(str):
        return "VARCHAR", values
    if are(bytes, bytearray, memoryview):
        return "BLOB", ["".join(f"\\x{byte:02X}" for byte in bytes(value)) for value in values]
    if are(datetime) and len({value.utcoffset() is None for value in values}) == 1:
        type_name = "TIMESTAMP" if values[0].utcoffset() is None else "TIMESTAMPTZ"
        has_nanoseconds = any(getattr(value, "nanosecond", 0) for value in values)
        return type_name + "_NS" * has_nanoseconds, [value.isoformat(" ") for value in values]
    if are(date) and not any(isinstance(value, datetime) for value in values):
        return "DATE", [value.isoformat() for value in values]
    if are(time) and all(value.tzinfo is None for value in values):
        return "TIME", [value.isoformat() for value in values]
    if are(timedelta):
        return "INTERVAL", [f"{it.days} days {it.seconds} seconds {it.microseconds} microseconds" for it in values]
    if "uuid" in sys.modules and are(sys.modules["uuid"].UUID):
        return "VARCHAR", [str(value) for value in values]
    if are(list, tuple, set, frozenset, range):
        item_type, flat = _column([item for value in values for item in value])
        items = iter(flat)
        return f"{item_type}[]", [[next(items) for _ in value] for value in values]
    if are(Mapping) and (names := list(dict.fromkeys(name for value in values for name in value))):
        if not all(isinstance(name, str) for name in names):
            raise of_kind("invalid", "the keys of a dict that is a parameter must be strings")
        members = {name: _column([value.get(name) for value in values]) for name in names}
        fields = ", ".join('"{}" {}'.format(name.replace('"', '""'), member[0]) for name, member in members.items())
        return f"STRUCT({fields})", [{name: members[name][1][at] for name in names} for at in range(len(values))]
    kinds = " and ".join(sorted({type(value).__name__ for value in values}))
    raise of_kind("invalid", f"no SQL type holds this parameter, of {kinds}")


def _decimal_type(numbers: list[Decimal]) -> str:
    scale = max(0, *(-int(number.as_tuple().exponent) for number in numbers))
    digits = max(1, scale + max(0, *(number.adjusted() + 1 for number in numbers)))
    if digits > _MOST_DIGITS:
        raise of_kind("data", f"a parameter has {digits} digits, and a DECIMAL holds {_MOST_DIGITS}")
    return f"DECIMAL({digits}, {scale})"
