//! Finds the ends of a block's fields, 64 bytes at a time.
//!
//! It takes regular text only: every quote opens a field, closes one or is doubled inside one,
//! and every CR outside quotes comes before an LF. Anything else is left to [`Dialect`](super::dialect::Dialect).

const CHUNK: usize = 64;
/// A chunk may write this many entries, of which only its own count.
const SLOTS: usize = CHUNK;

type Chunk = [u8; CHUNK];

/// A block of text, and the bytes that mean something in it.
#[derive(Clone, Copy)]
pub struct Text<'a> {
    /// At least 63 bytes longer than `length`.
    pub bytes: &'a [u8],
    pub length: usize,
    pub delimiter: u8,
    pub quote: Option<u8>,
}

/// What a regular block holds, its unfinished last row included.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tokens {
    /// The delimiters and LFs outside quotes.
    pub fields: usize,
    pub lines: usize,
    pub has_quotes: bool,
    pub has_doubled_quotes: bool,
    pub has_returns: bool,
}

/// Writes the place of each field's end to `ends[1..]`, after a `u32::MAX`. `ends` only ever grows.
pub type Tokenizer = fn(Text, ends: &mut Vec<u32>) -> Option<Tokens>;

/// Those that this processor can run, the quickest first.
pub fn tokenizers() -> Vec<Tokenizer> {
    let mut tokenizers: Vec<Tokenizer> = Vec::new();
    #[cfg(target_arch = "x86_64")]
    {
        use crate::data::cpu::{VECTORS, Vectors};
        if *VECTORS >= Vectors::Avx512 {
            // SAFETY: the processor has the instructions.
            tokenizers.push(|text, ends| unsafe { x86::avx512(text, ends) });
        }
        if *VECTORS >= Vectors::Avx2 {
            // SAFETY: the processor has the instructions.
            tokenizers.push(|text, ends| unsafe { x86::avx2(text, ends) });
        }
        // SAFETY: every x86-64 processor has SSE2.
        tokenizers.push(|text, ends| unsafe { x86::sse2(text, ends) });
    }
    #[cfg(all(target_arch = "aarch64", target_endian = "little"))]
    // SAFETY: every AArch64 processor has NEON.
    tokenizers.push(|text, ends| unsafe { neon(text, ends) });
    tokenizers.push(|text, ends| scan(text, ends, find_in_words, list_bits));
    tokenizers
}

/// `find` gives a bit for each byte that equals another; `list` writes `base` plus the place of each bit.
#[inline(always)]
fn scan(
    text: Text,
    ends: &mut Vec<u32>,
    find: impl Fn(&Chunk, u8) -> u64,
    list: impl Fn(u64, u32, &mut [u32; SLOTS]),
) -> Option<Tokens> {
    let (quote, any_quote) = text.quote.map_or((0, 0), |quote| (quote, u64::MAX));
    let (mut state, mut lines_seen, mut count, mut last_ends) = (Quoting::default(), 0, 1, u64::MAX);
    let chunks = &text.bytes.as_chunks::<CHUNK>().0[..text.length.div_ceil(CHUNK)];
    let last_valid = u64::MAX >> (text.length.wrapping_neg() % CHUNK);
    if ends.is_empty() {
        ends.push(0);
    }
    let mut slots = &mut ends[..];
    slots[0] = u32::MAX;
    for (index, chunk) in chunks.iter().enumerate() {
        let valid = if index + 1 == chunks.len() { last_valid } else { u64::MAX };
        let mut lines = find(chunk, b'\n') & valid;
        let mut field_ends = find(chunk, text.delimiter) & valid | lines;
        let (quotes, returns) = (find(chunk, quote) & any_quote, find(chunk, b'\r'));
        if quotes | returns | state.pending != 0 {
            let starts = field_ends << 1 | last_ends >> 63;
            let outside = !state.step(Masks { quotes, returns, lines, field_ends, starts, valid })?;
            (lines, field_ends) = (lines & outside, field_ends & outside);
        }
        if slots.len() < count + SLOTS {
            slots = grow(ends);
        }
        list(field_ends, (index * CHUNK) as u32, slots[count..].first_chunk_mut()?);
        count += field_ends.count_ones() as usize;
        (lines_seen, last_ends) = (lines_seen + lines.count_ones() as usize, field_ends);
    }
    let [has_quotes, has_doubled_quotes, has_returns] = state.seen.map(|bits| bits != 0);
    Some(Tokens { fields: count - 1, lines: lines_seen, has_quotes, has_doubled_quotes, has_returns })
}

#[cold]
fn grow(ends: &mut Vec<u32>) -> &mut [u32] {
    ends.resize(ends.len() * 3 / 2 + 4096, 0);
    ends
}

/// One bit for each byte of a chunk.
struct Masks {
    quotes: u64,
    returns: u64,
    lines: u64,
    field_ends: u64,
    /// The bytes that follow a field's end.
    starts: u64,
    /// The bytes that are part of the block.
    valid: u64,
}

#[derive(Default)]
struct Quoting {
    /// About the last chunk's last byte. Bit 0: it is inside quotes; 1: it closes them; 2: it is a CR.
    pending: u64,
    /// Quotes, doubled quotes and CRs.
    seen: [u64; 3],
}

