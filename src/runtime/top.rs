//! `ORDER BY … LIMIT` with no shuffle.
//!
//! Each worker keeps its best `limit` rows. The worst of any such set is a *cutoff* that no later row
//! needs to pass, so workers share the tightest one, and pass it on to the scan. A row carries its
//! task's number as a last sort key, which keeps ties in input order.
//!
//! A worker holds about the budget's `operator_bytes`. Rows too wide for that go to an external sort.

use std::sync::{Arc, Mutex};

use arrow::array::{Int64Array, UInt32Array};
use arrow::datatypes::DataType;

use super::filters::KeyFilter;
use super::metrics::StageMetrics;
use super::scheduler::{self, Scheduler};
use crate::context::{Context, lock};
use crate::counters::LiveCounters;
use crate::data::{Batch, Emit, Operator, Order, Tasks, Value};
use crate::error::{Error, Result};
use crate::expr::{Comparison, Expr};
use crate::job::TopStage;
use crate::shuffle::{Keys, SortColumn, Sorter, sort_indices};

/// What the workers of one top-k share.
pub struct Top {
    types: Vec<DataType>,
    /// The query's keys, and then the task's number, which follows the query's columns.
    keys: Vec<SortColumn>,
    limit: usize,
    /// On the first key.
    filter: KeyFilter,
    held_limit_bytes: usize,
    /// The keys of one row.
    cutoff: Mutex<Option<Arc<Keys>>>,
    candidates: Mutex<Sorter>,
    counters: Arc<LiveCounters>,
}

impl Top {
    pub fn new(stage: &TopStage, filter: KeyFilter, context: &Context) -> Self {
        let (types, mut keys, limit) = (stage.map.types.clone(), stage.keys.clone(), stage.limit);
        keys.push((types.len(), Order::default()));
        let memory_bytes = context.budget.operator_bytes();
        let sorter = Sorter::new([&types[..], &[DataType::Int64]].concat(), keys.clone(), memory_bytes, context);
        // Choosing the best rows copies them twice.
        let held_limit_bytes = memory_bytes / 3;
        let (cutoff, candidates, counters) = (Mutex::default(), Mutex::new(sorter), context.counters.clone());
        Self { types, keys, limit, filter, held_limit_bytes, cutoff, candidates, counters }
    }

    /// Runs the map tasks over `input`.
    pub fn collect(&self, input: &dyn Tasks, scheduler: &Scheduler, metrics: &StageMetrics) -> Result<()> {
        let records = &metrics.records;
        metrics.mapping(|| {
            scheduler.run(scheduler::all(input), &|cursor| {
                let (mut worker, mut collector) = (input.worker(), self.collector());
                while let Some(task) = cursor.next() {
                    cursor.run(&mut *worker, task, &mut |batch| {
                        records.map_output_records.add(batch.rows);
                        records.combine_input_records.add(batch.rows);
                        collector.push(task, batch)
                    })?;
                }
                collector.finish()
            })
        })?;
        metrics.set_reducers(1);
        metrics.count_input(0, records.combine_output_records.get() as usize);
        Ok(())
    }

    /// The one reduce task.
    pub fn reduce(&self, metrics: &StageMetrics, emit: &mut Emit) -> Result<()> {
        self.emit(&mut |batch| {
            metrics.records.reduce_output_records.add(batch.rows);
            emit(batch)
        })?;
        metrics.end_reduce_task();
        Ok(())
    }

