//! The map phase of a shuffle: each worker maps, combines and partitions its tasks' rows into runs.

use std::sync::{Arc, Mutex};

use super::flow::{Opened, Runtime};
use super::group::Combiner;
use super::meter::Meter;
use super::number::Numberer;
use super::reduce::Reducers;
use super::scheduler::{self, Turns};
use super::window::TopCombiner;
use crate::context::lock;
use crate::data::{Batch, Operator, Tasks};
use crate::error::Result;
use crate::job::{Exchange, Partition, Reduce};
use crate::shuffle::{Division, Shuffle, Shuffled, Writer, sizing};

impl<'a> Runtime<'a> {
    /// Runs the map tasks over `input`, and gives the reduce tasks, of at most about `task_bytes` each.
    pub fn shuffle(
        &self,
        exchange: &'a Exchange,
        input: Opened,
        meter: &Arc<Meter>,
        task_bytes: usize,
    ) -> Result<Opened<'a>> {
        let numberer = Numberer::of(exchange)?;
        let numbered = Mutex::new(vec![0; if numberer.is_some() { exchange.reducers } else { 0 }]);
        let shuffled = self.mapping(meter, || {
            let division = self.division(exchange, numberer.as_ref())?;
            let shuffle = Shuffle::new(exchange.types.clone(), division, &meter.context, &self.pool);
            self.scheduler.run(scheduler::all(&*input), &|turns| {
                let counts = vec![0; lock(&numbered).len()];
                let writer = &mut shuffle.writer();
                let mut outlet = Outlet { exchange, meter, numberer: numberer.as_ref(), writer, counts };
                map_tasks(&*input, turns, &mut outlet)?;
                lock(&numbered).iter_mut().zip(outlet.counts).for_each(|(total, rows)| *total += rows);
                Ok(())
            })?;
            // The stage before this one can now free its runs.
            drop(input);
            let shuffled = shuffle.finish()?;
            meter.records.shuffle_bytes.add(shuffled.bytes());
            self.tidy(shuffled, true)
        })?;
        let is_last = self.job.last_shuffle().is_some_and(|id| Arc::ptr_eq(&self.meters[id], meter));
        let task_bytes = Some(task_bytes).filter(|_| !(is_last && self.thread_per_reducer));
        Ok(Box::new(Reducers::new(exchange, shuffled, &lock(&numbered), meter.clone(), task_bytes)?))
    }

    /// Runs the map tasks over `input` into `output`, in place of a shuffle. There must be one worker.
    pub fn map_into(
        &self,
        exchange: &Exchange,
        input: &dyn Tasks,
        meter: &Meter,
        output: &mut (dyn MapOutput + Send),
    ) -> Result<()> {
        let (numberer, output) = (Numberer::of(exchange)?, Mutex::new(output));
        self.scheduler.run(scheduler::all(input), &|turns| {
            let (writer, counts) = (&mut **lock(&output), vec![0; exchange.reducers]);
            map_tasks(input, turns, &mut Outlet { exchange, meter, numberer: numberer.as_ref(), writer, counts })
        })
    }

    fn division(&self, exchange: &'a Exchange, numberer: Option<&Numberer>) -> Result<Division> {
        if let Partition::Hash(keys) = &exchange.partition {
            let pieces =
                sizing::hash_pieces(exchange.expected.at_least_some(), exchange.reducers, &self.context.budget);
            return Ok(Division::Hash { keys: keys.clone(), pieces: if keys.is_empty() { 1 } else { pieces } });
        }
        let (ranges, expected) = self.sample(exchange, numberer)?.unzip();
        let keys = exchange.sort[..exchange.range_keys].to_vec();
        Ok(Division::Range { keys, ranges, expected: expected.unwrap_or(exchange.expected) })
    }

    /// Readies runs for the reducers, on all workers.
    pub fn tidy(&self, shuffled: Shuffled, may_repartition: bool) -> Result<Shuffled> {
        shuffled.tidy(may_repartition, &|count, work| {
            self.scheduler.run(0..count, &|turns| work(&mut std::iter::from_fn(|| turns.next())))
        })
    }
}

/// Takes one worker's combined and numbered rows.
pub trait MapOutput {
    fn push(&mut self, task: usize, batch: &Batch) -> Result<()>;

    /// The next rows may not follow those so far in the input.
    fn end_buffer(&mut self) -> Result<()> {
        Ok(())
    }
}

impl MapOutput for Writer<'_> {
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
    meter: &'a Meter,
    numberer: Option<&'a Numberer<'a>>,
    writer: &'a mut dyn MapOutput,
    /// Each reducer's rows, if they are numbered.
    counts: Vec<usize>,
}

impl Outlet<'_> {
    fn push(&mut self, task: usize, mut batch: Batch) -> Result<()> {
        let width = self.exchange.types.len();
        if self.exchange.has_combiner() {
            self.meter.records.combine_output_records.add(batch.rows);
        }
        if let Some(numberer) = self.numberer {
            let numbers;
            (batch, numbers) = numberer.append(batch, width - 1)?;
            numbers.values().iter().for_each(|&number| self.counts[number as usize] += 1);
        }
        batch.columns.truncate(width);
        self.writer.push(task, &batch)
    }
}

fn map_tasks(input: &dyn Tasks, turns: &Turns, outlet: &mut Outlet) -> Result<()> {
    let (exchange, meter) = (outlet.exchange, outlet.meter);
    let mut combiner: Option<Box<dyn Operator>> = match &exchange.reduce {
        _ if exchange.share.is_some() => None,
        Reduce::Group(grouping) if grouping.has_combiner() => Some(Box::new(Combiner::new(grouping, &meter.context)?)),
        Reduce::Window { windowing, has_combiner: true } => {
            Some(Box::new(TopCombiner::new(windowing, &meter.context)?))
        }
        _ => None,
    };
    let flush = |combiner: &mut Option<Box<dyn Operator>>, outlet: &mut Outlet, task| {
        combiner.iter_mut().try_for_each(|combiner| combiner.flush(&mut |batch| outlet.push(task, batch)))?;
        outlet.writer.end_buffer()
    };
    let (mut worker, mut last_task) = (input.worker(), 0);
    while let Some(task) = turns.next() {
        last_task = task;
        turns.run(&mut *worker, task, &mut |batch| {
            meter.records.map_output_records.add(batch.rows);
            let Some(combiner) = &mut combiner else { return outlet.push(task, batch) };
            meter.records.combine_input_records.add(batch.rows);
            combiner.push(batch, &mut |batch| outlet.push(task, batch))
        })?;
        // Runs are read back in task order, so a run that spans tasks would mix the input's order up.
        if exchange.is_stable() {
            flush(&mut combiner, outlet, task)?;
        }
    }
    drop(worker);
    turns.check()?;
    flush(&mut combiner, outlet, last_task)
}
