//! Parquet files, read and written a page at a time.
//!
//! Reading and writing are half the time of most jobs, so pages are coded here. The `parquet`
//! crate parses footers, and assembles nested columns from the pages that [`read`] gives it.

mod encoding;
#[cfg(fuzzing)]
pub mod fuzzing;
mod read;
mod snappy;
#[cfg(test)]
mod tests;
mod thrift;
mod write;

pub use read::{Conversions, Footer, Reader, metadata};
pub use write::ParquetFormat;

/// The first and last four bytes of a file.
const MAGIC: &[u8; 4] = b"PAR1";
