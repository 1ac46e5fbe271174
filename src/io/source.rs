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
