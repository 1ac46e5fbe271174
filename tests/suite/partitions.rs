//! Partitioners, part folders and counters, from SQL to the files on disk.

use serde_json::{Value, json};

use crate::support::{Run, Scratch, project};

/// 20,000 distinct keys in a scrambled order.
const SCRAMBLED: &str = "SELECT range * 7919 % 20011 AS k FROM range(20000)";

fn read_json(scratch: &Scratch, name: &str) -> Value {
    serde_json::from_str(&scratch.read(name)).unwrap()
}

fn part_rows(scratch: &Scratch) -> Vec<u64> {
    let manifest = read_json(scratch, "out/_manifest.json");
    manifest["parts"].as_array().unwrap().iter().map(|part| part["rows"].as_u64().unwrap()).collect()
}

/// Checks that the 20,000 rows of `out/` are in order, in eight parts of which none is 10% above the mean.
#[track_caller]
fn assert_balanced_and_sorted(scratch: &Scratch) {
    let rows = part_rows(scratch);
    assert!(rows.len() == 8 && rows.iter().all(|&rows| rows <= 2750), "{rows:?}");
    let keys: Vec<i64> = scratch.sql("FROM 'out/'").ok().lines().skip(1).map(|key| key.parse().unwrap()).collect();
    assert!(keys.len() == 20_000 && keys.is_sorted());
}

/// Hadoop 3.5.0 wrote each `expected` folder in `tests/hadoop`.
#[test]
fn parts_match_hadoops_byte_for_byte() {
    let cases: Vec<_> = std::fs::read_dir(project("tests/hadoop")).unwrap().map(|case| case.unwrap().path()).collect();
    assert!(!cases.is_empty());
    for case in cases {
        for flags in ["--threads 1", "--threads 3 --memory 1MiB"] {
            let line = format!("cp -r \"$CASE\"/* . && mrsql {flags} -f query.sql && diff -x '_*' expected out >&2");
            let run = Run::of(Scratch::new().program("bash").args(["-c", &line]).env("CASE", &case));
            assert_eq!(run.status, Some(0), "{} with {flags}: {}", case.display(), run.stderr);
        }
    }
}

#[test]
fn a_custom_partitioner_follows_hadoops_three_rules() {
    let scratch = Scratch::new();
    let copy = |reducers, number| {
        let query = format!("FROM range(9) DISTRIBUTE BY reducer({number})");
        scratch.mrsql(&["--reducers", reducers, "-c", &format!("COPY ({query}) TO 'out/' (OVERWRITE true)")])
    };
    copy("2", "range % 3").fails(1, &["2", "reducers"]);
    copy("2", "range - 1").fails(1, &["reducers"]);
    copy("2", "nullif(range % 2, 1)").fails(1, &["NULL", "reducers"]);
    scratch.sql("FROM range(9) DISTRIBUTE BY reducer(range)").fails(1, &["reducers"]);
    assert!(scratch.list("").is_empty());
    copy("1", "CAST('x' || range AS INTEGER)").ok();
    assert_eq!(part_rows(&scratch), [9]);
    copy("4", "range % 3").ok();
    assert_eq!(part_rows(&scratch), [3, 3, 3, 0]);
    assert!(scratch.path("out/part-r-00003.parquet").exists());
}

#[test]
fn sorted_parts_are_balanced_whatever_the_input_order() {
    for memory in ["1MiB", "1GiB"] {
        for query in [SCRAMBLED, "SELECT range AS k FROM range(20000)", "SELECT -range AS k FROM range(20000)"] {
            for input in ["in.csv", "/dev/stdin"] {
                let scratch = Scratch::new();
                let copy = format!("COPY (FROM read_csv('{input}') ORDER BY k) TO 'out/'");
                let sort = format!("mrsql --memory {memory} --reducers 8 -c \"{copy}\"");
                scratch.shell(&format!("mrsql -c '{query}' > in.csv && cat in.csv | {sort}")).ok();
                assert_balanced_and_sorted(&scratch);
            }
        }
    }
}

#[test]
fn a_hot_key_shares_one_part_unless_ties_may_be_split() {
    let scratch = Scratch::new();
    let query = format!("SELECT if(k % 5 < 3, 7000, k) AS k FROM ({SCRAMBLED}) ORDER BY 1");
    scratch.mrsql(&["--reducers", "8", "-c", &format!("COPY ({query}) TO 'out/'")]).ok();
    assert!(part_rows(&scratch).iter().any(|&rows| rows > 11_900));
    scratch.mrsql(&["--reducers", "8", "-c", &format!("COPY ({query}) TO 'out/' (SPLIT_TIES true, OVERWRITE)")]).ok();
    assert_balanced_and_sorted(&scratch);
}

