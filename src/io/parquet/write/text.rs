//! Byte arrays: as dictionary codes while few are distinct, and from then on with their lengths
//! listed apart, less the prefix that each shares with the one before if that saves much.

use std::hash::BuildHasher;
use std::hint::select_unpredictable;
use std::sync::{Arc, Weak};

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Int32Type};
use parquet::basic::Encoding;

use super::bounds::TextBounds;
use super::chunk::{Statistics, Values};
use super::codec::Codec;
use super::dictionary::{self, Dictionary};
use super::pages::PageWriter;
use super::recycle;
use crate::data::plain;
use crate::error::Result;
use crate::io::parquet::encoding::{bits, delta, vectorized};
use crate::memory::{KIB, MIB};

const PAGE_BYTES: usize = 128 * KIB;
const DICTIONARY_BYTES: usize = MIB;
/// After a dictionary has failed, this many chunks go without trying one.
const DICTIONARY_PAUSE: usize = 3;
const INLINE_BYTES: usize = 12;
/// The most that a copy of fixed size writes.
const SPARE_BYTES: usize = 64;

pub struct Texts {
    is_text: bool,
    /// `None` once the chunk has given up its dictionary.
    coded: Option<Coded>,
    listed: Listed,
    bounds: TextBounds,
    pause: usize,
}

impl Texts {
    pub fn new(data_type: &DataType) -> Self {
        let (listed, bounds) = Default::default();
        Self { is_text: *data_type == DataType::Utf8View, coded: Some(Coded::default()), listed, bounds, pause: 0 }
    }
}

impl Values for Texts {
    fn push(&mut self, values: &ArrayRef) -> Result<bool> {
        let Some(coded) = &mut self.coded else {
            self.listed.push(&Cells::new(&plain(values)), &mut self.bounds);
            return Ok(true);
        };
        let count = coded.codes.len();
        if coded.push(values).is_none() {
            coded.codes.truncate(count);
            self.pause = DICTIONARY_PAUSE;
            return Ok(false);
        }
        Ok(true)
    }

    fn page_is_full(&self) -> bool {
        self.listed.filled >= PAGE_BYTES
    }

    fn end_page(&mut self, out: &mut PageWriter, codec: &mut Codec) -> Result<()> {
        if self.coded.is_none() { self.listed.write(out, codec) } else { Ok(()) }
    }

    fn settle(&mut self, out: &mut PageWriter, codec: &mut Codec) -> Result<()> {
        let Some(coded) = self.coded.take().filter(|coded| !coded.codes.is_empty()) else {
            return self.listed.write(out, codec);
        };
        coded.found.keys.iter().for_each(|entry| self.bounds.add(&coded.plain[entry.start..][..entry.length()]));
        out.write_coded(&coded.plain, coded.found.keys.len(), &coded.codes, codec)
    }

    fn finish(&mut self, out: &mut PageWriter, codec: &mut Codec) -> Result<Statistics> {
        let distinct = self.coded.as_ref().map(|coded| coded.found.keys.len());
        let count = self.coded.as_ref().map_or(0, |coded| coded.codes.len());
        self.settle(out, codec)?;
        self.listed.shares_prefixes = None;
        self.coded = (self.pause == 0).then(|| Coded { codes: Vec::with_capacity(count), ..Coded::default() });
        self.pause = self.pause.saturating_sub(1);
        Ok(Statistics { bounds: self.bounds.take(self.is_text), distinct })
    }

    fn held_bytes(&self) -> usize {
        let coded = |coded: &Coded| {
            4 * (coded.codes.len() + coded.translated.len()) + coded.plain.len() + coded.found.held_bytes()
        };
        self.coded.as_ref().map_or(0, coded) + self.listed.filled + 8 * self.listed.lengths.len()
    }
}

/// An array of views, whose values are found without a branch on where they are kept.
struct Cells<'a> {
    views: &'a [u128],
    /// The views' own bytes, then the array's buffers.
    sources: Vec<&'a [u8]>,
}

/// A value, and whatever follows it in memory, so that it can be read in whole words.
#[derive(Clone, Copy, Default)]
struct Cell<'a> {
    onward: &'a [u8],
    length: usize,
}

impl<'a> Cells<'a> {
    fn new(array: &'a ArrayRef) -> Self {
        let (views, buffers) = match array.as_string_view_opt() {
            Some(texts) => (texts.views(), texts.data_buffers()),
            None => (array.as_binary_view().views(), array.as_binary_view().data_buffers()),
        };
        let sources = std::iter::once(views.inner()).chain(buffers.iter()).map(|buffer| buffer.as_slice());
        Self { views, sources: sources.collect() }
    }

