//! What a file format gives the sinks: blocks encoded on any thread, and appended on one.

use std::any::Any;
use std::io::Write;

use crate::data::Batch;
use crate::error::Result;

/// A way to write rows of one schema.
pub trait FileFormat: Send + Sync {
    fn encoder(&self) -> Box<dyn BlockEncoder + '_>;

    /// Starts a file, and writes its header.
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
    /// What the format's own [`FileWriter`] needs for the footer.
    pub layout: Option<Box<dyn Any + Send>>,
}

/// One open file.
pub trait FileWriter: Send {
    fn append(&mut self, block: Block, out: &mut dyn Write) -> std::io::Result<()>;

    /// Writes the footer.
    fn finish(self: Box<Self>, out: &mut dyn Write) -> std::io::Result<()>;
}
