//! Hands one job's rounds to the cluster, and takes in their reports and rows.
//!
//! No round counts as run until each of its tasks has reported. Of several failures, that of the
//! lowest task counts, as on one machine. Rows come in windows, of which two are held at most.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::protocol::{self, Assignment, Done, Report};
use super::transport::{Event, Round, Transport, Window};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::job::StageId;
use crate::memory::MIB;

pub struct Dispatcher<'a> {
    pub transport: &'a mut dyn Transport,
    context: &'a Context,
    pub rounds: Vec<Progress>,
}

/// What is known of one round.
pub struct Progress {
    inputs: Vec<usize>,
    pub role: Role,
    /// For each task, its first report.
    pub reports: Vec<Option<Done>>,
    reported: usize,
    /// The sum of theirs, which they no longer hold.
    pub bucket_rows: Vec<usize>,
    /// The time that passed while its tasks were the ones that reported.
    pub seconds: f64,
}

/// What a round is to the job's stages.
#[derive(Debug, Clone, Default)]
pub struct Role {
    /// The stage that it maps for.
    pub stage: StageId,
    /// What plans call that stage.
    pub number: usize,
    /// The stages whose map tasks ran in earlier rounds.
    pub reducing: Vec<StageId>,
    /// False if it only samples, or its rows proved of no use.
    pub is_counted: bool,
}

impl<'a> Dispatcher<'a> {
    pub fn new(transport: &'a mut dyn Transport, context: &'a Context) -> Self {
        Self { transport, context, rounds: Vec::new() }
    }

    /// `round` lacks only its assignment.
    pub fn declare(&mut self, mut round: Round, assignment: &Assignment, role: Role) -> Result<()> {
        round.assignment = protocol::to_json(assignment)?;
        round.needs_credentials = memchr::memmem::find(&round.assignment, b"s3://").is_some();
        let reports = std::iter::repeat_with(|| None).take(round.tasks).collect();
        let inputs = round.inputs.clone();
        self.rounds.push(Progress { inputs, role, reports, reported: 0, bucket_rows: Vec::new(), seconds: 0.0 });
        self.transport.declare(round)
    }

    /// Runs all of a round's tasks, and returns each one's blocks, which must be few.
    pub fn run(&mut self, round: usize) -> Result<BTreeMap<usize, VecDeque<Vec<u8>>>> {
        let tasks = 0..self.rounds[round].reports.len();
        let mut blocks = BTreeMap::new();
        self.collect(
            round,
            &Vec::from_iter(tasks.map(|task| Window { task, start: 0, end: usize::MAX })),
            &mut blocks,
        )?;
        Ok(blocks)
    }

    /// The reports of a round's tasks that have run, in order.
    pub fn reports(&self, round: usize) -> impl Iterator<Item = &Done> {
        self.rounds[round].reports.iter().flatten()
    }

    /// Passes on a round's blocks in order. If it `may_stop`, few tasks are run at first, and then ever more.
    pub fn fetch(&mut self, round: usize, may_stop: bool, take: &mut dyn FnMut(Vec<u8>) -> Result<()>) -> Result<()> {
        let (count, mut start) = (self.rounds[round].reports.len(), 0);
        while start < count {
            let end = if may_stop { count.min(4 * start + 1) } else { count };
            self.fetch_tasks(round, start..end, take)?;
            start = end;
        }
        Ok(())
    }

    fn fetch_tasks(
        &mut self,
        round: usize,
        tasks: Range<usize>,
        take: &mut dyn FnMut(Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        let window_bytes = (self.context.budget.shared_bytes / 4).min(64 * MIB);
        let mut asked = vec![window_bytes / tasks.len(); tasks.end];
        let mut held = BTreeMap::new();
        let windows: Vec<_> = tasks.clone().map(|task| Window { task, start: 0, end: asked[task] }).collect();
        self.collect(round, &windows, &mut held)?;
        let sizes: Vec<_> = self.reports(round).map(|done| done.block_bytes).collect();
        for task in tasks.clone() {
            let mut taken = 0;
            loop {
                for block in held.remove(&task).into_iter().flatten() {
                    taken += block.len();
                    take(block)?;
                }
                if asked[task] >= sizes[task] {
                    break;
                }
                let (mut windows, mut room) = (Vec::new(), window_bytes);
                for task in task..tasks.end {
                    let (start, bytes) = (asked[task], sizes[task].saturating_sub(asked[task]).min(room));
                    windows.extend((bytes > 0).then_some(Window { task, start, end: start + bytes }));
                    (asked[task], room) = (start + bytes, room - bytes);
                }
                self.collect(round, &windows, &mut held)?;
            }
            if taken != sizes[task] {
                return Err(changed_input());
            }
        }
        Ok(())
    }

    fn collect(
        &mut self,
        round: usize,
        windows: &[Window],
        blocks: &mut BTreeMap<usize, VecDeque<Vec<u8>>>,
    ) -> Result<()> {
        let Self { transport, context, rounds } = self;
        let (mut failures, mut latest) = (BTreeMap::new(), Instant::now());
        let ran = transport.collect(round, windows, &mut |event| {
            context.check_cancelled()?;
            match event {
                Event::Waiting => {}
                Event::Block { task, bytes } => blocks.entry(task).or_default().push_back(bytes),
                Event::Report(report) => {
                    let Report { round, task, outcome } = protocol::from_json(&report)?;
                    let progress = &mut rounds[round];
                    progress.seconds += std::mem::replace(&mut latest, Instant::now()).elapsed().as_secs_f64();
                    match outcome {
                        Ok(done) => progress.add(task, done, context),
                        Err(details) => drop(failures.insert((round, task), Error(details))),
                    }
                }
            }
            match failures.first_key_value() {
                Some((&(round, task), error)) if rounds[round].reports[..task].iter().all(Option::is_some) => {
                    Err(error.clone())
                }
                _ => Ok(()),
            }
        });
        context.check_cancelled()?;
        failures.into_values().next().map_or(ran, Err)?;

        let mut feeders = BTreeSet::from_iter(rounds[round].inputs.clone());
        let mut is_whole = windows.iter().all(|window| rounds[round].reports[window.task].is_some());
        while let Some(feeder) = feeders.pop_last().map(|feeder| &rounds[feeder]) {
            is_whole &= feeder.reported == feeder.reports.len();
            feeders.extend(&feeder.inputs);
        }
        if is_whole { Ok(()) } else { Err(Error::internal("the cluster lost a task's report")) }
    }
}

impl Drop for Dispatcher<'_> {
    fn drop(&mut self) {
        self.transport.forget();
    }
}

impl Progress {
    fn add(&mut self, task: usize, mut done: Done, context: &Context) {
        if self.reports[task].is_some() {
            return;
        }
        self.bucket_rows.resize(done.bucket_rows.len(), 0);
        self.bucket_rows.iter_mut().zip(std::mem::take(&mut done.bucket_rows)).for_each(|(sum, rows)| *sum += rows);
        let monitor = &context.monitor;
        monitor.spilled_bytes.add(done.stages.iter().map(|stage| stage.counters.spilled_bytes as usize).sum());
        (self.reports[task], self.reported) = (Some(done), self.reported + 1);
        let stages = monitor.stages.get() as usize;
        monitor.stage.set(stages.min(self.role.number));
        monitor.reducing.store(self.role.number > stages, Relaxed);
        monitor.tasks.set(self.reports.len());
        monitor.tasks_done.set(self.reported);
    }
}

/// The error for two readings of one input that disagree.
pub fn changed_input() -> Error {
    Error::data("a task gave other rows when it was run again")
        .with_hint("do not change files while a query reads them")
}
