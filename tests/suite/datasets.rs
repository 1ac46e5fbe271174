//! Folders that jobs add to, rerun and compact, whoever wrote them first.

use serde_json::{Value, json};

use crate::support::{Scratch, project};

const DAYS: &str = "SELECT range % 2 AS day, range AS n FROM range(4)";

/// A query's rows on one line. There must be no note.
#[track_caller]
fn ask(scratch: &Scratch, sql: &str) -> String {
    let run = scratch.mrsql(&["--no-header", "-c", sql]);
    assert_eq!(run.stderr, "");
    run.ok().lines().collect::<Vec<_>>().join(" ")
}

fn to_lake(query: &str, options: &str) -> String {
    format!("COPY ({query}) TO 'lake/' (PARTITION_BY (day), {options});")
}

fn manifest(scratch: &Scratch, folder: &str) -> Value {
    serde_json::from_str(&scratch.read(&format!("{folder}/_manifest.json"))).unwrap()
}

fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a Value> {
    list.as_array().unwrap().iter().map(|item| &item[field]).collect()
}

#[test]
fn days_are_added_rerun_compacted_and_widened_in_every_format() {
    for format in ["parquet", "csv", "json", "text", "csv, WRITE_PARTITION_COLUMNS", "parquet, WRITE_PARTITION_COLUMNS"]
    {
        let scratch = Scratch::new();
        let load = |query: &str, mode: &str| {
            ask(&scratch, &(to_lake(query, &format!("{mode}, FORMAT {format}")) + "FROM 'lake/'"))
        };
        assert_eq!(load("SELECT range AS day, '007' AS code, 1 AS n FROM range(2)", "APPEND"), "0,007,1 1,007,1");
        assert_eq!(load("SELECT 0 AS day, '08' AS code, 2 AS N", "APPEND"), "0,007,1 0,08,2 1,007,1");
        let wider = "SELECT 1 AS day, '9' AS code, 0.5::DOUBLE AS n, true AS new";
        assert_eq!(load(wider, "OVERWRITE_PARTITIONS"), "0,007,1.0, 0,08,2.0, 1,9,0.5,true", "{format}");
        assert_eq!(manifest(&scratch, "lake")["version"], 2);
        assert_eq!(load("FROM 'lake/' WHERE day = 0", "OVERWRITE_PARTITIONS"), "0,007,1.0, 0,08,2.0, 1,9,0.5,true");
        assert_eq!(scratch.list("lake/day=0").len(), 1);
        assert_eq!(load("FROM 'lake/' WHERE false", "OVERWRITE_PARTITIONS"), "0,007,1.0, 0,08,2.0, 1,9,0.5,true");
    }
}

#[test]
fn a_column_that_only_replaced_files_had_is_forgotten() {
    let scratch = Scratch::new();
    let day = |columns: &str| to_lake(&format!("SELECT 2 AS day, {columns}"), "OVERWRITE_PARTITIONS");
    scratch.sql(&(to_lake(DAYS, "APPEND") + &day("5::BIGINT AS typo"))).fails(0, &["\"n\" that the query lacks"]);
    scratch.sql(&day("5::BIGINT AS n")).ok();
    assert_eq!(ask(&scratch, "FROM 'lake/' WHERE day > 0"), "1,1 1,3 2,5");
    assert_eq!(manifest(&scratch, "lake")["version"], 1);
}

#[test]
fn widening_long_integers_to_doubles_gets_a_note() {
    let sql = to_lake(DAYS, "APPEND") + &to_lake("SELECT 2 AS day, 0.5::DOUBLE AS n", "APPEND");
    Scratch::new().sql(&sql).fails(0, &["\"n\"", "from BIGINT to DOUBLE"]);
}

