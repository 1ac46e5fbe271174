//! Finds the *group* of built rows that have a given key.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::{ArrayRef, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;

use super::packing::{OUTSIDE, Packing};
use crate::data::KeySet;
use crate::data::cpu::{pack_flags, prefetch_ahead, vectorized};
use crate::data::hash::hash_rows;
use crate::data::key::{KeyColumn, KeyValues};
use crate::error::Result;
use crate::runtime::scheduler::Workers;

/// The group of a built row that nothing can match, because of a NULL in its key.
pub const NO_GROUP: u32 = u32::MAX;

/// A bitmap serves while it has no more bits than this for each row, or is tiny.
const MOST_BITS_PER_ROW: u64 = 128;
const TINY_BITS: u64 = 1 << 19;

pub enum Index {
    /// A bit for each possible code. A key's group is the number of set bits before its own.
    Ranked {
        packing: Packing,
        bits: Vec<u64>,
        ranks: Vec<u32>,
        has_gaps: bool,
    },
    /// A key's group is one of the built rows that have it.
    Packed {
        packing: Packing,
        slots: Slots,
        codes: Vec<u64>,
    },
    Hashed {
        slots: Slots,
        keys: Vec<KeyColumn>,
    },
}

/// Probe rows, in order, each with a built row or group.
#[derive(Default)]
pub struct Pairs {
    pub probe: Vec<u32>,
    pub build: Vec<u32>,
}

impl Pairs {
    pub fn len(&self) -> usize {
        self.probe.len()
    }

    pub fn truncate(&mut self, len: usize) {
        self.probe.truncate(len);
        self.build.truncate(len);
    }

    /// Lists the rows whose word passes `test`, with no branch that depends on the outcome.
    #[inline(always)]
    fn select(&mut self, words: &[u64], test: impl Fn(u64) -> bool) {
        self.probe.resize(words.len(), 0);
        let (mut found, probe) = (0, &mut self.probe[..]);
        for (row, &word) in words.iter().enumerate() {
            probe[found] = row as u32;
            found += usize::from(test(word));
        }
        self.probe.truncate(found);
        self.build.clear();
    }
}

impl Index {
    /// Also gives each row's group, which is below `rows`.
    pub fn build(
        columns: &[ArrayRef],
        rows: usize,
        nulls_match: &[bool],
        workers: Workers,
    ) -> Result<(Self, Vec<u32>)> {
        let keys: Vec<_> = columns.iter().map(KeyColumn::new).collect();
        let packing = Packing::new(&keys, nulls_match);
        let words = workers.fill(rows, |rows, words: &mut [u64]| {
            let columns: Vec<_> = columns.iter().map(|column| column.slice(rows.start, rows.len())).collect();
            let mut own = Vec::new();
            match &packing {
                Some(packing) => {
                    packing.pack(&Vec::from_iter(columns.iter().map(KeyColumn::new)), rows.len(), &mut own)
                }
                None => hash_rows(&columns, rows.len(), &mut own),
            }
            words.copy_from_slice(&own);
        })?;
        Ok(match packing {
            Some(packing) if packing.span <= TINY_BITS.max(MOST_BITS_PER_ROW * rows as u64) => {
                Self::ranked(packing, &words, workers)?
            }
            Some(packing) => {
                let is_same = |row: usize, other: usize| words[row] == words[other];
                let (slots, groups) = Slots::build(&words, |row| words[row] != OUTSIDE, is_same, workers)?;
                (Self::Packed { packing, slots, codes: words }, groups)
            }
            None => {
                let can_match = |row| keys.iter().zip(nulls_match).all(|(key, &matches)| matches || !key.is_null(row));
                let is_same = |row, other| equal(&keys, row, &keys, other);
                let (slots, groups) = Slots::build(&words, can_match, is_same, workers)?;
                (Self::Hashed { slots, keys }, groups)
            }
        })
    }

    fn ranked(packing: Packing, codes: &[u64], workers: Workers) -> Result<(Self, Vec<u32>)> {
        // The last word stays empty, and stands for every code past the span.
        let mut bits = vec![0u64; packing.span.div_ceil(64) as usize + 1];
        for &code in codes.iter().filter(|&&code| code != OUTSIDE) {
            bits[(code / 64) as usize] |= 1 << (code % 64);
        }
        let mut set = 0;
        let before = |word: &u64| {
            set += word.count_ones();
            set - word.count_ones()
        };
        let ranks: Vec<_> = bits.iter().map(before).collect();
        let groups = workers.fill(codes.len(), |rows, groups: &mut [u32]| {
            for (group, &code) in groups.iter_mut().zip(&codes[rows]) {
                *group = if code == OUTSIDE { NO_GROUP } else { rank(&bits, &ranks, code) };
            }
        })?;
        Ok((Self::Ranked { has_gaps: u64::from(set) < packing.span, packing, bits, ranks }, groups))
    }

