//! What a `COPY` writes and how, from its path and its options.

use std::path::Path;

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use super::columns::with_unique_names;
use super::given::Given;
use crate::data::{Column, Scalar, types};
use crate::dataset::manifest::PartFormat;
use crate::dataset::{Mode, Snapshot, Target, hive, names};
use crate::error::{Error, Result};
use crate::format::text::encode::{CsvDialect, Syntax, TextOptions};
use crate::format::writer::{Compression, ParquetOptions};
use crate::storage::check_scheme;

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
    pub(super) mode: Mode,
    /// Whether the files hold the columns of `partition_by` too.
    pub(super) stores_keys: bool,
    pub(super) pattern: Option<String>,
    pub(super) file_bytes: Option<u64>,
    /// Whether the query has `SPLITS`, and `SPLIT_TIES`.
    pub has_splits: bool,
    pub split_ties: bool,
    /// See [`Target::before_reading`].
    #[serde(skip)]
    pub before_reading: Option<Snapshot>,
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
        let stores_keys = given.flag("WRITE_PARTITION_COLUMNS")?.unwrap_or(false);
        check_partition_columns(&partition_by, stores_keys, columns)?;
        let file_bytes = given.size("FILE_SIZE_BYTES")?;
        let is_folder = path.ends_with('/') || !partition_by.is_empty() || file_bytes.is_some();
        let (mode, pattern) = (given.mode(is_folder)?, given.text("FILENAME_PATTERN")?);
        match &pattern {
            Some(_) if !is_folder => return Err(needs_folder("FILENAME_PATTERN")),
            Some(pattern) => names::check_pattern(pattern, mode)?,
            None => {}
        }
        if mode == Mode::OverwritePartitions && partition_by.is_empty() && !hive::is_partition(path) {
            return Err(Error::invalid("OVERWRITE_PARTITIONS needs PARTITION_BY, or a path that ends in key=value/")
                .with_hint("to replace a whole folder, give OVERWRITE true"));
        }

        let (extension, packed) = extensions(path);
        let name = match given.text("FORMAT")? {
            Some(name) => name.to_ascii_lowercase(),
            None => format_of(&extension, is_folder)?.into(),
        };
        let compression = given.compression()?.or(packed);
        let format = if name == "parquet" {
            OutputFormat::Parquet(given.parquet(compression.unwrap_or(Compression::Snappy), columns)?)
        } else {
            let compression = compression.unwrap_or(Compression::None);
            let syntax = given.syntax(&name, extension == "tsv", columns)?;
            if !matches!(compression, Compression::None | Compression::Gzip | Compression::Zstd) {
                return Err(Error::invalid(format!("the COMPRESSION of FORMAT {name} must be gzip, zstd or none")));
            }
            OutputFormat::Text(TextOptions { syntax, compression, level: given.level(compression)? })
        };
        if let Some(option) = given.unused() {
            return Err(Error::invalid(format!("the option {option} does not apply to FORMAT {name}")));
        }
        if is_folder {
            format.of_parts()?;
        }
        let (path, has_splits, split_ties, before_reading) = (path.into(), false, false, None);
        Ok(Self {
            path,
            partition_by,
            format,
            mode,
            stores_keys,
            pattern,
            file_bytes,
            has_splits,
            split_ties,
            before_reading,
        })
    }

    pub(super) fn target(&self) -> Target {
        Target { path: self.path.clone(), mode: self.mode, before_reading: self.before_reading.clone() }
    }

    pub fn is_text(&self) -> bool {
        matches!(self.format, OutputFormat::Text(_))
    }

    pub fn is_folder(&self) -> bool {
        self.path.ends_with('/') || !self.partition_by.is_empty() || self.file_bytes.is_some()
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

fn check_partition_columns(partition_by: &[usize], stores_keys: bool, columns: &[Column]) -> Result<()> {
    for Column { name, data_type } in partition_by.iter().map(|&at| &columns[at]) {
        // Equal values of these have several spellings, or none that can be read back.
        if types::is_nested(data_type) || matches!(data_type, DataType::Interval(_)) {
            return Err(Error::unsupported(format!("PARTITION_BY \"{name}\", a {},", types::name(data_type)))
                .with_hint("cast it to VARCHAR in the query"));
        }
    }
    if !stores_keys && !partition_by.is_empty() && partition_by.len() == columns.len() {
        return Err(Error::invalid("PARTITION_BY names every column, which leaves none for the files")
            .with_hint("select another column, or give WRITE_PARTITION_COLUMNS"));
    }
    Ok(())
}

impl Given<'_> {
    /// What to do with output that is there. Unless an option says, a file is replaced and a folder is not.
    fn mode(&mut self, is_folder: bool) -> Result<Mode> {
        let (mut chosen, mut usual) = (None, if is_folder { Mode::Create } else { Mode::Overwrite });
        for (name, mode) in [
            ("OVERWRITE", Mode::Overwrite),
            ("APPEND", Mode::Append),
            ("OVERWRITE_PARTITIONS", Mode::OverwritePartitions),
            ("OVERWRITE_OR_IGNORE", Mode::OverwriteFiles),
        ] {
            match (self.flag(name)?, chosen) {
                (Some(true), Some((other, _))) => {
                    return Err(Error::invalid(format!("{other} and {name} cannot both be given")));
                }
                (Some(true), _) if !is_folder && matches!(mode, Mode::Append | Mode::OverwritePartitions) => {
                    return Err(needs_folder(name));
                }
                (Some(true), _) => chosen = Some((name, mode)),
                (Some(false), _) if mode == Mode::Overwrite => usual = Mode::Create,
                _ => {}
            }
        }
        Ok(chosen.map_or(usual, |chosen| chosen.1))
    }

    fn parquet(&mut self, compression: Compression, columns: &[Column]) -> Result<ParquetOptions> {
        let (usual, columns) = (ParquetOptions::default(), with_unique_names(columns));
        let is_version_1 = self.take_text("PARQUET_VERSION", "V1 or V2", |text| {
            ["V2", "V1"].iter().position(|known| known.eq_ignore_ascii_case(text)).map(|at| at == 1)
        })?;
        let (mut filtered, ratio) =
            (self.columns("BLOOM_FILTER_COLUMNS", &columns)?, self.ratio("BLOOM_FILTER_FALSE_POSITIVE_RATIO")?);
        match self.flag("WRITE_BLOOM_FILTER")?.unwrap_or(ratio.is_some() || !filtered.is_empty()) {
            true if filtered.is_empty() => filtered.extend(0..columns.len()),
            true => {}
            false => filtered.clear(),
        }
        Ok(ParquetOptions {
            compression,
            level: self.level(compression)?,
            row_group_rows: self.number("ROW_GROUP_SIZE", 1, i32::MAX)?.map(|rows| rows as usize),
            is_version_1: is_version_1.unwrap_or(usual.is_version_1),
            has_page_index: self.flag("WRITE_PAGE_INDEX")?.unwrap_or(usual.has_page_index),
            bloom_columns: filtered.iter().map(|&at| columns[at].name.clone()).collect(),
            bloom_false_positive_ratio: ratio.unwrap_or(usual.bloom_false_positive_ratio),
        })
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
            let columns = with_unique_names(columns);
            force_quote = self.columns("FORCE_QUOTE", &columns)?.iter().map(|&at| columns[at].name.clone()).collect();
        }
        let crlf = self.take_text("NEW_LINE", r"'\n' or '\r\n'", |text| match text {
            "\n" | r"\n" => Some(false),
            "\r\n" | r"\r\n" => Some(true),
            _ => None,
        })?;
        check_dialect(&dialect, !force_quote.is_empty())?;
        Ok(Syntax::Delimited { dialect, crlf: crlf.unwrap_or(false), force_quote, verbatim: Vec::new() })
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

fn needs_folder(option: &str) -> Error {
    Error::invalid(format!("{option} needs a folder of parts")).with_hint("end the path with /, or give PARTITION_BY")
}
