//! The map phase of a shuffle: each worker maps, combines and partitions its tasks' rows.

use std::sync::{Arc, Mutex};

use super::group::Combiner;
use super::metrics::StageMetrics;
use super::partitioner::RowPartitioner;
use super::sample::sample;
use super::scheduler::{self, Scheduler, TaskCursor};
use super::tasks::Opened;
use super::window::TopCombiner;
use crate::context::lock;
use crate::data::{Batch, Operator, Tasks};
use crate::error::Result;
use crate::job::{Exchange, Partition, Reduce};
use crate::shuffle::{Bucketing, RangeBucketing, Shuffle, Shuffled, SortColumn, Writer};

/// A shuffle whose map tasks have run.
pub struct Mapped<'a> {
    pub exchange: &'a Exchange,
    pub shuffled: Shuffled,
    /// The order of a reducer's input, among the columns that were shuffled.
    pub sort: &'a [SortColumn],
    /// Each reducer's rows, unless ranks or a share of the hash decide them.
    pub reducer_rows: Vec<usize>,
    pub metrics: Arc<StageMetrics>,
}

/// Runs the map tasks over `input`.
pub fn shuffle<'a>(
    exchange: &'a Exchange,
    input: Opened,
    scheduler: &Scheduler,
    metrics: &Arc<StageMetrics>,
) -> Result<Arc<Mapped<'a>>> {
    // Where each bucket is one reducer's, rows need not carry its number.
    let numbered = usize::from(exchange.is_partial_sort());
    let partitioner = RowPartitioner::of(exchange)?.filter(|_| numbered == 0);
    let types = exchange.types[..exchange.types.len() - numbered].to_vec();
    let counted = Mutex::new(vec![0; if partitioner.is_some() { exchange.reducers } else { 0 }]);
    let shuffled = metrics.mapping(|| {
        let bucketing = match &exchange.partition {
            Partition::Hash(keys) => {
                let volume = exchange.expected.at_least_some();
                Bucketing::hash(keys.clone(), exchange.reducers, volume, &metrics.context.budget)
            }
            _ => {
                let keys = exchange.sort[numbered..exchange.range_keys].to_vec();
                let reducers = if numbered > 0 { exchange.reducers } else { 1 };
                let uncut = RangeBucketing { keys, reducers, ranges: None, expected: exchange.expected };
                let sampled = sample(exchange, &uncut, partitioner.as_ref(), scheduler, &metrics.context)?;
                Bucketing::Range(sampled.unwrap_or(uncut))
            }
        };
        let (width, shuffle) = (types.len(), Shuffle::new(types, bucketing, exchange.is_stable(), &metrics.context));
        scheduler.run(scheduler::all(&*input), &|cursor| {
            let (counts, mut writer) = (vec![0; lock(&counted).len()], shuffle.writer());
            let partitioner = partitioner.as_ref();
            let mut map = Mapper { exchange, metrics, partitioner, width, output: &mut writer, counts };
            map.run(&*input, cursor)?;
            lock(&counted).iter_mut().zip(map.counts).for_each(|(total, rows)| *total += rows);
            writer.finish()
        })?;
        // The stage before this one can now free its output.
        drop(input);
        finish(shuffle, true, scheduler, metrics)
    })?;
    let reducer_rows = if numbered > 0 { shuffled.reducer_rows() } else { std::mem::take(&mut *lock(&counted)) };
    let (sort, metrics) = (&exchange.sort[numbered..], metrics.clone());
    Ok(Arc::new(Mapped { exchange, shuffled, sort, reducer_rows, metrics }))
}

/// Ends a map phase, and readies its output for the reducers on all workers.
pub fn finish(
    shuffle: Shuffle,
    may_repartition: bool,
    scheduler: &Scheduler,
    metrics: &StageMetrics,
) -> Result<Shuffled> {
    let shuffled = shuffle.finish()?;
    metrics.records.shuffle_bytes.add(shuffled.bytes());
    shuffled.compact(may_repartition, &|count, work| {
        scheduler.run(0..count, &|cursor| work(&mut std::iter::from_fn(|| cursor.next())))
    })
}

