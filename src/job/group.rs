//! The plan of one GROUP BY: what its map computes, and what crosses the shuffle.

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use crate::aggregate::{Accumulator, AggregateCall, AggregateFunction};
use crate::error::Result;
use crate::expr::Expr;
use crate::memory::Budget;

/// The map emits the keys, then [`Grouping::inputs`]. The reducer emits the keys, then each call's result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Grouping {
    pub key_types: Vec<DataType>,
    pub calls: Vec<AggregateCall>,
    inputs: Vec<Expr>,
    /// `None` without a combiner.
    state_types: Option<Vec<DataType>>,
    /// The least that a group's states and results take.
    pub group_bytes: usize,
}

impl Grouping {
    /// With `combine`, it has a combiner unless a call prevents one. Refuses DISTINCT calls.
    pub fn new(key_types: Vec<DataType>, calls: Vec<AggregateCall>, combine: bool) -> Result<Self> {
        let accumulator = Accumulator::new(&calls)?;
        let combine = combine && calls.iter().all(|call| Self::obstacle(call).is_none());
        let state_types = combine.then(|| accumulator.state_types());
        let types = accumulator.state_types().into_iter().chain(calls.iter().map(|call| call.data_type.clone()));
        let group_bytes = types.map(|data_type| data_type.primitive_width().unwrap_or(16)).sum();
        Ok(Self { key_types, calls, inputs: accumulator.inputs().to_vec(), state_types, group_bytes })
    }

    /// How many rows may become groups in one step. It binds where there are very many calls, as in a `PIVOT`.
    pub fn step_rows(&self, budget: &Budget) -> usize {
        (2 * budget.batch_bytes() / self.group_bytes.max(1)).max(16)
    }

    /// Why this call cannot have a combiner, as words that follow its text.
    pub fn obstacle(call: &AggregateCall) -> Option<&'static str> {
        if !call.required_order().is_empty() {
            Some("needs each group's rows in order")
        } else {
            call.function.is_holistic().then_some("needs every value of a group")
        }
    }

    /// The expressions that the calls read, each once.
    pub fn inputs(&self) -> Vec<Expr> {
        self.inputs.clone()
    }

    /// The input that exact quantiles of all rows read, if ranges of it can serve every call.
    pub fn ranked_input(&self) -> Option<usize> {
        let holistic = self.calls.iter().filter(|call| call.function.is_holistic());
        let value = holistic
            .clone()
            .next()
            .filter(|_| self.key_types.is_empty() && !self.is_order_sensitive())?
            .args
            .first()?;
        let is_served = |call: &AggregateCall| {
            matches!(call.function, AggregateFunction::Quantile(_)) && call.args[0] == *value && call.filter.is_none()
        };
        self.inputs.iter().position(|input| input == value).filter(|_| holistic.clone().all(is_served))
    }

    pub fn has_combiner(&self) -> bool {
        self.state_types.is_some()
    }

    /// Whether the rows of a group must reach the reducer in input order, so that a combiner must not span tasks.
    pub fn is_order_sensitive(&self) -> bool {
        self.calls.iter().any(|call| call.function.sees_order())
    }

    /// The keys, then the combiner's states, or without one, the inputs.
    pub fn shuffled_types(&self) -> Vec<DataType> {
        let values = self.state_types.clone().unwrap_or_else(|| self.inputs.iter().map(Expr::data_type).collect());
        [self.key_types.clone(), values].concat()
    }
}
