//! Moving quantiles, modes, and distinct counts and sums.
//!
//! A span of rows is sorted once, which gives each row a *slot*: its rank, or the number of its value.
//! The slots in the frame are then counted as rows enter and leave it. A span that outgrows the call's
//! share of memory leases the rest.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::datatypes::DataType;

use super::aggregate::Inputs;
use super::buffer::PagedBuffer;
use super::counts::{Counts, Distinct, Frequent, IGNORED, Ranks};
use super::frame::Frames;
use crate::aggregate::{AggregateCall, AggregateFunction};
use crate::context::Context;
use crate::data::{Order, Value, plain};
use crate::error::Result;
use crate::memory::{Lease, Pool};
use crate::shuffle::{group_starts, sort_indices};

/// A sweep pays once the frames cover each row about this many times.
const LEAST_OVERLAP: usize = 8;
/// What sorting a row and counting it take, beside the row.
const ROW_BYTES: usize = 40;

pub struct Sweep {
    function: AggregateFunction,
    data_type: DataType,
    value: usize,
    filter: Option<usize>,
    memory_bytes: usize,
    pool: Pool,
    span: Option<Span>,
}

struct Span {
    positions: Range<usize>,
    slots: Vec<u32>,
    /// The rows that are counted, for each part of a frame, from the span's start.
    parts: Vec<Range<usize>>,
    counts: Box<dyn Counts>,
    _lease: Lease,
}

impl Sweep {
    /// Whether a sweep computes the call.
    pub fn suits(call: &AggregateCall) -> bool {
        let is_exact = |data_type: DataType| data_type.is_integer() || matches!(data_type, DataType::Decimal64(..));
        match (&call.function, &call.args[..], call.distinct) {
            (AggregateFunction::Quantile(_), [_], false) => call.function.is_holistic(),
            (AggregateFunction::Mode, [_], false) => call.order_by.is_empty(),
            (AggregateFunction::Count, [_], true) => true,
            (AggregateFunction::Sum, [arg], true) => is_exact(arg.data_type()),
            _ => false,
        }
    }

    pub fn new(call: &AggregateCall, inputs: &Inputs, context: &Context, memory_bytes: usize) -> Option<Self> {
        Self::suits(call).then(|| Self {
            function: call.function.clone(),
            data_type: call.data_type.clone(),
            value: inputs.args[0],
            filter: inputs.filter,
            memory_bytes,
            pool: context.pool.clone(),
            span: None,
        })
    }

    pub fn clear(&mut self) {
        self.span = None;
    }

    /// The results for the frames of `rows`, unless they are too small to gain or too large to fit.
    pub fn aggregate(&mut self, buffer: &mut PagedBuffer, frames: &Frames, rows: &[usize]) -> Result<Option<ArrayRef>> {
        let parts = || rows.iter().flat_map(|&row| frames.of(row));
        let (start, end) =
            parts().fold((usize::MAX, 0), |(start, end), part| (part.start.min(start), part.end.max(end)));
        if parts().map(|part| part.len()).sum::<usize>() <= LEAST_OVERLAP * (end - start) {
            return Ok(None);
        }
        self.span.take_if(|span| start < span.positions.start || span.positions.end < end);
        if self.span.is_none() {
            self.span = self.sort(buffer, start..end, frames.0.len())?;
        }
        let Some(span) = &mut self.span else { return Ok(None) };
        let results = Vec::from_iter(rows.iter().map(|&row| span.result(frames.of(row))));
        Value::column(&results.iter().collect::<Vec<_>>(), &self.data_type).map(Some)
    }

    /// A span that covers `needed`, if there is room. It is longer if it can be, so that frames which grow or
    /// slide sort each row only a few times.
    fn sort(&self, buffer: &mut PagedBuffer, needed: Range<usize>, parts: usize) -> Result<Option<Span>> {
        let row_bytes = 2 * buffer.bytes() / buffer.len() + ROW_BYTES;
        let with_room = |rows: usize| {
            let rows = rows.max(self.memory_bytes / row_bytes).min(buffer.len() - needed.start);
            Some((rows, self.pool.lease((rows * row_bytes).saturating_sub(self.memory_bytes), 0)?))
        };
        let lengths = [2 * needed.len(), needed.len() + needed.len() / 8, needed.len()];
        let Some((length, lease)) = lengths.into_iter().find_map(with_room) else { return Ok(None) };
        let positions = needed.start..needed.start + length;
        let rows = buffer.read(positions.clone())?;
        let (values, filter) = (plain(&rows.columns[self.value]), self.filter.map(|at| rows.columns[at].as_boolean()));
        let (mut order, nulls) =
            (sort_indices(std::slice::from_ref(&values), &[Order::default()])?, values.logical_nulls());
        order.retain(|&row| {
            let passes = filter.is_none_or(|filter| filter.is_valid(row as usize) && filter.value(row as usize));
            passes && nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row as usize))
        });
        let order = UInt32Array::from(order);
        let sorted = arrow::compute::take(&values, &order, None)?;
        // The rank at which each slot starts, and then the number of ranks.
        let mut starts: Vec<u32> = match self.function {
            AggregateFunction::Quantile(_) => (0..order.len() as u32).collect(),
            _ if order.is_empty() => Vec::new(),
            _ => group_starts(std::slice::from_ref(&sorted), order.len()).set_indices_u32().collect(),
        };
        starts.push(order.len() as u32);
        let mut slots = vec![IGNORED; rows.rows];
        for (ranks, slot) in starts.windows(2).zip(0..) {
            order.values()[ranks[0] as usize..ranks[1] as usize].iter().for_each(|&row| slots[row as usize] = slot);
        }
        let counts: Box<dyn Counts> = match &self.function {
            AggregateFunction::Quantile(quantiles) => Box::new(Ranks::new(sorted, quantiles, &self.data_type)),
            AggregateFunction::Mode => Box::new(Frequent::new(values, order, starts)),
            function => Box::new(Distinct::new((*function == AggregateFunction::Sum).then_some(sorted), starts)),
        };
        Ok(Some(Span { positions, slots, parts: vec![0..0; parts], counts, _lease: lease }))
    }
}

impl Span {
    fn result(&mut self, frame: impl Iterator<Item = Range<usize>>) -> Value {
        for (part, positions) in self.parts.iter_mut().zip(frame) {
            let new = positions.start - self.positions.start..positions.end - self.positions.start;
            let old = std::mem::replace(part, new.clone());
            for (these, not_in, change) in [(&new, &old, 1), (&old, &new, -1)] {
                let rows = (these.start..these.end.min(not_in.start)).chain(these.start.max(not_in.end)..these.end);
                let slots = rows.map(|row| self.slots[row]).filter(|&slot| slot != IGNORED);
                slots.for_each(|slot| self.counts.add(slot as usize, change));
            }
        }
        self.counts.result(&self.parts)
    }
}
