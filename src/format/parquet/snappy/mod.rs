//! Snappy, Parquet's usual codec, which takes most of the time of reading or writing text.
//!
//! Unlike a library's, this decompressor can stop and resume, so that a page of any size is read
//! a cache's worth at a time; and this compressor can spend less effort where that loses little.

#[cfg(target_arch = "x86_64")]
mod avx512;
mod compress;
mod decompress;

pub use compress::{Compressor, Effort, store_prefix};
pub use decompress::Decompressor;

/// Nearly every compressor, ours too, starts afresh after this many bytes.
pub const BLOCK_BYTES: usize = 1 << 16;

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::encoding::varint;
    use super::*;

    /// Literals, runs and repeats of earlier bytes, `scale` times as long as drawn, and each in `splits` parts.
    fn text() -> impl Strategy<Value = Vec<u8>> {
        let parts = prop::collection::vec((any::<u64>(), 1..90usize, prop_oneof![0..20usize, 0..5000usize]), 0..60);
        (parts, prop_oneof![8 => Just(1), 1 => Just(70)], prop_oneof![3 => Just(1), 1 => 2..20usize]).prop_map(
            |(parts, scale, splits)| {
                let mut text: Vec<u8> = Vec::new();
                let split = |(seed, length, back): (u64, usize, usize)| {
                    (0..splits).map(move |part| (seed.rotate_left(part as u32), length / splits + 3, back + 7 * part))
                };
                for (seed, length, back) in parts.into_iter().flat_map(split) {
                    for step in 0..(length * scale) as u64 {
                        let fresh = (seed.wrapping_mul(step * step + 1) >> 40) as u8;
                        let repeats = seed % 3 > 0 && (1..=text.len()).contains(&back);
                        text.push(if repeats { text[text.len() - back] } else { fresh });
                    }
                }
                text
            },
        )
    }

    /// Decompresses block by block with no history, from input that comes `step` bytes at a time.
    fn decompress_in_blocks(bytes: &[u8], step: usize) -> Option<Vec<u8>> {
        let [best, portable] =
            [Decompressor::new(), Decompressor::portable()].map(|way| decompress_with(way, bytes, step));
        assert_eq!(best, portable);
        best
    }

    fn decompress_with(mut decompressor: Decompressor, bytes: &[u8], step: usize) -> Option<Vec<u8>> {
        let (mut at, mut text) = (0, Vec::new());
        let length = varint::read(bytes, &mut at)?.min(1 << 20) as usize;
        while text.len() < length {
            let (start, end) = (text.len(), length.min(text.len() + BLOCK_BYTES));
            while text.len() < end {
                let input = &bytes[at..bytes.len().min(at + step)];
                at += decompressor.run(input, &mut text, start..end).filter(|&taken| taken > 0)?;
            }
        }
        (at == bytes.len() && decompressor.is_idle()).then_some(text)
    }

    proptest! {
        #[test]
        fn the_library_reads_what_we_write(text in text(), cut in 0..300usize) {
            let parts = text.split_at(cut.min(text.len())).into();
            for effort in [Effort::Light, Effort::Full] {
                let mut compressor = Compressor::default();
                let bytes = compressor.compress(parts, effort);
                prop_assert_eq!(&snap::raw::Decoder::new().decompress_vec(bytes).unwrap(), &text);
                prop_assert_eq!(&decompress_in_blocks(bytes, 1 << 20).unwrap(), &text);
            }
            let stored = [store_prefix(text.len()), text.clone()].concat();
            prop_assert_eq!(&snap::raw::Decoder::new().decompress_vec(&stored).unwrap(), &text);
            prop_assert_eq!(&decompress_in_blocks(&stored, 1000).unwrap(), &text);
        }

        #[test]
        fn we_read_what_the_library_writes(text in text(), step in prop_oneof![5..500usize, Just(1 << 20)]) {
            let bytes = snap::raw::Encoder::new().compress_vec(&text).unwrap();
            prop_assert_eq!(decompress_in_blocks(&bytes, step), Some(text));
        }

        #[test]
        fn we_read_rising_numbers(first: u64, steps in prop::collection::vec(prop_oneof![30 => 1..4u64, 1 => 0..9000u64], 0..900)) {
            let numbers = steps.iter().scan(first >> 20, |sum, step| Some(std::mem::replace(sum, *sum + step)));
            let text: Vec<_> = numbers.flat_map(u64::to_le_bytes).collect();
            let bytes = snap::raw::Encoder::new().compress_vec(&text).unwrap();
            prop_assert_eq!(decompress_in_blocks(&bytes, 1 << 20), Some(text));
        }

        #[test]
        fn we_read_small_numbers(numbers in prop::collection::vec(any::<u64>(), 0..900), shift in 20..60u32, place: usize, byte: u8) {
            let text: Vec<_> = numbers.iter().flat_map(|number| (number >> shift).to_le_bytes()).collect();
            let mut bytes = snap::raw::Encoder::new().compress_vec(&text).unwrap();
            prop_assert_eq!(decompress_in_blocks(&bytes, 1 << 20), Some(text));
            if let Some(place) = place.checked_rem(bytes.len().saturating_sub(2)) {
                bytes[2 + place] = byte;
                prop_assert_eq!(decompress_in_blocks(&bytes, 1 << 20), snap::raw::Decoder::new().decompress_vec(&bytes).ok());
            }
        }

        #[test]
        fn we_refuse_what_the_library_refuses(text in text(), place: usize, byte: u8) {
            let mut bytes = snap::raw::Encoder::new().compress_vec(&text[..text.len().min(9000)]).unwrap();
            if let Some(place) = place.checked_rem(bytes.len().saturating_sub(2)) {
                bytes[2 + place] = byte;
                let expected = snap::raw::Decoder::new().decompress_vec(&bytes).ok();
                prop_assert_eq!(decompress_in_blocks(&bytes, 1 << 20), expected);
            }
        }
    }
}
