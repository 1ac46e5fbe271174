//! `EXPLAIN COMPARE`: runs a sort as a partial, a single-reducer and a sampled-range plan.
//!
//! One run that does not count warms the caches and the allocator. The plans then take turns for as long as
//! that is quick, and each is reported by its median run.

use std::time::Instant;

use arrow::datatypes::DataType;
use rustix::time::{ClockId, clock_gettime};

use super::local::Runtime;
use super::part_statistics::{PartStatistics, PartSummary};
use crate::context::Context;
use crate::counters::{Profile, StageProfile};
use crate::data::{Batch, Column, Value, types};
use crate::error::Result;
use crate::job::{self, Job};
use crate::plan::Query;
use crate::sink::{EmitChunk, Encoder, KeyRange, Layout, Sink};

const MOST_ROUNDS: usize = 5;
/// No further round starts after this long.
const QUICK_SECONDS: f64 = 8.0;

pub struct Comparison {
    pub columns: Vec<Column>,
    pub rows: Batch,
    /// For each plan, its name, and each reducer's rows and key range.
    pub reducers: Vec<(String, Vec<(u64, KeyRange)>)>,
    pub profiles: Vec<Profile>,
    /// What total order cost, and why.
    pub verdict: String,
}

struct Run {
    profile: Profile,
    summary: PartSummary,
    cpu_seconds: f64,
}

/// One plan's median run.
struct Measured {
    name: &'static str,
    run: Run,
    runs: usize,
    /// From the quickest run to the slowest.
    spread_seconds: f64,
}

/// Runs a query that ends in a sort three ways.
pub fn compare(query: Query, context: &Context) -> Result<Comparison> {
    let jobs = job::compile_orderings(query, &context.settings)?;
    let (start, mut runs) = (Instant::now(), Vec::from_iter(jobs.iter().map(|_| Vec::new())));
    run(&jobs[0].1, context)?;
    while runs[0].is_empty() || runs[0].len() < MOST_ROUNDS && start.elapsed().as_secs_f64() < QUICK_SECONDS {
        for ((_, job), runs) in jobs.iter().zip(&mut runs) {
            runs.push(run(job, context)?);
        }
    }
    let plans: Vec<_> = jobs.iter().zip(runs).map(|((name, _), runs)| Measured::new(name, runs)).collect();
    let rows: Vec<_> = plans.iter().map(Measured::row).collect();
    let columns: Vec<_> = rows[0].iter().map(|(name, data_type, _)| Column::new(*name, data_type.clone())).collect();
    let cells = |(at, column): (usize, &Column)| {
        Value::column(&rows.iter().map(|row| &row[at].2).collect::<Vec<_>>(), &column.data_type)
    };
    let rows = Batch::new(columns.iter().enumerate().map(cells).collect::<Result<_>>()?, rows.len());
    let verdict = verdict(&plans[0], &plans[2]);
    let reported = plans.into_iter().map(|Measured { name, run, .. }| ((name.into(), run.summary.parts), run.profile));
    let (reducers, profiles) = reported.unzip();
    Ok(Comparison { columns, rows, reducers, profiles, verdict })
}

fn run(job: &Job, context: &Context) -> Result<Run> {
    let cpu_seconds = || {
        let time = clock_gettime(ClockId::ProcessCPUTime);
        time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
    };
    let (before, runtime) = (cpu_seconds(), Runtime::new(job, context));
    let summary = runtime.write(&Nowhere, &PartStatistics::new(job, true))?;
    Ok(Run { profile: runtime.profile(), summary, cpu_seconds: cpu_seconds() - before })
}

impl Measured {
    fn new(name: &'static str, mut runs: Vec<Run>) -> Self {
        runs.sort_by(|one, other| one.profile.seconds.total_cmp(&other.profile.seconds));
        let (count, spread_seconds) = (runs.len(), runs[runs.len() - 1].profile.seconds - runs[0].profile.seconds);
        Self { name, run: runs.swap_remove((count - 1) / 2), runs: count, spread_seconds }
    }

