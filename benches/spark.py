"""Times mrsql and Spark SQL on one Spark cluster, each in one application, and checks that they agree.

Usage: MRSQL=target/release/mrsql tests/cluster/run --no-s3 python benches/spark.py
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import datasets
from verify import difference
from workloads import WORKLOADS

NAMES = {"groupby/q3": "groups.parquet", "sort/tera": "tera.parquet"}
# Executors that join late must not slow the first query.
SPARK_CONF = {"spark.cores.max": "2", "spark.scheduler.minRegisteredResourcesRatio": "1.0"}
WARM_UP = "SELECT count(*) AS n FROM range(100)"

#: A query, with `{}` for its table; that table's file; and the folder for its result.
Run = tuple[str, Path, Path]


def with_mrsql(runs: list[Run], folder: Path) -> list[float]:
    profile = folder / "profile.json"
    command = [os.environ["MRSQL"], "--cluster", os.environ["CLUSTER_MASTER"], "--profile", str(profile)]
    command += [f"--spark-conf={key}={value}" for key, value in SPARK_CONF.items()]
    for number, (sql, table, output) in enumerate(runs):
        command += ["--table", f"t{number}={table}", "-c", f"COPY ({sql.format(f't{number}')}) TO '{output}/'"]
    subprocess.run(command, check=True)
    return [query["seconds"] for query in json.loads(profile.read_text())["queries"]]


def with_spark_sql(runs: list[Run], _: Path) -> list[float]:
    from pyspark.sql import SparkSession

    start, seconds = time.monotonic(), []
    # As much memory as mrsql's executor and task have together.
    conf = SPARK_CONF | {"spark.executor.memory": "2g", "spark.ui.showConsoleProgress": "false"}
    with SparkSession.builder.master(os.environ["CLUSTER_MASTER"]).config(map=conf).getOrCreate() as spark:
        spark.sparkContext.setLogLevel("ERROR")
        for sql, table, output in runs:
            spark.sql(sql.format(f"parquet.`{table}`")).write.parquet(str(output))
            seconds.append(time.monotonic() - start)
            start = time.monotonic()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="multiplies every data set's rows")
    parser.add_argument("--data", type=Path, default=Path.home() / ".cache/mrsql-race")
    options = parser.parse_args()
    workloads = [workload for workload in WORKLOADS if workload.name in NAMES]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for engine, race in (("mrsql", with_mrsql), ("spark-sql", with_spark_sql)):
            runs: list[Run] = []
            for workload in workloads:
                name = NAMES[workload.name]
                table = datasets.ensure(options.data / f"scale-{options.scale:g}", name, options.scale)
                sql = workload.sql.replace(f"{{{name}}}", "{}")
                runs += [(sql, table, folder / f"{engine}-{table.stem}-{run}") for run in range(options.runs)]
            start, *seconds = race([(WARM_UP, runs[0][1], folder / engine), *runs], folder)
            print(f"{engine:10} {'start':11} {start:6.2f}")
            for at, workload in enumerate(workloads):
                own = seconds[at * options.runs :][: options.runs]
                print(f"{engine:10} {workload.name:11}", *(f"{run:6.2f}" for run in own), flush=True)
        for workload in workloads:
            stem = Path(NAMES[workload.name]).stem
            theirs, ours = (f"{folder}/{engine}-{stem}-0/part-*.parquet" for engine in ("spark-sql", "mrsql"))
            if fault := difference(theirs, ours, workload.sorted_by):
                sys.exit(f"{workload.name}: {fault}")
    print("The results agree.")


if __name__ == "__main__":
    main()
