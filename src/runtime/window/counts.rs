//! What a [`Sweep`](super::sweep::Sweep) keeps of the rows in its frame: a few words for each slot.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::datatypes::DataType;

use crate::aggregate::Quantiles;
use crate::data::Value;

/// The slot of a row that is NULL, or that the filter rejects.
pub const IGNORED: u32 = u32::MAX;

pub trait Counts {
    /// A row of this slot enters the frame, or with -1, leaves it.
    fn add(&mut self, slot: usize, change: i32);

    /// The frame is now the rows of these parts, which are in order.
    fn result(&mut self, parts: &[Range<usize>]) -> Value;
}

/// A Fenwick tree, which can find the slot of a rank. Each row has a slot of its own.
pub struct Ranks {
    sorted: ArrayRef,
    quantiles: Quantiles,
    data_type: DataType,
    cells: Vec<u32>,
    rows: usize,
}

impl Ranks {
    pub fn new(sorted: ArrayRef, quantiles: &Quantiles, data_type: &DataType) -> Self {
        let (quantiles, data_type) = (quantiles.clone(), data_type.clone());
        Self { cells: vec![0; sorted.len()], sorted, quantiles, data_type, rows: 0 }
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

impl Counts for Ranks {
    fn add(&mut self, mut slot: usize, change: i32) {
        self.rows = self.rows.wrapping_add_signed(change as isize);
        while let Some(cell) = self.cells.get_mut(slot) {
            *cell = cell.wrapping_add_signed(change);
            slot |= slot + 1;
        }
    }

    fn result(&mut self, _: &[Range<usize>]) -> Value {
        self.quantiles.result(self.rows, &self.data_type, |rank| Value::at(&self.sorted, self.select(rank)))
    }
}

/// The number of slots that have a row, or the sum of their values.
pub struct Distinct {
    /// The sorted integers, for a sum.
    sorted: Option<ArrayRef>,
    /// The rank at which each slot starts.
    starts: Vec<u32>,
    rows: Vec<u32>,
    count: i128,
    sum: i128,
}

impl Distinct {
    pub fn new(sorted: Option<ArrayRef>, starts: Vec<u32>) -> Self {
        Self { sorted, rows: vec![0; starts.len()], starts, count: 0, sum: 0 }
    }
}

impl Counts for Distinct {
    fn add(&mut self, slot: usize, change: i32) {
        let before = self.rows[slot];
        self.rows[slot] = before.wrapping_add_signed(change);
        if before == 0 || self.rows[slot] == 0 {
            self.count += i128::from(change);
            if let Some(Value::Integer(value)) =
                self.sorted.as_ref().map(|it| Value::at(it, self.starts[slot] as usize))
            {
                self.sum += i128::from(change) * value;
            }
        }
    }

    fn result(&mut self, _: &[Range<usize>]) -> Value {
        match (&self.sorted, self.count) {
            (None, count) => Value::Integer(count),
            (Some(_), 0) => Value::Null,
            (Some(_), _) => Value::Integer(self.sum),
        }
    }
}

/// The value with the most rows. Of those that tie, it is the one that comes first in the frame.
pub struct Frequent {
    values: ArrayRef,
    /// The rows, slot after slot, and in order within each.
    order: UInt32Array,
    starts: Vec<u32>,
    /// Each slot's rows in the frame, and the first of them.
    entries: Vec<(Reverse<u32>, u32)>,
    ranking: BTreeSet<(Reverse<u32>, u32)>,
    /// The slots whose entries are out of date.
    changed: Vec<usize>,
}

impl Frequent {
    pub fn new(values: ArrayRef, order: UInt32Array, starts: Vec<u32>) -> Self {
        let entries = vec![(Reverse(0), 0); starts.len()];
        Self { values, order, starts, entries, ranking: BTreeSet::new(), changed: Vec::new() }
    }
}

impl Counts for Frequent {
    fn add(&mut self, slot: usize, _: i32) {
        self.changed.push(slot);
    }

    fn result(&mut self, parts: &[Range<usize>]) -> Value {
        for slot in self.changed.drain(..) {
            let rows = &self.order.values()[self.starts[slot] as usize..self.starts[slot + 1] as usize];
            let before = |position: usize| rows.partition_point(|&row| (row as usize) < position);
            let within = parts.iter().map(|part| &rows[before(part.start)..before(part.end)]);
            let entry = within.fold((Reverse(0), u32::MAX), |(Reverse(count), first), rows| {
                (Reverse(count + rows.len() as u32), rows.first().map_or(first, |&row| first.min(row)))
            });
            self.ranking.remove(&std::mem::replace(&mut self.entries[slot], entry));
            self.ranking.extend((entry.0.0 > 0).then_some(entry));
        }
        self.ranking.first().map_or(Value::Null, |&(_, row)| Value::at(&self.values, row as usize))
    }
}
