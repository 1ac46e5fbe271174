"""Threads, signals, forks, exits, errors, and what a notebook shows."""

import pickle
import subprocess
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pytest

import mrsql

ENDLESS = "FROM range(1000000000000000)"
BUSY = f"SELECT max(hash(range)) {ENDLESS}"


def test_an_error_has_its_kind_and_hint(db):
    with pytest.raises(mrsql.ProgrammingError, match="line 2, column 8") as caught:
        db.sql("CREATE TABLE t AS SELECT 1 AS city;\nSELECT cty FROM t")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.kind, error.hint) == ("invalid", "did you mean city?")
    assert db.sql("FROM t").fetchall() == [(1,)]


def test_settings(tmp_path):
    db = mrsql.connect(reducers=3, combiner=False, temp_directory=tmp_path, time_zone="Asia/Tokyo")
    result = db.sql("SELECT range % 5 AS k, count(*) FROM range(100) GROUP BY k")
    db.sql("SET reducers = 2")
    assert len(result.fetchall()) == 5
    assert result.profile["stages"][0]["reducers"] == 3
    assert db.sql("SELECT TIMESTAMPTZ '2024-01-01 00:00:00+00'::VARCHAR").fetchone() == ("2024-01-01 09:00:00+09",)
    with pytest.raises(mrsql.Error, match="no setting 'colour'"):
        mrsql.connect(colour="red")


def test_copy_runs_at_once_and_has_a_profile(db, tmp_path):
    t = pa.table({"n": [2, 1]})  # noqa: F841
    done = db.sql(f"COPY (FROM t ORDER BY n) TO '{tmp_path}/out.csv'")
    assert (tmp_path / "out.csv").read_text() == "n\n1\n2\n"
    assert (done.columns, done.fetchall(), done.profile["stages"][0]["counters"]["map_input_records"]) == ([], [], 2)


def test_remarks_are_warnings(db, tmp_path):
    (tmp_path / "x.csv").write_text("a,b\n1,2\n3\n4,5\n")
    with pytest.warns(mrsql.Warning, match="skipped"):
        assert len(db.sql("FROM read_csv(?, ignore_errors = true)", [str(tmp_path / "x.csv")]).fetchall()) == 2


def test_setseed_makes_later_queries_repeatable():
    def draws():
        db = mrsql.connect()
        db.sql("SELECT setseed(0.5)")
        return [db.sql("SELECT random()").fetchone() for _ in range(2)]

    first = draws()
    assert first == draws() and first[0] != first[1]


def test_scripts_run_only_when_allowed(db):
    query = "SELECT TRANSFORM (range) USING 'cat' AS (n INT) FROM range(2)"
    with pytest.raises(mrsql.Error):
        db.sql(query).fetchall()
    assert mrsql.connect(allow_scripts=True).sql(query).fetchall() == [(0,), (1,)]


def test_threads_share_a_connection(db):
    db.sql("CREATE TABLE log (n INT)")

    def work(n):
        db.register(f"t{n}", {"n": [n]})
        db.sql(f"INSERT INTO log FROM t{n}")
        return db.sql(f"SELECT n + ? FROM t{n}", [n]).fetchone()

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(60))) == [(2 * n,) for n in range(60)]
    assert db.sql("FROM log ORDER BY n").fetchall() == [(n,) for n in range(60)]


def test_a_running_statement_holds_up_no_query_and_loses_no_change(db):
    inside, go_on = threading.Event(), threading.Event()
    db.create_function("wait", lambda n: (inside.set(), go_on.wait(60), n)[-1], "INT")
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(db.sql, "CREATE TABLE slow AS SELECT wait(range) FROM range(1)")
        assert inside.wait(60)
        db.register("quick", {"n": [5]})
        assert db.sql("FROM quick").fetchall() == [(5,)]
        go_on.set()
        slow.result()
    assert db.sql("FROM slow, quick").fetchall() == [(0, 5)]


