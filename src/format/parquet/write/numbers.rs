//! Values of a fixed width. A whole chunk of them is held, so that its encoding can be chosen well.

use std::ops::{BitAnd, BitXor, Shr};

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{ArrowNativeType, ArrowNativeTypeOp, DataType, IntervalMonthDayNano, IntervalMonthDayNanoType};
use parquet::basic::Encoding;

use super::bloom::Hashes;
use super::bounds::Bound;
use super::codec::Codec;
use super::dictionary::{self, Dictionary};
use super::pages::PageWriter;
use super::values::{Statistics, Values, recycle};
use crate::data::cpu::vectorized;
use crate::error::{Error, Result};
use crate::format::parquet::encoding::{bits, delta};
use crate::format::writer::ParquetOptions;

type EncodeDeltas<T> = fn(&[T], &mut Vec<u8>);

/// A dictionary of a whole range has at most this many entries.
const MOST_SPAN: u128 = 1 << 16;

/// The bits of a value.
pub trait Word:
    ArrowNativeType
    + ArrowNativeTypeOp
    + bytemuck::Pod
    + Ord
    + Into<i128>
    + BitAnd<Output = Self>
    + BitXor<Output = Self>
    + Shr<usize, Output = Self>
{
    const DELTA: Option<EncodeDeltas<Self>>;
    /// As a float, if there is one of this width.
    const INFINITY: Self;
    fn truncate(number: i128) -> Self;
}

macro_rules! word {
    ($word:ty, $delta:expr, $infinity:expr) => {
        impl Word for $word {
            const DELTA: Option<fn(&[Self], &mut Vec<u8>)> = $delta;
            const INFINITY: Self = $infinity;
            fn truncate(number: i128) -> Self {
                number as Self
            }
        }
    };
}
word!(i32, Some(delta::encode), f32::INFINITY.to_bits().cast_signed());
word!(i64, Some(delta::encode), f64::INFINITY.to_bits().cast_signed());
word!(i128, None, 0);

#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Signed,
    Unsigned,
    Float,
    /// Months, days and milliseconds, from the low bits up. They have no order.
    Interval,
}

pub struct Numbers<T> {
    meaning: Meaning,
    words: Vec<T>,
    delta: Option<EncodeDeltas<T>>,
}

impl<T: Word> Numbers<T> {
    pub fn new(data_type: &DataType, options: &ParquetOptions) -> Self {
        let meaning = match data_type {
            DataType::UInt32 | DataType::UInt64 => Meaning::Unsigned,
            DataType::Float32 | DataType::Float64 => Meaning::Float,
            DataType::Interval(_) => Meaning::Interval,
            _ => Meaning::Signed,
        };
        Self { meaning, words: Vec::new(), delta: T::DELTA.filter(|_| !options.is_version_1) }
    }

