//! `_manifest.json`, which describes a folder of parts.
//!
//! Folders outlive releases, so this is a format of its own, spelled out in `docs/writing.md`, and no
//! image of the engine's types. Fields may be added, and readers ignore those that they do not know.
//! [`VERSION`] rises only for a change that an older reader would misread.

use std::io::{self, ErrorKind, Write};
use std::path::Path;

use arrow::datatypes::{DataType, Field, Fields};
use serde::{Deserialize, Serialize};

use crate::data::{Column, Scalar, Value, types};
use crate::error::{Error, Result};
use crate::expr::format;
use crate::format::text::encode::CsvDialect;
use crate::format::writer::Compression;

pub const FILE_NAME: &str = "_manifest.json";
/// The empty file that says that the folder is whole.
pub const SUCCESS: &str = "_SUCCESS";
pub const VERSION: u32 = 1;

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
    /// All of the query's columns, in its order.
    #[serde(with = "columns")]
    pub columns: Vec<Column>,
    /// The columns that are in the names of folders, outermost first, and not in the files.
    pub partition_by: Vec<String>,
    pub partitioner: String,
    pub reducers: usize,
    /// The order within each part.
    pub sort_keys: Vec<SortKey>,
    pub rows: u64,
    /// In the order in which the job wrote them.
    pub parts: Vec<Part>,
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

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SortKey {
    pub expression: String,
    /// The column that holds the key, if one does.
    pub column: Option<String>,
    pub descending: bool,
    pub nulls_first: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Part {
    /// Relative to the folder.
    pub path: String,
    pub reducer: usize,
    pub rows: u64,
    pub bytes: u64,
    /// A value for each sort key, or none if the part is empty or unsorted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub first_key: Vec<serde_json::Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub last_key: Vec<serde_json::Value>,
}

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

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        serde_json::to_writer_pretty(&mut *out, self)?;
        out.write_all(b"\n")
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
        if stamp.version > VERSION {
            let message = format!("the manifest has version {}, and this mrsql reads {VERSION}", stamp.version);
            return Err(Error::data(message).with_hint(format!("read the folder with {}", stamp.created_by)));
        }
        serde_json::from_slice(text).map_err(damaged)
    }
}

/// The columns as parts of this format hold them. Delimited text does not keep the kinds of a mixed column's values.
pub fn stored_columns(columns: &[Column], format: PartFormat) -> Vec<Column> {
    let is_delimited = matches!(format, PartFormat::Csv | PartFormat::Text);
    let stored =
        |leaf: &DataType| if is_delimited && *leaf == types::mixed_json() { types::TEXT } else { leaf.clone() };
    columns.iter().map(|column| Column::new(&column.name, types::map_leaves(&column.data_type, &stored))).collect()
}

/// A key as the manifest holds it: JSON's own null, booleans and numbers where they are exact, and else SQL's text.
pub fn key_values(key: &[Scalar]) -> Vec<serde_json::Value> {
    let value = |scalar: &Scalar| match &scalar.value {
        Value::Null => serde_json::Value::Null,
        Value::Boolean(truth) => (*truth).into(),
        Value::Integer(number) if scalar.data_type.is_signed_integer() => (*number as i64).into(),
        Value::Integer(number) if scalar.data_type.is_unsigned_integer() => (*number as u64).into(),
        Value::Float(number) if number.get().is_finite() => number.get().into(),
        _ => format::scalar(scalar).into(),
    };
    key.iter().map(value).collect()
}

#[derive(Serialize, Deserialize)]
struct StoredColumn {
    name: String,
    r#type: StoredType,
}

/// A type's name in SQL, or an object for a nested one, so that no reader needs to parse SQL.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum StoredType {
    List(Box<StoredType>),
    Struct(Vec<StoredColumn>),
    Map {
        key: Box<StoredType>,
        value: Box<StoredType>,
    },
    #[serde(untagged)]
    Named(String),
}

impl StoredType {
    fn new(data_type: &DataType) -> Self {
        let inner = |field: &Field| Box::new(Self::new(field.data_type()));
        match data_type {
            DataType::List(item) => Self::List(inner(item)),
            DataType::Struct(fields) if !types::is_json(data_type) => Self::Struct(
                fields.iter().map(|field| StoredColumn { name: field.name().clone(), r#type: *inner(field) }).collect(),
            ),
            DataType::Map(entries, _) if let DataType::Struct(pair) = entries.data_type() => {
                Self::Map { key: inner(&pair[0]), value: inner(&pair[1]) }
            }
            other => Self::Named(types::name(other)),
        }
    }

    fn data_type(&self) -> Result<DataType, String> {
        Ok(match self {
            Self::List(item) => types::list(item.data_type()?),
            Self::Struct(fields) => {
                let fields = fields.iter().map(|field| Ok(Field::new(&field.name, field.r#type.data_type()?, true)));
                DataType::Struct(fields.collect::<Result<Fields, String>>()?)
            }
            Self::Map { key, value } => types::map(key.data_type()?, value.data_type()?),
            Self::Named(name) => named_type(name).ok_or_else(|| format!("unknown type '{name}'"))?,
        })
    }
}

fn named_type(name: &str) -> Option<DataType> {
    if let Some(digits) = name.strip_prefix("DECIMAL(") {
        let (precision, scale) = digits.strip_suffix(')')?.split_once(',')?;
        let (precision, scale): (u8, u8) = (precision.parse().ok()?, scale.parse().ok()?);
        return ((1..=38).contains(&precision) && scale <= precision).then(|| types::decimal(precision, scale as i8));
    }
    types::simple().find(|known| types::name(known) == name)
}

mod columns {
    use serde::{Deserializer, Serializer, de};

    use super::*;

    pub fn serialize<S: Serializer>(columns: &[Column], serializer: S) -> Result<S::Ok, S::Error> {
        let stored =
            |column: &Column| StoredColumn { name: column.name.clone(), r#type: StoredType::new(&column.data_type) };
        serializer.collect_seq(columns.iter().map(stored))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Column>, D::Error> {
        let column =
            |stored: StoredColumn| Ok(Column::new(stored.name, stored.r#type.data_type().map_err(de::Error::custom)?));
        Vec::deserialize(deserializer)?.into_iter().map(column).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nested_type_keeps_its_spelling() {
        let text = r#"{"struct":[{"name":"a, b","type":{"list":"DECIMAL(20,2)"}},{"name":"m","type":{"map":{"key":"VARCHAR","value":"TIMESTAMP WITH TIME ZONE"}}}]}"#;
        let data_type = serde_json::from_str::<StoredType>(text).unwrap().data_type().unwrap();
        assert_eq!(serde_json::to_string(&StoredType::new(&data_type)).unwrap(), text);
    }

    #[test]
    fn foreign_damaged_and_newer_manifests_are_told_apart() {
        assert!(Manifest::parse(br#"{"entries": []}"#).unwrap().is_none());
        let refusal = |text: &[u8]| Manifest::parse(text).unwrap_err().message().to_owned();
        assert!(refusal(br#"{"version": 1, "crea"#).contains("damaged"));
        assert!(refusal(br#"{"version": 1, "created_by": "mrsql 0.1.0"}"#).contains("damaged"));
        assert!(refusal(br#"{"version": 2, "created_by": "mrsql 9.0.0"}"#).contains("version 2"));
    }
}
