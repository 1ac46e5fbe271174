//! A query around its body: `WITH` and `LIMIT`. Also `VALUES`.

use arrow::datatypes::DataType;
use sqlparser::ast::{self, LimitClause, SetExpr};

use super::binder::{Binder, Bound, Clause};
use super::location::{Locate, refuse};
use super::query_forms::PERCENT;
use super::scope::Field;
use super::{cast, limits, syntax};
use crate::data::{Scalar, Value};
use crate::error::{Error, Result};
use crate::expr::{self, Expr};
use crate::plan::{Plan, columns_of};

/// One row with no columns.
pub fn unit() -> Plan {
    Plan::Values { columns: vec![], rows: vec![vec![]] }
}

impl Binder<'_> {
    pub fn query(&mut self, query: &ast::Query) -> Result<Bound> {
        if self.query_levels == 0 {
            self.with_enough_steps(|binder| binder.nested_query(query))
        } else {
            self.nested_query(query)
        }
    }

    fn nested_query(&mut self, query: &ast::Query) -> Result<Bound> {
        self.query_levels += 1;
        let named = self.named_queries.len();
        let bound = limits::check(self.query_levels, limits::QUERY_LEVELS, "nested queries")
            .and_then(|()| refuse([(!self.lambdas.is_empty(), "a subquery in a lambda")]))
            .and_then(|()| self.spend(1))
            .and_then(|()| self.context.check_cancelled())
            .and_then(|()| self.limited_query(query));
        self.named_queries.truncate(named);
        self.query_levels -= 1;
        bound
            .map_err(|error| if error.kind() == crate::error::ErrorKind::Cancelled { error } else { error.near(query) })
    }

    fn limited_query(&mut self, query: &ast::Query) -> Result<Bound> {
        let ast::Query {
            with,
            body,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        refuse([
            (!locks.is_empty(), "FOR UPDATE"),
            (for_clause.is_some(), "FOR XML or JSON"),
            (settings.is_some(), "SETTINGS"),
            (format_clause.is_some(), "FORMAT"),
            (!pipe_operators.is_empty(), "the |> operator"),
            (fetch.as_ref().is_some_and(|fetch| fetch.with_ties), "FETCH … WITH TIES"),
            (fetch.as_ref().is_some_and(|fetch| fetch.percent), "FETCH … PERCENT"),
        ])?;
        if let Some(with) = with {
            self.define_queries(with)?;
        }
        let mut bound = match (&**body, order_by) {
            (SetExpr::Select(select), _) => self.select(select, order_by.as_ref())?,
            (body, None) => self.body(body)?,
            (body, Some(order_by)) => {
                let rows = self.body(body)?;
                self.order_rows(rows, order_by)?
            }
        };
        let (limit, offset) = match limit_clause {
            None => (None, None),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) => {
                refuse([(!limit_by.is_empty(), "LIMIT … BY")])?;
                (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
            }
            Some(LimitClause::OffsetCommaLimit { .. }) => return Err(Error::unsupported("LIMIT with a comma")),
        };
        refuse([(limit.is_some() && fetch.is_some(), "LIMIT together with FETCH")])?;
        if let Some((PERCENT, args)) = limit.and_then(syntax::internal_call) {
            let (percent, offset) = (self.value_now(args[0], "LIMIT")?, self.row_count(offset, "OFFSET")?.unwrap_or(0));
            bound.plan = self.first_percent(bound.plan, percent, offset).near(args[0])?;
            return Ok(bound);
        }
        let limit = match fetch {
            Some(ast::Fetch { quantity: None, .. }) => Some(1),
            Some(fetch) => self.row_count(fetch.quantity.as_ref(), "FETCH")?,
            None => self.row_count(limit, "LIMIT")?,
        };
        let offset = self.row_count(offset, "OFFSET")?.unwrap_or(0);
        if limit.is_some() || offset > 0 {
            bound.plan = Plan::Limit { input: Box::new(bound.plan), offset, limit };
        }
        Ok(bound)
    }

    /// The value of an expression that the plan needs. Its subqueries run at once.
    pub fn value_now(&mut self, written: &ast::Expr, role: &'static str) -> Result<Scalar> {
        let (value, mut frame) = self.in_frame(vec![], Clause::plain(role), |binder| binder.expr(written))?;
        if value.is_constant() {
            return value.constant().near(written);
        }
        let (plan, data_type) = (frame.pending.supply(unit(), columns_of([&value])), value.data_type());
        let row = self.project(plan, vec![Field::new("value", value)]);
        Ok(Scalar::new(Value::at(&self.run_now(row).near(written)?.get(0)?.columns[0], 0), data_type))
    }

    /// NULL is as good as no count.
    fn row_count(&mut self, written: Option<&ast::Expr>, role: &'static str) -> Result<Option<u64>> {
        let Some(written) = written else { return Ok(None) };
        let count = cast::convert(Expr::Literal(self.value_now(written, role)?), &DataType::Int64);
        match count.and_then(|count| count.constant()).near(written)?.value {
            Value::Integer(count @ 0..) => Ok(Some(count as u64)),
            Value::Null => Ok(None),
            _ => Err(Error::invalid(format!("{role} cannot be negative")).near(written)),
        }
    }

    pub fn body(&mut self, body: &SetExpr) -> Result<Bound> {
        match body {
            SetExpr::Select(select) => self.select(select, None),
            SetExpr::Query(query) => self.query(query),
            SetExpr::SetOperation { .. } => self.set_operations(body),
            SetExpr::Values(values) => self.values(values, &[]),
            SetExpr::Table(_) => Err(Error::unsupported("TABLE here").with_hint("write FROM in its place")),
            SetExpr::Insert(_) => Err(Error::unsupported("INSERT inside a query")),
            SetExpr::Update(_) => Err(Error::unsupported("UPDATE")),
            SetExpr::Delete(_) => Err(Error::unsupported("DELETE")),
            SetExpr::Merge(_) => Err(Error::unsupported("MERGE")),
        }
    }

    /// The first columns get `types`, and any other the type that holds all its values.
    pub fn values(&mut self, values: &ast::Values, types: &[DataType]) -> Result<Bound> {
        let width = values.rows.first().map_or(0, |row| row.content.len());
        let (columns, mut frame) = self.in_frame(vec![], Clause::plain("VALUES"), |binder| {
            let mut columns = vec![Vec::new(); width];
            for row in &values.rows {
                if row.content.len() != width {
                    let message = format!("this row has {} values, but the first has {width}", row.content.len());
                    return Err(Error::invalid(message).near(row.opening_token.0.span.start));
                }
                for (at, written) in row.content.iter().enumerate() {
                    let value = binder.expr(written)?;
                    columns[at].push(types.get(at).into_iter().try_fold(value, cast::convert).near(written)?);
                }
            }
            Ok(columns)
        })?;
        let (mut fields, mut rows) = (Vec::new(), vec![Vec::new(); values.rows.len()]);
        for (at, column) in columns.into_iter().enumerate() {
            let column = expr::unify(column).near(&values.rows[0].content[at])?;
            let collation = expr::shared_collation(&column).near(&values.rows[0].content[at])?;
            fields.push(Field { collation, ..self.fresh_field(&format!("col{at}"), column[0].data_type()) });
            self.decimals.extend(column.iter().any(Expr::is_written_as_decimal).then(|| fields[at].column().0));
            rows.iter_mut().zip(column).for_each(|(row, value)| row.push(value));
        }
        let columns = fields.iter().map(Field::column).collect();
        if frame.pending.is_empty() {
            return Ok(Bound { plan: Plan::Values { columns, rows }, fields });
        }
        let one_row = |row: Vec<Expr>| {
            let input = frame.pending.supply(unit(), columns_of(&row));
            input.project(fields.iter().map(|field| self.names.fresh(&field.name)).zip(row).collect())
        };
        Ok(Bound { plan: Plan::Union { inputs: rows.into_iter().map(one_row).collect(), columns }, fields })
    }
}
