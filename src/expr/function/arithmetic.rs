//! The kernels of `+ - * / // %` on numbers.
//!
//! Exact arithmetic runs with no branch, noting only whether any row overflowed. If one did, a
//! second pass finds it, or finds that only NULL rows did.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use crate::data::types;
use crate::error::{Error, Result};
use crate::expr::args::Args;
use crate::expr::word::{Exact, Word, from_words, native, outside, primitive, words};

#[derive(Clone, Copy, PartialEq)]
pub enum Op {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// `//`: rounds integers toward zero, and refuses a divisor of zero.
    Quotient,
    Remainder,
}

impl Op {
    pub fn symbol(self) -> &'static str {
        ["+", "-", "*", "/", "//", "%"][self as usize]
    }

    /// `None` on overflow or division by zero.
    fn exactly(self, a: i128, b: i128) -> Option<i128> {
        match self {
            Self::Add => a.checked_add(b),
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => a.checked_mul(b),
            Self::Divide | Self::Quotient => a.checked_div(b),
            Self::Remainder => a.checked_rem(b),
        }
    }
}

/// Both arguments are stored as the result is, and have its scale unless they are multiplied.
pub fn compute(op: Op, args: &Args) -> Result<ArrayRef> {
    macro_rules! floats {
        ($native:ty) => {{
            let (a, b) = (native::<$native>(&args.columns[0]), native::<$native>(&args.columns[1]));
            if op == Op::Quotient && b.contains(&0.0) {
                let divisors = args.values::<$native>(1);
                check_rows(op, args, &|row| divisors.at(row) != 0.0)?;
            }
            let results = match op {
                Op::Add => zip(&a, &b, |a, b| (a + b, 0)),
                Op::Subtract => zip(&a, &b, |a, b| (a - b, 0)),
                Op::Multiply => zip(&a, &b, |a, b| (a * b, 0)),
                Op::Divide | Op::Quotient => zip(&a, &b, |a, b| (a / b, 0)),
                Op::Remainder => zip(&a, &b, |a, b| (a % b, 0)),
            };
            Ok(primitive(results.0, args.nulls(), args.to))
        }};
    }
    match Exact::of(args.to) {
        Some(range) if range.fits::<i32>() => exact::<i32>(op, args, range),
        Some(range) if range.fits::<i64>() => exact::<i64>(op, args, range),
        Some(range) => exact::<i128>(op, args, range),
        None if *args.to == DataType::Float32 => floats!(f32),
        None => floats!(f64),
    }
}

/// The results for each pair, and whether the second thing that `apply` gave was ever negative.
#[inline(always)]
fn zip<T: Copy + Default, W: Word>(a: &[T], b: &[T], apply: impl Fn(T, T) -> (T, W)) -> (Vec<T>, bool) {
    let (mut results, mut signs) = (vec![T::default(); a.len().max(b.len())], W::ZERO);
    let mut put = |slot: &mut T, (result, sign): (T, W)| (*slot, signs) = (result, signs | sign);
    match (a, b) {
        (_, &[b]) => results.iter_mut().zip(a).for_each(|(slot, &a)| put(slot, apply(a, b))),
        (&[a], _) => results.iter_mut().zip(b).for_each(|(slot, &b)| put(slot, apply(a, b))),
        _ => results.iter_mut().zip(a.iter().zip(b)).for_each(|(slot, (&a, &b))| put(slot, apply(a, b))),
    }
    (results, signs < W::ZERO)
}

