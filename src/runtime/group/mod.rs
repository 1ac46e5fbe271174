//! Runs GROUP BY: the combiner on the map side, and the reducers.

mod combiner;
mod hashed;
mod index;
mod keys;
mod large;
mod numbers;
mod reduction;
mod sorted;
#[cfg(test)]
mod tests;
mod texts;

pub use combiner::Combiner;
pub use hashed::HashReducer;
pub use keys::KeyTable;
pub use reduction::empty_result;
pub use sorted::SortedReducer;
