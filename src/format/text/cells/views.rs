//! Cells as a column of text.

use arrow::array::StringViewArray;
use arrow::buffer::{Buffer, NullBuffer};

use super::lanes::{Head, widest};
use super::{Cells, Formats};

/// The longest text that a view holds itself.
const INLINE_BYTES: usize = 12;

/// No branch depends on the length, since a column of names has both short and long ones.
#[inline(always)]
fn view(Head { low, high, start, length }: Head, first: u64) -> u128 {
    let kept = |bytes: u64| !((u64::MAX << (bytes << 2 & 63)) << (bytes << 2 & 63));
    let inline = (low >> 32 | high << 32) & kept(length.saturating_sub(4));
    let rest = if length > INLINE_BYTES as u64 { start.wrapping_sub(first) << 32 } else { inline };
    let halves = [length | (low & kept(length.min(4))) << 32, rest];
    // Unlike a shift of 128 bits, a cast leaves the loop to vector instructions.
    bytemuck::cast(if cfg!(target_endian = "little") { halves } else { [halves[1], halves[0]] })
}

impl Cells<'_> {
    /// The column pins at most two and a half times its text. With no `formats`, no cell is NULL.
    pub fn texts(&self, formats: Option<&Formats>) -> StringViewArray {
        if self.rows == 0 {
            return StringViewArray::new_null(0);
        }
        let first = self.span(0).0;
        let mut views = self.map_heads(
            #[inline(always)]
            move |head| view(head, first as u64),
        );
        let (long_bytes, shortest) = widest(
            #[inline(always)]
            || {
                let (mut long_bytes, mut shortest) = (0, u32::MAX);
                for length in views.iter().map(|view| *view as u32) {
                    long_bytes += if length > INLINE_BYTES as u32 { length } else { 0 };
                    shortest = shortest.min(length);
                }
                (long_bytes as usize, shortest)
            },
        );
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
