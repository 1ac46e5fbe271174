//! Queries that use what is known of stored files: which to open, and what order they are in.

use std::fs::{self, File};
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use parquet::arrow::ArrowWriter;
use parquet::file::metadata::SortingColumn;
use parquet::file::properties::WriterProperties;
use serde_json::Value;

use crate::support::Scratch;

/// A hot key, NULLs, and ties on every key but `n`.
const ROWS: &str = "SELECT CASE WHEN range % 50 = 0 THEN NULL WHEN range % 5 = 1 THEN 300 ELSE range * 7919 % 601 END AS k, \
                    nullif(range * 31 % 7, 3) AS t, 'key number ' || k AS s, range AS n FROM range(3000)";

/// Each has one right answer, in one order.
const BY_KEY: [&str; 9] = [
    "SELECT k, count(*), sum(t), median(n), list(n), first(s) FROM {a} GROUP BY k ORDER BY k",
    "SELECT t, k, count(*) FROM {a} WHERE n % 3 > 0 GROUP BY t, k ORDER BY k DESC, t",
    "SELECT count(*), sum(k * t) FROM (SELECT DISTINCT t, k FROM {a})",
    "SELECT k, n FROM {a} ORDER BY k",
    "SELECT k, t, n FROM {a} WHERE k > 250 OR k IS NULL ORDER BY k DESC NULLS FIRST, t",
    "SELECT k, n FROM {a} ORDER BY k, n % 4 DESC",
    "SELECT sum(n * place), sum(n * before) FROM (SELECT n, row_number() OVER w AS place, lag(n) OVER w AS before \
     FROM {a} WINDOW w AS (PARTITION BY k ORDER BY t))",
    "SELECT count(*), sum(rows * visit) FROM (SELECT count(*) AS rows, visit FROM (SELECT k, sum(is_new) OVER \
     (PARTITION BY k ORDER BY n) AS visit FROM (SELECT k, n, (n - lag(n) OVER (PARTITION BY k ORDER BY n) > 9)::INT \
     AS is_new FROM {a})) GROUP BY visit, k)",
    "SELECT count(*), max(rows) FROM (SELECT k, count(*) AS rows FROM {a} GROUP BY k HAVING count(*) > 3)",
];

fn ask(scratch: &Scratch, sql: &str) -> String {
    scratch.mrsql(&["--no-header", "-c", sql]).ok().trim().replace('\n', " ")
}

/// The result in little memory, so that there are many tasks, and the rows that reached a reducer.
fn profiled(scratch: &Scratch, sql: &str) -> (String, u64) {
    let sql = format!("SET memory_limit = '1MiB'; SET threads = 3; {sql}");
    let rows = scratch.mrsql(&["--no-header", "--profile", "p.json", "-c", &sql]).ok().trim().replace('\n', " ");
    let profile: Value = serde_json::from_str(&scratch.read("p.json")).unwrap();
    let stages = profile["queries"].as_array().unwrap().last().unwrap()["stages"].as_array().unwrap();
    (rows, stages.iter().map(|stage| stage["counters"]["reduce_input_records"].as_u64().unwrap()).sum())
}

/// Runs a query on the folders `a` and `b`, and on tables of their rows, whose order is not known. True if no more than
/// the states of a grand total were shuffled.
#[track_caller]
fn agrees(scratch: &Scratch, query: &str) -> bool {
    let tables = ["a", "b"].iter().filter(|name| query.contains(&format!("{{{name}}}")));
    let tables: String = tables.map(|name| format!("CREATE TABLE {name} AS FROM '{name}/';")).collect();
    let expected = ask(scratch, &(tables + &query.replace("{a}", "a").replace("{b}", "b")));
    let (rows, shuffled) = profiled(scratch, &query.replace("{a}", "'a/' AS a").replace("{b}", "'b/' AS b"));
    assert_eq!(rows, expected, "{query}");
    shuffled < 50
}

#[track_caller]
fn assert_merged(scratch: &Scratch, join: &str) {
    assert!(agrees(scratch, join), "{join}");
    let query = join.replace("{a}", "'a/' AS a").replace("{b}", "'b/' AS b");
    let plan = ask(scratch, &format!("SET memory_limit = '1MiB'; EXPLAIN {query}"));
    assert!(plan.contains("merge join"), "{plan}");
}

fn copy(query: &str, folder: &str, options: &str) -> String {
    format!("SET reducers = 3; COPY ({query}) TO '{folder}/' (ROW_GROUP_SIZE 200{options});")
}

