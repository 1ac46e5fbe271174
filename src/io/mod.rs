//! Tables to read and sinks to write: formats, files and the commit of output.

mod blocks;
mod cells;
mod csv;
mod encode;
mod files;
pub mod format;
mod json;
mod lines;
pub mod manifest;
mod opening;
pub mod parquet;
mod range;
#[cfg(feature = "s3")]
mod s3;
mod selection;
pub mod sink;
pub mod source;
pub mod spill;
pub mod spool;
pub mod store;
mod tables;

pub use opening::Format;
pub use tables::Tables;
