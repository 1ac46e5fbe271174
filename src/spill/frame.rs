//! A *frame*: whole segments as they leave memory, with a checksum, and perhaps compressed.
//!
//! ```text
//! frame  = header, segments, as they are or as one LZ4 block
//! header = checksum, length, rows, the segments' length if they are compressed or else 0     four u32s
//! ```

use arrow::buffer::Buffer;

use super::segment;

pub const HEADER_BYTES: usize = 16;
/// LZ4 cannot expand its input by more.
const MOST_EXPANSION: usize = 255;

const CHECKSUM: usize = 0;
const LENGTH: usize = 1;
const ROWS: usize = 2;
const UNPACKED_LENGTH: usize = 3;

/// Appends a frame of `segments` to `out`. With `compress`, it is compressed if that makes it smaller.
pub fn append(out: &mut Vec<u8>, segments: &[&[u8]], compress: bool) {
    let (start, body) = (out.len(), out.len() + HEADER_BYTES);
    out.resize(body, 0);
    segments.iter().for_each(|segment| out.extend_from_slice(segment));
    let (rows, mut unpacked_length) = (segments.iter().map(|segment| segment::rows(segment)).sum(), 0);
    if compress {
        let packed = lz4_flex::block::compress(&out[body..]);
        if packed.len() < out.len() - body {
            unpacked_length = out.len() - body;
            out.truncate(body);
            out.extend_from_slice(&packed);
        }
    }
    let frame = &mut out[start..];
    for (at, value) in [(LENGTH, frame.len()), (ROWS, rows), (UNPACKED_LENGTH, unpacked_length)] {
        segment::set_field(frame, at, value);
    }
    segment::set_field(frame, CHECKSUM, checksum(frame));
}

fn checksum(frame: &[u8]) -> usize {
    crc32fast::hash(&frame[4..]) as usize
}

/// The bytes of the frame that `bytes` starts with, if they hold its header.
pub fn length(bytes: &[u8]) -> Option<usize> {
    Some(segment::field(bytes.get(..HEADER_BYTES)?, LENGTH).max(HEADER_BYTES))
}

/// Its rows, likewise.
pub fn rows(bytes: &[u8]) -> Option<usize> {
    Some(segment::field(bytes.get(..HEADER_BYTES)?, ROWS))
}

/// Takes the first frame off `frames`, unless it is cut short.
pub fn split_off(frames: &mut Buffer) -> Option<Buffer> {
    let length = length(frames).filter(|&length| length <= frames.len())?;
    let frame = frames.slice_with_length(0, length);
    frames.advance(length);
    Some(frame)
}

/// A frame's segments, or `None` if it is damaged.
pub fn open(frame: &Buffer) -> Option<Vec<Buffer>> {
    if length(frame)? != frame.len() || segment::field(frame, CHECKSUM) != checksum(frame) {
        return None;
    }
    let body = frame.slice(HEADER_BYTES);
    segment::split(match segment::field(frame, UNPACKED_LENGTH) {
        0 => body,
        length if length / MOST_EXPANSION > body.len() => return None,
        length => Buffer::from_vec(lz4_flex::block::decompress(&body, length).ok()?),
    })
}
