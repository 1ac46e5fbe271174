//! The command among other tools: `--check`, `--input`, and the raw and Arrow formats.

use crate::support::Scratch;

#[test]
fn check_finds_the_last_mistake_and_changes_nothing() {
    let scratch = Scratch::new();
    let script = "COPY (SELECT 1 AS id) TO 'out/';
        CREATE TABLE t AS SELECT 1 AS id;
        CREATE TABLE again AS FROM 'out/*.parquet';
        INSERT INTO again SELECT 2;
        SET VARIABLE most = (SELECT max(id) FROM t);
        SELECT getvariable('most');
        ASSERT false;\n.output rows.csv\nSELECT id FROM t;";
    let run = scratch.mrsql(&["--check", "-c", script]);
    for note in ["line 3 is not checked: it reads 'out/*.parquet'", "line 4 is not", "line 5 is not", "line 6 is not"] {
        assert!(run.stderr.contains(note), "{}", run.stderr);
    }
    assert_eq!(run.stderr.lines().count(), 4, "{}", run.stderr);
    assert_eq!(run.ok(), "");
    scratch.mrsql(&["--check", "-c", script, "-c", "SELECT idd FROM t"]).fails(1, &["did you mean id"]);
    scratch.mrsql(&["--check", "-c", "FROM 'missing.csv'"]).fails(1, &["missing.csv"]);
    assert_eq!(scratch.list(""), [""; 0]);
}

#[test]
fn check_follows_a_variable_to_its_file() {
    let scratch = Scratch::new();
    scratch.write("a.csv", "id\n1\n");
    let script = "SET VARIABLE path = 'a' || '.csv'; SELECT idd FROM read_csv(getvariable('path'))";
    scratch.mrsql(&["--check", "-c", script]).fails(1, &["did you mean id"]);
}

#[test]
fn input_replaces_the_guess() {
    let scratch = Scratch::new();
    let read =
        |text: &str, flags: &str| scratch.shell(&format!("printf '{text}' | mrsql {flags} - -c 'FROM stdin'")).ok();
    assert_eq!(read(r#"a,"b\nc\n"#, "--input lines --format raw"), "a,\"b\nc\n");
    assert_eq!(read(r"a\nb\na\n", "--no-input-header --no-header"), "a\nb\na\n");
    assert_eq!(read(r"1;2\n3;4\n", "--input csv"), "1;2\n3;4\n");
    assert_eq!(read(r"a,b\tc\n1,2\t3\n", "--input tsv"), "\"a,b\",c\n\"1,2\",3\n");
    assert_eq!(read(r#""a\t\\N\n"#, "--input text --format ndjson"), "{\"column0\":\"\\\"a\",\"column1\":null}\n");
    assert_eq!(read(r#"{"a": 1}"#, "--no-input-header"), "a\n1\n");
}

#[test]
fn a_header_that_is_a_toss_up_gets_a_note() {
    let run = Scratch::new().shell(r"printf 'a\nb\na\n' | mrsql --no-header - -c 'FROM stdin'");
    assert!(run.stderr.contains("header"), "{run:?}");
}

#[test]
fn arrow_carries_types_and_any_number_of_rows_through_a_pipe() {
    let scratch = Scratch::new();
    for (rows, sum) in [(0, ""), (300_000, "44999850000")] {
        let query = format!("SELECT range AS n, '007' AS code, {{'p': [1.50]}} AS s FROM range({rows})");
        let line = format!(
            "mrsql --format arrow -c \"{query}\" | mrsql --format raw - -c 'SELECT sum(n), typeof(max(code)), typeof(max(s)) FROM stdin'"
        );
        assert_eq!(scratch.shell(&line).ok(), format!("{sum}\tVARCHAR\tSTRUCT(p DECIMAL(3,2)[])\n"));
    }
}

#[test]
fn a_seed_repeats_random_numbers() {
    let scratch = Scratch::new();
    let numbers =
        |seed: f64| scratch.mrsql(&["-c", &format!("SELECT setseed({seed}); SELECT random() FROM range(3)")]).ok();
    assert_eq!(numbers(0.5), numbers(0.5));
    assert_ne!(numbers(0.5).lines().last(), numbers(0.25).lines().last());
}
