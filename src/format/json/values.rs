//! Turns JSON values, still text, into a column.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, MapArray, NullArray, StringViewBuilder, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field};
use serde::{Deserialize, Serialize};

use super::shape::{MOST_DEPTH, Shape};
use super::table::{ABSENT, Table};
use crate::data::json;
use crate::data::json::parts::{has_escape, items, members, unescape, unquote};
use crate::data::types::{self, TEXT};
use crate::error::Result;
use crate::format::opening::unique_names;
use crate::format::text::cells::{Converted, Formats, Guess, OwnedCells, Reading, excerpt};

pub const NULL: &str = "null";

#[derive(Debug, Serialize, Deserialize)]
pub enum Decoder {
    /// A string's text, and any other value's JSON.
    Text,
    /// For a column with no values, so that it fits any use.
    Null,
    /// Any value as it is written, in this type of JSON.
    Json(DataType),
    /// With `quoted`, only strings fit, or only other values.
    Scalar {
        reading: Reading,
        quoted: Option<bool>,
    },
    List(Box<Decoder>),
    /// Unless it was declared, an object with another key does not fit.
    Struct {
        keys: Vec<String>,
        fields: Vec<Decoder>,
        is_declared: bool,
    },
    Map {
        data_type: DataType,
        pair: Box<[Decoder; 2]>,
    },
}

impl Decoder {
    pub fn new(shape: &Shape, declared: Option<&DataType>, formats: &Formats) -> Self {
        let of = |field: &Field| Self::new(&Shape::Unknown, Some(field.data_type()), formats);
        let scalar = |guess, declared, quoted| match Reading::new(guess, declared, formats) {
            reading if reading.data_type == TEXT => Self::Text,
            reading => Self::Scalar { reading, quoted },
        };
        match (declared, shape) {
            (Some(json), _) if types::is_json(json) => Self::Json(json.clone()),
            (Some(DataType::List(item)), _) => Self::List(Box::new(of(item))),
            (Some(DataType::Struct(fields)), _) => {
                let (keys, fields) = fields.iter().map(|field| (field.name().clone(), of(field))).unzip();
                Self::Struct { keys, fields, is_declared: true }
            }
            (Some(map @ DataType::Map(entries, _)), _) if let DataType::Struct(pair) = entries.data_type() => {
                Self::Map { data_type: map.clone(), pair: Box::new([of(&pair[0]), of(&pair[1])]) }
            }
            (Some(_), Shape::Text(guess)) => scalar(*guess, declared.cloned(), None),
            (Some(_), _) => scalar(Guess::default(), declared.cloned(), None),
            (None, Shape::Boolean) => {
                let mut guess = Guess::new(formats, false);
                guess.add(b"true", formats);
                scalar(guess, None, Some(false))
            }
            (None, Shape::Number(guess)) => scalar(*guess, None, Some(false)),
            (None, Shape::Text(guess)) => scalar(*guess, None, Some(true)),
            (None, Shape::List(item)) => Self::List(Box::new(Self::new(item, None, formats))),
            (None, Shape::Object(members)) if !members.list.is_empty() => {
                let fields = members.list.iter().map(|(key, shape)| (key.clone(), Self::new(shape, None, formats)));
                let (keys, fields) = fields.unzip();
                Self::Struct { keys, fields, is_declared: false }
            }
            (None, Shape::Unknown) => Self::Text,
            (None, Shape::Untyped) => Self::Json(types::json()),
            (None, _) => Self::Json(types::mixed_json()),
        }
    }

    pub fn data_type(&self) -> DataType {
        match self {
            Self::Text => TEXT,
            Self::Null => DataType::Null,
            Self::Scalar { reading, .. } => reading.data_type.clone(),
            Self::List(item) => types::list(item.data_type()),
            Self::Struct { keys, fields, is_declared } => {
                let names = if *is_declared { keys.clone() } else { unique_names(keys) };
                DataType::Struct(
                    names.iter().zip(fields).map(|(name, field)| Field::new(name, field.data_type(), true)).collect(),
                )
            }
            Self::Json(data_type) | Self::Map { data_type, .. } => data_type.clone(),
        }
    }

