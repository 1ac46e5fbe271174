//! A stable sort for rows that mostly come as a few sorted runs.
//!
//! It finds the runs by checking every row, and merges them. Rows that prove to be in no such runs go to a [`Sorter`].
//! It holds about `memory_bytes` and what it can lease, and spills the rest.

use arrow::datatypes::DataType;

use super::keys::{Keys, SortColumn};
use super::merge::{Blocks, merge};
use super::sorter::Sorter;
use crate::context::Context;
use crate::data::{Batch, Emit, Operator};
use crate::error::Result;
use crate::spill::spool::Spool;

/// Emits its rows when it is flushed.
pub struct RunMerger<'a> {
    types: Vec<DataType>,
    keys: Vec<SortColumn>,
    memory_bytes: usize,
    context: &'a Context,
    held: Spool,
    /// The batch with which each run starts.
    starts: Vec<usize>,
    widest_bytes: usize,
    /// The keys of the latest batch, and its last row.
    last: Option<(Keys, usize)>,
    sorter: Option<Sorter>,
}

impl<'a> RunMerger<'a> {
    pub fn new(types: Vec<DataType>, keys: Vec<SortColumn>, memory_bytes: usize, context: &'a Context) -> Self {
        let held = Spool::new(context, memory_bytes / 2).leasing(context.budget.shared_bytes / 2);
        Self { types, keys, memory_bytes, context, held, starts: Vec::new(), widest_bytes: 0, last: None, sorter: None }
    }

    /// Starts afresh. Gives the batches so far, with where each run starts, and then where the last ends.
    fn take_runs(&mut self) -> (Spool, Vec<usize>) {
        let fresh = Self::new(self.types.clone(), self.keys.clone(), self.memory_bytes, self.context);
        let Self { held, mut starts, .. } = std::mem::replace(self, fresh);
        starts.push(held.len());
        (held, starts)
    }
}

impl Operator for RunMerger<'_> {
    fn push(&mut self, batch: Batch, emit: &mut Emit) -> Result<()> {
        if batch.rows == 0 {
            return Ok(());
        }
        if let Some(sorter) = &mut self.sorter {
            return sorter.push(batch, emit);
        }
        let own = Keys::of(&batch, &self.keys);
        if self.last.as_ref().is_none_or(|(last, row)| last.compare(*row, &own, 0).is_gt()) {
            self.starts.push(self.held.len());
        }
        self.widest_bytes = self.widest_bytes.max(batch.bytes());
        // A merge sorts a copy of up to two batches from each run.
        let is_mergeable = own.is_sorted(batch.rows)
            && (self.starts.len() == 1 || 4 * self.starts.len() * self.widest_bytes <= self.memory_bytes);
        self.last = Some((own, batch.rows - 1));
        self.held.push(batch)?;
        if !is_mergeable {
            let mut sorter = Sorter::new(self.types.clone(), self.keys.clone(), self.memory_bytes / 2, self.context);
            let (held, _) = self.take_runs();
            (0..held.len()).try_for_each(|at| sorter.push(held.get(at)?, emit))?;
            self.sorter = Some(sorter);
        }
        Ok(())
    }

    fn flush(&mut self, emit: &mut Emit) -> Result<()> {
        if let Some(mut sorter) = self.sorter.take() {
            return sorter.flush(emit);
        }
        let (held, edges) = &self.take_runs();
        if edges.len() <= 2 {
            return (0..held.len()).try_for_each(|at| emit(held.get(at)?));
        }
        let runs = edges.windows(2).map(|run| {
            let mut batches = run[0]..run[1];
            Box::new(move || batches.next().map(|at| held.get(at)).transpose()) as Blocks
        });
        merge(runs.collect(), &self.keys, self.context.budget.batch_bytes(), emit)
    }
}
