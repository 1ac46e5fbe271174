//! Tables about files: their names, their whole contents, and what Parquet's footers say.
//!
//! The rows are made when the table is opened, in the files' order, and all but a few wait on disk.

use std::io::Read;

use arrow::datatypes::DataType;

use super::SessionTable;
use crate::context::Context;
use crate::data::types::{self, BLOB, TEXT};
use crate::data::{Batch, Column, Value};
use crate::error::{Error, Result};
use crate::format::parquet::{Footer, metadata};
use crate::memory::KIB;
use crate::spill::spool::Spool;
use crate::storage::{Input, read_error};

/// The table functions that list files.
pub const LISTINGS: [&str; 7] = [
    "glob",
    "read_text",
    "read_blob",
    "parquet_metadata",
    "parquet_schema",
    "parquet_file_metadata",
    "parquet_kv_metadata",
];

pub fn open(function: &str, inputs: &[Input], context: &Context) -> Result<SessionTable> {
    let content = |data_type| {
        vec![
            ("filename", TEXT),
            ("content", data_type),
            ("size", DataType::Int64),
            ("last_modified", types::timestamp_tz()),
        ]
    };
    let columns = match function {
        "glob" => vec![("file", TEXT)],
        "read_text" => content(TEXT),
        "read_blob" => content(BLOB),
        _ => [vec![("file_name", TEXT)], metadata::columns(function)].concat(),
    };
    let columns: Vec<_> = columns.into_iter().map(|(name, data_type)| Column::new(name, data_type)).collect();
    let (mut spool, mut held, mut held_bytes) = (Spool::new(context, 256 * KIB), Vec::new(), 0);
    for (number, input) in (1..).zip(inputs) {
        context.check_cancelled()?;
        let rows = match function {
            "glob" => vec![vec![]],
            "read_text" | "read_blob" => vec![whole_file(input, function == "read_text", context)?],
            _ => {
                let file = input.to_file(context)?;
                metadata::rows(function, &Footer::read(&file.open()?, context)?, file.size)
            }
        };
        held_bytes += rows.iter().flatten().map(Value::bytes).sum::<usize>() + input.name().len();
        held.extend(rows.into_iter().map(|row| std::iter::once(Value::Text(input.name().into())).chain(row).collect()));
        if held_bytes >= context.budget.batch_bytes() || number == inputs.len() {
            spool.push(batch_of(&std::mem::take(&mut held), &columns)?)?;
            held_bytes = 0;
        }
    }
    Ok(SessionTable::new(function, columns, spool))
}

pub fn batch_of(rows: &[Vec<Value>], columns: &[Column]) -> Result<Batch> {
    let column = |(at, column): (usize, &Column)| {
        Value::column(&rows.iter().map(|row| &row[at]).collect::<Vec<_>>(), &column.data_type)
    };
    Ok(Batch::new(columns.iter().enumerate().map(column).collect::<Result<_>>()?, rows.len()))
}

fn whole_file(input: &Input, is_text: bool, context: &Context) -> Result<Vec<Value>> {
    let (file, mut bytes) = (input.to_file(context)?, Vec::new());
    context.budget.admit(|| format!("'{}'", file.name), 3 * file.size as usize)?;
    if file.size >= 1 << 30 {
        return Err(Error::data(format!("'{}' is longer than 1 GiB, the limit for one value", file.name))
            .with_hint("read_lines gives a row for each line"));
    }
    file.open()?.reader(0).read_to_end(&mut bytes).map_err(|cause| read_error(&file.name, &cause))?;
    let not_text = |_| Error::data(format!("'{}' is not UTF-8", file.name)).with_hint("read_blob gives its bytes");
    let content = if is_text { Value::Text(String::from_utf8(bytes).map_err(not_text)?) } else { Value::Blob(bytes) };
    let modified = file.modified_ns().map_or(Value::Null, |nanos| Value::Integer((nanos / 1000).into()));
    Ok(vec![content, Value::Integer(file.size.into()), modified])
}
