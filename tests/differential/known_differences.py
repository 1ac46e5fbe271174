"""Where a function may differ from DuckDB's. docs/functions.md tells users of each."""

import re

# Under `try`, an error is NULL.
DUCKDB_FAILS = "DuckDB gives None"
MRSQL_FAILS = "mrsql None|mrsql fails with exit status 1: error: (?!internal)"
QUOTED_JSON = r"(of JSON |AS JSON).*DuckDB gives '\[.* and mrsql .\[.*'"

# A pattern for the function's name, and one that is found in the line which reports the difference.
KNOWN = [
    # mrsql answers where DuckDB fails.
    (r"(substring|left|right)(_grapheme)?", rf"922337203685477580.*{DUCKDB_FAILS}"),
    (r"hamming|jaccard", rf"CAST\('' AS.*{DUCKDB_FAILS}"),
    (r"regexp_replace", rf"'a\\b'.*{DUCKDB_FAILS}"),
    (r"printf", DUCKDB_FAILS),
    (r"list_cosine_.*", rf"'\[\]'.*{DUCKDB_FAILS}"),
    # mrsql fails where DuckDB answers.
    (r"~~~", "must be a constant"),
    (r"regexp_extract_all", rf", 1.*DuckDB gives '\[\]' and ({MRSQL_FAILS})"),
    (r"json_(exists|array_length|keys)", rf"\*.*({MRSQL_FAILS})"),
    (r"make_timestamptz", MRSQL_FAILS),
    (r"make_timestamp(_ns)?|to_microseconds", rf"922337203685477580.*({MRSQL_FAILS})"),
    (r"list_resize", "cannot cast"),
    (r"histogram(_exact)?", "must be a list of JSON"),
    # The answers differ.
    (r"reverse", "\u0301"),
    (r"jaccard", "é|\u0301"),
    (r"regexp_split_to_array", r"of CAST\('' AS VARCHAR\): DuckDB gives '\[\]'"),
    (r"list_distinct|list_intersect", r"DuckDB gives .\[.*, .* and mrsql .\[.*, "),
    (r"list_intersect", r"CAST\(NULL.*DuckDB gives '\[\]' and mrsql None"),
    (r"list_aggregate", r"string_agg.*DuckDB gives None and mrsql ''"),
    (r"hive_partition_component", "DuckDB gives 'NULL="),
    (r"row", r"DuckDB gives '\(\)'"),
    (r"json_extract|min|max|arg_.*|list|quantile_disc|approx_top_k", QUOTED_JSON),
    (r"fmod", "1e308"),
    (r"bar", "inf'"),
    (r"equi_width_bins", r"of CAST\(\S+ AS (DOUBLE\), CAST\(\S+ AS INTEGER|INTEGER\), CAST\(\S+ AS DOUBLE)"),
    (r"equi_width_bins", r"of CAST\(\S+ AS INTEGER\), CAST\('-\d+' AS INTEGER.*'true'"),
    (r"time_bucket", r"TIMESTAMP '2001.* AS DATE"),
    (r"make_timestamptz", r"\(BC\)"),
    (r"avg", "of TIMESTAMP.*infinity"),
    (r"approx_top_k", "WHERE true"),
    (r"histogram|reservoir_quantile", "of DOUBLE WHERE true"),
]


def is_known(name: str, line: str) -> bool:
    if name == "bar" and len(ends := re.findall(r"'([^']*)' AS DOUBLE", line)) == 3 and float(ends[1]) > float(ends[2]):
        return True
    return any(re.fullmatch(names, name) and re.search(found, line) for names, found in KNOWN)
