//! Typed scalar expressions, evaluated a batch at a time.
//!
//! The binder builds an [`Expr`] with [`call`], [`cast`], [`compare`] and their like, which insert
//! every conversion. Rewrites fold and inspect it. A task compiles it to a [`Program`].
//!
//! Aggregates stand between two parts of this module: their calls are made of [`tree`] and [`coerce`],
//! and the table of functions runs them on lists.

mod analyze;
mod args;
mod bits;
mod bounds;
pub mod calendar;
mod cast;
pub mod coerce;
mod collation;
mod custom;
mod display;
pub mod format;
pub mod function;
mod gather;
mod lambda;
mod limit;
mod member;
mod memo;
mod order;
pub mod parse;
mod program;
mod projection;
mod regex;
mod statement;
#[cfg(test)]
mod tests;
mod time_format;
pub mod tree;
pub mod word;
mod zone;

pub use bounds::Bounds;
pub use cast::{cast_column, conform, in_zone};
pub use coerce::{cast, common_type, comparable, compare, in_list, unify, without_json};
pub use collation::{collate, collation_of, marked, own_key, shared_collation, unmarked};
pub use custom::{CustomFunction, ScalarFunction, custom_call};
pub use function::hive_spelling;
pub use function::{Function, PARTITION_ID, begin_task, call, call_with_lambda, functions, is_function, struct_pack};
#[cfg(test)]
pub use function::{overloads, sections};
pub use limit::set_budget;
pub use program::Program;
pub use projection::{Projection, repeat_rows, unshare_rows};
pub use statement::begin_statement;
pub use time_format::TimeFormat;
pub use tree::{Comparison, Expr, SortKey};
pub use zone::Zone;
