//! The columns that come from paths: the file's name, and Hive's `key=value` folders.

use std::collections::{BTreeMap, BTreeSet};

use arrow::datatypes::DataType;
use percent_encoding::percent_decode_str;

use crate::data::types::{self, TEXT};
use crate::data::{Column, Value};
use crate::error::{Error, Result};
use crate::format::opening::Options;
use crate::format::statistics::{ColumnStatistics, Statistic};
use crate::format::text::cells::{Formats, Guess, OwnedCells, Reading, Spelling, excerpt};

const HIVE_NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// For each key, the text that each input's folder gives it.
pub type Keys = BTreeMap<String, Vec<Option<String>>>;

pub fn keys(paths: &[&str], options: &Options) -> Keys {
    let mut keys = Keys::new();
    for (file, path) in paths.iter().enumerate().filter(|_| options.hive) {
        let mut folders: Vec<_> = path.rsplit('/').skip(1).filter_map(|name| name.split_once('=')).collect();
        // The innermost folder of a key is taken last.
        while let Some((key, value)) = folders.pop() {
            let values = keys.entry(unescape(key)).or_insert_with(|| vec![None; paths.len()]);
            values[file] = (value != HIVE_NULL).then(|| unescape(value));
        }
    }
    keys
}

/// The values of a stored column's key in the files that `lack` the column, and NULL in the others.
pub fn fillers(keys: &Keys, column: &Column, lacks: &dyn Fn(usize) -> bool) -> Option<Result<Vec<Value>>> {
    let (name, texts) = keys.iter().find(|(name, _)| name.eq_ignore_ascii_case(&column.name))?;
    let texts: Vec<_> = texts.iter().enumerate().map(|(file, text)| text.clone().filter(|_| lacks(file))).collect();
    texts.iter().any(Option::is_some).then(|| Ok(typed(name, &texts, Some(column.data_type.clone()))?.1))
}

/// Each with one value for each input. Where the files have a folder's column too, theirs stands.
pub fn columns(paths: &[&str], mut keys: Keys, own: &[Column], options: &Options) -> Result<Vec<(Column, Vec<Value>)>> {
    let is_own = |name: &str| own.iter().any(|column| column.name.eq_ignore_ascii_case(name));
    let mut columns = Vec::new();
    for Column { name, data_type } in &options.hive_types {
        let texts = keys.remove(name).or(paths.is_empty().then(Vec::new));
        let texts = texts.ok_or_else(|| Error::invalid(format!("no folder is named '{name}=…'")))?;
        columns.push(typed(name, &texts, Some(data_type.clone()))?);
    }
    for (name, texts) in keys.iter().filter(|(name, _)| !name.is_empty() && !options.has_manifest) {
        columns.push(typed(name, texts, (!options.hive_guesses).then_some(TEXT))?);
    }
    columns.retain(|(column, _)| !is_own(&column.name));
    if let Some(name) = &options.filename {
        if is_own(name) || columns.iter().any(|(column, _)| column.name.eq_ignore_ascii_case(name)) {
            return Err(Error::invalid(format!("the table already has a column \"{name}\""))
                .with_hint("give the files' names another, as in filename = 'source'"));
        }
        let names = paths.iter().map(|&path| Value::Text(path.into())).collect();
        columns.insert(if options.has_manifest { columns.len() } else { 0 }, (Column::new(name, TEXT), names));
    }
    Ok(columns)
}

/// Those of a column with one value for each file. They are exact if the rows of each file are known.
pub fn statistics(column: &Column, values: &[Value], rows: Option<Vec<u64>>) -> ColumnStatistics {
    let (mut known, mut distinct) = (ColumnStatistics::of_constant(&Value::Null, 0), BTreeSet::new());
    for (file, value) in values.iter().enumerate() {
        let rows = rows.as_ref().map_or(1, |rows| rows[file]);
        known.add(ColumnStatistics::of_constant(value, rows));
        distinct.extend((rows > 0 && *value != Value::Null).then_some(value));
    }
    if rows.is_none() {
        (known.min, known.max, known.nulls) = (known.min.estimate().into(), known.max.estimate().into(), None.into());
    }
    let row_bytes = column.data_type.primitive_width().unwrap_or(16) as f64;
    ColumnStatistics { row_bytes, distinct: Statistic::new(distinct.len() as u64, rows.is_some()), ..known }
}

/// A `%` that is no escape of UTF-8 stays as it is.
fn unescape(text: &str) -> String {
    percent_decode_str(text).decode_utf8().map_or_else(|_| text.into(), Into::into)
}

fn typed(name: &str, texts: &[Option<String>], declared: Option<DataType>) -> Result<(Column, Vec<Value>)> {
    let formats = Formats::new(&Spelling { nulls: Vec::new(), ..Spelling::default() })?;
    let mut guess = Guess::new(&formats, false);
    let present: Vec<_> = texts.iter().flatten().map(String::as_str).collect();
    present.iter().filter_map(|text| formats.value(text.as_bytes())).for_each(|text| guess.add(text, &formats));
    // As in DuckDB, `version=1.10` is text.
    let guessed =
        Some(guess.data_type()).filter(|it| matches!(it, DataType::Int64 | DataType::Date32 | DataType::Timestamp(..)));
    let data_type = declared.or(guessed).unwrap_or(TEXT);
    let cells = OwnedCells::new(present.iter().copied());
    let converted = Reading::new(guess, Some(data_type.clone()), &formats).convert(cells.cells(), &formats)?;
    if let Some(&row) = converted.misfits.first() {
        let (text, type_name) = (excerpt(present[row].as_bytes()), types::name(&data_type));
        return Err(Error::data(format!("the value of the folder '{name}={text}' does not fit {type_name}")));
    }
    let mut values = (0..present.len()).map(|row| Value::at(&converted.column, row));
    let values = texts.iter().map(|text| text.as_ref().and_then(|_| values.next()).unwrap_or(Value::Null));
    Ok((Column::new(name, data_type), values.collect()))
}
