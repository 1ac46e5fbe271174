//! Cuts a sort's ranges before its map tasks start, from windows spread over the input.
//!
//! A few windows are read first. If their keys are alike, the input is well mixed and they are
//! enough. If not, as when it is sorted, all are read.

use std::sync::Mutex;

use super::partitioner::RowPartitioner;
use super::scheduler::Scheduler;
use super::steps::Stepped;
use crate::context::{Context, lock};
use crate::data::{Batch, Order};
use crate::error::Result;
use crate::job::{Exchange, Input};
use crate::shuffle::sizing::{self, Volume};
use crate::shuffle::{Keys, RangeBucketing, Ranges, Sampler, SortColumn};

const FIRST_WINDOWS: usize = 6;
/// Windows are compared by how this many of their rows spread over this many ranges.
const PROBE_ROWS: usize = 256;
const PROBE_BUCKETS: usize = 8;

/// `uncut` with its ranges and a better guess at the map's output, or `None` if the first rows to come must do.
pub fn sample(
    exchange: &Exchange,
    uncut: &RangeBucketing,
    partitioner: Option<&RowPartitioner>,
    scheduler: &Scheduler,
    context: &Context,
) -> Result<Option<RangeBucketing>> {
    let budget = &context.budget;
    let Some(pipeline) = &exchange.sample else { return Ok(None) };
    let Input::Scan(_, scan) = &pipeline.input else { return Ok(None) };
    if exchange.expected.bytes <= sizing::map_buffer_bytes(budget) {
        return Ok(None);
    }
    let Some(sample) = scan.sample(context)? else { return Ok(None) };
    let windows = Stepped::over(sample.windows, &pipeline.steps, context)?;
    let count = windows.count().unwrap_or(0);
    let seen = Mutex::new(Seen { sampler: uncut.sampler(0, budget), rows: 0, probes: Vec::new() });

    // Any leading part of this order is spread evenly.
    let mut order: Vec<_> = (0..count).collect();
    order.sort_by_key(|window| window.reverse_bits());
    let mut read = 0;
    while read < count {
        let next = (4 * read).clamp(FIRST_WINDOWS.min(count), count);
        let outcome = scheduler.run(read..next, &|cursor| {
            let mut worker = windows.worker();
            while let Some(at) = cursor.next() {
                let mut is_first = at < FIRST_WINDOWS;
                cursor.run(&mut *worker, order[at], &mut |mut batch| {
                    if let Some(partitioner) = partitioner {
                        batch = partitioner.append(batch, exchange.types.len() - 1)?.0;
                    }
                    let keys = uncut.keys_of(&batch).plain().compact()?;
                    lock(&seen).add(&keys, std::mem::take(&mut is_first))
                })?;
            }
            Ok(())
        });
        // A window may start amid a row. If the fault is real, a map task will meet it and name its place.
        if outcome.is_err() {
            return context.check_cancelled().map(|()| None);
        }
        read = next;
        let seen = lock(&seen);
        if seen.rows >= uncut.sample_rows(budget) && seen.is_mixed(&uncut.keys)? {
            break;
        }
    }
    let seen = lock(&seen);
    if seen.rows == 0 {
        return Ok(None);
    }
    let rows = (seen.rows as f64 * count as f64 / (read as f64 * sample.coverage.max(1e-12))) as usize;
    let volume = Volume { rows, bytes: rows.saturating_mul(exchange.expected.bytes / exchange.expected.rows.max(1)) };
    uncut.cut(&seen.sampler, volume, budget).map(Some)
}

struct Seen {
    sampler: Sampler,
    rows: usize,
    /// A few keys from each of the first windows.
    probes: Vec<Batch>,
}

impl Seen {
    fn add(&mut self, keys: &Batch, is_probe: bool) -> Result<()> {
        self.rows += keys.rows;
        if is_probe {
            self.probes.push(keys.slice(0, keys.rows.min(PROBE_ROWS)).plain().compact()?);
        }
        self.sampler.push(keys)
    }

    /// Whether each probe's keys spread over the ranges about as all of them do.
    fn is_mixed(&self, keys: &[SortColumn]) -> Result<bool> {
        if self.probes.len() < 2 {
            return Ok(false);
        }
        let orders: Vec<Order> = keys.iter().map(|key| key.1).collect();
        let (all, columns) = (Batch::concat(&self.probes)?, Vec::from_iter(orders.iter().copied().enumerate()));
        let ranges = Ranges::new(Some(&all), &orders, PROBE_BUCKETS)?;
        let shares = |rows: &Batch| {
            let (mut shares, mut buckets) = (vec![0.0; ranges.constant.len()], Vec::new());
            ranges.assign(&Keys::of(rows, &columns), rows.rows, &mut Vec::new(), &mut buckets);
            buckets.iter().for_each(|&bucket| shares[usize::from(bucket)] += 1.0 / rows.rows as f64);
            shares
        };
        let overall = shares(&all);
        let distance = |probe| shares(probe).iter().zip(&overall).map(|(own, all)| (own - all).abs()).sum::<f64>();
        Ok(self.probes.iter().all(|probe| distance(probe) < 0.4))
    }
}
