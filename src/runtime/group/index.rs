//! Finds ids by hash. The keys are the caller's, and so is comparing them.
//!
//! A batch is looked up in two passes. The first guesses every row's id with no branch, so that
//! its cache misses overlap. The second checks the guesses, and only a new key or a rare
//! collision goes on to a full search.

use crate::data::cpu::extend_prefetching;

const EMPTY: u32 = u32::MAX;
/// The slots that a guess looks at.
const WINDOW: usize = 4;
const LEAST_SLOTS: usize = 64;
/// A table of up to this many slots stays in the cache anyway, so it is kept emptier.
const SPARSE_SLOTS: usize = 1 << 16;

/// Ids count up from 0. It takes 12 to 20 bytes for each, once it is large.
pub struct HashIndex {
    /// Open addressing. The bits of a hash under `mask` give its place, so a slot has an id there,
    /// and the rest of the hash above.
    slots: Vec<u32>,
    mask: u32,
    hashes: Vec<u32>,
    /// The ids that there is room for.
    capacity: usize,
}

/// Multiplies to 128 bits and folds the halves, so that every bit of the result depends on all the others.
#[inline(always)]
pub fn mix(left: u64, right: u64) -> u64 {
    let product = u128::from(left ^ 0x4528_21e6_38d0_1377) * u128::from(right ^ 0xbe54_66cf_34e9_0c6d);
    product as u64 ^ (product >> 64) as u64
}

/// The bits of a mixed word that the index uses.
#[inline(always)]
pub fn narrow(hash: u64) -> u32 {
    (hash ^ hash >> 32) as u32
}

impl Default for HashIndex {
    fn default() -> Self {
        let mut index = Self { slots: Vec::new(), mask: 0, hashes: Vec::new(), capacity: 0 };
        index.reset(0);
        index
    }
}

impl HashIndex {
    pub fn bytes(&self) -> usize {
        4 * (self.slots.len() + self.hashes.len())
    }

    /// Forgets every id, and makes room for `expected` of them.
    pub fn reset(&mut self, expected: usize) {
        self.hashes.clear();
        self.resize(expected);
    }

    #[cold]
    fn resize(&mut self, ids: usize) {
        let size = (4 * ids).clamp(LEAST_SLOTS, SPARSE_SLOTS).max(2 * ids).next_power_of_two();
        (self.mask, self.capacity) = ((size - 1) as u32, if size < SPARSE_SLOTS { size / 4 } else { size / 2 });
        self.slots.clear();
        self.slots.resize(size + WINDOW, EMPTY);
        for (id, &hash) in self.hashes.iter().enumerate() {
            let mut at = (hash & self.mask) as usize;
            while self.slots[at] != EMPTY {
                at = self.after(at);
            }
            self.slots[at] = hash & !self.mask | id as u32;
        }
    }

    #[inline(always)]
    fn after(&self, at: usize) -> usize {
        if at + 1 == self.slots.len() { 0 } else { at + 1 }
    }

    /// Replaces `ids` with a guess for each hash, which may be any number if the key is not there.
    pub fn guess(&self, hashes: &[u32], ids: &mut Vec<u32>) {
        let (slots, mask) = (self.slots.as_slice(), self.mask);
        ids.clear();
        let place = move |hash: u32| (hash & mask) as usize;
        extend_prefetching(ids, slots, hashes, place, move |hash| {
            let (window, tag) = (&slots[place(hash)..][..WINDOW], hash & !mask);
            // A matching tag cancels out and leaves the id, which is less than anything else.
            (window[0] ^ tag).min(window[1] ^ tag).min((window[2] ^ tag).min(window[3] ^ tag))
        });
    }

    /// The id for which `is_key` holds, or else the next one, which is then taken.
    #[inline(always)]
    pub fn find_or_add(&mut self, hash: u32, mut is_key: impl FnMut(usize) -> bool) -> u32 {
        let (mut at, tag) = ((hash & self.mask) as usize, hash & !self.mask);
        while self.slots[at] != EMPTY {
            let id = self.slots[at] ^ tag;
            if id <= self.mask && is_key(id as usize) {
                return id;
            }
            at = self.after(at);
        }
        let id = self.hashes.len() as u32;
        self.slots[at] = tag | id;
        self.hashes.push(hash);
        if self.hashes.len() > self.capacity {
            self.resize(self.hashes.len());
        }
        id
    }
}
