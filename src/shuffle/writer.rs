//! The map side of a shuffle: partitions rows into buckets, a map buffer at a time.
//!
//! A worker holds one map buffer, and the map output that it is making of it.

use std::ops::Range;
use std::sync::{Mutex, OnceLock, PoisonError};

use arrow::datatypes::DataType;

use super::bucketing::{Bucketing, RangeBucketing};
use super::map_output::InputPosition;
use super::sampler::Sampler;
use super::shuffled::Shuffled;
use super::sizing::{self, Volume};
use super::spill::Spiller;
use super::store::Store;
use crate::context::{Context, lock};
use crate::data::Batch;
use crate::error::Result;
use crate::spill::segment::{Codec, MapBuffer};

/// Collects the output of all map tasks.
pub struct Shuffle {
    codec: Codec,
    /// As it was asked for, and once it has its ranges.
    asked: Bucketing,
    settled: OnceLock<Result<Bucketing>>,
    /// Whether the rows of a bucket keep their input order.
    is_stable: bool,
    context: Context,
    store: Store,
    /// Of all keys, in case the ranges prove bad.
    sampler: Mutex<Sampler>,
    /// Buffers that ended before there were rows enough to cut ranges from, and their bytes in all.
    early: Mutex<(Vec<EarlyBuffer>, usize)>,
}

type EarlyBuffer = (Range<InputPosition>, Vec<Batch>);

impl Shuffle {
    pub fn new(types: Vec<DataType>, bucketing: Bucketing, is_stable: bool, context: &Context) -> Self {
        Self::with_codec(Codec::local(types), bucketing, is_stable, context)
    }

    pub(super) fn with_codec(codec: Codec, asked: Bucketing, is_stable: bool, context: &Context) -> Self {
        let settled = || OnceLock::from(Ok(asked.clone()));
        let (settled, sampler) = match &asked {
            Bucketing::Range(range @ RangeBucketing { ranges: None, .. }) => {
                (OnceLock::new(), range.sampler(0, &context.budget))
            }
            Bucketing::Range(range) => (settled(), range.sampler(range.expected.rows, &context.budget)),
            Bucketing::Hash { .. } => (settled(), Sampler::new(0, 1, 0)),
        };
        let (store, sampler, context) = (Store::new(context), Mutex::new(sampler), context.clone());
        Self { codec, asked, settled, is_stable, context, store, sampler, early: Mutex::default() }
    }

    pub fn writer(&self) -> Writer<'_> {
        Writer {
            shuffle: self,
            buffer: MapBuffer::new(self.codec.clone(), sizing::map_buffer_bytes(&self.context.budget)),
            spiller: Spiller::new(&self.context),
            sampler: lock(&self.sampler).fork(),
            position: (0, 0),
            waiting: Vec::new(),
            waiting_bytes: 0,
            words: Vec::new(),
            buckets: Vec::new(),
        }
    }

    /// Cuts the ranges now, if that has not been done, into as many buckets as suit `volume`.
    fn settle(&self, volume: Volume) -> Result<&Bucketing> {
        let cut = || match &self.asked {
            Bucketing::Range(range) => {
                let sampler = lock(&self.sampler).clone();
                range.cut(&sampler, volume, &self.context.budget).map(Bucketing::Range)
            }
            hash => Ok(hash.clone()),
        };
        self.settled.get_or_init(cut).as_ref().map_err(Clone::clone)
    }

    fn bucketing(&self) -> Option<&Bucketing> {
        self.settled.get()?.as_ref().ok()
    }

    /// Ends the map phase. Every writer must have finished.
    pub fn finish(self) -> Result<Shuffled> {
        let bucketing = self.settle(Volume::default())?.clone();
        let mut writer = self.writer();
        for (input, batches) in std::mem::take(&mut lock(&self.early).0) {
            (writer.position, writer.waiting) = (input.start, batches);
            writer.end_buffer(input.end)?;
        }
        drop(writer);
        let Self { codec, is_stable, context, store, sampler, .. } = self;
        let sampler = sampler.into_inner().unwrap_or_else(PoisonError::into_inner);
        Ok(Shuffled::new(codec, bucketing, is_stable, sampler, store.finish(), context))
    }
}

