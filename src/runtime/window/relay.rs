//! Shares a window over one partition among workers, by ranges of its order.
//!
//! A task sorts its range and totals it. In its turn it takes a [`Carry`] from the task before, and hands one on:
//! the totals of all earlier rows, and the last few rows themselves. It then answers its rows alone. The rows
//! that look ahead into the next range are left for that range's task. A task holds its range, and rows keep their order.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::boundaries::Changes;
use super::{Outside, WindowReducer, aggregate, reads_peers};
use crate::aggregate::{Accumulator, FrameBound, FrameExclusion, FrameUnit, WindowCall, WindowFunction};
use crate::context::lock;
use crate::data::{Batch, Emit, Operator, Tasks, Value, Worker};
use crate::error::Result;
use crate::expr::{Expr, Program};
use crate::job::{Reduce, Windowing};
use crate::runtime::group::merge_in_order;
use crate::runtime::map::Mapped;
use crate::runtime::reduce::{emit_as, tasks_of};
use crate::runtime::steps::{evaluate, programs};
use crate::runtime::tasks::FnWorker;
use crate::runtime::turnstile::Turnstile;
use crate::shuffle::{Span, SpanReader};

pub struct Relay<'a> {
    mapped: Arc<Mapped<'a>>,
    windowing: &'a Windowing,
    reach: Reach,
    spans: Vec<Span>,
    tasks: Vec<Range<usize>>,
    turnstile: Turnstile,
    carry: Mutex<Carry>,
}

/// How many rows around its own a result may read, apart from running totals.
#[derive(Clone, Copy, Default)]
struct Reach {
    before: usize,
    after: usize,
}

/// What a task needs of the ranges before its own.
#[derive(Clone, Default)]
struct Carry {
    /// Their last rows, as many as the reach spans.
    overlap: Vec<Batch>,
    /// For each running total, its state over the rows before `overlap`. Empty for the first task.
    states: Vec<Batch>,
    /// Counted only for `dense_rank`.
    peer_groups: usize,
}

impl<'a> Relay<'a> {
    /// `None` unless the shuffle feeds a window that can be shared so.
    pub fn new(mapped: &Arc<Mapped<'a>>, task_bytes: usize) -> Result<Option<Self>> {
        let (exchange, budget) = (mapped.exchange, &mapped.metrics.context.budget);
        let Reduce::Window { windowing, .. } = &exchange.reduce else { return Ok(None) };
        let reach = Reach::of(windowing).filter(|reach| reach.rows() <= budget.batch_rows());
        let Some(reach) = reach.filter(|_| windowing.partition_by.is_empty()) else { return Ok(None) };
        // Peers share a range, unless no call tells them apart.
        let split_bytes =
            (!windowing.calls.iter().any(reads_peers)).then_some(task_bytes.min(budget.reader_bytes() / 4));
        let spans = mapped.shuffled.spans(split_bytes)?;
        let bytes = Vec::from_iter(spans.iter().map(|span| span.bytes));
        let tasks = tasks_of(&bytes, task_bytes, budget.workers);
        if tasks.len() < 2 || bytes.iter().any(|&bytes| bytes > budget.reader_bytes()) {
            return Ok(None);
        }
        let (turnstile, carry) = Default::default();
        Ok(Some(Self { mapped: mapped.clone(), windowing, reach, spans, tasks, turnstile, carry }))
    }

    fn run(&self, task: usize, reader: &mut SpanReader, emit: &mut Emit) -> Result<()> {
        let Mapped { shuffled, sort, metrics, .. } = &*self.mapped;
        let (turn, spans) = (self.turnstile.ticket(task), &self.spans[self.tasks[task].clone()]);
        let mut own = Vec::new();
        for span in spans {
            metrics.count_input(0, span.rows);
            reader.read_sorted(span, sort, &mut |rows| {
                own.push(rows);
                Ok(())
            })?;
        }
        let (start, count, reach) = (spans[0].rank, row_count(&own), self.reach);
        let mut totals = self.windowing.calls.iter().filter_map(Total::new).collect::<Result<Vec<_>>>()?;
        let (head, tail) = split_at(&own, count.saturating_sub(reach.rows()));
        let states = totals.iter_mut().map(|total| total.of(&head)).collect::<Result<Vec<_>>>()?;
        let peer_groups = self.peer_groups(&own);

        turn.wait();
        let earlier = std::mem::take(&mut *lock(&self.carry));
        let overlap_rows = row_count(&earlier.overlap);
        let (passed, kept) = split_at(&earlier.overlap, (overlap_rows + count).saturating_sub(reach.rows()));
        let merged = totals.iter_mut().zip(states).enumerate().map(|(at, (total, own))| {
            let passed = total.of(&passed)?;
            merge_in_order(&mut total.accumulator, earlier.states.get(at).into_iter().chain([&passed, &own]))
        });
        let states = merged.collect::<Result<_>>()?;
        let overlap = kept.iter().chain(&tail).map(Batch::compact).collect::<Result<_>>()?;
        *lock(&self.carry) = Carry { overlap, states, peer_groups: earlier.peer_groups + peer_groups };
        drop((turn, head, tail));

        let (first, end, all) = (start - overlap_rows, start + count, shuffled.rows());
        let peer_groups = earlier.peer_groups.saturating_sub(self.peer_groups(&earlier.overlap));
        let outside = Outside { rows_before: first, rows_after: all - end, peer_groups_before: peer_groups };
        let mut reducer = WindowReducer::new(self.windowing, &metrics.context)?;
        let running = self.windowing.calls.iter().enumerate().filter(|(_, call)| is_running(call));
        reducer.resume(outside, running.map(|(at, _)| at).zip(earlier.states));
        let answered =
            start.saturating_sub(reach.after)..if end == all { end } else { end.saturating_sub(reach.after) };
        let mut position = first;
        let mut emit = |rows: Batch| {
            let [from, to] = [answered.start, answered.end].map(|at| at.saturating_sub(position).min(rows.rows));
            position += rows.rows;
            emit_as(&self.mapped, 0, rows.slice(from, to - from), emit)
        };
        earlier.overlap.into_iter().chain(own).try_for_each(|rows| reducer.push(rows, &mut emit))?;
        reducer.flush(&mut emit)?;
        metrics.end_reduce_task();
        Ok(())
    }

