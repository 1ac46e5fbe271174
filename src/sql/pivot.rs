//! `PIVOT`, as an aggregate with a filter for each value, and `UNPIVOT`, as an `unnest`.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use sqlparser::ast::{self, ExprWithAlias, InTarget, SelectItem, SetExpr, TableFactor};

use super::binder::{Binder, Bound, Clause};
use super::cast::convert;
use super::grouping::Grouping;
use super::limits;
use super::literal::text;
use super::location::{Locate, refuse};
use super::query_forms::LISTED;
use super::sample::sorted_by;
use super::scope::Field;
use super::syntax::plain_arguments;
use super::token_tree::INTERNAL;
use crate::data::types::TEXT;
use crate::data::{Scalar, Value};
use crate::error::{Error, Result};
use crate::expr::{self, Comparison, Expr, format};
use crate::plan::{self, Plan, columns_of, is_null, not};

/// What becomes columns: one key or several, and the values that they take.
struct Spread<'a> {
    keys: Vec<&'a ast::Expr>,
    values: Values<'a>,
}

enum Values<'a> {
    All,
    Listed(&'a [SelectItem]),
    Query(&'a ast::Query),
}

/// A column's name, and a value for each key of its [`Spread`].
type Choice = (String, Vec<Scalar>);

impl<'a> Spread<'a> {
    fn of(item: &'a SelectItem) -> Result<Self> {
        let SelectItem::UnnamedExpr(key) = item else { return Err(Error::invalid(format!("cannot PIVOT ON {item}"))) };
        let ast::Expr::In { expr, target: InTarget::Subquery(query), negated: false, .. } = key else {
            return Ok(Self { keys: vec![key], values: Values::All });
        };
        let is_mark = |name: &ast::Ident| name.quote_style == Some(INTERNAL) && name.value == LISTED;
        let values = match query.body.as_select().map(|select| &select.projection[..]) {
            Some([SelectItem::UnnamedExpr(ast::Expr::Identifier(name)), ..]) if is_mark(name) => {
                Values::Listed(&projection(query)?[1..])
            }
            _ => Values::Query(query),
        };
        Ok(Self { keys: parts(expr), values })
    }
}

/// The items of `(a, b)`, or else the one expression.
fn parts(written: &ast::Expr) -> Vec<&ast::Expr> {
    match written {
        ast::Expr::Tuple(items) => items.iter().collect(),
        ast::Expr::Nested(inner) => vec![inner],
        _ => vec![written],
    }
}

fn with_alias(item: &SelectItem) -> Option<(&ast::Expr, Option<&str>)> {
    match item {
        SelectItem::UnnamedExpr(expr) => Some((expr, None)),
        SelectItem::ExprWithAlias { expr, alias } => Some((expr, Some(&alias.value))),
        _ => None,
    }
}

/// An item of `UNPIVOT`, in which a text names a column.
fn column_item(written: &ast::Expr, alias: Option<&str>) -> SelectItem {
    let expr = match written {
        ast::Expr::Value(text) if let ast::Value::SingleQuotedString(name) = &text.value => {
            ast::Expr::Identifier(ast::Ident::with_span(text.span, name))
        }
        _ => written.clone(),
    };
    match alias {
        Some(alias) => SelectItem::ExprWithAlias { expr, alias: alias.into() },
        None => SelectItem::UnnamedExpr(expr),
    }
}

/// The names of the columns that `UNPIVOT` makes.
fn new_names<'a>(written: impl IntoIterator<Item = Option<&'a ast::Expr>>) -> Result<Vec<String>> {
    let name = |written: Option<&ast::Expr>| match written {
        Some(ast::Expr::Identifier(name)) => Ok(name.value.clone()),
        Some(ast::Expr::Value(text)) if let ast::Value::SingleQuotedString(name) = &text.value => Ok(name.clone()),
        _ => Err(Error::invalid("UNPIVOT needs plain names for the columns that it makes")),
    };
    written
        .into_iter()
        .flat_map(|list| list.map_or(vec![None], |list| parts(list).into_iter().map(Some).collect()))
        .map(name)
        .collect()
}

