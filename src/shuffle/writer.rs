//! The map side of a shuffle: partitions rows into buckets, and stores them as runs.
//!
//! A *bucket* is a range of hashes or keys that is small enough for a reducer to handle in the
//! cache. A worker holds one map buffer, and the run that it is making of it.

use std::sync::{Arc, Mutex, OnceLock};

use arrow::datatypes::DataType;

use super::keys::{Keys, SortColumn};
use super::map_output::{InputPosition, Run};
use super::ranges::Ranges;
use super::reader::Shuffled;
use super::sampler::Sampler;
use super::sizing::{self, Volume};
use super::store::{BucketSize, RunStore};
use crate::context::{Context, lock};
use crate::data::Batch;
use crate::data::hash::{hash_rows, share};
use crate::error::Result;
use crate::memory::Pool;
use crate::spill::segment::{Codec, MapBuffer};

/// How rows are divided into buckets.
#[derive(Debug, Clone)]
pub enum Bucketing {
    /// By equal shares of the hash of these columns.
    Hash { keys: Vec<usize>, buckets: usize },
    /// By ranges of these keys. Without `ranges`, they are cut from the first rows to come.
    Range { keys: Vec<SortColumn>, ranges: Option<Arc<Ranges>>, expected: Volume },
}

/// Collects the runs of all map tasks.
pub struct Shuffle {
    codec: Codec,
    bucketing: Bucketing,
    context: Context,
    pool: Pool,
    ranges: OnceLock<Result<Arc<Ranges>>>,
    /// Of all keys, in case the ranges prove bad.
    sampler: Mutex<Sampler>,
    collected: Mutex<Collected>,
}

#[derive(Default)]
struct Collected {
    runs: Vec<Run>,
    buckets: Vec<BucketSize>,
    /// Buffers that ended before there were rows enough to cut ranges from, and their bytes in all.
    early: Vec<(InputPosition, Vec<Batch>)>,
    early_bytes: usize,
}

impl Shuffle {
    pub fn new(types: Vec<DataType>, bucketing: Bucketing, context: &Context, pool: &Pool) -> Self {
        Self::with_codec(Codec::local(types), bucketing, context, pool)
    }

    pub(super) fn with_codec(codec: Codec, bucketing: Bucketing, context: &Context, pool: &Pool) -> Self {
        let (ranges, sampler) = match &bucketing {
            Bucketing::Range { ranges: Some(ranges), expected, .. } => {
                (OnceLock::from(Ok(ranges.clone())), sizing::sampler(*expected, expected.rows, &context.budget))
            }
            Bucketing::Range { expected, .. } => (OnceLock::new(), sizing::sampler(*expected, 0, &context.budget)),
            Bucketing::Hash { .. } => (OnceLock::new(), Sampler::new(0, 1, 0)),
        };
        let (context, pool, sampler) = (context.clone(), pool.clone(), Mutex::new(sampler));
        Self { codec, bucketing, context, pool, ranges, sampler, collected: Mutex::default() }
    }

    pub fn writer(&self) -> Writer<'_> {
        Writer {
            shuffle: self,
            staging: MapBuffer::new(self.codec.clone()),
            store: RunStore::new(&self.context, &self.pool),
            place: (0, 0),
            waiting: Vec::new(),
            waiting_bytes: 0,
            words: Vec::new(),
            buckets: Vec::new(),
        }
    }

    /// Cuts the ranges now, if that has not been done, into as many buckets as suit `volume`.
    fn settle_ranges(&self, volume: Volume) -> Result<()> {
        let Bucketing::Range { keys, .. } = &self.bucketing else { return Ok(()) };
        let cut = || sizing::ranges(&lock(&self.sampler), keys, volume, &self.context.budget).map(Arc::new);
        self.ranges.get_or_init(cut).clone().map(drop)
    }

    fn ranges(&self) -> Option<&Arc<Ranges>> {
        self.ranges.get()?.as_ref().ok()
    }

    /// `None` until the ranges are cut.
    fn bucket_count(&self) -> Option<usize> {
        match &self.bucketing {
            Bucketing::Hash { buckets, .. } => Some(*buckets),
            Bucketing::Range { .. } => self.ranges().map(|ranges| ranges.constant.len()),
        }
    }

    /// Ends the map phase. Every writer must have ended its buffer.
    pub fn finish(self) -> Result<Shuffled> {
        self.settle_ranges(Volume::default())?;
        let mut writer = self.writer();
        let early = std::mem::take(&mut lock(&self.collected).early);
        for (place, batches) in early {
            (writer.place, writer.waiting) = (place, batches);
            writer.end_buffer()?;
        }
        let Collected { mut runs, mut buckets, .. } = std::mem::take(&mut *lock(&self.collected));
        runs.sort_by_key(|run| run.place);
        buckets.resize(self.bucket_count().unwrap_or(1), BucketSize::default());
        let constant = match &self.bucketing {
            Bucketing::Hash { keys, .. } => vec![keys.is_empty(); buckets.len()],
            Bucketing::Range { .. } => self.ranges().map_or(vec![false], |ranges| ranges.constant.clone()),
        };
        let Self { codec, bucketing, context, pool, sampler, .. } = self;
        Ok(Shuffled { codec, bucketing, context, pool, sampler, runs, buckets, constant })
    }
}

