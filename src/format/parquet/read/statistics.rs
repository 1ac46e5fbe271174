//! What a footer's statistics say for certain about a column.

use std::sync::Arc;

use arrow::array::*;
use parquet::basic::{ColumnOrder, SortOrder, Type};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::statistics::Statistics;

use super::convert::{Leaf, StoredAs};
use crate::data::Value;
use crate::data::types::TEXT;
use crate::expr::Bounds;
use crate::format::statistics::{ColumnStatistics, Statistic};

/// What all row groups together say of a leaf that is not nested.
pub fn of_column(metadata: &ParquetMetaData, leaf: usize, meaning: &Leaf) -> ColumnStatistics {
    let mut all = ColumnStatistics::of_constant(&Value::Null, 0);
    for group in 0..metadata.num_row_groups() {
        let chunk = metadata.row_group(group).column(leaf);
        let (rows, known) = (chunk.num_values() as u64, chunk.statistics());
        let nulls = known.and_then(Statistics::null_count_opt).filter(|&nulls| nulls <= rows);
        let nulls = if meaning.is_optional { nulls } else { Some(0) };
        if rows == 0 || nulls == Some(rows) || meaning.data_type.is_null() {
            all.add(ColumnStatistics::of_constant(&Value::Null, rows));
            continue;
        }
        // The bounds of floats leave NaN out, and the sign of a zero. Those of bytes may be cut short.
        let bound = |value: Value, is_exact: fn(&Statistics) -> bool| match value {
            Value::Null => Statistic::Unknown,
            Value::Float(_) => Statistic::Estimate(value),
            _ => Statistic::new(value, known.is_some_and(is_exact)),
        };
        let (min, max) =
            bounds(metadata, group, leaf, meaning).map_or((Value::Null, Value::Null), |it| (it.min, it.max));
        all.add(ColumnStatistics {
            min: bound(min, Statistics::min_is_exact),
            max: bound(max, Statistics::max_is_exact),
            nulls: nulls.map_or(Statistic::Unknown, Statistic::Exact),
            ..ColumnStatistics::default()
        });
    }
    ColumnStatistics { distinct: distinct(metadata, leaf).into(), ..all }
}

pub fn bounds(metadata: &ParquetMetaData, group: usize, leaf: usize, meaning: &Leaf) -> Option<Bounds> {
    let chunk = metadata.row_group(group).column(leaf);
    let known = chunk.statistics()?;
    // The older fields compare everything as signed numbers, even the bytes of text and decimals.
    let is_signed = !matches!(meaning.physical, Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY)
        && !meaning.data_type.is_unsigned_integer();
    let is_trusted = is_ordered(metadata, leaf, meaning) && (is_signed || !known.is_min_max_deprecated());
    let (min, max) =
        range(known.min_bytes_opt().filter(|_| is_trusted), known.max_bytes_opt().filter(|_| is_trusted), meaning);
    let nulls = known.null_count_opt();
    Some(Bounds { min, max, may_be_null: nulls != Some(0), may_be_valid: nulls != Some(chunk.num_values() as u64) })
}

/// Whether a leaf's bounds are in the order of its values in the engine.
pub fn is_ordered(metadata: &ParquetMetaData, leaf: usize, meaning: &Leaf) -> bool {
    let file = metadata.file_metadata();
    file.column_order(leaf) != ColumnOrder::UNKNOWN
        && file.schema_descr().columns()[leaf].sort_order() != SortOrder::UNDEFINED
        && !matches!(meaning.stored_as, StoredAs::Int96 | StoredAs::LongDecimal(_))
}

/// The values of two stored bounds. NULL stands for one that is unknown.
pub fn range(min: Option<&[u8]>, max: Option<&[u8]>, meaning: &Leaf) -> (Value, Value) {
    let bound = |bytes: Option<&[u8]>| bytes.and_then(|bytes| value(bytes, meaning));
    match (bound(min), bound(max)) {
        // A writer that let NaN into one bound may have left the other anywhere.
        (Some(Value::Float(min)), Some(Value::Float(max))) if min.get() <= max.get() => {
            (Value::float(-(0.0 - min.get())), Value::float(max.get() + 0.0))
        }
        (Some(Value::Float(_)), _) | (_, Some(Value::Float(_))) => (Value::Null, Value::Null),
        (Some(min), Some(max)) if min > max => (Value::Null, Value::Null),
        (min, max) => (min.unwrap_or(Value::Null), max.unwrap_or(Value::Null)),
    }
}

/// A bound's value. Text that was cut inside a character has none.
fn value(bytes: &[u8], leaf: &Leaf) -> Option<Value> {
    let is_signed = leaf.stored_as == StoredAs::Itself && !leaf.data_type.is_unsigned_integer();
    let fills = |width: usize| is_signed && leaf.data_type.primitive_width() >= Some(width);
    let physical: ArrayRef = match leaf.physical {
        // A footer may have a million bounds, so the usual ones go without an array.
        Type::INT32 if fills(4) => return Some(Value::Integer(i32::from_ne_bytes(bytes.try_into().ok()?).into())),
        Type::INT64 if fills(8) => return Some(Value::Integer(i64::from_ne_bytes(bytes.try_into().ok()?).into())),
        Type::DOUBLE if fills(8) => return Some(Value::float(f64::from_ne_bytes(bytes.try_into().ok()?))),
        Type::BYTE_ARRAY if leaf.is_text() && leaf.data_type == TEXT => {
            return Some(Value::Text(str::from_utf8(bytes).ok()?.into()));
        }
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
fn distinct(metadata: &ParquetMetaData, leaf: usize) -> Option<u64> {
    let groups = || metadata.row_groups().iter().map(|group| group.column(leaf).statistics());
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
