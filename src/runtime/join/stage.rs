//! Runs a join's stage: reads the right side, and then chooses a map-side or a reduce-side join.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use arrow::array::Int32Array;

use super::piece::join_piece;
use super::table::JoinTable;
use crate::context::lock;
use crate::data::{Emit, Tasks, Worker};
use crate::error::Result;
use crate::expr::Expr;
use crate::job::{JoinSide, JoinStage};
use crate::memory::Lease;
use crate::runtime::collect::Kept;
use crate::runtime::flow::{Chain, Opened, Reading, Runs, Runtime};
use crate::runtime::meter::Meter;
use crate::runtime::reduce::tasks_of;
use crate::runtime::scheduler;
use crate::shuffle::sizing::{self, Volume};
use crate::shuffle::{Division, Shuffle, Shuffled};

/// One thread builds a broadcast table, and probes of a large one miss the cache. Past this many
/// rows, that pays only if it saves shuffling a far larger side.
const MOST_BROADCAST_ROWS: usize = 1 << 21;
const FAR_LARGER: usize = 4;

impl<'a> Runtime<'a> {
    pub(in crate::runtime) fn join(
        &self,
        join: &'a JoinStage,
        meter: &Arc<Meter>,
        reading: &Reading,
    ) -> Result<Opened<'a>> {
        let right = self.open(&join.right, &self.reading(meter))?;
        let kept = self.mapping(meter, || self.keep(&*right, meter))?;
        drop(right);
        let right = Volume { rows: kept.spool.rows(), bytes: kept.spool.bytes() };
        let pays = right.rows <= MOST_BROADCAST_ROWS.max(join.expected_left.rows / FAR_LARGER)
            || join.spec.left.keys.is_empty();
        let needed = JoinTable::bytes_for(right.rows, right.bytes).saturating_sub(kept.spool.held_bytes());
        // Later stages need some of the pool too.
        let spare_bytes = self.pool.free_bytes() / 4;
        if let Some(lease) = self.pool.lease(needed, spare_bytes).filter(|_| pays && join.parts.is_none()) {
            meter.records.map_output_records.add(right.rows);
            return self.map_side(join, kept, lease, meter, reading);
        }
        Ok(reading.counted(self.reduce_side(join, kept, meter, reading)?))
    }

    fn map_side(
        &self,
        join: &'a JoinStage,
        right: Arc<Kept>,
        lease: Lease,
        meter: &Meter,
        reading: &Reading,
    ) -> Result<Opened<'a>> {
        let batches = (0..right.spool.len()).map(|at| right.spool.get(at)).collect::<Result<_>>()?;
        let leases = [Some(lease), Arc::into_inner(right).and_then(|kept| kept.lease)];
        let table = meter.mapping(|| JoinTable::build(&join.spec, batches, &meter.context))?;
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
        right: Arc<Kept>,
        meter: &Arc<Meter>,
        reading: &Reading,
    ) -> Result<Opened<'a>> {
        let (budget, spec) = (&self.context.budget, &join.spec);
        let volume = Volume { rows: right.spool.rows(), bytes: JoinTable::bytes_for(0, right.spool.bytes()) };
        let reducers = join.parts.unwrap_or_else(|| sizing::reducers(volume).min(sizing::MOST_HASH_REDUCERS));
        let (reducers, pieces) = match spec.left.keys.is_empty() {
            true => (1, 1),
            false => (reducers, sizing::hash_pieces(volume, reducers, budget)),
        };
        let partition = |input: Opened, side: &JoinSide| {
            let division = Division::Hash { keys: side.keys.clone(), pieces };
            let shuffle = Shuffle::new(side.types.clone(), division, &meter.context, &self.pool);
            self.scheduler.run(scheduler::all(&*input), &|turns| {
                let (mut worker, mut writer) = (input.worker(), shuffle.writer());
                while let Some(task) = turns.next() {
                    turns.run(&mut *worker, task, &mut |batch| {
                        meter.records.map_output_records.add(batch.rows);
                        writer.push(task, &batch)
                    })?;
                }
                writer.end_buffer()
            })?;
            drop(input);
            let shuffled = shuffle.finish()?;
            meter.records.shuffle_bytes.add(shuffled.bytes());
            self.tidy(shuffled, false)
        };
        let right = self.mapping(meter, || partition(right.tasks(&self.reading(meter)), &spec.right))?;
        let left = self.open(&join.left, &Reading { hints: reading.hints.clone(), ..self.reading(meter) })?;
        let left = self.mapping(meter, || partition(left, &spec.left))?;

        meter.set_reducers(reducers);
        let bytes = |piece| left.span(piece..piece + 1, 0).bytes + right.span(piece..piece + 1, 0).bytes;
        let tasks = tasks_of(&(0..pieces).map(bytes).collect::<Vec<_>>(), reading.task_bytes, budget.workers);
        Ok(Box::new(ReduceSide { join, left, right, reducers, tasks, meter: meter.clone() }))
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

/// Both sides in the same pieces. A task joins some of them, one at a time.
struct ReduceSide<'a> {
    join: &'a JoinStage,
    left: Shuffled,
    right: Shuffled,
    reducers: usize,
    tasks: Vec<Range<usize>>,
    meter: Arc<Meter>,
}

impl ReduceSide<'_> {
    fn reduce(&self, piece: usize, emit: &mut Emit) -> Result<()> {
        let Self { join, left, right, meter, .. } = self;
        let (reducer, rows) = (piece * self.reducers / left.piece_count(), left.rows_of(piece) + right.rows_of(piece));
        if rows == 0 {
            return Ok(());
        }
        meter.count_input(reducer, rows);
        let batch_bytes = meter.context.budget.batch_bytes();
        let read = |side: &Shuffled, emit: &mut Emit| side.read(&side.span(piece..piece + 1, 0), batch_bytes, emit);
        join_piece(&join.spec, &|emit| read(left, emit), &|emit| read(right, emit), &meter.context, &mut |mut rows| {
            meter.records.reduce_output_records.add(rows.rows);
            rows.columns.extend(join.parts.map(|_| Arc::new(Int32Array::from_value(reducer as i32, rows.rows)) as _));
            emit(rows)
        })
    }
}

impl Tasks for ReduceSide<'_> {
    fn count(&self) -> Option<usize> {
        Some(self.tasks.len())
    }

    fn worker(&self) -> Box<dyn Worker + '_> {
        Box::new(Runs(|task: usize, emit: &mut Emit| {
            let Some(pieces) = self.tasks.get(task) else { return Ok(false) };
            pieces.clone().try_for_each(|piece| self.reduce(piece, emit))?;
            self.meter.end_reduce_task();
            Ok(true)
        }))
    }
}
