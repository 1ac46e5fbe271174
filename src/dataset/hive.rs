//! Hive's `column=value` folders.

use std::ops::Range;

use arrow::datatypes::DataType;
use percent_encoding::percent_decode_str;

use crate::data::{Batch, Column, Scalar, Value, types};
use crate::error::{Error, Result};
use crate::expr::{self, format};

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
const MOST_NAME_BYTES: usize = 255;

/// The stretches of rows that have equal values in `partition_by`.
pub fn stretches(batch: &Batch, partition_by: &[usize]) -> Result<Vec<Range<usize>>> {
    let mut keys = batch.select(partition_by).plain().columns;
    keys.retain(|key| !key.data_type().is_null());
    if keys.is_empty() {
        return Ok(std::iter::once(0..batch.rows).collect());
    }
    Ok(arrow::compute::partition(&keys)?.ranges())
}

/// The folders that hold one row, each with its `/`.
pub fn path(batch: &Batch, row: usize, partition_by: &[usize], columns: &[Column]) -> Result<String> {
    let folder = |&at: &usize| folder(&columns[at], Value::at(&batch.columns[at], row));
    partition_by.iter().map(folder).collect()
}

fn folder(column: &Column, value: Value) -> Result<String> {
    let spell = |value| format::scalar(&Scalar::new(value, column.data_type.clone()));
    let text = match value {
        Value::Null => NULL.into(),
        // The two zeros are one group, so they need one folder.
        Value::Float(number) if number.get() == 0.0 => spell(Value::float(0.0)),
        value => {
            let text = spell(value);
            escape(&text, text == NULL || text.eq_ignore_ascii_case("null"))
        }
    };
    // Readers skip a name that begins with one of these.
    let name = format!("{}={text}", escape(&column.name, column.name.starts_with(['_', '.'])));
    if name.len() > MOST_NAME_BYTES {
        return Err(Error::data(format!(
            "PARTITION_BY gives a folder's name that is too long: '{}…'",
            &name[..name.floor_char_boundary(60)]
        ))
        .with_hint(format!("a name has at most {MOST_NAME_BYTES} bytes once escaped; partition by a shorter value")));
    }
    Ok(name + "/")
}

/// Escapes ASCII's punctuation, and with `disguise` the first letter too, so that the text is not taken for a marker.
/// Spark and Hive turn each `%XX` into one character, so the bytes of other letters must stay as they are.
fn escape(text: &str, disguise: bool) -> String {
    let mut escaped = String::with_capacity(text.len());
    for (at, letter) in text.char_indices() {
        let is_plain = !letter.is_ascii() || letter.is_ascii_alphanumeric() || "-_.~".contains(letter);
        if is_plain && !(disguise && at == 0) {
            escaped.push(letter);
        } else {
            escaped += &format!("%{:02X}", letter as u8);
        }
    }
    escaped
}

/// A `%` that is no escape of UTF-8 stays as it is.
fn unescape(text: &str) -> String {
    percent_decode_str(text).decode_utf8().map_or_else(|_| text.into(), Into::into)
}

/// The key that a folder's name gives, and its value unless that is NULL.
pub fn parse(name: &str) -> Option<(String, Option<String>)> {
    let (key, value) = name.split_once('=').filter(|(key, _)| !key.is_empty())?;
    Some((unescape(key), (value != NULL).then(|| unescape(value))))
}

/// The keys and values of the folders in `path`, outermost first.
pub fn keys(path: &str) -> impl Iterator<Item = (String, Option<String>)> {
    folder_of(path).split('/').filter_map(parse)
}

/// What comes before a path's last name, with its `/`.
pub fn folder_of(path: &str) -> &str {
    &path[..path.rfind('/').map_or(0, |end| end + 1)]
}

/// Whether a folder's own name is `key=value`.
pub fn is_partition(folder: &str) -> bool {
    folder.trim_end_matches('/').rsplit('/').next().and_then(parse).is_some()
}

/// Cuts a path that ends in `/` before the partitions that it ends in: `lake/` and `year=2024/month=3/`.
pub fn split_partitions(path: &str) -> (&str, &str) {
    let names = path.split_inclusive('/').rev().take_while(|name| parse(name).is_some());
    path.split_at(path.len() - names.map(str::len).sum::<usize>())
}

/// The value that a folder's name stands for, if the type holds it without rounding. Tools spell one value in
/// several ways, such as `7` and `07`.
pub fn value(text: Option<&str>, data_type: &DataType) -> Option<Value> {
    let Some(text) = text else { return Some(Value::Null) };
    if *data_type == types::TEXT {
        return Some(Value::Text(text.into()));
    }
    if text == "NULL" {
        return Some(Value::Null);
    }
    let column = Scalar::new(Value::Text(text.into()), types::TEXT).repeat(1).ok()?;
    let value = Value::at(&expr::cast_column(&column, data_type).ok()?, 0);
    let again = || format::scalar(&Scalar::new(value.clone(), data_type.clone()));
    let is_exact = match data_type {
        _ if data_type.is_integer() => text.parse::<i128>().is_ok(),
        DataType::Decimal64(..) | DataType::Decimal128(..) => again().parse::<f64>() == text.parse(),
        DataType::Boolean | DataType::Date32 => again().eq_ignore_ascii_case(text),
        _ => !data_type.is_null(),
    };
    is_exact.then_some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_reads_back_whether_an_escape_is_a_byte_or_a_character() {
        for text in ["Zürich", "a/b=c %41 ", "", "null", NULL, "東京\n"] {
            let name = folder(&Column::new("_é", types::TEXT), Value::Text(text.into())).unwrap();
            assert_eq!(keys(&name).collect::<Vec<_>>(), [("_é".into(), Some(text.into()))]);
            assert!(name.split('%').skip(1).all(|escape| escape < "8"), "{name}");
        }
    }

    #[test]
    fn a_value_is_never_rounded_into_another_partition() {
        let date = DataType::Date32;
        assert_eq!(value(Some("07"), &DataType::Int8), Some(Value::Integer(7)));
        assert_eq!(value(Some("1.5"), &types::decimal(4, 2)), Some(Value::Integer(150)));
        for (text, data_type) in [("7.4", DataType::Int8), ("1.555", types::decimal(4, 2)), ("2024-01-01 08:00", date)]
        {
            assert_eq!(value(Some(text), &data_type), None);
        }
    }
}
