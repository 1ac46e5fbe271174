//! Typed scalar expressions, evaluated a batch at a time.

mod tree;

pub use tree::{Comparison, Expr, SortKey};
