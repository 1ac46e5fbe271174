//! The proleptic Gregorian calendar in UTC, over the whole range of DATE and TIMESTAMP.

use arrow::datatypes::{IntervalMonthDayNano, TimeUnit};

pub type Interval = IntervalMonthDayNano;

pub const MICROS_PER_SECOND: i64 = 1_000_000;
pub const MICROS_PER_MINUTE: i64 = 60 * MICROS_PER_SECOND;
pub const MICROS_PER_HOUR: i64 = 60 * MICROS_PER_MINUTE;
pub const MICROS_PER_DAY: i64 = 24 * MICROS_PER_HOUR;
pub const NANOS_PER_DAY: i64 = 1000 * MICROS_PER_DAY;

/// `'infinity'` as a DATE and as a TIMESTAMP. Their negations are `'-infinity'`.
pub const INFINITE_DAYS: i32 = i32::MAX;
pub const INFINITE_MICROS: i64 = i64::MAX;

pub const MONTH_NAMES: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const DAY_NAMES: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

/// Days in 400 years, after which the calendar repeats.
const CYCLE_DAYS: i64 = 146_097;
/// Days from 1 March of year 0 to 1970. With March first, the leap day ends the year.
const EPOCH_DAYS: i64 = 719_468;

/// A day of the calendar. Year 0 is 1 BC.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Date {
    pub year: i64,
    pub month: i64,
    pub day: i64,
}

impl Date {
    /// The date that is `days` after 1 January 1970.
    #[inline]
    pub fn of(days: i32) -> Self {
        // Whole cycles are added to stay positive, where division by a constant is cheapest.
        const CYCLES: i64 = 15_000;
        let quarters = (4 * (i64::from(days) + EPOCH_DAYS + CYCLES * CYCLE_DAYS) + 3) as u64;
        let (century, in_century) = (quarters / CYCLE_DAYS as u64, (quarters % CYCLE_DAYS as u64) as u32 | 3);
        let (year, in_year) = (in_century / 1461, in_century % 1461 / 4);
        let from_march = (5 * in_year + 2) / 153;
        let (month, is_next_year) = if from_march < 10 { (from_march + 3, 0) } else { (from_march - 9, 1) };
        Self {
            year: 100 * century as i64 + i64::from(year + is_next_year) - 400 * CYCLES,
            month: month.into(),
            day: (in_year - (153 * from_march + 2) / 5 + 1).into(),
        }
    }

    /// The days since 1970, if there is such a date and a DATE holds it.
    #[inline]
    pub fn days(self) -> Option<i32> {
        let Self { year, month, day } = self;
        if year.unsigned_abs() > 6_000_000 || !(1..=12).contains(&month) || day < 1 || day > self.month_length() {
            return None;
        }
        let (year, from_march) = if month > 2 { (year, month - 3) } else { (year - 1, month + 9) };
        let leap_days = (year >> 2) - year.div_euclid(100) + year.div_euclid(400);
        finite_days(365 * year + leap_days + (153 * from_march + 2) / 5 + day - 1 - EPOCH_DAYS)
    }

    pub fn month_length(self) -> i64 {
        match self.month {
            2 => 28 + i64::from(self.year % 4 == 0 && (self.year % 100 != 0 || self.year % 400 == 0)),
            month => 30 + ((month + month / 8) & 1),
        }
    }

    /// Months since January of year 0.
    pub fn months(self) -> i64 {
        12 * self.year + self.month - 1
    }

    /// The same day in the month that [`Self::months`] numbers, or its last if it is shorter.
    pub fn in_month(self, months: i64) -> Self {
        let moved = Self { year: months.div_euclid(12), month: months.rem_euclid(12) + 1, day: self.day };
        Self { day: self.day.min(moved.month_length()), ..moved }
    }

    /// From 1.
    pub fn day_of_year(self) -> i64 {
        self.day + (1..self.month).map(|month| Self { month, ..self }.month_length()).sum::<i64>()
    }
}

pub fn finite_days(days: i64) -> Option<i32> {
    (days.unsigned_abs() < INFINITE_DAYS as u64).then_some(days as i32)
}

