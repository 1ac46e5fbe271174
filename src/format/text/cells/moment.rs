//! Dates and times as files spell them. This is stricter than a cast, as it must tell them from other text.

use serde::{Deserialize, Serialize};

use crate::expr::calendar::Date;
use crate::expr::{Zone, parse};

const DAY_MICROS: i64 = 86_400_000_000;
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// How to take `01/02/2024`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum DayOrder {
    DayFirst,
    MonthFirst,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Moment {
    /// Since 1970, in UTC if there is a zone.
    pub micros: i64,
    /// Those past `micros`.
    pub nanos: u16,
    pub has_clock: bool,
    pub has_zone: bool,
    /// The zone's seconds east of UTC.
    offset: i32,
    /// Whether reading it took a [`DayOrder`].
    pub needs_order: bool,
}

impl Moment {
    /// A date with a four-digit year, and perhaps a time and a zone.
    #[inline]
    pub fn scan(text: &[u8], order: Option<DayOrder>) -> Option<Self> {
        let mut rest = Rest(text);
        let (days, needs_order) = match rest.iso_date() {
            Some(days) => (days, false),
            None => rest.other_date(order)?,
        };
        let mut moment = Self { micros: i64::from(days) * DAY_MICROS, needs_order, ..Self::default() };
        if rest.0.is_empty() {
            return Some(moment);
        }
        (rest.eat(b" ") || rest.eat(b"T") || rest.eat(b", ")).then_some(())?;
        let (nanos, zone) = (rest.clock()?, rest.zone());
        moment.micros += nanos / 1000 - zone.unwrap_or(0) * 1_000_000;
        (moment.nanos, moment.has_clock, moment.has_zone) = ((nanos % 1000) as u16, true, zone.is_some());
        moment.offset = zone.unwrap_or(0) as i32;
        rest.0.is_empty().then_some(moment)
    }

    /// The time on the writer's clock, which is what a type without a zone keeps.
    pub fn local(self) -> Self {
        Self { micros: self.micros.saturating_add(i64::from(self.offset) * 1_000_000), offset: 0, ..self }
    }

    /// The moment itself, which is on the clocks of `zone` unless the writer gave another.
    #[inline]
    pub fn in_zone(self, zone: &Zone) -> Option<Self> {
        if self.has_zone { Some(self) } else { Some(Self { micros: zone.to_moment(self.micros)?, ..self }) }
    }

    /// Days since 1970, if it falls on a midnight.
    pub fn days(self) -> Option<i32> {
        (self.micros % DAY_MICROS == 0 && self.nanos == 0).then_some((self.micros / DAY_MICROS) as i32)
    }

    pub fn all_nanos(self) -> Option<i64> {
        self.micros.checked_mul(1000)?.checked_add(self.nanos.into())
    }
}

impl From<parse::Moment> for Moment {
    fn from(parse::Moment { micros, nanos, offset }: parse::Moment) -> Self {
        Self {
            micros,
            nanos,
            has_clock: true,
            has_zone: offset.is_some(),
            offset: offset.unwrap_or(0),
            needs_order: false,
        }
    }
}

/// Days since 1970 of exactly `2024-01-31`.
#[inline]
pub fn iso_date(text: &[u8]) -> Option<i32> {
    if text.len() == 10 { Rest(text).iso_date() } else { None }
}

/// Microseconds since midnight. `1:30` is left alone, as it is often a ratio or a duration.
pub fn time_of_day(text: &[u8]) -> Option<i64> {
    let mut rest = Rest(text);
    let nanos = rest.clock()?;
    (text.len() > 4 && rest.0.is_empty() && nanos % 1000 == 0).then_some(nanos / 1000)
}

/// The text that is still to be read.
struct Rest<'a>(&'a [u8]);

