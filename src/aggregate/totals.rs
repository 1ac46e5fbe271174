//! States of one cell: counts, sums, products, bits and extremes.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::datatypes::*;

use super::state::{Rows, State, StateCells};
use super::words::{self, Words};
use crate::data::key::natives;
use crate::data::types::{self, HUGEINT};
use crate::error::{Error, Result};
use crate::expr::word::{nearest_double, pow10};

pub const NANOS_PER_DAY: i128 = 86_400_000_000_000;

fn counts(counts: Vec<i64>) -> Vec<ArrayRef> {
    vec![Arc::new(Int64Array::from(counts))]
}

/// The number of rows.
pub struct RowCount;

impl State for RowCount {
    fn types(&self) -> Vec<DataType> {
        vec![DataType::Int64]
    }

    fn is_total(&self) -> bool {
        true
    }

    fn cells(&self) -> Vec<u64> {
        vec![0]
    }

    fn update(&mut self, mut rows: Rows, _: &[ArrayRef]) -> Result<()> {
        rows.fold(&vec![(); rows.ids.len()], |()| 1, 0, i64::wrapping_add);
        Ok(())
    }

    fn merge(&mut self, mut rows: Rows, states: &[ArrayRef]) -> Result<()> {
        rows.fold(&natives(&states[0]), |count| count, 0, i64::wrapping_add);
        Ok(())
    }

    fn take(&mut self, cells: StateCells) -> Result<Vec<ArrayRef>> {
        Ok(counts(cells.iter().collect()))
    }

    fn of_rows(&mut self, _: &[ArrayRef], _: Option<BooleanBuffer>, count: usize) -> Result<Vec<ArrayRef>> {
        Ok(counts(vec![1; count]))
    }
}

/// The number of rows that do not count. Calls share one [`RowCount`] and subtract this, which
/// costs nothing until a NULL or a FILTER drops a row.
#[derive(Default)]
pub struct SkipCount(Vec<i64>);

impl State for SkipCount {
    fn types(&self) -> Vec<DataType> {
        vec![DataType::Int64]
    }

    fn is_total(&self) -> bool {
        true
    }

    fn update(&mut self, rows: Rows, _: &[ArrayRef]) -> Result<()> {
        if let Some(valid) = &rows.valid {
            self.0.resize(rows.cells.groups, 0);
            (!valid).set_indices().for_each(|row| self.0[rows.ids[row] as usize] += 1);
        }
        Ok(())
    }

    fn merge(&mut self, rows: Rows, states: &[ArrayRef]) -> Result<()> {
        let skipped = natives::<i64>(&states[0]);
        if skipped.iter().fold(0, |any, count| any | count) != 0 {
            self.0.resize(rows.cells.groups, 0);
            rows.for_each(|row, group| self.0[group] += skipped[row]);
        }
        Ok(())
    }

    fn take(&mut self, cells: StateCells) -> Result<Vec<ArrayRef>> {
        self.0.resize(cells.groups, 0);
        Ok(counts(std::mem::take(&mut self.0)))
    }

    fn of_rows(&mut self, _: &[ArrayRef], valid: Option<BooleanBuffer>, count: usize) -> Result<Vec<ArrayRef>> {
        Ok(counts(valid.map_or_else(|| vec![0; count], |valid| valid.iter().map(|valid| i64::from(!valid)).collect())))
    }

    fn bytes(&self) -> usize {
        8 * self.0.len()
    }
}

/// The exact total of integers, unscaled decimals or ticks. Of an INTERVAL, it is that of one `part`:
/// months, days or nanoseconds.
///
/// The cell holds 64 bits of it, and what overflows them is carried aside.
pub struct ExactSum {
    part: usize,
    carries: Vec<i128>,
    overflowed: bool,
}

impl ExactSum {
    pub fn new(part: usize) -> Self {
        Self { part, carries: Vec::new(), overflowed: false }
    }

    /// The column's numbers, in the least width that holds its type.
    fn terms(&self, column: &dyn Array) -> Result<Words, ScalarBuffer<i128>> {
        match column.data_type() {
            DataType::Decimal128(..) => Err(natives(column)),
            DataType::UInt64 => Err(natives::<u64>(column).iter().map(|&term| i128::from(term)).collect()),
            DataType::Interval(_) => {
                let part =
                    |span: &IntervalMonthDayNano| [span.months.into(), span.days.into(), span.nanoseconds][self.part];
                Ok(Words::Wide(natives::<IntervalMonthDayNano>(column).iter().map(part).collect()))
            }
            _ => Ok(Words::of(column)),
        }
    }

    /// `is_small` tells whether every term is within ±2^40, so that a batch's total fits a cell.
    fn add_all<T: Copy + Into<i128>>(&mut self, mut rows: Rows, terms: &[T], is_small: impl FnOnce() -> bool) {
        let groups = rows.cells.groups;
        if rows.has_few_groups() && terms.len() < 1 << 22 && is_small() {
            let partials = rows.partials(terms, |term| term.into() as i64, 0, i64::wrapping_add);
            for (group, partial) in partials.into_iter().enumerate() {
                self.add(rows.cells.get(group), partial.into(), group, groups);
            }
        } else {
            let terms = &terms[..rows.ids.len()];
            rows.apply(|row| terms[row], |cell, term, group| self.add(cell, term.into(), group, groups));
        }
    }

