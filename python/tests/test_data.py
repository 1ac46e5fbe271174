"""Tables in, results out, and parameters."""

import gc
import math
import uuid
import weakref
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import mrsql

LONG = "a text that is too long to lie inside its view"
UTC = timezone.utc
MOMENT = datetime(2024, 2, 29, 1, 2, 3, 456000)

COLUMNS = [
    (pa.null(), [None, None]),
    (pa.bool_(), [True, False]),
    (pa.int8(), [-128, 127]),
    (pa.uint64(), [0, 2**64 - 1]),
    (pa.float16(), [1.5, -2.0]),
    (pa.float32(), [1.5, math.inf]),
    (pa.float64(), [0.1, -1e300]),
    (pa.string(), ["", LONG, "é"]),
    (pa.large_string(), ["", LONG]),
    (pa.string_view(), ["", LONG]),
    (pa.binary(), [b"\xff\x00", LONG.encode()]),
    (pa.large_binary(), [b"", b"\xff"]),
    (pa.binary(2), [b"ab", b"\x00\xff"]),
    (pa.date32(), [date(1, 1, 1), date(9999, 12, 31)]),
    (pa.date64(), [date(1969, 12, 31), date(2024, 2, 29)]),
    (pa.time32("s"), [time(0), time(23, 59, 59)]),
    (pa.time64("ns"), [time(0), time(23, 59, 59, 999999)]),
    (pa.timestamp("ms"), [MOMENT, MOMENT.replace(year=1904)]),
    (pa.timestamp("ns"), [MOMENT, MOMENT.replace(year=1904)]),
    (pa.timestamp("us", "Asia/Tokyo"), [MOMENT.replace(tzinfo=UTC), MOMENT.replace(year=1960, tzinfo=UTC)]),
    (pa.duration("us"), [timedelta(days=-3, microseconds=1), timedelta(days=400)]),
    (pa.decimal128(4, 2), [Decimal("12.50"), Decimal("-0.01")]),
    (pa.decimal256(38, 10), [Decimal("1234567890123456789012345678.0123456789"), Decimal(0)]),
    (pa.dictionary(pa.int8(), pa.string()), ["x", LONG]),
    (pa.dictionary(pa.int32(), pa.int64()), [5, 7]),
    (pa.run_end_encoded(pa.int32(), pa.string()), ["x", "x", LONG]),
    (pa.list_(pa.string()), [[], [LONG, None]]),
    (pa.large_list(pa.list_(pa.int32())), [[[1], None], [[2, 3]]]),
    (pa.list_(pa.int32(), 2), [[1, None], [2, 3]]),
    (pa.list_view(pa.int32()), [[1], [2, 3]]),
    (pa.struct([("a", pa.int32()), ("b", pa.list_(pa.string()))]), [{"a": 1, "b": [LONG]}, {"a": None, "b": None}]),
]


@pytest.mark.parametrize(("kind", "values"), COLUMNS, ids=[str(kind) for kind, _ in COLUMNS])
def test_every_type_goes_in_and_out_sliced_and_chunked(tiny, kind, values):
    values = [*values, None] * 40
    whole = pa.array(values, kind)
    column = pa.chunked_array([whole[1:50], whole[:0], whole[50:]])
    tiny.register("t", pa.table({"n": range(1, len(values)), "v": column}))
    assert tiny.sql("SELECT v FROM t").fetchall() == [(value,) for value in values[1:]]
    for result in (tiny.sql("FROM t ORDER BY n DESC").arrow(), pa.table(tiny.sql("FROM t ORDER BY n DESC"))):
        result.validate(full=True)
        assert tiny.sql("SELECT v FROM result").fetchall() == [(value,) for value in values[:0:-1]]
    assert len(tiny.sql("FROM t").df()) == len(tiny.sql("FROM t").pl()) == len(values) - 1


def test_maps_and_rows_as_values(db):
    t = pa.table({"m": pa.array([[("a", 1)], [], None], pa.map_(pa.string(), pa.int32()))})
    assert db.sql("FROM t").fetchall() == [({"a": 1},), ({},), (None,)]
    assert db.sql("FROM t").arrow()["m"].to_pylist() == t["m"].to_pylist()
    assert db.sql("SELECT (1, 'a'), MAP([[1]], [2]), '[1]'::JSON").fetchall() == [((1, "a"), [([1], 2)], "[1]")]


