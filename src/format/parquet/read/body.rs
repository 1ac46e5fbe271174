//! A page's bytes, decompressed a piece at a time.
//!
//! Some writers make one page of a whole column chunk. Pieces keep that within the cache and the
//! memory limit, and what follows the last row that is wanted is never decompressed.

use std::cell::RefCell;
use std::io::{self, BufRead, Read};
use std::ops::Range;

use arrow::buffer::Buffer;
use parquet::basic::CompressionCodec;

use super::damaged;
use super::extent::Extent;
use crate::error::{Error, Result};
use crate::format::parquet::encoding::varint;
use crate::format::parquet::snappy::{BLOCK_BYTES, Decompressor};
use crate::memory::{Budget, KIB, MIB};

/// A stream of zstd usually holds this much of its output anyway.
const ZSTD_WINDOW_BYTES: usize = 2 * MIB;

/// How a page lies in its file, from where the extent stands.
#[derive(Debug, Clone, Copy)]
pub struct Layout {
    pub codec: CompressionCodec,
    /// Bytes before the rest that are never compressed: the levels of a version 2 page.
    pub bare_bytes: usize,
    /// The rest, as stored and when decompressed.
    pub stored_bytes: usize,
    pub size_bytes: usize,
    /// Where the values probably begin. That place is aligned, so that arrays can point into the page.
    pub values_at: usize,
}

/// The open page of a column chunk. It holds a piece, or the most that was asked for at once.
pub struct Body {
    pub extent: Extent,
    pub budget: Budget,
    /// Decompressed, and not yet consumed.
    window: Buffer,
    source: Source,
    /// The compressed bytes in the file.
    stored: Range<u64>,
    /// The bytes of the page that are not yet decompressed.
    pending: Range<usize>,
    /// Zeros to put before the first piece.
    padding: usize,
}

enum Source {
    Stored,
    Snappy(Decompressor),
    /// Decompressed in one piece, by a function that fills its output or fails.
    Whole(fn(&[u8], &mut [u8]) -> Option<()>),
    Stream(Box<dyn Read + Send>),
}

impl Body {
    pub fn new(extent: Extent, budget: Budget) -> Self {
        Self {
            extent,
            budget,
            window: Buffer::default(),
            source: Source::Stored,
            stored: 0..0,
            pending: 0..0,
            padding: 0,
        }
    }

    pub fn open(&mut self, layout: Layout) -> Result<()> {
        use CompressionCodec::*;
        self.source = Source::Stored;
        self.window = Buffer::from_slice_ref(self.peek_stored(layout.bare_bytes)?);
        self.extent.consume(layout.bare_bytes);
        self.stored = self.extent.position()..self.extent.position() + layout.stored_bytes as u64;
        (self.pending, self.padding) = (0..layout.size_bytes, layout.values_at.wrapping_neg() % 8);
        let stored = || self.extent.fork(layout.stored_bytes);
        self.source = match layout.codec {
            _ if layout.size_bytes == 0 => Source::Stored,
            UNCOMPRESSED if layout.size_bytes > layout.stored_bytes => return Err(undecodable()),
            UNCOMPRESSED => Source::Stored,
            SNAPPY => self.start_snappy()?,
            LZ4 | LZ4_RAW => Source::Whole(decompress_lz4),
            ZSTD if layout.size_bytes <= ZSTD_WINDOW_BYTES => Source::Whole(decompress_zstd),
            GZIP => Source::Stream(Box::new(flate2::bufread::MultiGzDecoder::new(stored()))),
            BROTLI => Source::Stream(Box::new(brotli::Decompressor::new(stored(), 32 * KIB))),
            ZSTD => Source::Stream(Box::new(zstd::Decoder::with_buffer(stored()).map_err(stream_error)?)),
            LZO => return Err(Error::unsupported("LZO compression")),
        };
        Ok(())
    }

    /// The next `length` bytes of the file.
    pub fn peek_stored(&mut self, length: usize) -> Result<&[u8]> {
        self.admit(length)?;
        self.extent.peek(length)
    }

