//! Drops the sorts whose order nothing can observe, and puts each limit right on its sort.

use super::{JoinKind, Plan};

/// `observed` says whether the order of the plan's rows can show in the result.
pub fn drop_sorts(plan: Plan, observed: bool) -> Plan {
    let first_observed = match &plan {
        Plan::Sort { .. } if !observed => {
            let Plan::Sort { input, .. } = plan else { unreachable!("matched as a sort") };
            return drop_sorts(*input, false);
        }
        // A stable sort shows its input's order among ties.
        Plan::Sort { .. }
        | Plan::Distribute { .. }
        | Plan::Window { .. }
        | Plan::Limit { .. }
        | Plan::Transform { .. } => true,
        Plan::Aggregate { aggregates, .. } => aggregates.iter().any(|(_, call)| call.function.sees_order()),
        Plan::Join(join) => observed && !matches!(join.kind, JoinKind::Right | JoinKind::Full),
        _ => observed,
    };
    // A join promises no order, but a map-side one keeps its left side's, as people expect of a subquery.
    let rest_observed = first_observed && !matches!(plan, Plan::Join(_));
    let mut observed = first_observed;
    plan.map_inputs(&mut |input| drop_sorts(input, std::mem::replace(&mut observed, rest_observed)))
}

pub fn lower_limits(plan: Plan) -> Plan {
    match plan.map_inputs(&mut lower_limits) {
        Plan::Limit { input, offset, limit } => limited(*input, offset, limit),
        other => other,
    }
}

fn limited(plan: Plan, offset: u64, limit: Option<u64>) -> Plan {
    match plan {
        _ if offset == 0 && limit.is_none() => plan,
        Plan::Project { input, exprs } => limited(*input, offset, limit).project(exprs),
        Plan::Limit { input, offset: skipped, limit: most } => {
            let left = most.map(|most| most.saturating_sub(offset));
            Plan::Limit { input, offset: skipped.saturating_add(offset), limit: limit.into_iter().chain(left).min() }
        }
        _ => Plan::Limit { input: Box::new(plan), offset, limit },
    }
}
