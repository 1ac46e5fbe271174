//! The rows of `range()`.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};

use crate::context::Context;
use crate::data::{Batch, Emit, Tasks, Worker};
use crate::error::Result;

/// Task `n` has `task_rows` rows, from row `n * stride` on.
pub struct RangeTasks {
    pub start: i64,
    pub step: i64,
    pub rows: u64,
    pub stride: u64,
    pub task_rows: u64,
    /// 0 or 1.
    pub columns: usize,
    pub context: Context,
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
