//! Computes once an expression that several of an aggregation's arguments contain.

use std::collections::HashMap;

use super::walk::{MOST_INLINED_NODES, size};
use super::{Names, Plan};
use crate::expr::Expr;

pub fn share_subexpressions(plan: Plan, names: &mut Names) -> Plan {
    let mut plan = plan.map_inputs(&mut |input| share_subexpressions(input, names));
    while let Some(repeated) = smallest_repeated(&plan) {
        let id = names.holding(&repeated);
        let column = Expr::Column(id, repeated.data_type());
        plan.exprs_mut().into_iter().for_each(|expr| replace(expr, &repeated, &column));
        let input = plan.inputs_mut().swap_remove(0);
        *input = input.take().extend(vec![(id, repeated)]);
    }
    plan
}

fn smallest_repeated(plan: &Plan) -> Option<Expr> {
    let Plan::Aggregate { keys, aggregates, .. } = plan else { return None };
    // A call with a filter may skip the rows on which its arguments would fail.
    let unfiltered = aggregates.iter().filter(|(_, call)| call.filter.is_none()).flat_map(|(_, call)| &call.args);
    let mut pending: Vec<_> = keys.iter().map(|key| &key.1).chain(unfiltered).collect();
    pending.retain(|expr| size(expr) <= MOST_INLINED_NODES && !expr.is_volatile());
    let mut uses: HashMap<&Expr, usize> = HashMap::new();
    let mut repeated = Vec::new();
    while let Some(expr) = pending.pop() {
        if matches!(expr, Expr::Column(..) | Expr::Literal(_)) {
            continue;
        }
        let uses = uses.entry(expr).or_default();
        *uses += 1;
        if *uses > 1 {
            repeated.push(expr);
        } else if !expr.is_lazy() {
            pending.extend(expr.children());
        }
    }
    repeated.into_iter().min_by_key(|expr| size(expr)).cloned()
}

fn replace(expr: &mut Expr, old: &Expr, new: &Expr) {
    if expr == old {
        *expr = new.clone();
    } else {
        expr.children_mut().into_iter().for_each(|child| replace(child, old, new));
    }
}