#[test]
fn a_key_equal_to_a_split_opens_the_later_part() {
    let scratch = Scratch::new();
    scratch.sql("COPY (FROM range(10) ORDER BY range DESC) TO 'out/' (SPLITS [7, 2])").ok();
    let manifest = read_json(&scratch, "out/_manifest.json");
    let ends = manifest["parts"].as_array().unwrap().iter().map(|part| json!([part["first_key"], part["last_key"]]));
    assert_eq!(ends.collect::<Value>(), json!([[[9], [8]], [[7], [3]], [[2], [0]]]));
}

#[test]
fn bad_splits_are_refused_and_leave_nothing() {
    let scratch = Scratch::new();
    let copy = |query: &str, splits: &str| scratch.sql(&format!("{query}) TO 'out/' (SPLITS {splits})"));
    let sorted = "COPY (FROM range(10) ORDER BY range";
    copy(sorted, "[7, 2]").fails(1, &["SPLITS"]);
    copy(sorted, "['h', 'o']").fails(1, &["SPLITS"]);
    copy(sorted, "['1.4']").fails(1, &["'1.4'", "BIGINT"]);
    copy(sorted, "[true]").fails(1, &["'true'", "BIGINT"]);
    copy(&format!("SET reducers = 5; {sorted}"), "[2, 7]").fails(1, &["SPLITS", "reducers"]);
    copy("COPY (FROM range(10)", "[2, 7]").fails(1, &["SPLITS", "ORDER BY"]);
    assert!(scratch.list("").is_empty());
}

#[test]
fn overwrite_replaces_only_an_earlier_job_and_only_on_success() {
    let scratch = Scratch::new();
    scratch.write("mine/notes.txt", "keep");
    scratch.sql("COPY (SELECT 1 AS n) TO 'mine/' (OVERWRITE true)").fails(1, &["mine"]);
    scratch.sql("COPY (SELECT 1 AS n) TO 'out/'").ok();
    scratch.sql("COPY (SELECT 2 AS n) TO 'out/'").fails(1, &["OVERWRITE"]);
    scratch.sql("COPY (SELECT (n + 200)::TINYINT FROM 'out/') TO 'out/' (OVERWRITE true)").fails(1, &["201"]);
    assert_eq!(
        scratch.sql("COPY (SELECT n + 2 AS n FROM 'out/') TO 'out/' (OVERWRITE true); FROM 'out/'").ok(),
        "n\n3\n"
    );
    assert_eq!(scratch.list(""), ["mine", "out"]);
    assert_eq!(scratch.list("mine"), ["notes.txt"]);
    assert_eq!(scratch.list("out"), ["_SUCCESS", "_manifest.json", "part-m-00000.parquet"]);
}

#[test]
fn partition_values_stay_inside_the_folder_and_read_back_unchanged() {
    let scratch = Scratch::new();
    let rows = "FROM (VALUES ('../x', 2), ('a/b', 4), ('../x', 1), (NULL, 5), ('a/b', 3)) t(p, n)";
    scratch.sql(&format!("COPY ({rows} ORDER BY n) TO 'out' (PARTITION_BY (p))")).ok();
    assert_eq!(scratch.list(""), ["out"]);
    assert_eq!(scratch.sql("FROM 'out/' WHERE p = '../x'").ok(), "p,n\n../x,1\n../x,2\n");
    assert_eq!(scratch.sql("FROM 'out/' WHERE n > 3 ORDER BY n").ok(), "p,n\na/b,4\n,5\n");
}

#[test]
fn grouping_and_ordering_or_distributing_by_the_group_key_share_one_shuffle() {
    for (clause, partitioner) in [("ORDER BY g", "range"), ("DISTRIBUTE BY reducer(g % 3)", "custom")] {
        let scratch = Scratch::new();
        let sql = format!("SELECT k % 100 AS g, count(*) FROM ({SCRAMBLED}) GROUP BY g {clause}");
        scratch.mrsql(&["--reducers", "3", "--profile", "profile.json", "-c", &sql]).ok();
        let profile = read_json(&scratch, "profile.json");
        let stages = profile["queries"][0]["stages"].as_array().unwrap();
        assert_eq!(stages.iter().map(|stage| &stage["partitioner"]).collect::<Vec<_>>(), [partitioner]);
    }
}

