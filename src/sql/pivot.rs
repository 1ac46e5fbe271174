//! `PIVOT`, as an aggregate with a filter for each value, and `UNPIVOT`, as an `unnest`.

use sqlparser::ast::{self, ExprWithAlias, InTarget, PivotValueSource, SelectItem, SetExpr, TableFactor};

use super::binder::{Binder, Bound, Clause};
use super::cast::convert;
use super::grouping::Grouping;
use super::limits;
use super::literal::text;
use super::location::{Locate, refuse};
use super::scope::Field;
use crate::data::types::TEXT;
use crate::data::{Order, Scalar, Value};
use crate::error::{Error, Result};
use crate::expr::{self, Comparison, Expr, SortKey, format};
use crate::plan::{self, Plan, columns_of, is_null, not};

/// An expression whose values become columns: those that are listed, or else all that it has.
type Spread<'a> = (&'a ast::Expr, Option<Vec<ExprWithAlias>>);

/// The items of a list that [`super::desugar`] has passed as a `SELECT`.
fn items_of(list: &ast::Expr) -> Result<&[SelectItem]> {
    match list {
        ast::Expr::Subquery(query) => match &*query.body {
            SetExpr::Select(select) if query.to_string() == format!("SELECT {}", listed(&select.projection)) => {
                Ok(&select.projection)
            }
            _ => Err(Error::unsupported("this clause in PIVOT or UNPIVOT").near(list)),
        },
        _ => Ok(&[]),
    }
}

fn listed(items: &[SelectItem]) -> String {
    items.iter().map(SelectItem::to_string).collect::<Vec<_>>().join(", ")
}

fn as_item(ExprWithAlias { expr, alias }: &ExprWithAlias) -> SelectItem {
    alias.clone().map_or_else(
        || SelectItem::UnnamedExpr(expr.clone()),
        |alias| SelectItem::ExprWithAlias { expr: expr.clone(), alias },
    )
}

