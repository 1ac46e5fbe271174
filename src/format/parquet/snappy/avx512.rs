//! Decompression in two steps: vector instructions list a few hundred elements, then a loop runs them.
//!
//! Where an element begins depends on the one before, and that chain is what holds a plain loop
//! back. Here each of 64 bytes is taken as a tag at once, which gives a table from each place to
//! the next. Applying that table to itself gives the place 2, 4, … 32 elements on.

use std::arch::x86_64::*;
use std::hint::select_unpredictable;
use std::mem::MaybeUninit;
use std::ops::Range;

use super::decompress::{SLACK, repeat_pattern};
use crate::data::cpu::{VECTORS, Vectors};

/// A list ends once it has this many elements. Their places in input and output then fit 16 bits.
const LIST_ELEMENTS: usize = 480;
/// A window of 64 bytes holds at most this many elements, each of which gets a 16-bit lane.
const LANES: usize = 32;

const COPY: u16 = 0;
const LITERAL: u16 = 1;
/// A copy that overlaps its own output.
const PATTERN: u16 = 2;

pub fn is_available() -> bool {
    *VECTORS == Vectors::Avx512
}

/// The next elements, by column. Each step over them is a loop of its own, short enough that the
/// processor overlaps its rounds.
pub struct List {
    count: usize,
    /// Where each begins in the input, and then where the last ends.
    places: Column,
    /// At first the tag.
    kinds: Column,
    /// At first the two bytes after the tag; then a literal's place in the input, or a copy's offset.
    sources: Column,
    /// Where each ends in the output.
    ends: Column,
}

type Column = [u16; LIST_ELEMENTS + LANES];

impl Default for List {
    fn default() -> Self {
        let zeros = [0; LIST_ELEMENTS + LANES];
        Self { count: 0, places: zeros, kinds: zeros, sources: zeros, ends: zeros }
    }
}

/// Runs elements until one is long, wrong or near an end, and returns the bytes that it took.
#[target_feature(enable = "avx512vbmi,avx512bw,bmi1,bmi2,popcnt")]
pub fn run_short_elements(input: &[u8], out: &mut Vec<u8>, span: &Range<usize>, list: &mut List) -> usize {
    assert!(span.start <= out.len() && out.len() <= span.end);
    out.reserve(span.end + SLACK - out.len());
    let mut at = 0;
    loop {
        list.find(&input[at..]);
        let (length_bits, near) = list.decode(out.len() - span.start, span.end - out.len());
        // SAFETY: the list was made for this input and output, and SLACK bytes are reserved past the span.
        unsafe {
            let (from, to) = (input.as_ptr().add(at), out.as_mut_ptr().add(out.len()));
            let written = match length_bits {
                0..8 if near > list.count / 3 && out.len() >= 8 => list.run_near(from, to),
                0..16 => list.run::<16>(from, to),
                16..32 => list.run::<32>(from, to),
                _ => list.run::<64>(from, to),
            };
            out.set_len(out.len() + written);
        }
        at += usize::from(list.places[list.count]);
        if list.count < LIST_ELEMENTS {
            return at;
        }
    }
}

#[inline(always)]
fn load<T: bytemuck::Pod>(numbers: &[T]) -> __m512i {
    // SAFETY: any 64 bytes are a vector.
    unsafe { numbers[..64 / size_of::<T>()].as_ptr().cast::<__m512i>().read_unaligned() }
}

#[inline(always)]
fn store(vector: __m512i, lanes: &mut [u16]) {
    // SAFETY: any 64 bytes are 32 such numbers.
    unsafe { lanes[..LANES].as_mut_ptr().cast::<__m512i>().write_unaligned(vector) }
}

static PLACES: [u8; 128] = {
    let (mut places, mut at) = ([0; 128], 0);
    while at < 128 {
        places[at] = at as u8;
        at += 1;
    }
    places
};

