//! Aggregates each frame from its own rows, as if it were a group. This suits every aggregate, and
//! stays within memory as a grouping does, but takes as long as the frames are large.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::datatypes::{DataType, Int64Type};

use super::aggregate::Inputs;
use super::boundaries::Changes;
use super::buffer::PagedBuffer;
use super::frame::Frames;
use super::tree::Entries;
use crate::aggregate::AggregateCall;
use crate::context::Context;
use crate::data::{Batch, Emit, Operator, Order, Scalar, concat};
use crate::error::Result;
use crate::job::Grouping;
use crate::runtime::group::SortedReducer;
use crate::shuffle::Sorter;

/// Keeps the first of each group's rows that have equal arguments. A row is a call's inputs, its group
/// and its position. Rows leave in the order of their groups.
pub struct Distinct {
    by_value: Sorter,
    changes: Changes,
    by_position: Option<Sorter>,
}

impl Distinct {
    /// With `in_order`, a group's rows also leave in the order of their positions.
    pub fn new(inputs: &Inputs, in_order: bool, context: &Context, memory_bytes: usize) -> Self {
        let group = inputs.types.len();
        let sorter = |keys: &[usize]| {
            let types = [&inputs.types[..], &[DataType::Int64, DataType::Int64]].concat();
            Sorter::new(types, keys.iter().map(|&at| (at, Order::default())).collect(), memory_bytes / 2, context)
        };
        // A row that the filter rejects must not stand for one that it accepts.
        let keys: Vec<_> = std::iter::once(group).chain(inputs.args.iter().copied()).chain(inputs.filter).collect();
        let by_position = in_order.then(|| sorter(&[group, group + 1]));
        Self { by_value: sorter(&keys), changes: Changes::new(keys), by_position }
    }
}

impl Operator for Distinct {
    fn push(&mut self, batch: Batch, emit: &mut Emit) -> Result<()> {
        self.by_value.push(batch, emit)
    }

    fn flush(&mut self, emit: &mut Emit) -> Result<()> {
        self.changes.reset();
        self.by_value.flush(&mut |rows| {
            let firsts = rows.filter(&self.changes.starts(&rows).into())?;
            match &mut self.by_position {
                _ if firsts.rows == 0 => Ok(()),
                Some(sorter) => sorter.push(firsts, emit),
                None => emit(firsts),
            }
        })?;
        self.by_position.as_mut().map_or(Ok(()), |sorter| sorter.flush(emit))
    }
}

pub struct Scanner {
    distinct: Option<Distinct>,
    reducer: SortedReducer,
    /// The group, and then the accumulator's inputs.
    reducer_columns: Vec<usize>,
    /// One row: the result for an empty frame.
    of_no_rows: ArrayRef,
    /// The last frame and its result, since the next page often starts with the same.
    latest: Option<(Vec<Range<usize>>, ArrayRef)>,
    context: Context,
}

impl Scanner {
    /// `call` has no DISTINCT: `inputs` says whether it had.
    pub fn new(call: AggregateCall, inputs: &Inputs, context: &Context, memory_bytes: usize) -> Result<Self> {
        let distinct =
            inputs.is_distinct.then(|| Distinct::new(inputs, call.function.sees_order(), context, memory_bytes));
        let of_no_rows = Scalar::new(call.of_no_rows()?, call.data_type.clone()).repeat(1)?;
        let reducer = SortedReducer::new(&Grouping::new(vec![DataType::Int64], vec![call], false)?, context)?;
        let reducer_columns = std::iter::once(inputs.types.len()).chain(0..inputs.taken).collect();
        Ok(Self { distinct, reducer, reducer_columns, of_no_rows, latest: None, context: context.clone() })
    }

    pub fn clear(&mut self) {
        self.latest = None;
    }

    /// The results for the frames of `rows`, which are not none.
    pub fn aggregate(&mut self, buffer: &mut PagedBuffer, frames: &Frames, rows: &[usize]) -> Result<ArrayRef> {
        let mut results = vec![self.of_no_rows.clone()];
        let mut places = vec![0; rows.len()];
        if let Some((_, result)) = self.latest.take().filter(|(frame, _)| frames.of(rows[0]).eq(frame.iter().cloned()))
        {
            results.push(result);
            places[0] = 1;
        }
        let (skipped, mut next_place) = (places[0] as usize, results.len() as u32);
        let mut collect = |groups: Batch| {
            for &group in groups.columns[0].as_primitive::<Int64Type>().values() {
                places[group as usize] = next_place;
                next_place += 1;
            }
            results.push(groups.columns[1].clone());
            Ok(())
        };
        let mut reduce = |rows: Batch| self.reducer.push(rows.select(&self.reducer_columns), &mut collect);
        let groups = rows.iter().zip(0..).skip(skipped);
        read(buffer, groups.flat_map(|(&row, id)| frames.of(row).map(move |part| (part, id))), &mut |rows| {
            self.context.check_cancelled()?;
            match &mut self.distinct {
                Some(distinct) => distinct.push(rows, &mut reduce),
                None => reduce(rows),
            }
        })?;
        self.distinct.as_mut().map_or(Ok(()), |distinct| distinct.flush(&mut reduce))?;
        self.reducer.flush(&mut collect)?;

        let results = arrow::compute::take(&concat(&results)?, &arrow::array::UInt32Array::from(places), None)?;
        self.latest = Some((frames.of(rows[rows.len() - 1]).collect(), results.slice(rows.len() - 1, 1)));
        Ok(results)
    }
}

/// Emits the rows of each range, with the range's group and their positions as two more columns.
fn read(buffer: &mut PagedBuffer, ranges: impl Iterator<Item = (Range<usize>, u32)>, emit: &mut Emit) -> Result<()> {
    let most_rows = buffer.rows_to_read();
    let mut send = |Entries { positions, ids }| {
        let mut rows = buffer.gather(&positions)?;
        rows.columns.push(Arc::new(Int64Array::from_iter_values(ids.into_iter().map(i64::from))));
        rows.columns.push(Arc::new(Int64Array::from_iter_values(positions.into_iter().map(|at| at as i64))));
        emit(rows)
    };
    let mut entries = Entries::default();
    for (mut range, id) in ranges {
        while !range.is_empty() {
            let end = range.end.min(range.start + most_rows - entries.ids.len());
            entries.add(range.start..end, id);
            range.start = end;
            if entries.ids.len() == most_rows {
                send(std::mem::take(&mut entries))?;
            }
        }
    }
    if entries.ids.is_empty() { Ok(()) } else { send(entries) }
}
