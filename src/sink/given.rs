//! The options of a `COPY` as they were written, and their values by kind.

use crate::data::{Column, Scalar, Value, types};
use crate::error::{Error, Result};
use crate::expr::format;
use crate::memory::parse_size;

/// Every option's name, and then its other names.
const OPTIONS: [&[&str]; 29] = [
    &["FORMAT"],
    &["COMPRESSION", "CODEC"],
    &["COMPRESSION_LEVEL"],
    &["OVERWRITE"],
    &["APPEND"],
    &["OVERWRITE_PARTITIONS"],
    &["OVERWRITE_OR_IGNORE"],
    &["PARTITION_BY"],
    &["WRITE_PARTITION_COLUMNS"],
    &["FILENAME_PATTERN"],
    &["FILE_SIZE_BYTES"],
    &["SPLITS"],
    &["SPLIT_TIES"],
    &["ROW_GROUP_SIZE"],
    &["PARQUET_VERSION"],
    &["WRITE_PAGE_INDEX"],
    &["WRITE_BLOOM_FILTER"],
    &["BLOOM_FILTER_COLUMNS"],
    &["BLOOM_FILTER_FALSE_POSITIVE_RATIO"],
    &["HEADER"],
    &["DELIMITER", "DELIM", "SEP", "SEPARATOR"],
    &["QUOTE"],
    &["ESCAPE"],
    &["NULL", "NULLSTR"],
    &["FORCE_QUOTE"],
    &["NEW_LINE"],
    &["ARRAY"],
    &["DATEFORMAT", "DATE_FORMAT"],
    &["TIMESTAMPFORMAT", "TIMESTAMP_FORMAT"],
];

/// The options that nothing has taken yet, by their first names.
pub struct Given<'a>(Vec<(&'static str, &'a Scalar)>);

impl<'a> Given<'a> {
    pub fn new(options: &'a [(String, Scalar)]) -> Result<Self> {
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
    pub fn take<T>(&mut self, name: &str, wanted: &str, read: impl FnOnce(&Value) -> Option<T>) -> Result<Option<T>> {
        let Some(scalar) = self.remove(name) else { return Ok(None) };
        let refusal = || Error::invalid(format!("{name} must be {wanted}, not '{}'", format::scalar(scalar)));
        let is_fraction = types::decimal_digits(&scalar.data_type).is_some_and(|(_, scale)| scale > 0);
        read(&scalar.value).filter(|_| !is_fraction).map(Some).ok_or_else(refusal)
    }

    pub fn take_text<T>(
        &mut self,
        name: &str,
        wanted: &str,
        read: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        self.take(name, wanted, |value| if let Value::Text(text) = value { read(text) } else { None })
    }

    pub fn text(&mut self, name: &str) -> Result<Option<String>> {
        self.take_text(name, "a text", |text| Some(text.into()))
    }

    pub fn flag(&mut self, name: &str) -> Result<Option<bool>> {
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

    pub fn number(&mut self, name: &str, least: i32, most: i32) -> Result<Option<i32>> {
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
    pub fn character(&mut self, name: &str) -> Result<Option<Option<char>>> {
        self.take_text(name, "one ASCII character", |text| {
            (text.len() <= 1 && !text.contains(['\n', '\r'])).then(|| text.chars().next())
        })
    }

    /// The positions of the columns that the option names. `*` is all of them.
    pub fn columns(&mut self, name: &str, columns: &[Column]) -> Result<Vec<usize>> {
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

    /// Bytes, or a text such as `'256MB'`.
    pub fn size(&mut self, name: &str) -> Result<Option<u64>> {
        self.take(name, "a size such as '256MB'", |value| {
            let bytes = match value {
                Value::Integer(number) => u64::try_from(*number).ok(),
                Value::Text(text) => text.parse().ok().or_else(|| parse_size(text).map(|bytes| bytes as u64)),
                _ => None,
            };
            bytes.filter(|&bytes| bytes > 0)
        })
    }

    /// A number above 0 and below 1.
    pub fn ratio(&mut self, name: &str) -> Result<Option<f64>> {
        let Some(scalar) = self.remove(name) else { return Ok(None) };
        let text = format::scalar(scalar);
        let ratio = text.parse().ok().filter(|&ratio| ratio > 0.0 && ratio < 1.0);
        ratio.map(Some).ok_or_else(|| Error::invalid(format!("{name} must be above 0 and below 1, not '{text}'")))
    }

    /// One that nothing has taken.
    pub fn unused(&self) -> Option<&str> {
        self.0.first().map(|option| option.0)
    }

    fn remove(&mut self, name: &str) -> Option<&'a Scalar> {
        self.0.iter().position(|(given, _)| *given == name).map(|at| self.0.remove(at).1)
    }
}
