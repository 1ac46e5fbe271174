//! Where a task's map ends: rows are partitioned into blocks, or their keys are sampled or counted.
//!
//! Blocks are numbered in the order of their rows. The task holds one map buffer.

use arrow::array::{AsArray, UInt32Array};
use arrow::datatypes::{DataType, Int32Type};

use super::protocol::{BLOCK_HEADER_BYTES, Label, Route};
use crate::data::Batch;
use crate::data::hash::{hash_rows, share};
use crate::error::Result;
use crate::memory::Budget;
use crate::runtime::MapOutput;
use crate::shuffle::segment::{self, Codec, Staging};
use crate::shuffle::{Keys, Ranges, Sampler, SortColumn, sizing};

/// Takes a block, in pieces, for a partition.
pub type Post<'a> = dyn FnMut(u32, &[&[u8]]) -> Result<()> + Send + 'a;

pub struct Outbox<'a> {
    route: &'a Route,
    label: Label,
    staging: Staging,
    limit_bytes: usize,
    out: &'a mut Post<'a>,
    buffer: Vec<u8>,
    words: Vec<u64>,
    pieces: Vec<u16>,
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
    pub fn new(types: Vec<DataType>, route: &'a Route, label: Label, budget: &Budget, out: &'a mut Post<'a>) -> Self {
        let spread = if matches!(route, Route::ByTask { .. }) { 1 } else { route.partitions() };
        let limit_bytes = sizing::map_buffer_bytes(budget).min(spread * budget.batch_bytes() / 2);
        let (staging, (buffer, words, pieces)) = (Staging::new(Codec::portable(types)), Default::default());
        Self { route, label, staging, limit_bytes, out, buffer, words, pieces, rows: 0, block_bytes: 0 }
    }

    fn stage(&mut self, batch: &Batch) -> Result<()> {
        let Self { words, pieces, staging, .. } = self;
        pieces.clear();
        match self.route {
            Route::Hash { keys, partitions, are_reducers } => {
                hash_rows(&batch.select(keys).columns, batch.rows, words);
                // Pieces are cut by the top bits, and tables are indexed by the lowest.
                let shift = if *are_reducers { 0 } else { 28 };
                pieces.extend(words.iter().map(|&hash| share(hash << shift, *partitions) as u16));
            }
            Route::Numbered { reducers, partitions } => {
                let numbers = batch.columns[batch.columns.len() - 1].as_primitive::<Int32Type>().values();
                pieces.extend(numbers.iter().map(|&number| (number as usize * partitions / reducers) as u16));
            }
            Route::ByTask { tasks, partitions } => {
                pieces.resize(batch.rows, (self.label.map * partitions / tasks) as u16)
            }
            Route::Coordinator => pieces.resize(batch.rows, 0),
            Route::Ranges { keys, ranges, partitions } => {
                ranges.assign(&Keys::of(batch, keys), batch.rows, words, pieces);
                // Rows that tie share a piece, so their copies keep their order.
                let mut copies = Vec::new();
                for (row, piece) in (0..).zip(pieces.iter_mut()) {
                    let own = &partitions[usize::from(*piece)];
                    copies.extend((own.start + 1..own.end).map(|partition| (row, partition)));
                    *piece = own.start;
                }
                staging.push(batch, pieces)?;
                return copies.chunks(batch.rows).try_for_each(|copies| {
                    let (rows, pieces): (Vec<u32>, Vec<u16>) = copies.iter().copied().unzip();
                    self.staging.push(&batch.take(&UInt32Array::from(rows))?, &pieces)?;
                    self.flush_if_full()
                });
            }
        }
        staging.push(batch, pieces)
    }

    fn flush_if_full(&mut self) -> Result<()> {
        if self.staging.held_bytes() >= self.limit_bytes { self.flush() } else { Ok(()) }
    }

    /// Writes a block for each partition that has rows.
    pub fn flush(&mut self) -> Result<()> {
        if self.staging.held_bytes() == 0 {
            return Ok(());
        }
        let mut start = 0;
        for (partition, extent) in (0..).zip(self.staging.encode(self.route.partitions(), &mut self.buffer)?) {
            let segment = &mut self.buffer[std::mem::replace(&mut start, extent.end as usize)..extent.end as usize];
            if extent.rows > 0 {
                segment::seal(segment);
                self.block_bytes += BLOCK_HEADER_BYTES + segment.len();
                (self.out)(partition, &[self.label.header().as_flattened(), segment])?;
            }
        }
        self.label.sequence += 1;
        Ok(())
    }
}

impl MapOutput for Outbox<'_> {
    fn push(&mut self, _: usize, batch: &Batch) -> Result<()> {
        self.rows += batch.rows;
        batch.chunks(MOST_ROWS).try_for_each(|batch| self.stage(&batch).and_then(|()| self.flush_if_full()))
    }
}

/// A combiner may give up all its rows as one batch.
const MOST_ROWS: usize = 16_384;

pub struct KeySampler<'a> {
    pub keys: &'a [SortColumn],
    pub sampler: Sampler,
    pub rows: usize,
}

impl MapOutput for KeySampler<'_> {
    fn push(&mut self, _: usize, batch: &Batch) -> Result<()> {
        self.rows += batch.rows;
        self.sampler.push(&batch.select(&self.keys.iter().map(|key| key.0).collect::<Vec<_>>()))
    }
}

pub struct PieceCounter<'a> {
    keys: &'a [SortColumn],
    ranges: &'a Ranges,
    words: Vec<u64>,
    pieces: Vec<u16>,
    pub piece_rows: Vec<usize>,
}

impl<'a> PieceCounter<'a> {
    pub fn new(keys: &'a [SortColumn], ranges: &'a Ranges) -> Self {
        Self { keys, ranges, words: Vec::new(), pieces: Vec::new(), piece_rows: vec![0; ranges.constant.len()] }
    }
}

impl MapOutput for PieceCounter<'_> {
    fn push(&mut self, _: usize, batch: &Batch) -> Result<()> {
        self.ranges.assign(&Keys::of(batch, self.keys), batch.rows, &mut self.words, &mut self.pieces);
        self.pieces.iter().for_each(|&piece| self.piece_rows[usize::from(piece)] += 1);
        Ok(())
    }
}
