//! The command as scripts use it: flags, streams, exit statuses and signals.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::support::{BINARY, Scratch};

const TWO_ROWS: &str = "FROM (VALUES (1, 'a,b'), (20, NULL)) t(n, s)";

#[test]
fn commands_and_files_run_in_the_order_given() {
    let scratch = Scratch::new();
    scratch.write("two.sql", "SELECT 2; SELECT 3");
    let output = scratch.shell("echo 'SELECT 5' | mrsql --no-header -c 'SELECT 1' -f two.sql -c 'SELECT 4' --file -");
    assert_eq!(output.ok(), "1\n2\n3\n4\n5\n");
}

#[test]
fn with_no_flags_it_runs_standard_input() {
    assert_eq!(Scratch::new().shell("printf '.mode ndjson\\nSELECT 1 AS n' | mrsql").ok(), "{\"n\":1}\n");
}

#[test]
fn data_on_standard_input_is_a_table_and_never_the_script() {
    let scratch = Scratch::new();
    scratch.write("rows.csv", "n,s\n1,a\n");
    assert_eq!(scratch.shell("cat rows.csv | mrsql - -c 'SELECT s FROM stdin'").ok(), "s\na\n");
    scratch.shell("cat rows.csv | mrsql").fails(1, &["holds data", "FROM '/dev/stdin'"]);
    scratch.shell("cat rows.csv | mrsql -").fails(2, &["both", "-c"]);
    scratch.shell("cat rows.csv | mrsql --table t=-").fails(2, &["both", "-c"]);
    scratch.shell("echo \"FROM '/dev/stdin'\" | mrsql").fails(1, &["both", "-c"]);
}

#[test]
fn sql_that_would_break_the_memory_limit_is_refused() {
    let scratch = Scratch::new();
    scratch.write("long.sql", format!("SELECT 1 IN (0{})", ", 1".repeat(100_000)));
    scratch.mrsql(&["--memory", "128MiB", "-f", "long.sql"]).fails(1, &["SQL text", "128.0 MiB", "--memory"]);
}

#[test]
fn sql_may_start_with_a_comment() {
    assert_eq!(Scratch::new().sql("-- one\nSELECT 1 AS n").ok(), "n\n1\n");
}

