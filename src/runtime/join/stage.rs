//! Runs a join's stage: reads the right side, and then chooses a map-side or a reduce-side join.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use arrow::array::Int32Array;

use super::bucket::join_bucket;
use super::table::JoinTable;
use crate::context::lock;
use crate::data::{Emit, Tasks, Worker};
use crate::error::Result;
use crate::expr::Expr;
use crate::job::{JoinSide, JoinStage};
use crate::memory::Lease;
use crate::runtime::materialize::Materialized;
use crate::runtime::metrics::StageMetrics;
use crate::runtime::pipeline::{Chain, Opened, Reading, Runs, Runtime};
use crate::runtime::reduce::tasks_of;
use crate::runtime::scheduler;
use crate::shuffle::sizing::{self, Volume};
use crate::shuffle::{Bucketing, Shuffle, Shuffled};

/// One thread builds a broadcast table, and probes of a large one miss the cache. Past this many
/// rows, that pays only if it saves shuffling a far larger side.
const MOST_BROADCAST_ROWS: usize = 1 << 21;
const FAR_LARGER: usize = 4;

impl<'a> Runtime<'a> {
    pub(in crate::runtime) fn join(
        &self,
        join: &'a JoinStage,
        metrics: &Arc<StageMetrics>,
        reading: &Reading,
    ) -> Result<Opened<'a>> {
        let right = self.open(&join.right, &self.reading(metrics))?;
        let kept = self.mapping(metrics, || self.keep(&*right, metrics))?;
        drop(right);
        let right = Volume { rows: kept.spool.rows(), bytes: kept.spool.bytes() };
        let pays = right.rows <= MOST_BROADCAST_ROWS.max(join.expected_left.rows / FAR_LARGER)
            || join.spec.left.keys.is_empty();
        let needed = JoinTable::bytes_for(right.rows, right.bytes).saturating_sub(kept.spool.held_bytes());
        // Later stages need some of the pool too.
        let spare_bytes = self.pool.free_bytes() / 4;
        if let Some(lease) = self.pool.lease(needed, spare_bytes).filter(|_| pays && join.parts.is_none()) {
            metrics.records.map_output_records.add(right.rows);
            return self.map_side(join, kept, lease, metrics, reading);
        }
        Ok(reading.counted(self.reduce_side(join, kept, metrics, reading)?))
    }

    fn map_side(
        &self,
        join: &'a JoinStage,
        right: Arc<Materialized>,
        lease: Lease,
        metrics: &StageMetrics,
        reading: &Reading,
    ) -> Result<Opened<'a>> {
        let batches = (0..right.spool.len()).map(|at| right.spool.get(at)).collect::<Result<_>>()?;
        let leases = [Some(lease), Arc::into_inner(right).and_then(|kept| kept.lease)];
        let table = metrics.mapping(|| JoinTable::build(&join.spec, batches, &metrics.context))?;
        if table.is_barren() {
            return Ok(Box::new(Chain(Vec::new())));
        }
        let mut reading = reading.clone();
        for (column, mut hint) in table.hints() {
            if let Some(source) = self.job.source_column(&join.left, column) {
                hint.replace_columns(&mut |_, data_type| Some(Expr::Column(source, data_type.clone())));
                reading.hints.push(Arc::new(Mutex::new(Some(hint))));
            }
        }
        let left = self.open(&join.left, &reading)?;
        let probed = join.spec.emits_right_last().then(Probed::default);
        Ok(Box::new(MapSide { left, table, probed, _leases: leases }))
    }

    fn reduce_side(
        &self,
        join: &'a JoinStage,
        right: Arc<Materialized>,
        metrics: &Arc<StageMetrics>,
        reading: &Reading,
    ) -> Result<Opened<'a>> {
        let (budget, spec) = (&self.context.budget, &join.spec);
        let volume = Volume { rows: right.spool.rows(), bytes: JoinTable::bytes_for(0, right.spool.bytes()) };
        let reducers = join.parts.unwrap_or_else(|| sizing::reducers(volume).min(sizing::MOST_HASH_REDUCERS));
        let (reducers, buckets) = match spec.left.keys.is_empty() {
            true => (1, 1),
            false => (reducers, sizing::hash_buckets(volume, reducers, budget)),
        };
        let partition = |input: Opened, side: &JoinSide| {
            let bucketing = Bucketing::Hash { keys: side.keys.clone(), buckets };
            let shuffle = Shuffle::new(side.types.clone(), bucketing, &metrics.context, &self.pool);
            self.scheduler.run(scheduler::all(&*input), &|cursor| {
                let (mut worker, mut writer) = (input.worker(), shuffle.writer());
                while let Some(task) = cursor.next() {
                    cursor.run(&mut *worker, task, &mut |batch| {
                        metrics.records.map_output_records.add(batch.rows);
                        writer.push(task, &batch)
                    })?;
                }
                writer.end_buffer()
            })?;
            drop(input);
            let shuffled = shuffle.finish()?;
            metrics.records.shuffle_bytes.add(shuffled.bytes());
            self.compact(shuffled, false)
        };
        let right = self.mapping(metrics, || partition(right.tasks(&self.reading(metrics)), &spec.right))?;
        let left = self.open(&join.left, &Reading { hints: reading.hints.clone(), ..self.reading(metrics) })?;
        let left = self.mapping(metrics, || partition(left, &spec.left))?;

        metrics.set_reducers(reducers);
        let bytes = |bucket| left.span(bucket..bucket + 1, 0).bytes + right.span(bucket..bucket + 1, 0).bytes;
        let tasks = tasks_of(&(0..buckets).map(bytes).collect::<Vec<_>>(), reading.task_bytes, budget.workers);
        Ok(Box::new(ReduceSide { join, left, right, reducers, tasks, metrics: metrics.clone() }))
    }
}

