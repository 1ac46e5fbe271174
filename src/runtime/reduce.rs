//! The reduce phase of a shuffle, as tasks.
//!
//! A task is some neighbouring spans, whichever reducers they belong to, so threads share a
//! reducer's work. Task after task, the rows are in reducer order, and sorted if the stage sorts.
//! A worker holds one span and one operator.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::Int32Array;

use super::cuts::Cuts;
use super::group::{HashReducer, QuantileReducer, SortedReducer, empty_result};
use super::map::Mapped;
use super::tasks::Opened;
use super::window::{Relay, WindowReducer};
use crate::data::{Batch, Emit, Operator, Order, Scalar, Tasks, Value, Worker};
use crate::error::Result;
use crate::expr::format;
use crate::job::{Exchange, Partition, Reduce, Rule};
use crate::memory::MIB;
use crate::shuffle::{Span, SpanReader};

/// Each worker gets about this many tasks, if they are not too small, so that none ends long after the others.
const TASKS_PER_WORKER: usize = 8;
const LEAST_TASK_BYTES: usize = 2 * MIB;
const MOST_WIDENING: usize = 3;

struct Reducers<'a> {
    mapped: Arc<Mapped<'a>>,
    /// `None` for a hash, whose buckets each belong to one reducer.
    cuts: Option<Cuts>,
    spans: Vec<Span>,
    /// Each task's spans.
    tasks: Vec<Range<usize>>,
}

/// Gathers neighbours of these sizes into tasks.
pub fn tasks_of(bytes: &[usize], task_bytes: usize, workers: usize) -> Vec<Range<usize>> {
    let mut left: usize = bytes.iter().sum();
    let most_bytes = (left / (TASKS_PER_WORKER * workers)).max(LEAST_TASK_BYTES).min(task_bytes);
    let (mut tasks, mut room) = (Vec::<Range<usize>>::new(), 0);
    for (at, &size) in bytes.iter().enumerate() {
        match tasks.last_mut() {
            Some(task) if size <= room => task.end += 1,
            _ => {
                // The last tasks shrink, so that the workers end together.
                room = most_bytes.min((left / workers).max(most_bytes / 4).max(LEAST_TASK_BYTES));
                tasks.push(at..at + 1);
            }
        }
        (room, left) = (room.saturating_sub(size), left - size);
    }
    tasks
}

/// The reduce tasks of a shuffle, of at most about `task_bytes` each unless each is to be one reducer.
pub fn open(mapped: Arc<Mapped<'_>>, task_bytes: usize) -> Result<Opened<'_>> {
    mapped.metrics.set_reducers(mapped.exchange.reducers);
    if !mapped.exchange.has_whole_reducers {
        if let Some(relay) = Relay::new(&mapped, task_bytes)? {
            return Ok(Box::new(relay));
        }
        if let Some(quantiles) = QuantileReducer::new(&mapped, task_bytes)? {
            return Ok(Box::new(quantiles));
        }
    }
    Ok(Box::new(Reducers::new(mapped, task_bytes)?))
}

impl<'a> Reducers<'a> {
    fn new(mapped: Arc<Mapped<'a>>, task_bytes: usize) -> Result<Self> {
        let Mapped { exchange, shuffled, reducer_rows, metrics, .. } = &*mapped;
        let is_identity = matches!(exchange.reduce, Reduce::Identity);
        let cuts = match exchange.partition {
            Partition::Hash(_) => None,
            Partition::Numbered { .. } => Some(Cuts::counted(reducer_rows)),
            Partition::Range { split_ties } => {
                let ties = if split_ties && is_identity { 0 } else { exchange.range_keys };
                let ties = exchange.sort[..ties].to_vec();
                Some(match &exchange.share {
                    Some(share) => Cuts::around(share, exchange.reducers, ties),
                    None => Cuts::even(shuffled.rows(), exchange.reducers, ties),
                })
            }
        };
        let spans = shuffled.spans(is_identity.then_some(task_bytes))?;
        let is_one_group = match &exchange.reduce {
            Reduce::Identity | Reduce::WholeGroups => false,
            Reduce::Group(grouping) => grouping.key_types.is_empty(),
            Reduce::Window { windowing, .. } => windowing.partition_by.is_empty(),
        };
        let tasks = if exchange.has_whole_reducers && exchange.share.is_none() {
            let by_hash = |span: &Span| shuffled.reducer_of(span.buckets.start);
            let first = |span: &Span| cuts.as_ref().map_or_else(|| by_hash(span), |cuts| cuts.first_reducer(span));
            let last = |span: &Span| cuts.as_ref().map_or_else(|| by_hash(span), |cuts| cuts.last_reducer(span));
            let own = |at| spans.partition_point(|span| last(span) < at)..spans.partition_point(|it| first(it) <= at);
            (0..exchange.reducers).map(own).collect()
        } else if is_one_group || exchange.has_whole_reducers {
            Vec::from_iter(std::iter::once(0..spans.len()))
        } else {
            tasks_of(&Vec::from_iter(spans.iter().map(|span| span.bytes)), task_bytes, metrics.context.budget.workers)
        };
        Ok(Self { mapped, cuts, spans, tasks })
    }
}

impl Tasks for Reducers<'_> {
    fn count(&self) -> Option<usize> {
        Some(self.tasks.len())
    }

    fn worker(&self) -> Box<dyn Worker + '_> {
        let output = Output { mapped: &self.mapped, operator: None, reducer: 0 };
        Box::new(Reducer { all: self, reader: SpanReader::new(&self.mapped.shuffled), hashing: None, output })
    }
}

