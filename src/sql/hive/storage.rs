//! How Hive says that rows are stored: `ROW FORMAT`, `STORED AS` and Spark's `USING`.

use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use crate::error::{Error, Result};
use crate::sql::location::Locate;
use crate::sql::parser::{refuse_next, take_word, take_words};

/// `ROW FORMAT DELIMITED`.
#[derive(Clone, PartialEq, Eq)]
pub struct RowFormat {
    /// Between fields, between a collection's items, after a map's key, and then at each level further in.
    pub separators: [u8; 8],
    pub null: String,
}

#[derive(Clone)]
pub enum Storage {
    Text(RowFormat),
    Csv {
        delimiter: String,
        quote: String,
        escape: String,
    },
    Parquet,
    Json,
    /// One that can be neither read nor written, by name.
    Other(String),
}

impl RowFormat {
    pub fn with_fields(delimiter: u8) -> Self {
        Self { separators: [delimiter, 2, 3, 4, 5, 6, 7, 8], null: r"\N".into() }
    }

    /// From just after `ROW FORMAT`.
    pub fn parse(parser: &mut Parser) -> Result<Self> {
        if !take_word(parser, "delimited") {
            return Err(refuse_next(parser, "ROW FORMAT").with_hint("use ROW FORMAT DELIMITED"));
        }
        let mut format = Self::with_fields(1);
        for (at, part) in ["fields", "collection items", "map keys"].into_iter().enumerate() {
            if take_words(parser, &format!("{part} terminated by")) {
                let place = parser.peek_token_ref().span.start;
                format.separators[at] = separator(&unescape(&string(parser)?)).near(place)?;
            }
            if take_words(parser, "escaped by") {
                return Err(Error::unsupported("ESCAPED BY").near(parser.peek_token_ref().span.start));
            }
        }
        if take_words(parser, "lines terminated by") && unescape(&string(parser)?) != "\n" {
            return Err(Error::unsupported(r"LINES TERMINATED BY anything but '\n'"));
        }
        if take_words(parser, "null defined as") {
            format.null = unescape(&string(parser)?);
        }
        if format.null.bytes().any(|byte| [b'\n', b'\r', format.separators[0]].contains(&byte)) {
            return Err(Error::invalid("NULL DEFINED AS cannot hold a line break, or what ends a field"));
        }
        Ok(format)
    }

    pub fn separator(&self, level: usize) -> Result<String> {
        let byte = self.separators.get(level).ok_or_else(|| {
            Error::unsupported("delimited text with values nested this deep").with_hint("use STORED AS PARQUET")
        })?;
        Ok(char::from(*byte).into())
    }
}

impl Storage {
    /// Takes the clauses that are next. With none, it is Hive's text.
    pub fn parse(parser: &mut Parser) -> Result<Self> {
        let mut storage = Self::Text(RowFormat::with_fields(1));
        if take_word(parser, "using") {
            return Ok(match parser.parse_identifier()?.value.to_ascii_uppercase().as_str() {
                "PARQUET" => Self::Parquet,
                "JSON" => Self::Json,
                "CSV" => Self::Csv { delimiter: ",".into(), quote: "\"".into(), escape: "\\".into() },
                other => Self::Other(other.into()),
            });
        } else if take_words(parser, "row format serde") {
            storage = Self::of_serde(parser)?;
        } else if take_words(parser, "row format") {
            storage = Self::Text(RowFormat::parse(parser)?);
        }
        if !take_words(parser, "stored as") {
            return Ok(storage);
        }
        let mut name = parser.parse_identifier()?.value.to_ascii_uppercase();
        if name == "INPUTFORMAT" {
            name = string(parser)?;
            if take_word(parser, "outputformat") {
                string(parser)?;
            }
        }
        Ok(match name.rsplit('.').next().unwrap_or_default() {
            "TEXTFILE" | "TextInputFormat" => storage,
            "PARQUET" | "MapredParquetInputFormat" => Self::Parquet,
            "JSONFILE" => Self::Json,
            other => Self::Other(other.into()),
        })
    }

