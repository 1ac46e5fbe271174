//! Puts what parallel tasks produce back in task order.
//!
//! Whichever worker finds that the next chunk is ready places it, outside the lock. Placing may write the chunk, or
//! only reserve its place and leave the write to any worker, so that several write at once. Chunks that are early or
//! unwritten wait here. Once they pass the limit, their workers wait too.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::scheduler::TaskCursor;
use crate::context::lock;
use crate::error::{Error, Result, catch_panic};
use crate::memory::{Budget, MIB};
use crate::sink::{Chunk, PendingWrite};

/// What a chunk or a finished task costs while it waits, beside its own bytes.
const ENTRY_BYTES: usize = 256;
/// How often a waiting worker looks for a cancellation or another's failure.
const PATIENCE: Duration = Duration::from_millis(10);

pub struct Sequencer {
    limit_bytes: usize,
    state: Mutex<State>,
    progress: Condvar,
}

struct State {
    /// The task whose chunks are due.
    head: usize,
    /// Each task's chunks with their bytes, and then `None` for its end.
    waiting: BTreeMap<usize, VecDeque<(Option<Chunk>, usize)>>,
    /// The writes of chunks that have their places, with their bytes.
    pending: VecDeque<(PendingWrite, usize)>,
    bytes: usize,
    is_placing: bool,
    failure: Option<Error>,
}

impl Sequencer {
    pub fn new(budget: &Budget) -> Self {
        let state = State {
            head: 0,
            waiting: BTreeMap::new(),
            pending: VecDeque::new(),
            bytes: 0,
            is_placing: false,
            failure: None,
        };
        let limit_bytes = budget.workers * (budget.worker_bytes / 6).min(64 * MIB);
        Self { limit_bytes, state: Mutex::new(state), progress: Condvar::new() }
    }

    pub fn push(&self, cursor: &TaskCursor, task: usize, chunk: Chunk) -> Result<()> {
        self.add(cursor, task, Some(chunk))
    }

    /// Says that the task has no more chunks.
    pub fn finish(&self, cursor: &TaskCursor, task: usize) -> Result<()> {
        self.add(cursor, task, None)
    }

    /// The outcome of the whole, given that of the tasks. A failed write comes first: every task that
    /// was still running had later rows.
    pub fn outcome(&self, of_tasks: Result<()>) -> Result<()> {
        lock(&self.state).failure.clone().map_or(of_tasks, Err)
    }

    fn add(&self, cursor: &TaskCursor, task: usize, chunk: Option<Chunk>) -> Result<()> {
        let bytes = chunk.as_ref().map_or(0, |chunk| chunk.bytes);
        let mut state = lock(&self.state);
        state.waiting.entry(task).or_default().push_back((chunk, bytes + ENTRY_BYTES));
        state.bytes += bytes + ENTRY_BYTES;
        if !state.is_placing {
            state = self.drain(state);
        }
        loop {
            if let Some(failure) = &state.failure {
                cursor.abandon_from(0);
                return Err(failure.clone());
            }
            if let Some((write, bytes)) = state.pending.pop_front() {
                drop(state);
                let written = catch_panic(write);
                state = lock(&self.state);
                state.failure = state.failure.take().or(written.err());
                state.bytes -= bytes;
                self.progress.notify_all();
                continue;
            }
            // The task that is due must go on, or nothing would.
            if state.bytes <= self.limit_bytes || task <= state.head && !state.is_placing {
                return Ok(());
            }
            cursor.check()?;
            state = self.progress.wait_timeout(state, PATIENCE).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    /// Places all that is due.
    fn drain<'s>(&'s self, mut state: MutexGuard<'s, State>) -> MutexGuard<'s, State> {
        state.is_placing = true;
        while state.failure.is_none() {
            let head = state.head;
            let Some((chunk, mut bytes)) = state.waiting.get_mut(&head).and_then(VecDeque::pop_front) else { break };
            if let Some(chunk) = chunk {
                drop(state);
                let placed = catch_panic(|| chunk.place());
                state = lock(&self.state);
                match placed {
                    Ok(Some(write)) => state.pending.push_back((write, std::mem::take(&mut bytes))),
                    placed => state.failure = state.failure.take().or(placed.err()),
                }
            } else {
                state.waiting.remove(&head);
                state.head += 1;
            }
            state.bytes -= bytes;
            self.progress.notify_all();
        }
        state.is_placing = false;
        self.progress.notify_all();
        state
    }
}
