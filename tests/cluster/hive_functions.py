"""Compares mrsql's Hive functions with Spark SQL's, on every mix of some ordinary, NULL and odd arguments.

Spark runs in this process, without its ANSI mode, so that like Hive it gives NULL for text that it cannot read.
Arguments select the templates that hold them.
"""

import itertools
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

MRSQL = os.path.abspath(os.environ["MRSQL"])
ZONES = ["UTC", "America/New_York"]


def texts(*values: str) -> list[str]:
    return [f"'{value}'" for value in values]


# Each kind's SQL type in Spark, and its values. NULL is added to each.
KINDS = {
    "int": ("INT", ["0", "1", "2", "-1", "-3", "7"]),
    "big": ("BIGINT", ["0", "5", "-1", "86399", "1793511000", "-86401", "253402300799"]),
    "dbl": ("DOUBLE", texts("0", "2.5", "-3.5", "-1", "1234567.125", "NaN", "Infinity")),
    "dec": ("DECIMAL(12,3)", ["0", "2.5", "-3.5", "1234567.125", "999.995"]),
    "flag": ("BOOLEAN", ["true", "false"]),
    "text": ("STRING", texts("", "a", "a.b.c", "aB cD  é-x_y", "..a...", "a,b,,c", "Ashcraft", "Tymczak", "1a")),
    "part": ("STRING", texts("", "a", ".", "..", "b", "é", "a,b")),
    "digits": ("STRING", texts("", "0", "100", "-10", "fF", " 12 ", "1z2", "-", "9223372036854775808", "f" * 17)),
    "radix": ("INT", ["2", "10", "16", "36", "-10", "1", "37"]),
    "bits": ("INT", ["0", "224", "256", "384", "512", "1"]),
    "b64": ("STRING", texts("", "QQ==", "QQ", "QUJD", "QU JD")),
    "pairs": ("STRING", texts("", "a:1,b:2", "a", "a:,:b", "a:1:2,a:3", "a=1;b=2")),
    "list": ("ARRAY<INT>", ["[]", "[1]", "[2, 1, 2]", "[3, NULL, 1]", "[NULL]"]),
    "words": ("ARRAY<STRING>", ["[]", "['b', NULL, '', 'a']", "[NULL]"]),
    "day": ("DATE", texts("2024-01-31", "2024-02-29", "1969-12-31", "2026-11-01")),
    "time": ("TIMESTAMP", texts("2024-02-29 23:59:59.999", "1969-12-31 12:00:00.5", "2026-07-01 00:05:00")),
    "when": (
        "STRING",
        texts("2026-01-31", "2026-1-5 7:08:09", "2024-02-29T10:00:00.25", "2026-11-01 01:30:00", "2026-03-08 02:30:00")
        + texts("2026-02-30", "2026", "2026-03", "20260105", "2026/01/05", "2026-01-05 x", "2026-01-05 10", "", "x")
        + texts("2026-01-05 10:00:00+05:30", " 2026-01-05 "),
    ),
    "written": (
        "STRING",
        texts("yyyy-MM-dd", "yy/M/d H:m:s", "EEE, d MMM yyyy", "EEEE MMMM", "hh:mm a", "k K D DDD", "ss.S SSS SSSSSS")
        + texts("yyyyMMddHHmmss", "Q QQ", "Z X XX XXX xxx", "VV", ""),
    ),
    "stamp": (
        "STRING",
        texts("20260105", "05/01/26", "5 Jan 2026 3:04 PM", "2026-032", "20261305", "10:00:00.25 +0100"),
    ),
    "read": ("STRING", texts("yyyyMMdd", "dd/MM/yy", "d MMM yyyy h:mm a", "yyyy-DDD", "HH:mm:ss.SSS Z")),
    "zone": ("STRING", texts("UTC", "Europe/Berlin", "America/New_York", "GMT+8", "-03:30", "PST")),
    "unit": ("STRING", texts("YEAR", "yy", "MM", "mon", "quarter", "week", "day", "")),
    "weekday": ("STRING", texts("Mo", "sun", "THURSDAY", "x", "")),
    "url": (
        "STRING",
        texts("http://a.b/c?x=1", "https://u:p@a.b:80/c/d.e?xy=2&x=%20&z#top", "a.b/c", "/c?x", "http://a_b.c/d", "")
        + texts("mailto:a@b.c", "http://a b/c", "http://a.b", "http://[::1]:8/", "http://a.b/%zz", "file:///c", "//a"),
    ),
    "piece": ("STRING", texts("HOST", "PATH", "QUERY", "REF", "PROTOCOL", "FILE", "AUTHORITY", "USERINFO", "host")),
    "json": (
        "STRING",
        texts('{"a": 1}', '{"a": {"b": "x"}, "c d": true}', '{"a": [{"b": 1}, {"b": "y"}, {}]}', '{"a": ["x"]}', "")
        + texts('{"a": null}', "[1, [2, 3], null]", '{"a": [[1], [2, 3]]}', '{"a": []}', "{", '"x"', '{"a": 1.5}'),
    ),
    "path": (
        "STRING",
        texts("$", "$.a", "$.a.b", "$.a[0]", "$.a[1].b", "$.a[*]", "$.a[*].b", "$[1]", "$[2]", "$[1][*]", "$.a[*][*]")
        + texts("$.c d", "a", "$.", ""),
    ),
}

