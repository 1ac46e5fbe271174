//! The REPL's help on functions.

use super::screen::{Screen, wrap};
use crate::error::{Error, Result};
use crate::expr::Function;
use crate::{aggregate, expr};

fn functions() -> impl Iterator<Item = &'static Function> {
    expr::functions().chain(aggregate::functions()).chain(aggregate::window_functions())
}

/// Operators are left out.
fn names(function: &Function) -> impl Iterator<Item = &'static str> {
    let names = std::iter::once(function.name).chain(function.aliases.iter().copied());
    names.filter(|name| name.starts_with(char::is_alphabetic))
}

pub fn function_names() -> impl Iterator<Item = &'static str> {
    functions().flat_map(names)
}

pub fn list_functions() -> String {
    let group = |title: &str, functions: Vec<&Function>| {
        let mut names: Vec<_> = functions.into_iter().filter_map(|function| names(function).next()).collect();
        names.sort_unstable();
        format!("{title}\n{}", indented(&names.join(", ")))
    };
    group("Aggregate functions", aggregate::functions().collect())
        + &group("Window functions", aggregate::window_functions().collect())
        + &group("Scalar functions", expr::functions().collect())
}

pub fn describe_function(name: &str) -> Result<String> {
    let name = name.trim_end_matches(['(', ')']).to_lowercase();
    let found = functions().filter(|function| function.name == name || function.aliases.contains(&name.as_str()));
    let text: String = found.map(describe).collect();
    if !text.is_empty() {
        return Ok(text);
    }
    let close = |known: &&str| known.contains(&name) || strsim::damerau_levenshtein(known, &name) <= name.len() / 3;
    let hint = match function_names().filter(close).take(8).collect::<Vec<_>>() {
        close if close.is_empty() => ".help functions lists them all".into(),
        close => format!("try {}", close.join(", ")),
    };
    Err(Error::invalid(format!("there is no function '{name}'")).with_hint(hint))
}

fn describe(function: &'static Function) -> String {
    let mut text = format!("{}\n{}", function.signature, indented(function.description));
    if !function.aliases.is_empty() {
        text += &indented(&format!("Also called {}.", function.aliases.join(", ")));
    }
    text += &format!("  Example: {} → {}\n", function.example, function.result);
    if !expr::functions().any(|scalar| std::ptr::eq(scalar, function)) {
        text += &format!("  over {}\n", aggregate::EXAMPLE_ROWS);
    }
    text
}

/// Indented lines that fit the screen.
fn indented(text: &str) -> String {
    wrap(text, Screen::stdout().width.unwrap_or(80).saturating_sub(3))
        .iter()
        .map(|line| format!("  {line}\n"))
        .collect()
}
