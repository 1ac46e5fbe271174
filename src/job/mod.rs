//! Compiles a plan to MapReduce stages, and explains them.

mod compile;
mod dynamic_filters;
mod exchange;
mod explain;
mod group;
mod grouped;
mod join;
mod ordered;
mod partition;
mod requirement;
mod rows;
mod splits;
mod stage;
mod transform;
mod window;

pub use compile::{OutputShape, compile, compile_orderings};
pub use explain::explain;
pub use group::Grouping;
pub use join::{JoinSide, JoinSpec};
pub use ordered::{InPlace, MergeJoin};
pub use stage::*;
pub use window::Windowing;
