//! Record batches that a program holds, as a table. Scans share their buffers where the types allow.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;

use super::selection::{needed_columns, select};
use super::source::{Sample, Scan, ScanOptions, Table, WINDOW_ROWS, WINDOWS};
use crate::context::Context;
use crate::data::{Batch, Column, Emit, Tasks, Worker, foreign};
use crate::error::{Error, Result};
use crate::format::statistics::{ColumnStatistics, Statistic, Statistics};

#[derive(Debug)]
pub struct ArrowTable {
    columns: Vec<Column>,
    statistics: Statistics,
    /// Each with the rows before it. None is empty.
    batches: Arc<[(usize, RecordBatch)]>,
    rows: usize,
}

/// Fails unless the batch has the types of the schema that `columns` were made from.
pub fn check_types(batch: &RecordBatch, columns: &[Column]) -> Result<()> {
    let is_alike =
        foreign::columns(batch.schema_ref())?.iter().map(|it| &it.data_type).eq(columns.iter().map(|it| &it.data_type));
    if is_alike { Ok(()) } else { Err(Error::data("a record batch has other types than its schema")) }
}

/// Emits some columns of `batch`, as batches of the engine's size and types.
pub fn emit_imported(batch: &RecordBatch, columns: &[usize], context: &Context, emit: &mut Emit) -> Result<()> {
    let (batch, budget) = (batch.project(columns)?, &context.budget);
    let step = foreign::batch_rows(&batch, budget.batch_rows(), budget.batch_bytes());
    for start in (0..batch.num_rows()).step_by(step) {
        context.check_cancelled()?;
        let rows = step.min(batch.num_rows() - start);
        let columns = batch.columns().iter().zip(batch.schema_ref().fields()).map(|(column, field)| {
            foreign::import(&column.slice(start, rows))
                .map_err(|error| error.within(format_args!("column \"{}\"", field.name())))
        });
        emit(Batch::new(columns.collect::<Result<_>>()?, rows))?;
    }
    Ok(())
}

impl ArrowTable {
    pub fn new(schema: &Schema, batches: Vec<RecordBatch>) -> Result<Self> {
        let (columns, mut rows, mut placed) = (foreign::columns(schema)?, 0, Vec::new());
        for batch in batches.into_iter().filter(|batch| batch.num_rows() > 0) {
            check_types(&batch, &columns)?;
            rows += batch.num_rows();
            placed.push((rows - batch.num_rows(), batch));
        }
        let known = |at: usize| {
            let Some((_, first)) = placed.first() else { return Ok(ColumnStatistics::of_size(8.0)) };
            let head = foreign::import(&first.column(at).slice(0, first.num_rows().min(256)))?;
            Ok(ColumnStatistics::of_size(crate::data::column_bytes(&head) as f64 / head.len() as f64))
        };
        let statistics = Statistics {
            rows: Statistic::Exact(rows as u64),
            columns: (0..columns.len()).map(known).collect::<Result<_>>()?,
        };
        Ok(Self { columns, statistics, batches: placed.into(), rows })
    }

    /// A task has `task_rows` rows out of each `stride`.
    fn tasks(&self, scan: &Scan, stride: usize, task_rows: usize, context: &Context) -> Box<dyn Tasks> {
        let ranges = (0..self.rows).step_by(stride).map(|start| start..self.rows.min(start + task_rows)).collect();
        let tasks =
            Slices { batches: self.batches.clone(), columns: needed_columns(scan), ranges, context: context.clone() };
        select(scan, Box::new(tasks), context)
    }
}

impl Table for ArrowTable {
    fn name(&self) -> &str {
        "Arrow table"
    }

    fn columns(&self) -> &[Column] {
        &self.columns
    }

    fn statistics(&self) -> &Statistics {
        &self.statistics
    }

    fn describe(&self) -> String {
        format!("Arrow table ({} rows)", self.rows)
    }

    fn splits(&self, scan: &Scan, options: &ScanOptions) -> Result<Box<dyn Tasks>> {
        let rows =
            options.task_units(self.rows as u64, scan.row_bytes(), 8 * options.context.budget.batch_rows() as u64)
                as usize;
        Ok(self.tasks(scan, rows, rows, &options.context))
    }

    fn sample(&self, scan: &Scan, context: &Context) -> Result<Option<Sample>> {
        let stride = self.rows.div_ceil(WINDOWS).max(WINDOW_ROWS);
        Ok(Some(Sample {
            windows: self.tasks(scan, stride, WINDOW_ROWS, context),
            coverage: WINDOW_ROWS as f64 / stride as f64,
        }))
    }
}

struct Slices {
    batches: Arc<[(usize, RecordBatch)]>,
    columns: Vec<usize>,
    ranges: Vec<Range<usize>>,
    context: Context,
}

impl Tasks for Slices {
    fn count(&self) -> Option<usize> {
        Some(self.ranges.len())
    }

    fn worker(&self) -> Box<dyn Worker + '_> {
        Box::new(self)
    }
}

impl Worker for &Slices {
    fn run(&mut self, task: usize, emit: &mut Emit) -> Result<bool> {
        let Some(rows) = self.ranges.get(task) else { return Ok(false) };
        let first = self.batches.partition_point(|(before, _)| *before <= rows.start) - 1;
        for (before, batch) in self.batches[first..].iter().take_while(|(before, _)| *before < rows.end) {
            let (start, end) = (rows.start.saturating_sub(*before), batch.num_rows().min(rows.end - before));
            emit_imported(&batch.slice(start, end - start), &self.columns, &self.context, emit)?;
        }
        Ok(true)
    }
}
