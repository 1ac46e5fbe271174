//! How large a statement may be. Past these, a refusal comes before the stack or the memory runs out.

use crate::error::{Error, Result};

/// Words, symbols and spaces. A string is one, whatever its length.
pub const TOKENS: usize = 2_000_000;
/// Of brackets, or of operators and calls. A chain of `AND`s or `OR`s is one level.
pub const EXPRESSION_LEVELS: usize = 1000;
/// Subqueries and views inside one another. A chain of `UNION`s is one level.
pub const QUERY_LEVELS: usize = 250;
pub const SUBSCRIPTS: usize = 100;
pub const JOINS: usize = 1000;
pub const GROUPING_SETS: usize = 4096;
pub const PIVOT_COLUMNS: usize = 10_000;
/// Columns and expression nodes that are made by spelling out views, aliases and the like.
pub const EXPANDED_NODES: usize = 2_000_000;

/// Refuses a `count` of `what` that is over its `limit`.
pub fn check(count: usize, limit: usize, what: &str) -> Result<()> {
    if count <= limit { Ok(()) } else { Err(exceeded(limit, what)) }
}

pub fn exceeded(limit: usize, what: &str) -> Error {
    Error::invalid(format!("the statement is past the limit of {limit} {what}"))
        .with_hint("cut it into several with CREATE TABLE … AS, or put long lists of values in a file")
}
