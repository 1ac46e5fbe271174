//! Byte arrays as views into their page, with text checked for UTF-8 a stretch at a time.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryViewArray, StringViewArray};
use arrow::buffer::Buffer;

use super::body::Body;
use super::damaged;
use crate::error::{Error, Result};
use crate::format::parquet::encoding::{bits, delta};
use crate::memory::KIB;

/// The longest value that a view holds in itself.
const INLINE_BYTES: usize = 12;

/// Builds one array. Each way to add values checks them, so that the array needs no other check.
pub struct Views {
    views: Vec<u128>,
    buffers: Vec<Buffer>,
    is_text: bool,
}

impl Views {
    pub fn new(is_text: bool) -> Self {
        Self { views: Vec::new(), buffers: Vec::new(), is_text }
    }

    /// Reads `count` values, each after its length.
    pub fn read_plain(mut self, body: &mut Body, count: usize) -> Result<ArrayRef> {
        self.views.reserve_exact(count.min(body.left() / 4));
        let mut wanted = 4;
        while self.views.len() < count {
            let window = body.peek(wanted)?;
            let length = self.add_plain(window, count)?;
            let next = window[length..].first_chunk().map_or(0, |length| u32::from_le_bytes(*length) as usize);
            wanted = 4 + next;
            body.consume(length);
        }
        Ok(self.finish())
    }

    /// Adds the values that are whole in `window`, up to `count` in all, and returns their bytes.
    fn add_plain(&mut self, window: &Buffer, count: usize) -> Result<usize> {
        let (bytes, buffer) = (window.as_slice(), self.buffers.len());
        let length_at = |at: usize| bytes[at..].first_chunk().map(|length| u32::from_le_bytes(*length) as usize);
        let (mut at, mut checked, mut longest) = (0, 0, 0);
        // Where all lengths are equal, no value has to wait for the length of the one before.
        if let Some(length @ ..128) = length_at(0) {
            let (stride, (kept, has_place)) = (4 + length, kept_of(length));
            let most = (bytes.len().saturating_sub(16) / stride).min(count - self.views.len());
            let records = bytes[..most * stride].chunks_exact(stride);
            let equal = records.take_while(|record| record.starts_with(&(length as u32).to_le_bytes())).count();
            self.views.extend((0..equal).map(move |row| view_at(bytes, row * stride, kept, has_place, buffer)));
            (at, longest) = (equal * stride, length);
        }
        for _ in self.views.len()..count {
            let Some(length) = length_at(at).filter(|length| at + 4 + length <= bytes.len()) else { break };
            // A length below 128 is four ASCII bytes, so it can be checked with the text around it.
            if length >= 128 {
                self.check(&bytes[checked..at])?;
                checked = at + 4;
            }
            let (kept, has_place) = kept_of(length);
            self.views.push(view_at(bytes, at, kept, has_place, buffer));
            (at, longest) = (at + 4 + length, longest.max(length));
        }
        self.check(&bytes[checked..at])?;
        if longest > INLINE_BYTES {
            self.buffers.push(window.slice_with_length(0, at));
        }
        Ok(at)
    }

    /// Takes values of these lengths, which fill `joined`.
    fn split(mut self, joined: Buffer, lengths: &[u32]) -> Result<ArrayRef> {
        let (bytes, mut at) = (joined.as_slice(), 0);
        self.views.extend(lengths.iter().map(|&length| {
            at += length as usize;
            view(bytes, at - length as usize, length as usize)
        }));
        self.check(bytes)?;
        // A value's first byte is the fifth of its view, and must not continue a character.
        if self.is_text && self.views.iter().fold(false, |cut, view| cut | ((view >> 32) as u8 & 0xc0 == 0x80)) {
            return Err(not_utf8());
        }
        self.buffers.push(joined);
        Ok(self.finish())
    }

    fn check(&self, bytes: &[u8]) -> Result<()> {
        if !self.is_text || simdutf8::basic::from_utf8(bytes).is_ok() { Ok(()) } else { Err(not_utf8()) }
    }

    fn finish(self) -> ArrayRef {
        let (views, buffers) = (self.views.into(), self.buffers.into());
        // SAFETY: each view was made from a range within the buffer that it names, and
        // text was checked to be UTF-8 that begins and ends at a character's edge.
        unsafe {
            if self.is_text {
                Arc::new(StringViewArray::new_unchecked(views, buffers, None))
            } else {
                Arc::new(BinaryViewArray::new_unchecked(views, buffers, None))
            }
        }
    }
}

