//! Snappy's elements, literals and copies, turned back into bytes.

use std::hint::select_unpredictable;
use std::ops::Range;

#[cfg(target_arch = "x86_64")]
use super::avx512;
use crate::data::cpu::vectorized;
use crate::format::parquet::encoding::bits;

/// The most that the fast loop reads past a tag, or writes past the end of its output.
pub const SLACK: usize = 96;

/// What a tag says of its element. The offset is `base` plus the masked bytes after the tag.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
struct Element {
    length: u16,
    mask: u16,
    base: u16,
}

/// A short literal gets an offset that passes the fast loop's tests, and an element that the loop
/// leaves alone gets 0, which fails them.
static ELEMENTS: [Element; 256] = {
    let (mut table, mut tag) = ([Element { length: 1, mask: 0, base: 0 }; 256], 0u16);
    while tag < 256 {
        let length = (tag >> 2) + 1;
        match tag & 3 {
            0 if length <= 60 => table[tag as usize] = Element { length, mask: 0, base: length },
            1 => table[tag as usize] = Element { length: (tag >> 2 & 7) + 4, mask: 0xff, base: tag >> 5 << 8 },
            2 => table[tag as usize] = Element { length, mask: 0xffff, base: 0 },
            _ => {}
        }
        tag += 1;
    }
    table
};

/// A place in a stream, past the length that begins it.
pub struct Decompressor {
    /// The bytes still to come of a literal that was cut short.
    literal: usize,
    /// Present if the processor has the instructions that fill it.
    #[cfg(target_arch = "x86_64")]
    list: Option<Box<avx512::List>>,
}

impl Decompressor {
    /// The room that an output needs past its end, if it is not to be moved.
    pub const SPARE_BYTES: usize = SLACK;

    pub fn new() -> Self {
        Self {
            literal: 0,
            #[cfg(target_arch = "x86_64")]
            list: avx512::is_available().then(Box::default),
        }
    }

    /// One that runs as it would on any processor.
    #[cfg(any(test, fuzzing))]
    pub fn portable() -> Self {
        Self {
            literal: 0,
            #[cfg(target_arch = "x86_64")]
            list: None,
        }
    }

    /// Extends `out` until it reaches the end of `span` or `input` runs out, and returns the bytes
    /// of `input` that it took. Gives `None` if a copy reads or writes outside `span`.
    pub fn run(&mut self, input: &[u8], out: &mut Vec<u8>, span: Range<usize>) -> Option<usize> {
        let mut at = 0;
        loop {
            let length = self.literal.min(input.len() - at).min(span.end - out.len());
            out.extend_from_slice(&input[at..at + length]);
            self.literal -= length;
            at += length;
            if self.literal > 0 {
                return Some(at);
            }
            at += self.run_short(&input[at..], out, &span);
            let Some(&tag) = input.get(at).filter(|_| out.len() < span.end) else { return Some(at) };
            let size = usize::from(tag >> 2) + 1;
            let extra = [size.saturating_sub(60), 1, 2, 4][usize::from(tag & 3)];
            let Some(number) = input.get(at + 1..at + 1 + extra) else { return Some(at) };
            let number = bits::padded(number) as usize;
            at += 1 + extra;
            let element = ELEMENTS[usize::from(tag)];
            match tag & 3 {
                0 => self.literal = if extra == 0 { size } else { number + 1 },
                1 => copy(out, usize::from(element.base) + number, element.length.into(), &span)?,
                _ => copy(out, number, size, &span)?,
            }
        }
    }

    fn run_short(&mut self, input: &[u8], out: &mut Vec<u8>, span: &Range<usize>) -> usize {
        #[cfg(target_arch = "x86_64")]
        if let Some(list) = &mut self.list {
            // SAFETY: there is a list only if the processor has the features.
            return unsafe { avx512::run_short_elements(input, out, span, list) };
        }
        vectorized(
            #[inline(always)]
            || {
                let at = run_word_elements(input, out, span);
                // The first word must be there before the other loop can have its turn.
                let most = if out.len() < 8 { SLACK + 8 } else { usize::MAX };
                at + run_short_elements(&input[at..input.len().min(at.saturating_add(most))], out, span)
            },
        )
    }

