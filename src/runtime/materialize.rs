//! Stores a pipeline's rows in order: all of them, or those that a LIMIT keeps.
//!
//! They take at most half of what the pool has free, and go to disk past that.

use std::sync::{Arc, Mutex};

use super::metrics::StageMetrics;
use super::pipeline::{Opened, Reading, Runtime};
use super::scheduler::{self, TaskCursor};
use super::sequencer::Sequencer;
use crate::context::lock;
use crate::data::{Batch, Tasks, Worker};
use crate::error::{Error, Result};
use crate::job::Pipeline;
use crate::memory::{Lease, MIB};
use crate::spill::spool::Spool;

pub struct Materialized {
    pub spool: Spool,
    width: usize,
    pub lease: Option<Lease>,
}

struct MaterializedTasks {
    tasks: Box<dyn Tasks>,
    _kept: Arc<Materialized>,
}

impl Materialized {
    pub fn tasks<'a>(self: Arc<Self>, reading: &Reading) -> Opened<'a> {
        let shares = 4 * reading.metrics.context.budget.workers;
        let task_bytes = (self.spool.bytes() / shares).max(MIB).min(reading.task_bytes);
        Box::new(MaterializedTasks { tasks: self.spool.tasks((0..self.width).collect(), task_bytes), _kept: self })
    }
}

impl Tasks for MaterializedTasks {
    fn count(&self) -> Option<usize> {
        self.tasks.count()
    }

    fn worker(&self) -> Box<dyn Worker + '_> {
        self.tasks.worker()
    }
}

impl<'a> Runtime<'a> {
    pub fn keep(&self, input: &dyn Tasks, metrics: &StageMetrics) -> Result<Arc<Materialized>> {
        self.keep_some(input, 0, None, metrics)
    }

    /// Reads no further than it must.
    pub fn limit(
        &self,
        pipeline: &'a Pipeline,
        offset: u64,
        limit: Option<u64>,
        reading: &Reading,
    ) -> Result<Arc<Materialized>> {
        if limit == Some(0) {
            return self.keep(&super::pipeline::Chain(Vec::new()), &reading.metrics);
        }
        let rows = limit.map_or(u64::MAX, |limit| limit.saturating_add(offset));
        let task_bytes = reading.task_bytes.min((rows as usize).saturating_mul(64).max(MIB));
        let input = self.open(pipeline, &Reading { task_bytes, ..reading.clone() })?;
        self.keep_some(&*input, offset, limit, &reading.metrics)
    }

    fn keep_some(
        &self,
        input: &dyn Tasks,
        offset: u64,
        limit: Option<u64>,
        metrics: &StageMetrics,
    ) -> Result<Arc<Materialized>> {
        let memory_bytes = self.pool.free_bytes() / 2;
        let lease = self.pool.lease(memory_bytes, 0);
        let spool = Spool::new(&metrics.context, memory_bytes);
        let state = Mutex::new((Materialized { spool, width: 0, lease }, offset, limit.unwrap_or(u64::MAX)));
        let write = |batch: Batch| {
            let (kept, to_skip, to_keep) = &mut *lock(&state);
            let skipped = (batch.rows as u64).min(*to_skip);
            let rows = (batch.rows as u64 - skipped).min(*to_keep);
            kept.width = batch.columns.len();
            kept.spool.push(batch.slice(skipped as usize, rows as usize))?;
            (*to_skip, *to_keep) = (*to_skip - skipped, *to_keep - rows);
            if *to_keep == 0 { Err(Error::closed()) } else { Ok(()) }
        };
        let sequencer = Sequencer::new(&self.context.budget, &write);
        let work = |cursor: &TaskCursor| {
            let mut worker = input.worker();
            while let Some(task) = cursor.next() {
                cursor.run(&mut *worker, task, &mut |batch| {
                    let batch = batch.compact()?;
                    let bytes = batch.bytes();
                    sequencer.push(cursor, task, batch, bytes)
                })?;
                sequencer.finish(cursor, task)?;
            }
            Ok(())
        };
        // The first task often fills a limit, so it runs alone.
        let all = scheduler::all(input);
        let alone = all.end.min(usize::from(limit.is_some()));
        let ran = self.scheduler.run(0..alone, &work).and_then(|()| self.scheduler.run(alone..all.end, &work));
        let outcome = sequencer.outcome(ran);
        drop(sequencer);
        let (mut kept, _, to_keep) = state.into_inner().unwrap_or_else(|poisoned| poisoned.into_inner());
        if to_keep > 0 {
            outcome?;
        }
        kept.lease.iter_mut().for_each(|lease| lease.shrink_to(kept.spool.held_bytes()));
        Ok(Arc::new(kept))
    }
}
