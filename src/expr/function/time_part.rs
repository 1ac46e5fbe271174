//! The fields of dates, times and intervals, and the arithmetic that goes by a named unit.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, TimeUnit};

use super::builtin::{Builtin, Call, function};
use super::record::struct_pack;
use crate::data::Value;
use crate::data::types::{INTERVAL, TEXT, TIME};
use crate::error::{Error, Result};
use crate::expr::args::Args;
use crate::expr::calendar::{self, *};
use crate::expr::cast::cast_column;
use crate::expr::tree::Expr;
use crate::expr::zone::Zone;

/// The Julian day of 1 January 1970.
const EPOCH_JULIAN_DAY: f64 = 2_440_588.0;

/// An entry for the function that gives the field of its own name.
macro_rules! field {
    ($name:literal, $description:literal, $result:literal) => {
        function(concat!($name, "(x DATE|TIMESTAMP|INTERVAL) -> BIGINT"))
            .about($description, concat!($name, "(TIMESTAMP '2024-03-09 14:05:06.5')"), $result)
            .binds(bind_field)
    };
    (clock $name:literal, $description:literal, $result:literal) => {
        function(concat!($name, "(x TIMESTAMP|TIMESTAMP_NS|TIMESTAMPTZ|TIMESTAMPTZ_NS|TIME|INTERVAL) -> BIGINT"))
            .about($description, concat!($name, "(TIME '14:05:06.5')"), $result)
            .binds(bind_field)
    };
}

#[rustfmt::skip]
pub const TABLE: &[Builtin] = &[
    function("date_part(part VARCHAR, x TIMESTAMP|DATE|TIMESTAMP_NS|TIMESTAMPTZ|TIMESTAMPTZ_NS|TIME|INTERVAL) -> BIGINT; \
              date_part(parts VARCHAR[], x ANY) -> STRUCT").aliases(&["datepart"])
        .about("`EXTRACT(part FROM x)`. Each function below names a part. A list of parts gives a struct.", "date_part('dow', DATE '2024-03-09')", "6")
        .binds(bind_part).runs(date_part).fails_if(|args, _| args[0].as_text().is_none()),
    field!("millennium", "The millennium. The third began in 2001.", "3"),
    field!("century", "The century.", "21"),
    field!("decade", "The year divided by 10.", "202"),
    field!("year", "The year. 1 BC is 0.", "2024"),
    field!("isoyear", "The year that the ISO 8601 week belongs to.", "2024"),
    field!("quarter", "The quarter, from 1.", "1"),
    field!("month", "The month, from 1.", "3"),
    field!("week", "The ISO 8601 week.", "10").aliases(&["weekofyear"]),
    field!("yearweek", "`100 * isoyear + week`.", "202410"),
    field!("day", "The day of the month.", "9").aliases(&["dayofmonth"]),
    field!("dayofweek", "The day of the week. Sunday is 0.", "6").aliases(&["weekday"]),
    field!("isodow", "The day of the week. Monday is 1, and Sunday 7.", "6"),
    field!("dayofyear", "The day of the year, from 1.", "69"),
    field!("era", "1 from the year 1 on, and 0 before.", "1"),
    field!(clock "hour", "The hour.", "14"),
    field!(clock "minute", "The minute.", "5"),
    field!(clock "second", "The whole seconds.", "6"),
    field!(clock "millisecond", "The milliseconds past the minute.", "6500"),
    field!(clock "microsecond", "The microseconds past the minute.", "6500000"),
    field!(clock "nanosecond", "The nanoseconds past the minute.", "6500000000"),
    function("epoch(x TIMESTAMP|DATE|TIMESTAMPTZ|TIME|INTERVAL) -> DOUBLE")
        .about("The seconds since 1970, since midnight or in an interval.", "epoch(DATE '1970-01-02')", "86400.0")
        .binds(bind_field),
    function("timezone_hour(x TIMESTAMP|TIMESTAMPTZ) -> BIGINT")
        .about("The whole hours by which the session's zone is ahead of UTC.", "timezone_hour(now())", "0").binds(bind_field),
    function("timezone_minute(x TIMESTAMP|TIMESTAMPTZ) -> BIGINT")
        .about("The minutes past those hours.", "timezone_minute(now())", "0").binds(bind_field),
    function("julian(x TIMESTAMP|DATE) -> DOUBLE").about("The Julian day.", "julian(DATE '1970-01-01')", "2440588.0")
        .binds(bind_field),
    function("date_trunc(part VARCHAR, x TIMESTAMP|TIMESTAMPTZ|INTERVAL) -> x").aliases(&["datetrunc"])
        .about("The start of the year, week, hour and so on.", "date_trunc('month', DATE '2024-03-09')", "2024-03-01 00:00:00")
        .binds(bind_unit).runs(date_trunc).fails_if(|args, _| args[0].as_text().is_none()),
    function("date_diff(part VARCHAR, start TIMESTAMP, end TIMESTAMP) -> BIGINT; \
              date_diff(part VARCHAR, start TIMESTAMPTZ, end TIMESTAMPTZ) -> BIGINT; \
              date_diff(part VARCHAR, start TIME, end TIME) -> BIGINT").aliases(&["datediff"])
        .about("How many boundaries of the part lie between the two, or how many whole weeks.",
            "date_diff('year', DATE '2023-12-31', DATE '2024-01-01')", "1")
        .binds(bind_unit).tries(|args| difference("date_diff", args, boundaries)),
    function("date_sub(part VARCHAR, start TIMESTAMP, end TIMESTAMP) -> BIGINT; \
              date_sub(part VARCHAR, start TIMESTAMPTZ, end TIMESTAMPTZ) -> BIGINT; \
              date_sub(part VARCHAR, start TIME, end TIME) -> BIGINT").aliases(&["datesub"])
        .about("How many whole parts lie between the two.", "date_sub('year', DATE '2023-12-31', DATE '2024-01-01')", "0")
        .binds(bind_unit).tries(|args| difference("date_sub", args, |_, length, start, end| whole_units(length, start, end))),
];

