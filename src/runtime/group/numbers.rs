//! Numbers the distinct rows of some integer columns.
//!
//! Each column takes only the bits that its range needs, so most keys pack into one word. A key of
//! few bits is its own index into an array; any other is hashed. When a value falls outside its
//! column's range, that range at least doubles and the keys are packed again.

use arrow::buffer::ScalarBuffer;

use super::index::{HashIndex, mix, narrow};
use crate::data::cpu::{extend_prefetching, prefetch_ahead};

/// An array of this many ids is always worth having. A larger one must not be too sparse.
const FREE_SLOTS: usize = 1 << 18;
const MOST_SLOTS_PER_KEY: usize = 16;
/// A range this wide would hardly share a word, and may as well never grow again.
const MOST_PACKED_BITS: u32 = 48;

/// One column of a key, with no NULL.
pub enum Lane {
    Zeros,
    Narrow(ScalarBuffer<i32>),
    Wide(ScalarBuffer<i64>),
}

/// Where a lane lies in a packed key: `value - base`, in `bits` bits.
#[derive(Clone, Copy, Default)]
struct Field {
    base: i64,
    bits: u32,
    word: usize,
    shift: u32,
}

impl Field {
    fn mask(self) -> u64 {
        !u64::MAX.unbounded_shl(self.bits)
    }

    /// The narrowest field for the values, with its spare room on both sides of them.
    fn covering(least: i64, greatest: i64) -> Self {
        let span = greatest.abs_diff(least);
        let bits = 64 - span.leading_zeros();
        let field = Self { bits: if bits > MOST_PACKED_BITS { 64 } else { bits }, ..Self::default() };
        let base = least.saturating_sub_unsigned((field.mask() - span) / 2);
        Self { base: base.min(i64::MAX.wrapping_sub_unsigned(field.mask())), ..field }
    }

    /// Adds the values to `words`, and tells whether they all fit.
    #[inline(always)]
    fn pack(self, values: impl Iterator<Item = i64>, words: &mut [u64]) -> bool {
        let mut all = 0;
        for (word, value) in words.iter_mut().zip(values) {
            let offset = value.wrapping_sub(self.base) as u64;
            all |= offset;
            *word |= offset << self.shift;
        }
        all <= self.mask()
    }
}

/// Ids count up from 0, in order of first appearance.
pub struct NumberTable {
    /// Empty until the first rows come.
    fields: Vec<Field>,
    /// The words in a key.
    width: usize,
    keys: Vec<u64>,
    /// For each packed key, one more than its id, or 0. While this is empty, `index` is in use.
    direct: Vec<u32>,
    most_direct_slots: usize,
    index: HashIndex,
    /// The batch in hand, word by word.
    packed: Vec<u64>,
    hashes: Vec<u32>,
}