    #[inline(always)]
    fn add(&mut self, cell: &mut i64, term: i128, group: usize, groups: usize) {
        match i64::try_from(term).ok().and_then(|term| cell.checked_add(term)) {
            Some(total) => *cell = total,
            None => self.carry(std::mem::take(cell), term, group, groups),
        }
    }

    #[cold]
    fn carry(&mut self, cell: i64, term: i128, group: usize, groups: usize) {
        self.carries.resize(groups, 0);
        match self.carries[group].checked_add(term).and_then(|total| total.checked_add(cell.into())) {
            Some(total) => self.carries[group] = total,
            None => self.overflowed = true,
        }
    }

    fn column(totals: ScalarBuffer<i128>) -> Vec<ArrayRef> {
        vec![Arc::new(Decimal128Array::new(totals, None).with_data_type(HUGEINT))]
    }
}

pub fn sum_overflow() -> Error {
    Error::data("overflow: a sum needs more than 38 digits").with_hint("cast its argument to DOUBLE")
}

impl State for ExactSum {
    fn types(&self) -> Vec<DataType> {
        vec![HUGEINT]
    }

    fn cells(&self) -> Vec<u64> {
        vec![0]
    }

    fn update(&mut self, rows: Rows, args: &[ArrayRef]) -> Result<()> {
        match self.terms(&args[0]) {
            Ok(Words::Narrow(terms)) => self.add_all(rows, &terms, || true),
            Ok(Words::Wide(terms)) => self.add_all(rows, &terms, || {
                terms.iter().fold(0, |all, term| all | term.wrapping_add(1 << 40)) >> 41 == 0
            }),
            Err(terms) => self.add_all(rows, &terms, || {
                terms.iter().fold(0, |all, term| all | term.wrapping_add(1 << 40)) >> 41 == 0
            }),
        }
        if std::mem::take(&mut self.overflowed) { Err(sum_overflow()) } else { Ok(()) }
    }

    fn merge(&mut self, rows: Rows, states: &[ArrayRef]) -> Result<()> {
        self.update(rows, states)
    }

    fn take(&mut self, cells: StateCells) -> Result<Vec<ArrayRef>> {
        let mut totals: Vec<_> = cells.iter::<i64>().map(i128::from).collect();
        for (total, carry) in totals.iter_mut().zip(std::mem::take(&mut self.carries)) {
            *total = total.checked_add(carry).ok_or_else(sum_overflow)?;
        }
        Ok(Self::column(totals.into()))
    }

    fn of_rows(&mut self, args: &[ArrayRef], _: Option<BooleanBuffer>, _: usize) -> Result<Vec<ArrayRef>> {
        Ok(Self::column(match self.terms(&args[0]) {
            Ok(Words::Narrow(terms)) => terms.iter().map(|&term| i128::from(term)).collect::<Vec<_>>().into(),
            Ok(Words::Wide(terms)) => terms.iter().map(|&term| i128::from(term)).collect::<Vec<_>>().into(),
            Err(terms) => terms,
        }))
    }

