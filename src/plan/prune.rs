//! Drops the columns that nothing reads, so that they are neither scanned nor shuffled.

use std::collections::HashMap;

use super::walk::*;
use super::{ColumnId, JoinKind, Plan};
use crate::expr::Expr;

/// A plan that emits exactly `wanted`, in that order, and computes no more than they need.
pub fn prune(plan: Plan, wanted: &[ColumnId]) -> Plan {
    merge_projections(narrow(plan, &wanted.iter().copied().collect()).select(wanted))
}

/// A plan that emits at least those of its columns that are `wanted`.
fn narrow(mut plan: Plan, wanted: &ColumnSet) -> Plan {
    let mut passes_columns = true;
    match &mut plan {
        Plan::Scan { columns, .. } | Plan::Shared { columns, .. } => retain(columns, wanted),
        Plan::Values { columns, rows } | Plan::Expand { columns, projections: rows, .. } => {
            for row in rows {
                let mut kept = columns.iter().map(|column| wanted.contains(&column.0));
                row.retain(|_| kept.next() == Some(true));
            }
            retain(columns, wanted);
            passes_columns = false;
        }
        Plan::Project { exprs, .. } => {
            retain(exprs, wanted);
            passes_columns = false;
        }
        Plan::Transform { .. } => passes_columns = false,
        Plan::Aggregate { keys, aggregates, .. } => {
            retain(aggregates, wanted);
            if keys.is_empty() && aggregates.is_empty() {
                return Plan::Values { columns: vec![], rows: vec![vec![]] };
            }
            passes_columns = false;
        }
        Plan::Window { input, calls, .. } => {
            retain(calls, wanted);
            if calls.is_empty() {
                return deep(|| narrow(input.take(), wanted));
            }
        }
        Plan::Join(join) if matches!(join.kind, JoinKind::Mark(mark) if !wanted.contains(&mark)) => {
            return deep(|| narrow(join.left.take(), wanted));
        }
        Plan::Union { inputs, columns } => {
            for input in inputs {
                let ids = input.ids().into_iter().zip(&*columns).filter(|(_, column)| wanted.contains(&column.0));
                let ids: Vec<_> = ids.map(|(id, _)| id).collect();
                *input = deep(|| prune(input.take(), &ids));
            }
            retain(columns, wanted);
            return plan;
        }
        _ => {}
    }
    let mut needed = columns_of(plan.exprs());
    if passes_columns {
        needed.extend(wanted);
    }
    let copies_rows = matches!(
        plan,
        Plan::Join(_) | Plan::Window { .. } | Plan::Sort { .. } | Plan::Distribute { .. } | Plan::Unnest { .. }
    );
    merge_projections(plan.map_inputs(&mut |input| {
        let input = narrow(input, &needed);
        if !copies_rows {
            return input;
        }
        let kept: Vec<_> = input.ids().into_iter().filter(|id| needed.contains(id)).collect();
        merge_projections(input.select(&kept))
    }))
}

/// Keeps the first item for each wanted id.
fn retain<T>(items: &mut Vec<(ColumnId, T)>, wanted: &ColumnSet) {
    let mut seen = ColumnSet::new();
    items.retain(|item| wanted.contains(&item.0) && seen.insert(item.0));
}

/// Drops a projection that changes nothing, and joins two into one if nothing is then computed twice.
fn merge_projections(plan: Plan) -> Plan {
    let Plan::Project { input, exprs } = plan else { return plan };
    if exprs.iter().all(|(id, expr)| matches!(expr, Expr::Column(read, _) if read == id))
        && exprs.iter().map(|item| item.0).eq(input.ids())
    {
        return *input;
    }
    match *input {
        Plan::Project { input, exprs: below } if can_inline(&exprs, &below) => {
            merge_projections(input.project(exprs.into_iter().map(|(id, expr)| (id, inline(expr, &below))).collect()))
        }
        input => input.project(exprs),
    }
}

fn can_inline(above: &[(ColumnId, Expr)], below: &[(ColumnId, Expr)]) -> bool {
    let mut uses: HashMap<ColumnId, usize> = HashMap::new();
    for (_, expr) in above {
        expr.for_each_column(&mut |id| *uses.entry(id).or_default() += 1);
    }
    below.iter().all(|(id, expr)| {
        matches!(expr, Expr::Column(..) | Expr::Literal(_))
            || (uses.get(id).is_none_or(|&uses| uses == 1) && size(expr) <= MOST_INLINED_NODES)
    })
}
