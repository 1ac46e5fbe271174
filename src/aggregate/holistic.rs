//! Results that need a group's values in order: exact quantiles, and frequencies.

use std::cmp::Reverse;
use std::ops::Range;

use arrow::array::*;
use arrow::datatypes::{DataType, UInt64Type};

use super::call::{AggregateCall, AggregateFunction, QuantileMethod, Quantiles};
use super::deviation;
use super::totals::NANOS_PER_DAY;
use super::words::{self, Words};
use crate::data::key::KeyColumn;
use crate::data::{Batch, Value};
use crate::error::Result;

/// With more ranks to find than this, one sort beats a selection for each.
const MOST_SELECTIONS: usize = 8;

/// The result of a quantile, `mad` or a function of frequencies, from lists with no NULL item.
pub fn of_lists(call: &AggregateCall, lists: &ListArray) -> Result<ArrayRef> {
    let (items, offsets) = (lists.values(), lists.value_offsets());
    let groups = (0..lists.len()).map(|group| match lists.is_valid(group) {
        true => offsets[group] as usize..offsets[group + 1] as usize,
        false => 0..0,
    });
    let results: Vec<_> = match &call.function {
        AggregateFunction::Mad => {
            let [of_values, of_distances] = deviation::medians(call);
            return of_lists(
                &of_distances,
                &deviation::lists_of_distances(lists, &of_lists(&of_values, lists)?, &call.data_type)?,
            );
        }
        AggregateFunction::Quantile(quantiles) if Words::suit(items.data_type()) => {
            let mut words = Vec::from(Words::of(items).wide());
            groups.map(|rows| select(quantiles, &mut words[rows], items.data_type(), &call.data_type)).collect()
        }
        AggregateFunction::Quantile(quantiles) => {
            let keys = KeyColumn::new(items);
            let of_group = |rows: Range<usize>| {
                let sorted = sorted(&keys, rows);
                quantiles.result(sorted.len(), &call.data_type, |rank| Value::at(items, sorted[rank]))
            };
            groups.map(of_group).collect()
        }
        function => {
            let keys = KeyColumn::new(items);
            let of_group = |rows: Range<usize>| {
                let mut frequencies = Frequencies::default();
                for run in sorted(&keys, rows).chunk_by(|&left, &right| keys.compare_cells(left, &keys, right).is_eq())
                {
                    frequencies.add(function, run.len(), run[0] as u64, || Value::at(items, run[0]));
                }
                frequencies.result(function)
            };
            groups.map(of_group).collect()
        }
    };
    column(&results, &call.data_type)
}

/// These rows by value, and equal ones by position.
fn sorted(keys: &KeyColumn, rows: Range<usize>) -> Vec<usize> {
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by(|&left, &right| keys.compare_cells(left, keys, right));
    rows
}

pub fn column(values: &[Value], data_type: &DataType) -> Result<ArrayRef> {
    Value::column(&values.iter().collect::<Vec<_>>(), data_type)
}

fn select(quantiles: &Quantiles, words: &mut [i64], input: &DataType, result: &DataType) -> Value {
    let sorted = quantiles.fractions.len() > MOST_SELECTIONS;
    if sorted {
        words.sort_unstable();
    }
    let mut selected = None;
    quantiles.result(words.len(), result, |rank| {
        let word = match selected {
            _ if sorted => words[rank],
            // A selection leaves the greater values after its own.
            Some(before) if rank == before + 1 => words[rank..].iter().copied().fold(i64::MAX, i64::min),
            _ => {
                selected = Some(rank);
                *words.select_nth_unstable(rank).1
            }
        };
        words::value_of(word, input)
    })
}

impl Quantiles {
    /// The ranks that [`Quantiles::result`] asks for, in the order that it does.
    pub fn ranks(&self, count: usize) -> Vec<usize> {
        let mut ranks = Vec::new();
        self.result(count, &DataType::Null, |rank| {
            ranks.push(rank);
            Value::Null
        });
        ranks
    }

