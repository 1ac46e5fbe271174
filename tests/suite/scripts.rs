//! `TRANSFORM`: what a script reads and writes, and that none blocks or outlives its job.

use std::process::{Child, Stdio};
use std::time::Duration;

use mrsql::Session;

use crate::support::{BINARY, Scratch, rows};

/// The rows of a statement, with no header.
#[track_caller]
fn values(scratch: &Scratch, sql: &str) -> String {
    scratch.mrsql(&["--no-header", "--threads", "3", "-c", sql]).ok()
}

#[test]
fn every_spelling_runs_the_script() {
    let scratch = Scratch::new();
    for query in [
        "SELECT TRANSFORM (a, b) USING 'cat' AS (x STRING, y INT) FROM t",
        "SELECT TRANSFORM (*) USING \"cat\" AS x, y DECIMAL(3, 0) FROM t WHERE b > 0",
        "SELECT TRANSFORM (a, sum(b)) USING 'cat' FROM t GROUP BY a HAVING count(*) = 1",
        "FROM t MAP t.a, t.b USING 'cat' AS x, y CLUSTER BY x",
        "FROM (FROM t MAP a, b USING 'cat' DISTRIBUTE BY key SORT BY value) map REDUCE map.key, value USING 'cat'",
        "REDUCE a, b USING 'cat' AS key, value FROM t ORDER BY value LIMIT 1",
        "SELECT MAP (a, (SELECT 1)) USING $$cat$$ FROM t",
        "CREATE VIEW v AS SELECT TRANSFORM (a, b) USING 'cat' FROM t; FROM v UNION FROM v",
        "FROM t INSERT OVERWRITE DIRECTORY 'out' REDUCE a, b USING 'cat' AS x, y; FROM 'out/'",
        "SELECT TRANSFORM (a, b, NULL) ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' NULL DEFINED AS 'none'
         USING 'sed s/,none// | tr , :' AS (x, y) ROW FORMAT DELIMITED FIELDS TERMINATED BY ':' FROM t",
    ] {
        assert_eq!(values(&scratch, &format!("CREATE TABLE t AS SELECT 'p' a, 1 b; {query}")), "p,1\n", "{query}");
    }
}

#[test]
fn fields_are_hadoop_text() {
    let scratch = Scratch::new();
    let script = r#"SELECT TRANSFORM (1) USING 'printf "a\t1\t[1]\r\n\\\\N\t\\\\N\n\n\"q\"\t2"'"#;
    let typed = values(&scratch, &format!("{script} AS (x, n INT, l ARRAY<INT>)"));
    assert_eq!(typed, "a,1,[1]\n,,\n\"\",,\n\"\"\"q\"\"\",2,\n");
    assert!(values(&scratch, script).starts_with("a,1\t[1]\n,\n"));
    let sent = "SELECT TRANSFORM (NULL, '', 1.50, DATE '2026-01-02', true) USING 'tr ''\\t'' /' AS (line)";
    assert_eq!(values(&scratch, sent), "\\N//1.50/2026-01-02/true\n");
}

#[test]
fn what_does_not_fit_is_an_error() {
    let scratch = Scratch::new();
    for (query, words) in [
        ("(range) USING 'sed 3s/$/.5/' AS (n INT) FROM range(5)", &["line 3", "\"n\"", "'2.5'", "INTEGER"][..]),
        ("('a' || chr(9)) USING 'cat'", &["the input of the script 'cat'", "a tab"]),
        ("(1) USING 'printf \"\\377\"'", &["not UTF-8"]),
        ("(1) USING 'echo last words >&2; exit 3'", &["status 3", "last words"]),
        ("(1) USING 'kill -9 $$'", &["signal 9"]),
        ("(1) USING './absent'", &["status 127", "ADD FILE"]),
        ("(1) USING $command", &["must be one text in quotes"]),
        ("(1) USING 'c' || 'at'", &["must be one text in quotes"]),
        ("(1) USING 'cat' AS (a, A)", &["declared twice"]),
        ("(1) USING 'cat' AS", &["expected the name of a column"]),
        ("(1) USING", &["must be one text in quotes"]),
        ("(1) ROW FORMAT SERDE 'x' USING 'cat'", &["ROW FORMAT SERDE"]),
    ] {
        scratch.sql(&format!("SELECT TRANSFORM {query}")).fails(1, words);
    }
    scratch.sql("SELECT (SELECT TRANSFORM (x) USING 'cat' AS (y)) FROM range(2) t(x)").fails(1, &["outer query"]);
}

#[test]
fn a_line_keeps_its_tabs_from_a_file_and_between_scripts() {
    let scratch = Scratch::new();
    scratch.write("in/lines.txt", "k\ta\tb\n");
    for input in ["read_lines('in/')", "docs", "(FROM docs UNION FROM docs)"] {
        let sql = format!(
            "CREATE EXTERNAL TABLE docs (line STRING) LOCATION 'in';
             SELECT TRANSFORM (key, value) USING 'cut -f 3' AS (x)
             FROM (SELECT TRANSFORM (line) USING 'cat' FROM {input} CLUSTER BY key)"
        );
        assert_eq!(values(&scratch, &sql), "b\n");
    }
}

