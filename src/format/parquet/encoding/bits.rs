//! Numbers of a fixed width in bits, packed from the low bit of each byte up.

/// The bits that `number` needs.
pub fn width(number: u64) -> usize {
    (u64::BITS - number.leading_zeros()) as usize
}

/// Appends `numbers`, each of which fits `width` bits, and pads the last byte with zeros.
#[inline(always)]
pub fn pack<T: Copy + Into<u64>>(numbers: &[T], width: usize, out: &mut Vec<u8>) {
    let (start, length) = (out.len(), (numbers.len() * width).div_ceil(8));
    out.resize(start + length + 8, 0);
    let mut packer = Packer::new(&mut out[start..]);
    let rest = match width {
        ..=7 => packer.put_joined::<8, T>(numbers, width),
        8..=14 => packer.put_joined::<4, T>(numbers, width),
        15..=28 => packer.put_joined::<2, T>(numbers, width),
        _ => numbers,
    };
    if width <= 56 {
        rest.iter().for_each(|&number| packer.put(number.into(), width));
    } else {
        for &number in rest {
            packer.put(number.into() & 0xffff_ffff, 32);
            packer.put(number.into() >> 32, width - 32);
        }
    }
    out.truncate(start + length);
}

/// Writes whole words, and so needs eight bytes to spare.
pub struct Packer<'a> {
    out: &'a mut [u8],
    at: usize,
    /// The `bits` bits, fewer than eight, that do not yet fill the byte at `at`.
    held: u64,
    bits: usize,
}

impl<'b> Packer<'b> {
    pub fn new(out: &'b mut [u8]) -> Self {
        Self { out, at: 0, held: 0, bits: 0 }
    }

    /// Takes `N` numbers at a time, since each step waits for the one before. Returns those left over.
    #[inline(always)]
    fn put_joined<'a, const N: usize, T: Copy + Into<u64>>(&mut self, numbers: &'a [T], width: usize) -> &'a [T] {
        let (groups, rest) = numbers.as_chunks::<N>();
        for group in groups {
            self.put(group.iter().rfold(0, |joined, &number| joined << width | number.into()), N * width);
        }
        rest
    }

    /// Takes up to 56 bits. Storing a whole word each time saves a branch.
    #[inline(always)]
    pub fn put(&mut self, number: u64, width: usize) {
        self.held |= number << self.bits;
        self.out[self.at..self.at + 8].copy_from_slice(&self.held.to_le_bytes());
        self.bits += width;
        self.at += self.bits / 8;
        self.held >>= self.bits & 56;
        self.bits &= 7;
    }
}

/// The number at position `index`. Bits past the end of `bytes` are zero.
#[inline(always)]
pub fn get(bytes: &[u8], width: usize, index: usize) -> u64 {
    let (at, shift) = (index * width / 8, index * width % 8);
    let mask = u64::MAX.unbounded_shr(64 - width as u32);
    let rest = bytes.get(at..).unwrap_or_default();
    match rest.first_chunk() {
        Some(word) if width <= 56 => u64::from_le_bytes(*word) >> shift & mask,
        _ => (padded(rest) >> shift) as u64 & mask,
    }
}

/// The first 16 bytes as one number, with zeros for those that are missing.
#[inline(always)]
pub fn padded(bytes: &[u8]) -> u128 {
    match bytes.first_chunk() {
        Some(word) => u128::from_le_bytes(*word),
        None => few_bytes(bytes),
    }
}

#[cold]
fn few_bytes(bytes: &[u8]) -> u128 {
    bytes.iter().rfold(0, |word, &byte| word << 8 | u128::from(byte))
}

/// How many bytes the two have in common at their start.
#[inline(always)]
pub fn same_bytes(left: &[u8; 32], right: &[u8; 32]) -> usize {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::*;
        let [left, right]: [[__m128i; 2]; 2] = [bytemuck::cast(*left), bytemuck::cast(*right)];
        // SAFETY: every such processor has SSE2.
        let same = |half: usize| unsafe { _mm_movemask_epi8(_mm_cmpeq_epi8(left[half], right[half])) };
        (same(0) | same(1) << 16).trailing_ones() as usize
    }
    #[cfg(not(target_arch = "x86_64"))]
    {
        let same = |at: usize| (padded(&left[at..]) ^ padded(&right[at..])).trailing_zeros() as usize / 8;
        if same(0) < 16 { same(0) } else { 16 + same(16) }
    }
}

