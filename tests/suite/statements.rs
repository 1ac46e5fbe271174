//! What a `.slt` file cannot hold: columns' names, the places of errors, and generated SQL.

use mrsql::Session;

use crate::support::cells;

fn value(sql: &str) -> String {
    cells(&mut Session::new(), sql).unwrap().remove(0).remove(0).unwrap()
}

fn error(sql: &str) -> String {
    Session::new().execute(sql).unwrap_err().to_string()
}

fn listed(count: usize, separator: &str, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(separator)
}

fn nested(levels: usize, before: &str, inside: &str, after: &str) -> String {
    format!("{}{inside}{}", before.repeat(levels), after.repeat(levels))
}

#[test]
fn a_column_with_no_alias_is_named_as_in_duckdb() {
    let mut session = Session::new();
    let sql = "SELECT UP, count(*), SUM(t.up) / 2, max(\"B c\"), up IN (1, 2) FROM (SELECT 1 AS Up, 2 AS \"B c\") t GROUP BY 1";
    let schema = session.query(sql).unwrap().schema();
    let names: Vec<_> = schema.fields().iter().map(|field| field.name()).collect();
    assert_eq!(names, ["Up", "count_star()", "(sum(t.up) / 2)", "max(\"B c\")", "(up IN (1, 2))"]);
}

#[test]
fn an_error_points_at_what_was_written_even_if_its_clause_has_moved() {
    for (sql, place) in [
        ("FROM range(3) SELECT\n  1 + rang", "line 2, column 7"),
        ("SELECT range, count(*) FROM range(3)", "line 1, column 8"),
        ("FROM range(3) QUALIFY true SORT BY nope", "line 1, column 36"),
        ("SELECT 'é', FROM range(3) WHERE", "line 1, column 32"),
        ("CREATE TABLE t(a INT); CREATE VIEW v AS FROM t; DROP TABLE t;\nSELECT 1 FROM v", "line 2, column 15"),
    ] {
        assert!(error(sql).contains(place), "{}", error(sql));
    }
}

#[test]
fn long_flat_lists_run() {
    let count = |condition: String| value(&format!("SELECT count(*) FROM range(100) t(id) WHERE {condition}"));
    assert_eq!(count(listed(5000, " OR ", |n| format!("id = {}", 2 * n))), "50");
    assert_eq!(count(format!("id IN ({})", listed(100_000, ",", |n| (2 * n).to_string()))), "50");
    assert_eq!(
        value(&format!("SELECT count(*) FROM ({})", listed(1500, " UNION ALL ", |n| format!("SELECT {n}")))),
        "1500"
    );
}

#[test]
fn nesting_within_the_limits_runs() {
    assert_eq!(value(&format!("SELECT {}", nested(990, "(", "7", ")"))), "7");
    assert_eq!(value(&nested(240, "FROM (", "SELECT 7", ")")), "7");
}

#[test]
fn a_statement_past_a_limit_is_refused() {
    for sql in [
        format!("SELECT {}", nested(100_000, "(", "7", ")")),
        format!("SELECT {}", nested(20_000, "NOT ", "true", "")),
        format!("SELECT {}", nested(20_000, "", "1", "+1")),
        format!("SELECT {}", nested(1000, "", "NULL::INT", "[]")),
        nested(300, "FROM (", "SELECT 7", ")"),
        format!("SELECT range AS a0, {} FROM range(1)", listed(60, ", ", |n| format!("a{n} + a{n} AS a{}", n + 1))),
        "CREATE VIEW v AS SELECT 1; CREATE OR REPLACE VIEW v AS FROM v; FROM v".into(),
    ] {
        assert!(error(&sql).contains("past the limit of"), "{sql:.60}");
    }
}
