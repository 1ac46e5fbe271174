//! The statements. Their own few words are parsed here, and their queries by `sqlparser`.

use std::sync::Arc;

use sqlparser::keywords::Keyword::*;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::binder::{Binder, Bound, Clause, Run};
use super::catalog::{Catalog, Definition, Macro, TableRules};
use super::location::{Locate, suggest};
use super::parser::{expect_end, last_query, refuse_next, starts_query, take_word};
use super::query::unit;
use super::scope::Field;
use super::target::Target;
use super::tokens::tokenize;
use super::{cast, dialect};
use crate::context::Context;
use crate::data::types::TEXT;
use crate::error::{Error, Result};
use crate::expr::Expr;
use crate::plan::{self, Query, columns_of};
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
        rules: TableRules,
    },
    /// With no macro, it drops the one of that name.
    SetMacro {
        name: String,
        is_table: bool,
        defined: Option<Macro>,
    },
    /// The query has one row and one column. With no query, the variable is reset.
    SetVariable {
        name: String,
        query: Option<Query>,
    },
    /// The query has one row: whether the condition holds, and the message if it does not.
    Assert(Query),
    /// It would define this table or view, but cannot be checked for this reason.
    Unchecked {
        name: String,
        reason: Error,
    },
    /// The same of a variable.
    UncheckedVariable {
        name: String,
        reason: Error,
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

/// First words of the statements that DuckDB has and mrsql has not.
const OTHER_STATEMENTS: &str = "ABORT ALTER ATTACH BEGIN CALL COMMENT COMMIT DEALLOCATE DELETE DETACH END EXECUTE \
    EXPORT IMPORT MERGE PREPARE ROLLBACK START TRUNCATE UPDATE USE";

/// Binds one statement, and opens the files that it reads. An error's place counts from the start of `text`.
///
/// It calls `run` for the values of a `PIVOT`, a subquery in `LIMIT`, and each step of a recursive query.
pub fn bind(text: &str, catalog: &Catalog, context: &Context, run: &Run) -> Result<Statement> {
    crate::expr::set_budget(&context.budget);
    crate::expr::begin_statement(crate::expr::Zone::named(&context.settings.time_zone)?);
    let mut binder = Binder::new(catalog, context, run);
    binder.is_only_planned = context.is_checking();
    binder.statement(&mut dialect::parser(tokenize(text)?)).map_err(|error| super::unsupported::by_name(error, text))
}

impl Binder<'_> {
    fn statement(mut self, parser: &mut Parser) -> Result<Statement> {
        if let Some(form) = super::hive::form_of(parser, self.catalog) {
            return self.hive_statement(form, parser);
        }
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
            "SET" => self.set(parser),
            "RESET" => self.reset(parser),
            "PRAGMA" => self.pragma(parser),
            "INSTALL" | "LOAD" | "FORCE" => super::setting::extension(parser),
            // A session has no log to fold in, and takes its statistics from the files.
            "CHECKPOINT" | "ANALYZE" | "VACUUM" => self.upkeep(parser),
            "ASSERT" => self.assert(parser),
            "CREATE" => self.create(parser),
            "INSERT" => self.insert(parser),
            "DROP" => self.drop(parser),
            "SHOW" => Err(refuse_next(parser, "SHOW")),
            "ALTER" if (0..8).any(|at| parser.peek_nth_token(at).to_string().eq_ignore_ascii_case("partition")) => {
                Err(Error::unsupported(&word).with_hint("each query finds a folder's partitions anew, so take it out"))
            }
            _ if OTHER_STATEMENTS.split(' ').any(|other| other == word) => Err(Error::unsupported(&word)),
            _ => {
                let known =
                    "SELECT FROM WITH VALUES COPY EXPLAIN SET RESET CREATE INSERT DROP DESCRIBE SUMMARIZE SHOW ASSERT";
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
        self.is_only_planned |= matches!(mode, ExplainMode::Plan);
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

    fn upkeep(&self, parser: &mut Parser) -> Result<Statement> {
        let _ = parser.parse_keyword(ANALYZE);
        if parser.peek_token_ref().token != Token::EOF {
            let name = super::parser::table_name(parser)?;
            self.catalog.definition(&name.value).ok_or_else(|| self.no_table(&name))?;
        }
        expect_end(parser).map(|()| Statement::Nothing)
    }

    /// `ASSERT condition [AS message]`.
    fn assert(mut self, parser: &mut Parser) -> Result<Statement> {
        let condition = parser.parse_expr()?;
        let message = parser.parse_keyword(AS).then(|| parser.parse_expr()).transpose()?;
        expect_end(parser)?;
        let row = self.one_row("ASSERT", |binder| {
            let message = message.as_ref().map_or(Ok(plan::null(TEXT)), |message| binder.expr(message))?;
            Ok(vec![binder.condition(&condition)?, cast::convert(message, &TEXT)?])
        })?;
        Ok(Statement::Assert(self.finish(row)))
    }

    /// A query of values that read no table but in subqueries.
    pub(super) fn one_row(
        &mut self,
        role: &'static str,
        bind: impl FnOnce(&mut Self) -> Result<Vec<Expr>>,
    ) -> Result<Bound> {
        let (values, mut frame) = self.in_frame(vec![], Clause::plain(role), bind)?;
        let plan = frame.pending.supply(unit(), columns_of(&values));
        Ok(self.project(plan, values.into_iter().map(|value| Field::new("value", value)).collect()))
    }
}