def test_a_function_calls_back(db):
    def total(group):
        rows = group  # noqa: F841
        db.sql("INSERT INTO log SELECT count(*) FROM rows")
        return db.sql("SELECT sum(range) FROM rows")

    db.sql("CREATE TABLE log (n INT)")
    totals = db.sql("SELECT range % 3 AS k, range FROM range(9)").map_groups("k", total, "s INT")
    assert sorted(totals.fetchall()) == [(9,), (12,), (15,)]
    assert db.sql("FROM log").fetchall() == [(3,)] * 3
    with pytest.raises(mrsql.Error, match="a function cannot change the connection"):
        db.sql("CREATE TABLE totals AS FROM totals")


@pytest.mark.parametrize(
    "call",
    [
        f"db.sql({BUSY!r}).fetchall()",
        f"db.sql({BUSY!r}).batches()",
        f"db.sql('CREATE TABLE t AS ' + {BUSY!r})",
        f"db.sql(\"COPY ({BUSY}) TO 'out/'\")",
        f"pa.table(db.sql('FROM range(100000) UNION ALL ' + {BUSY!r}))",
        f"list(db.sql('FROM range(100000) UNION ALL ' + {BUSY!r}))",
        "db.sql('FROM range(100000)').map_groups('range', lambda group: time.sleep(0.01), 'n INT').fetchall()",
        "db.sql('FROM range(1)').map_batches(lambda rows: time.sleep(1000), 'n INT').fetchall()",
    ],
)
def test_ctrl_c_stops_a_job_and_the_connection_lives_on(script, call):
    """The signal comes from a Python thread, which runs only if the job has released the GIL."""
    printed = script(f"""
        import os, signal, threading, time, mrsql, pyarrow as pa
        signal.signal(signal.SIGINT, signal.default_int_handler)
        db = mrsql.connect()
        try:
            threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
            {call}
        except KeyboardInterrupt:
            print(db.sql("CREATE TABLE t AS SELECT 1; FROM t").fetchall(), os.path.exists("out"))
    """)
    assert printed == "[(1,)] False"


def test_a_dropped_stream_ends_its_threads(script):
    printed = script(f"""
        import os, time, mrsql, pyarrow as pa
        def threads():
            return [it for it in os.listdir("/proc/self/task") if name(it) == "mrsql"]
        def name(task):
            try:
                return open(f"/proc/self/task/{{task}}/comm").read().strip()
            except OSError:
                return ""
        result = mrsql.sql({ENDLESS!r}).map_batches(lambda rows: rows, "n BIGINT")
        # The thread that watches memory has the same name, and stays.
        for start in (iter, mrsql.Result.batches, pa.RecordBatchReader.from_stream):
            stream = start(result)
            next(stream)
            assert len(threads()) > 1
            del stream
            while len(threads()) > 1:
                time.sleep(0.01)
        print(result.fetchone())
    """)
    assert printed == "(0,)"


def test_python_exits_with_jobs_running(script):
    printed = script(f"""
        import threading, time, mrsql, pyarrow as pa
        def in_background(result):
            def read():
                try:
                    result.fetchall()
                except mrsql.Error:
                    pass
            threading.Thread(target=read, daemon=True).start()
        rows = mrsql.sql({ENDLESS!r})
        half_read = rows.map_batches(lambda batch: batch, "n BIGINT").batches()
        next(half_read)
        in_background(mrsql.sql({BUSY!r}))
        in_background(rows.map_batches(lambda batch: None, "n BIGINT"))
        is_spinning = threading.Event()
        def spin(batch):
            while True:
                is_spinning.set()
        in_background(rows.map_batches(spin, "n BIGINT"))
        is_spinning.wait()
        print("bye")
    """)
    assert printed == "bye"


