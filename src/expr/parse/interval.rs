//! Intervals: `1 year 2 months`, `1.5 days ago`, `3d 04:05:06`.

use super::cursor::Cursor;
use crate::expr::calendar::{self, Interval, Length, MICROS_PER_DAY, MICROS_PER_SECOND, Part};

const BILLION: i128 = 1_000_000_000;

pub fn interval(text: &[u8]) -> Option<Interval> {
    let mut cursor = Cursor(text.trim_ascii());
    cursor.eat(b'@');
    let mut total = None;
    loop {
        cursor.skip_spaces();
        if cursor.is_done() {
            return total;
        } else if cursor.eat_word("ago") {
            return total.filter(|_| cursor.is_done())?.checked_neg();
        }
        let is_negative = cursor.is_negative();
        let term = term(&mut cursor, total.is_none())?;
        total =
            Some(total.unwrap_or(Interval::ZERO).checked_add(if is_negative { term.checked_neg()? } else { term })?);
    }
}

/// A clock time, or a number and its unit. A number that is alone counts seconds.
fn term(cursor: &mut Cursor, is_first: bool) -> Option<Interval> {
    let whole = cursor.number(1..=18)?;
    if cursor.eat(b':') {
        let minutes = cursor.number(1..=2).filter(|&minutes| minutes < 60)?;
        let seconds = if cursor.eat(b':') { cursor.number(1..=2).filter(|&seconds| seconds < 60)? } else { 0 };
        let micros = if cursor.eat(b'.') { cursor.billionths() / 1000 } else { 0 };
        let seconds = whole.checked_mul(3600)?.checked_add(60 * minutes + seconds)?;
        return calendar::interval(0, 0, seconds.checked_mul(MICROS_PER_SECOND)?.checked_add(micros)?);
    }
    let billionths = i128::from(if cursor.eat(b'.') { cursor.billionths() } else { 0 });
    cursor.skip_spaces();
    let part = match cursor.take_while(u8::is_ascii_alphabetic) {
        [] if is_first && cursor.is_done() => Part::Second,
        name => Part::named(name)?,
    };
    // A fraction spills into the next smaller fields.
    let share = |units: i64| (billionths * i128::from(units) / BILLION) as i64;
    let length = part.length()?;
    let fraction = match length {
        Length::Months(months @ (1 | 3)) => calendar::interval(share(months), share(30 * months) % 30, 0),
        Length::Months(months) => calendar::interval(share(months), 0, 0),
        Length::Days(days) => calendar::interval(0, share(days), share(days * MICROS_PER_DAY) % MICROS_PER_DAY),
        Length::Micros(micros) => calendar::interval(0, 0, share(micros)),
    };
    length.times(whole)?.checked_add(fraction?)
}
