//! Opens a pipeline as tasks, and first runs the map phases of the stages that it reads.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use super::materialize::Materialized;
use super::metrics::StageMetrics;
use super::scheduler::{self, Scheduler};
use super::steps::{self, Stepped};
use super::top::Top;
use crate::context::Context;
use crate::counters::{LiveCounters, Profile};
use crate::data::{Emit, Tasks, Worker};
use crate::error::Result;
use crate::job::{Fed, Input, Job, Pipeline, StageId, Work};
use crate::memory::{self, Pool};
use crate::shuffle::{SortColumn, sizing};
use crate::table::source::{RowHint, Scan, ScanOptions};

/// One run of a job.
pub struct Runtime<'a> {
    pub job: &'a Job,
    pub context: Context,
    pub scheduler: Scheduler,
    /// For the rows that wait between stages.
    pub pool: Pool,
    /// One for each stage, and one more for a map-only output.
    pub metrics: Vec<Arc<StageMetrics>>,
    /// Whether one thread runs each of the last shuffle's reducers, as in Hadoop.
    pub thread_per_reducer: bool,
    pub feed: Option<&'a dyn Feed>,
    kept: Vec<OnceLock<Arc<Materialized>>>,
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

/// Who reads a pipeline, and how.
#[derive(Clone)]
pub struct Reading {
    pub metrics: Arc<StageMetrics>,
    /// The rows that a task should cover.
    pub task_bytes: usize,
    /// For the scan that drives the pipeline. See [`Job::source_column`].
    pub hints: Vec<Arc<RowHint>>,
}

pub type Opened<'a> = Box<dyn Tasks + 'a>;

impl<'a> Runtime<'a> {
    pub fn new(job: &'a Job, context: &Context) -> Self {
        context.monitor.stages.set(job.stages.len() + usize::from(job.last_shuffle().is_none()));
        Self {
            job,
            context: context.clone(),
            scheduler: Scheduler::new(context, job.seed),
            pool: Pool::new(context.budget.shared_bytes),
            metrics: (0..=job.stages.len()).map(|_| Arc::new(StageMetrics::new(context))).collect(),
            thread_per_reducer: false,
            feed: None,
            kept: job.stages.iter().map(|_| OnceLock::new()).collect(),
            start: Instant::now(),
        }
    }

    pub fn profile(&self) -> Profile {
        let name = |id: StageId| self.job.stages.get(id).map_or("none", |stage| &stage.partitioner);
        let mut stages: Vec<_> =
            self.metrics.iter().zip(0..).filter_map(|(metrics, id)| metrics.profile(id, name(id))).collect();
        stages.sort_by_key(|stage| stage.0);
        Profile {
            seconds: self.start.elapsed().as_secs_f64(),
            peak_memory_bytes: memory::peak_bytes() as u64,
            stages: stages.into_iter().map(|stage| stage.1).collect(),
        }
    }

    /// How a stage's map tasks read.
    pub fn reading(&self, metrics: &Arc<StageMetrics>) -> Reading {
        Reading { metrics: metrics.clone(), task_bytes: sizing::task_bytes(&self.context.budget), hints: Vec::new() }
    }

    /// Runs a stage's map tasks, and shows that they are running.
    pub fn mapping<T>(&self, metrics: &StageMetrics, work: impl FnOnce() -> T) -> T {
        let monitor = &self.context.monitor;
        if let Some(id) = self.metrics.iter().position(|known| std::ptr::eq(&**known, metrics)) {
            monitor.stage.set(id + 1);
        }
        monitor.reducing.store(false, std::sync::atomic::Ordering::Relaxed);
        metrics.mapping(work)
    }

