//! A table of text files, read from splits or from a stream.

mod scan;
mod stream;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::format::csv::{Csv, CsvParser};
use crate::format::json::{Json, JsonParser};
use crate::format::opening::{Opening, Schema};
use crate::format::text::blocks::{Parser, Request, Surveyed, TextFile};
use crate::format::text::lines::LineParser;
use crate::rejects::RejectTables;

/// Text files and how to read them.
#[derive(Debug, Serialize, Deserialize)]
pub struct TextTable {
    key: String,
    pub files: Vec<TextFile>,
    pub syntax: Syntax,
    /// The text of an average row.
    row_bytes: f64,
    /// Whether each file must be read from its start, as the start of a row cannot be guessed.
    in_order: bool,
    pub skips_bad_rows: bool,
    pub rejects: Option<RejectTables>,
    most_row_bytes: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Syntax {
    Csv(Csv),
    Json(Json),
    Lines,
}

impl TextTable {
    pub fn new(syntax: Syntax, surveyed: Surveyed, opening: &Opening) -> (Self, Schema) {
        let (Opening { options, lessons, .. }, Surveyed { files, extent, schema }) = (opening, surveyed);
        let table = Self {
            key: lessons.key.clone(),
            files,
            syntax,
            row_bytes: extent.row_bytes(),
            // Only a stream knows the lines of its rows.
            in_order: extent.in_order || options.rejects.is_some(),
            skips_bad_rows: options.ignore_errors,
            rejects: options.rejects.clone(),
            most_row_bytes: options.most_row_bytes,
        };
        (table, schema)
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

    /// JSON's keys come and go from row to row.
    pub fn may_lack(&self, file: usize, column: usize) -> bool {
        match &self.syntax {
            Syntax::Csv(csv) => !self.files[file].is_empty && csv.lacks(self.files[file].layout, column),
            Syntax::Json(_) => true,
            Syntax::Lines => false,
        }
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

#[cfg(test)]
mod tests;
