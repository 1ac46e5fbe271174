//! Runs a join's two stages. The first reads the right side, whose size then chooses between a broadcast
//! join in the left side's map tasks and a shuffle of both.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow::array::Int32Array;

use super::bucket::join_bucket;
use super::table::JoinTable;
use crate::data::{Batch, Emit, Tasks, Worker};
use crate::error::Result;
use crate::job::{JoinBuild, JoinSide};
use crate::memory::Lease;
use crate::runtime::filters::ScanFilters;
use crate::runtime::map;
use crate::runtime::materialize::{self, materialize};
use crate::runtime::metrics::StageMetrics;
use crate::runtime::reduce::tasks_of;
use crate::runtime::scheduler::{self, Scheduler};
use crate::runtime::tasks::{FnWorker, Opened, Reading};
use crate::runtime::turnstile::Turnstile;
use crate::shuffle::sizing::{self, Volume};
use crate::shuffle::{Bucketing, Shuffle, Shuffled, SpanReader};

/// Probes of a large table miss the cache. Past this many rows, that pays only if it saves shuffling a far
/// larger side.
const MOST_BROADCAST_ROWS: usize = 1 << 21;
const FAR_LARGER: usize = 4;

/// A join's right side.
#[derive(Clone)]
pub enum Built<'a> {
    Broadcast(Arc<Broadcast>),
    Shuffled(&'a JoinBuild, Bucketing, Arc<Shuffled>),
}

/// A join whose output can be read.
#[derive(Clone)]
pub enum Joined<'a> {
    Empty,
    /// The left side has yet to be read.
    Broadcast(Arc<Broadcast>),
    Shuffled(Arc<ShuffledSides<'a>>),
}

pub struct Broadcast {
    table: JoinTable,
    emits_right_last: bool,
    _lease: Lease,
}

impl<'a> Built<'a> {
    pub fn new(
        build: &'a JoinBuild,
        input: Opened,
        filters: &ScanFilters,
        scheduler: &Scheduler,
        metrics: &Arc<StageMetrics>,
    ) -> Result<Self> {
        let (context, spec) = (&metrics.context, &build.spec);
        metrics.mapping(|| {
            let rows = materialize(&*input, scheduler, context)?;
            drop(input);
            let pays = rows.rows() <= MOST_BROADCAST_ROWS.max(build.expected_left.rows / FAR_LARGER)
                || spec.left.keys.is_empty();
            let bytes = JoinTable::bytes_for(rows.rows(), rows.bytes());
            // Later stages need some of the pool too.
            let free_bytes = context.pool.free_bytes() + rows.leased_bytes();
            if pays && build.parts.is_none() && bytes <= free_bytes / 4 * 3 {
                metrics.records.map_output_records.add(rows.rows());
                let batches = (0..rows.len()).map(|at| rows.get(at)).collect::<Result<_>>()?;
                drop(rows);
                let lease = context.pool.overdraw(bytes);
                let table = JoinTable::build(spec, batches, context, scheduler.workers())?;
                for (key, predicate) in table.hints() {
                    filters.add_all(&build.filters[key]).set(&predicate);
                }
                table.key_sets().zip(&build.filters).for_each(|(set, targets)| filters.add_set(&set, targets));
                let emits_right_last = spec.emits_right_last();
                return Ok(Self::Broadcast(Arc::new(Broadcast { table, emits_right_last, _lease: lease })));
            }
            let volume = Volume { rows: rows.rows(), bytes: JoinTable::bytes_for(0, rows.bytes()) };
            let reducers = if spec.left.keys.is_empty() { 1 } else { build.parts.unwrap_or(sizing::reducers(volume)) };
            let bucketing = Bucketing::hash(spec.right.keys.clone(), reducers, volume, &context.budget);
            let input = materialize::tasks(&rows, spec.right.types.len(), &Reading::for_map(metrics));
            drop(rows);
            let right = shuffle(input, &spec.right, &bucketing, scheduler, metrics)?;
            Ok(Self::Shuffled(build, bucketing, Arc::new(right)))
        })
    }

    /// Whether the join emits nothing, whatever its left side has.
    pub fn is_barren(&self) -> bool {
        matches!(self, Self::Broadcast(broadcast) if broadcast.table.is_barren())
    }

    /// Shuffles the left side too, if the right one was.
    pub fn join<'b>(
        self,
        open_left: impl FnOnce() -> Result<Opened<'b>>,
        scheduler: &Scheduler,
        metrics: &Arc<StageMetrics>,
    ) -> Result<Joined<'a>> {
        Ok(match self {
            _ if self.is_barren() => Joined::Empty,
            Self::Broadcast(broadcast) => Joined::Broadcast(broadcast),
            Self::Shuffled(build, bucketing, right) => {
                let left =
                    metrics.mapping(|| shuffle(open_left()?, &build.spec.left, &bucketing, scheduler, metrics))?;
                metrics.set_reducers(bucketing.reducers());
                Joined::Shuffled(Arc::new(ShuffledSides { build, left, right, metrics: metrics.clone() }))
            }
        })
    }
}