#[test]
fn no_order_of_reads_and_writes_blocks_the_job() {
    let scratch = Scratch::new();
    // Each way it is several times what a pipe holds.
    for (script, count) in [
        ("cat", 500_000),
        ("sort", 500_000),
        ("seq 500000; cat", 1_000_000),
        ("seq 500000", 500_000),
        ("head -n 3", 3),
        ("exec >&-; cat >/dev/null", 0),
        ("exec <&-; sleep 0.1; echo 1", 1),
        ("yes reporter:counter:a,b,1 | head -n 50000 >&2; wc -l", 1),
        ("sleep 600 & wc -l", 1),
    ] {
        let sql = format!(
            "SET reducers = 1; SET memory_limit = '8MiB';
             SELECT count(*) FROM (SELECT TRANSFORM (range) USING '{script}' FROM (FROM range(500000) DISTRIBUTE BY 1))"
        );
        assert_eq!(values(&scratch, &sql), format!("{count}\n"), "{script}");
    }
}

#[test]
fn the_input_decides_how_many_processes_there_are() {
    let scratch = Scratch::new();
    let counts = |settings: &str, ending: &str| {
        let script = "echo $mapreduce_task_partition/$mapreduce_job_reduces/$mapreduce_task_ismap $(wc -l)";
        let input = format!("(FROM range(90000) t(i) {ending})");
        values(&scratch, &format!("{settings}; SELECT TRANSFORM (i) USING '{script}' AS (x) FROM {input}"))
    };
    let by_number = counts("SET reducers = 3", "DISTRIBUTE BY reducer(i % 2)");
    assert_eq!(by_number, "0/3/false 45000\n1/3/false 45000\n2/3/false 0\n");
    assert_eq!(counts("SET memory_limit = '1MiB'", "ORDER BY -i"), "0/1/false 90000\n");
    assert_eq!(counts("SET reducers = 2", "ORDER BY -i"), "0/2/false 45000\n1/2/false 45000\n");
    assert_eq!(counts("", "ORDER BY -i LIMIT 7"), "0/1/false 7\n");
    assert_eq!(counts("SET reducers = 4", "SORT BY i").lines().count(), 4);
    let limited = counts("SET reducers = 2", "DISTRIBUTE BY reducer(i % 2) SORT BY i LIMIT 45007");
    assert_eq!(limited, "0/2/false 45000\n1/2/false 7\n");
    let shared = "SET reducers = 2; WITH t AS (FROM range(5) DISTRIBUTE BY reducer(range % 2))
                  SELECT TRANSFORM (*) USING 'wc -l' AS (n INT) FROM t UNION ALL SELECT count(*) FROM t";
    assert_eq!(values(&scratch, shared), "3\n2\n5\n");
    assert!(counts("", "").starts_with("0/0/true "));
}

#[test]
fn outputs_keep_the_order_of_the_input_and_no_filter_moves() {
    let scratch = Scratch::new();
    let copy = "SET memory_limit = '1MiB'; SELECT TRANSFORM (range) USING 'cat' AS (n INT) FROM range(200000)";
    assert!(values(&scratch, copy).lines().map(|line| line.parse::<i32>().unwrap()).eq(0..200_000));
    let ranks = "SELECT TRANSFORM (i) USING 'awk -v OFS=\"\\t\" ''{ print $1, NR }''' AS (i INT, place INT)
                 FROM (FROM range(10) t(i) ORDER BY i DESC)";
    assert_eq!(values(&scratch, &format!("SELECT place FROM ({ranks}) WHERE i = 2")), "8\n");
}

#[test]
fn each_reducer_writes_its_own_part() {
    let scratch = Scratch::new();
    let query = "REDUCE i USING 'cat' AS n FROM (FROM range(6) t(i) DISTRIBUTE BY reducer(i % 2 * 2) SORT BY i DESC)";
    values(&scratch, &format!("SET reducers = 3; INSERT OVERWRITE DIRECTORY 'out' {query}"));
    assert_eq!([0, 1, 2].map(|part| scratch.read(&format!("out/part-r-0000{part}"))), ["4\n2\n0\n", "", "5\n3\n1\n"]);
}

#[test]
fn counters_are_added_up_and_other_lines_are_passed_on() {
    let scratch = Scratch::new();
    let sql = "SET reducers = 2;
               SELECT TRANSFORM (range) USING 'echo reporter:counter:Rows,seen,$(wc -l) >&2; echo hi >&2'
               FROM (FROM range(100) CLUSTER BY 1)";
    let run = scratch.mrsql(&["--stats", "--profile", "profile.json", "-c", sql]);
    assert!(run.stderr.starts_with("hi\nhi\n") && !run.stderr.contains("reporter:"), "{}", run.stderr);
    assert!(run.stderr.contains("Rows.seen"), "{}", run.stderr);
    let profile: serde_json::Value = serde_json::from_str(&scratch.read("profile.json")).unwrap();
    let stages = profile["queries"][0]["stages"].as_array().unwrap();
    assert_eq!(stages.iter().filter_map(|stage| stage["counters"]["Rows.seen"].as_i64()).sum::<i64>(), 100);
}

