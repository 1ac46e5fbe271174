//! The only place that builds Arrow's string views without Arrow's own check, which is slow.
//!
//! A view holds a value's length, and then either its bytes, or its first four and its place in a
//! buffer. Views are made here from the bytes that they stand for, so they are well formed whatever
//! a caller passes. [`ViewBuilder`] checks bounds and UTF-8 for many values at once, and
//! [`Substrings`] cuts text that is known to be good.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryViewArray, StringViewArray};
use arrow::buffer::{Buffer, NullBuffer};

use super::cpu::{pack_flags, vectorized};

/// The longest value that a view holds in itself.
pub const INLINE_BYTES: usize = 12;

/// A value's start and length in some bytes.
pub type Span = (u32, u32);

/// Builds a column of text or blobs from bytes that nobody has checked. It is quickest if 32 bytes
/// follow the start of each value, and if the values of one call lie side by side.
pub struct ViewBuilder {
    views: Vec<u128>,
    buffers: Vec<Buffer>,
    is_text: bool,
    /// False while views are unchecked, and for good once a check has failed.
    is_valid: bool,
}

/// What some values take of their bytes.
#[derive(Default)]
struct Reach {
    end: u64,
    /// The sum of the lengths that do not fit a view.
    long_bytes: u64,
}

impl ViewBuilder {
    pub fn new(is_text: bool, capacity: usize) -> Self {
        Self { views: Vec::with_capacity(capacity), buffers: Vec::new(), is_text, is_valid: true }
    }

    pub fn count(&self) -> usize {
        self.views.len()
    }

    /// Adds values that stay in `buffer`, which the column pins if one is long.
    #[inline(always)]
    pub fn share(&mut self, buffer: &Buffer, spans: impl Iterator<Item = Span>) {
        let (first, was_valid) = (self.views.len(), std::mem::take(&mut self.is_valid));
        let Some(reach) = self.add(buffer, spans) else { return };
        let kept = (reach.long_bytes > 0).then(|| buffer.slice_with_length(0, reach.end as usize));
        self.is_valid = was_valid && self.settle(first, kept);
    }

    /// Adds copies of values. The column pins at most two and a half times their bytes.
    #[inline(always)]
    pub fn copy(&mut self, bytes: &[u8], spans: impl Iterator<Item = Span>) {
        let (first, was_valid) = (self.views.len(), std::mem::take(&mut self.is_valid));
        let Some(Reach { end, long_bytes }) = self.add(bytes, spans) else { return };
        let kept = match long_bytes {
            0 => None,
            // One copy of them all is quicker than one for each.
            _ if long_bytes >= end * 2 / 5 => Some(bytes[..end as usize].into()),
            _ => Some(gather(&mut self.views[first..], bytes, long_bytes as usize)),
        };
        self.is_valid = was_valid && self.settle(first, kept);
    }

    /// Adds these rows of `column`, and pins its buffers.
    #[inline(always)]
    pub fn take(&mut self, column: &StringViewArray, rows: impl Iterator<Item = usize>) {
        let (views, buffers, mut is_missing) = (&column.views()[..], column.data_buffers(), false);
        let is_held = |held: &[Buffer]| held.iter().zip(buffers.iter()).all(|(held, own)| held.ptr_eq(own));
        let base = if self.buffers.get(..buffers.len()).is_some_and(is_held) { 0 } else { self.buffers.len() };
        if base == self.buffers.len() {
            self.buffers.extend_from_slice(buffers);
        }
        self.views.extend(rows.map(|row| match views.get(row) {
            Some(&view) => view.wrapping_add(if is_long(view) { (base as u128) << 64 } else { 0 }),
            None => {
                is_missing = true;
                0
            }
        }));
        self.is_valid &= !is_missing;
    }

    /// `None` if a value was out of bounds, text was not UTF-8, or `nulls` has another length.
    pub fn finish(self, nulls: Option<NullBuffer>) -> Option<ArrayRef> {
        let fits = nulls.as_ref().is_none_or(|nulls| nulls.len() == self.views.len());
        if !(self.is_valid && fits && u32::try_from(self.buffers.len()).is_ok()) {
            return None;
        }
        let (views, buffers) = (self.views.into(), self.buffers.into());
        // SAFETY: each view is one of a valid column, renumbered with its buffers, or `view` made it from
        // bytes within the buffer that it names. `settle` has checked that those are UTF-8, if they are text.
        Some(unsafe {
            match self.is_text {
                true => Arc::new(StringViewArray::new_unchecked(views, buffers, nulls)),
                false => Arc::new(BinaryViewArray::new_unchecked(views, buffers, nulls)),
            }
        })
    }

