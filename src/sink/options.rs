//! What a `COPY` writes and how, from its path and its options.

use std::path::Path;

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use crate::data::{Column, Scalar, Value, types};
use crate::dataset::existing::Target;
use crate::dataset::manifest::PartFormat;
use crate::error::{Error, Result};
use crate::expr::format;
use crate::format::text::encode::{CsvDialect, Syntax, TextOptions};
use crate::format::writer::{Compression, ParquetOptions};
use crate::storage::check_scheme;

/// Every option's name, and then its other names.
const OPTIONS: [&[&str]; 16] = [
    &["FORMAT"],
    &["COMPRESSION", "CODEC"],
    &["COMPRESSION_LEVEL"],
    &["OVERWRITE"],
    &["PARTITION_BY"],
    &["SPLITS"],
    &["SPLIT_TIES"],
    &["ROW_GROUP_SIZE"],
    &["HEADER"],
    &["DELIMITER", "DELIM", "SEP", "SEPARATOR"],
    &["QUOTE"],
    &["ESCAPE"],
    &["NULL", "NULLSTR"],
    &["FORCE_QUOTE"],
    &["NEW_LINE"],
    &["ARRAY"],
];

/// Extensions that promise what mrsql cannot write. Any other that it does not know gets CSV.
const FOREIGN_EXTENSIONS: [&str; 14] =
    ["xlsx", "xls", "ods", "orc", "avro", "arrow", "feather", "duckdb", "sqlite", "zip", "bz2", "xz", "lz4", "br"];

/// A checked `COPY … TO`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CopyOptions {
    pub path: String,
    /// Positions among the query's columns.
    pub partition_by: Vec<usize>,
    pub(super) format: OutputFormat,
    /// Unless this says, a file is replaced and a folder is not.
    pub(super) overwrite: Option<bool>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum OutputFormat {
    Parquet(ParquetOptions),
    Text(TextOptions),
}

impl CopyOptions {
    /// Names ignore case. A bare option is `true`, a bare word is text, and a list of columns is a list of texts.
    pub fn new(path: &str, options: &[(String, Scalar)], columns: &[Column]) -> Result<Self> {
        if path.is_empty() {
            return Err(Error::invalid("the path to write is empty"));
        }
        check_scheme(path, "writing to", "write to a local path")?;
        let mut given = Given::new(options)?;
        let partition_by = given.columns("PARTITION_BY", columns)?;
        check_partition_columns(&partition_by, columns)?;
        let overwrite = given.flag("OVERWRITE")?;
        let is_folder = path.ends_with('/') || !partition_by.is_empty();

        let (extension, packed) = extensions(path);
        let name = match given.text("FORMAT")? {
            Some(name) => name.to_ascii_lowercase(),
            None => format_of(&extension, is_folder)?.into(),
        };
        let compression = given.compression()?.or(packed);
        let format = if name == "parquet" {
            let compression = compression.unwrap_or(Compression::Snappy);
            let row_group_rows = given.number("ROW_GROUP_SIZE", 1, i32::MAX)?.map(|rows| rows as usize);
            OutputFormat::Parquet(ParquetOptions { compression, level: given.level(compression)?, row_group_rows })
        } else {
            let compression = compression.unwrap_or(Compression::None);
            let syntax = given.syntax(&name, extension == "tsv", columns)?;
            if !matches!(compression, Compression::None | Compression::Gzip | Compression::Zstd) {
                return Err(Error::invalid(format!("the COMPRESSION of FORMAT {name} must be gzip, zstd or none")));
            }
            OutputFormat::Text(TextOptions { syntax, compression, level: given.level(compression)? })
        };
        if let Some((option, _)) = given.0.first() {
            return Err(Error::invalid(format!("the option {option} does not apply to FORMAT {name}")));
        }
        if is_folder {
            format.of_parts()?;
        }
        Ok(Self { path: path.into(), partition_by, format, overwrite })
    }