    /// Replaces `found` with the rows whose key is present, and their groups. `words` is scratch space.
    pub fn find(&self, columns: &[ArrayRef], rows: usize, words: &mut Vec<u64>, found: &mut Pairs) {
        let probe_keys: Vec<_> = columns.iter().map(KeyColumn::new).collect();
        match self {
            Self::Ranked { packing, bits, ranks, has_gaps } => {
                packing.pack(&probe_keys, rows, words);
                let (bits, ranks, words) = (&bits[..], &ranks[..], &words[..]);
                vectorized(
                    #[inline(always)]
                    || {
                        found.select(words, |code| is_set(bits, code));
                        found.build.resize(found.probe.len(), 0);
                        for (group, &row) in found.build.iter_mut().zip(&found.probe) {
                            let code = words[row as usize];
                            *group = if *has_gaps { rank(bits, ranks, code) } else { code as u32 };
                        }
                    },
                );
            }
            Self::Packed { packing, slots, codes } => {
                packing.pack(&probe_keys, rows, words);
                slots.find(words, found, |row, first| codes[first] == words[row]);
            }
            Self::Hashed { slots, keys } => {
                hash_rows(columns, rows, words);
                slots.find(words, found, |row, first| equal(keys, first, &probe_keys, row));
            }
        }
    }
}

impl std::fmt::Debug for Index {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_struct("Index").finish_non_exhaustive()
    }
}

impl KeySet for Index {
    fn contains(&self, keys: &ArrayRef) -> BooleanBuffer {
        let mut words = Vec::new();
        if let Self::Ranked { packing, bits, .. } = self {
            packing.pack(&[KeyColumn::new(keys)], keys.len(), &mut words);
            let (mut mask, mut flags, bits) = (Vec::with_capacity(words.len().div_ceil(64)), [0; 64], &bits[..]);
            vectorized(
                #[inline(always)]
                || {
                    for codes in words.chunks(64) {
                        for (flag, &code) in flags.iter_mut().zip(codes) {
                            *flag = is_set(bits, code).into();
                        }
                        mask.push(pack_flags(&flags).to_le());
                    }
                },
            );
            return BooleanBuffer::new(mask.into(), 0, keys.len());
        }
        let (mut found, mut mask) = (Pairs::default(), BooleanBufferBuilder::new(keys.len()));
        self.find(std::slice::from_ref(keys), keys.len(), &mut words, &mut found);
        mask.append_n(keys.len(), false);
        found.probe.iter().for_each(|&row| mask.set_bit(row as usize, true));
        mask.finish()
    }
}

#[inline(always)]
fn is_set(bits: &[u64], code: u64) -> bool {
    bits.len().checked_sub(1).is_some_and(|last| bits[((code / 64) as usize).min(last)] >> (code % 64) & 1 == 1)
}

#[inline(always)]
fn rank(bits: &[u64], ranks: &[u32], code: u64) -> u32 {
    let word = (code / 64) as usize;
    ranks[word] + (bits[word] & ((1 << (code % 64)) - 1)).count_ones()
}

/// NULL equals NULL here. A built row whose NULL must not match is never in the index.
#[inline(always)]
fn equal(left: &[KeyColumn], left_row: usize, right: &[KeyColumn], right_row: usize) -> bool {
    left.iter().zip(right).all(|(left, right)| match (left.is_null(left_row), right.is_null(right_row)) {
        (false, false) => match (&left.cells, &right.cells) {
            (KeyValues::Bytes(left), KeyValues::Bytes(right)) => left.equal(left_row, right, right_row),
            _ => left.compare_cells(left_row, right, right_row).is_eq(),
        },
        (left_is_null, right_is_null) => left_is_null == right_is_null,
    })
}

/// An open-addressed table of row numbers, at most half full, behind a filter that is a sixteenth of
/// its size. Most keys that are absent then cost no miss of the cache.
pub struct Slots {
    /// 0 if empty, or else half of the key's hash above one more than the row.
    slots: Vec<AtomicU64>,
    /// Each key sets three bits of one word.
    filter: Vec<AtomicU64>,
}

