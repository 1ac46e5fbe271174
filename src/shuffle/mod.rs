//! Brings rows together: partition, sort, spill and merge. It knows no SQL.
//!
//! Map tasks write through a [`Shuffle`], which ends as a [`Shuffled`], which reducers read in [`Span`]s.

mod bucketing;
mod compact;
mod keys;
mod map_output;
mod merge;
mod partitioner;
mod partitions;
mod radix;
mod ranges;
mod reader;
mod runs;
mod sampler;
mod shuffled;
pub mod sizing;
mod sort;
mod sorter;
mod spill;
mod store;
#[cfg(test)]
mod tests;
mod writer;

pub use bucketing::{Bucketing, RangeBucketing};
pub use keys::{Keys, SortColumn, group_starts};
pub use merge::partition_point;
pub use partitioner::{Partitioner, hadoop_partitions};
pub use ranges::Ranges;
pub use reader::SpanReader;
pub use runs::RunMerger;
pub use sampler::Sampler;
pub use shuffled::{Shuffled, Span};
pub use sort::sort_indices;
pub use sorter::Sorter;
pub use writer::{Shuffle, Writer};
