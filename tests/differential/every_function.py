"""Calls each function of docs/functions.md that DuckDB has too, on NULLs, empty values and extremes, and compares.

The calls come from the page's signatures, so a new function is compared as soon as it is in the table. Each runs
under `try`, over rows that mix the values of its parameters' types. `known_differences.py` lists what may differ.
"""

import argparse
import itertools
import math
import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random

import duckdb
from compare import Answer, ask_mrsql
from known_differences import is_known
from random_queries import Query

PAGE = Path(__file__).parents[2] / "docs/functions.md"
MOST_ROWS = 60
MOST_QUERIES_PER_SIGNATURE = 12
LEAST_SHARED_NAMES = 560

# The values of each type, as text. NULL is added to each.
VALUES = {
    "BOOLEAN": ["true", "false"],
    "INTEGER": ["0", "1", "-1", "2", "7", "40", "2147483647", "-2147483648"],
    "BIGINT": ["0", "1", "-1", "2", "-3", "12", "1536", "9223372036854775807", "-9223372036854775808"],
    "UBIGINT": ["0", "255", "18446744073709551615"],
    "FLOAT": ["0", "1.5", "-2.5", "inf"],
    "DOUBLE": ["0", "-0.0", "1", "-1", "0.5", "2.5", "-7.25", "1e308", "5e-324", "inf", "-inf", "nan"],
    "DECIMAL(9,3)": ["0", "2.5", "-3.5", "0.125", "999999.999"],
    "VARCHAR": ["", "a", "ab", " a b ", "Chloé", "e\u0301🇳🇴ß", "a,b,,c", "/a/b.c/", "10", "a\\b", "%_"],
    "BLOB": ["", "ab", "\\x00\\xFF"],
    "DATE": ["1970-01-01", "2024-02-29", "1969-12-31", "0001-01-01", "9999-12-31", "infinity"],
    "TIME": ["00:00:00", "13:05:06.789", "24:00:00"],
    "TIMESTAMP": ["1970-01-01", "2024-02-29 23:59:59.999999", "1969-12-31 12:00:00.5", "0001-01-01", "-infinity"],
    "TIMESTAMPTZ": ["1970-01-01", "2024-03-31 01:30:00+02", "1969-12-31 12:00:00.5"],
    "TIMESTAMP_NS": ["1970-01-01", "2024-02-29 23:59:59.123456789"],
    "INTERVAL": ["0 days", "1 day", "14 months", "-90 minutes", "1 month -2 days 3.5 seconds"],
    "JSON": ["null", "1", '"x"', "[]", "{}", "[1,[2,null],-3]", '{"a":{"b":[1,2.5],"c":null},"d e":"x"}', '{"a":1}'],
    "INTEGER[]": ["[]", "[1]", "[2,1,2]", "[3,NULL,1]", "[NULL]", "[5,1,4,1,9]"],
    "BIGINT[]": ["[]", "[1]", "[2,-1,9]"],
    "DOUBLE[]": ["[]", "[0]", "[1,2,3]", "[-4,0.5,6]"],
    "VARCHAR[]": ["[]", "[a]", '[b,NULL,"",a]'],
    "BOOLEAN[]": ["[]", "[true]", "[false,true,true]"],
    "INTEGER[][]": ["[]", "[[]]", "[[1],NULL,[2,3]]"],
    "MAP(INTEGER,INTEGER)": ["{}", "{1=2}", "{2=NULL,7=1}"],
    "STRUCT(a INTEGER,b VARCHAR)": ["{a:1,b:x}", "{a:NULL,b:NULL}"],
}
# The types that are tried for a parameter that takes many.
FAMILIES = {
    "ANY": ["INTEGER", "VARCHAR", "DOUBLE"],
    "NUMBER": ["INTEGER", "DOUBLE", "DECIMAL(9,3)"],
    "LIST": ["INTEGER[]", "VARCHAR[]", "BOOLEAN[]", "INTEGER[][]"],
    "MAP": ["MAP(INTEGER,INTEGER)"],
    "STRUCT": ["STRUCT(a INTEGER,b VARCHAR)"],
}
# Parameters that must be constant, or whose values are words, by a pattern for `function.parameter`.
LITERALS = {
    r"(date_.*|datepart)\.part": ["'year'", "'week'", "'day'", "'hour'", "'millisecond'", "'epoch'"],
    r"date_part\.parts": ["['year', 'dow']"],
    r"(str.time|try_strptime|json_copy.*)\.format": ["'%Y-%m-%d %H:%M:%S.%f'", "'%j %a %-d'", "'%d'"],
    r"printf\.format": ["'%s'", "'%5d|%%'", "'%.2f'"],
    r"format\.format": ["'{}'", "'{:>6}|{{'"],
    r"regexp.*\.pattern": ["''", "'(a)(b)?'", "'[ ,]'", "'x*'"],
    r"regexp.*\.group": ["0", "1"],
    r".*\.options": ["'i'"],
    r".*\.escape": ["'\\'"],
    r".*\.places": ["0", "2", "-1"],
    r"json.*\.path": ["'$'", "'$.a'", "'$.a.b[1]'", "'$[1]'", "'/a/x'", "'$[#-1]'", "'$.a.*'"],
    r".*\.structure": ["'[\"INTEGER\"]'", '\'{"a": "JSON"}\''],
    r".*\.order": ["'ASC'", "'DESC'"],
    r".*\.nulls": ["'NULLS FIRST'"],
    r".*\.zone": ["'Asia/Kolkata'", "NULL"],
    r"time_bucket\.origin": ["TIMESTAMP '2001-02-03 04:05'", "INTERVAL 1 HOUR"],
    r"list_slice\.step": ["2", "-1"],
    r"time_bucket\.width": ["INTERVAL 7 HOUR", "INTERVAL 2 WEEK", "INTERVAL 5 MONTH"],
    r"array_to_string.*\.separator": ["'-'", "''"],
    r"struct_update\.fields": ["a := NULL, c := 1"],
    r"struct_(position|contains)\.struct": ["(1, NULL, 7)"],
    r"struct_extract\.struct": ["{'a': 1, 'b': NULL}"],
    r"map_from_entries\.entries": ["[(1, NULL), (2, 'b')]", "NULL"],
    r".*\.dimension": ["1"],
    r"struct_extract\.field": ["'b'"],
    r"parse_.*\.separator": ["'forward_slash'", "'backslash'", "NULL"],
    r"list_aggregate\.name": ["'min'", "'string_agg'", "'mode'"],
    r"list_(transform|filter)\.lambda": ["lambda x: x IS NULL", "lambda x, i: i > 1"],
    r"list_reduce\.lambda": ["lambda a, x: greatest(a, x)"],
    r"parse_formatted_bytes\.size": ["'0 b'", "'1.5 KiB'", "'2GB'"],
    r"uuid_.*\.uuid": ["'019482e4-1441-7aad-8127-eec99573b0a0'", "NULL"],
    # The largest of these would fill the memory.
    r"(repeat|.pad|to_base|list_resize|range|generate_series|bar|equi_width_bins)"
    r"\.(count|width|radix|length|start|stop|step)": [],
}
FEW = ["0", "1", "-1", "3", "10"]
# The arguments of the aggregates that do not take just one value or two.
AGGREGATE_CALLS = {
    r"quantile_.*|reservoir_quantile": ["{0}, 0.3", "{0}, [0, 0.5, 1]"],
    r"min|max|approx_top_k": ["{0}", "{0}, 2"],
    r"histogram.*": ["{0}", "{0}, [1, 2]"],
    r"first|last|any_value|list|string_agg|mode": ["{0} ORDER BY n"],
    r"arg_.*": ["{0}, n", "n, {0}", "{0}, n, 3"],
    r"lttb": ["n, {0}, 4 ORDER BY n"],
}
AGGREGATED_TYPES = ["INTEGER", "DOUBLE", "DECIMAL(9,3)", "BOOLEAN", "VARCHAR", "TIMESTAMP", "JSON"]
# Those that draw numbers, read the clock, describe the engine, give rows, or that DuckDB cannot `try` on columns.
NOT_COMPARED = re.compile(
    r"random|uuid|uuidv7|now|today|local.*|ago|version|current_(?!database|schema$).*|hash|create_sort_key|error|setseed|getvariable"
    r"|generate_subscripts|regexp_split_to_table|approx_quantile|struct_pack|invoke|constant_or_null|switch|assert_true|remap_struct"
)
NUMBER = re.compile(r"-?(?:\d+\.\d+(?:e[-+]?\d+)?|\d+e[-+]?\d+|nan)")


