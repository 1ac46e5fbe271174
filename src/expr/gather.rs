//! Rows of columns by position, within the [`limit`] on a result's size.
//!
//! Inside an expression, a column that holds lists may be *shared*: a `Dictionary(Int32, _)` whose rows
//! repeat a list without copying it, as a lambda's items repeat a list that it reads.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Int32Type};

use super::limit;
use crate::error::Result;

/// Whether a copy of a row can be of any size. That of a text is only its view.
pub fn holds_lists(data_type: &DataType) -> bool {
    match data_type {
        DataType::List(_) | DataType::Map(..) => true,
        DataType::Struct(fields) => fields.iter().any(|field| holds_lists(field.data_type())),
        _ => false,
    }
}

/// The bytes that a copy of some of the column's rows takes.
fn sizer(column: &dyn Array) -> Box<dyn Fn(Range<usize>) -> usize + '_> {
    let (offsets, items) = match column.data_type() {
        DataType::List(_) => (column.as_list::<i32>().value_offsets(), sizer(column.as_list::<i32>().values())),
        DataType::Map(..) => (column.as_map().value_offsets(), sizer(column.as_map().entries())),
        DataType::Struct(_) => {
            let fields: Vec<_> = column.as_struct().columns().iter().map(|field| sizer(field)).collect();
            return Box::new(move |rows| fields.iter().map(|field| field(rows.clone())).sum());
        }
        flat => {
            let width =
                flat.primitive_width().unwrap_or(if *flat == DataType::Boolean { 1 } else { size_of::<u128>() });
            return Box::new(move |rows| rows.len() * width);
        }
    };
    Box::new(move |rows| {
        size_of::<i32>() * rows.len() + items(offsets[rows.start] as usize..offsets[rows.end] as usize)
    })
}

/// The rows of `column` at `positions`, which may all be NULL if it is empty.
pub fn take(column: &dyn Array, positions: &UInt32Array) -> Result<ArrayRef> {
    if column.is_empty() {
        return Ok(new_null_array(column.data_type(), positions.len()));
    } else if holds_lists(column.data_type()) {
        let bytes = sizer(column);
        limit::check(positions.iter().flatten().map(|at| bytes(at as usize..at as usize + 1)).sum())?;
    }
    Ok(arrow::compute::take(column, positions, None)?)
}

/// As [`take`] for `positions` with no NULL, and shared if that saves copying lists.
pub fn share(column: &ArrayRef, positions: &UInt32Array) -> Result<ArrayRef> {
    if !holds_lists(column.data_type()) || column.len() >= positions.len() {
        return take(column, positions);
    }
    let nulls = column
        .nulls()
        .map(|nulls| NullBuffer::from_iter(positions.values().iter().map(|&at| nulls.is_valid(at as usize))));
    Ok(Arc::new(DictionaryArray::try_new(
        Int32Array::new(positions.values().inner().clone().into(), nulls),
        column.clone(),
    )?))
}

pub fn is_shared(column: &dyn Array) -> bool {
    matches!(column.data_type(), DataType::Dictionary(_, values) if values.is_nested())
}

/// A shared column with a copy in each row. Any other stays as it is.
pub fn unshare(column: ArrayRef) -> Result<ArrayRef> {
    match column.as_dictionary_opt::<Int32Type>().filter(|_| is_shared(&column)) {
        Some(shared) => take(
            shared.values(),
            &UInt32Array::new(shared.keys().values().inner().clone().into(), shared.nulls().cloned()),
        ),
        None => Ok(column),
    }
}

/// The column with `rows` rows, which repeats a constant.
pub fn broadcast(column: &ArrayRef, rows: usize) -> Result<ArrayRef> {
    if column.len() == rows { Ok(column.clone()) } else { take(column, &vec![0; rows].into()) }
}

/// The columns' rows one after another, and where each column starts.
pub fn chain(columns: &[ArrayRef]) -> Result<(ArrayRef, Vec<usize>)> {
    let starts = columns.iter().scan(0, |end, column| Some(std::mem::replace(end, *end + column.len())));
    Ok((crate::data::concat(columns)?, starts.collect()))
}
