//! The aggregate that a Rust program can supply.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use super::{AggregateCall, AggregateFunction};
use crate::data::Registered;
use crate::error::Result;
use crate::expr::Expr;

/// An aggregate function that is its own combiner, as in Hadoop.
///
/// Each map task folds its rows into one state for each group. The states are encoded, shuffled
/// and perhaps spilled; a reducer then merges those of a group, in input order, and finishes
/// them. So the result must not depend on how a group's rows are cut into stretches.
///
/// Once registered under a name, it is called like any aggregate: with `GROUP BY`, `DISTINCT`,
/// `FILTER`, `ORDER BY` or `OVER`.
pub trait Aggregate: Send + Sync + 'static {
    /// What is kept for one group. The default is the state of no rows.
    type State: Default + Send;

    /// The result's type for arguments of these types, or an error if they do not suit.
    /// Text is `Utf8View`, here and in every column.
    fn result_type(&self, args: &[DataType]) -> Result<DataType>;

    /// Folds each row `i` of `args`, NULLs included, into `states[groups[i]]`.
    fn update(&self, states: &mut [Self::State], groups: &[usize], args: &[ArrayRef]) -> Result<()>;

    /// Adds `later`, the state of rows that follow those of `state`.
    fn merge(&self, state: &mut Self::State, later: Self::State) -> Result<()>;

    /// One value of `result_type` for each state.
    fn finish(&self, states: Vec<Self::State>, result_type: &DataType) -> Result<ArrayRef>;

    /// The bytes that a state holds on the heap, which count towards the memory limit.
    fn heap_bytes(&self, state: &Self::State) -> usize;

    /// Appends the state to `bytes`.
    fn encode(&self, state: &Self::State, bytes: &mut Vec<u8>);

    /// Reads back what [`Aggregate::encode`] wrote.
    fn decode(&self, bytes: &[u8]) -> Result<Self::State>;
}

/// An [`Aggregate`] whose type of state is hidden, so that a plan can hold it.
pub trait ErasedAggregate: Send + Sync {
    fn result_type(&self, args: &[DataType]) -> Result<DataType>;
}

impl<A: Aggregate> ErasedAggregate for A {
    fn result_type(&self, args: &[DataType]) -> Result<DataType> {
        Aggregate::result_type(self, args)
    }
}

/// What a session keeps of an [`Aggregate`].
pub type CustomAggregate = Registered<dyn ErasedAggregate>;

pub fn register(name: &str, aggregate: impl Aggregate) -> CustomAggregate {
    Registered { name: name.into(), code: Arc::new(aggregate) }
}

pub fn custom_call(custom: &CustomAggregate, args: Vec<Expr>) -> Result<AggregateCall> {
    let types: Vec<_> = args.iter().map(Expr::data_type).collect();
    let data_type = custom.code.result_type(&types).map_err(|error| error.within(&custom.name))?;
    Ok(AggregateCall::new(AggregateFunction::Custom(custom.clone()), args, data_type))
}
