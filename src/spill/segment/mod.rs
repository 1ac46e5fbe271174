//! Rows as bytes. A *segment* holds the rows that one map buffer has for one bucket.
//!
//! ```text
//! segment = header, column…, 16 spare bytes
//! header  = length, rows     two u32s
//! column  = form, has NULLs, width, base (8 or 16 bytes), [a byte per row: valid], cells, [text]
//! ```
//!
//! Cells are `width` bytes each, as few as the buffer's values need once `base` is taken off.
//! Every cell is stored and loaded as a whole 8 or 16 bytes, so columns are written in address
//! order, and the spare bytes take the last overhang. The format never outlives a session.
//!
//! Decoding trusts nothing: any bytes give valid columns or an error.

mod decode;
mod dictionary;
mod encode;

use std::sync::Arc;

use arrow::buffer::Buffer;
use arrow::datatypes::DataType;

use self::dictionary::Dictionary;
pub use self::encode::{Extent, MapBuffer};
use crate::data::Batch;
use crate::error::Result;

const HEADER_BYTES: usize = 8;
const SPARE_BYTES: usize = 16;
/// More than any map buffer holds. Equal values take no bytes, so a segment's length does not bound its rows.
const MOST_ROWS: usize = 1 << 25;

/// What a column's cells mean.
mod form {
    /// The number less the base.
    pub const NUMBER: u8 = 0;
    /// A length byte and up to twelve bytes of text.
    pub const SHORT: u8 = 1;
    /// The length, less the base, of text that follows the cells.
    pub const LONG: u8 = 2;
    /// A place in the shuffle's dictionary.
    pub const CODE: u8 = 3;
}

/// Encodes and decodes the rows of one shuffle.
#[derive(Debug, Clone)]
pub struct Codec {
    types: Arc<[DataType]>,
    /// One for each column, if segments may refer to them.
    dictionaries: Option<Arc<[Dictionary]>>,
}

impl Codec {
    /// Segments that any process can read, given the types.
    pub fn portable(types: Vec<DataType>) -> Self {
        Self { types: types.into(), dictionaries: None }
    }

    /// Segments that only this codec can read, since text of few distinct values stays coded.
    pub fn local(types: Vec<DataType>) -> Self {
        Self { dictionaries: Some(types.iter().map(|_| Dictionary::default()).collect()), types: types.into() }
    }

    pub fn types(&self) -> &[DataType] {
        &self.types
    }

    /// One segment of all these rows, which are not none.
    pub fn encode(&self, rows: &Batch) -> Result<Vec<u8>> {
        let mut buffer = MapBuffer::new(self.clone(), usize::MAX);
        buffer.push(rows, &vec![0; rows.rows])?;
        Ok(buffer.encode(1)?.0)
    }
}

/// One of the `u32`s that `header` starts with.
pub(super) fn field(header: &[u8], index: usize) -> usize {
    u32::from_le_bytes(header[4 * index..][..4].try_into().expect("four bytes")) as usize
}

pub(super) fn set_field(header: &mut [u8], index: usize, value: usize) {
    header[4 * index..][..4].copy_from_slice(&(value as u32).to_le_bytes());
}

pub fn rows(segment: &[u8]) -> usize {
    field(segment, 1)
}

/// The segments that `bytes` holds, or `None` if their lengths do not add up.
pub fn split(mut bytes: Buffer) -> Option<Vec<Buffer>> {
    let mut segments = Vec::new();
    while !bytes.is_empty() {
        let length = field(bytes.get(..HEADER_BYTES)?, 0);
        segments.push((HEADER_BYTES..=bytes.len()).contains(&length).then(|| bytes.slice_with_length(0, length))?);
        bytes.advance(length);
    }
    Some(segments)
}
