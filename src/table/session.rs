//! A table whose rows the session keeps.

use std::any::Any;

use super::selection::{needed_columns, select};
use super::source::{Sample, Scan, ScanOptions, Table};
use crate::context::Context;
use crate::data::{Column, Emit, Tasks, Worker};
use crate::error::Result;
use crate::format::statistics::{ColumnStatistics, Statistic, Statistics};
use crate::spill::spool::Spool;

#[derive(Debug)]
pub struct SessionTable {
    name: String,
    columns: Vec<Column>,
    statistics: Statistics,
    rows: Spool,
}

impl SessionTable {
    pub fn new(name: &str, columns: Vec<Column>, rows: Spool) -> Self {
        let row_bytes = rows.bytes() as f64 / rows.rows().max(1) as f64;
        let widths: Vec<_> = columns.iter().map(|column| column.data_type.primitive_width()).collect();
        let (fixed, others) = (widths.iter().flatten().sum::<usize>(), widths.iter().filter(|it| it.is_none()).count());
        let other_bytes = ((row_bytes - fixed as f64) / others.max(1) as f64).max(1.0);
        let sized = widths.iter().map(|width| ColumnStatistics::of_size(width.map_or(other_bytes, |it| it as f64)));
        let statistics = Statistics { rows: Statistic::Exact(rows.rows() as u64), columns: sized.collect() };
        Self { name: name.into(), columns, statistics, rows }
    }

    /// The rows of `table`, if it is one of these.
    pub fn rows_of(table: &dyn Table) -> Option<&Spool> {
        (table as &dyn Any).downcast_ref::<Self>().map(|table| &table.rows)
    }
}

impl Table for SessionTable {
    fn name(&self) -> &str {
        &self.name
    }

    fn columns(&self) -> &[Column] {
        &self.columns
    }

    fn statistics(&self) -> &Statistics {
        &self.statistics
    }

    fn describe(&self) -> String {
        format!("table {}", self.name)
    }

    fn splits(&self, scan: &Scan, options: &ScanOptions) -> Result<Box<dyn Tasks>> {
        let task_bytes = options.task_units(self.rows.bytes() as u64, 1.0, options.context.budget.batch_bytes() as u64);
        Ok(select(scan, self.rows.tasks(needed_columns(scan), task_bytes as usize), &options.context))
    }

    fn sample(&self, scan: &Scan, context: &Context) -> Result<Option<Sample>> {
        let (tasks, stride) = (self.rows.tasks(needed_columns(scan), 0), self.rows.len() / 32 + 1);
        let windows = select(scan, Box::new(Spaced { tasks, stride }), context);
        Ok(Some(Sample { windows, coverage: 1.0 / stride as f64 }))
    }
}

/// One task in every `stride`.
struct Spaced {
    tasks: Box<dyn Tasks>,
    stride: usize,
}

impl Tasks for Spaced {
    fn count(&self) -> Option<usize> {
        self.tasks.count().map(|count| count.div_ceil(self.stride))
    }

    fn worker(&self) -> Box<dyn Worker + '_> {
        Box::new(self)
    }
}

impl Worker for &Spaced {
    fn run(&mut self, task: usize, emit: &mut Emit) -> Result<bool> {
        self.tasks.worker().run(task * self.stride, emit)
    }
}
