//! Variance, correlation, regression and shape, from central moments.
//!
//! A group sums the powers of each value's distance from its first one. That is as stable as
//! Welford's method, since the first value is within the data's spread, and needs no division for
//! each row. Between tasks a state is a count, means and central moments.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::datatypes::DataType;
use bytemuck::{Pod, Zeroable};

use super::call::Statistic;
use super::state::{Rows, State, StateCells};
use crate::data::key::natives;
use crate::error::Result;

/// The cells of one kind of moments. Its state has `COLUMNS` doubles: the count, the mean of each
/// of its `ARGS` arguments, then sums of products of deviations.
pub trait Sums<const ARGS: usize, const COLUMNS: usize>: Pod {
    fn add(&mut self, values: [f64; ARGS]);
    fn merge(&mut self, state: [f64; COLUMNS]);
    fn state(self) -> [f64; COLUMNS];
}

/// The point that distances are measured from, and their total.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Origin {
    point: f64,
    total: f64,
}

impl Origin {
    /// Adds `count` values at `value`, and returns their distance.
    #[inline(always)]
    fn add(&mut self, value: f64, count: f64, is_first: bool) -> f64 {
        if is_first && value.is_finite() {
            self.point = value;
        }
        let distance = value - self.point;
        self.total += distance * count;
        distance
    }

    fn mean(self, count: f64) -> f64 {
        self.point + self.total / count
    }