@dataclass
class Call:
    name: str
    text: str
    sql: str
    # What each row of the result was computed from.
    rows: list[str]


def entries() -> Iterator[tuple[str, list[str], list[str]]]:
    """Each entry's section, signatures and names."""
    section = ""
    for line in PAGE.read_text().splitlines():
        section = line.removeprefix("## ") if line.startswith("## ") else section
        if line.startswith("| `") and not section.startswith("Differences"):
            first, meaning, *_ = line[2:].split(" | ")
            signatures = re.findall(r"`([^`]*)`", first.replace("\\|", "|"))
            aliases = re.findall(r"`([^`]*)`", meaning.rpartition(" Also ")[2] if " Also `" in meaning else "")
            yield section, signatures, [signatures[0].partition("(")[0], *aliases]


def typed(text: str | None, to: str) -> str:
    return f"CAST({'NULL' if text is None else chr(39) + text + chr(39)} AS {to})"


def choices(name: str, parameter: str) -> list[str | list[str]]:
    """What a parameter may be given: a literal, or the values of a column."""
    own, types = parameter.split(" ")
    literals = next((found for key, found in LITERALS.items() if re.fullmatch(key, f"{name}.{own.rstrip('?.')}")), None)
    if literals:
        return [*literals]
    kinds = [kind for one in types.split("|") for kind in FAMILIES.get(one, [one]) if kind in VALUES]
    if literals is not None:
        return [[typed(text, "INTEGER") for text in [*FEW, None]]] if "BIGINT" in kinds else []
    return [[typed(text, kind) for text in [*VALUES[kind], None]] for kind in kinds]


