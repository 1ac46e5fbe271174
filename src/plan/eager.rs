//! Aggregates one side of a join before it, by the columns that the join and the grouping need of that side.
//!
//! The join then sees groups in place of rows, and keys from the other side, often long texts, are grouped far less often.

use std::collections::HashMap;

use arrow::datatypes::DataType;

use super::estimate::Statistics;
use super::partial::{merge, merging_function, split_averages};
use super::predicate::*;
use super::walk::*;
use super::{ColumnId, Join, JoinKind, Names, Plan};
use crate::aggregate::AggregateCall;
use crate::error::Result;
use crate::expr::Expr;

/// Fewer rows are not worth a stage.
const LEAST_ROWS: f64 = 100_000.0;
const LEAST_ROWS_PER_GROUP: f64 = 3.0;

pub fn group_before_joining(mut plan: Plan, names: &mut Names) -> Result<Plan> {
    let mut results = Vec::new();
    if let Plan::Aggregate { input, keys, aggregates } = &mut plan
        && let Some(join) = join_under(input)
        && let Some((is_left, kept)) = side_to_group(join, keys, aggregates)
        && let quotients = split_averages(aggregates, names)?
        && let Some(functions) = aggregates.iter().map(|call| merging_function(&call.1)).collect::<Option<Vec<_>>>()
    {
        let mut partials = Vec::new();
        for ((id, call), function) in aggregates.iter_mut().zip(functions) {
            let [partial, merged] = [(); 2].map(|()| names.like(*id));
            let (merging, result) = merge(call, function, [partial, merged])?;
            results.push((std::mem::replace(id, merged), result));
            partials.push((partial, std::mem::replace(call, merging)));
        }
        let renamed: HashMap<_, _> = kept.iter().map(|column| (column.0, names.like(column.0))).collect();
        keys.iter_mut().map(|key| &mut key.1).chain(&mut join.condition).for_each(|expr| rename(expr, &renamed));
        let side = if is_left { &mut join.left } else { &mut join.right };
        let keys = kept.into_iter().map(|column| (renamed[&column.0], pass(column).1)).collect();
        *side = Plan::Aggregate { input: Box::new(side.take()), keys, aggregates: partials };
        while let Plan::Project { input: below, .. } = &mut **input {
            **input = below.take();
        }
        let plan = plan.try_map_inputs(&mut |input| group_before_joining(input, names))?;
        return Ok(plan.extend(results).extend(quotients));
    }
    plan.try_map_inputs(&mut |input| group_before_joining(input, names))
}

/// Looks through projections that only drop columns.
fn join_under(plan: &mut Plan) -> Option<&mut Join> {
    match plan {
        Plan::Join(join) => Some(join),
        Plan::Project { input, exprs } => exprs
            .iter()
            .all(|(id, expr)| matches!(expr, Expr::Column(read, _) if read == id))
            .then(|| join_under(input))?,
        _ => None,
    }
}

/// Whether it is the left one, and its columns that must be kept, if that is right and promises to pay.
fn side_to_group(
    join: &Join,
    keys: &[(ColumnId, Expr)],
    aggregates: &[(ColumnId, AggregateCall)],
) -> Option<(bool, Vec<(ColumnId, DataType)>)> {
    let calls = || aggregates.iter().map(|call| &call.1);
    let above = || keys.iter().map(|key| &key.1).chain(&join.condition);
    // The calls will see rows that the join drops.
    let is_movable =
        calls().flat_map(AggregateCall::exprs).all(|expr| !expr.is_volatile() && !expr.can_fail_or_overflow())
            && !above().any(Expr::is_volatile);
    if !is_movable || keys.is_empty() || !matches!(join.kind, JoinKind::Inner | JoinKind::Left) {
        return None;
    }
    let sides = [&join.left, &join.right].map(Statistics::of);
    let is_left = sides[0].rows >= sides[1].rows;
    let (side, own) = if is_left { (&join.left, &sides[0]) } else { (&join.right, &sides[1]) };
    let (ids, needed) = (side.id_set(), columns_of(above()));
    // A row of NULLs that the join adds must count for nothing, as it does in a call of a plain column.
    let skips_padding = |call: &AggregateCall| matches!(call.args[..], [Expr::Column(..)]) && call.filter.is_none();
    let is_padded = !is_left && join.kind == JoinKind::Left;
    if !calls().all(|call| call.exprs().all(|expr| reads_only(expr, &ids)) && (!is_padded || skips_padding(call))) {
        return None;
    }
    let kept: Vec<_> = side.columns().into_iter().filter(|column| needed.contains(&column.0)).collect();
    // Values that are equal as keys, such as 0.0 and -0.0, may differ in an expression.
    let is_exact = |it: &DataType| !it.is_floating() && !it.is_nested() && !matches!(it, DataType::Interval(_));
    let groups = own.combinations(Vec::from_iter(kept.iter().cloned().map(|column| pass(column).1)).iter());
    let pairs = sides[0].pairs(&sides[1], &conjuncts(join.condition.clone()));
    // If the grouping above has far fewer groups, its own table is the cheaper one.
    let later_groups: f64 = sides
        .iter()
        .map(|side| {
            side.combinations(
                keys.iter()
                    .map(|key| &key.1)
                    .filter(|key| columns_of([*key]).iter().any(|id| side.columns.contains_key(id))),
            )
        })
        .product();
    let pays = own.rows >= LEAST_ROWS.max(LEAST_ROWS_PER_GROUP * groups)
        && 2.0 * pairs >= own.rows
        && 4.0 * later_groups >= groups;
    (pays && !kept.is_empty() && kept.iter().all(|column| is_exact(&column.1))).then_some((is_left, kept))
}
