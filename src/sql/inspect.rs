//! `SHOW TABLES`, `DESCRIBE` and `SUMMARIZE`, as queries.

use arrow::datatypes::DataType;
use sqlparser::ast;

use super::binder::{Binder, Bound};
use super::cast::convert;
use super::catalog::TableRules;
use super::literal::text;
use super::scope::Field;
use crate::aggregate::{self, AggregateCall};
use crate::data::Value;
use crate::data::types::{self, TEXT};
use crate::error::{Error, Result};
use crate::expr::{Expr, call};
use crate::plan::{Plan, bigint, null};

const DESCRIPTION: [&str; 6] = ["column_name", "column_type", "null", "key", "default", "extra"];
const SUMMARY: [&str; 12] = [
    "column_name",
    "column_type",
    "min",
    "max",
    "approx_unique",
    "avg",
    "std",
    "q25",
    "q50",
    "q75",
    "count",
    "null_percentage",
];

impl Binder<'_> {
    /// One of the table functions that [`super::desugar`] puts in place of these statements.
    pub fn inspect(&mut self, name: &str, subject: Option<&ast::Expr>) -> Result<Bound> {
        match (name, subject) {
            ("tables", _) => {
                Ok(self.text_table(&["name"], self.catalog.names().map(|name| vec![text(name)]).collect()))
            }
            ("describe", Some(ast::Expr::Subquery(query))) => {
                self.catalog.files.open_all();
                let fields = self.query(query)?.fields;
                let rules = self.catalog.rules(sole_table(query).unwrap_or_default());
                let row = |(at, field): (usize, &Field)| {
                    let [is_nullable, default] = describe_rule(rules, at)?;
                    Ok([name_and_type(field).to_vec(), vec![is_nullable, null(TEXT), default, null(TEXT)]].concat())
                };
                let rows = fields.iter().enumerate().map(row).collect::<Result<_>>()?;
                Ok(self.text_table(&DESCRIPTION, rows))
            }
            (_, Some(ast::Expr::Subquery(query))) => {
                let rows = self.query(query)?;
                self.summarize(rows)
            }
            _ => Err(Error::invalid("expected one table or query")),
        }
    }

    fn text_table(&mut self, names: &[&str], rows: Vec<Vec<Expr>>) -> Bound {
        let fields: Vec<_> = names.iter().map(|name| self.fresh_field(name, TEXT)).collect();
        Bound { plan: Plan::Values { columns: fields.iter().map(Field::column).collect(), rows }, fields }
    }

    /// One pass computes every figure, and lists turn that one row into a row for each column.
    fn summarize(&mut self, Bound { plan, fields }: Bound) -> Result<Bound> {
        let mut aggregates = Vec::new();
        let mut compute = |call: AggregateCall| {
            let column = (self.names.fresh(call.function.name()), call.data_type.clone());
            aggregates.push((column.0, call));
            Expr::Column(column.0, column.1)
        };
        let rows = compute(AggregateCall::count_rows());
        let mut lists = vec![Vec::new(); SUMMARY.len()];
        for field in &fields {
            let data_type = field.expr.data_type();
            let mut of = |name, more: &[Expr]| {
                aggregate::call(name, [std::slice::from_ref(&field.expr), more].concat()).map(&mut compute)
            };
            // A figure that the column's type does not have is NULL.
            let as_text = |figure: Result<Expr>| figure.map_or(Ok(null(TEXT)), |figure| convert(figure, &TEXT));
            let mut row = name_and_type(field).to_vec();
            row.extend([as_text(of("min", &[]))?, as_text(of("max", &[]))?, of("approx_count_distinct", &[])?]);
            row.extend([
                as_text(of("avg", &[]))?,
                if data_type.is_numeric() { as_text(of("stddev", &[]))? } else { null(TEXT) },
            ]);
            let fractions = Value::Nested([0.25, 0.5, 0.75].map(Value::float).to_vec());
            let quartiles = of("approx_quantile", &[Expr::literal(fractions, types::list(DataType::Float64))]);
            for at in 1..=3 {
                row.push(as_text(quartiles.clone().and_then(|list| call("list_extract", vec![list, bigint(at)])))?);
            }
            let nulls = call("*", vec![call("-", vec![rows.clone(), of("count", &[])?])?, bigint(100)])?;
            let share = call("/", vec![nulls, call("nullif", vec![rows.clone(), bigint(0)])?])?;
            row.extend([rows.clone(), convert(share, &types::decimal(9, 2))?]);
            lists.iter_mut().zip(row).for_each(|(list, figure)| list.push(figure));
        }
        let fields: Vec<_> =
            SUMMARY.iter().zip(&lists).map(|(name, list)| self.fresh_field(name, list[0].data_type())).collect();
        let lists = fields.iter().zip(lists).map(|(field, list)| Ok((field.column().0, call("list_value", list)?)));
        let input = Box::new(Plan::Aggregate { input: Box::new(plan), keys: vec![], aggregates });
        Ok(Bound { plan: Plan::Unnest { input, lists: lists.collect::<Result<_>>()? }, fields })
    }
}

/// The table of a query that is `SELECT * FROM table`.
fn sole_table(query: &ast::Query) -> Option<&str> {
    let select = query.body.as_select().filter(|_| query.with.is_none())?;
    let ([item], [from]) = (&select.projection[..], &select.from[..]) else { return None };
    let ast::TableFactor::Table { name, args: None, .. } = &from.relation else { return None };
    let name = super::syntax::simple_name(name).ok()?;
    (from.joins.is_empty() && item.to_string() == "*").then_some(&name.value)
}

/// Whether a column may be NULL, and its default, as texts.
pub fn describe_rule(rules: &TableRules, column: usize) -> Result<[Expr; 2]> {
    let is_required = rules.columns.get(column).is_some_and(|rule| rule.is_required);
    let default =
        rules.default_of(column).map_or(Ok(null(TEXT)), |kept| kept.expr().map(|it| text(&it.to_string())))?;
    Ok([text(if is_required { "NO" } else { "YES" }), default])
}

fn name_and_type(field: &Field) -> [Expr; 2] {
    [text(&field.name), text(&types::name(&field.expr.data_type()))]
}
