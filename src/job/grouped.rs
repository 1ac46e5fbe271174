//! Keeps Hadoop's rule that the parts of a `GROUP BY` are sorted by the group key.
//!
//! The grouping's own shuffle sees to that when it is the last. This spells the order out where another
//! would follow: a join that answers a subquery or adds a grand total, or a distribution by an aggregate.

use arrow::datatypes::DataType;

use super::requirement::ascending;
use crate::expr::Expr;
use crate::plan::{self, ColumnId, Distribution, JoinKind, Plan};

/// Changes neither the rows nor the columns of a bound plan.
pub fn sort_parts(mut plan: Plan) -> Plan {
    let ids = plan.ids();
    let mut last = &mut plan;
    while let Plan::Project { input, .. } | Plan::Limit { input, .. } | Plan::Filter { input, .. } = last {
        last = input;
    }
    let columns = |keys: Vec<_>| keys.into_iter().map(|(id, data_type)| Expr::Column(id, data_type));
    match last {
        Plan::Distribute { input, sort_by, .. } if sort_by.is_empty() => {
            sort_by.extend(pass_keys_on(input).into_iter().flat_map(columns).map(ascending));
        }
        Plan::Join(_) => {
            if let Some(keys) = pass_keys_on(last) {
                let (by, sort_by) = columns(keys).map(|key| (key.clone(), ascending(key))).unzip();
                *last = Plan::Distribute { input: Box::new(last.take()), by: Distribution::Hash(by), sort_by };
            }
        }
        _ => {}
    }
    if plan.ids() == ids { plan } else { plan.select(&ids) }
}

/// The keys of the grouping whose rows `plan` emits, if there is one. The plan then emits them too.
fn pass_keys_on(plan: &mut Plan) -> Option<Vec<(ColumnId, DataType)>> {
    match plan {
        Plan::Aggregate { keys, .. } if !keys.is_empty() => {
            Some(keys.iter().map(|(id, key)| (*id, key.data_type())).collect())
        }
        Plan::Filter { input, .. } => pass_keys_on(input),
        Plan::Project { input, exprs } => {
            let keys = pass_keys_on(input)?;
            let missing = Vec::from_iter(keys.iter().filter(|key| exprs.iter().all(|(id, _)| *id != key.0)).cloned());
            exprs.extend(missing.into_iter().map(plan::pass));
            Some(keys)
        }
        Plan::Join(join) => match (join.kind, &join.right) {
            (JoinKind::Single | JoinKind::Mark(_), _) | (JoinKind::Full, Plan::Values { .. }) => {
                pass_keys_on(&mut join.left)
            }
            _ => None,
        },
        _ => None,
    }
}