    /// Adds views that name the next buffer. `None` if they reach past `bytes`.
    #[inline(always)]
    fn add(&mut self, bytes: &[u8], spans: impl Iterator<Item = Span>) -> Option<Reach> {
        let (mut reach, buffer) = (Reach::default(), self.buffers.len() as u32 as u64);
        self.views.extend(spans.map(
            #[inline(always)]
            |(start, length)| {
                reach.end = reach.end.max(u64::from(start) + u64::from(length));
                reach.long_bytes += if length as usize > INLINE_BYTES { u64::from(length) } else { 0 };
                view(window(bytes, start as usize), length, u64::from(start) << 32 | buffer)
            },
        ));
        (reach.end <= bytes.len().min(u32::MAX as usize) as u64).then_some(reach)
    }

    /// Keeps the buffer of the views from `first` on, and says whether their values are of the column's type.
    fn settle(&mut self, first: usize, buffer: Option<Buffer>) -> bool {
        let views = &self.views[first..];
        let is_valid = match &buffer {
            _ if !self.is_text => true,
            Some(buffer) => are_short_texts(views) && are_long_texts(views, buffer),
            None => is_utf8(bytemuck::cast_slice(views)),
        };
        self.buffers.extend(buffer);
        is_valid
    }
}

#[inline(always)]
fn is_long(view: u128) -> bool {
    view as u32 as usize > INLINE_BYTES
}

/// Where a long view's value is in its buffer.
#[inline(always)]
fn range(view: u128) -> Range<usize> {
    (view >> 96) as usize..(view >> 96) as usize + view as u32 as usize
}

/// `N` bytes from `start` on, with zeros past the end.
#[inline(always)]
fn window<const N: usize>(bytes: &[u8], start: usize) -> [u8; N] {
    #[cold]
    fn padded<const N: usize>(rest: &[u8]) -> [u8; N] {
        std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0))
    }
    match bytes.get(start..start + N).and_then(<[u8]>::first_chunk) {
        Some(window) => *window,
        None => padded(bytes.get(start..).unwrap_or_default()),
    }
}

/// The view of a value that starts with `head`. `place` is its buffer and offset, as a view's upper half has them.
///
/// No branch depends on the length, since a column of names has both short and long ones.
#[inline(always)]
fn view(head: [u8; INLINE_BYTES], length: u32, place: u64) -> u128 {
    /// For each length, what is kept of the first four bytes, of the next eight, and of the place.
    static KEPT: [[u64; 4]; INLINE_BYTES + 2] = {
        let (mut table, mut length) = ([[u32::MAX as u64, 0, u64::MAX, 0]; INLINE_BYTES + 2], 0);
        while length <= INLINE_BYTES {
            let bits = (1u128 << (8 * length)) - 1;
            table[length] = [bits as u32 as u64, (bits >> 32) as u64, 0, 0];
            length += 1;
        }
        table
    };
    let ([a, b, c, d, rest @ ..], kept) = (head, &KEPT[(length as usize).min(INLINE_BYTES + 1)]);
    let low = (u64::from(u32::from_le_bytes([a, b, c, d])) & kept[0]) << 32 | u64::from(length);
    u128::from(u64::from_le_bytes(rest) & kept[1] | place & kept[2]) << 64 | u128::from(low)
}

/// Copies the long values out of `bytes`, and points their views at the copies.
fn gather(views: &mut [u128], bytes: &[u8], long_bytes: usize) -> Buffer {
    const STEP: usize = 32;
    let mut buffer = Vec::with_capacity(long_bytes + STEP);
    for view in views.iter_mut().filter(|view| is_long(**view)) {
        let (from, to) = (range(*view), buffer.len());
        // A copy of a fixed size needs no call.
        if from.len() <= STEP {
            buffer.extend_from_slice(&window::<STEP>(bytes, from.start));
            buffer.truncate(to + from.len());
        } else {
            buffer.extend_from_slice(&bytes[from]);
        }
        *view = *view & u128::MAX >> 32 | (to as u128) << 96;
    }
    Buffer::from_vec(buffer)
}

