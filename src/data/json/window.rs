//! Sixteen bytes of text at a time. Most of JSON's tokens are shorter, so one look finds their end with no branch.

pub const BYTES: usize = 16;

/// The bytes from `at` on, with zeros for those past the end.
#[inline(always)]
pub fn load(text: &[u8], at: usize) -> u128 {
    if let Some(bytes) = text.get(at..at + BYTES) {
        return u128::from_le_bytes(bytes.try_into().expect("the range has that length"));
    }
    match text.last_chunk() {
        Some(&last) => u128::from_le_bytes(last).unbounded_shr(8 * (at + BYTES - text.len()).min(BYTES) as u32),
        None => text.get(at..).unwrap_or_default().iter().rfold(0, |window, &byte| window << 8 | u128::from(byte)),
    }
}

/// A bit for each byte from `low` to `high`.
#[inline(always)]
pub fn between(window: u128, low: u8, high: u8) -> u32 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has SSE2, and these touch no memory.
    unsafe {
        use std::arch::x86_64::*;
        let above = _mm_sub_epi8(bytemuck::cast(window), _mm_set1_epi8(low as i8));
        _mm_movemask_epi8(_mm_cmpeq_epi8(_mm_min_epu8(above, _mm_set1_epi8((high - low) as i8)), above)) as u32
    }
    #[cfg(not(target_arch = "x86_64"))]
    between_portably(window, low, high)
}

#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline(always)]
fn between_portably(window: u128, low: u8, high: u8) -> u32 {
    window.to_le_bytes().iter().rfold(0, |bits, byte| bits << 1 | u32::from((low..=high).contains(byte)))
}

#[inline(always)]
pub fn equal(window: u128, byte: u8) -> u32 {
    between(window, byte, byte)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_window_is_its_bytes(text in prop::collection::vec(any::<u8>(), 0..40), at in 0usize..50, low: u8, high: u8) {
            let (window, low, high) = (super::load(&text, at), low.min(high), low.max(high));
            prop_assert_eq!(window.to_le_bytes(), std::array::from_fn(|step| text.get(at + step).copied().unwrap_or(0)));
            prop_assert_eq!(super::between(window, low, high), super::between_portably(window, low, high));
        }
    }
}