# `<kind>` is a column with each of that kind's values, and `<a|b>` is each of the choices.
SCALARS = """
nvl(<int>, <int>) ; nvl2(<text>, <int>, 9) ; <isnull|isnotnull>(<int>) ; equal_null(<int>, <int>) ; nanvl(<dbl>, <dbl>)
<zeroifnull|nullifzero|negative|positive>(<int>) ; elt(<int>, 'a', <part>) ; assert_true(<int> < 9 OR true)
pmod(<int>, <int>) ; pmod(<dbl>, <dbl>) ; pmod(<dec>, <int>) ; pmod(<big>, 7) ; try_divide(<int>, <int>)
bround(<dec><|, 2|, -1>) ; <bround|rint|signum|expm1|log1p>(<dbl>) ; hypot(<dbl>, 3) ; e()
<shiftleft|shiftright|shiftrightunsigned>(<int>, <radix>) ; <shiftleft|shiftright|shiftrightunsigned>(<big>, <radix>)
width_bucket(<dbl>, <int>, <2|-4>, <0|3>) ; conv(<digits>, <radix>, <radix>) ; conv(<int>, 10, <2|-16>)
<initcap|soundex|crc32|sha|base64>(<text>) ; locate(<part>, <text>) ; locate(<part>, <text>, <int>) ; sha2(<part>, <bits>)
substring_index(<text>, <part>, <int>) ; find_in_set(<part>, <text>) ; space(<int>) ; replace(<text>, <part>)
<startswith|endswith>(<text>, <part>) ; <regexp_like|regexp_count|regexp_substr>(<text>, <'[a-c]+'|'x*'>)
format_number(<dbl>, <0|2|-1>) ; format_number(<dec>, <0|2|5>) ; format_number(<big>, <0|1>) ; hex(unbase64(<b64>))
format_string('%03d %s', 7, 'a') ; parse_url(<url>, <piece>) ; parse_url(<url>, <'QUERY'|'HOST'>, <'x'|'z'>)
get_json_object(<json>, <path>) ; str_to_map(<pairs><|, ';'|, '[;,]', '[=:]'>)
<size|array_size|cardinality|sort_array|array_min|array_max|array_compact|reverse>(<list>) ; size(str_to_map(<pairs>))
sort_array(<words>, <true|false>) ; <get|array_remove>(<list>, <int>) ; element_at(<list>, <1|-1|5>)
slice(<list>, <1|2|-1|-2|-9|9>, <0|1|5>) ; array_join(<words>, <part><|, '?'>) ; array_repeat(<part>, <int>)
<array_except|array_union|arrays_overlap>(<list>, <list>) ; sequence(<int>, <int>) ; sequence(1, 7, <2|3>)
sequence(<day>, add_months(DATE '2026-12-01', 0), INTERVAL 7 MONTH) ; sequence(DATE '2024-03-01', DATE '2024-02-27')
named_struct('a', <int>, 'b', <part>).b ; map('a', <int>, 'b', 2) ; map_contains_key(map('a', 1), <part>)
map_from_arrays(sequence(1, 2), sequence(3, 4)) ; months_between(<when>, <day>)
<from_utc_timestamp|to_utc_timestamp>(<'2026-10-25 02:30:00'|'2026-03-29 02:30:00'|'x'>, <zone>)
"""
# These run in each zone. On a day when the session's clocks change, Spark lets that leak into the last two above.
TIMES = """
date_format(<when>, 'yyyy-MM-dd HH:mm:ss.SSS') ; date_format(<time>, <written>) ; date_format(<day>, <written>)
from_unixtime(<big>) ; from_unixtime(<big>, <written>) ; from_unixtime(<big> / 7) ; from_unixtime(<'86400'|'x'>)
<unix_timestamp|to_unix_timestamp|to_date|to_timestamp|try_to_timestamp>(<<when>|<day>|<time>>)
<unix_timestamp|to_date|to_timestamp>(<stamp>, <read>) ; <date_add|date_sub|add_months|dateadd>(<<when>|<day>|<time>>, <int>)
datediff(<<when>|<time>>, <day>) ; months_between(<time>, <day>) ; months_between(<time>, <time>, <flag>)
next_day(<<day>|'2026-01-05'>, <weekday>) ; trunc(<<day>|<time>|'2026-08-05'>, <unit>)
<from_utc_timestamp|to_utc_timestamp>(<time>, <zone>)
unix_date(<day>) ; date_from_unix_date(<int>) ; <unix_seconds|unix_millis|unix_micros>(<time>)
<timestamp_seconds|timestamp_millis|timestamp_micros>(<int>) ; timestamp_seconds(<dec>)
"""
# Each runs over all its rows, and over none.
AGGREGATES = """
sort_array(<collect_list|collect_set>(<int> % 2)) ; sort_array(collect_set(<text>)) ; every(<flag>) ; std(<int>)
<percentile|percentile_approx|approx_percentile>(<int>, <0|0.1|0.5|0.75|1|[0.25, 0.9]>)
percentile_approx(<dec>, 0.5, 100) ; percentile(<dec>, 0.3) ; count(<|DISTINCT ><int> % 2, <part>) ; <first|last>(<int>, true)
"""