#[test]
fn a_sorted_folder_is_not_shuffled_however_its_files_divide_the_keys() {
    let sorted = |order: &str, options: &str| copy(&format!("{ROWS} {order}"), "a", options);
    for writes in [
        sorted("ORDER BY k, t", ""),
        sorted("ORDER BY k DESC NULLS FIRST, t DESC", ", SPLIT_TIES true"),
        sorted("ORDER BY k, t", "") + &sorted("WHERE n < 999 ORDER BY k, n", ", APPEND"),
        sorted("CLUSTER BY k", "")
            + "SET partition_hash = 'hadoop';"
            + &sorted("WHERE n < 999 CLUSTER BY k", ", APPEND"),
        sorted("ORDER BY k", ", PARTITION_BY (t)"),
    ] {
        let scratch = Scratch::new();
        ask(&scratch, &writes);
        BY_KEY.iter().for_each(|query| assert!(agrees(&scratch, query), "{writes} {query}"));
    }
}

#[test]
fn text_keys_are_ranges_too_and_other_keys_are_shuffled() {
    let scratch = Scratch::new();
    ask(&scratch, &copy(&format!("{ROWS} ORDER BY s, t"), "a", ""));
    assert!(agrees(&scratch, "SELECT s, sum(n) FROM {a} GROUP BY s ORDER BY s"));
    assert!(!agrees(&scratch, "SELECT t, n FROM {a} ORDER BY t, s"));
    assert!(!agrees(&scratch, "SELECT sum(n * r) FROM (SELECT n, rank() OVER (ORDER BY s) AS r FROM {a})"));
    assert!(!agrees(&scratch, "SELECT s[13:], sum(n) FROM {a} GROUP BY 1 ORDER BY 1"));
    assert!(ask(&scratch, "EXPLAIN SELECT DISTINCT s FROM 'a/'").contains("with no shuffle: the input is sorted by s"));
}

#[test]
fn a_file_in_another_order_brings_the_shuffle_back() {
    let scratch = Scratch::new();
    ask(&scratch, &copy(&format!("{ROWS} ORDER BY k"), "a", ""));
    for order in ["", "ORDER BY k DESC", "ORDER BY t"] {
        ask(&scratch, &format!("COPY ({ROWS} {order}) TO 'a/part-r-00001.parquet'"));
        assert!(!agrees(&scratch, BY_KEY[0]), "{order}");
    }
}

/// A file from another writer, which says that it is sorted by `k` whether or not it is.
fn write_foreign(scratch: &Scratch, name: &str, writer: &str, keys: Vec<i64>) {
    let numbers = Int64Array::from_iter_values(0..keys.len() as i64);
    let columns: [(_, ArrayRef); 2] = [("k", Arc::new(Int64Array::from(keys))), ("n", Arc::new(numbers))];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let claim = vec![SortingColumn { column_idx: 0, descending: false, nulls_first: false }];
    let properties = WriterProperties::builder().set_created_by(writer.into()).set_sorting_columns(Some(claim)).build();
    scratch.write(name, "");
    let mut writer =
        ArrowWriter::try_new(File::create(scratch.path(name)).unwrap(), batch.schema(), Some(properties)).unwrap();
    for start in (0..batch.num_rows()).step_by(500) {
        writer.write(&batch.slice(start, 500)).unwrap();
        writer.flush().unwrap();
    }
    writer.close().unwrap();
}

#[test]
fn a_footer_that_is_wrong_about_order_changes_no_result() {
    let claims: [fn(i64) -> i64; 4] = [|n| n / 3, |n| n * 7919 % 500, |n| n % 500, |n| if n == 1999 { 0 } else { n }];
    for key in claims {
        let scratch = Scratch::new();
        write_foreign(&scratch, "a/f.parquet", "another", (0..2000).map(key).collect());
        assert!(agrees(&scratch, "SELECT k, list(n) FROM {a} GROUP BY k ORDER BY k"));
        assert!(agrees(&scratch, "SELECT k, n FROM {a} ORDER BY k"));
        // The first group must be whole, though the query ends before the row that is out of order.
        let (first, _) = profiled(&scratch, "FROM (SELECT k, count(*) FROM 'a/' GROUP BY k) WHERE k + 0 = 0 LIMIT 1");
        assert_eq!(first, format!("0,{}", (0..2000).filter(|&n| key(n) == 0).count()));
    }
}

