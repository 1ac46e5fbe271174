//! Groups by the columns that many calls' filters test, before those calls.
//!
//! A `PIVOT` has a filtered call for each value, and so would test each row once for each of them.

use super::partial::{merge, merging_function, split_averages};
use super::predicate::conjuncts;
use super::{ColumnId, Names, Plan};
use crate::aggregate::AggregateCall;
use crate::error::Result;
use crate::expr::{Comparison, Expr};

/// With fewer, a second stage costs more than the tests.
const LEAST_FILTERS_PER_CALL: usize = 16;
const MOST_TESTED: usize = 3;

pub fn group_before_filtering(plan: Plan, names: &mut Names) -> Result<Plan> {
    let mut plan = plan.try_map_inputs(&mut |input| group_before_filtering(input, names))?;
    let Plan::Aggregate { input, keys, aggregates } = &mut plan else { return Ok(plan) };
    let Some(tested) = tested_values(aggregates) else { return Ok(plan) };
    let quotients = split_averages(aggregates, names)?;
    let Some(functions) = aggregates.iter().map(|call| merging_function(&call.1)).collect::<Option<Vec<_>>>() else {
        return Ok(plan);
    };
    let mut first_keys: Vec<_> = tested.into_iter().map(|value| (names.holding(&value), value)).collect();
    let (mut partials, mut results) = (Vec::<(ColumnId, AggregateCall)>::new(), Vec::new());
    for ((id, call), function) in aggregates.iter_mut().zip(functions) {
        let mut filter = call.filter.take();
        filter.iter_mut().for_each(|filter| read_keys(filter, &first_keys));
        let known = partials.iter().find(|known| known.1 == *call).map(|known| known.0);
        let partial = known.unwrap_or_else(|| partials.push_mut((names.like(*id), call.clone())).0);
        let merged = names.like(*id);
        let (merging, result) = merge(call, function, [partial, merged])?;
        *call = AggregateCall { filter, ..merging };
        results.push((std::mem::replace(id, merged), result));
    }
    for (id, key) in keys {
        let read = names.like(*id);
        first_keys.push((read, std::mem::replace(key, Expr::Column(read, key.data_type()))));
    }
    **input = Plan::Aggregate { input: Box::new(input.take()), keys: first_keys, aggregates: partials };
    Ok(plan.extend(results).extend(quotients))
}

/// What the filters compare with constants, if that is all they do, and many calls differ only in them.
fn tested_values(aggregates: &[(ColumnId, AggregateCall)]) -> Option<Vec<Expr>> {
    let (mut tested, mut unfiltered) = (Vec::new(), Vec::new());
    for (_, call) in aggregates {
        for test in conjuncts(call.filter.clone()) {
            let Expr::Compare { op: Comparison::Equal | Comparison::NotDistinct, left, right } = test else {
                return None;
            };
            if !matches!(*right, Expr::Literal(_)) || left.is_volatile() || left.can_fail() {
                return None;
            } else if !tested.contains(&*left) {
                tested.push(*left);
            }
        }
        // The calls will see rows that no filter passes.
        if call.args.iter().any(|arg| arg.is_volatile() || arg.can_fail_or_overflow()) {
            return None;
        }
        let call = AggregateCall { filter: None, ..call.clone() };
        if !unfiltered.contains(&call) {
            unfiltered.push(call);
        }
        if tested.len() > MOST_TESTED || unfiltered.len() * LEAST_FILTERS_PER_CALL > aggregates.len() {
            return None;
        }
    }
    Some(tested).filter(|tested| !tested.is_empty())
}

fn read_keys(filter: &mut Expr, keys: &[(ColumnId, Expr)]) {
    match keys.iter().find(|key| key.1 == *filter) {
        Some((id, key)) => *filter = Expr::Column(*id, key.data_type()),
        None => filter.children_mut().into_iter().for_each(|child| read_keys(child, keys)),
    }
}