    pub fn admit(&self, bytes: usize) -> Result<()> {
        self.budget.admit(|| "a page or a value".into(), bytes)
    }

    /// The bytes of the page that are not yet consumed.
    pub fn left(&self) -> usize {
        self.window.len() + self.pending.len()
    }

    /// The next `wanted` bytes, and any more that are at hand.
    pub fn peek(&mut self, wanted: usize) -> Result<&Buffer> {
        if wanted > self.left() {
            return Err(damaged("a page ends before its last value"));
        }
        if wanted > self.window.len() {
            let piece = (wanted - self.window.len()).max(2 * self.extent.step_bytes).next_multiple_of(BLOCK_BYTES);
            self.extend(if matches!(self.source, Source::Whole(_)) { usize::MAX } else { piece })?;
        }
        Ok(&self.window)
    }

    pub fn consume(&mut self, length: usize) {
        self.window.advance(length);
    }

    /// Consumes the next `length` bytes, a piece at a time.
    pub fn skip(&mut self, mut length: usize) -> Result<()> {
        while length > 0 {
            let held = self.peek(1)?.len().min(length);
            self.consume(held);
            length -= held;
        }
        Ok(())
    }

    /// Consumes and returns the next `length` bytes.
    pub fn take(&mut self, length: usize) -> Result<Buffer> {
        let bytes = self.peek(length)?.slice_with_length(0, length);
        self.consume(length);
        Ok(bytes)
    }

    pub fn take_rest(&mut self) -> Result<Buffer> {
        self.take(self.left())
    }

    /// Makes a new window, `more` bytes longer. Arrays may still point into the old one.
    fn extend(&mut self, more: usize) -> Result<()> {
        // A sliver at the end of the page is not worth a piece of its own.
        let more = if self.pending.len().saturating_sub(more) < BLOCK_BYTES { self.pending.len() } else { more };
        let padding = std::mem::take(&mut self.padding);
        let end = padding + self.window.len() + more;
        self.admit(end)?;
        let mut out = Vec::with_capacity(end + Decompressor::SPARE_BYTES);
        out.resize(padding, 0);
        out.extend_from_slice(&self.window);
        match &mut self.source {
            Source::Stored => {
                while out.len() < end {
                    let bytes = self.extent.peek((end - out.len()).min(self.extent.step_bytes))?;
                    out.extend_from_slice(bytes);
                    let length = bytes.len();
                    self.extent.consume(length);
                }
            }
            Source::Snappy(_) => {
                if !self.run_snappy(&mut out, padding..end)? {
                    return self.restart_snappy();
                }
            }
            &mut Source::Whole(decompress) => {
                out.resize(end, 0);
                let stored = self.peek_stored((self.stored.end - self.stored.start) as usize)?;
                decompress(stored, &mut out[end - more..]).ok_or_else(undecodable)?;
            }
            Source::Stream(stream) => {
                out.resize(end, 0);
                stream.read_exact(&mut out[end - more..]).map_err(stream_error)?;
                // A codec tests its checksum when it meets its end.
                if more == self.pending.len() && stream.read(&mut [0]).map_err(stream_error)? > 0 {
                    return Err(undecodable());
                }
            }
        }
        self.pending.start += more;
        self.window = Buffer::from_vec(out).slice(padding);
        Ok(())
    }

    fn start_snappy(&mut self) -> Result<Source> {
        self.extent.seek(self.stored.start);
        let mut at = 0;
        let bytes = self.extent.peek(5.min(self.stored.end - self.stored.start) as usize)?;
        if varint::read(bytes, &mut at) != Some(self.pending.end as u64) {
            return Err(undecodable());
        }
        self.extent.consume(at);
        Ok(Source::Snappy(Decompressor::new()))
    }

