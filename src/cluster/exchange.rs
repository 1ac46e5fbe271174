//! A shuffle on the cluster: how many partitions it has, and which rows each gets.
//!
//! A partition is one reduce task, which shuffles its rows again, into buckets. Where reducers write
//! files, each is wholly in one partition.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::UInt32Array;

use super::inbox;
use super::lower::{Coordinator, Fragment, Inputs, MOST_TASKS, per_task, total_tasks};
use super::outbox::BucketCounter;
use super::protocol::{Reader, Route, Target};
use crate::data::Batch;
use crate::error::{Error, ErrorKind, Result};
use crate::expr::Expr;
use crate::job::{Action, Exchange, Input, Partition, Pipeline, Reduce, Rule, Share, StageId, Work};
use crate::runtime::{self, OutputCollector, Runtime};
use crate::shuffle::{RangeBucketing, Ranges, SortColumn};
use crate::spill::segment::Codec;

/// A bucket that a cut falls in is sent to both sides, so a partition has many.
const BUCKETS_PER_PARTITION: usize = 64;
const LEAST_BUCKETS_PER_PARTITION: usize = 16;
const SAMPLE_ROWS_PER_BUCKET: usize = 16;
const MOST_SAMPLE_ROWS: usize = 1 << 19;

impl<'a> Coordinator<'a> {
    pub fn lower_shuffle(
        &mut self,
        id: StageId,
        exchange: &'a Exchange,
        maps: &[Fragment],
        inputs: &mut Inputs,
    ) -> Result<Fragment> {
        let (reducers, by_size) = (exchange.reducers, self.tasks_for(exchange.expected.bytes));
        let mut partition = exchange.partition.clone();
        if exchange.has_whole_reducers && reducers > MOST_TASKS {
            let message = format!("a cluster runs a script in at most {MOST_TASKS} reducers, and there are {reducers}");
            return Err(Error::new(ErrorKind::Unsupported, message).with_hint("lower reducers"));
        }
        let whole = |reducer| Share { reducer, ranks: 0..usize::MAX };
        let mut shares = exchange.has_whole_reducers.then(|| (id, (0..reducers).map(whole).collect::<Vec<_>>()));
        let mut counted = None;
        let route = match &mut partition {
            Partition::Hash(keys) => {
                let partitions = if keys.is_empty() { 1 } else { by_size.max(total_tasks(maps)).min(MOST_TASKS) };
                Route::Hash { keys: keys.clone(), partitions, are_reducers: false }
            }
            Partition::Numbered { rule, args } => {
                // The rows bring their numbers. Splits are applied again, so that their keys are noted.
                if !matches!(rule, Rule::Splits { .. }) {
                    let last = exchange.types.len() - 1;
                    (*rule, *args) = (Rule::Given, vec![Expr::Column(last, exchange.types[last].clone())]);
                }
                Route::Numbered { reducers, partitions: reducers.min(MOST_TASKS) }
            }
            Partition::Range { .. } => {
                let (route, own, rows) = self.cut(id, exchange, maps, by_size, inputs)?;
                (shares, counted) = (Some((id, own)), rows);
                route
            }
        };
        let mut fragment = self.send(maps, exchange, Reader::Map(id), route)?;
        fragment.tasks = shares.as_ref().map_or(fragment.tasks, |(_, own)| own.len());
        self.counted.extend(counted.map(|rows| (fragment.inputs.clone(), rows)));
        (fragment.shares, fragment.reducing) = (shares, vec![id]);
        let (expected, share) =
            (per_task(exchange.expected, fragment.tasks), Share { reducer: 0, ranks: 0..usize::MAX });
        Ok(fragment.through(id, &[], |map| {
            Work::Shuffle(Box::new(Exchange {
                map,
                sample: None,
                expected,
                partition,
                share: Some(share),
                ..exchange.clone()
            }))
        }))
    }