    /// Whether it stopped between two elements.
    pub fn is_idle(&self) -> bool {
        self.literal == 0
    }
}

fn copy(out: &mut Vec<u8>, offset: usize, length: usize, span: &Range<usize>) -> Option<()> {
    let fits = (1..=out.len() - span.start).contains(&offset) && out.len() + length <= span.end;
    fits.then(|| (0..length).for_each(|_| out.push(out[out.len() - offset])))
}

/// Runs a copy that overlaps its own output. Each round doubles the pattern, up to a vector's length.
///
/// # Safety
/// `offset` bytes, at least one, must precede `to`, and there must be room for `length` and 16 more.
#[inline(always)]
pub unsafe fn repeat_pattern(to: *mut u8, offset: usize, length: usize) {
    let (mut done, mut period) = (0, offset);
    while done < length {
        // SAFETY: the period is never more than `offset + done`.
        unsafe { std::ptr::copy(to.add(done).sub(period), to.add(done), 16) };
        done += period.min(16);
        period <<= usize::from(period < 16);
    }
}

/// Runs elements until one is long, wrong or near an end, and returns the bytes that it took.
///
/// Whether a literal or a copy comes next cannot be predicted, so both take the same steps: copy
/// more bytes than are needed, from a place chosen without a branch.
#[inline(always)]
fn run_short_elements(input: &[u8], out: &mut Vec<u8>, span: &Range<usize>) -> usize {
    assert!(span.start <= out.len() && out.len() <= span.end);
    out.reserve(span.end + SLACK - out.len());
    if input.len() <= SLACK || span.end - out.len() <= 64 {
        return 0;
    }
    // SAFETY: each round begins with more than SLACK bytes of input left and more than 64 of the
    // span, past which SLACK more are reserved. It reads at most 66 bytes of input, and writes at
    // most 64 + 16. A copy's source is tested to lie in the span, before the end of the output.
    // Bytes read past that end may be uninitialized, but they are only moved, and land past the
    // new end.
    unsafe {
        let (mut from, last_from) = (input.as_ptr(), input.as_ptr().add(input.len() - SLACK));
        let start = out.as_mut_ptr();
        let (floor, mut to, last_to) = (start.add(span.start), start.add(out.len()), start.add(span.end - 64));
        let mut tag = usize::from(*from);
        while from < last_from && to < last_to {
            let Element { length, mask, base } = ELEMENTS[tag & 255];
            let (length, is_literal) = (usize::from(length), tag & 3 == 0);
            let offset = usize::from((u16::from_le(from.add(1).cast::<u16>().read_unaligned()) & mask) + base);
            if offset > to.offset_from_unsigned(floor) {
                break;
            }
            let source = select_unpredictable(is_literal, from.add(1), to.sub(offset).cast_const());
            if offset >= length {
                std::ptr::copy(source, to, 32);
                if length > 32 {
                    std::ptr::copy(source.add(32), to.add(32), 32);
                }
            } else if offset == 0 {
                break;
            } else {
                repeat_pattern(to, offset, length);
            }
            to = to.add(length);
            // Both next tags are loaded before one is chosen, which shortens the chain from tag to tag.
            let (after_literal, after_copy) = (from.add((tag >> 2) + 2), from.add((tag & 3) + 1));
            tag = select_unpredictable(is_literal, after_literal.read_volatile(), after_copy.read_volatile()).into();
            from = select_unpredictable(is_literal, after_literal, after_copy);
        }
        out.set_len(to.offset_from_unsigned(start));
        from.offset_from_unsigned(input.as_ptr())
    }
}