def table(rows: list[tuple[str, ...]]) -> str:
    names = ", ".join(["n", *(f"c{at}" for at in range(len(rows[0])))])
    return f"(VALUES {', '.join('(' + ', '.join([str(n), *row]) + ')' for n, row in enumerate(rows))}) t({names})"


def scalar_calls(signature: str, rng: Random) -> Iterator[Call]:
    name, _, rest = signature.partition("(")
    parameters = [parameter for parameter in rest.rpartition(") -> ")[0].split(", ") if parameter]
    least = sum(not parameter.split(" ")[0].endswith(("?", "...")) for parameter in parameters)
    for count in range(least, len(parameters) + 1):
        mixes = list(itertools.product(*(choices(name, parameter) for parameter in parameters[:count])))
        for mix in rng.sample(mixes, min(len(mixes), MOST_QUERIES_PER_SIGNATURE)):
            rows = list(itertools.product(*(arg for arg in mix if isinstance(arg, list))))
            rows = rng.sample(rows, min(len(rows), MOST_ROWS))
            columns = itertools.count()
            args = ", ".join(f"c{next(columns)}" if isinstance(arg, list) else arg for arg in mix)
            text = f'"{name}"({args})'
            sql = f"SELECT CAST(try({text}) AS VARCHAR) FROM {table(rows)} ORDER BY n"
            yield Call(name, text, sql, [", ".join(row) for row in rows])


def aggregate_calls(name: str) -> Iterator[Call]:
    """Each runs on all of a type's values, on the ordinary ones, on the first, on NULL, and on none."""
    patterns = next(
        (found for key, found in AGGREGATE_CALLS.items() if re.fullmatch(key, name)), ["{0}", "{0}, n", "n, {0}"]
    )
    for pattern, kind in itertools.product(patterns, AGGREGATED_TYPES):
        rows: list[tuple[str, ...]] = [(typed(text, kind),) for text in [None, *VALUES[kind], VALUES[kind][1]]]
        text = f"{name}({pattern.format('c0')})"
        conditions = ["true", "n < 6", "n = 1", "n = 0", "false"]
        parts = [
            f"SELECT {at} AS k, CAST({text} AS VARCHAR) AS v FROM t WHERE {test}" for at, test in enumerate(conditions)
        ]
        sql = f"WITH t AS (FROM {table(rows)}) SELECT v FROM ({' UNION ALL '.join(parts)}) ORDER BY k"
        yield Call(name, text, sql, [f"{kind} WHERE {test}" for test in conditions])