#[test]
fn what_could_not_be_read_together_is_refused_and_changes_nothing() {
    let scratch = Scratch::new();
    scratch.sql(&(to_lake(DAYS, "FORMAT text") + &format!("COPY ({DAYS}) TO 'flat/'"))).ok();
    for (sql, words) in [
        (to_lake(DAYS, "FORMAT text"), &["APPEND", "OVERWRITE_PARTITIONS", "deletes all"][..]),
        (to_lake(DAYS, "APPEND"), &["FORMAT text"]),
        (to_lake(DAYS, "APPEND, FORMAT text, NULL 'NA'"), &["dialect", r"NULL '\N'"]),
        (to_lake("SELECT 1 AS day, 'x' AS n", "APPEND, FORMAT text"), &["\"n\" is BIGINT", "VARCHAR"]),
        (to_lake("SELECT 'x' AS day, 1 AS n", "APPEND, FORMAT text"), &["'day=x'", "BIGINT"]),
        (to_lake("SELECT 1 AS day, 2 AS m, 1 AS n", "APPEND, FORMAT text"), &["one order"]),
        (format!("COPY ({DAYS}) TO 'lake/' (APPEND, FORMAT text)"), &["keys (day)", "no partition keys"]),
        (format!("COPY ({DAYS}) TO 'flat/' (OVERWRITE_PARTITIONS, PARTITION_BY (n))"), &["keys (n)"]),
        (format!("COPY ({DAYS}) TO 'lake/day=1/' (OVERWRITE, FORMAT text)"), &["'0' does not belong"]),
        ("COPY (SELECT 1 AS n) TO 'lake/day=1/' (FORMAT text)".into(), &["not empty"]),
        ("COPY (SELECT 1 AS n) TO 'lake/day=one/' (FORMAT text)".into(), &["'day=one'"]),
    ] {
        scratch.sql(&sql).fails(1, words);
        assert_eq!(ask(&scratch, "FROM 'lake/'; FROM 'flat/'"), "0,0 0,2 1,1 1,3 0,0 1,1 0,2 1,3");
        assert_eq!(scratch.list(""), ["flat", "lake"]);
    }
}

#[test]
fn a_job_may_write_straight_to_a_partition() {
    let scratch = Scratch::new();
    let rows = "SELECT DATE '2024-03-01' AS day, 1 AS hour, '007' AS code";
    ask(&scratch, &format!("COPY ({rows}) TO 'lake/' (PARTITION_BY (day, hour), FORMAT text)"));
    for (query, path, options) in [
        ("SELECT '01' AS code", "day=2024-03-02/hour=5/", "FORMAT text"),
        ("SELECT '02' AS code", "day=2024-03-02/hour=5/", "FORMAT text, APPEND"),
        ("FROM 'lake/day=2024-03-02/hour=5/'", "day=2024-03-02/hour=5/", "FORMAT text, OVERWRITE"),
        ("SELECT '03' AS code WHERE false", "day=2024-03-02/hour=5/", "FORMAT text, OVERWRITE_PARTITIONS"),
        ("SELECT 2 AS hour, '04' AS code", "day=2024-03-01/", "FORMAT text, OVERWRITE, PARTITION_BY (hour)"),
        ("SELECT '2024-03-03' AS day, 3 AS hour, '05' AS code", "", "FORMAT text, APPEND, PARTITION_BY (day, hour)"),
    ] {
        ask(&scratch, &format!("COPY ({query}) TO 'lake/{path}' ({options})"));
    }
    assert_eq!(ask(&scratch, "SELECT dayofmonth(day), hour, code FROM 'lake/'"), "1,2,04 2,5,01 2,5,02 3,3,05");
    assert_eq!(scratch.list("lake/day=2024-03-02/hour=5"), ["_SUCCESS", "part-m-00000"]);
    assert_eq!(manifest(&scratch, "lake")["rows"], 4);
}

