//! The hybrid of repeated and bit-packed runs, which holds levels and dictionary codes.

use arrow::buffer::BooleanBuffer;

use super::{bits, varint};
use crate::data::cpu::vectorized;

/// Appends `numbers`, each of which fits `width` bits.
pub fn encode(numbers: &[u32], width: usize, out: &mut Vec<u8>) {
    // A shorter run would save less than the two headers that it costs.
    let least_run = if width < 4 { 32 } else { 8 };
    vectorized(
        #[inline(always)]
        || {
            let (mut written, mut at) = (0, 0);
            while let Some(eight) = numbers[at..].first_chunk::<8>() {
                if *eight != [eight[0]; 8] {
                    at += 8;
                    continue;
                }
                let run = numbers[at..].iter().take_while(|&&number| number == eight[0]).count();
                if run < least_run {
                    at += run / 8 * 8;
                    continue;
                }
                write_packed(&numbers[written..at], width, out);
                write_repeated(eight[0], run, width, out);
                at += run;
                written = at;
            }
            write_packed(&numbers[written..], width, out);
        },
    );
}

/// Appends the first `count` bits of `bytes`, as numbers of one bit.
pub fn encode_bits(bytes: &[u8], count: usize, out: &mut Vec<u8>) {
    let write_packed = |bytes: &[u8], out: &mut Vec<u8>| {
        if !bytes.is_empty() {
            varint::write((bytes.len() as u64) << 1 | 1, out);
            out.extend_from_slice(bytes);
        }
    };
    let (mut written, mut at) = (0, 0);
    for run in bytes[..count / 64 * 8].as_chunks::<8>().0.chunk_by(PartialEq::eq) {
        if run[0] == [0; 8] || run[0] == [0xff; 8] {
            write_packed(&bytes[written..at], out);
            write_repeated(u32::from(run[0][0] & 1), 64 * run.len(), 1, out);
            written = at + 8 * run.len();
        }
        at += 8 * run.len();
    }
    write_packed(&bytes[written..count.div_ceil(8)], out);
}

pub fn write_repeated(number: u32, count: usize, width: usize, out: &mut Vec<u8>) {
    varint::write((count as u64) << 1, out);
    out.extend_from_slice(&number.to_le_bytes()[..width.div_ceil(8)]);
}

#[inline(always)]
fn write_packed(numbers: &[u32], width: usize, out: &mut Vec<u8>) {
    if !numbers.is_empty() {
        let eights = numbers.len().div_ceil(8);
        varint::write((eights as u64) << 1 | 1, out);
        let end = out.len() + eights * width;
        bits::pack(numbers, width, out);
        out.resize(end, 0);
    }
}

/// A place in encoded bytes, which each call is given again.
#[derive(Debug, Default)]
pub struct Decoder {
    width: usize,
    /// Where the next run's header is.
    next: usize,
    run: Run,
    /// The numbers of this run: those given out, and all of them.
    done: usize,
    count: usize,
}

#[derive(Debug, Clone, Copy)]
enum Run {
    Repeated(u32),
    Packed { start: usize },
}

impl Default for Run {
    fn default() -> Self {
        Self::Repeated(0)
    }
}

impl Decoder {
    pub fn new(width: usize) -> Option<Self> {
        (width <= 32).then(|| Self { width, ..Self::default() })
    }

    /// Passes over the next `count` numbers.
    pub fn skip(&mut self, bytes: &[u8], mut count: usize) -> Option<()> {
        while count > 0 {
            count -= self.take(bytes, count)?.1;
        }
        Some(())
    }

    /// Fills `out` with the next numbers.
    pub fn read(&mut self, bytes: &[u8], mut out: &mut [u32]) -> Option<()> {
        while !out.is_empty() {
            let (first, count) = self.take(bytes, out.len())?;
            let part = out.split_off_mut(..count)?;
            match self.run {
                Run::Repeated(number) => part.fill(number),
                Run::Packed { start } => bits::unpack(&bytes[start..], self.width, first, part),
            }
        }
        Some(())
    }

    /// Passes over the next `count` numbers, and gives those at the ascending `places` among them.
    pub fn pick(&mut self, bytes: &[u8], count: usize, places: &[u32]) -> Option<Vec<u32>> {
        let (mut numbers, mut done) = (Vec::with_capacity(places.len()), 0);
        while done < count {
            let (first, taken) = self.take(bytes, count - done)?;
            for &place in places[numbers.len()..].iter().take_while(|&&place| (place as usize) < done + taken) {
                numbers.push(match self.run {
                    Run::Repeated(number) => number,
                    Run::Packed { start } => {
                        bits::get(&bytes[start..], self.width, first + place as usize - done) as u32
                    }
                });
            }
            done += taken;
        }
        Some(numbers)
    }

