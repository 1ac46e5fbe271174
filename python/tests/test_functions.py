"""Scalar functions, map steps and reduce steps."""

import itertools
import traceback

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import mrsql

ROWS = "SELECT nullif(range * range % 101, 4) AS k, range * 7919 % 1000 AS o, range AS n FROM range(20000)"


@pytest.mark.parametrize(
    "double",
    [
        lambda n: pc.multiply(n, 2),
        lambda n: n.to_pandas() * 2,
        lambda n: pl.from_arrow(n) * 2,
        lambda n: [it and it * 2 for it in n.to_pylist()],
        lambda n: pa.chunked_array([pc.multiply(n[:1], 2), pc.multiply(n[1:], 2)]),
    ],
)
def test_a_scalar_function_returns_any_kind_of_column(tiny, double):
    tiny.create_function("twice", double, "BIGINT")
    result = tiny.sql("SELECT twice(nullif(range, 1)) FROM range(500)")
    assert result.fetchall() == [(None if n == 1 else 2 * n,) for n in range(500)]


def test_a_scalar_function_of_texts_and_constants(db):
    db.create_function("Glue", lambda a, b: pc.binary_join_element_wise(a, b, "-"), pa.string())
    assert db.sql("SELECT glue(range::VARCHAR, 'x') AS g FROM range(3) WHERE g <> '1-x'").fetchall() == [
        ("0-x",),
        ("2-x",),
    ]
    assert db.sql("SELECT glue('a', 'b') FROM range(0)").fetchall() == []


def test_a_function_of_no_arguments(db):
    calls = itertools.count()
    db.create_function("call_number", lambda: next(calls), "INT", volatile=True)
    assert db.sql("SELECT count(*), count(DISTINCT call_number()) FROM range(50000)").fetchall() == [(50000, 50000)]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda n: n[1:], "gave 2 values for 3 rows"),
        (lambda n: ["x"] * 3, "result of f"),
        (lambda n: [0.5] * 3, "not a whole number"),
    ],
)
def test_a_scalar_function_that_breaks_its_word(db, function, message):
    db.create_function("f", function, "INT")
    with pytest.raises(mrsql.DataError, match=message):
        db.sql("SELECT f(range) FROM range(3)").fetchall()


@pytest.mark.parametrize("function", [pc.sum, lambda n: None, lambda n: "abc"])
def test_one_value_does_not_pass_for_a_column(db, function):
    db.create_function("f", function, "VARCHAR")
    with pytest.raises(TypeError, match="a value for each row"):
        db.sql("SELECT f(range) FROM range(3)").fetchall()


def test_map_batches_keeps_the_order(tiny):
    def odd(rows):
        return rows.filter(pc.equal(pc.bit_wise_and(rows["n"], 1), 1)).select(["n"])

    assert tiny.sql(ROWS).map_batches(odd, "n INT").fetchall() == [(n,) for n in range(1, 20000, 2)]
    ordered = tiny.sql(f"{ROWS} ORDER BY n DESC").map_batches(odd, pa.schema({"n": pa.int64()}))
    assert ordered.fetchall() == [(n,) for n in range(19999, 0, -2)]


@pytest.mark.parametrize("connection", ["db", "tiny"])
def test_map_groups_gets_each_group_whole_and_in_order(request, connection):
    def listed(group):
        return {"k": group["k"][:1], "ns": [group["n"].to_pylist()]}

    db = request.getfixturevalue(connection)
    groups = db.sql(ROWS).map_groups(["k"], listed, "k BIGINT, ns BIGINT[]", order_by=["o DESC"])
    expected = duckdb.sql(f"SELECT k, list(n ORDER BY o DESC, n) FROM ({ROWS}) GROUP BY k ORDER BY k").fetchall()
    assert db.sql("FROM groups ORDER BY k").fetchall() == expected
    assert "listed, once for each group" in groups.explain()


def test_many_small_groups_with_results_of_every_kind(db, tmp_path):
    (tmp_path / "one.csv").write_text("n\n-1\n")
    kinds = [
        lambda n: None,
        lambda n: pa.table({"n": [n]}),
        lambda n: pa.table({"n": pa.array([n], pa.int32())}),
        lambda n: pa.record_batch({"N": [n]}),
        lambda n: pd.DataFrame({"n": [0, n]}).iloc[[1]],
        lambda n: pl.DataFrame({"other_name": [n]}),
        lambda n: db.sql("SELECT ? AS n", [n]),
        lambda n: pa.table({"n": [n]}).to_reader(),
        lambda n: tmp_path / "one.csv",
        lambda n: pa.table({"n": []}),
    ]

    def one(group):
        n = group["n"][0].as_py()
        return kinds[n % 10](n)

    result = db.sql("SELECT range AS n FROM range(200)").map_groups("n", one, "n BIGINT")
    assert sorted(result.fetchall()) == sorted((-1 if n % 10 == 8 else n,) for n in range(200) if n % 10 not in (0, 9))


