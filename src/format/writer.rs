//! What a file format gives the sinks: blocks encoded on any thread, and appended on one.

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
}

/// A way to write rows of one schema.
pub trait FileFormat: Send + Sync {
    fn encoder(&self) -> Box<dyn BlockEncoder + '_>;

    /// Starts a file, and writes its header. A folder calls this for each part.
    fn begin(&self, out: &mut dyn Write) -> std::io::Result<Box<dyn FileWriter>>;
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
    pub bytes: Vec<u8>,
    pub rows: usize,
    /// What else the format's own [`FileWriter`] needs, and the memory that this holds.
    pub layout: Option<Box<dyn Any + Send>>,
    pub layout_bytes: usize,
}

impl Block {
    pub fn held_bytes(&self) -> usize {
        self.bytes.capacity() + self.layout_bytes
    }
}

/// One open file.
pub trait FileWriter: Send {
    fn append(&mut self, block: Block, out: &mut dyn Write) -> std::io::Result<()>;

    /// Writes the footer.
    fn finish(self: Box<Self>, out: &mut dyn Write) -> std::io::Result<()>;
}