    fn peer_groups(&self, rows: &[Batch]) -> usize {
        if !self.windowing.calls.iter().any(|call| call.function == WindowFunction::DenseRank) {
            return 0;
        }
        let mut changes = Changes::new(self.windowing.order_by.iter().map(|key| key.0).collect());
        rows.iter().map(|rows| changes.starts(rows).count_set_bits()).sum()
    }
}

impl Tasks for Relay<'_> {
    fn count(&self) -> Option<usize> {
        Some(self.tasks.len())
    }

    fn worker(&self) -> Box<dyn Worker + '_> {
        let mut reader = SpanReader::new(&self.mapped.shuffled);
        Box::new(FnWorker(move |task: usize, emit: &mut Emit| {
            if task < self.tasks.len() { self.run(task, &mut reader, emit).map(|()| true) } else { Ok(false) }
        }))
    }
}

impl Reach {
    /// `None` if a call may read rows at any distance.
    fn of(windowing: &Windowing) -> Option<Self> {
        let mut reach = Self::default();
        for call in &windowing.calls {
            // The rows of an overlap are evaluated twice.
            if call.exprs().into_iter().any(Expr::is_volatile) {
                return None;
            }
            for offset in offsets(call)? {
                let side = if offset < 0 { &mut reach.before } else { &mut reach.after };
                *side = usize::try_from(offset.unsigned_abs()).ok()?.max(*side);
            }
        }
        // A row that is left for the next task would be parted from its peers.
        (reach.after == 0 || !windowing.calls.iter().any(reads_peers)).then_some(reach)
    }

    fn rows(self) -> usize {
        self.before.saturating_add(self.after)
    }
}

/// Where the furthest rows that a call reads are, from the current one.
fn offsets(call: &WindowCall) -> Option<Vec<i128>> {
    let frame = &call.frame;
    let bound = |bound: &FrameBound| match bound {
        FrameBound::Offset(rows) if frame.unit == FrameUnit::Rows => Some(i128::from(*rows)),
        FrameBound::CurrentRow => Some(0),
        _ => None,
    };
    match &call.function {
        WindowFunction::Shift { offset: Expr::Literal(offset), default, backward, ignore_nulls: false, .. } => {
            // At a range's edge the default is evaluated for rows that have no use for it.
            let (Value::Integer(rows), false) = (&offset.value, default.can_fail()) else { return None };
            Some(vec![if *backward { -rows } else { *rows }])
        }
        WindowFunction::Shift { .. } => None,
        _ if is_running(call) => Some(vec![bound(&frame.end)?]),
        WindowFunction::Nth { .. } | WindowFunction::Aggregate(_) => {
            Some(vec![bound(&frame.start)?, bound(&frame.end)?])
        }
        _ => Some(Vec::new()),
    }
}

/// Whether the call merges states over all rows from the partition's start.
fn is_running(call: &WindowCall) -> bool {
    let WindowFunction::Aggregate(aggregate) = &call.function else { return false };
    let only_grows = call.frame.start == FrameBound::Unbounded && call.frame.exclusion == FrameExclusion::NoOthers;
    only_grows && !aggregate.distinct && aggregate::merges(aggregate)
}

/// Folds rows into the one state of a running total.
struct Total {
    accumulator: Accumulator,
    inputs: Vec<Program>,
}

impl Total {
    fn new(call: &WindowCall) -> Option<Result<Self>> {
        let (WindowFunction::Aggregate(aggregate), true) = (&call.function, is_running(call)) else { return None };
        let accumulator = Accumulator::new(std::slice::from_ref(aggregate));
        Some(accumulator.and_then(|accumulator| Ok(Self { inputs: programs(accumulator.inputs())?, accumulator })))
    }

    fn of(&mut self, rows: &[Batch]) -> Result<Batch> {
        self.accumulator.grow(1);
        for rows in rows {
            self.accumulator.update(&Batch::new(evaluate(&self.inputs, rows)?, rows.rows), &vec![0; rows.rows], 1)?;
        }
        self.accumulator.take_states()
    }
}

fn row_count(batches: &[Batch]) -> usize {
    batches.iter().map(|batch| batch.rows).sum()
}

/// The first `count` rows, and the rest. Neither has an empty batch.
fn split_at(batches: &[Batch], mut count: usize) -> (Vec<Batch>, Vec<Batch>) {
    let (mut head, mut tail) = (Vec::new(), Vec::new());
    for batch in batches {
        let taken = count.min(batch.rows);
        head.extend((taken > 0).then(|| batch.slice(0, taken)));
        tail.extend((taken < batch.rows).then(|| batch.slice(taken, batch.rows - taken)));
        count -= taken;
    }
    (head, tail)
}