impl Rest<'_> {
    #[inline(always)]
    fn eat(&mut self, prefix: &[u8]) -> bool {
        self.0.strip_prefix(prefix).map(|rest| self.0 = rest).is_some()
    }

    /// Up to `most` digits, and how many they are.
    #[inline(always)]
    fn number(&mut self, most: usize) -> Option<(u32, usize)> {
        let (mut number, mut count) = (0, 0);
        while let [digit @ b'0'..=b'9', rest @ ..] = self.0
            && count < most
        {
            (number, count, self.0) = (number * 10 + u32::from(digit - b'0'), count + 1, rest);
        }
        (count > 0).then_some((number, count))
    }

    #[inline(always)]
    fn exactly(&mut self, digits: usize) -> Option<u32> {
        let (text, rest) = self.0.split_at_checked(digits)?;
        let valid = text.iter().fold(true, |valid, byte| valid & byte.is_ascii_digit());
        self.0 = rest;
        valid.then(|| text.iter().fold(0, |number, digit| number * 10 + u32::from(digit - b'0')))
    }

    #[inline(always)]
    fn iso_date(&mut self) -> Option<i32> {
        let (text @ [_, _, _, _, b'-', _, _, b'-', _, _], rest) = self.0.split_first_chunk::<10>()? else {
            return None;
        };
        let days = days(Rest(text).exactly(4)?, Rest(&text[5..]).exactly(2)?, Rest(&text[8..]).exactly(2)?)?;
        self.0 = rest;
        Some(days)
    }

    /// The days, and whether `order` was needed.
    fn other_date(&mut self, order: Option<DayOrder>) -> Option<(i32, bool)> {
        if let Some(month) = self.month_name() {
            self.eat(b" ").then_some(())?;
            let day = self.number(2)?.0;
            (self.eat(b", ") || self.eat(b" ")).then_some(())?;
            return Some((days(self.exactly(4)?, month, day)?, false));
        }
        let (first, width) = self.number(4)?;
        let separator = *self.0.first().filter(|byte| b"-/. ".contains(byte))?;
        self.eat(&[separator]);
        let name = self.month_name();
        let (second, second_width) = match name {
            Some(month) => (month, 2),
            None if separator == b' ' => return None,
            None => self.number(2)?,
        };
        self.eat(&[separator]).then_some(())?;
        match (width, self.number(4)?) {
            // `2024.1.5` is more often a version.
            (4, (_, last_width)) if separator == b'.' && second_width + last_width != 4 => None,
            (4, (day, 1..=2)) => Some((days(first, second, day)?, false)),
            (1..=2, (year, 4)) if name.is_some() => Some((days(year, second, first)?, false)),
            (1..=2, (year, 4)) if order? == DayOrder::DayFirst => Some((days(year, second, first)?, true)),
            (1..=2, (year, 4)) => Some((days(year, first, second)?, true)),
            _ => None,
        }
    }

    fn month_name(&mut self) -> Option<u32> {
        let (word, rest) =
            self.0.split_at(self.0.iter().take(10).take_while(|byte| byte.is_ascii_alphabetic()).count());
        let is_named = |name: &[u8]| word.eq_ignore_ascii_case(name) || word.eq_ignore_ascii_case(&name[..3]);
        let month = MONTHS.iter().position(|name| is_named(name.as_bytes()))?;
        self.0 = rest;
        Some(month as u32 + 1)
    }

    /// Nanoseconds since midnight.
    #[inline(always)]
    fn clock(&mut self) -> Option<i64> {
        let mut hour = self.number(2)?.0;
        self.eat(b":").then_some(())?;
        let minute = self.exactly(2)?;
        let (mut second, mut nanos) = (0, 0);
        if self.eat(b":") {
            second = self.exactly(2)?;
            if self.eat(b".") {
                let (fraction, digits) = self.number(9)?;
                nanos = fraction * 10u32.pow(9 - digits as u32);
            }
        }
        if let [half @ (b'A' | b'a' | b'P' | b'p'), b'M' | b'm', rest @ ..] = self.0.trim_ascii_start() {
            (1..=12).contains(&hour).then_some(())?;
            (hour, self.0) = (hour % 12 + if half.eq_ignore_ascii_case(&b'p') { 12 } else { 0 }, rest);
        }
        let seconds = i64::from((hour * 60 + minute) * 60 + second);
        (hour < 24 && minute < 60 && second < 60).then_some(seconds * 1_000_000_000 + i64::from(nanos))
    }

    /// Seconds east of UTC. Takes nothing if no zone is next.
    #[inline(always)]
    fn zone(&mut self) -> Option<i64> {
        if self.eat(b"Z") || self.eat(b" UTC") {
            return Some(0);
        }
        let [sign @ (b'+' | b'-'), rest @ ..] = self.0.trim_ascii_start() else { return None };
        let mut rest = Rest(rest);
        let hours = rest.exactly(2)?;
        let minutes = if rest.eat(b":") || !rest.0.is_empty() { rest.exactly(2)? } else { 0 };
        (hours < 24 && minutes < 60).then_some(())?;
        self.0 = rest.0;
        Some(i64::from(hours * 3600 + minutes * 60) * if *sign == b'-' { -1 } else { 1 })
    }
}

#[inline(always)]
fn days(year: u32, month: u32, day: u32) -> Option<i32> {
    Date { year: year.into(), month: month.into(), day: day.into() }.days().filter(|_| year > 0)
}
