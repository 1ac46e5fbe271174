//! What a file format gives the sinks: blocks that are encoded on any thread, and placed in a file in order.

use std::any::Any;
use std::io::Write;

use serde::{Deserialize, Serialize};

use crate::data::Batch;
use crate::error::Result;

/// A codec. Text takes only gzip and zstd.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    None,
    Snappy,
    Gzip,
    Zstd,
    Lz4,
    Brotli,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ParquetOptions {
    pub compression: Compression,
    /// One that the codec takes.
    pub level: Option<i32>,
    pub row_group_rows: Option<usize>,
    /// Whether to keep to the encodings that every reader knows.
    pub is_version_1: bool,
    pub has_page_index: bool,
    /// The columns that get Bloom filters, by name, and how often a filter may pass a value that is not there.
    pub bloom_columns: Vec<String>,
    pub bloom_false_positive_ratio: f64,
}

impl Default for ParquetOptions {
    fn default() -> Self {
        Self {
            compression: Compression::Snappy,
            level: None,
            row_group_rows: None,
            is_version_1: false,
            has_page_index: true,
            bloom_columns: Vec::new(),
            bloom_false_positive_ratio: 0.01,
        }
    }
}

/// A way to write rows of one schema.
pub trait FileFormat: Send + Sync {
    fn encoder(&self) -> Box<dyn BlockEncoder + '_>;

    /// Starts a file, and writes its header. A folder calls this for each part.
    fn begin(&self, out: &mut dyn Write) -> std::io::Result<Box<dyn FileWriter>>;

    /// Makes blocks end near this size, if they would be larger.
    fn limit_blocks(&mut self, bytes: usize);

    /// Takes back the buffers of a block that has been written.
    fn recycle(&self, _buffers: Vec<Vec<u8>>) {}
}

/// Turns rows into blocks: row groups, or stretches of text.
pub trait BlockEncoder {
    /// Takes a batch of any size, and passes each block that it fills to `emit`. It holds no more
    /// than the budget's `encoder_bytes`.
    fn push(&mut self, batch: Batch, emit: &mut dyn FnMut(Block) -> Result<()>) -> Result<()>;

    /// Ends the open block, if it has rows.
    fn flush(&mut self, emit: &mut dyn FnMut(Block) -> Result<()>) -> Result<()>;
}

/// Encoded and compressed rows, which can stand at any place in a file.
pub struct Block {
    /// Its bytes, one buffer after another.
    pub buffers: Vec<Vec<u8>>,
    pub rows: usize,
    /// What else the format's own [`FileWriter`] needs.
    pub metadata: Option<Box<dyn Any + Send>>,
}

impl Block {
    pub fn bytes(&self) -> u64 {
        self.buffers.iter().map(|buffer| buffer.len() as u64).sum()
    }

    pub fn held_bytes(&self) -> usize {
        self.buffers.iter().map(Vec::capacity).sum()
    }
}

/// One open file.
pub trait FileWriter: Send {
    /// Notes that the block comes next, and writes what must stand before it. The caller writes its buffers.
    fn place(&mut self, block: &Block, out: &mut dyn Write) -> std::io::Result<()>;

    /// About what [`FileWriter::finish`] would write now.
    fn footer_bytes(&self) -> u64 {
        0
    }

    /// Writes the footer.
    fn finish(self: Box<Self>, out: &mut dyn Write) -> std::io::Result<()>;
}
