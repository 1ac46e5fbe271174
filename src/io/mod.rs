//! Tables to read and sinks to write: formats, files and the commit of output.

mod encode;
pub mod format;
pub mod manifest;
pub mod parquet;
pub mod sink;
pub mod source;
pub mod spill;
pub mod spool;
pub mod store;
mod tables;

pub use tables::{Format, Tables};
