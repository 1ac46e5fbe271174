//! What SQL tests cannot show: the accuracy of states, and that merging them loses nothing.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array, Float64Array, Int64Array, StringViewArray};
use arrow::datatypes::DataType;

use super::call::QuantileMethod;
use super::*;
use crate::data::types::{HUGEINT, TEXT};
use crate::data::{Batch, Float, Value};
use crate::error::Result;
use crate::expr::Expr;

fn bound(name: &str, data_type: DataType) -> AggregateCall {
    call(name, vec![Expr::Column(0, data_type)]).unwrap()
}

/// The result for one group, whose rows are folded in stretches that are then merged.
fn merged(call: &AggregateCall, column: &ArrayRef, stretch_rows: usize) -> Result<Value> {
    let new = || Accumulator::new(std::slice::from_ref(call));
    let (mut part, mut whole) = (new()?, new()?);
    for rows in Batch::new(vec![column.clone()], column.len()).chunks(stretch_rows) {
        part.update(&rows, &vec![0; rows.rows], 1)?;
        whole.merge(&part.take_states()?, &[0], 1)?;
    }
    Ok(Value::at(&whole.take_results()?.columns[0], 0))
}

fn number(value: Result<Value>) -> f64 {
    match value.unwrap() {
        Value::Float(number) => number.get(),
        Value::Integer(number) => number as f64,
        other => panic!("{other:?} is not a number"),
    }
}

/// The numbers below `count`, which is a prime, out of order.
fn shuffled(count: i64) -> impl Iterator<Item = i64> {
    (0..count).map(move |at| at * 7919 % count)
}

#[test]
fn calls_share_their_states() {
    let calls = ["sum", "avg", "count", "var_pop", "stddev"].map(|name| bound(name, DataType::Float64));
    let accumulator = Accumulator::new(&calls).unwrap();
    // A total, the rows, the skipped rows, and three moments.
    assert_eq!((accumulator.inputs().len(), accumulator.state_types().len()), (1, 6));
}

#[test]
fn variance_survives_a_large_mean() {
    let column: ArrayRef = Arc::new(Float64Array::from_iter_values(shuffled(1009).map(|n| 1e12 + n as f64)));
    for stretch_rows in [1, 100, 1009] {
        let variance = number(merged(&bound("var_pop", DataType::Float64), &column, stretch_rows));
        assert!((variance / ((1009.0 * 1009.0 - 1.0) / 12.0) - 1.0).abs() < 1e-6, "{variance}");
    }
}

#[test]
fn shape_is_the_same_however_it_is_merged() {
    let column: ArrayRef = Arc::new(Float64Array::from_iter_values(shuffled(101).map(|n| (n * n) as f64)));
    for name in ["skewness", "kurtosis"] {
        let [few, all] = [7, 101].map(|rows| number(merged(&bound(name, DataType::Float64), &column, rows)));
        assert!((few - all).abs() < 1e-12, "{name}: {few} and {all}");
    }
}

#[test]
fn a_sum_is_exact_up_to_38_digits_and_then_an_error() {
    let column: ArrayRef = Arc::new(Int64Array::from(vec![i64::MAX; 3000]));
    for stretch_rows in [1, 1000] {
        let sum = merged(&bound("sum", DataType::Int64), &column, stretch_rows).unwrap();
        assert_eq!(sum, Value::Integer(3000 * i128::from(i64::MAX)));
    }
    for count in [2, 5] {
        let column: ArrayRef = Arc::new(Decimal128Array::from(vec![6 * 10i128.pow(37); count]).with_data_type(HUGEINT));
        assert!(merged(&bound("sum", HUGEINT), &column, 3).unwrap_err().message().contains("38 digits"));
    }
}

#[test]
fn a_distinct_count_is_close_and_does_not_depend_on_merging() {
    for count in [509, 521, 5003, 100_003] {
        let column: ArrayRef = Arc::new(Int64Array::from_iter_values(shuffled(count).chain(0..count / 2)));
        let call = bound("approx_count_distinct", DataType::Int64);
        let [small, large] = [300, 50_000].map(|rows| number(merged(&call, &column, rows)));
        assert_eq!(small, large);
        assert!((small / count as f64 - 1.0).abs() <= if count <= 512 { 0.0 } else { 0.05 }, "{small} for {count}");
    }
}

#[test]
fn an_approximate_quantile_is_close_and_does_not_depend_on_merging() {
    // A narrow band far from zero, as timestamps are, and two wild values.
    let numbers = shuffled(50_021).map(|n| 1e15 + n as f64).chain([-1e300, 1e300]);
    let column: ArrayRef = Arc::new(Float64Array::from_iter_values(numbers));
    let quantiles = Quantiles { method: QuantileMethod::Approximate, fractions: vec![Float::new(0.9)], list: false };
    let call = AggregateCall { function: AggregateFunction::Quantile(quantiles), ..bound("sum", DataType::Float64) };
    let [small, large] = [1000, 20_000].map(|rows| number(merged(&call, &column, rows)));
    assert_eq!(small, large);
    assert!((small - 1e15 - 45_019.0).abs() < 50.0, "{small}");
}

/// Joins texts in input order, or with `miscount`, breaks its promise.
struct Chain {
    miscount: bool,
}

impl Aggregate for Chain {
    type State = String;

    fn result_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(TEXT)
    }

    fn update(&self, states: &mut [String], groups: &[usize], args: &[ArrayRef]) -> Result<()> {
        groups.iter().zip(args[0].as_string_view()).for_each(|(&group, text)| states[group] += text.unwrap_or("?"));
        Ok(())
    }

    fn merge(&self, state: &mut String, later: String) -> Result<()> {
        *state += &later;
        Ok(())
    }

    fn finish(&self, states: Vec<String>, _: &DataType) -> Result<ArrayRef> {
        Ok(Arc::new(StringViewArray::from_iter_values(&states[usize::from(self.miscount)..])))
    }

    fn heap_bytes(&self, state: &String) -> usize {
        state.len()
    }

    fn encode(&self, state: &String, bytes: &mut Vec<u8>) {
        bytes.extend(state.bytes());
    }

    fn decode(&self, bytes: &[u8]) -> Result<String> {
        Ok(String::from_utf8_lossy(bytes).into())
    }
}

#[test]
fn a_custom_aggregate_is_merged_in_order_measured_and_checked() {
    let chain = |miscount| custom_call(&register("chain", Chain { miscount }), vec![Expr::Column(0, TEXT)]).unwrap();
    let column: ArrayRef = Arc::new(StringViewArray::from(vec![Some("a"), None, Some("b"), Some("c"), Some("d")]));
    assert_eq!(merged(&chain(false), &column, 2).unwrap(), Value::Text("a?bcd".into()));
    assert!(merged(&chain(true), &column, 2).unwrap_err().message().starts_with("chain finished 1 states"));

    let (mut accumulator, rows) = (Accumulator::new(&[chain(false)]).unwrap(), Batch::new(vec![column], 5));
    accumulator.update(&rows, &[0; 5], 1).unwrap();
    let before = accumulator.bytes();
    accumulator.update(&rows, &[0; 5], 1).unwrap();
    assert_eq!(accumulator.bytes(), before + 5);
}
