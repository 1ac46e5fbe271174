//! Java's patterns for dates and times, such as `yyyy-MM-dd`, and the text that Hive reads as one with no pattern.
//!
//! They are not turned into `strftime`'s formats, which lack some fields, and read digits and missing years otherwise.

use std::fmt::Write;

use crate::error::{Error, Result};
use crate::expr::calendar::{self, DAY_NAMES, Date, MICROS_PER_SECOND, MONTH_NAMES};
use crate::expr::parse::{self, Cursor, Moment};
use crate::expr::zone::Zone;

pub struct Pattern(Vec<Item>);

enum Item {
    Literal(char),
    /// A letter, and how often it is repeated.
    Field(char, usize),
}

impl Pattern {
    pub fn new(pattern: &str) -> Result<Self> {
        let (mut items, mut chars, mut is_quoted) = (Vec::new(), pattern.chars().peekable(), false);
        let refusal = |fault: &str| {
            Error::invalid(format!("the pattern {pattern:?} {fault}"))
                .with_hint("the usual fields are yyyy MM dd HH mm ss SSS, and other letters go in single quotes")
        };
        while let Some(next) = chars.next() {
            match next {
                '\'' if chars.next_if_eq(&'\'').is_none() => is_quoted = !is_quoted,
                '[' | ']' | '%' if !is_quoted => return Err(refusal(&format!("has a {next}, which it does not take"))),
                _ if is_quoted || !next.is_ascii_alphabetic() => items.push(Item::Literal(next)),
                _ => {
                    let count = 1 + std::iter::from_fn(|| chars.next_if_eq(&next)).count();
                    let most = match next {
                        'S' => 9,
                        'y' => 6,
                        'M' | 'L' | 'E' => 4,
                        'D' | 'X' | 'x' | 'Z' => 3,
                        'd' | 'H' | 'h' | 'k' | 'K' | 'm' | 's' | 'Q' | 'q' | 'V' | 'w' => 2,
                        'a' | 'u' => 1,
                        _ => 0,
                    };
                    if count > most {
                        return Err(refusal(&format!("has no field called {}", next.to_string().repeat(count))));
                    }
                    items.push(Item::Field(next, count));
                }
            }
        }
        if is_quoted { Err(refusal("has an open quote")) } else { Ok(Self(items)) }
    }

    /// Appends a moment as a zone's clocks show it. `None` if it is infinite.
    pub fn write(&self, micros: i64, zone: &Zone, out: &mut String) -> Option<()> {
        let (days, time) = calendar::split(zone.to_local(micros).filter(|&local| calendar::is_finite(local))?);
        let (date, seconds, east) = (Date::of(days), time / MICROS_PER_SECOND, zone.offset(micros));
        let hour = seconds / 3600;
        for item in &self.0 {
            let (letter, count) = match *item {
                Item::Literal(literal) => {
                    out.push(literal);
                    continue;
                }
                Item::Field(letter, count) => (letter, count),
            };
            let name = |name: &'static str| if count == 4 { name } else { &name[..3] };
            match (letter, count) {
                ('M' | 'L', 3..) => out.push_str(name(MONTH_NAMES[date.month as usize - 1])),
                ('E', _) => out.push_str(name(DAY_NAMES[calendar::weekday(days) as usize])),
                ('a', _) => out.push_str(if hour < 12 { "AM" } else { "PM" }),
                ('V', _) => out.push_str(zone.name()),
                ('S', _) => out.push_str(&format!("{:06}000", time % MICROS_PER_SECOND)[..count]),
                ('X', _) if east == 0 => out.push('Z'),
                ('X' | 'x' | 'Z', _) => {
                    let (sign, minutes) = (if east < 0 { '-' } else { '+' }, east.abs() / 60);
                    write!(out, "{sign}{:02}", minutes / 60).ok()?;
                    if letter == 'Z' || count > 1 || minutes % 60 != 0 {
                        write!(out, "{}{:02}", if letter != 'Z' && count == 3 { ":" } else { "" }, minutes % 60)
                            .ok()?;
                    }
                }
                _ => {
                    let number = match letter {
                        'y' if count == 2 => date.year.rem_euclid(100),
                        'y' => date.year,
                        'Q' | 'q' => (date.month + 2) / 3,
                        'M' | 'L' => date.month,
                        'w' => calendar::iso_week(days).1,
                        'D' => date.day_of_year(),
                        'd' => date.day,
                        'u' => calendar::iso_weekday(days),
                        'H' => hour,
                        'k' => (hour + 23) % 24 + 1,
                        'K' => hour % 12,
                        'h' => (hour + 11) % 12 + 1,
                        'm' => seconds / 60 % 60,
                        _ => seconds % 60,
                    };
                    write!(out, "{number:0count$}").ok()?;
                }
            }
        }
        Some(())
    }