    /// The largest reducer's rows over the mean.
    fn skew(&self) -> f64 {
        let rows = self.run.summary.parts.iter().map(|part| part.0);
        let mean = rows.clone().sum::<u64>() as f64 / rows.len() as f64;
        if mean > 0.0 { rows.max().unwrap_or(0) as f64 / mean } else { 1.0 }
    }

    /// The time of the sort's map phase, and of its reduce phase.
    fn phases(&self) -> [f64; 2] {
        self.run.profile.stages.last().map_or([0.0; 2], |stage| [stage.map_seconds, stage.reduce_seconds])
    }

    fn row(&self) -> Vec<(&'static str, DataType, Value)> {
        let Run { profile, summary, cpu_seconds } = &self.run;
        let count = |name, number: u64| (name, DataType::Int64, Value::Integer(number.into()));
        let total = |name, of: fn(&StageProfile) -> u64| count(name, profile.stages.iter().map(of).sum());
        let rounded =
            |name, number: f64, scale: f64| (name, DataType::Float64, Value::float((number * scale).round() / scale));
        let rows = summary.parts.iter().map(|part| Value::Integer(part.0.into()));
        vec![
            ("plan", types::TEXT, Value::Text(self.name.into())),
            count("reducers", summary.parts.len() as u64),
            rounded("seconds", profile.seconds, 1e4),
            total("shuffle_bytes", |stage| stage.counters.shuffle_bytes),
            total("spilled_bytes", |stage| stage.counters.spilled_bytes),
            rounded("skew", self.skew(), 1e3),
            ("sorted_within", DataType::Boolean, Value::Boolean(summary.sorted_within)),
            ("globally_ordered", DataType::Boolean, Value::Boolean(summary.globally_ordered)),
            ("rows_per_reducer", types::list(DataType::Int64), Value::Nested(rows.collect())),
            rounded("cpu_seconds", *cpu_seconds, 1e4),
            rounded("map_seconds", self.phases()[0], 1e4),
            rounded("reduce_seconds", self.phases()[1], 1e4),
            count("runs", self.runs as u64),
            rounded("spread_seconds", self.spread_seconds, 1e4),
        ]
    }
}

fn verdict(partial: &Measured, range: &Measured) -> String {
    let [partial_seconds, range_seconds] = [partial, range].map(|plan| plan.run.profile.seconds);
    let extra = range_seconds - partial_seconds;
    if extra.abs() <= partial.spread_seconds.max(range.spread_seconds).max(partial_seconds / 20.0).max(1e-3) {
        return "Total order cost nothing that these runs can measure: both plans shuffle and sort the same rows, \
                and a sample of the keys is small."
            .into();
    }
    let (slower, quicker) = if extra > 0.0 { (range, partial) } else { (partial, range) };
    let [map, reduce] = [0, 1].map(|phase| slower.phases()[phase] - quicker.phases()[phase]);
    let why = if reduce > map && slower.skew() > 1.1 * quicker.skew() {
        format!("its largest reducer had {:.1} times the mean of the rows, since equal keys share one", slower.skew())
    } else if reduce > map {
        format!("its reducers took {reduce:.3} s longer to sort")
    } else {
        let work = if extra > 0.0 { "find each row's range" } else { "hash each row" };
        format!("its map phase, which must {work}, took {map:.3} s longer")
    };
    let ratio = range_seconds / partial_seconds;
    format!(
        "Total order took {ratio:.2} times as long as partial order. The {} plan was slower because {why}.",
        slower.name
    )
}

/// A sink that drops its rows.
struct Nowhere;

impl Sink for Nowhere {
    fn begin(&self, _: &Layout) -> Result<()> {
        Ok(())
    }

    fn encoder(&self) -> Box<dyn Encoder + '_> {
        Box::new(Nowhere)
    }

    fn commit(&self, _: &[KeyRange]) -> Result<()> {
        Ok(())
    }
}

impl Encoder for Nowhere {
    fn push(&mut self, _: usize, _: Batch, _: &mut EmitChunk) -> Result<()> {
        Ok(())
    }

    fn flush(&mut self, _: &mut EmitChunk) -> Result<()> {
        Ok(())
    }
}
