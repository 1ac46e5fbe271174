//! Cuts a job into rounds, at its shuffles.
//!
//! A round's job is the statement's own with other inputs: each stage that it reduces reads fed
//! rows in place of its map. So a task runs on the runtime that a single machine uses.

use std::collections::BTreeMap;

use arrow::datatypes::DataType;

use super::dispatch::{Dispatcher, Role};
use super::inbox;
use super::protocol::{Assignment, Outlet, Reader, Route, Target};
use super::transport::{Round, Transport};
use crate::context::Context;
use crate::error::Result;
use crate::job::{Exchange, Fed, Input, Job, Pipeline, Share, Stage, StageId, TopStage, Work};
use crate::memory::{self, MIB};
use crate::runtime::driver::{Backend, Outputs};
use crate::settings::Settings;
use crate::shuffle::sizing::{self, Volume};
use crate::table::source::{Scan, ScanOptions};

/// The most tasks of one scan or shuffle. Every map task may have a block for every partition.
pub const MOST_TASKS: usize = 4096;
/// A task's memory limit unless one is set, since this machine's says nothing of an executor's.
const TASK_MEMORY_BYTES: usize = 1024 * MIB;
const MOST_TASK_INPUT_BYTES: usize = 128 * MIB;

/// One job on its way to the cluster. Whatever a later round's plan depends on is run meanwhile.
pub struct Coordinator<'a> {
    pub job: &'a Job,
    pub context: &'a Context,
    /// What every task has.
    pub task_context: Context,
    pub dispatcher: Dispatcher<'a>,
    /// The partitions of each stage whose reducers they are.
    pub partitions: BTreeMap<StageId, usize>,
    /// Rounds whose rows were counted ahead, and the count.
    pub counted: Vec<(Vec<usize>, usize)>,
    /// Whether the job ends in `PARTITION_BY`, and tasks write the files.
    pub writes_folders: bool,
    numbers: usize,
}

/// Some of a pipeline's rows, as tasks whose round is still open to more work. A pipeline is fragments one after another.
#[derive(Clone)]
pub struct Fragment {
    pub pipeline: Pipeline,
    pub tasks: usize,
    /// The stages that `pipeline` reads, as the tasks run them.
    pub stages: BTreeMap<StageId, Work>,
    /// Those of them whose map tasks have run in other rounds.
    pub reducing: Vec<StageId>,
    pub shares: Option<(StageId, Vec<Share>)>,
    pub inputs: Vec<usize>,
    pub attachments: Vec<usize>,
    /// Makes `random()` differ from other fragments', and be the same in every round of this one.
    seed: usize,
}

pub type Inputs<'a> = Outputs<'a, Vec<Fragment>>;

impl Fragment {
    /// The output of a stage that does `work` on the rows so far.
    pub fn through(mut self, id: StageId, types: &[DataType], work: impl FnOnce(Pipeline) -> Work) -> Self {
        let work = work(std::mem::replace(&mut self.pipeline, reading(Input::Stage(id), types)));
        self.stages.insert(id, work);
        self
    }

    pub fn within(mut self, wrap: impl FnOnce(Pipeline) -> Input) -> Self {
        let types = self.pipeline.types.clone();
        self.pipeline = reading(wrap(self.pipeline), &types);
        self
    }
}

pub fn reading(input: Input, types: &[DataType]) -> Pipeline {
    Pipeline::new(input, types.to_vec())
}

pub fn fed(feed: usize, types: &[DataType], is_input: bool) -> Pipeline {
    reading(Input::Fed(Fed { feed, types: types.to_vec(), is_input }), types)
}

/// An exchange for [`Outlet::Map`] that leaves rows of these types as they are.
pub fn passing(types: &[DataType]) -> Exchange {
    Exchange::sorting(reading(Input::Union(Vec::new()), types), Vec::new(), Volume::default())
}

pub fn total_tasks(fragments: &[Fragment]) -> usize {
    fragments.iter().map(|fragment| fragment.tasks).sum()
}

