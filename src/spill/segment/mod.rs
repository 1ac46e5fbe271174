//! The shuffle's bytes. A *segment* holds the rows that one map buffer has for one bucket.
//!
//! ```text
//! segment = header, column…, 16 spare bytes
//! header  = length, rows, checksum, unpacked length or 0     four u32s
//! column  = form, has NULLs, width, base (8 or 16 bytes), [a byte per row: valid], cells, [text]
//! ```
//!
//! Cells are `width` bytes each, as few as the buffer's values need once `base` is taken off.
//! Every cell is stored and loaded as a whole 8 or 16 bytes, so columns are written in address
//! order, and the spare bytes take the last overhang. The format never outlives a job.

mod decode;
mod dictionary;
mod encode;

use std::sync::Arc;

use arrow::buffer::Buffer;
use arrow::datatypes::DataType;

use self::dictionary::Dictionary;
pub use self::encode::{Extent, MapBuffer};
use crate::error::{Error, Result};
use crate::storage::spill::SpillFile;

const HEADER_BYTES: usize = 16;
const SPARE_BYTES: usize = 16;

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
#[derive(Clone)]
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
}

fn field(segment: &[u8], index: usize) -> usize {
    u32::from_le_bytes(segment[4 * index..][..4].try_into().expect("four bytes")) as usize
}

fn set_field(segment: &mut [u8], index: usize, value: usize) {
    segment[4 * index..][..4].copy_from_slice(&(value as u32).to_le_bytes());
}

/// The bytes of the segment that `bytes` starts with.
pub fn length(bytes: &[u8]) -> usize {
    field(bytes, 0)
}

pub fn rows(segment: &[u8]) -> usize {
    field(segment, 1)
}

fn checksum(segment: &[u8]) -> usize {
    let mut hasher = crc32fast::Hasher::new_with_initial(rows(segment) as u32);
    hasher.update(&segment[12..]);
    hasher.finalize() as usize
}

/// Sets the checksum of a segment that is to leave memory.
pub fn seal(segment: &mut [u8]) {
    set_field(segment, 2, checksum(segment));
}

/// Appends `segment` to `out`, sealed, and compressed if that makes it smaller.
pub fn seal_compressed(segment: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    let packed = lz4_flex::block::compress(&segment[HEADER_BYTES..]);
    if HEADER_BYTES + packed.len() < segment.len() {
        out.extend_from_slice(&segment[..HEADER_BYTES]);
        out.extend_from_slice(&packed);
        set_field(&mut out[start..], 0, HEADER_BYTES + packed.len());
        set_field(&mut out[start..], 3, segment.len());
    } else {
        out.extend_from_slice(segment);
    }
    seal(&mut out[start..]);
}

/// Passes on each of the segments that `bytes` holds, which have never left memory.
pub fn split(bytes: &Buffer, visit: &mut dyn FnMut(Buffer) -> Result<()>) -> Result<()> {
    let mut start = 0;
    while start < bytes.len() {
        let length = length(&bytes[start..]);
        visit(bytes.slice_with_length(start, length))?;
        start += length;
    }
    Ok(())
}

/// Checks and unpacks the sealed segment that `bytes` starts with. `None` if it is damaged.
pub fn unseal(bytes: &Buffer) -> Option<Buffer> {
    let length = length(bytes.get(..HEADER_BYTES)?);
    let segment = bytes.get(..length).filter(|_| length >= HEADER_BYTES)?;
    if field(segment, 2) != checksum(segment) {
        return None;
    }
    if field(segment, 3) == 0 {
        return Some(bytes.slice_with_length(0, length));
    }
    let mut unpacked = vec![0; field(segment, 3)];
    unpacked[..HEADER_BYTES].copy_from_slice(&segment[..HEADER_BYTES]);
    lz4_flex::block::decompress_into(&segment[HEADER_BYTES..], &mut unpacked[HEADER_BYTES..]).ok()?;
    set_field(&mut unpacked, 0, field(segment, 3));
    set_field(&mut unpacked, 3, 0);
    Some(Buffer::from_vec(unpacked))
}

/// Passes on each of the sealed segments that `bytes` holds, unsealed.
pub fn split_sealed(
    bytes: &Buffer,
    damaged: &dyn Fn() -> Error,
    visit: &mut dyn FnMut(Buffer) -> Result<()>,
) -> Result<()> {
    let mut rest = bytes.clone();
    while !rest.is_empty() {
        visit(unseal(&rest).ok_or_else(damaged)?)?;
        rest.advance(length(&rest));
    }
    Ok(())
}

/// The sealed segment at `offset`, unsealed, and the bytes that it takes in the file.
pub fn read_one(file: &SpillFile, offset: u64) -> Result<(Buffer, u64)> {
    let mut header = [0; HEADER_BYTES];
    file.read_at(&mut header, offset)?;
    let mut bytes = vec![0; length(&header)];
    file.read_at(&mut bytes, offset)?;
    Ok((unseal(&Buffer::from_vec(bytes)).ok_or_else(|| file.damaged())?, length(&header) as u64))
}
