//! Brings rows together: partition, sort, spill and merge. It knows no SQL.

mod partitioner;

pub use partitioner::Partitioner;
