//! The options of `read_csv` and its kin, under DuckDB's names.

use arrow::datatypes::DataType;
use encoding_rs::Encoding;

use super::Format;
use crate::context::Context;
use crate::data::types::{self, TEXT};
use crate::data::{Column, Scalar, Value, type_names};
use crate::dataset::manifest::Manifest;
use crate::error::{Error, Result};
use crate::format::text::cells::Spelling;
use crate::memory::{MIB, format_size};
use crate::rejects::{MOST_REJECTS, RejectTables};

const MOST_ROW_BYTES: usize = 256 * MIB;

const FOR_ALL: &str = "filename hive_partitioning hive_types hive_types_autocast union_by_name";
const FOR_TEXT: &str = "compression encoding ignore_errors max_line_size maximum_line_size parallel";
const FOR_TYPED: &str = "all_varchar auto_detect columns dateformat date_format sample_size timestampformat \
    timestamp_format types column_types dtypes";
const FOR_CSV: &str = "allow_quoted_nulls comment decimal_separator delim delimiter sep escape header names \
    column_names new_line normalize_names null_padding nullstr null quote skip thousands store_rejects \
                       rejects_table rejects_scan rejects_limit";
const FOR_PARQUET: &str = "binary_as_string file_row_number";
const FOR_JSON: &str = "format maximum_depth maximum_object_size records";

#[derive(Debug, Clone)]
pub struct Options {
    /// Whether what no option states is worked out from the files.
    pub detects: bool,
    pub delimiter: Option<String>,
    /// `Some(None)` if there is said to be none.
    pub quote: Option<Option<char>>,
    pub escape: Option<Option<char>>,
    pub comment: Option<char>,
    pub header: Option<bool>,
    pub skip: Option<usize>,
    pub null_padding: bool,
    pub ignore_errors: bool,
    /// Those of the first columns, or with `names_all`, of all.
    pub names: Vec<String>,
    pub names_all: bool,
    pub normalize_names: bool,
    /// By name, or else by position.
    types: Vec<(Option<String>, DataType)>,
    pub all_varchar: bool,
    pub spelling: Spelling,
    pub encoding: Option<&'static Encoding>,
    /// The least number of rows that guesses rest on.
    pub sample_rows: usize,
    pub parallel: bool,
    pub most_row_bytes: usize,
    pub binary_as_text: bool,
    pub union_by_name: Option<bool>,
    pub filename: Option<String>,
    pub hive: bool,
    pub hive_guesses: bool,
    pub hive_types: Vec<Column>,
    pub has_manifest: bool,
    /// Whether each file may hold only some of `names`, as in a folder that later jobs gave more columns.
    pub may_lack_columns: bool,
    pub has_row_numbers: bool,
    /// Whether JSON's rows are values, and not objects whose keys are the columns.
    pub has_whole_rows: bool,
    /// The levels of JSON that get types.
    pub most_depth: Option<usize>,
    pub rejects: Option<RejectTables>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            detects: true,
            delimiter: None,
            quote: None,
            escape: None,
            comment: None,
            header: None,
            skip: None,
            null_padding: false,
            ignore_errors: false,
            names: Vec::new(),
            names_all: false,
            normalize_names: false,
            types: Vec::new(),
            all_varchar: false,
            spelling: Spelling::default(),
            encoding: None,
            sample_rows: 0,
            parallel: true,
            most_row_bytes: MOST_ROW_BYTES,
            binary_as_text: false,
            union_by_name: None,
            filename: None,
            hive: true,
            hive_guesses: true,
            hive_types: Vec::new(),
            has_manifest: false,
            may_lack_columns: false,
            has_row_numbers: false,
            has_whole_rows: false,
            most_depth: None,
            rejects: None,
        }
    }
}

