//! The statements. Their own few words are parsed here, and their queries by `sqlparser`.

use std::sync::Arc;

use arrow::datatypes::DataType;
use sqlparser::ast::Ident;
use sqlparser::keywords::Keyword::{self, *};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::binder::{Binder, Bound, Run};
use super::catalog::{Catalog, Definition, View};
use super::location::{Locate, suggest};
use super::parser::{column_names, expect_end, last_query, refuse_next, starts_query, table_name, take_word};
use super::scope::{Field, position_of};
use super::target::Target;
use super::token_tree::is_word;
use super::tokens::tokenize;
use super::{cast, dialect, syntax};
use crate::context::Context;
use crate::data::type_names;
use crate::error::{Error, Result};
use crate::plan::{self, Plan, Query};
use crate::table::source::Table;

/// What a session is to do.
pub enum Statement {
    Query(Query),
    Copy(Query, Target),
    Explain {
        mode: ExplainMode,
        query: Query,
        target: Option<Target>,
    },
    Set {
        name: String,
        value: String,
    },
    Reset {
        name: String,
    },
    CreateView {
        name: String,
        view: Definition,
    },
    CreateTable {
        name: String,
        query: Query,
    },
    /// The query's columns have the table's order and types.
    Insert {
        name: String,
        table: Arc<dyn Table>,
        query: Query,
    },
    Drop {
        names: Vec<String>,
    },
    AddFile(plan::AddedFile),
    /// As `IF EXISTS` may leave.
    Nothing,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExplainMode {
    Plan,
    Analyze,
    Compare,
}

const TIME_ZONE: &str = "TimeZone";

/// First words of the statements that DuckDB has and mrsql has not.
const OTHER_STATEMENTS: &str = "ABORT ALTER ANALYZE ATTACH BEGIN CALL CHECKPOINT COMMENT COMMIT DEALLOCATE DELETE DETACH \
    END EXECUTE EXPORT IMPORT INSTALL LOAD MERGE PREPARE ROLLBACK START TRUNCATE UPDATE USE VACUUM";

/// Binds one statement, and opens the files that it reads. An error's place counts from the start of `text`.
///
/// It calls `run` for the values of a `PIVOT`, a subquery in `LIMIT`, and each step of a recursive query.
pub fn bind(text: &str, catalog: &Catalog, context: &Context, run: &Run) -> Result<Statement> {
    crate::expr::set_budget(&context.budget);
    crate::expr::begin_statement(crate::expr::Zone::named(&context.settings.time_zone)?);
    Binder::new(catalog, context, run).statement(&mut dialect::parser(tokenize(text)?))
}

impl Binder<'_> {
    fn statement(mut self, parser: &mut Parser) -> Result<Statement> {
        let first = parser.peek_token();
        if first.token == Token::EOF {
            return Ok(Statement::Nothing);
        } else if starts_query(&first.token) {
            let bound = self.query(&*last_query(parser)?)?;
            return Ok(Statement::Query(self.finish(bound)));
        }
        let word = first.token.to_string().to_uppercase();
        parser.advance_token();
        match word.as_str() {
            "COPY" => self.copy(parser),
            "EXPLAIN" => self.explain(parser),
            "SET" | "PRAGMA" => self.set(parser),
            "RESET" => {
                let name = setting_name(parser)?;
                self.context.settings.get(&name.value).near(&name)?;
                expect_end(parser).map(|()| Statement::Reset { name: name.value })
            }
            "CREATE" => self.create(parser),
            "INSERT" => self.insert(parser),
            "DROP" => self.drop(parser),
            "SHOW" => Err(refuse_next(parser, "SHOW")),
            _ if OTHER_STATEMENTS.split(' ').any(|other| other == word) => Err(Error::unsupported(&word)),
            _ => {
                let known = "SELECT FROM WITH VALUES COPY EXPLAIN SET RESET CREATE INSERT DROP DESCRIBE SUMMARIZE SHOW";
                let error = dialect::syntax_error(format!("no statement starts with {:.40}", first.token.to_string()));
                Err(suggest(error, &word, known.split(' ')))
            }
        }
        .map_err(|error| if error.kind() == crate::error::ErrorKind::Io { error } else { error.near(first.span.start) })
    }