/// Passes over `count` values, each after its length.
pub fn skip_plain(body: &mut Body, mut count: usize) -> Result<()> {
    while count > 0 {
        let (bytes, mut at) = (body.peek(4)?.as_slice(), 0);
        while count > 0
            && let Some(length) = bytes.get(at..).and_then(<[u8]>::first_chunk)
        {
            at += 4 + u32::from_le_bytes(*length) as usize;
            count -= 1;
        }
        body.skip(at)?;
    }
    Ok(())
}

/// For a value of this length, the masks of what its view keeps: of the length and the bytes that
/// follow it, and of its place.
#[inline(always)]
fn kept_of(length: usize) -> (u128, u64) {
    static KEPT: [(u128, u64); INLINE_BYTES + 2] = {
        let (mut table, mut length) = ([(u64::MAX as u128, u64::MAX); INLINE_BYTES + 2], 0);
        while length <= INLINE_BYTES {
            table[length] = (u128::MAX >> (8 * (INLINE_BYTES - length)), 0);
            length += 1;
        }
        table
    };
    KEPT[length.min(INLINE_BYTES + 1)]
}

/// The view of the value whose length is at `at`. A view begins just as a plain value does.
#[inline(always)]
fn view_at(bytes: &[u8], at: usize, kept: u128, has_place: u64, buffer: usize) -> u128 {
    bits::padded(&bytes[at..]) & kept | u128::from(((at as u64 + 4) << 32 | buffer as u64) & has_place) << 64
}

/// The view of `length` bytes at `start` in the first buffer.
#[inline(always)]
fn view(bytes: &[u8], start: usize, length: usize) -> u128 {
    let (kept, has_place) = kept_of(length);
    (bits::padded(&bytes[start..]) << 32 | length as u128) & kept | u128::from((start as u64) << 32 & has_place) << 64
}

pub fn not_utf8() -> Error {
    Error::data("its text is not UTF-8").with_hint("write the file again with UTF-8 text, or with the column as binary")
}

/// A page that lists all its lengths first: `DELTA_LENGTH_BYTE_ARRAY` or `DELTA_BYTE_ARRAY`.
pub struct Listed {
    lengths: Vec<u32>,
    /// In `DELTA_BYTE_ARRAY`, the bytes that each value shares with the one before.
    prefixes: Option<Vec<u32>>,
    previous: Vec<u8>,
    done: usize,
}

impl Listed {
    pub fn open(body: &mut Body, count: usize, has_prefixes: bool) -> Result<Self> {
        body.admit(8 * count)?;
        let mut list = || {
            // Four bytes each, and the headers and padding of their blocks.
            let bytes = body.peek(body.left().min(5 * count + 64 * KIB))?;
            let (numbers, length) = delta::decode::<i32>(bytes, count).ok_or_else(bad_lengths)?;
            body.consume(length);
            Ok::<_, Error>(bytemuck::cast_vec(numbers))
        };
        let prefixes = has_prefixes.then(&mut list).transpose()?;
        Ok(Self { lengths: list()?, prefixes, previous: Vec::new(), done: 0 })
    }

    pub fn read(&mut self, body: &mut Body, count: usize, views: Views) -> Result<ArrayRef> {
        let rows = self.done..self.done + count;
        self.done += count;
        let sum = |lengths: &[u32]| lengths.iter().map(|&length| length as usize).sum::<usize>();
        let lengths = &self.lengths[rows.clone()];
        let stored = body.take(sum(lengths))?;
        let Some(prefixes) = self.prefixes.as_ref().map(|prefixes| &prefixes[rows]) else {
            return views.split(stored, lengths);
        };
        let total = stored.len() + sum(prefixes);
        body.admit(total)?;
        if total > i32::MAX as usize {
            return Err(bad_lengths());
        }
        // The value before the first leads the buffer, so that every prefix is copied from within it.
        let lead = self.previous.len();
        let mut joined = std::mem::take(&mut self.previous);
        joined.reserve_exact(total);
        let (mut previous, mut suffixes) = (0, stored.as_slice());
        for (&prefix, &length) in prefixes.iter().zip(lengths) {
            let (start, prefix) = (joined.len(), previous..previous + prefix as usize);
            if prefix.end > start {
                return Err(bad_lengths());
            }
            joined.extend_from_within(prefix);
            joined.extend_from_slice(suffixes.split_off(..length as usize).unwrap_or_default());
            previous = start;
        }
        self.previous = joined[previous..].to_vec();
        let lengths: Vec<_> = prefixes.iter().zip(lengths).map(|(prefix, length)| prefix + length).collect();
        views.split(Buffer::from_vec(joined).slice(lead), &lengths)
    }
}

fn bad_lengths() -> Error {
    damaged("a page's lengths cannot be decoded")
}
