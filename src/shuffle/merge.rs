//! Merges sorted runs into one sorted stream, a block at a time.
//!
//! Equal keys come out in run order, so thread timing cannot change a result. An open run holds
//! at most two blocks. Each step takes every row that no unread row can precede and sorts them
//! together, which costs less than a tournament of row-by-row comparisons.

use super::keys::{Keys, SortColumn};
use super::sort::{RowSorter, emit_sorted};
use crate::data::{Batch, Emit};
use crate::error::Result;

/// A run's next block, which is not empty, until there is none.
pub type Blocks<'a> = Box<dyn FnMut() -> Result<Option<Batch>> + 'a>;

struct Cursor<'a> {
    /// `None` once the run has no more to read.
    blocks: Option<Blocks<'a>>,
    /// Blocks that are read and not yet all merged, each with its keys.
    held: Vec<(Batch, Keys)>,
    /// The rows of the first held block that are merged.
    taken: usize,
}

impl Cursor<'_> {
    /// Reads on when little is left, so that no run holds a step down to a few rows.
    fn top_up(&mut self, keys: &[SortColumn]) -> Result<()> {
        let low = match &self.held[..] {
            [] => true,
            [(block, _)] => self.taken * 2 > block.rows,
            _ => false,
        };
        if let (true, Some(blocks)) = (low, &mut self.blocks) {
            match blocks()? {
                Some(block) => self.held.push((block.clone(), Keys::of(&block, keys))),
                None => self.blocks = None,
            }
        }
        Ok(())
    }

    /// The last key that has been read, if more may follow it.
    fn frontier(&self) -> Option<(&Keys, usize)> {
        self.blocks.as_ref().and(self.held.last()).map(|(block, keys)| (keys, block.rows - 1))
    }

    /// Moves the leading rows that satisfy `ready` to `out`.
    fn take_while(&mut self, ready: impl Fn(&Keys, usize) -> bool, out: &mut Vec<Batch>) {
        while let Some((block, keys)) = self.held.first() {
            let end = partition_point(self.taken..block.rows, |row| ready(keys, row));
            if end > self.taken {
                out.push(block.slice(self.taken, end - self.taken));
            }
            if end < block.rows {
                self.taken = end;
                return;
            }
            self.held.remove(0);
            self.taken = 0;
        }
    }
}

/// The first of `rows` that fails `before`, which holds for a prefix of them.
pub fn partition_point(mut rows: std::ops::Range<usize>, before: impl Fn(usize) -> bool) -> usize {
    while !rows.is_empty() {
        let middle = rows.start + rows.len() / 2;
        if before(middle) { rows.start = middle + 1 } else { rows.end = middle }
    }
    rows.start
}

pub fn merge(runs: Vec<Blocks>, keys: &[SortColumn], batch_bytes: usize, emit: &mut Emit) -> Result<()> {
    let mut cursors: Vec<_> =
        runs.into_iter().map(|run| Cursor { blocks: Some(run), held: vec![], taken: 0 }).collect();
    let mut sorter = RowSorter::default();
    loop {
        cursors.iter_mut().try_for_each(|cursor| cursor.top_up(keys))?;
        let frontiers = cursors.iter().enumerate().filter_map(|(run, cursor)| Some((run, cursor.frontier()?)));
        let least = frontiers.min_by(|(_, left), (_, right)| left.0.compare(left.1, right.0, right.1));
        let least = least.map(|(run, (keys, row))| (run, keys.clone(), row));
        let mut ready = Vec::new();
        for (run, cursor) in cursors.iter_mut().enumerate() {
            // A later run's ties must wait for the unread ties of the run that set the bound.
            let is_ready = |keys: &Keys, row| {
                least
                    .as_ref()
                    .is_none_or(|(first, bound, at)| keys.compare(row, bound, *at).then(run.cmp(first)).is_le())
            };
            cursor.take_while(is_ready, &mut ready);
        }
        if ready.is_empty() {
            return Ok(());
        }
        emit_sorted(&mut sorter, &Batch::concat(&ready)?, keys, batch_bytes, emit)?;
    }
}
