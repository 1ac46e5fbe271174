//! Typed scalar expressions, evaluated a batch at a time.
//!
//! The binder builds an [`Expr`] with [`call`], [`cast`], [`compare`] and their like, which insert
//! every conversion. Rewrites fold and inspect it. A task compiles it to a [`Program`].

mod analyze;
mod args;
mod bits;
mod bounds;
pub mod calendar;
mod cast;
mod coerce;
mod display;
pub mod format;
mod function;
mod lambda;
mod member;
mod order;
pub mod parse;
mod program;
#[cfg(test)]
mod tests;
mod time_format;
mod tree;
pub mod word;

pub use bounds::Bounds;
pub use cast::cast_column;
pub use coerce::{cast, common_type, comparable, compare, in_list, unify, without_json};
#[cfg(test)]
pub use function::sections;
pub use function::{
    Function, aggregate_named, call, call_with_lambda, functions, is_function, seed_random, start_clock, struct_pack,
};
pub use program::Program;
pub use time_format::TimeFormat;
pub use tree::{Comparison, Expr, SortKey};
