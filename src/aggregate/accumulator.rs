//! The states of some aggregate calls, for many groups at once.

use arrow::datatypes::DataType;

use super::AggregateCall;
use crate::data::Batch;
use crate::error::{Error, Result};
use crate::expr::Expr;

/// Groups are numbered from 0. Calls share what they can, such as the total under `sum` and `avg`.
pub struct Accumulator;

impl Accumulator {
    /// Refuses DISTINCT. The caller feeds rows in each call's [`AggregateCall::required_order`].
    pub fn new(_calls: &[AggregateCall]) -> Result<Self> {
        Err(Error::unsupported("aggregation"))
    }

    /// The columns that [`Accumulator::update`] takes: arguments, filters and sort keys, each once.
    pub fn inputs(&self) -> &[Expr] {
        &[]
    }

    pub fn state_types(&self) -> Vec<DataType> {
        Vec::new()
    }

    /// Adds groups with no rows, up to `groups` in all.
    pub fn grow(&mut self, _groups: usize) {}

    /// Grows to `groups` groups, and folds row `i` into group `ids[i]`.
    pub fn update(&mut self, _inputs: &Batch, _ids: &[u32], _groups: usize) -> Result<()> {
        Ok(())
    }

    /// As [`Accumulator::update`], for the states of rows that follow those already folded.
    pub fn merge(&mut self, _states: &Batch, _ids: &[u32], _groups: usize) -> Result<()> {
        Ok(())
    }

    /// One row for each group. The accumulator is then as new.
    pub fn take_states(&mut self) -> Result<Batch> {
        Ok(Batch::empty(&[]))
    }

    /// The state that each row would have as a group of its own.
    pub fn states_of_rows(&mut self, inputs: &Batch) -> Result<Batch> {
        Ok(inputs.clone())
    }

    /// One column for each call, and one row for each state.
    pub fn finish(&self, states: &Batch) -> Result<Batch> {
        Ok(states.clone())
    }

    pub fn bytes(&self) -> usize {
        0
    }
}
