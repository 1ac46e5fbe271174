//! `COPY`: its formats and options, and folders that read back as they were written.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection, RowSelector};
use parquet::basic::Encoding;
use parquet::file::metadata::PageIndexPolicy;
use serde_json::{Value, json};

use crate::support::Scratch;

const PAIRS: &str = "FROM (VALUES (1, 'a,b'), (2, ''), (3, NULL), (4, 'say \"hi\"')) AS t(n, s)";

/// Two rows of awkward values of every flat type, and a row of NULLs.
const FLAT: &str = r#"SELECT n, n = 1 AS truth, (-n)::TINYINT AS tiny, n::UBIGINT + 18446744073709551613::UBIGINT AS huge,
    (n / 10)::FLOAT AS single, ['nan', '-inf'][n]::DOUBLE AS odd, n / 3 AS third, (n * 1.5)::DECIMAL(30, 2) AS exact,
    ['007', 'NULL'][n] AS code, ['', ' é "x", '][n] AS words, ['\x00\xFF', ''][n]::BLOB AS bytes,
    DATE '2024-02-28' + n AS day, ['00:00:00', '23:59:59.000001'][n]::TIME AS clock,
    TIMESTAMP '1969-12-31 23:59:59.5' + to_days(n) AS moment, TIMESTAMPTZ '2024-01-01 00:00:00+02' + to_days(n) AS zoned,
    to_months(n) + to_days(n) AS span
    FROM (VALUES (1), (2), (NULL)) AS t(n)"#;
const NESTED: &str = "SELECT n, [n, NULL] AS numbers, ['a, b', 'NULL', '', NULL, 'it''s [\"x\"]'] AS words,
    {'day': DATE '2024-01-01' + n, 'inner': [{'x': n * 0.5}]} AS record FROM (VALUES (1), (NULL)) AS t(n)";

#[track_caller]
fn written(path: &str, options: &str) -> String {
    let scratch = Scratch::new();
    scratch.sql(&format!("COPY ({PAIRS}) TO '{path}' {options}")).ok();
    scratch.read(path)
}