impl List {
    /// Lists the short elements that begin `input`. At least 64 bytes follow the tag of each.
    #[target_feature(enable = "avx512vbmi,avx512bw,bmi1,bmi2,popcnt")]
    fn find(&mut self, input: &[u8]) {
        let bytes = |byte: u8| _mm512_set1_epi8(byte as i8);
        let words = |word: usize| _mm512_set1_epi16(word as i16);
        let places = load(&PLACES);
        // A place past the window leads to itself.
        let follow = |table, from| _mm512_permutex2var_epi8(table, from, load(&PLACES[64..]));
        let (mut count, mut start, mut first) = (0, 0, bytes(0));
        while count < LIST_ELEMENTS
            && let Some(window) = input[start..].first_chunk::<128>()
        {
            let tags = load(window);
            let (kinds, sizes) =
                (_mm512_and_si512(tags, bytes(3)), _mm512_and_si512(_mm512_srli_epi16(tags, 2), bytes(63)));
            let extra = _mm512_mask_add_epi8(kinds, _mm512_testn_epi8_mask(tags, bytes(3)), sizes, bytes(1));
            let mut table = _mm512_add_epi8(load(&PLACES[1..]), extra);
            // Both bytes of lane n get the place of element n, by one jump for each bit of n.
            let mut at = first;
            for bit in 0..5 {
                let jumps = _mm512_test_epi8_mask(places, bytes(2 << bit));
                (at, table) = (_mm512_mask_mov_epi8(at, jumps, follow(table, at)), follow(table, table));
            }
            first = _mm512_sub_epi8(follow(table, first), bytes(64));

            let tag = _mm512_and_si512(_mm512_permutexvar_epi8(at, tags), words(0xff));
            let after = _mm512_permutex2var_epi8(tags, _mm512_add_epi8(at, words(0x0201)), load(&window[64..]));
            let present = _mm512_testn_epi16_mask(at, words(64));
            store(_mm512_add_epi16(_mm512_srli_epi16(at, 8), words(start)), &mut self.places[count..]);
            store(tag, &mut self.kinds[count..]);
            store(after, &mut self.sources[count..]);
            let long_literals = _mm512_mask_cmpeq_epi16_mask(present, _mm512_and_si512(tag, words(0xf3)), words(0xf0));
            if long_literals != 0 {
                self.count = count + long_literals.trailing_zeros() as usize;
                return;
            }
            (count, start) = (count + present.count_ones() as usize, start + 64);
        }
        self.count = count;
        self.places[count] = start as u16 + u16::from(_mm512_cvtsi512_si32(first) as u8);
    }

    /// Works out the elements, and drops them from the first that does not suit an output with
    /// `history` bytes and `room` for more. Returns every bit that is set in a length less one, and
    /// about how many copies have an offset of at most 8.
    #[target_feature(enable = "avx512vbmi,avx512bw,bmi1,bmi2,popcnt")]
    fn decode(&mut self, history: usize, room: usize) -> (u16, usize) {
        let words = |word: usize| _mm512_set1_epi16(word.min(0xffff) as i16);
        let lanes = _mm512_cvtepu8_epi16(_mm512_castsi512_si256(load(&PLACES)));
        let (mut written, mut length_bits, mut near) = (words(0), words(0), 0);
        for first in (0..self.count.min(LIST_ELEMENTS + LANES)).step_by(LANES) {
            let present = _bzhi_u32(u32::MAX, (self.count - first).min(LANES) as u32);
            let (tag, after) = (load(&self.kinds[first..]), load(&self.sources[first..]));
            let is_kind = |kind| _mm512_cmpeq_epi16_mask(_mm512_and_si512(tag, words(3)), words(kind));
            let (literals, short_copies, size) = (is_kind(0), is_kind(1), _mm512_srli_epi16(tag, 2));
            let size = _mm512_mask_add_epi16(size, short_copies, _mm512_and_si512(size, words(7)), words(3));
            let length = _mm512_add_epi16(size, words(1));
            let high_offset = _mm512_slli_epi16(_mm512_srli_epi16(tag, 5), 8);
            let offset = _mm512_mask_add_epi16(after, short_copies, high_offset, _mm512_and_si512(after, words(0xff)));

            let mut sums = length;
            for bit in 0..5 {
                let before = _mm512_sub_epi16(lanes, words(1 << bit));
                sums = _mm512_add_epi16(sums, _mm512_maskz_permutexvar_epi16(u32::MAX << (1 << bit), before, sums));
            }
            let ends = _mm512_add_epi16(sums, written);
            written = _mm512_add_epi16(written, _mm512_permutexvar_epi16(words(LANES - 1), sums));

            let kinds = _mm512_maskz_mov_epi16(_mm512_cmplt_epu16_mask(offset, length), words(PATTERN.into()));
            store(_mm512_mask_mov_epi16(kinds, literals, words(LITERAL.into())), &mut self.kinds[first..]);
            store(
                _mm512_mask_add_epi16(offset, literals, load(&self.places[first..]), words(1)),
                &mut self.sources[first..],
            );
            store(ends, &mut self.ends[first..]);
            length_bits = _mm512_or_si512(length_bits, _mm512_maskz_mov_epi16(present, size));
            near += _mm512_mask_cmple_epu16_mask(present & !literals, offset, words(8)).count_ones() as usize;

            // Less one, an offset of 0 is too far as well.
            let reach = _mm512_adds_epu16(_mm512_sub_epi16(ends, length), words(history));
            let too_far = _mm512_mask_cmpge_epu16_mask(!literals, _mm512_sub_epi16(offset, words(1)), reach);
            let refused = (too_far | _mm512_cmpgt_epu16_mask(ends, words(room)) | is_kind(3)) & present;
            if refused != 0 {
                self.count = first + refused.trailing_zeros() as usize;
                break;
            }
        }
        let length_bits = _mm512_reduce_or_epi32(length_bits);
        ((length_bits | length_bits >> 16) as u16, near)
    }