/// The range keys of a batch's first row.
fn key_text(exchange: &Exchange, batch: &Batch) -> String {
    let formatted = |&(at, _): &(usize, Order)| {
        let value = Scalar::new(Value::at(batch.columns.get(at)?, 0), exchange.types[at].clone());
        Some(format::scalar(&value).chars().take(40).collect())
    };
    exchange.sort[..exchange.range_keys].iter().filter_map(formatted).collect::<Vec<String>>().join(", ")
}

struct Reducer<'a> {
    all: &'a Reducers<'a>,
    reader: SpanReader<'a>,
    hashing: Option<HashReducer>,
    output: Output<'a>,
}

/// Takes sorted rows through the reducer's operator.
struct Output<'a> {
    mapped: &'a Mapped<'a>,
    operator: Option<Box<dyn Operator>>,
    /// Whose rows the operator holds.
    reducer: usize,
}

impl Worker for Reducer<'_> {
    fn run(&mut self, task: usize, emit: &mut Emit) -> Result<bool> {
        let Reducers { mapped, cuts, spans, tasks } = self.all;
        let Some(own) = tasks.get(task) else { return Ok(false) };
        // A span that a cut falls in is read by the tasks on both sides.
        let only = match &mapped.exchange.share {
            Some(share)
                if mapped.exchange.has_whole_reducers
                    || matches!(mapped.exchange.partition, Partition::Range { .. }) =>
            {
                Some(share.reducer)
            }
            _ => mapped.exchange.has_whole_reducers.then_some(task),
        };
        for span in &spans[own.clone()] {
            match cuts {
                Some(cuts) => self.reduce_range(span, cuts, only, emit)?,
                None => self.reduce_hashes(span, emit)?,
            }
        }
        self.output.flush(emit)?;
        if let (Reduce::Group(grouping), true) = (&mapped.exchange.reduce, own.is_empty())
            && grouping.key_types.is_empty()
        {
            emit_as(mapped, 0, empty_result(grouping)?, emit)?;
        }
        mapped.metrics.end_reduce_task();
        Ok(true)
    }
}