def test_a_date_that_python_cannot_hold_is_an_error(db):
    with pytest.raises(mrsql.DataError, match="DATE is beyond"):
        db.sql("SELECT DATE '9999-12-31' + 1").fetchall()


@pytest.mark.parametrize(
    ("column", "name"),
    [
        (pa.array([1], pa.decimal256(50, 0)), "Decimal256"),
        (pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([1])]), "Union"),
    ],
)
def test_a_type_that_cannot_be_held_is_refused_by_name(db, column, name):
    with pytest.raises(mrsql.NotSupportedError, match=f'column "odd".*{name}'):
        db.register("t", pa.table({"odd": column}))


def test_what_is_no_table_is_refused(db):
    with pytest.raises(TypeError, match="unlike int"):
        db.register("t", 3)
    with pytest.raises(mrsql.Error):
        db.register("t", pa.chunked_array([[1]]))
    with pytest.raises(mrsql.Error, match="at least one column"):
        db.register("t", pa.table({}))
    with pytest.raises(mrsql.NotSupportedError, match="Period"):
        db.register("t", pd.DataFrame({"p": pd.period_range("2020-01", periods=1, freq="M")}))


def test_numbers_are_not_copied(db):
    t = pa.table({"n": np.arange(100_000)})
    assert db.sql("FROM t").arrow()["n"].chunk(0).buffers()[1].address == t["n"].chunk(0).buffers()[1].address


def test_a_sliced_struct_is_a_table(db):
    rows = pa.chunked_array([pa.array([{"a": 1}, {"a": 2}, {"a": 3}])[1:]])  # noqa: F841
    assert db.sql("FROM rows").fetchall() == [(2,), (3,)]


def test_frames_of_three_libraries_join(db):
    people = pd.DataFrame({"id": [1, 2, 3], "kind": pd.Categorical(["a", "b", None]), "x": [0.5, np.nan, 2]})
    db.register("people", people[people.id != 2])
    db.register(
        "towns",
        pl.DataFrame(
            {"id": [1, 3], "town": pl.Series(["Oslo", LONG], dtype=pl.Categorical), "no": None, "none": [[None], []]}
        ),
    )
    db.register("ducks", duckdb.sql("SELECT range AS id, range * 1.5 AS y FROM range(4)"))
    assert db.sql("FROM people JOIN towns USING (id) JOIN ducks USING (id) ORDER BY id").fetchall() == [
        (1, "a", 0.5, "Oslo", None, [None], Decimal("1.5")),
        (3, None, 2.0, LONG, None, [], Decimal("4.5")),
    ]


def test_a_named_index_is_a_column(db):
    db.register("t", pd.DataFrame({"k": ["a"], "v": [1]}).set_index("k"))
    assert db.sql("SELECT k, v FROM t").fetchall() == [("a", 1)]


def test_other_libraries_read_a_result(db, samples):
    query = "SELECT city, sum(quantity * price)::DECIMAL(12, 2) AS s FROM 'testdata/sales.csv' GROUP BY 1 ORDER BY 1"
    result, expected = db.sql(query), duckdb.sql(query).fetchall()
    assert result.fetchall() == list(result) == duckdb.sql("FROM result").fetchall() == expected
    assert pl.DataFrame(result).rows() == result.pl().rows() == expected
    assert pa.table(result) == result.arrow() == result.batches().read_all()


def test_sums_of_integers_are_integers(db):
    result = db.sql(
        "SELECT sum(n) AS s, sum(nullif(n, 2)) AS gap, sum(n + 9223372036854775800) * 4 AS big FROM range(1, 3) t(n) GROUP BY n ORDER BY n"
    )
    assert [[type(value) for value in row] for row in result.fetchall()] == [[int] * 3, [int, type(None), int]]
    frame = result.df()
    assert list(map(str, frame.dtypes)) == ["int64", "Int64", "object"]
    assert frame.big.tolist() == [(2**63 - 7) * 4, (2**63 - 6) * 4]


def test_pandas_gets_exact_integers_and_its_own_times(db):
    frame = db.sql(
        "SELECT n, n, n > 0 AS b, DATE '2024-01-02' AS d, INTERVAL 1 MONTH AS i FROM (VALUES (9007199254740993), (NULL)) t(n)"
    ).df()
    assert frame.iloc[0].tolist() == [2**53 + 1, 2**53 + 1, True, pd.Timestamp("2024-01-02"), pd.Timedelta(days=30)]
    assert list(frame.columns) == ["n", "n_1", "b", "d", "i"]
    frame.loc[0, "d"] = pd.NaT


