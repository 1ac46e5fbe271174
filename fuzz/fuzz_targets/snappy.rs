//! Our Snappy agrees with the `snap` crate, in both directions.

#![no_main]

use mrsql::fuzzing::{snappy_compress, snappy_decompress};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [step, bytes @ ..] = data else { return };
    let ours = snappy_decompress(bytes, 16 + 4 * usize::from(*step));
    if snap::raw::decompress_len(bytes).is_ok_and(|length| length <= 1 << 20)
        && let (Some(ours), Ok(theirs)) = (ours, snap::raw::Decoder::new().decompress_vec(bytes))
    {
        assert_eq!(ours, theirs);
    }
    for packed in snappy_compress(bytes) {
        assert_eq!(snap::raw::Decoder::new().decompress_vec(&packed).unwrap(), bytes);
        assert_eq!(snappy_decompress(&packed, packed.len()).unwrap(), bytes);
    }
});
