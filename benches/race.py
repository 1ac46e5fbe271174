"""Races mrsql against DuckDB, ClickHouse, DataFusion and Polars, file to file.

mrsql is timed as a whole process, a peer from inside its own. Engines take turns and each
keeps its best run. A result that differs from DuckDB's does not count, nor does a run of mrsql
that passes its memory limit or writes a file a quarter larger than DuckDB's. `lead` is the best
peer's time over mrsql's, so above 1 mrsql is ahead. Peak memory is the process's resident
set, which for a peer includes its Python host. An engine that takes 10 s more than 20 times
DuckDB's time is stopped, and has failed. The exit status is 1 if mrsql failed a workload.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import standard
from peers import ENGINES, Job
from workloads import DEFAULT_SUITES, WORKLOADS, Workload

HERE = Path(__file__).parent
TIME_LIMIT_S = 900


@dataclass
class Run:
    seconds: float = float("inf")
    peak_mb: float = 0
    output_mb: float = 0
    failure: str = ""

    def __str__(self) -> str:
        return "failed" if self.failure else f"{self.seconds:.3f}s {self.peak_mb:4.0f}M"


def in_child(*arguments: str) -> str:
    """Run Python code in a child: a child's peak memory starts from its parent's, so stay small."""
    done = subprocess.run([sys.executable, "-B", *arguments], check=False, cwd=HERE, stdout=subprocess.PIPE, text=True)
    return done.stdout.strip() if done.returncode == 0 else f"{arguments[0]} failed"


def mrsql_command(binary: str, job: Job) -> list[str]:
    query = job.query(lambda _, path: f"read_lines('{path}')" if path.endswith(".txt") else f"'{path}'")
    memory = ["--memory", f"{job.memory_mb}MiB"] if job.memory_mb else []
    tables = [f"--table={name}={path}" for name, path in job.tables.items()]
    flags = ["--threads", str(job.threads), "--temp-dir", job.temp, *memory, *tables]
    if job.piped:
        pipeline = 'exec "${@:3}" < <(cat "$1") > "$2"'
        query = job.query(lambda *_: "read_csv('/dev/stdin')")
        return ["bash", "-c", pipeline, "bash", *job.files.values(), job.out, binary, *flags, "-c", query]
    return [binary, *flags, "-c", f"COPY ({query}) TO '{job.out}'"]


def run_once(engine: str, job: Job, binary: str, limit_s: float = TIME_LIMIT_S) -> Run:
    Path(job.out).unlink(missing_ok=True)
    peer_command = [sys.executable, "-B", str(HERE / "peers.py"), engine, json.dumps(asdict(job))]
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start = time.perf_counter()
        command = mrsql_command(binary, job) if engine == "mrsql" else peer_command
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr)
        watchdog = threading.Timer(limit_s, child.kill)
        watchdog.start()
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        watchdog.cancel()
        stdout.seek(0)
        stderr.seek(0)
        if seconds >= limit_s:
            return Run(failure=f"stopped after {limit_s:.0f} s")
        if status or not os.path.isfile(job.out):
            return Run(failure=" ".join(stderr.read().split())[-200:] or f"wait status {status}")
        if engine != "mrsql":
            seconds = float(stdout.read().split()[-1])
    return Run(seconds, usage.ru_maxrss / 1024, os.path.getsize(job.out) / 2**20)


def excess(run: Run, workload: Workload, reference: Run) -> str:
    """What a right result cost beyond the rules, or the empty string."""
    if workload.memory_mb and run.peak_mb > workload.memory_mb:
        return f"took {run.seconds:.3f} s, but peaked at {run.peak_mb:.0f} MiB"
    if run.output_mb > 1.25 * reference.output_mb + 1:
        return f"took {run.seconds:.3f} s, but wrote {run.output_mb:.0f} MiB to DuckDB's {reference.output_mb:.0f}"
    return ""


def inputs(
    workload: Workload, folder: Path, scale: float, mrsql: str = "mrsql"
) -> tuple[dict[str, str], dict[str, str]]:
    """The paths of a workload's files and of its named tables, written first where they are missing."""
    files = re.findall(r"\{(\w+\.[\w.]+)\}", workload.sql)
    for name in [*files, *workload.tables]:
        if not (folder / name).exists():
            in_child("-c", f"import datasets as d; d.ensure(d.Path({str(folder)!r}), {name!r}, {scale}, {mrsql!r})")
    paths = {
        name: f"{folder / name}/*{Path(name).suffix}" if (folder / name).is_dir() else str(folder / name)
        for name in files
    }
    return paths, {Path(name).stem: str(folder / name) for name in workload.tables}


