//! Text of any format, a block at a time.
//!
//! The format's [`Parser`] finds the rows in a block. This module knows only line ends.

mod block;
mod file;
mod request;
mod survey;

use crate::data::Emit;
use crate::error::{Error, Result};
use crate::rejects::Reject;
pub use block::{Block, Buffer, count_lines, next_line, whole_lines};
pub use file::{TextFile, is_parquet};
pub use request::{BadRows, Misfits, Request};
pub use survey::{Extent, Look, Spot, Surveyed, Surveyor};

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

    /// The rows that the last [`Parser::parse`] skipped, if the request keeps them.
    fn take_rejects(&mut self) -> Vec<Reject> {
        Vec::new()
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