fn part_named(name: &str) -> Result<Part> {
    Part::named(name.as_bytes()).ok_or_else(|| {
        Error::invalid(format!("{name:?} is not a part of a date or time"))
            .with_hint("the usual parts are year, quarter, month, week, day, dow, hour, minute, second and epoch")
    })
}

/// The part that `name` gives, if values of the type have it.
fn part_of(name: &str, data_type: &DataType) -> Result<Part> {
    let part = part_named(name)?;
    let is_of_clock =
        matches!(part.length(), Some(Length::Micros(_))) || matches!(part, Part::Nanosecond | Part::Epoch);
    match *data_type {
        TIME if !is_of_clock => Err(Error::invalid(format!("a TIME has no {name}"))),
        INTERVAL if !is_of_clock && (part == Part::Week || part.length().is_none()) => {
            Err(Error::invalid(format!("an INTERVAL has no {name}")))
        }
        _ => Ok(part),
    }
}

/// The unit that a part counts in.
fn unit_named(name: &str) -> Result<(Part, Length)> {
    let part = match part_named(name)? {
        Part::Weekday | Part::IsoWeekday | Part::DayOfYear | Part::Julian => Part::Day,
        Part::YearWeek => Part::Week,
        Part::Epoch => Part::Second,
        Part::IsoYear => return Ok((Part::IsoYear, Length::Months(12))),
        part => part,
    };
    Ok((part, part.length().ok_or_else(|| Error::invalid(format!("{name:?} is not a unit of time")))?))
}

fn bind_field(Call { function, mut args, call, .. }: Call) -> Result<Expr> {
    args.insert(0, Expr::text(function.about.name));
    call("date_part", args)
}