    /// Turns a sum of squared distances into one of squared deviations. Rounding cannot make it negative.
    fn centre(self, squares: f64, count: f64) -> f64 {
        let centred = squares - self.total / count * self.total;
        match centred {
            ..0.0 => 0.0,
            _ if squares.is_infinite() && self.total.is_finite() => squares,
            _ => centred,
        }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Spread {
    count: f64,
    origin: Origin,
    squares: f64,
}

impl Sums<1, 3> for Spread {
    #[inline(always)]
    fn add(&mut self, [value]: [f64; 1]) {
        let distance = self.origin.add(value, 1.0, self.count == 0.0);
        self.count += 1.0;
        self.squares += distance * distance;
    }

    fn merge(&mut self, [count, mean, squares]: [f64; 3]) {
        let distance = self.origin.add(mean, count, self.count == 0.0);
        self.count += count;
        self.squares += squares + count * distance * distance;
    }

    fn state(self) -> [f64; 3] {
        [self.count, self.origin.mean(self.count), self.origin.centre(self.squares, self.count)]
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Shape {
    spread: Spread,
    cubes: f64,
    fourths: f64,
}

impl Sums<1, 5> for Shape {
    fn add(&mut self, [value]: [f64; 1]) {
        self.merge([1.0, value, 0.0, 0.0, 0.0]);
    }

    fn merge(&mut self, [count, mean, squares, cubes, fourths]: [f64; 5]) {
        self.spread.merge([count, mean, squares]);
        let d = mean - self.spread.origin.point;
        self.cubes += cubes + d * (3.0 * squares + count * d * d);
        self.fourths += fourths + d * (4.0 * cubes + d * (6.0 * squares + count * d * d));
    }

    fn state(self) -> [f64; 5] {
        let [count, mean, squares] = self.spread.state();
        let d = self.spread.origin.total / count;
        let cubes = self.cubes - d * (3.0 * squares + count * d * d);
        let fourths = self.fourths - d * (4.0 * cubes + d * (6.0 * squares + count * d * d));
        [count, mean, squares, cubes, fourths]
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Pair {
    count: f64,
    y: Origin,
    x: Origin,
    yy: f64,
    xx: f64,
    xy: f64,
}

impl Sums<2, 6> for Pair {
    #[inline(always)]
    fn add(&mut self, [y, x]: [f64; 2]) {
        let (y, x) = (self.y.add(y, 1.0, self.count == 0.0), self.x.add(x, 1.0, self.count == 0.0));
        self.count += 1.0;
        self.yy += y * y;
        self.xx += x * x;
        self.xy += x * y;
    }

    fn merge(&mut self, [count, y, x, yy, xx, xy]: [f64; 6]) {
        let (y, x) = (self.y.add(y, count, self.count == 0.0), self.x.add(x, count, self.count == 0.0));
        self.count += count;
        self.yy += yy + count * y * y;
        self.xx += xx + count * x * x;
        self.xy += xy + count * x * y;
    }

    fn state(self) -> [f64; 6] {
        let Self { count, y, x, .. } = self;
        let xy = self.xy - x.total / count * y.total;
        [count, y.mean(count), x.mean(count), y.centre(self.yy, count), x.centre(self.xx, count), xy]
    }
}

/// A sum, and what its additions have rounded off, by Neumaier's method. Its state has the sum in place of a mean.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Compensated {
    count: f64,
    sum: f64,
    lost: f64,
}

impl Sums<1, 3> for Compensated {
    #[inline(always)]
    fn add(&mut self, [value]: [f64; 1]) {
        self.merge([1.0, value, 0.0]);
    }

    #[inline(always)]
    fn merge(&mut self, [count, term, lost]: [f64; 3]) {
        let (larger, smaller) = if self.sum.abs() >= term.abs() { (self.sum, term) } else { (term, self.sum) };
        self.count += count;
        self.sum += term;
        self.lost += lost + (larger - self.sum + smaller);
    }

    fn state(self) -> [f64; 3] {
        [self.count, self.sum, if self.sum.is_finite() { self.lost } else { 0.0 }]
    }
}

/// The state whose cells are an `S`.
pub struct Moments<S, const ARGS: usize, const COLUMNS: usize>(S);

pub fn moments<S: Sums<ARGS, COLUMNS>, const ARGS: usize, const COLUMNS: usize>() -> Box<dyn State> {
    Box::new(Moments(S::zeroed()))
}

fn doubles(numbers: Vec<f64>) -> ArrayRef {
    Arc::new(Float64Array::from(numbers))
}

/// Calls `step` with each row of `N` columns of doubles, and its group's cells.
#[inline(always)]
fn apply<S: Pod, const N: usize>(mut rows: Rows, columns: &[ArrayRef], step: impl Fn(&mut S, [f64; N])) {
    let columns: [ScalarBuffer<f64>; N] = std::array::from_fn(|at| natives(&columns[at]));
    let columns = columns.each_ref().map(|column| &column[..rows.ids.len()]);
    rows.apply(|row| std::array::from_fn(|at| columns[at][row]), |sums, numbers, _| step(sums, numbers));
}

impl<S: Sums<ARGS, COLUMNS>, const ARGS: usize, const COLUMNS: usize> State for Moments<S, ARGS, COLUMNS> {
    fn types(&self) -> Vec<DataType> {
        vec![DataType::Float64; COLUMNS]
    }

    fn cells(&self) -> Vec<u64> {
        bytemuck::pod_collect_to_vec(&[self.0])
    }

    fn update(&mut self, rows: Rows, args: &[ArrayRef]) -> Result<()> {
        apply(rows, args, S::add);
        Ok(())
    }

    fn merge(&mut self, rows: Rows, states: &[ArrayRef]) -> Result<()> {
        apply(rows, states, S::merge);
        Ok(())
    }

    fn take(&mut self, cells: StateCells) -> Result<Vec<ArrayRef>> {
        let mut columns: [_; COLUMNS] = std::array::from_fn(|_| Vec::with_capacity(cells.groups));
        for sums in cells.iter::<S>() {
            columns.iter_mut().zip(sums.state()).for_each(|(column, number)| column.push(number));
        }
        Ok(columns.map(doubles).into())
    }

    fn of_rows(&mut self, args: &[ArrayRef], _: Option<BooleanBuffer>, count: usize) -> Result<Vec<ArrayRef>> {
        let zeros = vec![doubles(vec![0.0; count]); COLUMNS - ARGS - 1];
        Ok([&[doubles(vec![1.0; count])], args, &zeros].concat())
    }
}

/// A statistic's result, from its state.
pub fn statistic(statistic: Statistic, states: &[ArrayRef]) -> ArrayRef {
    let counts = states[0].as_primitive::<arrow::datatypes::Float64Type>();
    if statistic == Statistic::RegrCount {
        return Arc::new(UInt32Array::from_iter_values(counts.iter().map(|count| count.unwrap_or(0.0) as u32)));
    }
    let columns: Vec<_> = states.iter().map(|column| natives::<f64>(column)).collect();
    let results = counts.iter().enumerate().map(|(group, count)| {
        let state: [f64; 6] = std::array::from_fn(|at| columns.get(at).map_or(0.0, |column| column[group]));
        count.and_then(|count| match statistic {
            Statistic::KahanSum => Some(state[1] + state[2]),
            Statistic::KahanAvg => Some((state[1] + state[2]) / count),
            _ if statistic.is_bivariate() => of_pair(statistic, state),
            _ => of_one(statistic, state),
        })
    });
    Arc::new(results.collect::<Float64Array>())
}

fn of_one(statistic: Statistic, [n, _, squares, cubes, fourths, _]: [f64; 6]) -> Option<f64> {
    use Statistic::*;
    let population = if n > 1.0 { squares / n } else { 0.0 };
    let sample = (n > 1.0).then(|| squares / (n - 1.0));
    let peak = (population != 0.0).then(|| fourths / n / (population * population));
    match statistic {
        VarSamp => sample,
        VarPop => Some(population),
        StddevSamp => sample.map(f64::sqrt),
        StddevPop => Some(population.sqrt()),
        Sem => Some(population.sqrt() / n.sqrt()),
        Skewness => (n > 2.0).then(|| (n * (n - 1.0)).sqrt() / (n - 2.0) * (cubes / n) / population.powi(3).sqrt()),
        Kurtosis if n > 3.0 => {
            peak.map(|peak| (n - 1.0) * ((n + 1.0) * peak - 3.0 * (n - 1.0)) / ((n - 2.0) * (n - 3.0)))
        }
        KurtosisPop => peak.map(|peak| peak - 3.0),
        _ => None,
    }
}

fn of_pair(statistic: Statistic, [n, y, x, yy, xx, xy]: [f64; 6]) -> Option<f64> {
    use Statistic::*;
    let ratio = |above: f64, below: f64| if below == 0.0 { f64::NAN } else { above / below };
    let correlation = || ratio(xy / n, (xx / n).sqrt() * (yy / n).sqrt());
    match statistic {
        Corr => Some(correlation()),
        CovarSamp => (n > 1.0).then(|| xy / (n - 1.0)),
        CovarPop => Some(xy / n),
        RegrAvgx => Some(x),
        RegrAvgy => Some(y),
        RegrSxx => Some(xx),
        RegrSyy => Some(yy),
        RegrSxy => Some(xy),
        RegrSlope => Some(ratio(xy, xx)),
        RegrIntercept => Some(ratio(xy, xx)).filter(|slope| !slope.is_nan()).map(|slope| y - slope * x),
        RegrR2 => (xx != 0.0).then(|| if yy == 0.0 { 1.0 } else { correlation().powi(2) }),
        _ => None,
    }
}
