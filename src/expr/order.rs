//! Comparison of columns in SQL's order: NaN is greatest and equals itself, `-0.0` equals `0.0`,
//! a month is 30 days, and inside a nested value NULL is greatest and equals itself.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::BooleanBuffer;
use arrow::compute::SortOptions;
use arrow::compute::kernels::cmp;
use arrow::datatypes::*;

use super::args::Args;
use super::bits::pairs;
use super::calendar::{NANOS_PER_DAY, interval_nanos};
use super::gather::broadcast;
use super::tree::Comparison;
use super::word::native;
use crate::error::Result;

/// Compares two plain columns of one type. Either may be a constant of one row.
pub fn compare(op: Comparison, left: &ArrayRef, right: &ArrayRef) -> Result<BooleanArray> {
    use Comparison::*;
    let rows = left.len().max(right.len());
    let columns = [left.clone(), right.clone()];
    let args = Args { columns: &columns, rows, to: &DataType::Boolean };
    // Every comparison is `=` or `<`, perhaps with its sides exchanged or its answer negated.
    let less = matches!(op, Less | LessOrEqual | Greater | GreaterOrEqual);
    let (a, b) = if matches!(op, Greater | LessOrEqual) { (right, left) } else { (left, right) };
    let mut bits = equal_or_less(less, a, b, rows)?;
    let nulls = args.nulls();
    if let (false, Some(nulls)) = (op.is_strict(), &nulls) {
        let is_null = |at: usize| args.only(at..at + 1).nulls().map_or(BooleanBuffer::new_unset(rows), |n| !n.inner());
        bits = &(&bits & nulls.inner()) | &(&is_null(0) & &is_null(1));
    }
    if matches!(op, NotEqual | Distinct | LessOrEqual | GreaterOrEqual) {
        bits = !&bits;
    }
    Ok(BooleanArray::new(bits, nulls.filter(|_| op.is_strict())))
}

/// The bits of NULL rows are arbitrary.
fn equal_or_less(less: bool, left: &ArrayRef, right: &ArrayRef, rows: usize) -> Result<BooleanBuffer> {
    macro_rules! by {
        ($native:ty, $equal:expr, $less:expr) => {{
            let (left, right) = (native::<$native>(left), native::<$native>(right));
            if less { pairs(&left, &right, $less) } else { pairs(&left, &right, $equal) }
        }};
    }
    macro_rules! floats {
        ($native:ty) => {
            by!($native, |a, b| (a == b) | (a.is_nan() & b.is_nan()), |a, b| (a < b) | (!a.is_nan() & b.is_nan()))
        };
    }
    Ok(match left.data_type() {
        DataType::Null => BooleanBuffer::new_unset(rows),
        DataType::Float32 => floats!(f32),
        DataType::Float64 => floats!(f64),
        DataType::Int32 | DataType::Date32 => by!(i32, |a, b| a == b, |a, b| a < b),
        DataType::Int64 | DataType::Decimal64(..) | DataType::Timestamp(..) => {
            // The sign of the difference, mended for overflow, vectorizes with no 64-bit compare.
            by!(i64, |a, b| a == b, |a, b| {
                let difference = a.wrapping_sub(b);
                difference ^ ((a ^ b) & (a ^ difference)) < 0
            })
        }
        other if other.is_nested() || matches!(other, DataType::Interval(_)) => {
            let order = comparator(&broadcast(left, rows)?, &broadcast(right, rows)?)?;
            let wanted = if less { Ordering::Less } else { Ordering::Equal };
            BooleanBuffer::collect_bool(rows, |row| order(row, row) == wanted)
        }
        _ => {
            let datum = |column: &ArrayRef| -> Box<dyn Datum> {
                if column.len() == rows { Box::new(column.clone()) } else { Box::new(Scalar::new(column.clone())) }
            };
            let kernel = if less { cmp::lt } else { cmp::eq };
            kernel(&*datum(left), &*datum(right))?.into_parts().0
        }
    })
}

/// Orders a row of `left` against a row of `right`, with NULL greatest.
pub fn comparator(left: &ArrayRef, right: &ArrayRef) -> Result<DynComparator> {
    if left.data_type().is_null() {
        return Ok(Box::new(|_, _| Ordering::Equal));
    }
    let options = SortOptions { descending: false, nulls_first: false };
    Ok(make_comparator(&canonical(left)?, &canonical(right)?, options)?)
}

/// The column with one representation for values that are equal, chosen so that Arrow's order is SQL's.
pub fn canonical(column: &ArrayRef) -> Result<ArrayRef> {
    Ok(match column.data_type() {
        DataType::Float32 => {
            let floats = column.as_primitive::<Float32Type>();
            Arc::new(floats.unary::<_, Float32Type>(|x| if x.is_nan() { f32::NAN.abs() } else { x + 0.0 }))
        }
        DataType::Float64 => {
            let floats = column.as_primitive::<Float64Type>();
            Arc::new(floats.unary::<_, Float64Type>(|x| if x.is_nan() { f64::NAN.abs() } else { x + 0.0 }))
        }
        DataType::Interval(_) => {
            let spans = column.as_primitive::<IntervalMonthDayNanoType>();
            Arc::new(spans.unary::<_, IntervalMonthDayNanoType>(|span| {
                let (nanos, month) = (interval_nanos(span), 30 * i128::from(NANOS_PER_DAY));
                let months = nanos.div_euclid(month).clamp(i32::MIN.into(), i32::MAX.into());
                IntervalMonthDayNano::new(months as i32, 0, nanos.rem_euclid(month) as i64)
            }))
        }
        nested if nested.is_nested() => {
            let data = column.to_data();
            let children = data.child_data().iter().map(|child| Ok(canonical(&make_array(child.clone()))?.to_data()));
            let children = children.collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
        _ => column.clone(),
    })
}