#[test]
fn the_extension_or_the_option_picks_the_format() {
    let csv = "n,s\n1,\"a,b\"\n2,\"\"\n3,\n4,\"say \"\"hi\"\"\"\n";
    let lines = [r#"{"n":1,"s":"a,b"}"#, r#"{"n":2,"s":""}"#, r#"{"n":3,"s":null}"#, r#"{"n":4,"s":"say \"hi\""}"#];
    assert_eq!([written("a.CSV", ""), written("a", ""), written("a.parquet", "(FORMAT csv)")], [csv; 3]);
    assert_eq!(written("a.tsv", ""), "n\ts\n1\ta,b\n2\t\"\"\n3\t\n4\t\"say \"\"hi\"\"\"\n");
    assert_eq!(written("a", "(FORMAT text)"), "1\ta,b\n2\t\n3\t\\N\n4\tsay \"hi\"\n");
    assert_eq!(written("a.jsonl", ""), lines.join("\n") + "\n");
    assert_eq!(written("a.json", "(ARRAY true)"), format!("[\n{}\n]\n", lines.join(",\n")));
    assert_eq!(written("a.md", ""), "| n | s |\n|--:|---|\n| 1 | a,b |\n| 2 |  |\n| 3 | NULL |\n| 4 | say \"hi\" |\n");
}

#[test]
fn options_shape_delimited_text() {
    assert_eq!(
        written("a.csv", "(HEADER false, DELIMITER '||', NULL 'NA', QUOTE '''')"),
        "1||a,b\n2||''\n3||NA\n4||say \"hi\"\n"
    );
    assert_eq!(
        written("a.csv", r"(ESCAPE '\', FORCE_QUOTE (n), NEW_LINE '\r\n')"),
        "n,s\r\n\"1\",\"a,b\"\r\n\"2\",\"\"\r\n\"3\",\r\n\"4\",\"say \\\"hi\\\"\"\r\n"
    );
    assert_eq!(written("a.csv", "(HEADER false, FORCE_QUOTE *, NULL '1')").lines().nth(2), Some("\"3\",1"));
}

#[test]
fn compressed_files_of_many_blocks_read_back() {
    let (scratch, query) = (Scratch::new(), "SELECT range AS n, 'row ' || n AS s FROM range(5000)");
    let expected = scratch.sql(query).ok();
    let texts = ["'a.csv.gz'", "'a.jsonl.zst' (COMPRESSION_LEVEL 9)", "'b.csv' (COMPRESSION gzip)", "'a.csv.zst/'"];
    let codecs = ["none", "snappy", "gzip", "zstd", "lz4", "brotli"];
    let parquet = codecs.map(|codec| format!("'{codec}.parquet' (COMPRESSION {codec}, ROW_GROUP_SIZE 999)"));
    for target in texts.into_iter().chain(parquet.iter().map(String::as_str)) {
        let sql = format!("COPY ({query}) TO {target}; FROM {}", target.split(' ').next().unwrap());
        assert!(scratch.mrsql(&["--memory=2MiB", "-c", &sql]).ok() == expected, "{target}");
    }
    assert!(scratch.shell("gzip -dc a.csv.gz").ok() == expected);
    assert_eq!(scratch.list("a.csv.zst")[2], "part-m-00000.csv.zst");
}

#[test]
fn a_folder_reads_back_with_its_types_in_every_format() {
    let dialect = r"FORMAT csv, HEADER false, DELIMITER ';;', QUOTE '''', ESCAPE '\', NULL '007'";
    let mut wrong = Vec::new();
    for query in
        [FLAT, NESTED, "SELECT NULL::VARCHAR AS only UNION ALL SELECT '' ORDER BY 1", "SELECT 1.5 AS x WHERE false"]
    {
        let scratch = Scratch::new();
        let seen =
            |table: &str| scratch.mrsql(&["--format=ndjson", "-c", &format!("DESCRIBE FROM {table}; FROM {table}")]);
        let expected = seen(&format!("({query})")).ok();
        for options in ["FORMAT parquet", "FORMAT csv", "FORMAT tsv", "FORMAT json", "FORMAT text", dialect] {
            scratch.sql(&format!("COPY ({query}) TO 'out/' ({options}, OVERWRITE true)")).ok();
            let found = seen("'out/'");
            if found.stdout != expected {
                let lines = found.stdout.lines().zip(expected.lines()).filter(|(found, expected)| found != expected);
                wrong.push(format!("{options}: {} {:#?}", found.stderr, lines.collect::<Vec<_>>()));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_value_of_any_flat_type_names_a_folder_and_reads_back() {
    let scratch = Scratch::new();
    let columns = "truth, tiny, huge, single, odd, third, exact, code, words, bytes, day, clock, moment, zoned";
    scratch.sql(&format!("COPY ({FLAT}) TO 'out' (PARTITION_BY ({columns}))")).ok();
    let seen = |table: &str| scratch.sql(&format!("DESCRIBE FROM {table}; FROM {table} ORDER BY n")).ok();
    assert_eq!(seen("'out'"), seen(&format!("({FLAT})")));
}

#[test]
fn the_manifest_describes_each_part() {
    let scratch = Scratch::new();
    scratch.sql(&format!("COPY ({PAIRS} ORDER BY n) TO 'out/' (FORMAT text, SPLITS [4, 9])")).ok();
    let part = |number, rows, bytes| {
        let path = format!("part-r-0000{number}");
        let modified = scratch.path("out").join(&path).metadata().unwrap().modified().unwrap();
        let modified = modified.duration_since(std::time::UNIX_EPOCH).unwrap().as_nanos() as u64;
        json!({"path": path, "job": 0, "reducer": number, "rows": rows, "bytes": bytes, "modified_ns": modified})
    };
    let mut parts = json!([part(0, 3, 14), part(1, 1, 11), part(2, 0, 0)]);
    for (at, first, last) in [(0, 1, 3), (1, 4, 4)] {
        (parts[at]["first_key"], parts[at]["last_key"]) = (json!([first]), json!([last]));
    }
    let columns = json!([{"name": "n", "type": "INTEGER"}, {"name": "s", "type": "VARCHAR"}]);
    let sort_keys = json!([{"expression": "n", "column": "n", "descending": false, "nulls_first": false}]);
    let expected = json!({
        "version": 1,
        "created_by": concat!("mrsql ", env!("CARGO_PKG_VERSION")),
        "format": "text",
        "compression": "none",
        "csv": {"header": false, "delimiter": "\t", "quote": null, "escape": null, "null": "\\N"},
        "columns": columns,
        "partition_by": [],
        "partitioner": "range",
        "reducers": 3,
        "sort_keys": sort_keys,
        "rows": 4,
        "schemas": [columns],
        "jobs": [{"schema": 0, "partitioner": "range", "reducers": 3, "sort_keys": sort_keys, "split_ties": false}],
        "parts": parts,
    });
    assert_eq!(serde_json::from_str::<Value>(&scratch.read("out/_manifest.json")).unwrap(), expected);
    assert_eq!(scratch.read("out/_SUCCESS"), "");
}

#[test]
fn what_cannot_be_written_is_refused_by_name_and_leaves_nothing() {
    let scratch = Scratch::new();
    for (target, words) in [
        ("''", "empty"),
        ("'a.xlsx'", ".xlsx"),
        ("'gs://bucket/a.csv'", "gs://"),
        ("'missing/a.csv'", "no folder"),
        ("'.'", "is a folder"),
        ("'./'", "working directory"),
        ("'a.csv' (APPEND true)", "APPEND needs a folder"),
        ("'a/' (APPEND, OVERWRITE)", "cannot both"),
        ("'a/' (OVERWRITE_PARTITIONS)", "needs PARTITION_BY"),
        ("'a/' (FILENAME_PATTERN '../x')", "cannot hold a /"),
        ("'a/' (FILENAME_PATTERN '_x')", "begin with _"),
        ("'a/' (APPEND, FILENAME_PATTERN 'x_{i}')", "{uuid}"),
        ("'a/' (FILE_SIZE_BYTES 'large')", "a size"),
        ("'a.parquet' (PARQUET_VERSION V3)", "V1 or V2"),
        ("'a.parquet' (BLOOM_FILTER_FALSE_POSITIVE_RATIO 1)", "below 1"),
        ("'a.csv' (HEADER 2)", "true or false"),
        ("'a.csv' (HEADER, HEADER)", "twice"),
        ("'a.csv' (COMPRESSION snappy)", "gzip, zstd or none"),
        ("'a.csv' (DELIMITER '\"')", "DELIMITER"),
        ("'a.csv' (QUOTE '')", "'a,b'"),
        ("'a.parquet' (HEADER false)", "does not apply"),
        ("'a.parquet' (COMPRESSION zstd, COMPRESSION_LEVEL 23)", "1 to 22"),
        ("'a' (FORMAT text, NULL 'a,b')", "read back as NULL"),
        ("'a/' (FORMAT json, ARRAY true)", "one file"),
        ("'a' (PARTITION_BY (x))", "n, s"),
        ("'a' (PARTITION_BY (n, s))", "every column"),
    ] {
        scratch.sql(&format!("COPY ({PAIRS}) TO {target}")).fails(1, &[words]);
        assert!(scratch.list("").is_empty(), "{target}");
    }
    scratch.sql("COPY (SELECT 'a' || chr(9) AS s) TO 'a/' (FORMAT text)").fails(1, &["column \"s\"", "a tab"]);
}

#[test]
#[cfg(not(feature = "s3"))]
fn without_its_feature_s3_is_refused_by_name() {
    for sql in ["FROM 's3://bucket/a.csv'", "COPY (SELECT 1) TO 's3://bucket/a/'"] {
        Scratch::new().sql(sql).fails(1, &["s3://", "feature s3"]);
    }
}

#[test]
fn a_replaced_file_keeps_its_permissions_and_its_links() {
    let scratch = Scratch::new();
    scratch.write("real.csv", "old");
    fs::set_permissions(scratch.path("real.csv"), fs::Permissions::from_mode(0o640)).unwrap();
    std::os::unix::fs::symlink("real.csv", scratch.path("link.csv")).unwrap();
    scratch.sql("COPY (SELECT 1 AS a, 2 AS a) TO 'link.csv'").ok();
    assert_eq!(scratch.read("real.csv"), "a,a_1\n1,2\n");
    assert_eq!(scratch.path("real.csv").metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_device_or_a_named_pipe_is_written_in_place() {
    let line = r#"mkfifo pipe && { cat pipe & mrsql -c "COPY (SELECT 1 AS a) TO 'pipe'"; wait; } &&
        mrsql -c "COPY (SELECT 2 AS b) TO '/dev/stdout'; COPY (SELECT 3) TO '/dev/null'; SELECT 4 AS c" >out && cat out"#;
    assert_eq!(Scratch::new().shell(line).ok(), "a\n1\nb\n2\nc\n4\n");
}

/// Integers with gaps, text that is and is not in a dictionary, and a column whose first pages are NULL.
const INDEXED: &str = "SELECT range * 7 AS n, 'k' || (100000 + range) AS long, 'k' || (1000 + range // 100) AS coded,
    CASE WHEN range >= 40000 THEN range / 2 END AS late, [range, NULL] AS list FROM range(70000)";

fn parquet_reader(scratch: &Scratch, options: &str) -> ParquetRecordBatchReaderBuilder<fs::File> {
    scratch.sql(&format!("SET threads = 1; COPY ({INDEXED} ORDER BY n LIMIT 70000) TO 'a.parquet' ({options})")).ok();
    let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Required);
    ParquetRecordBatchReaderBuilder::try_new_with_options(fs::File::open(scratch.path("a.parquet")).unwrap(), options)
        .unwrap()
}

#[test]
fn the_page_index_gives_each_pages_place_and_bounds() {
    let scratch = Scratch::new();
    let reader = || parquet_reader(&scratch, "FORMAT parquet");
    let (indexed, mut start) = (reader(), 0);
    let (metadata, schema) = (indexed.metadata().clone(), indexed.schema().clone());
    let rows = indexed.with_batch_size(70000).build().unwrap().next().unwrap().unwrap();
    let index = &**metadata.page_index().unwrap();
    for group in 0..metadata.num_row_groups() {
        for (field, column) in schema.fields().iter().zip(rows.columns()).take(4) {
            let of =
                StatisticsConverter::try_new(field.name(), &schema, metadata.file_metadata().schema_descr()).unwrap();
            let counts = of.data_page_row_counts(index, metadata.row_groups(), [&group]).unwrap().unwrap();
            assert!(counts.len() > 1 || metadata.row_group(group).num_rows() <= 32768);
            let ends = [of.data_page_mins(index, [&group]), of.data_page_maxes(index, [&group])];
            let ([least, greatest], mut first) = (ends.map(Result::unwrap), start);
            for (page, &count) in counts.values().iter().enumerate() {
                let values = column.slice(first, count as usize);
                let [low, high] =
                    [values.null_count().min(values.len() - 1), values.len() - 1].map(|row| values.slice(row, 1));
                assert_eq!((&least.slice(page, 1), &greatest.slice(page, 1)), (&low, &high), "{field} {page}");
                first += values.len();
            }
        }
        start += metadata.row_group(group).num_rows() as usize;
    }
    assert!(metadata.row_group(0).num_rows() > 32768);
    let selection = RowSelection::from(vec![RowSelector::skip(69000), RowSelector::select(5)]);
    assert_eq!(reader().with_row_selection(selection).build().unwrap().next().unwrap().unwrap(), rows.slice(69000, 5));
}

#[test]
fn bloom_filters_hold_every_value_and_few_others() {
    let scratch = Scratch::new();
    let reader = parquet_reader(&scratch, "BLOOM_FILTER_COLUMNS (n, long), ROW_GROUP_SIZE 1000");
    let filter = |column| reader.get_row_group_column_bloom_filter(1, column).unwrap();
    let (numbers, texts) = (filter(0).unwrap(), filter(1).unwrap());
    let passes = |rows: std::ops::Range<i64>| {
        rows.map(|row| {
            usize::from(numbers.check(&(row * 7))) + usize::from(texts.check(format!("k{}", 100000 + row).as_str()))
        })
        .sum::<usize>()
    };
    assert!(passes(1000..2000) == 2000 && passes(2000..3000) < 50 && filter(2).is_none());
}

#[test]
fn parquet_version_1_has_no_newer_encoding() {
    let scratch = Scratch::new();
    let reader = parquet_reader(&scratch, "PARQUET_VERSION V1");
    let mut encodings =
        reader.metadata().row_groups().iter().flat_map(|group| group.columns()).flat_map(|chunk| chunk.encodings());
    assert!(encodings.all(|used| [Encoding::PLAIN, Encoding::PLAIN_DICTIONARY, Encoding::RLE].contains(&used)));
    assert!(scratch.sql("FROM 'a.parquet'").ok() == scratch.sql(INDEXED).ok());
}

#[test]
fn partitions_are_named_so_that_spark_reads_them_back_or_there_is_a_note() {
    let scratch = Scratch::new();
    let run = scratch.sql("COPY (SELECT unnest(['Zürich/1', '']) AS city, 1 AS n) TO 'out/' (PARTITION_BY (city))");
    run.fails(0, &["'city='", "Spark"]);
    assert_eq!(scratch.list("out")[2..], ["city=", "city=Zürich%2F1"]);
}