#[test]
fn a_script_saved_on_windows_runs() {
    let scratch = Scratch::new();
    let script = "\u{feff}.header off\r\nSELECT 'é';\r\n";
    scratch.write("utf8.sql", script);
    scratch.write("utf16.sql", script.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    scratch.write("latin1.sql", b"SELECT '\xe9'");
    assert_eq!(scratch.mrsql(&["-f", "utf8.sql", "-f", "utf16.sql"]).ok(), "é\né\n");
    scratch.mrsql(&["-f", "latin1.sql"]).fails(1, &["latin1.sql", "UTF-8"]);
}

#[test]
fn only_rows_go_to_standard_output() {
    let run = Scratch::new().sql("SET threads = 1; CREATE TABLE t AS SELECT 1 AS n; COPY t TO 't.csv'; FROM t LIMIT 0");
    assert_eq!(run.stderr, "");
    assert_eq!(run.ok(), "n\n");
}

#[test]
fn the_format_flag_picks_the_format() {
    let print = |format| Scratch::new().mrsql(&["--format", format, "-c", TWO_ROWS]).ok();
    assert_eq!(print("csv"), "n,s\n1,\"a,b\"\n20,\n");
    assert_eq!(print("tsv"), "n\ts\n1\ta,b\n20\t\n");
    assert_eq!(print("ndjson"), "{\"n\":1,\"s\":\"a,b\"}\n{\"n\":20,\"s\":null}\n");
    let parsed: serde_json::Value = serde_json::from_str(&print("json")).unwrap();
    assert_eq!(parsed, serde_json::json!([{"n": 1, "s": "a,b"}, {"n": 20, "s": null}]));
    assert!(print("markdown").starts_with("| n | s |\n"));
    assert_eq!(print("line"), "n = 1\ns = a,b\n\nn = 20\ns = NULL\n\n2 rows\n");
    let table = "\
┌─────────┬─────────┐
│       n │ s       │
│ integer │ varchar │
├─────────┼─────────┤
│       1 │ a,b     │
│      20 │ NULL    │
└─────────┴─────────┘
2 rows
";
    assert_eq!(print("table"), table);
}

#[test]
fn a_table_in_a_pipe_leaves_nothing_out() {
    let sql = "SELECT range, repeat('x', range // 10) FROM range(3000)";
    let table = Scratch::new().mrsql(&["--format", "table", "-c", sql]).ok();
    assert_eq!(table.lines().count(), 3006);
    assert!(table.contains(&"x".repeat(299)) && table.ends_with("3,000 rows\n"));
}

#[test]
fn tables_are_named_by_flag_or_after_their_files() {
    let scratch = Scratch::new();
    scratch.write("a/it's 1.csv", "n\n1\n");
    scratch.write("b/it's 1.csv", "n\n2\n");
    let sql = "SELECT t.n, x.n, y.n FROM t, it_s_1 x, it_s_1_2 y ORDER BY 1";
    let run = scratch.mrsql(&["--no-header", "--table", "t=*/*.csv", "a/it's 1.csv", "b/it's 1.csv", "-c", sql]);
    assert_eq!(run.ok(), "1,1,2\n2,1,2\n");
}

#[test]
fn a_param_is_a_value_and_never_sql() {
    let args = ["--no-header", "--param", "n=41", "--param", "s=a=b'; DROP TABLE t; --", "-c", "SELECT $n + 1, $s"];
    assert_eq!(Scratch::new().mrsql(&args).ok(), "42,a=b'; DROP TABLE t; --\n");
}

#[test]
fn a_wrong_call_exits_with_2_and_runs_nothing() {
    let scratch = Scratch::new();
    for (args, word) in [
        (&["--frobnicate"][..], "--frobnicate"),
        (&["--format", "xml"], "markdown"),
        (&["--threads", "0"], "--threads"),
        (&["--memory", "lots"], "512MiB"),
        (&["--reducers", "0"], "--reducers"),
        (&["--table", "t"], "NAME=PATH"),
        (&["--table", "t=a.csv", "--table", "T=b.csv"], "twice"),
        (&["-f", "missing.sql"], "missing.sql"),
        (&["missing.csv"], "missing.csv"),
        (&["report.sql"], "-f"),
        (&["SELECT * FROM t"], "-c"),
    ] {
        let run = scratch.mrsql(&[&["-c", "SELECT 1"], args].concat());
        run.fails(2, &[word]);
        assert_eq!(run.stdout, "");
    }
}

#[test]
fn a_script_stops_at_its_first_error_and_points_at_it() {
    let scratch = Scratch::new();
    scratch.write("bad.sql", "SELECT 1 AS n;\nSELECT n,\n       nope FROM range(3) t(n);\nSELECT 2;");
    let run = scratch.mrsql(&["-f", "bad.sql", "-c", "SELECT 3"]);
    run.fails(1, &["at line 3, column 8 of 'bad.sql':\n         nope FROM range(3) t(n);\n         ^"]);
    assert_eq!(run.stdout, "n\n1\n");
    scratch.sql("SELECT 1;\n\nSET threads = 0").fails(1, &["threads", "line 3"]);
}

#[test]
fn an_error_cannot_move_the_cursor() {
    let run = Scratch::new().sql("SELECT CAST(chr(27) || '[2J' AS INTEGER)");
    run.fails(1, &["[2J"]);
    assert!(!run.stderr.contains('\x1b'));
}

#[test]
fn a_closed_pipe_ends_quietly_and_a_failed_write_does_not() {
    let scratch = Scratch::new();
    for format in ["csv", "table"] {
        let line = format!("set -o pipefail; mrsql --format {format} -c 'FROM range(1000000000000)' | head -n 1");
        let run = scratch.shell(&line);
        assert_eq!((run.status, run.stderr.as_str()), (Some(0), ""));
        scratch.shell(&format!("mrsql --format {format} -c 'SELECT 1' > /dev/full")).fails(1, &["No space"]);
    }
}

#[test]
fn a_file_size_limit_is_a_failed_write() {
    let scratch = Scratch::new();
    scratch.shell("ulimit -f 8; mrsql -c \"COPY (FROM range(100000)) TO 'big.csv'\"").fails(1, &["big.csv"]);
    assert!(scratch.list("").is_empty());
}

#[test]
fn a_signal_ends_a_blocked_job_and_leaves_the_old_output() {
    for (signal, status) in [("INT", 130), ("TERM", 143)] {
        let scratch = Scratch::new();
        scratch.write("out/rows.csv", "old\n");
        let sql = "SELECT 'started'; COPY (FROM read_lines('/dev/stdin')) TO 'out/rows.csv'";
        let mut command = scratch.program(BINARY);
        let mut child = command.args(["-c", sql]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        // Once this much is taken, the job is writing. The pipe stays open, so it cannot end by itself.
        let mut input = child.stdin.take().unwrap();
        input.write_all(format!("{}\n", "x".repeat(1023)).repeat(24 << 10).as_bytes()).unwrap();
        scratch.shell(&format!("kill -{signal} {}", child.id())).ok();
        assert_eq!(child.wait().unwrap().code(), Some(status));
        assert_eq!((scratch.list("out"), scratch.read("out/rows.csv")), (vec!["rows.csv".into()], "old\n".into()));
    }
}

#[test]
fn the_profile_has_an_entry_for_each_query_that_ran() {
    let scratch = Scratch::new();
    let sql = "SET combiner = false; SELECT range % 7 FROM range(900) GROUP BY 1; SELECT 1; SELECT nope";
    let run = scratch.mrsql(&["--reducers", "3", "--stats", "--profile", "profile.json", "-c", sql]);
    run.fails(1, &["stage 1: hash partitioner, 3 reducers", "reduce_input_records", "900"]);
    let profile: serde_json::Value = serde_json::from_str(&scratch.read("profile.json")).unwrap();
    let [grouped, constant] = &profile["queries"].as_array().unwrap()[..] else { panic!("{profile}") };
    let stage = &grouped["stages"][0];
    assert_eq!(stage["partition_rows"].as_array().unwrap().iter().map(|n| n.as_u64().unwrap()).sum::<u64>(), 900);
    assert_eq!(stage["counters"]["reduce_output_records"], 7);
    assert_eq!(constant["stages"][0]["partitioner"], "none");
    scratch.mrsql(&["--profile", "no/such.json", "-c", "SELECT 1"]).fails(1, &["no/such.json"]);
}

#[test]
fn a_late_wider_value_starts_the_query_again_unless_rows_have_left() {
    let scratch = Scratch::new();
    scratch.write("late.csv", format!("n\n{}0.5\n", "1\n".repeat(1_500_000)));
    assert_eq!(scratch.sql("SELECT sum(n) AS total FROM 'late.csv'").ok(), "total\n1500000.5\n");
    let run = scratch.mrsql(&["--threads", "1", "--memory", "1MiB", "-c", "FROM 'late.csv'"]);
    match run.status {
        Some(0) => assert!(run.stdout.starts_with("n\n1.0\n") && run.stdout.ends_with("\n0.5\n")),
        _ => run.fails(1, &["late.csv", "1500002", "types"]),
    }
    assert_eq!(run.stdout.matches('n').count(), 1);
}

#[test]
fn notices_go_to_standard_error() {
    let scratch = Scratch::new();
    scratch.write("titled.csv", "Stock on hand,,\nitem,count,shelf\nbolt,4,a\nnut,9,b\n");
    let run = scratch.sql("SELECT sum(count) AS n FROM 'titled.csv'");
    assert!(run.stderr.starts_with("note: ") && run.stderr.contains("titled.csv"), "{run:?}");
    assert_eq!(run.ok(), "n\n13\n");
}

#[test]
fn dot_commands_redirect_results() {
    let scratch = Scratch::new();
    scratch.write("inner.sql", ".once one.jsonl\nSET threads = 1;\nSELECT 1 AS n;");
    let script =
        ".read inner.sql\nSELECT 2 AS n;\n.output 'my rows.tsv'\nSELECT 3 AS n, 4 AS m;\n.output\n.quit\nSELECT 5";
    assert_eq!(scratch.sql(script).ok(), "n\n2\n");
    assert_eq!(scratch.read("one.jsonl"), "{\"n\":1}\n");
    assert_eq!(scratch.read("my rows.tsv"), "n\tm\n3\t4\n");
}

#[test]
fn dot_commands_describe_the_session() {
    let scratch = Scratch::with_samples();
    let print = |line| scratch.mrsql(&["--memory", "200MiB", "testdata/stores.csv", "-c", line]).ok();
    assert_eq!(print(".tables"), "stores\n");
    assert_eq!(print(".schema"), "stores\n  city     VARCHAR\n  country  VARCHAR\n  opened   DATE\n");
    assert!(print(".settings").contains("memory_limit    200MiB\n"));
    assert!(print(".help").contains(".maxrows"));
    assert!(print(".help median").starts_with("median("));
    assert!(print(".help functions").contains("string_split"));
}

#[test]
fn a_wrong_dot_command_says_what_would_be_right() {
    let scratch = Scratch::new();
    scratch.write("loop.sql", ".read loop.sql");
    scratch.sql(".tabels").fails(1, &["did you mean .tables?"]);
    scratch.sql(".mode xml").fails(1, &["usage: .mode", "markdown"]);
    scratch.sql(".timer ON\n.timer maybe").fails(1, &["usage: .timer on|off", "line 2"]);
    scratch.sql(".open rows.csv").fails(1, &["FROM 'data.csv'"]);
    scratch.sql(".maxrows 0").fails(1, &["from 1 to"]);
    scratch.sql(".help medain").fails(1, &["try", "median"]);
    scratch.sql(".once rows.parquet").fails(1, &["COPY"]);
    scratch.sql(".read loop.sql").fails(1, &["does not read itself"]);
}

#[test]
fn help_man_page_and_completions_come_from_the_flags() {
    let scratch = Scratch::new();
    let help = scratch.mrsql(&["--help"]).ok();
    assert!(help.contains("Examples:") && help.lines().all(|line| line.len() <= 80), "{help}");
    assert_eq!(scratch.mrsql(&["--version"]).ok(), format!("mrsql {}\n", env!("CARGO_PKG_VERSION")));
    assert!(scratch.mrsql(&["--man"]).ok().contains(r"\-\-temp\-dir"));
    let line = "source <(mrsql --completions bash); COMP_WORDS=(mrsql --red); COMP_CWORD=1; _mrsql mrsql --red mrsql";
    assert_eq!(scratch.shell(&format!("{line}; echo $COMPREPLY")).ok(), "--reducers\n");
}
