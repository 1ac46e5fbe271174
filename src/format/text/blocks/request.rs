//! What a scan asks of a parser, and what becomes of rows that do not fit.

use std::ops::Range;
use std::sync::OnceLock;

use arrow::array::BooleanArray;

use super::Fault;
use crate::counters::Count;
use crate::data::Batch;
use crate::error::{Error, Revision};
use crate::memory::Budget;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BadRows {
    Refuse,
    /// They are counted. A value that a wider type of its kind would hold is not bad.
    Skip,
    /// For a sample, whose rows are only guessed at.
    Ignore,
}

pub struct Request {
    /// What a [`Revision`] calls the table.
    pub table: String,
    pub columns: Vec<usize>,
    pub bad_rows: BadRows,
    pub skipped: Count,
    /// Whether a parser notes the rows that it skips.
    pub keeps_rejects: bool,
    /// What the user should know of rows that were read all the same.
    pub remark: OnceLock<String>,
    pub budget: Budget,
}

impl Request {
    /// Cuts a block's rows, which take `bytes` as text, into batches of equal size.
    pub fn batches(&self, rows: usize, bytes: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let decoded_bytes = if self.columns.is_empty() { 0 } else { bytes.max(rows * self.columns.len() * 12) };
        let count = rows.div_ceil(self.budget.batch_rows()).max(decoded_bytes.div_ceil(self.budget.batch_bytes()));
        let step = rows.div_ceil(count.max(1)).max(1);
        (0..rows).step_by(step).map(move |start| start..rows.min(start + step))
    }
}

/// The values in one batch that their columns' types cannot hold.
#[derive(Default)]
pub struct Misfits {
    skipped: Vec<usize>,
    first: Option<(usize, Error)>,
    lessons: Vec<(String, String)>,
}

impl Misfits {
    pub fn skip(&mut self, row: usize) {
        self.skipped.push(row);
    }

    pub fn refuse(&mut self, row: usize, error: impl FnOnce() -> Error) {
        if self.first.as_ref().is_none_or(|(first, _)| row < *first) {
            self.first = Some((row, error()));
        }
    }

    /// Asks that the column hold this value when the statement is tried again.
    pub fn teach(&mut self, column: &str, value: &[u8]) {
        self.lessons.push((column.into(), String::from_utf8_lossy(value).into()));
    }

    /// The batch without the skipped rows, or the first refusal. `place` gives a row's offset in the block.
    pub fn settle(self, batch: Batch, request: &Request, place: &dyn Fn(usize) -> usize) -> Result<Batch, Fault> {
        if let Some((row, mut error)) = self.first {
            if !self.lessons.is_empty() {
                error = error.with_revision(Revision::Widen { table: request.table.clone(), values: self.lessons });
            }
            return Err(Fault::at(place(row), error));
        }
        if self.skipped.is_empty() {
            return Ok(batch);
        }
        let mut keep = vec![true; batch.rows];
        self.skipped.iter().for_each(|&row| keep[row] = false);
        let kept = batch.filter(&BooleanArray::from(keep))?;
        request.skipped.add(batch.rows - kept.rows);
        Ok(kept)
    }
}