    fn explain(mut self, parser: &mut Parser) -> Result<Statement> {
        let mode = match () {
            _ if take_word(parser, "analyze") || take_word(parser, "analyse") => ExplainMode::Analyze,
            _ if take_word(parser, "compare") => ExplainMode::Compare,
            _ => ExplainMode::Plan,
        };
        let place = parser.peek_token_ref().span.start;
        if parser.peek_keyword(EXPLAIN) {
            return Err(refuse_next(parser, "EXPLAIN"));
        }
        self.is_only_planned = matches!(mode, ExplainMode::Plan);
        let (query, target) = match (self.statement(parser)?, mode) {
            (Statement::Query(query), _) => (query, None),
            (Statement::Copy(query, target), ExplainMode::Plan | ExplainMode::Analyze) => (query, Some(target)),
            (Statement::CreateTable { query, .. } | Statement::Insert { query, .. }, ExplainMode::Plan) => {
                (query, None)
            }
            _ => {
                return Err(Error::unsupported("explaining this statement").with_hint("explain its query").near(place));
            }
        };
        Ok(Statement::Explain { mode, query, target })
    }

    fn set(&mut self, parser: &mut Parser) -> Result<Statement> {
        let name = setting_name(parser)?;
        self.context.settings.get(&name.value).near(&name)?;
        if !parser.parse_keyword(TO) && !parser.consume_token(&Token::Eq) && name.value != TIME_ZONE {
            parser.expect_token(&Token::Eq)?;
        }
        if parser.parse_one_of_keywords(&[DEFAULT, LOCAL]).is_some() {
            return expect_end(parser).map(|()| Statement::Reset { name: name.value });
        }
        let written = parser.parse_expr()?;
        let mut value = crate::expr::format::scalar(&self.option_value(&written)?);
        // A size with no quotes, such as 2GB, is a number and then a word.
        if let Token::Word(unit) = parser.peek_token().token {
            parser.advance_token();
            value += &unit.value;
        }
        expect_end(parser)?;
        crate::settings::Settings::clone(&self.context.settings).set(&name.value, &value).near(&written)?;
        Ok(Statement::Set { name: name.value, value })
    }

