//! `CREATE [EXTERNAL] TABLE` with Hive's clauses. With a `LOCATION`, the table is a view of the files there.

use std::fs::DirEntry;
use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::DataType;
use sqlparser::ast::Ident;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::storage::{RowFormat, Storage, properties, refuse_format, string, unescape};
use crate::data::types::{self, TEXT};
use crate::data::{Column, Scalar, type_names};
use crate::error::{Error, Result};
use crate::expr::{self, Expr};
use crate::format::Format;
use crate::plan::{Plan, bigint, null, truth};
use crate::sql::binder::{Binder, Bound};
use crate::sql::cast::convert;
use crate::sql::catalog::Definition;
use crate::sql::literal::text;
use crate::sql::location::Locate;
use crate::sql::parser::{expect_end, last_query, refuse_next, table_name, take_word, take_words};
use crate::sql::scope::{Field, position_of};
use crate::sql::statement::Statement;
use crate::storage::hidden::is_hidden;

/// Files whose columns are declared. Each statement opens them anew.
pub struct ExternalTable {
    pub(super) location: String,
    pub(super) storage: Storage,
    /// Those in the files, and those in the names of their folders.
    pub(super) stored: Vec<Column>,
    pub(super) keys: Vec<Column>,
    pub(super) header_lines: usize,
}

impl Binder<'_> {
    /// From just after `CREATE`.
    pub(super) fn create_hive_table(mut self, parser: &mut Parser) -> Result<Statement> {
        let replaces = take_words(parser, "or replace");
        let _ = take_word(parser, "temporary") || take_word(parser, "temp");
        let is_external = take_word(parser, "external");
        if !take_word(parser, "table") {
            return Err(refuse_next(parser, "CREATE EXTERNAL"));
        }
        let if_absent = take_words(parser, "if not exists");
        let name = table_name(parser)?;
        if self.catalog.definition(&name.value).is_some() && !replaces {
            let error = Error::invalid(format!("there is a table or view named {name} already"));
            let error = error.with_hint("use CREATE OR REPLACE, or DROP it first").near(&name);
            return if if_absent { Ok(Statement::Nothing) } else { Err(error) };
        }
        let table = ExternalTable::parse(parser)?;
        if !table.location.is_empty() {
            table.check(parser).near(&name)?;
            return Ok(Statement::CreateView { name: name.value, view: Definition::External(Arc::new(table)) });
        } else if is_external || !table.keys.is_empty() {
            return Err(Error::invalid("an EXTERNAL or PARTITIONED table needs a LOCATION")
                .with_hint("name the folder of its files, as in LOCATION 'warehouse/sales'"));
        }
        // The session keeps this table's rows, so how Hive would store them has no bearing.
        let rows = if table.stored.is_empty() {
            parser.expect_keyword_is(sqlparser::keywords::Keyword::AS)?;
            let rows = self.query(&*last_query(parser)?)?.renamed(&[])?;
            self.storable(rows)
        } else {
            expect_end(parser)?;
            self.no_rows(&table)
        };
        Ok(Statement::CreateTable { name: name.value, query: self.finish(rows), rules: Default::default() })
    }

    fn no_rows(&mut self, table: &ExternalTable) -> Bound {
        let fields: Vec<_> = table.columns().map(|it| self.fresh_field(&it.name, it.data_type.clone())).collect();
        Bound { plan: Plan::Values { columns: fields.iter().map(Field::column).collect(), rows: vec![] }, fields }
    }

    pub fn external_table(&mut self, table: &ExternalTable) -> Result<Bound> {
        if table.is_unwritten() {
            if !Path::new(&table.location).exists() {
                self.context.notice(format!("'{}' is not there, so its table has no rows", table.location));
            }
            return Ok(self.no_rows(table));
        }
        let (format, options) = table.reader()?;
        let Bound { plan, fields } = self.files(Some(format), std::slice::from_ref(&table.location), &options)?;
        let mut items = Vec::new();
        for (at, Column { name, data_type }) in table.columns().enumerate() {
            let found = if format == Format::Lines && at == 0 { Some(0) } else { position_of(&fields, name) };
            let value = match (found.map(|at| fields[at].expr.clone()), &table.storage) {
                (Some(line), Storage::Text(text)) if format == Format::Lines && at == 0 => text.or_null(line)?,
                (Some(value), Storage::Text(text)) if value.data_type() == TEXT => text.decode(value, data_type, 1)?,
                (Some(value), _) => convert(value, data_type)?,
                (None, _) => {
                    self.context.notice(format!("no file in '{}' has the column {name}; it is NULL", table.location));
                    null(data_type.clone())
                }
            };
            items.push(Field::new(name, value));
        }
        Ok(self.project(plan, items))
    }
}

