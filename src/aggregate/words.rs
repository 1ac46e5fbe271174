//! Columns as integers that order like their values, so that one loop serves many types. Unlike the
//! cells of a key, these can be turned back into the values.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{Buffer, ScalarBuffer};
use arrow::datatypes::*;

use crate::data::Value;
use crate::data::key::natives;
use crate::error::Result;

/// A column's values, with any value in place of a NULL. NaN is the greatest.
#[derive(Debug, Clone)]
pub enum Words {
    Narrow(ScalarBuffer<i32>),
    Wide(ScalarBuffer<i64>),
}

impl Words {
    pub fn suit(data_type: &DataType) -> bool {
        *data_type == DataType::Boolean || data_type.primitive_width().is_some_and(|bytes| bytes <= 8)
    }

    /// For a type that [`Words::suit`]. [`column_of`] gives the values back.
    pub fn of(column: &dyn Array) -> Self {
        fn narrow<T: ArrowNativeType + Into<i32>>(column: &dyn Array) -> Words {
            Words::Narrow(mapped(column, T::into))
        }
        match column.data_type() {
            DataType::Boolean => Self::Narrow(column.as_boolean().values().iter().map(i32::from).collect()),
            DataType::Int8 => narrow::<i8>(column),
            DataType::Int16 => narrow::<i16>(column),
            DataType::UInt8 => narrow::<u8>(column),
            DataType::UInt16 => narrow::<u16>(column),
            DataType::Int32 | DataType::Date32 => Self::Narrow(natives(column)),
            DataType::UInt32 => Self::Wide(mapped::<u32, _>(column, i64::from)),
            DataType::UInt64 => Self::Wide(mapped(column, |bits: i64| bits ^ i64::MIN)),
            DataType::Float32 => Self::Wide(mapped(column, |number: f32| float_word(number.into()))),
            DataType::Float64 => Self::Wide(mapped(column, float_word)),
            _ => Self::Wide(natives(column)),
        }
    }

    pub fn wide(self) -> ScalarBuffer<i64> {
        match self {
            Self::Narrow(words) => words.iter().map(|&word| i64::from(word)).collect::<Vec<_>>().into(),
            Self::Wide(words) => words,
        }
    }
}

fn mapped<T: ArrowNativeType, U: ArrowNativeType>(column: &dyn Array, map: impl Fn(T) -> U) -> ScalarBuffer<U> {
    natives::<T>(column).iter().map(|&value| map(value)).collect::<Vec<_>>().into()
}

/// Reverses the order of negative numbers' bits. It is its own inverse.
fn flip(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

fn float_word(number: f64) -> i64 {
    flip(if number.is_nan() { f64::NAN.abs() } else { number }.to_bits() as i64)
}

fn word_float(word: i64) -> f64 {
    f64::from_bits(flip(word) as u64)
}

/// The column whose [`Words`] these are.
pub fn column_of(words: impl ExactSizeIterator<Item = i64>, data_type: &DataType) -> Result<ArrayRef> {
    let rows = words.len();
    macro_rules! buffer {
        ($map:expr) => {
            Buffer::from_vec(words.map($map).collect::<Vec<_>>())
        };
    }
    let buffer = match (data_type, data_type.primitive_width()) {
        (DataType::Boolean, _) => return Ok(Arc::new(BooleanArray::new(words.map(|word| word != 0).collect(), None))),
        (DataType::Float32, _) => buffer!(|word| word_float(word) as f32),
        (DataType::Float64, _) => buffer!(word_float),
        (DataType::UInt64, _) => buffer!(|word| word ^ i64::MIN),
        (_, Some(1)) => buffer!(|word| word as i8),
        (_, Some(2)) => buffer!(|word| word as i16),
        (_, Some(4)) => buffer!(|word| word as i32),
        _ => buffer!(|word| word),
    };
    Ok(make_array(ArrayData::builder(data_type.clone()).len(rows).add_buffer(buffer).build()?))
}

/// The value whose word this is.
pub fn value_of(word: i64, data_type: &DataType) -> Value {
    match data_type {
        DataType::Boolean => Value::Boolean(word != 0),
        DataType::Float32 | DataType::Float64 => Value::float(word_float(word)),
        DataType::UInt64 => Value::Integer(((word ^ i64::MIN) as u64).into()),
        _ => Value::Integer(word.into()),
    }
}
