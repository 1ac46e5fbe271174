//! Arrow's IPC files and streams as one table. All must have the same columns.

use std::io::Read;

use super::stream::{Batches, StreamTable};
use crate::context::Context;
use crate::data::foreign;
use crate::error::{Error, Result};
use crate::format::ipc::{Reader, is_ipc};
use crate::format::opening::extension;
use crate::storage::{Input, read_error};

/// Whether the first file's name says so, or if that says nothing, its first bytes.
pub fn holds_ipc(inputs: &[Input], context: &Context) -> Result<bool> {
    let Some(first) = inputs.first() else { return Ok(false) };
    Ok(match extension(first.name()).as_str() {
        "arrow" | "arrows" | "feather" | "ipc" => true,
        "csv" | "tsv" | "parquet" | "json" | "jsonl" | "ndjson" => false,
        _ => {
            let mut head = Vec::new();
            first.reader(context)?.take(8).read_to_end(&mut head).map_err(|cause| read_error(first.name(), &cause))?;
            is_ipc(&head)
        }
    })
}

pub fn open(name: String, inputs: Vec<Input>, context: &Context) -> Result<StreamTable> {
    let first = inputs.first().ok_or_else(|| Error::invalid(format!("'{name}' has no files to read")))?;
    let columns = foreign::columns(&Reader::open(first, context)?.schema)
        .map_err(|it| it.within(format_args!("'{}'", first.name())))?;
    let (bytes, wanted, kept) = (inputs.iter().map(Input::size).sum(), columns.clone(), inputs.clone());
    let open_all = move |context: &Context| {
        let (context, wanted, first) = (context.clone(), wanted.clone(), inputs[0].name().to_owned());
        let open_one = move |input: Input| -> Batches {
            match Reader::open(&input, &context) {
                Ok(reader) if foreign::columns(&reader.schema).is_ok_and(|own| own == wanted) => Box::new(reader),
                Ok(_) => {
                    let error = Error::data(format!("'{}' has other columns than '{first}'", input.name()));
                    Box::new(std::iter::once(Err(
                        error.with_hint("read them apart, and join them with UNION ALL BY NAME")
                    )))
                }
                Err(error) => Box::new(std::iter::once(Err(error))),
            }
        };
        Ok(Box::new(inputs.clone().into_iter().flat_map(open_one)) as Batches)
    };
    Ok(StreamTable::repeatable(
        name,
        columns,
        bytes,
        Box::new(open_all),
        Box::new(move || kept.iter().for_each(Input::expect_rescan)),
    ))
}