def test_a_forked_child_works_and_leaves_its_parent_alone(script):
    printed = script(f"""
        import os, sys, mrsql
        db = mrsql.connect()
        db.sql("CREATE TABLE t AS SELECT hash(range) AS n FROM range(500000)")
        total = db.sql("SELECT sum(n) FROM t").fetchall()
        stream = iter(db.sql({ENDLESS!r}))
        next(stream)
        if os.fork() == 0:
            assert db.sql("SELECT sum(n) FROM t").fetchall() == total
            try:
                sum(1 for _ in stream)
            except mrsql.Error as error:
                print("forked" in str(error))
            del stream
            db.sql("CREATE TABLE u AS FROM range(500000); DROP TABLE t")
            sys.exit(0)
        assert os.wait()[1] == 0
        db.sql("INSERT INTO t SELECT 0 FROM range(500000)")
        print(db.sql("SELECT sum(n) FROM t").fetchall() == total, next(stream))
    """)
    assert printed == "True\nTrue (1,)"


def test_nothing_heavy_is_imported_or_needed(script):
    printed = script("""
        import sys, mrsql
        print(mrsql.sql("SELECT ?::DATE, 1.5", ["2024-01-02"]).fetchall())
        print([name for name in ("pyarrow", "pandas", "polars", "numpy") if name in sys.modules])
        sys.modules["pyarrow"] = None
        print(mrsql.sql("SELECT 'a'").pl().rows())
    """)
    assert printed == "[(datetime.date(2024, 1, 2), Decimal('1.5'))]\n[]\n[('a',)]"


def test_a_notebook_gets_an_escaped_table_of_the_first_rows(db):
    result = db.sql(f"SELECT '<script>' || chr(27) AS \"<b>\", nullif(range, 0) AS n {ENDLESS}")
    page = result._repr_html_()
    assert "<th>&lt;b&gt;<br>" in page and "<td>&lt;script&gt;" in page and "<td><i>NULL</i></td>" in page
    assert page.count("<tr>") == 21 and "the first 20 rows" in page
    assert "\x1b" not in repr(result) and "<script>" in repr(result)


def test_plans_and_key_ranges_are_shown(db):
    query = "SELECT '<' || range AS k FROM range(1000) ORDER BY k"
    assert repr(db.sql(f"EXPLAIN {query}")) == db.sql(query).explain().rstrip("\n")
    comparison = db.sql(f"EXPLAIN COMPARE {query}")
    assert [row[0] for row in comparison.fetchall()] == ["partial", "single", "range"]
    assert "█" in repr(comparison) and "&lt;0 → " in comparison._repr_html_()


def test_a_long_job_shows_progress_in_a_notebook(monkeypatch):
    import IPython.display

    drawn, is_drawn = [], threading.Event()

    def draw(bundle, **_):
        drawn.append(bundle["text/plain"])
        is_drawn.set()
        return types.SimpleNamespace(update=draw)

    monkeypatch.setattr(IPython, "get_ipython", lambda: types.SimpleNamespace(kernel=None))
    monkeypatch.setattr(IPython.display, "display", draw)
    mrsql.connect().sql("FROM range(9)").map_batches(lambda rows: is_drawn.wait(60) and None, "n INT").fetchall()
    assert drawn[0].startswith("stage 1/1") and drawn[-1] == ""


@pytest.mark.parametrize("program", [[Path(sys.executable).with_name("mrsql")], [sys.executable, "-m", "mrsql"]])
def test_the_command(program):
    def run(*args):
        done = subprocess.run([*program, *args], input="n\n2\n3\n", capture_output=True, text=True, check=False)
        return done.returncode, done.stdout

    assert run("-c", "SELECT sum(n) AS s FROM '/dev/stdin'") == (0, "s\n5\n")
    assert run("--version") == (0, f"mrsql {mrsql.__version__}\n")
    assert [run("-c", "SELECT nothing"), run("--nonsense")] == [(1, ""), (2, "")]


def test_standard_input_is_read_by_a_lazy_query():
    code = "import mrsql; print(mrsql.sql(\"SELECT sum(n) FROM '/dev/stdin'\").fetchall())"
    assert (
        subprocess.check_output([sys.executable, "-c", code], input="n\n" + "1\n" * 500_000, text=True)
        == "[(500000,)]\n"
    )
