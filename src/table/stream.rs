//! Record batches that can only be read in order, as a table: a program's stream, or Arrow's IPC files.
//!
//! A task is a slice of one batch. A scan holds the batch that it is at, and a slice for each worker.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;

use super::arrow::{check_types, emit_imported};
use super::selection::{needed_columns, select};
use super::source::{Scan, ScanOptions, Table};
use crate::context::{Context, lock};
use crate::data::{Batch, Column, Emit, Tasks, Worker, foreign};
use crate::error::{Error, Result};
use crate::format::statistics::{ColumnStatistics, Statistic, Statistics};
use crate::memory::MIB;
use crate::spill::spool::Spool;

/// A stream that comes only once can be scanned again for as long as it has given no more than this.
const KEPT_BYTES: usize = 16 * MIB;
/// The engine's batches in one task.
const TASK_BATCHES: usize = 8;

pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;
type Open = dyn Fn(&Context) -> Result<Batches> + Send + Sync;

pub struct StreamTable {
    name: String,
    columns: Vec<Column>,
    statistics: Statistics,
    source: Source,
}

enum Source {
    Once(Arc<Mutex<Cursor>>),
    /// Each scan opens it anew. With what tells a pipe behind it to keep its bytes.
    Repeatable(Box<Open>, Box<dyn Fn() + Send + Sync>),
}

/// How far a stream has been read.
struct Cursor {
    /// `None` after its end.
    batches: Option<Batches>,
    columns: Vec<Column>,
    /// The rest of the latest batch.
    rest: Option<RecordBatch>,
    /// The tasks that have been cut, and those among them that are neither kept nor run yet.
    cut: usize,
    waiting: BTreeMap<usize, RecordBatch>,
    /// The first tasks' rows, and where each task's batches end.
    kept: Option<Spool>,
    kept_ends: Vec<usize>,
    most_kept_bytes: usize,
    /// A stream that has failed must not seem to have ended.
    failure: Option<Error>,
}

impl StreamTable {
    pub fn once(schema: &Schema, batches: Batches) -> Result<Self> {
        let columns = foreign::columns(schema)?;
        let cursor = Cursor::new(batches, &columns, KEPT_BYTES);
        Ok(Self::new("Arrow stream".into(), columns, None, Source::Once(Arc::new(Mutex::new(cursor)))))
    }

    /// `bytes` are those of its files, if they are known.
    pub fn repeatable(
        name: String,
        columns: Vec<Column>,
        bytes: Option<u64>,
        open: Box<Open>,
        keep: Box<dyn Fn() + Send + Sync>,
    ) -> Self {
        Self::new(name, columns, bytes, Source::Repeatable(open, keep))
    }

    fn new(name: String, columns: Vec<Column>, bytes: Option<u64>, source: Source) -> Self {
        let widths: Vec<_> =
            columns.iter().map(|column| column.data_type.primitive_width().unwrap_or(24) as u64).collect();
        let rows: Statistic<_> = bytes.map(|bytes| bytes / widths.iter().sum::<u64>().max(1)).into();
        let statistics =
            Statistics { rows, columns: widths.iter().map(|&width| ColumnStatistics::of_size(width as f64)).collect() };
        Self { name, columns, statistics, source }
    }
}

impl fmt::Debug for StreamTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Table for StreamTable {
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
        match self.source {
            Source::Once(_) => self.name.clone(),
            Source::Repeatable(..) => format!("'{}' (Arrow IPC; read in order)", self.name),
        }
    }

    fn splits(&self, scan: &Scan, options: &ScanOptions) -> Result<Box<dyn Tasks>> {
        let context = options.context.clone();
        let cursor = match &self.source {
            Source::Once(cursor) => cursor.clone(),
            Source::Repeatable(open, _) => Arc::new(Mutex::new(Cursor::new(open(&context)?, &self.columns, 0))),
        };
        if let Cursor { cut, kept_ends, .. } = &*lock(&cursor)
            && *cut > kept_ends.len()
        {
            return Err(spent());
        }
        Ok(select(scan, Box::new(StreamScan { cursor, columns: needed_columns(scan), context }), &options.context))
    }

    fn expect_rescan(&self) {
        match &self.source {
            Source::Once(cursor) => lock(cursor).most_kept_bytes = usize::MAX,
            Source::Repeatable(_, keep) => keep(),
        }
    }
}

