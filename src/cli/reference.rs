//! Holds `docs/functions.md`, and every example in it, to the function tables.
//!
//! `UPDATE=1 cargo test reference` rewrites the page.

use std::fmt::Write;

use crate::aggregate::{self, EXAMPLE_ROWS};
use crate::expr::format::Formatter;
use crate::expr::{self, Function};
use crate::{Result, Session};

const INTRODUCTION: &str = "\
# Functions

Names ignore case, and mean what they mean in DuckDB; [SQL](sql.md) lists the differences. A NULL
argument gives NULL unless an entry says otherwise. In a signature, `x?` may be left out, `x...`
repeats, `|` separates the types that an argument may have, and a result such as `-> x` has the
type of that argument. Positions in text and lists count from 1. A JSON parameter takes text as a
document, and any other value as `to_json` gives it.

In the REPL, `.help NAME` shows an entry. This page is generated from the function tables by
`UPDATE=1 cargo test reference`.
";

/// The section whose names other functions have too.
const OVERLOADS: &str = "Hive: other arguments for the names above";

/// Each heading, its functions, and the rows that their examples read.
fn sections() -> Vec<(&'static str, Vec<&'static Function>, Option<&'static str>)> {
    let mut sections: Vec<_> = expr::sections().map(|(title, functions)| (title, functions, None)).collect();
    sections.push((OVERLOADS, expr::overloads(), None));
    sections.push(("Aggregates", aggregate::functions().collect(), Some(EXAMPLE_ROWS)));
    sections.push(("Window functions", aggregate::window_functions().collect(), Some(EXAMPLE_ROWS)));
    sections
}

fn page() -> Result<String, std::fmt::Error> {
    let code = |text: &str| format!("`{text}`");
    let mut page = format!("{INTRODUCTION}\n");
    for (title, ..) in sections() {
        writeln!(page, "- [{title}](#{})", title.to_lowercase().replace([',', ':'], "").replace(' ', "-"))?;
    }
    for (title, functions, rows) in sections() {
        writeln!(page, "\n## {title}\n")?;
        if let Some(rows) = rows {
            writeln!(page, "The examples read `FROM {rows}`.\n")?;
        }
        writeln!(page, "| Function | Meaning | Example | Result |\n|---|---|---|---|")?;
        for Function { aliases, signature, description, example, result, .. } in functions {
            let signatures: Vec<_> = signature.split("; ").map(code).collect();
            let aliases: Vec<_> = aliases.iter().map(|alias| code(alias)).collect();
            let also = if aliases.is_empty() { String::new() } else { format!(" Also {}.", aliases.join(", ")) };
            let cells = [signatures.join("<br>"), format!("{description}{also}"), code(example), code(result)];
            writeln!(page, "| {} |", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))?;
        }
    }
    Ok(page)
}

/// The values of a query's one column, joined by commas.
fn answer(session: &mut Session, sql: &str) -> Result<String> {
    let mut values = Vec::new();
    for batch in session.query(sql)? {
        let batch = batch?;
        let formatter = Formatter::new(batch.column(0));
        values.extend((0..batch.num_rows()).map(|row| {
            let mut value = Vec::new();
            if formatter.is_null(row) {
                value.extend(b"NULL")
            } else {
                formatter.write(row, &mut value)
            }
            String::from_utf8(value).unwrap()
        }));
    }
    Ok(values.join(", "))
}

#[test]
fn every_example_gives_its_result() {
    let (mut session, mut wrong) = (Session::new(), Vec::new());
    for (_, functions, rows) in sections() {
        for Function { example, result, .. } in functions {
            let sql = format!("SELECT {example}{}", rows.map(|rows| format!(" FROM {rows}")).unwrap_or_default());
            let found = answer(&mut session, &sql).unwrap_or_else(|error| error.to_string());
            wrong.extend((found != *result).then(|| format!("{example} gives {found}, not {result}")));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn no_name_is_taken_twice() {
    let functions =
        sections().into_iter().filter(|section| section.0 != OVERLOADS).flat_map(|(_, functions, _)| functions);
    let mut names: Vec<_> = functions.flat_map(|function| function.aliases.iter().chain([&function.name])).collect();
    names.sort_unstable();
    assert_eq!(names.windows(2).find(|pair| pair[0] == pair[1]), None);
}

#[test]
fn the_page_is_current() {
    let (path, page) = (concat!(env!("CARGO_MANIFEST_DIR"), "/docs/functions.md"), page().unwrap());
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == page, "run UPDATE=1 cargo test reference");
}
