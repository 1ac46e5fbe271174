//! Exact quantiles of all rows, from a shuffle by ranges of their values.
//!
//! The map phase has counted each range, so only those that hold a wanted rank are sorted. Workers share
//! the ranges to fold the grouping's other calls, a batch at a time, and the last task emits the one row.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::reduction::{Section, arrange, merge_in_order};
use crate::aggregate::{Accumulator, AggregateFunction};
use crate::context::lock;
use crate::data::{Batch, Emit, Tasks, Value, Worker, plain};
use crate::error::Result;
use crate::job::{Grouping, Reduce};
use crate::runtime::map::Mapped;
use crate::runtime::reduce::{emit_as, tasks_of};
use crate::runtime::tasks::FnWorker;
use crate::runtime::turnstile::Turnstile;
use crate::shuffle::{Span, SpanReader};

pub struct QuantileReducer<'a> {
    mapped: Arc<Mapped<'a>>,
    grouping: &'a Grouping,
    /// The quantiles' column.
    value: usize,
    spans: Vec<Span>,
    tasks: Vec<Range<usize>>,
    turnstile: Turnstile,
    /// Over the tasks that have had their turn: the values that are not NULL, and the other calls' states.
    totals: Mutex<(usize, Option<Batch>)>,
}

impl<'a> QuantileReducer<'a> {
    /// `None` unless the shuffle feeds such a grouping, and has rows.
    pub fn new(mapped: &Arc<Mapped<'a>>, task_bytes: usize) -> Result<Option<Self>> {
        let Reduce::Group(grouping) = &mapped.exchange.reduce else { return Ok(None) };
        let Some(value) = grouping.ranked_input().filter(|_| mapped.shuffled.rows() > 0) else { return Ok(None) };
        let spans = mapped.shuffled.spans(Some(task_bytes))?;
        let bytes = Vec::from_iter(spans.iter().map(|span| span.bytes));
        let tasks = tasks_of(&bytes, usize::MAX, mapped.metrics.context.budget.workers);
        let (turnstile, totals) = Default::default();
        Ok(Some(Self { mapped: mapped.clone(), grouping, value, spans, tasks, turnstile, totals }))
    }

    fn run(&self, task: usize, reader: &mut SpanReader, emit: &mut Emit) -> Result<()> {
        let (turn, metrics, calls) = (self.turnstile.ticket(task), &self.mapped.metrics, &self.grouping.calls);
        let folded = (0..calls.len()).filter(|&at| !calls[at].function.is_holistic()).collect();
        let (mut section, mut count) = (Section::new(self.grouping, folded)?, 0);
        for span in &self.spans[self.tasks[task].clone()] {
            metrics.count_input(0, span.rows);
            reader.read(span, metrics.context.budget.batch_bytes(), &mut |rows| {
                count += rows.rows - rows.columns[self.value].logical_null_count();
                if section.calls.is_empty() { Ok(()) } else { section.fold(&rows, &vec![0; rows.rows], 1) }
            })?;
        }
        let own = section.accumulator.take_states()?;
        let mut accumulator = Accumulator::new(&Vec::from_iter(section.calls.iter().map(|&at| calls[at].clone())))?;

        turn.wait();
        let (earlier_count, earlier) = std::mem::take(&mut *lock(&self.totals));
        let states = merge_in_order(&mut accumulator, earlier.iter().chain([&own]))?;
        count += earlier_count;
        if task + 1 < self.tasks.len() {
            *lock(&self.totals) = (count, Some(states));
            return Ok(());
        }
        let mut results = Vec::from_iter(section.calls.into_iter().zip(accumulator.finish(&states)?.columns));
        let quantiles = calls.iter().enumerate().filter_map(|(at, call)| match &call.function {
            AggregateFunction::Quantile(quantiles) if call.function.is_holistic() => Some((at, quantiles)),
            _ => None,
        });
        let mut ranks: Vec<_> = quantiles.clone().flat_map(|(_, quantiles)| quantiles.ranks(count)).collect();
        ranks.sort_unstable();
        let values = self.values_at(&ranks, reader)?;
        for (at, quantiles) in quantiles {
            let value_at = |rank| values[ranks.partition_point(|&before| before < rank)].clone();
            let result = quantiles.result(count, &calls[at].data_type, value_at);
            results.push((at, Value::column(&[&result], &calls[at].data_type)?));
        }
        metrics.end_reduce_task();
        emit_as(&self.mapped, 0, arrange(results, 1), emit)
    }

    /// The values with these ranks, which are in order. NULLs rank last.
    fn values_at(&self, ranks: &[usize], reader: &mut SpanReader) -> Result<Vec<Value>> {
        let mut values = Vec::new();
        for span in &self.spans {
            if ranks.get(values.len()).is_some_and(|&rank| rank < span.rank + span.rows) {
                let mut first = span.rank;
                reader.read_sorted(span, self.mapped.sort, &mut |rows| {
                    let column = plain(&rows.columns[self.value]);
                    let here = ranks[values.len()..].iter().take_while(|&&rank| rank < first + rows.rows);
                    values.extend(here.map(|rank| Value::at(&column, rank - first)));
                    first += rows.rows;
                    Ok(())
                })?;
            }
        }
        Ok(values)
    }
}

impl Tasks for QuantileReducer<'_> {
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