fn spent() -> Error {
    Error::invalid(
        "the Arrow stream comes only once, and an earlier query has read past its first 16 MiB, which are gone",
    )
    .with_hint("to use it in several queries, keep its rows with CREATE TABLE … AS")
}

/// One task's rows.
enum Slice {
    Kept(Vec<Batch>),
    Fresh(RecordBatch),
}

impl Cursor {
    fn new(batches: Batches, columns: &[Column], most_kept_bytes: usize) -> Self {
        let (waiting, kept_ends) = Default::default();
        Self {
            batches: Some(batches),
            columns: columns.to_vec(),
            rest: None,
            cut: 0,
            waiting,
            kept: None,
            kept_ends,
            most_kept_bytes,
            failure: None,
        }
    }

    fn take(&mut self, task: usize, context: &Context) -> Result<Option<Slice>> {
        while self.cut <= task {
            context.check_cancelled()?;
            self.failure.clone().map_or(Ok(()), Err)?;
            if !self.cut_next(context).inspect_err(|error| self.failure = Some(error.clone()))? {
                return Ok(None);
            }
        }
        let (Some(kept), Some(&end)) = (&self.kept, self.kept_ends.get(task)) else {
            return self.waiting.remove(&task).map(|rows| Some(Slice::Fresh(rows))).ok_or_else(spent);
        };
        let start = task.checked_sub(1).map_or(0, |before| self.kept_ends[before]);
        Ok(Some(Slice::Kept((start..end).map(|at| kept.get(at)).collect::<Result<_>>()?)))
    }

    /// False at the end.
    fn cut_next(&mut self, context: &Context) -> Result<bool> {
        while self.rest.as_ref().is_none_or(|rest| rest.num_rows() == 0) {
            self.rest = self.batches.as_mut().and_then(Iterator::next).transpose()?;
            let Some(batch) = &self.rest else {
                self.batches = None;
                return Ok(false);
            };
            check_types(batch, &self.columns)?;
        }
        let (Some(rest), budget) = (&mut self.rest, &context.budget) else { return Ok(false) };
        let rows = (TASK_BATCHES * foreign::batch_rows(rest, budget.batch_rows(), budget.batch_bytes() / 4))
            .min(rest.num_rows());
        let slice = rest.slice(0, rows);
        *rest = rest.slice(rows, rest.num_rows() - rows);
        if self.cut == self.kept_ends.len() && self.kept.as_ref().map_or(0, Spool::bytes) < self.most_kept_bytes {
            // The rows outlast this statement, and so must not be lost to its cancellation.
            let context = Context { monitor: Arc::default(), ..context.for_stage() };
            let kept = self.kept.get_or_insert_with(|| Spool::new(&context, KEPT_BYTES.min(budget.operator_bytes())));
            emit_imported(&slice, &Vec::from_iter(0..self.columns.len()), &context, &mut |rows| kept.push(rows))?;
            self.kept_ends.push(kept.len());
        } else {
            self.waiting.insert(self.cut, slice);
        }
        self.cut += 1;
        Ok(true)
    }
}

struct StreamScan {
    cursor: Arc<Mutex<Cursor>>,
    columns: Vec<usize>,
    context: Context,
}

impl Tasks for StreamScan {
    fn count(&self) -> Option<usize> {
        None
    }

    fn worker(&self) -> Box<dyn Worker + '_> {
        Box::new(self)
    }
}

impl Worker for &StreamScan {
    fn run(&mut self, task: usize, emit: &mut Emit) -> Result<bool> {
        let slice = lock(&self.cursor).take(task, &self.context)?;
        match slice {
            None => return Ok(false),
            Some(Slice::Kept(batches)) => batches.iter().try_for_each(|batch| emit(batch.select(&self.columns)))?,
            Some(Slice::Fresh(rows)) => emit_imported(&rows, &self.columns, &self.context, emit)?,
        }
        Ok(true)
    }
}
