//! How batches move: tasks produce them, and push them through operators.

use super::Batch;
use crate::error::Result;

/// Takes the next batch. Its error, [`ErrorKind::Closed`](crate::ErrorKind::Closed) included, is passed up unchanged.
pub type Emit<'a> = dyn FnMut(Batch) -> Result<()> + 'a;

/// Rows in numbered tasks, such as a file's splits or a shuffle's key ranges. Task after task,
/// they are in order.
pub trait Tasks: Send + Sync {
    /// How many tasks there are, or `None` for a stream, whose end only reading can find.
    fn count(&self) -> Option<usize>;

    /// The state that one thread keeps from task to task, such as buffers.
    fn worker(&self) -> Box<dyn Worker + '_>;
}

/// One thread's way into some [`Tasks`].
pub trait Worker {
    /// Emits one task's rows, or returns false if the tasks end before this number.
    ///
    /// Each task runs at most once. Numbers are handed out in order and each is run, so a task may
    /// wait for those before it. A table's counted tasks never do, and may run in any order or not at all.
    fn run(&mut self, task: usize, emit: &mut Emit) -> Result<bool>;
}

/// One thread's step between a task and what takes its rows.
pub trait Operator {
    /// Says that the rows up to the next flush are those of the partition, or task, with this number.
    fn begin(&mut self, _partition: usize) -> Result<()> {
        Ok(())
    }

    /// Takes a batch, which may be of any size but not empty.
    fn push(&mut self, batch: Batch, emit: &mut Emit) -> Result<()>;

    /// Emits whatever is held back. The operator is then as new, and may be used again.
    fn flush(&mut self, emit: &mut Emit) -> Result<()>;
}
