//! Aggregates in two steps: over parts of each group, and then over the parts' results.
//!
//! Grouping sets use this to group once by all their keys, and to repeat those groups, not the rows.

use arrow::datatypes::DataType;

use super::walk::{columns_of, inline, pass};
use super::{ColumnId, Names, Plan};
use crate::aggregate::{self, AggregateCall, AggregateFunction};
use crate::data::Value;
use crate::error::Result;
use crate::expr::{self, Expr};

type Aggregates = Vec<(ColumnId, AggregateCall)>;

/// The function that gives a call's result from its results for parts of a group.
pub fn merging_function(call: &AggregateCall) -> Option<&'static str> {
    match call.function {
        _ if call.distinct => None,
        AggregateFunction::Count | AggregateFunction::CountIf | AggregateFunction::Sum => Some("sum"),
        AggregateFunction::Min => Some("min"),
        AggregateFunction::Max => Some("max"),
        AggregateFunction::BoolAnd => Some("bool_and"),
        AggregateFunction::BoolOr => Some("bool_or"),
        _ => None,
    }
}

/// `result`, or where that is NULL, what the call gives for no rows, such as a count of 0.
pub fn or_of_no_rows(result: Expr, call: &AggregateCall) -> Result<Expr> {
    Ok(match call.of_no_rows()? {
        Value::Null => result,
        value => Expr::Coalesce(vec![result, Expr::literal(value, call.data_type.clone())]),
    })
}

/// The call that applies `function` to the `partial` results of `call`, and `call`'s result in terms of it, as `merged`.
pub fn merge(call: &AggregateCall, function: &str, [partial, merged]: [ColumnId; 2]) -> Result<(AggregateCall, Expr)> {
    let merge = aggregate::call(function, vec![Expr::Column(partial, call.data_type.clone())])?;
    let result = expr::cast(Expr::Column(merged, merge.data_type.clone()), &call.data_type, false)?;
    Ok((merge, or_of_no_rows(result, call)?))
}

/// If that lets all the calls merge, replaces each average with a sum and a count. Gives the averages in terms of those.
pub fn split_averages(aggregates: &mut Aggregates, names: &mut Names) -> Result<Vec<(ColumnId, Expr)>> {
    let is_average = |call: &AggregateCall| {
        let is_summable = |input: DataType| input.is_numeric() && !matches!(input, DataType::Decimal128(..));
        call.function == AggregateFunction::Avg && !call.distinct && is_summable(call.args[0].data_type())
    };
    if !aggregates.iter().all(|(_, call)| is_average(call) || merging_function(call).is_some()) {
        return Ok(Vec::new());
    }
    let mut quotients = Vec::new();
    for (id, average) in aggregates.extract_if(.., |(_, call)| is_average(call)).collect::<Vec<_>>() {
        let mut operands = Vec::new();
        for function in ["sum", "count"] {
            let call =
                AggregateCall { filter: average.filter.clone(), ..aggregate::call(function, average.args.clone())? };
            let part = names.fresh(format!("{function} of {}", names.of(id)));
            operands.push(expr::cast(Expr::Column(part, call.data_type.clone()), &DataType::Float64, false)?);
            aggregates.push((part, call));
        }
        quotients.push((id, expr::call("/", operands)?));
    }
    Ok(quotients)
}

pub fn group_before_expanding(plan: Plan, names: &mut Names) -> Result<Plan> {
    let mut plan = plan.try_map_inputs(&mut |input| group_before_expanding(input, names))?;
    let Plan::Aggregate { input, keys, aggregates } = &mut plan else { return Ok(plan) };
    let Plan::Expand { input: rows, columns, projections } = &mut **input else { return Ok(plan) };
    let (read, keyed) =
        (columns_of(aggregates.iter().flat_map(|call| call.1.exprs())), columns_of(keys.iter().map(|key| &key.1)));
    // What the calls read must be the same in every copy.
    let is_shared = |at: usize| projections.iter().all(|copy| copy[at] == projections[0][at]);
    if !(0..columns.len()).all(|at| !read.contains(&columns[at].0) || is_shared(at))
        || projections.iter().flatten().any(Expr::is_volatile)
    {
        return Ok(plan);
    }
    let quotients = split_averages(aggregates, names)?;
    let Some(functions) = aggregates.iter().map(|call| merging_function(&call.1)).collect::<Option<Vec<_>>>() else {
        return Ok(plan);
    };

    let originals: Vec<_> = columns.iter().map(|column| column.0).zip(projections[0].clone()).collect();
    let mut all_keys: Vec<(ColumnId, Expr)> = Vec::new();
    for copy in projections.iter_mut() {
        let mut is_key = columns.iter().map(|column| keyed.contains(&column.0));
        copy.retain(|_| is_key.next() == Some(true));
        for key in copy.iter_mut().filter(|key| !key.is_constant()) {
            let known = all_keys.iter().find(|known| known.1 == *key).map(|known| known.0);
            let id = known.unwrap_or_else(|| names.holding(key));
            let computed = std::mem::replace(key, Expr::Column(id, key.data_type()));
            all_keys.extend(known.is_none().then_some((id, computed)));
        }
    }
    columns.retain(|column| keyed.contains(&column.0));
    if all_keys.is_empty() {
        // With no key there would be a group even for no rows.
        all_keys.push((names.fresh("all"), super::truth(true)));
    }
    let (mut partials, mut results) = (Vec::new(), Vec::new());
    for ((id, call), function) in aggregates.iter_mut().zip(functions) {
        let [partial, repeated, merged] = [(); 3].map(|()| names.like(*id));
        let (merging, result) = merge(call, function, [repeated, merged])?;
        let mut first = std::mem::replace(call, merging);
        first.exprs_mut().for_each(|expr| *expr = inline(expr.clone(), &originals));
        columns.push((repeated, first.data_type.clone()));
        projections.iter_mut().for_each(|copy| copy.push(pass((partial, first.data_type.clone())).1));
        results.push((std::mem::replace(id, merged), result));
        partials.push((partial, first));
    }
    **rows = Plan::Aggregate { input: Box::new(rows.take()), keys: all_keys, aggregates: partials };
    Ok(plan.extend(results).extend(quotients))
}