#[test]
fn a_file_that_streams_and_proves_unsorted_is_shuffled_after_all() {
    let scratch = Scratch::new();
    write_foreign(&scratch, "a/f.parquet", "mrsql version 0", (0..500).map(|n| n * 7 % 100).collect());
    assert!(!agrees(&scratch, "SELECT count(*), sum(k * rows) FROM (SELECT k, count(*) AS rows FROM {a} GROUP BY k)"));
}

#[test]
fn appends_are_merged_into_one_sorted_folder() {
    let scratch = Scratch::new();
    for day in 0..3 {
        ask(&scratch, &copy(&format!("{ROWS} WHERE n % 3 = {day} ORDER BY k, t"), "a", ", APPEND"));
    }
    let expected = ask(&scratch, "CREATE TABLE a AS FROM 'a/'; FROM a ORDER BY k, t");
    assert_eq!(ask(&scratch, "FROM 'a/' ORDER BY k, t"), expected);
    assert_eq!(profiled(&scratch, "COPY (FROM 'a/' ORDER BY k, t) TO 'a/' (OVERWRITE true)").1, 0);
    assert_eq!(scratch.list("a"), ["_SUCCESS", "_manifest.json", "part-r-00000.parquet"]);
    assert_eq!(ask(&scratch, "FROM 'a/'"), expected);
    BY_KEY.iter().for_each(|query| assert!(agrees(&scratch, query), "{query}"));

    assert_eq!(profiled(&scratch, "COPY (SELECT k, count(*) FROM 'a/' GROUP BY k) TO 'b/'").1, 0);
    assert_eq!(ask(&scratch, "FROM 'b/'"), ask(&scratch, "SELECT k, count(*) FROM 'a/' GROUP BY k ORDER BY k"));
    assert_eq!(profiled(&scratch, "SET reducers = 2; COPY (FROM 'a/' ORDER BY k) TO 'c/'").1, 3000);
}

#[test]
fn a_sorted_folder_streams_without_a_spill() {
    let scratch = Scratch::new();
    ask(&scratch, "COPY (SELECT range // 3 AS k, range AS n FROM range(60000) ORDER BY k, n) TO 'a/'");
    let gaps = "SELECT sum(gap) FROM (SELECT n - lag(n) OVER (PARTITION BY k ORDER BY n) AS gap FROM 'a/')";
    let sql = format!("SET memory_limit = '1MiB'; SET threads = 1; {gaps}");
    assert_eq!(scratch.mrsql(&["--no-header", "--profile", "p.json", "-c", &sql]).ok(), "40000\n");
    let profile: Value = serde_json::from_str(&scratch.read("p.json")).unwrap();
    let stages = profile["queries"][0]["stages"].as_array().unwrap();
    assert!(stages.iter().all(|stage| stage["counters"]["spilled_bytes"] == 0), "{profile}");
}

#[test]
fn join_keys_of_two_widths_are_merged() {
    let scratch = Scratch::new();
    ask(&scratch, &copy("SELECT (range % 200 - 100)::TINYINT AS k, range AS n FROM range(12000) ORDER BY k", "a", ""));
    ask(&scratch, &copy("SELECT range - 7000 AS k, range AS n FROM range(14000) ORDER BY k", "b", ""));
    assert_merged(&scratch, "SELECT count(*), sum(a.n * b.n), sum(b.n) FROM {a} FULL JOIN {b} ON a.k = b.k");
}

