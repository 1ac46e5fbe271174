//! The partitioners that are not the shuffle's own: Hadoop's, and one that a Rust program supplies.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float32Type, Float64Type};

use crate::data::key::{KeyColumn, KeyValues};
use crate::error::Result;

/// Chooses each row's reducer, as Hadoop's `Partitioner` does.
///
/// Once registered under a name, it is used as `DISTRIBUTE BY name(key, …)`, with `reducers` set.
/// It is not called when there is one reducer.
pub trait Partitioner: Send + Sync {
    /// A number below `reducers` for each row of `keys`, the arguments' columns. Text arrives as
    /// `StringViewArray`. A row must get the same number every time that it is asked about.
    fn partition(&self, keys: &[ArrayRef], reducers: usize) -> Result<Vec<usize>>;
}

/// Each row's reducer under Hadoop's `HashPartitioner`. It has no hash for several columns, so
/// theirs are folded as Hive does.
pub fn hadoop_partitions(keys: &[ArrayRef], rows: usize, reducers: usize) -> Vec<i32> {
    let mut hashes = vec![0i32; rows];
    for key in keys {
        let column = KeyColumn::new(key);
        for (row, hash) in hashes.iter_mut().enumerate() {
            let code = if column.is_null(row) { 0 } else { hash_code(key, &column.cells, row) };
            *hash = hash.wrapping_mul(31).wrapping_add(code);
        }
    }
    hashes.into_iter().map(|hash| (hash & i32::MAX) % reducers as i32).collect()
}

/// The `hashCode` of the Writable that matches a value. Adding zero gives `-0.0` that of `0.0`.
fn hash_code(key: &ArrayRef, cells: &KeyValues, row: usize) -> i32 {
    match (key.data_type(), cells) {
        (DataType::Boolean, _) => i32::from(!key.as_boolean().value(row)),
        (DataType::Float32, _) => match key.as_primitive::<Float32Type>().value(row) {
            number if number.is_nan() => 0x7fc0_0000,
            number => (number + 0.0).to_bits() as i32,
        },
        (DataType::Float64, _) => match key.as_primitive::<Float64Type>().value(row) {
            number if number.is_nan() => 0,
            number => number.to_bits() as i32,
        },
        (_, KeyValues::Narrow(cells)) => cells[row],
        (_, KeyValues::Wide(cells)) => cells[row] as i32,
        (_, KeyValues::Huge(cells)) => cells[row] as i32,
        (_, KeyValues::Bytes(cells)) => {
            cells.get(row).iter().fold(1, |hash: i32, &byte| hash.wrapping_mul(31).wrapping_add((byte as i8).into()))
        }
    }
}
