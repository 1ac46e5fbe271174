//! The end of a job on the cluster. Tasks write a folder's parts; any other output is fetched, and written here.

use std::sync::Mutex;
use std::time::Instant;

use super::dispatch::changed_input;
use super::inbox;
use super::lower::{Coordinator, Fragment, fed, passing, reading, total_tasks};
use super::protocol::{Outlet, Reader, Route, Target};
use crate::context::{Context, lock};
use crate::counters::Profile;
use crate::data::{Emit, Order};
use crate::error::Result;
use crate::job::{Exchange, Fed, Input, Job, Pipeline, StageId};
use crate::runtime::{Feed, OneTask, Opened, PartStatistics, Reading, Runtime, driver};
use crate::sink::{Folder, Sink};
use crate::spill::segment::Codec;

impl Coordinator<'_> {
    pub fn fetch_into(mut self, sink: &dyn Sink) -> Result<Profile> {
        let (job, start, last) = (self.job, Instant::now(), self.job.stages.len());
        let inputs = &mut driver::run_stages(job, &mut self)?;
        let feed = self.fresh();
        // A last LIMIT is applied here, so that the tasks past it need not run.
        let (fragments, output, may_stop) = match &job.output.input {
            &Input::Limit { ref input, offset, limit } => {
                let cut = Input::Limit { input: Box::new(fed(feed, &input.types, false)), offset, limit };
                let output = Pipeline { input: cut, steps: job.output.steps.clone(), types: job.output.types.clone() };
                (self.lower_first(input, offset, limit, last, inputs)?, output, limit.is_some())
            }
            _ => (self.lower(&job.output, last, inputs)?, fed(feed, &job.output.types, false), false),
        };
        let is_cut = matches!(output.input, Input::Limit { .. });
        let reader = if is_cut { Reader::Within(last) } else { Reader::Map(last) };
        let target = Target::Blocks { feed, route: Route::Coordinator };
        let rounds = self.map(&fragments, &passing(&fragments[0].pipeline.types), reader, target)?;

        let (key_columns, layout) = (Vec::new(), job.layout.clone());
        let here = Job {
            stages: Vec::new(),
            output,
            width: job.width,
            part_column: None,
            key_columns,
            layout,
            seed: job.seed,
        };
        let context = self.context;
        let fetch = Fetch { coordinator: Mutex::new(&mut self), rounds, may_stop, context };
        let stages = context.monitor.stages.get();
        let mut runtime = Runtime::new(&here, context);
        context.monitor.stages.set(stages as usize);
        runtime.feed = Some(&fetch);
        runtime.write(sink, &PartStatistics::new(&here, false))?;
        let rows = runtime.metrics[0].records.map_output_records.get();
        drop(runtime);
        sink.commit(&[])?;
        let mut profile = self.profile(start);
        if let Some(stage) = profile.stages.last_mut().filter(|stage| stage.id == last) {
            stage.counters.map_output_records = rows;
        }
        Ok(profile)
    }

    pub fn write_parts(mut self, folder: Folder, has_folders: bool) -> Result<Profile> {
        let (job, start, last) = (self.job, Instant::now(), self.job.stages.len());
        let mut layout = job.layout.clone();
        self.writes_folders = has_folders;
        let inputs = &mut driver::run_stages(job, &mut self)?;
        let mut fragments = self.lower(&job.output, last, inputs)?;
        // With no reducers' numbers, a task is a part.
        if job.part_column.is_none() && !has_folders {
            layout.parts = layout.parts.min(total_tasks(&fragments));
            if total_tasks(&fragments) > layout.parts {
                fragments = vec![self.gather(fragments, layout.parts, Reader::Within(last))?];
            }
        }
        let mut receipts = Vec::new();
        for round in self.declare(&fragments, &Outlet::Parts(folder.ticket().into()), layout.parts)? {
            self.dispatcher.run(round)?;
            let reports = self.dispatcher.rounds[round].reports.iter_mut().flatten();
            receipts.extend(reports.filter_map(|done| done.receipt.take()));
        }
        let sent = |rounds: &[usize]| {
            rounds.iter().flat_map(|&round| self.dispatcher.reports(round)).map(|done| done.rows).sum::<usize>()
        };
        if self.counted.iter().any(|(rounds, rows)| sent(rounds) != *rows) {
            return Err(changed_input());
        }
        folder.commit(&layout, receipts)?;
        Ok(self.profile(start))
    }

    /// The sort of `PARTITION_BY`, with each file's rows in one task.
    pub fn lower_folders(&mut self, id: StageId, sort: &Exchange, mut maps: Vec<Fragment>) -> Result<Fragment> {
        let reader = Reader::Within(self.job.stages.len());
        let partitions = self.tasks_for(sort.expected.bytes);
        let fragment = if total_tasks(&maps) == 1 {
            maps.remove(0)
        } else if partitions == 1 {
            self.gather(maps, 1, reader)?
        } else {
            let keys = sort.sort.iter().copied().chain(self.job.part_column.map(|at| (at, Order::default())));
            let by_file =
                Exchange::sorting(reading(Input::Union(Vec::new()), &sort.types), keys.collect(), sort.expected);
            let route = self.sampled_route(&maps, &by_file, reader, partitions)?;
            self.send(&maps, &by_file, reader, route)?
        };
        Ok(self.resort(id, fragment, sort))
    }
}

/// The rows of the last rounds, as one task.
struct Fetch<'a, 'b> {
    coordinator: Mutex<&'b mut Coordinator<'a>>,
    rounds: Vec<usize>,
    may_stop: bool,
    context: &'b Context,
}

impl Feed for Fetch<'_, '_> {
    fn rows(&self, fed: &Fed, _: &Reading) -> Result<Opened<'_>> {
        let codec = Codec::portable(fed.types.clone());
        Ok(Box::new(OneTask(move |emit: &mut Emit| {
            let mut take = |block| inbox::decode(vec![block], &codec, &self.context.budget, emit);
            let dispatcher = &mut lock(&self.coordinator).dispatcher;
            self.rounds.iter().try_for_each(|&round| dispatcher.fetch(round, self.may_stop, &mut take))
        })))
    }
}