impl NumberTable {
    /// The array that is indexed by key may take up to `direct_bytes`.
    pub fn new(direct_bytes: usize) -> Self {
        Self {
            fields: Vec::new(),
            width: 1,
            keys: Vec::new(),
            direct: Vec::new(),
            most_direct_slots: direct_bytes / 4,
            index: HashIndex::default(),
            packed: Vec::new(),
            hashes: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.keys.len() / self.width
    }

    pub fn bytes(&self) -> usize {
        8 * self.keys.len() + 4 * self.direct.len() + self.index.bytes()
    }

    pub fn clear(&mut self) {
        self.fields.clear();
        self.keys.clear();
        self.direct.clear();
        self.index.reset(0);
    }

    /// Replaces `ids` with those of the `rows` rows, which are not 0, and appends to `new_rows` a row for each new id.
    pub fn assign(&mut self, lanes: &[Lane], rows: usize, ids: &mut Vec<u32>, new_rows: &mut Vec<u32>) {
        if self.direct.is_empty() && self.direct_slots().is_some() || !self.pack(lanes, rows) {
            self.repack(lanes, ids);
            self.pack(lanes, rows);
        }
        self.look_up(rows, ids, new_rows);
    }

    /// The size of an array that is indexed by key, if that suits the keys.
    fn direct_slots(&self) -> Option<usize> {
        let slots = 1usize.checked_shl(self.fields.iter().map(|field| field.bits).sum())?;
        (slots <= FREE_SLOTS.max(MOST_SLOTS_PER_KEY * self.len()).min(self.most_direct_slots)).then_some(slots)
    }

    /// Tells whether every value fits its field.
    fn pack(&mut self, lanes: &[Lane], rows: usize) -> bool {
        self.packed.clear();
        self.packed.resize(self.width * rows, 0);
        let mut fields = self.fields.iter().zip(lanes);
        !self.fields.is_empty()
            && fields.all(|(field, lane)| {
                let words = &mut self.packed[field.word * rows..][..rows];
                match lane {
                    Lane::Zeros => field.base == 0 || field.pack(std::iter::repeat(0), words),
                    Lane::Narrow(values) => field.pack(values.iter().map(|&value| value.into()), words),
                    Lane::Wide(values) => field.pack(values.iter().copied(), words),
                }
            })
    }

    /// Lays the key out so that it holds these lanes' values too. The ids stay as they are.
    #[cold]
    fn repack(&mut self, lanes: &[Lane], scratch: &mut Vec<u32>) {
        let count = self.len();
        let unpack = |field: &Field| {
            let offsets = self.keys.chunks_exact(self.width).map(|key| key[field.word] >> field.shift & field.mask());
            Lane::Wide(offsets.map(|offset| field.base.wrapping_add_unsigned(offset)).collect())
        };
        let stored: Vec<_> = self.fields.iter().map(unpack).collect();
        let (mut word, mut shift) = (0, 0);
        let fields = lanes.iter().enumerate().map(|(at, lane)| {
            let (mut least, mut greatest) = match lane {
                Lane::Zeros => (0, 0),
                Lane::Narrow(values) => range(values.iter().map(|&value| value.into())),
                Lane::Wide(values) => range(values.iter().copied()),
            };
            if let Some(old) = self.fields.get(at) {
                (least, greatest) = (least.min(old.base), greatest.max(old.base.wrapping_add_unsigned(old.mask())));
            }
            let field = Field::covering(least, greatest);
            if shift + field.bits > 64 {
                (word, shift) = (word + 1, 0);
            }
            shift += field.bits;
            Field { word, shift: (shift - field.bits) % 64, ..field }
        });
        self.fields = fields.collect();
        self.direct = vec![0; self.direct_slots().unwrap_or(0)];
        self.index.reset(if self.direct.is_empty() { count } else { 0 });
        self.keys.clear();
        self.width = word + 1;
        if count > 0 {
            self.pack(&stored, count);
            self.look_up(count, scratch, &mut Vec::new());
            (self.packed, self.hashes) = (Vec::new(), Vec::new());
        }
    }

    fn look_up(&mut self, rows: usize, ids: &mut Vec<u32>, new_rows: &mut Vec<u32>) {
        let Self { width, keys, index, packed, hashes, .. } = self;
        let (width, first) = (*width, &packed[..rows]);
        if !self.direct.is_empty() {
            let direct = self.direct.as_mut_slice();
            ids.clear();
            extend_prefetching(ids, direct, first, |key| key as usize, |key| direct[key as usize].wrapping_sub(1));
            if ids.iter().fold(0, |all, id| all | id) != u32::MAX {
                return;
            }
            for (row, (id, &key)) in ids.iter_mut().zip(first).enumerate().filter(|(_, (id, _))| **id == u32::MAX) {
                if direct[key as usize] == 0 {
                    keys.push(key);
                    new_rows.push(row as u32);
                    direct[key as usize] = keys.len() as u32;
                }
                *id = direct[key as usize] - 1;
            }
            return;
        }
        hashes.clear();
        if width == 1 {
            hashes.extend(first.iter().map(|&key| narrow(mix(key, 0))));
            index.guess(hashes, ids);
            let ids = &mut ids[..rows];
            for (row, &key) in first.iter().enumerate() {
                prefetch_ahead(keys, ids, row, |id| id as usize);
                if keys.get(ids[row] as usize) == Some(&key) {
                    continue;
                } else if row > 0 && first[row - 1] == key {
                    ids[row] = ids[row - 1];
                } else {
                    ids[row] = index.find_or_add(hashes[row], |id| keys[id] == key);
                    if ids[row] as usize == keys.len() {
                        keys.push(key);
                        new_rows.push(row as u32);
                    }
                }
            }
            return;
        }
        let words = |row: usize| (0..width).map(move |word| word * rows + row).map(|at| packed[at]);
        hashes.extend((0..rows).map(|row| narrow(words(row).fold(0, |hash, word| mix(hash ^ word, 0)))));
        index.guess(hashes, ids);
        for row in 0..rows {
            prefetch_ahead(keys, ids, row, |id| id as usize * width);
            let id = &mut ids[row];
            let is_key = |id: usize| {
                let stored = keys.get(id * width..(id + 1) * width);
                stored.is_some_and(|stored| stored.iter().zip(words(row)).all(|(&stored, word)| stored == word))
            };
            if !is_key(*id as usize) {
                *id = index.find_or_add(hashes[row], is_key);
                if *id as usize * width == keys.len() {
                    keys.extend(words(row));
                    new_rows.push(row as u32);
                }
            }
        }
    }
}

fn range(values: impl Iterator<Item = i64>) -> (i64, i64) {
    values.fold((i64::MAX, i64::MIN), |(least, greatest), value| (least.min(value), greatest.max(value)))
}
