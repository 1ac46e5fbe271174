//! Columns of the engine's own types as Python's values.

use mrsql::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use mrsql::arrow::datatypes::*;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};

type Values<'py> = Vec<Bound<'py, PyAny>>;

/// Adds a tuple for each row.
pub fn append(rows: &Bound<PyList>, batch: &RecordBatch) -> PyResult<()> {
    let columns = each_values(rows.py(), batch.columns())?;
    (0..batch.num_rows()).try_for_each(|row| rows.append(PyTuple::new(rows.py(), columns.iter().map(|it| &it[row]))?))
}

/// A month counts 30 days.
pub fn micros(span: IntervalMonthDayNano) -> i128 {
    (i128::from(span.months) * 30 + i128::from(span.days)) * 86_400_000_000 + i128::from(span.nanoseconds / 1000)
}

fn each_values<'py>(py: Python<'py>, columns: &[ArrayRef]) -> PyResult<Vec<Values<'py>>> {
    columns.iter().map(|column| values(py, column)).collect()
}

fn values<'py>(py: Python<'py>, column: &dyn Array) -> PyResult<Values<'py>> {
    macro_rules! numbers {
        ($type:ty) => {
            plain(py, column.as_primitive::<$type>())
        };
        ($type:ty, $maker:literal, $value:expr) => {{
            let make = py.import("mrsql._values")?.getattr($maker)?;
            let numbers = column.as_primitive::<$type>();
            each_row(py, column, |row| make.call1(($value(numbers.value(row)),)))
        }};
    }
    match column.data_type() {
        DataType::Null => Ok(vec![py.None().into_bound(py); column.len()]),
        DataType::Boolean => plain(py, column.as_boolean()),
        DataType::Int8 => numbers!(Int8Type),
        DataType::Int16 => numbers!(Int16Type),
        DataType::Int32 => numbers!(Int32Type),
        DataType::Int64 => numbers!(Int64Type),
        DataType::UInt8 => numbers!(UInt8Type),
        DataType::UInt16 => numbers!(UInt16Type),
        DataType::UInt32 => numbers!(UInt32Type),
        DataType::UInt64 => numbers!(UInt64Type),
        DataType::Float32 => numbers!(Float32Type),
        DataType::Float64 => numbers!(Float64Type),
        DataType::Utf8View => plain(py, column.as_string_view()),
        DataType::BinaryView => plain(py, column.as_binary_view()),
        // HUGEINT, which is what integers add up to.
        DataType::Decimal128(38, 0) => numbers!(Decimal128Type),
        DataType::Decimal64(_, scale) => numbers!(Decimal64Type, "Decimal", |digits| format!("{digits}E-{scale}")),
        DataType::Decimal128(_, scale) => numbers!(Decimal128Type, "Decimal", |digits| format!("{digits}E-{scale}")),
        DataType::Date32 => numbers!(Date32Type, "to_date", i64::from),
        DataType::Time64(_) => numbers!(Time64MicrosecondType, "to_time", i64::from),
        DataType::Interval(_) => numbers!(IntervalMonthDayNanoType, "to_timedelta", micros),
        DataType::Timestamp(TimeUnit::Nanosecond, None) => numbers!(TimestampNanosecondType, "to_naive", coarser),
        DataType::Timestamp(TimeUnit::Nanosecond, Some(_)) => numbers!(TimestampNanosecondType, "to_aware", coarser),
        DataType::Timestamp(TimeUnit::Microsecond, None) => numbers!(TimestampMicrosecondType, "to_naive", i64::from),
        DataType::Timestamp(TimeUnit::Microsecond, Some(_)) => {
            numbers!(TimestampMicrosecondType, "to_aware", i64::from)
        }
        DataType::List(_) => {
            let lists = column.as_list::<i32>();
            each_row(py, column, |row| values(py, &lists.value(row))?.into_bound_py_any(py))
        }
        DataType::Struct(fields) => {
            let members = each_values(py, column.as_struct().columns())?;
            let names = fields.iter().map(|field| field.name().into_bound_py_any(py)).collect::<PyResult<Values>>()?;
            let is_tuple = fields.iter().all(|field| field.name().is_empty());
            each_row(py, column, |row| {
                let row = members.iter().map(|member| &member[row]);
                if is_tuple { PyTuple::new(py, row).map(Bound::into_any) } else { dict(py, names.iter().zip(row)) }
            })
        }
        DataType::Map(..) => each_row(py, column, |row| {
            let entries = column.as_map().value(row);
            let (keys, items) = (values(py, entries.column(0))?, values(py, entries.column(1))?);
            // Lists and dicts cannot be the keys of a dict.
            if entries.column(0).data_type().is_nested() {
                Vec::from_iter(keys.iter().zip(&items)).into_bound_py_any(py)
            } else {
                dict(py, keys.iter().zip(&items))
            }
        }),
        other => Err(PyTypeError::new_err(format!("Python has no value for the type {other}"))),
    }
}

/// Nanoseconds as microseconds. The ends of the range are the infinities.
fn coarser(nanos: i64) -> i64 {
    if nanos.unsigned_abs() == i64::MAX as u64 { nanos } else { nanos.div_euclid(1000) }
}

fn plain<'py>(py: Python<'py>, column: impl IntoIterator<Item: IntoPyObject<'py>>) -> PyResult<Values<'py>> {
    column.into_iter().map(|value| value.into_bound_py_any(py)).collect()
}

fn each_row<'py>(
    py: Python<'py>,
    column: &dyn Array,
    value: impl Fn(usize) -> PyResult<Bound<'py, PyAny>>,
) -> PyResult<Values<'py>> {
    (0..column.len()).map(|row| if column.is_null(row) { Ok(py.None().into_bound(py)) } else { value(row) }).collect()
}

fn dict<'a, 'py: 'a>(
    py: Python<'py>,
    mut entries: impl Iterator<Item = (&'a Bound<'py, PyAny>, &'a Bound<'py, PyAny>)>,
) -> PyResult<Bound<'py, PyAny>> {
    let dict = PyDict::new(py);
    entries.try_for_each(|(key, value)| dict.set_item(key, value))?;
    Ok(dict.into_any())
}
