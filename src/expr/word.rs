//! Columns as bare machine words, so that a kernel is compiled once per width and not per type.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Not, Rem, Sub};

use arrow::array::{Array, ArrayData, ArrayRef, make_array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};

use crate::data::types::{HUGEINT, decimal_digits};

/// A signed integer that kernels compute in.
pub trait Word:
    ArrowNativeType
    + Ord
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Rem<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Not<Output = Self>
{
    const ZERO: Self;
    const MIN: Self;
    const MAX: Self;
    /// Keeps the low bits.
    fn from_wide(number: i128) -> Self;
    fn wide(self) -> i128;
    fn wrapping_add(self, other: Self) -> Self;
    fn wrapping_sub(self, other: Self) -> Self;
    fn overflowing_mul(self, other: Self) -> (Self, bool);
}

macro_rules! word {
    ($($native:ty),*) => {$(
        impl Word for $native {
            const ZERO: Self = 0;
            const MIN: Self = Self::MIN;
            const MAX: Self = Self::MAX;
            fn from_wide(number: i128) -> Self {
                number as Self
            }
            fn wide(self) -> i128 {
                self.into()
            }
            fn wrapping_add(self, other: Self) -> Self {
                self.wrapping_add(other)
            }
            fn wrapping_sub(self, other: Self) -> Self {
                self.wrapping_sub(other)
            }
            fn overflowing_mul(self, other: Self) -> (Self, bool) {
                self.overflowing_mul(other)
            }
        }
    )*};
}
word!(i32, i64, i128);

/// The values of an integer or DECIMAL type. `min` and `max` are unscaled.
#[derive(Debug, Clone, Copy)]
pub struct Exact {
    pub min: i128,
    pub max: i128,
    /// The precision of the narrowest DECIMAL that holds every value.
    pub digits: u8,
    pub scale: u8,
}

impl Exact {
    pub fn of(data_type: &DataType) -> Option<Self> {
        if let Some((digits, scale)) = decimal_digits(data_type) {
            return Some(Self { min: 1 - pow10(digits), max: pow10(digits) - 1, digits, scale: scale as u8 });
        }
        let bits = 8 * data_type.is_integer().then(|| data_type.primitive_width())??;
        let min: i128 = if data_type.is_signed_integer() { -1 << (bits - 1) } else { 0 };
        let max = min + ((1 << bits) - 1);
        Some(Self { min, max, digits: max.ilog10() as u8 + 1, scale: 0 })
    }

    pub fn holds(&self, unscaled: i128) -> bool {
        (self.min..=self.max).contains(&unscaled)
    }

    /// Whether every value of `other` converts to this type with nothing lost.
    pub fn covers(&self, other: &Self) -> bool {
        let fits = |bound: i128| bound.checked_mul(pow10(self.scale - other.scale)).is_some_and(|n| self.holds(n));
        self.scale >= other.scale && fits(other.min) && fits(other.max)
    }

    pub fn fits<W: Word>(&self) -> bool {
        W::MIN.wide() <= self.min && self.max <= W::MAX.wide()
    }
}

/// Whether the type is one of SQL's integers, HUGEINT included.
pub fn is_integer(data_type: &DataType) -> bool {
    data_type.is_integer() || *data_type == HUGEINT
}

/// Ten to a power of at most 38.
#[inline]
pub fn pow10(exponent: u8) -> i128 {
    static POWERS: [i128; 39] = {
        let (mut powers, mut at) = ([1; 39], 1);
        while at < powers.len() {
            powers[at] = 10 * powers[at - 1];
            at += 1;
        }
        powers
    };
    POWERS[usize::from(exponent)]
}

/// The quotient by a positive `divisor`, with halves rounded away from zero.
pub fn divide_rounding<W: Word>(number: W, divisor: W) -> W {
    let (quotient, rest) = (number / divisor, number % divisor);
    let step = |taken: bool| W::from_wide(taken.into());
    if rest < W::ZERO {
        quotient - step(W::ZERO - rest >= divisor + rest)
    } else {
        quotient + step(rest >= divisor - rest)
    }
}

/// The double that is nearest to the quotient by a positive `divisor`.
#[inline]
pub fn nearest_double(number: i128, divisor: i128) -> f64 {
    // Both are doubles then, and a division rounds once.
    if (number.unsigned_abs() | divisor as u128) >> f64::MANTISSA_DIGITS == 0 {
        return number as i64 as f64 / divisor as i64 as f64;
    }
    let (bits, unit) = long_quotient(number, divisor);
    bits as f64 * unit
}

pub fn nearest_float(number: i128, divisor: i128) -> f32 {
    let (bits, unit) = long_quotient(number, divisor);
    (f64::from(bits as f32) * unit) as f32
}

