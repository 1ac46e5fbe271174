//! What a table's guessed types rest on, for remarks, for errors, and for binding a statement again.

use serde::{Deserialize, Serialize};

use crate::format::text::blocks::Spot;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Guesses {
    /// A column's name, and what follows it in a remark to those who use the column.
    pub remarks: Vec<(String, String)>,
    #[serde(skip)]
    pub causes: Vec<Cause>,
    /// The columns that have another reading, which [`Lessons::other_readings`](super::Lessons) asks for: text for one
    /// with markers such as `n/a`, and no type for one with no values.
    #[serde(skip)]
    pub ambiguous: Vec<String>,
    /// Whether rows or files past the sample may well give a column its type, or add one.
    pub is_provisional: bool,
}

/// The value that made a column text.
#[derive(Debug, Clone)]
pub struct Cause {
    pub column: String,
    /// As a message shows it.
    pub value: String,
    /// Where it is, if the sample had it.
    pub spot: Option<Spot>,
    /// Whether other values of the column look typed.
    pub is_surprising: bool,
}
