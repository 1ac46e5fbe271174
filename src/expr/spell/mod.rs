//! Values as text, spelled as DuckDB spells them, with no allocation for a value.

mod json;
mod number;
mod time;

use arrow::array::*;
use arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::*;

use super::calendar::Interval;
use super::coerce::is_tuple;
use super::word::{native, words};
use crate::data::{Scalar, Value};

/// A value in a message is cut after this many characters.
const EXCERPT_CHARS: usize = 60;

/// Spells the rows of one column, coded or not. What it writes is UTF-8.
pub struct Speller<'a> {
    nulls: Option<NullBuffer>,
    cells: Cells<'a>,
}

enum Cells<'a> {
    Null,
    Boolean(&'a BooleanBuffer),
    Int32(ScalarBuffer<i32>),
    Int64(ScalarBuffer<i64>),
    UInt64(ScalarBuffer<u64>),
    Float32(ScalarBuffer<f32>),
    Float64(ScalarBuffer<f64>),
    Decimal64(ScalarBuffer<i64>, number::Places),
    Decimal128(ScalarBuffer<i128>, number::Places),
    Text(&'a StringViewArray),
    Coded(&'a [i32], &'a StringViewArray),
    Blob(&'a BinaryViewArray),
    Date(ScalarBuffer<i32>),
    Time(ScalarBuffer<i64>),
    Timestamp { ticks: ScalarBuffer<i64>, in_nanos: bool, has_zone: bool },
    Interval(ScalarBuffer<Interval>),
    List(&'a [i32], Box<Speller<'a>>),
    Map(&'a [i32], Box<[Speller<'a>; 2]>),
    Struct(&'a Fields, Vec<Speller<'a>>),
}

impl<'a> Speller<'a> {
    pub fn new(column: &'a dyn Array) -> Self {
        use DataType::*;
        let cells = match column.data_type() {
            Boolean => Cells::Boolean(column.as_boolean().values()),
            Int8 | Int16 | Int32 | UInt8 | UInt16 => Cells::Int32(words(column)),
            Int64 | UInt32 => Cells::Int64(words(column)),
            UInt64 => Cells::UInt64(native(column)),
            Float32 => Cells::Float32(native(column)),
            Float64 => Cells::Float64(native(column)),
            Decimal64(digits, scale) => Cells::Decimal64(native(column), number::Places::new(*digits, *scale)),
            Decimal128(digits, scale) => Cells::Decimal128(native(column), number::Places::new(*digits, *scale)),
            Utf8View => Cells::Text(column.as_string_view()),
            Dictionary(..) => {
                let coded = column.as_dictionary::<Int32Type>();
                Cells::Coded(coded.keys().values(), coded.values().as_string_view())
            }
            BinaryView => Cells::Blob(column.as_binary_view()),
            Date32 => Cells::Date(native(column)),
            Time64(_) => Cells::Time(native(column)),
            Timestamp(unit, zone) => Cells::Timestamp {
                ticks: native(column),
                in_nanos: *unit == TimeUnit::Nanosecond,
                has_zone: zone.is_some(),
            },
            Interval(_) => Cells::Interval(native(column)),
            List(_) => {
                let lists = column.as_list::<i32>();
                Cells::List(lists.value_offsets(), Self::new(lists.values()).into())
            }
            Map(..) => {
                let maps = column.as_map();
                Cells::Map(maps.value_offsets(), [Self::new(maps.keys()), Self::new(maps.values())].into())
            }
            Struct(fields) => {
                Cells::Struct(fields, column.as_struct().columns().iter().map(|field| Self::new(field)).collect())
            }
            _ => Cells::Null,
        };
        Self { nulls: column.logical_nulls().filter(|nulls| nulls.null_count() > 0), cells }
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Appends a row that is not NULL.
    #[inline]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        match &self.cells {
            Cells::Null => out.extend_from_slice(b"NULL"),
            Cells::Boolean(bits) => out.extend_from_slice(if bits.value(row) { b"true" } else { b"false" }),
            Cells::Int32(numbers) => number::integer(numbers[row].into(), out),
            Cells::Int64(numbers) => number::integer(numbers[row], out),
            Cells::UInt64(numbers) => number::unsigned(numbers[row], out),
            Cells::Float32(numbers) => number::float(numbers[row], out),
            Cells::Float64(numbers) => number::float(numbers[row], out),
            Cells::Decimal64(numbers, places) => number::decimal(numbers[row].into(), *places, out),
            Cells::Decimal128(numbers, places) => number::decimal(numbers[row], *places, out),
            Cells::Text(texts) => out.extend_from_slice(texts.value(row).as_bytes()),
            Cells::Coded(codes, texts) => out.extend_from_slice(texts.value(codes[row] as usize).as_bytes()),
            Cells::Blob(blobs) => blob(blobs.value(row), out),
            Cells::Date(days) => time::date(days[row], out),
            Cells::Time(micros) => time::clock(micros[row].unsigned_abs().wrapping_mul(1000), out),
            Cells::Timestamp { ticks, in_nanos, has_zone } => time::timestamp(ticks[row], *in_nanos, *has_zone, out),
            Cells::Interval(spans) => time::interval(spans[row], out),
            Cells::List(..) | Cells::Map(..) | Cells::Struct(..) => self.write_nested(row, out),
        }
    }

    /// A row that is not NULL, by way of `scratch`.
    pub(super) fn spell<'s>(&'s self, row: usize, scratch: &'s mut Vec<u8>) -> &'s str {
        if let Cells::Text(texts) = &self.cells {
            return texts.value(row);
        }
        scratch.clear();
        self.write(row, scratch);
        str::from_utf8(scratch).expect("values are spelled in UTF-8")
    }

    fn write_nested(&self, row: usize, out: &mut Vec<u8>) {
        match &self.cells {
            Cells::List(offsets, items) => {
                enclose(b"[, ]", between(offsets, row), out, &|at, out| items.write_item(at, out))
            }
            Cells::Map(offsets, sides) => enclose(b"{, }", between(offsets, row), out, &|at, out| {
                sides[0].write_item(at, out);
                out.push(b'=');
                sides[1].write_item(at, out);
            }),
            Cells::Struct(names, fields) if is_tuple(names) && !names.is_empty() => {
                enclose(b"(, )", 0..fields.len(), out, &|at, out| {
                    fields[at].write_item(row, out);
                    out.extend((fields.len() == 1).then_some(b','));
                });
            }
            Cells::Struct(names, fields) => enclose(b"{, }", 0..fields.len(), out, &|at, out| {
                quote(names[at].name().as_bytes(), out);
                out.extend_from_slice(b": ");
                fields[at].write_item(row, out);
            }),
            _ => self.write(row, out),
        }
    }

    /// A value inside a nested one, in quotes if it could be misread.
    fn write_item(&self, row: usize, out: &mut Vec<u8>) {
        if self.is_null(row) {
            return out.extend_from_slice(b"NULL");
        }
        let start = out.len();
        self.write_nested(row, out);
        let text = &out[start..];
        let is_unclear = || {
            text.is_empty()
                || text.trim_ascii().len() < text.len()
                || text.eq_ignore_ascii_case(b"null")
                || text.iter().any(|byte| b"\"'\\()[]{},:=".contains(byte))
        };
        if !matches!(self.cells, Cells::List(..) | Cells::Map(..) | Cells::Struct(..)) && is_unclear() {
            quote(&out.split_off(start), out);
        }
    }
}

