//! `DELTA_BINARY_PACKED`: the differences between neighbours, bit-packed in small blocks.

use arrow::datatypes::{ArrowNativeType, ArrowNativeTypeOp};

use super::{bits, varint};
use crate::data::cpu::vectorized;

const MINIBLOCKS: usize = 4;
const MINIBLOCK: usize = 64;
const BLOCK: usize = MINIBLOCKS * MINIBLOCK;

/// `i32` or `i64`. Differences wrap around at the type's own width.
pub trait Integer: ArrowNativeType + ArrowNativeTypeOp + Ord + Into<i64> {
    type Unsigned: Copy + Default + Into<u64> + std::ops::BitOr<Output = Self::Unsigned>;
    fn unsigned(self) -> Self::Unsigned;
    fn truncate(number: u64) -> Self;
}

macro_rules! integer {
    ($signed:ty, $unsigned:ty) => {
        impl Integer for $signed {
            type Unsigned = $unsigned;
            fn unsigned(self) -> $unsigned {
                self as $unsigned
            }
            fn truncate(number: u64) -> Self {
                number as Self
            }
        }
    };
}
integer!(i32, u32);
integer!(i64, u64);

pub fn encode<T: Integer>(numbers: &[T], out: &mut Vec<u8>) {
    for size in [BLOCK, MINIBLOCKS, numbers.len()] {
        varint::write(size as u64, out);
    }
    varint::write_signed(numbers.first().map_or(0, |&first| first.into()), out);
    let mut steps = [T::Unsigned::default(); BLOCK];
    vectorized(
        #[inline(always)]
        || {
            for (before, after) in numbers.chunks(BLOCK).zip(numbers.get(1..).unwrap_or_default().chunks(BLOCK)) {
                let mut least = T::MAX_TOTAL_ORDER;
                for (&before, &after) in before.iter().zip(after) {
                    least = least.min(after.sub_wrapping(before));
                }
                for ((step, &before), &after) in steps.iter_mut().zip(before).zip(after) {
                    *step = after.sub_wrapping(before).sub_wrapping(least).unsigned();
                }
                steps[after.len()..].fill(Default::default());
                varint::write_signed(least.into(), out);
                let widths = out.len();
                out.extend_from_slice(&[0; MINIBLOCKS]);
                for (at, miniblock) in steps.as_chunks::<MINIBLOCK>().0.iter().enumerate() {
                    let all = miniblock.iter().fold(T::Unsigned::default(), |all, &step| all | step);
                    let width = bits::width(all.into());
                    out[widths + at] = width as u8;
                    if width > 0 {
                        bits::pack(miniblock, width, out);
                    }
                }
            }
        },
    );
}

/// The first `count` numbers, and the bytes that they take.
pub fn decode<T: Integer>(bytes: &[u8], count: usize) -> Option<(Vec<T>, usize)> {
    let mut at = 0;
    let mut size = || u32::try_from(varint::read(bytes, &mut at)?).ok().map(|size| size as usize);
    let (block, miniblocks, stored) = (size()?, size()?, size()?);
    let miniblock = block.checked_div(miniblocks).filter(|size| *size > 0 && size % 8 == 0 && stored >= count)?;
    let mut last = varint::read_signed(bytes, &mut at)? as u64;
    let mut numbers = vec![T::truncate(last); count];
    let mut parts = numbers.get_mut(1..).unwrap_or_default().chunks_mut(miniblock);
    let mut steps = vec![0; miniblock.min(count)];
    while parts.len() > 0 {
        let least = varint::read_signed(bytes, &mut at)? as u64;
        let mut next = |step: u64| {
            last = last.wrapping_add(least.wrapping_add(step));
            T::truncate(last)
        };
        let widths = bytes.get(at..at + miniblocks)?;
        at += miniblocks;
        for (width, part) in widths.iter().map(|&width| usize::from(width)).zip(&mut parts) {
            let packed = bytes.get(at..).filter(|packed| width <= 64 && packed.len() * 8 >= part.len() * width)?;
            if width <= 32 {
                bits::unpack(packed, width, 0, &mut steps[..part.len()]);
                part.iter_mut().zip(&steps).for_each(|(number, &step)| *number = next(step.into()));
            } else {
                part.iter_mut().enumerate().for_each(|(at, number)| *number = next(bits::get(packed, width, at)));
            }
            at += miniblock / 8 * width;
        }
    }
    Some((numbers, at.min(bytes.len())))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn assert_round_trip<T: Integer>(numbers: Vec<T>) {
        let mut bytes = Vec::new();
        encode(&numbers, &mut bytes);
        let length = bytes.len();
        bytes.extend_from_slice(b"what follows");
        assert_eq!(decode(&bytes, numbers.len()), Some((numbers, length)));
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(100))]
        #[test]
        fn numbers_come_back(numbers in prop::collection::vec(any::<i64>(), 0..600), shift in 0..64) {
            assert_round_trip(numbers.iter().map(|number| number >> shift).collect());
            assert_round_trip(numbers.iter().map(|number| (number >> shift) as i32).collect());
        }
    }

    #[test]
    fn a_steady_step_takes_no_bits() {
        let mut bytes = Vec::new();
        encode(&(0..=BLOCK as i64).map(|n| 7 + 3 * n).collect::<Vec<_>>(), &mut bytes);
        assert_eq!(bytes, [0x80, 2, 4, 0x81, 2, 14, 6, 0, 0, 0, 0]);
    }
}
