//! A table that a query reads, and the scan of some of its columns.

use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::data::{Column, Tasks};
use crate::error::{Error, Result};
use crate::expr::Expr;

/// A table with its schema settled.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Source {
    /// What plans and errors call it.
    pub name: String,
    pub columns: Vec<Column>,
    pub estimate: Estimate,
    pub kind: SourceKind,
}

/// A table's size, for planning only. It does not depend on any setting.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Estimate {
    /// `None` for a pipe that was not read to its end.
    pub rows: Option<u64>,
    /// For each column, its decoded bytes in a row.
    pub column_bytes: Vec<f64>,
    /// For each column, a bound on its distinct values, where the format gives one.
    pub distinct: Vec<Option<u64>>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum SourceKind {
    /// `range(start, stop, step)`: one BIGINT column of `rows` rows.
    Range { start: i64, step: i64, rows: u64 },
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

    /// Says, before any scan, that there will be several. A pipe then keeps a copy of all that it reads.
    pub fn expect_rescan(&self) {}

    /// The input and its splits, in one line for a plan.
    pub fn describe(&self) -> String {
        self.name.clone()
    }
}

impl Scan {
    pub fn open(&self, options: &ScanOptions) -> Result<Box<dyn Tasks>> {
        let _ = options;
        Err(Error::unsupported("reading"))
    }

    /// `None` if the input can only be read from its start, as a pipe or a gzip file can.
    pub fn sample(&self, context: &Context) -> Result<Option<Sample>> {
        let _ = context;
        Ok(None)
    }
}
