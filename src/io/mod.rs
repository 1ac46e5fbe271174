//! Tables to read and sinks to write: formats, files and the commit of output.

pub mod format;
pub mod parquet;
pub mod sink;
pub mod source;
pub mod spill;
pub mod store;
mod tables;

pub use tables::{Format, Tables};
