//! `COPY`, and the values of options.

use sqlparser::ast::{self, Ident};
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::binder::{Binder, Bound};
use super::literal::text;
use super::location::Locate;
use super::parser::{column_names, expect_end, table_name};
use super::statement::Statement;
use super::target::Target;
use crate::data::{Column, Scalar, Value};
use crate::error::{Error, Result};
use crate::expr::{self, Expr};
use crate::format::Format;
use crate::plan::truth;
use crate::sink::CopyOptions;

type Options = Vec<(String, Scalar)>;

enum Copied {
    Query(Box<ast::Query>),
    /// With the columns that are listed.
    Table(Ident, Vec<Ident>),
}

impl Binder<'_> {
    /// From just after `COPY`.
    pub(super) fn copy(mut self, parser: &mut Parser) -> Result<Statement> {
        let rows = if parser.consume_token(&Token::LParen) {
            let query = parser.parse_query()?;
            parser.expect_token(&Token::RParen)?;
            Copied::Query(query)
        } else {
            let (name, listed) = (table_name(parser)?, column_names(parser)?);
            if parser.parse_keyword(Keyword::FROM) {
                return self.copy_from(parser, name, &listed);
            }
            Copied::Table(name, listed)
        };
        parser.expect_keyword_is(Keyword::TO)?;
        let place = parser.peek_token_ref().span.start;
        let path = if parser.parse_keyword(Keyword::STDOUT) { "/dev/stdout".into() } else { self.path(parser)? };
        self.catalog.files.rewrite.set_target(&path);
        let bound = match rows {
            Copied::Query(query) => self.query(&query)?,
            Copied::Table(name, listed) => {
                let table = self.named_table(&name)?;
                let pick = |name: &Ident| table.field(name).cloned();
                let fields = if listed.is_empty() {
                    table.fields.clone()
                } else {
                    listed.iter().map(pick).collect::<Result<_>>()?
                };
                self.project(table.plan, fields)
            }
        };
        let options_place = parser.peek_token_ref().span.start;
        let mut options = self.copy_options(parser)?;
        let place = if options.is_empty() { place } else { options_place };
        let splits = take(&mut options, "SPLITS").map(split_points).transpose().near(place)?;
        let ties = take(&mut options, "SPLIT_TIES").unwrap_or(truth(false).constant()?);
        let split_ties =
            match expr::cast(Expr::Literal(ties), &arrow::datatypes::DataType::Boolean, true)?.constant()?.value {
                Value::Boolean(truth) => truth,
                _ => return Err(Error::invalid("SPLIT_TIES must be true or false").near(place)),
            };
        let formats = [["DATEFORMAT", "DATE_FORMAT"], ["TIMESTAMPFORMAT", "TIMESTAMP_FORMAT"]];
        let formats = formats.map(|[name, other]| take(&mut options, name).or_else(|| take(&mut options, other)));
        let columns: Vec<_> =
            bound.fields.iter().map(|field| Column::new(&field.name, field.expr.data_type())).collect();
        let mut options = CopyOptions::new(&path, &options, &columns).near(place)?;
        let bound = self.with_time_formats(bound, formats, &options).near(place)?;
        let query = self.finish(bound);
        (options.has_splits, options.split_ties) = (splits.is_some(), split_ties);
        options.before_reading = self.catalog.files.rewrite.before_reading();
        Ok(Statement::Copy(query, Target { options, splits, split_ties }))
    }

    /// Makes text of the dates and timestamps that have a format. Folders' names keep the form that readers know.
    fn with_time_formats(
        &mut self,
        mut bound: Bound,
        [date, timestamp]: [Option<Scalar>; 2],
        options: &CopyOptions,
    ) -> Result<Bound> {
        if date.is_none() && timestamp.is_none() {
            return Ok(bound);
        } else if !options.is_text() {
            return Err(Error::invalid("DATEFORMAT and TIMESTAMPFORMAT do not apply to FORMAT parquet"));
        }
        for (_, field) in bound.fields.iter_mut().enumerate().filter(|(at, _)| !options.partition_by.contains(at)) {
            let format = match field.expr.data_type() {
                arrow::datatypes::DataType::Date32 => &date,
                arrow::datatypes::DataType::Timestamp(..) => &timestamp,
                _ => &None,
            };
            if let Some(format) = format {
                field.expr = expr::call("strftime", vec![field.expr.clone(), Expr::Literal(format.clone())])?;
            }
        }
        Ok(self.project(bound.plan, bound.fields))
    }

    fn copy_from(mut self, parser: &mut Parser, name: Ident, listed: &[Ident]) -> Result<Statement> {
        self.stored_table(&name)?;
        let path = self.path(parser)?;
        let mut options = self.copy_options(parser)?;
        let format =
            match take(&mut options, "FORMAT").map(|name| expr::format::scalar(&name).to_lowercase()).as_deref() {
                None => None,
                Some("csv") => Some(Format::Csv),
                Some("parquet") => Some(Format::Parquet),
                Some("json") => Some(Format::Json),
                Some(other) => return Err(Error::unsupported(format!("COPY … FROM with FORMAT {other}"))),
            };
        options.iter_mut().for_each(|(name, _)| name.make_ascii_lowercase());
        let rows = self.files(format, &[path], &options)?;
        self.insert_rows(name, listed, rows)
    }

    fn path(&mut self, parser: &mut Parser) -> Result<String> {
        let written = match parser.peek_token().token {
            Token::Word(_) => ast::Expr::Identifier(parser.parse_identifier()?),
            _ => parser.parse_prefix()?,
        };
        match self.option_value(&written)?.value {
            Value::Text(path) => Ok(path),
            _ => Err(Error::invalid("a path must be text, in single quotes").near(&written)),
        }
    }

    /// `[WITH] (name [value], …)`, to the end of the statement. Names come in upper case.
    fn copy_options(&mut self, parser: &mut Parser) -> Result<Options> {
        let mut options = Options::new();
        let _ = parser.parse_keyword(Keyword::WITH);
        if parser.consume_token(&Token::LParen) {
            while !parser.consume_token(&Token::RParen) {
                let written = parser.parse_identifier()?;
                let _ = parser.consume_token(&Token::Eq);
                let value = match parser.peek_token().token {
                    Token::Comma | Token::RParen => truth(true).constant()?,
                    _ if parser.consume_token(&Token::Mul) => text("*").constant()?,
                    _ => self.option_value(&parser.parse_expr()?)?,
                };
                let name = written.value.to_ascii_uppercase();
                if options.iter().any(|option| option.0 == name) {
                    return Err(Error::invalid(format!("the option {name} is given twice")).near(&written));
                }
                options.push((name, value));
                if parser.peek_token_ref().token != Token::RParen {
                    parser.expect_token(&Token::Comma)?;
                }
            }
        }
        expect_end(parser)?;
        Ok(options)
    }

    /// A constant in which a bare word is text, and `(a, b)` is a list.
    pub(super) fn option_value(&mut self, value: &ast::Expr) -> Result<Scalar> {
        if matches!(value, ast::Expr::Identifier(word) if self.parameter(word).is_some()) {
            return self.constant(value, "an option");
        }
        let mut inner = |value| self.option_value(value).map(Expr::Literal);
        match value {
            ast::Expr::Identifier(word) => Ok(text(&word.value)),
            ast::Expr::Nested(value) => inner(value),
            ast::Expr::Tuple(items) | ast::Expr::Array(ast::Array { elem: items, .. }) => {
                expr::call("list_value", items.iter().map(inner).collect::<Result<_>>()?)
            }
            ast::Expr::Dictionary(fields) => {
                let fields = fields.iter().map(|field| Ok((field.key.value.clone(), inner(&field.value)?)));
                expr::struct_pack(fields.collect::<Result<_>>()?)
            }
            _ => return self.constant(value, "an option"),
        }
        .and_then(|value| value.constant())
        .near(value)
    }
}

fn take(options: &mut Options, name: &str) -> Option<Scalar> {
    options.iter().position(|option| option.0 == name).map(|at| options.remove(at).1)
}

fn split_points(list: Scalar) -> Result<Vec<Scalar>> {
    match (list.value, list.data_type) {
        (Value::Nested(items), arrow::datatypes::DataType::List(item)) => {
            Ok(items.into_iter().map(|value| Scalar::new(value, item.data_type().clone())).collect())
        }
        _ => Err(Error::invalid("SPLITS must be a list").with_hint("write it as SPLITS ['h', 'o']")),
    }
}