    fn collector(&self) -> Collector<'_> {
        Collector { top: self, held: Vec::new(), rows: 0, bytes: 0, words: Vec::new() }
    }

    /// Emits the first `limit` rows in order, once every collector has finished.
    fn emit(&self, emit: &mut Emit) -> Result<()> {
        let (columns, mut wanted): (Vec<_>, _) = ((0..self.types.len()).collect(), self.limit);
        let merged = lock(&self.candidates).flush(&mut |batch| {
            let rows = batch.rows.min(wanted);
            emit(batch.select(&columns).slice(0, rows))?;
            wanted -= rows;
            if wanted == 0 { Err(Error::closed()) } else { Ok(()) }
        });
        if wanted == 0 { Ok(()) } else { merged }
    }

    /// The first `limit` of `rows`, in order. If there are that many, the last may become the cutoff.
    fn best(&self, rows: &Batch) -> Result<Batch> {
        let (columns, orders): (Vec<_>, Vec<_>) =
            self.keys.iter().map(|&(at, order)| (rows.columns[at].clone(), order)).unzip();
        let mut order = sort_indices(&columns, &orders)?;
        order.truncate(self.limit);
        let best = rows.take(&order.into())?.compact()?;
        if best.rows == self.limit {
            self.tighten(&best.slice(self.limit - 1, 1).compact()?);
        }
        Ok(best)
    }

    fn tighten(&self, row: &Batch) {
        let keys = Keys::of(row, &self.keys);
        let mut cutoff = lock(&self.cutoff);
        if cutoff.as_ref().is_some_and(|cutoff| keys.compare(0, cutoff, 0).is_ge()) {
            return;
        }
        *cutoff = Some(Arc::new(keys));
        let (first, order) = self.keys[0];
        let key = Expr::Column(0, self.types[first].clone());
        not_after(key, order, Value::at(&row.columns[first], 0)).inspect(|predicate| self.filter.set(predicate));
    }
}

/// A predicate that holds unless `key` sorts after `value`.
fn not_after(key: Expr, order: Order, value: Value) -> Option<Expr> {
    let is_null = order.nulls_first.then(|| Expr::IsNull(Box::new(key.clone())));
    if value == Value::Null {
        return is_null;
    }
    let op = if order.descending { Comparison::GreaterOrEqual } else { Comparison::LessOrEqual };
    let right = Box::new(Expr::literal(value, key.data_type()));
    let within = (!key.data_type().is_nested()).then(|| Expr::Compare { op, left: Box::new(key), right })?;
    Some(match is_null {
        Some(is_null) => Expr::Or(vec![within, is_null]),
        None => within,
    })
}

/// Replaces `words` with a number for each row that never falls as its first key rises. Rows with equal
/// numbers may differ. That of a NULL is 0 or `u64::MAX`.
pub fn leading_words(keys: &Keys, rows: usize, words: &mut Vec<u64>) {
    let key = &keys.0[0];
    key.words(0..rows, 0, words);
    if let Some(nulls) = &key.column.nulls {
        let word = if key.order.nulls_first { 0 } else { u64::MAX };
        (!nulls.inner()).set_indices().for_each(|row| words[row] = word);
    }
}

/// One worker's candidates. Those of one task that tie are in the order of their arrival.
struct Collector<'a> {
    top: &'a Top,
    held: Vec<Batch>,
    rows: usize,
    bytes: usize,
    words: Vec<u64>,
}