def race(workload: Workload, options: argparse.Namespace) -> dict[str, Run]:
    folder = options.data / f"scale-{options.scale:g}"
    files, tables = inputs(workload, folder, options.scale, options.mrsql)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:

        def job(engine: str, memory_mb: int | None) -> Job:
            os.makedirs(temp := f"{scratch}/{engine}-temp", exist_ok=True)
            sql = workload.spelled.get(engine, workload.sql)
            out = f"{scratch}/{engine}.{workload.output}"
            return Job(sql, files, out, temp, options.threads, memory_mb, workload.piped, tables)

        # Polars has no memory limit to set.
        peer_memory_mb = None if options.unlimited_peers else workload.memory_mb
        engines = [name for name in options.engines if not (name == "polars" and peer_memory_mb)]
        reference = job("reference", None)
        reference_run = run_once("duckdb", reference, "")
        if reference_run.failure:
            sys.exit(f"{workload.name}: DuckDB gives no reference: {reference_run.failure}")
        best: dict[str, Run] = {}
        for _ in range(options.runs):
            for engine in engines:
                if best.get(engine, Run()).failure:
                    continue
                this = job(engine, workload.memory_mb if engine == "mrsql" else peer_memory_mb)
                run = run_once(engine, this, options.mrsql, 10 + 20 * reference_run.seconds)
                if engine not in best and not run.failure:
                    run.failure = in_child("verify.py", reference.out, this.out, *filter(None, [workload.sorted_by]))
                if engine == "mrsql" and not run.failure:
                    run.failure = excess(run, workload, reference_run)
                if run.failure or run.seconds < best.get(engine, Run()).seconds:
                    best[engine] = run
                Path(this.out).unlink(missing_ok=True)
    return best


def lead(runs: dict[str, Run], over: list[str]) -> float | None:
    """The best time among the engines `over`, divided by mrsql's; 0 where mrsql failed."""
    times = [runs[name].seconds for name in over if name in runs and not runs[name].failure]
    if "mrsql" in runs and runs["mrsql"].failure:
        return 0
    return min(times) / runs["mrsql"].seconds if times and "mrsql" in runs else None


def summarize(results: dict[str, dict[str, Run]]) -> None:
    for suite in dict.fromkeys(name.split("/")[0] for name in results):
        rows = [runs for name, runs in results.items() if name.startswith(f"{suite}/")]
        for label, over in (("DuckDB", ["duckdb"]), ("the best peer", list(ENGINES))):
            leads = [value for runs in rows if (value := lead(runs, over)) is not None]
            if leads:
                mean = statistics.geometric_mean(leads) if all(leads) else 0
                print(f"{suite}: lead over {label} {mean:.2f} (geometric mean), worst {min(leads):.2f}")


def parse_options() -> argparse.Namespace:
    suites = ", ".join([*dict.fromkeys(workload.suite for workload in WORKLOADS), *standard.SUITES])
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"The default suites: {', '.join(DEFAULT_SUITES)}.")
    parser.add_argument(
        "names", nargs="*", default=DEFAULT_SUITES, help=f"suites ({suites}) or workloads, as groupby/q3"
    )
    parser.add_argument("--mrsql", default="target/release/mrsql")
    parser.add_argument("--engines", type=lambda text: text.split(","), default=["mrsql", *ENGINES])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--scale", type=float, default=1, help="multiplies every data set's rows")
    parser.add_argument("--data", type=Path, default=Path.home() / ".cache/mrsql-race")
    parser.add_argument("--json", type=Path, help="also write every figure to this file")
    parser.add_argument("--unlimited-peers", action="store_true", help="hold only mrsql to a workload's memory limit")
    options = parser.parse_args()
    options.mrsql = os.path.abspath(options.mrsql) if os.sep in options.mrsql else options.mrsql
    options.data = options.data.resolve()
    return options


def main() -> int:
    options = parse_options()
    print(f"{'':20}" + "".join(f"{name:>16}" for name in options.engines) + f"{'lead':>7}")
    results = {}
    for workload in [*WORKLOADS, *standard.workloads(options.names, options.data)]:
        if not {workload.name, workload.suite} & set(options.names):
            continue
        runs = results[workload.name] = race(workload, options)
        ratio = lead(runs, list(ENGINES))
        cells = "".join(f"{runs.get(name, '-')!s:>16}" for name in options.engines)
        print(f"{workload.name:20}{cells}{'' if ratio is None else f'{ratio:7.2f}'}", flush=True)
        for name, run in runs.items():
            if run.failure:
                print(f"    {name}: {run.failure}", file=sys.stderr)
    summarize(results)
    if options.json:
        options.json.write_text(json.dumps(results, default=asdict, indent=1))
    return int(not results or any(runs.get("mrsql", Run()).failure for runs in results.values()))


if __name__ == "__main__":
    sys.exit(main())