fn exact<W: Word>(op: Op, args: &Args, range: Exact) -> Result<ArrayRef> {
    let (a, b) = (words::<W>(&args.columns[0]), words::<W>(&args.columns[1]));
    let (one, failed) = (W::from_wide(1), W::from_wide(-1));
    let (results, overflowed) = match (op, &*b) {
        (Op::Add, _) => zip(&a, &b, |a, b| (a.wrapping_add(b), (a ^ a.wrapping_add(b)) & (b ^ a.wrapping_add(b)))),
        (Op::Subtract, _) => zip(&a, &b, |a, b| (a.wrapping_sub(b), (a ^ b) & (a ^ a.wrapping_sub(b)))),
        (Op::Multiply, _) => zip(&a, &b, |a, b| {
            let (product, overflowed) = a.overflowing_mul(b);
            (product, W::from_wide(-i128::from(overflowed)))
        }),
        (_, &[divisor]) if divisor > one && range.fits::<i64>() => (by_constant(op, &a, divisor.wide() as u64), false),
        _ => zip(&a, &b, |a, b| match b {
            _ if b == W::ZERO || b == failed && a == W::MIN => (W::ZERO, failed),
            _ => (if op == Op::Remainder { a % b } else { a / b }, W::ZERO),
        }),
    };
    if overflowed || outside(&results, range.min, range.max).is_some() {
        let (a, b) = (args.words::<W>(0), args.words::<W>(1));
        check_rows(op, args, &|row| op.exactly(a.at(row).wide(), b.at(row).wide()).is_some_and(|n| range.holds(n)))?;
    }
    Ok(from_words(results.into(), args.nulls(), args.to))
}

/// Divides by multiplying with the reciprocal, whose quotient is never more than one short.
fn by_constant<W: Word>(op: Op, numbers: &[W], divisor: u64) -> Vec<W> {
    let reciprocal = u128::from(u64::MAX / divisor);
    let divide = |number: &W| {
        let number = number.wide() as i64;
        let estimate = ((u128::from(number.unsigned_abs()) * reciprocal) >> 64) as u64;
        let rest = number.unsigned_abs() - estimate * divisor;
        let answer = match op {
            Op::Remainder => rest.min(rest.wrapping_sub(divisor)),
            _ => estimate + u64::from(rest >= divisor),
        };
        let sign = number >> 63;
        W::from_wide(((answer as i64 ^ sign) - sign).into())
    };
    numbers.iter().map(divide).collect()
}

/// Fails on the first row that is neither NULL nor `is_fine`.
fn check_rows(op: Op, args: &Args, is_fine: &dyn Fn(usize) -> bool) -> Result<()> {
    args.try_for_each(|row, valid| if !valid || is_fine(row) { Ok(valid) } else { Err(failure(op, args, row)) })?;
    Ok(())
}

pub fn failure(op: Op, args: &Args, row: usize) -> Error {
    let (left, right) = (args.show(0, row), args.show(1, row));
    let operation = format!("{left} {} {right}", op.symbol());
    if matches!(op, Op::Divide | Op::Quotient | Op::Remainder) && right.bytes().all(|byte| b"-0.".contains(&byte)) {
        return Error::data(format!("division by zero: {operation}")).with_hint("divide by nullif(x, 0) to get NULL");
    }
    let error = Error::data(format!("overflow in {}: {operation}", types::name(args.to)));
    match args.to {
        DataType::Decimal64(_, scale) => error.with_hint(format!("cast an operand to DECIMAL(38,{scale}) or DOUBLE")),
        DataType::Decimal128(..) => error.with_hint("cast an operand to DOUBLE"),
        DataType::Int64 | DataType::UInt64 => error.with_hint("cast an operand to HUGEINT or DOUBLE"),
        narrow if narrow.is_integer() => error.with_hint("cast an operand to BIGINT"),
        _ => error,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn division_by_a_constant_is_exact() {
        let edges = (0..63).flat_map(|bit| [-1, 0, 1].map(|step| (1i64 << bit) + step));
        let edges: Vec<_> = edges.chain([7, 10, 1000, 3i64.pow(39), i64::MAX]).collect();
        let numbers: Vec<_> = edges.iter().flat_map(|&number| [number, -number]).chain([i64::MIN]).collect();
        for &divisor in edges.iter().filter(|&&divisor| divisor > 1) {
            let each =
                |apply: fn(i64, i64) -> i64| numbers.iter().map(|&number| apply(number, divisor)).collect::<Vec<_>>();
            assert_eq!(by_constant(Op::Quotient, &numbers, divisor as u64), each(|a, b| a / b));
            assert_eq!(by_constant(Op::Remainder, &numbers, divisor as u64), each(|a, b| a % b));
        }
    }
}
