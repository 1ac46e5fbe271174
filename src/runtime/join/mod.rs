//! Hash joins: against a broadcast table in a map task, or of one partition in a reducer.
//!
//! One side is *built* into a table, and the other *probes* it. The right side is built unless
//! only the left fits in memory, so tables and probes know only the roles, not left and right.

mod bands;
mod bucket;
mod index;
mod key_set;
mod merge;
mod packing;
mod probe;
mod roles;
mod stage;
mod table;
#[cfg(test)]
mod tests;

pub use key_set::{Filtered, JoinKeys};
pub use merge::Merged;
pub use stage::{Built, Joined};
