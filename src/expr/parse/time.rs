//! Dates, times and timestamps, year first as in ISO 8601.

use super::cursor::Cursor;
use crate::expr::calendar::{self, Date, INFINITE_DAYS, MICROS_PER_DAY, MICROS_PER_SECOND};
use crate::expr::zone::Zone;

/// A timestamp as it was written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Moment {
    /// Microseconds since 1970, in UTC if the text gave a zone.
    pub micros: i64,
    /// The nanoseconds past `micros`, below 1000.
    pub nanos: u16,
    /// The seconds east of UTC that the text gave.
    pub offset: Option<i32>,
}

pub enum WrittenZone {
    /// Seconds east of UTC.
    Offset(i32),
    Named(Zone),
}

impl Moment {
    /// The time on the writer's clock, `nanos` into the day.
    pub(in crate::expr) fn new(days: i32, nanos: i64, zone: Option<WrittenZone>) -> Option<Self> {
        let offset = match zone {
            None => None,
            Some(WrittenZone::Offset(seconds)) => Some(seconds),
            Some(WrittenZone::Named(zone)) => Some(zone.offset_of_local(calendar::join(days, nanos / 1000)?)),
        };
        let micros = calendar::join(days, nanos / 1000 - i64::from(offset.unwrap_or(0)) * MICROS_PER_SECOND)?;
        Some(Self { micros, nanos: (nanos % 1000) as u16, offset })
    }

    /// Microseconds since 1970 on the writer's clock, which is what a TIMESTAMP keeps.
    pub fn local_micros(&self) -> i64 {
        self.micros.saturating_add(i64::from(self.offset.unwrap_or(0)) * MICROS_PER_SECOND)
    }
}

/// Days since 1970. Nothing may follow the date.
#[inline]
pub fn date(text: &[u8]) -> Option<i32> {
    let mut cursor = Cursor(text.trim_ascii());
    read_date(&mut cursor).filter(|_| cursor.is_done())
}

/// The date, which a time may follow.
pub fn date_of_timestamp(text: &[u8]) -> Option<i32> {
    date(text).or_else(|| timestamp(text).and_then(|_| read_date(&mut Cursor(text.trim_ascii()))))
}

/// Microseconds since midnight. An offset is dropped.
pub fn time(text: &[u8]) -> Option<i64> {
    Some(read_clock(Cursor(text.trim_ascii()))?.0 / 1000)
}

/// A date, with or without a time and a zone.
#[inline]
pub fn timestamp(text: &[u8]) -> Option<Moment> {
    let mut cursor = Cursor(text.trim_ascii());
    let days = read_date(&mut cursor)?;
    if cursor.is_done() {
        return Moment::new(days, 0, None);
    }
    if !cursor.eat(b'T') {
        cursor.expect(b' ')?;
        cursor.skip_spaces();
    }
    let (nanos, zone) = read_clock(cursor).filter(|_| calendar::finite_days(days.into()).is_some())?;
    Moment::new(days, nanos, zone)
}

/// The number that ASCII digits spell.
#[inline(always)]
fn digits<const N: usize>(bytes: [u8; N]) -> Option<i64> {
    let digits = bytes.map(|byte| byte.wrapping_sub(b'0'));
    digits
        .iter()
        .all(|&digit| digit < 10)
        .then(|| digits.iter().fold(0, |number, &digit| 10 * number + i64::from(digit)))
}

#[inline]
fn read_date(cursor: &mut Cursor) -> Option<i32> {
    if let [y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2, ref rest @ ..] = *cursor.0
        && !rest.starts_with(b" (")
        && let (Some(year), Some(month), Some(day)) = (digits([y1, y2, y3, y4]), digits([m1, m2]), digits([d1, d2]))
    {
        cursor.0 = rest;
        return Date { year, month, day }.days();
    }
    let sign = if cursor.eat(b'-') { -1 } else { 1 };
    if cursor.eat_word("infinity") || cursor.eat_word("inf") {
        return Some(sign * INFINITE_DAYS);
    } else if cursor.eat_word("epoch") {
        return Some(0);
    }
    let mut year = i64::from(sign) * cursor.number(1..=7)?;
    let separator = cursor.peek().filter(|separator| b"-/\\ ".contains(separator))?;
    let mut field = || cursor.expect(separator).and_then(|()| cursor.number(1..=2));
    let (month, day) = (field()?, field()?);
    if year > 0 && cursor.eat_word(" (BC)") {
        year = 1 - year;
    }
    Date { year, month, day }.days()
}

/// The nanoseconds since midnight and the zone, which must be all that is left.
#[inline]
fn read_clock(mut cursor: Cursor) -> Option<(i64, Option<WrittenZone>)> {
    let hour = cursor.number(1..=2)?;
    cursor.expect(b':')?;
    let minute = cursor.number(1..=2).filter(|&minute| minute < 60)?;
    let (mut second, mut fraction) = (0, 0);
    if cursor.eat(b':') {
        second = cursor.number(1..=2).filter(|&second| second < 60)?;
        if cursor.eat(b'.') {
            fraction = cursor.billionths();
        }
    }
    let nanos = ((60 * hour + minute) * 60 + second) * 1_000_000_000 + fraction;
    cursor.skip_spaces();
    let offset = if cursor.is_done() { None } else { Some(zone(&mut cursor)?) };
    (cursor.is_done() && nanos <= 1000 * MICROS_PER_DAY).then_some((nanos, offset))
}

/// `Z`, `+02`, `-0330`, `+05:45`, `UTC+2` or a name such as `Europe/Oslo`.
pub fn zone(cursor: &mut Cursor) -> Option<WrittenZone> {
    let mut ahead = *cursor;
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"/_-+".contains(byte);
    if !cursor.peek()?.is_ascii_alphabetic() {
        return offset(cursor, 2);
    } else if cursor.eat_word("UTC") || cursor.eat_word("GMT") {
        let has_offset = matches!(cursor.0, [b'+' | b'-', b'0'..=b'9', ..]);
        return if has_offset { offset(cursor, 1) } else { Some(WrittenZone::Offset(0)) };
    }
    let name = str::from_utf8(ahead.take_while(is_in_name)).ok()?;
    match Some(name).filter(|name| name.len() > 1).and_then(Zone::find) {
        Some(zone) => {
            *cursor = ahead;
            Some(WrittenZone::Named(zone))
        }
        None => cursor.eat_word("Z").then_some(WrittenZone::Offset(0)),
    }
}

fn offset(cursor: &mut Cursor, least_digits: usize) -> Option<WrittenZone> {
    let sign = if cursor.eat(b'-') { -1 } else { cursor.expect(b'+').map(|()| 1)? };
    let mut seconds = 3600 * cursor.number(least_digits..=2)?;
    for unit in [60, 1] {
        if cursor.eat(b':') || cursor.peek().is_some_and(|next| next.is_ascii_digit()) {
            seconds += unit * cursor.number(2..=2)?;
        }
    }
    Some(WrittenZone::Offset(sign * seconds as i32))
}