/// A part that is not known yet may be one with a fraction.
fn bind_part(mut call: Call) -> Result<Expr> {
    if call.args[0].is_constant() {
        call.constant(0)?;
    }
    if call.type_of(0) != TEXT {
        let field = |part: &Value| match part {
            Value::Text(name) => {
                Ok((name.clone(), (call.call)("date_part", vec![Expr::text(name), call.args[1].clone()])?))
            }
            _ => Err(Error::invalid("a part of a date cannot be NULL")),
        };
        let parts = call.args[0].constant()?.value;
        let fields = struct_pack(parts.items().iter().map(field).collect::<Result<_>>()?)?;
        let null = (Expr::IsNull(call.args.remove(1).into()), Expr::literal(Value::Null, fields.data_type()));
        return Ok(Expr::Case { branches: vec![null], otherwise: fields.into() });
    }
    if let Some(Part::Epoch | Part::Julian) | None =
        call.args[0].as_text().map(|name| part_of(name, &call.type_of(1))).transpose()?
    {
        call.data_type = DataType::Float64;
    }
    call.in_zone()
}

fn bind_unit(call: Call) -> Result<Expr> {
    call.args[0].as_text().map(unit_named).transpose()?;
    call.in_zone()
}

/// Runs `kernel` with the name of the part: once if it is constant, and else for each row.
fn by_part(args: &Args, kernel: &dyn Fn(&str, &Args) -> Result<ArrayRef>) -> Result<ArrayRef> {
    let of_row = |row: usize, args: &Args| match args.is_null(0, row) {
        true => Ok(arrow::array::new_null_array(args.to, args.rows)),
        false => kernel(args.texts(0).at(row), args),
    };
    if args.columns[0].len() == 1 {
        return of_row(0, args);
    }
    let rows = (0..args.rows).map(|row| {
        let columns: Vec<_> = (0..args.count()).map(|at| args.columns[at].slice(args.any(at).index(row), 1)).collect();
        of_row(0, &Args { columns: &columns, rows: 1, to: args.to })
    });
    crate::data::concat(&rows.collect::<Result<Vec<_>>>()?)
}

fn date_part(args: &Args) -> Result<ArrayRef> {
    by_part(args, &|name, args| {
        let (part, values) = (part_of(name, args.data_type(1))?, args.only(1..2));
        let has_fraction = matches!(part, Part::Epoch | Part::Julian);
        let values = Args { to: if has_fraction { &DataType::Float64 } else { &DataType::Int64 }, ..values };
        let fields = match (args.data_type(1), part) {
            (&INTERVAL, _) => of_intervals(part, &values),
            (zoned @ DataType::Timestamp(unit, Some(_)), Part::Offset | Part::OffsetHour | Part::OffsetMinute) => {
                let (zone, ticks) = (Zone::of(zoned), values.values::<i64>(0));
                values.map_or_null(|row| {
                    let east = i64::from(zone.offset(split_micros(ticks.at(row), *unit).0));
                    let east = match part {
                        Part::OffsetHour => east / 3600,
                        Part::OffsetMinute => east / 60 % 60,
                        _ => east,
                    };
                    is_finite(ticks.at(row)).then_some(east)
                })
            }
            (zoned @ DataType::Timestamp(unit, _), _) if part != Part::Epoch && !Zone::of(zoned).is_utc() => {
                of_moments(
                    part,
                    &Args { columns: &[cast_column(&args.columns[1], &DataType::Timestamp(*unit, None))?], ..values },
                )
            }
            _ => of_moments(part, &values),
        };
        cast_column(&fields?, args.to)
    })
}

