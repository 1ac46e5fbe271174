//! Numbers a chunk's distinct values, for as long as they are few.

const EMPTY: u16 = u16::MAX;
const LEAST_SLOTS: usize = 1 << 8;
const MOST_SLOTS: usize = 1 << 16;
pub const MOST_ENTRIES: usize = MOST_SLOTS / 2;

/// If so many entries in a row come with fewer repeats than this, there are probably too many to come.
const TRIAL_ENTRIES: usize = 1000;
const TRIAL_REPEATS: usize = 24;

pub struct Dictionary<K> {
    /// By code.
    pub keys: Vec<K>,
    hashes: Vec<u16>,
    /// Mostly empty, so that the first slot that is tried is nearly always the right one.
    slots: Vec<u16>,
    /// The values that were seen before the current trial.
    seen_before: usize,
}

impl<K> Default for Dictionary<K> {
    fn default() -> Self {
        Self { keys: Vec::new(), hashes: Vec::new(), slots: vec![EMPTY; LEAST_SLOTS], seen_before: 0 }
    }
}

/// Mixes two words, so that every bit of them reaches the result.
#[inline(always)]
pub fn hash(low: u64, high: u64) -> u16 {
    let product = u128::from(low ^ 0x243f_6a88_85a3_08d3) * u128::from(high ^ 0x9e37_79b9_7f4a_7c15);
    ((product as u64 ^ (product >> 64) as u64).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 48) as u16
}

impl<K> Dictionary<K> {
    #[inline(always)]
    pub fn find(&self, hash: u16, is_same: impl Fn(&K) -> bool) -> Option<u32> {
        let mut slot = usize::from(hash);
        loop {
            let code = self.slots[slot & (self.slots.len() - 1)];
            if is_same(self.keys.get(usize::from(code))?) {
                return Some(code.into());
            }
            slot += 1;
        }
    }

    /// Adds a key that was not found, after `seen` values, unless a dictionary no longer pays.
    #[cold]
    pub fn add(&mut self, hash: u16, key: K, seen: usize) -> Option<u32> {
        let code = self.keys.len();
        let ends_trial = code % TRIAL_ENTRIES == TRIAL_ENTRIES - 1;
        let has_failed =
            ends_trial && seen - std::mem::replace(&mut self.seen_before, seen) < TRIAL_ENTRIES + TRIAL_REPEATS;
        if has_failed || code == MOST_ENTRIES {
            return None;
        }
        self.keys.push(key);
        self.hashes.push(hash);
        if 16 * code >= self.slots.len() && self.slots.len() < MOST_SLOTS {
            self.slots = vec![EMPTY; 4 * self.slots.len()];
            (0..code).for_each(|code| self.place(code));
        }
        self.place(code);
        Some(code as u32)
    }

    fn place(&mut self, code: usize) {
        let (mut slot, mask) = (usize::from(self.hashes[code]), self.slots.len() - 1);
        while self.slots[slot & mask] != EMPTY {
            slot += 1;
        }
        self.slots[slot & mask] = code as u16;
    }

    pub fn held_bytes(&self) -> usize {
        self.keys.len() * (size_of::<K>() + 2) + 2 * (self.slots.len() - LEAST_SLOTS)
    }
}
