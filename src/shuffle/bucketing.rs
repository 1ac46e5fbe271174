//! Which bucket a row goes to. A *bucket* is a range of hashes or keys that is small enough for a reducer
//! to handle in the cache.

use std::sync::Arc;

use super::keys::{Keys, SortColumn};
use super::ranges::Ranges;
use super::sampler::Sampler;
use super::sizing::{self, Volume};
use crate::data::Batch;
use crate::data::hash::{hash_rows, share};
use crate::error::Result;
use crate::memory::Budget;

/// How rows are divided into buckets.
#[derive(Debug, Clone)]
pub enum Bucketing {
    /// By equal shares of the hash of these columns. Each of `reducers` has a whole number of buckets.
    Hash {
        keys: Vec<usize>,
        reducers: usize,
        buckets: usize,
    },
    Range(RangeBucketing),
}

/// By ranges of some keys, within each of `reducers` equal shares of their hash. That is a total order if
/// there is one share, and else a partial one.
#[derive(Debug, Clone)]
pub struct RangeBucketing {
    pub keys: Vec<SortColumn>,
    pub reducers: usize,
    /// Without them, they are cut from the first rows to come.
    pub ranges: Option<Arc<Ranges>>,
    pub expected: Volume,
}

impl Bucketing {
    /// Hash buckets that suit `volume`.
    pub fn hash(keys: Vec<usize>, reducers: usize, volume: Volume, budget: &Budget) -> Self {
        let buckets = if keys.is_empty() { 1 } else { sizing::bucket_count(volume, budget) };
        Self::Hash { keys, reducers, buckets: buckets.next_multiple_of(reducers) }
    }

    /// The number of equal groups of neighbouring buckets, each of which is one reducer's.
    pub fn reducers(&self) -> usize {
        match self {
            Self::Hash { reducers, .. } | Self::Range(RangeBucketing { reducers, .. }) => *reducers,
        }
    }

    pub fn key_count(&self) -> usize {
        match self {
            Self::Hash { keys, .. } => keys.len(),
            Self::Range(range) => range.keys.len(),
        }
    }

    /// For each bucket, whether all its rows have the same key.
    pub fn constant(&self) -> Vec<bool> {
        match self {
            Self::Hash { keys, buckets, .. } => vec![keys.is_empty(); *buckets],
            Self::Range(RangeBucketing { ranges, reducers, .. }) => {
                ranges.as_ref().map_or(&[false][..], |ranges| &ranges.constant).repeat(*reducers)
            }
        }
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Hash { buckets, .. } => *buckets,
            Self::Range(range) => range.reducers * range.ranges.as_ref().map_or(1, |ranges| ranges.constant.len()),
        }
    }

    /// Replaces `buckets` with each row's. `words` is spare room.
    pub fn assign(&self, batch: &Batch, words: &mut Vec<u64>, buckets: &mut Vec<u16>) {
        match self {
            Self::Hash { keys, buckets: count, .. } => {
                hash_rows(&batch.select(keys).columns, batch.rows, words);
                buckets.clear();
                buckets.extend(words.iter().map(|&hash| share(hash, *count) as u16));
            }
            Self::Range(range) => {
                let ranges = range.ranges.as_ref().expect("rows wait until the ranges are cut");
                ranges.assign(&Keys::of(batch, &range.keys), batch.rows, words, buckets);
                if range.reducers > 1 {
                    hash_rows(&range.keys_of(batch).columns, batch.rows, words);
                    for (bucket, &hash) in buckets.iter_mut().zip(&*words) {
                        *bucket += (share(hash, range.reducers) * ranges.constant.len()) as u16;
                    }
                }
            }
        }
    }
}

impl RangeBucketing {
    pub fn keys_of(&self, batch: &Batch) -> Batch {
        Batch::new(self.keys.iter().map(|key| batch.columns[key.0].clone()).collect(), batch.rows)
    }

    /// The ranges that each reducer needs for its share of `volume`.
    fn range_count(&self, volume: Volume, budget: &Budget) -> usize {
        sizing::bucket_count(volume, budget).div_ceil(self.reducers)
    }

    /// The rows that a sample should have.
    pub fn sample_rows(&self, budget: &Budget) -> usize {
        sizing::SAMPLE_ROWS_PER_BUCKET * self.range_count(self.expected.at_least_some(), budget)
    }

    /// A sampler that will be shown about `rows` rows.
    pub fn sampler(&self, rows: usize, budget: &Budget) -> Sampler {
        Sampler::new(rows, self.sample_rows(budget), sizing::sample_bytes(budget))
    }

    /// The same, with ranges for `volume` that are cut from what `sampler` has seen of the keys.
    pub fn cut(&self, sampler: &Sampler, volume: Volume, budget: &Budget) -> Result<Self> {
        let (orders, count) = (Vec::from_iter(self.keys.iter().map(|key| key.1)), self.range_count(volume, budget));
        let sample = if count > 1 { sampler.sample()? } else { None };
        let ranges = Some(Arc::new(Ranges::new(sample.as_ref(), &orders, count)?));
        Ok(Self { ranges, expected: volume, ..self.clone() })
    }
}
