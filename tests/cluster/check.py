"""Checks mrsql on the Spark cluster that tests/cluster/run starts. It takes unittest's arguments."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import unittest
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

MRSQL = os.path.abspath(os.environ["MRSQL"])
MASTER, MASTER_PAGE, WORK = os.environ["CLUSTER_MASTER"], os.environ["CLUSTER_PAGE"], Path(os.environ["CLUSTER_WORK"])
HAS_S3 = "AWS_ENDPOINT_URL" in os.environ
# A small limit makes several tasks of little data, and makes them spill.
SETTINGS = ["--memory", "16MiB", "--reducers", "6"]
SPARK_CONF = [
    "spark.shuffle.io.retryWait=100ms",
    "spark.ui.liveUpdate.period=0",
    "spark.driver.defaultJavaOptions=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.executor.defaultJavaOptions=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
]

TABLES = """
    COPY (SELECT range AS id, range * 7919 % 5003 AS k, md5(range::VARCHAR) AS tag FROM range(150000))
    TO '{root}/orders.parquet' (ROW_GROUP_SIZE 10000);
    COPY (SELECT range * 3 AS id, 'a note on w' || range * range % 997 || ' and w' || range % 89 AS note
          FROM range(150000)) TO '{root}/notes.csv';"""
JOBS = {
    "sort": "FROM '{root}/orders.parquet' ORDER BY k",
    "words": "SELECT word, count(*) AS n FROM (SELECT unnest(string_split(note, ' ')) AS word FROM '{root}/notes.csv')"
    " GROUP BY word",
    "custom": "FROM '{root}/orders.parquet' DISTRIBUTE BY reducer(k % 5) SORT BY tag",
    "window": "SELECT id, sum(id) OVER (PARTITION BY k ORDER BY tag) AS total FROM '{root}/orders.parquet'",
    "join": "SELECT id, tag, note FROM '{root}/orders.parquet' FULL JOIN '{root}/notes.csv' USING (id)",
}


def page(url: str) -> Any:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=30) as response:
        return json.load(response)


def wait_for(condition: Callable[[], object], what: str, seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.05)


def running_tasks() -> list[Path]:
    """The processes of this cluster that are mrsql's tasks."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "cmdline").read_bytes().endswith(b"\0--cluster-task\0"):
                found += [process] if (process / "exe").readlink().is_relative_to(WORK) else []
        except OSError:
            continue
    return found