    /// Fills `out` to the end of `span`, or returns false if a copy needs bytes outside it.
    fn run_snappy(&mut self, out: &mut Vec<u8>, span: Range<usize>) -> Result<bool> {
        let Source::Snappy(decompressor) = &mut self.source else { return Ok(false) };
        let ends_page = span.end - out.len() == self.pending.len();
        while out.len() < span.end {
            let (held, left) = (self.extent.held().len(), (self.stored.end - self.extent.position()) as usize);
            let input = self.extent.peek(left.min(if held > 8 { held } else { self.extent.step_bytes }))?;
            match decompressor.run(input, out, span.clone()) {
                None => return Ok(false),
                Some(0) => return Err(undecodable()),
                Some(taken) => self.extent.consume(taken),
            }
        }
        let is_whole = decompressor.is_idle() && self.extent.position() == self.stored.end;
        if ends_page && !is_whole { Err(undecodable()) } else { Ok(true) }
    }

    /// Decompresses the page again in one piece, for a writer whose copies reach across blocks.
    fn restart_snappy(&mut self) -> Result<()> {
        let (consumed, size) = (self.pending.start.checked_sub(self.window.len()), self.pending.end);
        self.admit(size)?;
        (self.source, self.pending) = (self.start_snappy()?, 0..size);
        let mut out = Vec::new();
        match consumed {
            Some(consumed) if self.run_snappy(&mut out, 0..size)? => {
                self.window = Buffer::from_vec(out).slice(consumed)
            }
            _ => return Err(undecodable()),
        }
        self.pending = size..size;
        Ok(())
    }
}

/// About what a [`Body`] holds of a page that is consumed as it is read.
pub fn streaming_bytes(codec: CompressionCodec, stored_bytes: usize, size_bytes: usize, step_bytes: usize) -> usize {
    use CompressionCodec::*;
    let piece_bytes = size_bytes.min((2 * step_bytes).next_multiple_of(BLOCK_BYTES)) + stored_bytes.min(step_bytes);
    match codec {
        LZ4 | LZ4_RAW => stored_bytes + size_bytes,
        ZSTD if size_bytes <= ZSTD_WINDOW_BYTES => stored_bytes + size_bytes,
        ZSTD | BROTLI => piece_bytes + size_bytes.min(2 * ZSTD_WINDOW_BYTES) + 32 * KIB,
        GZIP => piece_bytes + 48 * KIB,
        _ => piece_bytes,
    }
}

fn undecodable() -> Error {
    damaged("a page cannot be decompressed")
}

fn stream_error(cause: io::Error) -> Error {
    cause.downcast().unwrap_or_else(|_| undecodable())
}

fn decompress_zstd(stored: &[u8], out: &mut [u8]) -> Option<()> {
    thread_local!(static STATE: RefCell<zstd::zstd_safe::DCtx<'static>> = RefCell::default());
    (STATE.with_borrow_mut(|state| state.decompress(out, stored)).ok()? == out.len()).then_some(())
}

/// Under LZ4's older name, writers put Hadoop's frames, a bare block, or LZ4's own frames.
fn decompress_lz4(stored: &[u8], out: &mut [u8]) -> Option<()> {
    let block =
        |stored: &[u8], out: &mut [u8]| (lz4_flex::decompress_into(stored, out).ok()? == out.len()).then_some(());
    let length = |stored: &mut &[u8]| Some(u32::from_be_bytes(stored.split_off(..4)?.try_into().ok()?) as usize);
    // Each of Hadoop's frames has its own length, and then as many blocks as it takes.
    let hadoop = |mut stored: &[u8], mut out: &mut [u8]| {
        while !out.is_empty() {
            let mut frame = out.split_off_mut(..length(&mut stored)?)?;
            while !frame.is_empty() {
                let block_bytes = length(&mut stored)?;
                let filled = lz4_flex::decompress_into(stored.split_off(..block_bytes)?, frame).ok()?;
                frame.split_off_mut(..filled)?;
            }
        }
        Some(())
    };
    hadoop(stored, out)
        .or_else(|| block(stored, out))
        .or_else(|| lz4_flex::frame::FrameDecoder::new(stored).read_exact(out).ok())
}
