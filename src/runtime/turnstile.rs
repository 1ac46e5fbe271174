//! Lets tasks that run at once do one thing in the order of their numbers.
//!
//! Tasks start in order, so a task can always wait for those before it.

use std::collections::BTreeSet;
use std::sync::{Condvar, Mutex, PoisonError};

use crate::context::lock;

/// Every task takes one [`Ticket`], whether or not it waits.
#[derive(Default)]
pub struct Turnstile {
    passed: Mutex<Passed>,
    changed: Condvar,
}

/// Every task before `before` has passed, and so have `later`.
#[derive(Default)]
struct Passed {
    before: usize,
    later: BTreeSet<usize>,
}

/// Lets the next task through when it is dropped, however its own ends.
pub struct Ticket<'a> {
    turnstile: &'a Turnstile,
    task: usize,
}

impl Turnstile {
    pub fn ticket(&self, task: usize) -> Ticket<'_> {
        Ticket { turnstile: self, task }
    }

    /// Returns once all tasks before this number have passed.
    pub fn wait_for(&self, task: usize) {
        let passed = self.changed.wait_while(lock(&self.passed), |passed| passed.before < task);
        drop(passed.unwrap_or_else(PoisonError::into_inner));
    }

    /// Runs `step` in this task's turn.
    pub fn in_turn<T>(&self, task: usize, step: impl FnOnce() -> T) -> T {
        let ticket = self.ticket(task);
        ticket.wait();
        step()
    }
}

impl Ticket<'_> {
    pub fn wait(&self) {
        self.turnstile.wait_for(self.task);
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let passed = &mut *lock(&self.turnstile.passed);
        passed.later.insert(self.task);
        while passed.later.remove(&passed.before) {
            passed.before += 1;
        }
        self.turnstile.changed.notify_all();
    }
}