impl Binder<'_> {
    /// The statements `PIVOT t ON … USING … GROUP BY …` and `UNPIVOT t ON … INTO NAME … VALUE …`.
    pub fn reshape(&mut self, name: &str, args: &[&ast::Expr]) -> Result<Bound> {
        let [ast::Expr::Subquery(table), on, second, third] = args else {
            return Err(Error::invalid(format!("{name} needs one table")));
        };
        let (table, on, second, third) = (self.query(table)?, items_of(on)?, items_of(second)?, items_of(third)?);
        if name == "unpivot" {
            let named = |items: &[SelectItem], default: &str| match items {
                [] => Ok(default.to_owned()),
                [SelectItem::UnnamedExpr(ast::Expr::Identifier(name))] => Ok(name.value.clone()),
                _ => Err(Error::unsupported("UNPIVOT into several columns")),
            };
            return self.unpivot(table, on, [&named(second, "name")?, &named(third, "value")?], false);
        }
        let spreads = on.iter().map(|item| match item {
            SelectItem::UnnamedExpr(ast::Expr::In { expr, target: InTarget::List(values), negated: false, .. }) => {
                Ok((
                    &**expr,
                    Some(values.iter().map(|value| ExprWithAlias { expr: value.clone(), alias: None }).collect()),
                ))
            }
            SelectItem::UnnamedExpr(expr) => Ok((expr, None)),
            other => Err(Error::invalid(format!("cannot PIVOT ON {other}"))),
        });
        self.pivot(table, &spreads.collect::<Result<Vec<_>>>()?, second, third)
    }

    /// `t PIVOT (… FOR … IN (…))` and `t UNPIVOT (… FOR … IN (…))`.
    pub fn reshaped_table(&mut self, factor: &TableFactor) -> Result<Bound> {
        match factor {
            TableFactor::Pivot {
                table,
                aggregate_functions,
                value_column,
                value_source,
                default_on_null,
                alias: _,
            } => {
                refuse([(default_on_null.is_some(), "DEFAULT ON NULL")])?;
                let ([column], PivotValueSource::List(values)) = (&value_column[..], value_source) else {
                    return Err(Error::unsupported("PIVOT … FOR with several columns, or with no list,"));
                };
                let (table, using) = (self.table(table)?, aggregate_functions.iter().map(as_item).collect::<Vec<_>>());
                self.pivot(table, &[(column, Some(values.clone()))], &using, &[])
            }
            TableFactor::Unpivot {
                table,
                value: ast::Expr::Identifier(value),
                name,
                columns,
                null_inclusion,
                alias: _,
            } => {
                let (table, on) = (self.table(table)?, columns.iter().map(as_item).collect::<Vec<_>>());
                self.unpivot(
                    table,
                    &on,
                    [&name.value, &value.value],
                    *null_inclusion == Some(ast::NullInclusion::IncludeNulls),
                )
            }
            _ => Err(Error::unsupported("UNPIVOT into several columns")),
        }
    }

    fn pivot(&mut self, table: Bound, on: &[Spread], using: &[SelectItem], group_by: &[SelectItem]) -> Result<Bound> {
        let ((spread, mut cells, mut keys), mut frame) =
            self.in_frame(table.fields, Clause::plain("PIVOT"), |binder| {
                let spread = binder.exprs(on.iter().map(|on| on.0))?;
                let keys = if group_by.is_empty() { vec![] } else { binder.items(group_by)? };
                binder.frame().clause.aggregates = true;
                Ok((spread, if using.is_empty() { vec![] } else { binder.items(using)? }, keys))
            })?;
        refuse([(!frame.pending.is_empty(), "a subquery in PIVOT")])?;
        if using.is_empty() {
            cells.push(self.fresh_field("count_star()", arrow::datatypes::DataType::Int64));
            frame.aggregates.push((cells[0].column().0, crate::aggregate::AggregateCall::count_rows()));
        }
        let aggregates = std::mem::take(&mut frame.aggregates);
        if group_by.is_empty() {
            let used = columns_of(spread.iter().chain(aggregates.iter().flat_map(|call| call.1.exprs())));
            keys = frame.fields.iter().filter(|field| columns_of([&field.expr]).is_disjoint(&used)).cloned().collect();
        }

        // For each combination of values, its name and its tests.
        let mut choices = vec![(Vec::new(), Vec::new())];
        for (key, (written, values)) in spread.iter().zip(on) {
            let values = match values {
                Some(values) => values.iter().map(|value| self.pivot_value(value)).collect::<Result<_>>()?,
                None => self.values_of(&table.plan, key).near(written)?,
            };
            limits::check(choices.len() * values.len() * cells.len(), limits::PIVOT_COLUMNS, "columns in a PIVOT")?;
            let mut longer = Vec::new();
            for (names, tests) in &choices {
                for (name, value) in &values {
                    let test = expr::compare(Comparison::NotDistinct, key.clone(), Expr::Literal(value.clone()))
                        .near(written)?;
                    longer.push(([names.clone(), vec![name.clone()]].concat(), [tests.clone(), vec![test]].concat()));
                }
            }
            choices = longer;
        }
        let grouping = Grouping::by(keys.iter().map(|key| key.expr.clone()).collect());
        let (mut items, names_cells) = (keys, using.len() > 1 || matches!(using, [SelectItem::ExprWithAlias { .. }]));
        for (names, tests) in choices {
            let mut renamed = std::collections::HashMap::new();
            for (id, call) in &aggregates {
                let filter = tests.iter().cloned().chain(call.filter.clone()).reduce(|a, b| Expr::And(vec![a, b]));
                let copy = *renamed.entry(*id).or_insert(self.names.like(*id));
                frame.aggregates.push((copy, crate::aggregate::AggregateCall { filter, ..call.clone() }));
            }
            for mut cell in cells.iter().cloned() {
                plan::rename(&mut cell.expr, &renamed);
                cell.name = names
                    .iter()
                    .cloned()
                    .chain((names_cells || on.is_empty()).then_some(cell.name))
                    .collect::<Vec<_>>()
                    .join("_");
                items.push(cell);
            }
        }
        if items.is_empty() {
            return Err(Error::invalid("the PIVOT has no values, and so no columns"));
        }
        let plan =
            self.group(table.plan, grouping, &mut frame, items.iter_mut().map(|item| &mut item.expr).collect())?;
        Ok(self.project(plan, items))
    }

    fn pivot_value(&mut self, ExprWithAlias { expr, alias }: &ExprWithAlias) -> Result<(String, Scalar)> {
        let value = self.option_value(expr)?;
        Ok((alias.as_ref().map_or_else(|| format::scalar(&value), |alias| alias.value.clone()), value))
    }

    /// Runs a job for the values that `key` takes, NULL aside. They come in the order of their names.
    fn values_of(&mut self, table: &Plan, key: &Expr) -> Result<Vec<(String, Scalar)>> {
        let (value, name) = (self.fresh_field("value", key.data_type()), self.fresh_field("name", TEXT));
        let distinct =
            table.clone().filter(vec![not(is_null(key.clone()))]).group_by(vec![(value.column().0, key.clone())]);
        let named = distinct.extend(vec![(name.column().0, convert(value.expr.clone(), &TEXT)?)]);
        let keys = vec![SortKey { expr: name.expr.clone(), order: Order::default() }];
        let plan = Plan::Sort { input: Box::new(named), keys }.first_rows(limits::PIVOT_COLUMNS as u64 + 1);
        let (rows, mut values) = (self.run_now(Bound { plan, fields: vec![value, name] })?, Vec::new());
        for at in 0..rows.len() {
            let batch = rows.get(at)?;
            values.extend((0..batch.rows).map(|row| Scalar::new(Value::at(&batch.columns[0], row), key.data_type())));
        }
        Ok(values.into_iter().map(|value| (format::scalar(&value), value)).collect())
    }

    fn unpivot(
        &mut self,
        table: Bound,
        on: &[SelectItem],
        [name, value]: [&str; 2],
        keeps_nulls: bool,
    ) -> Result<Bound> {
        let (items, mut frame) = self.in_frame(table.fields, Clause::plain("UNPIVOT"), |binder| {
            let columns = binder.items(on)?;
            let used = columns_of(columns.iter().map(|column| &column.expr));
            let kept = binder.frame().fields.iter().filter(|field| columns_of([&field.expr]).is_disjoint(&used));
            let mut items: Vec<_> = kept.cloned().collect();
            let names = expr::call("list_value", columns.iter().map(|column| text(&column.name)).collect())?;
            let values = expr::call("list_value", columns.into_iter().map(|column| column.expr).collect())?;
            items.extend([Field::new(name, binder.items_of(names)?), Field::new(value, binder.items_of(values)?)]);
            Ok(items)
        })?;
        let plan = frame.pending.supply(table.plan, columns_of(items.iter().map(|item| &item.expr)));
        let filter = items.last().filter(|_| !keeps_nulls).map(|value| not(is_null(value.expr.clone())));
        Ok(self.project(plan.filter(Vec::from_iter(filter)), items))
    }
}
