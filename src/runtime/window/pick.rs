//! The functions that return the value of another row: `lag`, `lead` and `nth_value` with its kin.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, new_null_array};
use arrow::datatypes::{DataType, Int64Type};

use super::buffer::{NOWHERE, PagedBuffer};
use super::frame::Frames;
use super::{Function, Marked, Page};
use crate::context::Context;
use crate::data::{Batch, Value, plain};
use crate::error::Result;
use crate::expr::{Expr, Program};

/// The values that a function counts through: all of them, or with IGNORE NULLS, those that are not NULL.
/// A value's *index* is its place among them.
pub struct Values {
    program: Program,
    data_type: DataType,
    values: PagedBuffer,
    /// With IGNORE NULLS: for each row, and for the stretch's end, how many values come before.
    indexes: Option<PagedBuffer>,
}

impl Values {
    pub fn new(value: &Expr, ignore_nulls: bool, context: &Context, memory_bytes: usize) -> Result<Self> {
        let buffer = || PagedBuffer::new(context, memory_bytes / 2);
        let (program, data_type) = (Program::new(value)?, value.data_type());
        Ok(Self { program, data_type, values: buffer(), indexes: ignore_nulls.then(buffer) })
    }

    fn push(&mut self, rows: &Batch) -> Result<()> {
        let values = Batch::new(vec![self.program.evaluate(rows)?], rows.rows);
        let Some(indexes) = &mut self.indexes else { return self.values.push(values) };
        let valid = arrow::compute::is_not_null(&values.columns[0])?;
        let mut count = self.values.len() as u64;
        let counts = valid.values().iter().map(|is_valid| {
            count += u64::from(is_valid);
            count
        });
        indexes.push_numbers((indexes.len() == 0).then_some(0).into_iter().chain(counts).collect())?;
        self.values.push(values.filter(&valid)?)
    }

    /// The indexes of the values in each range of rows.
    fn indexes(&mut self, rows: &[Range<usize>]) -> Result<Vec<Range<usize>>> {
        self.indexes.as_mut().map_or_else(|| Ok(rows.to_vec()), |indexes| indexes.ranges(rows))
    }

    fn gather(&mut self, indexes: &[usize]) -> Result<ArrayRef> {
        if self.values.len() == 0 {
            return Ok(new_null_array(&self.data_type, indexes.len()));
        }
        Ok(self.values.gather(indexes)?.columns.remove(0))
    }

    /// Values that a wide one stands in for, as the first of a frame may, must not swell a batch.
    fn most_rows(&self) -> usize {
        if self.data_type.is_primitive() { usize::MAX } else { 4 * self.values.rows_to_read() }
    }

    fn clear(&mut self) {
        std::iter::once(&mut self.values).chain(&mut self.indexes).for_each(PagedBuffer::clear);
    }
}

/// `lead` and `lag`.
pub struct Shift {
    values: Values,
    offset: Program,
    /// None if it is NULL.
    default: Option<Program>,
    backward: bool,
}

impl Shift {
    pub fn new(values: Values, offset: &Expr, default: &Expr, backward: bool) -> Result<Self> {
        let is_null = default.is_constant() && default.constant().is_ok_and(|scalar| scalar.value == Value::Null);
        let default = if is_null { None } else { Some(Program::new(default)?) };
        Ok(Self { values, offset: Program::new(offset)?, default, backward })
    }
}

impl Function for Shift {
    fn push(&mut self, marked: &Marked) -> Result<()> {
        self.values.push(&marked.rows)
    }

    fn most_rows(&self, _: &Frames) -> usize {
        self.values.most_rows()
    }

    fn evaluate(&mut self, page: &Page, _: &Frames) -> Result<ArrayRef> {
        let rows = &page.marked.rows;
        let offsets = self.offset.evaluate(rows)?;
        let offsets = offsets.as_primitive::<Int64Type>();
        let own: Vec<_> = (page.first..page.first + rows.rows).map(|position| position..position + 1).collect();
        let (own, all) = (self.values.indexes(&own)?, self.values.indexes(page.partitions)?);
        let indexes = offsets.iter().zip(own).zip(all).map(|((offset, own), all)| {
            let index = match offset {
                None => None,
                Some(0) => own.clone().next(),
                Some(offset) if (offset < 0) != self.backward => own.start.checked_sub(offset.unsigned_abs() as usize),
                Some(offset) => own.end.checked_add(offset.unsigned_abs() as usize - 1),
            };
            index.filter(|index| all.contains(index)).unwrap_or(NOWHERE)
        });
        let indexes: Vec<_> = indexes.collect();
        let values = self.values.gather(&indexes)?;
        let Some(default) = &self.default else { return Ok(values) };
        let is_outside = |row: usize| indexes[row] == NOWHERE && offsets.is_valid(row) && offsets.value(row) != 0;
        let outside = BooleanArray::from(arrow::buffer::BooleanBuffer::collect_bool(rows.rows, is_outside));
        // A default is evaluated only where it is used, since elsewhere it might fail.
        let defaults = plain(&default.evaluate(&rows.filter(&outside)?)?);
        let mut used = 0;
        let choices = outside.values().iter().enumerate().map(|(row, is_outside)| {
            used += usize::from(is_outside);
            if is_outside { (1, used - 1) } else { (0, row) }
        });
        Ok(arrow::compute::interleave(&[&plain(&values), &defaults], &choices.collect::<Vec<_>>())?)
    }

    fn clear(&mut self) {
        self.values.clear();
    }
}

/// `nth_value`, `first_value` and `last_value`.
pub struct Nth {
    values: Values,
    n: Program,
    backward: bool,
}

impl Nth {
    pub fn new(values: Values, n: &Expr, backward: bool) -> Result<Self> {
        Ok(Self { values, n: Program::new(n)?, backward })
    }
}

impl Function for Nth {
    fn push(&mut self, marked: &Marked) -> Result<()> {
        self.values.push(&marked.rows)
    }

    fn most_rows(&self, _: &Frames) -> usize {
        self.values.most_rows()
    }

    fn evaluate(&mut self, page: &Page, frames: &Frames) -> Result<ArrayRef> {
        let mut parts = frames.0.iter().map(|part| self.values.indexes(part)).collect::<Result<Vec<_>>>()?;
        if self.backward {
            parts.reverse();
        }
        let n = self.n.evaluate(&page.marked.rows)?;
        let indexes = n.as_primitive::<Int64Type>().iter().enumerate().map(|(row, n)| {
            let mut skipped = n.filter(|&n| n > 0).map_or(usize::MAX, |n| n as usize - 1);
            for part in parts.iter().map(|part| &part[row]) {
                if skipped < part.len() {
                    return if self.backward { part.end - 1 - skipped } else { part.start + skipped };
                }
                skipped -= part.len();
            }
            NOWHERE
        });
        self.values.gather(&indexes.collect::<Vec<_>>())
    }

    fn clear(&mut self) {
        self.values.clear();
    }
}
