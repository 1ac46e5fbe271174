//! `+ - * /` on dates, times and intervals.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, TimeUnit};

use super::arithmetic::{Op, failure};
use super::builtin::Call;
use crate::data::types::{self, INTERVAL, TIME, TIMESTAMP};
use crate::error::Result;
use crate::expr::args::Args;
use crate::expr::calendar::{self, Interval, MICROS_PER_DAY, finite_days, is_finite};
use crate::expr::parse;
use crate::expr::tree::Expr;
use crate::expr::word::is_integer;
use crate::expr::zone::Zone;

/// Leaves the date, the time or the interval on the left.
pub fn bind(op: Op, mut call: Call) -> Result<Expr> {
    use DataType::*;
    if call.args.len() == 1 {
        return match (op, call.type_of(0)) {
            (Op::Subtract, Interval(_)) => call.returns(INTERVAL),
            _ => Err(call.mismatch()),
        };
    }
    let kind = |at: usize| match (call.args[at].as_text(), call.type_of(at), call.type_of(1 - at)) {
        (Some(_), ..) | (_, Null, _) if matches!(op, Op::Multiply | Op::Divide) => Float64,
        (Some(text), _, Date32) if text.parse::<i32>().is_ok() => Int32,
        (Some(text), ..) if parse::interval(text.as_bytes()).is_some() => INTERVAL,
        (Some(text), ..) if parse::date(text.as_bytes()).is_some() => Date32,
        (Some(_), _, other @ Timestamp(_, Some(_))) => other,
        (Some(_), ..) => TIMESTAMP,
        (_, Null, Date32) => Int32,
        (_, Null, _) => INTERVAL,
        (_, own, _) => own,
    };
    let (mut left, mut right) = (kind(0), kind(1));
    let rank = |data_type: &DataType| match data_type {
        Date32 | Timestamp(..) => 3,
        Time64(_) => 2,
        Interval(_) => 1,
        _ => 0,
    };
    let is_mirrored = matches!(op, Op::Add | Op::Multiply) && rank(&left) < rank(&right);
    if is_mirrored {
        (left, right) = (right, left);
    }
    let (left, right, result) = match (op, &left, &right) {
        (Op::Add | Op::Subtract, Date32, days) if is_integer(days) => (Date32, Int64, Date32),
        (Op::Add | Op::Subtract, Date32, Interval(_)) => (TIMESTAMP, INTERVAL, TIMESTAMP),
        (Op::Add | Op::Subtract, moved, Interval(_)) if moved.is_temporal() => (left.clone(), INTERVAL, left),
        (Op::Add, Date32, Time64(_)) => (Date32, TIME, TIMESTAMP),
        (Op::Subtract, Date32, Date32) => (Date32, Date32, Int64),
        (Op::Subtract, Date32 | Timestamp(..), Date32 | Timestamp(..)) => {
            let has_zone = [&left, &right].iter().any(|side| matches!(side, Timestamp(_, Some(_))));
            let both = if has_zone { types::timestamp_tz() } else { TIMESTAMP };
            (both.clone(), both, INTERVAL)
        }
        (Op::Multiply, Interval(_), factor) if is_integer(factor) => (INTERVAL, Int64, INTERVAL),
        (Op::Multiply | Op::Divide, Interval(_), factor) if factor.is_numeric() => (INTERVAL, Float64, INTERVAL),
        _ => return Err(call.mismatch()),
    };
    call.args.swap(0, usize::from(is_mirrored));
    call.coerce(0, &left)?;
    call.coerce(1, &right)?;
    Call { data_type: result, ..call }.in_zone()
}

pub fn compute(op: Op, args: &Args) -> Result<ArrayRef> {
    use DataType::*;
    macro_rules! each {
        (|$a:ident: $left:ty, $b:ident: $right:ty| $result:expr) => {{
            let (left, right) = (args.values::<$left>(0), args.values::<$right>(1));
            let apply = |$a: $left, $b: $right| $result;
            args.try_map(|row| apply(left.at(row), right.at(row)).map(Some).ok_or_else(|| failure(op, args, row)))
        }};
    }
    type Span = calendar::Interval;
    if args.count() == 1 {
        let spans = args.values::<Span>(0);
        return args.checked("-", |row| spans.at(row).checked_neg());
    }
    let zone = Zone::of(args.data_type(0));
    let signed = |span: Span| if op == Op::Subtract { span.checked_neg() } else { Some(span) };
    match (args.data_type(0), args.data_type(1)) {
        (Date32, Date32) => each!(|a: i32, b: i32| Some(i64::from(a) - i64::from(b))),
        (Date32, Time64(_)) => each!(|days: i32, micros: i64| calendar::join(days, micros)),
        (Date32, _) => each!(|date: i32, days: i64| match finite_days(date.into()) {
            Some(_) =>
                finite_days(i64::from(date).checked_add(if op == Op::Add { days } else { days.checked_neg()? })?),
            None => Some(date),
        }),
        (Timestamp(..), Timestamp(..)) => {
            each!(|a: i64, b: i64| zone.difference(a, b).filter(|_| is_finite(a) && is_finite(b)))
        }
        (Timestamp(TimeUnit::Nanosecond, _), _) => each!(|nanos: i64, span: Span| {
            zone.add_interval(nanos.div_euclid(1000), signed(span)?)?
                .checked_mul(1000)?
                .checked_add(nanos.rem_euclid(1000))
        }),
        (Timestamp(..), _) => each!(|micros: i64, span: Span| zone.add_interval(micros, signed(span)?)),
        (Time64(_), _) => {
            each!(|micros: i64, span: Span| Some(
                (micros + signed(span)?.nanoseconds / 1000).rem_euclid(MICROS_PER_DAY)
            ))
        }
        (_, Interval(_)) => each!(|a: Span, b: Span| a.checked_add(signed(b)?)),
        (_, Int64) => each!(|span: Span, factor: i64| {
            let times = |field: i64| field.checked_mul(factor);
            calendar::interval(times(span.months.into())?, times(span.days.into())?, times(span.nanoseconds / 1000)?)
        }),
        _ if op == Op::Divide => each!(|span: Span, divisor: f64| scale(span, |field| field / divisor)),
        _ => each!(|span: Span, factor: f64| scale(span, |field| field * factor)),
    }
}

/// Scales each field. Fractions of months become days, and fractions of days become time, each
/// rounded to six places.
fn scale(span: Interval, apply: impl Fn(f64) -> f64) -> Option<Interval> {
    let round = |number: f64| (number * 1e6).round_ties_even() / 1e6;
    let whole = |number: f64| (number.abs() < 9e18).then_some(number as i64);
    let (months, days) = (apply(span.months.into()), apply(span.days.into()));
    let spilled_days = round(months.fract() * 30.0);
    let seconds = round((days.fract() + spilled_days.fract()) * 86_400.0);
    let carried_days = (seconds / 86_400.0).trunc();
    let micros = apply((span.nanoseconds / 1000) as f64) + (seconds - carried_days * 86_400.0) * 1e6;
    let days = days.trunc() + spilled_days.trunc() + carried_days;
    calendar::interval(whole(months)?, whole(days)?, whole(micros.round_ties_even())?)
}