impl<'a> Coordinator<'a> {
    pub fn new(job: &'a Job, context: &'a Context, transport: &'a mut dyn Transport) -> Self {
        let mut settings = Settings { threads: 1, ..(*context.settings).clone() };
        if settings.memory_limit_bytes == memory::default_limit_bytes() {
            settings.memory_limit_bytes = TASK_MEMORY_BYTES;
        }
        context.monitor.stages.set(job.number(job.last_shuffle().unwrap_or(job.stages.len())));
        context.monitor.stage.set(1);
        context.monitor.tasks.set(0);
        context.monitor.tasks_done.set(0);
        Self {
            job,
            context,
            task_context: Context::new(&settings, context.monitor.clone()),
            dispatcher: Dispatcher::new(transport, context),
            partitions: BTreeMap::new(),
            counted: Vec::new(),
            writes_folders: false,
            numbers: 0,
        }
    }

    /// A number that no other feed or fragment has.
    pub fn fresh(&mut self) -> usize {
        self.numbers += 1;
        self.numbers
    }

    /// The tasks that suit so many bytes.
    pub fn tasks_for(&self, bytes: usize) -> usize {
        bytes.div_ceil((self.task_context.budget.worker_bytes / 4).min(MOST_TASK_INPUT_BYTES)).clamp(1, MOST_TASKS)
    }

    pub fn fragment(&mut self, pipeline: Pipeline, tasks: usize, inputs: Vec<usize>) -> Fragment {
        let (stages, reducing, shares, attachments) = Default::default();
        Fragment { pipeline, tasks, stages, reducing, shares, inputs, attachments, seed: self.fresh() }
    }

    /// The rows of `pipeline`, which the stage `reader` reads.
    pub fn lower(&mut self, pipeline: &Pipeline, reader: StageId, inputs: &mut Inputs) -> Result<Vec<Fragment>> {
        let mut fragments = self.lower_input(pipeline, reader, inputs)?;
        for fragment in &mut fragments {
            fragment.pipeline.steps.extend_from_slice(&pipeline.steps);
            fragment.pipeline.types.clone_from(&pipeline.types);
        }
        Ok(fragments)
    }

    /// The fragments' types are right only where it takes them to go on.
    fn lower_input(&mut self, pipeline: &Pipeline, reader: StageId, inputs: &mut Inputs) -> Result<Vec<Fragment>> {
        let as_it_is = || reading(pipeline.input.clone(), &[]);
        Ok(match &pipeline.input {
            Input::Scan(id, scan) if scan.source.portable().is_none() => {
                vec![self.send_table(*id, scan)?]
            }
            Input::Scan(_, scan) => vec![self.fragment(as_it_is(), self.map_tasks(scan)?, Vec::new())],
            Input::Union(pipelines) if !pipelines.is_empty() => pipelines
                .iter()
                .map(|pipeline| self.lower(pipeline, reader, inputs))
                .collect::<Result<Vec<_>>>()?
                .concat(),
            Input::Values { .. } | Input::Union(_) | Input::Fed(_) => vec![self.fragment(as_it_is(), 1, Vec::new())],
            Input::Stage(id) if matches!(self.job.stages[*id].work, Work::Materialize(_)) => {
                inputs.take(*id).into_iter().map(|fragment| Fragment { seed: self.fresh(), ..fragment }).collect()
            }
            Input::Stage(id) => inputs.take(*id),
            Input::Merge(_) => unreachable!("a cluster's job keeps its shuffles"),
            &Input::Limit { ref input, offset, limit } => {
                let fragments = self.lower_first(input, offset, limit, reader, inputs)?;
                let fragment = self.gather(fragments, 1, Reader::Within(reader))?;
                vec![fragment.within(|input| Input::Limit { input: Box::new(input), offset, limit })]
            }
        })
    }

