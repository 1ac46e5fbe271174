//! Where a task's map ends: rows are partitioned into blocks, or their keys are sampled or counted.
//!
//! Blocks are numbered in the order of their rows. The task holds one map buffer.

use arrow::array::{AsArray, UInt32Array};
use arrow::datatypes::{DataType, Int32Type};

use super::protocol::{BLOCK_HEADER_BYTES, Label, Route};
use crate::data::Batch;
use crate::data::hash::{hash_rows, share};
use crate::error::Result;
use crate::memory::{Budget, KIB};
use crate::runtime::OutputCollector;
use crate::shuffle::{Keys, Ranges, Sampler, SortColumn, sizing};
use crate::spill::frame;
use crate::spill::segment::{Codec, MapBuffer};

/// Takes a block, in slices, for a partition.
pub type Post<'a> = dyn FnMut(u32, &[&[u8]]) -> Result<()> + Send + 'a;

/// About the most that a block holds. PySpark's shuffle buffers up to a thousand, whatever their size.
const BLOCK_BYTES: usize = 256 * KIB;

pub struct Outbox<'a> {
    route: &'a Route,
    label: Label,
    budget: Budget,
    buffer: MapBuffer,
    /// For each partition, about the bytes that are staged.
    staged_bytes: Vec<usize>,
    out: &'a mut Post<'a>,
    words: Vec<u64>,
    pub rows: usize,
    pub block_bytes: usize,
}

impl Route {
    pub fn partitions(&self) -> usize {
        match self {
            Self::Hash { partitions, .. } | Self::Numbered { partitions, .. } | Self::ByTask { partitions, .. } => {
                *partitions
            }
            Self::Ranges { partitions, .. } => partitions.iter().map(|own| usize::from(own.end)).max().unwrap_or(1),
            Self::Coordinator => 1,
        }
    }
}

impl<'a> Outbox<'a> {
    /// `label` is that of the first block.
    pub fn new(types: Vec<DataType>, route: &'a Route, label: Label, budget: Budget, out: &'a mut Post<'a>) -> Self {
        let (buffer, staged_bytes) =
            (MapBuffer::new(Codec::portable(types), sizing::map_buffer_bytes(&budget)), vec![0; route.partitions()]);
        Self { route, label, budget, buffer, staged_bytes, out, words: Vec::new(), rows: 0, block_bytes: 0 }
    }

    fn partition(&mut self, batch: &Batch, row_bytes: usize) -> Result<()> {
        // Rows that more partitions get than the first, and each of those.
        let mut copies = Vec::new();
        let chosen = match self.route {
            Route::Hash { keys, partitions, are_reducers } => {
                hash_rows(&batch.select(keys).columns, batch.rows, &mut self.words);
                // Buckets are cut by the top bits, and tables are indexed by the lowest.
                let shift = if *are_reducers { 0 } else { 28 };
                self.words.iter().map(|&hash| share(hash << shift, *partitions) as u16).collect()
            }
            Route::Numbered { reducers, partitions } => {
                let numbers = batch.columns[batch.columns.len() - 1].as_primitive::<Int32Type>().values();
                numbers.iter().map(|&number| (number as usize * partitions / reducers) as u16).collect()
            }
            Route::ByTask { tasks, partitions } => vec![(self.label.map * partitions / tasks) as u16; batch.rows],
            Route::Coordinator => vec![0; batch.rows],
            Route::Ranges { keys, ranges, partitions } => {
                let mut buckets = Vec::new();
                ranges.assign(&Keys::of(batch, keys), batch.rows, &mut self.words, &mut buckets);
                for (row, bucket) in (0..).zip(&mut buckets) {
                    let own = &partitions[usize::from(*bucket)];
                    copies.extend((own.len() > 1).then(|| (row, own.start + 1..own.end)));
                    *bucket = own.start;
                }
                buckets
            }
        };
        self.stage(batch, &chosen, row_bytes)?;
        // Rows that tie share a bucket, so their copies keep their order.
        while !copies.is_empty() {
            let (rows, chosen): (Vec<u32>, Vec<u16>) = copies.iter().map(|(row, rest)| (row, rest.start)).unzip();
            self.stage(&batch.take(&UInt32Array::from(rows))?, &chosen, row_bytes)?;
            copies.retain_mut(|(_, rest)| rest.next().is_some() && rest.start < rest.end);
        }
        Ok(())
    }

    fn stage(&mut self, batch: &Batch, partitions: &[u16], row_bytes: usize) -> Result<()> {
        self.buffer.push(batch, partitions)?;
        partitions.iter().for_each(|&partition| self.staged_bytes[usize::from(partition)] += row_bytes);
        let is_full = self.buffer.held_bytes() >= sizing::map_buffer_bytes(&self.budget)
            || self.staged_bytes.iter().any(|&bytes| bytes >= self.most_block_bytes());
        if is_full { self.flush() } else { Ok(()) }
    }

    fn most_block_bytes(&self) -> usize {
        self.budget.batch_bytes().min(BLOCK_BYTES)
    }

    /// Writes a block for each partition that has rows.
    pub fn flush(&mut self) -> Result<()> {
        if self.buffer.held_bytes() == 0 {
            return Ok(());
        }
        let ((segments, extents), mut start) = (self.buffer.encode(self.route.partitions())?, 0);
        for (partition, extent) in (0..).zip(extents) {
            let segment = &segments[std::mem::replace(&mut start, extent.end as usize)..extent.end as usize];
            if extent.rows > 0 {
                let mut framed = Vec::with_capacity(frame::HEADER_BYTES + segment.len());
                frame::append(&mut framed, &[segment], false);
                self.block_bytes += BLOCK_HEADER_BYTES + framed.len();
                (self.out)(partition, &[self.label.header().as_flattened(), &framed])?;
            }
        }
        self.label.sequence += 1;
        self.staged_bytes.fill(0);
        Ok(())
    }
}

impl OutputCollector for Outbox<'_> {
    fn push(&mut self, _: usize, batch: &Batch) -> Result<()> {
        self.rows += batch.rows;
        let row_bytes = batch.bytes() / batch.rows.max(1) + 1;
        let rows = self.most_block_bytes().div_ceil(row_bytes);
        batch.chunks(rows).try_for_each(|batch| self.partition(&batch, row_bytes))
    }
}

pub struct KeySampler<'a> {
    pub keys: &'a [SortColumn],
    pub sampler: Sampler,
    pub rows: usize,
}

impl OutputCollector for KeySampler<'_> {
    fn push(&mut self, _: usize, batch: &Batch) -> Result<()> {
        self.rows += batch.rows;
        self.sampler.push(&batch.select(&self.keys.iter().map(|key| key.0).collect::<Vec<_>>()))
    }
}

pub struct BucketCounter<'a> {
    keys: &'a [SortColumn],
    ranges: &'a Ranges,
    words: Vec<u64>,
    buckets: Vec<u16>,
    pub bucket_rows: Vec<usize>,
}

impl<'a> BucketCounter<'a> {
    pub fn new(keys: &'a [SortColumn], ranges: &'a Ranges) -> Self {
        Self { keys, ranges, words: Vec::new(), buckets: Vec::new(), bucket_rows: vec![0; ranges.constant.len()] }
    }
}

impl OutputCollector for BucketCounter<'_> {
    fn push(&mut self, _: usize, batch: &Batch) -> Result<()> {
        self.ranges.assign(&Keys::of(batch, self.keys), batch.rows, &mut self.words, &mut self.buckets);
        self.buckets.iter().for_each(|&bucket| self.bucket_rows[usize::from(bucket)] += 1);
        Ok(())
    }
}
