//! Brings rows together: partition, sort, spill and merge. It knows no SQL.

mod compact;
mod keys;
mod map_output;
mod merge;
mod partitioner;
mod radix;
mod ranges;
mod reader;
mod sampler;
pub mod sizing;
mod sort;
mod sorter;
mod store;
#[cfg(test)]
mod tests;
mod writer;

pub use keys::{Keys, SortColumn, group_starts};
pub use merge::partition_point;
pub use partitioner::{Partitioner, hadoop_partitions};
pub use ranges::Ranges;
pub use reader::{Shuffled, Span};
pub use sampler::Sampler;
pub use sort::{RowSorter, sort_indices};
pub use sorter::Sorter;
pub use writer::{Bucketing, Shuffle, Writer};
