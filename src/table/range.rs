//! The rows of `range()`.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use super::selection::{needed_columns, select};
use super::source::{Portable, Sample, Scan, ScanOptions, Table, WINDOW_ROWS, WINDOWS};
use crate::context::Context;
use crate::data::{Batch, Column, Emit, Tasks, Value, Worker};
use crate::error::{Error, Result};
use crate::format::statistics::Statistic::Exact;
use crate::format::statistics::{ColumnStatistics, Statistics};

/// One BIGINT column of evenly spaced numbers.
#[derive(Debug, Serialize, Deserialize)]
pub struct RangeTable {
    name: String,
    column: Column,
    statistics: Statistics,
    start: i64,
    step: i64,
    rows: u64,
}

impl RangeTable {
    pub(super) const KIND: &str = "range";

    /// The numbers from `start` up to `stop`, which is among them only if `inclusive`.
    pub fn new(column: &str, [start, stop, step]: [i64; 3], inclusive: bool) -> Result<Self> {
        if step == 0 {
            return Err(Error::invalid("the step of a range cannot be 0"));
        }
        let span = (i128::from(stop) - i128::from(start)) * i128::from(step.signum()) + i128::from(inclusive);
        let rows = u64::try_from(span.max(0).unsigned_abs().div_ceil(step.unsigned_abs().into())).unwrap_or(u64::MAX);
        let number = |row: u64| Value::Integer(i128::from(start) + i128::from(step) * i128::from(row));
        let mut known = ColumnStatistics::of_constant(&number(0), rows);
        known.add(ColumnStatistics::of_constant(&number(rows.saturating_sub(1)), rows));
        let known = ColumnStatistics { row_bytes: 8.0, distinct: Exact(rows), ..known };
        let statistics = Statistics { rows: Exact(rows), columns: vec![known] };
        let (name, column) = (format!("range({start}, {stop}, {step})"), Column::new(column, DataType::Int64));
        Ok(Self { name, column, statistics, start, step, rows })
    }

    /// The same rows, which plans call `name`.
    pub(super) fn named(self, name: String) -> Self {
        Self { name, ..self }
    }

    fn tasks(&self, scan: &Scan, stride: u64, task_rows: u64, context: &Context) -> Box<dyn Tasks> {
        let (&Self { start, step, rows, .. }, columns) = (self, needed_columns(scan).len());
        let tasks = RangeTasks { start, step, rows, stride, task_rows, columns, context: context.clone() };
        select(scan, Box::new(tasks), context)
    }
}

impl Table for RangeTable {
    fn name(&self) -> &str {
        &self.name
    }

    fn columns(&self) -> &[Column] {
        std::slice::from_ref(&self.column)
    }

    fn statistics(&self) -> &Statistics {
        &self.statistics
    }

    fn describe(&self) -> String {
        self.name.clone()
    }

    fn splits(&self, scan: &Scan, options: &ScanOptions) -> Result<Box<dyn Tasks>> {
        let stride = options.task_units(self.rows, 8.0, 8 * options.context.budget.batch_rows() as u64);
        Ok(self.tasks(scan, stride, stride, &options.context))
    }

    fn sample(&self, scan: &Scan, context: &Context) -> Result<Option<Sample>> {
        let stride = self.rows.div_ceil(WINDOWS as u64).max(WINDOW_ROWS as u64);
        let windows = self.tasks(scan, stride, WINDOW_ROWS as u64, context);
        Ok(Some(Sample { windows, coverage: WINDOW_ROWS as f64 / stride as f64 }))
    }

    fn portable(&self) -> Option<&dyn Portable> {
        Some(self)
    }
}

impl Portable for RangeTable {
    fn pack(&self) -> (&'static str, serde_json::Result<String>) {
        (Self::KIND, serde_json::to_string(self))
    }
}

/// Task `n` has `task_rows` rows, from row `n * stride` on.
struct RangeTasks {
    start: i64,
    step: i64,
    rows: u64,
    stride: u64,
    task_rows: u64,
    /// 0 or 1.
    columns: usize,
    context: Context,
}

impl Tasks for RangeTasks {
    fn count(&self) -> Option<usize> {
        Some(self.rows.div_ceil(self.stride) as usize)
    }

    fn worker(&self) -> Box<dyn Worker + '_> {
        Box::new(self)
    }
}

impl Worker for &RangeTasks {
    fn run(&mut self, task: usize, emit: &mut Emit) -> Result<bool> {
        let first = (task as u64).saturating_mul(self.stride);
        let (end, batch_rows) = (first.saturating_add(self.task_rows).min(self.rows), self.context.budget.batch_rows());
        for row in (first..end).step_by(batch_rows) {
            self.context.check_cancelled()?;
            let (rows, step) = ((end - row).min(batch_rows as u64) as usize, self.step);
            let base = self.start.wrapping_add(step.wrapping_mul(row as i64));
            let numbers = || Vec::from_iter((0..rows as i64).map(|at| base.wrapping_add(step.wrapping_mul(at))));
            let columns = (0..self.columns).map(|_| Arc::new(Int64Array::from(numbers())) as ArrayRef);
            emit(Batch::new(columns.collect(), rows))?;
        }
        Ok(first < self.rows)
    }
}