pub fn is_finite(micros: i64) -> bool {
    micros.unsigned_abs() < INFINITE_MICROS as u64
}

/// Sunday is 0.
pub fn weekday(days: i32) -> i64 {
    (i64::from(days) + 4).rem_euclid(7)
}

/// Monday is 1.
pub fn iso_weekday(days: i32) -> i64 {
    (weekday(days) + 6) % 7 + 1
}

/// The ISO 8601 year and week, which are those of the week's Thursday.
pub fn iso_week(days: i32) -> (i64, i64) {
    let thursday = Date::of(days.saturating_add(4 - iso_weekday(days) as i32));
    (thursday.year, (thursday.day_of_year() - 1) / 7 + 1)
}

/// A timestamp's days since 1970 and microseconds since midnight.
#[inline]
pub fn split(micros: i64) -> (i32, i64) {
    (micros.div_euclid(MICROS_PER_DAY) as i32, micros.rem_euclid(MICROS_PER_DAY))
}

/// A timestamp of any unit as microseconds since 1970, and the nanoseconds past them.
#[inline]
pub fn split_micros(ticks: i64, unit: TimeUnit) -> (i64, i64) {
    let scaled = |factor: i64| (ticks.saturating_mul(factor).max(-INFINITE_MICROS), 0);
    match unit {
        TimeUnit::Nanosecond if is_finite(ticks) => (ticks.div_euclid(1000), ticks.rem_euclid(1000)),
        TimeUnit::Nanosecond | TimeUnit::Microsecond => (ticks, 0),
        TimeUnit::Millisecond => scaled(1000),
        TimeUnit::Second => scaled(MICROS_PER_SECOND),
    }
}

/// The days since 1970 and the nanoseconds since midnight.
#[inline]
pub fn split_ticks(ticks: i64, in_nanos: bool) -> (i32, i64) {
    if in_nanos {
        return (ticks.div_euclid(NANOS_PER_DAY) as i32, ticks.rem_euclid(NANOS_PER_DAY));
    }
    let (days, micros) = split(ticks);
    (days, 1000 * micros)
}

/// The reverse of [`split`], if a TIMESTAMP holds it. An infinite date is an infinite timestamp.
#[inline]
pub fn join(days: i32, micros: i64) -> Option<i64> {
    if finite_days(days.into()).is_none() {
        return Some(i64::from(days.signum()) * INFINITE_MICROS);
    }
    i64::from(days).checked_mul(MICROS_PER_DAY)?.checked_add(micros).filter(|&micros| is_finite(micros))
}

/// Adds the months, then the days, then the time.
pub fn add_interval(micros: i64, span: Interval) -> Option<i64> {
    if !is_finite(micros) {
        return Some(micros);
    }
    let (mut days, time) = split(micros);
    if span.months != 0 {
        let date = Date::of(days);
        days = date.in_month(date.months() + i64::from(span.months)).days()?;
    }
    join(finite_days(i64::from(days) + i64::from(span.days))?, time + span.nanoseconds / 1000)
}

pub fn interval(months: i64, days: i64, micros: i64) -> Option<Interval> {
    Some(Interval::new(months.try_into().ok()?, days.try_into().ok()?, micros.checked_mul(1000)?))
}

/// The length of an interval, with 30 days to a month.
pub fn interval_nanos(span: Interval) -> i128 {
    (30 * i128::from(span.months) + i128::from(span.days)) * i128::from(NANOS_PER_DAY) + i128::from(span.nanoseconds)
}

/// A field or a unit of dates, times and intervals.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Millennium,
    Century,
    Decade,
    Year,
    Quarter,
    Month,
    Week,
    Day,
    Hour,
    Minute,
    Second,
    Millisecond,
    Microsecond,
    Nanosecond,
    Weekday,
    IsoWeekday,
    DayOfYear,
    IsoYear,
    YearWeek,
    Era,
    Epoch,
    Julian,
    /// Seconds east of UTC, their whole hours, and the minutes past those.
    Offset,
    OffsetHour,
    OffsetMinute,
}

/// The length of a [`Part`] that is a unit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Length {
    Months(i64),
    Days(i64),
    Micros(i64),
}

