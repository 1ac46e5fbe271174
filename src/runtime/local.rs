//! Runs a job's stages on this machine's threads.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::driver::{self, Backend, Outputs};
use super::filters::ScanFilters;
use super::join::{Built, Filtered, Joined, Merged};
use super::limit::Limit;
use super::map::{self, Mapped};
use super::materialize::{self, materialize};
use super::metrics::StageMetrics;
use super::reduce;
use super::scheduler::Scheduler;
use super::steps::{self, Stepped};
use super::tasks::{NoTasks, OneTask, Opened, Reading};
use super::top::Top;
use super::union::Union;
use crate::context::Context;
use crate::counters::Profile;
use crate::data::{Emit, Tasks};
use crate::error::Result;
use crate::job::{Fed, Input, Job, Pipeline, StageId, Work};
use crate::memory::{self, MIB};
use crate::spill::spool::Spool;
use crate::table::source::{Scan, ScanOptions};

/// One run of a job.
pub struct Runtime<'a> {
    pub job: &'a Job,
    pub context: Context,
    pub scheduler: Scheduler,
    /// One for each stage, and one more for a map-only output.
    pub metrics: Vec<Arc<StageMetrics>>,
    pub feed: Option<&'a dyn Feed>,
    filters: ScanFilters,
    start: Instant,
}

/// The input of a job that is one task of a cluster's.
pub trait Feed: Sync {
    /// The task's share of the splits.
    fn scan(&self, scan: &Scan, options: ScanOptions) -> Result<Box<dyn Tasks>> {
        scan.open(&options)
    }

    fn rows(&self, fed: &Fed, reading: &Reading) -> Result<Opened<'_>>;
}

