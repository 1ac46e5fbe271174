//! Finds where partitions and groups of peers start, and remembers it.

use std::ops::Range;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;

use super::buffer::PagedBuffer;
use crate::context::Context;
use crate::data::{Batch, Order};
use crate::error::Result;
use crate::shuffle::{Keys, group_starts};

/// Watches some key columns from batch to batch.
pub struct Changes {
    columns: Vec<usize>,
    /// The key of the latest row.
    latest: Option<Keys>,
}

impl Changes {
    pub fn new(columns: Vec<usize>) -> Self {
        Self { columns, latest: None }
    }

    /// Marks each of the next rows, of which there are some, whose key differs from that of the row before.
    pub fn starts(&mut self, rows: &Batch) -> BooleanBuffer {
        let keys = rows.select(&self.columns);
        let all: Vec<_> = (0..self.columns.len()).map(|at| (at, Order::default())).collect();
        let key_at = |row: usize| Keys::of(&keys.slice(row, 1), &all);
        let before = self.latest.replace(key_at(rows.rows - 1));
        let mut starts = BooleanBufferBuilder::new(rows.rows);
        starts.append_buffer(&group_starts(&keys.columns, rows.rows));
        starts.set_bit(0, before.is_none_or(|before| key_at(0).compare(0, &before, 0).is_ne()));
        starts.finish()
    }

    /// Makes the next row a start, whatever its key.
    pub fn reset(&mut self) {
        self.latest = None;
    }
}

/// Where each partition of a stretch starts, or each group of peers, and then where the last one ends.
pub struct Boundaries {
    pub starts: PagedBuffer,
    /// How many have started, up to the last row that [`Boundaries::next_ranges`] was asked about.
    pub passed: usize,
}

impl Boundaries {
    pub fn new(context: &Context, memory_bytes: usize) -> Self {
        Self { starts: PagedBuffer::new(context, memory_bytes), passed: 0 }
    }

    pub fn push(&mut self, first: usize, marks: &BooleanBuffer) -> Result<()> {
        self.starts.push_numbers(marks.set_indices().map(|row| (first + row) as u64).collect())
    }

    /// The range that holds each of the next rows, which have these marks.
    pub fn next_ranges(&mut self, marks: &BooleanBuffer) -> Result<Vec<Range<usize>>> {
        let first = self.passed - usize::from(!marks.value(0));
        self.passed += marks.count_set_bits();
        let starts = self.starts.numbers(&(first..=self.passed).collect::<Vec<_>>())?;
        let mut next = usize::from(!marks.value(0));
        let range = |is_start: bool| {
            next += usize::from(is_start);
            starts[next - 1]..starts[next]
        };
        Ok(marks.iter().map(range).collect())
    }

    pub fn clear(&mut self) {
        self.starts.clear();
        self.passed = 0;
    }
}