impl Collector<'_> {
    /// Takes the next batch of a task.
    pub fn push(&mut self, task: usize, batch: Batch) -> Result<()> {
        let top = self.top;
        let cutoff = lock(&top.cutoff).clone();
        let mut batch = match &cutoff {
            Some(cutoff) => self.before(cutoff, task, batch)?,
            None => batch,
        };
        if batch.rows == 0 || top.limit == 0 {
            return Ok(());
        }
        batch.columns.push(Arc::new(Int64Array::from_value(task as i64, batch.rows)));
        self.hold(if batch.rows >= top.limit { top.best(&batch)? } else { batch.compact()? });
        let enough_rows = if cutoff.is_some() { top.limit.saturating_mul(2) } else { top.limit };
        if self.rows >= enough_rows || self.bytes > top.held_limit_bytes {
            let best = self.take_best()?;
            if best.bytes() > top.held_limit_bytes / 3 * 2 {
                return self.hand_over(best);
            }
            self.hold(best);
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        if self.rows == 0 {
            return Ok(());
        }
        let best = self.take_best()?;
        self.hand_over(best)
    }

    /// The rows that sort before the cutoff. Most are settled by one comparison of words.
    fn before(&mut self, cutoff: &Keys, task: usize, batch: Batch) -> Result<Batch> {
        let keys = &self.top.keys[..self.top.keys.len() - 1];
        leading_words(cutoff, 1, &mut self.words);
        let bound = self.words[0];
        leading_words(&Keys::of(&batch, &keys[..1]), batch.rows, &mut self.words);
        let mut rows: Vec<u32> =
            (0..).zip(&self.words).filter(|&(_, &word)| word <= bound).map(|(row, _)| row).collect();
        if rows.iter().any(|&row| self.words[row as usize] == bound) {
            let mut numbered = batch.clone();
            numbered.columns.push(Arc::new(Int64Array::from_value(task as i64, batch.rows)));
            // A row that ties even on the task arrived after the cutoff's row.
            let keys = Keys::of(&numbered, &self.top.keys);
            rows.retain(|&row| self.words[row as usize] < bound || keys.compare(row as usize, cutoff, 0).is_lt());
        }
        match rows.len() {
            0 => Ok(Batch::new(Vec::new(), 0)),
            kept if kept == batch.rows => Ok(batch),
            _ => batch.take(&UInt32Array::from(rows)),
        }
    }

    fn hold(&mut self, batch: Batch) {
        self.rows += batch.rows;
        // A batch of few rows is mostly overhead.
        self.bytes += batch.bytes() + 256 * batch.columns.len();
        self.held.push(batch);
    }

    fn take_best(&mut self) -> Result<Batch> {
        (self.rows, self.bytes) = (0, 0);
        let rows = Batch::concat(&std::mem::take(&mut self.held))?;
        self.top.best(&rows)
    }

    fn hand_over(&self, rows: Batch) -> Result<()> {
        self.top.counters.combine_output_records.add(rows.rows);
        self.top.counters.shuffle_bytes.add(rows.bytes());
        lock(&self.top.candidates).push(rows, &mut |_| Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, AsArray, Int32Array, StringViewArray};
    use arrow::datatypes::Int32Type;
    use proptest::prelude::*;

    use super::*;
    use crate::data::types::TEXT;
    use crate::job::{Input, Pipeline};
    use crate::memory::MIB;
    use crate::runtime::filters::ScanFilters;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64,
            rng_seed: proptest::test_runner::RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_rows_are_the_first_of_a_stable_sort(
            keys in prop::collection::vec(prop::option::weighted(0.8, 0..12), 0..400),
            (limit, width) in (0..90_usize, prop_oneof![Just(1_usize), Just(3000)]),
            (descending, nulls_first) in any::<(bool, bool)>(),
        ) {
            let order = Order { descending, nulls_first };
            let texts = keys.iter().map(|key| key.map(|key| format!("{key:0>width$}", width = width + 1)));
            let columns: Vec<ArrayRef> = vec![
                Arc::new(texts.collect::<StringViewArray>()),
                Arc::new(Int32Array::from_iter_values(0..keys.len() as i32)),
            ];
            let expected = sort_indices(&columns[..1], &[order]).unwrap();

            let map = Pipeline::new(Input::Union(Vec::new()), vec![TEXT, DataType::Int32]);
            let stage = TopStage { map, keys: vec![(0, order)], limit, filters: Vec::new() };
            let top = Top::new(&stage, ScanFilters::default().add_all(&[]), &Context::for_test(MIB));
            let mut collectors = [top.collector(), top.collector()];
            let tasks: Vec<_> = Batch::new(columns, keys.len()).chunks(50).enumerate().collect();
            for (task, rows) in tasks.into_iter().rev() {
                rows.chunks(20).for_each(|batch| collectors[task % 2].push(task, batch).unwrap());
            }
            collectors.into_iter().for_each(|collector| collector.finish().unwrap());
            let mut rows = Vec::new();
            top.emit(&mut |batch| {
                rows.extend(batch.columns[1].as_primitive::<Int32Type>().values().iter().map(|&row| row as u32));
                Ok(())
            }).unwrap();
            prop_assert_eq!(&rows[..], &expected[..limit.min(keys.len())]);
        }
    }
}
