//! One leaf column of one row group, cut into pages.

use arrow::array::{Array, ArrayRef};
use parquet::basic::Type;

use super::bloom::Hashes;
use super::codec::Codec;
use super::levels::{Levels, Shape};
use super::numbers::Numbers;
use super::pages::{Cut, PageWriter, Pages};
use super::schema::Leaf;
use super::text::Texts;
use super::values::{Booleans, Statistics, Values};
use crate::error::Result;
use crate::format::writer::ParquetOptions;

const PAGE_LEVELS: usize = 32 * 1024;

/// What the footer says of a finished chunk.
pub struct Chunk {
    pub pages: Pages,
    pub statistics: Statistics,
    /// Its levels, and those of them that have no value.
    pub count: usize,
    pub nulls: usize,
    /// The size of its Bloom filter, if it has one.
    pub filter_bytes: Option<usize>,
}

pub struct ChunkWriter {
    levels: Levels,
    values: Box<dyn Values>,
    out: PageWriter,
    /// The levels and the values of the pages that have ended.
    cut_levels: usize,
    cut_values: usize,
    open_values: usize,
    open_rows: usize,
    /// If the chunk gets a Bloom filter.
    hashes: Option<Hashes>,
}

impl ChunkWriter {
    pub fn new(leaf: &Leaf, options: &ParquetOptions) -> Self {
        let values: Box<dyn Values> = match leaf.physical {
            Type::BOOLEAN => Box::new(Booleans::new()),
            Type::INT32 | Type::FLOAT => Box::new(Numbers::<i32>::new(&leaf.data_type, options)),
            Type::INT64 | Type::DOUBLE => Box::new(Numbers::<i64>::new(&leaf.data_type, options)),
            Type::BYTE_ARRAY => Box::new(Texts::new(&leaf.data_type, options)),
            Type::INT96 | Type::FIXED_LEN_BYTE_ARRAY => Box::new(Numbers::<i128>::new(&leaf.data_type, options)),
        };
        let (levels, out) = (Levels::new(leaf.depth), PageWriter::new(options));
        let is_filtered = leaf.physical != Type::BOOLEAN && options.bloom_columns.contains(&leaf.path[0]);
        let hashes = is_filtered.then(|| Hashes::new(options.bloom_false_positive_ratio));
        Self { levels, values, out, cut_levels: 0, cut_values: 0, open_values: 0, open_rows: 0, hashes }
    }

    /// Takes whole rows.
    pub fn push(&mut self, rows: usize, shape: Shape, values: &ArrayRef, codec: &mut Codec) -> Result<()> {
        while !values.is_empty() && !self.values.push(values)? {
            self.end_page(codec)?;
            self.values.settle(&mut self.out, codec)?;
        }
        if let Some(hashes) = self.hashes.as_mut().filter(|_| !values.is_empty()) {
            self.values.hash(values, hashes);
        }
        self.levels.push(shape);
        self.open_rows += rows;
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
        let rows = std::mem::take(&mut self.open_rows);
        self.out.wait(Cut { levels: self.levels.take(), count, rows, values, bounds: None });
        self.values.end_page(&mut self.out, codec)
    }

    pub fn held_bytes(&self) -> usize {
        let hash_bytes = self.hashes.as_ref().map_or(0, Hashes::held_bytes);
        self.levels.held_bytes() + self.values.held_bytes() + self.out.held_bytes() + hash_bytes
    }

    /// Also returns the bytes of the pages, and of the Bloom filter.
    pub fn finish(&mut self, codec: &mut Codec) -> Result<(Chunk, Vec<u8>, Option<Vec<u8>>)> {
        self.end_page(codec)?;
        let statistics = self.values.finish(&mut self.out, codec)?;
        let (count, values) = (std::mem::take(&mut self.cut_levels), std::mem::take(&mut self.cut_values));
        let ((pages, bytes), filter) = (self.out.take(), self.hashes.as_mut().map(Hashes::take_filter).transpose()?);
        let filter_bytes = filter.as_ref().map(Vec::len);
        Ok((Chunk { pages, statistics, count, nulls: count - values, filter_bytes }, bytes, filter))
    }
}
