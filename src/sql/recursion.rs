//! `WITH RECURSIVE`. Each step is a job of its own, which runs while the statement is bound.
//!
//! The rows so far are in a [`Spool`], and so on disk but for a few.

use std::sync::Arc;

use sqlparser::ast::{self, SetExpr, SetOperator, SetQuantifier};

use super::binder::{Binder, Bound};
use super::cast::convert;
use super::location::Locate;
use super::scope::Field;
use crate::data::Column;
use crate::error::{Error, Result};
use crate::plan::JoinKind;
use crate::spill::spool::Spool;
use crate::table::SessionTable;
use crate::table::source::Table;

impl Binder<'_> {
    /// A named query under `RECURSIVE`, whether or not it reads itself.
    pub fn recursive_query(&mut self, name: &str, names: &[String], query: &ast::Query) -> Result<Bound> {
        let is_bare =
            query.with.is_none() && query.order_by.is_none() && query.limit_clause.is_none() && query.fetch.is_none();
        let (start, quantifier, step) = match &*query.body {
            SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, right } if is_bare => {
                (left, *set_quantifier, right)
            }
            _ => return self.query(query),
        };
        let first = self.body(start)?.renamed(names)?;
        let first = self.storable(first);
        let columns: Vec<_> =
            first.fields.iter().map(|field| Column::new(&field.name, field.expr.data_type())).collect();
        let table = |rows: &Spool| Arc::new(SessionTable::new(name, columns.clone(), rows.clone()));
        if !self.step(step, table(&Spool::new(self.context, 0)))?.1 {
            return self.query(query);
        }
        let keeps_all = match quantifier {
            SetQuantifier::All => true,
            SetQuantifier::None | SetQuantifier::Distinct => false,
            _ => return Err(Error::unsupported("BY NAME in a recursive query")),
        };
        let first = if keeps_all { first } else { self.without_repeats(first) };
        let mut all = self.run_now(first)?;
        let mut newest = all.clone();
        let before = (self.names.clone(), self.joins, self.expanded_nodes);
        while newest.rows() > 0 {
            let Bound { plan, fields } = self.step(step, table(&newest))?.0;
            if fields.len() != columns.len() {
                return Err(Error::invalid(format!(
                    "this side of UNION has {} columns, but the first has {}",
                    fields.len(),
                    columns.len()
                ))
                .near(step));
            }
            let cast = |(field, column): (Field, &Column)| {
                Ok(Field::new(&column.name, convert(field.expr, &column.data_type)?))
            };
            let mut rows = self.project(plan, fields.into_iter().zip(&columns).map(cast).collect::<Result<_>>()?);
            if !keeps_all {
                let known = self.scan(table(&all));
                rows = self.match_rows(rows, known, JoinKind::Anti, false);
                rows = self.without_repeats(rows);
            }
            newest = self.run_now(rows)?;
            (0..newest.len()).try_for_each(|at| all.push(newest.get(at)?))?;
            // A step's plan has gone, so it counts toward no limit.
            (self.names, self.joins, self.expanded_nodes) = before.clone();
        }
        Ok(self.scan(table(&all)))
    }

    /// Binds the step over the rows of the one before, and says whether it reads them.
    fn step(&mut self, step: &SetExpr, rows: Arc<dyn Table>) -> Result<(Bound, bool)> {
        self.context.check_cancelled()?;
        let scan = self.scan(rows.clone());
        self.name_query(rows.name(), scan, true);
        let bound = self.body(step);
        self.named_queries.pop();
        Ok((bound?, Arc::strong_count(&rows) > 1))
    }
}
