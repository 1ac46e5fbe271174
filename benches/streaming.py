"""Times a word count with awk as mapper and reducer: in mrsql, as a pipeline through sort, and in Spark SQL.

Usage: streaming.py [the race's options] [--engines mrsql,pipeline,spark]. Spark needs pyspark and Java, runs in local
mode, and is timed once its session has started. mrsql must stay within 256 MiB, which is also sort's buffer.
"""

import filecmp
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from peers import Job
from race import HERE, Run, inputs, parse_options, run_once
from workloads import Workload

MEMORY_MB = 256
SCRIPTS = HERE.resolve().parent / "queries/scripts"
MAPPER, REDUCER = (f"awk -f {shlex.quote(str(SCRIPTS / name))}" for name in ("mapper.awk", "reducer.awk"))
BYTE_ORDER = os.environ | {"LC_ALL": "C"}


def script(command: str, columns: str) -> str:
    """What follows a TRANSFORM's values. Without Hive's libraries, Spark must be told of the tabs."""
    tabs = r"ROW FORMAT DELIMITED FIELDS TERMINATED BY '\t'"
    literal = command.replace("'", "''")
    return f"{tabs} USING '{literal}' AS ({columns}) {tabs}"


WORKLOAD = Workload(
    "streaming/words",
    f"""SELECT TRANSFORM (word, one) {script(REDUCER, "word STRING, n BIGINT")}
        FROM (SELECT TRANSFORM (line) {script(MAPPER, "word, one")} FROM {{words.txt}} CLUSTER BY word)""",
)


def with_pipeline(job: Job) -> Run:
    line = f'{MAPPER} < "$1" | LC_ALL=C sort --parallel {job.threads} -S {MEMORY_MB}M -T "$2" | {REDUCER} > "$3"'
    start = time.perf_counter()
    subprocess.run(["bash", "-o", "pipefail", "-c", line, "bash", *job.files.values(), job.temp, job.out], check=True)
    return Run(time.perf_counter() - start)


def with_spark(job: Job) -> Run:
    from pyspark.sql import SparkSession

    conf = {"spark.driver.memory": "2g", "spark.local.dir": job.temp, "spark.ui.enabled": "false"}
    conf |= {"spark.ui.showConsoleProgress": "false", "spark.driver.host": "127.0.0.1"}
    spark = SparkSession.builder.master(f"local[{job.threads}]").config(map=conf).getOrCreate()
    spark.sparkContext.setLogLevel("ERROR")
    spark.read.text(job.files["words.txt"]).toDF("line").createOrReplaceTempView("lines")
    parts = Path(job.temp, "parts")
    start = time.perf_counter()
    spark.sql(job.query(lambda *_: "lines")).write.csv(str(parts), sep="\t", mode="overwrite")
    seconds = time.perf_counter() - start
    with open(job.out, "wb") as out:
        subprocess.run(["cat", *parts.glob("part-*")], stdout=out, check=True)
    return Run(seconds)


def sorted_counts(engine: str, job: Job) -> str:
    """The path of the result's lines in order, with no header."""
    line = f'tail -n +{2 if engine == "mrsql" else 1} "$1" | sort > "$1.sorted"'
    subprocess.run(["sh", "-c", line, "sh", job.out], check=True, env=BYTE_ORDER)
    return f"{job.out}.sorted"


def main() -> None:
    options = parse_options()
    peers = {"pipeline": with_pipeline, "spark": with_spark}
    engines = ["mrsql", "pipeline", *({"spark"} & set(options.engines))]
    files, best, results = (
        inputs(WORKLOAD, options.data / f"scale-{options.scale:g}", options.scale)[0],
        dict[str, Run](),
        [],
    )
    with tempfile.TemporaryDirectory(dir=options.data) as temp:
        for engine in engines:
            job = Job(
                WORKLOAD.sql, files, f"{temp}/{engine}.tsv", temp, options.threads, MEMORY_MB, piped=False, tables={}
            )
            for _ in range(options.runs):
                run = peers[engine](job) if engine in peers else run_once(engine, job, options.mrsql)
                if run.failure or run.peak_mb > MEMORY_MB:
                    sys.exit(f"{engine}: {run.failure or f'peaked at {run.peak_mb:.0f} MiB'}")
                best[engine] = min(run, best.get(engine, run), key=lambda run: run.seconds)
            ratio = best[engine].seconds / best["mrsql"].seconds
            remark = f"{best[engine].peak_mb:.0f} MiB" if engine == "mrsql" else f"{ratio:.2f} times mrsql's"
            print(f"{engine:10}{best[engine].seconds:8.3f}s  {remark}", flush=True)
            results.append(sorted_counts(engine, job))
        if not all(filecmp.cmp(results[0], other, shallow=False) for other in results[1:]):
            sys.exit("The results differ.")
    print("The results agree.")


if __name__ == "__main__":
    main()
