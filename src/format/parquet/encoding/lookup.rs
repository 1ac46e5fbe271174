//! Dictionary codes turned into values of four or eight bytes, and moved apart for NULLs.

use crate::data::cpu::extend_prefetching;

/// The entry for each code, which must be in range.
pub fn look_up<T: bytemuck::Pod>(entries: &[T], codes: &[i32]) -> Vec<T> {
    let mut values = Vec::with_capacity(codes.len());
    #[cfg(target_arch = "x86_64")]
    if size_of_val(entries) <= REGISTER_BYTES && *crate::data::cpu::VECTORS == crate::data::cpu::Vectors::Avx512 {
        // SAFETY: the processor has the feature.
        unsafe { look_up_in_registers(entries, codes, &mut values) };
    }
    let Some(last) = entries.len().checked_sub(1) else { return values };
    let rest = &codes[values.len()..];
    extend_prefetching(
        &mut values,
        entries,
        rest,
        |code| code as usize,
        move |code| entries[(code as usize).min(last)],
    );
    values
}

/// For each byte, how many bits are set below each of its bits.
static RANKS: [[u8; 8]; 256] = {
    let (mut table, mut at) = ([[0; 8]; 256], 0);
    while at < 256 * 8 {
        table[at / 8][at % 8] = ((at / 8) & ((1 << (at % 8)) - 1)).count_ones() as u8;
        at += 1;
    }
    table
};

/// A word for each bit of `valid`: the next of `words` where it is set, and elsewhere one of them or 0.
pub fn expand(words: &[u32], valid: &[u8]) -> Vec<u32> {
    #[cfg(target_arch = "x86_64")]
    if *crate::data::cpu::VECTORS >= crate::data::cpu::Vectors::Avx2 {
        use std::arch::x86_64::*;

        use bytemuck::cast;
        #[target_feature(enable = "avx2,popcnt")]
        fn with_avx2(words: &[u32], valid: &[u8]) -> Vec<u32> {
            let places = |ranks| _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(i64::from_le_bytes(ranks)));
            expand_by(words, valid, |eight, ranks| cast(_mm256_permutevar8x32_epi32(cast(eight), places(ranks))))
        }
        // SAFETY: the processor has the features.
        return unsafe { with_avx2(words, valid) };
    }
    expand_by(words, valid, |eight, ranks| ranks.map(|rank| eight[usize::from(rank & 7)]))
}

#[inline(always)]
fn expand_by(mut words: &[u32], valid: &[u8], shuffle: impl Fn([u32; 8], [u8; 8]) -> [u32; 8]) -> Vec<u32> {
    let mut out = Vec::with_capacity(valid.len());
    for &byte in valid {
        let padded = || std::array::from_fn(|at| words.get(at).copied().unwrap_or(0));
        out.push(shuffle(words.first_chunk().copied().unwrap_or_else(padded), RANKS[usize::from(byte)]));
        words = words.get(byte.count_ones() as usize..).unwrap_or_default();
    }
    out.into_flattened()
}

/// A dictionary of up to this size is kept in vectors.
#[cfg(target_arch = "x86_64")]
const REGISTER_BYTES: usize = 512;

/// Fills the empty `values` as far as whole vectors go.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f")]
fn look_up_in_registers<T: bytemuck::Pod>(entries: &[T], codes: &[i32], values: &mut Vec<T>) {
    use std::arch::x86_64::*;

    assert!(matches!(size_of::<T>(), 4 | 8) && values.capacity() >= codes.len());
    let mut table = [0u8; REGISTER_BYTES];
    table[..size_of_val(entries)].copy_from_slice(bytemuck::cast_slice(entries));
    let lanes = 64 / size_of::<T>();
    // SAFETY: any bytes are a vector, and a `T`. Each round reads `lanes` codes that are there, and
    // writes as many values within the capacity.
    unsafe {
        let [a, b, c, d] = std::mem::transmute::<[u8; REGISTER_BYTES], [[__m512i; 2]; 4]>(table);
        for (round, codes) in codes.chunks_exact(lanes).enumerate() {
            // The halves of an eight-byte entry are looked up as two of four bytes.
            let words = if size_of::<T>() == 4 {
                _mm512_loadu_epi32(codes.as_ptr())
            } else {
                let codes = _mm512_cvtepu32_epi64(_mm256_loadu_si256(codes.as_ptr().cast()));
                let doubled = _mm512_or_si512(_mm512_slli_epi64(codes, 1), _mm512_slli_epi64(codes, 33));
                _mm512_or_si512(doubled, _mm512_set1_epi64(1 << 32))
            };
            let pick = |[low, high]: [__m512i; 2]| _mm512_permutex2var_epi32(low, words, high);
            let either = |bit, clear, set| {
                _mm512_mask_mov_epi32(clear, _mm512_test_epi32_mask(words, _mm512_set1_epi32(bit)), set)
            };
            let found = either(64, either(32, pick(a), pick(b)), either(32, pick(c), pick(d)));
            _mm512_storeu_si512(values.as_mut_ptr().add(round * lanes).cast(), found);
        }
        values.set_len(codes.len() / lanes * lanes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn words_land_on_the_set_bits(valid: Vec<u8>) {
            let is_set = |at: &usize| valid[at / 8] >> (at % 8) & 1 == 1;
            let places = Vec::from_iter((0..8 * valid.len()).filter(is_set));
            let words = Vec::from_iter(1..=places.len() as u32);
            let expanded = expand(&words, &valid);
            assert!(places.iter().map(|&at| &expanded[at]).eq(&words));
            assert_eq!(expanded, expand_by(&words, &valid, |eight, ranks| ranks.map(|rank| eight[usize::from(rank)])));
        }
    }

    #[test]
    fn dictionaries_of_every_size_give_their_entries() {
        for size in 1..140 {
            let codes: Vec<i32> = (0..size + 37).map(|row| row * 139 % size).collect();
            let wide = |code: i32| (code as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let narrow = |code: i32| wide(code) as u32;
            assert!(
                look_up(&Vec::from_iter((0..size).map(wide)), &codes).into_iter().eq(codes.iter().copied().map(wide))
            );
            assert!(
                look_up(&Vec::from_iter((0..size).map(narrow)), &codes)
                    .into_iter()
                    .eq(codes.iter().copied().map(narrow))
            );
        }
    }
}
