//! What the readers of a column chunk have in common.

use std::ops::Range;

use arrow::array::ArrayRef;

use super::selection::Selection;
use crate::error::Result;

/// One column of one row group. Each call is for rows after those of the call before.
pub trait ChunkReader: Send {
    /// About how much it holds once it reads from `start`: its dictionaries, and its pages or their pieces.
    fn needed_bytes(&mut self, start: usize) -> Result<usize>;

    /// How many rows from `start` can be read within about `bytes`, where the chunk's average may mislead.
    fn rows_within(&mut self, _start: usize, _bytes: usize) -> Result<usize> {
        Ok(usize::MAX)
    }

    /// Those of `rows` that `keep` selects.
    fn read(&mut self, rows: Range<usize>, keep: Option<&Selection>) -> Result<ArrayRef>;
}