fn is_utf8(bytes: &[u8]) -> bool {
    simdutf8::basic::from_utf8(bytes).is_ok()
}

/// Around its value, a short view has only ASCII bytes. So views are UTF-8 together only if each value is.
fn are_short_texts(views: &[u128]) -> bool {
    let short = |&view: &u128| if is_long(view) { 0 } else { view };
    let high_bits = vectorized(
        #[inline(always)]
        || {
            let halves = views.iter().map(|&view| (view as u64 | (view >> 64) as u64, is_long(view)));
            halves.fold(0, |all, (bits, is_long)| all | if is_long { 0 } else { bits }) & 0x8080_8080_8080_8080
        },
    );
    high_bits == 0 || is_utf8(bytemuck::cast_slice(&Vec::from_iter(views.iter().map(short))))
}

fn are_long_texts(views: &[u128], bytes: &[u8]) -> bool {
    let mut values = views.iter().filter(|view| is_long(**view)).map(|&view| range(view));
    let is_ascii = vectorized(
        #[inline(always)]
        || bytes.iter().fold(0, |all, byte| all | byte).is_ascii(),
    );
    if is_ascii {
        return true;
    }
    match simdutf8::basic::from_utf8(bytes) {
        Ok(text) => values.all(|value| text.is_char_boundary(value.start) & text.is_char_boundary(value.end)),
        // What lies between the values need not be text.
        Err(_) => values.all(|value| bytes[value.clone()].is_ascii() || is_utf8(&bytes[value])),
    }
}

/// Builds a column from parts of another's texts. A long part is not copied, so the result pins the other's buffers.
pub struct Substrings<'a> {
    column: &'a StringViewArray,
    views: Vec<u128>,
}

/// One text that parts are cut from.
pub struct Whole<'a> {
    column: &'a StringViewArray,
    text: &'a str,
    /// The text and whatever follows it in its buffer, so that a read of fixed size seldom falls short.
    padded: &'a [u8],
    place: u64,
}

impl<'a> Substrings<'a> {
    pub fn new(column: &'a StringViewArray, capacity: usize) -> Self {
        Self { column, views: Vec::with_capacity(capacity) }
    }

    pub fn count(&self) -> usize {
        self.views.len()
    }

    #[inline]
    pub fn whole(&self, row: usize) -> Whole<'a> {
        let column = self.column;
        let (text, place) = (column.value(row), (column.views()[row] >> 64) as u64);
        let padded = match text.len() <= INLINE_BYTES {
            true => &column.views().inner()[16 * row + 4..],
            false => &column.data_buffers()[place as u32 as usize][(place >> 32) as usize..],
        };
        // A part's offset must fit its view.
        assert!(text.len() <= INLINE_BYTES || (place >> 32) + text.len() as u64 <= u32::MAX.into());
        Whole { column, text, padded, place }
    }

    /// Adds a part of one of its column's texts. Like a slice of a `str`, it panics inside a character.
    #[inline]
    pub fn push(&mut self, whole: &Whole, part: Range<usize>) {
        assert!(std::ptr::eq(whole.column, self.column));
        self.views.push(whole.view(part.start, whole.text[part].len()));
    }

    /// Adds every part of one of its column's texts between occurrences of an ASCII `separator`.
    pub fn split(&mut self, whole: &Whole, separator: u8) {
        assert!(std::ptr::eq(whole.column, self.column) && separator.is_ascii());
        let (length, mut start) = (whole.text.len(), 0);
        // One mask for 64 bytes leaves one unpredictable branch for all their words.
        for block in (0..length).step_by(64) {
            let mut found = pack_flags(&window(whole.padded, block).map(|byte| u8::from(byte == separator)));
            found &= u64::MAX >> (64 - (length - block).min(64));
            self.views.extend((0..found.count_ones()).map(|_| {
                let end = block + found.trailing_zeros() as usize;
                found &= found - 1;
                let from = std::mem::replace(&mut start, end + 1);
                whole.view(from, end - from)
            }));
        }
        self.views.push(whole.view(start, length - start));
    }

    pub fn finish(self, nulls: Option<NullBuffer>) -> ArrayRef {
        assert!(nulls.as_ref().is_none_or(|nulls| nulls.len() == self.views.len()));
        let buffers = self.column.data_buffers().clone();
        // SAFETY: each view is of a part of a valid text in these same buffers, and starts and ends
        // between characters: `push` slices the `str`, and `split` cuts beside ASCII bytes.
        Arc::new(unsafe { StringViewArray::new_unchecked(self.views.into(), buffers, nulls) })
    }
}

