//! Spells values as JSON.

use arrow::array::{Array, AsArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;

use crate::expr::format::Formatter;

/// Whether JSON holds the type as a string of its SQL spelling.
pub fn is_string(data_type: &DataType) -> bool {
    use DataType::*;
    !(data_type.is_numeric() || matches!(data_type, Null | Boolean | List(_) | Struct(_) | Map(..)))
}

/// Appends `text`, which is UTF-8, as a JSON string.
pub fn write_string(text: &[u8], out: &mut Vec<u8>) {
    serde_json::to_writer(out, &String::from_utf8_lossy(text)).expect("a vector takes every write");
}

/// Spells one column's values.
pub struct JsonFormatter<'a> {
    nulls: Option<NullBuffer>,
    shape: Shape<'a>,
}

enum Shape<'a> {
    Boolean(Formatter<'a>),
    Number(Formatter<'a>),
    String(Formatter<'a>),
    List(&'a [i32], Box<JsonFormatter<'a>>),
    Struct(Vec<(&'a str, JsonFormatter<'a>)>),
    /// An object, so its keys are strings whatever their type.
    Map(&'a [i32], Formatter<'a>, Box<JsonFormatter<'a>>),
}

impl<'a> JsonFormatter<'a> {
    pub fn new(column: &'a dyn Array) -> Self {
        let shape = match column.data_type() {
            DataType::List(_) => {
                let lists = column.as_list::<i32>();
                Shape::List(lists.value_offsets(), Box::new(Self::new(lists.values())))
            }
            DataType::Struct(fields) => {
                let fields = fields.iter().zip(column.as_struct().columns());
                Shape::Struct(fields.map(|(field, values)| (field.name().as_str(), Self::new(values))).collect())
            }
            DataType::Map(..) => {
                let maps = column.as_map();
                Shape::Map(maps.value_offsets(), Formatter::new(maps.keys()), Box::new(Self::new(maps.values())))
            }
            DataType::Boolean => Shape::Boolean(Formatter::new(column)),
            other if other.is_numeric() => Shape::Number(Formatter::new(column)),
            _ => Shape::String(Formatter::new(column)),
        };
        Self { nulls: column.logical_nulls(), shape }
    }

    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return out.extend(b"null");
        }
        let items = |offsets: &[i32]| offsets[row] as usize..offsets[row + 1] as usize;
        match &self.shape {
            Shape::Boolean(formatter) => formatter.write(row, out),
            Shape::Number(formatter) => {
                let start = out.len();
                formatter.write(row, out);
                let digits = start + usize::from(out.get(start) == Some(&b'-'));
                match out.get(digits) {
                    Some(b'0'..=b'9') => {}
                    // A DECIMAL with no whole digits.
                    Some(b'.') => out.insert(digits, b'0'),
                    // JSON has no NaN or infinity.
                    _ => quote_from(start, out),
                }
            }
            Shape::String(formatter) => write_spelled(formatter, row, out),
            Shape::List(offsets, values) => enclose(*b"[]", items(offsets), out, |item, out| values.write(item, out)),
            Shape::Struct(fields) => enclose(*b"{}", fields.iter(), out, |(name, values), out| {
                write_string(name.as_bytes(), out);
                out.push(b':');
                values.write(row, out);
            }),
            Shape::Map(offsets, keys, values) => enclose(*b"{}", items(offsets), out, |entry, out| {
                write_spelled(keys, entry, out);
                out.push(b':');
                values.write(entry, out);
            }),
        }
    }
}

fn write_spelled(formatter: &Formatter, row: usize, out: &mut Vec<u8>) {
    let start = out.len();
    formatter.write(row, out);
    quote_from(start, out);
}

/// Turns the text from `start` on into a string.
fn quote_from(start: usize, out: &mut Vec<u8>) {
    if out[start..].iter().any(|&byte| needs_escape(byte)) {
        let text = out.split_off(start);
        write_string(&text, out);
    } else {
        out.insert(start, b'"');
        out.push(b'"');
    }
}

pub fn needs_escape(byte: u8) -> bool {
    (byte < b' ') | (byte == b'"') | (byte == b'\\')
}

fn enclose<T>(brackets: [u8; 2], items: impl Iterator<Item = T>, out: &mut Vec<u8>, write: impl Fn(T, &mut Vec<u8>)) {
    out.push(brackets[0]);
    for (at, item) in items.enumerate() {
        if at > 0 {
            out.push(b',');
        }
        write(item, out);
    }
    out.push(brackets[1]);
}