fn of_moments(part: Part, args: &Args) -> Result<ArrayRef> {
    /// Applies a function of the days since 1970 and the nanoseconds since midnight.
    macro_rules! each {
        (|$days:pat_param, $nanos:pat_param| $field:expr) => {{
            let field = |$days: i32, $nanos: i64| $field;
            if *args.data_type(0) == DataType::Date32 {
                let days = args.values::<i32>(0);
                args.map_or_null(|row| finite_days(days.at(row).into()).map(|days| field(days, 0)))
            } else {
                let ticks = args.values::<i64>(0);
                let in_nanos = matches!(args.data_type(0), DataType::Timestamp(TimeUnit::Nanosecond, _));
                args.map_or_null(|row| {
                    let (days, nanos) = split_ticks(ticks.at(row), in_nanos);
                    is_finite(ticks.at(row)).then(|| field(days, nanos))
                })
            }
        }};
    }
    let ordinal = |year: i64, years: i64| if year > 0 { (year - 1) / years + 1 } else { year / years - 1 };
    match part {
        Part::Year => each!(|days, _| Date::of(days).year),
        Part::Month => each!(|days, _| Date::of(days).month),
        Part::Day => each!(|days, _| Date::of(days).day),
        // The TIME 24:00:00 is a day after its midnight.
        Part::Hour if *args.data_type(0) == TIME => each!(|days, nanos| 24 * i64::from(days) + of_clock(part, nanos)),
        Part::Epoch => each!(|days, nanos| {
            (i128::from(days) * i128::from(MICROS_PER_DAY) + i128::from(nanos / 1000)) as f64 / MICROS_PER_SECOND as f64
        }),
        Part::Julian => {
            each!(|days, nanos| (nanos / 1000) as f64 / MICROS_PER_DAY as f64 + (f64::from(days) + EPOCH_JULIAN_DAY))
        }
        _ => each!(|days, nanos| match part {
            Part::Millennium => ordinal(Date::of(days).year, 1000),
            Part::Century => ordinal(Date::of(days).year, 100),
            Part::Decade => Date::of(days).year / 10,
            Part::Quarter => (Date::of(days).month + 2) / 3,
            Part::Era => i64::from(Date::of(days).year > 0),
            Part::DayOfYear => Date::of(days).day_of_year(),
            Part::Weekday => weekday(days),
            Part::IsoWeekday => iso_weekday(days),
            Part::IsoYear => iso_week(days).0,
            Part::Week => iso_week(days).1,
            Part::YearWeek => {
                let (year, week) = iso_week(days);
                100 * year + if year > 0 { week } else { -week }
            }
            _ => of_clock(part, nanos),
        }),
    }
}

#[inline]
fn of_clock(part: Part, nanos: i64) -> i64 {
    const MINUTE: i64 = 1000 * MICROS_PER_MINUTE;
    match part {
        Part::Hour => nanos / (60 * MINUTE),
        Part::Minute => nanos / MINUTE % 60,
        Part::Second => nanos % MINUTE / 1_000_000_000,
        Part::Millisecond => nanos % MINUTE / 1_000_000,
        Part::Microsecond => nanos % MINUTE / 1000,
        Part::Nanosecond => nanos % MINUTE,
        _ => 0,
    }
}

fn of_intervals(part: Part, args: &Args) -> Result<ArrayRef> {
    let spans = args.values::<Interval>(0);
    if part == Part::Epoch {
        // A whole year has 365.25 days, and any other month 30.
        return args.map(|row| {
            let Interval { months, days, nanoseconds } = spans.at(row);
            let days = f64::from(months / 12) * 365.25 + f64::from(months % 12) * 30.0 + f64::from(days);
            days * 86_400.0 + (nanoseconds / 1000) as f64 / 1e6
        });
    }
    args.map(|row| {
        let (span, months) = (spans.at(row), i64::from(spans.at(row).months));
        match (part, part.length()) {
            (Part::Month, _) => months % 12,
            (Part::Quarter, _) => months % 12 / 3 + 1,
            (Part::Day, _) => span.days.into(),
            (_, Some(Length::Months(length))) => months / length,
            _ => of_clock(part, span.nanoseconds),
        }
    })
}

fn date_trunc(args: &Args) -> Result<ArrayRef> {
    by_part(args, &|name, args| {
        let (part, length) = unit_named(name)?;
        if *args.to == INTERVAL {
            let spans = args.values::<Interval>(1);
            return args.map(|row| match (spans.at(row), length) {
                (span, Length::Months(unit)) => Interval::new(span.months - span.months % unit as i32, 0, 0),
                (span, Length::Days(unit)) => Interval::new(span.months, span.days - span.days % unit as i32, 0),
                (span, Length::Micros(unit)) => {
                    Interval { nanoseconds: span.nanoseconds - span.nanoseconds % (1000 * unit), ..span }
                }
            });
        }
        let (moments, zone) = (args.values::<i64>(1), Zone::of(args.to));
        if zone.is_utc() {
            return args.checked("date_trunc", |row| truncate(moments.at(row), part, length));
        }
        args.checked("date_trunc", |row| truncate_in_zone(moments.at(row), part, length, &zone))
    })
}