/// As [`run_short_elements`], for as long as nearly all elements fit a word, as those of numbers do.
///
/// The last eight bytes of output stay in a register. Numbers each copy from the one before, and a load
/// that spans two recent stores would have to wait for both.
#[inline(always)]
fn run_word_elements(input: &[u8], out: &mut Vec<u8>, span: &Range<usize>) -> usize {
    /// A longer element costs as much as this many short ones save.
    const PENALTY: usize = 6;
    assert!(span.start <= out.len() && out.len() <= span.end);
    out.reserve(span.end + SLACK - out.len());
    if input.len() <= SLACK || span.end - out.len() <= 64 || out.len() < 8 {
        return 0;
    }
    // SAFETY: as in `run_short_elements`. Eight bytes precede the output's end, and a word is read from the
    // output only if it lies wholly before that end, so none has an uninitialized byte.
    unsafe {
        let word = |at: *const u8| u64::from_le(at.cast::<u64>().read_unaligned());
        let (mut from, last_from) = (input.as_ptr(), input.as_ptr().add(input.len() - SLACK));
        let start = out.as_mut_ptr();
        let (floor, mut to, last_to) = (start.add(span.start), start.add(out.len()), start.add(span.end - 64));
        let (mut tag, mut last, mut credit) = (usize::from(*from), word(to.sub(8)), 8 * PENALTY);
        while from < last_from && to < last_to {
            // A number is mostly a literal of its low bytes and a copy of an earlier one's others. Such a pair
            // lies in one word of input, and makes one of output.
            let pair = word(from);
            let literal = (pair as usize >> 2 & 3) + 1;
            let rest = pair >> 8 >> (8 * literal);
            let copy = ELEMENTS[rest as usize & 255];
            let offset = usize::from(((rest >> 8) as u16 & copy.mask) + copy.base);
            let is_near = (offset >= 8) & (offset <= to.offset_from_unsigned(floor));
            if (pair & 0xf3 == 0) & (literal + usize::from(copy.length) == 8) & is_near {
                let high = u64::MAX << (8 * literal);
                last = pair >> 8 & !high | word(to.sub(offset)) & high;
                to.cast::<u64>().write_unaligned(last.to_le());
                (from, to, credit) = (from.add(literal + 2 + (rest as usize & 3)), to.add(8), credit + 2);
                tag = usize::from(*from);
                continue;
            }
            let Element { length, mask, base } = ELEMENTS[tag & 255];
            let (length, is_literal) = (usize::from(length), tag & 3 == 0);
            let offset = usize::from((word(from.add(1)) as u16 & mask) + base);
            if offset > to.offset_from_unsigned(floor) {
                break;
            }
            if length <= offset.min(8) {
                // A short literal's offset is its length, so it too reads the input.
                let loaded = word(select_unpredictable(offset <= 8, from.add(1), to.sub(offset).cast_const()));
                let held = last.wrapping_shr(64u32.wrapping_sub(8 * offset as u32));
                let next = select_unpredictable(is_literal | (offset > 8), loaded, held);
                to.cast::<u64>().write_unaligned(next.to_le());
                last = last >> 1 >> (8 * length - 1) | next << (64 - 8 * length);
                credit += 1;
            } else if offset == 0 || credit < PENALTY {
                break;
            } else {
                let source = select_unpredictable(is_literal, from.add(1), to.sub(offset).cast_const());
                if offset >= length {
                    std::ptr::copy(source, to, 64)
                } else {
                    repeat_pattern(to, offset, length)
                }
                (last, credit) = (word(to.add(length).sub(8)), credit.min(256) - PENALTY);
            }
            to = to.add(length);
            let (after_literal, after_copy) = (from.add((tag >> 2) + 2), from.add((tag & 3) + 1));
            tag = select_unpredictable(is_literal, after_literal.read_volatile(), after_copy.read_volatile()).into();
            from = select_unpredictable(is_literal, after_literal, after_copy);
        }
        out.set_len(to.offset_from_unsigned(start));
        from.offset_from_unsigned(input.as_ptr())
    }
}