    fn bytes(&self) -> usize {
        16 * self.carries.len()
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Operation {
    /// Of doubles.
    Add,
    /// Of doubles.
    Multiply,
    Min,
    Max,
    And,
    Or,
    Xor,
}

/// A state that is one value of the input's type, so that merging is updating.
pub struct Fold {
    pub operation: Operation,
    pub data_type: DataType,
    /// Whether doubles must be folded in the order of their rows.
    pub is_ordered: bool,
}

impl Fold {
    /// Bit operations need a UBIGINT's own bits, not ones that order like it.
    fn is_raw(&self) -> bool {
        self.data_type == DataType::UInt64 && !matches!(self.operation, Operation::Min | Operation::Max)
    }
}

impl State for Fold {
    fn types(&self) -> Vec<DataType> {
        vec![self.data_type.clone()]
    }

    fn cells(&self) -> Vec<u64> {
        vec![match self.operation {
            Operation::Add | Operation::Or | Operation::Xor => 0,
            Operation::Multiply => 1f64.to_bits(),
            Operation::Min => i64::MAX as u64,
            Operation::Max => i64::MIN as u64,
            Operation::And => u64::MAX,
        }]
    }

    fn update(&mut self, mut rows: Rows, args: &[ArrayRef]) -> Result<()> {
        let column = &args[0];
        let words = || if self.is_raw() { Words::Wide(natives(column)) } else { Words::of(column) };
        macro_rules! extreme {
            ($unit:expr, $join:expr) => {
                match words() {
                    Words::Narrow(words) => rows.fold(&words, i64::from, $unit, $join),
                    Words::Wide(words) => rows.fold(&words, |word| word, $unit, $join),
                }
            };
        }
        match self.operation {
            Operation::Add | Operation::Multiply if self.is_ordered => {
                let (numbers, adds) = (natives::<f64>(column), self.operation == Operation::Add);
                rows.apply(
                    |row| numbers[row],
                    |cell: &mut f64, next, _| if adds { *cell += next } else { *cell *= next },
                );
            }
            Operation::Add => rows.fold(&natives(column), |term: f64| term, 0.0, |a, b| a + b),
            Operation::Multiply => rows.fold(&natives(column), |factor: f64| factor, 1.0, |a, b| a * b),
            Operation::Min => extreme!(i64::MAX, i64::min),
            Operation::Max => extreme!(i64::MIN, i64::max),
            Operation::And => rows.fold(&words().wide(), |bits| bits, -1, |a, b| a & b),
            Operation::Or => rows.fold(&words().wide(), |bits| bits, 0, |a, b| a | b),
            Operation::Xor => rows.fold(&words().wide(), |bits| bits, 0, |a, b| a ^ b),
        }
        Ok(())
    }

    fn merge(&mut self, rows: Rows, states: &[ArrayRef]) -> Result<()> {
        self.update(rows, states)
    }

    fn take(&mut self, cells: StateCells) -> Result<Vec<ArrayRef>> {
        Ok(vec![match self.operation {
            Operation::Add | Operation::Multiply => {
                Arc::new(Float64Array::from(cells.iter::<f64>().collect::<Vec<_>>()))
            }
            _ if self.is_raw() => Arc::new(UInt64Array::from_iter_values(cells.iter())),
            _ => words::column_of(cells.iter(), &self.data_type)?,
        }])
    }

    fn of_rows(&mut self, args: &[ArrayRef], _: Option<BooleanBuffer>, _: usize) -> Result<Vec<ArrayRef>> {
        Ok(args.to_vec())
    }
}

/// The result of `count`, from a [`RowCount`] and any [`SkipCount`].
pub fn count(states: &[ArrayRef]) -> Int64Array {
    let rows = states[0].as_primitive::<Int64Type>();
    let Some(skipped) = states.get(1) else { return rows.clone() };
    rows.values().iter().zip(&natives::<i64>(skipped)).map(|(rows, skipped)| rows - skipped).collect::<Vec<_>>().into()
}

/// The result of `sum`, from an [`ExactSum`] or a [`Fold`].
pub fn sum(totals: &ArrayRef, input: &DataType, result: &DataType) -> Result<ArrayRef> {
    let Some(totals) = totals.as_primitive_opt::<Decimal128Type>() else {
        // A sum starts from 0.0, so that of a lone -0.0 is 0.0.
        return Ok(Arc::new(totals.as_primitive::<Float64Type>().unary::<_, Float64Type>(|total| total + 0.0)));
    };
    let is_too_long = |total: i128| total.unsigned_abs() >= 10u128.pow(38);
    if matches!(input, DataType::Decimal128(..)) && totals.iter().flatten().any(is_too_long) {
        return Err(sum_overflow());
    }
    Ok(Arc::new(totals.clone().with_data_type(result.clone())))
}

/// The result of `avg`, from the states of `count` and the totals: three for an INTERVAL, else one.
pub fn average(counts: &Int64Array, totals: &[ArrayRef], input: &DataType) -> Result<ArrayRef> {
    let (counts, nulls) = (counts.values(), totals[0].nulls().cloned());
    if *input == DataType::Float64 {
        let totals = natives::<f64>(&totals[0]);
        let means = totals.iter().zip(counts).map(|(total, &count)| (total + 0.0) / count as f64);
        return Ok(Arc::new(Float64Array::new(means.collect::<Vec<_>>().into(), nulls)));
    }
    let totals: Vec<_> = totals.iter().map(|totals| natives::<i128>(totals)).collect();
    if input.is_numeric() {
        let unit = pow10(types::decimal_digits(input).map_or(0, |(_, scale)| scale as u8));
        let means = totals[0].iter().zip(counts).map(|(&total, &count)| match unit.checked_mul(count.max(1).into()) {
            Some(divisor) => nearest_double(total, divisor),
            None => nearest_double(total, unit) / count as f64,
        });
        return Ok(Arc::new(Float64Array::new(means.collect::<Vec<_>>().into(), nulls)));
    }
    let counts = counts.iter().map(|&count| i128::from(count.max(1))).enumerate();
    if let [months, days, nanos] = totals.as_slice() {
        let means = counts.map(|(group, count)| {
            let days = days[group] + months[group] % count * 30;
            let nanos = nanos[group] + days % count * NANOS_PER_DAY;
            let micros = nanos / 1000 / count;
            IntervalMonthDayNano::new((months[group] / count) as i32, (days / count) as i32, (micros * 1000) as i64)
        });
        return Ok(Arc::new(IntervalMonthDayNanoArray::new(means.collect(), nulls)));
    }
    let means = counts.map(|(group, count)| (totals[0][group] + (count - 1) / 2).div_euclid(count) as i64);
    let means = words::column_of(means, input)?;
    Ok(make_array(means.to_data().into_builder().nulls(nulls).build()?))
}