    fn create(mut self, parser: &mut Parser) -> Result<Statement> {
        let replaces = parser.parse_keywords(&[OR, REPLACE]);
        // Every table and view is temporary.
        let _ = parser.parse_one_of_keywords(&[TEMP, TEMPORARY]);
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
            let empty = self.empty_table(parser)?;
            return Ok(Statement::CreateTable { name: name.value, query: self.finish(empty) });
        }
        let columns: Vec<_> = column_names(parser)?.into_iter().map(|column| column.value).collect();
        parser.expect_keyword_is(AS)?;
        let start = parser.index();
        let bound = self.query(&*last_query(parser)?)?.renamed(&columns)?;
        if kind == TABLE {
            let bound = self.storable(bound);
            return Ok(Statement::CreateTable { name: name.value, query: self.finish(bound) });
        }
        let tokens = (start..).map(|at| parser.token_at(at).token.clone()).take_while(|token| *token != Token::EOF);
        let view = View { tokens: tokens.map(TokenWithSpan::wrap).collect(), columns };
        Ok(Statement::CreateView { name: name.value, view: Definition::View(view) })
    }

    /// From just after the `(` of a list of columns and types.
    fn empty_table(&mut self, parser: &mut Parser) -> Result<Bound> {
        let mut fields: Vec<Field> = Vec::new();
        while fields.is_empty() || !parser.consume_token(&Token::RParen) {
            if parser.peek_one_of_keywords(&[PRIMARY, UNIQUE, CHECK, FOREIGN, CONSTRAINT]).is_some() {
                return Err(refuse_constraint(parser));
            }
            let name = parser.parse_identifier()?;
            if position_of(&fields, &name.value).is_some() {
                return Err(Error::invalid(format!("the column {name} is declared twice")).near(&name));
            }
            let data_type = type_names::bind(&parser.parse_data_type()?).near(&name)?;
            fields.push(self.fresh_field(&name.value, data_type));
            let _ = parser.parse_keyword(NULL);
            match parser.peek_token_ref().token {
                Token::RParen => {}
                Token::Word(_) => return Err(refuse_constraint(parser)),
                _ => drop(parser.expect_token(&Token::Comma)?),
            }
        }
        expect_end(parser)?;
        Ok(Bound { plan: Plan::Values { columns: fields.iter().map(Field::column).collect(), rows: vec![] }, fields })
    }

    fn insert(mut self, parser: &mut Parser) -> Result<Statement> {
        if !parser.parse_keyword(INTO) {
            return Err(refuse_next(parser, "INSERT"));
        }
        let name = table_name(parser)?;
        let table = self.stored_table(&name)?;
        let mut listed = column_names(parser)?;
        let by_name = parser.parse_keywords(&[BY, NAME]);
        let _ = parser.parse_keywords(&[BY, POSITION]);
        let query = last_query(parser)?;
        let rows = match syntax::bare_values(&query) {
            Some(values) if !by_name => {
                let targets = positions(&*table, &listed)?;
                let types: Vec<_> = targets.into_iter().map(|at| table.columns()[at].data_type.clone()).collect();
                self.values(values, &types)?
            }
            _ => self.query(&query)?,
        };
        if by_name {
            listed = rows.fields.iter().map(|field| Ident::new(&field.name)).collect();
        }
        self.insert_rows(name, &listed, rows).near(&query)
    }

    pub(super) fn stored_table(&self, name: &Ident) -> Result<Arc<dyn Table>> {
        match self.catalog.definition(&name.value) {
            Some(Definition::Table(table)) => Ok(table.clone()),
            Some(_) => Err(Error::invalid(format!("{name} is a view or a file, so it cannot take rows"))
                .with_hint("make a table of it with CREATE TABLE … AS")
                .near(name)),
            None => Err(self.no_table(name)),
        }
    }

    /// Puts `rows` in the `listed` columns, or in all if none is listed, and NULL in the others.
    pub(super) fn insert_rows(mut self, name: Ident, listed: &[Ident], rows: Bound) -> Result<Statement> {
        let table = self.stored_table(&name)?;
        let targets = positions(&*table, listed)?;
        if targets.len() != rows.fields.len() {
            let (wanted, given) = (targets.len(), rows.fields.len());
            return Err(Error::invalid(format!("{name} takes {wanted} columns here, but the rows have {given}")));
        }
        let mut items = Vec::new();
        for (at, column) in table.columns().iter().enumerate() {
            let given = targets.iter().position(|target| *target == at).map(|from| rows.fields[from].expr.clone());
            let value = cast::convert(given.unwrap_or(plan::null(DataType::Null)), &column.data_type)?;
            items.push(Field::new(&column.name, value));
        }
        let bound = self.project(rows.plan, items);
        Ok(Statement::Insert { name: name.value, table, query: self.finish(bound) })
    }

    fn drop(&self, parser: &mut Parser) -> Result<Statement> {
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

fn setting_name(parser: &mut Parser) -> Result<Ident> {
    if is_word(&parser.peek_token_ref().token, "variable") {
        return Err(refuse_next(parser, "SET").with_hint("pass --param NAME=VALUE, and use $NAME"));
    }
    // A session is all that there is.
    let _ = parser.parse_one_of_keywords(&[SESSION, GLOBAL]);
    Ok(if parser.parse_keywords(&[TIME, ZONE]) { Ident::new(TIME_ZONE) } else { parser.parse_identifier()? })
}

fn refuse_constraint(parser: &Parser) -> Error {
    let next = parser.peek_token_ref();
    let name = match next.token.to_string().to_uppercase() {
        word if word == "NOT" => "NOT NULL".into(),
        word if word == "PRIMARY" || word == "FOREIGN" => word + " KEY",
        word => word,
    };
    Error::unsupported(format!("{name} in CREATE TABLE")).with_hint("give only names and types").near(next.span.start)
}

fn check_kind(name: &Ident, existing: &Definition, kind: Keyword) -> Result<()> {
    match (existing, kind) {
        (Definition::Table(_), VIEW) => Err(Error::invalid(format!("{name} is a table, not a view")).near(name)),
        (Definition::View(_), TABLE) => Err(Error::invalid(format!("{name} is a view, not a table")).near(name)),
        _ => Ok(()),
    }
}

/// Where the listed columns are in the table. No list is all of them.
fn positions(table: &dyn Table, listed: &[Ident]) -> Result<Vec<usize>> {
    let names = || table.columns().iter().map(|column| column.name.as_str());
    let mut found = Vec::new();
    for name in listed {
        match names().position(|known| known.eq_ignore_ascii_case(&name.value)) {
            Some(at) if found.contains(&at) => return Err(Error::invalid(format!("{name} is listed twice")).near(name)),
            Some(at) => found.push(at),
            None => {
                let error = Error::invalid(format!("{} has no column named {name}", table.name()));
                return Err(suggest(error, &name.value, names()).near(name));
            }
        }
    }
    Ok(if listed.is_empty() { (0..table.columns().len()).collect() } else { found })
}
