//! Cells as a column of text.

use arrow::array::StringViewArray;
use arrow::buffer::{Buffer, NullBuffer};

use super::number::LOW_BYTES;
use super::{Cells, Formats};

/// The longest text that a view holds itself.
const INLINE_BYTES: usize = 12;

/// For each length, with 13 for all longer ones: the masks of the text's first four bytes and of its next eight.
const MASKS: [[u64; 2]; INLINE_BYTES + 2] = {
    let (mut masks, mut length) = ([[LOW_BYTES[4], 0]; INLINE_BYTES + 2], 0);
    while length <= INLINE_BYTES {
        masks[length] = [LOW_BYTES[length] & LOW_BYTES[4], LOW_BYTES[length.saturating_sub(4)]];
        length += 1;
    }
    masks
};

impl Cells<'_> {
    /// The column pins at most two and a half times its text. With no `formats`, no cell is NULL.
    pub fn texts(&self, formats: Option<&Formats>) -> StringViewArray {
        if self.rows == 0 {
            return StringViewArray::new_null(0);
        }
        let first = self.span(0).0;
        let (mut long_bytes, mut shortest) = (0, usize::MAX);
        // No branch depends on a length, since a column of names has both short and long ones.
        let mut views: Vec<u128> = Vec::from_iter((0..self.rows).map(|row| {
            let (start, length) = self.span(row);
            let text = &self.bytes[start..start + INLINE_BYTES];
            let word = |at: usize| bytemuck::pod_read_unaligned::<u64>(&text[at..at + 8]).to_le();
            let masks = MASKS[length.min(INLINE_BYTES + 1)];
            let is_long = usize::from(length > INLINE_BYTES).wrapping_neg();
            (long_bytes, shortest) = (long_bytes + (length & is_long), shortest.min(length));
            let place = ((start.wrapping_sub(first) & is_long) as u64) << 32;
            u128::from(length as u64 | (word(0) & masks[0]) << 32) | u128::from(word(4) & masks[1] | place) << 64
        }));
        let (last, length) = self.span(self.rows - 1);
        let buffers = match long_bytes {
            0 => vec![],
            // One copy of all the rows is quicker than one for each cell.
            _ if long_bytes * 5 >= (last + length - first) * 2 => vec![self.bytes[first..last + length].into()],
            _ => vec![gather(&mut views, &self.bytes[first..], long_bytes)],
        };
        let nulls = formats.filter(|formats| shortest == 0 || formats.has_named_nulls());
        let nulls = nulls.and_then(|formats| self.nulls(formats));
        // SAFETY: cells are UTF-8 and in order. Each view holds its cell's length and either its
        // bytes followed by zeros, or its first four bytes and its place in the only buffer.
        let texts = unsafe { StringViewArray::new_unchecked(views.into(), buffers.into(), nulls) };
        debug_assert!(arrow::array::Array::to_data(&texts).validate_full().is_ok());
        texts
    }

    /// The cells that an option makes NULL, if there are any.
    pub(super) fn nulls(&self, formats: &Formats) -> Option<NullBuffer> {
        let is_valid = |row| {
            let cell = self.get(row);
            !formats.is_null(cell) || ((cell.is_empty() || !formats.spelling.quoted_nulls) && self.is_quoted(row))
        };
        Some(NullBuffer::new(arrow::buffer::BooleanBuffer::collect_bool(self.rows, is_valid)))
            .filter(|nulls| nulls.null_count() > 0)
    }
}

/// Copies the long texts out of `block`, and points their views at the copies.
fn gather(views: &mut [u128], block: &[u8], long_bytes: usize) -> Buffer {
    const STEP: usize = 32;
    let mut buffer = Vec::with_capacity(long_bytes + STEP);
    for view in views.iter_mut().filter(|view| **view as u32 as usize > INLINE_BYTES) {
        let (length, from, to) = (*view as u32 as usize, (*view >> 96) as usize, buffer.len());
        // A copy of a fixed size needs no call.
        if length <= STEP {
            buffer.extend_from_slice(&block[from..from + STEP]);
            buffer.truncate(to + length);
        } else {
            buffer.extend_from_slice(&block[from..from + length]);
        }
        *view = u128::from(*view as u64) | (to as u128) << 96;
    }
    Buffer::from_vec(buffer)
}
