//! Joins two sorted sides whose tasks are the same ranges of a key.
//!
//! A task holds its range of the right side, within half of the budget's `operator_bytes` and what it can lease, and
//! spills the rest. The left side streams past a table of about one batch of that, which stays in the cache. If a later
//! step needs the output in order, a [`RunMerger`] holds that too.

use arrow::datatypes::DataType;

use super::bucket::join_bucket;
use super::roles::{Roles, Side};
use super::table::JoinTable;
use crate::context::Context;
use crate::data::{Batch, Emit, Operator, Tasks, Worker};
use crate::error::Result;
use crate::job::{JoinSide, MergeJoin};
use crate::runtime::tasks::{FnWorker, Opened};
use crate::shuffle::{Keys, RunMerger, partition_point};
use crate::spill::spool::Spool;

pub struct Merged<'a> {
    pub join: &'a MergeJoin,
    pub left: Opened<'a>,
    pub right: Opened<'a>,
    pub context: Context,
}

/// A batch of the right side, and a row in it.
type Place = (usize, usize);

/// The right rows of some neighbouring keys.
struct Chunk {
    start: Place,
    end: Place,
    /// The last key, as one row. `None` if the chunk takes all keys that are left.
    bound: Option<Keys>,
    partner: Partner,
}

/// Where a chunk's left rows go.
enum Partner {
    Table(Box<JoinTable>),
    /// A hot key has made the chunk too large for a table, so they wait for a join that can spill.
    Waiting(Spool),
}

impl Merged<'_> {
    fn spool(&self) -> Spool {
        let budget = &self.context.budget;
        Spool::new(&self.context, budget.operator_bytes() / 2).leasing(budget.shared_bytes / 2)
    }

    fn keys(&self, batch: &Batch, side: &JoinSide) -> Keys {
        Keys::of(batch, &[(side.keys[self.join.key], self.join.order)])
    }

    /// How many of a batch's rows sort at or before `bound`.
    fn within(&self, batch: &Batch, side: &JoinSide, bound: Option<&Keys>) -> usize {
        let Some(bound) = bound else { return batch.rows };
        let keys = self.keys(batch, side);
        partition_point(0..batch.rows, |row| keys.compare(row, bound, 0).is_le())
    }

    fn chunk(&self, right: &Spool, start: Place) -> Result<Chunk> {
        let (spec, budget) = (&self.join.spec, &self.context.budget);
        let (mut end, mut bound) = (start, None);
        let (mut batches, mut rows, mut bytes) = (Some(Vec::new()), 0, 0);
        while end.0 < right.len() {
            let whole = right.get(end.0)?;
            let batch = whole.slice(end.1, whole.rows - end.1);
            let taken = batch.slice(0, self.within(&batch, &spec.right, bound.as_ref()));
            (rows, bytes) = (rows + taken.rows, bytes + taken.bytes());
            if bound.is_none() && (rows > budget.batch_rows() / 2 || bytes > budget.batch_bytes() / 2) {
                bound = Some(self.keys(&batch.slice(batch.rows - 1, 1), &spec.right));
            }
            let is_last = taken.rows < batch.rows;
            end = if is_last { (end.0, end.1 + taken.rows) } else { (end.0 + 1, 0) };
            batches = batches.filter(|_| JoinTable::bytes_for(rows, bytes) <= budget.operator_bytes());
            if let Some(batches) = batches.as_mut().filter(|_| taken.rows > 0) {
                batches.push(taken);
            }
            if is_last {
                break;
            }
        }
        let partner = match batches {
            Some(batches) => {
                Partner::Table(Box::new(JoinTable::new(Roles::new(spec, Side::Right), batches, &self.context, None)?))
            }
            None => Partner::Waiting(self.spool()),
        };
        Ok(Chunk { start, end, bound, partner })
    }

    /// Emits what had to wait for all of a chunk's left rows.
    fn finish(&self, chunk: &Chunk, right: &Spool, emit: &mut Emit) -> Result<()> {
        let left = match &chunk.partner {
            Partner::Table(table) => return table.finish(emit),
            Partner::Waiting(left) => |emit: &mut Emit| replay(left, (0, 0), (left.len(), 0), emit),
        };
        join_bucket(&self.join.spec, &left, &|emit| replay(right, chunk.start, chunk.end, emit), &self.context, emit)
    }

    /// The right side is read only once it is sure to be of use.
    fn merge(&self, left: &mut dyn Worker, right: &mut dyn Worker, task: usize, emit: &mut Emit) -> Result<()> {
        let spec = &self.join.spec;
        let mut start = || -> Result<_> {
            let mut held = self.spool();
            right.run(task, &mut |batch| held.push(batch))?;
            Ok((self.chunk(&held, (0, 0))?, held))
        };
        let mut open = None;
        left.run(task, &mut |mut batch| {
            let (chunk, right) = match &mut open {
                Some(open) => open,
                none => none.insert(start()?),
            };
            loop {
                let rows = self.within(&batch, &spec.left, chunk.bound.as_ref());
                match &mut chunk.partner {
                    Partner::Table(table) if rows == 0 || table.is_barren() => {}
                    Partner::Table(table) => table.prober()?.push(batch.slice(0, rows), emit)?,
                    Partner::Waiting(waiting) => waiting.push(batch.slice(0, rows))?,
                }
                if rows == batch.rows {
                    return Ok(());
                }
                batch = batch.slice(rows, batch.rows - rows);
                self.finish(chunk, right, emit)?;
                *chunk = self.chunk(right, chunk.end)?;
            }
        })?;
        if open.is_none() && !spec.emits_right_last() {
            return Ok(());
        }
        let (mut chunk, right) = open.map_or_else(start, Ok)?;
        loop {
            self.finish(&chunk, &right, emit)?;
            if chunk.bound.is_none() || !spec.emits_right_last() {
                return Ok(());
            }
            chunk = self.chunk(&right, chunk.end)?;
        }
    }
}

fn replay(rows: &Spool, start: Place, end: Place, emit: &mut Emit) -> Result<()> {
    for at in start.0..end.0 + usize::from(end.1 > 0) {
        let batch = rows.get(at)?;
        let (first, last) = (if at == start.0 { start.1 } else { 0 }, if at == end.0 { end.1 } else { batch.rows });
        emit(batch.slice(first, last - first))?;
    }
    Ok(())
}

impl Tasks for Merged<'_> {
    fn count(&self) -> Option<usize> {
        self.left.count()
    }

    fn worker(&self) -> Box<dyn Worker + '_> {
        let (mut left, mut right) = (self.left.worker(), self.right.worker());
        Box::new(FnWorker(move |task: usize, emit: &mut Emit| {
            if self.count().is_none_or(|count| task >= count) {
                return Ok(false);
            }
            let MergeJoin { spec, sorts_by, order, .. } = self.join;
            let Some(key) = *sorts_by else { return self.merge(&mut *left, &mut *right, task, emit).map(|()| true) };
            let types = [&spec.left.types[..], &spec.right.types, &[DataType::Boolean]].concat();
            let types = spec.output.iter().map(|&at| types[at].clone()).collect();
            let mut merger =
                RunMerger::new(types, vec![(key, *order)], self.context.budget.operator_bytes(), &self.context);
            self.merge(&mut *left, &mut *right, task, &mut |batch| merger.push(batch, emit))?;
            merger.flush(emit).map(|()| true)
        }))
    }
}