    /// Each of `values` is valid JSON, or empty for NULL.
    pub fn convert(&self, values: &[&str], formats: &Formats) -> Result<Converted> {
        let is_null = |value: &str| value == ABSENT || value == NULL;
        let mut misfits = Vec::new();
        let opened_by = |bracket: char, misfits: &mut Vec<usize>| {
            misfits.extend((0..values.len()).filter(|&row| !is_null(values[row]) && !values[row].starts_with(bracket)));
            Some(values.iter().map(|value| value.starts_with(bracket)).collect::<NullBuffer>())
        };
        let column: ArrayRef = match (self, self.data_type()) {
            (Self::Scalar { reading, quoted }, _) => {
                let is_wrong =
                    |value: &str| !is_null(value) && quoted.is_some_and(|quoted| quoted != value.starts_with('"'));
                misfits.extend((0..values.len()).filter(|&row| is_wrong(values[row])));
                let texts = values
                    .iter()
                    .map(|&value| if is_null(value) { "".into() } else { unquote(value).unwrap_or(value.into()) });
                let converted = reading.convert(OwnedCells::new(texts).cells(), formats)?;
                let absent: Vec<_> = values.iter().map(|value| is_null(value)).collect();
                misfits.extend(converted.misfits.into_iter().filter(|&row| !absent[row]));
                match converted.column.logical_null_count() < absent.iter().filter(|absent| **absent).count() {
                    true => arrow::compute::nullif(&converted.column, &absent.into())?,
                    false => converted.column,
                }
            }
            (Self::Null, _) => {
                misfits.extend((0..values.len()).filter(|&row| !is_null(values[row])));
                Arc::new(NullArray::new(values.len()))
            }
            (Self::Json(_), to) => {
                misfits.extend((0..values.len()).filter(|&row| unquote(values[row]).is_none()));
                json::wrap(values.iter().map(|&value| (!is_null(value)).then_some(value)).collect(), &to)
            }
            (Self::List(item), DataType::List(field)) => {
                let (nulls, mut all) = (opened_by('[', &mut misfits), Vec::new());
                let offsets = spread(values, &mut all, |value, all| {
                    value.starts_with('[').then(|| items(value, &mut |item| all.push(item)))
                });
                let items = item.convert_parts(&all, &offsets, &mut misfits, formats)?;
                Arc::new(ListArray::try_new(field, offsets, items, nulls)?)
            }
            (Self::Map { pair, .. }, DataType::Map(ref entry, sorted))
                if let DataType::Struct(fields) = entry.data_type() =>
            {
                let (nulls, mut all) = (opened_by('{', &mut misfits), Vec::new());
                let offsets = spread(values, &mut all, |value, all| {
                    value.starts_with('{').then(|| members(value, &mut |key, value| all.push((key, value))))
                });
                let (keys, values): (Vec<_>, Vec<_>) = all.into_iter().unzip();
                let mut convert = |at: usize, parts| pair[at].convert_parts(parts, &offsets, &mut misfits, formats);
                let entries =
                    StructArray::try_new(fields.clone(), vec![convert(0, &keys)?, convert(1, &values)?], None)?;
                Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls, sorted)?)
            }
            (Self::Struct { keys, fields, is_declared }, DataType::Struct(named)) => {
                let (nulls, keys) = (opened_by('{', &mut misfits), keys.iter().map(String::as_str).collect::<Vec<_>>());
                let positions = keys.iter().copied().zip(0..).collect();
                let mut table = Table::new(&keys, &positions, values.len(), !is_declared);
                for (row, value) in values.iter().enumerate().filter(|(_, value)| value.starts_with('{')) {
                    let mut has_stranger = false;
                    let added = table.add(row, value, &mut |_, value| has_stranger |= value != NULL);
                    misfits.extend((has_stranger || added.is_err()).then_some(row));
                }
                let mut columns = Vec::new();
                for (field, values) in fields.iter().zip(&table.columns) {
                    let converted = field.convert(values, formats)?;
                    misfits.extend(converted.misfits);
                    columns.push(converted.column);
                }
                Arc::new(StructArray::try_new_with_length(named, columns, nulls, values.len())?)
            }
            _ => {
                let (mut texts, mut unescaped) = (StringViewBuilder::with_capacity(values.len()), String::new());
                for (row, &value) in values.iter().enumerate() {
                    match value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
                        Some(text) if !has_escape(text) => texts.append_value(text),
                        Some(_) if unescape(value, &mut unescaped).is_some() => texts.append_value(&unescaped),
                        Some(_) => {
                            misfits.push(row);
                            texts.append_null();
                        }
                        None => texts.append_option((!is_null(value)).then_some(value)),
                    }
                }
                Arc::new(texts.finish())
            }
        };
        misfits.sort_unstable();
        misfits.dedup();
        Ok(Converted { column, misfits })
    }

    /// Converts the parts of lists or maps, and blames a misfit on the row that holds it.
    fn convert_parts(
        &self,
        parts: &[&str],
        offsets: &[i32],
        misfits: &mut Vec<usize>,
        formats: &Formats,
    ) -> Result<ArrayRef> {
        let converted = self.convert(parts, formats)?;
        misfits.extend(
            converted.misfits.iter().map(|&part| offsets.partition_point(|&offset| offset as usize <= part) - 1),
        );
        Ok(converted.column)
    }
}

/// What keeps a value from fitting any type.
pub fn flaw(value: &str, depth: usize) -> Option<String> {
    let (mut found, mut keys) = (None, HashSet::new());
    match value.bytes().next()? {
        b'"' => return unquote(value).is_none().then(|| "an escape that stands for no character".into()),
        _ if depth >= MOST_DEPTH => {}
        b'[' => items(value, &mut |item| found = found.take().or_else(|| flaw(item, depth + 1))).ok()?,
        b'{' => members(value, &mut |key, value| {
            let repeated = (!keys.insert(unquote(key))).then(|| format!("the key {} twice", excerpt(key.as_bytes())));
            found = found.take().or(repeated).or_else(|| flaw(value, depth + 1));
        })
        .ok()?,
        _ => {}
    }
    found
}

/// Lets `open` add each value's parts to `all`, and gives their offsets.
fn spread<'a, T, R>(
    values: &[&'a str],
    all: &mut Vec<T>,
    open: impl Fn(&'a str, &mut Vec<T>) -> R,
) -> OffsetBuffer<i32> {
    let ends = values.iter().map(|value| {
        open(value, all);
        all.len() as i32
    });
    OffsetBuffer::new([0].into_iter().chain(ends).collect())
}