#[test]
fn another_tools_folder_is_maintained_and_stays_its_own() {
    let scratch = Scratch::new();
    // As DuckDB escapes a name, and as Spark does.
    for folder in ["city=Z%C3%BCrich", "city=New York", "city=Oslo"] {
        scratch.write(&format!("lake/{folder}/data_0.json"), "{\"n\":1}\n");
        scratch.write(&format!("lake/{folder}/.data_0.json.crc"), "");
    }
    let load = |cities: &str, options: &str| {
        scratch
            .sql(&format!("COPY (SELECT unnest({cities}) AS city, 2 AS n) TO 'lake' (PARTITION_BY (city), {options})"))
    };
    load("['Zürich', 'New York']", "FORMAT json, OVERWRITE_PARTITIONS").ok();
    load("['Oslo']", "FORMAT json, APPEND").ok();
    assert_eq!(ask(&scratch, "FROM 'lake/*/*.json'"), "2,New York 1,Oslo 2,Oslo 2,Zürich");
    assert_eq!(scratch.list("lake"), ["city=New%20York", "city=Oslo", "city=Zürich"]);
    load("['Oslo']", "FORMAT json, OVERWRITE_OR_IGNORE, FILENAME_PATTERN 'data_{i}'").fails(0, &["keeps"]);
    assert_eq!(ask(&scratch, "SELECT n FROM 'lake/city=Oslo/'"), "2 2");
    assert_eq!(scratch.list("lake/city=Oslo").len(), 2);
    load("['Oslo']", "FORMAT json, OVERWRITE").fails(1, &["will not replace"]);
    load("['Oslo']", "APPEND").fails(1, &["FORMAT json"]);
    load("[7]", "FORMAT json, APPEND").fails(1, &["'city=New York'", "INTEGER"]);
}

#[test]
fn another_tools_files_are_checked_before_a_job_joins_them() {
    let scratch = Scratch::new();
    scratch.write("csv/day=01/a.csv", "n;m\n1;2\n");
    scratch.write("csv/day=01/notes.txt", "kept");
    scratch.write("delta/_delta_log/0.json", "");
    scratch.write("hive/000000_0", "");
    ask(&scratch, "COPY (SELECT 1 AS n) TO 'hive/000001_0' (FORMAT parquet)");
    let rerun = "'csv/' (PARTITION_BY (day), OVERWRITE_PARTITIONS, FORMAT csv";
    for (target, words) in [
        (&*format!("{rerun})"), "names none"),
        (&format!("{rerun}, DELIMITER ';', HEADER false)"), "is a header"),
        ("'csv/' (APPEND, FORMAT csv)", "keys (day)"),
        ("'delta/' (APPEND)", "Delta"),
        ("'hive/' (APPEND, FORMAT csv)", "FORMAT parquet"),
        ("'hive/' (APPEND)", "\"n\" is INTEGER"),
    ] {
        scratch.sql(&format!("COPY (SELECT 1 AS day, 'x' AS n, 3 AS m) TO {target}")).fails(1, &[words]);
    }
    ask(&scratch, &format!("COPY (SELECT 1 AS day, 5 AS n, 3 AS m) TO {rerun}, DELIMITER ';')"));
    assert_eq!(ask(&scratch, "FROM 'csv/*/*.csv'"), "5,3,1");
    assert_eq!(scratch.read("csv/day=01/notes.txt"), "kept");
}

#[test]
fn a_folder_of_the_first_release_takes_more_rows() {
    for format in ["parquet", "csv", "json", "text"] {
        let scratch = Scratch::new();
        scratch.shell(&format!("cp -r '{}' lake", project("testdata/parts-0.1").join(format).display())).ok();
        let old = ask(&scratch, "FROM 'lake/'");
        let sql = format!("COPY (FROM 'lake/') TO 'lake/' (APPEND, FORMAT {format}); FROM 'lake/'");
        assert_eq!(ask(&scratch, &sql), format!("{old} {old}"));
        let manifest = manifest(&scratch, "lake");
        assert_eq!(
            (&manifest["version"], each(&manifest["parts"], "job")),
            (&json!(1), vec![&json!(0), &json!(0), &json!(1)])
        );
    }
}

#[test]
fn files_of_a_given_size_keep_the_order_and_record_their_keys() {
    for (options, first) in [
        ("FORMAT csv", "part-r-00000-c00000.csv"),
        ("FORMAT parquet", "part-r-00000-c00000.parquet"),
        ("FORMAT json, FILENAME_PATTERN 'rows_'", "rows_00.json"),
    ] {
        let (scratch, query) = (Scratch::new(), "SELECT md5(range::VARCHAR) AS k FROM range(20000) ORDER BY k");
        let copy = format!("COPY ({query}) TO 'out' (FILE_SIZE_BYTES '60KB', {options}); FROM 'out'");
        let keys = scratch.mrsql(&["--memory=8MiB", "--no-header", "-c", &copy]).ok();
        let (keys, manifest, mut start) = (keys.lines().collect::<Vec<_>>(), manifest(&scratch, "out"), 0);
        assert!(
            keys.len() == 20000 && keys.is_sorted() && scratch.list("out")[2] == first,
            "{:?}",
            scratch.list("out")
        );
        for part in manifest["parts"].as_array().unwrap() {
            let (end, bytes) = (start + part["rows"].as_u64().unwrap() as usize, part["bytes"].as_u64().unwrap());
            assert_eq!([&part["first_key"][0], &part["last_key"][0]], [keys[start], keys[end - 1]]);
            assert!(bytes < 61_000 && (bytes > 40_000 || end == keys.len()), "{options}: {bytes}");
            start = end;
        }
    }
}