    /// Divides a sort among tasks. Also gives the number of rows, if the shares rest on it.
    fn cut(
        &mut self,
        id: StageId,
        exchange: &'a Exchange,
        maps: &[Fragment],
        by_size: usize,
        inputs: &mut Inputs,
    ) -> Result<(Route, Vec<Share>, Option<usize>)> {
        let reducers = exchange.reducers;
        let partitions = match &exchange.reduce {
            _ if exchange.emits_part && reducers > MOST_TASKS => {
                let message = format!("a cluster cuts at most {MOST_TASKS} sampled ranges, and reducers is {reducers}");
                return Err(Error::new(ErrorKind::Unsupported, message).with_hint("lower reducers, or give SPLITS"));
            }
            Reduce::Window { windowing, .. } if windowing.partition_by.is_empty() => 1,
            Reduce::Group(grouping) if grouping.key_types.is_empty() => 1,
            // A combiner's output is unlike its input, so only the result's size says anything.
            _ if exchange.emits_part || exchange.has_whole_reducers || exchange.has_combiner() => {
                reducers.min(MOST_TASKS)
            }
            _ => by_size.max(reducers).min(MOST_TASKS),
        };
        let keys = exchange.sort[..exchange.range_keys].to_vec();
        let whole = |at: usize| Share { reducer: at * reducers / partitions, ranks: 0..usize::MAX };
        if partitions == 1 {
            return Ok((Route::ByTask { tasks: total_tasks(maps), partitions }, vec![whole(0)], None));
        }
        let key_maps = match exchange.sample.as_ref().filter(|_| has_same_keys(&exchange.map)) {
            Some(pipeline) => self.lower(pipeline, id, inputs)?,
            None => maps.to_vec(),
        };
        // How many rows a combiner leaves differs from run to run, on one machine too.
        if !exchange.emits_part || exchange.has_combiner() {
            let route = self.sampled_route(&key_maps, exchange, Reader::Within(id), partitions)?;
            return Ok((route, (0..partitions).map(whole).collect(), None));
        }
        let uncut = RangeBucketing { keys: keys.clone(), reducers: 1, ranges: None, expected: exchange.expected };
        let here = Runtime::new(self.job, &self.task_context);
        let ranges =
            match runtime::sample(exchange, &uncut, None, &here.scheduler, &here.context)?.and_then(|it| it.ranges) {
                Some(ranges) if ranges.constant.len() >= LEAST_BUCKETS_PER_PARTITION * partitions => ranges,
                _ => self.sample(&key_maps, exchange, Reader::Within(id), partitions)?.0,
            };
        let mut bucket_rows = vec![0; ranges.constant.len()];
        let target = Target::Count { keys: keys.clone(), ranges: ranges.clone() };
        for round in self.map(&key_maps, exchange, Reader::Within(id), target)? {
            self.dispatcher.run(round)?;
            bucket_rows.iter_mut().zip(&self.dispatcher.rounds[round].bucket_rows).for_each(|(sum, rows)| *sum += rows);
        }
        let splits_ties = matches!(exchange.partition, Partition::Range { split_ties: true })
            && matches!(exchange.reduce, Reduce::Identity);
        let is_whole = |bucket: usize| ranges.constant[bucket] && !splits_ties;
        let (partitions, shares) = divide(&bucket_rows, reducers, &is_whole);
        Ok((Route::Ranges { keys, ranges, partitions }, shares, Some(bucket_rows.iter().sum())))
    }

    /// Gives each partition whole buckets, with about an equal share of the sample.
    pub fn sampled_route(
        &mut self,
        maps: &[Fragment],
        exchange: &Exchange,
        reader: Reader,
        partitions: usize,
    ) -> Result<Route> {
        let (ranges, bucket_rows) = self.sample(maps, exchange, reader, partitions)?;
        let partitions = divide(&bucket_rows, partitions, &|_| true).0;
        Ok(Route::Ranges { keys: exchange.sort[..exchange.range_keys].to_vec(), ranges, partitions })
    }

