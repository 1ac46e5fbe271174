//! Reads CSV and its relatives.

mod detect;
mod dialect;
mod index;
mod open;
mod parser;
mod survey;
mod tokenize;

use serde::{Deserialize, Serialize};

use crate::format::text::cells::{Reading, Spelling};
use dialect::Dialect;
pub use open::open;
pub use parser::CsvParser;

/// How a table's files are read.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Csv {
    columns: Vec<(String, Reading)>,
    /// Files that begin alike share one.
    layouts: Vec<Layout>,
    spelling: Spelling,
}

impl Csv {
    pub fn lacks(&self, layout: usize, column: usize) -> bool {
        self.layouts[layout].fields.get(column).copied().flatten().is_none()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Layout {
    dialect: Dialect,
    /// The fields in a row; at least one.
    width: usize,
    /// Whether the last of them is no column: it is what a delimiter at the row's end leaves, or is missing.
    has_spare_field: bool,
    /// Whether a row with fewer is filled up with NULLs.
    pads: bool,
    /// Whether it is only a guess that a backslash escapes nothing.
    may_escape: bool,
    /// The field that holds each of the table's columns. It may end early if the rest are missing.
    fields: Vec<Option<usize>>,
}

#[cfg(test)]
mod tests;
