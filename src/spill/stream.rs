//! Frames one after another in a spill file, written and read in large blocks.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use arrow::buffer::Buffer;

use super::frame;
use crate::context::Context;
use crate::error::Result;
use crate::memory::{self, KIB};
use crate::storage::spill::SpillFile;

/// Large enough to hide the cost of a call, and small enough to stay in a core's cache.
const WRITE_BYTES: usize = 512 * KIB;
/// After a frame that compressed badly, this many are written as they are.
const FRAMES_BETWEEN_TRIALS: usize = 32;

/// Appends to a file of its own. It holds [`WRITE_BYTES`] and one frame.
pub struct FrameWriter {
    context: Context,
    file: Option<Arc<SpillFile>>,
    pending: Vec<u8>,
    pending_rows: usize,
    plain_frames_left: usize,
}

impl FrameWriter {
    pub fn new(context: &Context) -> Self {
        Self { context: context.clone(), file: None, pending: Vec::new(), pending_rows: 0, plain_frames_left: 0 }
    }

    pub fn file(&mut self) -> Result<Arc<SpillFile>> {
        if let Some(file) = &self.file {
            return Ok(file.clone());
        }
        Ok(self.file.insert(Arc::new(SpillFile::create(&self.context)?)).clone())
    }

    /// Where the next frame starts.
    pub fn position(&self) -> u64 {
        self.file.as_ref().map_or(0, |file| file.end()) + self.pending.len() as u64
    }

    /// Writes one frame of these segments.
    pub fn write(&mut self, segments: &[&[u8]]) -> Result<()> {
        let (start, compress) = (self.pending.len(), self.plain_frames_left == 0 && should_compress(&self.context));
        frame::append(&mut self.pending, segments, compress);
        let paid = 5 * (self.pending.len() - start) <= 4 * segments.iter().map(|segment| segment.len()).sum::<usize>();
        self.plain_frames_left =
            if compress && !paid { FRAMES_BETWEEN_TRIALS } else { self.plain_frames_left.saturating_sub(1) };
        self.added(start)
    }

    /// Writes a frame that was read from another file.
    pub fn copy(&mut self, frame: &[u8]) -> Result<()> {
        let start = self.pending.len();
        self.pending.extend_from_slice(frame);
        self.added(start)
    }

    fn added(&mut self, start: usize) -> Result<()> {
        self.pending_rows += frame::rows(&self.pending[start..]).unwrap_or(0);
        if self.pending.len() >= WRITE_BYTES.min(self.context.budget.batch_bytes()) { self.flush() } else { Ok(()) }
    }

    /// Makes the frames so far readable.
    pub fn flush(&mut self) -> Result<()> {
        self.context.check_cancelled()?;
        self.file()?.append(&self.pending, std::mem::take(&mut self.pending_rows), &self.context)?;
        self.pending.clear();
        self.pending.shrink_to(2 * WRITE_BYTES);
        Ok(())
    }
}

/// Compressing costs more than a trip through the page cache, and less than one to a disk and back. So it
/// starts once a statement has spilled as much as that cache can be expected to hold. A limit that only
/// sizes buffers stands for a machine of that size.
fn should_compress(context: &Context) -> bool {
    static CACHE_BYTES: LazyLock<usize> = LazyLock::new(memory::default_limit_bytes);
    let limit_bytes = context.settings.memory_limit_bytes;
    let cache_bytes = if limit_bytes < memory::PROCESS_LIMIT_BYTES { limit_bytes } else { *CACHE_BYTES };
    context.monitor.spilled_bytes.get() >= cache_bytes as u64
}

/// The frames in a stretch of a file. It holds one read of `read_bytes`, or one frame if that is larger.
pub struct FrameReader<'a> {
    file: &'a SpillFile,
    /// From the next frame on.
    rest: Range<u64>,
    /// The start of `rest`, as far as it is read.
    buffer: Buffer,
    read_bytes: usize,
}

impl<'a> FrameReader<'a> {
    pub fn new(file: &'a SpillFile, place: Range<u64>, read_bytes: usize) -> Self {
        Self::starting_with(file, place, Buffer::default(), read_bytes)
    }

    /// For a stretch whose first bytes are in `buffer` already.
    pub fn starting_with(file: &'a SpillFile, place: Range<u64>, buffer: Buffer, read_bytes: usize) -> Self {
        Self { file, rest: place, buffer, read_bytes }
    }

    /// Where the next frame starts.
    pub fn position(&self) -> u64 {
        self.rest.start
    }

    /// The next frame, unchecked.
    pub fn next_frame(&mut self) -> Result<Option<Buffer>> {
        while !self.rest.is_empty() {
            if let Some(frame) = frame::split_off(&mut self.buffer) {
                self.rest.start += frame.len() as u64;
                return Ok(Some(frame));
            }
            // With the header that follows, so that large frames take one read each.
            let wanted = frame::length(&self.buffer).unwrap_or(0) + frame::HEADER_BYTES;
            let end = self.rest.end.min(self.rest.start + wanted.max(self.read_bytes) as u64);
            if end <= self.rest.start + self.buffer.len() as u64 {
                return Err(self.file.damaged());
            }
            self.buffer = Buffer::default();
            self.buffer = Buffer::from_vec(self.file.read(self.rest.start..end)?);
        }
        Ok(None)
    }

    /// The segments of the next frame.
    pub fn next_segments(&mut self) -> Result<Option<Vec<Buffer>>> {
        self.next_frame()?.map(|frame| frame::open(&frame).ok_or_else(|| self.file.damaged())).transpose()
    }
}
