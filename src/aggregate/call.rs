//! One use of an aggregate function in a query.

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use crate::expr::{Expr, SortKey};

/// What an aggregate computes, with any constant arguments.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum AggregateFunction {
    /// Counts rows if it has no argument.
    Count,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AggregateCall {
    pub function: AggregateFunction,
    pub args: Vec<Expr>,
    pub distinct: bool,
    pub filter: Option<Expr>,
    /// The order in which the function sees a group's rows. Empty if it makes no difference.
    pub order_by: Vec<SortKey>,
    pub data_type: DataType,
}

impl AggregateCall {
    /// Every expression that the call reads from a row.
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.args.iter().chain(&self.filter).chain(self.order_by.iter().map(|key| &key.expr))
    }

    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.args.iter_mut().chain(&mut self.filter).chain(self.order_by.iter_mut().map(|key| &mut key.expr))
    }
}