    fn of_serde(parser: &mut Parser) -> Result<Self> {
        let class = string(parser)?;
        let mut given = if take_words(parser, "with serdeproperties") { properties(parser)? } else { Vec::new() };
        let mut take = |name: &str| given.extract_if(.., |(key, _)| key == name).last().map(|found| unescape(&found.1));
        // Hive repeats the fields' delimiter under this name.
        take("serialization.format");
        let storage = match class.rsplit('.').next().unwrap_or_default() {
            "OpenCSVSerde" => Self::Csv {
                delimiter: take("separatorChar").unwrap_or(",".into()),
                quote: take("quoteChar").unwrap_or("\"".into()),
                escape: take("escapeChar").unwrap_or("\"".into()),
            },
            "LazySimpleSerDe" => {
                let mut format = RowFormat::with_fields(1);
                for (at, name) in ["field.delim", "collection.delim", "mapkey.delim"].into_iter().enumerate() {
                    format.separators[at] = take(name).map_or(Ok(format.separators[at]), |text| separator(&text))?;
                }
                format.null = take("serialization.null.format").unwrap_or(format.null);
                Self::Text(format)
            }
            "JsonSerDe" => Self::Json,
            "ParquetHiveSerDe" => Self::Parquet,
            other => return Ok(Self::Other(other.into())),
        };
        given.first().map_or(Ok(storage), |(name, _)| Err(Error::unsupported(format!("the property '{name}'"))))
    }
}

pub fn refuse_format(name: &str) -> Error {
    Error::unsupported(format!("storing rows as {name}")).with_hint("the formats are TEXTFILE, PARQUET and JSONFILE")
}

/// In either kind of quotes, as Hive allows.
pub fn string(parser: &mut Parser) -> Result<String> {
    let next = parser.next_token();
    match next.token {
        Token::SingleQuotedString(text) => Ok(text),
        Token::Word(word) if word.quote_style == Some('"') => Ok(word.value),
        _ => Ok(parser.expected("text in quotes", next)?),
    }
}

/// `('name' = 'value', …)`.
pub fn properties(parser: &mut Parser) -> Result<Vec<(String, String)>> {
    let mut found = Vec::new();
    parser.expect_token(&Token::LParen)?;
    while found.is_empty() || parser.consume_token(&Token::Comma) {
        let name = string(parser)?;
        parser.expect_token(&Token::Eq)?;
        found.push((name, string(parser)?));
    }
    parser.expect_token(&Token::RParen)?;
    Ok(found)
}

fn separator(text: &str) -> Result<u8> {
    match text.as_bytes() {
        &[byte] if !matches!(byte, 0 | b'\n' | b'\r') => Ok(byte),
        _ => Err(Error::invalid(format!("'{}' cannot be a delimiter", text.escape_debug()))
            .with_hint(r"give one ASCII character other than a line break, as in ',', '\t' or '\001'")),
    }
}

/// Reads `\t`, `\n`, `\\`, `\001` and `\u0001` as Hive does. Any other backslash stays, as in `\N`.
pub fn unescape(mut text: &str) -> String {
    let mut out = String::new();
    while let Some((before, after)) = text.split_once('\\') {
        let coded = |digits: Option<&str>, radix| char::from_u32(u32::from_str_radix(digits?, radix).ok()?);
        let (letter, length) = match after.bytes().next() {
            Some(b't') => ('\t', 1),
            Some(b'n') => ('\n', 1),
            Some(b'r') => ('\r', 1),
            Some(byte @ (b'\\' | b'"' | b';')) => (byte.into(), 1),
            Some(b'u') if let Some(letter) = coded(after.get(1..5), 16) => (letter, 5),
            Some(b'0' | b'1') if let Some(letter) = coded(after.get(..3), 8) => (letter, 3),
            _ => ('\\', 0),
        };
        out.push_str(before);
        out.push(letter);
        text = &after[length..];
    }
    out + text
}