    pub(super) fn target(&self) -> Target {
        Target { path: self.path.clone(), overwrite: self.overwrite }
    }

    pub fn is_folder(&self) -> bool {
        self.path.ends_with('/') || !self.partition_by.is_empty()
    }
}

impl OutputFormat {
    /// What a manifest calls the format. Those that cannot be read back as a table are refused.
    pub fn of_parts(&self) -> Result<(PartFormat, Compression, Option<&CsvDialect>)> {
        let text = match self {
            Self::Parquet(options) => return Ok((PartFormat::Parquet, options.compression, None)),
            Self::Text(text) => text,
        };
        let (format, dialect) = match &text.syntax {
            Syntax::Delimited { dialect, .. } if dialect.quote.is_none() && !dialect.header => {
                (PartFormat::Text, Some(dialect))
            }
            Syntax::Delimited { dialect, .. } => (PartFormat::Csv, Some(dialect)),
            Syntax::Json { array: false } => (PartFormat::Json, None),
            _ => {
                return Err(Error::invalid("a folder's parts must be Parquet, CSV, JSON lines or text")
                    .with_hint("write Markdown or a JSON array to one file"));
            }
        };
        Ok((format, text.compression, dialect))
    }
}

/// The extension that names the format, in lower case, and the compression that may follow it.
fn extensions(path: &str) -> (String, Option<Compression>) {
    let name = Path::new(path).file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let (rest, packed) = match name.rsplit_once('.') {
        Some((rest, "gz" | "gzip")) => (rest, Some(Compression::Gzip)),
        Some((rest, "zst" | "zstd")) => (rest, Some(Compression::Zstd)),
        _ => (name.as_str(), None),
    };
    (rest.rsplit_once('.').map_or("", |(_, extension)| extension).into(), packed)
}

fn format_of(extension: &str, is_folder: bool) -> Result<&'static str> {
    Ok(match extension {
        "parquet" | "parq" | "pq" => "parquet",
        "csv" | "tsv" => "csv",
        "json" | "jsonl" | "ndjson" => "json",
        _ if is_folder => "parquet",
        "md" => "markdown",
        _ if FOREIGN_EXTENSIONS.contains(&extension) => {
            return Err(Error::unsupported(format!("writing a .{extension} file"))
                .with_hint("write .parquet, .csv, .tsv or .jsonl; add .gz or .zst to compress text"));
        }
        _ => "csv",
    })
}

fn check_partition_columns(partition_by: &[usize], columns: &[Column]) -> Result<()> {
    for Column { name, data_type } in partition_by.iter().map(|&at| &columns[at]) {
        // Equal values of these have several spellings, or none that can be read back.
        if types::is_nested(data_type) || matches!(data_type, DataType::Interval(_)) {
            return Err(Error::unsupported(format!("PARTITION_BY \"{name}\", a {},", types::name(data_type)))
                .with_hint("cast it to VARCHAR in the query"));
        }
    }
    if !partition_by.is_empty() && partition_by.len() == columns.len() {
        return Err(Error::invalid("PARTITION_BY names every column, which leaves none for the files")
            .with_hint("select another column, or a copy of one under a new name"));
    }
    Ok(())
}

/// The options that nothing has taken yet, by their first names.
struct Given<'a>(Vec<(&'static str, &'a Scalar)>);

impl<'a> Given<'a> {
    fn new(options: &'a [(String, Scalar)]) -> Result<Self> {
        let mut given = Vec::new();
        for (name, value) in options {
            let name = name.to_ascii_uppercase();
            let Some(&&[known, ..]) = OPTIONS.iter().find(|names| names.contains(&name.as_str())) else {
                return Err(Error::unsupported(format!("the COPY option {name}"))
                    .with_hint(format!("the options are {}", OPTIONS.map(|names| names[0]).join(", "))));
            };
            if given.iter().any(|(earlier, _)| *earlier == known) {
                return Err(Error::invalid(format!("the option {known} is given twice")));
            }
            given.push((known, value));
        }
        Ok(Self(given))
    }

