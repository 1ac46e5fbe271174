//! Subqueries in expressions. Each becomes a join that gives every row one more column.

use arrow::datatypes::DataType;
use sqlparser::ast;

use super::binder::{Binder, Bound, Clause};
use super::deferred::Deferred;
use super::query::unit;
use super::scope::Field;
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

    /// Runs a scalar subquery whose value the plan needs.
    pub fn value_now(&mut self, query: &ast::Query) -> Result<Scalar> {
        let (value, mut frame) = self.in_frame(vec![], Clause::default(), |binder| binder.scalar_subquery(query))?;
        let (plan, data_type) = (frame.pending.supply(unit(), columns_of([&value])), value.data_type());
        let row = self.project(plan, vec![Field::new("value", value)]);
        Ok(Scalar::new(Value::at(&self.run_now(row)?.get(0)?.columns[0], 0), data_type))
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
        let written = match left {
            ast::Expr::Tuple(items) if op == Comparison::Equal => items.as_slice(),
            _ => std::slice::from_ref(left),
        };
        let Bound { plan, fields } = self.subquery(query, written.len())?;
        let mut tests = Vec::new();
        for (left, Field { expr: right, .. }) in written.iter().zip(fields) {
            let left = self.expr(left)?;
            tests.push(expr::compare(op, self.reusable(left)?, right)?);
        }
        self.mark(plan, if tests.len() == 1 { tests.pop() } else { Some(Expr::And(tests)) })
    }

    fn subquery(&mut self, query: &ast::Query, width: usize) -> Result<Bound> {
        let bound = self.query(query)?;
        match bound.fields.len() {
            given if given == width => Ok(bound),
            given => Err(Error::invalid(format!("the subquery has {given} columns, where {width} can be used"))),
        }
    }

    fn single(&mut self, Bound { plan, fields }: Bound) -> Result<Expr> {
        self.count_join()?;
        let (id, data_type) = fields[0].column();
        self.defer(id, data_type, Deferred::Subquery { plan, kind: JoinKind::Single, condition: None });
        Ok(fields[0].expr.clone())
    }

    fn mark(&mut self, plan: Plan, condition: Option<Expr>) -> Result<Expr> {
        self.count_join()?;
        let id = self.names.fresh(if condition.is_some() { "in subquery" } else { "exists" });
        Ok(self.defer(id, DataType::Boolean, Deferred::Subquery { plan, kind: JoinKind::Mark(id), condition }))
    }
}
