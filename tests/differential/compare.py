"""Runs seeded random queries through mrsql and DuckDB, and reports those whose answers differ.

A round has its own tables and settings, and one mrsql process runs all its queries. The rounds
take turns between ample memory and a limit that makes the larger table spill.
"""

import argparse
import math
import re
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from random import Random

import duckdb
import sample_tables
from random_queries import Queries, Query

QUERIES_PER_ROUND = 100
SECONDS_PER_ROUND = 120
# The rows of each table, and the settings.
ROUNDS = [
    ([0, 1, 9, 25, 60, 60], "SET threads = 1"),
    ([7, 30, 60, 300], "SET threads = 3; SET memory_limit = '1MiB'"),
    ([2, 12, 40, 90], "SET threads = 2; SET reducers = 5; SET combiner = false"),
    ([5, 20, 50, 8000], "SET threads = 2; SET memory_limit = '1MiB'; SET merge_factor = 2"),
    ([3, 15, 45, 2500], "SET threads = 2"),
]
MARK = "end_of_answer"
FIELD = re.compile(r'(?:"((?:[^"]|"")*)"|([^,\n]*))([,\n])')

Row = list[str | None]


@dataclass
class Answer:
    rows: list[Row]
    error: str | None = None


def parse_csv(text: str) -> list[Row]:
    """Unlike the csv module, this tells NULL from the empty string."""
    rows: list[Row] = [[]]
    for match in FIELD.finditer(text):
        rows[-1].append(match[2] or None if match[1] is None else match[1].replace('""', '"'))
        if match[3] == "\n":
            rows.append([])
    return rows[:-1]


def ask_mrsql(command: list[str], queries: list[Query]) -> list[Answer]:
    """A script stops at its first error, so the queries after it go to a new process."""
    answers: list[Answer] = []
    while len(answers) < len(queries):
        script = "".join(f"{query.sql};\nSELECT '{MARK}';\n" for query in queries[len(answers) :])
        try:
            run = subprocess.run(
                command, input=script.encode(), capture_output=True, timeout=SECONDS_PER_ROUND, check=False
            )
            output, error = run.stdout, f"exit status {run.returncode}: {run.stderr.decode()}"
        except subprocess.TimeoutExpired as expired:
            output, error = expired.stdout or b"", "timed out"
        answers += [Answer(parse_csv(text)) for text in output.decode().split(f"{MARK}\n")[:-1]]
        if len(answers) < len(queries):
            answers.append(Answer([], error))
    return answers


def is_close(left: str | None, right: str | None) -> bool:
    if left is None or right is None:
        return left == right
    a, b = float(left), float(right)
    return math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-12) or math.isnan(a) and math.isnan(b)


def row_difference(expected: list[Row], actual: list[Row], floats: list[bool], is_ordered: bool) -> str | None:
    def sort_key(row: Row) -> list[str]:
        # Adding zero drops the sign of -0.0.
        return [repr(float(cell) + 0.0 if cell and is_float else cell) for cell, is_float in zip(row, floats)]

    if any(len(row) != len(floats) for row in actual):
        return f"mrsql gives other than {len(floats)} columns"
    if not is_ordered:
        expected, actual = sorted(expected, key=sort_key), sorted(actual, key=sort_key)
    counts = f"DuckDB gives {len(expected)} rows and mrsql {len(actual)}"
    for wanted, found in zip(expected, actual):
        if wanted != found and not all(is_close(a, b) if f else a == b for a, b, f in zip(wanted, found, floats)):
            return f"{counts}\nDuckDB: {str(wanted)[:300]}\nmrsql:  {str(found)[:300]}"
    return None if len(expected) == len(actual) else counts


def judge(oracle: duckdb.DuckDBPyConnection, query: Query, answer: Answer) -> tuple[str, str]:
    """The verdict, and what differs."""
    if answer.error and (not answer.error.startswith("exit status 1:") or "internal error" in answer.error):
        return "differ", f"mrsql: {answer.error}"
    # With its optimizer, DuckDB rewrites some overflows away.
    oracle.execute("PRAGMA disable_optimizer" if query.is_eager else "PRAGMA enable_optimizer")
    try:
        relation = oracle.sql(query.sql)
        floats = [str(column_type) in ("DOUBLE", "FLOAT") for column_type in relation.types]
        texts = ", ".join(f"CAST(#{at + 1} AS VARCHAR)" for at in range(len(floats)))
        expected: list[Row] = [list(row) for row in oracle.execute(f"SELECT {texts} FROM ({query.sql})").fetchall()]
    except duckdb.Error as error:
        if answer.error:
            return "fail in both", f"DuckDB: {error}"
        is_out_of_range = isinstance(error, duckdb.OutOfRangeException | duckdb.ConversionException)
        return "differ" if query.is_eager and is_out_of_range else "fail in DuckDB alone", f"DuckDB: {error}"
    if answer.error and query.is_eager and all(row[-1] is None for row in expected):
        # DuckDB does not compute the second operand if the first is NULL in every row.
        return "fail in mrsql where DuckDB has only NULLs", f"mrsql: {answer.error}"
    difference = (
        f"mrsql: {answer.error}" if answer.error else row_difference(expected, answer.rows, floats, query.is_ordered)
    )
    return ("differ", difference) if difference else ("agree", "")


def run_round(binary: Path, seed: int, folder: Path, verbose: bool) -> Counter[str]:
    rng = Random(seed)
    sizes, settings = ROUNDS[seed % len(ROUNDS)]
    oracle = duckdb.connect(config={"threads": 1})
    tables = [sample_tables.create(rng, oracle, folder, f"t{at}", rows) for at, rows in enumerate(sizes)]
    generator = Queries(rng, tables)
    queries = [generator.draw() for _ in range(QUERIES_PER_ROUND)]
    command = [str(binary), "--format", "csv", "--no-header", "-c", settings, "-f", "-"]
    command += [f"--table={table.name}={folder / table.name}.parquet" for table in tables]
    verdicts: Counter[str] = Counter()
    for query, answer in zip(queries, ask_mrsql(command, queries), strict=True):
        verdict, detail = judge(oracle, query, answer)
        verdicts[verdict] += 1
        if verdict == "differ":
            parts = zip(query.simpler, ask_mrsql(command, query.simpler), strict=True)
            judged = ((part, *judge(oracle, part, answer)) for part, answer in parts)
            query, _, detail = next((found for found in judged if found[1] == "differ"), (query, verdict, detail))
        if verdict == "differ" or verbose and verdict != "agree":
            print(f"-- seed {seed}, {verdict}: {settings}\n{query.sql};\n{detail.strip()}\n", flush=True)
    return verdicts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mrsql", type=Path, default=Path("target/debug/mrsql"), help="the binary")
    parser.add_argument("--seed", type=int, default=0, help="that of the first round")
    parser.add_argument("--rounds", type=int, default=5, help=f"each has {QUERIES_PER_ROUND} queries")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the last round's tables in this folder")
    parser.add_argument("--verbose", action="store_true", help="also show the queries that DuckDB fails")
    arguments = parser.parse_args()
    verdicts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for seed in range(arguments.seed, arguments.seed + arguments.rounds):
            verdicts += run_round(arguments.mrsql, seed, folder, arguments.verbose)
    print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
    return 1 if verdicts["differ"] or not verdicts["agree"] else 0


if __name__ == "__main__":
    sys.exit(main())