/// Runs the map tasks over `input` into `output`, in place of a shuffle. There must be one worker.
pub fn map_into(
    exchange: &Exchange,
    input: &dyn Tasks,
    scheduler: &Scheduler,
    metrics: &StageMetrics,
    output: &mut (dyn OutputCollector + Send),
) -> Result<()> {
    let (partitioner, output) = (RowPartitioner::of(exchange)?, Mutex::new(output));
    scheduler.run(scheduler::all(input), &|cursor| {
        let (output, counts, width) = (&mut **lock(&output), vec![0; exchange.reducers], exchange.types.len());
        Mapper { exchange, metrics, partitioner: partitioner.as_ref(), width, output, counts }.run(input, cursor)
    })
}

/// Takes one worker's combined and numbered rows.
pub trait OutputCollector {
    fn push(&mut self, task: usize, batch: &Batch) -> Result<()>;

    fn end_task(&mut self, _task: usize) -> Result<()> {
        Ok(())
    }
}

impl OutputCollector for Writer<'_> {
    fn push(&mut self, task: usize, batch: &Batch) -> Result<()> {
        Writer::push(self, task, batch)
    }

    fn end_task(&mut self, task: usize) -> Result<()> {
        Writer::end_task(self, task)
    }
}

/// One worker's way from its tasks, through the combiner, to the shuffle.
struct Mapper<'a> {
    exchange: &'a Exchange,
    metrics: &'a StageMetrics,
    partitioner: Option<&'a RowPartitioner<'a>>,
    /// The columns that are shuffled.
    width: usize,
    output: &'a mut dyn OutputCollector,
    /// Each reducer's rows, if they are numbered.
    counts: Vec<usize>,
}

impl Mapper<'_> {
    fn run(&mut self, input: &dyn Tasks, cursor: &TaskCursor) -> Result<()> {
        let (exchange, StageMetrics { records, context, .. }) = (self.exchange, self.metrics);
        let mut combiner: Option<Box<dyn Operator>> = match &exchange.reduce {
            _ if exchange.share.is_some() => None,
            Reduce::Group(grouping) if grouping.has_combiner() => Some(Box::new(Combiner::new(grouping, context)?)),
            Reduce::Window { windowing, has_combiner: true } => Some(Box::new(TopCombiner::new(windowing, context)?)),
            _ => None,
        };
        let (mut worker, mut last_task) = (input.worker(), 0);
        while let Some(task) = cursor.next() {
            last_task = task;
            cursor.run(&mut *worker, task, &mut |batch| {
                records.map_output_records.add(batch.rows);
                let Some(combiner) = &mut combiner else { return self.collect(task, batch) };
                records.combine_input_records.add(batch.rows);
                combiner.push(batch, &mut |batch| self.collect(task, batch))
            })?;
            // A combiner that spans tasks would mix the input's order up.
            if let Some(combiner) = combiner.as_mut().filter(|_| exchange.is_stable()) {
                combiner.flush(&mut |batch| self.collect(task, batch))?;
            }
            self.output.end_task(task)?;
        }
        drop(worker);
        cursor.check()?;
        combiner.iter_mut().try_for_each(|combiner| combiner.flush(&mut |batch| self.collect(last_task, batch)))
    }

    fn collect(&mut self, task: usize, mut batch: Batch) -> Result<()> {
        if self.exchange.has_combiner() {
            self.metrics.records.combine_output_records.add(batch.rows);
        }
        if let Some(partitioner) = self.partitioner {
            let numbers;
            (batch, numbers) = partitioner.append(batch, self.width - 1)?;
            numbers.values().iter().for_each(|&number| self.counts[number as usize] += 1);
        }
        batch.columns.truncate(self.width);
        self.output.push(task, &batch)
    }
}