    /// Ranges from a sample that the map tasks take, and the sample's rows in each of their buckets.
    fn sample(
        &mut self,
        maps: &[Fragment],
        exchange: &Exchange,
        reader: Reader,
        partitions: usize,
    ) -> Result<(Arc<Ranges>, Vec<usize>)> {
        let keys = exchange.sort[..exchange.range_keys].to_vec();
        let buckets = BUCKETS_PER_PARTITION * partitions;
        let rows = (SAMPLE_ROWS_PER_BUCKET * buckets).min(MOST_SAMPLE_ROWS).div_ceil(total_tasks(maps)).max(64);
        let codec = Codec::portable(keys.iter().map(|key| exchange.types[key.0].clone()).collect());
        // Each task's sample, and the rows that it stands for.
        let mut samples = Vec::new();
        for round in self.map(maps, exchange, reader, Target::Sample { keys: keys.clone(), rows: 2 * rows })? {
            for (task, blocks) in self.dispatcher.run(round)? {
                let mut batches = Vec::new();
                inbox::decode(blocks.into(), &codec, &self.context.budget, &mut |batch| {
                    batches.push(batch);
                    Ok(())
                })?;
                let all = self.dispatcher.rounds[round].reports[task].as_ref().map_or(0, |done| done.rows);
                samples.push((Batch::concat(&batches)?, all));
            }
        }
        // Every row that stays stands for as many as those of the sparsest sample do.
        let stride = samples.iter().map(|(sample, all)| all / sample.rows).max().unwrap_or(1).max(1);
        let thin = |(sample, all): &(Batch, usize)| {
            let kept = all.div_ceil(stride).min(sample.rows);
            sample.take(&UInt32Array::from_iter_values((0..kept).map(|at| (at * sample.rows / kept) as u32)))
        };
        let samples = samples.iter().map(thin).collect::<Result<Vec<_>>>()?;
        let sample = if samples.is_empty() { None } else { Some(Batch::concat(&samples)?) };
        let columns: Vec<SortColumn> = keys.iter().map(|key| key.1).enumerate().collect();
        let ranges = Ranges::new(sample.as_ref(), &Vec::from_iter(keys.iter().map(|key| key.1)), buckets)?;
        let mut counter = BucketCounter::new(&columns, &ranges);
        sample.iter().try_for_each(|sample| counter.push(0, sample))?;
        let bucket_rows = counter.bucket_rows;
        Ok((Arc::new(ranges), bucket_rows))
    }
}

/// Cuts rows by their rank, as one machine does. Gives each bucket's partitions, and each partition's
/// share of the rows that it is then sent. A bucket that `is_whole` goes only where its first row does.
fn divide(bucket_rows: &[usize], partitions: usize, is_whole: &dyn Fn(usize) -> bool) -> (Vec<Range<u16>>, Vec<Share>) {
    let total: usize = bucket_rows.iter().sum();
    let start = |partition: usize| (partition as u128 * total as u128).div_ceil(partitions as u128) as usize;
    let starts: Vec<_> = (0..partitions).map(start).collect();
    let partition_at = |rank| starts.partition_point(|&start| start <= rank) - 1;
    // The rank of the first row that each partition is sent.
    let (mut firsts, mut routes, mut rank) = (vec![None; partitions], Vec::new(), 0);
    for (bucket, &rows) in bucket_rows.iter().enumerate() {
        let last = if is_whole(bucket) { rank } else { rank + rows.saturating_sub(1) };
        let own = partition_at(rank)..partition_at(last) + 1;
        firsts[own.clone()].iter_mut().for_each(|first| *first = first.or(Some(rank)));
        routes.push(own.start as u16..own.end as u16);
        rank += rows;
    }
    let share = |(reducer, first): (usize, Option<usize>)| {
        let local = |partition| start(partition).saturating_sub(first.unwrap_or(0));
        Share { reducer, ranks: local(reducer)..local(reducer + 1) }
    };
    (routes, firsts.into_iter().enumerate().map(share).collect())
}

/// Whether a scan's map would give the same keys if it left out its other columns.
fn has_same_keys(map: &Pipeline) -> bool {
    let Input::Scan(_, scan) = &map.input else { return false };
    let mut exprs = map.steps.iter().flat_map(|step| match &step.action {
        Action::Filter { predicate, .. } => vec![predicate],
        Action::Project(exprs) | Action::Unnest { lists: exprs, .. } => exprs.iter().collect(),
        Action::Expand(copies) => copies.iter().flatten().collect(),
        Action::Reduce(_) => unreachable!("a cluster's job keeps its shuffles"),
        Action::Transform(_) => unreachable!("a map with a user's code is never sampled ahead"),
    });
    !scan.source.skips_bad_rows() && !exprs.any(Expr::is_volatile) && !scan.filter.iter().any(Expr::is_volatile)
}
