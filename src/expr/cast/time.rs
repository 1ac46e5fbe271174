//! Casts between dates, times and timestamps. A value that does not fit becomes NULL.

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{DataType, TimeUnit};

use crate::error::Result;
use crate::expr::args::Args;
use crate::expr::calendar::{self, INFINITE_DAYS, is_finite, split_micros};
use crate::expr::parse::Moment;
use crate::expr::word::{divide_rounding, from_words};
use crate::expr::zone::Zone;

/// The ticks of a type with this unit for a moment that was written, in `zone` if the type has one.
pub fn of_moment(moment: Moment, unit: TimeUnit, zone: Option<&Zone>) -> Option<i64> {
    let micros = match (zone, moment.offset) {
        (None, _) => moment.local_micros(),
        (Some(_), Some(_)) => moment.micros,
        (Some(zone), None) => zone.to_moment(moment.micros)?,
    };
    to_ticks(micros, if unit == TimeUnit::Nanosecond { moment.nanos.into() } else { 0 }, unit)
}

/// Microseconds and the nanoseconds past them, rounded to a unit.
#[inline]
fn to_ticks(micros: i64, nanos: i64, unit: TimeUnit) -> Option<i64> {
    Some(match unit {
        _ if !is_finite(micros) => micros,
        TimeUnit::Nanosecond => micros.checked_mul(1000)?.checked_add(nanos)?,
        TimeUnit::Microsecond => micros + i64::from(nanos > 500 || nanos == 500 && micros >= 0),
        TimeUnit::Millisecond => divide_rounding(micros, 1000),
        TimeUnit::Second => divide_rounding(micros, calendar::MICROS_PER_SECOND),
    })
}

pub fn convert(args: &Args) -> Result<ArrayRef> {
    let (from, ticks) = (args.data_type(0), args.words::<i64>(0));
    let zone_of =
        |data_type: &DataType| matches!(data_type, DataType::Timestamp(_, Some(_))).then(|| Zone::of(data_type));
    let (from_zone, to_zone) = (zone_of(from), zone_of(args.to));
    if let (DataType::Timestamp(from, Some(_)), DataType::Timestamp(to, Some(_))) = (from, args.to)
        && from == to
    {
        return Ok(from_words(ticks.column, args.columns[0].nulls().cloned(), args.to));
    }
    let moment = |row: usize| {
        let (micros, nanos) = match from {
            DataType::Timestamp(unit, _) => split_micros(ticks.at(row), *unit),
            _ => (calendar::join(ticks.at(row) as i32, 0)?, 0),
        };
        let micros = match (&from_zone, &to_zone) {
            (Some(zone), None) => zone.to_local(micros)?,
            (None, Some(zone)) => zone.to_moment(micros)?,
            _ => micros,
        };
        Some((micros, nanos))
    };
    let rounded = |row: usize, unit| moment(row).and_then(|(micros, nanos)| to_ticks(micros, nanos, unit));
    match args.to {
        DataType::Date32 => args.map_or_null(|row| {
            let micros = moment(row)?.0;
            Some(if is_finite(micros) { calendar::split(micros).0 } else { micros.signum() as i32 * INFINITE_DAYS })
        }),
        DataType::Timestamp(unit, _) => args.map_or_null(|row| rounded(row, *unit)),
        _ => args.map_or_null(|row| {
            rounded(row, TimeUnit::Microsecond)
                .filter(|&micros| is_finite(micros))
                .map(|micros| calendar::split(micros).1)
        }),
    }
}
