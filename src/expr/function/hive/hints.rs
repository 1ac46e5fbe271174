//! What to write for the functions of Hive and Spark SQL that mrsql does not run.

/// Names between spaces, and what stands in for them.
const SPELLINGS: &[(&str, &str)] = &[
    (
        "explode explode_outer posexplode posexplode_outer inline inline_outer stack json_tuple parse_url_tuple",
        "the call as a whole item of the SELECT, or after LATERAL VIEW",
    ),
    ("transform", "list_transform(list, lambda x: …), whose index counts from 1"),
    ("forall", "list_bool_and(list_transform(list, lambda x: …))"),
    ("zip_with", "list_transform(list_zip(a, b), lambda pair: …)"),
    ("arrays_zip", "list_zip(a, b)"),
    ("array_insert", "list[:n - 1] || [item] || list[n:]"),
    ("shuffle", "list(x ORDER BY random())"),
    ("try_element_at", "list[index] or map[key]"),
    ("map_filter", "map_from_entries(list_filter(map_entries(map), lambda entry: …))"),
    (
        "transform_keys transform_values map_zip_with",
        "map_from_entries(list_transform(map_entries(map), lambda entry: …))",
    ),
    ("struct", "{'name': value, …} or named_struct('name', value, …)"),
    ("sentences", "regexp_extract_all(text, '\\w+')"),
    ("char", "chr(code)"),
    ("rlike regexp", "regexp_matches(text, pattern)"),
    ("regexp_instr", "strpos(text, regexp_substr(text, pattern))"),
    (
        "mask mask_first_n mask_last_n mask_show_first_n mask_show_last_n",
        "regexp_replace(text, pattern, replacement, 'g')",
    ),
    ("mask_hash", "sha256(text)"),
    ("xxhash64 murmur_hash", "hash(x), whose values are not Spark's"),
    ("getbit bit_get", "(x >> position) & 1"),
    ("sec", "1 / cos(x)"),
    ("csc", "1 / sin(x)"),
    ("try_add try_subtract try_multiply try_mod", "try(a + b), and so on"),
    ("try_sum try_avg", "sum(x) or avg(x)"),
    ("to_number try_to_number", "TRY_CAST(text AS DECIMAL(p, s))"),
    ("to_char to_varchar", "date_format(x, pattern) or format_number(x, places)"),
    (
        "string int bigint smallint tinyint double float decimal boolean binary timestamp",
        "CAST(x AS type), which rounds where Hive cuts",
    ),
    ("timestampadd", "x + INTERVAL (n) DAY, and so on"),
    ("timestampdiff", "date_sub('day', start, end), and so on"),
    ("curdate", "current_date"),
    ("current_timezone", "current_setting('TimeZone')"),
    ("convert_timezone", "(x AT TIME ZONE old) AT TIME ZONE new"),
    ("make_interval make_dt_interval make_ym_interval", "to_years(n) + to_days(n), and so on"),
    ("to_timestamp_ntz to_timestamp_ltz", "to_timestamp(text, pattern)"),
    ("window session_window", "time_bucket(INTERVAL 5 MINUTE, x)"),
    ("json_object_keys", "json_keys(json)"),
    ("schema_of_json", "json_structure(json)"),
    ("parse_json", "CAST(text AS JSON)"),
    ("from_csv", "string_split(text, ',')"),
    ("to_csv", "concat_ws(',', …)"),
    ("input_file_name", "the column filename of read_csv(path, filename = true), or of another reader"),
    ("monotonically_increasing_id surrogate_key", "row_number() OVER ()"),
    ("histogram_numeric", "histogram(x, equi_width_bins(min, max, n, true))"),
    ("ngrams context_ngrams", "approx_top_k(x, k)"),
    ("any some", "bool_or(condition)"),
    (
        "reflect java_method xpath xpath_string xpath_int xpath_boolean aes_encrypt aes_decrypt",
        "a script, in SELECT TRANSFORM (…) USING 'command'",
    ),
];

/// How mrsql spells what Hive's function of this name in lower case does.
pub fn spelling_of(name: &str) -> Option<&'static str> {
    SPELLINGS.iter().find(|(names, _)| names.split(' ').any(|known| known == name)).map(|(_, spelling)| *spelling)
}
