//! `LIMIT` and `OFFSET`, as a stream of tasks that ends once it has rows enough.
//!
//! A task cannot tell which of its rows count until those before it have counted theirs. It holds them
//! meanwhile, up to the budget's `operator_bytes`, so that tasks still run at once. Rows keep their order.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::tasks::{FnWorker, Opened};
use super::turnstile::Turnstile;
use crate::data::{Batch, Emit, Tasks, Worker};
use crate::error::{Error, Result};

pub struct Limit<'a> {
    input: Opened<'a>,
    /// The positions of the rows that pass.
    wanted: Range<u64>,
    held_limit_bytes: usize,
    /// The rows of the tasks that have passed `counted`.
    seen: AtomicU64,
    /// A stream's tasks may wait for one another, so none may be left out if a later one runs.
    started: Turnstile,
    counted: Turnstile,
}

impl<'a> Limit<'a> {
    pub fn new(input: Opened<'a>, offset: u64, limit: Option<u64>, held_limit_bytes: usize) -> Self {
        let wanted = offset..limit.map_or(u64::MAX, |limit| limit.saturating_add(offset));
        let (seen, started, counted) = Default::default();
        Self { input, wanted, held_limit_bytes, seen, started, counted }
    }

    fn lacking(&self) -> u64 {
        self.wanted.end.saturating_sub(self.seen.load(Relaxed))
    }

    /// Counts `held` in this task's turn, and gives the rows that pass.
    fn count(&self, held: &mut Vec<Batch>) -> Vec<Batch> {
        let passing = |batch: Batch| {
            let first = self.seen.fetch_add(batch.rows as u64, Relaxed);
            let [start, end] =
                [self.wanted.start, self.wanted.end].map(|at| at.saturating_sub(first).min(batch.rows as u64) as usize);
            (start < end).then(|| batch.slice(start, end - start))
        };
        held.drain(..).filter_map(passing).collect()
    }

    fn run(&self, worker: &mut dyn Worker, task: usize, emit: &mut Emit) -> Result<bool> {
        let turn = self.counted.ticket(task);
        // The first task often fills a limit, so it runs alone.
        self.counted.wait_for(task.min(1));
        if self.started.in_turn(task, || self.lacking() == 0) {
            return Ok(false);
        }
        let (mut held, mut rows, mut bytes, mut refusal) = (Vec::new(), 0, 0, None);
        let outcome = worker.run(task, &mut |batch| {
            (rows, bytes) = (rows + batch.rows as u64, bytes + batch.bytes() + 256 * batch.columns.len());
            let is_streaming = bytes > self.held_limit_bytes;
            held.push(if is_streaming || rows >= self.lacking() { batch } else { batch.compact()? });
            if is_streaming {
                turn.wait();
                rows = 0;
                self.count(&mut held)
                    .into_iter()
                    .try_for_each(&mut *emit)
                    .inspect_err(|it| refusal = Some(it.clone()))?;
            }
            if rows >= self.lacking() { Err(Error::closed()) } else { Ok(()) }
        });
        turn.wait();
        let passing = self.count(&mut held);
        // An error past the last row that counts would not have been met by one thread.
        let outcome = refusal.map_or_else(|| if self.lacking() == 0 { Ok(true) } else { outcome }, Err);
        if outcome.is_err() {
            self.seen.fetch_max(self.wanted.end.min(u64::MAX / 2), Relaxed);
        }
        drop(turn);
        passing.into_iter().try_for_each(emit)?;
        outcome
    }
}

impl Tasks for Limit<'_> {
    fn count(&self) -> Option<usize> {
        None
    }

    fn worker(&self) -> Box<dyn Worker + '_> {
        let mut worker = self.input.worker();
        Box::new(FnWorker(move |task, emit: &mut Emit| self.run(&mut *worker, task, emit)))
    }
}
