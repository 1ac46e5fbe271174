//! The real process's peak resident set, for each operator, on more data than the limit holds.
//!
//! The rows are few and long, so that a debug build gets through them quickly.

use std::process::Stdio;
use std::time::Duration;

use crate::support::{BINARY, Scratch};

const LIMIT_BYTES: u64 = 128 << 20;
/// 200 MB, with a distinct `k` and `s` in each row, and `hot` the same in nine rows of ten.
const VIEW: &str = "CREATE VIEW t AS SELECT id, k, if(id % 10 < 9, 0, k) AS hot, k || repeat('x', 2000) AS s \
                    FROM (SELECT range AS id, range * 7919 % 100003 AS k FROM range(100000))";

/// Runs `before mrsql flags -c sql | after`, and checks its output and its memory.
#[track_caller]
fn check_pipeline([before, flags, after]: [&str; 3], sql: &str, expected: &str) {
    let scratch = Scratch::new();
    scratch.write("job.sql", format!("{VIEW}; {sql}"));
    let command = "mrsql --memory 128MiB --threads 2 --no-header --profile profile.json -f job.sql";
    assert_eq!(scratch.shell(&format!("set -o pipefail; {before} {command} {flags} | {after}")).ok().trim(), expected);
    let profile: serde_json::Value = serde_json::from_str(&scratch.read("profile.json")).unwrap();
    let peak_bytes = profile["queries"].as_array().unwrap().last().unwrap()["peak_memory_bytes"].as_u64().unwrap();
    assert!((1..=LIMIT_BYTES).contains(&peak_bytes), "the peak was {} MiB", peak_bytes >> 20);
}

#[track_caller]
fn check_rows(sql: &str, rows: usize) {
    check_pipeline(["", "", "wc -l"], sql, &rows.to_string());
}

#[test]
fn sort() {
    check_rows("FROM t ORDER BY k", 100_000);
}

#[test]
fn groups_of_very_many_aggregates() {
    let rows = "SELECT range % 12000 AS u, range * 7919 % 601 AS g, 1::DOUBLE AS v FROM range(13000)";
    for cell in ["sum(v)", "median(v)"] {
        let sql = format!("SELECT count(coalesce(*COLUMNS(* EXCLUDE (u)))) FROM (PIVOT ({rows}) ON g USING {cell})");
        check_pipeline(["", "", "cat"], &sql, "12000");
    }
}

/// A limit holds threads back, so it takes a larger one for sixteen to run.
#[test]
fn sixteen_threads_share_the_limit() {
    let scratch = Scratch::new();
    let rows = "SELECT range * 7919 % 200003 AS k, k || repeat('x', 6000) AS s FROM range(200000)";
    let sql = format!(
        "SELECT count(*), sum(strlen(s)) // 1000000000 FROM (SELECT s, row_number() OVER (ORDER BY k) AS n FROM ({rows})) WHERE n > 0"
    );
    let mut job = scratch.program(BINARY);
    job.args(["--memory", "1GiB", "--threads", "16", "--no-header", "--profile", "profile.json", "-c", &sql]);
    let (mut job, mut most_threads) = (job.stdout(Stdio::piped()).spawn().unwrap(), 0);
    while job.try_wait().unwrap().is_none() {
        most_threads =
            most_threads.max(std::fs::read_dir(format!("/proc/{}/task", job.id())).map_or(0, Iterator::count));
        std::thread::sleep(Duration::from_millis(10));
    }
    assert_eq!(job.wait_with_output().unwrap().stdout, b"200000,1\n");
    assert!(most_threads >= 16, "only {most_threads} threads ran");
    let query = &serde_json::from_str::<serde_json::Value>(&scratch.read("profile.json")).unwrap()["queries"][0];
    assert!(query["peak_memory_bytes"].as_u64().unwrap() <= 1 << 30, "{query}");
    assert!(query["stages"][0]["counters"]["spilled_bytes"].as_u64().unwrap() > 0, "{query}");
}

/// Under a limit this small, compression starts after the first MiB.
#[test]
fn compressed_spills_come_back() {
    let scratch = Scratch::new();
    let rows = "SELECT range * 7919 % 20011 AS k, k || repeat('x', 1000) AS s FROM range(20011)";
    let sql = format!("FROM ({rows}) SELECT k || repeat('x', 1000) = s AS is_whole, k ORDER BY s || k, k");
    let sql = format!("CREATE TABLE t AS {sql}; SELECT bool_and(is_whole), count(DISTINCT k) FROM t");
    let run = scratch.mrsql(&["--memory", "1MiB", "--no-header", "--profile", "profile.json", "-c", &sql]);
    assert_eq!(run.ok(), "true,20011\n");
    let profile: serde_json::Value = serde_json::from_str(&scratch.read("profile.json")).unwrap();
    let count = |name: &str| profile["queries"][0]["stages"][0]["counters"][name].as_u64().unwrap();
    assert!((1..count("shuffle_bytes") / 2).contains(&count("spilled_bytes")), "{profile}");
}

