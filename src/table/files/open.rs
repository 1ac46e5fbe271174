//! Decides a table's format, and puts its columns together.

use std::io::Read;
use std::sync::Arc;

use arrow::datatypes::DataType;

use super::parquet::ParquetTable;
use super::text::{Syntax, TextTable};
use super::{Content, FileTable, Origin, hadoop, paths};
use crate::context::Context;
use crate::data::types::TEXT;
use crate::data::{Column, Scalar, Value};
use crate::dataset::manifest::{Manifest, PartFormat};
use crate::error::{Error, Result};
use crate::format::opening::{Format, Lessons, Opening, Options, Schema, extension};
use crate::format::statistics::ColumnStatistics;
use crate::format::text::blocks::{TextFile, is_parquet};
use crate::format::text::lines;
use crate::format::{csv, json};
use crate::storage::{Input, Listing, read_error};

const ROW_NUMBER: &str = "file_row_number";

pub fn open(
    name: String,
    format: Option<Format>,
    Listing { inputs, manifest }: Listing,
    given: &[(String, Scalar)],
    lessons: &Lessons,
    context: &Context,
) -> Result<FileTable> {
    let is_guessed = format.is_none();
    let manifest = manifest.filter(|manifest| format.is_none_or(|format| format == format_of(manifest)));
    let format = match format.or(manifest.as_ref().map(format_of)) {
        Some(format) => format,
        None => detect_format(&inputs, &Opening { options: &Options::default(), lessons, context })?,
    };
    if let Some(Manifest { parts, .. }) = manifest.as_ref().filter(|manifest| manifest.parts.len() != inputs.len()) {
        context.notice(format!("'{name}' has {} files, and its manifest lists {}", inputs.len(), parts.len()));
    }
    // What is said of a header before the format is known holds only if the format has one.
    let given: Vec<_> =
        given.iter().filter(|option| !is_guessed || format == Format::Csv || option.0 != "header").cloned().collect();
    let mut options = Options::parse(format, &given, manifest.as_ref())?;
    options.spelling.time_zone.clone_from(&context.settings.time_zone);
    if format == Format::Csv
        && options.detects
        && let Some(delimiter) = hadoop::delimiter(&inputs, &Opening { options: &options, lessons, context })?
    {
        options.assume_job_text(delimiter);
    }
    let opening = Opening { options: &options, lessons, context };
    let (content, Schema { mut columns, mut statistics, mut guesses }) = open_content(format, &inputs, &opening)?;
    let names: Vec<_> = inputs.iter().map(Input::name).collect();
    let (keys, mut origins) = (paths::keys(&names, &options), Vec::new());
    for (at, (column, known)) in columns.iter().zip(&mut statistics.columns).enumerate() {
        origins.push(Origin::Content(at));
        match paths::fillers(&keys, column, &|file| content.may_lack(file, at)) {
            Some(Ok(values)) => {
                (origins[at], *known) = (Origin::Filled(at, values), ColumnStatistics::of_size(known.row_bytes))
            }
            Some(Err(error)) => {
                guesses
                    .remarks
                    .push((column.name.clone(), format!("is NULL where no file has it: {}", error.message())));
            }
            None => {}
        }
    }
    for (column, values) in paths::columns(&names, keys, &columns, &options)? {
        // A manifest knows where the query had the column.
        let at = manifest.iter().flat_map(|manifest| &manifest.columns).position(|known| known.name == column.name);
        let at = at.unwrap_or(columns.len()).min(columns.len());
        let rows = if let Content::Parquet(table) = &content { Some(table.file_rows()) } else { None };
        statistics.columns.insert(at, paths::statistics(&column, &values, rows));
        origins.insert(at, Origin::Path(column.data_type.clone(), values));
        columns.insert(at, column);
    }
    let mut virtual_columns = 0;
    let asked = options.has_row_numbers.then_some((ROW_NUMBER, false));
    for (name, is_virtual) in asked.into_iter().chain(lessons.added_columns.iter().map(|name| (name.as_str(), true))) {
        let (data_type, origin) = match (name, &content) {
            _ if columns.iter().any(|column| column.name.eq_ignore_ascii_case(name)) => continue,
            (ROW_NUMBER, Content::Parquet(_)) => (DataType::Int64, Origin::RowNumber),
            (ROW_NUMBER, _) => continue,
            _ => (TEXT, Origin::Path(TEXT, inputs.iter().map(|input| Value::Text(input.name().into())).collect())),
        };
        statistics.columns.push(ColumnStatistics::of_size(16.0));
        columns.push(Column::new(name, data_type));
        origins.push(origin);
        virtual_columns += usize::from(is_virtual);
    }
    Ok(FileTable {
        name,
        columns,
        virtual_columns,
        statistics,
        content,
        origins: origins.into(),
        guesses: Arc::new(guesses),
        ranges: None,
    })
}

fn open_content(format: Format, inputs: &[Input], opening: &Opening) -> Result<(Content, Schema)> {
    let (syntax, surveyed) = match format {
        Format::Parquet => {
            let (table, schema) = ParquetTable::open(inputs, opening)?;
            return Ok((Content::Parquet(Arc::new(table)), schema));
        }
        Format::Csv => csv::open(inputs, opening).map(|(csv, surveyed)| (Syntax::Csv(csv), surveyed))?,
        Format::Json => json::open(inputs, opening).map(|(json, surveyed)| (Syntax::Json(json), surveyed))?,
        Format::Lines => (Syntax::Lines, lines::open(inputs, opening)?),
        Format::Ipc => unreachable!("it makes a table of another kind"),
    };
    let (table, schema) = TextTable::new(syntax, surveyed, opening);
    Ok((Content::Text(Arc::new(table)), schema))
}

pub(super) fn format_of(manifest: &Manifest) -> Format {
    match manifest.format {
        PartFormat::Parquet => Format::Parquet,
        PartFormat::Csv | PartFormat::Text => Format::Csv,
        PartFormat::Json => Format::Json,
    }
}

fn detect_format(inputs: &[Input], opening: &Opening) -> Result<Format> {
    let mut named = inputs.iter().filter_map(|input| match extension(input.name()).as_str() {
        "csv" | "tsv" | "tab" | "psv" => Some((Format::Csv, input.name())),
        "parquet" | "parq" | "pq" => Some((Format::Parquet, input.name())),
        "json" | "jsonl" | "ndjson" => Some((Format::Json, input.name())),
        _ => None,
    });
    if let Some((format, first)) = named.next() {
        let Some((_, other)) = named.find(|(other, _)| *other != format) else { return Ok(format) };
        return Err(Error::invalid(format!("'{first}' and '{other}' are in different formats"))
            .with_hint("choose one with a glob such as 'folder/*.csv'"));
    }
    let Some(input) = inputs.iter().find(|input| input.size() != Some(0)) else { return Ok(Format::Csv) };
    let mut magic = Vec::new();
    let read = input.reader(opening.context)?.take(5).read_to_end(&mut magic);
    read.map_err(|cause| read_error(input.name(), &cause))?;
    if is_parquet(&magic) {
        return Ok(Format::Parquet);
    }
    let file = TextFile::new(input, opening)?;
    let (head, _) = file.head(256, opening.context)?;
    let marks = head.iter().skip(file.start as usize).filter(|byte| !byte.is_ascii_whitespace());
    let is_json = matches!(marks.take(3).collect::<Vec<_>>()[..], [b'{', b'"' | b'}', ..] | [b'[', b'{', b'"' | b'}']);
    Ok(if is_json { Format::Json } else { Format::Csv })
}