    /// `words` as plain values: either appended to `out`, or returned.
    fn plain<'a>(&self, words: &'a [T], out: &mut Vec<u8>) -> &'a [u8] {
        let wide = words.iter().map(|&word| -> i128 { word.into() });
        match (size_of::<T>(), self.meaning) {
            (16, Meaning::Interval) => wide.for_each(|word| out.extend_from_slice(&word.to_le_bytes()[..12])),
            (16, _) => wide.for_each(|word| out.extend_from_slice(&word.to_be_bytes())),
            _ => return bytemuck::cast_slice(words),
        }
        &[]
    }

    fn plain_bytes(&self, words: &[T]) -> Vec<u8> {
        let mut bytes = Vec::new();
        let rest = self.plain(words, &mut bytes);
        bytes.extend_from_slice(rest);
        bytes
    }

    /// The least and the greatest value, unless one has no place in the order. Readers disagree on
    /// whether bounds cover NaN, so values with one get none.
    fn bounds(&self, words: &[T]) -> Option<[T; 2]> {
        let (sign, magnitude) = (T::MIN_TOTAL_ORDER, T::MAX_TOTAL_ORDER);
        let [flip, flip_negative] = match self.meaning {
            Meaning::Signed => [T::ZERO; 2],
            Meaning::Unsigned => [sign, T::ZERO],
            Meaning::Float => [T::ZERO, magnitude],
            Meaning::Interval => return None,
        };
        // Keys compare as signed integers, and the key of a key is the value.
        let key = move |word: T| word ^ flip ^ (word >> (8 * size_of::<T>() - 1) & flip_negative);
        words.first()?;
        let [least, greatest] = vectorized(
            #[inline(always)]
            || {
                let (mut least, mut greatest) = (magnitude, sign);
                for &word in words {
                    least = least.min(key(word));
                    greatest = greatest.max(key(word));
                }
                [key(least), key(greatest)]
            },
        );
        if self.meaning != Meaning::Float {
            return Some([least, greatest]);
        }
        let with_zero = |word: T, zero: T| if word & magnitude == T::ZERO { zero } else { word };
        ((least & magnitude).max(greatest & magnitude) <= T::INFINITY)
            .then(|| [with_zero(least, sign), with_zero(greatest, T::ZERO)])
    }

    fn stored(&self, bounds: Option<[T; 2]>) -> Option<[Bound; 2]> {
        bounds.map(|both| both.map(|word| Bound::exact(self.plain_bytes(&[word]))))
    }

    /// About the bits that the differences take, from a few stretches.
    fn delta_bits(&self) -> usize {
        let stretches = self.words.chunks(self.words.len().div_ceil(8));
        let bits = stretches.map(|stretch| {
            let steps = stretch.windows(2).take(64).map(|pair| -> i128 { pair[1].sub_wrapping(pair[0]).into() });
            let span = steps.clone().max().zip(steps.min()).map_or(0, |(greatest, least)| greatest - least);
            stretch.len() * bits::width(span as u64)
        });
        // Blocks have headers, and the last is padded.
        bits.sum::<usize>() + self.words.len() / 4 + 2048
    }

    /// The distinct values, with each value's place among them in `codes`, unless there are more than `most`.
    fn distinct(&self, most: usize, codes: &mut [u32]) -> Option<Vec<T>> {
        let mut found = Dictionary::default();
        for (seen, (&word, code)) in self.words.iter().zip(codes).enumerate() {
            let wide: i128 = word.into();
            let hash = dictionary::hash(wide as u64, if size_of::<T>() > 8 { (wide >> 64) as u64 } else { 0 });
            *code = match found.find(hash, |&key| key == word) {
                Some(code) => code,
                None if found.keys.len() == most => return None,
                None => found.add(hash, word, seen)?,
            };
        }
        Some(found.keys)
    }

    /// Writes the pages in the smallest encoding, unless a quicker one is nearly as small. Returns
    /// the count of distinct values, if that was found on the way.
    fn write(
        &self,
        bounds: Option<[T; 2]>,
        codes: &mut [u32],
        out: &mut PageWriter,
        codec: &mut Codec,
    ) -> Result<Option<usize>> {
        let (count, word_bits) = (self.words.len(), 8 * size_of::<T>());
        let coded_bits = |entries: usize| count * bits::width(entries as u64 - 1) + entries * word_bits + 256;
        let is_integer = matches!(self.meaning, Meaning::Signed | Meaning::Unsigned);
        let plain_bits = count * word_bits / 5 * 4;
        let delta = self.delta.filter(|_| is_integer && count > 0).map(|encode| (self.delta_bits(), encode));
        let uncoded_bits = delta.map_or(plain_bits, |(bits, _)| bits.min(plain_bits));
        // With a whole range of integers as the dictionary, a code is a subtraction away.
        let range = bounds.filter(|_| is_integer).and_then(|[least, greatest]| {
            let span = greatest.sub_wrapping(least).into().cast_unsigned();
            (span < MOST_SPAN && coded_bits(span as usize + 1) < uncoded_bits).then(|| (least, span as usize + 1))
        });
        let quick_bits = range.map_or(uncoded_bits, |(_, entries)| coded_bits(entries));
        let sizes = (1..=dictionary::MOST_ENTRIES.ilog2()).map(|width| 1 << width);
        let most = sizes.take_while(|&entries| coded_bits(entries) + 2 * count < quick_bits / 8 * 7).last();

        if let Some(entries) = most.and_then(|most| self.distinct(most, codes)) {
            out.write_coded(&self.plain_bytes(&entries), entries.len(), codes, codec)?;
            // Floats that differ in their bits may still be equal.
            return Ok(is_integer.then_some(entries.len()));
        }
        if let Some((least, entries)) = range {
            vectorized(
                #[inline(always)]
                || {
                    codes
                        .iter_mut()
                        .zip(&self.words)
                        .for_each(|(code, word)| *code = word.sub_wrapping(least).into() as u32)
                },
            );
            let entries: Vec<_> = (0..entries as i128).map(|code| least.add_wrapping(T::truncate(code))).collect();
            out.write_coded(&self.plain_bytes(&entries), entries.len(), codes, codec)?;
        } else if let Some((_, encode)) = delta.filter(|&(bits, _)| bits < plain_bits) {
            out.write_waiting(Encoding::DELTA_BINARY_PACKED, codec, |values, page| {
                encode(&self.words[values], page);
                &[]
            })?;
        } else {
            out.write_waiting(Encoding::PLAIN, codec, |values, page| self.plain(&self.words[values], page))?;
        }
        Ok(None)
    }
}

