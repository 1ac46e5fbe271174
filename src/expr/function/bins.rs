//! The bins of histograms, and the points of charts. Each bin is known by its upper bound.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::DataType;

use super::builtin::{Builtin, Call, function};
use crate::data::Value;
use crate::data::types::{self, TIMESTAMP, item_type};
use crate::error::{Error, Result};
use crate::expr::args::Args;
use crate::expr::calendar::{
    self, Date, INFINITE_DAYS, INFINITE_MICROS, MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND,
};
use crate::expr::cast::cast_column;
use crate::expr::coerce::{cast, compare, unify};
use crate::expr::order::comparator;
use crate::expr::tree::{Comparison, Expr};
use crate::expr::word::{Exact, is_integer, native};

const MOST_BINS: i64 = 1_000_000;

#[rustfmt::skip]
pub const TABLE: &[Builtin] = &[
    function("equi_width_bins(min ANY, max ANY, count BIGINT, is_round BOOLEAN) -> LIST")
        .about("The upper bounds of `count` bins of one width, for numbers, dates or timestamps. With `is_round`, of about that many round ones.",
            "equi_width_bins(0, 97, 4, true)", "[20, 40, 60, 80, 100]")
        .binds(bind_bounds).tries(bounds),
    function("is_histogram_other_bin(x ANY) -> BOOLEAN")
        .about("Whether it is the key under which a histogram counts what is in no bin: the type's greatest value, or an empty one.", "is_histogram_other_bin('inf'::DOUBLE)", "true")
        .binds(|Call { mut args, call, .. }| match other_bin(&args[0].data_type()) {
            Some(other) => compare(Comparison::Equal, Expr::literal(other, args[0].data_type()), args.remove(0)),
            None => call("constant_or_null", vec![Expr::literal(Value::Boolean(false), DataType::Boolean), args.remove(0)]),
        }),
];

#[rustfmt::skip]
pub const INTERNAL: &[Builtin] = &[
    // The bounds are sorted and distinct, and have the type of `x`. What is in no bin gets the number after the last.
    function("bin of(x ANY, bounds LIST, is_exact BOOLEAN) -> BIGINT").runs(|args| {
        let (x, bounds, is_exact) = (args.any(0), args.lists(1), args.flags(2));
        let (order, positions) = (comparator(bounds.items(), x.column)?, Vec::from_iter(0..bounds.items().len()));
        args.map(|row| {
            let (bounds, x) = (&positions[bounds.at(row)], x.index(row));
            let bin = bounds.partition_point(|&bound| order(bound, x).is_lt());
            (if is_exact(row) && bounds.get(bin).is_some_and(|&bound| order(bound, x).is_ne()) { bounds.len() } else { bin }) as i64
        })
    }),
    function("bins as map(counts LIST, bounds LIST) -> MAP")
        .binds(|call| {
            let key = item_type(&call.type_of(1));
            call.returns(types::map(key, DataType::UInt64))
        })
        .runs(as_map),
    function("largest triangles(points LIST, count BIGINT) -> points").runs(largest_triangles),
];

fn other_bin(data_type: &DataType) -> Option<Value> {
    Some(match data_type {
        DataType::Float32 | DataType::Float64 => Value::float(f64::INFINITY),
        DataType::Date32 => Value::Integer(INFINITE_DAYS.into()),
        DataType::Timestamp(..) => Value::Integer(INFINITE_MICROS.into()),
        DataType::Time64(_) => Value::Integer(MICROS_PER_DAY.into()),
        DataType::Utf8View => Value::Text(String::new()),
        DataType::BinaryView => Value::Blob(Vec::new()),
        DataType::List(_) => Value::Nested(Vec::new()),
        DataType::Struct(fields) if types::is_struct(data_type) => Value::Nested(vec![Value::Null; fields.len()]),
        _ => Value::Integer(Exact::of(data_type).filter(|_| is_integer(data_type))?.max),
    })
}

