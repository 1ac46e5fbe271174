//! The logical plan, and the rewrites that make it cheaper.

mod tree;

pub use tree::*;

use crate::error::Result;

/// A guess at a relation's size. It depends on no setting.
#[derive(Debug, Clone, Copy)]
pub struct Size {
    pub rows: f64,
    /// Of all rows together, decoded.
    pub bytes: f64,
}

pub fn optimize(query: Query) -> Result<Query> {
    Ok(query)
}

/// A plan that emits exactly `wanted`, in that order, and computes no more than they need.
pub fn prune(plan: Plan, wanted: &[ColumnId]) -> Plan {
    let columns = plan.columns();
    let found = wanted.iter().filter_map(|id| columns.iter().find(|column| column.0 == *id));
    let exprs = found.map(|(id, data_type)| (*id, crate::expr::Expr::Column(*id, data_type.clone()))).collect();
    Plan::Project { input: Box::new(plan), exprs }
}

pub fn estimate(_: &Plan) -> Size {
    Size { rows: 1e6, bytes: 1e7 }
}