#[test]
fn sorted_folders_are_merged_for_every_kind_of_join() {
    let other = "SELECT CASE WHEN range % 397 = 0 THEN NULL WHEN range % 600 = 1 THEN 300 ELSE range * 13 % 9000 + 200 END AS k, \
                 range % 7 AS t, range AS n FROM range(14000)";
    let scratch = Scratch::new();
    let rows = ROWS.replace("range(3000)", "range(12000)");
    ask(&scratch, &copy(&format!("{rows} ORDER BY k, t"), "a", ", SPLIT_TIES true"));
    for writes in [
        copy(&format!("{other} ORDER BY k DESC"), "b", ""),
        copy(&format!("{other} ORDER BY k"), "b", ", OVERWRITE true")
            + &copy(&format!("{other} WHERE n < 500 SORT BY k"), "b", ", APPEND"),
    ] {
        ask(&scratch, &writes);
        let totals = "SELECT count(*), sum(a.n), sum(b.n), sum(a.t * b.t), sum(a.n * b.n) FROM";
        for query in [
            format!("{totals} {{a}} JOIN {{b}} USING (k)"),
            format!("{totals} {{a}} LEFT JOIN {{b}} ON a.t = b.t AND a.k = b.k"),
            format!("{totals} {{a}} RIGHT JOIN {{b}} ON a.k = b.k AND a.n < b.n"),
            format!("{totals} {{a}} FULL JOIN {{b}} ON a.k IS NOT DISTINCT FROM b.k"),
            "SELECT sum(k * rows) FROM (SELECT a.k, count(b.n + a.n + a.t) AS rows FROM {a} LEFT JOIN {b} \
             ON a.k = b.k AND a.t = b.t GROUP BY a.k)".into(),
            "SELECT count(*), sum(a.n * b.n), sum(c.n * c.t) FROM {a} LEFT JOIN {b} ON a.k = b.k AND a.t = b.t AND a.n < b.n \
             LEFT JOIN (FROM {b}) AS c ON c.k = a.k AND c.t = a.t".into(),
            "SELECT count(*), sum(a.n) FROM {a} SEMI JOIN {b} ON a.k = b.k AND a.n < b.n".into(),
            "SELECT count(*), sum(a.n) FROM {a} ANTI JOIN {b} ON a.k = b.k AND a.n < b.n".into(),
        ] {
            assert_merged(&scratch, &query);
        }
        agrees(&scratch, "SELECT k IN (SELECT k FROM {b}) AS found, count(*) FROM {a} GROUP BY 1 ORDER BY 1");
        agrees(
            &scratch,
            "SELECT sum(n * rows) FROM {a} JOIN (SELECT k, count(*) AS rows FROM {b} GROUP BY k) USING (k)",
        );
        for kind in ["LEFT", "RIGHT", "FULL"] {
            let join = format!("{{a}} {kind} JOIN {{b}} ON a.k = b.k AND a.t = b.t");
            agrees(&scratch, &format!("SELECT b.k, sum(a.n), sum(b.n) FROM {join} GROUP BY b.k ORDER BY b.k"));
        }
        agrees(&scratch, "SELECT count(*) FROM {a} JOIN {b} ON a.n = b.k");
    }
}

/// Gives a file other bytes, and leaves its size and its time, so that only a reader that opens it can tell.
fn spoil(scratch: &Scratch, name: &str) {
    let before = fs::metadata(scratch.path(name)).unwrap();
    scratch.write(name, vec![0; before.len() as usize]);
    File::options().write(true).open(scratch.path(name)).unwrap().set_modified(before.modified().unwrap()).unwrap();
}

#[test]
fn files_that_a_filter_or_a_count_does_not_need_stay_shut() {
    let scratch = Scratch::new();
    let days = "SELECT range % 4 AS day, range AS n FROM range(40)";
    ask(
        &scratch,
        &format!(
            "COPY ({days}) TO 'lake/' (PARTITION_BY (day)); COPY ({days}) TO 'both/' (PARTITION_BY (day), WRITE_PARTITION_COLUMNS)"
        ),
    );
    ask(
        &scratch,
        &(copy(&format!("{days} ORDER BY n"), "up", "") + &copy(&format!("{days} ORDER BY n DESC"), "down", "")),
    );
    for folder in ["lake/day=1", "both/day=1"] {
        spoil(&scratch, &format!("{folder}/{}", scratch.list(folder)[0]));
    }
    ["up", "down"].iter().for_each(|folder| spoil(&scratch, &format!("{folder}/part-r-00001.parquet")));
    assert_eq!(
        ask(&scratch, "SELECT sum(n) FROM 'lake/' WHERE day >= 2; SELECT sum(n) FROM 'both' WHERE day = 3"),
        "410 210"
    );
    assert_eq!(ask(&scratch, "SELECT count(*) FROM 'lake/'; SELECT count(*) FROM 'lake/' WHERE day < 2"), "40 20");
    assert_eq!(ask(&scratch, "FROM 'up/' WHERE n = 38; FROM 'down/' WHERE n IN (1, 39)"), "2,38 3,39 1,1");
    scratch.sql("SELECT sum(n) FROM 'lake/' WHERE day = 1").fails(1, &["day=1"]);
}

