//! One task on an executor: bytes in, an ordinary job on one thread, bytes out.
//!
//! One thread makes every attempt at a task give the same blocks, so that reducers which read
//! different attempts still see each row once.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::fd::AsFd;
use std::sync::Arc;

use arrow::datatypes::DataType;

use super::inbox::Inbox;
use super::outbox::{BucketCounter, KeySampler, Outbox, Post};
use super::protocol::{self, Assignment, Done, LAST, Label, Outlet, Reader, Report, Route, StageCounts, Target};
use crate::context::{Context, lock};
use crate::data::Value;
use crate::error::{Error, ErrorKind, Result, catch_panic};
use crate::expr::Expr;
use crate::job::{Action, Exchange, Pipeline, Step, Work};
use crate::memory::{self, KIB};
use crate::runtime::{self, OutputCollector, PartStatistics, Reading, Runtime, StageMetrics};
use crate::shuffle::Sampler;
use crate::sink::{self, Attempt, Sink, Ticket};

/// More than a task ever has, so that no two scripts are told one number.
const MOST_SPLITS: usize = 10_000;

/// Runs a task on the standard streams, and exits: with 1 if another attempt may do better.
pub fn main() -> ! {
    let run = || {
        let mut out =
            BufWriter::with_capacity(64 * KIB, std::fs::File::from(io::stdout().as_fd().try_clone_to_owned()?));
        let mut input = BufReader::with_capacity(64 * KIB, io::stdin());
        stacker::grow(memory::stack_bytes(memory::PLAN_STACK_BYTES, 1), || serve(&mut input, &mut out, &move_in))
    };
    std::process::exit(run().inspect_err(|cause| eprintln!("mrsql: {cause}")).map_or(1, |is_final| (!is_final).into()))
}

/// Readies the process, once all its input is read.
fn move_in(assignment: &Assignment) {
    // Without that folder, only relative paths fail, and each says so.
    let _ = std::env::set_current_dir(&assignment.directory);
    // The pipe closes when Spark gives up on the task, or its executor dies.
    let _ = std::thread::Builder::new().spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        sink::discard_partial_outputs();
        signal_hook::low_level::exit(1)
    });
}

/// Runs the task that `input` describes. Returns whether every attempt would end as this one did.
pub fn serve(input: &mut dyn Read, out: &mut (dyn Write + Send), ready: &dyn Fn(&Assignment)) -> io::Result<bool> {
    let (task, assignment) = protocol::read_message(input)?;
    let mut assignment: Assignment = protocol::from_json(&assignment).map_err(io::Error::other)?;
    let (round, task) = (assignment.round, task as usize);
    let outcome = catch_panic(|| {
        narrow(&mut assignment, task);
        let context = Context::new(&assignment.settings, Arc::default());
        let mut inbox = Inbox::empty(task, assignment.tasks);
        inbox.fill(input, &context)?;
        ready(&assignment);
        let mut runtime = Runtime::new(&assignment.job, &context);
        runtime.feed = Some(&inbox);
        let mut post = |partition, block: &[&[u8]]| {
            protocol::write_message(out, partition, block).map_err(|cause| Error::io("write a task's output", &cause))
        };
        let done = perform(&runtime, &assignment.outlet, assignment.first_task + task, &mut post)?;
        Ok(with_counts(done, &runtime))
    });
    let is_final = !outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Io);
    let outcome = outcome.map_err(|error| error.0);
    protocol::write_message(out, LAST, &[&serde_json::to_vec(&Report { round, task, outcome })?])?;
    out.flush().map(|()| is_final)
}

/// Makes the round's job this task's.
fn narrow(assignment: &mut Assignment, task: usize) {
    let job = &mut assignment.job;
    let mut seed = DefaultHasher::new();
    (job.seed, task).hash(&mut seed);
    job.seed = seed.finish();
    let pipelines = job.stages.iter_mut().map(|stage| stage.work.map_mut()).chain([&mut job.output]);
    for step in pipelines.flat_map(Pipeline::transforms_mut) {
        step.first_partition =
            if step.reducers.is_some() { task } else { (assignment.first_task + task) * MOST_SPLITS };
    }
    if assignment.uses_own_temp {
        assignment.settings.temp_directory = std::env::temp_dir();
    }
    if let Some((id, shares)) = &assignment.shares
        && let Work::Shuffle(exchange) = &mut job.stages[*id].work
    {
        exchange.share = Some(shares[task].clone());
    }
    if matches!(assignment.outlet, Outlet::Parts(_)) && job.part_column.is_none() && job.layout.parts > 1 {
        let pipeline = &mut job.output;
        let part = Expr::literal(Value::Integer((assignment.first_task + task) as i128), DataType::Int32);
        let columns = pipeline.types.iter().enumerate().map(|(at, data_type)| Expr::Column(at, data_type.clone()));
        pipeline.steps.push(Step { action: Action::Project(columns.chain([part]).collect()), text: String::new() });
        job.part_column = Some(pipeline.types.len());
        pipeline.types.push(DataType::Int32);
    }
}