impl Quoting {
    /// The bytes inside quotes, or `None` if the chunk is not regular.
    #[inline(always)]
    fn step(&mut self, masks: Masks) -> Option<u64> {
        let quotes = masks.quotes & masks.valid;
        let mut inside = quotes;
        if quotes != 0 {
            inside = [1, 2, 4, 8, 16, 32].iter().fold(quotes, |parity, shift| parity ^ parity << shift);
        }
        inside ^= (self.pending & 1).wrapping_neg();
        let (opening, closing, returns) = (quotes & inside, quotes & !inside, masks.returns & masks.valid & !inside);
        let (after_closing, after_return) = (closing << 1 | self.pending >> 1 & 1, returns << 1 | self.pending >> 2);
        let irregular = opening & !(masks.starts | after_closing)
            | after_closing & !(masks.field_ends | returns | quotes)
            | after_return & !masks.lines;
        self.pending = inside >> 63 | closing >> 63 << 1 | returns >> 63 << 2;
        self.seen = [self.seen[0] | quotes, self.seen[1] | opening & after_closing, self.seen[2] | returns];
        (irregular & masks.valid == 0).then_some(inside)
    }
}

/// Writes eight at a time, wanted or not, as that is quicker than a branch for each.
#[inline(always)]
fn list_bits(mut bits: u64, base: u32, slots: &mut [u32; SLOTS]) {
    for group in slots.as_chunks_mut::<8>().0 {
        for slot in group {
            *slot = base + bits.trailing_zeros();
            bits &= bits.wrapping_sub(1);
        }
        if bits == 0 {
            break;
        }
    }
}

#[inline(always)]
fn find_in_words(chunk: &Chunk, byte: u8) -> u64 {
    const LOW_SEVEN: u64 = 0x7f7f_7f7f_7f7f_7f7f;
    chunk.as_chunks::<8>().0.iter().rev().fold(0, |found, word| {
        let difference = u64::from_le_bytes(*word) ^ u64::from_le_bytes([byte; 8]);
        let zeros = !(((difference & LOW_SEVEN) + LOW_SEVEN) | difference | LOW_SEVEN);
        found << 8 | (zeros >> 7).wrapping_mul(0x0102_0408_1020_4080) >> 56
    })
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    use bytemuck::cast;

    use super::{Chunk, SLOTS, Text, Tokens, list_bits, scan};

    const PLACES: Chunk = {
        let (mut places, mut at) = ([0; 64], 0);
        while at < 64 {
            (places[at], at) = (at as u8, at + 1);
        }
        places
    };

    #[target_feature(enable = "avx512bw,avx512vbmi2,bmi1,popcnt")]
    pub fn avx512(text: Text, ends: &mut Vec<u32>) -> Option<Tokens> {
        let find = |chunk: &Chunk, byte: u8| {
            // SAFETY: a chunk is 64 bytes, and the load need not be aligned.
            _mm512_cmpeq_epi8_mask(unsafe { _mm512_loadu_si512(chunk.as_ptr().cast()) }, _mm512_set1_epi8(byte as i8))
        };
        let list = |bits: u64, base: u32, slots: &mut [u32; SLOTS]| {
            // SAFETY: these types are all 64 bytes, of which any are valid.
            let places: [__m128i; 4] =
                unsafe { transmute(_mm512_maskz_compress_epi8(bits, transmute::<Chunk, __m512i>(PLACES))) };
            for (part, slots) in slots.as_chunks_mut::<16>().0.iter_mut().take(4).enumerate() {
                let ends = _mm512_add_epi32(_mm512_cvtepu8_epi32(places[part]), _mm512_set1_epi32(base as i32));
                // SAFETY: as above.
                *slots = unsafe { transmute::<__m512i, [u32; 16]>(ends) };
                if bits.count_ones() as usize <= 16 * (part + 1) {
                    break;
                }
            }
        };
        scan(text, ends, find, list)
    }

    #[target_feature(enable = "avx2,bmi1,popcnt")]
    pub fn avx2(text: Text, ends: &mut Vec<u32>) -> Option<Tokens> {
        let find = |chunk: &Chunk, byte: u8| {
            let [low, high]: [__m256i; 2] = cast(*chunk);
            let bits =
                |half| u64::from(_mm256_movemask_epi8(_mm256_cmpeq_epi8(half, _mm256_set1_epi8(byte as i8))) as u32);
            bits(low) | bits(high) << 32
        };
        scan(text, ends, find, list_bits)
    }

    #[target_feature(enable = "sse2")]
    pub fn sse2(text: Text, ends: &mut Vec<u32>) -> Option<Tokens> {
        let find = |chunk: &Chunk, byte: u8| {
            let [a, b, c, d]: [__m128i; 4] = cast(*chunk);
            let bits = |quarter| _mm_movemask_epi8(_mm_cmpeq_epi8(quarter, _mm_set1_epi8(byte as i8))) as u64;
            bits(a) | bits(b) << 16 | bits(c) << 32 | bits(d) << 48
        };
        scan(text, ends, find, list_bits)
    }
}

#[cfg(all(target_arch = "aarch64", target_endian = "little"))]
#[target_feature(enable = "neon")]
fn neon(text: Text, ends: &mut Vec<u32>) -> Option<Tokens> {
    use std::arch::aarch64::*;
    let find = |chunk: &Chunk, byte: u8| {
        // Each byte keeps the bit of its own place, and sums of neighbours bring the bits together.
        let places = vreinterpretq_u8_u64(vdupq_n_u64(0x8040_2010_0804_0201));
        let bits = |at: usize| {
            // SAFETY: the slice is 16 bytes, and the load need not be aligned.
            let quarter = unsafe { vld1q_u8(chunk[at..at + 16].as_ptr()) };
            vandq_u8(vceqq_u8(quarter, vdupq_n_u8(byte)), places)
        };
        let sums = vpaddq_u8(vpaddq_u8(bits(0), bits(16)), vpaddq_u8(bits(32), bits(48)));
        vgetq_lane_u64::<0>(vreinterpretq_u64_u8(vpaddq_u8(sums, sums)))
    };
    scan(text, ends, find, list_bits)
}