#[test]
fn partitions_that_a_filter_rules_out_are_not_listed() {
    for format in ["parquet", "csv"] {
        let scratch = Scratch::new();
        let rows = "SELECT range % 2 AS year, range % 5 AS day, range AS n FROM range(40)";
        ask(&scratch, &format!("COPY ({rows}) TO 'lake/' (PARTITION_BY (year, day), FORMAT {format})"));
        std::os::unix::fs::symlink("nowhere", scratch.path("lake/year=1/day=3/dangling")).unwrap();
        assert_eq!(
            ask(&scratch, "SELECT sum(n) FROM 'lake/' WHERE day = 2; SELECT count(*) FROM 'lake' WHERE year = 0"),
            "156 20"
        );
        assert_eq!(ask(&scratch, "SELECT count(*), sum(n) FROM 'lake/' WHERE day = 9"), "0,");
        scratch.sql("SELECT sum(n) FROM 'lake/' WHERE day = 3").fails(1, &["dangling"]);
    }
}

#[test]
fn files_that_the_manifest_lacks_are_read_too() {
    let scratch = Scratch::new();
    ask(&scratch, "COPY (SELECT range % 4 AS day, range AS n FROM range(8)) TO 'lake/' (PARTITION_BY (day))");
    scratch.write("lake/day=7/new.parquet", "");
    ask(&scratch, "COPY (SELECT 100::BIGINT AS n, 'x' AS tag) TO 'lake/day=2/new.parquet'");
    ask(&scratch, "COPY (SELECT 200::BIGINT AS n) TO 'lake/day=7/new.parquet'");
    assert_eq!(ask(&scratch, "SELECT count(*) FROM 'lake/'; SELECT sum(n) FROM 'lake/' WHERE day = 7"), "10 200");
    assert_eq!(ask(&scratch, "SELECT n, tag FROM 'lake/' WHERE day = 2 ORDER BY n"), "2, 6, 100,x");
    fs::remove_dir_all(scratch.path("lake/day=1")).unwrap();
    assert_eq!(ask(&scratch, "SELECT count(*) FROM 'lake/' WHERE day = 1"), "0");
}

#[test]
fn another_tools_partitions_are_opened_as_a_query_needs_them() {
    let scratch = Scratch::new();
    for (day, columns) in ["1 AS n", "2 AS n", "3.5::DOUBLE AS n, 'x' AS tag", "4 AS n", "5 AS n"].iter().enumerate() {
        scratch.write(&format!("lake/day={day}/data.parquet"), "");
        ask(&scratch, &format!("COPY (SELECT {columns}) TO 'lake/day={day}/data.parquet'"));
    }
    assert_eq!(ask(&scratch, "FROM 'lake/' WHERE day = 2; SELECT sum(n) FROM 'lake/'"), "3.5,x,2 15.5");
    assert_eq!(ask(&scratch, "SELECT day, tag FROM 'lake/' WHERE day = 1"), "1,");
    assert_eq!(ask(&scratch, "SELECT column_type FROM (DESCRIBE FROM 'lake/')"), "DOUBLE VARCHAR BIGINT");
    [1, 4].iter().for_each(|day| spoil(&scratch, &format!("lake/day={day}/data.parquet")));
    assert_eq!(ask(&scratch, "FROM 'lake/' WHERE day = 3; FROM 'lake/*/*.parquet' WHERE day = 3"), "4,3 4,3");
    scratch.sql("SELECT sum(n) FROM 'lake/'").fails(1, &["day=1"]);
}

#[test]
fn a_replaced_file_is_not_judged_by_the_manifest() {
    let scratch = Scratch::new();
    let write = |query: &str, folder: &str| ask(&scratch, &copy(query, folder, ", COMPRESSION uncompressed"));
    write("SELECT range AS k, 1 AS v FROM range(30) ORDER BY k", "a");
    write("SELECT range + 30 AS k, 1 AS v FROM range(30) ORDER BY k", "b");
    write("SELECT range AS k, 1 AS w FROM range(30) ORDER BY k", "c");
    let replace = |from: &str| {
        let [new, old] =
            [from, "a"].map(|folder| fs::read(scratch.path(&format!("{folder}/part-r-00001.parquet"))).unwrap());
        assert_eq!(new.len(), old.len());
        scratch.write("a/part-r-00001.parquet", new);
    };
    replace("b");
    assert_eq!(ask(&scratch, "SELECT k FROM 'a/' WHERE k IN (15, 45)"), "45");
    replace("c");
    assert_eq!(ask(&scratch, "FROM 'a/' WHERE k = 15"), "15,,1");
    assert_eq!(ask(&scratch, "SELECT sum(w) FROM 'a/'"), "10");
}