    /// Takes up to `most` numbers of one run: the position of the first within it, and their count.
    #[inline(always)]
    fn take(&mut self, bytes: &[u8], most: usize) -> Option<(usize, usize)> {
        while self.done == self.count {
            let header = varint::read(bytes, &mut self.next)?;
            let (start, count) = (self.next, u32::try_from(header >> 1).ok()? as usize);
            if header & 1 == 0 {
                self.next += self.width.div_ceil(8);
                (self.run, self.count) = (Run::Repeated(bits::padded(bytes.get(start..self.next)?) as u32), count);
            } else {
                // Some writers leave out the padding of the last run.
                self.next += count * self.width;
                let present = if self.next <= bytes.len() { count * 8 } else { (bytes.len() - start) * 8 / self.width };
                (self.run, self.count) = (Run::Packed { start }, present);
            }
            self.done = 0;
        }
        let (first, count) = (self.done, most.min(self.count - self.done));
        self.done += count;
        Some((first, count))
    }
}

/// Whether `bytes` begin with one run of `count` or more ones, as the levels of a page with no NULL do.
pub fn all_ones(bytes: &[u8], count: usize) -> bool {
    let mut decoder = Decoder { width: 1, ..Decoder::default() };
    decoder.take(bytes, count) == Some((0, count)) && matches!(decoder.run, Run::Repeated(1))
}

/// The first `count` numbers, of one bit each.
pub fn decode_bits(bytes: &[u8], count: usize) -> Option<BooleanBuffer> {
    let (mut decoder, mut out, mut done) = (Decoder::new(1)?, vec![0; count / 8 + 9], 0);
    let mut packer = bits::Packer::new(&mut out);
    while done < count {
        let taken = decoder.take(bytes, count - done)?.1;
        for at in (0..taken).step_by(56) {
            let word = match decoder.run {
                Run::Repeated(bit) => u64::from(bit != 0).wrapping_neg(),
                Run::Packed { start } => bits::get(&bytes[start..], 56, at / 56),
            };
            let width = (taken - at).min(56);
            packer.put(word & ((1 << width) - 1), width);
        }
        done += taken;
    }
    Some(BooleanBuffer::new(out.into(), 0, count))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn runs_come_back_in_pieces_of_any_size(
            runs in prop::collection::vec((any::<u32>(), prop_oneof![1..3usize, 1..70usize]), 0..40),
            width in 0..=32usize,
            piece in 1..100usize,
        ) {
            let narrow = |number: u32| number.unbounded_shr(32 - width as u32);
            let numbers: Vec<_> = runs.iter().flat_map(|&(number, count)| vec![narrow(number); count]).collect();
            let (mut bytes, mut out) = (Vec::new(), vec![0; numbers.len()]);
            encode(&numbers, width, &mut bytes);
            let mut decoder = Decoder::new(width).unwrap();
            out.chunks_mut(piece).for_each(|part| decoder.read(&bytes, part).unwrap());
            prop_assert_eq!(&out, &numbers);
            let places = Vec::from_iter((0..numbers.len() as u32).step_by(piece));
            let picked = Decoder::new(width).unwrap().pick(&bytes, numbers.len(), &places).unwrap();
            prop_assert!(picked.iter().eq(numbers.iter().step_by(piece)));
            if width == 1 {
                prop_assert!(decode_bits(&bytes, out.len()).unwrap().iter().eq(out.iter().map(|&bit| bit == 1)));
                let (truths, mut bytes) = (decode_bits(&bytes, out.len()).unwrap(), Vec::new());
                encode_bits(truths.values(), truths.len(), &mut bytes);
                prop_assert_eq!(decode_bits(&bytes, out.len()), Some(truths));
            }
        }
    }

    #[test]
    fn missing_numbers_are_not_made_up() {
        assert_eq!(Decoder::new(8).unwrap().read(&[3, 1, 2, 3], &mut [0; 3]), Some(()));
        assert_eq!(Decoder::new(8).unwrap().read(&[3, 1, 2, 3], &mut [0; 4]), None);
    }
}