impl<'a> Whole<'a> {
    #[inline(always)]
    pub fn text(&self) -> &'a str {
        self.text
    }

    #[inline(always)]
    fn view(&self, start: usize, length: usize) -> u128 {
        view(window(self.padded, start), length as u32, self.place.wrapping_add((start as u64) << 32))
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{Array, AsArray};
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    /// Mostly text, with a few bytes that are none.
    fn bytes() -> impl Strategy<Value = Vec<u8>> {
        let part = prop_oneof![12 => "[a-z]{0,30}", 2 => "é|€|😀"].prop_map(String::into_bytes);
        prop::collection::vec(prop_oneof![25 => part, 1 => any::<u8>().prop_map(|byte| vec![byte])], 0..12)
            .prop_map(|parts| parts.concat())
    }

    proptest! {
        #![proptest_config(Config { cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_column_is_built_just_if_its_values_are_in_bounds_and_of_its_type(
            calls in prop::collection::vec((bytes(), prop::collection::vec((0..1050u32, 0..1050u32), 0..4), any::<bool>()), 1..3),
            is_text: bool,
        ) {
            let (mut builder, mut expected) = (ViewBuilder::new(is_text, 0), Vec::new());
            for (bytes, shares, copies) in &calls {
                let span = |&(start, length): &Span| {
                    let start = start * bytes.len() as u32 / 1000;
                    (start, length * (bytes.len() as u32).saturating_sub(start).min(40) / 1000)
                };
                let spans = shares.iter().map(span);
                expected.extend(spans.clone().map(|(start, length)| bytes.get(start as usize..(start + length) as usize)));
                if *copies { builder.copy(bytes, spans) } else { builder.share(&bytes.clone().into(), spans) }
            }
            let is_good = |value: &&[u8]| !is_text || str::from_utf8(value).is_ok();
            let expected: Option<Vec<_>> = expected.into_iter().map(|value| value.filter(is_good)).collect();
            let column = builder.finish(None).map(|column| {
                column.to_data().validate_full().unwrap();
                if is_text { column.as_string_view().clone().to_binary_view() } else { column.as_binary_view().clone() }
            });
            prop_assert_eq!(column.as_ref().map(|column| column.iter().flatten().collect::<Vec<_>>()), expected);
        }
    }

    proptest! {
        #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn substrings_are_valid_and_equal_those_of_str(lines in prop::collection::vec("( |é|a|long-enough-word){0,40}", 1..8)) {
            let column = StringViewArray::from_iter_values(&lines);
            let (mut parts, mut expected) = (Substrings::new(&column, 0), Vec::new());
            for (row, line) in lines.iter().enumerate() {
                let (whole, middle) = (parts.whole(row), line.floor_char_boundary(line.len() / 2));
                parts.split(&whole, b' ');
                parts.push(&whole, middle..line.len());
                expected.extend(line.split(' ').chain([&line[middle..]]));
            }
            let parts = parts.finish(None);
            parts.to_data().validate_full().unwrap();
            prop_assert_eq!(parts.as_string_view().iter().flatten().collect::<Vec<_>>(), expected);
        }
    }

    #[test]
    fn a_length_that_has_wrapped_around_is_refused() {
        let mut builder = ViewBuilder::new(true, 0);
        builder.copy(b"'a fairly long text'", [(1, u32::MAX)].into_iter());
        assert!(builder.finish(None).is_none());
    }

    #[test]
    fn rows_of_other_columns_keep_their_buffers() {
        let [one, other] = ["the first long text", "the second long text"].map(|text| vec!["a", text].into());
        let mut builder = ViewBuilder::new(true, 0);
        [&one, &other, &one].into_iter().for_each(|column| builder.take(column, [1, 0].into_iter()));
        let column = builder.finish(None).unwrap();
        column.to_data().validate_full().unwrap();
        let texts: Vec<_> = column.as_string_view().iter().flatten().collect();
        assert_eq!(texts, ["the first long text", "a", "the second long text", "a", "the first long text", "a"]);

        let mut builder = ViewBuilder::new(true, 0);
        builder.take(&one, [2].into_iter());
        assert!(builder.finish(None).is_none());
    }
}
