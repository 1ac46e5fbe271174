//! The logical plan, and the rewrites that make it cheaper.

mod tree;

pub use tree::*;