impl Reducer<'_> {
    fn reduce_range(&mut self, span: &Span, cuts: &Cuts, only: Option<usize>, emit: &mut Emit) -> Result<()> {
        let Mapped { exchange, sort, metrics, .. } = &*self.all.mapped;
        let has_boundaries = matches!(
            exchange.partition,
            Partition::Range { .. } | Partition::Numbered { rule: Rule::Splits { .. }, .. }
        );
        let (mut cutter, mut noted) = (cuts.cutter(span), None);
        self.reader.read_sorted(span, sort, &mut |mut batch| {
            batch.columns.truncate(exchange.width());
            cutter.push(batch, &mut |reducer, rank, rows| {
                if only.is_some_and(|only| only != reducer) {
                    return Ok(());
                }
                metrics.count_input(reducer, rows.rows);
                if has_boundaries && noted.replace(reducer) != Some(reducer) {
                    metrics.note_key(reducer, rank, || key_text(exchange, &rows));
                }
                self.output.push(reducer, rows, emit)
            })
        })
    }

    fn reduce_hashes(&mut self, span: &Span, emit: &mut Emit) -> Result<()> {
        let Self { all: Reducers { mapped, .. }, reader, hashing, output } = self;
        let Mapped { exchange, shuffled, sort, metrics, .. } = &**mapped;
        metrics.count_input(shuffled.reducer_of(span.buckets.start), span.rows);
        let Reduce::Group(grouping) = &exchange.reduce else {
            return reader.read_sorted(span, sort, &mut |rows| output.push(0, rows, emit));
        };
        // Narrow rows may become wide groups, which a hash table would hold all at once.
        let fits =
            span.rows * grouping.group_bytes <= metrics.context.budget.operator_bytes().max(MOST_WIDENING * span.bytes);
        if fits && let Some(_room) = reader.room_for(span) {
            let reducer = match hashing {
                Some(reducer) => reducer,
                None => hashing.insert(HashReducer::new(grouping, &metrics.context)?),
            };
            let budget = &metrics.context.budget;
            let mut emit = |groups: Batch| {
                groups
                    .chunks((4 * budget.batch_rows()).min(grouping.step_rows(budget)))
                    .try_for_each(|rows| emit_as(mapped, 0, rows, emit))
            };
            reader.read(span, usize::MAX, &mut |bucket| reducer.reduce(bucket, &mut emit))?;
            // Its buffers must not outlast a lease.
            hashing.take_if(|_| span.bytes > budget.reader_bytes());
            return Ok(());
        }
        let keys: Vec<_> = (0..grouping.key_types.len()).map(|key| (key, Order::default())).collect();
        reader.read_sorted(span, &keys, &mut |rows| output.push(0, rows, emit))?;
        output.flush(emit)
    }
}

impl Output<'_> {
    fn push(&mut self, reducer: usize, rows: Batch, emit: &mut Emit) -> Result<()> {
        if reducer != self.reducer {
            self.flush(emit)?;
            self.reducer = reducer;
        }
        let (mapped, context) = (self.mapped, &self.mapped.metrics.context);
        let operator = match (&mut self.operator, &mapped.exchange.reduce) {
            (_, Reduce::Identity | Reduce::WholeGroups) => return emit_as(mapped, reducer, rows, emit),
            (Some(operator), _) => operator,
            (none, Reduce::Group(grouping)) => none.insert(Box::new(SortedReducer::new(grouping, context)?)),
            (none, Reduce::Window { windowing, .. }) => none.insert(Box::new(WindowReducer::new(windowing, context)?)),
        };
        operator.push(rows, &mut |rows| emit_as(mapped, reducer, rows, emit))
    }

    fn flush(&mut self, emit: &mut Emit) -> Result<()> {
        let Self { mapped, operator, reducer } = self;
        operator.iter_mut().try_for_each(|operator| operator.flush(&mut |rows| emit_as(mapped, *reducer, rows, emit)))
    }
}

/// Counts a reducer's rows, and passes them on.
pub fn emit_as(mapped: &Mapped, reducer: usize, mut rows: Batch, emit: &mut Emit) -> Result<()> {
    mapped.metrics.records.reduce_output_records.add(rows.rows);
    if mapped.exchange.emits_part {
        rows.columns.push(Arc::new(Int32Array::from_value(reducer as i32, rows.rows)));
    }
    if rows.rows > 0 { emit(rows) } else { Ok(()) }
}