/// The two parts that a query gives under Hadoop's hash, which sends even integers to the first.
#[track_caller]
fn two_parts(query: &str) -> [String; 2] {
    let scratch = Scratch::new();
    scratch.sql(&format!("SET reducers = 2; SET partition_hash = hadoop; COPY ({query}) TO 'out/' (FORMAT text)")).ok();
    ["out/part-r-00000", "out/part-r-00001"].map(|part| scratch.read(part).replace('\t', ",").replace('\n', " "))
}

#[test]
fn the_parts_of_a_grouping_are_sorted_by_its_key_whatever_follows_it() {
    let grouped = |select: &str, rest: &str| {
        two_parts(&format!("SELECT {select} FROM (VALUES (4), (3), (1), (2), (3), (0)) t(k) GROUP BY {rest}"))
    };
    assert_eq!(grouped("k, count(*) * (SELECT count(*) FROM range(2))", "k"), ["0,2 2,2 4,2 ", "1,2 3,4 "]);
    assert_eq!(grouped("-sum(k)", "k HAVING sum(k) IN (FROM range(1, 7))"), ["-2 -4 ", "-1 -6 "]);
    assert_eq!(grouped("sum(k)", "k DISTRIBUTE BY reducer(count(*) - 1)"), ["0 1 2 4 ", "6 "]);
    assert_eq!(grouped("k", "ROLLUP (k)"), ["0 2 4 ", r"1 3 \N "]);
}

#[test]
fn the_parts_of_a_join_follow_hadoops_hash() {
    let join = |kind: &str| two_parts(&format!("FROM range(4) a(k) {kind} JOIN range(5, 1, -1) b(k) USING (k)"));
    assert_eq!(join("INNER"), ["2 ", "3 "]);
    assert_eq!(join("RIGHT"), ["2 4 ", "3 5 "]);
    assert_eq!(join("FULL"), ["0 2 4 ", "1 3 5 "]);
    assert_eq!(join("ANTI"), ["0 ", "1 "]);
}

#[test]
fn a_reducer_that_threads_share_counts_each_row_once() {
    let scratch = Scratch::new();
    let flags = ["--memory=1MiB", "--reducers=1", "--profile=profile.json", "-c"];
    scratch.mrsql(&[&flags[..], &[&format!("{SCRAMBLED} DISTRIBUTE BY k")]].concat()).ok();
    assert_eq!(read_json(&scratch, "profile.json")["queries"][0]["stages"][0]["partition_rows"], json!([20_000]));
}

#[test]
fn without_the_combiner_a_top_k_ships_every_row() {
    for (combiner, shipped) in [(true, 2), (false, 20_000)] {
        let scratch = Scratch::new();
        let sql = format!("SET threads = 1; SET combiner = {combiner}; {SCRAMBLED} ORDER BY k LIMIT 2");
        assert_eq!(scratch.mrsql(&["--profile", "profile.json", "-c", &sql]).ok(), "k\n0\n1\n");
        let counters = &read_json(&scratch, "profile.json")["queries"][0]["stages"][0]["counters"];
        assert_eq!(counters["combine_output_records"], if combiner { shipped } else { 0 });
        assert!(counters["shuffle_bytes"].as_u64().unwrap() >= shipped);
    }
}

#[test]
fn compare_checks_the_order_of_the_rows_that_came_out() {
    let scratch = Scratch::new();
    let columns = |query: &str| {
        let sql = format!("EXPLAIN COMPARE {query}");
        let rows: Vec<Value> = serde_json::from_str(&scratch.mrsql(&["--format", "json", "-c", &sql]).ok()).unwrap();
        ["plan", "sorted_within", "globally_ordered"].map(|name| rows.iter().map(|row| row[name].clone()).collect())
    };
    let [plans, within, global]: [Value; 3] = columns(&format!("{SCRAMBLED} ORDER BY k"));
    assert_eq!(plans, json!(["partial", "single", "range"]));
    assert_eq!((within, global), (json!([true, true, true]), json!([false, true, true])));
    // One key goes to one reducer, so even the partial sort comes out in order.
    assert_eq!(columns("SELECT range // 100 AS k FROM range(100) SORT BY k")[2], json!([true, true, true]));
    scratch.sql("EXPLAIN COMPARE SELECT 1").fails(1, &["ORDER BY"]);
}