impl<T: Word> Values for Numbers<T> {
    fn push(&mut self, values: &ArrayRef) -> Result<bool> {
        if let Some(spans) = values.as_primitive_opt::<IntervalMonthDayNanoType>() {
            spans.values().iter().try_for_each(|span| interval(span).map(|word| self.words.push(T::truncate(word))))?;
        } else if values.data_type().primitive_width() != Some(size_of::<T>()) {
            return self.push(&arrow::compute::cast(values, &DataType::Int32)?);
        } else {
            self.words.extend_from_slice(&values.to_data().buffer(0)[..values.len()]);
        }
        Ok(true)
    }

    fn hash(&self, values: &ArrayRef, hashes: &mut Hashes) {
        let bytes = self.plain_bytes(&self.words[self.words.len() - values.len()..]);
        bytes.chunks(bytes.len() / values.len()).for_each(|value| hashes.add(value));
    }

    fn finish(&mut self, out: &mut PageWriter, codec: &mut Codec) -> Result<Statistics> {
        let mut of_pages = Vec::new();
        out.bound_waiting(|values| {
            let bounds = self.bounds(&self.words[values]);
            of_pages.push(bounds);
            self.stored(bounds)
        });
        let bounds = of_pages.into_iter().collect::<Option<Vec<_>>>().and_then(|all| self.bounds(all.as_flattened()));
        let (count, mut codes) = (self.words.len(), std::mem::take(&mut codec.codes));
        codes.resize(codes.len().max(count), 0);
        let distinct = self.write(bounds, &mut codes[..count], out, codec)?;
        codec.codes = codes;
        recycle(&mut self.words);
        Ok(Statistics { bounds: self.stored(bounds), distinct })
    }

    fn held_bytes(&self) -> usize {
        size_of_val(&self.words[..])
    }
}

fn interval(span: &IntervalMonthDayNano) -> Result<i128> {
    let millis = u32::try_from(span.nanoseconds / 1_000_000).ok().filter(|_| span.nanoseconds % 1_000_000 == 0);
    match (u32::try_from(span.months), u32::try_from(span.days), millis) {
        (Ok(months), Ok(days), Some(millis)) => {
            Ok(i128::from(months) | i128::from(days) << 32 | i128::from(millis) << 64)
        }
        _ => Err(Error::data("an INTERVAL is negative, finer than a millisecond, or has over 1,193 hours")
            .with_hint("cast the column to VARCHAR")),
    }
}
