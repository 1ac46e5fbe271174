//! Dates, times and intervals.

use arrow::datatypes::TimeUnit;

use super::number::{integer, padded, unsigned};
use crate::expr::calendar::{self, Date, Interval};
use crate::expr::zone::Zone;

fn infinity(is_negative: bool, out: &mut Vec<u8>) {
    out.extend_from_slice(if is_negative { b"-infinity" } else { b"infinity" });
}

/// The two digits of a number below 100.
#[inline(always)]
fn pair(number: u64) -> [u8; 2] {
    [b'0' + number as u8 / 10, b'0' + number as u8 % 10]
}

#[inline]
pub fn date(days: i32, out: &mut Vec<u8>) {
    if calendar::finite_days(days.into()).is_none() {
        return infinity(days < 0, out);
    }
    let Date { year, month, day } = Date::of(days);
    let shown = if year > 0 { year } else { 1 - year } as u64;
    if shown >= 10_000 {
        unsigned(shown / 10_000, out);
    }
    let [[y1, y2], [y3, y4], [m1, m2], [d1, d2]] = [shown / 100 % 100, shown % 100, month as u64, day as u64].map(pair);
    out.extend_from_slice(&[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2]);
    if year <= 0 {
        out.extend_from_slice(b" (BC)");
    }
}

/// Hours, minutes, seconds and as much of a fraction as is not zero.
#[inline]
pub fn clock(nanos: u64, out: &mut Vec<u8>) {
    let (seconds, fraction) = (nanos / 1_000_000_000, nanos % 1_000_000_000);
    if seconds >= 360_000 {
        unsigned(seconds / 360_000, out);
    }
    let [[h1, h2], [m1, m2], [s1, s2]] = [seconds / 3600 % 100, seconds / 60 % 60, seconds % 60].map(pair);
    out.extend_from_slice(&[h1, h2, b':', m1, m2, b':', s1, s2]);
    if fraction != 0 {
        out.push(b'.');
        padded(fraction, 9, out);
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

pub fn timestamp(ticks: i64, unit: TimeUnit, zone: Option<&Zone>, out: &mut Vec<u8>) {
    let (micros, nanos) = calendar::split_micros(ticks, unit);
    if !calendar::is_finite(micros) {
        return infinity(ticks < 0, out);
    }
    let east = zone.map(|zone| zone.offset(micros));
    let (days, micros) =
        calendar::split(micros.saturating_add(i64::from(east.unwrap_or(0)) * calendar::MICROS_PER_SECOND));
    date(days, out);
    out.push(b' ');
    clock((1000 * micros + nanos) as u64, out);
    if let Some(east) = east {
        offset(east, out);
    }
}

/// Seconds east of UTC as `+02`, `-03:30` or `+00:19:32`.
pub fn offset(east: i32, out: &mut Vec<u8>) {
    let seconds = u64::from(east.unsigned_abs());
    out.push(if east < 0 { b'-' } else { b'+' });
    out.extend(pair(seconds / 3600));
    for unit in [3600, 60].into_iter().filter(|unit| seconds % unit != 0) {
        out.push(b':');
        out.extend(pair(seconds % unit / (unit / 60)));
    }
}

pub fn interval(span: Interval, out: &mut Vec<u8>) {
    let start = out.len();
    for (count, unit) in [(span.months / 12, " year"), (span.months % 12, " month"), (span.days, " day")] {
        if count != 0 {
            out.extend((out.len() > start).then_some(b' '));
            integer(count.into(), out);
            out.extend_from_slice(unit.as_bytes());
            out.extend((count.unsigned_abs() != 1).then_some(b's'));
        }
    }
    if span.nanoseconds != 0 || out.len() == start {
        out.extend((out.len() > start).then_some(b' '));
        out.extend((span.nanoseconds < 0).then_some(b'-'));
        clock(span.nanoseconds.unsigned_abs(), out);
    }
}
