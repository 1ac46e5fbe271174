"""Seeded tables with awkward values, written as Parquet."""

from dataclasses import dataclass
from pathlib import Path
from random import Random

import duckdb

SQL_TYPES = {
    "bool": "BOOLEAN",
    "small": "SMALLINT",
    "int": "INTEGER",
    "big": "BIGINT",
    "dec": "DECIMAL(12,2)",
    "wide": "DECIMAL(30,4)",
    "dbl": "DOUBLE",
    "text": "VARCHAR",
    "date": "DATE",
    "ts": "TIMESTAMP",
    "time": "TIME",
    "span": "INTERVAL",
    "list": "INTEGER[]",
    "byte": "UTINYINT",
    "ubig": "UBIGINT",
    "real": "FLOAT",
    "blob": "BLOB",
    "pair": "STRUCT(a INTEGER, b VARCHAR)",
}
COLUMN_KINDS = ["bool", "small", "int", "int", "big", "dec", "wide", "dbl", "text", "text", "date", "ts", "list"]
# Each table also has two of these.
RARE_KINDS = ["time", "byte", "ubig", "real", "blob", "pair"]

EXTREMES = {
    "small": ["32767", "-32768"],
    "int": ["2147483647", "-2147483648", "65536"],
    "big": ["9223372036854775807", "-9223372036854775808", "4294967296", "9007199254740993"],
    "dec": ["9999999999.99", "-9999999999.99", "0.01", "-0.5"],
    "wide": ["99999999999999999999999999.9999", "-18446744073709551616", "0.0001"],
    "dbl": ["nan", "inf", "-inf", "-0.0", "0.0", "1.7e308", "5e-324", "0.1", "-1e15", "2.5"],
    "text": [
        "",
        " ",
        "x" * 300,
        "a long shared prefix",
        "line\nbreak",
        'a,"b"',
        "NULL",
        "Éßñ",
        "日本語",
        "it's",
        "%_\\",
    ],
    "date": ["0001-01-01", "9999-12-31", "1969-12-31", "2000-02-29", "2021-01-03"],
    "ts": ["0001-01-01 00:00:00", "9999-12-31 23:59:59.999999", "1969-12-31 23:59:59.5", "2024-01-31 12:00:00"],
    "byte": ["255", "128"],
    "ubig": ["18446744073709551615", "9223372036854775808"],
    "real": ["nan", "-inf", "-0.0", "3.4e38", "0.1"],
    "blob": ["", r"\x00", r"\xFF\x00", r"a\x00"],
    "pair": ["{a: NULL, b: NULL}", "{a: 1, b: NULL}"],
    "list": ["[]", "[NULL]", "[2147483647, -2147483648]"],
}
WORDS = [
    "a",
    "b",
    "ab",
    "Abc",
    "a b",
    " pad ",
    "12",
    "-7",
    "3.5",
    "true",
    "2024-02-29",
    "a-b-c",
    "a long shared prefix ",
]


@dataclass(frozen=True)
class Column:
    name: str
    kind: str


@dataclass(frozen=True)
class Table:
    """Its column `id` is unique and never NULL."""

    name: str
    rows: int
    columns: list[Column]


def quote(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def value(rng: Random, kind: str, spread: int, extremes: float) -> str:
    """One of about `spread` ordinary values, or an extreme one. Ordinary doubles add up exactly."""
    if kind in EXTREMES and rng.random() < extremes:
        return rng.choice(EXTREMES[kind])
    n = rng.randrange(spread)
    signed = n - spread // 4
    day = f"{1999 + n % 27}-{1 + n % 12:02}-{1 + n * 7 % 28:02}"
    clock = f"{n * 5 % 24:02}:{n * 17 % 60:02}:{n * 29 % 60:02}{'.25' if n % 3 == 1 else ''}"
    return {
        "bool": "true" if n % 2 else "false",
        "dec": f"{signed * 0.35:.2f}",
        "wide": f"{signed * 1.125:.4f}",
        "dbl": f"{signed / 8}",
        "text": WORDS[n % len(WORDS)] + (str(n) if n >= len(WORDS) else ""),
        "byte": str(n % 200),
        "ubig": str(n),
        "real": f"{signed / 4}",
        "blob": WORDS[n % len(WORDS)],
        "pair": f"{{a: {n // 3}, b: {'abc'[n % 3]}}}",
        "date": day,
        "ts": f"{day} {clock}",
        "time": clock,
        "span": f"{signed % 15} months {signed} days {n % 5 * 7} hours",
        "list": "[" + ", ".join("NULL" if (n + at) % 7 == 0 else str((n + at * at) % 5) for at in range(n % 5)) + "]",
    }.get(kind, str(signed))


def cells(rng: Random, kind: str, rows: int, extremes: float) -> list[str | None]:
    """A column that may be mostly NULL, dominated by one value, or sorted."""
    spread = min(rng.choice([3, 12, 40, rows + 1]), 30_000)
    nulls, skew = rng.choice([0, 0, 0.1, 0.1, 0.3, 0.9]), rng.choice([0, 0, 0, 0.7])
    hot = value(rng, kind, spread, extremes)
    values = [hot if rng.random() < skew else value(rng, kind, spread, extremes) for _ in range(rows)]
    if rng.random() < 0.15:
        values.sort()
    return [None if rng.random() < nulls else cell for cell in values]


def create(rng: Random, oracle: duckdb.DuckDBPyConnection, folder: Path, name: str, rows: int) -> Table:
    """Makes a table in the oracle, and the same rows in `folder/name.parquet`."""
    columns = [Column(f"{kind}{at}", kind) for at, kind in enumerate(COLUMN_KINDS + rng.sample(RARE_KINDS, 2))]
    extremes = rng.choice([0, 0.05, 0.3])
    ids = [str(number) for number in range(rows)]
    if rng.random() < 0.5:
        rng.shuffle(ids)
    data = zip(ids, *(cells(rng, column.kind, rows, extremes) for column in columns), strict=True)
    columns.insert(0, Column("id", "int"))
    text = folder / f"{name}.csv"
    fields = ([("" if cell is None else '"' + cell.replace('"', '""') + '"') for cell in row] for row in data)
    text.write_text("".join(",".join(row) + "\n" for row in fields), encoding="utf-8")
    types = ", ".join(f"{column.name}: '{SQL_TYPES[column.kind]}'" for column in columns)
    oracle.execute(
        f"CREATE OR REPLACE TABLE {name} AS FROM read_csv({quote(str(text))}, columns = {{{types}}},"
        " auto_detect = false, header = false, allow_quoted_nulls = false)"
    )
    oracle.execute(f"COPY {name} TO {quote(str(folder / f'{name}.parquet'))} (ROW_GROUP_SIZE 2048)")
    return Table(name, rows, columns)