/// Fills `out` with the numbers from position `first` on. `width` is at most 32.
pub fn unpack(bytes: &[u8], width: usize, first: usize, out: &mut [u32]) {
    // Eight numbers end on a byte, so the vector loop starts at a multiple of eight.
    let head = (first.wrapping_neg() % 8).min(out.len());
    let done =
        head + unpack_eights(bytes.get((first + head) / 8 * width..).unwrap_or_default(), width, &mut out[head..]);
    for at in (0..head).chain(done..out.len()) {
        out[at] = get(bytes, width, first + at) as u32;
    }
}

/// Unpacks as many numbers as vector instructions can, and returns their count.
#[cfg(target_arch = "x86_64")]
fn unpack_eights(bytes: &[u8], width: usize, out: &mut [u32]) -> usize {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    use crate::data::cpu::{VECTORS, Vectors};

    /// For each width, the bytes that each of eight lanes takes from its half, and its shift.
    static LANES: [([u32; 8], [u32; 8]); 26] = {
        let (mut table, mut at) = ([([0; 8], [0; 8]); 26], 0);
        while at < 26 * 8 {
            let (width, lane) = (at / 8, at % 8);
            let bit = (lane * width - lane / 4 * (width / 2) * 8) as u32;
            table[width].0[lane] = bit / 8 * 0x0101_0101 + 0x0302_0100;
            table[width].1[lane] = bit % 8;
            at += 1;
        }
        table
    };

    #[target_feature(enable = "avx2")]
    fn with_avx2(mut bytes: &[u8], width: usize, out: &mut [u32]) -> usize {
        let (picks, shifts): (__m256i, __m256i) = (cast(LANES[width].0), cast(LANES[width].1));
        let mask = _mm256_set1_epi32((1 << width) - 1);
        let mut done = 0;
        for eight in out.as_chunks_mut::<8>().0 {
            let Some(window) = bytes.first_chunk::<32>() else { break };
            let half = |at: usize| bytemuck::pod_read_unaligned(&window[at..at + 16]);
            let lanes = _mm256_shuffle_epi8(_mm256_set_m128i(half(width / 2), half(0)), picks);
            *eight = cast(_mm256_and_si256(_mm256_srlv_epi32(lanes, shifts), mask));
            bytes = &bytes[width..];
            done += 8;
        }
        done
    }

    if width >= LANES.len() || *VECTORS < Vectors::Avx2 {
        return 0;
    }
    // SAFETY: the processor has AVX2.
    unsafe { with_avx2(bytes, width, out) }
}

#[cfg(not(target_arch = "x86_64"))]
fn unpack_eights(_: &[u8], _: usize, _: &mut [u32]) -> usize {
    0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packs_from_the_low_bit() {
        let mut bytes = Vec::new();
        pack(&[0u32, 1, 2, 3, 4, 5, 6, 7], 3, &mut bytes);
        assert_eq!(bytes, [0b1000_1000, 0b1100_0110, 0b1111_1010]);
    }

    #[test]
    fn every_width_comes_back_from_every_start() {
        for width in 0..=64 {
            let numbers: Vec<_> =
                (1..=301u64).map(|n| n.wrapping_mul(0x9e37_79b9_7f4a_7c15).unbounded_shr(64 - width as u32)).collect();
            let mut bytes = Vec::new();
            pack(&numbers, width, &mut bytes);
            assert!((0..numbers.len()).all(|at| get(&bytes, width, at) == numbers[at]), "width {width}");
            for first in (0..20).filter(|_| width <= 32) {
                let mut out = vec![0; numbers.len() - first];
                unpack(&bytes, width, first, &mut out);
                assert!(out.iter().zip(&numbers[first..]).all(|(&a, &b)| u64::from(a) == b), "width {width}");
            }
        }
    }
}
