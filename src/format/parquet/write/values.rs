//! What each physical type gives a column chunk: its values, encoded as pages.

use arrow::array::{ArrayRef, AsArray, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use parquet::basic::Encoding;

use super::bloom::Hashes;
use super::bounds::Bound;
use super::codec::Codec;
use super::pages::PageWriter;
use crate::error::Result;

#[derive(Default)]
pub struct Statistics {
    /// No value is below the first or above the second.
    pub bounds: Option<[Bound; 2]>,
    pub distinct: Option<usize>,
}

/// The values of a chunk, NULLs left out.
pub trait Values {
    /// Takes all of `values`, or none if they do not suit the pages so far. They then suit the
    /// pages that follow [`Values::settle`].
    fn push(&mut self, values: &ArrayRef) -> Result<bool>;

    /// Adds the plain form of `values`, which it has just taken.
    fn hash(&self, _values: &ArrayRef, _hashes: &mut Hashes) {}

    fn page_is_full(&self) -> bool {
        false
    }

    /// Writes the pages that have ended, if it can do so before the chunk ends.
    fn end_page(&mut self, _out: &mut PageWriter, _codec: &mut Codec) -> Result<()> {
        Ok(())
    }

    /// Writes the pages that wait, which hold all the values so far.
    fn settle(&mut self, _out: &mut PageWriter, _codec: &mut Codec) -> Result<()> {
        Ok(())
    }

    /// Writes the pages that wait, and starts afresh.
    fn finish(&mut self, out: &mut PageWriter, codec: &mut Codec) -> Result<Statistics>;

    fn held_bytes(&self) -> usize;
}

pub struct Booleans(BooleanBufferBuilder);

impl Booleans {
    pub fn new() -> Self {
        Self(BooleanBufferBuilder::new(0))
    }

    fn bounds(truths: &BooleanBuffer) -> Option<[Bound; 2]> {
        let trues = truths.count_set_bits();
        (!truths.is_empty()).then(|| [trues == truths.len(), trues > 0].map(|truth| Bound::exact(vec![truth.into()])))
    }
}

impl Values for Booleans {
    fn push(&mut self, values: &ArrayRef) -> Result<bool> {
        self.0.append_buffer(values.as_boolean().values());
        Ok(true)
    }

    fn finish(&mut self, out: &mut PageWriter, codec: &mut Codec) -> Result<Statistics> {
        let truths = self.0.finish();
        out.bound_waiting(|rows| Self::bounds(&truths.slice(rows.start, rows.len())));
        out.write_waiting(Encoding::PLAIN, codec, |rows, page| {
            page.extend_from_slice(&truths.slice(rows.start, rows.len()).sliced()[..rows.len().div_ceil(8)]);
            &[]
        })?;
        Ok(Statistics { bounds: Self::bounds(&truths), distinct: None })
    }

    fn held_bytes(&self) -> usize {
        self.0.len() / 8
    }
}

/// Empties a buffer for its next use. It keeps no more room than its last use suggests, so that
/// columns that were large at different times do not add up.
pub fn recycle<T>(buffer: &mut Vec<T>) {
    let room = 2 * buffer.len();
    buffer.clear();
    buffer.shrink_to(room.max(64));
}
