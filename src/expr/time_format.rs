//! The formats of `strptime` and `strftime`.

use super::calendar::{self, DAY_NAMES, Date, MICROS_PER_SECOND, MONTH_NAMES};
use super::format;
use super::parse::{self, Cursor, Moment, WrittenZone};
use crate::error::{Error, Result};

/// A format such as `%d/%m/%Y`.
#[derive(Debug, Clone)]
pub struct TimeFormat(Vec<Item>);

#[derive(Debug, Clone, Copy)]
enum Item {
    Literal(char),
    /// The letter after `%`. A `-` between them turns padding off.
    Field {
        letter: char,
        is_padded: bool,
    },
}

/// What a text has given so far.
struct Fields {
    date: Date,
    hour: i64,
    /// Past the hour.
    nanos: i64,
    is_afternoon: Option<bool>,
    day_of_year: Option<i64>,
    /// The letter that gave the week, and its number.
    week: Option<(char, i64)>,
    weekday: Option<i64>,
    zone: Option<WrittenZone>,
}

impl TimeFormat {
    pub fn new(format: &str) -> Result<Self> {
        let (mut items, mut chars) = (Vec::new(), format.chars().peekable());
        while let Some(next) = chars.next() {
            if next != '%' {
                items.push(Item::Literal(next));
                continue;
            }
            let is_padded = chars.next_if_eq(&'-').is_none();
            match chars.next() {
                Some('%') => items.push(Item::Literal('%')),
                Some('c') => items.extend(Self::new("%x %X")?.0),
                Some('x' | 'F') => items.extend(Self::new("%Y-%m-%d")?.0),
                Some('X' | 'T') => items.extend(Self::new("%H:%M:%S")?.0),
                Some(letter) if "aAbBhdfgGHIjmMnpSuUVwWyYzZ".contains(letter) => {
                    items.push(Item::Field { letter, is_padded });
                }
                other => {
                    let field = other.map(String::from).unwrap_or_default();
                    return Err(Error::invalid(format!(
                        "the format {format:?} has no field called %{}",
                        field.escape_debug()
                    ))
                    .with_hint("the usual fields are %Y %m %d %H %M %S %f %z, and %% is a percent sign"));
                }
            }
        }
        Ok(Self(items))
    }

    /// Whether it has a field named by one of these `letters`.
    pub fn has_field(&self, letters: &str) -> bool {
        self.0.iter().any(|item| matches!(item, Item::Field { letter, .. } if letters.contains(*letter)))
    }

    /// Fields that the format lacks are those of 1900-01-01 00:00:00.
    pub fn parse(&self, text: &[u8]) -> Option<Moment> {
        let date = Date { year: 1900, month: 1, day: 1 };
        let mut fields = Fields {
            date,
            hour: 0,
            nanos: 0,
            is_afternoon: None,
            day_of_year: None,
            week: None,
            weekday: None,
            zone: None,
        };
        let mut cursor = Cursor(text.trim_ascii());
        for item in &self.0 {
            match *item {
                Item::Literal(space) if space.is_ascii_whitespace() => cursor.skip_spaces(),
                Item::Literal(other) => cursor.0 = cursor.0.strip_prefix(other.encode_utf8(&mut [0; 4]).as_bytes())?,
                Item::Field { letter, .. } => fields.read(letter, &mut cursor)?,
            }
        }
        let hour = match fields.is_afternoon {
            Some(is_afternoon) if fields.hour <= 12 => fields.hour % 12 + 12 * i64::from(is_afternoon),
            Some(_) => return None,
            None => fields.hour,
        };
        Moment::new(fields.days().filter(|_| cursor.is_done())?, hour * 3_600_000_000_000 + fields.nanos, fields.zone)
    }

