//! Casts to and from JSON.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType;

use super::nested::Convert;
use crate::data::json::{self, parts};
use crate::data::types::{self, TEXT};
use crate::error::{Error, Result};
use crate::expr::args::{Args, ListEnds};
use crate::expr::format::{Formatter, excerpt};

/// Text is checked and kept as it is written, or is NULL. Any other value is formatted.
pub fn encode(column: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if let Some(texts) = column.as_string_view_opt() {
        let invalid = BooleanArray::from_unary(texts, |text| parts::document(text).is_err());
        return Ok(json::wrap(arrow::compute::nullif(texts, &invalid)?.as_string_view().clone(), to));
    } else if types::is_json(column.data_type()) {
        return Ok(json::wrap(json::unwrap(column).as_string_view().clone(), to));
    }
    format(&Args::of(column, to))
}

/// `to_json`, for which text is a string.
pub fn format(args: &Args) -> Result<ArrayRef> {
    let (formatter, mut scratch) = (Formatter::new(&args.columns[0]), Vec::new());
    args.write(&mut |row, out| {
        scratch.clear();
        formatter.write_json(row, &mut scratch);
        out.push_str(&String::from_utf8_lossy(&scratch));
    })
}

/// An argument as the one value of a valid document.
pub fn read<'a>(args: &Args<'a>, at: usize, row: usize) -> Result<&'a str> {
    parts::document(args.texts(at).at(row)).map_err(|offset| invalid(args, at, row, offset))
}

pub fn invalid(args: &Args, at: usize, row: usize, offset: usize) -> Error {
    let fault = match args.texts(at).at(row).len() {
        length if offset >= length => "it ends too soon".into(),
        _ => format!("something is wrong from byte {} on", offset + 1),
    };
    Error::data(format!("{} is not JSON: {fault}", args.show(at, row))).with_hint("json_valid finds such text")
}

/// Takes documents apart as a type says.
pub struct Decoder {
    /// Whether a part that is missing or does not fit is an error, and not NULL.
    pub is_strict: bool,
    /// Converts the text of a value that has no parts.
    pub convert: Convert,
}

impl Decoder {
    /// The documents of the first argument, as values of the result's type.
    pub fn decode(&self, args: &Args) -> Result<ArrayRef> {
        let document = |row| (!args.is_null(0, row)).then(|| read(args, 0, row)).transpose();
        self.column(&(0..args.rows).map(document).collect::<Result<Vec<_>>>()?, args.to)
    }

    fn column(&self, values: &[Option<&str>], to: &DataType) -> Result<ArrayRef> {
        let values: Vec<_> = values.iter().map(|value| value.filter(|&json| json != "null")).collect();
        let bracket = if matches!(to, DataType::List(_)) { '[' } else { '{' };
        let has_parts = |value: &Option<&str>| value.is_some_and(|json| json.starts_with(bracket));
        if self.is_strict
            && types::is_nested(to)
            && let Some(json) = values.iter().flatten().find(|json| !json.starts_with(bracket))
        {
            return Err(misfit(json, to));
        }
        let (mut keys, mut items) = (Vec::new(), Vec::new());
        let lengths = values.iter().map(|value| {
            let before = items.len();
            _ = match (value, to) {
                (Some(json), DataType::List(_)) => parts::items(json, &mut |item| items.push(Some(item))),
                (Some(json), _) => parts::members(json, &mut |key, item| {
                    keys.push(Some(key));
                    items.push(Some(item));
                }),
                (None, _) => Ok(()),
            };
            items.len() - before
        });
        let nulls = || Some(values.iter().map(has_parts).collect::<NullBuffer>());
        match to {
            DataType::List(item) => {
                let ends = ListEnds { offsets: OffsetBuffer::from_lengths(lengths), nulls: nulls() };
                ends.of(self.column(&items, item.data_type())?)
            }
            DataType::Map(entry, sorted) => {
                let (offsets, sides) = (OffsetBuffer::from_lengths(lengths), types::fields(entry.data_type()));
                let keys = Self { is_strict: true, ..*self }.column(&keys, sides[0].data_type())?;
                let columns = vec![keys, self.column(&items, sides[1].data_type())?];
                let entries = StructArray::try_new(sides, columns, None)?;
                Ok(Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls(), *sorted)?))
            }
            _ if types::is_struct(to) => self.structs(&values, to),
            _ => {
                let text = |json: &str| match json {
                    "true" | "false" if to.is_numeric() => u8::from(json == "true").to_string(),
                    _ if json.starts_with('"') && !types::is_json(to) => parts::text(json).into(),
                    _ => {
                        let mut text = String::new();
                        parts::minify(json, &mut |part| text.push_str(part));
                        text
                    }
                };
                let texts = json::wrap(values.iter().map(|value| value.map(text)).collect(), to);
                if *to == TEXT { Ok(texts) } else { (self.convert)(&texts, to, !self.is_strict) }
            }
        }
    }

    fn structs(&self, values: &[Option<&str>], to: &DataType) -> Result<ArrayRef> {
        let fields = types::fields(to);
        let places: foldhash::HashMap<_, _> = fields.iter().map(|field| field.name().as_str()).zip(0..).collect();
        let mut members = vec![vec![None; values.len()]; fields.len()];
        for (row, json) in values.iter().enumerate().filter_map(|(row, json)| Some((row, (*json)?))) {
            _ = parts::members(json, &mut |key, value| {
                if let Some(&at) = places.get(&*parts::text(key)) {
                    let column: &mut Vec<_> = &mut members[at];
                    column[row].get_or_insert(value);
                }
            });
            if self.is_strict && members.iter().any(|column| column[row].is_none()) {
                return Err(misfit(json, to));
            }
        }
        let columns = members.iter().zip(&fields).map(|(values, field)| self.column(values, field.data_type()));
        let (columns, nulls) = (columns.collect::<Result<_>>()?, values.iter().map(Option::is_some).collect());
        Ok(Arc::new(StructArray::try_new_with_length(fields, columns, Some(nulls), values.len())?))
    }
}

fn misfit(json: &str, to: &DataType) -> Error {
    let json = excerpt(&StringViewArray::from(vec![json]), 0);
    Error::data(format!("the JSON {json} does not fit {}", types::name(to)))
        .with_hint("from_json and TRY_CAST give NULL for a part that does not fit")
}
