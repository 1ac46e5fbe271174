//! Rows that may leave memory. Shuffles, sorts, stored tables and a cluster's tasks all use one format.

pub mod segment;
pub mod spool;