    /// The result for `count` values, of which `at` gives the one with a rank, from 0.
    pub fn result(&self, count: usize, data_type: &DataType, mut at: impl FnMut(usize) -> Value) -> Value {
        if count == 0 {
            return Value::Null;
        }
        let item = if let (true, DataType::List(item)) = (self.list, data_type) { item.data_type() } else { data_type };
        let mut results = self.fractions.iter().map(|fraction| {
            let (fraction, descending) = (fraction.get().abs(), fraction.get() < 0.0);
            let mut at = |rank: f64| at(if descending { count - 1 - rank as usize } else { rank as usize });
            let count = count as f64;
            if self.method == QuantileMethod::Discrete {
                return at((count - (count - count * fraction).floor()).max(1.0) - 1.0);
            }
            let rank = (count - 1.0) * fraction;
            let lower = at(rank.floor());
            if self.method == QuantileMethod::Lower {
                return lower;
            }
            let upper = if rank.fract() == 0.0 { lower.clone() } else { at(rank.ceil()) };
            interpolate(lower, upper, rank.fract(), item)
        });
        if self.list { Value::Nested(results.collect()) } else { results.next().unwrap_or(Value::Null) }
    }
}

/// The value that is `weight` of the way from `lower` to `upper`, rounded as DuckDB rounds it.
fn interpolate(lower: Value, upper: Value, weight: f64, result: &DataType) -> Value {
    let mix = |lower: f64, upper: f64| if weight == 0.0 { lower } else { lower * (1.0 - weight) + upper * weight };
    let step = |lower: i128, upper: i128| (upper as f64 - lower as f64) * weight;
    match (lower, upper) {
        (Value::Float(lower), Value::Float(upper)) => Value::float(mix(lower.get(), upper.get())),
        (Value::Integer(lower), Value::Integer(upper)) => match result {
            DataType::Float64 => Value::float(mix(lower as f64, upper as f64)),
            DataType::Decimal64(..) if lower.abs().max(upper.abs()) < 1 << 53 => {
                Value::Integer((lower as f64 + step(lower, upper)) as i128)
            }
            // By halves, since a span may not fit and a double has too few digits.
            DataType::Decimal128(..) if weight == 0.5 => {
                Value::Integer((lower >> 1) + (upper >> 1) + (lower & upper & 1))
            }
            DataType::Decimal128(..) => {
                let step = upper.checked_sub(lower).map_or(step(lower, upper), |span| span as f64 * weight);
                Value::Integer(lower.saturating_add(step as i128).clamp(lower.min(upper), lower.max(upper)))
            }
            _ => {
                let step = upper.checked_sub(lower).map_or(step(lower, upper), |span| span as f64 * weight);
                Value::Integer(lower.saturating_add(step.round() as i128).clamp(lower.min(upper), lower.max(upper)))
            }
        },
        (Value::Interval(m0, d0, n0), Value::Interval(m1, d1, n1)) if weight != 0.0 => {
            let micros = |months: i32, days: i32, nanos: i64| {
                ((i128::from(months) * 30 + i128::from(days)) * NANOS_PER_DAY + i128::from(nanos)) / 1000
            };
            let (lower, upper) = (micros(m0, d0, n0), micros(m1, d1, n1));
            let nanos = (lower + step(lower, upper).round() as i128) * 1000;
            Value::Interval(0, (nanos / NANOS_PER_DAY) as i32, (nanos % NANOS_PER_DAY) as i64)
        }
        (lower, _) => lower,
    }
}

/// What is kept of a group's distinct values, as they come in order with their counts.
#[derive(Default)]
struct Frequencies {
    total: usize,
    /// The sum of `count * log2(count)`.
    weight: f64,
    /// The count, first row and value of the most frequent.
    mode: Option<(usize, u64, Value)>,
    /// The same for those that may be among the most frequent. The count is reversed, so that the best sorts first.
    leaders: Vec<(Reverse<usize>, u64, Value)>,
    entries: Vec<Value>,
    entry_bytes: usize,
}

impl Frequencies {
    fn add(&mut self, function: &AggregateFunction, count: usize, first_row: u64, value: impl FnOnce() -> Value) {
        self.total += count;
        match function {
            AggregateFunction::Entropy => self.weight += count as f64 * (count as f64).log2(),
            &AggregateFunction::MostFrequent { k } => {
                let value = value();
                self.entry_bytes += value.bytes();
                self.leaders.push((Reverse(count), first_row, value));
                if self.leaders.len() >= 2 * k {
                    self.keep_leaders(k);
                }
            }
            AggregateFunction::Histogram => {
                let value = value();
                self.entry_bytes +=
                    3 * size_of::<Value>() + if let Value::Text(text) = &value { text.len() } else { 0 };
                self.entries.push(Value::Nested(vec![value, Value::Integer(count as i128)]));
            }
            _ if self.mode.as_ref().is_none_or(|&(most, row, _)| (count, row) > (most, first_row)) => {
                self.mode = Some((count, first_row, value()));
            }
            _ => {}
        }
    }

