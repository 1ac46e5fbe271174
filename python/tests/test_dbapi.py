"""DB-API 2.0."""

import pandas as pd
import pytest

import mrsql


def test_a_cursor_inserts_and_fetches(db):
    with db.cursor() as cursor:
        assert cursor.execute("CREATE TABLE t (n INT, s VARCHAR, d DATE, b BLOB)").description is None
        day = mrsql.Date(2024, 1, 2)
        cursor.executemany("INSERT INTO t VALUES (?, ?, ?, ?)", [(n, None, day, mrsql.Binary(b"x")) for n in range(5)])
        db.commit()
        cursor.execute("FROM t WHERE n >= $least", {"least": 0})
        assert [column[:2] for column in cursor.description] == [
            ("n", mrsql.NUMBER), ("s", mrsql.STRING), ("d", mrsql.DATETIME), ("b", mrsql.BINARY),
        ]  # fmt: skip
        assert cursor.description[0][1] != mrsql.STRING
        assert cursor.fetchone() == (0, None, day, b"x")
        assert [len(rows) for rows in (cursor.fetchmany(), cursor.fetchmany(2), list(cursor), cursor.fetchall())] == [
            1,
            2,
            1,
            0,
        ]
        assert cursor.fetchone() is None
    with pytest.raises(mrsql.InterfaceError):
        cursor.fetchone()


def test_cursors_stream_side_by_side(db):
    first, second = (db.execute("FROM range(?, 1000000000000000)", [start]) for start in (0, 10))
    db.sql("CREATE TABLE t AS SELECT 1")
    assert (first.fetchmany(2), second.fetchone(), first.fetchone()) == ([(0,), (1,)], (10,), (2,))


def test_a_cursor_that_has_failed_never_seems_to_have_ended(db):
    cursor = db.execute("SELECT CASE WHEN range < 100000 THEN 1 ELSE error('late') END FROM range(200000)")
    with pytest.raises(mrsql.Error, match="late"):
        cursor.fetchall()
    with pytest.raises(mrsql.Error):
        cursor.fetchall()


def test_misuse(db):
    with pytest.raises(mrsql.ProgrammingError):
        db.cursor().fetchall()
    db.close()
    with pytest.raises(mrsql.InterfaceError):
        db.sql("SELECT 1")


@pytest.mark.filterwarnings("ignore:pandas only supports SQLAlchemy")
def test_pandas_reads_sql(db):
    query = "SELECT range % 2 AS k, sum(range) AS s FROM range(?) GROUP BY k ORDER BY k"
    assert pd.read_sql(query, db, params=[4]).to_dict("list") == {"k": [0, 1], "s": [2, 4]}
    assert [len(chunk) for chunk in pd.read_sql("FROM range(25)", db, chunksize=10)] == [10, 10, 5]
