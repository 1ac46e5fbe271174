//! Subqueries in expressions. Each becomes a join that gives every row one more column.

use arrow::datatypes::DataType;
use sqlparser::ast;

use super::binder::{Binder, Bound, Clause};
use super::deferred::Deferred;
use super::location::Locate;
use super::query::unit;
use super::scope::Field;
use super::syntax;
use crate::aggregate;
use crate::data::{Scalar, Value};
use crate::error::{Error, Result};
use crate::expr::{self, Comparison, Expr};
use crate::plan::{JoinKind, Plan, columns_of};

impl Binder<'_> {
    pub fn scalar_subquery(&mut self, query: &ast::Query) -> Result<Expr> {
        let rows = self.subquery(query, 1)?;
        self.single(rows)
    }

    /// One side of a comparison. Opposite a row value, a subquery of as many columns is a row too.
    pub fn operand(&mut self, written: &ast::Expr, other: &ast::Expr) -> Result<Expr> {
        let (ast::Expr::Subquery(query), Some(items)) = (written, row_items(other)) else { return self.expr(written) };
        let Bound { plan, fields } = self.subquery(query, items.len()).near(written)?;
        let rows = self.project(plan, vec![Field::new("row", packed(&fields)?)]);
        self.single(rows)
    }

    /// `ARRAY(subquery)`.
    pub fn list_subquery(&mut self, query: &ast::Query) -> Result<Expr> {
        let Bound { plan, fields } = self.subquery(query, 1)?;
        let call = aggregate::call("list", vec![fields[0].expr.clone()])?;
        let (list, empty) = (
            self.fresh_field("list", call.data_type.clone()),
            Expr::literal(Value::Nested(vec![]), call.data_type.clone()),
        );
        let plan = Plan::Aggregate { input: Box::new(plan), keys: vec![], aggregates: vec![(list.column().0, call)] };
        Ok(Expr::Coalesce(vec![self.single(Bound { plan, fields: vec![list] })?, empty]))
    }

    pub fn exists(&mut self, query: &ast::Query) -> Result<Expr> {
        let plan = self.query(query)?.plan;
        self.mark(plan, None)
    }

    /// Whether `left op item` holds for any item of a subquery or a list.
    pub fn any(&mut self, left: &ast::Expr, op: Comparison, right: &ast::Expr) -> Result<Expr> {
        match right {
            ast::Expr::Subquery(query) => return self.any_row(left, op, query),
            ast::Expr::Nested(right) => return self.any(left, op, right),
            _ => {}
        }
        let (left, list) = (self.expr(left)?, self.expr(right)?);
        if op == Comparison::Equal
            && let Expr::Literal(Scalar { value: Value::Nested(items), data_type: DataType::List(item) }) =
                list.clone().fold()
            && !items.is_empty()
        {
            let typed = |value| expr::cast(Expr::literal(value, item.data_type().clone()), item.data_type(), false);
            return expr::in_list(left, items.into_iter().map(typed).collect::<Result<_>>()?);
        }
        super::location::refuse([(!self.lambdas.is_empty(), "ANY or ALL in a lambda")])?;
        let (left, list) = (self.reusable(left)?, self.reusable(list)?);
        let (item, mut frame) = self.in_frame(vec![], Clause::default(), |binder| binder.items_of(list))?;
        let items = frame.pending.supply(unit(), columns_of([&item]));
        self.mark(items, Some(expr::compare(op, left, item)?))
    }

    pub fn any_row(&mut self, left: &ast::Expr, op: Comparison, query: &ast::Query) -> Result<Expr> {
        let items = row_items(left).unwrap_or_default();
        let Bound { plan, fields } = self.subquery(query, items.len().max(1))?;
        let mut test = |left: &ast::Expr, right: Expr| {
            let left = self.expr(left)?;
            expr::compare(op, self.reusable(left)?, right)
        };
        let condition = if fields.len() > 1 && matches!(op, Comparison::Equal | Comparison::NotEqual) {
            // Column by column, so that a NULL leaves the answer open.
            let tests = items.into_iter().zip(&fields).map(|(left, right)| test(left, right.value()));
            let tests = tests.collect::<Result<_>>()?;
            if op == Comparison::Equal { Expr::And(tests) } else { Expr::Or(tests) }
        } else if let ([item], false) = (&items[..], fields[0].expr.data_type().is_nested()) {
            test(item, fields[0].value())?
        } else {
            test(left, packed(&fields)?)?
        };
        self.mark(plan, Some(condition))
    }

    /// It has `width` columns, or one, which may hold rows.
    fn subquery(&mut self, query: &ast::Query, width: usize) -> Result<Bound> {
        let bound = self.query(query)?;
        match bound.fields.len() {
            given if given == width => Ok(bound),
            1 if bound.fields[0].expr.data_type().is_nested() => Ok(bound),
            given => Err(Error::invalid(format!("the subquery has {given} columns, where {width} can be used"))),
        }
    }

    fn single(&mut self, Bound { plan, fields }: Bound) -> Result<Expr> {
        self.count_join()?;
        let (id, data_type) = fields[0].column();
        self.defer(id, data_type, Deferred::Subquery { plan, kind: JoinKind::Single, condition: None });
        Ok(fields[0].value())
    }

    fn mark(&mut self, plan: Plan, condition: Option<Expr>) -> Result<Expr> {
        self.count_join()?;
        let id = self.names.fresh(if condition.is_some() { "in subquery" } else { "exists" });
        Ok(self.defer(id, DataType::Boolean, Deferred::Subquery { plan, kind: JoinKind::Mark(id), condition }))
    }
}

/// The items of `(a, b)` or `row(a, b)`.
fn row_items(written: &ast::Expr) -> Option<Vec<&ast::Expr>> {
    match written {
        ast::Expr::Tuple(items) => Some(items.iter().collect()),
        ast::Expr::Nested(inner) => row_items(inner),
        ast::Expr::Function(call) if syntax::name_of(call).ok()? == "row" => syntax::plain_arguments(call).ok(),
        _ => None,
    }
}

/// The one column, or a row of several.
fn packed(fields: &[Field]) -> Result<Expr> {
    if let [field] = fields { Ok(field.value()) } else { expr::call("row", fields.iter().map(Field::value).collect()) }
}
