//! What every part of a running statement can reach: its settings, budget, counters and controls.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::counters::{Count, LiveCounters};
use crate::error::{Error, ErrorKind, Result};
use crate::memory::{Allowance, Budget, Pool};
use crate::rejects::Rejects;
use crate::settings::Settings;

/// A statement's surroundings. Clones share everything.
#[derive(Debug, Clone)]
pub struct Context {
    pub settings: Arc<Settings>,
    pub budget: Budget,
    pub pool: Pool,
    /// Those of the stage that this context was made for.
    pub counters: Arc<LiveCounters>,
    pub monitor: Arc<Monitor>,
}

/// How another thread watches and stops a statement.
#[derive(Debug, Default)]
pub struct Monitor {
    pub cancelled: AtomicBool,
    /// Whether statements are only checked, so that nothing is written and no script starts.
    pub checks_only: AtomicBool,
    /// The running stage, from 1, and how many the job has.
    pub stage: Count,
    pub stages: Count,
    /// Whether the running tasks are the job's last reduce tasks.
    pub reducing: AtomicBool,
    pub tasks_done: Count,
    /// 0 while the input is a stream of unknown length.
    pub tasks: Count,
    pub spilled_bytes: Count,
    /// Remarks for standard error, such as rows that an option skipped.
    pub notices: Mutex<Vec<String>>,
    pub rejects: Mutex<Vec<Rejects>>,
    /// From `setseed`: what the next job's `random()` starts from.
    pub seed: Mutex<Option<u64>>,
}

impl Context {
    pub fn new(settings: &Settings, monitor: Arc<Monitor>) -> Self {
        let budget = Budget::new(settings);
        let pool = Pool::new(budget.shared_bytes);
        Self { settings: Arc::new(settings.clone()), budget, pool, counters: Arc::default(), monitor }
    }

    /// For a holder of rows that has `own_bytes` of a worker's share.
    pub fn allowance(&self, own_bytes: usize) -> Allowance {
        Allowance::new(own_bytes, &self.pool, &self.budget)
    }

    /// The same statement, with counters at zero.
    pub fn for_stage(&self) -> Self {
        Self { counters: Arc::default(), ..self.clone() }
    }

    /// Fails once the statement is cancelled. Any loop that may run for long calls this.
    pub fn check_cancelled(&self) -> Result<()> {
        if self.monitor.cancelled.load(Relaxed) { Err(Error::new(ErrorKind::Cancelled, "cancelled")) } else { Ok(()) }
    }

    pub fn is_checking(&self) -> bool {
        self.monitor.checks_only.load(Relaxed)
    }

    /// Leaves a remark for the user, once.
    pub fn notice(&self, text: String) {
        let mut notices = lock(&self.monitor.notices);
        if !notices.contains(&text) {
            notices.push(text);
        }
    }

    /// Two threads and this memory limit.
    #[cfg(test)]
    pub fn for_test(memory_limit_bytes: usize) -> Self {
        Self::new(&Settings { threads: 2, memory_limit_bytes, ..Settings::default() }, Arc::default())
    }
}

/// Locks past poisoning: a worker's panic is reported as an error, and the others must still wind down.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
