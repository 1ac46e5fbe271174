//! Watches the rows that leave a job: each part's rows, its first and last key, and if asked, their order.
//!
//! What a task saw waits for its turn as a [`Chunk`], so the statistics itself holds two keys for each part.

use std::sync::{Arc, Mutex};

use arrow::datatypes::DataType;

use crate::context::lock;
use crate::data::Batch;
use crate::error::Result;
use crate::job::Job;
use crate::memory::KIB;
use crate::shuffle::{Keys, SortColumn};
use crate::sink::{Chunk, EmitChunk, KeyRange};

pub struct PartStatistics {
    /// Where the keys are in the output's rows.
    columns: Vec<usize>,
    /// The same keys, once they are selected.
    keys: Vec<SortColumn>,
    types: Vec<DataType>,
    checks_order: bool,
    seen: Arc<Mutex<Seen>>,
}

/// The rows that one task has for one part.
pub struct Stretch {
    part: usize,
    rows: u64,
    first: Batch,
    last: Batch,
    is_sorted: bool,
}

/// The stretches whose turn has come.
#[derive(Default)]
struct Seen {
    parts: Vec<(u64, KeyRange)>,
    /// The part and the keys of the latest row.
    last: Option<(usize, Keys)>,
    falls_within: bool,
    falls_between: bool,
}

/// What a statistics found.
pub struct PartSummary {
    /// Each part's rows and key range.
    pub parts: Vec<(u64, KeyRange)>,
    pub sorted_within: bool,
    pub globally_ordered: bool,
}

impl PartStatistics {
    pub fn new(job: &Job, checks_order: bool) -> Self {
        let columns: Vec<_> = job.key_columns.iter().map(|key| key.0).collect();
        let keys = job.key_columns.iter().map(|key| key.1).enumerate().collect();
        let types = columns.iter().map(|&at| job.output.types[at].clone()).collect();
        let parts = vec![Default::default(); if columns.is_empty() { 0 } else { job.layout.parts }];
        Self { columns, keys, types, checks_order, seen: Arc::new(Mutex::new(Seen { parts, ..Seen::default() })) }
    }

    /// Adds a task's next rows to its `open` stretch, or starts another.
    pub fn add(&self, open: &mut Option<Stretch>, part: usize, batch: &Batch, emit: &mut EmitChunk) -> Result<()> {
        if self.columns.is_empty() {
            return Ok(());
        }
        self.close(open.take_if(|stretch| stretch.part != part), emit)?;
        let batch = batch.select(&self.columns);
        let row = |at: usize| batch.slice(at, 1).plain().compact();
        let stretch = match open {
            Some(stretch) => stretch,
            None => open.insert(Stretch { part, rows: 0, first: row(0)?, last: row(0)?, is_sorted: true }),
        };
        if self.checks_order && stretch.is_sorted {
            let keys = Keys::of(&batch, &self.keys);
            stretch.is_sorted = Keys::of(&stretch.last, &self.keys).compare(0, &keys, 0).is_le()
                && (1..batch.rows).all(|row| keys.compare(row - 1, &keys, row).is_le());
        }
        stretch.rows += batch.rows as u64;
        stretch.last = row(batch.rows - 1)?;
        Ok(())
    }

    /// Ends a task's stretch, if it has one.
    pub fn close(&self, stretch: Option<Stretch>, emit: &mut EmitChunk) -> Result<()> {
        let Some(Stretch { part, rows, first, last, is_sorted }) = stretch else { return Ok(()) };
        let key = |row: &Batch| KeyRange::key(row.columns.iter().zip(&self.types), 0);
        let range = KeyRange { first: key(&first), last: key(&last) };
        let bytes = first.bytes() + last.bytes() + KIB * self.keys.len();
        let (first, last, seen) = (Keys::of(&first, &self.keys), Keys::of(&last, &self.keys), self.seen.clone());
        let write = move || {
            let seen = &mut *lock(&seen);
            let fall = seen.last.replace((part, last)).filter(|(_, before)| before.compare(0, &first, 0).is_gt());
            seen.falls_between |= fall.is_some();
            seen.falls_within |= !is_sorted || fall.is_some_and(|(before, _)| before == part);
            let (total, known) = &mut seen.parts[part];
            if *total == 0 {
                known.first = range.first;
            }
            (*total, known.last) = (*total + rows, range.last);
            Ok(())
        };
        emit(Chunk::in_order(bytes, write))
    }

    /// Once every chunk has been written.
    pub fn summary(&self) -> PartSummary {
        let Seen { parts, falls_within, falls_between, .. } = std::mem::take(&mut *lock(&self.seen));
        PartSummary { parts, sorted_within: !falls_within, globally_ordered: !falls_within && !falls_between }
    }
}
