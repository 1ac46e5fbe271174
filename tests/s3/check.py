"""Runs mrsql against the server that server.sh has started.

Usage: check.py MRSQL [TEST...]

Every request passes through a relay on 127.0.0.1, which records it and can fail or hold it.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import unittest
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from relay import Relay, Request, Server

MRSQL = ""
ROWS = "SELECT range AS n, md5(range::VARCHAR) AS text FROM range({})"
# About 13 MB as CSV: three parts of an upload.
LARGE = "SELECT range AS n, repeat('x', 1000) AS text FROM range(13000)"
SMALL_MEMORY = "SET memory_limit = '128MiB';"


class S3Test(unittest.TestCase):
    def setUp(self) -> None:
        self.server = Server()
        self.relay = self.enterContext(Relay(self.server))
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.prefix = uuid.uuid4().hex
        self.url = f"s3://test/{self.prefix}"

    def start(self, sql: str, *flags: str, **variables: str) -> subprocess.Popen[str]:
        """`@` in the SQL stands for this test's folder."""
        environment = os.environ | {"AWS_ENDPOINT_URL": self.relay.url} | variables
        command, pipe = [MRSQL, *flags, "-c", sql.replace("@", self.url)], subprocess.PIPE
        child = subprocess.Popen(command, env=environment, cwd=self.folder, text=True, stdout=pipe, stderr=pipe)
        self.enterContext(child)
        self.addCleanup(child.kill)
        return child

    def ok(self, sql: str, *flags: str) -> list[str]:
        child = self.start(sql, "--no-header", *flags)
        out, errors = child.communicate(timeout=120)
        self.assertEqual(child.returncode, 0, errors)
        return out.splitlines()

    def fails(self, sql: str, words: str, **variables: str) -> str:
        child = self.start(sql, **variables)
        errors = child.communicate(timeout=120)[1]
        self.assertEqual(child.returncode, 1, errors)
        self.assertIn(words, errors)
        return errors

    def put(self, key: str, content: str) -> None:
        self.server.ask("PUT", f"{self.prefix}/{key}", body=content.encode())

    def keys(self) -> list[str]:
        return [key.removeprefix(f"{self.prefix}/") for key in self.server.keys(self.prefix)]

    def assert_no_uploads(self) -> None:
        self.assertEqual(self.server.uploads(self.prefix), [])

    def test_files_hold_the_bytes_that_local_ones_do(self) -> None:
        for name, query in [("a.csv", LARGE), ("a.parquet", ROWS.format(50000)), ("a b+é%41.jsonl.gz", ROWS.format(9))]:
            summary = "SELECT count(*), sum(n), sum(n * length(text)), max(text)"
            self.ok(f"{SMALL_MEMORY} COPY ({query}) TO '@/{name}'; COPY ({query}) TO '{name}'")
            self.assertEqual(self.server.ask("GET", f"{self.prefix}/{name}"), (self.folder / name).read_bytes())
            for memory in ["8MiB", "1GiB"]:
                remote, local = (self.ok(f"{summary} FROM '{at}{name}'", "--memory", memory) for at in ["@/", ""])
                self.assertEqual(remote, local)
        self.assertEqual(sum(request.is_part and "a.csv" in request.path for request in self.relay.requests), 3)
        self.assert_no_uploads()

    def test_only_the_needed_columns_and_row_groups_are_fetched(self) -> None:
        query = "SELECT range AS n, md5(range::VARCHAR) AS a, md5((-range)::VARCHAR) AS b FROM range(100000)"
        self.ok(f"COPY ({query}) TO '@/a.parquet' (ROW_GROUP_SIZE 10000, COMPRESSION none)")
        size = len(self.server.ask("GET", f"{self.prefix}/a.parquet"))
        for sql, share in [("max(a) FROM '@/a.parquet'", 0.6), ("max(a), max(b) FROM '@/a.parquet' WHERE n < 99", 0.2)]:
            self.relay.requests.clear()
            self.ok(f"SELECT {sql}")
            self.assertLess(sum(request.answer_bytes for request in self.relay.requests), size * share)

    def test_one_thread_has_several_requests_under_way(self) -> None:
        self.ok(f"COPY ({LARGE}) TO '@/a.csv'")
        self.ok(f"COPY ({ROWS.format(100000)}) TO '@/b.parquet'")
        self.relay.judge = lambda _: time.sleep(0.05)
        for name in ["a.csv", "b.parquet"]:
            self.relay.most_at_once = 0
            self.ok(f"SELECT max(length(text)) FROM '@/{name}'", "--threads", "1")
            self.assertGreater(self.relay.most_at_once, 1)

    def test_globs_folders_and_listings_of_many_pages(self) -> None:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda n: self.put(f"logs/day={n % 3}/{n:04}.csv", f"n\n{n}\n"), range(1100)))
        self.put("logs/_notes.txt", "not a table")
        self.put("logs/day=0/", "")
        self.put("logs2/other.csv", "n\n-1\n")
        self.assertEqual(self.ok("SELECT count(*), sum(n) FROM '@/logs' WHERE day = 2"), ["366,201117"])
        self.assertTrue(any("continuation-token" in request.path for request in self.relay.requests))
        self.assertEqual(self.ok("SELECT n FROM '@/logs/*/000[0-3].csv'"), ["0", "3", "1", "2"])
        self.assertEqual(self.ok("SELECT n FROM '@/**/109?.csv' ORDER BY n LIMIT 1"), ["1090"])
        self.assertEqual(self.ok("SELECT count(*) FROM '@/logs/day=*/*.csv'"), ["1100"])
        self.assertEqual(self.ok("SELECT n FROM '@/logs[2]'"), ["-1"])
        self.fails("FROM '@/logs/*.csv'", "no file matches")
        self.fails("FROM '@/log'", "no such object or folder")
        self.fails("FROM 's3://no-such-bucket/a.csv'", "NoSuchBucket")

    def test_folders_read_back_in_order_and_with_their_types(self) -> None:
        query = "SELECT range::TINYINT AS n, '00' || n AS code, ['a/b', '../x', NULL][n % 3 + 1] AS k FROM range(6)"
        for format in ["parquet", "csv", "json", "text"]:
            self.ok(f"SET reducers = 9; COPY ({query} ORDER BY n DESC) TO '@/{format}/' (FORMAT {format})")
            self.assertEqual(self.ok(f"FROM '@/{format}/'"), self.ok(f"{query} ORDER BY n DESC"))
            self.assertEqual(self.ok(f"SELECT DISTINCT typeof(n) FROM '@/{format}'"), ["TINYINT"])
        self.assertEqual(len(self.keys()), 4 * 11)
        self.ok(f"COPY ({query}) TO '@/hive' (PARTITION_BY (k))")
        self.assertEqual(self.ok("FROM '@/hive' ORDER BY n"), self.ok(query))
        self.assert_no_uploads()

    def test_success_is_written_last(self) -> None:
        self.ok(f"SET reducers = 3; COPY ({ROWS.format(9)} ORDER BY n) TO '@/out/'")
        writes = [request.path for request in self.relay.requests if f"/{self.prefix}/" in request.path]
        self.assertTrue(writes[-1].endswith("/_SUCCESS") and writes[-2].endswith("/_manifest.json"), writes)

    def test_overwrite_replaces_only_a_jobs_folder(self) -> None:
        copy = "COPY (SELECT n + 1 AS n FROM '@/out/' ORDER BY n) TO '@/out/'"
        self.ok("SET reducers = 3; COPY (SELECT range AS n FROM range(3) ORDER BY n) TO '@/out/'")
        self.fails(copy, "OVERWRITE true")
        self.assertEqual(self.ok(f"SET reducers = 1; {copy} (OVERWRITE true); FROM '@/out/'"), ["1", "2", "3"])
        self.assertEqual(self.keys(), ["out/_SUCCESS", "out/_manifest.json", "out/part-r-00000.parquet"])
        self.put("out/mine.parquet", "kept")
        self.fails("COPY (SELECT 1) TO '@/out/' (OVERWRITE true)", "'mine.parquet', which no job wrote")
        self.put("other/part-r-00000", "kept")
        self.fails("COPY (SELECT 1) TO '@/other/' (OVERWRITE true)", "no _manifest.json")
        self.fails("COPY (SELECT 1) TO '@/other/part-r-00000' (OVERWRITE false)", "exists")

    def test_a_failed_or_stopped_job_leaves_the_old_output_and_no_upload(self) -> None:
        bad = "SELECT CASE WHEN n = 12999 THEN 'x' ELSE '1' END::INTEGER AS n, text FROM (" + LARGE + ")"
        endless = LARGE.replace("13000", "1000000000")
        for path in ["@/a.csv", "@/out.csv/"]:
            self.ok(f"COPY (SELECT 7 AS n) TO '{path}'")
            before, target = self.keys(), f"TO '{path}' (OVERWRITE true)"
            self.fails(f"{SMALL_MEMORY} COPY ({bad}) {target}", "'x'")
            self.relay.judge = lambda request: 403 if "partNumber=2" in request.path else None
            self.fails(f"{SMALL_MEMORY} COPY ({LARGE}) {target}", "cannot write")
            self.relay.judge = lambda _: None
            for number in [signal.SIGINT, signal.SIGTERM]:
                self.relay.requests.clear()
                child = self.start(f"{SMALL_MEMORY} COPY ({endless}) {target}")
                self.relay.wait_for(lambda request: request.is_part and request.is_answered)
                self.assertEqual(len(self.server.uploads(self.prefix)), 1)
                child.send_signal(number)
                self.assertEqual(child.wait(timeout=30), 128 + number)
                self.assert_no_uploads()
            self.assertEqual((self.keys(), self.ok(f"FROM '{path}'")), (before, ["7"]))

    def test_a_commit_that_is_cut_short_is_refused_until_it_is_written_again(self) -> None:
        copy = "SET reducers = 2; COPY (SELECT range + {} AS n FROM range(2) ORDER BY n) TO '@/out/' (OVERWRITE true)"
        self.ok(copy.format(0))
        self.relay.judge = lambda request: 403 if request.is_completion and "00001" in request.path else None
        self.fails(copy.format(10), "not whole")
        self.relay.judge = lambda _: None
        self.assertNotIn("out/_SUCCESS", self.keys())
        for path in ["out", "out/*", "out/part-*", "*/*.parquet"]:
            self.fails(f"FROM '@/{path}'", "not whole")
        self.assertEqual(self.ok(copy.format(20) + "; FROM '@/out/'"), ["20", "21"])
        self.assert_no_uploads()

    def test_two_jobs_never_mix_their_parts(self) -> None:
        self.relay.judge = lambda request: time.sleep(0.3 if request.is_completion else 0)
        copy = "SET reducers = {0}; COPY (SELECT {0} AS job, range FROM range(100) ORDER BY 2) TO '@/{1}/' ({2})"
        for name, option, statuses in [("a", "OVERWRITE true", [0, 0, 0]), ("b", "OVERWRITE false", [0, 1, 1])]:
            children = [self.start(copy.format(job, name, option)) for job in [2, 3, 4]]
            self.assertEqual(sorted(child.wait(timeout=60) for child in children), statuses)
            self.assertEqual(self.ok(f"SELECT count(DISTINCT job), count(*) FROM '@/{name}/'"), ["1,100"])
        self.assert_no_uploads()

    def test_a_failed_heartbeat_does_not_stop_a_commit(self) -> None:
        def judge(request: Request) -> int | None:
            if request.is_completion:
                time.sleep(5)
            marks = [seen for seen in self.relay.requests if seen.method == "PUT" and "_COMMITTING" in seen.path]
            return 403 if marks[1:2] and request is marks[1] else None

        self.relay.judge = judge
        self.assertEqual(self.ok("COPY (SELECT 1) TO '@/out/'; FROM '@/out/'"), ["1"])

    def test_overwrite_false_keeps_a_file_that_comes_at_the_last_moment(self) -> None:
        self.relay.judge = lambda request: self.put("a.csv", "n\n7\n") if request.is_completion else None
        self.fails("COPY (SELECT 1) TO '@/a.csv' (OVERWRITE false)", "exists")
        self.relay.judge = lambda _: None
        self.assertEqual(self.ok("COPY (SELECT 8) TO '@/b.csv' (OVERWRITE false); FROM '@/a.csv'"), ["7"])
        self.assertEqual(self.keys(), ["a.csv", "b.csv"])
        self.assert_no_uploads()

    def test_a_part_that_times_out_is_sent_again(self) -> None:
        # With two attempts the library sends it twice, so a third shows that its giving up is not the end.
        def judge(request: Request) -> int | None:
            is_held = request.is_part and sum(seen.is_part for seen in self.relay.requests) <= 2
            return (time.sleep(3) or 503) if is_held else None

        self.relay.judge = judge
        child = self.start("COPY (SELECT 1) TO '@/a.csv'", AWS_TIMEOUT="2s", AWS_MAX_ATTEMPTS="2")
        self.assertEqual(child.wait(timeout=60), 0)

    def test_days_are_added_rerun_and_compacted(self) -> None:
        load = "COPY (SELECT {} AS day, {} AS n) TO '@/lake/' (PARTITION_BY (day), {})"
        children = [self.start(load.format("unnest([1, 2])", n, "APPEND")) for n in [1, 2, 3]]
        self.assertEqual([child.wait(timeout=60) for child in children], [0, 0, 0])
        self.fails(load.format(3, 0, "FORMAT parquet"), "OVERWRITE_PARTITIONS")
        self.fails(load.format(3, "'x'", "APPEND"), "is INTEGER")
        self.ok(load.format(2, 10, "OVERWRITE_PARTITIONS"))
        self.ok("COPY (SELECT 20 AS n) TO '@/lake/day=3/'")
        self.ok("COPY (FROM '@/lake/day=1/') TO '@/lake/day=1/' (OVERWRITE true)")
        self.assertEqual(self.ok("SELECT day, sum(n) FROM '@/lake/' GROUP BY 1 ORDER BY 1"), ["1,6", "2,10", "3,20"])
        parts = json.loads(self.server.ask("GET", f"{self.prefix}/lake/_manifest.json"))["parts"]
        self.assertEqual(sorted(f"lake/{part['path']}" for part in parts), [k for k in self.keys() if "part-" in k])
        self.assertTrue(len(parts) == 3 and all(part["etag"] for part in parts))
        self.assert_no_uploads()

    def test_another_tools_folder_takes_files_of_a_given_size_and_name(self) -> None:
        for day in [1, 2]:
            self.put(f"lake/day={day}/data_0.csv", "n,text\n-1,old\n")
        options = "FORMAT csv, PARTITION_BY (day), FILENAME_PATTERN 'data_{i}', FILE_SIZE_BYTES '10KB'"
        self.ok(f"COPY (SELECT 1 AS day, * FROM ({ROWS.format(400)})) TO '@/lake' ({options}, OVERWRITE_OR_IGNORE)")
        self.assertEqual(self.keys(), ["lake/day=1/data_0.csv", "lake/day=1/data_1.csv", "lake/day=2/data_0.csv"])
        self.assertEqual(self.ok("SELECT day, count(*) FROM '@/lake' GROUP BY 1 ORDER BY 1"), ["1,400", "2,1"])

    def test_an_append_that_is_cut_short_is_undone_and_a_rerun_is_finished(self) -> None:
        load = "COPY (SELECT unnest([1, 2]) AS day, {} AS n) TO '@/{}/' (PARTITION_BY (day), {})"
        for lake in ["failed", "killed", "rerun"]:
            self.ok(load.format(1, lake, "APPEND"))
        before = self.keys()
        self.relay.judge = lambda request: 403 if request.is_completion and "2/part" in request.path else None
        self.fails(load.format(10, "failed", "APPEND"), "cannot write")
        self.assertEqual(self.keys(), before)
        self.fails(load.format(10, "rerun", "OVERWRITE_PARTITIONS"), "not whole")

        def kill_at_the_end(request: Request) -> int | None:
            return (child.kill() or 403) if request.method == "PUT" and request.path.endswith("_SUCCESS") else None

        self.relay.judge = kill_at_the_end
        child = self.start(load.format(10, "killed", "APPEND"))
        child.wait(timeout=60)
        self.relay.judge = lambda _: None
        for lake in ["killed", "rerun"]:
            self.fails(f"FROM '@/{lake}/'", "not whole")
        children = [self.start(load.format(100, lake, "APPEND")) for lake in ["killed", "rerun"]]
        self.assertEqual([child.wait(timeout=60) for child in children], [0, 0])
        sums = self.ok("; ".join(f"SELECT sum(n) FROM '@/{lake}/'" for lake in ["failed", "killed", "rerun"]))
        self.assertEqual(sums, ["2", "202", "220"])
        self.assertEqual([key for key in self.keys() if "_attempts" in key], [])
        self.assert_no_uploads()

    def test_a_busy_server_is_asked_again(self) -> None:
        seen, lock = set(), threading.Lock()

        def refuse_once(request: Request) -> int | None:
            with lock:
                is_new = (request.method, request.path) not in seen
                seen.add((request.method, request.path))
            return 503 if is_new else None

        self.relay.judge = refuse_once
        self.assertEqual(self.ok(f"COPY ({ROWS.format(9)}) TO '@/out/'; SELECT sum(n) FROM '@/out/'"), ["36"])
        self.relay.judge = lambda _: 503
        self.relay.requests.clear()
        self.fails("FROM '@/out/'", "503", AWS_MAX_ATTEMPTS="2")
        self.assertEqual(len(self.relay.requests), 2)

    def test_an_object_that_changes_during_the_query_is_an_error(self) -> None:
        self.put("a.csv", "n\n1\n")
        self.relay.judge = lambda request: self.put("a.csv", "n\n2\n") if request.method == "GET" else None
        self.fails("FROM '@/a.csv'", "changed while the query ran")

    def test_credentials_never_show(self) -> None:
        self.put("a.csv", "n\n1\n")
        shown = "".join(self.ok("EXPLAIN ANALYZE COPY (FROM '@/a.csv') TO '@/out/'", "--profile", "profile.json"))
        shown += (self.folder / "profile.json").read_text() + "".join(
            self.ok("FROM read_lines('@/out/_manifest.json')")
        )
        for sql in ["FROM '@/a.csv'", "COPY (SELECT 1) TO '@/b.csv'"]:
            shown += self.fails(sql, "SignatureDoesNotMatch", AWS_SECRET_ACCESS_KEY="wrong-secret")
            shown += self.fails(sql, "AWS_ACCESS_KEY_ID", AWS_ACCESS_KEY_ID="WRONGKEYID", AWS_SESSION_TOKEN="a-token")
        ours = [os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]]
        for secret in [*ours, "wrong-secret", "WRONGKEYID", "a-token"]:
            self.assertNotIn(secret, shown)

    def test_a_slow_server_does_not_fill_the_memory(self) -> None:
        self.relay.judge = lambda request: time.sleep(0.1 if request.is_part else 0)
        sql = f"COPY ({LARGE.replace('13000', '160000')}) TO '@/a.csv'; SELECT count(text) FROM '@/a.csv'"
        self.assertEqual(self.ok(sql, "--memory", "128MiB", "--profile", "profile.json"), ["160000"])
        for query in json.loads((self.folder / "profile.json").read_text())["queries"]:
            self.assertLess(query["peak_memory_bytes"], 128 << 20)


if __name__ == "__main__":
    MRSQL = str(Path(sys.argv.pop(1)).resolve())
    unittest.main()
