//! Runs DISTINCT aggregates as two aggregations, so that both can combine and spill.
//!
//! The first also groups by the calls' arguments, which leaves each value once, and the second
//! applies the functions. If calls need different rows, each row is first repeated for each of
//! them, with a tag that says whose it is.

use arrow::datatypes::DataType;

use super::partial::{merge, merging_function, split_averages};
use super::predicate::*;
use super::{ColumnId, Names, Plan};
use crate::aggregate::AggregateCall;
use crate::data::Value;
use crate::error::Result;
use crate::expr::{Comparison, Expr};

pub fn rewrite_distinct(plan: Plan, names: &mut Names) -> Result<Plan> {
    let (input, keys, mut aggregates) = match plan.try_map_inputs(&mut |input| rewrite_distinct(input, names))? {
        Plan::Aggregate { input, keys, aggregates } => (input, keys, aggregates),
        other => return Ok(other),
    };
    aggregates.iter_mut().for_each(|(_, call)| call.distinct &= !call.function.ignores_duplicates());
    if !aggregates.iter().any(|(_, call)| call.distinct) {
        return Ok(Plan::Aggregate { input, keys, aggregates });
    }
    let (distinct, mut others): (Vec<_>, Vec<_>) = aggregates.into_iter().partition(|(_, call)| call.distinct);
    let quotients = split_averages(&mut others, names)?;
    let mut sets: Vec<Set> = Vec::new();
    for (_, call) in &distinct {
        if !sets.contains(&Set::of(call)) {
            sets.push(Set::of(call));
        }
    }
    let expands = sets.len() > 1 || others.iter().any(|(_, call)| merging_function(call).is_none());
    let mut first = First { names, expands, columns: vec![], arguments: vec![], keys: vec![], aggregates: vec![] };
    let computed: Vec<_> = keys.iter().map(|(id, key)| (first.names.like(*id), key.clone())).collect();
    let mut second_keys = Vec::new();
    for ((id, _), (column, key)) in keys.iter().zip(&computed) {
        let read = first.column(None, Expr::Column(*column, key.data_type()));
        second_keys.push((*id, first.key(read)));
    }
    let copies = sets.len() + usize::from(expands && !others.is_empty());
    let tag_of = |copy: usize| match sets.get(copy).and_then(|set| set.filter.clone()) {
        Some(filter) => only_if(filter, tag(copy)),
        None => tag(copy),
    };
    let tag_id = first.names.fresh("tag");
    let row_tag = if expands { Expr::Column(tag_id, DataType::Int32) } else { tag_of(0) };
    let group_tag = (expands || sets[0].filter.is_some()).then(|| first.key(row_tag.clone()));
    let is_for = |tagged: &Expr, copy| compare(Comparison::Equal, tagged.clone(), tag(copy));

    let (mut second, mut results) = (Vec::new(), Vec::new());
    for (id, mut call) in distinct {
        let copy = sets.iter().position(|set| *set == Set::of(&call)).expect("each call has a set");
        let filter = call.filter.take();
        for expr in call.exprs_mut() {
            let read = first.argument(copy, filtered(&filter, expr));
            *expr = first.key(read);
        }
        let filter = group_tag.as_ref().map(|tagged| is_for(tagged, copy));
        second.push((id, AggregateCall { distinct: false, filter, ..call }));
    }
    for (id, mut call) in others {
        let function = if expands { "any_value" } else { merging_function(&call).expect("checked above") };
        if expands {
            let (copy, filter) = (sets.len(), call.filter.take());
            call.exprs_mut().for_each(|expr| *expr = first.column(Some(copy), filtered(&filter, expr)));
            // Other copies have NULL here.
            call.filter = Some(filter.map_or(is_for(&row_tag, copy), |filter| first.column(Some(copy), filter)));
        }
        let (partial, merged) = (first.names.like(id), first.names.like(id));
        let (mut merge, result) = merge(&call, function, [partial, merged])?;
        merge.filter = group_tag.as_ref().filter(|_| expands).map(|tagged| is_for(tagged, sets.len()));
        results.push((id, result));
        first.aggregates.push((partial, call));
        second.push((merged, merge));
    }

    let mut input = input.extend(computed);
    if expands {
        let projection = |copy| {
            let value = |(_, owner, expr): &(ColumnId, Option<usize>, Expr)| {
                if owner.is_none_or(|owner| owner == copy) { expr.clone() } else { null(expr.data_type()) }
            };
            let argument = |(_, values): &(ColumnId, Vec<(usize, Expr)>)| {
                let own = values.iter().find(|value| value.0 == copy);
                own.map_or_else(|| null(values[0].1.data_type()), |value| value.1.clone())
            };
            first.columns.iter().map(value).chain(first.arguments.iter().map(argument)).chain([tag_of(copy)]).collect()
        };
        let columns = first.columns.iter().map(|(id, _, expr)| (*id, expr.data_type()));
        let arguments = first.arguments.iter().map(|(id, values)| (*id, values[0].1.data_type()));
        let columns = columns.chain(arguments).chain([(tag_id, DataType::Int32)]).collect();
        input = Plan::Expand { input: Box::new(input), columns, projections: (0..copies).map(projection).collect() };
    }
    let input = Box::new(Plan::Aggregate { input: Box::new(input), keys: first.keys, aggregates: first.aggregates });
    Ok(Plan::Aggregate { input, keys: second_keys, aggregates: second }.extend(results).extend(quotients))
}

