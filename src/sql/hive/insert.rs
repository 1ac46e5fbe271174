//! `INSERT OVERWRITE`, and `INSERT INTO` an external table. What writes files is a `COPY`, and keeps its rules.

use sqlparser::ast::Ident;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::external::{ExternalTable, constants, location};
use super::storage::{Storage, refuse_format};
use crate::data::Column;
use crate::error::{Error, Result};
use crate::expr::{self, Expr};
use crate::plan::{null, truth};
use crate::sink::CopyOptions;
use crate::sql::binder::{Binder, Bound};
use crate::sql::cast::convert;
use crate::sql::catalog::Definition;
use crate::sql::literal::text;
use crate::sql::location::Locate;
use crate::sql::parser::{column_names, last_query, refuse_next, table_name, take_word, take_words};
use crate::sql::scope::Field;
use crate::sql::statement::Statement;
use crate::sql::target::Target;
use crate::sql::token_tree::is_word;

fn folder(path: &str) -> String {
    format!("{}/", path.trim_end_matches('/'))
}

impl Binder<'_> {
    /// From just after `INSERT`.
    pub(super) fn hive_insert(mut self, parser: &mut Parser) -> Result<Statement> {
        let overwrites = is_word(&parser.next_token().token, "overwrite");
        if overwrites && (take_words(parser, "local directory") || take_word(parser, "directory")) {
            let path = folder(&location(parser)?);
            let storage = Storage::parse(parser)?;
            self.catalog.files.rewrite.set_target(&path);
            let rows = self.query(&*last_query(parser)?)?;
            return self.write(rows, &path, &storage, vec![("OVERWRITE", truth(true))]);
        }
        let name = table_name(parser)?;
        if let Some(Definition::External(table)) = self.catalog.definition(&name.value) {
            return self.insert_files(parser, &name, table, overwrites);
        }
        self.stored_table(&name)?;
        if is_word(&parser.peek_token_ref().token, "partition") {
            return Err(refuse_next(parser, "for a table with no LOCATION,"));
        }
        let listed = column_names(parser)?;
        let query = last_query(parser)?;
        let rows = self.query(&query)?;
        let rules = self.catalog.rules(&name.value).clone();
        Ok(match self.insert_rows(name, &listed, rows).near(&query)? {
            Statement::Insert { name, query, .. } => Statement::CreateTable { name, query, rules },
            other => other,
        })
    }

    fn insert_files(
        mut self,
        parser: &mut Parser,
        name: &Ident,
        table: &ExternalTable,
        overwrites: bool,
    ) -> Result<Statement> {
        if table.header_lines > 0 {
            return Err(Error::unsupported("INSERT into a table with 'skip.header.line.count'").near(name));
        }
        let (path, fixed) = (folder(&table.location), self.fixed_keys(parser, table)?);
        let is_fixed = |column: &&Column| fixed.iter().any(|(name, _)| *name == column.name);
        let mut targets: Vec<_> = table.columns().filter(|column| !is_fixed(column)).collect();
        let listed = column_names(parser)?;
        if !listed.is_empty() {
            let mut free = std::mem::take(&mut targets);
            for wanted in &listed {
                let at = free.iter().position(|column| column.name.eq_ignore_ascii_case(&wanted.value));
                let refusal = || Error::invalid(format!("{name} has no column {wanted} left to fill")).near(wanted);
                targets.push(free.remove(at.ok_or_else(refusal)?));
            }
        }
        self.catalog.files.rewrite.set_target(&path);
        let query = last_query(parser)?;
        let Bound { plan, fields } = self.query(&query)?;
        if fields.len() != targets.len() {
            let message = format!("{name} takes {} columns here, but the rows have {}", targets.len(), fields.len());
            return Err(Error::invalid(message).near(&query));
        }
        let given = targets.iter().zip(fields).map(|(column, field)| (column.name.clone(), field.expr));
        let (values, mut items) = (given.chain(fixed).collect::<Vec<_>>(), Vec::new());
        for Column { name, data_type } in table.columns() {
            let value = values.iter().find(|value| value.0 == *name).map_or(null(data_type.clone()), |it| it.1.clone());
            items.push(Field::new(name, convert(value, data_type).near(&query)?));
        }
        let mode = match (overwrites, table.keys.is_empty()) {
            (false, _) => "APPEND",
            (true, true) => "OVERWRITE",
            (true, false) => "OVERWRITE_PARTITIONS",
        };
        let mut options = vec![(mode, truth(true))];
        if !table.keys.is_empty() {
            let keys = table.keys.iter().map(|key| text(&key.name)).collect();
            options.push(("PARTITION_BY", expr::call("list_value", keys)?));
        }
        self.write(Bound { plan, fields: items }, &path, &table.storage, options)
    }

    /// The keys to which `PARTITION (key = value, other)` gives values, if that is next.
    fn fixed_keys(&mut self, parser: &mut Parser, table: &ExternalTable) -> Result<Vec<(String, Expr)>> {
        let mut fixed: Vec<(String, Expr)> = Vec::new();
        if !take_word(parser, "partition") {
            return Ok(fixed);
        }
        parser.expect_token(&Token::LParen)?;
        loop {
            let name = parser.parse_identifier()?;
            let key = table.keys.iter().find(|key| key.name.eq_ignore_ascii_case(&name.value));
            let key =
                key.ok_or_else(|| Error::invalid(format!("the table is not PARTITIONED BY {name}")).near(&name))?;
            if fixed.iter().any(|known| known.0 == key.name) {
                return Err(Error::invalid(format!("{name} is listed twice")).near(&name));
            } else if parser.consume_token(&Token::Eq) {
                fixed.push((key.name.clone(), Expr::Literal(self.constant(&parser.parse_expr()?, "PARTITION")?)));
            }
            if !parser.consume_token(&Token::Comma) {
                break;
            }
        }
        parser.expect_token(&Token::RParen)?;
        if is_word(&parser.peek_token_ref().token, "if") {
            return Err(Error::unsupported("PARTITION … IF NOT EXISTS").near(parser.peek_token_ref().span.start));
        }
        Ok(fixed)
    }

    fn write(
        mut self,
        Bound { plan, mut fields }: Bound,
        path: &str,
        storage: &Storage,
        mut options: Vec<(&str, Expr)>,
    ) -> Result<Statement> {
        options.extend(match storage {
            Storage::Text(format) => {
                for field in &mut fields {
                    field.expr = format.encode(field.expr.clone(), 1)?;
                }
                vec![("FORMAT", text("text")), ("DELIMITER", text(&format.separator(0)?)), ("NULL", text(&format.null))]
            }
            Storage::Csv { delimiter, quote, escape } => vec![
                ("FORMAT", text("csv")),
                ("HEADER", truth(false)),
                ("DELIMITER", text(delimiter)),
                ("QUOTE", text(quote)),
                ("ESCAPE", text(escape)),
            ],
            Storage::Parquet => vec![("FORMAT", text("parquet"))],
            Storage::Json => vec![("FORMAT", text("json"))],
            Storage::Other(name) => return Err(refuse_format(name)),
        });
        let rows = self.project(plan, fields);
        let query = self.finish(rows);
        let mut options = CopyOptions::new(path, &constants(options)?, &query.columns)?;
        options.before_reading = self.catalog.files.rewrite.before_reading();
        Ok(Statement::Copy(query, Target { options, splits: None, split_ties: false }))
    }
}
