//! Runs GROUP BY: the combiner on the map side, and the reducers.

mod combiner;
mod hashed;
mod index;
mod keys;
mod large;
mod numbers;
mod quantiles;
mod reduction;
mod sorted;
#[cfg(test)]
mod tests;
mod texts;

pub use combiner::Combiner;
pub use hashed::HashReducer;
pub use keys::KeyTable;
pub use quantiles::QuantileReducer;
pub use reduction::{empty_result, merge_in_order};
pub use sorted::SortedReducer;
