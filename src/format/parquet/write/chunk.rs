//! One leaf column of one row group, cut into pages.

use arrow::array::{Array, ArrayRef, AsArray, BooleanBufferBuilder};
use parquet::basic::{Encoding, Type};

use super::codec::Codec;
use super::levels::{Levels, Shape};
use super::numbers::Numbers;
use super::pages::{Cut, PageWriter, Pages};
use super::schema::Leaf;
use super::text::Texts;
use crate::error::Result;

const PAGE_LEVELS: usize = 32 * 1024;

/// A finished chunk.
pub struct Chunk {
    pub pages: Pages,
    pub statistics: Statistics,
    /// Its levels, and those of them that have no value.
    pub count: usize,
    pub nulls: usize,
}

#[derive(Default)]
pub struct Statistics {
    /// No value is below the first or above the second.
    pub bounds: Option<[Bound; 2]>,
    pub distinct: Option<usize>,
}

pub struct Bound {
    pub bytes: Vec<u8>,
    pub is_exact: bool,
}

impl Bound {
    pub fn exact(bytes: Vec<u8>) -> Self {
        Self { bytes, is_exact: true }
    }
}

/// The values of a chunk, NULLs left out.
pub trait Values {
    /// Takes all of `values`, or none if they do not suit the pages so far. They then suit the
    /// pages that follow [`Values::settle`].
    fn push(&mut self, values: &ArrayRef) -> Result<bool>;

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

pub struct ChunkWriter {
    levels: Levels,
    values: Box<dyn Values>,
    out: PageWriter,
    /// The levels and the values of the pages that have ended.
    cut_levels: usize,
    cut_values: usize,
    open_values: usize,
}

impl ChunkWriter {
    pub fn new(leaf: &Leaf) -> Self {
        let values: Box<dyn Values> = match leaf.physical {
            Type::BOOLEAN => Box::new(Booleans(BooleanBufferBuilder::new(0))),
            Type::INT32 | Type::FLOAT => Box::new(Numbers::<i32>::new(&leaf.data_type)),
            Type::INT64 | Type::DOUBLE => Box::new(Numbers::<i64>::new(&leaf.data_type)),
            Type::BYTE_ARRAY => Box::new(Texts::new(&leaf.data_type)),
            Type::INT96 | Type::FIXED_LEN_BYTE_ARRAY => Box::new(Numbers::<i128>::new(&leaf.data_type)),
        };
        let (levels, out) = (Levels::new(leaf.depth), PageWriter::default());
        Self { levels, values, out, cut_levels: 0, cut_values: 0, open_values: 0 }
    }

    /// Takes whole rows.
    pub fn push(&mut self, shape: Shape, values: &ArrayRef, codec: &mut Codec) -> Result<()> {
        while !values.is_empty() && !self.values.push(values)? {
            self.end_page(codec)?;
            self.values.settle(&mut self.out, codec)?;
        }
        self.levels.push(shape);
        self.open_values += values.len();
        if self.levels.count() >= PAGE_LEVELS || self.values.page_is_full() { self.end_page(codec) } else { Ok(()) }
    }

    fn end_page(&mut self, codec: &mut Codec) -> Result<()> {
        let count = self.levels.count();
        if count == 0 {
            return Ok(());
        }
        let values = self.cut_values..self.cut_values + std::mem::take(&mut self.open_values);
        (self.cut_levels, self.cut_values) = (self.cut_levels + count, values.end);
        self.out.wait(Cut { levels: self.levels.take(), count, values });
        self.values.end_page(&mut self.out, codec)
    }

    pub fn held_bytes(&self) -> usize {
        self.levels.held_bytes() + self.values.held_bytes() + self.out.held_bytes()
    }

    pub fn finish(&mut self, codec: &mut Codec) -> Result<Chunk> {
        self.end_page(codec)?;
        let statistics = self.values.finish(&mut self.out, codec)?;
        let (count, values) = (std::mem::take(&mut self.cut_levels), std::mem::take(&mut self.cut_values));
        Ok(Chunk { pages: self.out.take(), statistics, count, nulls: count - values })
    }
}

struct Booleans(BooleanBufferBuilder);

impl Values for Booleans {
    fn push(&mut self, values: &ArrayRef) -> Result<bool> {
        self.0.append_buffer(values.as_boolean().values());
        Ok(true)
    }

    fn finish(&mut self, out: &mut PageWriter, codec: &mut Codec) -> Result<Statistics> {
        let truths = self.0.finish();
        out.write_waiting(Encoding::PLAIN, codec, |rows, page| {
            page.extend_from_slice(&truths.slice(rows.start, rows.len()).sliced()[..rows.len().div_ceil(8)]);
            &[]
        })?;
        let trues = truths.count_set_bits();
        let bounds = [trues == truths.len(), trues > 0].map(|truth| Bound::exact(vec![truth.into()]));
        Ok(Statistics { bounds: Some(bounds).filter(|_| !truths.is_empty()), distinct: None })
    }

    fn held_bytes(&self) -> usize {
        self.0.len() / 8
    }
}