    /// Takes an option, and refuses it if `read` makes nothing of its value.
    fn take<T>(&mut self, name: &str, wanted: &str, read: impl FnOnce(&Value) -> Option<T>) -> Result<Option<T>> {
        let Some(at) = self.0.iter().position(|(given, _)| *given == name) else { return Ok(None) };
        let scalar = self.0.remove(at).1;
        let refusal = || Error::invalid(format!("{name} must be {wanted}, not '{}'", format::scalar(scalar)));
        let is_fraction = types::decimal_digits(&scalar.data_type).is_some_and(|(_, scale)| scale > 0);
        read(&scalar.value).filter(|_| !is_fraction).map(Some).ok_or_else(refusal)
    }

    fn take_text<T>(&mut self, name: &str, wanted: &str, read: impl FnOnce(&str) -> Option<T>) -> Result<Option<T>> {
        self.take(name, wanted, |value| if let Value::Text(text) = value { read(text) } else { None })
    }

    fn text(&mut self, name: &str) -> Result<Option<String>> {
        self.take_text(name, "a text", |text| Some(text.into()))
    }

    fn flag(&mut self, name: &str) -> Result<Option<bool>> {
        self.take(name, "true or false", |value| match value {
            Value::Boolean(truth) => Some(*truth),
            Value::Integer(number @ (0 | 1)) => Some(*number == 1),
            Value::Text(text) => match text.to_ascii_lowercase().as_str() {
                "true" | "on" | "1" => Some(true),
                "false" | "off" | "0" => Some(false),
                _ => None,
            },
            _ => None,
        })
    }

    fn number(&mut self, name: &str, least: i32, most: i32) -> Result<Option<i32>> {
        self.take(name, &format!("a whole number from {least} to {most}"), |value| {
            let number = match value {
                Value::Integer(number) => i32::try_from(*number).ok(),
                Value::Text(text) => text.parse().ok(),
                _ => None,
            };
            number.filter(|number| (least..=most).contains(number))
        })
    }

    /// One ASCII character, or none for the empty text.
    fn character(&mut self, name: &str) -> Result<Option<Option<char>>> {
        self.take_text(name, "one ASCII character", |text| {
            (text.len() <= 1 && !text.contains(['\n', '\r'])).then(|| text.chars().next())
        })
    }

    /// The positions of the columns that the option names. `*` is all of them.
    fn columns(&mut self, name: &str, columns: &[Column]) -> Result<Vec<usize>> {
        let names = self.take(name, "a list of columns", |value| {
            let items = if let Value::Nested(items) = value { items } else { std::slice::from_ref(value) };
            let text = |item: &Value| if let Value::Text(text) = item { Some(text.clone()) } else { None };
            items.iter().map(text).collect::<Option<Vec<_>>>().filter(|names| !names.is_empty())
        })?;
        let mut positions = Vec::new();
        for wanted in names.unwrap_or_default() {
            let exact = columns.iter().position(|column| column.name == wanted);
            match exact.or_else(|| columns.iter().position(|column| column.name.eq_ignore_ascii_case(&wanted))) {
                Some(at) if positions.contains(&at) => {
                    return Err(Error::invalid(format!("{name} names \"{wanted}\" twice")));
                }
                Some(at) => positions.push(at),
                None if wanted == "*" => return Ok((0..columns.len()).collect()),
                None => {
                    let known: Vec<_> = columns.iter().map(|column| column.name.as_str()).collect();
                    return Err(Error::invalid(format!(
                        "{name} names \"{wanted}\", which is not a column of the query"
                    ))
                    .with_hint(format!("its columns are {}", known.join(", "))));
                }
            }
        }
        Ok(positions)
    }