#[test]
fn a_plan_or_a_check_starts_no_script() {
    let scratch = Scratch::new();
    let query = "SELECT TRANSFORM (range) USING 'touch ran' FROM (FROM range(9) CLUSTER BY 1)";
    let plan = scratch.sql(&format!("EXPLAIN {query}")).ok();
    assert!(plan.contains("using the script 'touch ran', one process for each reducer"), "{plan}");
    let later = format!("{query}; PIVOT ({query}) ON key; SET VARIABLE n = (SELECT count(*) FROM ({query}))");
    scratch.mrsql(&["--check", "-c", &later]).ok();
    assert_eq!(scratch.list(""), [""; 0]);
}

#[test]
fn a_parameter_is_only_a_variable() {
    let scratch = Scratch::new();
    let sql = "SELECT TRANSFORM (1) USING 'echo \"$MRSQL_PARAM_Who\" $Who' AS (x)";
    assert_eq!(scratch.mrsql(&["--no-header", "--param", "Who=$(touch ran); x", "-c", sql]).ok(), "$(touch ran); x\n");
    assert_eq!(scratch.list(""), [""; 0]);
}

#[test]
fn added_files_are_in_the_folder_and_on_the_path_of_a_script() {
    let scratch = Scratch::new();
    scratch.write("jobs/v1.2/look-up_2.sh", "#!/bin/sh\ncat 'a table.txt'");
    scratch.write("data/a table.txt", "found\n");
    scratch.shell("chmod +x jobs/*/*.sh").ok();
    let sql = "SET temp_directory = 'temp'; ADD FILE ./jobs/v1.2/look-up_2.sh; ADD FILE 'data/a table.txt';
               SELECT TRANSFORM (1) USING 'look-up_2.sh' AS (x)";
    assert_eq!(values(&scratch, sql), "found\n");
    assert_eq!(scratch.list("temp"), [""; 0]);
    scratch.sql("ADD FILE absent.py").fails(1, &["absent.py"]);
    scratch.sql("ADD JAR udf.jar").fails(1, &["ADD JAR"]);
}

#[test]
fn a_library_runs_scripts_only_if_it_allows_them() {
    let (mut session, query) = (Session::new(), "SELECT TRANSFORM (1) USING 'cat' AS (n INT)");
    assert!(session.execute(query).is_err_and(|error| error.message().contains("may not run scripts")));
    session.allow_scripts();
    assert_eq!(rows(&mut session, query), ["1"]);
}

/// Starts a job whose script has a child outside its process group, another inside, and ignores polite signals, and a reader that ends well once both are gone.
fn lingering(scratch: &Scratch, then: &str, ending: &str) -> (Child, Child) {
    scratch.shell("rm -f alive started; mkfifo alive").ok();
    let reader = scratch.program("timeout").args(["60", "cat", "alive"]).spawn().unwrap();
    let script = format!(
        "exec 3>alive; trap \"\" INT TERM HUP PIPE; sleep 100 & timeout 100 sh -c \"touch started; exec sleep 100\" & until [ -e started ]; do sleep 0.01; done; {then}; sleep 100"
    );
    let sql = format!("SELECT TRANSFORM (1) USING '{script}' AS (n INT) {ending}");
    let job = scratch.program(BINARY).args(["-c", &sql]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    (job, reader)
}

#[test]
fn no_script_outlives_a_signal() {
    let scratch = Scratch::new();
    for (signal, status) in [("INT", Some(130)), ("TERM", Some(143)), ("KILL", None)] {
        let (mut job, mut reader) = lingering(&scratch, "true", "");
        while !scratch.path("started").exists() {
            assert!(job.try_wait().unwrap().is_none());
            std::thread::sleep(Duration::from_millis(10));
        }
        scratch.shell(&format!("kill -{signal} {}", job.id())).ok();
        assert_eq!(job.wait().unwrap().code(), status);
        assert!(reader.wait().unwrap().success(), "{signal}");
    }
}

#[test]
fn no_script_outlives_an_error_a_limit_or_its_own_end() {
    let scratch = Scratch::new();
    for (then, ending, status) in
        [("echo x", "", 1), ("yes 1", "LIMIT 2", 0), ("echo 1", "LIMIT 1", 0), ("exit 4", "", 1), ("exit", "", 0)]
    {
        let (mut job, mut reader) = lingering(&scratch, then, ending);
        assert!(reader.wait().unwrap().success(), "{then}");
        assert_eq!(job.wait().unwrap().code(), Some(status), "{then}");
    }
}
