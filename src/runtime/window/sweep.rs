//! Moving quantiles and distinct counts.
//!
//! A span of rows is sorted once, which gives each row a *slot*: its rank, or the number of its value.
//! The slots in the frame are then counted as rows enter and leave it.

use std::ops::Range;

use arrow::array::{ArrayRef, AsArray, UInt32Array};
use arrow::datatypes::DataType;

use super::aggregate::Inputs;
use super::buffer::PagedBuffer;
use super::frame::Frames;
use crate::aggregate::{AggregateCall, AggregateFunction, Quantiles};
use crate::data::{Order, Value};
use crate::error::Result;
use crate::shuffle::{group_starts, sort_indices};

/// A sweep pays once the frames cover each row about this many times.
const LEAST_OVERLAP: usize = 8;
/// What sorting a row and counting it take, beside the row.
const ROW_BYTES: usize = 40;
/// The slot of a row that is NULL, or that the filter rejects.
const IGNORED: u32 = u32::MAX;

pub struct Sweep {
    /// None for a distinct count.
    quantiles: Option<Quantiles>,
    data_type: DataType,
    value: usize,
    filter: Option<usize>,
    memory_bytes: usize,
    span: Option<Span>,
}

struct Span {
    positions: Range<usize>,
    sorted: ArrayRef,
    slots: Vec<u32>,
    /// The rows that are counted, for each part of a frame, from the span's start.
    parts: Vec<Range<usize>>,
    counts: Counts,
}

impl Sweep {
    /// None if the call is not one that a sweep computes.
    pub fn new(call: &AggregateCall, inputs: &Inputs, memory_bytes: usize) -> Option<Self> {
        let quantiles = match &call.function {
            AggregateFunction::Quantile(quantiles) if call.function.is_holistic() && !call.distinct => {
                Some(quantiles.clone())
            }
            AggregateFunction::Count if call.distinct => None,
            _ => return None,
        };
        let &[value] = &inputs.args[..] else { return None };
        Some(Self {
            quantiles,
            data_type: call.data_type.clone(),
            value,
            filter: inputs.filter,
            memory_bytes,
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
        let most_rows = self.memory_bytes / (2 * buffer.bytes() / buffer.len() + ROW_BYTES);
        if parts().map(|part| part.len()).sum::<usize>() <= LEAST_OVERLAP * (end - start) || end - start > most_rows {
            return Ok(None);
        }
        let span = match self.span.take().filter(|span| span.positions.start <= start && end <= span.positions.end) {
            Some(span) => span,
            None => self.sort(buffer, start..buffer.len().min(start + most_rows), frames.0.len())?,
        };
        let span = self.span.insert(span);
        let results = rows.iter().map(|&row| {
            frames.of(row).enumerate().for_each(|(part, positions)| span.move_to(part, positions));
            let Span { counts, sorted, .. } = &*span;
            match &self.quantiles {
                Some(quantiles) => {
                    quantiles.result(counts.total, &self.data_type, |rank| Value::at(sorted, counts.select(rank)))
                }
                None => Value::Integer(counts.total as i128),
            }
        });
        let results: Vec<_> = results.collect();
        Value::column(&results.iter().collect::<Vec<_>>(), &self.data_type).map(Some)
    }

    fn sort(&self, buffer: &mut PagedBuffer, positions: Range<usize>, parts: usize) -> Result<Span> {
        let rows = buffer.read(positions.clone())?;
        let (values, filter) = (&rows.columns[self.value], self.filter.map(|at| rows.columns[at].as_boolean()));
        let order = UInt32Array::from(sort_indices(std::slice::from_ref(values), &[Order::default()])?);
        let sorted = arrow::compute::take(values, &order, None)?;
        let (starts, nulls) = (group_starts(std::slice::from_ref(&sorted), rows.rows), values.logical_nulls());
        let (mut slots, mut slot) = (vec![IGNORED; rows.rows], 0);
        for (rank, &row) in order.values().iter().enumerate() {
            let row = row as usize;
            slot += u32::from(rank > 0 && (self.quantiles.is_some() || starts.value(rank)));
            let passes = filter.is_none_or(|filter| arrow::array::Array::is_valid(filter, row) && filter.value(row));
            if passes && nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                slots[row] = slot;
            }
        }
        let counts = Counts { cells: vec![0; slot as usize + 1], is_tree: self.quantiles.is_some(), total: 0 };
        Ok(Span { positions, sorted, slots, parts: vec![0..0; parts], counts })
    }
}

impl Span {
    fn move_to(&mut self, part: usize, positions: Range<usize>) {
        let new = positions.start - self.positions.start..positions.end - self.positions.start;
        let old = std::mem::replace(&mut self.parts[part], new.clone());
        for (these, not_in, change) in [(&new, &old, 1), (&old, &new, -1)] {
            let rows = (these.start..these.end.min(not_in.start)).chain(these.start.max(not_in.end)..these.end);
            rows.map(|row| self.slots[row])
                .filter(|&slot| slot != IGNORED)
                .for_each(|slot| self.counts.add(slot as usize, change));
        }
    }
}

/// The rows in each slot: as they are, or as a Fenwick tree, which can find the slot of a rank.
struct Counts {
    cells: Vec<u32>,
    is_tree: bool,
    /// The rows of a tree, or else the slots that have any.
    total: usize,
}

impl Counts {
    fn add(&mut self, mut slot: usize, change: i32) {
        if self.is_tree {
            self.total = self.total.wrapping_add_signed(change as isize);
            while let Some(cell) = self.cells.get_mut(slot) {
                *cell = cell.wrapping_add_signed(change);
                slot |= slot + 1;
            }
        } else {
            let before = self.cells[slot];
            self.cells[slot] = before.wrapping_add_signed(change);
            self.total = self.total + usize::from(before == 0) - usize::from(self.cells[slot] == 0);
        }
    }

    /// The slot of the row with this rank, from 0.
    fn select(&self, mut rank: usize) -> usize {
        let mut slot = 0;
        for step in (0..=self.cells.len().ilog2()).rev().map(|bit| 1 << bit) {
            if let Some(&rows) = self.cells.get(slot + step - 1).filter(|&&rows| rows as usize <= rank) {
                rank -= rows as usize;
                slot += step;
            }
        }
        slot
    }
}
