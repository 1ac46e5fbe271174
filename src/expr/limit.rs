//! Bounds the bytes of each column that an expression builds.
//!
//! A kernel calls [`check`] as its result grows. If that fails for a batch of several rows, [`Slicer`] tries
//! fewer. One row cannot be divided, so its failure is the query's. The limit is the thread's, since
//! kernels and their helpers are too many to hand it to.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::data::Batch;
use crate::error::{Error, ErrorKind, Result};
use crate::memory::{Budget, MIB};

/// A column may be this many times as large as a batch that a reader gives.
const BATCHES_PER_COLUMN: usize = 4;
/// What a column may take on a thread that runs no task.
const DEFAULT_SLICE_BYTES: usize = 4 * MIB;
/// The largest value, whatever the memory limit. Offsets into it fit 32 bits.
const MOST_VALUE_BYTES: usize = 1 << 30;

thread_local! {
    static BUDGET: Cell<Option<Budget>> = const { Cell::new(None) };
    /// What a column may take, while that is of rows that can be divided further.
    static SLICE_BYTES: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Makes the expressions that this thread evaluates keep to a job's memory limit.
pub fn set_budget(budget: &Budget) {
    BUDGET.set(Some(*budget));
}

/// Fails if a column of this size is too large.
#[inline]
pub fn check(bytes: usize) -> Result<()> {
    match SLICE_BYTES.get() {
        Some(most_bytes) if bytes <= most_bytes => Ok(()),
        Some(_) => Err(Error::new(ErrorKind::Memory, "a batch's result is too large")),
        None => check_value(bytes),
    }
}

fn check_value(bytes: usize) -> Result<()> {
    BUDGET.get().map_or(Ok(()), |budget| budget.admit(|| "a function's result for one row".into(), bytes))?;
    if bytes > MOST_VALUE_BYTES { Err(Error::data("a function's result is longer than 1 GiB")) } else { Ok(()) }
}

/// Runs `work` with columns of at most `slice_bytes`, or with `None`, as large as one value may be.
pub fn within<T>(slice_bytes: Option<usize>, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<usize>);
    impl Drop for Restore {
        fn drop(&mut self) {
            SLICE_BYTES.set(self.0);
        }
    }
    let _restore = Restore(SLICE_BYTES.replace(slice_bytes));
    work()
}

/// Cuts batches into slices whose results keep to the limit. It remembers their size from batch to batch.
pub struct Slicer {
    rows: AtomicUsize,
}

impl Default for Slicer {
    fn default() -> Self {
        Self { rows: usize::MAX.into() }
    }
}

impl Slicer {
    /// Gives `visit` each slice in order, with what `compute` made of it.
    pub fn run<T>(
        &self,
        batch: &Batch,
        compute: &dyn Fn(&Batch) -> Result<T>,
        visit: &mut dyn FnMut(&Batch, T) -> Result<()>,
    ) -> Result<()> {
        if SLICE_BYTES.get().is_some() {
            // This is a lambda's body, and the rows around it are divided first.
            return visit(batch, compute(batch)?);
        }
        let slice_bytes = BUDGET.get().map_or(DEFAULT_SLICE_BYTES, |budget| BATCHES_PER_COLUMN * budget.batch_bytes());
        let mut start = 0;
        while start < batch.rows {
            let most_rows = self.rows.load(Relaxed);
            let rows = most_rows.min(batch.rows - start);
            let slice = if rows == batch.rows { batch } else { &batch.slice(start, rows) };
            match within((rows > 1).then_some(slice_bytes), || compute(slice)) {
                Err(error) if error.kind() == ErrorKind::Memory && rows > 1 => self.rows.store(rows / 2, Relaxed),
                result => {
                    visit(slice, result?)?;
                    start += rows;
                    // Slices grow back, slowly enough that few attempts are wasted.
                    if rows == most_rows {
                        self.rows.store(rows + rows / 16 + 1, Relaxed);
                    }
                }
            }
        }
        Ok(())
    }
}
