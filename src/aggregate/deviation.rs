//! `mad`, the median of the values' distances from their median.

use arrow::array::{Array, ArrayRef, ListArray};
use arrow::datatypes::{DataType, Field};

use super::call::{AggregateCall, AggregateFunction, Quantiles};
use super::totals::NANOS_PER_DAY;
use crate::data::Value;
use crate::data::types::INTERVAL;
use crate::error::Result;
use crate::expr::tree::Expr;

/// The two calls that a `mad` is made of: the median of its values, and that of their [`distances`].
pub fn medians(call: &AggregateCall) -> [AggregateCall; 2] {
    [call.args[0].data_type(), call.data_type.clone()].map(|data_type| {
        AggregateCall::new(
            AggregateFunction::Quantile(Quantiles::median()),
            vec![Expr::Column(0, data_type.clone())],
            data_type,
        )
    })
}

/// How far each value is from the median that is given for its row.
pub fn distances(values: &dyn Array, median: impl Fn(usize) -> Value, to: &DataType) -> Result<ArrayRef> {
    let distance = |row: usize| match (Value::at(values, row), median(row)) {
        (Value::Float(value), Value::Float(median)) => Value::float((value.get() - median.get()).abs()),
        (Value::Integer(micros), Value::Integer(median)) if *to == INTERVAL => {
            let nanos = 1000 * (micros - median).abs();
            Value::Interval(0, (nanos / NANOS_PER_DAY) as i32, (nanos % NANOS_PER_DAY) as i64)
        }
        (Value::Integer(value), Value::Integer(median)) => {
            Value::Integer(value.saturating_sub(median).saturating_abs())
        }
        _ => Value::Null,
    };
    // A stretch at a time, since a value takes several times the room of its cell.
    let stretches = (0..values.len().max(1)).step_by(4096).map(|start| {
        let stretch: Vec<_> = (start..values.len().min(start + 4096)).map(distance).collect();
        Value::column(&Vec::from_iter(&stretch), to)
    });
    crate::data::concat(&stretches.collect::<Result<Vec<_>>>()?)
}

/// Each list, with the distance from its median in place of each item.
pub fn lists_of_distances(lists: &ListArray, medians: &dyn Array, to: &DataType) -> Result<ListArray> {
    let median = |item: usize| match lists.value_offsets().partition_point(|&start| start as usize <= item) {
        after if (1..=lists.len()).contains(&after) => Value::at(medians, after - 1),
        _ => Value::Null,
    };
    let field = Field::new_list_field(to.clone(), true).into();
    Ok(ListArray::try_new(
        field,
        lists.offsets().clone(),
        distances(lists.values(), median, to)?,
        lists.nulls().cloned(),
    )?)
}
