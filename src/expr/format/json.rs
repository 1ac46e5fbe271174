//! Values as JSON.

use arrow::datatypes::DataType;

use super::number::{self, DecimalLayout, Shortest};
use super::{Formatter, Values, between, enclose, hex_digits, is_tuple};
use crate::data::json::parts;

/// Whether JSON holds the type as a string of its text.
pub fn is_string(data_type: &DataType) -> bool {
    !(data_type.is_numeric() || data_type.is_nested() || matches!(data_type, DataType::Null | DataType::Boolean))
}

impl Formatter<'_> {
    /// Appends any row as JSON. A date, time or BLOB is a string, and a map is an object.
    /// NaN and the infinities are bare words, as in Python and DuckDB, so that they read back as numbers.
    pub fn write_json(&self, row: usize, out: &mut Vec<u8>) {
        if self.is_null(row) {
            return out.extend_from_slice(b"null");
        }
        let with_zero = |layout: &DecimalLayout| DecimalLayout { has_whole: true, ..*layout };
        match &self.values {
            Values::Boolean(_) | Values::Int32(_) | Values::Int64(_) | Values::UInt64(_) => self.write(row, out),
            Values::Float32(numbers) => float(numbers[row], out),
            Values::Float64(numbers) => float(numbers[row], out),
            Values::Decimal64(numbers, layout) => decimal(numbers[row].into(), with_zero(layout), out),
            Values::Decimal128(numbers, layout) => decimal(numbers[row], with_zero(layout), out),
            Values::Json(documents, _) if let Ok(json) = parts::document(documents.value(row)) => {
                parts::minify(json, &mut |part| out.extend_from_slice(part.as_bytes()));
            }
            Values::List(offsets, items) => {
                enclose(b"[,]", between(offsets, row), out, &|at, out| items.write_json(at, out));
            }
            Values::Map(offsets, sides) => enclose(b"{,}", between(offsets, row), out, &|at, out| {
                sides[0].write_json_string(at, out);
                out.push(b':');
                sides[1].write_json(at, out);
            }),
            Values::Struct(names, fields) if is_tuple(names) && !names.is_empty() => {
                enclose(b"[,]", 0..fields.len(), out, &|at, out| fields[at].write_json(row, out));
            }
            Values::Struct(names, fields) => enclose(b"{,}", 0..fields.len(), out, &|at, out| {
                write_string(names[at].name().as_bytes(), out);
                out.push(b':');
                fields[at].write_json(row, out);
            }),
            _ => self.write_json_string(row, out),
        }
    }

    fn write_json_string(&self, row: usize, out: &mut Vec<u8>) {
        let start = out.len();
        out.push(b'"');
        self.write(row, out);
        if out[start + 1..].iter().fold(false, |any, &byte| any | needs_escape(byte)) {
            write_string(&out.split_off(start)[1..], out);
        } else {
            out.push(b'"');
        }
    }
}

#[inline]
pub fn needs_escape(byte: u8) -> bool {
    (byte < b' ') | (byte == b'"') | (byte == b'\\')
}

/// Appends UTF-8 text as a JSON string.
pub fn write_string(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    for &byte in text {
        match b"\"\\\n\r\t\x08\x0c".iter().position(|&special| special == byte) {
            _ if !needs_escape(byte) => out.push(byte),
            Some(at) => out.extend_from_slice(&[b'\\', b"\"\\nrtbf"[at]]),
            None => out.extend(b"\\u00".iter().chain(&hex_digits(byte))),
        }
    }
    out.push(b'"');
}

/// Every digit of the value, but no zeros at the end of its fraction.
fn decimal(unscaled: i128, layout: DecimalLayout, out: &mut Vec<u8>) {
    number::decimal(unscaled, layout, out);
    for _ in 1..layout.scale {
        out.pop_if(|digit| *digit == b'0');
    }
}

fn float<F: zmij::Float + Into<f64> + Copy>(number: F, out: &mut Vec<u8>) {
    let wide: f64 = number.into();
    if (1e-4..1e15).contains(&wide.abs()) || wide == 0.0 {
        number::float(number, out);
    } else if wide.is_finite() {
        let shortest = Shortest::new(zmij::Buffer::new().format_finite(number));
        if (-6..21).contains(&shortest.exponent) { shortest.fixed(out) } else { shortest.scientific(false, out) }
    } else {
        out.extend_from_slice(if wide.is_nan() {
            b"NaN"
        } else if wide > 0.0 {
            b"Infinity"
        } else {
            b"-Infinity"
        });
    }
}