    /// Rows that start with all that a limit reads.
    pub fn lower_first(
        &mut self,
        pipeline: &Pipeline,
        offset: u64,
        limit: Option<u64>,
        reader: StageId,
        inputs: &mut Inputs,
    ) -> Result<Vec<Fragment>> {
        let fragments = self.lower(pipeline, reader, inputs)?;
        let Some(limit) = limit.map(|limit| limit.saturating_add(offset)) else { return Ok(fragments) };
        let cut = |input| Input::Limit { input: Box::new(input), offset: 0, limit: Some(limit) };
        Ok(fragments.into_iter().map(|fragment| fragment.within(cut)).collect())
    }

    /// Each task sorts its own rows.
    pub fn resort(&self, id: StageId, fragment: Fragment, sort: &Exchange) -> Fragment {
        let expected = per_task(sort.expected, fragment.tasks);
        fragment
            .through(id, &sort.types, |map| Work::Sort(Box::new(Exchange::sorting(map, sort.sort.clone(), expected))))
    }

    fn map_tasks(&self, scan: &Scan) -> Result<usize> {
        let (known, context) = (scan.source.statistics(), self.task_context.for_stage());
        let bytes = known.rows.estimate().unwrap_or(0) as f64 * known.row_bytes(0..known.columns.len());
        let options = ScanOptions {
            task_bytes: sizing::task_bytes(&context.budget),
            context,
            dynamic_filters: Vec::new(),
            key_sets: Vec::new(),
        };
        // Files that cannot be split are a stream, unless each is a small part of a task's share.
        let mut tasks = self.tasks_for(bytes as usize);
        while tasks > 1 {
            match inbox::open_for(scan, options.clone(), tasks)?.count() {
                Some(splits) if splits >= tasks => break,
                Some(splits) => tasks = splits.max(1),
                None => tasks /= 2,
            }
        }
        Ok(tasks)
    }

    /// The same rows in the same order, in `partitions` tasks or, if there is one already, in that.
    pub fn gather(&mut self, mut fragments: Vec<Fragment>, partitions: usize, reader: Reader) -> Result<Fragment> {
        match total_tasks(&fragments) {
            1 => Ok(fragments.remove(0)),
            tasks => self.send(
                &fragments,
                &passing(&fragments[0].pipeline.types),
                reader,
                Route::ByTask { tasks, partitions },
            ),
        }
    }

    /// Declares the rounds that shuffle the fragments' rows, and gives the tasks that are fed them.
    pub fn send(
        &mut self,
        fragments: &[Fragment],
        exchange: &Exchange,
        reader: Reader,
        route: Route,
    ) -> Result<Fragment> {
        let (feed, tasks) = (self.fresh(), route.partitions());
        let rounds = self.map(fragments, exchange, reader, Target::Blocks { feed, route })?;
        Ok(self.fragment(fed(feed, &exchange.types, false), tasks, rounds))
    }

    /// Declares a round for each fragment, which maps its rows into `target`.
    pub fn map(
        &mut self,
        fragments: &[Fragment],
        exchange: &Exchange,
        reader: Reader,
        target: Target,
    ) -> Result<Vec<usize>> {
        let exchange = Box::new(Exchange { map: passing(&[]).map, sample: None, ..exchange.clone() });
        self.declare(fragments, &Outlet::Map { exchange, reader, target }, self.job.layout.parts)
    }

    /// Declares a round for each fragment. `parts` are those of the job's output.
    pub fn declare(&mut self, fragments: &[Fragment], outlet: &Outlet, parts: usize) -> Result<Vec<usize>> {
        let (stage, is_counted, is_kept) = match outlet {
            Outlet::Map { reader, target, .. } => (
                if let Reader::Map(id) | Reader::Within(id) = reader { Some(*id) } else { None },
                matches!(target, Target::Blocks { .. }),
                matches!(target, Target::Blocks { route: Route::Coordinator, .. }),
            ),
            Outlet::Parts(_) => (Some(self.job.stages.len()), true, false),
        };
        let (first_round, mut first_task) = (self.dispatcher.rounds.len(), 0);
        for fragment in fragments {
            let (id, Fragment { tasks, inputs, attachments, reducing, shares, .. }) =
                (self.dispatcher.rounds.len(), fragment.clone());
            let settings = (*self.task_context.settings).clone();
            let assignment = Assignment {
                round: id,
                tasks,
                first_task,
                job: self.job_of(fragment, parts),
                shares,
                outlet: outlet.clone(),
                uses_own_temp: settings.temp_directory == std::env::temp_dir(),
                settings,
                directory: std::env::current_dir().unwrap_or_default(),
            };
            let stage = stage.or(fragment.stages.keys().next_back().copied()).unwrap_or(0);
            let round = Round { id, tasks, inputs, attachments, is_kept, needs_credentials: false, assignment: vec![] };
            self.dispatcher.declare(
                round,
                &assignment,
                Role { stage, number: self.job.number(stage), reducing, is_counted },
            )?;
            first_task += tasks;
        }
        Ok((first_round..self.dispatcher.rounds.len()).collect())
    }

