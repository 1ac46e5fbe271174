//! A table that a query reads, and the scan of some of its columns.

use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::data::{Column, Emit, Registered, Tasks, Worker};
use crate::error::{Error, Result};
use crate::expr::Expr;
pub use crate::format::opening::Estimate;
use crate::spill::spool::Spool;
use crate::table::files::Files;
use crate::table::range::RangeTasks;
use crate::table::selection::{needed_columns, select};

/// How many windows a sample has at most, and about how many rows each.
pub(super) const WINDOWS: usize = 128;
pub(super) const WINDOW_ROWS: usize = 1024;

/// A table with its schema settled.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Source {
    /// What plans and errors call it.
    pub name: String,
    pub columns: Vec<Column>,
    pub estimate: Estimate,
    pub kind: SourceKind,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum SourceKind {
    /// `range(start, stop, step)`: one BIGINT column of `rows` rows.
    Range {
        start: i64,
        step: i64,
        rows: u64,
    },
    /// A table of the session.
    Stored(Registered<Spool>),
    Files(Files),
}

/// The rows of a [`Source`] that pass a filter, in input order.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Scan {
    pub source: Arc<Source>,
    /// The source's columns to emit, by position. There may be none.
    pub columns: Vec<usize>,
    /// Over the source's columns by position, emitted or not. The scan applies it exactly.
    pub filter: Option<Expr>,
}

/// How one scan is run.
#[derive(Debug, Clone)]
pub struct ScanOptions {
    /// The scan adds the rows that it reads, before its filter, to `map_input_records`.
    pub context: Context,
    /// The decoded bytes of emitted columns that a task should cover. Small files and row groups
    /// are joined to reach this, as long as every worker still gets several tasks.
    pub task_bytes: usize,
    pub hints: Vec<Arc<RowHint>>,
}

/// A predicate over the source's columns by position, which may tighten while the scan runs. Rows
/// that fail it are of no use to the query, so a scan may drop them where that saves work.
pub type RowHint = Mutex<Option<Expr>>;

/// Small windows, in input order and evenly spread, of which a sampler reads some or all.
pub struct Sample {
    /// Counted tasks, one for each window. They count no rows and leave no notices.
    pub windows: Box<dyn Tasks>,
    /// The share of the input that all windows together cover.
    pub coverage: f64,
}

impl Source {
    /// The numbers from `start` up to `stop`, which is among them only if `inclusive`.
    pub fn range(column: &str, [start, stop, step]: [i64; 3], inclusive: bool) -> Result<Self> {
        if step == 0 {
            return Err(Error::invalid("the step of a range cannot be 0"));
        }
        let span = (i128::from(stop) - i128::from(start)) * i128::from(step.signum()) + i128::from(inclusive);
        let rows = u64::try_from(span.max(0).unsigned_abs().div_ceil(step.unsigned_abs().into())).unwrap_or(u64::MAX);
        Ok(Self {
            name: format!("range({start}, {stop}, {step})"),
            columns: vec![Column::new(column, arrow::datatypes::DataType::Int64)],
            estimate: Estimate { rows: Some(rows), column_bytes: vec![8.0], distinct: vec![Some(rows)] },
            kind: SourceKind::Range { start, step, rows },
        })
    }

    pub fn stored(name: &str, columns: Vec<Column>, rows: Arc<Spool>) -> Self {
        let row_bytes = rows.bytes() as f64 / rows.rows().max(1) as f64;
        let widths: Vec<_> = columns.iter().map(|column| column.data_type.primitive_width()).collect();
        let (fixed, others) = (widths.iter().flatten().sum::<usize>(), widths.iter().filter(|it| it.is_none()).count());
        let other_bytes = ((row_bytes - fixed as f64) / others.max(1) as f64).max(1.0);
        let column_bytes = widths.iter().map(|width| width.map_or(other_bytes, |width| width as f64)).collect();
        let estimate = Estimate { rows: Some(rows.rows() as u64), column_bytes, distinct: vec![None; columns.len()] };
        let kind = SourceKind::Stored(Registered { name: name.into(), code: rows });
        Self { name: name.into(), columns, estimate, kind }
    }

    /// The rows of a table of the session.
    pub fn spool(&self) -> Option<&Spool> {
        if let SourceKind::Stored(rows) = &self.kind { Some(&rows.code) } else { None }
    }

    /// Says, before any scan, that there will be several. A pipe then keeps a copy of all that it reads.
    pub fn expect_rescan(&self) {
        if let SourceKind::Files(files) = &self.kind {
            files.expect_rescan();
        }
    }

    /// The input and its splits, in one line for a plan.
    pub fn describe(&self) -> String {
        match &self.kind {
            SourceKind::Range { .. } => self.name.clone(),
            SourceKind::Stored(_) => format!("table {}", self.name),
            SourceKind::Files(files) => format!("'{}' ({})", self.name, files.describe()),
        }
    }
}

impl ScanOptions {
    /// How much of an input of `total` units a task takes, if a unit gives `unit_bytes` of emitted columns.
    pub(super) fn task_units(&self, total: u64, unit_bytes: f64, least: u64) -> u64 {
        const TASKS_PER_WORKER: u64 = 16;
        let share = total.div_ceil(TASKS_PER_WORKER * self.context.budget.workers as u64);
        ((self.task_bytes as f64 / unit_bytes.max(1e-3)) as u64).min(share.max(least)).max(1)
    }
}

impl Scan {
    pub fn open(&self, options: &ScanOptions) -> Result<Box<dyn Tasks>> {
        let context = &options.context;
        let tasks = match &self.source.kind {
            &SourceKind::Range { start, step, rows } => {
                let stride = options.task_units(rows, 8.0, 8 * context.budget.batch_rows() as u64);
                let (columns, context) = (needed_columns(self).len(), context.clone());
                Box::new(RangeTasks { start, step, rows, stride, task_rows: stride, columns, context })
            }
            SourceKind::Stored(rows) => {
                let task_bytes = options.task_units(rows.code.bytes() as u64, 1.0, context.budget.batch_bytes() as u64);
                rows.code.tasks(needed_columns(self), task_bytes as usize)
            }
            SourceKind::Files(files) => return files.open(self, options),
        };
        Ok(select(self, tasks, context))
    }

    /// `None` if the input can only be read from its start, as a pipe or a gzip file can.
    pub fn sample(&self, context: &Context) -> Result<Option<Sample>> {
        let context = &Context { monitor: Arc::default(), ..context.for_stage() };
        let (windows, coverage): (Box<dyn Tasks>, _) = match &self.source.kind {
            &SourceKind::Range { start, step, rows } => {
                let task_rows = WINDOW_ROWS as u64;
                let (stride, columns) = (rows.div_ceil(WINDOWS as u64).max(task_rows), needed_columns(self).len());
                let windows = RangeTasks { start, step, rows, stride, task_rows, columns, context: context.clone() };
                (Box::new(windows), task_rows as f64 / stride as f64)
            }
            SourceKind::Stored(rows) => {
                let (tasks, stride) = (rows.code.tasks(needed_columns(self), 0), rows.code.len() / 32 + 1);
                (Box::new(Spaced { tasks, stride }), 1.0 / stride as f64)
            }
            SourceKind::Files(files) => return files.sample(self, context),
        };
        Ok(Some(Sample { windows: select(self, windows, context), coverage }))
    }

    /// The decoded bytes of a row's emitted columns.
    pub(super) fn row_bytes(&self) -> f64 {
        self.columns.iter().filter_map(|&column| self.source.estimate.column_bytes.get(column)).sum()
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
