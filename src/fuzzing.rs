//! The inner parsers, for the targets in `fuzz/`. No other build has this module.

use arrow::array::ArrayRef;
use arrow::buffer::Buffer;

use crate::data::Batch;
use crate::error::Result;
pub use crate::format::parquet::fuzzing::*;
use crate::spill::segment::Codec;

/// Encodes a column as a segment, changes the bytes, and decodes them.
pub fn segment_round_trip(column: &ArrayRef, change: impl FnOnce(&mut Vec<u8>)) -> Result<ArrayRef> {
    let codec = Codec::portable(vec![column.data_type().clone()]);
    let mut segment = codec.encode(&Batch::new(vec![column.clone()], column.len()))?;
    change(&mut segment);
    Ok(codec.decode(&[Buffer::from_vec(segment)])?.columns.remove(0))
}