    /// Stages keep their numbers, so those that the fragment does not read are left empty.
    pub fn job_of(&self, fragment: &Fragment, parts: usize) -> Job {
        let stage = |id: StageId| {
            let work = fragment.stages.get(&id).cloned().unwrap_or_else(|| Work::Materialize(passing(&[]).map));
            Stage { work, phases: Vec::new(), ..self.job.stages[id] }
        };
        let mut layout = self.job.layout.clone();
        layout.parts = parts;
        Job {
            stages: (0..self.job.stages.len()).map(stage).collect(),
            output: fragment.pipeline.clone(),
            width: self.job.width,
            part_column: self.job.part_column,
            key_columns: self.job.key_columns.clone(),
            layout,
            seed: self.job.seed.wrapping_add(fragment.seed as u64),
        }
    }
}

/// A stage's output is fragments whose round is still open, so that its reducers can feed the next map. The
/// cluster runs a round once something needs it.
impl Backend for Coordinator<'_> {
    type Output = Vec<Fragment>;

    fn run_stage(&mut self, id: StageId, inputs: &mut Inputs) -> Result<Vec<Fragment>> {
        let Stage { work, reported_with, .. } = &self.job.stages[id];
        let maps = self.lower(work.map(), *reported_with, inputs)?;
        Ok(match work {
            Work::Shuffle(exchange) => vec![self.lower_shuffle(id, exchange, &maps, inputs)?],
            Work::Build(_) => maps,
            Work::Join { build, .. } => self.lower_join(id, *build, maps, &inputs.take(*build))?,
            Work::Top(stage) => {
                let top = |fragment: Fragment| {
                    fragment
                        .through(id, &stage.map.types, |map| Work::Top(Box::new(TopStage { map, ..*stage.clone() })))
                };
                let best = maps.into_iter().map(top).collect::<Vec<_>>();
                let route = Route::ByTask { tasks: total_tasks(&best), partitions: 1 };
                let mut fragment = top(self.send(&best, &passing(&stage.map.types), Reader::Nobody, route)?);
                fragment.reducing.push(id);
                vec![fragment]
            }
            // The cluster keeps a shuffle's blocks for as many readers as there are.
            Work::Materialize(pipeline) => {
                let tasks = total_tasks(&maps);
                let route = Route::ByTask { tasks, partitions: tasks.min(MOST_TASKS) };
                let mut fragment = self.send(&maps, &passing(&pipeline.types), Reader::Map(id), route)?;
                if let Input::Fed(fed) = &mut fragment.pipeline.input {
                    fed.is_input = true;
                }
                vec![fragment]
            }
            Work::Sort(sort) if self.writes_folders && self.job.output.stages_read() == [id] => {
                vec![self.lower_folders(id, sort, maps)?]
            }
            // No row leaves its reducer, and a task has whole reducers.
            Work::Sort(sort) => maps.into_iter().map(|fragment| self.resort(id, fragment, sort)).collect(),
        })
    }
}

pub fn per_task(whole: Volume, tasks: usize) -> Volume {
    Volume { rows: whole.rows.div_ceil(tasks), bytes: whole.bytes.div_ceil(tasks) }
}