impl Options {
    /// What `given` says overrides what the manifest does.
    pub fn parse(format: Format, given: &[(String, Scalar)], manifest: Option<&Manifest>) -> Result<Self> {
        let (function, groups): (_, &[&str]) = match format {
            Format::Csv => ("read_csv", &[FOR_ALL, FOR_TEXT, FOR_TYPED, FOR_CSV]),
            Format::Json => ("read_json", &[FOR_ALL, FOR_TEXT, FOR_TYPED, FOR_JSON]),
            Format::Lines | Format::Ipc => ("read_lines", &[FOR_ALL, FOR_TEXT]),
            Format::Parquet => ("read_parquet", &[FOR_ALL, FOR_PARQUET]),
        };
        let known = || groups.iter().flat_map(|group| group.split_whitespace());
        let mut options = manifest.map_or_else(|| Self { hive: format != Format::Lines, ..Self::default() }, Self::of);
        for (name, value) in given {
            let name = name.to_ascii_lowercase();
            if !known().any(|known| known == name) {
                let nearest = known().min_by_key(|known| strsim::damerau_levenshtein(known, &name));
                let hint = match nearest.filter(|nearest| strsim::damerau_levenshtein(nearest, &name) <= 2) {
                    Some(nearest) => format!("did you mean {nearest}?"),
                    None => format!("it takes {}", known().collect::<Vec<_>>().join(", ")),
                };
                return Err(Error::invalid(format!("{function} has no option {name}")).with_hint(hint));
            }
            options.set(&name, Given(value)).map_err(|error| error.within(format_args!("the option {name}")))?;
        }
        options.check().map(|()| options)
    }

    fn of(manifest: &Manifest) -> Self {
        let is_key = |column: &&Column| manifest.partition_by.contains(&column.name);
        let hive_types = manifest.columns.iter().filter(is_key).cloned().collect();
        let mut options = Self { hive_types, has_manifest: true, detects: false, ..Self::default() };
        options.declare(manifest.file_columns());
        options.may_lack_columns = manifest.schemas.len() > 1;
        options.union_by_name = options.may_lack_columns.then_some(true);
        options.spelling.quoted_nulls = false;
        if let Some(csv) = &manifest.csv {
            (options.delimiter, options.header) = (Some(csv.delimiter.clone()), Some(csv.header));
            (options.quote, options.escape) = (Some(csv.quote), Some(csv.escape));
            options.spelling.nulls = vec![csv.null.clone()];
        }
        options
    }

    /// Takes Hadoop's text, with this delimiter, for what no option states, unless one shows that it is not that.
    pub fn assume_job_text(&mut self, delimiter: &str) {
        if self.header == Some(true) || self.delimiter.as_deref().is_some_and(|given| given != delimiter) {
            return;
        }
        (self.delimiter, self.header) = (Some(delimiter.into()), Some(false));
        self.quote.get_or_insert(None);
        if self.spelling.nulls == Spelling::default().nulls {
            self.spelling.nulls = vec![r"\N".into()];
        }
    }

    fn declare(&mut self, columns: Vec<Column>) {
        self.may_lack_columns = false;
        (self.names, self.names_all) = (columns.iter().map(|column| column.name.clone()).collect(), true);
        self.types = columns.into_iter().map(|column| (Some(column.name), column.data_type)).collect();
    }

