//! The dot commands, which work in the REPL and in scripts.

use std::path::PathBuf;

use clap::ValueEnum;
use unicode_width::UnicodeWidthStr;

use super::help;
use super::output::{Format, Target, print};
use super::screen::{harmless, harmless_lines, padding};
use super::script::Text;
use super::shell::Shell;
use super::tokens::{always_quote, quote_name};
use crate::data::types;
use crate::error::{Error, Result};
use crate::settings;

/// Above this, a table that keeps its head and tail would hold too much.
const MOST_MAX_ROWS: usize = 10_000;
const MOST_NESTED_SCRIPTS: usize = 16;

/// Each command's name, argument and purpose.
const COMMANDS: [(&str, &str, &str); 13] = [
    (".help", "[FUNCTION]", "This list, or one function; .help functions lists those"),
    (".tables", "", "The names of the tables and views"),
    (".schema", "[TABLE]", "The columns of a table or file, or of all tables"),
    (".mode", "[FORMAT]", "table, line, csv, tsv, json, ndjson, markdown, raw or auto"),
    (".header", "on|off", "Print the column names"),
    (".maxrows", "[N|all]", "The most rows that a terminal shows of a result"),
    (".timer", "on|off", "Print each statement's time"),
    (".stats", "on|off", "Print each query's counters"),
    (".read", "FILE", "Run a script"),
    (".output", "[FILE]", "Send results to a file, or back to the screen"),
    (".once", "FILE", "Send the next result to a file"),
    (".settings", "", "The settings, which SET changes"),
    (".quit", "", "Leave, as Ctrl-D does"),
];

const FIRST_STEPS: &str = "
SQL ends with a semicolon. Tab completes, Ctrl-R searches, Ctrl-C cancels.
  FROM 'data.csv' LIMIT 10;
  DESCRIBE 'data.csv';
  EXPLAIN SELECT k, count(*) FROM 'data.csv' GROUP BY k;
  EXPLAIN COMPARE FROM 'data.csv' ORDER BY k;
";

pub fn names() -> impl Iterator<Item = &'static str> {
    COMMANDS.iter().map(|(name, ..)| *name)
}

pub fn mode_names() -> Vec<String> {
    Format::value_variants().iter().map(|&format| mode_name(format)).chain(["auto".into()]).collect()
}

fn mode_name(format: Format) -> String {
    format!("{format:?}").to_lowercase()
}

/// The command that a word from another program's REPL stands for.
pub fn from_other_repl(line: &str) -> Option<&'static str> {
    match line.trim().trim_end_matches(';').to_lowercase().as_str() {
        "help" | "?" | "\\?" => Some(".help"),
        "quit" | "exit" | "\\q" => Some(".quit"),
        "\\d" | "\\dt" => Some(".tables"),
        _ => None,
    }
}

pub fn run(shell: &mut Shell, line: &str) -> Result<()> {
    let line = line.trim_end().trim_end_matches(';');
    let (name, quoted) = line.split_once(char::is_whitespace).map_or((line, ""), |(name, rest)| (name, rest.trim()));
    let argument = ['\'', '"'].into_iter().find_map(|quote| quoted.strip_prefix(quote)?.strip_suffix(quote));
    let output = &mut shell.output;
    match (name, argument.unwrap_or(quoted)) {
        (".help" | ".tables" | ".schema" | ".settings" | ".output", _) if shell.checks_only => {}
        (".once", file) if shell.checks_only && !file.is_empty() => {}
        (".help", "") => print(overview())?,
        (".help", "functions") => print(help::list_functions())?,
        (".help", function) => {
            match COMMANDS.iter().find(|(name, ..)| name[1..] == *function.trim_start_matches('.')) {
                Some(command) => print(help_line(command))?,
                None => print(help::describe_function(function)?)?,
            }
        }
        (".tables", "") => print(harmless_lines(&shell.session.table_names().join("\n")))?,
        (".schema", "") => shell.session.table_names().iter().try_for_each(|name| print_schema(shell, name))?,
        (".schema", table) => print_schema(shell, table)?,
        (".mode", "") => print(mode_name(output.format()) + "\n")?,
        (".mode", "auto") => output.format = None,
        (".mode", "box" | "duckbox") => output.format = Some(Format::Table),
        (".mode", format) => output.format = Some(Format::from_str(format, true).map_err(|_| misuse(name))?),
        (".header" | ".headers", word) => output.header = switch(".header", word)?,
        (".maxrows", "") => print(output.max_rows.map_or("all".into(), |rows| rows.to_string()) + "\n")?,
        (".maxrows", "all") => output.max_rows = None,
        (".maxrows", rows) => {
            let rows = rows.parse().ok().filter(|rows| (1..=MOST_MAX_ROWS).contains(rows));
            let refusal = || Error::invalid(format!(".maxrows takes a number from 1 to {MOST_MAX_ROWS}, or all"));
            output.max_rows = Some(rows.ok_or_else(refusal)?);
        }
        (".timer", word) => shell.timer = switch(name, word)?,
        (".stats", word) => shell.stats = switch(name, word)?,
        (".read" | ".once", "") => return Err(misuse(name)),
        (".read", file) => read(shell, file)?,
        (".output", "" | "stdout") => output.redirect = None,
        (".output", file) => output.redirect = Some(Target::create(&path(file))?),
        (".once", file) => output.once = Some(Target::create(&path(file))?),
        (".settings", "") => {
            for name in settings::NAMES {
                print(format!("{name:16}{}\n", harmless(&shell.session.settings().get(name)?)))?;
            }
        }
        (".quit" | ".exit" | ".q", "") => shell.has_quit = true,
        _ => return Err(misuse(name)),
    }
    Ok(())
}