    fn keep_leaders(&mut self, k: usize) {
        self.leaders.sort_unstable();
        self.leaders.truncate(k);
        self.entry_bytes = self.leaders.iter().map(|leader| leader.2.bytes()).sum();
    }

    fn result(mut self, function: &AggregateFunction) -> Value {
        let total = self.total as f64;
        match function {
            AggregateFunction::Entropy if self.total == 0 => Value::float(0.0),
            AggregateFunction::Entropy => Value::float((total * total.log2() - self.weight) / total),
            &AggregateFunction::MostFrequent { k } if self.total > 0 => {
                self.keep_leaders(k);
                Value::Nested(self.leaders.into_iter().map(|leader| leader.2).collect())
            }
            AggregateFunction::Histogram if self.total > 0 => Value::Nested(self.entries),
            _ => self.mode.map_or(Value::Null, |(_, _, value)| value),
        }
    }
}

/// Computes the same results as [`of_lists`] for one group whose values do not fit in memory. It
/// reads them once, sorted stably, and holds only the result.
pub struct SortedValues {
    call: AggregateCall,
    count: usize,
    read: usize,
    /// The ranks that the quantiles need, in order, and the values of those that have gone by.
    ranks: Vec<usize>,
    found: Vec<Value>,
    frequencies: Frequencies,
    /// The first row of the latest value, and how often it has come.
    open: Option<(Batch, usize)>,
}

impl SortedValues {
    pub fn suits(function: &AggregateFunction) -> bool {
        use AggregateFunction::*;
        function.is_holistic() && matches!(function, Quantile(_) | Mode | MostFrequent { .. } | Histogram | Entropy)
    }

    /// For a group of `count` values that are not NULL.
    pub fn new(call: &AggregateCall, count: usize) -> Self {
        let mut ranks = match &call.function {
            AggregateFunction::Quantile(quantiles) => quantiles.ranks(count),
            _ => Vec::new(),
        };
        ranks.sort_unstable();
        Self {
            call: call.clone(),
            count,
            read: 0,
            ranks,
            found: Vec::new(),
            frequencies: Frequencies::default(),
            open: None,
        }
    }

    /// Takes the next values. For a function that favours earlier ones, a second column has each one's place in the group, as a UBIGINT.
    pub fn push(&mut self, batch: Batch) -> Result<()> {
        if matches!(self.call.function, AggregateFunction::Quantile(_)) {
            let here = self.ranks[self.found.len()..].iter().take_while(|&&rank| rank < self.read + batch.rows);
            self.found.extend(here.map(|rank| Value::at(&batch.columns[0], rank - self.read)));
            self.read += batch.rows;
            return Ok(());
        }
        let (batch, mut count) = match self.open.take() {
            Some((first, count)) => (Batch::concat(&[first, batch])?, count),
            None => (batch, 1),
        };
        let (keys, mut start) = (KeyColumn::new(&batch.columns[0]), 0);
        for row in 1..batch.rows {
            if keys.compare_cells(start, &keys, row).is_ne() {
                self.close(&batch, start, std::mem::take(&mut count));
                start = row;
            }
            count += 1;
        }
        self.open = Some((batch.slice(start, 1).compact()?, count));
        Ok(())
    }

    fn close(&mut self, batch: &Batch, row: usize, count: usize) {
        let first_row = batch.columns.get(1).map_or(0, |places| places.as_primitive::<UInt64Type>().value(row));
        self.frequencies.add(&self.call.function, count, first_row, || Value::at(&batch.columns[0], row));
    }

    pub fn bytes(&self) -> usize {
        self.frequencies.entry_bytes
    }

    /// The result, as one row.
    pub fn finish(mut self) -> Result<ArrayRef> {
        if let Some((first, count)) = self.open.take() {
            self.close(&first, 0, count);
        }
        let result = match &self.call.function {
            AggregateFunction::Quantile(quantiles) => quantiles.result(self.count, &self.call.data_type, |rank| {
                self.found[self.ranks.partition_point(|&before| before < rank)].clone()
            }),
            function => self.frequencies.result(function),
        };
        column(&[result], &self.call.data_type)
    }
}
