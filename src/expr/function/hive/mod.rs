//! The functions of Hive and Spark SQL that DuckDB lacks, most of them as spellings of others.
//!
//! They give Spark's values, and as in Hive, NULL for an argument that makes no sense.

pub mod collection;
pub mod general;
mod hints;
pub mod overload;
mod pattern;
pub mod text;
pub mod time;

pub use general::PARTITION_ID;
pub use hints::spelling_of;
pub use overload::overload;
