//! `_manifest.json`, which describes a folder of parts.
//!
//! Folders outlive releases, so this is a format of its own, spelled out in `docs/writing.md`, and no
//! image of the engine's types. Fields may be added, and readers ignore those that they do not know.
//! A manifest has the lowest version whose readers would not misread it.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::Path;

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::stored_type;
use crate::data::{Column, Scalar, Value, types};
use crate::error::{Error, Result};
use crate::expr::{self, format};
use crate::format::opening::extension;
use crate::format::text::encode::CsvDialect;
use crate::format::writer::Compression;

pub const FILE_NAME: &str = "_manifest.json";
/// The empty file that says that the folder is whole.
pub const SUCCESS: &str = "_SUCCESS";
/// In version 1, every file holds all of the columns but the partition keys. In version 2, files may differ.
const LATEST_VERSION: u32 = 2;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Manifest {
    pub version: u32,
    /// The program and its release.
    pub created_by: String,
    pub format: PartFormat,
    pub compression: Compression,
    /// Present for CSV and Hadoop's text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub csv: Option<CsvDialect>,
    /// Those of all files together, and the partition keys.
    #[serde(with = "stored_type")]
    pub columns: Vec<Column>,
    /// The columns that are in the names of folders, outermost first.
    pub partition_by: Vec<String>,
    /// These three say what holds for the whole folder, for readers that know nothing of `jobs`.
    pub partitioner: String,
    pub reducers: usize,
    pub sort_keys: Vec<SortKey>,
    pub rows: u64,
    /// Each set of columns that some files hold.
    #[serde(default)]
    pub schemas: Vec<Schema>,
    /// Those that the parts came from, oldest first.
    #[serde(default)]
    pub jobs: Vec<Job>,
    /// By job, and then in the order of their rows.
    pub parts: Vec<Part>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Schema(#[serde(with = "stored_type")] pub Vec<Column>);

/// How one job divided and ordered its rows. It promises nothing about the parts of another.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Job {
    /// A position in [`Manifest::schemas`].
    pub schema: usize,
    /// As in the profile.
    pub partitioner: String,
    pub reducers: usize,
    /// For the partitioner `hash`, if its keys are all columns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hash: Option<Hash>,
    /// The order within a reducer's parts in one partition, taken one after another.
    pub sort_keys: Vec<SortKey>,
    /// Whether equal keys may span the ranges of neighbouring reducers.
    pub split_ties: bool,
}

/// Rows with equal `columns` share a reducer. Two jobs agree on which, if they have the same `function`, reducers
/// and types.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Hash {
    pub function: String,
    pub columns: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PartFormat {
    Parquet,
    Csv,
    /// JSON lines.
    Json,
    /// Hadoop's `TextOutputFormat`.
    Text,
}

impl PartFormat {
    /// What a file's extension says.
    pub fn of_name(name: &str) -> Option<Self> {
        Self::of_extension(&extension(name))
    }

    pub fn of_extension(extension: &str) -> Option<Self> {
        match extension {
            "parquet" | "parq" | "pq" => Some(Self::Parquet),
            "csv" | "tsv" => Some(Self::Csv),
            "json" | "jsonl" | "ndjson" => Some(Self::Json),
            _ => None,
        }
    }

    /// Whether a name cannot tell the two apart.
    pub fn is_like(self, other: Self) -> bool {
        self == other || [self, other].iter().all(|format| matches!(format, Self::Csv | Self::Text))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SortKey {
    pub expression: String,
    /// The column that holds the key, if one does.
    pub column: Option<String>,
    pub descending: bool,
    pub nulls_first: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Part {
    /// Relative to the folder.
    pub path: String,
    /// A position in [`Manifest::jobs`].
    #[serde(default)]
    pub job: usize,
    pub reducer: usize,
    pub rows: u64,
    pub bytes: u64,
    /// A local file's modification time, in nanoseconds since 1970.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub modified_ns: Option<i64>,
    /// An object's tag, which stands for that time on S3.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub etag: Option<String>,
    /// A value for each sort key, or none if the part is empty or unsorted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub first_key: Vec<KeyValue>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub last_key: Vec<KeyValue>,
    /// Whether a long value of either key may have lost its end.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keys_are_cut: bool,
}

/// JSON's own null, booleans and numbers where they are exact, and else SQL's text. It is kept as written, since
/// a parser of JSON may round a number.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct KeyValue(Box<RawValue>);

/// What every version keeps, so that any release can tell whose a manifest is.
#[derive(Deserialize)]
struct Stamp {
    version: u32,
    created_by: String,
}

impl Manifest {
    /// The folder's manifest. Another program's file of that name counts as none.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(FILE_NAME);
        let text = match std::fs::read(&path) {
            Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(None),
            text => text.map_err(|cause| Error::io(format!("read '{}'", path.display()), &cause))?,
        };
        Self::parse(&text).map_err(|error| error.within(format!("'{}'", path.display())))
    }

    pub fn to_json(&self) -> Result<String> {
        Ok(serde_json::to_string_pretty(self).map_err(Error::internal)? + "\n")
    }

    pub fn parse(text: &[u8]) -> Result<Option<Self>> {
        let damaged = |cause: serde_json::Error| {
            Error::data(format!("the manifest is damaged: {cause}"))
                .with_hint("to read the parts without it, name them with a glob such as 'folder/part-*'")
        };
        let stamp: Stamp = match serde_json::from_slice(text) {
            Err(cause) if cause.is_data() => return Ok(None),
            stamp => stamp.map_err(damaged)?,
        };
        if !stamp.created_by.starts_with("mrsql") {
            return Ok(None);
        }
        if stamp.version > LATEST_VERSION {
            let message =
                format!("the manifest has version {}, and this mrsql reads up to {LATEST_VERSION}", stamp.version);
            return Err(Error::data(message).with_hint(format!("read the folder with {}", stamp.created_by)));
        }
        let mut manifest: Self = serde_json::from_slice(text).map_err(damaged)?;
        if manifest.jobs.is_empty() && manifest.version == 1 {
            let Self { partitioner, reducers, sort_keys, .. } = &manifest;
            let (partitioner, sort_keys) = (partitioner.clone(), sort_keys.clone());
            manifest.jobs =
                vec![Job { schema: 0, partitioner, reducers: *reducers, hash: None, sort_keys, split_ties: true }];
            manifest.schemas = vec![manifest.unkeyed_columns()];
        }
        let Self { schemas, jobs, parts, .. } = &manifest;
        if parts.iter().any(|part| part.job >= jobs.len()) || jobs.iter().any(|job| job.schema >= schemas.len()) {
            return Err(damaged(serde::de::Error::custom("it refers to a job or a schema that it lacks")));
        }
        Ok(Some(manifest))
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// The columns that some file holds. Where files have no header, each holds the first few.
    pub fn file_columns(&self) -> Vec<Column> {
        let names = || self.schemas.iter().flat_map(|schema| &schema.0).map(|column| &column.name);
        if self.csv.as_ref().is_some_and(|dialect| !dialect.header) {
            let longest = self.schemas.iter().max_by_key(|schema| schema.0.len()).map_or(&[][..], |schema| &schema.0);
            return longest.iter().map(|column| self.column(&column.name).unwrap_or(column).clone()).collect();
        }
        let names: HashSet<_> = names().collect();
        self.columns.iter().filter(|column| names.contains(&column.name)).cloned().collect()
    }

    fn unkeyed_columns(&self) -> Schema {
        Schema(self.columns.iter().filter(|column| !self.partition_by.contains(&column.name)).cloned().collect())
    }

    /// Sets the fields that follow from the others. There is at least one job.
    pub fn summarize(&mut self) {
        let first = &self.jobs[0];
        let is_one_order = self.jobs.iter().all(|job| job.sort_keys == first.sort_keys);
        self.partitioner = if self.jobs.len() == 1 { first.partitioner.clone() } else { "none".into() };
        self.reducers = self.jobs.iter().map(|job| job.reducers).max().unwrap_or(0);
        self.sort_keys = if is_one_order { first.sort_keys.clone() } else { Vec::new() };
        self.rows = self.parts.iter().fold(0, |rows, part| rows.saturating_add(part.rows));
        self.version = if self.schemas == [self.unkeyed_columns()] { 1 } else { LATEST_VERSION };
        self.created_by = concat!("mrsql ", env!("CARGO_PKG_VERSION")).into();
    }
}

/// The columns as parts of this format hold them. Delimited text does not keep the kinds of a mixed column's values.
pub fn stored_columns(columns: &[Column], format: PartFormat) -> Vec<Column> {
    let is_delimited = matches!(format, PartFormat::Csv | PartFormat::Text);
    let stored =
        |leaf: &DataType| if is_delimited && *leaf == types::mixed_json() { types::TEXT } else { leaf.clone() };
    columns.iter().map(|column| Column::new(&column.name, types::map_leaves(&column.data_type, &stored))).collect()
}

impl KeyValue {
    pub fn new(scalar: &Scalar) -> Self {
        let value: serde_json::Value = match &scalar.value {
            Value::Null => serde_json::Value::Null,
            Value::Boolean(truth) => (*truth).into(),
            Value::Integer(number) if scalar.data_type.is_signed_integer() => (*number as i64).into(),
            Value::Integer(number) if scalar.data_type.is_unsigned_integer() => (*number as u64).into(),
            Value::Float(number) if number.get().is_finite() => number.get().into(),
            _ => format::scalar(scalar).into(),
        };
        Self(serde_json::value::to_raw_value(&value).expect("a value is JSON"))
    }

    /// The value, given the type that its job had for the key.
    pub fn read(&self, data_type: &DataType) -> Option<Value> {
        let text = match self.0.get() {
            "null" => return Some(Value::Null),
            quoted if quoted.starts_with('"') => serde_json::from_str(quoted).ok()?,
            bare => bare.into(),
        };
        let column = Scalar::new(Value::Text(text), types::TEXT).repeat(1).ok()?;
        Some(Value::at(&expr::cast_column(&column, data_type).ok()?, 0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn foreign_damaged_and_newer_manifests_are_told_apart() {
        assert!(Manifest::parse(br#"{"entries": []}"#).unwrap().is_none());
        let refusal = |text: &[u8]| Manifest::parse(text).unwrap_err().message().to_owned();
        assert!(refusal(br#"{"version": 1, "crea"#).contains("damaged"));
        assert!(refusal(br#"{"version": 1, "created_by": "mrsql 0.1.0"}"#).contains("damaged"));
        assert!(refusal(br#"{"version": 3, "created_by": "mrsql 9.0.0"}"#).contains("version 3"));
    }
}
