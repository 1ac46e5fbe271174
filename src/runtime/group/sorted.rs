//! Reduces rows that arrive sorted by their keys.

use arrow::array::UInt32Array;
use arrow::buffer::BooleanBuffer;

use super::large::LargeGroup;
use super::reduction::{Reduction, join, split};
use crate::context::Context;
use crate::data::{ARRAY_BYTES, Batch, Emit, Operator, Order};
use crate::error::Result;
use crate::job::Grouping;
use crate::shuffle::{Keys, group_starts};

/// Emits keys and results in the order of its input, which is sorted stably by the keys.
///
/// It holds the rows of the last group, which the next batch may go on with. When they outgrow a
/// quarter of the operator's budget, a [`LargeGroup`] takes them over.
pub struct SortedReducer {
    grouping: Grouping,
    context: Context,
    reduction: Reduction,
    ids: Vec<u32>,
    /// The open group's key, as one row.
    open: Option<Batch>,
    held: Vec<Batch>,
    held_bytes: usize,
    large: Option<LargeGroup>,
}

impl SortedReducer {
    pub fn new(grouping: &Grouping, context: &Context) -> Result<Self> {
        Ok(Self {
            grouping: grouping.clone(),
            context: context.clone(),
            reduction: Reduction::new(grouping)?,
            ids: Vec::new(),
            open: None,
            held: Vec::new(),
            held_bytes: 0,
            large: None,
        })
    }

    fn key_count(&self) -> usize {
        self.grouping.key_types.len()
    }

    fn continues_open_group(&self, batch: &Batch) -> bool {
        let columns: Vec<_> = (0..self.key_count()).map(|key| (key, Order::default())).collect();
        let first = || Keys::of(&batch.slice(0, 1), &columns);
        self.open.as_ref().is_some_and(|open| Keys::of(open, &columns).compare(0, &first(), 0).is_eq())
    }

    /// Adds rows to the open group, or opens one with them.
    fn hold(&mut self, rows: Batch) -> Result<()> {
        let key_count = self.key_count();
        if self.open.is_none() {
            self.open = Some(Batch::new(rows.columns[..key_count].to_vec(), rows.rows).slice(0, 1).compact()?);
        }
        if let Some(large) = &mut self.large {
            return large.push(&split(&rows, key_count).1);
        }
        self.held_bytes += rows.bytes() + ARRAY_BYTES * rows.columns.len().max(1);
        self.held.push(rows.compact()?);
        if self.held_bytes > self.context.budget.operator_bytes() / 4 {
            let large = self.large.insert(LargeGroup::new(&self.grouping, &self.context)?);
            self.held.drain(..).try_for_each(|rows| large.push(&split(&rows, key_count).1))?;
        }
        Ok(())
    }

    /// Emits the open group, and then the whole groups that `rows` holds. The open group ends before
    /// the first row that `starts` marks.
    fn close(&mut self, mut rows: Batch, mut starts: BooleanBuffer, emit: &mut Emit) -> Result<()> {
        self.held_bytes = 0;
        if let (Some(key), Some(mut large)) = (self.open.take(), self.large.take()) {
            let end = starts.set_indices().next().unwrap_or(rows.rows);
            if end > 0 {
                large.push(&split(&rows.slice(0, end), self.key_count()).1)?;
            }
            emit(join(key.columns, large.finish()?))?;
            (rows, starts) = (rows.slice(end, rows.rows - end), starts.slice(end, rows.rows - end));
        }
        let held_rows: usize = self.held.iter().map(|held| held.rows).sum();
        let mut firsts = Vec::from_iter((held_rows > 0).then_some(0));
        firsts.extend(starts.set_indices_u32().map(|row| held_rows as u32 + row));
        if firsts.is_empty() {
            return Ok(());
        }
        self.held.extend((rows.rows > 0).then_some(rows));
        let rows = Batch::concat(&std::mem::take(&mut self.held))?;
        let (keys, values) = split(&rows, self.key_count());
        if firsts.len() == rows.rows {
            return emit(join(keys.to_vec(), self.reduction.results_of_rows(&values)?));
        }
        self.ids.clear();
        self.ids.resize(rows.rows, 0);
        firsts[1..].iter().for_each(|&first| self.ids[first as usize] = 1);
        let mut id = 0;
        for start in &mut self.ids {
            id += *start;
            *start = id;
        }
        let results = self.reduction.results(&values, &self.ids, firsts.len())?;
        emit(join(Batch::new(keys.to_vec(), rows.rows).take(&UInt32Array::from(firsts))?.columns, results))
    }
}

impl Operator for SortedReducer {
    fn push(&mut self, batch: Batch, emit: &mut Emit) -> Result<()> {
        let step_rows = self.grouping.step_rows(&self.context.budget);
        if batch.rows > step_rows {
            return batch.chunks(step_rows).try_for_each(|rows| self.push(rows, emit));
        }
        let mut starts = group_starts(&batch.columns[..self.key_count()], batch.rows);
        if self.continues_open_group(&batch) {
            let mut marks = arrow::array::BooleanBufferBuilder::new(batch.rows);
            marks.append(false);
            marks.append_buffer(&starts.slice(1, batch.rows - 1));
            starts = marks.finish();
        }
        let Some(last) = (0..batch.rows).rfind(|&row| starts.value(row)) else { return self.hold(batch) };
        self.close(batch.slice(0, last), starts.slice(0, last), emit)?;
        self.hold(batch.slice(last, batch.rows - last))
    }

    fn flush(&mut self, emit: &mut Emit) -> Result<()> {
        self.close(Batch::empty(&self.grouping.shuffled_types()), BooleanBuffer::new_unset(0), emit)
    }
}
