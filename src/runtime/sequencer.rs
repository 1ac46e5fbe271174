//! Puts what parallel tasks produce back in task order.
//!
//! Whichever worker finds that the next item is ready writes it, outside the lock. Items that are
//! early wait here. Once they pass the limit, their workers wait too.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::scheduler::TaskCursor;
use crate::context::lock;
use crate::error::{Error, Result, catch_panic};
use crate::memory::{Budget, MIB};

/// What an item or a finished task costs while it waits, beside its own bytes.
const ENTRY_BYTES: usize = 256;
/// How often a waiting worker looks for a cancellation or another's failure.
const PATIENCE: Duration = Duration::from_millis(10);

pub struct Sequencer<'a, T> {
    write: &'a (dyn Fn(T) -> Result<()> + Sync),
    limit_bytes: usize,
    state: Mutex<State<T>>,
    progress: Condvar,
}

struct State<T> {
    /// The task whose items are due.
    head: usize,
    /// Each task's items with their bytes, and then `None` for its end.
    waiting: BTreeMap<usize, VecDeque<(Option<T>, usize)>>,
    bytes: usize,
    is_writing: bool,
    failure: Option<Error>,
}

impl<'a, T> Sequencer<'a, T> {
    pub fn new(budget: &Budget, write: &'a (dyn Fn(T) -> Result<()> + Sync)) -> Self {
        let state = State { head: 0, waiting: BTreeMap::new(), bytes: 0, is_writing: false, failure: None };
        let limit_bytes = budget.workers * (budget.worker_bytes / 6).min(64 * MIB);
        Self { write, limit_bytes, state: Mutex::new(state), progress: Condvar::new() }
    }

    pub fn push(&self, cursor: &TaskCursor, task: usize, item: T, bytes: usize) -> Result<()> {
        self.add(cursor, task, Some(item), bytes)
    }

    /// Says that the task has no more items.
    pub fn finish(&self, cursor: &TaskCursor, task: usize) -> Result<()> {
        self.add(cursor, task, None, 0)
    }

    /// The outcome of the whole, given that of the tasks. A failed write comes first: every task that
    /// was still running had later rows.
    pub fn outcome(&self, of_tasks: Result<()>) -> Result<()> {
        lock(&self.state).failure.clone().map_or(of_tasks, Err)
    }

    fn add(&self, cursor: &TaskCursor, task: usize, item: Option<T>, bytes: usize) -> Result<()> {
        let mut state = lock(&self.state);
        state.waiting.entry(task).or_default().push_back((item, bytes + ENTRY_BYTES));
        state.bytes += bytes + ENTRY_BYTES;
        if !state.is_writing {
            state = self.drain(state);
        }
        loop {
            if let Some(failure) = &state.failure {
                cursor.abandon_from(0);
                return Err(failure.clone());
            }
            // The task that is due must go on, or nothing would.
            if state.bytes <= self.limit_bytes || task <= state.head && !state.is_writing {
                return Ok(());
            }
            cursor.check()?;
            state = self.progress.wait_timeout(state, PATIENCE).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    /// Writes all that is due.
    fn drain<'s>(&'s self, mut state: MutexGuard<'s, State<T>>) -> MutexGuard<'s, State<T>> {
        state.is_writing = true;
        while state.failure.is_none() {
            let head = state.head;
            let Some((item, bytes)) = state.waiting.get_mut(&head).and_then(VecDeque::pop_front) else { break };
            if let Some(item) = item {
                drop(state);
                let written = catch_panic(|| (self.write)(item));
                state = lock(&self.state);
                state.failure = written.err();
            } else {
                state.waiting.remove(&head);
                state.head += 1;
            }
            state.bytes -= bytes;
            self.progress.notify_all();
        }
        state.is_writing = false;
        self.progress.notify_all();
        state
    }
}
