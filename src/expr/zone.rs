//! Time zones: from a moment to the time on a zone's clocks, and back. Both are microseconds since 1970.
//!
//! A TIMESTAMPTZ has the zone UTC in every plan. Where the session's zone matters, the binder casts it to
//! a type that names that zone, which changes no value. So a kernel needs no setting, on a cluster either.

use arrow::datatypes::DataType;
use jiff::Timestamp;
use jiff::tz::AmbiguousOffset::{Fold, Gap, Unambiguous};
use jiff::tz::TimeZone;

use super::calendar::{self, Interval, MICROS_PER_DAY, MICROS_PER_SECOND, is_finite};
use crate::data::types::UTC;
use crate::data::zone_names;
use crate::error::Result;

/// The calendar, and so a zone's last rule, repeats after 400 years.
const CYCLE_SECONDS: i64 = 146_097 * MICROS_PER_DAY / MICROS_PER_SECOND;

#[derive(Clone)]
pub struct Zone(Option<TimeZone>);

impl Zone {
    pub const UTC: Self = Self(None);

    /// By its IANA name, in any case.
    pub fn find(name: &str) -> Option<Self> {
        if name == UTC || name.eq_ignore_ascii_case("UTC") {
            return Some(Self::UTC);
        }
        zone_names::find(name).map(|zone| Self(Some(zone)))
    }

    pub fn named(name: &str) -> Result<Self> {
        Self::find(name).ok_or_else(|| zone_names::unknown(name))
    }

    /// The one that a timestamp's type names. Any other type is in UTC.
    pub fn of(data_type: &DataType) -> Self {
        let name = if let DataType::Timestamp(_, name) = data_type { name.as_deref() } else { None };
        name.and_then(Self::find).unwrap_or(Self::UTC)
    }

    pub fn is_utc(&self) -> bool {
        self.0.is_none()
    }

    pub fn name(&self) -> &str {
        self.0.as_ref().and_then(TimeZone::iana_name).unwrap_or("UTC")
    }

    /// The seconds east of UTC at a moment.
    #[inline]
    pub fn offset(&self, micros: i64) -> i32 {
        self.0.as_ref().filter(|_| is_finite(micros)).map_or(0, |zone| zone.to_offset(known_moment(micros)).seconds())
    }

    /// The same, when the clocks show this time. One that they skip or show twice is the later of the
    /// two moments that it may be.
    #[inline]
    pub fn offset_of_local(&self, local: i64) -> i32 {
        let Some(zone) = self.0.as_ref().filter(|_| is_finite(local)) else { return 0 };
        match zone.to_ambiguous_timestamp(TimeZone::UTC.to_datetime(known_moment(local))).offset() {
            Unambiguous { offset } | Gap { before: offset, .. } | Fold { after: offset, .. } => offset.seconds(),
        }
    }

    #[inline]
    pub fn to_local(&self, micros: i64) -> Option<i64> {
        shift(micros, self.offset(micros))
    }

    #[inline]
    pub fn to_moment(&self, local: i64) -> Option<i64> {
        shift(local, -self.offset_of_local(local))
    }

    /// Months and days move the date and keep the time on the clocks. The rest is time that passes.
    #[inline]
    pub fn add_interval(&self, micros: i64, span: Interval) -> Option<i64> {
        if self.is_utc() || (span.months, span.days) == (0, 0) {
            return calendar::add_interval(micros, span);
        }
        let moved =
            self.to_moment(calendar::add_interval(self.to_local(micros)?, Interval { nanoseconds: 0, ..span })?)?;
        calendar::add_interval(moved, Interval::new(0, 0, span.nanoseconds))
    }

    /// The whole days of the calendar from one finite moment to another, and the time that is left.
    pub fn difference(&self, end: i64, start: i64) -> Option<Interval> {
        if self.is_utc() {
            let micros = end.checked_sub(start)?;
            return calendar::interval(0, micros / MICROS_PER_DAY, micros % MICROS_PER_DAY);
        } else if end < start {
            return self.difference(start, end)?.checked_neg();
        }
        let after = |days: i64| self.add_interval(start, calendar::interval(0, days, 0)?);
        let mut days = (self.to_local(end)?.checked_sub(self.to_local(start)?)? / MICROS_PER_DAY).max(0);
        days -= i64::from(after(days)? > end);
        calendar::interval(0, days, end - after(days)?)
    }
}

#[inline]
fn shift(micros: i64, seconds: i32) -> Option<i64> {
    micros
        .checked_add(i64::from(seconds) * MICROS_PER_SECOND)
        .filter(|&shifted| is_finite(shifted) == is_finite(micros))
}

/// A moment within the years that the library knows, at which every zone has the same offset as at this one.
#[inline]
fn known_moment(micros: i64) -> Timestamp {
    let (seconds, last) = (micros.div_euclid(MICROS_PER_SECOND), Timestamp::MAX.as_second());
    let seconds = if seconds > last { last - (last - seconds).rem_euclid(CYCLE_SECONDS) } else { seconds };
    Timestamp::from_second(seconds).unwrap_or(Timestamp::MIN)
}