    /// Moves `WIDTH` bytes for each element, and returns the bytes that count.
    ///
    /// # Safety
    /// No element may be longer than `WIDTH`, which is at most 64. `input` and `out` must be as
    /// [`List::find`] and [`List::decode`] were told, with [`SLACK`] more bytes of room.
    #[inline(always)]
    unsafe fn run<const WIDTH: usize>(&self, input: *const u8, out: *mut u8) -> usize {
        let mut start = 0;
        for ((&kind, &source), &end) in self.kinds[..self.count].iter().zip(&self.sources).zip(&self.ends) {
            let (source, end) = (usize::from(source), usize::from(end));
            // SAFETY: `decode` has checked each source and end. Bytes that are read past an element's
            // source may be uninitialized, but they are only moved, and land past its end.
            unsafe {
                let to = out.add(start);
                if kind == PATTERN {
                    repeat_pattern(to, source, end - start);
                } else {
                    let from = select_unpredictable(
                        kind == COPY,
                        to.wrapping_sub(source).cast_const(),
                        input.wrapping_add(source),
                    );
                    to.cast::<MaybeUninit<[u8; WIDTH]>>().write(from.cast::<MaybeUninit<[u8; WIDTH]>>().read());
                }
            }
            start = end;
        }
        start
    }

    /// As [`List::run`], with the last eight bytes of output kept in a register. Rising numbers each
    /// copy from the one before, and a load that spans two recent stores has to wait for both.
    ///
    /// # Safety
    /// As for a `WIDTH` of 8, and eight bytes must precede `out`.
    #[inline(always)]
    unsafe fn run_near(&self, input: *const u8, out: *mut u8) -> usize {
        // SAFETY: as in `run`. Each word is written whole, so a source of more than eight bytes
        // back has no uninitialized byte.
        unsafe {
            let word = |at: *const u8| at.cast::<u64>().read_unaligned();
            let (mut start, mut last) = (0, word(out.sub(8)));
            for ((&kind, &source), &end) in self.kinds[..self.count].iter().zip(&self.sources).zip(&self.ends) {
                let (source, to, length) = (usize::from(source), out.add(start), usize::from(end) - start);
                start += length;
                if kind == PATTERN {
                    repeat_pattern(to, source, length);
                    last = word(to.add(length).sub(8));
                    continue;
                }
                let next = if kind == LITERAL {
                    word(input.add(source))
                } else if source <= 8 {
                    last >> (64 - 8 * source)
                } else {
                    word(to.sub(source))
                };
                to.cast::<u64>().write_unaligned(next);
                last = last >> 1 >> (8 * length - 1) | next << (64 - 8 * length);
            }
            start
        }
    }
}
