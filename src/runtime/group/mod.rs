//! Runs GROUP BY: the combiner on the map side, and the reducers.

mod combiner;
mod index;
mod keys;
mod large;
mod numbers;
mod piece;
mod reduction;
mod sorted;
#[cfg(test)]
mod tests;
mod texts;

pub use combiner::Combiner;
pub use keys::KeyTable;
pub use piece::PieceReducer;
pub use reduction::empty_result;
pub use sorted::SortedReducer;
