//! Single values, for literals, bounds and keys. Rows never travel in this form.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::*;
use serde::{Deserialize, Serialize};

use super::{json, types};
use crate::error::{Error, Result};

/// A value without its type. Values of one type compare as SQL sorts them, NULL last.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Value {
    Boolean(bool),
    /// Any type that is stored as an integer: unscaled for a DECIMAL, days for a DATE, ticks for a time.
    Integer(i128),
    Float(Float),
    /// VARCHAR, or a JSON document.
    Text(String),
    Blob(Vec<u8>),
    /// Months, days and nanoseconds.
    Interval(i32, i32, i64),
    /// A list's items, a struct's fields, or a map's entries as pairs.
    Nested(Vec<Value>),
    Null,
}

/// A double as bits that order like the number, with NaN greatest. This survives JSON, as NaN would not.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Float(u64);

impl Float {
    pub fn new(number: f64) -> Self {
        let bits = if number.is_nan() { f64::NAN.abs() } else { number }.to_bits();
        Self(if bits >> 63 == 0 { bits | 1 << 63 } else { !bits })
    }

    pub fn get(self) -> f64 {
        f64::from_bits(if self.0 >> 63 == 1 { self.0 & !(1 << 63) } else { !self.0 })
    }
}

/// A value with its type.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Scalar {
    pub value: Value,
    pub data_type: DataType,
}

impl Scalar {
    pub fn new(value: Value, data_type: DataType) -> Self {
        Self { value, data_type }
    }

    /// A column that holds this value `rows` times.
    pub fn repeat(&self, rows: usize) -> Result<ArrayRef> {
        let one = Value::column(&[&self.value], &self.data_type)?;
        if rows == 1 { Ok(one) } else { Ok(arrow::compute::take(&one, &UInt32Array::from(vec![0; rows]), None)?) }
    }
}

/// Expands `$body!(ArrowType)` for the integer-backed type that `$data_type` names.
macro_rules! match_integer {
    ($data_type:expr, $body:ident, $other:expr) => {
        match $data_type {
            DataType::Int8 => $body!(Int8Type),
            DataType::Int16 => $body!(Int16Type),
            DataType::Int32 => $body!(Int32Type),
            DataType::Int64 => $body!(Int64Type),
            DataType::UInt8 => $body!(UInt8Type),
            DataType::UInt16 => $body!(UInt16Type),
            DataType::UInt32 => $body!(UInt32Type),
            DataType::UInt64 => $body!(UInt64Type),
            DataType::Decimal64(..) => $body!(Decimal64Type),
            DataType::Decimal128(..) => $body!(Decimal128Type),
            DataType::Date32 => $body!(Date32Type),
            DataType::Time64(_) => $body!(Time64MicrosecondType),
            DataType::Timestamp(TimeUnit::Nanosecond, _) => $body!(TimestampNanosecondType),
            DataType::Timestamp(TimeUnit::Millisecond, _) => $body!(TimestampMillisecondType),
            DataType::Timestamp(TimeUnit::Second, _) => $body!(TimestampSecondType),
            DataType::Timestamp(..) => $body!(TimestampMicrosecondType),
            _ => $other,
        }
    };
}

impl Value {
    pub fn float(number: f64) -> Self {
        Self::Float(Float::new(number))
    }

