//! Sorts 64-bit words that fit the cache.

use crate::data::cpu::vectorized;

/// Up to this many words, comparing beats counting.
const FEW: usize = 96;
const MOST_DIGIT_BITS: u32 = 11;
const DIGITS: usize = 1 << MOST_DIGIT_BITS;

/// Sorts `words`, which must already be in order by their low `settled_bits` wherever the other bits tie.
///
/// Counting passes order the leading bits that vary, a few more than it takes to tell that many
/// words apart. The short stretches that still tie are then sorted on their own.
pub fn sort_words(words: &mut [u64], settled_bits: u32, scratch: &mut Vec<u64>) {
    if words.len() <= FEW {
        words.sort_unstable();
    } else if !words.is_sorted() {
        vectorized(
            #[inline(always)]
            || sort_by_counting(words, settled_bits, scratch),
        );
    }
}

#[inline(always)]
fn sort_by_counting(words: &mut [u64], settled_bits: u32, scratch: &mut Vec<u64>) {
    let first = words[0];
    let varying = words.iter().fold(0, |varying, word| varying | (word ^ first)) >> settled_bits << settled_bits;
    let (top, bottom) = (64 - varying.leading_zeros(), varying.trailing_zeros());
    let size_bits = words.len().ilog2();
    let widest = size_bits.min(MOST_DIGIT_BITS);
    let passes = (top - bottom).min(size_bits + 5).div_ceil(widest);
    let digit_bits = (top - bottom).div_ceil(passes).min(widest);
    let lowest = top.saturating_sub(passes * digit_bits).max(bottom);

    if scratch.len() < words.len() {
        scratch.resize(words.len(), 0);
    }
    let (mut from, mut to) = (&mut *words, &mut scratch[..]);
    to = &mut to[..from.len()];
    for pass in 0..passes {
        count_and_move(from, to, lowest + pass * digit_bits, digit_bits);
        std::mem::swap(&mut from, &mut to);
    }
    if passes % 2 == 1 {
        to.copy_from_slice(from);
    }
    if lowest > bottom {
        for_each_tie(words, lowest, |_, tied| match tied {
            [first, second] => (*first, *second) = ((*first).min(*second), (*first).max(*second)),
            _ => sort_words(tied, settled_bits, scratch),
        });
    }
}

/// Calls `visit` with each stretch of two or more words that agree above their low `bits`, and its start.
#[inline(always)]
pub fn for_each_tie(words: &mut [u64], bits: u32, mut visit: impl FnMut(usize, &mut [u64])) {
    let mut start = 0;
    while let Some(skipped) = first_tie(&words[start..], bits) {
        start += skipped;
        let length = words[start..].iter().take_while(|&word| (word ^ words[start]) >> bits == 0).count();
        visit(start, &mut words[start..start + length]);
        start += length;
    }
}

/// Ties are mostly rare, so it passes over blocks that have none with no branch for each word.
#[inline(always)]
fn first_tie(words: &[u64], bits: u32) -> Option<usize> {
    const BLOCK: usize = 16;
    let mut start = 0;
    while let Some(block) = words[start..].first_chunk::<{ BLOCK + 1 }>() {
        let ties = (0..BLOCK).fold(0u32, |ties, at| ties | u32::from((block[at] ^ block[at + 1]) >> bits == 0) << at);
        if ties != 0 {
            return Some(start + ties.trailing_zeros() as usize);
        }
        start += BLOCK;
    }
    words[start..].windows(2).position(|pair| (pair[0] ^ pair[1]) >> bits == 0).map(|at| start + at)
}

/// One stable counting pass.
#[inline(always)]
fn count_and_move(from: &[u64], to: &mut [u64], shift: u32, digit_bits: u32) {
    let mask = ((1 << digit_bits) - 1) & (DIGITS - 1);
    let mut places = [0u32; DIGITS];
    for word in from {
        places[(word >> shift) as usize & mask] += 1;
    }
    let mut total = 0;
    for place in &mut places[..=mask] {
        total += std::mem::replace(place, total);
    }
    for &word in from {
        let place = &mut places[(word >> shift) as usize & mask];
        to[*place as usize] = word;
        *place += 1;
    }
}