/// Puts one side in as many buckets as `like` has.
fn shuffle(
    input: Opened,
    side: &JoinSide,
    like: &Bucketing,
    scheduler: &Scheduler,
    metrics: &StageMetrics,
) -> Result<Shuffled> {
    let bucketing = Bucketing::Hash { keys: side.keys.clone(), reducers: like.reducers(), buckets: like.count() };
    let shuffle = Shuffle::new(side.types.clone(), bucketing, false, &metrics.context);
    scheduler.run(scheduler::all(&*input), &|cursor| {
        let (mut worker, mut writer) = (input.worker(), shuffle.writer());
        while let Some(task) = cursor.next() {
            cursor.run(&mut *worker, task, &mut |batch| {
                metrics.records.map_output_records.add(batch.rows);
                writer.push(task, &batch)
            })?;
        }
        writer.finish()
    })?;
    drop(input);
    map::finish(shuffle, false, scheduler, metrics)
}

impl Broadcast {
    pub fn probed_by<'a>(self: Arc<Self>, left: Opened<'a>) -> Opened<'a> {
        let probed = self.emits_right_last.then(Default::default);
        Box::new(MapSide { left, right: self, probed })
    }
}

/// The left side's tasks, each joined to the table. If right rows must wait for all of them, they are one more task.
struct MapSide<'a> {
    left: Opened<'a>,
    right: Arc<Broadcast>,
    /// Which tasks have ended, and whether one has taken the right rows.
    probed: Option<(Turnstile, AtomicBool)>,
}

impl Tasks for MapSide<'_> {
    fn count(&self) -> Option<usize> {
        Some(self.left.count()? + usize::from(self.probed.is_some()))
    }

    fn worker(&self) -> Box<dyn Worker + '_> {
        let (mut worker, mut prober) = (self.left.worker(), self.right.table.prober());
        Box::new(FnWorker(move |task: usize, emit: &mut Emit| {
            let ticket = self.probed.as_ref().map(|(ended, is_taken)| (ended.ticket(task), is_taken));
            let prober = prober.as_mut().map_err(|error| error.clone())?;
            let mut probe = |batch: Batch| if batch.rows > 0 { prober.push(batch, emit) } else { Ok(()) };
            if self.left.count().is_none_or(|count| task < count) && worker.run(task, &mut probe)? {
                return Ok(true);
            }
            let Some((ticket, is_taken)) = ticket else { return Ok(false) };
            ticket.wait();
            if is_taken.swap(true, Relaxed) { Ok(false) } else { self.right.table.finish(emit).map(|()| true) }
        }))
    }
}

/// Both sides in the same buckets.
pub struct ShuffledSides<'a> {
    build: &'a JoinBuild,
    left: Shuffled,
    right: Arc<Shuffled>,
    metrics: Arc<StageMetrics>,
}

/// A task joins some buckets, one at a time.
struct ReduceSide<'a> {
    sides: Arc<ShuffledSides<'a>>,
    tasks: Vec<Range<usize>>,
}

impl<'a> ShuffledSides<'a> {
    pub fn reducers(self: Arc<Self>, task_bytes: usize) -> Opened<'a> {
        let bytes = (0..self.left.bucket_count()).map(|at| self.left.span(at).bytes + self.right.span(at).bytes);
        let tasks = tasks_of(&Vec::from_iter(bytes), task_bytes, self.metrics.context.budget.workers);
        Box::new(ReduceSide { sides: self, tasks })
    }

    fn reduce(&self, bucket: usize, readers: &[RefCell<SpanReader>; 2], emit: &mut Emit) -> Result<()> {
        let Self { build, left, right, metrics } = self;
        let (reducer, spans) = (left.reducer_of(bucket), [left.span(bucket), right.span(bucket)]);
        if spans[0].rows + spans[1].rows == 0 {
            return Ok(());
        }
        metrics.count_input(reducer, spans[0].rows + spans[1].rows);
        let batch_bytes = metrics.context.budget.batch_bytes();
        let read = |side: usize, emit: &mut Emit| readers[side].borrow_mut().read(&spans[side], batch_bytes, emit);
        join_bucket(&build.spec, &|emit| read(0, emit), &|emit| read(1, emit), &metrics.context, &mut |mut rows| {
            metrics.records.reduce_output_records.add(rows.rows);
            rows.columns.extend(build.parts.map(|_| Arc::new(Int32Array::from_value(reducer as i32, rows.rows)) as _));
            emit(rows)
        })
    }
}

impl Tasks for ReduceSide<'_> {
    fn count(&self) -> Option<usize> {
        Some(self.tasks.len())
    }

    fn worker(&self) -> Box<dyn Worker + '_> {
        let readers = [&self.sides.left, &*self.sides.right].map(|side| RefCell::new(SpanReader::new(side)));
        Box::new(FnWorker(move |task: usize, emit: &mut Emit| {
            let Some(buckets) = self.tasks.get(task) else { return Ok(false) };
            buckets.clone().try_for_each(|bucket| self.sides.reduce(bucket, &readers, emit))?;
            self.sides.metrics.end_reduce_task();
            Ok(true)
        }))
    }
}