/// The counts end with the last bin that is in use.
fn as_map(args: &Args) -> Result<ArrayRef> {
    let other = other_bin(&item_type(args.data_type(1)));
    args.values_of(args.to, &mut |row| {
        let [counts, bounds] = [0, 1].map(|at| Value::at(&args.columns[at], args.any(at).index(row)));
        let (counts, bounds) = (counts.items(), bounds.items());
        let other = other.as_ref().filter(|other| counts.len() > bounds.len() && !bounds.contains(other));
        let entry = |(at, key): (usize, &Value)| {
            Value::Nested(vec![key.clone(), counts.get(at).cloned().unwrap_or(Value::Integer(0))])
        };
        Ok(if counts.is_empty() {
            Value::Null
        } else {
            Value::Nested(bounds.iter().chain(other).enumerate().map(entry).collect())
        })
    })
}

/// Leaves BIGINTs, DOUBLEs or TIMESTAMPs, and casts the bounds back.
fn bind_bounds(mut call: Call) -> Result<Expr> {
    let ends = unify(call.args[..2].to_vec())?;
    let (computed, given) = match ends[0].data_type() {
        given if given.is_integer() => (DataType::Int64, given),
        given if given.is_numeric() || given.is_null() => (DataType::Float64, DataType::Float64),
        given @ (DataType::Date32 | DataType::Timestamp(..)) => (TIMESTAMP, given),
        _ => return Err(call.mismatch()),
    };
    (0..2).try_for_each(|at| call.coerce(at, &computed))?;
    let by_name = call.call;
    let bounds = cast(call.returns(types::list(computed))?, &types::list(given.clone()), false)?;
    if given == DataType::Date32 { by_name("list_distinct", vec![bounds]) } else { Ok(bounds) }
}

fn bounds(args: &Args) -> Result<ArrayRef> {
    let (counts, is_round) = (args.values::<i64>(2), args.flags(3));
    args.values_of(args.to, &mut |row| {
        let (count, is_round) = (counts.at(row), is_round(row));
        let ends = [0, 1].map(|at| Value::at(&args.columns[at], args.any(at).index(row)));
        let descending = match (&ends[0], &ends[1]) {
            (min, max) if min > max || !(1..=MOST_BINS).contains(&count) => None,
            (min, max) if min == max => Some(vec![max.clone()]),
            (Value::Float(min), Value::Float(max)) => of_doubles(min.get(), max.get(), count, is_round),
            (&Value::Integer(min), &Value::Integer(max)) if *args.data_type(0) != TIMESTAMP => {
                of_integers(min, max, count, is_round)
            }
            (&Value::Integer(min), &Value::Integer(max))
                if calendar::is_finite(min as i64) && calendar::is_finite(max as i64) =>
            {
                if is_round {
                    of_round_moments(min as i64, max as i64, count)
                } else {
                    of_integers(min, max, count, false)
                }
            }
            _ => None,
        };
        let hint = || format!("the ends must be finite and in order, and the count from 1 to {MOST_BINS}");
        let mut bounds =
            descending.ok_or_else(|| Error::with_hint(args.out_of_range("equi_width_bins", row), hint()))?;
        bounds.dedup();
        bounds.reverse();
        Ok(Value::Nested(bounds))
    })
}

/// The power of ten below a width, and the nearest width that is 1, 2, 5 or 10 times that power.
fn round_width(width: f64) -> (f64, f64) {
    let power = 10f64.powi(width.max(f64::MIN_POSITIVE).log10().ceil() as i32 - 1);
    let factor = match width / power {
        ..1.5 => 1.0,
        ..3.0 => 2.0,
        ..=7.5 => 5.0,
        _ => 10.0,
    };
    (power, factor * power)
}

/// These three count down from the greatest bound.
fn of_integers(min: i128, max: i128, count: i64, is_round: bool) -> Option<Vec<Value>> {
    // Widths are in thousandths, so that what one drops does not add up.
    let mut width = (1000 * (max - min) / i128::from(count)).max(1);
    let mut top = 1000 * max;
    if is_round {
        width = (round_width(width as f64).1 as i128).max(1);
        top += (-top).rem_euclid(width);
    }
    let bounds =
        (0..i128::from(count) << u8::from(is_round)).map(|at| top - at * width).take_while(|&bound| bound > 1000 * min);
    bounds.map(|bound| Some(Value::Integer(i64::try_from(bound / 1000).ok()?.into()))).collect()
}

