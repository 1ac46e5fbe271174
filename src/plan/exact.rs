//! Answers `min`, `max` and `count` of a whole table from its statistics, where those are exact.

use super::Plan;
use crate::aggregate::{AggregateCall, AggregateFunction};
use crate::data::Value;
use crate::expr::Expr;
use crate::format::statistics::Statistic;

pub fn answer_from_statistics(plan: Plan) -> Plan {
    let plan = plan.map_inputs(&mut answer_from_statistics);
    let Plan::Aggregate { input, keys, aggregates } = &plan else { return plan };
    // A scan of no columns counts rows as quickly, and notices a file that is damaged.
    if !keys.is_empty() || aggregates.iter().all(|(_, call)| call.args.is_empty()) {
        return plan;
    }
    let literal = |(_, call): &(_, AggregateCall)| Some(Expr::literal(answer(call, input)?, call.data_type.clone()));
    match aggregates.iter().map(literal).collect() {
        Some(row) => Plan::Values { columns: plan.columns(), rows: vec![row] },
        None => plan,
    }
}

fn answer(call: &AggregateCall, mut input: &Plan) -> Option<Value> {
    let mut column = match (&call.args[..], &call.filter, call.distinct) {
        ([], None, false) => None,
        ([Expr::Column(id, _)], None, false) => Some(*id),
        _ => return None,
    };
    while let Plan::Project { input: below, exprs } = input {
        if let Some(id) = &mut column {
            let Expr::Column(read, _) = exprs.iter().find(|item| item.0 == *id)?.1 else { return None };
            *id = read;
        }
        input = below;
    }
    let Plan::Scan { source, columns, filter: None } = input else { return None };
    let statistics = Some(source.statistics()).filter(|_| !source.skips_bad_rows())?;
    let rows = exact(&statistics.rows)?;
    let Some(id) = column else {
        return (call.function == AggregateFunction::Count).then_some(Value::Integer(rows.into()));
    };
    let known = statistics.columns.get(columns.iter().find(|column| column.0 == id)?.1)?;
    match call.function {
        AggregateFunction::Count => Some(Value::Integer(rows.checked_sub(exact(&known.nulls)?)?.into())),
        AggregateFunction::Min => exact(&known.min),
        AggregateFunction::Max => exact(&known.max),
        _ => None,
    }
}

fn exact<T: Clone>(statistic: &Statistic<T>) -> Option<T> {
    statistic.clone().estimate().filter(|_| statistic.is_exact())
}
