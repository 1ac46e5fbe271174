//! Rows that may leave memory. Shuffles, sorts, stored tables and a cluster's tasks all use one format:
//! rows are encoded as [segments](segment), which are checksummed and compressed in [frames](frame).

pub mod frame;
pub mod segment;
pub mod spool;
mod stream;

pub use stream::{FrameReader, FrameWriter};
