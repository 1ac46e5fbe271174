//! Buffered reading of a stretch of a file.

use std::io::{self, BufRead, Read};
use std::ops::Range;

use crate::error::Result;
use crate::memory::KIB;
use crate::storage::OpenFile;

/// Each read takes this much more than was asked, which usually covers the next page's header.
const LOOKAHEAD_BYTES: usize = 2 * KIB;

/// Holds the most that was asked of [`Extent::peek`] at once.
pub struct Extent {
    file: OpenFile,
    /// The part of the file that is not yet consumed.
    rest: Range<u64>,
    buffer: Vec<u8>,
    /// Where in `buffer` the start of `rest` is held.
    held: Range<usize>,
    /// How much to read at a time when streaming.
    pub step_bytes: usize,
}

impl Extent {
    pub fn new(file: OpenFile, range: Range<u64>, step_bytes: usize) -> Self {
        Self { file, rest: range, buffer: Vec::new(), held: 0..0, step_bytes }
    }

    pub fn position(&self) -> u64 {
        self.rest.start
    }

    pub fn left(&self) -> usize {
        self.rest.end.saturating_sub(self.rest.start) as usize
    }

    /// The next bytes that are already in memory.
    pub fn held(&self) -> &[u8] {
        &self.buffer[self.held.clone()]
    }

    /// The next `wanted` bytes, or as many as are left.
    pub fn peek(&mut self, wanted: usize) -> Result<&[u8]> {
        let (wanted, kept) = (wanted.min(self.left()), self.held.len());
        if kept < wanted {
            let length = (wanted + LOOKAHEAD_BYTES).min(self.left());
            self.buffer.copy_within(self.held.clone(), 0);
            self.buffer.reserve_exact(length.saturating_sub(self.buffer.len()));
            self.buffer.resize(self.buffer.len().max(length), 0);
            self.file.read_at(&mut self.buffer[kept..length], self.rest.start + kept as u64)?;
            self.held = 0..length;
        }
        Ok(&self.held()[..wanted])
    }

    pub fn seek(&mut self, position: u64) {
        self.held = match position.checked_sub(self.rest.start) {
            Some(step) if step <= self.held.len() as u64 => self.held.start + step as usize..self.held.end,
            _ => 0..0,
        };
        self.rest.start = position;
    }

    /// The next `length` bytes, which are left, as an extent of their own.
    pub fn fork(&self, length: usize) -> Self {
        let buffer = self.held()[..length.min(self.held.len())].to_vec();
        let rest = self.rest.start..self.rest.start + length as u64;
        Self { file: self.file.clone(), rest, held: 0..buffer.len(), buffer, step_bytes: self.step_bytes }
    }
}

impl BufRead for Extent {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.held.is_empty() {
            self.peek(self.step_bytes).map_err(io::Error::other)?;
        }
        Ok(self.held())
    }

    fn consume(&mut self, length: usize) {
        self.seek(self.rest.start + length as u64);
    }
}

impl Read for Extent {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(out)?;
        self.consume(length);
        Ok(length)
    }
}
