//! Small ways to make and wrap [`Tasks`].

use std::sync::Arc;

use super::metrics::StageMetrics;
use crate::counters::LiveCounters;
use crate::data::{Emit, Tasks, Worker};
use crate::error::Result;
use crate::shuffle::sizing;

pub type Opened<'a> = Box<dyn Tasks + 'a>;

/// Who reads a pipeline, and how.
#[derive(Clone)]
pub struct Reading {
    pub metrics: Arc<StageMetrics>,
    /// The rows that a task should cover.
    pub task_bytes: usize,
}

impl Reading {
    /// How a stage's map tasks read.
    pub fn for_map(metrics: &Arc<StageMetrics>) -> Self {
        Self { metrics: metrics.clone(), task_bytes: sizing::task_bytes(&metrics.context.budget) }
    }

    /// Counts the rows of `tasks` as this reader's input. A scan does that for itself.
    pub fn counted<'a>(&self, tasks: Opened<'a>) -> Opened<'a> {
        Box::new(Counted { tasks, records: self.metrics.records.clone() })
    }
}

struct Counted<'a> {
    tasks: Opened<'a>,
    records: Arc<LiveCounters>,
}

impl Tasks for Counted<'_> {
    fn count(&self) -> Option<usize> {
        self.tasks.count()
    }

    fn worker(&self) -> Box<dyn Worker + '_> {
        let mut worker = self.tasks.worker();
        Box::new(FnWorker(move |task, emit: &mut Emit| {
            worker.run(task, &mut |batch| {
                self.records.map_input_records.add(batch.rows);
                emit(batch)
            })
        }))
    }
}

/// A worker whose state is a closure's.
pub struct FnWorker<F>(pub F);

impl<F: FnMut(usize, &mut Emit) -> Result<bool>> Worker for FnWorker<F> {
    fn run(&mut self, task: usize, emit: &mut Emit) -> Result<bool> {
        self.0(task, emit)
    }
}

pub struct OneTask<F>(pub F);

impl<F: Fn(&mut Emit) -> Result<()> + Send + Sync> Tasks for OneTask<F> {
    fn count(&self) -> Option<usize> {
        Some(1)
    }

    fn worker(&self) -> Box<dyn Worker + '_> {
        Box::new(FnWorker(|task, emit: &mut Emit| if task == 0 { self.0(emit).map(|()| true) } else { Ok(false) }))
    }
}

pub struct NoTasks;

impl Tasks for NoTasks {
    fn count(&self) -> Option<usize> {
        Some(0)
    }

    fn worker(&self) -> Box<dyn Worker + '_> {
        Box::new(FnWorker(|_, _: &mut Emit| Ok(false)))
    }
}