    /// Fields that the pattern lacks are those of 1970-01-01 00:00:00.
    pub fn parse(&self, text: &[u8]) -> Option<Moment> {
        let (mut cursor, mut date, mut day_of_year) = (Cursor(text), Date { year: 1970, month: 1, day: 1 }, None);
        let (mut hour, mut is_afternoon, mut nanos, mut zone) = (0, false, 0, None);
        for item in &self.0 {
            let (letter, count) = match *item {
                Item::Literal(literal) => {
                    cursor.eat_word(literal.encode_utf8(&mut [0; 4])).then_some(())?;
                    continue;
                }
                Item::Field(letter, count) => (letter, count),
            };
            let mut number = |width: usize, range: std::ops::RangeInclusive<i64>| {
                cursor.number(count..=width.max(count)).filter(|number| range.contains(number))
            };
            match (letter, count) {
                ('y', 2) => date.year = 2000 + number(2, 0..=99)?,
                ('y', _) => date.year = number(4, 0..=999_999)?,
                ('M' | 'L', ..3) => date.month = number(2, 1..=12)?,
                ('M' | 'L', _) => date.month = 1 + name(&mut cursor, &MONTH_NAMES, count)?,
                ('D', _) => day_of_year = Some(number(3, 1..=366)?),
                ('d', _) => date.day = number(2, 1..=31)?,
                ('E', _) => _ = name(&mut cursor, &DAY_NAMES, count)?,
                ('a', _) => is_afternoon = name(&mut cursor, &["AM", "PM"], 4)? == 1,
                ('H', _) => hour = number(2, 0..=23)?,
                ('k', _) => hour = number(2, 1..=24)? % 24,
                ('K', _) => hour = number(2, 0..=11)?,
                ('h', _) => hour = number(2, 1..=12)? % 12,
                ('m', _) => nanos += 60_000_000_000 * number(2, 0..=59)?,
                ('s', _) => nanos += 1_000_000_000 * number(2, 0..=59)?,
                ('S', _) => {
                    let before = cursor.0.len();
                    nanos += cursor.number(1..=count)? * 10i64.pow(9 - (before - cursor.0.len()) as u32);
                }
                ('X' | 'x' | 'Z' | 'V', _) => zone = Some(parse::zone(&mut cursor)?),
                _ => _ = number(2, 1..=53)?,
            }
        }
        let days = match day_of_year {
            Some(day) => Some(date.days()? + day as i32 - 1).filter(|&days| Date::of(days).year == date.year)?,
            None => date.days()?,
        };
        let hour = if is_afternoon && hour < 12 { hour + 12 } else { hour };
        Moment::new(days, hour * 3_600_000_000_000 + nanos, zone).filter(|_| cursor.is_done())
    }
}

/// Reads one of the names, whole if the letter came four times, and gives its position.
fn name(cursor: &mut Cursor, names: &[&str], count: usize) -> Option<i64> {
    names.iter().position(|name| cursor.eat_word(if count == 4 { name } else { &name[..3] })).map(|at| at as i64)
}

/// The day of `yyyy[-M[-d]]`, and what follows a space or a `T` after all three.
pub fn date(text: &[u8]) -> Option<(i32, &[u8])> {
    let mut cursor = Cursor(text.trim_ascii());
    let year = if cursor.is_negative() { -1 } else { 1 } * cursor.number(4..=7)?;
    let mut field = || if cursor.is_done() { Some(1) } else { cursor.expect(b'-').and_then(|()| cursor.number(1..=2)) };
    let days = Date { year, month: field()?, day: field()? }.days()?;
    (cursor.is_done() || cursor.eat(b' ') || cursor.eat(b'T')).then_some((days, cursor.0))
}

/// A [`date`], which `H[:m[:s[.S]]]` and a zone may follow.
pub fn timestamp(text: &[u8]) -> Option<Moment> {
    let (days, rest) = date(text)?;
    let (mut cursor, mut seconds) = (Cursor(rest), 0);
    for (unit, limit) in [(3600, 24), (60, 60), (1, 60)] {
        if !cursor.is_done() && (unit == 3600 || cursor.eat(b':')) {
            seconds += unit * cursor.number(1..=2).filter(|&number| number < limit)?;
        }
    }
    let nanos = 1_000_000_000 * seconds + if cursor.eat(b'.') { cursor.billionths() } else { 0 };
    cursor.skip_spaces();
    let zone = if cursor.is_done() { None } else { Some(parse::zone(&mut cursor)?) };
    Moment::new(days, nanos, zone).filter(|_| cursor.is_done())
}
