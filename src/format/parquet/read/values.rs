//! The values of one page, NULLs left out, as arrays of their physical type.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{BooleanBuffer, Buffer, ScalarBuffer};
use arrow::datatypes::ArrowNativeType;
use parquet::basic::{Encoding, Type};

use super::body::Body;
use super::convert::Leaf;
use super::damaged;
use super::text::{Listed, read_plain, skip_plain};
use crate::error::{Error, Result};
use crate::format::parquet::encoding::{delta, hybrid};

/// A place in the values of the open page.
pub enum Values {
    Plain,
    /// Positions in the dictionary, which are read as an `Int32Array`.
    Codes(hybrid::Decoder, Buffer),
    Listed(Listed),
    /// What is left of a page that was decoded whole.
    Decoded(ArrayRef),
}

impl Values {
    /// Starts on `count` values, which are all that is left of `body`.
    pub fn open(body: &mut Body, encoding: Encoding, count: usize, leaf: &Leaf) -> Result<Self> {
        use Encoding::*;
        let whole = |body: &mut Body| body.admit(count * leaf.width.max(1)).and_then(|()| body.take_rest());
        let decoded: Option<ArrayRef> = match (encoding, leaf.physical) {
            _ if count == 0 => return Ok(Self::Plain),
            (PLAIN_DICTIONARY | RLE_DICTIONARY, _) => {
                let decoder = hybrid::Decoder::new(body.take(1)?[0].into()).ok_or_else(undecodable)?;
                return Ok(Self::Codes(decoder, body.take_rest()?));
            }
            (PLAIN, Type::BOOLEAN) => {
                Some(Arc::new(BooleanArray::from(BooleanBuffer::new(body.take(count.div_ceil(8))?, 0, count))))
            }
            (PLAIN, _) => return Ok(Self::Plain),
            (DELTA_LENGTH_BYTE_ARRAY | DELTA_BYTE_ARRAY, Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY) => {
                return Ok(Self::Listed(Listed::open(body, count, encoding == DELTA_BYTE_ARRAY)?));
            }
            (RLE, Type::BOOLEAN) => {
                body.take(4)?;
                hybrid::decode_bits(&whole(body)?, count).map(|bits| Arc::new(BooleanArray::from(bits)) as _)
            }
            (DELTA_BINARY_PACKED, Type::INT32) => delta::decode(&whole(body)?, count)
                .map(|(numbers, _)| Arc::new(Int32Array::new(numbers.into(), None)) as _),
            (DELTA_BINARY_PACKED, Type::INT64) => delta::decode(&whole(body)?, count)
                .map(|(numbers, _)| Arc::new(Int64Array::new(numbers.into(), None)) as _),
            (BYTE_STREAM_SPLIT, _) if leaf.width > 0 => {
                let streams = body.take(count * leaf.width)?;
                let mut bytes = vec![0; streams.len()];
                for (place, stream) in streams.chunks_exact(count).enumerate() {
                    bytes.chunks_exact_mut(leaf.width).zip(stream).for_each(|(value, &byte)| value[place] = byte);
                }
                Some(fixed(bytes.into(), count, leaf)?)
            }
            _ => return Err(Error::unsupported(format_args!("the {encoding} encoding of {}", leaf.physical))),
        };
        decoded.map(Self::Decoded).ok_or_else(undecodable)
    }

    /// Passes over `count` values, which the page must have. Those that must be decoded go `step` at a time.
    pub fn skip(&mut self, body: &mut Body, count: usize, step: usize, leaf: &Leaf) -> Result<()> {
        match self {
            Self::Plain if leaf.physical == Type::BYTE_ARRAY => skip_plain(body, count),
            Self::Plain => body.skip(count * leaf.width),
            Self::Codes(decoder, bytes) => decoder.skip(bytes, count).ok_or_else(undecodable),
            _ => (0..count).step_by(step).try_for_each(|done| self.read(body, step.min(count - done), leaf).map(drop)),
        }
    }

    /// Passes over the next `count` values, and gives those at the ascending `places` among them.
    pub fn pick(&mut self, body: &mut Body, count: usize, places: Vec<u32>, leaf: &Leaf) -> Result<ArrayRef> {
        if let Self::Codes(decoder, bytes) = self {
            let codes = decoder.pick(bytes, count, &places).ok_or_else(undecodable)?;
            return Ok(Arc::new(Int32Array::new(Buffer::from_vec(codes).into(), None)));
        }
        Ok(arrow::compute::take(&self.read(body, count, leaf)?, &UInt32Array::from(places), None)?)
    }

    /// The next `count` values, which the page must have.
    pub fn read(&mut self, body: &mut Body, count: usize, leaf: &Leaf) -> Result<ArrayRef> {
        match self {
            Self::Plain if leaf.physical == Type::BYTE_ARRAY => read_plain(body, count, leaf.is_text()),
            Self::Plain => fixed(body.take(count * leaf.width)?, count, leaf),
            Self::Codes(decoder, bytes) => {
                let mut codes = vec![0; count];
                decoder.read(bytes, &mut codes).ok_or_else(undecodable)?;
                Ok(Arc::new(Int32Array::new(Buffer::from_vec(codes).into(), None)))
            }
            Self::Listed(listed) => listed.read(body, count, leaf.is_text()),
            Self::Decoded(rest) => {
                let values = rest.slice(0, count);
                *rest = rest.slice(count, rest.len() - count);
                Ok(values)
            }
        }
    }
}

/// `count` values of a fixed width.
fn fixed(bytes: Buffer, count: usize, leaf: &Leaf) -> Result<ArrayRef> {
    fn aligned<T: ArrowNativeType>(bytes: Buffer) -> ScalarBuffer<T> {
        if bytes.as_ptr().cast::<T>().is_aligned() { bytes } else { Buffer::from_slice_ref(bytes.as_slice()) }.into()
    }
    Ok(match leaf.physical {
        Type::INT32 => Arc::new(Int32Array::new(aligned(bytes), None)),
        Type::INT64 => Arc::new(Int64Array::new(aligned(bytes), None)),
        Type::FLOAT => Arc::new(Float32Array::new(aligned(bytes), None)),
        Type::DOUBLE => Arc::new(Float64Array::new(aligned(bytes), None)),
        _ => Arc::new(FixedSizeBinaryArray::try_new_with_len(leaf.width as i32, bytes, None, count)?),
    })
}

pub fn undecodable() -> Error {
    damaged("a page's values cannot be decoded")
}
