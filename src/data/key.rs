//! A key column in one of four forms, so that hashing and sorting need four loops, not one per type.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::*;

use super::{Float, Value};

/// KeyValues compare as SQL sorts the values, and are the same exactly when the values are equal:
/// `-0.0` is `0.0`, and there is one NaN.
#[derive(Debug, Clone)]
pub struct KeyColumn {
    pub cells: KeyValues,
    /// `None` if no row is NULL. The cell of a NULL row holds anything.
    pub nulls: Option<NullBuffer>,
}

#[derive(Debug, Clone)]
pub enum KeyValues {
    Narrow(ScalarBuffer<i32>),
    Wide(ScalarBuffer<i64>),
    Huge(ScalarBuffer<i128>),
    Bytes(ByteKeys),
}

#[derive(Debug, Clone)]
pub struct ByteKeys {
    pub values: BinaryViewArray,
    /// For a coded column, each row's place in `values`.
    pub codes: Option<ScalarBuffer<i32>>,
}

impl ByteKeys {
    #[inline(always)]
    fn place(&self, row: usize) -> usize {
        self.codes.as_ref().map_or(row, |codes| codes[row] as usize)
    }

    #[inline(always)]
    pub fn view(&self, row: usize) -> u128 {
        self.values.views()[self.place(row)]
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> &[u8] {
        self.values.value(self.place(row))
    }

    #[inline(always)]
    pub fn equal(&self, row: usize, other: &Self, other_row: usize) -> bool {
        let (left, right) = (self.view(row), other.view(other_row));
        // A view's low half is the length and the first four bytes. Up to twelve bytes are inline.
        if left as u32 <= 12 {
            left == right
        } else {
            left as u64 == right as u64 && self.get(row) == other.get(other_row)
        }
    }
}

/// The values of a fixed-width column, whatever its logical type, as `T`s of that width.
pub fn natives<T: ArrowNativeType>(column: &dyn Array) -> ScalarBuffer<T> {
    let data = column.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

fn converted<T: ArrowNativeType, U: ArrowNativeType>(column: &dyn Array, convert: impl Fn(T) -> U) -> ScalarBuffer<U> {
    natives::<T>(column).iter().map(|&value| convert(value)).collect()
}

#[inline(always)]
fn float_cell(number: f64) -> i64 {
    // Adding zero turns -0.0 into 0.0.
    let bits = if number.is_nan() { i64::MAX } else { (number + 0.0).to_bits() as i64 };
    bits ^ ((bits >> 63) & i64::MAX)
}

/// As in DuckDB, a month compares as thirty days.
pub fn interval_cell(months: i32, days: i32, nanoseconds: i64) -> i128 {
    (i128::from(months) * 30 + i128::from(days)) * 86_400_000_000_000 + i128::from(nanoseconds)
}

impl KeyColumn {
    pub fn new(column: &ArrayRef) -> Self {
        let bytes = |values, codes| KeyValues::Bytes(ByteKeys { values, codes });
        let cells = match column.data_type() {
            DataType::Null => KeyValues::Narrow(vec![0; column.len()].into()),
            DataType::Boolean => KeyValues::Narrow(column.as_boolean().values().iter().map(i32::from).collect()),
            DataType::Int8 => KeyValues::Narrow(converted::<i8, _>(column, i32::from)),
            DataType::Int16 => KeyValues::Narrow(converted::<i16, _>(column, i32::from)),
            DataType::UInt8 => KeyValues::Narrow(converted::<u8, _>(column, i32::from)),
            DataType::UInt16 => KeyValues::Narrow(converted::<u16, _>(column, i32::from)),
            DataType::Int32 | DataType::Date32 => KeyValues::Narrow(natives(column)),
            DataType::UInt32 => KeyValues::Wide(converted::<u32, _>(column, i64::from)),
            DataType::Int64 | DataType::Decimal64(..) | DataType::Time64(_) | DataType::Timestamp(..) => {
                KeyValues::Wide(natives(column))
            }
            DataType::Float32 => KeyValues::Wide(converted(column, |number: f32| float_cell(number.into()))),
            DataType::Float64 => KeyValues::Wide(converted(column, float_cell)),
            DataType::UInt64 => KeyValues::Huge(converted::<u64, _>(column, i128::from)),
            DataType::Decimal128(..) => KeyValues::Huge(natives(column)),
            DataType::Interval(_) => KeyValues::Huge(converted(column, |span: IntervalMonthDayNano| {
                interval_cell(span.months, span.days, span.nanoseconds)
            })),
            DataType::Utf8View => bytes(column.as_string_view().clone().to_binary_view(), None),
            DataType::BinaryView => bytes(column.as_binary_view().clone(), None),
            DataType::Dictionary(..) => {
                let coded = column.as_dictionary::<Int32Type>();
                bytes(coded.values().as_string_view().clone().to_binary_view(), Some(coded.keys().values().clone()))
            }
            _ => {
                let rows = (0..column.len()).map(|row| {
                    let mut spelled = Vec::new();
                    spell_in_order(&Value::at(column, row), &mut spelled);
                    spelled
                });
                bytes(BinaryViewArray::from_iter_values(rows), None)
            }
        };
        let nulls = if column.data_type().is_null() { column.logical_nulls() } else { column.nulls().cloned() };
        Self { cells, nulls: nulls.filter(|nulls| nulls.null_count() > 0) }
    }

    #[inline(always)]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// The ascending order of two cells of one type, neither of them NULL.
    #[inline]
    pub fn compare_cells(&self, row: usize, other: &Self, other_row: usize) -> Ordering {
        match (&self.cells, &other.cells) {
            (KeyValues::Narrow(left), KeyValues::Narrow(right)) => left[row].cmp(&right[other_row]),
            (KeyValues::Wide(left), KeyValues::Wide(right)) => left[row].cmp(&right[other_row]),
            (KeyValues::Huge(left), KeyValues::Huge(right)) => left[row].cmp(&right[other_row]),
            (KeyValues::Bytes(left), KeyValues::Bytes(right)) => left.get(row).cmp(right.get(other_row)),
            _ => unreachable!("keys that are compared have one type"),
        }
    }

    /// For each row but the first, whether it differs from the row before.
    pub fn changes(&self, rows: usize) -> arrow::buffer::BooleanBuffer {
        use arrow::buffer::BooleanBuffer;
        fn differ<T: PartialEq>(cells: &[T]) -> BooleanBuffer {
            let (before, after) = (&cells[..cells.len() - 1], &cells[1..]);
            BooleanBuffer::collect_bool(before.len(), |row| before[row] != after[row])
        }
        let changes = match &self.cells {
            KeyValues::Narrow(cells) => differ(cells),
            KeyValues::Wide(cells) => differ(cells),
            KeyValues::Huge(cells) => differ(cells),
            KeyValues::Bytes(cells) => BooleanBuffer::collect_bool(rows - 1, |row| !cells.equal(row, cells, row + 1)),
        };
        let Some(nulls) = &self.nulls else { return changes };
        let (before, after) = (nulls.inner().slice(0, rows - 1), nulls.inner().slice(1, rows - 1));
        &(&changes & &before) | &(&before ^ &after)
    }
}

/// Appends bytes that compare as the value does. No value's bytes are a prefix of another's.
fn spell_in_order(value: &Value, out: &mut Vec<u8>) {
    let integer = |number: i128, out: &mut Vec<u8>| out.extend((number ^ i128::MIN).to_be_bytes());
    let bytes = |bytes: &[u8], out: &mut Vec<u8>| {
        for &byte in bytes {
            out.extend_from_slice(if byte == 0 { &[0, 1] } else { std::slice::from_ref(&byte) });
        }
        out.extend([0, 0]);
    };
    out.push(if *value == Value::Null { 2 } else { 1 });
    match value {
        Value::Null => {}
        Value::Boolean(truth) => out.push(u8::from(*truth)),
        Value::Integer(number) => integer(*number, out),
        Value::Float(number) => integer(float_cell(Float::get(*number)).into(), out),
        Value::Interval(months, days, nanoseconds) => integer(interval_cell(*months, *days, *nanoseconds), out),
        Value::Text(text) => bytes(text.as_bytes(), out),
        Value::Blob(blob) => bytes(blob, out),
        Value::Nested(items) => {
            items.iter().for_each(|item| spell_in_order(item, out));
            out.push(0);
        }
    }
}
