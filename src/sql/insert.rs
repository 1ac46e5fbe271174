//! `INSERT`, with the defaults and the constraints of a table's columns.

use std::sync::Arc;

use arrow::datatypes::DataType;
use sqlparser::ast::{self, Ident};
use sqlparser::keywords::Keyword::*;
use sqlparser::parser::Parser;

use super::binder::{Binder, Bound, Clause};
use super::catalog::{Definition, TableRules};
use super::identifier::quoted;
use super::location::{Locate, refuse, suggest};
use super::parser::{Kept, column_names, expect_end, last_query, refuse_next, table_name};
use super::query::unit;
use super::scope::Field;
use super::statement::Statement;
use super::{cast, syntax};
use crate::error::{Error, Result};
use crate::expr::{self, Expr};
use crate::plan;
use crate::table::source::Table;

impl Binder<'_> {
    pub(super) fn insert(mut self, parser: &mut Parser) -> Result<Statement> {
        if !parser.parse_keyword(INTO) {
            return Err(refuse_next(parser, "INSERT"));
        }
        let name = table_name(parser)?;
        let table = self.stored_table(&name)?;
        if parser.parse_keyword(DEFAULT) && super::parser::take_word(parser, "values") {
            expect_end(parser)?;
            return self.insert_at(name, &[], Bound { plan: unit(), fields: vec![] });
        }
        let mut listed = column_names(parser)?;
        let by_name = parser.parse_keywords(&[BY, NAME]);
        let _ = parser.parse_keywords(&[BY, POSITION]);
        let query = last_query(parser)?;
        let rows = match syntax::bare_values(&query) {
            Some(values) if !by_name => {
                let targets = positions(&*table, &listed)?;
                let types: Vec<_> = targets.iter().map(|&at| table.columns()[at].data_type.clone()).collect();
                let filled = with_defaults(values, &targets, self.catalog.rules(&name.value))?;
                self.values(filled.as_ref().unwrap_or(values), &types)?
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
            Some(Definition::Unchecked) => Err(super::table::unchecked_table(name)),
            Some(_) => Err(Error::invalid(format!("{name} is a view or a file, so it cannot take rows"))
                .with_hint("make a table of it with CREATE TABLE … AS")
                .near(name)),
            None => Err(self.no_table(name)),
        }
    }

    /// Puts `rows` in the `listed` columns, or in all if none is listed.
    pub(super) fn insert_rows(self, name: Ident, listed: &[Ident], rows: Bound) -> Result<Statement> {
        let targets = positions(&*self.stored_table(&name)?, listed)?;
        self.insert_at(name, &targets, rows)
    }

    /// The columns that are no `targets` get their defaults.
    fn insert_at(mut self, name: Ident, targets: &[usize], rows: Bound) -> Result<Statement> {
        let (table, rules) = (self.stored_table(&name)?, self.catalog.rules(&name.value));
        if targets.len() != rows.fields.len() {
            let (wanted, given) = (targets.len(), rows.fields.len());
            return Err(Error::invalid(format!("{name} takes {wanted} columns here, but the rows have {given}")));
        }
        let mut items = Vec::new();
        for (at, column) in table.columns().iter().enumerate() {
            let value = match (targets.iter().position(|target| *target == at), rules.default_of(at)) {
                (Some(from), _) => rows.fields[from].expr.clone(),
                (None, Some(kept)) => {
                    self.in_frame(vec![], Clause::plain("DEFAULT"), |binder| binder.expr(&kept.expr()?))?.0
                }
                (None, None) => plan::null(DataType::Null),
            };
            items.push(Field::new(&column.name, cast::convert(value, &column.data_type)?));
        }
        let rows = self.project(rows.plan, items);
        let bound = self.constrained(rows, &name, rules)?;
        Ok(Statement::Insert { name: name.value, table, query: self.finish(bound) })
    }

    /// The same rows, whose first column fails where a row breaks a rule.
    fn constrained(&mut self, Bound { plan, mut fields }: Bound, table: &Ident, rules: &TableRules) -> Result<Bound> {
        let mut faults = Vec::new();
        for (field, _) in fields.iter().zip(&rules.columns).filter(|(_, rule)| rule.is_required) {
            let message =
                format!("the column {} of {table} is NOT NULL, but a row has NULL there", quoted(&field.name));
            faults.push((plan::is_null(field.expr.clone()), message));
        }
        for check in &rules.checks {
            let written = check.expr()?;
            let message = format!("a row fails the CHECK {written} of {table}");
            faults.push((plan::not(self.check_condition(&written, &fields)?), message));
        }
        if !faults.is_empty() {
            let first = &mut fields[0].expr;
            let branch = |(test, message): (Expr, String)| {
                Ok((test, expr::cast(expr::call("error", vec![Expr::text(&message)])?, &first.data_type(), false)?))
            };
            let branches = faults.into_iter().map(branch).collect::<Result<_>>()?;
            *first = Expr::Case { branches, otherwise: Box::new(first.clone()) };
        }
        Ok(self.project(plan, fields))
    }

    /// What follows `CHECK`, over one row.
    pub(super) fn check_condition(&mut self, written: &ast::Expr, row: &[Field]) -> Result<Expr> {
        let (condition, frame) =
            self.in_frame(row.to_vec(), Clause::plain("CHECK"), |binder| binder.condition(written))?;
        refuse([(!frame.pending.is_empty(), "a subquery in CHECK")]).near(written).map(|()| condition)
    }
}

/// The rows with each `DEFAULT` spelled out, if they have any.
fn with_defaults(values: &ast::Values, targets: &[usize], rules: &TableRules) -> Result<Option<ast::Values>> {
    let is_default = |value: &ast::Expr| matches!(value, ast::Expr::Identifier(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default"));
    if !values.rows.iter().flat_map(|row| &row.content).any(is_default) {
        return Ok(None);
    }
    let mut values = values.clone();
    for (value, &at) in values.rows.iter_mut().flat_map(|row| row.content.iter_mut().zip(targets)) {
        if is_default(value) {
            *value = rules.default_of(at).map_or(Ok(ast::Expr::value(ast::Value::Null)), Kept::expr)?;
        }
    }
    Ok(Some(values))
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