#[test]
fn the_manifest_tells_the_sorted_runs_of_several_jobs_apart() {
    let scratch = Scratch::new();
    let long = "SELECT repeat('é', 600) AS k";
    ask(
        &scratch,
        &format!(
            "COPY ({long} ORDER BY k) TO 'out/'; COPY (SELECT 'a' AS k ORDER BY k DESC) TO 'out/' (APPEND, SPLIT_TIES)"
        ),
    );
    let manifest = manifest(&scratch, "out");
    assert_eq!([&manifest["partitioner"], &manifest["sort_keys"]], [&json!("none"), &json!([])]);
    assert_eq!(each(&manifest["jobs"], "split_ties"), [false, true]);
    assert_eq!(each(&manifest["parts"], "job"), [0, 1]);
    assert_eq!(each(&manifest["parts"], "keys_are_cut"), [&json!(true), &Value::Null]);
}

#[test]
fn a_day_is_added_to_ten_thousand_and_none_of_their_files_is_read_or_moved() {
    let scratch = Scratch::new();
    ask(&scratch, &to_lake("SELECT range AS day, 1 AS n FROM range(10000)", "FORMAT parquet"));
    // Whoever opened one of these would find no Parquet in it.
    let old: Vec<_> = (0..10_000).map(|day| scratch.path(&format!("lake/day={day}/part-m-00000.parquet"))).collect();
    old.iter().for_each(|path| std::fs::File::options().write(true).open(path).unwrap().set_len(4).unwrap());
    for mode in ["APPEND", "OVERWRITE_PARTITIONS"] {
        ask(&scratch, &to_lake("SELECT 10000 AS day, 2 AS n", mode));
    }
    assert!(old.iter().all(|path| path.metadata().unwrap().len() == 4));
    assert_eq!(manifest(&scratch, "lake")["rows"], 10_001);
    assert_eq!(ask(&scratch, "FROM 'lake/day=10000/'"), "2,10000");
}

#[test]
fn the_working_directory_takes_more_rows() {
    let scratch = Scratch::new();
    scratch
        .shell(&format!("mkdir lake && cd lake && mrsql -c \"{0}; {0}\"", "COPY (SELECT 1 AS n) TO './' (APPEND)"))
        .ok();
    assert_eq!(ask(&scratch, "FROM 'lake/'"), "1 1");
}

/// If this fails because the hash has changed, raise its version: folders outlive releases.
#[test]
fn the_manifest_names_the_hash_that_placed_the_rows() {
    let scratch = Scratch::new();
    let rows = "SELECT range AS n, repeat('ab', n) AS text, n / 2 AS half FROM range(30)";
    for (query, columns) in [
        (
            format!("SELECT half, count(*), text AS words, n FROM ({rows}) GROUP BY n, words, half"),
            json!(["n", "words", "half"]),
        ),
        (format!("{rows} DISTRIBUTE BY n + 1"), Value::Null),
        (format!("SELECT text FROM ({rows}) DISTRIBUTE BY n"), Value::Null),
        (format!("{rows} DISTRIBUTE BY half, n, text SORT BY text"), json!(["half", "n", "text"])),
    ] {
        ask(&scratch, &format!("SET reducers = 7; COPY ({query}) TO 'out/' (OVERWRITE)"));
        assert_eq!(manifest(&scratch, "out")["jobs"][0]["hash"]["columns"], columns, "{query}");
    }
    let manifest = manifest(&scratch, "out");
    assert_eq!(
        json!([manifest["jobs"][0]["hash"]["function"], each(&manifest["parts"], "rows")]),
        json!(["fast-1", [5, 4, 5, 3, 2, 5, 6]])
    );
}