    fn set(&mut self, name: &str, value: Given) -> Result<()> {
        match name {
            "all_varchar" => self.all_varchar = value.flag()?,
            "allow_quoted_nulls" => self.spelling.quoted_nulls = value.flag()?,
            "auto_detect" => self.detects = value.flag()?,
            "binary_as_string" => self.binary_as_text = value.flag()?,
            "columns" => self.declare(value.columns()?),
            "comment" => self.comment = value.character()?,
            // The first bytes tell these, and every line end is understood.
            "compression" => value.one_of(&["auto", "auto_detect", "none", "uncompressed", "gzip", "zstd"])?,
            "format" => value.one_of(&["auto", "newline_delimited", "nd", "array", "unstructured"])?,
            "new_line" => value.one_of(&["\n", "\r", "\r\n", r"\n", r"\r", r"\r\n"])?,
            "dateformat" | "date_format" => self.spelling.date_format = Some(value.text()?.into()),
            "decimal_separator" => {
                self.spelling.decimal_mark = value.one_of(&[".", ","]).and_then(|()| value.text())?.bytes().next()
            }
            "delim" | "delimiter" | "sep" => self.delimiter = Some(value.text()?.replace(r"\t", "\t")),
            "encoding" => self.encoding = Some(encoding(value.text()?)?),
            "escape" => self.escape = Some(value.character()?),
            "filename" => match value.text() {
                Ok(name) => self.filename = Some(name.into()),
                Err(_) => self.filename = value.flag()?.then(|| "filename".into()),
            },
            "file_row_number" => self.has_row_numbers = value.flag()?,
            "maximum_depth" if value.0.value == Value::Integer(-1) => self.most_depth = None,
            "maximum_depth" => self.most_depth = Some(value.count()?),
            "records" if value.one_of(&["auto"]).is_ok() => {}
            "records" => self.has_whole_rows = !value.flag()?,
            "rejects_limit" => {
                let limit = value.count()?;
                self.rejects.get_or_insert_default().most_rows =
                    if limit == 0 { MOST_REJECTS } else { limit.min(MOST_REJECTS) };
            }
            "rejects_scan" => self.rejects.get_or_insert_default().scans = value.text()?.into(),
            "rejects_table" => self.rejects.get_or_insert_default().errors = value.text()?.into(),
            "store_rejects" if value.flag()? => _ = self.rejects.get_or_insert_default(),
            "store_rejects" => self.rejects = None,
            "header" => self.header = Some(value.flag()?),
            "hive_partitioning" => self.hive = value.flag()?,
            "hive_types" => self.hive_types = value.columns()?,
            "hive_types_autocast" => self.hive_guesses = value.flag()?,
            "ignore_errors" => self.ignore_errors = value.flag()?,
            "max_line_size" | "maximum_line_size" | "maximum_object_size" => {
                self.most_row_bytes = value.count()?.clamp(MOST_ROW_BYTES, 4 * MOST_ROW_BYTES);
            }
            "names" | "column_names" => (self.names, self.may_lack_columns) = (value.texts()?, false),
            "normalize_names" => self.normalize_names = value.flag()?,
            "null_padding" => self.null_padding = value.flag()?,
            "nullstr" | "null" => self.spelling.nulls = value.texts()?,
            "parallel" => self.parallel = value.flag()?,
            "quote" => self.quote = Some(value.character()?),
            "sample_size" if value.0.value == Value::Integer(-1) => self.sample_rows = usize::MAX,
            "sample_size" => self.sample_rows = value.count()?,
            "skip" => self.skip = Some(value.count()?),
            "thousands" => self.spelling.thousands = Some(value.text()?.to_owned()).filter(|text| !text.is_empty()),
            "timestampformat" | "timestamp_format" => self.spelling.timestamp_format = Some(value.text()?.into()),
            "union_by_name" => self.union_by_name = Some(value.flag()?),
            _ if matches!(value.0.data_type, DataType::List(_)) => {
                self.types =
                    value.texts()?.iter().map(|name| Ok((None, type_names::parse(name)?))).collect::<Result<_>>()?;
            }
            _ => self.types.extend(value.columns()?.into_iter().map(|column| (Some(column.name), column.data_type))),
        }
        Ok(())
    }

    fn check(&mut self) -> Result<()> {
        self.ignore_errors |= self.rejects.is_some();
        self.has_whole_rows |= self.most_depth == Some(0);
        if !self.hive {
            self.hive_types.clear();
        }
        let spelling = &mut self.spelling;
        if let Some(&[separator]) = spelling.thousands.as_deref().map(str::as_bytes)
            && *spelling.decimal_mark.get_or_insert(if separator == b'.' { b',' } else { b'.' }) == separator
        {
            return Err(Error::invalid("thousands and decimal_separator must differ"));
        }
        Ok(())
    }

    /// The type that the options give each of these columns, if they give one.
    pub fn declared_types(&self, names: &[String]) -> Result<Vec<Option<DataType>>> {
        let mut declared = vec![self.all_varchar.then_some(TEXT); names.len()];
        for (at, (name, data_type)) in
            self.types.iter().enumerate().filter(|_| !(self.has_manifest && self.all_varchar))
        {
            let column = match name {
                // Names that `columns` repeats have been made unique.
                Some(_) if self.has_manifest && at < self.names.len() => Some(at).filter(|&at| at < names.len()),
                Some(name) if names.get(at) == Some(name) => Some(at),
                Some(name) => names.iter().position(|known| known.eq_ignore_ascii_case(name)),
                None => Some(at).filter(|&at| at < names.len()),
            };
            let Some(column) = column else {
                let name = name.as_ref().map_or_else(|| format!("number {}", at + 1), |name| format!("\"{name}\""));
                let shown: Vec<_> = names.iter().take(20).map(|name| name.escape_debug().to_string()).collect();
                return Err(Error::invalid(format!(
                    "a type is given for column {name}, which the table does not have"
                ))
                .with_hint(format!("its columns are {}", shown.join(", "))));
            };
            declared[column] = Some(data_type.clone());
        }
        Ok(declared)
    }

