//! The reduce phase of a shuffle, as tasks.
//!
//! A task is some neighbouring spans, whichever reducers they belong to, so threads share a
//! reducer's work. Task after task, the rows are in reducer order, and sorted if the stage sorts.
//! A worker holds one span and one operator.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::Int32Array;

use super::cuts::Cuts;
use super::group::{HashReducer, SortedReducer, empty_result};
use super::metrics::StageMetrics;
use super::window::WindowReducer;
use crate::data::{Batch, Emit, Operator, Order, Scalar, Tasks, Value, Worker};
use crate::error::Result;
use crate::expr::format;
use crate::job::{Exchange, Partition, Reduce, Rule};
use crate::memory::MIB;
use crate::shuffle::{RowSorter, Shuffled, Span};

/// Each worker gets about this many tasks, if they are not too small, so that none ends long after the others.
const TASKS_PER_WORKER: usize = 8;
const LEAST_TASK_BYTES: usize = 2 * MIB;

pub struct Reducers<'a> {
    exchange: &'a Exchange,
    shuffled: Shuffled,
    metrics: Arc<StageMetrics>,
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

impl<'a> Reducers<'a> {
    /// `numbered` has each reducer's rows, if the map numbered them. With no `task_bytes`, a task is a reducer.
    pub fn new(
        exchange: &'a Exchange,
        shuffled: Shuffled,
        numbered: &[usize],
        metrics: Arc<StageMetrics>,
        task_bytes: Option<usize>,
    ) -> Result<Self> {
        metrics.set_reducers(exchange.reducers);
        let is_identity = matches!(exchange.reduce, Reduce::Identity);
        let cuts = match exchange.partition {
            Partition::Hash(_) => None,
            Partition::Numbered { .. } => Some(Cuts::counted(numbered)),
            Partition::Range { split_ties } => {
                let ties = if split_ties && is_identity { 0 } else { exchange.range_keys };
                let ties = exchange.sort[..ties].to_vec();
                Some(match &exchange.share {
                    Some(share) => Cuts::around(share, exchange.reducers, ties),
                    None => Cuts::even(shuffled.rows(), exchange.reducers, ties),
                })
            }
        };
        let spans = shuffled.spans(task_bytes.filter(|_| is_identity))?;
        let is_one_group = match &exchange.reduce {
            Reduce::Identity => false,
            Reduce::Group(grouping) => grouping.key_types.is_empty(),
            Reduce::Window { windowing, .. } => windowing.partition_by.is_empty(),
        };
        let tasks = match (task_bytes, &cuts) {
            (Some(task_bytes), _) if !is_one_group => {
                let bytes: Vec<_> = spans.iter().map(|span| span.bytes).collect();
                tasks_of(&bytes, task_bytes, metrics.context.budget.workers)
            }
            (None, Some(cuts)) if !is_one_group => {
                let reducers = spans.chunk_by(|one, next| cuts.first_reducer(one) == cuts.first_reducer(next));
                let tasks = reducers.scan(0, |end, spans| Some(std::mem::replace(end, *end + spans.len())..*end));
                tasks.collect()
            }
            _ => Vec::from_iter(std::iter::once(0..spans.len())),
        };
        Ok(Self { exchange, shuffled, metrics, cuts, spans, tasks })
    }

    fn key_text(&self, batch: &Batch) -> String {
        let Exchange { sort, range_keys, types, .. } = self.exchange;
        let spelled = |&(at, _): &(usize, Order)| {
            let column = batch.columns.get(at)?;
            Some(format::scalar(&Scalar::new(Value::at(column, 0), types[at].clone())).chars().take(40).collect())
        };
        sort[..*range_keys].iter().filter_map(spelled).collect::<Vec<String>>().join(", ")
    }
}

impl Tasks for Reducers<'_> {
    fn count(&self) -> Option<usize> {
        Some(self.tasks.len())
    }

    fn worker(&self) -> Box<dyn Worker + '_> {
        Box::new(Reducer {
            all: self,
            sorter: RowSorter::default(),
            hashing: None,
            output: Output { all: self, operator: None, reducer: 0 },
        })
    }
}

struct Reducer<'a> {
    all: &'a Reducers<'a>,
    sorter: RowSorter,
    hashing: Option<HashReducer>,
    output: Output<'a>,
}

/// Takes sorted rows through the reducer's operator.
struct Output<'a> {
    all: &'a Reducers<'a>,
    operator: Option<Box<dyn Operator>>,
    /// Whose rows the operator holds.
    reducer: usize,
}