/// The rows that a DISTINCT call needs. Its sort keys depend on its arguments alone.
#[derive(PartialEq)]
struct Set {
    args: Vec<Expr>,
    filter: Option<Expr>,
}

impl Set {
    fn of(call: &AggregateCall) -> Self {
        Self { args: call.args.clone(), filter: call.filter.clone() }
    }
}

/// The first aggregation, as it is put together.
struct First<'a> {
    names: &'a mut Names,
    expands: bool,
    /// The repeated rows' columns, each with the one copy that fills it, unless all do.
    columns: Vec<(ColumnId, Option<usize>, Expr)>,
    /// Their columns for the DISTINCT calls' arguments, each with the copies that fill it. Copies share them, so
    /// that a row's width does not grow with the number of calls.
    arguments: Vec<(ColumnId, Vec<(usize, Expr)>)>,
    keys: Vec<(ColumnId, Expr)>,
    aggregates: Vec<(ColumnId, AggregateCall)>,
}

impl First<'_> {
    /// How the first aggregation reads an expression of the original rows.
    fn column(&mut self, owner: Option<usize>, expr: Expr) -> Expr {
        if !self.expands {
            return expr;
        }
        let known = self.columns.iter().find(|column| column.1 == owner && column.2 == expr).map(|column| column.0);
        let id = known.unwrap_or_else(|| self.names.holding(&expr));
        if known.is_none() {
            self.columns.push((id, owner, expr.clone()));
        }
        Expr::Column(id, expr.data_type())
    }

    /// The same, for an argument of a DISTINCT call.
    fn argument(&mut self, copy: usize, expr: Expr) -> Expr {
        if !self.expands {
            return expr;
        }
        let (data_type, value) = (expr.data_type(), (copy, expr));
        let is_free =
            |values: &[(usize, Expr)]| values[0].1.data_type() == data_type && values.iter().all(|it| it.0 != copy);
        let id = if let Some((id, _)) = self.arguments.iter().find(|column| column.1.contains(&value)) {
            *id
        } else if let Some((id, values)) = self.arguments.iter_mut().find(|column| is_free(&column.1)) {
            values.push(value);
            *id
        } else {
            self.arguments.push_mut((self.names.holding(&value.1), vec![value])).0
        };
        Expr::Column(id, data_type)
    }

    /// Groups by `expr`, and says how the second aggregation reads it.
    fn key(&mut self, expr: Expr) -> Expr {
        let known = self.keys.iter().find(|key| key.1 == expr).map(|key| key.0);
        let id = known.unwrap_or_else(|| self.names.holding(&expr));
        if known.is_none() {
            self.keys.push((id, expr.clone()));
        }
        Expr::Column(id, expr.data_type())
    }
}

fn tag(copy: usize) -> Expr {
    Expr::literal(Value::Integer(copy as i128), DataType::Int32)
}

fn filtered(filter: &Option<Expr>, expr: &Expr) -> Expr {
    filter.as_ref().map_or_else(|| expr.clone(), |filter| only_if(filter.clone(), expr.clone()))
}