    /// Appends the moment that is `nanos` into a finite day, on the clocks of a zone that is so many seconds `east` of UTC.
    pub(super) fn write(&self, days: i32, nanos: i64, (zone, east): (&str, i32), out: &mut String) {
        let (date, seconds) = (Date::of(days), nanos / 1000 / MICROS_PER_SECOND);
        let (hour, fraction) = (seconds / 3600, nanos % 1_000_000_000);
        let (day_name, month_name) =
            (DAY_NAMES[calendar::weekday(days) as usize], MONTH_NAMES[date.month as usize - 1]);
        for item in &self.0 {
            let (letter, is_padded) = match *item {
                Item::Literal(literal) => {
                    out.push(literal);
                    continue;
                }
                Item::Field { letter, is_padded } => (letter, is_padded),
            };
            let number = |out: &mut String, number: i64, width: usize| {
                let mut buffer = itoa::Buffer::new();
                let digits = buffer.format(number);
                let zeros = if is_padded && number >= 0 { width.saturating_sub(digits.len()) } else { 0 };
                out.extend(std::iter::repeat_n('0', zeros));
                out.push_str(digits);
            };
            match letter {
                'a' => out.push_str(&day_name[..3]),
                'A' => out.push_str(day_name),
                'b' | 'h' => out.push_str(&month_name[..3]),
                'B' => out.push_str(month_name),
                'p' => out.push_str(if hour < 12 { "AM" } else { "PM" }),
                'z' => {
                    let mut offset = Vec::new();
                    format::time::offset(east, &mut offset);
                    out.extend(offset.into_iter().map(char::from));
                }
                'Z' => out.push_str(zone),
                'Y' => number(out, date.year, 4),
                'y' => number(out, date.year.abs() % 100, 2),
                'm' => number(out, date.month, 2),
                'd' => number(out, date.day, 2),
                'j' => number(out, date.day_of_year(), 3),
                'H' => number(out, hour, 2),
                'I' => number(out, (hour + 11) % 12 + 1, 2),
                'M' => number(out, seconds / 60 % 60, 2),
                'S' => number(out, seconds % 60, 2),
                'g' => number(out, fraction / 1_000_000, 3),
                'f' => number(out, fraction / 1000, 6),
                'n' => number(out, fraction, 9),
                'G' => number(out, calendar::iso_week(days).0, 4),
                'V' => number(out, calendar::iso_week(days).1, 2),
                'U' => number(out, (date.day_of_year() + 6 - calendar::weekday(days)) / 7, 2),
                'W' => number(out, (date.day_of_year() + 7 - calendar::iso_weekday(days)) / 7, 2),
                'u' => number(out, calendar::iso_weekday(days), 1),
                _ => number(out, calendar::weekday(days), 1),
            }
        }
    }
}

impl Fields {
    fn read(&mut self, letter: char, cursor: &mut Cursor) -> Option<()> {
        let mut number = |width: usize, max: i64| cursor.number(1..=width).filter(|&number| number <= max);
        match letter {
            'Y' | 'G' => self.date.year = number(4, 9999)?,
            'y' => self.date.year = (number(2, 99)? + 31) % 100 + 1969,
            'm' => self.date.month = number(2, 12)?,
            'd' => self.date.day = number(2, 31)?,
            'j' => self.day_of_year = Some(number(3, 366).filter(|&day| day > 0)?),
            'H' => self.hour = number(2, 23)?,
            'I' => self.hour = number(2, 12).filter(|&hour| hour > 0)?,
            'M' => self.nanos += number(2, 59)? * 60_000_000_000,
            'S' => self.nanos += number(2, 59)? * 1_000_000_000,
            'U' | 'W' | 'V' => self.week = Some((letter, number(2, 53)?)),
            'u' | 'w' => self.weekday = Some(number(1, 7)? % 7),
            'g' | 'f' | 'n' => {
                let mut start = *cursor;
                cursor.number(1..=[('g', 3), ('f', 6), ('n', 9)].iter().find(|field| field.0 == letter)?.1)?;
                start.0 = &start.0[..start.0.len() - cursor.0.len()];
                self.nanos += start.billionths();
            }
            'a' | 'A' => self.weekday = Some(name(cursor, &DAY_NAMES, letter == 'A')?),
            'b' | 'h' | 'B' => self.date.month = name(cursor, &MONTH_NAMES, letter == 'B')? + 1,
            'p' => self.is_afternoon = Some(name(cursor, &["AM", "PM"], true)? == 1),
            _ => self.zone = Some(parse::zone(cursor)?),
        }
        Some(())
    }

    fn days(&self) -> Option<i32> {
        let new_year = || Date { month: 1, day: 1, ..self.date }.days();
        let later = match (self.day_of_year, self.week) {
            (Some(day), _) => day - 1,
            (None, Some((letter, week))) if (self.date.month, self.date.day) == (1, 1) => {
                let first_weekday = i64::from(letter != 'U');
                let to_first = (first_weekday - calendar::weekday(new_year()?)).rem_euclid(7);
                // ISO's first week is the one that holds 4 January.
                let to_first = if letter == 'V' && to_first > 3 { to_first - 7 } else { to_first };
                to_first + 7 * (week - 1) + self.weekday.map_or(0, |weekday| (weekday - first_weekday).rem_euclid(7))
            }
            _ => return self.date.days(),
        };
        Some(new_year()? + later as i32)
    }
}

/// Reads one of `names`, whole or its first three letters, and gives its position.
fn name(cursor: &mut Cursor, names: &[&str], is_whole: bool) -> Option<i64> {
    names.iter().position(|name| cursor.eat_word(if is_whole { name } else { &name[..3] })).map(|at| at as i64)
}
