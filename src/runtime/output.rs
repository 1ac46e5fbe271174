//! Runs a job into a sink. Workers encode and write their own tasks' rows, which are placed in task order.

use std::sync::atomic::Ordering::Relaxed;

use arrow::array::AsArray;
use arrow::datatypes::Int32Type;

use super::local::Runtime;
use super::part_statistics::{PartStatistics, PartSummary};
use super::scheduler::{self, TaskCursor};
use super::sequencer::Sequencer;
use super::tasks::Reading;
use crate::context::Context;
use crate::counters::Profile;
use crate::data::Batch;
use crate::error::Result;
use crate::job::Job;
use crate::memory::MIB;
use crate::sink::{Chunk, Layout, Sink};

/// Runs the job into the sink, and commits it.
pub fn run(job: &Job, context: &Context, sink: &dyn Sink) -> Result<Profile> {
    let runtime = Runtime::new(job, context);
    let parts = runtime.write(sink, &PartStatistics::new(job, false))?.parts;
    sink.commit(&parts.into_iter().map(|part| part.1).collect::<Vec<_>>())?;
    Ok(runtime.profile())
}

impl Runtime<'_> {
    pub fn write(&self, sink: &dyn Sink, statistics: &PartStatistics) -> Result<PartSummary> {
        let (job, Context { budget, monitor, .. }) = (self.job, &self.context);
        let last = job.last_shuffle();
        let metrics = self.metrics_of(job.stages.len());
        // A task's end is also a row group's.
        let task_bytes = budget.encoder_bytes().min(32 * MIB);
        let input = self.open_output(&Reading { metrics: metrics.clone(), task_bytes })?;

        // With no reducers, the parts are equal shares of the tasks.
        let tasks = input.count().unwrap_or(1).max(1);
        let is_map_only = last.is_none() && job.part_column.is_none();
        let parts = if is_map_only { job.layout.parts.min(tasks) } else { job.layout.parts };
        let part_of = |task: usize| if is_map_only && parts > 1 { task * parts / tasks } else { 0 };
        sink.begin(&Layout { parts, ..job.layout.clone() })?;
        let sequencer = Sequencer::new(budget);
        let work = |cursor: &TaskCursor| {
            let (mut worker, mut encoder, mut stretch) = (input.worker(), sink.encoder(), None);
            while let Some(task) = cursor.next() {
                let mut emit = |chunk: Chunk| sequencer.push(cursor, task, chunk);
                cursor.run(&mut *worker, task, &mut |batch| {
                    metrics.records.map_output_records.add(batch.rows);
                    for_each_part(batch, job.part_column, part_of(task), &mut |part, mut rows| {
                        statistics.add(&mut stretch, part, &rows, &mut emit)?;
                        rows.columns.truncate(job.width);
                        encoder.push(part, rows, &mut emit)
                    })
                })?;
                encoder.flush(&mut emit)?;
                statistics.close(stretch.take(), &mut emit)?;
                sequencer.finish(cursor, task)?;
            }
            Ok(())
        };
        metrics.mapping(|| {
            monitor.reducing.store(last.is_some(), Relaxed);
            sequencer.outcome(self.scheduler.run(scheduler::all(&*input), &work))
        })?;
        Ok(statistics.summary())
    }
}

/// Passes on each stretch of rows that have one number in `column`, or with none, all rows as `default`.
fn for_each_part(
    batch: Batch,
    column: Option<usize>,
    default: usize,
    visit: &mut dyn FnMut(usize, Batch) -> Result<()>,
) -> Result<()> {
    let Some(column) = column else { return visit(default, batch) };
    let mut start = 0;
    for stretch in batch.columns[column].as_primitive::<Int32Type>().values().chunk_by(|one, next| one == next) {
        visit(stretch[0] as usize, batch.slice(start, stretch.len()))?;
        start += stretch.len();
    }
    Ok(())
}