    /// Fails if a row that has not ended after `bytes` may not go on.
    pub fn admit_row(&self, bytes: usize, context: &Context) -> Result<()> {
        admit_row(bytes, self.most_row_bytes, context)
    }
}

/// Fails if a row that has not ended after `bytes` may not go on.
pub fn admit_row(bytes: usize, most_bytes: usize, context: &Context) -> Result<()> {
    const CAUSE: &str = "a quote that is never closed can cause this, and quote = '' reads quotes as text";
    let size = format_size(bytes as u64);
    if bytes >= most_bytes {
        let message = format!("the row is longer than {}, which is the limit", format_size(most_bytes as u64));
        return Err(Error::data(message).with_hint(format!("{CAUSE}; max_line_size raises the limit, up to 1 GiB")));
    }
    // The block doubles, and a column then copies the text.
    let admitted = context.budget.admit(|| format!("a row of more than {size}"), 4 * bytes);
    admitted.map_err(|error| {
        let hint = format!("{CAUSE}; otherwise {}", error.hint().unwrap_or_default());
        error.with_hint(hint)
    })
}

fn encoding(label: &str) -> Result<&'static Encoding> {
    let labels = [label.to_owned(), label.replace('_', "-"), label.replace(['-', '_'], "")];
    labels.iter().find_map(|label| Encoding::for_label_no_replacement(label.as_bytes())).ok_or_else(|| {
        Error::invalid(format!("'{label}' is not a known encoding"))
            .with_hint("common ones are utf-8, utf-16, latin-1, windows-1252, macintosh, shift_jis and gbk")
    })
}

#[derive(Clone, Copy)]
struct Given<'a>(&'a Scalar);

impl<'a> Given<'a> {
    fn expected<T>(self, what: &str) -> Result<T> {
        Err(Error::invalid(format!("expected {what}, and found {}", types::name(&self.0.data_type))))
    }

    fn flag(self) -> Result<bool> {
        match &self.0.value {
            Value::Boolean(flag) => Ok(*flag),
            Value::Integer(number @ (0 | 1)) => Ok(*number == 1),
            Value::Text(text) if let Ok(flag) = text.to_ascii_lowercase().parse() => Ok(flag),
            _ => self.expected("true or false"),
        }
    }

    fn count(self) -> Result<usize> {
        match &self.0.value {
            Value::Integer(number) if self.0.data_type.is_integer() => usize::try_from(*number).ok(),
            Value::Text(text) => text.parse().ok(),
            _ => None,
        }
        .ok_or_else(|| Error::invalid("expected a whole number that is not negative"))
    }

    fn text(self) -> Result<&'a str> {
        if let Value::Text(text) = &self.0.value { Ok(text) } else { self.expected("text in single quotes") }
    }

    fn one_of(self, choices: &[&str]) -> Result<()> {
        let (text, choices) = (self.text()?, choices.iter());
        if choices.clone().any(|choice| choice.eq_ignore_ascii_case(text)) {
            return Ok(());
        }
        let choices: Vec<_> = choices.filter(|it| !it.contains(['\r', '\n'])).map(|it| format!("'{it}'")).collect();
        Err(Error::invalid(format!("expected one of {}", choices.join(", "))))
    }

    fn character(self) -> Result<Option<char>> {
        match self.text()?.as_bytes() {
            [] => Ok(None),
            &[byte] if !byte.is_ascii_whitespace() => Ok(Some(byte.into())),
            _ => Err(Error::invalid("expected one ASCII character that is not a space, or '' for none")),
        }
    }

    fn texts(self) -> Result<Vec<String>> {
        let text = |value: &Value| match value {
            Value::Text(text) => Ok(text.clone()),
            _ => self.expected("text or a list of texts"),
        };
        if let Value::Nested(items) = &self.0.value {
            items.iter().map(text).collect()
        } else {
            Ok(vec![text(&self.0.value)?])
        }
    }

    fn columns(self) -> Result<Vec<Column>> {
        let DataType::Struct(fields) = &self.0.data_type else { return self.expected("{'name': 'TYPE', …}") };
        fields
            .iter()
            .zip(self.texts()?)
            .map(|(field, name)| Ok(Column::new(field.name(), type_names::parse(&name)?)))
            .collect()
    }
}
