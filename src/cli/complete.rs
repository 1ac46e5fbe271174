//! What Tab offers: keywords, functions, tables, columns, settings, dot commands and paths.

use std::path::Path;

use rustyline::completion::Pair;

use super::screen::harmless;
use super::tokens::{KEYWORDS, Kind, Token, always_quote, quote_name, tokens};
use super::{commands, help};
use crate::data::{Column, types};
use crate::session::Session;
use crate::settings;

const TABLE_FUNCTIONS: [&str; 9] = [
    "glob",
    "parquet_metadata",
    "read_text",
    "read_csv",
    "read_json",
    "read_lines",
    "read_parquet",
    "range",
    "generate_series",
];

/// Where the text that is being completed starts, and what could replace it up to `cursor`.
pub fn complete(session: &Session, line: &str, cursor: usize) -> (usize, Vec<Pair>) {
    let before = &line[..cursor];
    if before.trim_start().starts_with('.') && !before.contains('\n') {
        return complete_command(session, before);
    }
    // Indenting, as a script that is pasted key by key does.
    if before.rsplit_once('\n').is_some_and(|(_, last)| last.trim().is_empty()) {
        return (cursor, vec![pair("    ".into())]);
    }
    let mut earlier = tokens(before);
    let is_open = |token: &Token, quote| token.text.starts_with(quote) && token.text.matches(quote).count() % 2 == 1;
    let (start, prefix) = match earlier.last().copied() {
        Some(token) if is_open(&token, '\'') => {
            let paths = paths(&token.text[1..].replace("''", "'")).into_iter().map(|path| {
                let close = if path.replacement.ends_with('/') || line[cursor..].starts_with('\'') { "" } else { "'" };
                Pair { replacement: path.replacement.replace('\'', "''") + close, ..path }
            });
            return (token.offset + 1, paths.collect());
        }
        Some(token) if is_open(&token, '"') => {
            let names = [columns(session, line), session.table_names()].concat();
            return (token.offset, starting_with(&token.text[1..], names, always_quote));
        }
        Some(token) if token.kind == Kind::Word => {
            earlier.pop();
            (token.offset, token.text)
        }
        Some(token) if token.kind != Kind::Other => return (cursor, Vec::new()),
        _ => (cursor, ""),
    };
    if let Some(fields) = struct_fields(session, line, &earlier) {
        return (start, starting_with(prefix, fields, quote_name));
    }
    let previous = earlier.iter().rfind(|token| token.kind != Kind::Comment && !token.text.trim().is_empty());
    (start, complete_word(session, line, prefix, &previous.map_or(";".into(), |token| token.text.to_uppercase())))
}

fn complete_word(session: &Session, line: &str, prefix: &str, previous: &str) -> Vec<Pair> {
    let call = |name: &str| format!("{name}(");
    let in_typed_case =
        |word: &str| if prefix.contains(char::is_lowercase) { word.to_lowercase() } else { word.into() };
    let keywords = || starting_with(prefix, KEYWORDS.split(' '), in_typed_case);
    let tables = || starting_with(prefix, session.table_names(), quote_name);
    let columns = || starting_with(prefix, columns(session, line), quote_name);
    // The first group that has a match is offered, so that the user's own names are not lost among ours.
    let groups = match previous {
        "SET" | "RESET" => vec![starting_with(prefix, settings::NAMES, str::to_owned)],
        "FROM" | "JOIN" => vec![tables(), starting_with(prefix, TABLE_FUNCTIONS, call), columns()],
        "DESCRIBE" | "SUMMARIZE" | "INTO" | "TABLE" | "VIEW" | "COPY" => vec![tables(), keywords()],
        ";" | "EXPLAIN" => vec![keywords()],
        "." => vec![columns()],
        _ if prefix.is_empty() => vec![columns()],
        _ if expects_value(previous) => {
            vec![columns(), [starting_with(prefix, help::function_names(), call), keywords()].concat(), tables()]
        }
        _ => vec![keywords(), columns(), starting_with(prefix, help::function_names(), call)],
    };
    groups.into_iter().find(|group| !group.is_empty()).unwrap_or_default()
}

/// Whether an expression is likelier than a keyword after this token.
fn expects_value(previous: &str) -> bool {
    let tokens =
        "SELECT DISTINCT WHERE BY HAVING QUALIFY ON AND OR NOT CASE WHEN THEN ELSE BETWEEN , ( [ = < > + - / % |";
    tokens.split(' ').any(|token| token == previous)
}

fn complete_command(session: &Session, before: &str) -> (usize, Vec<Pair>) {
    let typed = before.trim_start();
    let Some((command, argument)) = typed.split_once(' ') else {
        return (before.len() - typed.len(), starting_with(typed, commands::names(), str::to_owned));
    };
    let argument = argument.trim_start();
    let words = match command {
        ".read" | ".output" | ".once" => return (before.len() - argument.len(), paths(argument)),
        ".schema" => session.table_names(),
        ".help" => help::function_names().map(String::from).collect(),
        ".mode" => commands::mode_names(),
        ".timer" | ".stats" | ".header" => vec!["on".into(), "off".into()],
        _ => Vec::new(),
    };
    (before.len() - argument.len(), starting_with(argument, words, str::to_owned))
}

fn pair(text: String) -> Pair {
    Pair { display: text.clone(), replacement: text }
}