/// One worker's map buffer.
pub struct Writer<'a> {
    shuffle: &'a Shuffle,
    buffer: MapBuffer,
    spiller: Spiller,
    /// Of the buffer's keys.
    sampler: Sampler,
    /// Where the buffer starts.
    position: InputPosition,
    /// Batches that cannot be partitioned until the ranges are cut.
    waiting: Vec<Batch>,
    waiting_bytes: usize,
    words: Vec<u64>,
    buckets: Vec<u16>,
}

impl Writer<'_> {
    /// Takes rows of a map task.
    pub fn push(&mut self, task: usize, batch: &Batch) -> Result<()> {
        let budget = self.shuffle.context.budget;
        self.position = self.position.max((task, 0));
        for batch in batch.chunks(2 * budget.batch_rows()) {
            if let Bucketing::Range(range) = &self.shuffle.asked {
                self.sampler.push(&range.keys_of(&batch))?;
            }
            if let Some(bucketing) = self.shuffle.bucketing() {
                self.partition_waiting(bucketing)?;
                self.partition(&batch, bucketing)?;
            } else {
                self.waiting_bytes += batch.bytes() + 256 * batch.columns.len();
                self.waiting.push(batch.compact()?);
            }
            if self.buffer.held_bytes() + self.waiting_bytes >= sizing::map_buffer_bytes(&budget) {
                self.end_buffer((task, self.position.1 + 1))?;
            }
        }
        Ok(())
    }

    /// Follows each task, whether or not it had rows. A stable shuffle's buffer holds rows of one task only,
    /// since the next that this worker runs may not be the next in the input.
    pub fn end_task(&mut self, task: usize) -> Result<()> {
        self.position = self.position.max((task, 0));
        if self.shuffle.is_stable { self.end_buffer((task + 1, 0)) } else { Ok(()) }
    }

    /// Follows the last task.
    pub fn finish(mut self) -> Result<()> {
        if self.shuffle.is_stable { Ok(()) } else { self.end_buffer(self.position) }
    }

    fn partition_waiting(&mut self, bucketing: &Bucketing) -> Result<()> {
        self.waiting_bytes = 0;
        std::mem::take(&mut self.waiting).iter().try_for_each(|batch| self.partition(batch, bucketing))
    }

    fn partition(&mut self, batch: &Batch, bucketing: &Bucketing) -> Result<()> {
        bucketing.assign(batch, &mut self.words, &mut self.buckets);
        self.buffer.push(batch, &self.buckets)
    }

    /// Makes a map output of the rows that are held, which reach up to `end`.
    fn end_buffer(&mut self, end: InputPosition) -> Result<()> {
        let (shuffle, input) = (self.shuffle, std::mem::replace(&mut self.position, end)..end);
        if self.buffer.held_bytes() == 0 && self.waiting.is_empty() {
            shuffle.is_stable.then(|| shuffle.store.skip(input));
            return Ok(());
        }
        let mut expected = Volume::default();
        if let Bucketing::Range(range) = &shuffle.asked {
            expected = range.expected.at_least_some();
            lock(&shuffle.sampler).absorb(&mut self.sampler)?;
        }
        if shuffle.bucketing().is_none() {
            let (buffers, bytes) = &mut *lock(&shuffle.early);
            *bytes += self.waiting_bytes;
            if *bytes < sizing::bucket_bytes(&shuffle.context.budget) {
                self.waiting_bytes = 0;
                buffers.push((input, std::mem::take(&mut self.waiting)));
                return Ok(());
            }
        }
        let bucketing = shuffle.settle(expected)?;
        self.partition_waiting(bucketing)?;
        let encoded = self.buffer.encode(bucketing.count())?;
        shuffle.store.add(Some(input).filter(|_| shuffle.is_stable), encoded, &mut self.spiller)
    }
}