/// One worker's map buffer.
pub struct Writer<'a> {
    shuffle: &'a Shuffle,
    staging: MapBuffer,
    store: RunStore,
    place: InputPosition,
    /// Batches that cannot be staged until the ranges are cut.
    waiting: Vec<Batch>,
    waiting_bytes: usize,
    words: Vec<u64>,
    buckets: Vec<u16>,
}

impl Writer<'_> {
    /// Takes rows of a map task. For rows to keep their input order within a bucket, call
    /// [`Writer::end_buffer`] after each task.
    pub fn push(&mut self, task: usize, batch: &Batch) -> Result<()> {
        let budget = self.shuffle.context.budget;
        if self.staging.held_bytes() + self.waiting_bytes == 0 && self.place.0 != task {
            self.place = (task, 0);
        }
        for batch in batch.chunks(2 * budget.batch_rows()) {
            if let Bucketing::Range { keys, .. } = &self.shuffle.bucketing {
                let columns: Vec<_> = keys.iter().map(|key| key.0).collect();
                lock(&self.shuffle.sampler).push(&batch.select(&columns))?;
            }
            if self.shuffle.bucket_count().is_some() {
                self.stage_waiting()?;
                self.stage(&batch)?;
            } else {
                self.waiting_bytes += batch.bytes() + 256 * batch.columns.len();
                self.waiting.push(batch.compact()?);
            }
            if self.staging.held_bytes() + self.waiting_bytes >= sizing::map_buffer_bytes(&budget) {
                self.end_buffer()?;
            }
        }
        Ok(())
    }

    fn stage_waiting(&mut self) -> Result<()> {
        self.waiting_bytes = 0;
        std::mem::take(&mut self.waiting).iter().try_for_each(|batch| self.stage(batch))
    }

    fn stage(&mut self, batch: &Batch) -> Result<()> {
        match (&self.shuffle.bucketing, self.shuffle.ranges()) {
            (Bucketing::Hash { keys, buckets }, _) => {
                hash_rows(&batch.select(keys).columns, batch.rows, &mut self.words);
                self.buckets.clear();
                self.buckets.extend(self.words.iter().map(|&hash| share(hash, *buckets) as u16));
            }
            (Bucketing::Range { keys, .. }, ranges) => {
                let ranges = ranges.expect("rows wait until the ranges are cut");
                ranges.assign(&Keys::of(batch, keys), batch.rows, &mut self.words, &mut self.buckets);
            }
        }
        self.staging.push(batch, &self.buckets)
    }

    /// Makes a run of the rows that are held.
    pub fn end_buffer(&mut self) -> Result<()> {
        if self.staging.held_bytes() == 0 && self.waiting.is_empty() {
            return Ok(());
        }
        let (shuffle, place) = (self.shuffle, self.place);
        self.place.1 += 1;
        if let (None, Bucketing::Range { expected, .. }) = (shuffle.bucket_count(), &shuffle.bucketing) {
            let mut collected = lock(&shuffle.collected);
            collected.early_bytes += self.waiting_bytes;
            if collected.early_bytes < sizing::bucket_bytes(&shuffle.context.budget) {
                self.waiting_bytes = 0;
                collected.early.push((place, std::mem::take(&mut self.waiting)));
                return Ok(());
            }
            drop(collected);
            shuffle.settle_ranges(expected.at_least_some())?;
        }
        self.stage_waiting()?;
        let (run, sizes) = self.store.store(&mut self.staging, shuffle.bucket_count().unwrap_or(1), place)?;
        let mut collected = lock(&shuffle.collected);
        collected.buckets.resize(sizes.len(), BucketSize::default());
        for (total, size) in collected.buckets.iter_mut().zip(sizes) {
            *total = BucketSize { rows: total.rows + size.rows, bytes: total.bytes + size.bytes };
        }
        collected.runs.push(run);
        Ok(())
    }
}