impl Worker for Reducer<'_> {
    fn run(&mut self, task: usize, emit: &mut Emit) -> Result<bool> {
        let all = self.all;
        let Some(spans) = all.tasks.get(task) else { return Ok(false) };
        for span in &all.spans[spans.clone()] {
            match &all.cuts {
                Some(cuts) => self.reduce_range(span, cuts, emit)?,
                None => self.reduce_hashes(span, emit)?,
            }
        }
        self.output.flush(emit)?;
        if let (Reduce::Group(grouping), true) = (&all.exchange.reduce, spans.is_empty())
            && grouping.key_types.is_empty()
        {
            emit_as(all, 0, empty_result(grouping)?, emit)?;
        }
        all.metrics.end_reduce_task();
        Ok(true)
    }
}

impl Reducer<'_> {
    fn reduce_range(&mut self, span: &Span, cuts: &Cuts, emit: &mut Emit) -> Result<()> {
        let Self { all, sorter, output, .. } = self;
        let Exchange { partition, sort, types, share, .. } = all.exchange;
        let is_numbered = matches!(partition, Partition::Numbered { .. });
        let has_boundaries = !is_numbered || matches!(partition, Partition::Numbered { rule: Rule::Splits { .. }, .. });
        let (mut cutter, mut noted) = (cuts.cutter(span), None);
        all.shuffled.read_sorted(span, sort, sorter, &mut |mut batch| {
            batch.columns.truncate(types.len() - usize::from(is_numbered));
            cutter.push(batch, &mut |reducer, rank, rows| {
                if !is_numbered && share.as_ref().is_some_and(|share| share.reducer != reducer) {
                    return Ok(());
                }
                all.metrics.count_input(reducer, rows.rows);
                if has_boundaries && noted.replace(reducer) != Some(reducer) {
                    all.metrics.note_key(reducer, rank, || all.key_text(&rows));
                }
                output.push(reducer, rows, emit)
            })
        })
    }

    fn reduce_hashes(&mut self, span: &Span, emit: &mut Emit) -> Result<()> {
        let Self { all, sorter, hashing, output } = self;
        let (shuffled, buckets) = (&all.shuffled, all.shuffled.bucket_count());
        for bucket in span.buckets.clone() {
            // A span may be only a share of its one bucket.
            all.metrics.count_input(bucket * all.exchange.reducers / buckets, shuffled.rows_of(bucket).min(span.rows));
        }
        let Reduce::Group(grouping) = &all.exchange.reduce else {
            return shuffled.read_sorted(span, &all.exchange.sort, sorter, &mut |rows| output.push(0, rows, emit));
        };
        if let Some(_room) = shuffled.room_for(span) {
            let reducer = match hashing {
                Some(reducer) => reducer,
                None => hashing.insert(HashReducer::new(grouping, &all.metrics.context)?),
            };
            let budget = &all.metrics.context.budget;
            let mut emit =
                |groups: Batch| groups.chunks(4 * budget.batch_rows()).try_for_each(|rows| emit_as(all, 0, rows, emit));
            shuffled.read(span, usize::MAX, &mut |bucket| reducer.reduce(bucket, &mut emit))?;
            // Its buffers must not outlast a lease.
            hashing.take_if(|_| span.bytes > budget.reader_bytes());
            return Ok(());
        }
        let keys: Vec<_> = (0..grouping.key_types.len()).map(|key| (key, Order::default())).collect();
        shuffled.read_sorted(span, &keys, sorter, &mut |rows| output.push(0, rows, emit))?;
        output.flush(emit)
    }
}

impl Output<'_> {
    fn push(&mut self, reducer: usize, rows: Batch, emit: &mut Emit) -> Result<()> {
        if reducer != self.reducer {
            self.flush(emit)?;
            self.reducer = reducer;
        }
        let (all, context) = (self.all, &self.all.metrics.context);
        let operator = match (&mut self.operator, &all.exchange.reduce) {
            (_, Reduce::Identity) => return emit_as(all, reducer, rows, emit),
            (Some(operator), _) => operator,
            (none, Reduce::Group(grouping)) => none.insert(Box::new(SortedReducer::new(grouping, context)?)),
            (none, Reduce::Window { windowing, .. }) => none.insert(Box::new(WindowReducer::new(windowing, context)?)),
        };
        operator.push(rows, &mut |rows| emit_as(all, reducer, rows, emit))
    }

    fn flush(&mut self, emit: &mut Emit) -> Result<()> {
        let (all, reducer) = (self.all, self.reducer);
        self.operator.iter_mut().try_for_each(|operator| operator.flush(&mut |rows| emit_as(all, reducer, rows, emit)))
    }
}

fn emit_as(all: &Reducers, reducer: usize, mut rows: Batch, emit: &mut Emit) -> Result<()> {
    all.metrics.records.reduce_output_records.add(rows.rows);
    if all.exchange.emits_part {
        rows.columns.push(Arc::new(Int32Array::from_value(reducer as i32, rows.rows)));
    }
    if rows.rows > 0 { emit(rows) } else { Ok(()) }
}
