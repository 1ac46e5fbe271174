//! `IN` over constants.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::DataType;
use foldhash::HashSet;

use super::order::{canonical, compare};
use super::tree::Comparison;
use super::word::words;
use crate::data::Value;
use crate::error::Result;

/// Up to this many vectorized comparisons beat a look-up for each row.
const FEW: usize = 4;
/// Integers within a range this wide are a bitmap, which stays in the cache.
const DENSE_BITS: u64 = 1 << 20;

pub struct Members {
    set: Set,
    has_null: bool,
}

enum Set {
    Few(Vec<ArrayRef>),
    /// The least member, and a bit for each number from it on.
    Dense(i64, BooleanBuffer),
    Integers(HashSet<i64>),
    Texts(HashSet<String>),
    Values(HashSet<Value>),
}

impl Members {
    pub fn new(values: &[Value], data_type: &DataType) -> Result<Self> {
        let valid: Vec<_> = values.iter().filter(|value| **value != Value::Null).collect();
        let column = canonical(&Value::column(&valid, data_type)?)?;
        let set = match valid.first() {
            _ if valid.len() <= FEW => Set::Few((0..valid.len()).map(|at| column.slice(at, 1)).collect()),
            Some(Value::Integer(_)) if data_type.primitive_width() <= Some(8) => {
                let set: HashSet<i64> = words::<i64>(&column).iter().copied().collect();
                match (set.iter().min(), set.iter().max()) {
                    (Some(&least), Some(&most)) if most.abs_diff(least) < DENSE_BITS => {
                        let mut bits = vec![false; most.abs_diff(least) as usize + 1];
                        set.iter().for_each(|number| bits[number.abs_diff(least) as usize] = true);
                        Set::Dense(least, bits.into())
                    }
                    _ => Set::Integers(set),
                }
            }
            Some(Value::Text(_)) if data_type.is_string() => {
                Set::Texts(column.as_string_view().iter().flatten().map(String::from).collect())
            }
            _ => Set::Values((0..valid.len()).map(|at| Value::at(&column, at)).collect()),
        };
        Ok(Self { set, has_null: valid.len() < values.len() })
    }

    /// For each row of a plain column, whether it is a member. A NULL member makes false unknown.
    pub fn contain(&self, column: &ArrayRef) -> Result<BooleanArray> {
        let rows = column.len();
        let found = match &self.set {
            Set::Few(members) => members.iter().try_fold(BooleanBuffer::new_unset(rows), |found, member| {
                compare(Comparison::Equal, column, member).map(|equal| &found | equal.values())
            })?,
            Set::Dense(least, bits) => {
                let numbers = words::<i64>(column);
                BooleanBuffer::collect_bool(rows, |row| {
                    let at = numbers[row].wrapping_sub(*least) as u64;
                    at < bits.len() as u64 && bits.value(at as usize)
                })
            }
            Set::Integers(set) => {
                let numbers = words::<i64>(column);
                BooleanBuffer::collect_bool(rows, |row| set.contains(&numbers[row]))
            }
            Set::Texts(set) => {
                let texts = column.as_string_view();
                BooleanBuffer::collect_bool(rows, |row| set.contains(texts.value(row)))
            }
            Set::Values(set) => {
                let column = canonical(column)?;
                BooleanBuffer::collect_bool(rows, |row| set.contains(&Value::at(&column, row)))
            }
        };
        let unknown = self.has_null.then(|| NullBuffer::new(found.clone()));
        Ok(BooleanArray::new(found, NullBuffer::union(column.logical_nulls().as_ref(), unknown.as_ref())))
    }
}