impl Part {
    pub fn named(name: &[u8]) -> Option<Self> {
        let mut buffer = [0; 16];
        let lower = buffer.get_mut(..name.len())?;
        lower.copy_from_slice(name);
        lower.make_ascii_lowercase();
        Some(match str::from_utf8(lower).ok()? {
            "millennium" | "millennia" | "millenniums" | "millenium" | "mil" | "mils" => Self::Millennium,
            "century" | "centuries" | "cent" | "c" => Self::Century,
            "decade" | "decades" | "dec" | "decs" => Self::Decade,
            "year" | "years" | "y" | "yr" | "yrs" => Self::Year,
            "quarter" | "quarters" => Self::Quarter,
            "month" | "months" | "mon" | "mons" => Self::Month,
            "week" | "weeks" | "w" | "weekofyear" => Self::Week,
            "day" | "days" | "d" | "dayofmonth" => Self::Day,
            "hour" | "hours" | "h" | "hr" | "hrs" => Self::Hour,
            "minute" | "minutes" | "m" | "min" | "mins" => Self::Minute,
            "second" | "seconds" | "s" | "sec" | "secs" => Self::Second,
            "millisecond" | "milliseconds" | "ms" | "msec" | "msecs" | "msecond" | "mseconds" => Self::Millisecond,
            "microsecond" | "microseconds" | "us" | "usec" | "usecs" | "usecond" | "useconds" => Self::Microsecond,
            "nanosecond" | "nanoseconds" => Self::Nanosecond,
            "dow" | "dayofweek" | "weekday" => Self::Weekday,
            "isodow" => Self::IsoWeekday,
            "doy" | "dayofyear" => Self::DayOfYear,
            "isoyear" => Self::IsoYear,
            "yearweek" => Self::YearWeek,
            "era" => Self::Era,
            "epoch" => Self::Epoch,
            "julian" | "jd" => Self::Julian,
            "timezone" => Self::Offset,
            "timezone_hour" => Self::OffsetHour,
            "timezone_minute" => Self::OffsetMinute,
            _ => return None,
        })
    }

    pub fn length(self) -> Option<Length> {
        Some(match self {
            Self::Millennium => Length::Months(12_000),
            Self::Century => Length::Months(1200),
            Self::Decade => Length::Months(120),
            Self::Year => Length::Months(12),
            Self::Quarter => Length::Months(3),
            Self::Month => Length::Months(1),
            Self::Week => Length::Days(7),
            Self::Day => Length::Days(1),
            Self::Hour => Length::Micros(MICROS_PER_HOUR),
            Self::Minute => Length::Micros(MICROS_PER_MINUTE),
            Self::Second => Length::Micros(MICROS_PER_SECOND),
            Self::Millisecond => Length::Micros(1000),
            Self::Microsecond => Length::Micros(1),
            _ => return None,
        })
    }
}

impl Length {
    pub fn times(self, count: i64) -> Option<Interval> {
        match self {
            Self::Months(months) => interval(months.checked_mul(count)?, 0, 0),
            Self::Days(days) => interval(0, days.checked_mul(count)?, 0),
            Self::Micros(micros) => interval(0, 0, micros.checked_mul(count)?),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_agree_with_jiff() {
        for days in (-1_000_000..2_900_000).step_by(97).chain(10_900..12_500) {
            let (date, expected) = (Date::of(days), jiff::civil::date(1970, 1, 1) + jiff::Span::new().days(days));
            assert_eq!(
                date,
                Date { year: expected.year().into(), month: expected.month().into(), day: expected.day().into() }
            );
            assert_eq!(date.days(), Some(days));
            assert_eq!(date.day_of_year(), i64::from(expected.day_of_year()));
            let week = expected.iso_week_date();
            assert_eq!(iso_week(days), (week.year().into(), week.week().into()));
        }
    }

    #[test]
    fn the_ends_of_the_range_convert_both_ways() {
        for days in [1 - INFINITE_DAYS, INFINITE_DAYS - 1] {
            assert_eq!(Date::of(days).days(), Some(days));
        }
    }
}