def is_same(wanted: str | None, found: str | None) -> bool:
    """Floats are compared to nine digits, inside lists too."""
    if wanted is None or found is None or wanted == found:
        return wanted == found
    pairs = zip(map(float, NUMBER.findall(wanted)), map(float, NUMBER.findall(found)))
    return NUMBER.sub("#", wanted) == NUMBER.sub("#", found) and all(
        math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-12) or math.isnan(a) and math.isnan(b) for a, b in pairs
    )


def differences(call: Call, expected: list[str | None], answer: Answer) -> list[str]:
    if answer.error:
        return [f"{call.text} of {call.rows[0]}: mrsql fails with {answer.error.splitlines()[0]}"]
    return [
        f"{call.text} of {row}: DuckDB gives {wanted!r} and mrsql {found!r}"
        for row, wanted, (found,) in zip(call.rows, expected, answer.rows, strict=True)
        if not is_same(wanted, found)
    ]


def ask_duckdb(oracle: duckdb.DuckDBPyConnection, call: Call) -> list[str | None] | None:
    try:
        return [value for (value,) in oracle.execute(call.sql).fetchall()]
    except duckdb.Error:
        return None


def count_names(oracle: duckdb.DuckDBPyConnection, ours: set[str], lists_missing: bool) -> int:
    """DuckDB's ordinary names are those outside its collations and its copy of PostgreSQL's catalog."""
    rows = oracle.execute("""
        SELECT DISTINCT function_name FROM duckdb_functions()
        WHERE function_type IN ('scalar', 'aggregate', 'macro', 'window') AND schema_name != 'pg_catalog'
          AND regexp_full_match(function_name, '[a-z][a-z0-9_]*') AND NOT regexp_matches(function_name, '^(icu|collate)_')""")
    theirs = {name for (name,) in rows.fetchall()}
    print(f"mrsql has {len(theirs & ours)} of DuckDB's {len(theirs)} names")
    if lists_missing:
        print(" ".join(sorted(theirs - ours)))
    return len(theirs & ours)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="compare only the functions that these patterns match")
    parser.add_argument("--mrsql", type=Path, default=Path("target/debug/mrsql"), help="the binary")
    parser.add_argument("--missing", action="store_true", help="list DuckDB's names that mrsql lacks")
    parser.add_argument("--verbose", action="store_true", help="show every difference, known ones too")
    arguments = parser.parse_args()
    oracle = duckdb.connect(config={"threads": 1})
    oracle.execute("SET TimeZone = 'UTC'")
    shared = count_names(oracle, {name for *_, names in entries() for name in names}, arguments.missing)
    theirs = {name for (name,) in oracle.execute("SELECT lower(function_name) FROM duckdb_functions()").fetchall()}
    command = [str(arguments.mrsql), "--format", "csv", "--no-header", "--threads", "1", "-f", "-"]
    verdicts: Counter[str] = Counter()
    for section, signatures, (name, *_) in entries():
        is_wanted = not arguments.names or any(re.fullmatch(pattern, name) for pattern in arguments.names)
        if not is_wanted or name not in theirs or NOT_COMPARED.fullmatch(name) or re.search("Hive|Window", section):
            continue
        scalars = (call for signature in signatures for call in scalar_calls(signature, Random(signature)))
        asked = [
            (call, ask_duckdb(oracle, call)) for call in (aggregate_calls(name) if section == "Aggregates" else scalars)
        ]
        # mrsql may take arguments that DuckDB refuses.
        answered = [(call, expected) for call, expected in asked if expected is not None]
        answers = ask_mrsql(command, [Query(call.sql) for call, _ in answered])
        found = [
            line for (call, expected), answer in zip(answered, answers) for line in differences(call, expected, answer)
        ]
        unknown = [line for line in found if not is_known(name, line)]
        verdicts.update(
            {"compared": sum(len(call.rows) for call, _ in answered), "differ as listed": len(found) - len(unknown)}
        )
        verdicts["differ otherwise"] += len(unknown)
        for line in found if arguments.verbose else unknown[:: 1 + len(unknown) // 5]:
            print(line, flush=True)
        if not answered:
            verdicts["differ otherwise"] += 1
            print(f"{name}: DuckDB takes none of the calls")
    print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.items()))
    return 1 if verdicts["differ otherwise"] or not verdicts["compared"] or shared < LEAST_SHARED_NAMES else 0


if __name__ == "__main__":
    sys.exit(main())