def test_frames_get_distinct_names_and_durations_at_any_depth(db):
    result, day = db.sql("SELECT [INTERVAL 1 DAY] AS a, (1, 2) AS a, MAP([1], [INTERVAL 1 DAY]) AS m"), timedelta(1)
    assert result.pl().to_dicts() == [{"a": [day], "a_1": {"": 1, "_1": 2}, "m": {1: day}}]
    assert result.df().a_1[0] == {"": 1, "_1": 2}


def test_no_rows_keep_their_columns(db):
    result = db.sql("SELECT 'a' AS s, 1 AS n WHERE false")
    assert (result.columns, result.types, result.fetchall(), result.fetchone()) == (
        ["s", "n"],
        ["VARCHAR", "INTEGER"],
        [],
        None,
    )
    assert result.arrow().schema == result.batches().schema == pa.schema({"s": pa.string(), "n": pa.int32()})
    assert result.df().shape == result.pl().shape == (0, 2)


def numbers(batches, rows=1000):
    made = (pa.record_batch({"n": np.arange(at * rows, (at + 1) * rows)}) for at in range(batches))
    return pa.RecordBatchReader.from_batches(pa.schema({"n": pa.int64()}), made)


def test_a_stream_is_kept_when_a_query_needs_it_twice(db):
    db.register("t", numbers(30, 100_000))
    assert db.sql("SELECT count(*) FROM t WHERE n > (SELECT avg(n) FROM t)").fetchall() == [(1_500_000,)]


def test_a_short_stream_serves_several_queries(db):
    reader = numbers(5)  # noqa: F841
    assert (
        db.sql("SELECT count(*) FROM reader").fetchall()
        == db.sql("SELECT max(n) + 1 FROM reader").fetchall()
        == [(5000,)]
    )


def test_a_long_stream_that_has_gone_is_an_error_and_not_an_empty_table(db):
    reader = numbers(30, 100_000)  # noqa: F841
    assert db.sql("FROM reader ORDER BY n DESC").fetchone() == (2_999_999,)
    with pytest.raises(mrsql.Error, match="only once"):
        db.sql("SELECT count(*) FROM reader").fetchall()


def test_a_stream_that_fails_fails_the_query(db):
    def batches():
        yield pa.record_batch({"n": [1]})
        raise ValueError("the tap is dry")

    db.register("t", pa.RecordBatchReader.from_batches(pa.schema({"n": pa.int64()}), batches()))
    for _ in range(2):
        with pytest.raises(mrsql.Error, match="the tap is dry"):
            db.sql("FROM t").fetchall()


def test_a_result_keeps_what_its_names_meant():
    db = mrsql.connect()
    db.register("t", {"n": [1]})
    db.sql("CREATE VIEW v AS FROM t")
    first = db.sql("SELECT n + $add AS n FROM v", {"add": 10})
    db.register("t", first)
    second, tables = db.sql("SELECT n + $add AS n FROM t", {"add": 100}), db.sql("SHOW TABLES")
    db.unregister("t")
    db.close()
    del db
    gc.collect()
    assert (first.fetchall(), second.fetchall(), tables.fetchall()) == ([(11,)], [(111,)], [("t",), ("v",)])


def test_a_result_keeps_no_table_that_it_does_not_read(db):
    for turn in range(300):
        db.register("t", db.sql("SELECT $n AS t", {"n": turn}))
    assert db.sql("FROM t").fetchall() == [(299,)]


def test_a_table_is_freed_when_nothing_reads_it(db):
    numbers = np.arange(1000)
    is_alive = weakref.ref(numbers)
    db.register("big", {"n": numbers})
    db.register("step", db.sql("SELECT 1 AS n").map_batches(lambda rows: rows, "n INT"))
    db.unregister("big")
    del numbers
    assert db.sql("FROM step").fetchall() == [(1,)]
    assert is_alive() is None


def test_a_chain_of_results_ends_in_an_error(db):
    result = db.sql("SELECT 1 AS n")
    with pytest.raises(mrsql.Error, match="nested queries"):
        for _ in range(1000):
            result = result.map_batches(lambda rows: rows, "n INT")


