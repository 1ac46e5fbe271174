//! Text of any format, read a block at a time: from splits of files, or from streams.
//!
//! The format's [`Parser`] finds the rows in a block. This module knows only line ends.

mod block;
mod file;
mod request;
mod scan;
mod stream;
mod survey;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::csv::{Csv, CsvParser};
use super::files::{Content, Opening};
use super::json::{Json, JsonParser};
use super::lines::LineParser;
use crate::data::Emit;
use crate::error::{Error, Result};
pub use block::{Block, count_lines, next_line, whole_lines};
pub use file::{TextFile, is_parquet};
pub use request::{BadRows, Misfits, Request};
pub use survey::{Extent, Look, Surveyor};

/// Text files and how to read them.
#[derive(Debug, Serialize, Deserialize)]
pub struct TextTable {
    key: String,
    pub files: Vec<TextFile>,
    syntax: Syntax,
    /// The text of an average row.
    row_bytes: f64,
    /// Whether each file must be read from its start, as the start of a row cannot be guessed.
    in_order: bool,
    pub(super) skips_bad_rows: bool,
    most_row_bytes: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Syntax {
    Csv(Csv),
    Json(Json),
    Lines,
}

/// One worker's parser. `layout` is the format's own number for the way that a file is written.
pub trait Parser {
    /// Emits the block's whole rows, and returns their bytes. It may change those bytes, but not their lines.
    fn parse(&mut self, block: Block, layout: usize, emit: &mut Emit) -> Result<usize, Fault>;

    /// The bytes that [`Parser::parse`] would take.
    fn whole_rows(&mut self, block: &Block, _layout: usize) -> usize {
        whole_lines(block.text())
    }

    /// Where a row seems to start, in bytes from the middle of a file.
    fn guess_row_start(&self, window: &[u8], _layout: usize) -> Option<usize> {
        next_line(window, 0).map(|(_, next)| next)
    }

    /// What is wrong if the file ends inside a row.
    fn unfinished(&self) -> Error {
        Error::data("the file ends inside a row")
    }
}

/// An error, and if it is about the text, its place in the block.
#[derive(Debug)]
pub struct Fault {
    pub offset: Option<usize>,
    pub error: Error,
}

impl Fault {
    pub fn at(offset: usize, error: Error) -> Self {
        Self { offset: Some(offset), error }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self { offset: None, error }
    }
}

impl TextTable {
    pub fn new(files: Vec<TextFile>, syntax: Syntax, extent: &Extent, in_order: bool, opening: &Opening) -> Self {
        let Opening { options, lessons, .. } = opening;
        Self {
            key: lessons.key.clone(),
            files,
            syntax,
            row_bytes: extent.row_bytes(),
            in_order: in_order || extent.has_long_rows || lessons.in_order || !options.parallel,
            skips_bad_rows: options.ignore_errors,
            most_row_bytes: options.most_row_bytes,
        }
    }

    /// The format, the stored bytes, and the splits.
    pub fn describe(&self) -> (&'static str, Option<u64>, String) {
        let format = match self.syntax {
            Syntax::Csv(_) => "CSV",
            Syntax::Json(_) => "JSON",
            Syntax::Lines => "lines",
        };
        let splits = match self.files.iter().all(|file| self.can_split(file)) {
            true => "split into byte ranges",
            false => "read in order, parsed in parallel",
        };
        (format, self.files.iter().map(|file| file.input.size()).sum(), splits.into())
    }

    fn can_split(&self, file: &TextFile) -> bool {
        !self.in_order && file.plain().is_some()
    }

    fn parser<'a>(&'a self, request: &'a Request) -> Result<Box<dyn Parser + 'a>> {
        Ok(match &self.syntax {
            Syntax::Csv(csv) => Box::new(CsvParser::new(csv, request)?),
            Syntax::Json(json) => Box::new(JsonParser::new(json, request)?),
            Syntax::Lines => Box::new(LineParser::new(request)),
        })
    }
}

impl From<TextTable> for Content {
    fn from(table: TextTable) -> Self {
        Self::Text(Arc::new(table))
    }
}

#[cfg(test)]
mod tests;
