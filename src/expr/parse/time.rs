//! Dates, times and timestamps, year first as in ISO 8601.

use super::cursor::Cursor;
use crate::expr::calendar::{self, Date, INFINITE_DAYS, MICROS_PER_DAY, MICROS_PER_SECOND};

/// A timestamp as it was written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Moment {
    /// Microseconds since 1970, in UTC if the text gave an offset.
    pub micros: i64,
    /// The nanoseconds past `micros`, below 1000.
    pub nanos: u16,
    /// The seconds east of UTC that the text gave.
    pub offset: Option<i32>,
}

impl Moment {
    /// The time on the writer's clock, `nanos` into the day.
    pub(in crate::expr) fn new(days: i32, nanos: i64, offset: Option<i32>) -> Option<Self> {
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

/// A date, with or without a time and an offset.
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
    let (nanos, offset) = read_clock(cursor).filter(|_| calendar::finite_days(days.into()).is_some())?;
    Moment::new(days, nanos, offset)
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

/// The nanoseconds since midnight and the offset, which must be all that is left.
#[inline]
fn read_clock(mut cursor: Cursor) -> Option<(i64, Option<i32>)> {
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
    let offset = if cursor.is_done() { None } else { Some(offset(&mut cursor)?) };
    (cursor.is_done() && nanos <= 1000 * MICROS_PER_DAY).then_some((nanos, offset))
}

/// Seconds east of UTC: `Z`, `UTC`, `+02`, `-0330` or `+05:45`.
pub fn offset(cursor: &mut Cursor) -> Option<i32> {
    if ["Z", "UTC", "GMT"].iter().any(|name| cursor.eat_word(name)) {
        return Some(0);
    }
    let sign = if cursor.eat(b'-') { -1 } else { cursor.expect(b'+').map(|()| 1)? };
    let mut seconds = 3600 * cursor.number(2..=2)?;
    for unit in [60, 1] {
        if cursor.eat(b':') || cursor.peek().is_some_and(|next| next.is_ascii_digit()) {
            seconds += unit * cursor.number(2..=2)?;
        }
    }
    Some(sign * seconds as i32)
}