    /// The value in one row of a column.
    pub fn at(column: &dyn Array, row: usize) -> Self {
        macro_rules! integer {
            ($t:ty) => {
                Self::Integer(column.as_primitive::<$t>().value(row).into())
            };
        }
        let items = |items: &dyn Array| Self::Nested((0..items.len()).map(|item| Self::at(items, item)).collect());
        match column.data_type() {
            _ if column.is_null(row) => Self::Null,
            _ if let Some(documents) = json::documents(column) => Self::at(documents, row),
            DataType::Boolean => Self::Boolean(column.as_boolean().value(row)),
            DataType::Float32 => Self::float(column.as_primitive::<Float32Type>().value(row).into()),
            DataType::Float64 => Self::float(column.as_primitive::<Float64Type>().value(row)),
            DataType::Utf8View => Self::Text(column.as_string_view().value(row).into()),
            DataType::BinaryView => Self::Blob(column.as_binary_view().value(row).into()),
            DataType::Dictionary(..) => {
                let coded = column.as_dictionary::<Int32Type>();
                Self::at(coded.values(), coded.keys().value(row) as usize)
            }
            DataType::Interval(_) => {
                let span = column.as_primitive::<IntervalMonthDayNanoType>().value(row);
                Self::Interval(span.months, span.days, span.nanoseconds)
            }
            DataType::List(_) => items(&column.as_list::<i32>().value(row)),
            DataType::Map(..) => items(&column.as_map().value(row)),
            DataType::Struct(_) => {
                Self::Nested(column.as_struct().columns().iter().map(|field| Self::at(field, row)).collect())
            }
            other => match_integer!(other, integer, Self::Null),
        }
    }

    /// A column of these values, which must all be NULL or fit `data_type`.
    pub fn column(values: &[&Value], data_type: &DataType) -> Result<ArrayRef> {
        macro_rules! collect {
            ($array:ty, $pattern:pat => $value:expr) => {
                values.iter().map(|value| if let $pattern = value { Some($value) } else { None }).collect::<$array>()
            };
        }
        macro_rules! integer {
            ($t:ty) => {
                Arc::new(collect!(PrimitiveArray<$t>, Value::Integer(n) => *n as <$t as ArrowPrimitiveType>::Native)
                    .with_data_type(data_type.clone()))
            };
        }
        let nulls = || Some(values.iter().map(|value| **value != Value::Null).collect::<NullBuffer>());
        let offsets = || OffsetBuffer::from_lengths(values.iter().map(|value| value.items().len()));
        let items = || values.iter().flat_map(|value| value.items()).collect::<Vec<_>>();
        Ok(match data_type {
            DataType::Null => Arc::new(NullArray::new(values.len())),
            DataType::Boolean => Arc::new(collect!(BooleanArray, Value::Boolean(truth) => *truth)),
            DataType::Float32 => Arc::new(collect!(Float32Array, Value::Float(number) => number.get() as f32)),
            DataType::Float64 => Arc::new(collect!(Float64Array, Value::Float(number) => number.get())),
            _ if *data_type == types::TEXT || types::is_json(data_type) => {
                json::wrap(collect!(StringViewArray, Value::Text(text) => text.as_str()), data_type)
            }
            DataType::BinaryView => Arc::new(collect!(BinaryViewArray, Value::Blob(bytes) => bytes.as_slice())),
            DataType::Interval(_) => Arc::new(collect!(
                IntervalMonthDayNanoArray,
                Value::Interval(months, days, nanos) => IntervalMonthDayNano::new(*months, *days, *nanos)
            )),
            DataType::List(item) => {
                let items = Self::column(&items(), item.data_type())?;
                Arc::new(ListArray::try_new(item.clone(), offsets(), items, nulls())?)
            }
            DataType::Map(entry, sorted) => {
                let entries = Self::column(&items(), entry.data_type())?.as_struct().clone();
                Arc::new(MapArray::try_new(entry.clone(), offsets(), entries, nulls(), *sorted)?)
            }
            DataType::Struct(fields) => {
                let columns = fields.iter().enumerate().map(|(at, field)| {
                    let cells: Vec<_> = values.iter().map(|row| row.items().get(at).unwrap_or(&Value::Null)).collect();
                    Self::column(&cells, field.data_type())
                });
                let columns = columns.collect::<Result<_>>()?;
                Arc::new(StructArray::try_new_with_length(fields.clone(), columns, nulls(), values.len())?)
            }
            other => match_integer!(other, integer, return Err(Error::unsupported(format!("the type {other}")))),
        })
    }

    /// What it takes in memory.
    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Text(text) => text.len(),
                Self::Blob(blob) => blob.len(),
                other => other.items().iter().map(Self::bytes).sum(),
            }
    }

    /// What a nested value holds; nothing for any other.
    pub fn items(&self) -> &[Value] {
        if let Self::Nested(items) = self { items } else { &[] }
    }
}
