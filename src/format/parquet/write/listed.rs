//! Byte arrays with their lengths listed apart, and without the prefix that each shares with the
//! one before if that saves much. What is left often needs no compression.

use std::hint::select_unpredictable;

use arrow::array::{ArrayRef, AsArray};
use parquet::basic::Encoding;

use super::bounds::TextBounds;
use super::codec::Codec;
use super::pages::PageWriter;
use super::values::recycle;
use crate::data::cpu::vectorized;
use crate::error::Result;
use crate::format::parquet::encoding::{bits, delta};
use crate::memory::KIB;

const PAGE_BYTES: usize = 128 * KIB;
/// The longest value that a view holds in itself.
pub const INLINE_BYTES: usize = 12;
/// The most that a copy of fixed size writes.
const SPARE_BYTES: usize = 64;

/// An array of views, whose values are found without a branch on where they are kept.
pub struct Cells<'a> {
    pub views: &'a [u128],
    /// The views' own bytes, then the array's buffers.
    sources: Vec<&'a [u8]>,
}

/// A value, and whatever follows it in memory, so that it can be read in whole words.
#[derive(Clone, Copy, Default)]
pub struct Cell<'a> {
    onward: &'a [u8],
    pub length: usize,
}

impl<'a> Cells<'a> {
    pub fn new(array: &'a ArrayRef) -> Self {
        let (views, buffers) = match array.as_string_view_opt() {
            Some(texts) => (texts.views(), texts.data_buffers()),
            None => (array.as_binary_view().views(), array.as_binary_view().data_buffers()),
        };
        let sources = std::iter::once(views.inner()).chain(buffers.iter()).map(|buffer| buffer.as_slice());
        Self { views, sources: sources.collect() }
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Cell<'a> {
        let (length, place) = (self.views[row] as u32 as usize, (self.views[row] >> 64) as u64);
        let is_inline = length <= INLINE_BYTES;
        let source = select_unpredictable(is_inline, 0, place as u32 as usize + 1);
        let start = select_unpredictable(is_inline, 16 * row + 4, (place >> 32) as usize);
        Cell { onward: &self.sources[source][start..], length }
    }
}

impl<'a> Cell<'a> {
    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        &self.onward[..self.length]
    }

    /// The length of the prefix that both have.
    #[inline(always)]
    fn shared(self, other: Cell) -> usize {
        let (most, mut at) = (self.length.min(other.length), 0);
        while let Some((left, right)) = self.onward[at..].first_chunk().zip(other.onward[at..].first_chunk()) {
            let same = bits::same_bytes(left, right);
            if same < 32 || at + 32 >= most {
                return most.min(at + same);
            }
            at += 32;
        }
        shared_prefix(self.bytes(), other.bytes())
    }

    /// Eight bytes from `at`, which is within the value or at its end, as a number in their order.
    #[inline(always)]
    fn word(self, at: usize) -> u64 {
        let beyond = u64::MAX.unbounded_shr(8 * (self.length - at).min(8) as u32);
        (bits::padded(&self.onward[at..]) as u64).swap_bytes() & !beyond
    }

    /// Writes what follows the first `skipped` bytes, and perhaps more.
    #[inline(always)]
    fn write(self, skipped: usize, out: &mut [u8]) {
        let (rest, size) = (&self.onward[skipped..], self.length - skipped);
        match rest.first_chunk::<SPARE_BYTES>() {
            Some(chunk) if size <= SPARE_BYTES => out[..SPARE_BYTES].copy_from_slice(chunk),
            _ => copy(&rest[..size], out),
        }
    }
}

#[cold]
fn shared_prefix(left: &[u8], right: &[u8]) -> usize {
    left.iter().zip(right).take_while(|(left, right)| left == right).count()
}

/// Kept apart, or the compiler joins it with the copy of fixed size.
#[inline(never)]
fn copy(bytes: &[u8], out: &mut [u8]) {
    out[..bytes.len()].copy_from_slice(bytes);
}

/// An open page of `DELTA_LENGTH_BYTE_ARRAY` or, with prefixes, `DELTA_BYTE_ARRAY`.
#[derive(Default)]
pub struct Listed {
    /// Whether the page is written as `PLAIN` after all, for readers that know neither.
    is_plain: bool,
    /// Settled by the first values of a chunk.
    pub shares_prefixes: Option<bool>,
    prefixes: Vec<i32>,
    /// Those of what is left of each value, which fill `bytes` up to `filled`.
    lengths: Vec<i32>,
    bytes: Vec<u8>,
    filled: usize,
}

