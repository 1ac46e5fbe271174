//! What is done for a statement that does not fit its tables' guessed types: other readings of the columns that it
//! names are tried, and if none serves, the error says what the guess rests on.

use std::sync::Arc;

use crate::context::Context;
use crate::error::{Error, ErrorKind};
use crate::format::opening::{Cause, Guesses};
use crate::format::text::cells::excerpt;

/// Of this many named columns every subset is tried, at the cost of one binding each.
const MOST_COMBINED: usize = 4;
const MOST_CAUSES: usize = 3;
/// How far from an error's place a column's name may be, for a plain text column to be its likely cause.
const NEAR_BYTES: usize = 40;

/// The guesses of a statement's tables, each after its table's key.
pub type TableGuesses = Vec<(String, Arc<Guesses>)>;

/// Some columns, each after its table's key.
pub type Columns = Vec<(String, String)>;

#[derive(Debug)]
pub struct Search {
    /// The sets of columns whose other reading is still to be tried, the likeliest last.
    untried: Vec<Columns>,
    /// The error of the attempt that got furthest, and the guesses that it had.
    pub furthest: (Error, TableGuesses),
}

impl Search {
    pub fn new(error: &Error, sql: &str, tables: TableGuesses) -> Self {
        let of_table = |(key, guesses): &(String, Arc<Guesses>)| {
            guesses.ambiguous.iter().map(|column| (key.clone(), column.clone())).collect::<Columns>()
        };
        let all: Columns = tables.iter().flat_map(of_table).collect();
        let mut named: Columns =
            all.iter().filter(|(_, column)| distance(error, sql, column).is_some()).cloned().collect();
        named.sort_by_cached_key(|(_, column)| distance(error, sql, column));
        let subset = |bits: u32| named.iter().zip(0..MOST_COMBINED).filter(move |(_, at)| bits >> at & 1 == 1);
        let subsets = 1..1 << named.len().min(MOST_COMBINED);
        let mut untried: Vec<Columns> = subsets.map(|bits| subset(bits).map(|(it, _)| it.clone()).collect()).collect();
        untried.sort_by_key(Vec::len);
        // A view or a star may use those that are not named.
        untried.extend([named, all].into_iter().filter(|columns| !columns.is_empty()));
        untried.dedup();
        untried.reverse();
        Self { untried, furthest: (error.clone(), tables) }
    }

    /// Takes the last attempt's error, and gives the columns to read otherwise in the next.
    pub fn next(&mut self, error: &Error, tables: TableGuesses) -> Option<Columns> {
        let progress =
            |error: &Error| (error.kind() == ErrorKind::Data, error.position().map(|at| (at.line, at.column)));
        if progress(error) > progress(&self.furthest.0) {
            self.furthest = (error.clone(), tables);
        }
        self.untried.pop()
    }
}

/// Whether a column of another type might mend this: a clash of types, or a text of the SQL that is no number.
pub fn is_about_types(error: &Error, sql: &str) -> bool {
    let message = error.message();
    match error.kind() {
        ErrorKind::Invalid => {
            let types = ["VARCHAR", "BIGINT", "DOUBLE", "DECIMAL", "DATE", "TIME", "BOOLEAN", "NULL"];
            types.iter().any(|name| message.contains(name))
        }
        ErrorKind::Data => {
            let value = message.strip_prefix("cannot convert ").and_then(|rest| rest.rsplit_once("' to "));
            value.is_some_and(|(value, _)| sql.contains(&format!("{value}'")))
        }
        _ => false,
    }
}

/// Adds to an error about text the values that made its likely columns text. `refusals` are the errors that widened
/// columns in earlier attempts.
pub fn explain(error: Error, sql: &str, tables: &TableGuesses, refusals: &[String], context: &Context) -> Error {
    if error.kind() != ErrorKind::Invalid || !["VARCHAR", "JSON"].iter().any(|name| error.message().contains(name)) {
        return error;
    }
    let all = || tables.iter().map(|(_, guesses)| guesses);
    let causes = all().flat_map(|guesses| &guesses.causes);
    let mut causes: Vec<_> = causes.filter_map(|cause| Some((distance(&error, sql, &cause.column)?, cause))).collect();
    causes.sort_by_key(|&(distance, cause)| (!cause.is_surprising, distance));
    let surprising = causes.iter().filter(|(_, cause)| cause.is_surprising).count();
    causes.truncate(surprising.clamp(1, MOST_CAUSES));
    causes.retain(|&(distance, cause)| cause.is_surprising || distance <= NEAR_BYTES);
    let mut reasons: Vec<_> = causes.iter().map(|(_, cause)| reason(cause, refusals, context)).collect();
    for (column, remark) in all().flat_map(|guesses| &guesses.remarks) {
        if distance(&error, sql, column).is_some() && all().flat_map(|it| &it.causes).all(|it| it.column != *column) {
            reasons.push(format!("column \"{}\" {remark}", excerpt(column.as_bytes())));
        }
    }
    if surprising > 0 {
        reasons.push("TRY_CAST makes such values NULL".into());
    }
    let hint = error.hint().map(str::to_owned).into_iter().chain(reasons).collect::<Vec<_>>().join("; ");
    if hint.is_empty() { error } else { error.with_hint(hint) }
}

fn reason(Cause { column, value, spot, .. }: &Cause, refusals: &[String], context: &Context) -> String {
    let column = excerpt(column.as_bytes());
    let refused = format!(": column \"{column}\" holds {value}");
    let place = match spot {
        Some(spot) => spot.describe(context).ok(),
        None => refusals.iter().find_map(|message| Some(message.split_once(&refused)?.0.to_owned())),
    };
    format!(
        "column \"{column}\" is text because it holds {value}{}",
        place.map_or(String::new(), |it| format!(" in {it}"))
    )
}

/// How many bytes from the error's place the statement names a column, if it does.
fn distance(error: &Error, sql: &str, column: &str) -> Option<usize> {
    let (sql, column) = (sql.to_ascii_lowercase(), column.to_ascii_lowercase());
    let lines = |count: usize| sql.split_inclusive('\n').take(count).map(str::len).sum::<usize>();
    let place = error.position().map_or(0, |at| lines(at.line.saturating_sub(1)) + at.column.saturating_sub(1));
    let is_letter = |letter: char| letter.is_alphanumeric() || letter == '_';
    let is_word = |at: &usize| !sql[..*at].ends_with(is_letter) && !sql[at + column.len()..].starts_with(is_letter);
    sql.match_indices(&column).map(|(at, _)| at).filter(is_word).map(|at| at.abs_diff(place)).min()
}
