//! Typed scalar expressions, evaluated a batch at a time.

mod interface;
mod tree;

pub use interface::*;
pub use tree::{Comparison, Expr, SortKey};
