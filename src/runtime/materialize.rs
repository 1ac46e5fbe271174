//! Stores a pipeline's rows in order.
//!
//! They take at most half of what the pool has free, and go to disk past that.

use std::sync::Mutex;

use super::scheduler::{self, Scheduler};
use super::tasks::{Opened, Reading};
use crate::context::{Context, lock};
use crate::data::Tasks;
use crate::error::Result;
use crate::memory::MIB;
use crate::spill::spool::Spool;

pub fn materialize(input: &dyn Tasks, scheduler: &Scheduler, context: &Context) -> Result<Spool> {
    let mut spool = Spool::new(context, 0).leasing(context.pool.free_bytes() / 2);
    let entries = Mutex::new(Vec::new());
    scheduler.run(scheduler::all(input), &|cursor| {
        let (mut worker, mut own) = (input.worker(), Vec::new());
        while let Some(task) = cursor.next() {
            cursor.run(&mut *worker, task, &mut |batch| spool.store(batch).map(|entry| own.push((task, entry))))?;
        }
        lock(&entries).append(&mut own);
        Ok(())
    })?;
    let mut entries = std::mem::take(&mut *lock(&entries));
    entries.sort_by_key(|(task, _)| *task);
    entries.into_iter().for_each(|(_, entry)| spool.append(entry));
    Ok(spool)
}

/// All `width` columns of stored rows.
pub fn tasks<'a>(rows: &Spool, width: usize, reading: &Reading) -> Opened<'a> {
    let shares = 4 * reading.metrics.context.budget.workers;
    rows.tasks((0..width).collect(), (rows.bytes() / shares).max(MIB).min(reading.task_bytes))
}