/// Spreads a code, or a hash whose top bits are the same throughout a partition.
#[inline(always)]
fn scatter(word: u64) -> u64 {
    let product = u128::from(word ^ 0x2545_f491_4f6c_dd1d) * 0x9e37_79b9_7f4a_7c15;
    (product as u64 ^ (product >> 64) as u64).wrapping_mul(0xd6e8_feb8_6659_fd93)
}

#[inline(always)]
fn place(hash: u64, len: usize) -> usize {
    ((u128::from(hash) * len as u128) >> 64) as usize
}

#[inline(always)]
fn filter_bits(hash: u64) -> u64 {
    1 << (hash >> 14 & 63) | 1 << (hash >> 20 & 63) | 1 << (hash >> 26 & 63)
}

impl Slots {
    /// Also gives the group of each row.
    fn build(
        words: &[u64],
        can_match: impl Fn(usize) -> bool + Sync,
        is_same: impl Fn(usize, usize) -> bool + Sync,
        workers: Workers,
    ) -> Result<(Self, Vec<u32>)> {
        let zeros = |len: usize| vec![0; len].into_iter().map(AtomicU64::new).collect();
        let table = Self { slots: zeros(2 * words.len() + 1), filter: zeros(words.len() / 8 + 1) };
        let groups = workers.fill(words.len(), |rows, groups: &mut [u32]| {
            for (row, group) in rows.zip(groups) {
                prefetch_ahead(&table.slots, words, row, |later| place(scatter(later), table.slots.len()));
                *group = match can_match(row) {
                    true => table.insert(words[row], row, workers.are_several(), |other| is_same(row, other)),
                    false => NO_GROUP,
                };
            }
        })?;
        Ok((table, groups))
    }

    /// The row that stands for this key, or else the empty slot where it belongs.
    #[inline(always)]
    fn search(&self, hash: u64, is_same: impl Fn(usize) -> bool) -> std::result::Result<u32, usize> {
        let mut at = place(hash, self.slots.len());
        loop {
            match self.slots[at].load(Relaxed) {
                0 => return Err(at),
                slot if (slot >> 32) as u32 == hash as u32 && is_same(slot as u32 as usize - 1) => {
                    return Ok(slot as u32 - 1);
                }
                _ => at = if at + 1 == self.slots.len() { 0 } else { at + 1 },
            }
        }
    }

    /// Returns the row that stands for this key. A locked write is slow, so only a table that `is_shared` uses them.
    #[inline(always)]
    fn insert(&self, word: u64, row: usize, is_shared: bool, is_same: impl Fn(usize) -> bool) -> u32 {
        let hash = scatter(word);
        let (entry, filter) = (hash << 32 | (row as u64 + 1), &self.filter[place(hash, self.filter.len())]);
        loop {
            match self.search(hash, &is_same) {
                Ok(other) => return other,
                Err(at) if !is_shared => {
                    self.slots[at].store(entry, Relaxed);
                    filter.store(filter.load(Relaxed) | filter_bits(hash), Relaxed);
                }
                Err(at) if self.slots[at].compare_exchange(0, entry, Relaxed, Relaxed).is_ok() => {
                    filter.fetch_or(filter_bits(hash), Relaxed);
                }
                Err(_) => continue,
            }
            return row as u32;
        }
    }

    #[inline(always)]
    fn find(&self, words: &[u64], found: &mut Pairs, is_same: impl Fn(usize, usize) -> bool) {
        found.select(words, |word| {
            let hash = scatter(word);
            !self.filter[place(hash, self.filter.len())].load(Relaxed) & filter_bits(hash) == 0
        });
        // The hash alone picks a row first, and keys are compared in a loop of their own, so that
        // the misses of many rows overlap in both.
        let hash = |row: u32| scatter(words[row as usize]);
        found.build.resize(found.probe.len(), 0);
        for (at, (&row, first)) in found.probe.iter().zip(&mut found.build).enumerate() {
            prefetch_ahead(&self.slots, &found.probe, at, |later| place(hash(later), self.slots.len()));
            *first = self.search(hash(row), |_| true).unwrap_or(NO_GROUP);
        }
        let mut kept = 0;
        for at in 0..found.len() {
            let (row, mut first) = (found.probe[at], found.build[at]);
            if first != NO_GROUP && !is_same(row as usize, first as usize) {
                first = self.search(hash(row), |first| is_same(row as usize, first)).unwrap_or(NO_GROUP);
            }
            (found.probe[kept], found.build[kept]) = (row, first);
            kept += usize::from(first != NO_GROUP);
        }
        found.truncate(kept);
    }
}
