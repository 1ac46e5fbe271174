//! Divides a shuffle's sorted rows among its reducers, by their rank.
//!
//! The map phase has counted every bucket's rows, so the cuts are exact whatever the sample was.

use crate::data::Batch;
use crate::error::Result;
use crate::job::Share;
use crate::shuffle::{Keys, SortColumn, Span, partition_point};

pub struct Cuts {
    /// The rank at which each reducer starts, and then the number of rows.
    starts: Vec<usize>,
    /// A row that ties on these with the row before stays with it. Rows that tie share a bucket.
    ties: Vec<SortColumn>,
}

impl Cuts {
    /// For reducers that have this many rows each.
    pub fn counted(rows: &[usize]) -> Self {
        let ends = rows.iter().scan(0, |total, rows| {
            *total += rows;
            Some(*total)
        });
        Self { starts: std::iter::once(0).chain(ends).collect(), ties: Vec::new() }
    }

    pub fn even(rows: usize, reducers: usize, ties: Vec<SortColumn>) -> Self {
        let start = |reducer: usize| (reducer as u128 * rows as u128).div_ceil(reducers as u128) as usize;
        Self { starts: (0..=reducers).map(start).collect(), ties }
    }

    /// For the rows of one cluster task. Those that are not its own fall to other reducers.
    pub fn around(share: &Share, reducers: usize, ties: Vec<SortColumn>) -> Self {
        let mut starts = vec![0; reducers + 1];
        starts[share.reducer] = share.ranks.start;
        starts[share.reducer + 1..].fill(share.ranks.end);
        starts[reducers] = usize::MAX;
        Self { starts, ties }
    }

    fn reducer_at(&self, rank: usize) -> usize {
        self.starts.partition_point(|&start| start <= rank) - 1
    }

    /// The reducer of the span's first row.
    pub fn first_reducer(&self, span: &Span) -> usize {
        self.reducer_at(if self.ties.is_empty() { span.rank } else { span.bucket_rank })
    }

    /// No row of the span has a later reducer.
    pub fn last_reducer(&self, span: &Span) -> usize {
        self.reducer_at(span.rank + span.rows - 1)
    }

    pub fn cutter(&self, span: &Span) -> Cutter<'_> {
        Cutter { cuts: self, reducer: self.first_reducer(span), rank: span.rank, last: None }
    }
}

/// Takes one span's rows in order.
pub struct Cutter<'a> {
    cuts: &'a Cuts,
    reducer: usize,
    rank: usize,
    /// The keys of the row before, once the reducer has had its share.
    last: Option<Keys>,
}

impl Cutter<'_> {
    /// Passes on each stretch of `batch` with its reducer and its first row's rank.
    pub fn push(&mut self, mut batch: Batch, visit: &mut dyn FnMut(usize, usize, Batch) -> Result<()>) -> Result<()> {
        let Cuts { starts, ties } = self.cuts;
        loop {
            let due = starts[self.reducer + 1].saturating_sub(self.rank);
            let mut end = due.min(batch.rows);
            if due <= batch.rows && !ties.is_empty() {
                if due > 0 {
                    self.last = Some(Keys::of(&batch.slice(due - 1, 1), ties));
                }
                // With no row before, this is a later share of a bucket whose rows all tie.
                let keys = Keys::of(&batch, ties);
                let is_tied = |row| self.last.as_ref().is_none_or(|last| keys.compare(row, last, 0).is_eq());
                end = partition_point(due..batch.rows, is_tied);
            }
            let rank = self.rank;
            self.rank += end;
            if end == batch.rows {
                return visit(self.reducer, rank, batch);
            }
            if end > 0 {
                visit(self.reducer, rank, batch.slice(0, end))?;
            }
            self.reducer = self.cuts.reducer_at(self.rank);
            batch = batch.slice(end, batch.rows - end);
        }
    }
}
