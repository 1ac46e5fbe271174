//! Turns a join whose right side reads the left's columns into an ordinary one.
//!
//! Projections and filters at the top of the subquery move into the join or above it. That is all
//! that most `EXISTS` and `IN` need. What is left goes to [`Dependent`].

use arrow::datatypes::DataType;

use super::dependent::Dependent;
use super::filters::take_movable;
use super::predicate::*;
use super::walk::*;
use super::{ColumnId, Join, JoinKind, Names, Plan};
use crate::error::{Error, Result};
use crate::expr::Expr;

pub fn decorrelate(plan: Plan, names: &mut Names) -> Result<Plan> {
    // Inner subqueries go first. To them, a column from further out is only a constant.
    match plan.try_map_inputs(&mut |input| decorrelate(input, names))? {
        Plan::Join(join) if join.correlated => flatten(*join, names),
        other => Ok(other),
    }
}

/// A subquery as `SELECT exprs FROM core WHERE filters`, where `exprs` and `filters` are over
/// the core's columns and the outer query's.
struct Peeled {
    core: Plan,
    filters: Vec<Expr>,
    exprs: Vec<(ColumnId, Expr)>,
}

fn peel(plan: Plan, outer: &ColumnSet) -> Peeled {
    let movable = !plan.exprs().into_iter().any(Expr::is_volatile) && !plan.free_columns().is_disjoint(outer);
    match plan {
        Plan::Project { input, exprs } if movable => {
            let below = deep(|| peel(*input, outer));
            let exprs = exprs.into_iter().map(|(id, expr)| (id, inline(expr, &below.exprs))).collect();
            Peeled { exprs, ..below }
        }
        Plan::Filter { input, predicate } if movable => {
            let mut below = deep(|| peel(*input, outer));
            below.filters.extend(conjuncts(inline(predicate, &below.exprs)));
            if below.core.free_columns().is_disjoint(outer) {
                below.core = below.core.filter(take_movable(&mut below.filters, |filter| !reads_any(filter, outer)));
            }
            below
        }
        // A join keeps no order.
        Plan::Sort { input, .. } => deep(|| peel(*input, outer)),
        core => Peeled { exprs: core.columns().into_iter().map(pass).collect(), core, filters: vec![] },
    }
}

/// A plan that has rows just when this one does.
fn for_existence(plan: Plan) -> Plan {
    match plan {
        Plan::Project { input, .. } | Plan::Sort { input, .. } => for_existence(*input),
        Plan::Limit { input, offset: 0, limit } if limit != Some(0) => for_existence(*input),
        Plan::Aggregate { input, keys, .. } if !keys.is_empty() => for_existence(*input),
        other => other,
    }
}

fn flatten(Join { left, mut right, kind, condition, .. }: Join, names: &mut Names) -> Result<Plan> {
    let emits_right = match kind {
        JoinKind::Inner | JoinKind::Left | JoinKind::Single => true,
        JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_) => false,
        _ => return Err(Error::unsupported("a RIGHT or FULL JOIN to a table that reads the other side's columns")),
    };
    if !emits_right && condition.is_none() {
        right = for_existence(right);
    }
    let left_columns = left.columns();
    let Peeled { core, filters, exprs } = peel(right, &left.id_set());
    let mut on: Vec<_> = filters.into_iter().map(two_valued).collect();
    on.extend(exact_conjuncts(condition.map(|condition| inline(condition, &exprs))));

    let is_padded = matches!(kind, JoinKind::Left | JoinKind::Single);
    let (core_columns, free) = (core.id_set(), core.free_columns());
    let outer: Vec<_> = left_columns.iter().filter(|column| free.contains(&column.0)).cloned().collect();
    let mut dependent = Dependent { left, outer, names };
    let (joined, exprs) = match core {
        // Every left row has exactly one such row, so the join's kind comes down to an expression.
        Plan::Aggregate { input, keys, aggregates } if keys.is_empty() && !dependent.outer.is_empty() => {
            let ((groups, stand_ins), results) = dependent.total(*input, aggregates)?;
            let same = dependent.same_as_outer(&stand_ins);
            let row = dependent.left.join(groups, JoinKind::Left, same);
            let matches = inline(all(on).unwrap_or(truth(true)), &results);
            let blank = |expr| if is_padded && matches != truth(true) { only_if(matches.clone(), expr) } else { expr };
            let exprs = exprs.into_iter().map(|(id, expr)| (id, blank(inline(expr, &results)))).collect();
            match kind {
                JoinKind::Mark(mark) => (row.extend(vec![(mark, matches)]), exprs),
                JoinKind::Anti => (row.filter(vec![not(two_valued(matches))]), exprs),
                JoinKind::Inner | JoinKind::Semi => (row.filter(vec![matches]), exprs),
                _ => (row, exprs),
            }
        }
        core => {
            let (mut core, stand_ins) =
                if dependent.outer.is_empty() { (core, vec![]) } else { dependent.unnest(core)? };
            on.splice(0..0, dependent.same_as_outer(&stand_ins));
            let left = dependent.left;
            let mut exprs = exprs;
            if is_padded {
                let found = names.fresh("found");
                core = core.extend(vec![(found, truth(true))]);
                for (_, expr) in &mut exprs {
                    if !matches!(expr, Expr::Column(id, _) if core_columns.contains(id)) {
                        *expr = only_if(Expr::Column(found, DataType::Boolean), expr.clone());
                    }
                }
            }
            (left.join(core, kind, on), exprs)
        }
    };
    Ok(if emits_right { joined.project(left_columns.into_iter().map(pass).chain(exprs).collect()) } else { joined })
}
