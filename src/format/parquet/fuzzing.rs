//! Snappy and Thrift by themselves, for the fuzz targets.

use super::encoding::varint;
use super::snappy::{Compressor, Decompressor, Effort};
use super::thrift;

/// The length of the struct that the bytes start with.
pub fn thrift_length(bytes: &[u8]) -> Option<usize> {
    thrift::hide_lists(&mut bytes.to_vec(), &[4, 0, 1]);
    thrift::read_numbers(bytes, &mut |_, _| {})
}

/// The bytes, compressed with each effort.
pub fn snappy_compress(bytes: &[u8]) -> Vec<Vec<u8>> {
    let (first, second) = bytes.split_at(bytes.len() / 3);
    [Effort::Light, Effort::Full].map(|effort| Compressor::default().compress([first, second], effort).to_vec()).into()
}

/// At most a MiB, from input that comes `step` bytes at a time. The vector and the portable code must agree.
pub fn snappy_decompress(bytes: &[u8], step: usize) -> Option<Vec<u8>> {
    let [best, portable] = [Decompressor::new(), Decompressor::portable()].map(|mut decompressor| {
        let (mut at, mut text) = (0, Vec::new());
        let length = varint::read(bytes, &mut at)?.min(1 << 20) as usize;
        while text.len() < length {
            at += decompressor
                .run(&bytes[at..bytes.len().min(at + step)], &mut text, 0..length)
                .filter(|&taken| taken > 0)?;
        }
        (at == bytes.len() && decompressor.is_idle()).then_some(text)
    });
    assert_eq!(best, portable);
    best
}