class Case(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="a folder's #")))

    def mrsql(self, *arguments: str, stdin: str = "", **environment: str) -> subprocess.CompletedProcess[str]:
        command, env = [MRSQL, *SETTINGS, *arguments], os.environ | environment
        return subprocess.run(
            command, check=False, input=stdin, cwd=self.folder, env=env, capture_output=True, text=True, timeout=240
        )

    def local(self, sql: str) -> str:
        done = self.mrsql("-c", sql)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def refusal(self, sql: str, stdin: str = "", **environment: str) -> str:
        done = self.mrsql("--cluster", MASTER, "-c", sql, stdin=stdin, **environment)
        self.assertEqual(done.returncode, 1, done.stderr)
        return done.stderr

    def start(self, *statements: str) -> subprocess.Popen[str]:
        """Runs a script on the cluster. `GATE` in it waits for `let_through`."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.api = f"http://127.0.0.1:{port}/api/v1/applications"
        self.gates = 0
        command = [MRSQL, *SETTINGS, "--cluster", MASTER, "--profile", "profile.json"]
        command += [f"--spark-conf={conf}" for conf in (*SPARK_CONF, f"spark.ui.port={port}")]
        for number, statement in enumerate(sql for sql in statements if sql == "GATE"):
            os.mkfifo(self.folder / f"{statement}{number}")
        gates = (f"COPY (SELECT 1) TO 'GATE{number}'" for number in range(len(statements)))
        for statement in statements:
            command += ["-c", next(gates) if statement == "GATE" else statement]
        with open(self.folder / "stdout", "w") as stdout:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=stdout, stderr=subprocess.PIPE, text=True)
        self.enterContext(self.process)
        self.addCleanup(self.process.kill)
        return self.process

    def let_through(self) -> None:
        gate = os.open(self.folder / f"GATE{self.gates}", os.O_RDONLY | os.O_NONBLOCK)
        self.addCleanup(os.close, gate)
        self.gates += 1

        def has_passed() -> bool:
            try:
                return bool(os.read(gate, 100))
            except BlockingIOError:
                return False

        self.wait_while_running(has_passed, "a statement to end")

    def wait_while_running(self, condition: Callable[[], object], what: str) -> None:
        def is_over() -> object:
            has_ended = self.process.poll() is not None
            if not (is_met := condition()) and has_ended:
                self.fail(f"mrsql ended before {what}: {self.process.communicate()[1]}")
            return is_met

        wait_for(is_over, what)

    def spark(self, path: str) -> Any:
        return page(f"{self.api}/{page(self.api)[0]['id']}/{path}")


class Jobs(Case):
    def parts(self, folder: str, is_ordered: bool) -> list[str]:
        """Each row, with the name of its part."""
        sql = f"SELECT right(filename, 16), * EXCLUDE filename FROM read_csv('{folder}/', filename = true)"
        rows = self.local(sql).splitlines()
        return rows if is_ordered else sorted(rows)

    def kill_worker_during_reduce(self) -> None:
        def is_reducing() -> bool:
            jobs = self.spark("jobs?status=running")
            return any(job["numCompletedStages"] > 0 and job["numActiveTasks"] == 2 for job in jobs)

        self.wait_while_running(is_reducing, "both workers to reduce")
        os.killpg(int((WORK / "worker2.pid").read_text()), signal.SIGKILL)

    def check_jobs(self, root: str) -> None:
        self.local(TABLES.format(root=root))
        applications = page(f"{MASTER_PAGE}/json/")

        def copy(job: str, side: str) -> str:
            return f"COPY ({JOBS[job].format(root=root)}) TO '{root}/{side}-{job}/' (FORMAT csv)"

        risked = [statement for job in JOBS for statement in ("GATE", copy(job, "killed"), "GATE")]
        self.start(*(copy(job, "cluster") for job in JOBS), "GATE", *risked, "GATE")
        self.let_through()
        for job in JOBS:
            self.wait_while_running(lambda: len(self.spark("executors")) == 3, "two executors")
            self.let_through()
            self.kill_worker_during_reduce()
            self.let_through()
        self.assertGreaterEqual(sum(job["numFailedTasks"] > 0 for job in self.spark("jobs")), len(JOBS))
        shown = json.dumps(self.spark("environment"))
        self.let_through()
        self.assertEqual((self.process.communicate()[1], self.process.returncode), ("", 0))

        for job in JOBS:
            self.local(copy(job, "local"))
            wanted = self.parts(f"{root}/local-{job}", job != "join")
            self.assertGreater(len(wanted), 100)
            for side in ("cluster", "killed"):
                self.assertTrue(self.parts(f"{root}/{side}-{job}", job != "join") == wanted, f"{side}-{job} differs")
        profile = (self.folder / "profile.json").read_text()
        sorts = [stage for query in json.loads(profile)["queries"] for stage in query["stages"]]
        sorts = [stage["counters"] for stage in sorts if stage["partitioner"] == "range"]
        self.assertEqual(
            [(sort["map_input_records"], sort["reduce_output_records"]) for sort in sorts], [(150000,) * 2] * 2
        )
        self.assertNotIn(os.environ.get("AWS_SECRET_ACCESS_KEY", "no key"), shown + profile)

        def count(state: Any) -> int:
            return len(state["activeapps"]) + len(state["completedapps"])

        self.assertEqual(count(page(f"{MASTER_PAGE}/json/")), count(applications) + 1)

    def test_a_shared_folder_gives_the_local_parts_even_if_a_worker_is_killed(self) -> None:
        self.check_jobs(".")
        self.assertEqual(list(self.folder.rglob(".*")), [])

    @unittest.skipUnless(HAS_S3, "no S3 server")
    def test_s3_gives_the_local_parts_even_if_a_worker_is_killed(self) -> None:
        self.check_jobs("s3://test/cluster")


class Session(Case):
    def test_a_script_gives_the_local_rows_and_then_the_local_error(self) -> None:
        self.local(TABLES.format(root="."))
        # Its first run fails, since the column proves to be DOUBLE.
        (self.folder / "late.csv").write_text("n\n" + "1000000\n" * 900000 + "0.5\n" + "1000000\n" * 900000)
        script = """
            SELECT sum(n) FROM 'late.csv';
            FROM 'orders.parquet' ORDER BY k, tag;
            FROM 'notes.csv' LIMIT 3;
            CREATE TABLE few AS SELECT k, count(*) AS n FROM 'orders.parquet' GROUP BY k ORDER BY k LIMIT 5;
            SELECT id, n FROM 'orders.parquet' JOIN few USING (k) ORDER BY id;
            COPY (SELECT (id || if(id > 200000, 'x', ''))::INT AS n FROM 'notes.csv' CLUSTER BY n) TO 'out/'"""
        wanted = self.mrsql("-c", script)
        _, stderr = self.start(script).communicate()
        self.assertIn("200001x", stderr)
        self.assertEqual((stderr, self.process.returncode), (wanted.stderr, 1))
        self.assertTrue((self.folder / "stdout").read_text() == wanted.stdout)
        self.assertEqual([path for path in self.folder.iterdir() if "out" in path.name], [self.folder / "stdout"])

    def test_ctrl_c_stops_the_application_and_its_tasks(self) -> None:
        self.start("COPY (SELECT max(md5(range::VARCHAR)) AS m FROM range(100000000000)) TO 'out/'; SELECT 1")
        self.wait_while_running(running_tasks, "a task to start")
        self.process.send_signal(signal.SIGINT)
        self.assertEqual(self.process.wait(timeout=5), 130)
        wait_for(lambda: not page(f"{MASTER_PAGE}/json/")["activeapps"] and not running_tasks(), "the end", 30)
        self.assertEqual(list(self.folder.glob("*out*")), [self.folder / "stdout"])

    def test_a_local_master_runs_from_spark_home(self) -> None:
        home = subprocess.check_output([sys.executable, "-c", "import pyspark; print(pyspark.__path__[0])"], text=True)
        sql = "EXPLAIN ANALYZE SELECT range % 3, count(*) FROM range(1000) GROUP BY 1"
        done = self.mrsql(
            "--cluster", "local[2]", "-c", sql, SPARK_HOME=home.strip(), PYSPARK_PYTHON=self.bare_python()
        )
        self.assertEqual((done.stderr, done.returncode), ("", 0))
        self.assertRegex(done.stdout, r"map.input.records\D+1,?000")

    def bare_python(self) -> str:
        """A Python that has no pyspark."""
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", WORK / "bare"], check=True)
        return str(WORK / "bare/bin/python")

    def test_what_is_missing_is_named(self) -> None:
        sql = "FROM range(3)"
        self.assertIn("pip install pyspark", self.refusal(sql, PYSPARK_PYTHON=self.bare_python()))
        self.assertIn("install Java", self.refusal(sql, JAVA_HOME=str(self.folder)))
        self.assertIn("install Python", self.refusal(sql, PYSPARK_PYTHON=str(self.folder / "python")))
        self.assertIn("SPARK_HOME", self.refusal(sql, SPARK_HOME=str(self.folder)))

    def test_a_wrong_master_is_named_with_no_trace(self) -> None:
        done = self.mrsql("--cluster", "nonsense", "-c", "FROM range(3)")
        self.assertEqual(done.returncode, 1)
        self.assertIn("nonsense", done.stderr)
        self.assertLess(len(done.stderr.splitlines()), 4, done.stderr)

    def test_what_cannot_leave_the_machine_is_refused_by_name(self) -> None:
        self.assertIn("'/dev/stdin'", self.refusal("FROM '/dev/stdin' ORDER BY a", stdin="a\n2\n1\n"))
        self.assertIn("EXPLAIN COMPARE", self.refusal("EXPLAIN COMPARE FROM range(3) ORDER BY 1"))


if __name__ == "__main__":
    unittest.main(verbosity=2)
