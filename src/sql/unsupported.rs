//! Names the parts of DuckDB's grammar that mrsql does not have, where the parser would only be puzzled.
//!
//! It looks only at the place of a syntax error, so it cannot refuse a statement that would run.

use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use super::dialect::Grammar;
use super::token_tree::Tree;
use crate::error::{Error, ErrorKind};

const OPTIONS: &str = "put the options in parentheses, as in (FORMAT csv, HEADER)";
const OLD_OPTIONS: &str = "csv header delimiter delimiters binary null quote escape force encoding";
const PATTERNS: &str = "like ilike glob similar not";
const BY_COLUMNS: &str = "write COLUMNS(lambda name: …)";

/// Choices for tokens in a row, as [`Tree::is`] takes them, the form's name, and a hint. `'` is any string, and `_` any token.
const FORMS: &[(&[&str], &str, &str)] = &[
    (&["using", "key", "("], "USING KEY", "keep the last row of each key with QUALIFY"),
    (&["join", "by", "(", "type"], "JOIN BY", ""),
    (&["nearest", "by"], "a NEAREST join", "join every pair, and keep the nearest with QUALIFY"),
    (&["nearest", "_", "by"], "a NEAREST join", "join every pair, and keep the nearest with QUALIFY"),
    (&["approx exact", "nearest"], "a NEAREST join", "join every pair, and keep the nearest with QUALIFY"),
    (&["at", "(", "version timestamp"], "a table's version", ""),
    (&["between", "symmetric"], "BETWEEN SYMMETRIC", "give least(…) and greatest(…) as the bounds"),
    (&[".", "*", PATTERNS], "a pattern after table.*", BY_COLUMNS),
    (&["exclude", "(", "_", "_", PATTERNS], "a pattern after EXCLUDE", BY_COLUMNS),
    (&["tablesample"], "TABLESAMPLE after this kind of table", "put the table in a subquery"),
    (&["b", "'"], "the type BIT", ""),
    (&["national", "character char"], "the type NATIONAL CHARACTER", "write VARCHAR"),
    (&["delete", "from"], "DELETE", ""),
    (&["returning"], "RETURNING", ""),
    (&["show", "tables", "from"], "SHOW TABLES FROM", "a session has one schema, so write SHOW TABLES"),
    (&["explain", "(", "format analyze verbose costs"], "EXPLAIN with options", "write EXPLAIN or EXPLAIN ANALYZE"),
    (&["analyze", "_", "("], "ANALYZE with a list of columns", ""),
    (&["into", "_", "as"], "an alias of the table in INSERT", ""),
    (&["overriding", "system user"], "OVERRIDING", ""),
    (&["on", "commit"], "ON COMMIT", ""),
    (&["to from", "'", OLD_OPTIONS], "COPY with options outside parentheses", OPTIONS),
    (&["'", "with", OLD_OPTIONS], "COPY with options outside parentheses", OPTIONS),
    (&["time", "zone", "interval"], "an INTERVAL as a time zone", "give a name, such as 'Europe/Berlin'"),
];

fn fits(token: &TokenWithSpan, choices: &str) -> bool {
    match choices {
        "_" => true,
        "'" => matches!(token.token, Token::SingleQuotedString(_)),
        _ => Tree { token: token.clone(), group: None }.is(choices),
    }
}

/// A refusal by name, if the error is a syntax error in or just after one of the [`FORMS`] in `text`.
pub fn by_name(error: Error, text: &str) -> Error {
    let Some(position) = error.position().filter(|_| error.kind() == ErrorKind::Syntax) else { return error };
    let place = Location::new(position.line as u64, position.column as u64);
    let mut tokens = Tokenizer::new(&Grammar, text).tokenize_with_location().unwrap_or_default();
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    let Some(at) = tokens.iter().position(|token| token.span.start == place) else { return error };
    let is_at = |start: usize, form: &[&str]| {
        tokens
            .get(start..start + form.len())
            .is_some_and(|tokens| tokens.iter().zip(form).all(|(token, choices)| fits(token, choices)))
    };
    match FORMS.iter().find(|(form, ..)| (at.saturating_sub(form.len())..=at).any(|start| is_at(start, form))) {
        Some((_, name, "")) => Error::unsupported(name).at(position),
        Some((_, name, hint)) => Error::unsupported(name).with_hint(*hint).at(position),
        None => error,
    }
}
