"""Times each workload's floor: mrsql decoding the columns that it names, and encoding its result.

Usage: floor.py [the race's options]. Adds a `floor` entry to each workload in the `--json` file.
The floor reads every row, so a query that skips some by statistics or a cutoff can beat it.
"""

import json
import re
import subprocess
import tempfile
import time
from pathlib import Path

from race import inputs, parse_options
from workloads import WORKLOADS, Workload


class Timer:
    def __init__(self, command: list[str], runs: int) -> None:
        self.command, self.runs = command, runs

    def output(self, sql: str) -> str:
        return subprocess.run([*self.command, "-c", sql], check=True, capture_output=True, text=True).stdout

    def best(self, sql: str, written: Path | None = None) -> float:
        times = []
        for _ in range(self.runs):
            start = time.perf_counter()
            self.output(sql)
            times.append(time.perf_counter() - start)
            if written:
                written.unlink()
        return min(times)


def floor(workload: Workload, files: dict[str, str], timer: Timer, scratch: Path) -> float:
    sql, reads = workload.sql, []
    for name, path in files.items():
        table = f"read_lines('{path}')" if path.endswith(".txt") else f"'{path}'"
        sql = sql.replace(f"{{{name}}}", table)
        columns = timer.output(f"SELECT column_name FROM (DESCRIBE FROM {table})").split()
        named = [column for column in columns if re.search(rf"SELECT \*|\b{column}\b", workload.sql)]
        # EXPLAIN ANALYZE runs a query and drops its rows.
        reads.append(f"EXPLAIN ANALYZE SELECT {', '.join(named)} FROM {table}")
    result, copy = scratch / "result.parquet", scratch / f"copy.{workload.output}"
    timer.output(f"COPY ({sql}) TO '{result}'")
    write = timer.best(f"COPY (FROM '{result}') TO '{copy}'", copy) - timer.best(f"EXPLAIN ANALYZE FROM '{result}'")
    return timer.best(";".join(reads)) + max(write, 0)


def main() -> None:
    options = parse_options()
    results = json.loads(options.json.read_text()) if options.json else {}
    timer = Timer([options.mrsql, "--no-header", "--threads", str(options.threads)], options.runs)
    for workload in WORKLOADS:
        if {workload.name, workload.suite} & set(options.names):
            files, _ = inputs(workload, options.data / f"scale-{options.scale:g}", options.scale, options.mrsql)
            with tempfile.TemporaryDirectory(dir=options.data) as scratch:
                seconds = floor(workload, files, timer, Path(scratch))
            print(f"{workload.name:22}{seconds:8.3f}s", flush=True)
            results.setdefault(workload.name, {})["floor"] = {"seconds": seconds, "failure": ""}
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
