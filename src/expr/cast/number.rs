//! Casts between booleans, integers, decimals and floats. A value that does not fit becomes NULL.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::DataType;

use crate::expr::word::{
    Exact, Word, divide_rounding, from_words, native, nearest_double, nearest_float, outside, pow10, primitive, words,
};

pub fn convert(column: &ArrayRef, to: &DataType) -> ArrayRef {
    let nulls = column.nulls().cloned();
    if let Some(bits) = column.as_boolean_opt() {
        return convert(&primitive(bits.values().iter().map(u8::from).collect(), nulls, &DataType::UInt8), to);
    }
    match (Exact::of(column.data_type()), Exact::of(to), to) {
        (Some(from), Some(range), _) if from.fits::<i64>() && range.fits::<i64>() => {
            rescale::<i64>(column, from, range, to)
        }
        (Some(from), Some(range), _) => rescale::<i128>(column, from, range, to),
        (None, Some(range), _) => round(column, range, to),
        (_, _, DataType::Boolean) => {
            let numbers = doubles(column);
            Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(numbers.len(), |row| numbers[row] != 0.0), nulls))
        }
        // Through a double, a long number would be rounded twice.
        (Some(from), _, DataType::Float32) if from.digits > 7 => {
            let unit = pow10(from.scale);
            primitive(words::<i128>(column).iter().map(|&number| nearest_float(number, unit)).collect(), nulls, to)
        }
        (_, _, DataType::Float32) => {
            let numbers = doubles(column);
            let fits = |row: usize| (numbers[row] as f32).is_finite() || !numbers[row].is_finite();
            primitive(numbers.iter().map(|&number| number as f32).collect(), valid_where(column, fits), to)
        }
        _ => Arc::new(arrow::array::Float64Array::new(doubles(column), nulls)),
    }
}

fn valid_where(column: &ArrayRef, fits: impl Fn(usize) -> bool) -> Option<NullBuffer> {
    NullBuffer::union(column.nulls(), Some(&BooleanBuffer::collect_bool(column.len(), fits).into()))
}

fn doubles(column: &ArrayRef) -> ScalarBuffer<f64> {
    fn divide<W: Word>(numbers: &[W], scale: u8) -> Vec<f64> {
        let unit = pow10(scale);
        numbers.iter().map(|number| nearest_double(number.wide(), unit)).collect()
    }
    let numbers: Vec<f64> = match (column.data_type(), Exact::of(column.data_type())) {
        (DataType::Int32, _) => native::<i32>(column).iter().map(|&number| number.into()).collect(),
        (DataType::Float32, _) => native::<f32>(column).iter().map(|&number| number.into()).collect(),
        (_, None) => return native(column),
        (_, Some(from)) if !from.fits::<i64>() => divide(&words::<i128>(column), from.scale),
        (_, Some(Exact { scale: 0, .. })) => words::<i64>(column).iter().map(|&number| number as f64).collect(),
        (_, Some(from)) => divide(&words::<i64>(column), from.scale),
    };
    numbers.into()
}

fn rescale<W: Word>(column: &ArrayRef, from: Exact, range: Exact, to: &DataType) -> ArrayRef {
    let mut numbers = words::<W>(column);
    if from.scale > range.scale {
        let divisor = W::from_wide(pow10(from.scale - range.scale));
        numbers = numbers.iter().map(|&number| divide_rounding(number, divisor)).collect::<Vec<_>>().into();
    }
    let factor = pow10(range.scale.saturating_sub(from.scale));
    let unfit = if range.covers(&from) { None } else { outside(&numbers, range.min / factor, range.max / factor) };
    if factor > 1 {
        let factor = W::from_wide(factor);
        numbers = numbers.iter().map(|number| number.overflowing_mul(factor).0).collect::<Vec<_>>().into();
    }
    from_words(numbers, NullBuffer::union(column.nulls(), unfit.as_ref()), to)
}

/// A half goes to the even integer, but away from zero for a DECIMAL.
fn round(column: &ArrayRef, range: Exact, to: &DataType) -> ArrayRef {
    let (factor, is_integer) = (pow10(range.scale) as f64, to.is_integer());
    let round = |&number: &f64| if is_integer { number.round_ties_even() } else { (number * factor).round() };
    let rounded: Vec<f64> = doubles(column).iter().map(round).collect();
    // The greatest value may not be a double, but the next is, or rounds to one just past the range.
    let limit = (range.max + 1) as f64;
    let least = if is_integer { range.min as f64 } else { (-limit).next_up() };
    let nulls = valid_where(column, |row| least <= rounded[row] && rounded[row] < limit);
    if range.fits::<i64>() {
        from_words(rounded.iter().map(|&number| number as i64).collect::<Vec<_>>().into(), nulls, to)
    } else {
        from_words(rounded.iter().map(|&number| number as i128).collect::<Vec<_>>().into(), nulls, to)
    }
}