#[inline]
fn truncate(micros: i64, part: Part, length: Length) -> Option<i64> {
    let days = split(micros).0;
    let monday = |days: i32| days - (iso_weekday(days) as i32 - 1);
    let first = match (part, length) {
        _ if !is_finite(micros) => return Some(micros),
        (_, Length::Micros(unit)) => return micros.checked_sub(micros.rem_euclid(unit)),
        (Part::IsoYear, _) => monday(days) - 7 * (iso_week(days).1 as i32 - 1),
        (Part::Week, _) => monday(days),
        (_, Length::Days(_)) => days,
        (Part::Month, _) => days - (Date::of(days).day as i32 - 1),
        (Part::Quarter, _) => {
            let date = Date::of(days);
            Date { month: date.month - (date.month - 1) % 3, day: 1, ..date }.days()?
        }
        (_, Length::Months(months)) => {
            let year = Date::of(days).year;
            Date { year: year - year % (months / 12), month: 1, day: 1 }.days()?
        }
    };
    calendar::join(first, 0)
}

/// An hour that the clocks show twice is two hours, so a short unit keeps the moment's offset.
fn truncate_in_zone(micros: i64, part: Part, length: Length, zone: &Zone) -> Option<i64> {
    let local = zone.to_local(micros)?;
    let first = truncate(local, part, length)?;
    if let Length::Micros(_) = length { micros.checked_sub(local - first) } else { zone.to_moment(first) }
}

/// `count` gives the parts from one finite moment to another, if a BIGINT holds them.
fn difference(name: &str, args: &Args, count: fn(Part, Length, i64, i64) -> Option<i64>) -> Result<ArrayRef> {
    by_part(args, &|unit, args| {
        let ((part, length), starts, ends) = (unit_named(unit)?, args.values::<i64>(1), args.values::<i64>(2));
        if *args.data_type(1) == TIME {
            part_of(unit, &TIME)?;
        }
        let zone = Zone::of(args.data_type(1));
        // Days go by the zone's calendar. Hours are time that passes, from the start of one on its clocks.
        let local = |start: i64, end: i64| {
            let first = zone.to_local(start)?;
            let last = if let Length::Micros(_) = length { end.checked_add(first - start) } else { zone.to_local(end) };
            count(part, length, first, last?)
        };
        args.try_map(|row| match (starts.at(row), ends.at(row)) {
            (start, end) if !is_finite(start) || !is_finite(end) => Ok(None),
            (start, end) => local(start, end).map(Some).ok_or_else(|| args.out_of_range(name, row)),
        })
    })
}

fn boundaries(part: Part, length: Length, start: i64, end: i64) -> Option<i64> {
    let number = |micros: i64| match (part, length, split(micros).0) {
        (_, Length::Micros(unit), _) => micros.div_euclid(unit),
        (_, Length::Days(_), days) => days.into(),
        (Part::IsoYear, _, days) => iso_week(days).0,
        (_, Length::Months(unit @ ..12), days) => Date::of(days).months() / unit,
        (_, Length::Months(unit), days) => Date::of(days).year / (unit / 12),
    };
    Some(number(end).checked_sub(number(start))? / if part == Part::Week { 7 } else { 1 })
}

fn whole_units(length: Length, start: i64, end: i64) -> Option<i64> {
    match length {
        Length::Micros(unit) => Some(end.checked_sub(start)? / unit),
        Length::Days(days) => Some(end.checked_sub(start)? / (days * MICROS_PER_DAY)),
        Length::Months(_) if start > end => whole_units(length, end, start).map(|count| -count),
        Length::Months(unit) => {
            let [(from, from_time), (to, to_time)] = [start, end].map(split).map(|(days, time)| (Date::of(days), time));
            // The last day of a month completes a month that began on a later day.
            let is_short = (to.day, to_time) < (from.in_month(to.months()).day, from_time);
            Some((to.months() - from.months() - i64::from(is_short)) / unit)
        }
    }
}