CHOICE = re.compile(r"<((?:[^<>|]|<\w+>)*(?:\|(?:[^<>|]|<\w+>)*)+)>")
HOLE = re.compile(r"<(\w+)>")


def expand(templates: str) -> list[str]:
    """The calls with every choice made."""
    pending, calls = [call for line in templates.strip().splitlines() for call in line.split(" ; ")], []
    while pending:
        call = pending.pop(0)
        if choice := CHOICE.search(call):
            pending[:0] = [call[: choice.start()] + one + call[choice.end() :] for one in choice[1].split("|")]
        elif not sys.argv[1:] or any(word in call for word in sys.argv[1:]):
            calls.append(call)
    return calls


def query(call: str, for_spark: bool, aggregates: bool) -> tuple[str, list[tuple[str, ...]]]:
    """A query for the call's values as text, in the order of the arguments that it also returns."""
    kinds, numbers = HOLE.findall(call), itertools.count()
    rows = list(itertools.product(*([*KINDS[kind][1], "NULL"] for kind in kinds)))
    types = [KINDS[kind][0] if for_spark else re.sub(r"ARRAY<(\w+)>", r"\1[]", KINDS[kind][0]) for kind in kinds]
    cells = ([str(at), *(f"CAST({value} AS {to})" for value, to in zip(row, types))] for at, row in enumerate(rows))
    names = ", ".join(["n", *(f"c{at}" for at in range(len(kinds)))])
    table = f"(VALUES {', '.join('(' + ', '.join(row) + ')' for row in cells)}) t({names})"
    value = f"CAST({HOLE.sub(lambda _: f'c{next(numbers)}', call)} AS STRING)"
    sql = f"SELECT n, {value} AS v FROM {table}"
    if aggregates:
        sql, rows = (
            f"SELECT 0 AS n, {value} AS v FROM {table} UNION ALL SELECT 1, {value} FROM {table} WHERE n < 0",
            [("all",), ("none",)],
        )
    if for_spark:
        sql = re.sub(r"('[^']*')|\[([^]]*)\]", lambda found: found[1] or f"array({found[2]})", sql)
    return sql, rows


