//! Runs a job on Apache Spark, which schedules, shuffles and retries. mrsql's own tasks do the work.
//!
//! This process is the *coordinator*. It cuts a job into *rounds* of tasks, and declares them to a
//! [`Transport`]. A task is a process that reads and writes *blocks* of rows, which the cluster
//! moves without looking inside.

mod counters;
mod dispatch;
mod exchange;
mod inbox;
mod join;
mod lower;
mod outbox;
mod output;
mod protocol;
mod spark;
mod task;
#[cfg(test)]
mod tests;
mod transport;

use self::lower::Coordinator;
use self::spark::Spark;
pub use self::task::main as task_main;
use self::transport::Transport;
use crate::context::Context;
use crate::counters::Profile;
use crate::data::Column;
use crate::error::Result;
use crate::job::{Input, Job, Pipeline};
use crate::sink::{CopyOptions, Folder, Sink};

/// The only argument of a process that is a task.
pub const TASK_FLAG: &str = "--cluster-task";

/// What starts the command, where this process is another program, such as Python.
pub static PROGRAM: std::sync::OnceLock<std::path::PathBuf> = std::sync::OnceLock::new();

/// Where a session's jobs run.
pub struct Cluster(Box<dyn Transport>);

impl Cluster {
    /// One Spark application, which starts with the first job and ends with this value or the process.
    pub fn spark(master: String, conf: Vec<(String, String)>) -> Self {
        Self(Box::new(Spark::new(master, conf)))
    }

    /// Whether the job reads anything but rows that are here already: values, and tables of the session.
    pub fn has_work(job: &Job) -> bool {
        let pipelines = job.stages.iter().map(|stage| stage.work.map()).chain([&job.output]);
        let is_elsewhere = |input: &Input| matches!(input, Input::Scan(_, scan) if scan.source.portable().is_some());
        pipelines.flat_map(Pipeline::sources).any(is_elsewhere)
    }

    /// Runs the job into the sink, and commits it.
    pub fn run(&mut self, job: &Job, context: &Context, sink: &dyn Sink) -> Result<Profile> {
        Coordinator::new(job, context, &mut *self.0).fetch_into(sink)
    }

    /// Runs the job into a folder that every executor can write.
    pub fn write_parts(
        &mut self,
        job: &Job,
        context: &Context,
        options: &CopyOptions,
        columns: &[Column],
    ) -> Result<Profile> {
        let folder = Folder::claim(options, columns, context)?;
        Coordinator::new(job, context, &mut *self.0).write_parts(folder, !options.partition_by.is_empty())
    }
}