/// What a stage's map tasks leave for its reader.
#[derive(Clone)]
pub enum Output<'a> {
    Shuffled(Arc<Mapped<'a>>),
    Top(Arc<Top>),
    Rows(Arc<Spool>),
    Built(Built<'a>),
    Joined(Joined<'a>),
}

type Inputs<'a, 'b> = Outputs<'b, Output<'a>>;

impl<'a> Backend for &Runtime<'a> {
    type Output = Output<'a>;

    fn run_stage(&mut self, id: StageId, inputs: &mut Inputs<'a, '_>) -> Result<Output<'a>> {
        let (scheduler, stage) = (&self.scheduler, &self.job.stages[id]);
        let metrics = &self.metrics_of(stage.reported_with);
        let mut open = |map| self.open(map, &Reading::for_map(metrics), inputs);
        self.context.monitor.stage.set(self.job.number(stage.reported_with));
        Ok(match &stage.work {
            Work::Shuffle(exchange) => {
                Output::Shuffled(map::shuffle(exchange, open(&exchange.map)?, scheduler, metrics)?)
            }
            Work::Sort(sort) => {
                Output::Shuffled(map::shuffle(sort, open(&sort.map)?, scheduler, &Arc::new(metrics.aside()))?)
            }
            Work::Top(top) => {
                let collected = Top::new(top, self.filters.add_all(&top.filters), &metrics.context);
                collected.collect(&*open(&top.map)?, scheduler, metrics)?;
                Output::Top(Arc::new(collected))
            }
            Work::Materialize(map) => {
                let input = open(map)?;
                let rows = metrics.mapping(|| materialize(&*input, scheduler, &metrics.context))?;
                metrics.records.map_output_records.add(rows.rows());
                Output::Rows(Arc::new(rows))
            }
            Work::Build(build) => {
                let built = Built::new(build, open(&build.map)?, &self.filters, scheduler, metrics)?;
                if built.is_barren() {
                    inputs.forgo(self.job.stages[stage.reported_with].work.map().stages_read());
                }
                Output::Built(built)
            }
            Work::Join { map, build } => {
                let Output::Built(built) = inputs.take(*build) else { unreachable!("a join reads a build") };
                let open_left = || self.open(map, &Reading::for_map(metrics), inputs);
                Output::Joined(built.join(open_left, scheduler, metrics)?)
            }
        })
    }
}

impl<'a> Runtime<'a> {
    pub fn new(job: &'a Job, context: &Context) -> Self {
        context.monitor.stages.set(job.number(job.last_shuffle().unwrap_or(job.stages.len())));
        context.monitor.reducing.store(false, Relaxed);
        Self {
            job,
            context: context.clone(),
            scheduler: Scheduler::new(context, job.seed),
            metrics: (0..=job.stages.len()).map(|_| Arc::new(StageMetrics::new(context))).collect(),
            feed: None,
            filters: ScanFilters::default(),
            start: Instant::now(),
        }
    }

    /// Runs the stages, and gives the tasks of [`Job::output`].
    pub fn open_output(&self, reading: &Reading) -> Result<Opened<'a>> {
        let mut outputs = driver::run_stages(self.job, &mut &*self)?;
        self.context.monitor.stage.set(self.context.monitor.stages.get() as usize);
        self.open(&self.job.output, reading, &mut outputs)
    }

    /// Those of a stage, or past the last one, of the output. The last shuffle has counted its own output.
    pub fn metrics_of(&self, id: StageId) -> Arc<StageMetrics> {
        match self.job.last_shuffle().filter(|_| id == self.job.stages.len()) {
            Some(last) => Arc::new(self.metrics[last].aside()),
            None => self.metrics[id].clone(),
        }
    }

    /// A pipeline as tasks. None of them runs yet.
    fn open(&self, pipeline: &'a Pipeline, reading: &Reading, inputs: &mut Inputs<'a, '_>) -> Result<Opened<'a>> {
        let budget = &self.context.budget;
        let input: Opened = match &pipeline.input {
            Input::Scan(id, scan) => {
                let (context, task_bytes) = (reading.metrics.context.clone(), reading.task_bytes);
                let (dynamic_filters, key_sets) = (self.filters.of(*id), self.filters.key_sets(*id));
                let options = ScanOptions { context, task_bytes, dynamic_filters, key_sets };
                let rows = match self.feed {
                    Some(feed) => feed.scan(scan, options)?,
                    None => scan.open(&options)?,
                };
                Filtered::over(rows, self.filters.sets_of(*id, &scan.columns))?
            }
            Input::Fed(fed) => {
                let rows = self.feed.expect("a cluster's job has a feed").rows(fed, reading)?;
                if fed.is_input { reading.counted(rows) } else { rows }
            }
            Input::Values { types, rows } => {
                let batch_rows = budget.batch_rows();
                let emit_all = move |emit: &mut Emit| {
                    rows.chunks(batch_rows).try_for_each(|rows| emit(steps::values(types, rows)?))
                };
                reading.counted(Box::new(OneTask(emit_all)))
            }
            Input::Stage(id) => self.open_stage(*id, reading, inputs)?,
            Input::Merge(join) => {
                let (left, right) = (self.open(&join.left, reading, inputs)?, self.open(&join.right, reading, inputs)?);
                Box::new(Merged { join, left, right, context: reading.metrics.context.clone() })
            }
            Input::Union(pipelines) => {
                let opened = pipelines.iter().map(|pipeline| self.open(pipeline, reading, inputs));
                Box::new(Union::new(opened.collect::<Result<_>>()?))
            }
            &Input::Limit { ref input, offset, limit } => {
                let rows = limit.map_or(u64::MAX, |limit| limit.saturating_add(offset));
                let task_bytes = reading.task_bytes.min((rows as usize).saturating_mul(64).max(MIB));
                let input = self.open(input, &Reading { task_bytes, ..reading.clone() }, inputs)?;
                Box::new(Limit::new(input, offset, limit, budget.operator_bytes()))
            }
        };
        Stepped::over(input, &pipeline.steps, &reading.metrics.context)
    }

    /// A stage's reduce tasks, or for a broadcast join, its map tasks.
    fn open_stage(&self, id: StageId, reading: &Reading, inputs: &mut Inputs<'a, '_>) -> Result<Opened<'a>> {
        let (work, metrics) = (&self.job.stages[id].work, self.metrics[id].clone());
        Ok(match inputs.take(id) {
            Output::Shuffled(mapped) => {
                let reducers = reduce::open(mapped, reading.task_bytes)?;
                if matches!(work, Work::Sort(_)) { reducers } else { reading.counted(reducers) }
            }
            Output::Top(top) => reading.counted(Box::new(OneTask(move |emit: &mut Emit| top.reduce(&metrics, emit)))),
            Output::Rows(rows) => reading.counted(materialize::tasks(&rows, work.map().types.len(), reading)),
            Output::Joined(Joined::Empty) => Box::new(NoTasks),
            Output::Joined(Joined::Broadcast(table)) => table.probed_by(self.open(work.map(), reading, inputs)?),
            Output::Joined(Joined::Shuffled(sides)) => reading.counted(sides.reducers(reading.task_bytes)),
            Output::Built(_) => unreachable!("only its join reads a build"),
        })
    }

    pub fn profile(&self) -> Profile {
        let name = |id: StageId| self.job.stages.get(id).map_or("none", |stage| stage.partitioner.name());
        let mut stages: Vec<_> =
            self.metrics.iter().zip(0..).filter_map(|(metrics, id)| metrics.profile(id, name(id))).collect();
        stages.sort_by_key(|stage| stage.0);
        Profile {
            seconds: self.start.elapsed().as_secs_f64(),
            peak_memory_bytes: memory::peak_bytes() as u64,
            stages: stages.into_iter().map(|stage| stage.1).collect(),
        }
    }
}
