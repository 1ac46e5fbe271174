//! File formats: bytes to batches, and back.

pub mod csv;
pub mod ipc;
pub mod json;
pub mod opening;
pub mod parquet;
pub mod statistics;
pub mod text;
pub mod writer;

pub use opening::Format;
