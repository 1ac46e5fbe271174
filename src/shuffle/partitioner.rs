//! The partitioner that a Rust program can supply.

use arrow::array::ArrayRef;

use crate::error::Result;

/// Chooses each row's reducer, as Hadoop's `Partitioner` does.
///
/// Once registered under a name, it is used as `DISTRIBUTE BY name(key, …)`, with `reducers` set.
/// It is not called when there is one reducer.
pub trait Partitioner: Send + Sync {
    /// A number below `reducers` for each row of `keys`, the arguments' columns. Text arrives as
    /// `StringViewArray`. A row must get the same number every time that it is asked about.
    fn partition(&self, keys: &[ArrayRef], reducers: usize) -> Result<Vec<usize>>;
}
