//! Hive's `column=value` folders.

use std::ops::Range;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::data::{Batch, Column, Scalar, Value};
use crate::error::{Error, Result};
use crate::expr::format;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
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
        return Err(Error::data(format!("PARTITION_BY gives a folder's name that is too long: '{}…'", &name[..60]))
            .with_hint(format!(
                "a name has at most {MOST_NAME_BYTES} bytes once escaped; partition by a shorter value"
            )));
    }
    Ok(name + "/")
}

/// With `disguise`, the first letter is escaped too, so that the text is not taken for a marker.
fn escape(text: &str, disguise: bool) -> String {
    if disguise {
        return format!("%{:02X}{}", text.as_bytes()[0], escape(&text[1..], false));
    }
    utf8_percent_encode(text, ESCAPED).to_string()
}