    #[inline(always)]
    fn get(&self, row: usize) -> Cell<'a> {
        let (length, place) = (self.views[row] as u32 as usize, (self.views[row] >> 64) as u64);
        let is_inline = length <= INLINE_BYTES;
        let source = select_unpredictable(is_inline, 0, place as u32 as usize + 1);
        let start = select_unpredictable(is_inline, 16 * row + 4, (place >> 32) as usize);
        Cell { onward: &self.sources[source][start..], length }
    }
}

impl<'a> Cell<'a> {
    #[inline(always)]
    fn bytes(self) -> &'a [u8] {
        &self.onward[..self.length]
    }

    /// The length of the prefix that both have.
    #[inline(always)]
    fn shared(self, other: Cell) -> usize {
        let (most, mut at) = (self.length.min(other.length), 0);
        loop {
            let difference = bits::padded(&self.onward[at..]) ^ bits::padded(&other.onward[at..]);
            at += difference.trailing_zeros() as usize / 8;
            if difference != 0 || at >= most {
                return at.min(most);
            }
        }
    }

    /// Eight bytes from `at`, which is within the value or at its end, as a number in their order.
    #[inline(always)]
    fn word(self, at: usize) -> u64 {
        let beyond = u64::MAX.unbounded_shr(8 * (self.length - at).min(8) as u32);
        (bits::padded(&self.onward[at..]) as u64).swap_bytes() & !beyond
    }
}

/// A chunk's values as codes, and their dictionary.
#[derive(Default)]
struct Coded {
    codes: Vec<u32>,
    found: Dictionary<Entry>,
    /// The dictionary page.
    plain: Vec<u8>,
    /// The dictionary of the last input that was itself coded, and our code for each entry that was met.
    input: Option<Weak<dyn Array>>,
    translated: Vec<u32>,
}

struct Entry {
    /// The view of a short value, or the length of a long one.
    head: u128,
    start: usize,
}

impl Entry {
    fn length(&self) -> usize {
        self.head as u32 as usize
    }
}

impl Coded {
    const UNKNOWN: u32 = u32::MAX;

    /// Gives `None` if the dictionary no longer pays.
    fn push(&mut self, values: &ArrayRef) -> Option<()> {
        let start = self.codes.len();
        let mut codes = std::mem::take(&mut self.codes);
        codes.resize(start + values.len(), 0);
        let outcome = self.encode(values, start, &mut codes[start..]);
        self.codes = codes;
        outcome
    }

    fn encode(&mut self, values: &ArrayRef, seen: usize, codes: &mut [u32]) -> Option<()> {
        if let Some(input) = values.as_dictionary_opt::<Int32Type>().filter(|input| input.values().len() <= 1 << 16) {
            let identity = Arc::downgrade(input.values());
            if !self.input.as_ref().is_some_and(|known| known.ptr_eq(&identity)) {
                (self.input, self.translated) = (Some(identity), vec![Self::UNKNOWN; input.values().len()]);
            }
            let (cells, mut translated) = (Cells::new(input.values()), std::mem::take(&mut self.translated));
            for (row, (&key, code)) in input.keys().values().iter().zip(codes).enumerate() {
                let known = &mut translated[key as usize];
                if *known == Self::UNKNOWN {
                    *known = self.code(&cells, key as usize, seen + row)?;
                }
                *code = *known;
            }
            self.translated = translated;
            return Some(());
        }
        let values = plain(values);
        let cells = Cells::new(&values);
        for (row, code) in codes.iter_mut().enumerate() {
            *code = self.code(&cells, row, seen + row)?;
        }
        Some(())
    }

    #[inline(always)]
    fn code(&mut self, cells: &Cells, row: usize, seen: usize) -> Option<u32> {
        let view = cells.views[row];
        if view as u32 as usize <= INLINE_BYTES {
            let hash = dictionary::hash(view as u64, (view >> 64) as u64);
            return self
                .found
                .find(hash, |entry| entry.head == view)
                .or_else(|| self.add(hash, view, cells.get(row), seen));
        }
        let cell = cells.get(row);
        let (head, hash) = (cell.length as u128, foldhash::fast::FixedState::default().hash_one(cell.bytes()) as u16);
        let is_same = |entry: &Entry| entry.head == head && self.plain[entry.start..].starts_with(cell.bytes());
        self.found.find(hash, is_same).or_else(|| self.add(hash, head, cell, seen))
    }

    #[cold]
    fn add(&mut self, hash: u16, head: u128, cell: Cell, seen: usize) -> Option<u32> {
        if self.plain.len() + cell.length > DICTIONARY_BYTES {
            return None;
        }
        let code = self.found.add(hash, Entry { head, start: self.plain.len() + 4 }, seen)?;
        self.plain.extend_from_slice(&(cell.length as u32).to_le_bytes());
        self.plain.extend_from_slice(cell.bytes());
        Some(code)
    }
}

