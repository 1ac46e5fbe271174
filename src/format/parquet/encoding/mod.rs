//! Parquet's encodings of integers, in both directions. A decoder gives `None` for bytes that are
//! damaged or end too soon.

pub mod bits;
pub mod delta;
pub mod hybrid;
pub mod lookup;
pub mod varint;