def test_columns_are_matched_by_name(db):
    result = db.sql("SELECT 1 AS a, 'x' AS b")
    assert result.map_batches(lambda rows: rows, "b VARCHAR, a DOUBLE").fetchall() == [("x", 1.0)]
    with pytest.raises(mrsql.DataError, match="its columns are a, b, and the schema has a"):
        result.map_batches(lambda rows: rows, "a INT").fetchall()


def test_keys_of_several_columns_and_nulls_first(db):
    rows = db.sql("FROM (VALUES ('a', 1.0, 1), ('a', 1.0, NULL), ('a', NULL, 2), (NULL, NULL, 3)) t(s, x, \"o desc\")")
    first = rows.map_groups(["S", "x"], lambda group: {"o": group["o desc"][:1]}, "o INT", "o desc NULLS FIRST")  # noqa: F841
    assert db.sql("FROM first ORDER BY o").fetchall() == [(2,), (3,), (None,)]


def test_no_rows_call_no_function(db):
    nothing = db.sql("FROM range(0)")
    assert nothing.map_groups("range", pytest.fail, "n INT").arrow() == pa.table({"n": pa.array([], pa.int32())})
    assert nothing.map_batches(pytest.fail, "n INT").fetchall() == []


@pytest.mark.parametrize(
    ("keys", "schema", "order_by", "message"),
    [
        ("kk", "n INT", None, "no column named kk"),
        ("k", "n INT", "o sideways", "no column named o sideways"),
        ([], "n INT", None, "at least one key"),
        ("k", "n", None, "not a list of columns"),
        ("k", "", None, "not a list of columns|at least one column"),
        ("k", "n BANANA", None, "BANANA"),
        ("k", "n INT, N INT", None, "declared twice"),
    ],
)
def test_a_wrong_step_is_refused_at_once(db, keys, schema, order_by, message):
    with pytest.raises(mrsql.Error, match=message):
        db.sql(ROWS).map_groups(keys, lambda group: group, schema, order_by)


class Mine(Exception):
    pass


@pytest.mark.parametrize("read", [mrsql.Result.fetchall, list, lambda it: it.batches().read_all(), pa.table, repr])
def test_an_exception_comes_back_as_itself(db, read):
    raised = Mine("it")

    def fail(*_):
        raise raised

    db.create_function("fail", fail, "INT")
    rows = db.sql(ROWS)
    for result in (
        db.sql("SELECT fail(n) FROM rows"),
        rows.map_batches(fail, "n INT"),
        rows.map_groups("k", fail, "n INT"),
    ):
        with pytest.raises(Mine) as caught:
            read(result)
        assert caught.value is raised
        assert "in fail" in "".join(traceback.format_tb(raised.__traceback__))


def test_a_late_exception_comes_out_of_a_stream(db):
    def fail_late(rows):
        if rows["range"][-1].as_py() > 100_000:
            raise Mine
        return rows

    reader = db.sql("FROM range(1000000)").map_batches(fail_late, "n BIGINT").batches()
    assert reader.read_next_batch().num_rows > 0
    with pytest.raises(Mine):
        reader.read_all()


def test_a_group_that_cannot_fit_names_its_key():
    rows = mrsql.connect(memory_limit="128MiB").sql(
        "SELECT 'hot' AS k, repeat('x', 1000) || range AS s FROM range(60000)"
    )
    with pytest.raises(mrsql.OperationalError, match="the group with k = hot") as caught:
        rows.map_groups("k", lambda group: None, "n INT").fetchall()
    assert caught.value.kind == "memory"


def test_groups_stay_within_the_memory_limit(script):
    grown = script("""
        import mrsql, pyarrow as pa
        def kib(name):
            return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith(name))
        db = mrsql.connect(memory_limit="128MiB")
        db.sql("FROM range(1)").map_batches(lambda rows: {"n": [1]}, "n INT").fetchall()
        before = kib("VmRSS")
        rows = db.sql("SELECT range % 1000 AS k, repeat('x', 1000) || range AS s FROM range(400000)")
        same = rows.map_groups("k", lambda group: group, "k INT, s VARCHAR")
        assert sum(batch.num_rows for batch in same.batches()) == 400000
        assert same.profile["stages"][0]["counters"]["spilled_bytes"] > 0
        print((kib("VmHWM") - before) // 1024)
    """)
    assert int(grown) <= 128
