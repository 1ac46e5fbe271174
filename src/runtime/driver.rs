//! The loop over a job's stages, which one machine and a cluster share.

use crate::error::Result;
use crate::job::{Job, StageId};

/// Where stages run.
pub trait Backend {
    /// What a stage hands on to those that read it.
    type Output: Clone;

    /// Plans and runs a stage's map tasks. Its reducers run when its output is read, in the reader's tasks.
    fn run_stage(&mut self, id: StageId, inputs: &mut Outputs<Self::Output>) -> Result<Self::Output>;
}

/// Runs the stages in order, and returns what [`Job::output`] reads.
pub fn run_stages<'a, B: Backend>(job: &'a Job, backend: &mut B) -> Result<Outputs<'a, B::Output>> {
    let mut outputs = Outputs::new(job);
    for id in 0..job.stages.len() {
        if outputs.readers[id] > 0 {
            outputs.ready[id] = Some(backend.run_stage(id, &mut outputs)?);
        }
    }
    Ok(outputs)
}

/// The outputs of the stages so far. Each is freed when its last reader is done with it.
pub struct Outputs<'a, T> {
    job: &'a Job,
    ready: Vec<Option<T>>,
    /// For each stage, the readers that are still to come. One that has none is skipped.
    readers: Vec<usize>,
}

impl<'a, T: Clone> Outputs<'a, T> {
    fn new(job: &'a Job) -> Self {
        let mut readers = vec![0; job.stages.len()];
        job.output.stages_read().into_iter().for_each(|read| readers[read] += 1);
        for (id, stage) in job.stages.iter().enumerate().rev() {
            if readers[id] > 0 {
                stage.work.stages_read().into_iter().for_each(|read| readers[read] += 1);
            }
        }
        Self { job, ready: vec![None; job.stages.len()], readers }
    }

    /// The output of an earlier stage, for one of its readers.
    pub fn take(&mut self, id: StageId) -> T {
        self.readers[id] -= 1;
        let output = if self.readers[id] == 0 { self.ready[id].take() } else { self.ready[id].clone() };
        output.expect("a stage reads only those before it")
    }

    /// Says that a reader has no use for these stages after all.
    pub fn forgo(&mut self, mut stages: Vec<StageId>) {
        while let Some(id) = stages.pop() {
            self.readers[id] -= 1;
            if self.readers[id] == 0 && self.ready[id].take().is_none() {
                stages.extend(self.job.stages[id].work.stages_read());
            }
        }
    }
}
