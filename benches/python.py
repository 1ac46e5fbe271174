"""Races the Python package: Arrow to Arrow against DuckDB and Polars, and map_groups against pandas and Polars.

Usage: python.py [--scale 1] [--runs 3] [WORKLOAD…], where mrsql is installed from a release build.
Each contestant runs in a process of its own. Its input is in memory, in its own form, before the clock starts.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from workloads import WORKLOADS

QUERIES = {it.name: it.sql for it in WORKLOADS if it.name in ("groupby/q3", "groupby/q10", "sort/wide")}
RACES = {
    **{name: ("mrsql", "duckdb", "polars") for name in QUERIES},
    "map_groups": ("mrsql", "pandas", "polars"),
    # From the Parquet file, so that the peak is the job's.
    "map_groups/256MiB": ("mrsql",),
}
GROUP_COLUMNS = ["id6", "v1", "v3"]


def input_of(workload: str) -> str:
    return "lineitem.parquet" if workload == "sort/wide" else "groups.parquet"


def query(engine: str, workload: str, path: Path) -> Callable[[], Any]:
    import pyarrow.parquet

    table, sql = pyarrow.parquet.read_table(path), QUERIES[workload].replace(f"{{{path.name}}}", "t")
    if engine == "polars":
        import polars

        context = polars.SQLContext(t=polars.from_arrow(table))
        return lambda: context.execute(sql).collect().to_arrow(compat_level=polars.CompatLevel.newest())
    if engine == "duckdb":
        import datasets

        peer = datasets.connect()
        peer.register("t", table)
        return lambda: peer.sql(sql).to_arrow_table()
    import mrsql

    db = mrsql.connect()
    db.register("t", table)
    return lambda: db.sql(sql).arrow()


def groups(engine: str, workload: str, path: Path) -> Callable[[], Any]:
    """Keeps the two rows of each group that have the least v3. Each engine sorts before it calls the function."""
    if engine == "pandas":
        import pandas

        frame = pandas.read_parquet(path, columns=GROUP_COLUMNS)
        return lambda: frame.sort_values("v3").groupby("id6", sort=False).apply(lambda group: group.head(2))
    if engine == "polars":
        import polars

        rows = polars.read_parquet(path, columns=GROUP_COLUMNS)
        return lambda: rows.sort("v3").group_by("id6").map_groups(lambda group: group.head(2))
    import mrsql

    if workload == "map_groups":
        import pyarrow.parquet

        db = mrsql.connect()
        db.register("t", pyarrow.parquet.read_table(path, columns=GROUP_COLUMNS))
    else:
        db = mrsql.connect(memory_limit="256MiB")
        db.register("t", path)
    result = db.sql(f"SELECT {', '.join(GROUP_COLUMNS)} FROM t")
    return result.map_groups("id6", lambda group: group.slice(0, 2), "id6 INT, v1 INT, v3 DOUBLE", "v3").arrow


def measure(engine: str, workload: str, path: Path, runs: int) -> dict[str, float]:
    run = (query if workload in QUERIES else groups)(engine, workload, path)
    seconds, rows, start_mib = [], 0, memory_mib("VmRSS:")
    for _ in range(runs):
        started = time.perf_counter()
        result = run()
        seconds.append(time.perf_counter() - started)
        rows = len(result)
        del result
    return {"seconds": min(seconds), "rows": rows, "start_mib": start_mib, "peak_mib": memory_mib("VmHWM:")}


def memory_mib(field: str) -> float:
    return int(Path("/proc/self/status").read_text().split(field)[1].split()[0]) / 1024


def import_seconds() -> float:
    code = "import time; started = time.perf_counter(); import mrsql; print(time.perf_counter() - started)"
    return min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(RACES))
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--data", type=Path, default=Path.home() / ".cache/mrsql-race")
    parser.add_argument("--engine", help=argparse.SUPPRESS)
    args = parser.parse_args()
    folder = args.data / f"scale-{args.scale:g}"
    if args.engine:
        (workload,) = args.workloads
        print(json.dumps(measure(args.engine, workload, folder / input_of(workload), args.runs)))
        return
    # Not at the top, where DuckDB would count in every contestant's memory.
    import datasets

    for workload in args.workloads or RACES:
        datasets.ensure(folder, input_of(workload), args.scale)
        command = [
            sys.executable,
            __file__,
            workload,
            f"--scale={args.scale}",
            f"--runs={args.runs}",
            f"--data={args.data}",
        ]
        results = {it: json.loads(subprocess.check_output([*command, f"--engine={it}"])) for it in RACES[workload]}
        ours = results["mrsql"]
        for engine, result in results.items():
            if result["rows"] != ours["rows"]:
                sys.exit(f"{workload}: {engine} has {result['rows']} rows, and mrsql {ours['rows']}")
            lead = "" if result is ours else f"  mrsql leads by {result['seconds'] / ours['seconds']:.2f}"
            memory = f"{result['start_mib']:5.0f} MiB before, {result['peak_mib']:5.0f} at the peak"
            print(f"{workload:18} {engine:7} {result['seconds']:8.3f} s {memory}{lead}", flush=True)
    print(f"import mrsql takes {import_seconds() * 1000:.0f} ms")


if __name__ == "__main__":
    main()
