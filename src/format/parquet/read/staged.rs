//! A column that is decoded alone and kept on disk, where memory cannot hold the pages of all columns at once.

use std::ops::Range;

use arrow::array::ArrayRef;

use super::chunk::ChunkReader;
use super::selection::Selection;
use crate::context::Context;
use crate::data::{Batch, concat};
use crate::error::Result;
use crate::spill::spool::{Spool, SpoolFile};

/// It holds one piece of the column.
pub struct StagedReader {
    pieces: Spool,
    /// The row at which each piece starts, and then the one at which the last ends.
    starts: Vec<usize>,
    held: Option<(usize, ArrayRef)>,
}

impl StagedReader {
    /// Copies `rows` from `reader`, in pieces of up to `piece_rows`.
    pub fn new(
        reader: &mut dyn ChunkReader,
        mut rows: Range<usize>,
        piece_rows: usize,
        file: &SpoolFile,
        context: &Context,
    ) -> Result<Self> {
        let (mut pieces, mut starts) = (Spool::new(context, 0).spilling_to(file, context), vec![rows.start]);
        while !rows.is_empty() {
            context.check_cancelled()?;
            let count = reader.rows_within(rows.start, context.budget.batch_bytes())?.min(piece_rows).min(rows.len());
            pieces.push(Batch::new(vec![reader.read(rows.start..rows.start + count, None)?], count))?;
            rows.start += count;
            starts.push(rows.start);
        }
        Ok(Self { pieces, starts, held: None })
    }

    fn piece_of(&self, row: usize) -> usize {
        self.starts.partition_point(|&start| start <= row) - 1
    }
}

impl ChunkReader for StagedReader {
    fn needed_bytes(&mut self, _start: usize) -> Result<usize> {
        Ok(0)
    }

    fn rows_within(&mut self, start: usize, _bytes: usize) -> Result<usize> {
        Ok(self.starts[self.piece_of(start) + 1] - start)
    }

    fn read(&mut self, mut rows: Range<usize>, keep: Option<&Selection>) -> Result<ArrayRef> {
        let mut parts = Vec::new();
        while !rows.is_empty() {
            let piece = self.piece_of(rows.start);
            let values = match self.held.take().filter(|(held, _)| *held == piece) {
                Some((_, values)) => values,
                None => self.pieces.get(piece)?.columns.remove(0),
            };
            let count = rows.end.min(self.starts[piece + 1]) - rows.start;
            parts.push(values.slice(rows.start - self.starts[piece], count));
            (self.held, rows.start) = (Some((piece, values)), rows.start + count);
        }
        let column = concat(&parts)?;
        Ok(if let Some(keep) = keep { keep.filter(&column)? } else { column })
    }
}