fn switch(name: &str, word: &str) -> Result<bool> {
    let is_on = word.eq_ignore_ascii_case("on");
    if is_on || word.eq_ignore_ascii_case("off") { Ok(is_on) } else { Err(misuse(name)) }
}

fn help_line((name, argument, purpose): &(&str, &str, &str)) -> String {
    format!("{:18}{purpose}\n", format!("{name} {argument}"))
}

fn overview() -> String {
    COMMANDS.iter().map(help_line).collect::<String>() + FIRST_STEPS
}

fn misuse(name: &str) -> Error {
    match COMMANDS.iter().find(|command| command.0 == name) {
        Some((_, argument, purpose)) => Error::invalid(format!("usage: {name} {argument}")).with_hint(*purpose),
        None => {
            let close = names().find(|known| known.starts_with(name) || strsim::damerau_levenshtein(known, name) <= 1);
            let hint = match close {
                _ if [".open", ".import"].contains(&name) => "a file needs no loading: FROM 'data.csv' reads it".into(),
                Some(known) => format!("did you mean {known}?"),
                None => ".help lists the commands".into(),
            };
            Error::invalid(format!("there is no command '{name}'")).with_hint(hint)
        }
    }
}

/// The path, with a leading `~/` for the home folder.
pub fn path(typed: &str) -> PathBuf {
    typed.strip_prefix("~/").zip(std::env::home_dir()).map_or(typed.into(), |(rest, home)| home.join(rest))
}

fn read(shell: &mut Shell, file: &str) -> Result<()> {
    if shell.depth == MOST_NESTED_SCRIPTS {
        let message = format!("scripts are nested more than {MOST_NESTED_SCRIPTS} deep");
        return Err(Error::invalid(message).with_hint(format!("check that '{file}' does not read itself")));
    }
    let text = Text::read(&path(file))?;
    shell.depth += 1;
    let outcome = shell.run(&text);
    shell.depth -= 1;
    outcome
}

fn print_schema(shell: &Shell, table: &str) -> Result<()> {
    let is_named = shell.session.table_names().iter().any(|name| name.eq_ignore_ascii_case(table));
    let is_path = !is_named && table.contains(['.', '/']);
    let source = if is_path { format!("'{}'", table.replace('\'', "''")) } else { always_quote(table) };
    let columns = shell.session.columns_of(&source)?;
    let names: Vec<_> = columns.iter().map(|column| harmless(&quote_name(&column.name)).into_owned()).collect();
    let width = names.iter().map(|name| name.width()).max().unwrap_or(0);
    let lines = names.iter().zip(&columns).map(|(name, column)| {
        format!("  {name}{}  {}\n", padding(name, width), harmless(&types::name(&column.data_type)))
    });
    print(format!("{}\n{}", harmless(table), lines.collect::<String>()))
}
