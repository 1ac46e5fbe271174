//! The map phase of a shuffle: each worker maps, combines and partitions its tasks' rows into runs.

use std::sync::{Arc, Mutex};

use super::group::Combiner;
use super::metrics::StageMetrics;
use super::partitioner::RowPartitioner;
use super::pipeline::{Opened, Runtime};
use super::reduce::Reducers;
use super::scheduler::{self, TaskCursor};
use super::window::TopCombiner;
use crate::context::lock;
use crate::data::{Batch, Operator, Tasks};
use crate::error::Result;
use crate::job::{Exchange, Partition, Reduce};
use crate::shuffle::{Bucketing, Shuffle, Shuffled, Writer, sizing};

impl<'a> Runtime<'a> {
    /// Runs the map tasks over `input`, and gives the reduce tasks, of at most about `task_bytes` each.
    pub fn shuffle(
        &self,
        exchange: &'a Exchange,
        input: Opened,
        metrics: &Arc<StageMetrics>,
        task_bytes: usize,
    ) -> Result<Opened<'a>> {
        let partitioner = RowPartitioner::of(exchange)?;
        let numbered = Mutex::new(vec![0; if partitioner.is_some() { exchange.reducers } else { 0 }]);
        let shuffled = self.mapping(metrics, || {
            let bucketing = self.bucketing(exchange, partitioner.as_ref())?;
            let shuffle = Shuffle::new(exchange.types.clone(), bucketing, &metrics.context, &self.pool);
            self.scheduler.run(scheduler::all(&*input), &|cursor| {
                let counts = vec![0; lock(&numbered).len()];
                let writer = &mut shuffle.writer();
                let mut outlet = Outlet { exchange, metrics, partitioner: partitioner.as_ref(), writer, counts };
                map_tasks(&*input, cursor, &mut outlet)?;
                lock(&numbered).iter_mut().zip(outlet.counts).for_each(|(total, rows)| *total += rows);
                Ok(())
            })?;
            // The stage before this one can now free its runs.
            drop(input);
            let shuffled = shuffle.finish()?;
            metrics.records.shuffle_bytes.add(shuffled.bytes());
            self.compact(shuffled, true)
        })?;
        let is_last = self.job.last_shuffle().is_some_and(|id| Arc::ptr_eq(&self.metrics[id], metrics));
        let task_bytes = Some(task_bytes).filter(|_| !(is_last && self.thread_per_reducer));
        Ok(Box::new(Reducers::new(exchange, shuffled, &lock(&numbered), metrics.clone(), task_bytes)?))
    }

    /// Runs the map tasks over `input` into `output`, in place of a shuffle. There must be one worker.
    pub fn map_into(
        &self,
        exchange: &Exchange,
        input: &dyn Tasks,
        metrics: &StageMetrics,
        output: &mut (dyn OutputCollector + Send),
    ) -> Result<()> {
        let (partitioner, output) = (RowPartitioner::of(exchange)?, Mutex::new(output));
        self.scheduler.run(scheduler::all(input), &|cursor| {
            let (writer, counts) = (&mut **lock(&output), vec![0; exchange.reducers]);
            map_tasks(
                input,
                cursor,
                &mut Outlet { exchange, metrics, partitioner: partitioner.as_ref(), writer, counts },
            )
        })
    }

    fn bucketing(&self, exchange: &'a Exchange, partitioner: Option<&RowPartitioner>) -> Result<Bucketing> {
        if let Partition::Hash(keys) = &exchange.partition {
            let buckets =
                sizing::hash_buckets(exchange.expected.at_least_some(), exchange.reducers, &self.context.budget);
            return Ok(Bucketing::Hash { keys: keys.clone(), buckets: if keys.is_empty() { 1 } else { buckets } });
        }
        let (ranges, expected) = self.sample(exchange, partitioner)?.unzip();
        let keys = exchange.sort[..exchange.range_keys].to_vec();
        Ok(Bucketing::Range { keys, ranges, expected: expected.unwrap_or(exchange.expected) })
    }

    /// Readies runs for the reducers, on all workers.
    pub fn compact(&self, shuffled: Shuffled, may_repartition: bool) -> Result<Shuffled> {
        shuffled.compact(may_repartition, &|count, work| {
            self.scheduler.run(0..count, &|cursor| work(&mut std::iter::from_fn(|| cursor.next())))
        })
    }
}

/// Takes one worker's combined and numbered rows.
pub trait OutputCollector {
    fn push(&mut self, task: usize, batch: &Batch) -> Result<()>;

    /// The next rows may not follow those so far in the input.
    fn end_buffer(&mut self) -> Result<()> {
        Ok(())
    }
}

impl OutputCollector for Writer<'_> {
    fn push(&mut self, task: usize, batch: &Batch) -> Result<()> {
        Writer::push(self, task, batch)
    }

    fn end_buffer(&mut self) -> Result<()> {
        Writer::end_buffer(self)
    }
}

/// One worker's way from the combiner to the shuffle.
struct Outlet<'a> {
    exchange: &'a Exchange,
    metrics: &'a StageMetrics,
    partitioner: Option<&'a RowPartitioner<'a>>,
    writer: &'a mut dyn OutputCollector,
    /// Each reducer's rows, if they are numbered.
    counts: Vec<usize>,
}

impl Outlet<'_> {
    fn push(&mut self, task: usize, mut batch: Batch) -> Result<()> {
        let width = self.exchange.types.len();
        if self.exchange.has_combiner() {
            self.metrics.records.combine_output_records.add(batch.rows);
        }
        if let Some(partitioner) = self.partitioner {
            let numbers;
            (batch, numbers) = partitioner.append(batch, width - 1)?;
            numbers.values().iter().for_each(|&number| self.counts[number as usize] += 1);
        }
        batch.columns.truncate(width);
        self.writer.push(task, &batch)
    }
}

fn map_tasks(input: &dyn Tasks, cursor: &TaskCursor, outlet: &mut Outlet) -> Result<()> {
    let (exchange, metrics) = (outlet.exchange, outlet.metrics);
    let mut combiner: Option<Box<dyn Operator>> = match &exchange.reduce {
        _ if exchange.share.is_some() => None,
        Reduce::Group(grouping) if grouping.has_combiner() => {
            Some(Box::new(Combiner::new(grouping, &metrics.context)?))
        }
        Reduce::Window { windowing, has_combiner: true } => {
            Some(Box::new(TopCombiner::new(windowing, &metrics.context)?))
        }
        _ => None,
    };
    let flush = |combiner: &mut Option<Box<dyn Operator>>, outlet: &mut Outlet, task| {
        combiner.iter_mut().try_for_each(|combiner| combiner.flush(&mut |batch| outlet.push(task, batch)))?;
        outlet.writer.end_buffer()
    };
    let (mut worker, mut last_task) = (input.worker(), 0);
    while let Some(task) = cursor.next() {
        last_task = task;
        cursor.run(&mut *worker, task, &mut |batch| {
            metrics.records.map_output_records.add(batch.rows);
            let Some(combiner) = &mut combiner else { return outlet.push(task, batch) };
            metrics.records.combine_input_records.add(batch.rows);
            combiner.push(batch, &mut |batch| outlet.push(task, batch))
        })?;
        // Runs are read back in task order, so a run that spans tasks would mix the input's order up.
        if exchange.is_stable() {
            flush(&mut combiner, outlet, task)?;
        }
    }
    drop(worker);
    cursor.check()?;
    flush(&mut combiner, outlet, last_task)
}
