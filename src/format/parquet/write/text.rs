//! Byte arrays: as dictionary codes while few are distinct, and from then on [`Listed`].

use std::hash::BuildHasher;
use std::sync::{Arc, Weak};

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Int32Type};

use super::bloom::Hashes;
use super::bounds::TextBounds;
use super::codec::Codec;
use super::dictionary::{self, Dictionary};
use super::listed::{Cell, Cells, INLINE_BYTES, Listed};
use super::pages::PageWriter;
use super::values::{Statistics, Values};
use crate::data::plain;
use crate::error::Result;
use crate::format::writer::ParquetOptions;
use crate::memory::MIB;

const DICTIONARY_BYTES: usize = MIB;
/// After a dictionary has failed, this many chunks go without trying one.
const DICTIONARY_PAUSE: usize = 3;

pub struct Texts {
    is_text: bool,
    /// `None` once the chunk has given up its dictionary.
    coded: Option<Coded>,
    listed: Listed,
    /// Of the pages that are written, and of the open page of `listed`.
    bounds: TextBounds,
    page_bounds: TextBounds,
    pause: usize,
}

impl Texts {
    pub fn new(data_type: &DataType, options: &ParquetOptions) -> Self {
        let (listed, (bounds, page_bounds)) = (Listed::new(options.is_version_1), Default::default());
        Self {
            is_text: *data_type == DataType::Utf8View,
            coded: Some(Coded::default()),
            listed,
            bounds,
            page_bounds,
            pause: 0,
        }
    }

    fn write_listed(&mut self, out: &mut PageWriter, codec: &mut Codec) -> Result<()> {
        self.bounds.merge(&self.page_bounds);
        out.bound_waiting(|_| self.page_bounds.take(self.is_text));
        self.listed.write(out, codec)
    }
}

impl Values for Texts {
    fn push(&mut self, values: &ArrayRef) -> Result<bool> {
        let Some(coded) = &mut self.coded else {
            self.listed.push(&Cells::new(&plain(values)), &mut self.page_bounds);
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

    fn hash(&self, values: &ArrayRef, hashes: &mut Hashes) {
        let values = plain(values);
        let cells = Cells::new(&values);
        (0..values.len()).for_each(|row| hashes.add(cells.get(row).bytes()));
    }

    fn page_is_full(&self) -> bool {
        self.listed.is_full()
    }

    fn end_page(&mut self, out: &mut PageWriter, codec: &mut Codec) -> Result<()> {
        if self.coded.is_none() { self.write_listed(out, codec) } else { Ok(()) }
    }

    fn settle(&mut self, out: &mut PageWriter, codec: &mut Codec) -> Result<()> {
        let Some(coded) = self.coded.take().filter(|coded| !coded.codes.is_empty()) else {
            return self.write_listed(out, codec);
        };
        let entries = &coded.found.keys;
        self.bounds = coded.bounds(entries);
        // Codes are given in order of appearance, so a page of sorted values has a narrow range of them.
        out.bound_waiting(|values| {
            let codes = coded.codes[values].iter();
            let (least, greatest) = codes.fold((u32::MAX, 0), |(low, high), &code| (low.min(code), high.max(code)));
            let used = &entries[least as usize..=greatest as usize];
            let is_narrow = used.len() <= entries.len() / 2 + 1;
            if is_narrow { coded.bounds(used) } else { self.bounds.clone() }.take(self.is_text)
        });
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
        self.coded.as_ref().map_or(0, coded) + self.listed.held_bytes()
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

    fn bounds(&self, entries: &[Entry]) -> TextBounds {
        let mut bounds = TextBounds::default();
        entries.iter().for_each(|entry| bounds.add(&self.plain[entry.start..][..entry.length()]));
        bounds
    }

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