fn between(offsets: &[i32], row: usize) -> std::ops::Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

/// Writes `items` as `shape` shows: its first and last bytes go around them, and the rest between them.
fn enclose(shape: &[u8], items: std::ops::Range<usize>, out: &mut Vec<u8>, write: &dyn Fn(usize, &mut Vec<u8>)) {
    out.push(shape[0]);
    for at in items.clone() {
        if at > items.start {
            out.extend_from_slice(&shape[1..shape.len() - 1]);
        }
        write(at, out);
    }
    out.push(shape[shape.len() - 1]);
}

fn quote(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'\'');
    for &byte in text {
        out.extend(matches!(byte, b'\'' | b'\\').then_some(b'\\'));
        out.push(byte);
    }
    out.push(b'\'');
}

/// A byte's two hexadecimal digits, in upper case.
pub(super) fn hex_digits(byte: u8) -> [u8; 2] {
    [byte >> 4, byte & 15].map(|digit| b"0123456789ABCDEF"[usize::from(digit)])
}

fn blob(bytes: &[u8], out: &mut Vec<u8>) {
    for &byte in bytes {
        if matches!(byte, b' '..=b'~') && !matches!(byte, b'\\' | b'\'' | b'"') {
            out.push(byte);
        } else {
            out.extend_from_slice(b"\\x");
            out.extend(hex_digits(byte));
        }
    }
}

fn cell(column: &dyn Array, row: usize) -> String {
    let speller = Speller::new(column);
    if speller.is_null(row) { "NULL".into() } else { speller.spell(row, &mut Vec::new()).into() }
}

/// As `CAST(… AS VARCHAR)` gives it, or `NULL`.
pub fn scalar(scalar: &Scalar) -> String {
    match &scalar.value {
        Value::Text(text) => text.clone(),
        _ => scalar.repeat(1).map_or_else(|error| error.to_string(), |column| cell(&column, 0)),
    }
}

/// A value for a message: short, on one line, and in quotes if it is text.
pub(super) fn excerpt(column: &dyn Array, row: usize) -> String {
    let text = cell(&column.slice(row, 1), 0);
    let mut shown = String::new();
    for next in text.chars().take(EXCERPT_CHARS) {
        if next.is_control() { shown.extend(next.escape_debug()) } else { shown.push(next) }
    }
    shown.extend(text.chars().nth(EXCERPT_CHARS).map(|_| '…'));
    if column.data_type().is_string() && column.is_valid(row) { format!("'{shown}'") } else { shown }
}