/// The items of a list that [`super::desugar`] has passed as a `SELECT`.
fn items_of(list: &ast::Expr) -> Result<&[SelectItem]> {
    if let ast::Expr::Subquery(query) = list { projection(query) } else { Ok(&[]) }
}

fn projection(query: &ast::Query) -> Result<&[SelectItem]> {
    match &*query.body {
        SetExpr::Select(select) if query.to_string() == format!("SELECT {}", listed(&select.projection)) => {
            Ok(&select.projection)
        }
        _ => Err(Error::unsupported("this clause in PIVOT or UNPIVOT").near(query)),
    }
}

fn listed(items: &[SelectItem]) -> String {
    items.iter().map(SelectItem::to_string).collect::<Vec<_>>().join(", ")
}

impl Binder<'_> {
    /// The statements `PIVOT t ON … USING … GROUP BY …` and `UNPIVOT t ON … INTO NAME … VALUE …`.
    pub fn reshape(&mut self, name: &str, args: &[&ast::Expr]) -> Result<Bound> {
        let [ast::Expr::Subquery(table), on, second, third] = args else {
            return Err(Error::invalid(format!("{name} needs one table")));
        };
        let (table, on, second, third) = (self.query(table)?, items_of(on)?, items_of(second)?, items_of(third)?);
        if name == "pivot" {
            return self.pivot(table.collated(), on, second, third);
        }
        let named = |items: &[SelectItem], default: &str| match items {
            [] => Ok(vec![default.to_owned()]),
            _ => {
                new_names(items.iter().map(|item| with_alias(item).filter(|item| item.1.is_none()).map(|item| item.0)))
            }
        };
        let [name] = &named(second, "name")?[..] else { return Err(Error::invalid("UNPIVOT takes one NAME")) };
        self.unpivot(table.collated(), on, name, &named(third, "value")?, false)
    }

    /// `t PIVOT (… FOR … IN (…))` and `t UNPIVOT (… FOR … IN (…))`.
    pub fn reshaped_table(&mut self, factor: &TableFactor) -> Result<Bound> {
        match factor {
            // See `query_forms`, which leaves `FOR NULL` where it has found the lists.
            TableFactor::Pivot { table, aggregate_functions, value_column, default_on_null: None, .. }
                if let [ExprWithAlias { expr: ast::Expr::Function(lists), .. }] = &aggregate_functions[..]
                    && let [ast::Expr::Value(_)] = value_column[..]
                    && let [on, using, group_by] = plain_arguments(lists)?[..] =>
            {
                let table = self.table(table)?;
                self.pivot(table, items_of(on)?, items_of(using)?, items_of(group_by)?)
            }
            TableFactor::Unpivot { table, value, name, columns, null_inclusion, alias: _ }
                if let [ExprWithAlias { expr: list @ ast::Expr::Subquery(_), .. }] = &columns[..] =>
            {
                let (table, on) = (self.table(table)?, items_of(list)?);
                let keeps_nulls = *null_inclusion == Some(ast::NullInclusion::IncludeNulls);
                self.unpivot(table, on, &name.value, &new_names([Some(value)])?, keeps_nulls)
            }
            TableFactor::Pivot { .. } => Err(Error::unsupported("DEFAULT ON NULL")),
            _ => Err(Error::invalid("UNPIVOT takes (value FOR name IN (columns))")),
        }
    }

    fn pivot(
        &mut self,
        table: Bound,
        on: &[SelectItem],
        using: &[SelectItem],
        group_by: &[SelectItem],
    ) -> Result<Bound> {
        let on = on.iter().map(Spread::of).collect::<Result<Vec<_>>>()?;
        let ((spread, mut cells, mut keys), mut frame) =
            self.in_frame(table.fields, Clause::plain("PIVOT"), |binder| {
                let spread = on.iter().map(|on| binder.exprs(on.keys.iter().copied())).collect::<Result<Vec<_>>>()?;
                let keys = if group_by.is_empty() { vec![] } else { binder.items(group_by)? };
                binder.frame().clause.aggregates = true;
                Ok((spread, if using.is_empty() { vec![] } else { binder.items(using)? }, keys))
            })?;
        refuse([(!frame.pending.is_empty(), "a subquery in PIVOT")])?;
        if using.is_empty() && !on.is_empty() {
            cells.push(self.fresh_field("count_star()", DataType::Int64));
            frame.aggregates.push((cells[0].column().0, crate::aggregate::AggregateCall::count_rows()));
        }
        let aggregates = std::mem::take(&mut frame.aggregates);
        if group_by.is_empty() && !on.is_empty() {
            let used = columns_of(spread.iter().flatten().chain(aggregates.iter().flat_map(|call| call.1.exprs())));
            keys = frame.fields.iter().filter(|field| columns_of([&field.expr]).is_disjoint(&used)).cloned().collect();
        }

        // For each combination of values, its name and its tests.
        let mut choices = vec![(Vec::new(), Vec::new())];
        for (keys, on) in spread.iter().zip(&on) {
            let written = on.keys[0];
            let values = match on.values {
                Values::All => self.values_of(&table.plan, &keys[0]),
                Values::Listed(items) => items.iter().map(|item| self.listed_choice(item, keys.len())).collect(),
                Values::Query(query) => self.query(query).and_then(|rows| self.choices_in(rows)),
            };
            let values: Vec<Choice> = values.near(written)?;
            if values.iter().any(|choice| choice.1.len() != keys.len()) {
                return Err(Error::invalid(format!(
                    "each value of this PIVOT must have {} parts, as its key has",
                    keys.len()
                ))
                .near(written));
            }
            limits::check(choices.len() * values.len() * cells.len(), limits::PIVOT_COLUMNS, "columns in a PIVOT")?;
            let mut longer = Vec::new();
            for (names, tests) in &choices {
                for (name, value) in &values {
                    let test = |(key, value): (&Expr, &Scalar)| {
                        expr::compare(Comparison::NotDistinct, key.clone(), Expr::Literal(value.clone()))
                    };
                    let more = keys.iter().zip(value).map(test).collect::<Result<_>>().near(written)?;
                    longer.push(([names.clone(), vec![name.clone()]].concat(), [tests.clone(), more].concat()));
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

    fn listed_choice(&mut self, item: &SelectItem, keys: usize) -> Result<Choice> {
        let (written, alias) =
            with_alias(item).ok_or_else(|| Error::invalid(format!("{item} is no value for a PIVOT")))?;
        let written = if keys > 1 { parts(written) } else { vec![written] };
        let values = written.into_iter().map(|value| self.option_value(value)).collect::<Result<Vec<_>>>()?;
        Ok((alias.map_or_else(|| name_of(&values), |alias| Ok(alias.into()))?, values))
    }

    /// Runs a job for the values that `key` takes, NULL aside. They come in the order of their names.
    fn values_of(&mut self, table: &Plan, key: &Expr) -> Result<Vec<Choice>> {
        let values =
            self.project(table.clone().filter(vec![not(is_null(key.clone()))]), vec![Field::new("value", key.clone())]);
        let Bound { plan, fields } = self.without_repeats(values);
        let name = self.fresh_field("name", TEXT);
        let named = plan.extend(vec![(name.column().0, convert(fields[0].expr.clone(), &TEXT)?)]);
        let plan = sorted_by(named, name.expr).first_rows(limits::PIVOT_COLUMNS as u64 + 1);
        self.choices_in(Bound { plan: plan.select(&[fields[0].column().0]), fields })
    }

    /// Runs a job for these rows, and makes a choice of each that is the first of its kind.
    fn choices_in(&mut self, Bound { plan, fields }: Bound) -> Result<Vec<Choice>> {
        let types: Vec<_> = fields.iter().map(|field| field.expr.data_type()).collect();
        let (rows, mut choices) = (self.run_now(Bound { plan, fields })?, Vec::new());
        let mut seen = std::collections::HashSet::new();
        for at in 0..rows.len() {
            let batch = rows.get(at)?;
            for row in 0..batch.rows {
                let value = |(column, data_type): (&ArrayRef, &DataType)| {
                    Scalar::new(Value::at(column, row), data_type.clone())
                };
                let values: Vec<_> = batch.columns.iter().zip(&types).map(value).collect();
                if seen.insert(values.clone()) {
                    choices.push((name_of(&values)?, values));
                }
                limits::check(choices.len(), limits::PIVOT_COLUMNS, "columns in a PIVOT")?;
            }
        }
        Ok(choices)
    }

    /// Each item of `on` has a column for each of `values`. A row is dropped if any of them is NULL.
    fn unpivot(
        &mut self,
        table: Bound,
        on: &[SelectItem],
        name: &str,
        values: &[String],
        keeps_nulls: bool,
    ) -> Result<Bound> {
        let (items, mut frame) = self.in_frame(table.fields, Clause::plain("UNPIVOT"), |binder| {
            let mut sets = Vec::new();
            for item in on {
                if let Some((ast::Expr::Tuple(columns), alias)) = with_alias(item) {
                    let columns =
                        binder.items(&columns.iter().map(|column| column_item(column, None)).collect::<Vec<_>>())?;
                    let names: Vec<_> = columns.iter().map(|column| column.name.as_str()).collect();
                    sets.push((alias.map_or_else(|| names.join("_"), String::from), columns));
                } else {
                    let item =
                        with_alias(item).map_or_else(|| item.clone(), |(column, alias)| column_item(column, alias));
                    let columns = binder.items(&[item])?;
                    sets.extend(columns.into_iter().map(|column| (column.name.clone(), vec![column])));
                }
            }
            if sets.is_empty() || sets.iter().any(|set| set.1.len() != values.len()) {
                return Err(Error::invalid(format!("each item of this UNPIVOT must have {} columns", values.len()))
                    .with_hint("give as many names for the values, as in ON (a, b), (c, d) INTO NAME n VALUE x, y"));
            }
            let used = columns_of(sets.iter().flat_map(|set| &set.1).map(|column| &column.expr));
            let kept = binder.frame().fields.iter().filter(|field| columns_of([&field.expr]).is_disjoint(&used));
            let mut items: Vec<_> = kept.cloned().collect();
            let names = expr::call("list_value", sets.iter().map(|set| text(&set.0)).collect())?;
            items.push(Field::new(name, binder.items_of(names)?));
            for (at, value) in values.iter().enumerate() {
                let list = expr::call("list_value", sets.iter().map(|set| set.1[at].expr.clone()).collect())?;
                items.push(Field::new(value, binder.items_of(list)?));
            }
            Ok(items)
        })?;
        let plan = frame.pending.supply(table.plan, columns_of(items.iter().map(|item| &item.expr)));
        let tested = items[items.len() - values.len()..].iter().filter(|_| !keeps_nulls);
        let filters = tested.map(|value| not(is_null(value.expr.clone()))).collect();
        Ok(self.project(plan.filter(filters), items))
    }
}

/// The values as text, and so in the session's time zone.
fn name_of(values: &[Scalar]) -> Result<String> {
    let text = |value: &Scalar| Ok(format::scalar(&convert(Expr::Literal(value.clone()), &TEXT)?.constant()?));
    Ok(values.iter().map(text).collect::<Result<Vec<_>>>()?.join("_"))
}