/// The names that start with `prefix` in any case, in order, each spelled as it must be typed.
fn starting_with(
    prefix: &str,
    names: impl IntoIterator<Item = impl AsRef<str>>,
    spell: impl Fn(&str) -> String,
) -> Vec<Pair> {
    let prefix = prefix.to_lowercase();
    let fits = |name: &str| name.to_lowercase().starts_with(&prefix) && harmless(name) == name;
    let mut found: Vec<_> = names.into_iter().filter(|n| fits(n.as_ref())).map(|name| spell(name.as_ref())).collect();
    found.sort();
    found.dedup();
    found.into_iter().map(pair).collect()
}

/// The fields of the struct whose path and a dot end the tokens.
fn struct_fields(session: &Session, line: &str, earlier: &[Token]) -> Option<Vec<String>> {
    let is_step = |pair: &&[Token]| matches!(pair[0].kind, Kind::Word | Kind::Name) && pair[1].text == ".";
    let mut path: Vec<_> =
        earlier.rchunks_exact(2).take_while(is_step).map(|pair| pair[0].text.trim_matches('"')).collect();
    path.reverse();
    let columns = if path.is_empty() { return None } else { typed_columns(session, line) };
    // The first name may be a table's.
    (0..2).find_map(|skipped| {
        let (name, steps) = path.get(skipped..)?.split_first()?;
        let whole = columns.iter().find(|column| column.name.eq_ignore_ascii_case(name))?.data_type.clone();
        let inner = steps.iter().try_fold(whole, |whole, step| {
            Some(
                types::fields(&whole).iter().find(|field| field.name().eq_ignore_ascii_case(step))?.data_type().clone(),
            )
        })?;
        types::is_struct(&inner).then(|| types::fields(&inner).iter().map(|field| field.name().clone()).collect())
    })
}

fn columns(session: &Session, line: &str) -> Vec<String> {
    typed_columns(session, line).into_iter().map(|column| column.name).collect()
}

/// The columns of the tables and files that the line names, or if it names none yet, of all tables.
fn typed_columns(session: &Session, line: &str) -> Vec<Column> {
    let tables = session.table_names();
    let is_source = |token: &Token| match token.kind {
        Kind::Word | Kind::Name => tables.iter().any(|name| name.eq_ignore_ascii_case(token.text.trim_matches('"'))),
        Kind::Text => token.text.strip_prefix('\'').and_then(|text| text.strip_suffix('\'')).is_some_and(is_on_disk),
        _ => false,
    };
    let mut sources: Vec<_> = tokens(line).into_iter().filter(is_source).map(|token| token.text.into()).collect();
    if sources.is_empty() {
        sources = tables.iter().map(|name| always_quote(name)).collect();
    }
    sources.iter().flat_map(|source| session.columns_of(source)).flatten().collect()
}

/// Whether the text names data that can be read at once and again, unlike a pipe.
fn is_on_disk(text: &str) -> bool {
    let path = Path::new(text);
    let is_local_glob = text.contains('*') && path.extension().is_some() && !text.contains("://");
    path.is_file() || is_local_glob || (path.is_dir() && text.contains(char::is_alphanumeric))
}

fn paths(typed: &str) -> Vec<Pair> {
    let (folder, prefix) = typed.split_at(typed.rfind('/').map_or(0, |slash| slash + 1));
    let listed = Path::new(".").join(commands::path(folder));
    let names = std::fs::read_dir(listed).into_iter().flatten().flatten().filter_map(|entry| {
        let name = entry.file_name().into_string().ok()?;
        let wanted = name.starts_with(prefix) && !(prefix.is_empty() && name.starts_with('.'));
        wanted.then(|| name + if entry.path().is_dir() { "/" } else { "" })
    });
    let names = starting_with("", names, str::to_owned);
    names.into_iter().map(|name| Pair { replacement: format!("{folder}{}", name.display), ..name }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The replacements for the cursor at `|`.
    fn offered(line: &str) -> Vec<String> {
        let mut session = Session::new();
        session.register_table("stores", "testdata/stores.csv");
        let (_, pairs) = complete(&session, &line.replace('|', ""), line.find('|').unwrap());
        pairs.into_iter().map(|pair| pair.replacement).collect()
    }

    #[test]
    fn keywords_follow_the_typed_case() {
        assert_eq!(offered("SEL|"), ["SELECT"]);
        assert_eq!(offered("select 1 wher|"), ["where"]);
    }

    #[test]
    fn columns_come_from_the_files_and_tables_of_the_statement() {
        assert_eq!(offered("SELECT cou| FROM 'testdata/sales.csv'"), ["coupon"]);
        assert_eq!(offered("SELECT s.cou| FROM stores s"), ["country"]);
        assert_eq!(offered("SELECT \"op|"), ["\"opened\""]);
    }

    #[test]
    fn tables_functions_settings_and_commands_are_offered() {
        assert_eq!(offered("FROM st|"), ["stores"]);
        assert_eq!(offered("SELECT medi|"), ["median("]);
        assert_eq!(offered("SET red|"), ["reducers"]);
        assert_eq!(offered(".sch|"), [".schema"]);
        assert_eq!(offered(".mode mark|"), ["markdown"]);
    }

    #[test]
    fn a_path_is_closed_once_it_is_a_file() {
        assert_eq!(offered("FROM 'testd|"), ["testdata/"]);
        assert_eq!(offered("FROM 'testdata/sal|"), ["testdata/sales.csv'"]);
        assert_eq!(offered("FROM 'testdata/sal|'"), ["testdata/sales.csv"]);
        assert!(offered("SELECT 1 -- sel|").is_empty());
    }
}
