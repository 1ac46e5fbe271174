//! Text made of parts of other text. A long part is a view into the source's buffers, so the
//! result pins them.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringViewArray};
use arrow::buffer::NullBuffer;

/// The longest text that lies in its view.
const INLINE_BYTES: usize = 12;

/// For each length, the bits of that many bytes.
const INLINE_MASKS: [u128; INLINE_BYTES + 1] = {
    let (mut masks, mut length) = ([0; INLINE_BYTES + 1], 0);
    while length <= INLINE_BYTES {
        masks[length] = (1 << (8 * length)) - 1;
        length += 1;
    }
    masks
};

pub struct Slices<'a> {
    texts: &'a StringViewArray,
    views: Vec<u128>,
}

/// One text that parts are cut from.
pub struct Source<'a> {
    pub text: &'a str,
    /// The text and whatever follows it in its buffer, so that a read of fixed size seldom falls short.
    padded: &'a [u8],
    /// The buffer and offset, as the upper half of a long view has them.
    place: u64,
}

/// `N` bytes from `start` on, with zeros past the end.
#[inline(always)]
fn window<const N: usize>(bytes: &[u8], start: usize) -> [u8; N] {
    let rest = &bytes[start..];
    rest.first_chunk().copied().unwrap_or_else(|| {
        let mut window = [0; N];
        window[..rest.len()].copy_from_slice(rest);
        window
    })
}

impl<'a> Slices<'a> {
    pub fn new(texts: &'a StringViewArray, capacity: usize) -> Self {
        Self { texts, views: Vec::with_capacity(capacity) }
    }

    pub fn count(&self) -> usize {
        self.views.len()
    }

    #[inline]
    pub fn source(&self, row: usize) -> Source<'a> {
        let (column, row) = (self.texts, if self.texts.len() == 1 { 0 } else { row });
        let (text, place) = (column.value(row), (column.views()[row] >> 64) as u64);
        let padded = if text.len() <= INLINE_BYTES {
            &column.views().inner()[16 * row + 4..]
        } else {
            &column.data_buffers()[place as u32 as usize][(place >> 32) as usize..]
        };
        Source { text, padded, place }
    }

    /// Adds a part of a text that [`Self::source`] gave. It must lie between characters.
    #[inline]
    pub fn push(&mut self, source: &Source, part: Range<usize>) {
        self.views.push(source.view(part.start, source.text[part].len()));
    }

    /// Adds every part of the text between occurrences of an ASCII `separator`.
    pub fn split(&mut self, source: &Source, separator: u8) {
        assert!(separator.is_ascii());
        let (length, mut start) = (source.text.len(), 0);
        // One mask for 64 bytes leaves one unpredictable branch for all their words.
        for block in (0..length).step_by(64) {
            let mut found = occurrences(&window(source.padded, block), separator);
            found &= u64::MAX >> (64 - (length - block).min(64));
            self.views.extend((0..found.count_ones()).map(|_| {
                let end = block + found.trailing_zeros() as usize;
                found &= found - 1;
                let from = std::mem::replace(&mut start, end + 1);
                source.view(from, end - from)
            }));
        }
        self.views.push(source.view(start, length - start));
    }

    pub fn finish(self, nulls: Option<NullBuffer>) -> ArrayRef {
        assert!(nulls.as_ref().is_none_or(|nulls| nulls.len() == self.views.len()));
        let buffers = self.texts.data_buffers().clone();
        // SAFETY: each view is of a part of a valid text in these same buffers, and starts and ends
        // between characters: `push` slices the `str`, and `split` cuts beside ASCII bytes.
        Arc::new(unsafe { StringViewArray::new_unchecked(self.views.into(), buffers, nulls) })
    }
}

impl Source<'_> {
    #[inline(always)]
    fn view(&self, start: usize, length: usize) -> u128 {
        let bytes = u128::from_le_bytes(window(self.padded, start));
        let rest = match INLINE_MASKS.get(length) {
            Some(mask) => bytes & mask,
            None => u128::from(bytes as u32) | u128::from(self.place + ((start as u64) << 32)) << 32,
        };
        rest << 32 | length as u128
    }
}

/// One bit for each byte of `block` that is `byte`.
#[inline(always)]
fn occurrences(block: &[u8; 64], byte: u8) -> u64 {
    super::bits::pack(&block.map(|other| u8::from(other == byte)))
}

#[cfg(test)]
mod tests {
    use arrow::array::AsArray;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn parts_are_valid_and_equal_those_of_str(lines in prop::collection::vec("( |é|a|long-enough-word){0,40}", 1..8)) {
            let texts = StringViewArray::from_iter_values(&lines);
            let mut slices = Slices::new(&texts, 0);
            let mut expected = Vec::new();
            for (row, line) in lines.iter().enumerate() {
                let (source, middle) = (slices.source(row), line.floor_char_boundary(line.len() / 2));
                slices.split(&source, b' ');
                slices.push(&source, middle..line.len());
                expected.extend(line.split(' ').chain([&line[middle..]]));
            }
            let parts = slices.finish(None);
            parts.to_data().validate_full().unwrap();
            prop_assert_eq!(parts.as_string_view().iter().flatten().collect::<Vec<_>>(), expected);
        }
    }
}