fn of_doubles(min: f64, max: f64, count: i64, is_round: bool) -> Option<Vec<Value>> {
    let width =
        if (max - min).is_finite() { (max - min) / count as f64 } else { max / count as f64 - min / count as f64 };
    let width = Some(width).filter(|width| width.is_finite())?;
    let (power, round) = round_width(width);
    let bounds: Vec<_> = match (max / round).ceil() {
        top if is_round && (top * round).is_finite() => {
            let tidy = |bound: f64| {
                if (1e-300..10.0).contains(&power) {
                    (bound * (10.0 / power).round()).round() / (10.0 / power).round()
                } else {
                    bound
                }
            };
            (0..2 * count).map(|at| tidy((top - at as f64) * round) + 0.0).collect()
        }
        _ => std::iter::successors(Some(max), |bound| Some(bound - width)).take(count as usize).collect(),
    };
    Some(bounds.into_iter().take_while(|&bound| bound > min).map(Value::float).collect())
}

/// A width is whole months, or a whole number of the largest unit that fits in it.
fn of_round_moments(min: i64, max: i64, count: i64) -> Option<Vec<Value>> {
    let width = (max.abs_diff(min) / count as u64).clamp(1, i64::MAX as u64 / 2) as i64;
    let bounds: Vec<_> = if width >= 28 * MICROS_PER_DAY {
        let months = (width as f64 / MICROS_PER_DAY as f64 / 30.44).round() as i64;
        let last = Date::of(calendar::split(max - 1).0);
        let first_of = |month: i64| calendar::join(Date { day: 1, ..last }.in_month(month).days()?, 0);
        (0..2 * count).map_while(|at| first_of(last.months() + 1 - at * months)).collect()
    } else {
        let units =
            [MICROS_PER_DAY, MICROS_PER_HOUR, 15 * MICROS_PER_MINUTE, MICROS_PER_MINUTE, MICROS_PER_SECOND, 1000, 1];
        let unit = units.into_iter().find(|&unit| unit <= width)?;
        let (width, top) = ((width + unit / 2) / unit * unit, max.checked_add((-max).rem_euclid(unit))?);
        (0..2 * count).map_while(|at| top.checked_sub(at.checked_mul(width)?)).collect()
    };
    let bounds: Vec<_> =
        bounds.into_iter().take_while(|&bound| bound > min).map(|bound| Value::Integer(bound.into())).collect();
    Some(bounds).filter(|bounds| !bounds.is_empty())
}

/// Steinarsson's downsampling. It keeps both ends, and from each bucket between them the point that makes the largest
/// triangle with the one kept before it and the mean of the next bucket.
fn largest_triangles(args: &Args) -> Result<ArrayRef> {
    let (lists, counts) = (args.lists(0), args.values::<i64>(1));
    let axis = |column: &ArrayRef| match column.data_type() {
        DataType::Timestamp(..) => Ok(native::<i64>(column).iter().map(|&ticks| ticks as f64).collect()),
        _ => cast_column(column, &DataType::Float64).map(|column| native::<f64>(&column)),
    };
    let (x, y) = (axis(lists.items().as_struct().column(0))?, axis(lists.items().as_struct().column(1))?);
    args.gather(lists.items(), &mut |row, out| {
        let (points, count) = (lists.at(row), counts.at(row).max(2) as usize);
        if points.len() <= count {
            return out.extend(points.map(|at| at as u32));
        }
        let start = |bucket: usize| (points.start + 1 + bucket * (points.len() - 2) / (count - 2)).min(points.end);
        let mut kept = points.start;
        out.push(kept as u32);
        for bucket in 0..count - 2 {
            let next = start(bucket + 1)..start(bucket + 2);
            let [mean_x, mean_y] = [&x, &y].map(|axis| axis[next.clone()].iter().sum::<f64>() / next.len() as f64);
            let area =
                |at: usize| ((x[kept] - mean_x) * (y[at] - y[kept]) - (x[kept] - x[at]) * (mean_y - y[kept])).abs();
            kept = (start(bucket)..next.start)
                .reduce(|best, at| if area(at) > area(best) { at } else { best })
                .unwrap_or(kept);
            out.push(kept as u32);
        }
        out.push(points.end as u32 - 1);
    })
}
