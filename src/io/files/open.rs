//! Decides a table's format, and puts its columns together.

use std::collections::{BTreeSet, VecDeque};
use std::io::Read;

use super::parquet::ParquetTable;
use super::{Content, Files, Options, Origin, paths};
use crate::context::Context;
use crate::data::{Column, Scalar};
use crate::error::{Error, Result, Revision};
use crate::io::blocks::{TextFile, is_parquet};
use crate::io::manifest::{Manifest, PartFormat};
use crate::io::source::{Estimate, Source, SourceKind};
use crate::io::store::{Input, Listing, read_error};
use crate::io::{Format, csv, json, lines};

/// What earlier attempts at a statement found out about one table.
#[derive(Debug, Clone)]
pub struct Lessons {
    /// What a [`Revision`] calls the table.
    pub key: String,
    /// Values that a guessed type did not hold, each after its column's name.
    pub values: Vec<(String, String)>,
    pub in_order: bool,
}

/// What every format is given to open its files with.
pub struct Opening<'a> {
    pub options: &'a Options,
    pub lessons: &'a Lessons,
    pub context: &'a Context,
}

/// A table without the columns of its paths.
pub struct Opened {
    pub content: Content,
    pub columns: Vec<Column>,
    pub estimate: Estimate,
    pub doubts: Vec<(String, String)>,
}

impl Lessons {
    pub fn new(key: &str) -> Self {
        Self { key: key.into(), values: Vec::new(), in_order: false }
    }

    /// False if there is nothing new in it.
    pub fn learn(&mut self, revision: &Revision) -> bool {
        let Revision::Widen { values, .. } = revision else { return !std::mem::replace(&mut self.in_order, true) };
        let new: Vec<_> = values.iter().filter(|value| !self.values.contains(value)).cloned().collect();
        self.values.extend_from_slice(&new);
        !new.is_empty()
    }
}

impl Opening<'_> {
    pub fn each_input<T>(&self, inputs: &[Input], open: &mut dyn FnMut(&Input) -> Result<T>) -> Result<Vec<T>> {
        // An object store takes long to answer, so the next few files are asked for meanwhile.
        let mut prepared = inputs.iter().map(Input::prepare);
        let mut ahead: VecDeque<_> = prepared.by_ref().take(16).collect();
        let open = |input| {
            ahead.extend(prepared.next());
            let _held = ahead.pop_front();
            self.context.check_cancelled().and_then(|()| open(input))
        };
        inputs.iter().map(open).collect()
    }
}

pub fn open(
    name: String,
    format: Option<Format>,
    Listing { inputs, manifest }: Listing,
    given: &[(String, Scalar)],
    lessons: &Lessons,
    context: &Context,
) -> Result<Source> {
    let manifest = manifest.filter(|manifest| format.is_none_or(|format| format == format_of(manifest)));
    let format = match format.or(manifest.as_ref().map(format_of)) {
        Some(format) => format,
        None => detect_format(&inputs, &Opening { options: &Options::default(), lessons, context })?,
    };
    if let Some(Manifest { parts, .. }) = manifest.as_ref().filter(|manifest| manifest.parts.len() != inputs.len()) {
        context.notice(format!("'{name}' has {} files, and its manifest lists {}", inputs.len(), parts.len()));
    }
    let options = Options::parse(format, given, manifest.as_ref())?;
    let opening = Opening { options: &options, lessons, context };
    let Opened { content, mut columns, mut estimate, doubts } = match format {
        Format::Csv => csv::open(&inputs, &opening),
        Format::Parquet => ParquetTable::open(&inputs, &opening),
        Format::Json => json::open(&inputs, &opening),
        Format::Lines => lines::open(&inputs, &opening),
    }?;
    let mut origins: Vec<_> = (0..columns.len()).map(Origin::Content).collect();
    for (column, values) in paths::columns(&inputs, &columns, &options)? {
        // A manifest knows where the query had the column.
        let at = manifest.iter().flat_map(|manifest| &manifest.columns).position(|known| known.name == column.name);
        let at = at.unwrap_or(columns.len()).min(columns.len());
        estimate.column_bytes.insert(at, column.data_type.primitive_width().unwrap_or(16) as f64);
        estimate.distinct.insert(at, Some(values.iter().collect::<BTreeSet<_>>().len() as u64));
        origins.insert(at, Origin::Path(column.data_type.clone(), values));
        columns.insert(at, column);
    }
    Ok(Source { name, columns, estimate, kind: SourceKind::Files(Files { content, origins: origins.into(), doubts }) })
}

/// In lower case, and before any that stands for compression.
pub fn extension(name: &str) -> String {
    let name = name.rsplit('/').next().unwrap_or(name).to_ascii_lowercase();
    let bare = [".gz", ".gzip", ".zst", ".zstd"].iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(&name);
    bare.rsplit_once('.').map_or("", |(_, extension)| extension).into()
}

fn format_of(manifest: &Manifest) -> Format {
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