impl Listed {
    pub fn new(is_plain: bool) -> Self {
        Self { is_plain, ..Self::default() }
    }

    pub fn is_full(&self) -> bool {
        self.filled >= PAGE_BYTES
    }

    pub fn held_bytes(&self) -> usize {
        self.filled + 4 * (self.lengths.len() + self.prefixes.len())
    }

    /// Takes one value or more.
    pub fn push(&mut self, cells: &Cells, bounds: &mut TextBounds) {
        let shares_prefixes = *self.shares_prefixes.get_or_insert_with(|| {
            let rows = (1..cells.views.len()).step_by(cells.views.len() / 64 + 1);
            let saved = |row| (cells.get(row).shared(cells.get(row - 1)), cells.get(row).length);
            let (shared, all) = rows.map(saved).fold((0, 0), |sums, (shared, all)| (sums.0 + shared, sums.1 + all));
            !self.is_plain && 5 * shared > all
        });
        let start = self.lengths.len();
        self.lengths.extend(cells.views.iter().map(|&view| view as i32));
        self.prefixes.resize(if shares_prefixes { self.lengths.len() } else { 0 }, 0);
        let (lengths, prefixes) = (&mut self.lengths[start..], self.prefixes.get_mut(start..).unwrap_or_default());
        let total: usize = lengths.iter().map(|&length| length as u32 as usize).sum();
        self.bytes.resize(self.bytes.len().max(self.filled + total + SPARE_BYTES), 0);
        let are_inline = lengths.iter().fold(true, |all, &length| all & (length as usize <= INLINE_BYTES));
        let out = &mut self.bytes[self.filled..];
        self.filled += match (are_inline, shares_prefixes) {
            (true, false) => append_inline(cells.views, out, bounds),
            (false, false) => append_whole(cells, out, bounds),
            (true, true) => append_inline_suffixes(cells.views, prefixes, out, bounds),
            (false, true) => append_suffixes(cells, prefixes, out, bounds),
        };
        lengths.iter_mut().zip(prefixes).for_each(|(length, prefix)| *length -= *prefix);
    }

    pub fn write(&mut self, out: &mut PageWriter, codec: &mut Codec) -> Result<()> {
        let shares_prefixes = self.shares_prefixes == Some(true);
        let encoding = match (self.is_plain, shares_prefixes) {
            (true, _) => Encoding::PLAIN,
            (false, true) => Encoding::DELTA_BYTE_ARRAY,
            (false, false) => Encoding::DELTA_LENGTH_BYTE_ARRAY,
        };
        out.write_waiting(encoding, codec, |_, page| {
            if self.is_plain {
                let mut rest = &self.bytes[..];
                for &length in &self.lengths {
                    page.extend_from_slice(&length.to_le_bytes());
                    page.extend_from_slice(&rest[..length as usize]);
                    rest = &rest[length as usize..];
                }
                return &[];
            }
            if shares_prefixes {
                delta::encode(&self.prefixes, page);
            }
            delta::encode(&self.lengths, page);
            &self.bytes[..self.filled]
        })?;
        if !self.lengths.is_empty() {
            if self.bytes.len() > 4 * self.filled.max(PAGE_BYTES) {
                self.bytes = Vec::new();
            }
            self.filled = 0;
            recycle(&mut self.lengths);
            recycle(&mut self.prefixes);
        }
        Ok(())
    }
}

/// The least and the greatest of some short values, each as its bytes from the top down and then its length.
struct InlineExtremes([u128; 2]);

impl InlineExtremes {
    #[inline(always)]
    fn key(view: u128) -> u128 {
        (view >> 32).swap_bytes() | u128::from(view as u32)
    }

    /// If the rows are sorted, the first and the last are never passed.
    fn new(views: &[u128]) -> Self {
        let ends = [views[0], views[views.len() - 1]].map(Self::key);
        Self([ends[0].min(ends[1]), ends[0].max(ends[1])])
    }

