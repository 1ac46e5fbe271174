//! One thread's external merge sort, for rows that no partitioner has divided finely enough.
//!
//! It is stable, and holds about `memory_bytes`. When that cannot cover a block of every run,
//! neighbouring runs are merged to disk first: with room for 32, a thousand runs cost one extra
//! write and read of the rows.

use std::ops::Range;

use arrow::array::UInt32Array;
use arrow::datatypes::DataType;

use super::keys::SortColumn;
use super::merge::{Blocks, merge};
use super::sort::RowSorter;
use crate::context::Context;
use crate::data::{Batch, Emit, Operator};
use crate::error::Result;
use crate::memory::KIB;
use crate::spill::segment::{self, Codec, MapBuffer};
use crate::storage::spill::SpillFile;

/// Takes rows in any order, and emits them sorted when it is flushed.
pub struct Sorter {
    codec: Codec,
    keys: Vec<SortColumn>,
    memory_bytes: usize,
    context: Context,
    held: Vec<Batch>,
    held_bytes: usize,
    file: Option<SpillFile>,
    runs: Vec<SortedRun>,
    /// The widest block so far, which one enormous row can make far wider than was planned.
    widest_block_bytes: usize,
}

/// The stretch of a spill file that holds some segments, in order.
type SortedRun = Range<u64>;

impl Sorter {
    pub fn new(types: Vec<DataType>, keys: Vec<SortColumn>, memory_bytes: usize, context: &Context) -> Self {
        let (codec, context) = (Codec::portable(types), context.clone());
        let (held, runs) = (Vec::new(), Vec::new());
        Self { codec, keys, memory_bytes, context, held, held_bytes: 0, file: None, runs, widest_block_bytes: 0 }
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
        emit_sorted(&mut RowSorter::default(), &rows, &self.keys, batch_bytes, emit)
    }

    /// Appends the sorted rows that `produce` emits to `file`, as one run.
    fn write_run(
        &mut self,
        file: &SpillFile,
        produce: impl FnOnce(&mut Self, &mut Emit) -> Result<()>,
    ) -> Result<SortedRun> {
        let mut staging = MapBuffer::new(self.codec.clone());
        let (mut run, mut bytes, mut widest) = (None::<SortedRun>, Vec::new(), 0);
        let context = self.context.clone();
        produce(self, &mut |block| {
            context.check_cancelled()?;
            widest = widest.max(block.bytes());
            staging.push(&block, &vec![0; block.rows])?;
            let length = staging.encode(1, &mut bytes)?[0].end as usize;
            segment::seal(&mut bytes[..length]);
            let offset = file.append(&bytes[..length], block.rows)?;
            run.get_or_insert(offset..offset).end += length as u64;
            Ok(())
        })?;
        self.widest_block_bytes = self.widest_block_bytes.max(widest);
        Ok(run.unwrap_or_default())
    }

    fn spill(&mut self) -> Result<()> {
        let file = self.file.take().map_or_else(|| SpillFile::create(&self.context), Ok)?;
        let run = self.write_run(&file, |sorter, emit| sorter.drain(sorter.block_bytes(), emit))?;
        self.runs.push(run);
        self.file = Some(file);
        Ok(())
    }

    fn merge_runs(&self, file: &SpillFile, runs: &[SortedRun], batch_bytes: usize, emit: &mut Emit) -> Result<()> {
        let inputs = runs.iter().cloned().map(|mut rest| {
            Box::new(move || {
                self.context.check_cancelled()?;
                if rest.is_empty() {
                    return Ok(None);
                }
                let (segment, length) = segment::read_one(file, rest.start)?;
                rest.start += length;
                self.codec.decode(&[segment]).map(Some)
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
            if self.held_bytes + cost(&batch) > self.memory_bytes && !self.held.is_empty() {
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
        let (mut file, mut runs) = (self.file.take().expect("runs were spilled"), std::mem::take(&mut self.runs));
        // A merge holds up to two blocks of a run, and sorts a copy of them.
        let fan_in = (self.memory_bytes / (4 * self.widest_block_bytes.max(1))).max(2);
        let fan_in = fan_in.min(self.context.settings.merge_factor.unwrap_or(usize::MAX));
        let mut passes = 1;
        while runs.len() > fan_in {
            let next = SpillFile::create(&self.context)?;
            let merged = runs.chunks(fan_in).map(|group| {
                self.write_run(&next, |sorter, emit| sorter.merge_runs(&file, group, sorter.block_bytes(), emit))
            });
            runs = merged.collect::<Result<_>>()?;
            file = next;
            passes += 1;
        }
        self.context.counters.merge_passes.raise_to(passes);
        self.merge_runs(&file, &runs, batch_bytes, emit)
    }
}

/// Emits `rows` in stable order by `keys`, in batches of about `batch_bytes`.
pub fn emit_sorted(
    sorter: &mut RowSorter,
    rows: &Batch,
    keys: &[SortColumn],
    batch_bytes: usize,
    emit: &mut Emit,
) -> Result<()> {
    let (columns, orders): (Vec<_>, Vec<_>) = keys.iter().map(|&(at, order)| (rows.columns[at].clone(), order)).unzip();
    let batch_rows = (rows.rows / (rows.bytes() / batch_bytes + 1)).clamp(1, 16 * KIB);
    let order = if keys.is_empty() { Vec::new() } else { sorter.indices(&columns, &orders)? };
    if order.is_sorted() {
        return rows.chunks(batch_rows).try_for_each(emit);
    }
    let order = UInt32Array::from(order);
    (0..rows.rows)
        .step_by(batch_rows)
        .try_for_each(|start| emit(rows.take(&order.slice(start, batch_rows.min(rows.rows - start)))?))
}