/// Runs the runtime's job into `outlet`, as the map with this number.
pub fn perform(runtime: &Runtime, outlet: &Outlet, map: usize, out: &mut Post) -> Result<Done> {
    let (exchange, reader, target) = match outlet {
        Outlet::Map { exchange, reader, target } => (exchange, *reader, target),
        Outlet::Parts(ticket) => return write_parts(runtime, ticket),
    };
    let budget = runtime.context.budget;
    let label = |feed| Label { feed, map, sequence: 0 };
    match target {
        Target::Blocks { feed, route } => {
            let mut outbox = Outbox::new(exchange.types.clone(), route, label(*feed), budget, out);
            let metrics = map_into(runtime, exchange, reader, &mut outbox)?;
            outbox.flush()?;
            metrics.records.shuffle_bytes.add(if matches!(route, Route::Coordinator) { 0 } else { outbox.block_bytes });
            Ok(Done { rows: outbox.rows, block_bytes: outbox.block_bytes, ..Done::default() })
        }
        Target::Sample { keys, rows } => {
            let mut sampler = KeySampler { keys, sampler: Sampler::new(0, *rows, budget.operator_bytes()), rows: 0 };
            map_into(runtime, exchange, reader, &mut sampler)?;
            let types = keys.iter().map(|key| exchange.types[key.0].clone()).collect();
            let mut outbox = Outbox::new(types, &Route::Coordinator, label(0), budget, out);
            sampler.sampler.sample()?.iter().try_for_each(|sample| outbox.push(0, sample))?;
            outbox.flush()?;
            Ok(Done { rows: sampler.rows, block_bytes: outbox.block_bytes, ..Done::default() })
        }
        Target::Count { keys, ranges } => {
            let mut counter = BucketCounter::new(keys, ranges);
            map_into(runtime, exchange, reader, &mut counter)?;
            Ok(Done { rows: counter.bucket_rows.iter().sum(), bucket_rows: counter.bucket_rows, ..Done::default() })
        }
    }
}

/// Returns the metrics that counted the map's output.
fn map_into(
    runtime: &Runtime,
    exchange: &Exchange,
    reader: Reader,
    output: &mut (dyn OutputCollector + Send),
) -> Result<Arc<StageMetrics>> {
    let reading = match reader {
        Reader::Map(id) | Reader::Within(id) => runtime.metrics[id].clone(),
        Reader::Nobody => Arc::new(StageMetrics::new(&runtime.context)),
    };
    let writing = if let Reader::Within(_) = reader { Arc::new(reading.aside()) } else { reading.clone() };
    let input = runtime.open_output(&Reading::for_map(&reading))?;
    reading.mapping(|| runtime::map_into(exchange, &*input, &runtime.scheduler, &writing, output))?;
    Ok(writing)
}

fn write_parts(runtime: &Runtime, ticket: &Ticket) -> Result<Done> {
    let attempt = Attempt::open(ticket, &runtime.context)?;
    let parts = runtime.write(&attempt, &PartStatistics::new(runtime.job, false))?.parts;
    attempt.commit(&parts.into_iter().map(|part| part.1).collect::<Vec<_>>())?;
    Ok(Done { receipt: Some(attempt.receipt()), ..Done::default() })
}

fn with_counts(done: Done, runtime: &Runtime) -> Done {
    let stages = runtime.profile().stages.into_iter().map(|stage| StageCounts {
        id: stage.id,
        counters: stage.counters,
        partition_rows: stage.partition_rows.into_iter().enumerate().filter(|&(_, rows)| rows > 0).collect(),
        boundaries: stage.boundaries,
    });
    let mut stages: Vec<_> = stages.collect();
    // What the inbox spilled.
    if let (Some(first), spilled) = (stages.first_mut(), runtime.context.counters.read()) {
        first.counters.spilled_records += spilled.spilled_records;
        first.counters.spilled_bytes += spilled.spilled_bytes;
    }
    let notices = std::mem::take(&mut *lock(&runtime.context.monitor.notices));
    Done { stages, notices, peak_memory_bytes: memory::peak_bytes() as u64, ..done }
}