    pub fn open(&self, pipeline: &'a Pipeline, reading: &Reading) -> Result<Opened<'a>> {
        let plain = || Reading { hints: Vec::new(), ..reading.clone() };
        let input: Opened = match &pipeline.input {
            Input::Scan(scan) => {
                let Reading { metrics, task_bytes, hints } = reading.clone();
                let options = ScanOptions { context: metrics.context.clone(), task_bytes, hints };
                match self.feed {
                    Some(feed) => feed.scan(scan, options)?,
                    None => scan.open(&options)?,
                }
            }
            Input::Fed(fed) => {
                let rows = self.feed.expect("a cluster's job has a feed").rows(fed, reading)?;
                if fed.is_input { reading.counted(rows) } else { rows }
            }
            Input::Values { types, rows } => {
                let batch_rows = self.context.budget.batch_rows();
                let emit_all = move |emit: &mut Emit| {
                    rows.chunks(batch_rows).try_for_each(|rows| emit(steps::values(types, rows)?))
                };
                reading.counted(Box::new(OneTask(emit_all)))
            }
            Input::Stage(id) => self.open_stage(*id, reading)?,
            Input::Union(pipelines) => {
                let open = |pipeline| {
                    let tasks = self.open(pipeline, &plain())?;
                    // What follows a stream could not be numbered.
                    if tasks.count().is_some() {
                        Ok(tasks)
                    } else {
                        Ok(self.keep(&*tasks, &reading.metrics)?.tasks(reading))
                    }
                };
                Box::new(Chain(pipelines.iter().map(open).collect::<Result<_>>()?))
            }
            Input::Limit { input, offset, limit } => self.limit(input, *offset, *limit, &plain())?.tasks(reading),
            Input::Resort { sort, .. } => {
                let input = self.open(&sort.map, &self.reading(&reading.metrics))?;
                self.shuffle(sort, input, &Arc::new(reading.metrics.aside()), reading.task_bytes)?
            }
        };
        Stepped::over(input, &pipeline.steps, &self.context.budget)
    }

    fn open_stage(&self, id: StageId, reading: &Reading) -> Result<Opened<'a>> {
        let metrics = &self.metrics[id];
        Ok(reading.counted(match &self.job.stages[id].work {
            Work::Shuffle(exchange) => {
                let input = self.open(&exchange.map, &self.reading(metrics))?;
                self.shuffle(exchange, input, metrics, reading.task_bytes)?
            }
            Work::Top { map, keys, limit } => self.top(map, keys, *limit, metrics)?,
            Work::Join(join) => return self.join(join, metrics, reading),
            Work::Materialize(pipeline) => match self.kept[id].get() {
                Some(kept) => kept.clone().tasks(reading),
                None => {
                    let input = self.open(pipeline, &self.reading(metrics))?;
                    let kept = self.mapping(metrics, || self.keep(&*input, metrics))?;
                    metrics.records.map_output_records.add(kept.spool.rows());
                    self.kept[id].get_or_init(|| kept).clone().tasks(reading)
                }
            },
        }))
    }

    fn top(
        &self,
        map: &'a Pipeline,
        keys: &[SortColumn],
        limit: usize,
        metrics: &Arc<StageMetrics>,
    ) -> Result<Opened<'a>> {
        let hint = self.job.source_column(map, keys[0].0).map(|column| (Arc::<RowHint>::default(), column));
        let hints = hint.iter().map(|hint| hint.0.clone()).collect();
        let input = self.open(map, &Reading { hints, ..self.reading(metrics) })?;
        let top = Top::new(map.types.clone(), keys.to_vec(), limit, hint, &metrics.context);
        let records = &metrics.records;
        self.mapping(metrics, || {
            self.scheduler.run(scheduler::all(&*input), &|cursor| {
                let (mut worker, mut collector) = (input.worker(), top.collector());
                while let Some(task) = cursor.next() {
                    cursor.run(&mut *worker, task, &mut |batch| {
                        records.map_output_records.add(batch.rows);
                        records.combine_input_records.add(batch.rows);
                        collector.push(task, batch)
                    })?;
                }
                collector.finish()
            })
        })?;
        metrics.set_reducers(1);
        metrics.count_input(0, records.combine_output_records.get() as usize);
        let metrics = metrics.clone();
        Ok(Box::new(OneTask(move |emit: &mut Emit| {
            top.emit(&mut |batch| {
                metrics.records.reduce_output_records.add(batch.rows);
                emit(batch)
            })?;
            metrics.end_reduce_task();
            Ok(())
        })))
    }
}

impl Reading {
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
        Box::new(Runs(move |task, emit: &mut Emit| {
            worker.run(task, &mut |batch| {
                self.records.map_input_records.add(batch.rows);
                emit(batch)
            })
        }))
    }
}

/// A worker whose state is a closure's.
pub struct Runs<F>(pub F);

impl<F: FnMut(usize, &mut Emit) -> Result<bool>> Worker for Runs<F> {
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
        Box::new(Runs(|task, emit: &mut Emit| if task == 0 { self.0(emit).map(|()| true) } else { Ok(false) }))
    }
}

/// Counted tasks, one set after another. A thread holds the state of one set at a time.
pub struct Chain<'a>(pub Vec<Opened<'a>>);

impl Tasks for Chain<'_> {
    fn count(&self) -> Option<usize> {
        self.0.iter().map(|tasks| tasks.count()).sum()
    }

    fn worker(&self) -> Box<dyn Worker + '_> {
        let mut current = None::<(usize, Box<dyn Worker>)>;
        Box::new(Runs(move |mut task: usize, emit: &mut Emit| {
            for (at, tasks) in self.0.iter().enumerate() {
                let count = tasks.count().unwrap_or(0);
                if task < count {
                    current.take_if(|(of, _)| *of != at);
                    return current.get_or_insert_with(|| (at, tasks.worker())).1.run(task, emit).map(|_| true);
                }
                task -= count;
            }
            Ok(false)
        }))
    }
}