/// A quotient's first 62 or 63 bits, and the power of two that the last stands for. The last is set if any
/// later one would be, so that they round as the quotient does.
fn long_quotient(number: i128, divisor: i128) -> (i64, f64) {
    let twos = divisor.trailing_zeros();
    let (size, divisor) = (number.unsigned_abs().max(1), divisor as u128 >> twos);
    let (scaled, mut exponent) = (size << size.leading_zeros(), -((twos + size.leading_zeros()) as i32));
    let mut quotient = scaled / divisor;
    let mut rest = scaled - quotient * divisor;
    while quotient >> 61 == 0 {
        let step = divisor.leading_zeros().min(62);
        (quotient, rest, exponent) =
            ((quotient << step) | ((rest << step) / divisor), (rest << step) % divisor, exponent - step as i32);
    }
    let dropped = 65u32.saturating_sub(quotient.leading_zeros());
    let bits = (quotient >> dropped) as i64 | i64::from(rest != 0 || quotient.trailing_zeros() < dropped);
    (bits * number.signum() as i64, f64::from_bits(((1023 + exponent + dropped as i32) as u64) << 52))
}

/// The values of a column whose type is stored as `T`. Those of NULL rows are arbitrary.
pub fn native<T: ArrowNativeType>(column: &dyn Array) -> ScalarBuffer<T> {
    let data = column.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

/// A column of a type that is stored as `T`.
pub fn primitive<T: ArrowNativeType>(values: Vec<T>, nulls: Option<NullBuffer>, to: &DataType) -> ArrayRef {
    assemble(values.len(), Buffer::from_vec(values), nulls, to)
}

fn assemble(rows: usize, values: Buffer, nulls: Option<NullBuffer>, to: &DataType) -> ArrayRef {
    let data = ArrayData::builder(to.clone()).len(rows).add_buffer(values).nulls(nulls);
    make_array(data.build().expect("the values have the type's width"))
}

/// The values of a column stored as integers that fit `W`. There is no copy if the widths agree.
pub fn words<W: Word>(column: &dyn Array) -> ScalarBuffer<W> {
    fn convert<T: ArrowNativeType + Into<i128>, W: Word>(column: &dyn Array) -> ScalarBuffer<W> {
        native::<T>(column).iter().map(|&number| W::from_wide(number.into())).collect::<Vec<_>>().into()
    }
    match (column.data_type().primitive_width(), column.data_type().is_unsigned_integer()) {
        (Some(width), _) if width == size_of::<W>() => native(column),
        (Some(1), false) => convert::<i8, W>(column),
        (Some(1), true) => convert::<u8, W>(column),
        (Some(2), false) => convert::<i16, W>(column),
        (Some(2), true) => convert::<u16, W>(column),
        (Some(4), false) => convert::<i32, W>(column),
        (Some(4), true) => convert::<u32, W>(column),
        (Some(8), false) => convert::<i64, W>(column),
        (Some(8), true) => convert::<u64, W>(column),
        _ => convert::<i128, W>(column),
    }
}

/// The reverse of [`words`]. The values of rows that are not NULL must fit `to`.
pub fn from_words<W: Word>(values: ScalarBuffer<W>, nulls: Option<NullBuffer>, to: &DataType) -> ArrayRef {
    macro_rules! convert {
        ($native:ty) => {
            primitive(values.iter().map(|number| number.wide() as $native).collect(), nulls, to)
        };
    }
    match to.primitive_width() {
        Some(width) if width == size_of::<W>() => assemble(values.len(), values.into_inner(), nulls, to),
        Some(1) => convert!(i8),
        Some(2) => convert!(i16),
        Some(4) => convert!(i32),
        Some(8) => convert!(i64),
        _ => convert!(i128),
    }
}

/// Marks the values outside `min..=max` as NULL, if there are any. The range must hold zero.
pub fn outside<W: Word>(values: &[W], min: i128, max: i128) -> Option<NullBuffer> {
    let (min, max) = (W::from_wide(min.max(W::MIN.wide())), W::from_wide(max.min(W::MAX.wide())));
    // A value out of range always sets a sign bit here, and the loop vectorizes even with no 64-bit compare.
    let signs = || values.iter().fold(W::ZERO, |signs, &n| signs | n.wrapping_sub(min) | max.wrapping_sub(n));
    if (min, max) == (W::MIN, W::MAX) || signs() >= W::ZERO {
        return None;
    }
    Some(BooleanBuffer::collect_bool(values.len(), |row| min <= values[row] && values[row] <= max).into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn a_decimal_rounds_as_its_text_does(bits: i128, kept in 0..127u32, zeros in 0..127u32, scale in 0..=38u8) {
            // Few significant bits give ties.
            let number = (bits >> kept >> zeros << zeros) + bits % 2;
            let text = format!("{number}e-{scale}");
            prop_assert_eq!(nearest_double(number, pow10(scale)), text.parse::<f64>()?);
            let float = text.parse::<f32>()?;
            prop_assert!(float.is_subnormal() || nearest_float(number, pow10(scale)) == float);
        }
    }
}
