//! How large a shuffle's buffers, buckets and samples are.

use serde::{Deserialize, Serialize};

use super::ranges::MOST_BUCKETS;
use crate::memory::{Budget, KIB, MIB};

/// What a reducer spends on a row besides the row itself: sort words or table entries.
pub const ROW_OVERHEAD_BYTES: usize = 28;
/// A map task writes to every bucket at once. Past this many, that costs more than larger buckets do.
const MOST_FAST_BUCKETS: usize = 2048;
pub const SAMPLE_ROWS_PER_BUCKET: usize = 48;
/// The rows that a reducer gets when the settings leave their number open.
const REDUCER_BYTES: usize = 128 * MIB;
/// The most reducers whose buckets can be shares of the hash, since each needs one of its own.
pub const MOST_HASH_REDUCERS: usize = 4096;

/// An amount of rows, counted or estimated.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Volume {
    pub rows: usize,
    pub bytes: usize,
}

impl Volume {
    /// An estimate that is used blind may be far too low, and spare buckets cost little.
    pub fn at_least_some(self) -> Self {
        Self { bytes: self.bytes.max(256 * MIB), ..self }
    }
}

/// The rows that a worker holds before it makes a map output.
pub fn map_buffer_bytes(budget: &Budget) -> usize {
    (budget.worker_bytes / 4).min(32 * MIB)
}

/// The input that a map task should cover, so that it fills one buffer.
pub fn task_bytes(budget: &Budget) -> usize {
    map_buffer_bytes(budget) / 2
}

/// What a reducer would like to hold at once: about what a core's own cache does.
pub fn bucket_bytes(budget: &Budget) -> usize {
    (budget.reader_bytes() / 3).min(MIB)
}

/// The buckets for `volume`.
pub fn bucket_count(volume: Volume, budget: &Budget) -> usize {
    let bytes = volume.bytes.saturating_add(volume.rows.saturating_mul(ROW_OVERHEAD_BYTES));
    let for_cache = bytes.div_ceil(bucket_bytes(budget)).min(MOST_FAST_BUCKETS);
    let for_memory = bytes / (budget.reader_bytes() / 3 * 2);
    // A segment much smaller than this is mostly header.
    let most = (map_buffer_bytes(budget) / (2 * KIB)).min(MOST_BUCKETS);
    for_cache.max(for_memory).min(most).max(1)
}

/// The reducers for `volume`, which no setting changes.
pub fn reducers(volume: Volume) -> usize {
    volume.bytes.div_ceil(REDUCER_BYTES).clamp(1, MOST_HASH_REDUCERS)
}

/// The same where one thread runs each, so that there must be enough for all threads.
pub fn whole_reducers(volume: Volume) -> usize {
    volume.bytes.div_ceil(REDUCER_BYTES / 8).clamp(1, 64).max(reducers(volume))
}

/// The most that a sample of keys may take.
pub fn sample_bytes(budget: &Budget) -> usize {
    (budget.shared_bytes / 8).min(32 * MIB)
}
