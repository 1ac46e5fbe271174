//! A reducer as a step of a task whose rows are sorted already, by all of its keys or by the first few.

use super::group::SortedReducer;
use super::window::WindowReducer;
use crate::context::Context;
use crate::data::{Batch, Emit, Operator};
use crate::error::Result;
use crate::job::{InPlace, Reduce};
use crate::shuffle::{Keys, Sorter, partition_point, sort_indices};

/// Emits what a shuffle's reducer would, in the order of the keys.
pub struct InPlaceReducer<'a> {
    ties: Option<TieSorter<'a>>,
    reducer: Option<Box<dyn Operator>>,
}

impl<'a> InPlaceReducer<'a> {
    pub fn new(step: &'a InPlace, context: &'a Context) -> Result<Self> {
        let reducer: Option<Box<dyn Operator>> = match &step.reduce {
            Reduce::Group(grouping) => Some(Box::new(SortedReducer::new(grouping, context)?)),
            Reduce::Window { windowing, .. } => Some(Box::new(WindowReducer::new(windowing, context)?)),
            _ => None,
        };
        let ties = (step.sorted_keys < step.keys.len()).then(|| TieSorter {
            step,
            context,
            last: None,
            held: Vec::new(),
            large: None,
        });
        Ok(Self { ties, reducer })
    }
}

fn reduce(reducer: &mut Option<Box<dyn Operator>>, rows: Batch, emit: &mut Emit) -> Result<()> {
    match reducer {
        Some(reducer) => reducer.push(rows, emit),
        None => emit(rows),
    }
}

impl Operator for InPlaceReducer<'_> {
    fn push(&mut self, batch: Batch, emit: &mut Emit) -> Result<()> {
        match &mut self.ties {
            Some(ties) => ties.push(batch, &mut |rows| reduce(&mut self.reducer, rows, emit)),
            None => reduce(&mut self.reducer, batch, emit),
        }
    }

    fn flush(&mut self, emit: &mut Emit) -> Result<()> {
        if let Some(ties) = &mut self.ties {
            ties.flush(&mut |rows| reduce(&mut self.reducer, rows, emit))?;
        }
        self.reducer.iter_mut().try_for_each(|reducer| reducer.flush(emit))
    }
}

/// Stably sorts the rows that tie on the keys by which the input is sorted.
///
/// It holds a batch, and the rows that tie with the last. If those outlast another batch, an external sort with half
/// of the budget's `operator_bytes` takes them over.
struct TieSorter<'a> {
    step: &'a InPlace,
    context: &'a Context,
    /// The sorted keys of the rows that are held.
    last: Option<Keys>,
    held: Vec<Batch>,
    large: Option<Sorter>,
}

impl Operator for TieSorter<'_> {
    fn push(&mut self, batch: Batch, emit: &mut Emit) -> Result<()> {
        let InPlace { types, keys, sorted_keys, .. } = self.step;
        let (own, rows) = (Keys::of(&batch, &keys[..*sorted_keys]), batch.rows);
        let tied =
            self.last.as_ref().map_or(0, |last| partition_point(0..rows, |row| own.compare(row, last, 0).is_eq()));
        if tied == rows {
            let own_bytes = self.context.budget.operator_bytes() / 2;
            let large =
                self.large.get_or_insert_with(|| Sorter::new(types.clone(), keys.clone(), own_bytes, self.context));
            return self.held.drain(..).chain([batch]).try_for_each(|rows| large.push(rows, emit));
        }

        let open = partition_point(tied..rows, |row| own.compare(row, &own, rows - 1).is_ne());
        let mut start = 0;
        if let Some(mut large) = self.large.take() {
            if tied > 0 {
                large.push(batch.slice(0, tied), emit)?;
            }
            large.flush(emit)?;
            start = tied;
        }
        self.held.extend((start < open).then(|| batch.slice(start, open - start)));
        self.flush(emit)?;
        self.held.push(batch.slice(open, rows - open));
        self.last = Some(Keys::of(&batch.slice(rows - 1, 1), &keys[..*sorted_keys]));
        Ok(())
    }

    fn flush(&mut self, emit: &mut Emit) -> Result<()> {
        self.last = None;
        if let Some(mut large) = self.large.take() {
            return large.flush(emit);
        }
        if self.held.is_empty() {
            return Ok(());
        }
        let (rows, keys) = (Batch::concat(&std::mem::take(&mut self.held))?, &self.step.keys);
        if Keys::of(&rows, keys).is_sorted(rows.rows) {
            return emit(rows);
        }
        let (columns, orders): (Vec<_>, Vec<_>) =
            keys.iter().map(|&(at, order)| (rows.columns[at].clone(), order)).unzip();
        emit(rows.take(&sort_indices(&columns, &orders)?.into())?)
    }
}