    fn compression(&mut self) -> Result<Option<Compression>> {
        let codec = self.take_text("COMPRESSION", "none, gzip, zstd, snappy, lz4 or brotli", |text| {
            Some(Some(match text.to_ascii_lowercase().as_str() {
                "auto" => return Some(None),
                "none" | "uncompressed" => Compression::None,
                "gzip" => Compression::Gzip,
                "zstd" => Compression::Zstd,
                "snappy" => Compression::Snappy,
                "lz4" | "lz4_raw" => Compression::Lz4,
                "brotli" => Compression::Brotli,
                _ => return None,
            }))
        });
        Ok(codec?.flatten())
    }

    fn level(&mut self, compression: Compression) -> Result<Option<i32>> {
        const NAME: &str = "COMPRESSION_LEVEL";
        match compression {
            Compression::Gzip => self.number(NAME, 0, 9),
            Compression::Zstd => self.number(NAME, 1, 22),
            Compression::Brotli => self.number(NAME, 0, 11),
            _ => self.take(NAME, "left out unless COMPRESSION is gzip, zstd or brotli", |_| None),
        }
    }

    fn syntax(&mut self, format: &str, is_tsv_file: bool, columns: &[Column]) -> Result<Syntax> {
        let mut dialect = match format {
            "csv" if !is_tsv_file => CsvDialect::csv(",", true),
            "csv" | "tsv" => CsvDialect::csv("\t", true),
            "text" => CsvDialect::hadoop_text(),
            "json" => return Ok(Syntax::Json { array: self.flag("ARRAY")?.unwrap_or(false) }),
            "jsonl" | "ndjson" => return Ok(Syntax::Json { array: false }),
            "markdown" => return Ok(Syntax::Markdown { header: self.flag("HEADER")?.unwrap_or(true) }),
            _ => {
                return Err(Error::unsupported(format!("FORMAT {format}"))
                    .with_hint("the formats are csv, tsv, parquet, json, text and markdown"));
            }
        };
        dialect.header = self.flag("HEADER")?.unwrap_or(dialect.header);
        dialect.delimiter = self.text("DELIMITER")?.map_or(dialect.delimiter, |text| text.replace(r"\t", "\t"));
        dialect.null = self.text("NULL")?.unwrap_or(dialect.null);
        let mut force_quote = Vec::new();
        if format != "text" {
            dialect.quote = self.character("QUOTE")?.unwrap_or(dialect.quote);
            dialect.escape = dialect.quote.and(self.character("ESCAPE")?.flatten()).or(dialect.quote);
            let columns = super::columns::with_unique_names(columns);
            force_quote = self.columns("FORCE_QUOTE", &columns)?.iter().map(|&at| columns[at].name.clone()).collect();
        }
        let crlf = self.take_text("NEW_LINE", r"'\n' or '\r\n'", |text| match text {
            "\n" | r"\n" => Some(false),
            "\r\n" | r"\r\n" => Some(true),
            _ => None,
        })?;
        check_dialect(&dialect, !force_quote.is_empty())?;
        Ok(Syntax::Delimited { dialect, crlf: crlf.unwrap_or(false), force_quote })
    }
}

/// Refuses a dialect in which a file could be read in two ways.
fn check_dialect(dialect: &CsvDialect, forces_quotes: bool) -> Result<()> {
    let is_taken = |c: char| matches!(c, '\n' | '\r') || Some(c) == dialect.quote;
    let fault = if dialect.delimiter.is_empty() {
        "DELIMITER cannot be empty"
    } else if dialect.delimiter.contains(|c| is_taken(c) || Some(c) == dialect.escape) {
        "DELIMITER cannot hold a line break, the QUOTE or the ESCAPE"
    } else if dialect.null.contains(is_taken) || dialect.null.contains(&dialect.delimiter) {
        "NULL cannot hold a line break, the QUOTE or the DELIMITER"
    } else if forces_quotes && dialect.quote.is_none() {
        "FORCE_QUOTE needs a QUOTE"
    } else {
        return Ok(());
    };
    Err(Error::invalid(fault))
}
