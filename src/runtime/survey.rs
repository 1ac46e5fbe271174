//! Watches the rows that leave a job: each part's rows, its first and last key, and if asked, their order.
//!
//! It holds two keys for each stretch of a part that a task emits.

use std::sync::Mutex;

use arrow::datatypes::DataType;

use crate::context::lock;
use crate::data::{Batch, Scalar, Value};
use crate::error::Result;
use crate::io::sink::KeyRange;
use crate::job::Job;
use crate::shuffle::{Keys, SortColumn};

pub struct Survey {
    /// Where the keys are in the output's rows.
    columns: Vec<usize>,
    /// The same keys, once they are selected.
    keys: Vec<SortColumn>,
    types: Vec<DataType>,
    checks_order: bool,
    stretches: Mutex<Vec<Stretch>>,
}

/// The rows that one task has for one part.
pub struct Stretch {
    part: usize,
    task: usize,
    rows: u64,
    first: Batch,
    last: Batch,
    is_sorted: bool,
}

/// What a survey found.
pub struct Findings {
    /// Each part's rows and key range.
    pub parts: Vec<(u64, KeyRange)>,
    pub sorted_within: bool,
    pub globally_ordered: bool,
}

impl Survey {
    pub fn new(job: &Job, checks_order: bool) -> Self {
        let columns: Vec<_> = job.key_columns.iter().map(|key| key.0).collect();
        let keys = job.key_columns.iter().map(|key| key.1).enumerate().collect();
        let types = columns.iter().map(|&at| job.output.types[at].clone()).collect();
        Self { columns, keys, types, checks_order, stretches: Mutex::default() }
    }

    fn in_order(&self, before: &Batch, after: &Batch) -> bool {
        Keys::of(before, &self.keys).compare(0, &Keys::of(after, &self.keys), 0).is_le()
    }

    /// Adds a task's next rows to its `open` stretch, or starts another.
    pub fn add(&self, open: &mut Option<Stretch>, (task, part): (usize, usize), batch: &Batch) -> Result<()> {
        if self.columns.is_empty() {
            return Ok(());
        }
        self.close(&mut open.take_if(|stretch| stretch.part != part));
        let batch = batch.select(&self.columns);
        let row = |at: usize| batch.slice(at, 1).plain().compact();
        let stretch = match open {
            Some(stretch) => stretch,
            None => open.insert(Stretch { part, task, rows: 0, first: row(0)?, last: row(0)?, is_sorted: true }),
        };
        if self.checks_order && stretch.is_sorted {
            let keys = Keys::of(&batch, &self.keys);
            stretch.is_sorted = self.in_order(&stretch.last, &row(0)?)
                && (1..batch.rows).all(|row| keys.compare(row - 1, &keys, row).is_le());
        }
        stretch.rows += batch.rows as u64;
        stretch.last = row(batch.rows - 1)?;
        Ok(())
    }

    /// Ends a task's open stretch.
    pub fn close(&self, open: &mut Option<Stretch>) {
        if let Some(stretch) = open.take() {
            lock(&self.stretches).push(stretch);
        }
    }

    pub fn findings(&self, parts: usize) -> Findings {
        let mut stretches = lock(&self.stretches);
        stretches.sort_by_key(|stretch| (stretch.part, stretch.task));
        let key = |row: &Batch| {
            let cells = row.columns.iter().zip(&self.types);
            cells.map(|(column, data_type)| Scalar::new(Value::at(column, 0), data_type.clone())).collect()
        };
        let mut found = vec![(0, KeyRange::default()); if self.columns.is_empty() { 0 } else { parts }];
        for part in stretches.chunk_by(|one, next| one.part == next.part) {
            let range = KeyRange { first: key(&part[0].first), last: key(&part[part.len() - 1].last) };
            found[part[0].part] = (part.iter().map(|stretch| stretch.rows).sum(), range);
        }
        let falls: Vec<_> = stretches.windows(2).filter(|pair| !self.in_order(&pair[0].last, &pair[1].first)).collect();
        let sorted_within =
            stretches.iter().all(|stretch| stretch.is_sorted) && falls.iter().all(|pair| pair[0].part != pair[1].part);
        Findings { parts: found, sorted_within, globally_ordered: sorted_within && falls.is_empty() }
    }
}