    #[inline(always)]
    fn add(&mut self, view: u128) {
        let (key, [least, greatest]) = (Self::key(view), self.0);
        if key.wrapping_sub(least) > greatest - least {
            std::hint::cold_path();
            self.0 = [least.min(key), greatest.max(key)];
        }
    }

    fn report(self, bounds: &mut TextBounds) {
        self.0.iter().for_each(|&key| bounds.add(&key.to_be_bytes()[..key as u32 as usize]));
    }
}

// Each of these four writes values to `out`, and returns the bytes that they take.

fn append_inline(views: &[u128], out: &mut [u8], bounds: &mut TextBounds) -> usize {
    let (mut filled, mut extremes) = (0, InlineExtremes::new(views));
    for view in views {
        out[filled..filled + INLINE_BYTES].copy_from_slice(&bytemuck::bytes_of(view)[4..]);
        filled += *view as u32 as usize;
        extremes.add(*view);
    }
    extremes.report(bounds);
    filled
}

fn append_inline_suffixes(views: &[u128], prefixes: &mut [i32], out: &mut [u8], bounds: &mut TextBounds) -> usize {
    vectorized(
        #[inline(always)]
        || {
            let (mut filled, mut previous, mut extremes) = (0, 0, InlineExtremes::new(views));
            for (&view, prefix) in views.iter().zip(prefixes) {
                let shared = (((view ^ previous) >> 32).trailing_zeros() / 8).min(view as u32).min(previous as u32);
                out[filled..filled + 16].copy_from_slice(&(view >> 32).wrapping_shr(8 * shared).to_le_bytes());
                (*prefix, filled, previous) = (shared as i32, filled + (view as u32 - shared) as usize, view);
                extremes.add(view);
            }
            extremes.report(bounds);
            filled
        },
    )
}

fn append_whole(cells: &Cells, out: &mut [u8], bounds: &mut TextBounds) -> usize {
    let mut filled = 0;
    let heads = || cells.views.iter().map(|view| ((view >> 32) as u32).swap_bytes());
    let (least, greatest) = vectorized(
        #[inline(always)]
        || {
            let mut rest = &mut *out;
            for row in 0..cells.views.len() {
                let cell = cells.get(row);
                cell.write(0, rest);
                rest = &mut rest[cell.length..];
                filled += cell.length;
            }
            heads().fold((u32::MAX, 0), |(least, greatest), head| (least.min(head), greatest.max(head)))
        },
    );
    // A view has its value's first four bytes, which rule out most rows.
    let rows = heads().enumerate().filter(|&(_, head)| head == least || head == greatest);
    rows.for_each(|(row, _)| bounds.add(cells.get(row).bytes()));
    filled
}

fn append_suffixes(cells: &Cells, prefixes: &mut [i32], out: &mut [u8], bounds: &mut TextBounds) -> usize {
    // If the rows are sorted, the first and the last are never passed.
    let mut extremes = [cells.get(0); 2];
    vectorized(
        #[inline(always)]
        || {
            let (mut at, mut above, mut span) = widen(&mut extremes, cells.get(prefixes.len() - 1));
            let (mut filled, mut previous) = (0, Cell::default());
            for (row, prefix) in prefixes.iter_mut().enumerate() {
                let cell = cells.get(row);
                let shared = cell.shared(previous);
                cell.write(shared, &mut out[filled..]);
                (*prefix, filled, previous) = (shared as i32, filled + cell.length - shared, cell);
                // The value before is between the extremes, so it has the prefix that they share.
                if shared < at || cell.word(at).wrapping_sub(above) >= span {
                    (at, above, span) = widen(&mut extremes, cell);
                }
            }
            extremes.iter().for_each(|cell| bounds.add(cell.bytes()));
            filled
        },
    )
}

/// Makes the least and the greatest value cover `cell`. Returns the length of the prefix that they
/// share, and the first and the count of the words after it that are strictly between theirs.
#[cold]
#[inline(never)]
fn widen<'a>([least, greatest]: &mut [Cell<'a>; 2], cell: Cell<'a>) -> (usize, u64, u64) {
    if cell.bytes() < least.bytes() {
        *least = cell;
    } else if cell.bytes() > greatest.bytes() {
        *greatest = cell;
    }
    let at = least.shared(*greatest);
    let above = least.word(at).saturating_add(1);
    (at, above, greatest.word(at).saturating_sub(above))
}
