//! One thread's external merge sort, for rows that no partitioner has divided finely enough.
//!
//! It is stable, and holds about `memory_bytes` and what it can lease. When that cannot cover a block of every run,
//! neighbouring runs are merged to disk first: with room for 32, a thousand runs cost one extra
//! write and read of the rows.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::DataType;

use super::keys::SortColumn;
use super::merge::{Blocks, merge};
use super::sort::{RowSorter, emit_sorted};
use crate::context::Context;
use crate::data::{Batch, Emit, Operator};
use crate::error::Result;
use crate::memory::{Allowance, KIB, MIB};
use crate::spill::segment::Codec;
use crate::spill::{FrameReader, FrameWriter};
use crate::storage::spill::SpillFile;

/// Sorting more at once would mostly miss the cache.
const MOST_RUN_BYTES: usize = 512 * MIB;

/// Takes rows in any order, and emits them sorted when it is flushed.
pub struct Sorter {
    codec: Codec,
    keys: Vec<SortColumn>,
    memory_bytes: usize,
    context: Context,
    held: Vec<Batch>,
    held_bytes: usize,
    allowance: Allowance,
    frames: FrameWriter,
    runs: Vec<SortedRun>,
    /// The widest block so far, which one enormous row can make far wider than was planned.
    widest_block_bytes: usize,
}

/// The stretch of a spill file that holds some frames, in order.
type SortedRun = Range<u64>;

impl Sorter {
    pub fn new(types: Vec<DataType>, keys: Vec<SortColumn>, memory_bytes: usize, context: &Context) -> Self {
        Self {
            codec: Codec::portable(types),
            keys,
            memory_bytes,
            context: context.clone(),
            held: Vec::new(),
            held_bytes: 0,
            allowance: context.allowance(memory_bytes),
            frames: FrameWriter::new(context),
            runs: Vec::new(),
            widest_block_bytes: 0,
        }
    }

    fn block_bytes(&self) -> usize {
        (self.memory_bytes / 128).clamp(KIB, 256 * KIB)
    }

    /// Emits what is held, in order, in batches of about `batch_bytes`.
    fn drain(&mut self, batch_bytes: usize, emit: &mut Emit) -> Result<()> {
        self.held_bytes = 0;
        if self.held.is_empty() {
            return Ok(());
        }
        let rows = Batch::concat(&std::mem::take(&mut self.held))?;
        emit_sorted(&mut RowSorter::default(), &rows, &self.keys, batch_bytes, emit)?;
        self.allowance.release();
        Ok(())
    }

    /// Writes the sorted rows that `produce` emits as one run.
    fn write_run(&mut self, produce: impl FnOnce(&mut Self, &mut Emit) -> Result<()>) -> Result<SortedRun> {
        let mut frames = std::mem::replace(&mut self.frames, FrameWriter::new(&self.context));
        let (start, codec, mut widest) = (frames.position(), self.codec.clone(), 0);
        produce(self, &mut |block| {
            widest = widest.max(block.bytes());
            frames.write(&[&codec.encode(&block)?])
        })?;
        frames.flush()?;
        (self.widest_block_bytes, self.frames) = (self.widest_block_bytes.max(widest), frames);
        Ok(start..self.frames.position())
    }

    fn spill(&mut self) -> Result<()> {
        let run = self.write_run(|sorter, emit| sorter.drain(sorter.block_bytes(), emit))?;
        self.runs.push(run);
        Ok(())
    }

    /// The file of the runs so far. Later ones go to another.
    fn take_file(&mut self) -> Result<Arc<SpillFile>> {
        std::mem::replace(&mut self.frames, FrameWriter::new(&self.context)).file()
    }

    fn merge_runs(&self, file: &SpillFile, runs: &[SortedRun], batch_bytes: usize, emit: &mut Emit) -> Result<()> {
        let inputs = runs.iter().map(|run| {
            let mut frames = FrameReader::new(file, run.clone(), 0);
            Box::new(move || {
                self.context.check_cancelled()?;
                frames.next_segments()?.map(|segments| self.codec.decode(&segments)).transpose()
            }) as Blocks
        });
        merge(inputs.collect(), &self.keys, batch_bytes, emit)
    }
}

impl Operator for Sorter {
    fn push(&mut self, batch: Batch, _: &mut Emit) -> Result<()> {
        // Sorting needs the rows twice, and its own words.
        let cost = |batch: &Batch| 2 * batch.bytes() + 28 * batch.rows;
        for batch in batch.chunks(batch.rows.div_ceil(4 * cost(&batch) / self.memory_bytes + 1)) {
            let bytes = self.held_bytes + cost(&batch);
            if (bytes > MOST_RUN_BYTES || !self.allowance.covers(bytes)) && !self.held.is_empty() {
                self.spill()?;
            }
            self.held_bytes += cost(&batch);
            self.held.push(batch.compact()?);
        }
        Ok(())
    }

    fn flush(&mut self, emit: &mut Emit) -> Result<()> {
        let batch_bytes = self.context.budget.batch_bytes();
        if self.runs.is_empty() {
            return self.drain(batch_bytes, emit);
        }
        self.spill()?;
        let (mut file, mut runs) = (self.take_file()?, std::mem::take(&mut self.runs));
        // A merge holds up to two blocks of a run, and sorts a copy of them.
        let fan_in = (self.memory_bytes / (4 * self.widest_block_bytes.max(1))).max(2);
        let fan_in = fan_in.min(self.context.settings.merge_factor.unwrap_or(usize::MAX));
        let mut passes = 1;
        while runs.len() > fan_in {
            let merged = runs.chunks(fan_in).map(|group| {
                self.write_run(|sorter, emit| sorter.merge_runs(&file, group, sorter.block_bytes(), emit))
            });
            runs = merged.collect::<Result<_>>()?;
            file = self.take_file()?;
            passes += 1;
        }
        self.context.counters.merge_passes.raise_to(passes);
        self.merge_runs(&file, &runs, batch_bytes, emit)
    }
}