def test_a_query_runs_when_it_is_read(db, tmp_path):
    path = tmp_path / "it's.csv"
    path.write_text("n\n1\n")
    db.register("t", path)
    result = db.sql("FROM t")
    path.write_text("n\n2\n")
    assert (result.profile, result.fetchall()) == (None, [(2,)])
    assert result.profile["stages"][0]["counters"]["map_input_records"] == 1


def test_a_guess_widens_under_a_result_and_a_step(db, tmp_path):
    path = tmp_path / "late.csv"
    path.write_text("n\n" + "1\n" * 700_000 + "0.5\n" + "1\n" * 700_000)
    db.register("t", path)
    rows = db.sql("FROM t")
    assert rows.arrow()["n"].type == pa.float64()
    stepped = rows.map_batches(lambda batch: batch, "n DOUBLE")  # noqa: F841
    assert db.sql("SELECT sum(n) FROM stepped").fetchall() == [(1_400_000.5,)]


GLOBAL_TABLE = pa.table({"n": [1]})


def test_variables_are_tables_only_for_the_statement(db):
    local, text = pl.DataFrame({"n": [2]}), "testdata/sales.csv"  # noqa: F841
    assert db.sql("FROM global_table UNION ALL FROM local").fetchall() == [(1,), (2,)]
    assert mrsql.sql("FROM local").fetchall() == [(2,)]
    assert db.sql("SHOW TABLES").fetchall() == []
    assert db.sql("CREATE TABLE local AS SELECT n + 1 FROM local; FROM local").fetchall() == [(3,)]
    with pytest.raises(mrsql.ProgrammingError, match="no table named text"):
        db.sql("FROM text")


@pytest.mark.parametrize(
    "value",
    [
        None, True, -7, 2**40, -(2**63), 10**37, 0.1, -math.inf, "", "'; DROP TABLE t; --\0é", b"\x00\xff\\x'",
        Decimal("-12.50"), Decimal("1E+3"), Decimal("0.001"), date(1, 1, 1), time(23, 59, 59, 1), MOMENT,
        MOMENT.replace(tzinfo=timezone(timedelta(hours=5, minutes=30))), timedelta(days=-2, microseconds=7),
        [], [1, None, 2**40], ["a'\"", "NULL", None], [[1.5, math.inf], []], [date(2024, 1, 2)], [b"\xff"],
        {'a" INT) --': 1, "b": ["x"]}, [{"a": 1}, None],
    ],
    ids=repr,
)  # fmt: skip
def test_a_parameter_comes_back_as_it_went(db, value):
    ((back,),) = db.sql("SELECT $v", {"v": value}).fetchall()
    assert back == value
    assert type(back) is type(value)


def test_parameters_of_other_libraries(db):
    key, moment = uuid.uuid4(), pd.Timestamp("2024-01-02 03:04:05.000000006")
    values = [np.int64(3), np.float64(0.5), np.array([1, 2]), pa.scalar("a"), pd.NaT, key, np.datetime64(MOMENT, "ns")]
    assert db.sql("SELECT ?, ?, ?, ?, ?, ?, ?", values).fetchone() == (3, 0.5, [1, 2], "a", None, str(key), MOMENT)
    assert db.sql("SELECT ? AS t", [moment]).df().t[0] == moment


def test_parameters_by_position_and_where_they_are_used(db, samples):
    assert db.sql("SELECT '?', ?-? /* ? */ LIMIT?", (5, 3, 1)).fetchall() == [("?", 2)]
    assert db.sql("SELECT $2, $1", [1, "b"]).fetchall() == [("b", 1)]
    assert db.sql("SELECT DATE '2024-01-02' > $day, 2 IN $ids", {"day": "2024-01-01", "ids": [1, 2]}).fetchall() == [
        (True, True)
    ]
    assert db.sql("SELECT count(*) FROM read_csv(?)", ["testdata/stores.csv"]).fetchall() == [(6,)]


@pytest.mark.parametrize("params", [[], [1, 2], [object()], [[1, "a"]], [10**40], {"other": 1}])
def test_wrong_parameters_are_refused(db, params):
    with pytest.raises(mrsql.Error):
        db.sql("SELECT ?", params)


def test_a_parameter_does_not_outlast_its_call(db):
    db.sql("CREATE TABLE t AS SELECT $n", {"n": 1})
    with pytest.raises(mrsql.Error, match="(?s)has no value.*in params"):
        db.sql("SELECT $n")
