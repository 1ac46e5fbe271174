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

Names ignore case, and mean what they mean in DuckDB; the [differences](#differences-from-duckdb) are at the end. A NULL
argument gives NULL unless an entry says otherwise. In a signature, `x?` may be left out, `x...`
repeats, `|` separates the types that an argument may have, and a result such as `-> x` has the
type of that argument. Positions in text and lists count from 1. A JSON parameter takes text as a
document, and any other value as `to_json` gives it.

In the REPL, `.help NAME` shows an entry. This page is generated from the function tables by
`UPDATE=1 cargo test reference`.
";

const HIVE: &str = "\
These give Spark SQL's values. As in Hive, text that is no date, URL or JSON gives NULL, and a date may be text.
A Hive name that is not here fails with a hint of what to write.
";

const DIFFERENCES: &str = r"
## Differences from DuckDB

[SQL](sql.md#differences-from-duckdb) has those of types and operators. The functions of the types `BIT`, `ENUM`,
`UNION`, `VARIANT` and `GEOMETRY`, of sequences, and of DuckDB's own internals are missing.

| Function | mrsql |
|---|---|
| `substring`, `left`, `right` and their `_grapheme` kin | Take any BIGINT. A line break of two characters is one grapheme |
| `hamming`, `jaccard`, `list_cosine_…` | Take empty values. `jaccard` compares bytes |
| `printf` | Takes a number for `%s` |
| `regexp_replace` | Checks the replacement only where the pattern matches |
| `regexp_extract_all` | Refuses a group that the pattern lacks, even if nothing matches |
| `regexp_split_to_array('', '')` | Gives `['']` |
| `bar` | Draws from `min` toward `max`, also when `min` is the greater |
| `fmod` | Is `x - y * floor(x / y)`, which rounds if the quotient is huge |
| `md5_number` | Gives text, since no type holds 128 bits |
| `get_type` | Gives text |
| `create_sort_key` | Gives other bytes, in the same order |
| `current_user()`, `current_schemas` | Describe mrsql's session. The first needs its parentheses |
| `hive_partition_component` | Gives NULL for a NULL name |
| `equi_width_bins` | Gives DOUBLEs if either end is one, and no bin that is wholly past a negative `max`. It rounds dates and timestamps in its own way |
| `make_timestamptz` | Refuses a field that is out of range, and counts years before 1 as `make_timestamp` does |
| `make_timestamp` and its kin | Refuse the least BIGINT |
| `time_bucket` of a DATE | Gives a DATE, whatever its origin is |
| `list_distinct`, `list_intersect` | Keep the items' order. A NULL list gives NULL |
| `list_string_agg([])` | Gives `''` |
| `list_resize` | Refuses a fill of another type, even if none is needed |
| `array_distance` and the other vector functions | Take lists, and compute in DOUBLE |
| `row()` | Is printed as `{}` |
| `json_exists`, `json_array_length`, `json_keys` | Refuse a path with a `*` |
| `json_each` | Has no columns `id` and `parent`. `json_tree` has them |
| A list of JSON, as text | Has its items in quotes where a list of text would |
| `approx_top_k`, `reservoir_quantile` | Are exact |
| `histogram` with bins, `reservoir_quantile` | Take NaN as the greatest number |
| `median` and `mad` of a `DECIMAL(38, 0)` | Give a DOUBLE, as for `HUGEINT`, which is the same type here. After a cast to `DECIMAL(38, 0)`, a median keeps every digit |
| `avg` of timestamps | Takes an infinite one as the first or last that there is |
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
        if title.starts_with("From Hive") {
            writeln!(page, "{HIVE}")?;
        }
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
    Ok(page + DIFFERENCES)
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
