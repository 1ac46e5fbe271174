//! Byte arrays as views into their page.

use arrow::array::ArrayRef;
use arrow::buffer::Buffer;

use super::body::Body;
use super::damaged;
use crate::data::views::ViewBuilder;
use crate::error::{Error, Result};
use crate::format::parquet::encoding::delta;
use crate::memory::KIB;

/// Reads `count` values, each after its length.
pub fn read_plain(body: &mut Body, count: usize, is_text: bool) -> Result<ArrayRef> {
    let (mut views, mut wanted) = (ViewBuilder::new(is_text, count.min(body.left() / 4)), 4);
    while views.count() < count {
        let window = body.peek(wanted)?;
        let taken = add_plain(&mut views, window, count);
        wanted = 4 + length_at(window, taken).unwrap_or(0);
        body.consume(taken);
    }
    views.finish(None).ok_or_else(not_utf8)
}

#[inline(always)]
fn length_at(bytes: &[u8], at: usize) -> Option<usize> {
    bytes.get(at..)?.first_chunk().map(|length| u32::from_le_bytes(*length) as usize)
}

/// Adds the values that are whole in `window`, up to `count` in all, and returns their bytes.
fn add_plain(views: &mut ViewBuilder, window: &Buffer, count: usize) -> usize {
    let (bytes, most) = (window.as_slice(), count - views.count());
    let Some(length) = length_at(bytes, 0) else { return 0 };
    // Where all lengths are equal, no value has to wait for the length of the one before.
    let (stride, lead) = (4 + length, (length as u32).to_le_bytes());
    let records = bytes.chunks_exact(stride).take(most);
    if records.clone().all(|record| record.starts_with(&lead)) {
        views.share(window, (0..records.len()).map(|row| ((row * stride + 4) as u32, length as u32)));
        return records.len() * stride;
    }
    let mut at = 0;
    let spans = (0..most).map_while(|_| {
        let length = length_at(bytes, at).filter(|length| at + 4 + length <= bytes.len())?;
        at += 4 + length;
        Some(((at - length) as u32, length as u32))
    });
    views.share(window, spans);
    at
}

/// Takes values of these lengths, which fill `joined`.
fn split(joined: &Buffer, lengths: &[u32], is_text: bool) -> Result<ArrayRef> {
    let (mut views, mut at) = (ViewBuilder::new(is_text, lengths.len()), 0u32);
    let spans = lengths.iter().map(move |&length| {
        at = at.wrapping_add(length);
        (at.wrapping_sub(length), length)
    });
    views.share(joined, spans);
    views.finish(None).ok_or_else(not_utf8)
}

/// Passes over `count` values, each after its length.
pub fn skip_plain(body: &mut Body, mut count: usize) -> Result<()> {
    while count > 0 {
        let (bytes, mut at) = (body.peek(4)?.as_slice(), 0);
        while count > 0
            && let Some(length) = length_at(bytes, at)
        {
            at += 4 + length;
            count -= 1;
        }
        body.skip(at)?;
    }
    Ok(())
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

    pub fn read(&mut self, body: &mut Body, count: usize, is_text: bool) -> Result<ArrayRef> {
        let rows = self.done..self.done + count;
        self.done += count;
        let sum = |lengths: &[u32]| lengths.iter().map(|&length| length as usize).sum::<usize>();
        let lengths = &self.lengths[rows.clone()];
        let stored = body.take(sum(lengths))?;
        let Some(prefixes) = self.prefixes.as_ref().map(|prefixes| &prefixes[rows]) else {
            return split(&stored, lengths, is_text);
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
        split(&Buffer::from_vec(joined).slice(lead), &lengths, is_text)
    }
}

fn bad_lengths() -> Error {
    damaged("a page's lengths cannot be decoded")
}