def normal(value: str | None) -> object:
    """The value without what only the two casts to text spell differently."""
    if value is None:
        return None
    if re.fullmatch(r"-?(\d+\.\d+([eE][-+]?\d+)?|Infinity|inf|NaN|nan)", value):
        return f"{float(value):.12g}"
    if value.startswith(("[", "{")):
        return value.replace(" -> ", "=").replace("null", "NULL").replace("'", "")
    return value


def ask_mrsql(sql: str, zone: str) -> list[str | None] | str:
    script = f"SET TimeZone = '{zone}'; SELECT '=' || v FROM ({sql}) ORDER BY n"
    run = subprocess.run(
        [MRSQL, "--format", "tsv", "--no-header"], input=script, capture_output=True, text=True, check=False
    )
    if run.returncode:
        return run.stderr.partition("\n")[0]
    lines = [line[1:-1].replace('""', '"') if line.startswith('"') else line for line in run.stdout.splitlines()]
    return [line[1:] if line.startswith("=") else None for line in lines]


def ask_spark(spark: SparkSession, sql: str) -> list[str | None] | str:
    try:
        return [row.v for row in sorted(spark.sql(sql).collect())]
    except PySparkException as error:
        return str(error).partition("\n")[0]


def compare(spark: SparkSession, call: str, zone: str, aggregates: bool) -> Counter[str]:
    sql, rows = query(call, False, aggregates)
    found, wanted = ask_mrsql(sql, zone), ask_spark(spark, query(call, True, aggregates)[0])
    if isinstance(found, str) or isinstance(wanted, str):
        print(f"{call} in {zone} fails: {found if isinstance(found, str) else f'in Spark, {wanted}'}")
        return Counter(differ=1)
    wrong = [(row, a, b) for row, a, b in zip(rows, wanted, found, strict=True) if normal(a) != normal(b)]
    for row, a, b in wrong[:8]:
        print(f"{call} of {', '.join(row)} in {zone}: Spark gives {a!r} and mrsql {b!r}")
    return Counter(agree=len(rows) - len(wrong), differ=len(wrong))


def main() -> int:
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    verdicts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "spark.ui.enabled": "false",
            "spark.log.level": "OFF",
            "spark.ui.showConsoleProgress": "false",
            "spark.driver.defaultJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
            "spark.sql.warehouse.dir": folder,
            "spark.sql.shuffle.partitions": "1",
            "spark.sql.ansi.enabled": "false",
            "spark.sql.legacy.sizeOfNull": "false",
            "spark.sql.legacy.timeParserPolicy": "CORRECTED",
            "spark.sql.mapKeyDedupPolicy": "LAST_WIN",
        }
        spark = SparkSession.builder.master("local[1]").config(map=dict(settings)).getOrCreate()
        runs = [(SCALARS, "UTC", False), (AGGREGATES, "UTC", True), *((TIMES, zone, False) for zone in ZONES)]
        for templates, zone, aggregates in runs:
            spark.conf.set("spark.sql.session.timeZone", zone)
            for call in expand(templates):
                verdicts += compare(spark, call, zone, aggregates)
        spark.stop()
    print(f"{verdicts['agree']} values agree with Spark SQL, and {verdicts['differ']} differ")
    return 1 if verdicts["differ"] or not verdicts["agree"] else 0


if __name__ == "__main__":
    sys.exit(main())