#[test]
fn sort_on_a_hot_key_with_threads_held_back() {
    check_pipeline(["", "--threads 64", "wc -l"], "FROM t ORDER BY hot", "100000");
}

#[test]
fn sort_of_megabyte_strings() {
    check_rows("SELECT range * 7 % 201 AS k, k || repeat('x', 1000000) FROM range(200) ORDER BY k", 200);
}

#[test]
fn sort_of_a_pipe() {
    let feed = format!("mrsql -c \"{VIEW}; FROM t\" |");
    check_pipeline([&feed, "", "wc -l"], "FROM read_csv('/dev/stdin') ORDER BY k", "100000");
}

#[test]
fn large_limit() {
    check_rows("FROM t ORDER BY k LIMIT 90000", 90_000);
}

#[test]
fn distinct_groups() {
    check_rows("SELECT s, count(*) FROM t GROUP BY s", 100_000);
}

#[test]
fn distinct_aggregate() {
    check_pipeline(["", "", "cat"], "SELECT count(DISTINCT s) FROM t", "100000");
}

#[test]
fn quantile_of_one_large_group() {
    check_pipeline(["", "", "cut -c1"], "SELECT quantile_disc(s, 0.5) FROM t", "5");
}

#[test]
fn window_over_one_large_partition() {
    check_rows(
        "SELECT s, row_number() OVER w, count(*) OVER () FROM t WINDOW w AS (PARTITION BY hot ORDER BY k)",
        100_000,
    );
}

#[test]
fn join_of_two_large_sides() {
    check_rows("SELECT a.s < b.s FROM t a JOIN t b ON a.id = 99999 - b.id", 100_000);
}

#[test]
fn session_table() {
    check_rows("CREATE TABLE copied AS FROM t; FROM copied", 100_000);
}

#[test]
fn many_partitions() {
    let sql = "COPY (SELECT id % 500 AS p, s FROM t) TO 'out/' (PARTITION_BY (p)); SELECT count(*), max(p) FROM 'out/'";
    check_pipeline(["", "", "cat"], sql, "100000,499");
}

#[test]
fn many_session_tables() {
    let tables: String = (0..600).map(|number| format!("CREATE TABLE t{number} AS FROM range(24000);")).collect();
    check_rows(&(tables + "FROM t0 UNION ALL FROM t599"), 48_000);
}

#[test]
fn parts_with_megabyte_keys() {
    let query = "SELECT range || repeat('x', 1000000) AS s FROM range(60) ORDER BY s";
    let sql = format!("SET reducers = 60; COPY ({query}) TO 'out/' (FORMAT text)");
    check_pipeline(["", "", "(cat; ls out) | wc -l"], &sql, "62");
}

#[test]
fn many_computed_columns() {
    let columns: Vec<_> = (0..2500).map(|number| format!("range + {number}")).collect();
    check_rows(&format!("CREATE TABLE wide AS SELECT {} FROM range(8000); SELECT 1", columns.join(", ")), 1);
}

#[test]
fn long_lists_to_unnest() {
    let sql = "SELECT count(*) FROM (SELECT unnest(range(range, 10000)) FROM range(2000))";
    check_pipeline(["", "", "cat"], sql, "18001000");
}

#[test]
fn table_output() {
    check_pipeline(["", "--format table", "tail -n 1"], "SELECT id, left(s, 300) FROM t, range(5)", "500,000 rows");
}

#[test]
fn an_expression_that_widens_only_its_later_rows() {
    let sql = "SELECT sum(length(s)) FROM (SELECT reverse(repeat('x', if(range < 9, 1, 30000))) AS s FROM range(8009))";
    check_pipeline(["", "", "cat"], sql, "240000009");
}

#[test]
fn a_list_that_is_built_for_each_row() {
    check_pipeline(["", "", "cat"], "SELECT sum(len(list_append(range(5000), i))) FROM range(5000) t(i)", "25005000");
}

#[test]
fn a_lambda_that_reads_its_rows_list() {
    let lists = "SELECT list(i ORDER BY i) AS l FROM range(50000) t(i) GROUP BY i % 50";
    let sql = format!("SELECT sum(list_sum([l[i + 1] - l[i] FOR i IN range(1, len(l))])) FROM ({lists})");
    check_pipeline(["", "", "cat"], &sql, "2497500");
}
