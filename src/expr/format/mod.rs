//! Values as text, formatted as DuckDB formats them, with no allocation for a value.

pub(super) mod call;
pub mod json;
mod number;
pub(super) mod time;

use arrow::array::*;
use arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::*;

use super::calendar::Interval;
use super::word::{native, words};
use super::zone::Zone;
use crate::data::json::parts;
use crate::data::types::{self, JsonKind, is_tuple};
use crate::data::{Scalar, Value};

/// A value in a message is cut after this many characters.
const EXCERPT_CHARS: usize = 60;

/// Formats the rows of one column, coded or not. What it writes is UTF-8.
pub struct Formatter<'a> {
    nulls: Option<NullBuffer>,
    values: Values<'a>,
}

enum Values<'a> {
    Null,
    Boolean(&'a BooleanBuffer),
    Int32(ScalarBuffer<i32>),
    Int64(ScalarBuffer<i64>),
    UInt64(ScalarBuffer<u64>),
    Float32(ScalarBuffer<f32>),
    Float64(ScalarBuffer<f64>),
    Decimal64(ScalarBuffer<i64>, number::DecimalLayout),
    Decimal128(ScalarBuffer<i128>, number::DecimalLayout),
    Text(&'a StringViewArray),
    Json(&'a StringViewArray, JsonKind),
    Coded(&'a [i32], &'a StringViewArray),
    Blob(&'a BinaryViewArray),
    Date(ScalarBuffer<i32>),
    Time(ScalarBuffer<i64>),
    Timestamp { ticks: ScalarBuffer<i64>, unit: TimeUnit, zone: Option<Zone> },
    Interval(ScalarBuffer<Interval>),
    List(&'a [i32], Box<Formatter<'a>>),
    Map(&'a [i32], Box<[Formatter<'a>; 2]>),
    Struct(&'a Fields, Vec<Formatter<'a>>),
}

impl<'a> Formatter<'a> {
    pub fn new(column: &'a dyn Array) -> Self {
        use DataType::*;
        let values = match column.data_type() {
            json if let Some(kind) = types::json_kind(json) => {
                Values::Json(column.as_struct().column(0).as_string_view(), kind)
            }
            Boolean => Values::Boolean(column.as_boolean().values()),
            Int8 | Int16 | Int32 | UInt8 | UInt16 => Values::Int32(words(column)),
            Int64 | UInt32 => Values::Int64(words(column)),
            UInt64 => Values::UInt64(native(column)),
            Float32 => Values::Float32(native(column)),
            Float64 => Values::Float64(native(column)),
            Decimal64(digits, scale) => Values::Decimal64(native(column), number::DecimalLayout::new(*digits, *scale)),
            Decimal128(digits, scale) => {
                Values::Decimal128(native(column), number::DecimalLayout::new(*digits, *scale))
            }
            Utf8View => Values::Text(column.as_string_view()),
            Dictionary(..) => {
                let coded = column.as_dictionary::<Int32Type>();
                Values::Coded(coded.keys().values(), coded.values().as_string_view())
            }
            BinaryView => Values::Blob(column.as_binary_view()),
            Date32 => Values::Date(native(column)),
            Time64(_) => Values::Time(native(column)),
            Timestamp(unit, zone) => Values::Timestamp {
                ticks: native(column),
                unit: *unit,
                zone: zone.is_some().then(|| Zone::of(column.data_type())),
            },
            Interval(_) => Values::Interval(native(column)),
            List(_) => {
                let lists = column.as_list::<i32>();
                Values::List(lists.value_offsets(), Self::new(lists.values()).into())
            }
            Map(..) => {
                let maps = column.as_map();
                Values::Map(maps.value_offsets(), [Self::new(maps.keys()), Self::new(maps.values())].into())
            }
            Struct(fields) => {
                Values::Struct(fields, column.as_struct().columns().iter().map(|field| Self::new(field)).collect())
            }
            _ => Values::Null,
        };
        Self { nulls: column.logical_nulls().filter(|nulls| nulls.null_count() > 0), values }
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Appends a row that is not NULL.
    #[inline]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        match &self.values {
            Values::Null => out.extend_from_slice(b"NULL"),
            Values::Boolean(bits) => out.extend_from_slice(if bits.value(row) { b"true" } else { b"false" }),
            Values::Int32(numbers) => number::integer(numbers[row].into(), out),
            Values::Int64(numbers) => number::integer(numbers[row], out),
            Values::UInt64(numbers) => number::unsigned(numbers[row], out),
            Values::Float32(numbers) => number::float(numbers[row], out),
            Values::Float64(numbers) => number::float(numbers[row], out),
            Values::Decimal64(numbers, layout) => number::decimal(numbers[row].into(), *layout, out),
            Values::Decimal128(numbers, layout) => number::decimal(numbers[row], *layout, out),
            Values::Text(texts) => out.extend_from_slice(texts.value(row).as_bytes()),
            Values::Json(documents, JsonKind::Plain) => out.extend_from_slice(documents.value(row).as_bytes()),
            Values::Json(documents, JsonKind::Mixed) => out.extend(parts::text(documents.value(row)).as_bytes()),
            Values::Coded(codes, texts) => out.extend_from_slice(texts.value(codes[row] as usize).as_bytes()),
            Values::Blob(blobs) => blob(blobs.value(row), out),
            Values::Date(days) => time::date(days[row], out),
            Values::Time(micros) => time::clock(micros[row].unsigned_abs().wrapping_mul(1000), out),
            Values::Timestamp { ticks, unit, zone } => time::timestamp(ticks[row], *unit, zone.as_ref(), out),
            Values::Interval(spans) => time::interval(spans[row], out),
            Values::List(..) | Values::Map(..) | Values::Struct(..) => self.write_nested(row, out),
        }
    }

    /// A row that is not NULL, by way of `scratch`.
    pub(super) fn format<'s>(&'s self, row: usize, scratch: &'s mut Vec<u8>) -> &'s str {
        if let Values::Text(texts) = &self.values {
            return texts.value(row);
        }
        scratch.clear();
        self.write(row, scratch);
        str::from_utf8(scratch).expect("values are formatted in UTF-8")
    }

    fn write_nested(&self, row: usize, out: &mut Vec<u8>) {
        match &self.values {
            Values::List(offsets, items) => {
                enclose(b"[, ]", between(offsets, row), out, &|at, out| items.write_item(at, out))
            }
            Values::Map(offsets, sides) => enclose(b"{, }", between(offsets, row), out, &|at, out| {
                sides[0].write_item(at, out);
                out.push(b'=');
                sides[1].write_item(at, out);
            }),
            Values::Struct(names, fields) if is_tuple(names) && !names.is_empty() => {
                enclose(b"(, )", 0..fields.len(), out, &|at, out| {
                    fields[at].write_item(row, out);
                    out.extend((fields.len() == 1).then_some(b','));
                });
            }
            Values::Struct(names, fields) => enclose(b"{, }", 0..fields.len(), out, &|at, out| {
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
        if !matches!(self.values, Values::List(..) | Values::Map(..) | Values::Struct(..)) && is_unclear() {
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
    let formatter = Formatter::new(column);
    if formatter.is_null(row) { "NULL".into() } else { formatter.format(row, &mut Vec::new()).into() }
}

/// As `CAST(… AS VARCHAR)` gives it, or `NULL`.
pub fn scalar(scalar: &Scalar) -> String {
    match &scalar.value {
        Value::Text(text) if scalar.data_type == types::TEXT => text.clone(),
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
    if (column.data_type().is_string() || types::is_json(column.data_type())) && column.is_valid(row) {
        format!("'{shown}'")
    } else {
        shown
    }
}
