//! `CREATE` and `DROP` of tables and views.

use sqlparser::ast::Ident;
use sqlparser::keywords::Keyword::{self, *};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::binder::{Binder, Bound, Clause};
use super::catalog::{ColumnRule, Definition, TableRules, View};
use super::location::Locate;
use super::parser::{Kept, column_names, expect_end, last_query, refuse_next, table_name};
use super::scope::{Field, position_of};
use super::statement::Statement;
use super::{cast, macros};
use crate::data::type_names;
use crate::error::{Error, Result};
use crate::plan::Plan;

impl Binder<'_> {
    pub(super) fn create(mut self, parser: &mut Parser) -> Result<Statement> {
        let replaces = parser.parse_keywords(&[OR, REPLACE]);
        // Every table and view is temporary.
        let _ = parser.parse_one_of_keywords(&[TEMP, TEMPORARY]);
        if parser.parse_one_of_keywords(&[MACRO, FUNCTION]).is_some() {
            return self.create_macro(parser, replaces);
        }
        let kind = parser.parse_one_of_keywords(&[TABLE, VIEW]).ok_or_else(|| refuse_next(parser, "CREATE"))?;
        let if_absent = parser.parse_keywords(&[IF, NOT, EXISTS]);
        let name = table_name(parser)?;
        match self.catalog.definition(&name.value) {
            Some(_) if if_absent => return Ok(Statement::Nothing),
            Some(existing) if replaces => check_kind(&name, existing, kind)?,
            Some(_) => {
                let error = Error::invalid(format!("there is a table or view named {name} already"));
                return Err(error.with_hint("use CREATE OR REPLACE, or DROP it first").near(&name));
            }
            None => {}
        }
        let is_typed = !matches!(parser.peek_nth_token_ref(2).token, Token::Comma | Token::RParen);
        if kind == TABLE && is_typed && parser.consume_token(&Token::LParen) {
            let (empty, rules) = self.empty_table(parser)?;
            return Ok(Statement::CreateTable { name: name.value, query: self.finish(empty), rules });
        }
        let columns: Vec<_> = column_names(parser)?.into_iter().map(|column| column.value).collect();
        parser.expect_keyword_is(AS)?;
        let (query, kept) = Kept::parse(parser, last_query)?;
        let bound = match self.query(&query) {
            Err(reason) if reason.is_unchecked() => return Ok(Statement::Unchecked { name: name.value, reason }),
            bound => bound?.renamed(&columns)?,
        };
        if kind == TABLE {
            let bound = self.storable(bound);
            return Ok(Statement::CreateTable {
                name: name.value,
                query: self.finish(bound),
                rules: TableRules::default(),
            });
        }
        Ok(Statement::CreateView { name: name.value, view: Definition::View(View { query: kept, columns }) })
    }

    /// From just after the `(` of a list of columns and types.
    fn empty_table(&mut self, parser: &mut Parser) -> Result<(Bound, TableRules)> {
        let (mut fields, mut rules) = (Vec::<Field>::new(), TableRules::default());
        let mut checks = Vec::new();
        while fields.is_empty() || !parser.consume_token(&Token::RParen) {
            if parser.peek_one_of_keywords(&[PRIMARY, UNIQUE, CHECK, FOREIGN, CONSTRAINT]).is_none() {
                let name = parser.parse_identifier()?;
                if position_of(&fields, &name.value).is_some() {
                    return Err(Error::invalid(format!("the column {name} is declared twice")).near(&name));
                }
                super::location::refuse([(
                    parser.peek_one_of_keywords(&[AS, GENERATED]).is_some(),
                    "a generated column",
                )])
                .near(&name)?;
                let data_type = type_names::bind(&parser.parse_data_type()?).near(&name)?;
                fields.push(self.fresh_field(&name.value, data_type));
                rules.columns.push(ColumnRule::default());
            }
            while matches!(parser.peek_token_ref().token, Token::Word(_)) {
                if parser.parse_keyword(CONSTRAINT) {
                    parser.parse_identifier()?;
                }
                match fields.last().zip(rules.columns.last_mut()) {
                    _ if parser.parse_keyword(CHECK) => {
                        let (condition, kept) = Kept::parse(parser, Parser::parse_prefix)?;
                        checks.push(condition);
                        rules.checks.push(kept);
                    }
                    Some(_) if parser.parse_keyword(NULL) => {}
                    Some((_, rule)) if parser.parse_keywords(&[NOT, NULL]) => rule.is_required = true,
                    Some((field, rule)) if parser.parse_keyword(DEFAULT) => {
                        // NOT NULL would otherwise be read as a test of the value.
                        let (value, kept) =
                            Kept::parse(parser, |parser| parser.parse_subexpr(super::dialect::MATCHING))?;
                        let (bound, frame) =
                            self.in_frame(vec![], Clause::plain("DEFAULT"), |binder| binder.expr(&value))?;
                        super::location::refuse([(!frame.pending.is_empty(), "a subquery in DEFAULT")]).near(&value)?;
                        cast::convert(bound, &field.expr.data_type()).near(&value)?;
                        rule.default = Some(kept);
                    }
                    _ => return Err(refuse_constraint(parser)),
                }
            }
            if parser.peek_token_ref().token != Token::RParen {
                parser.expect_token(&Token::Comma)?;
            }
        }
        expect_end(parser)?;
        checks.iter().try_for_each(|check| self.check_condition(check, &fields).map(drop))?;
        let plan = Plan::Values { columns: fields.iter().map(Field::column).collect(), rows: vec![] };
        Ok((Bound { plan, fields }, rules))
    }

    pub(super) fn drop(&self, parser: &mut Parser) -> Result<Statement> {
        if parser.parse_one_of_keywords(&[MACRO, FUNCTION]).is_some() {
            return macros::drop(self.catalog, parser);
        }
        let kind = parser.parse_one_of_keywords(&[TABLE, VIEW]).ok_or_else(|| refuse_next(parser, "DROP"))?;
        let if_present = parser.parse_keywords(&[IF, EXISTS]);
        let mut names = Vec::new();
        while names.is_empty() || parser.consume_token(&Token::Comma) {
            let name = table_name(parser)?;
            match self.catalog.definition(&name.value) {
                Some(existing) => check_kind(&name, existing, kind)?,
                None if if_present => {}
                None => return Err(self.no_table(&name)),
            }
            names.push(name.value);
        }
        if parser.peek_keyword(CASCADE) {
            return Err(refuse_next(parser, "DROP …"));
        }
        expect_end(parser).map(|()| Statement::Drop { names })
    }
}

fn refuse_constraint(parser: &Parser) -> Error {
    let next = parser.peek_token_ref();
    let name = match next.token.to_string().to_uppercase() {
        word if word == "PRIMARY" || word == "FOREIGN" => word + " KEY",
        word => word,
    };
    Error::unsupported(format!("{name} in CREATE TABLE"))
        .with_hint("a column takes NOT NULL, DEFAULT and CHECK; ASSERT can test anything else")
        .near(next.span.start)
}

fn check_kind(name: &Ident, existing: &Definition, kind: Keyword) -> Result<()> {
    match (existing, kind) {
        (Definition::Table(_), VIEW) => Err(Error::invalid(format!("{name} is a table, not a view")).near(name)),
        (Definition::View(_), TABLE) => Err(Error::invalid(format!("{name} is a view, not a table")).near(name)),
        _ => Ok(()),
    }
}