/// An open page of `DELTA_LENGTH_BYTE_ARRAY` or, with prefixes, `DELTA_BYTE_ARRAY`.
#[derive(Default)]
struct Listed {
    /// Settled by the first values of a chunk.
    shares_prefixes: Option<bool>,
    prefixes: Vec<i32>,
    /// Those of what is left of each value, which fill `bytes` up to `filled`.
    lengths: Vec<i32>,
    bytes: Vec<u8>,
    filled: usize,
}

impl Listed {
    fn push(&mut self, cells: &Cells, bounds: &mut TextBounds) {
        let shares_prefixes = *self.shares_prefixes.get_or_insert_with(|| {
            let rows = (1..cells.views.len()).step_by(cells.views.len() / 64 + 1);
            let saved = |row| (cells.get(row).shared(cells.get(row - 1)), cells.get(row).length);
            let (shared, all) = rows.map(saved).fold((0, 0), |sums, (shared, all)| (sums.0 + shared, sums.1 + all));
            5 * shared > all
        });
        let extremes = vectorized(
            #[inline(always)]
            || if shares_prefixes { self.append::<true>(cells) } else { self.append::<false>(cells) },
        );
        bounds.add(extremes.least.bytes());
        bounds.add(extremes.greatest.bytes());
    }

    #[inline(always)]
    fn append<'a, const PREFIXES: bool>(&mut self, cells: &Cells<'a>) -> Extremes<'a> {
        let (rows, start) = (cells.views.len(), self.lengths.len());
        let room = self.filled + cells.views.iter().map(|&view| view as u32 as usize).sum::<usize>() + SPARE_BYTES;
        self.bytes.resize(self.bytes.len().max(room), 0);
        self.lengths.resize(start + rows, 0);
        self.prefixes.resize(start + rows, 0);
        // If the rows are sorted, these two are never passed.
        let mut extremes = Extremes { least: cells.get(0), greatest: cells.get(0), at: 0, words: [0; 2] };
        extremes = extremes.with(cells.get(rows - 1), PREFIXES);
        let (out, mut filled, mut previous) = (&mut self.bytes[..], self.filled, Cell::default());
        for (row, (length, prefix)) in self.lengths[start..].iter_mut().zip(&mut self.prefixes[start..]).enumerate() {
            let cell = cells.get(row);
            let shared = if PREFIXES { cell.shared(previous) } else { 0 };
            let (suffix, size) = (&cell.onward[shared..], cell.length - shared);
            match suffix.first_chunk::<SPARE_BYTES>() {
                Some(chunk) if size <= SPARE_BYTES => out[filled..][..SPARE_BYTES].copy_from_slice(chunk),
                _ => out[filled..][..size].copy_from_slice(&suffix[..size]),
            }
            (*length, *prefix, filled, previous) = (size as i32, shared as i32, filled + size, cell);
            // The value before is between the extremes, so it has the prefix that they share.
            if shared < extremes.at || !extremes.surround(cell) {
                extremes = extremes.with(cell, PREFIXES);
            }
        }
        self.filled = filled;
        extremes
    }

    fn write(&mut self, out: &mut PageWriter, codec: &mut Codec) -> Result<()> {
        let shares_prefixes = self.shares_prefixes == Some(true);
        let encoding = if shares_prefixes { Encoding::DELTA_BYTE_ARRAY } else { Encoding::DELTA_LENGTH_BYTE_ARRAY };
        out.write_waiting(encoding, codec, |_, page| {
            if shares_prefixes {
                delta::encode(&self.prefixes, page);
            }
            delta::encode(&self.lengths, page);
            &self.bytes[..self.filled]
        })?;
        if self.filled > 0 && self.bytes.len() > 8 * self.filled.max(PAGE_BYTES / 8) {
            self.bytes = Vec::new();
        }
        self.filled = 0;
        recycle(&mut self.lengths);
        recycle(&mut self.prefixes);
        Ok(())
    }
}

/// The least and the greatest value so far.
#[derive(Clone, Copy)]
struct Extremes<'a> {
    least: Cell<'a>,
    greatest: Cell<'a>,
    /// Both are the same up to here, and go on with these words.
    at: usize,
    words: [u64; 2],
}

impl<'a> Extremes<'a> {
    /// Whether one word shows that `cell`, which is like both up to `at`, is between them.
    #[inline(always)]
    fn surround(&self, cell: Cell) -> bool {
        let word = cell.word(self.at);
        (self.words[0] < word) & (word < self.words[1])
    }

    #[inline(never)]
    fn with(mut self, cell: Cell<'a>, skips_prefix: bool) -> Self {
        if cell.bytes() < self.least.bytes() {
            self.least = cell;
        } else if cell.bytes() > self.greatest.bytes() {
            self.greatest = cell;
        } else {
            return self;
        }
        self.at = if skips_prefix { self.least.shared(self.greatest) } else { 0 };
        self.words = [self.least.word(self.at), self.greatest.word(self.at)];
        self
    }
}