/// The left side's tasks, each joined to the table. If right rows must wait for all of them, they are one more task.
struct MapSide<'a> {
    left: Opened<'a>,
    table: JoinTable,
    probed: Option<Probed>,
    _leases: [Option<Lease>; 2],
}

/// Which tasks have ended. Tasks start in order, so one can wait for those before it.
#[derive(Default)]
struct Probed {
    state: Mutex<Ended>,
    changed: Condvar,
}

#[derive(Default)]
struct Ended {
    /// Every task before this one has ended, and so have `later`.
    before: usize,
    later: BTreeSet<usize>,
    has_finished: bool,
}

/// Marks a task as ended, however it does.
struct Probing<'a>(&'a Probed, usize);

impl Drop for Probing<'_> {
    fn drop(&mut self) {
        let ended = &mut *lock(&self.0.state);
        ended.later.insert(self.1);
        while ended.later.remove(&ended.before) {
            ended.before += 1;
        }
        self.0.changed.notify_all();
    }
}

impl Probing<'_> {
    /// For a task past the left side's end: waits for those before it, and says whether it is the first such.
    fn is_first_past_end(&self) -> bool {
        let waited = self.0.changed.wait_while(lock(&self.0.state), |ended| ended.before < self.1);
        !std::mem::replace(&mut waited.unwrap_or_else(PoisonError::into_inner).has_finished, true)
    }
}

impl Tasks for MapSide<'_> {
    fn count(&self) -> Option<usize> {
        Some(self.left.count()? + usize::from(self.probed.is_some()))
    }

    fn worker(&self) -> Box<dyn Worker + '_> {
        let (mut worker, mut prober) = (self.left.worker(), self.table.prober());
        Box::new(Runs(move |task: usize, emit: &mut Emit| {
            let probing = self.probed.as_ref().map(|probed| Probing(probed, task));
            let prober = prober.as_mut().map_err(|error| error.clone())?;
            let mut probe = |batch: crate::data::Batch| if batch.rows > 0 { prober.push(batch, emit) } else { Ok(()) };
            if self.left.count().is_none_or(|count| task < count) && worker.run(task, &mut probe)? {
                return Ok(true);
            }
            match probing {
                Some(probing) if probing.is_first_past_end() => self.table.finish(emit).map(|()| true),
                _ => Ok(false),
            }
        }))
    }
}

/// Both sides in the same buckets. A task joins some of them, one at a time.
struct ReduceSide<'a> {
    join: &'a JoinStage,
    left: Shuffled,
    right: Shuffled,
    reducers: usize,
    tasks: Vec<Range<usize>>,
    metrics: Arc<StageMetrics>,
}

impl ReduceSide<'_> {
    fn reduce(&self, bucket: usize, emit: &mut Emit) -> Result<()> {
        let Self { join, left, right, metrics, .. } = self;
        let (reducer, rows) =
            (bucket * self.reducers / left.bucket_count(), left.rows_of(bucket) + right.rows_of(bucket));
        if rows == 0 {
            return Ok(());
        }
        metrics.count_input(reducer, rows);
        let batch_bytes = metrics.context.budget.batch_bytes();
        let read = |side: &Shuffled, emit: &mut Emit| side.read(&side.span(bucket..bucket + 1, 0), batch_bytes, emit);
        join_bucket(
            &join.spec,
            &|emit| read(left, emit),
            &|emit| read(right, emit),
            &metrics.context,
            &mut |mut rows| {
                metrics.records.reduce_output_records.add(rows.rows);
                rows.columns
                    .extend(join.parts.map(|_| Arc::new(Int32Array::from_value(reducer as i32, rows.rows)) as _));
                emit(rows)
            },
        )
    }
}

impl Tasks for ReduceSide<'_> {
    fn count(&self) -> Option<usize> {
        Some(self.tasks.len())
    }

    fn worker(&self) -> Box<dyn Worker + '_> {
        Box::new(Runs(|task: usize, emit: &mut Emit| {
            let Some(buckets) = self.tasks.get(task) else { return Ok(false) };
            buckets.clone().try_for_each(|bucket| self.reduce(bucket, emit))?;
            self.metrics.end_reduce_task();
            Ok(true)
        }))
    }
}
