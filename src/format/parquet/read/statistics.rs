//! What a footer's statistics say for certain about a column.

use std::sync::Arc;

use arrow::array::*;
use parquet::basic::{ColumnOrder, SortOrder, Type};
use parquet::file::statistics::Statistics;

use super::convert::{Leaf, StoredAs};
use super::footer::Footer;
use crate::data::Value;
use crate::expr::Bounds;

pub fn bounds(footer: &Footer, group: usize, leaf: usize) -> Option<Bounds> {
    let chunk = footer.metadata.row_group(group).column(leaf);
    let (known, meaning) = (chunk.statistics()?, &footer.leaves[leaf]);
    let is_trusted = match footer.metadata.file_metadata().column_order(leaf) {
        ColumnOrder::UNKNOWN => false,
        _ if matches!(meaning.stored_as, StoredAs::Int96 | StoredAs::LongDecimal(_)) => false,
        // The older fields compare everything as signed numbers, even the bytes of text and decimals.
        _ if known.is_min_max_deprecated() => {
            !matches!(meaning.physical, Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY)
                && !meaning.data_type.is_unsigned_integer()
        }
        _ => chunk.column_descr().sort_order() != SortOrder::UNDEFINED,
    };
    let bound = |bytes: Option<&[u8]>| bytes.filter(|_| is_trusted).and_then(|bytes| value(bytes, meaning));
    let (min, max) = match (bound(known.min_bytes_opt()), bound(known.max_bytes_opt())) {
        // A writer that let NaN into one bound may have left the other anywhere.
        (Some(Value::Float(min)), Some(Value::Float(max))) if min.get() <= max.get() => {
            (Value::float(-(0.0 - min.get())), Value::float(max.get() + 0.0))
        }
        (Some(Value::Float(_)), _) | (_, Some(Value::Float(_))) => (Value::Null, Value::Null),
        (Some(min), Some(max)) if min > max => (Value::Null, Value::Null),
        (min, max) => (min.unwrap_or(Value::Null), max.unwrap_or(Value::Null)),
    };
    let nulls = known.null_count_opt();
    Some(Bounds { min, max, may_be_null: nulls != Some(0), may_be_valid: nulls != Some(chunk.num_values() as u64) })
}

/// A bound's value. Text that was cut inside a character has none.
fn value(bytes: &[u8], leaf: &Leaf) -> Option<Value> {
    let physical: ArrayRef = match leaf.physical {
        Type::BOOLEAN => return Some(Value::Boolean(*bytes.first()? != 0)),
        Type::INT32 => Arc::new(Int32Array::from(vec![i32::from_ne_bytes(bytes.try_into().ok()?)])),
        Type::INT64 => Arc::new(Int64Array::from(vec![i64::from_ne_bytes(bytes.try_into().ok()?)])),
        Type::FLOAT => Arc::new(Float32Array::from(vec![f32::from_ne_bytes(bytes.try_into().ok()?)])),
        Type::DOUBLE => Arc::new(Float64Array::from(vec![f64::from_ne_bytes(bytes.try_into().ok()?)])),
        _ => Arc::new(BinaryArray::from(vec![bytes])),
    };
    Some(Value::at(&leaf.convert(physical).ok()?, 0))
}

/// A bound on a column's distinct values: the range of its integers, or the sum of its groups' counts.
pub fn distinct(footer: &Footer, leaf: usize) -> Option<u64> {
    let groups = || footer.metadata.row_groups().iter().map(|group| group.column(leaf).statistics());
    let counted = groups().try_fold(0u64, |sum, known| sum.checked_add(known?.distinct_count_opt()?));
    let range = groups().try_fold((i64::MAX, i64::MIN), |(least, greatest), known| {
        let (min, max) = match known? {
            Statistics::Boolean(_) => (0, 1),
            Statistics::Int32(known) => ((*known.min_opt()?).into(), (*known.max_opt()?).into()),
            Statistics::Int64(known) => (*known.min_opt()?, *known.max_opt()?),
            _ => return None,
        };
        (min <= max).then_some((least.min(min), greatest.max(max)))
    });
    counted.into_iter().chain(range.map(|(least, greatest)| greatest.abs_diff(least).saturating_add(1))).min()
}
