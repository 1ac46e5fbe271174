//! What every table can do, and the scan of some of its columns.

use std::any::Any;
use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::order::{KeyRanges, TableOrder};
use crate::context::Context;
use crate::data::{Column, KeySet, Tasks};
use crate::error::Result;
use crate::expr::Expr;
use crate::format::statistics::Statistics;

/// How many windows a sample has at most, and about how many rows each.
pub const WINDOWS: usize = 128;
pub const WINDOW_ROWS: usize = 1024;

/// Rows with their schema settled.
pub(crate) trait Table: Any + Debug + Send + Sync {
    /// What plans and errors call it.
    fn name(&self) -> &str;

    fn columns(&self) -> &[Column];

    fn statistics(&self) -> &Statistics;

    /// How many of its last columns `*` leaves out.
    fn virtual_columns(&self) -> usize {
        0
    }

    /// The input and its splits, in one line for a plan.
    fn describe(&self) -> String;

    /// The rows of a scan of this table. One that cannot filter leaves that to [`select`](super::selection::select).
    fn splits(&self, scan: &Scan, options: &ScanOptions) -> Result<Box<dyn Tasks>>;

    /// Some rows of a scan of this table. `None` if it can only be read from its start, as a pipe can.
    fn sample(&self, _scan: &Scan, _context: &Context) -> Result<Option<Sample>> {
        Ok(None)
    }

    /// A cheaper scan with the same rows, whose table may lack those that fail the filter. The columns keep their places.
    fn narrow(&self, _scan: &Scan) -> Result<Option<Scan>> {
        Ok(None)
    }

    /// The order that a scan's rows are said to be in, if there is one.
    fn order(&self, _scan: &Scan) -> Option<TableOrder> {
        None
    }

    /// The same rows, sorted by keys that begin with the first of its [`Table::order`]. A task is one of the ranges.
    fn in_ranges(&self, _ranges: KeyRanges) -> Option<Arc<dyn Table>> {
        None
    }

    /// Says, before any scan, that there will be several. A pipe then keeps a copy of all that it reads.
    fn expect_rescan(&self) {}

    /// Whether its first column is the lines of text files.
    fn holds_lines(&self) -> bool {
        false
    }

    /// If so, which rows there are may depend on the columns that are read.
    fn skips_bad_rows(&self) -> bool {
        false
    }

    /// Its way to a cluster's tasks. With none, it is scanned in this process, and its rows are sent.
    fn portable(&self) -> Option<&dyn Portable> {
        None
    }
}

/// A table that another process can scan.
pub trait Portable {
    /// The kind under which `travel.rs` opens it again, and its state as JSON.
    fn pack(&self) -> (&'static str, serde_json::Result<String>);
}

/// The rows of a [`Table`] that pass a filter, in input order.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Scan {
    pub source: Arc<dyn Table>,
    /// The table's columns to emit, by position. There may be none.
    pub columns: Vec<usize>,
    /// Over the table's columns by position, emitted or not. The scan applies it exactly.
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
    pub dynamic_filters: Vec<Arc<DynamicFilter>>,
    /// Each with its key, over the table's columns by position. A scan may drop a row whose key a set lacks.
    pub key_sets: Vec<(Arc<dyn KeySet>, Expr)>,
}

/// A predicate over the table's columns by position, which may tighten while the scan runs. Rows
/// that fail it are of no use to the query, so a scan may drop them where that saves work.
pub type DynamicFilter = Mutex<Option<Expr>>;

/// Small windows, in input order and evenly spread, of which a sampler reads some or all.
pub struct Sample {
    /// Counted tasks, one for each window. They count no rows and leave no notices.
    pub windows: Box<dyn Tasks>,
    /// The share of the input that all windows together cover.
    pub coverage: f64,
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
        self.source.splits(self, options)
    }

    /// `None` if the table can only be read from its start.
    pub fn sample(&self, context: &Context) -> Result<Option<Sample>> {
        self.source.sample(self, &Context { monitor: Arc::default(), ..context.for_stage() })
    }

    /// The decoded bytes of a row's emitted columns.
    pub(super) fn row_bytes(&self) -> f64 {
        self.source.statistics().row_bytes(self.columns.iter().copied())
    }
}