impl ExternalTable {
    /// All that follows the name, up to any `AS`. The location is empty if none is given.
    fn parse(parser: &mut Parser) -> Result<Self> {
        let has_columns = parser.peek_token_ref().token == Token::LParen;
        let stored = if has_columns { declared_columns(parser, &[])? } else { Vec::new() };
        let storage = Storage::Text(RowFormat::with_fields(1));
        let mut table = Self { location: String::new(), storage, stored, keys: Vec::new(), header_lines: 0 };
        let mut given = Vec::new();
        while let Token::Word(word) = parser.peek_token().token {
            match word.value.to_ascii_lowercase().as_str() {
                "as" => break,
                "row" | "stored" | "using" => {
                    let start = parser.index();
                    table.storage = Storage::parse(parser)?;
                    if parser.index() == start {
                        return Err(refuse_next(parser, "this form of"));
                    }
                }
                _ if take_word(parser, "comment") => drop(string(parser)?),
                _ if take_words(parser, "partitioned by") => table.keys = declared_columns(parser, &table.stored)?,
                _ if take_word(parser, "location") => table.location = location(parser)?,
                _ if take_word(parser, "tblproperties") => given = properties(parser)?,
                _ => return Err(refuse_next(parser, "CREATE TABLE with")),
            }
        }
        // The others describe the table, or tune how Hive writes it.
        for (name, value) in given {
            let refusal = || Error::unsupported(format!("the property '{name}' = '{value}'"));
            match (name.as_str(), &mut table.storage) {
                ("skip.header.line.count", _) => table.header_lines = value.parse().map_err(|_| refusal())?,
                ("serialization.null.format", Storage::Text(format)) => format.null = unescape(&value),
                ("skip.footer.line.count" | "serialization.encoding" | "table_type", _) => return Err(refusal()),
                ("transactional", _) if value.eq_ignore_ascii_case("true") => return Err(refusal()),
                _ => {}
            }
        }
        Ok(table)
    }

    fn check(&self, parser: &mut Parser) -> Result<()> {
        if parser.peek_token_ref().token != Token::EOF || self.stored.is_empty() {
            return Err(Error::unsupported("a LOCATION with AS, or with no list of columns,")
                .with_hint("declare the columns, and fill the table with INSERT OVERWRITE TABLE"));
        }
        self.reader().map(drop)
    }

    pub(super) fn columns(&self) -> impl Iterator<Item = &Column> {
        self.stored.iter().chain(&self.keys)
    }

    /// Whether the location is a local folder that has no data, or is not there yet.
    fn is_unwritten(&self) -> bool {
        let is_plain = !self.location.contains(['*', '?', '[', ':', '~']);
        is_plain && has_no_data(Path::new(&self.location))
    }

    fn reader(&self) -> Result<(Format, Vec<(String, Scalar)>)> {
        // A nested column is read as `whole`, and taken apart afterwards.
        let typed = |columns: &[Column], whole: DataType| {
            let named = |Column { name, data_type }: &Column| {
                let data_type = if types::is_nested(data_type) { &whole } else { data_type };
                (name.clone(), text(&types::name(data_type)))
            };
            expr::struct_pack(columns.iter().map(named).collect())
        };
        let delimited = |delimiter: &str, quote: &str, null: &str| -> Result<Vec<(&str, Expr)>> {
            Ok(vec![
                ("columns", typed(&self.stored, TEXT)?),
                ("auto_detect", truth(false)),
                ("header", truth(false)),
                ("skip", bigint(self.header_lines as i128)),
                ("null_padding", truth(true)),
                ("delim", text(delimiter)),
                ("quote", text(quote)),
                ("nullstr", text(null)),
            ])
        };
        let is_lines = matches!(&self.stored[..], [only] if only.data_type == TEXT) && self.header_lines == 0;
        let (format, mut options) = match &self.storage {
            Storage::Text(format) if is_lines && format.separators[0] == 1 => (Format::Lines, Vec::new()),
            Storage::Text(format) => (Format::Csv, delimited(&format.separator(0)?, "", &format.null)?),
            Storage::Csv { delimiter, quote, escape } => {
                (Format::Csv, [delimited(delimiter, quote, "")?, vec![("escape", text(escape))]].concat())
            }
            Storage::Parquet => (Format::Parquet, vec![("union_by_name", truth(true))]),
            Storage::Json => (Format::Json, vec![("columns", typed(&self.stored, types::json())?)]),
            Storage::Other(name) => return Err(refuse_format(name)),
        };
        if !self.keys.is_empty() {
            options.extend([("hive_partitioning", truth(true)), ("hive_types", typed(&self.keys, TEXT)?)]);
        }
        Ok((format, constants(options)?))
    }
}

fn has_no_data(folder: &Path) -> bool {
    let is_empty = |entry: DirEntry| {
        let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
        is_hidden(&entry.file_name().to_string_lossy()) || is_folder && has_no_data(&entry.path())
    };
    match folder.read_dir() {
        Ok(mut entries) => entries.all(|entry| entry.is_ok_and(is_empty)),
        Err(cause) => cause.kind() == std::io::ErrorKind::NotFound,
    }
}

pub fn constants(options: Vec<(&str, Expr)>) -> Result<Vec<(String, Scalar)>> {
    options.into_iter().map(|(name, value)| Ok((name.into(), value.constant()?))).collect()
}

/// A path in quotes, with no `file://`.
pub fn location(parser: &mut Parser) -> Result<String> {
    let place = parser.peek_token_ref().span.start;
    let path = string(parser)?;
    match path.strip_prefix("file://").unwrap_or(&path) {
        "" => Err(Error::invalid("the path is empty").near(place)),
        path => Ok(path.into()),
    }
}

/// `(name TYPE [COMMENT 'text'], …)`, with names that differ from those `before`.
fn declared_columns(parser: &mut Parser, before: &[Column]) -> Result<Vec<Column>> {
    let mut columns: Vec<Column> = Vec::new();
    parser.expect_token(&Token::LParen)?;
    while columns.is_empty() || parser.consume_token(&Token::Comma) {
        let name: Ident = parser.parse_identifier()?;
        if before.iter().chain(&columns).any(|known| known.name.eq_ignore_ascii_case(&name.value)) {
            return Err(Error::invalid(format!("the column {name} is declared twice")).near(&name));
        }
        columns.push(Column::new(&name.value, type_names::bind(&parser.parse_data_type()?).near(&name)?));
        if take_word(parser, "comment") {
            string(parser)?;
        }
    }
    parser.expect_token(&Token::RParen)?;
    Ok(columns)
}
