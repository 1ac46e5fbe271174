//! Making, formatting and parsing dates, times and intervals.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, TimeUnit};

use super::builtin::{Builtin, Call, Kernel, function};
use crate::data::types::{self, INTERVAL, TEXT, TIMESTAMP};
use crate::error::{Error, Result};
use crate::expr::args::Args;
use crate::expr::calendar::{self, *};
use crate::expr::cast::time::of_moment;
use crate::expr::coerce::cast;
use crate::expr::parse;
use crate::expr::statement::session_zone;
use crate::expr::time_format::TimeFormat;
use crate::expr::tree::Expr;
use crate::expr::word::{divide_rounding, is_integer};
use crate::expr::zone::Zone;

/// Buckets of days and less start from Monday, 3 January 2000, and those of months from that January.
const BUCKET_ORIGIN_MICROS: i64 = 10_959 * MICROS_PER_DAY;

/// An entry for the function that makes an interval of the unit that it names.
macro_rules! span {
    ($unit:literal, $count:literal, $result:literal) => {
        function(concat!("to_", $unit, "(count ", $count, ") -> INTERVAL"))
            .about(concat!("An interval of this many ", $unit, "."), concat!("to_", $unit, "(2)"), $result)
            .tries(|args| to_interval($unit, args))
    };
}

#[rustfmt::skip]
pub const TABLE: &[Builtin] = &[
    function("strftime(x TIMESTAMP|DATE|TIMESTAMPTZ|TIMESTAMP_NS|TIMESTAMPTZ_NS, format VARCHAR) -> VARCHAR; \
              strftime(format VARCHAR, x TIMESTAMP|DATE|TIMESTAMPTZ|TIMESTAMP_NS|TIMESTAMPTZ_NS) -> VARCHAR")
        .about("Formats with `%Y %y %m %d %j %a %A %b %B %H %I %p %M %S %g %f %n %z %Z %G %V %U %W %u %w`. `%-d` drops the padding.",
            "strftime(DATE '2024-03-09', '%a %-d %b %Y')", "Sat 9 Mar 2024")
        .binds(|mut call| {
            if call.type_of(0) == TEXT {
                call.args.swap(0, 1);
            }
            call.constant(1)?;
            call.in_zone()
        })
        .prepares(strftime).fails_if(|_, _| false),
    function("strptime(text VARCHAR, format VARCHAR|VARCHAR[]) -> TIMESTAMP")
        .about("Parses with the same fields, by the first format that fits. `%z`, an offset, or `%Z`, a zone's name, makes it a TIMESTAMPTZ.",
            "strptime('09/03/2024', '%d/%m/%Y')", "2024-03-09 00:00:00")
        .binds(bind_strptime).costly().prepares(|args| strptime(args, false)),
    function("try_strptime(text VARCHAR, format VARCHAR|VARCHAR[]) -> TIMESTAMP")
        .about("The same, with NULL for text that does not fit.", "try_strptime('soon', '%Y')", "NULL")
        .binds(bind_strptime).costly().prepares(|args| strptime(args, true)).fails_if(|_, _| false),
    function("dayname(x DATE|TIMESTAMP) -> VARCHAR").about("The day's English name.", "dayname(DATE '2024-03-09')", "Saturday")
        .binds(on_date).runs(|args| name(args, |days| DAY_NAMES[weekday(days) as usize])),
    function("monthname(x DATE|TIMESTAMP) -> VARCHAR").about("The month's English name.", "monthname(DATE '2024-03-09')", "March")
        .binds(on_date).runs(|args| name(args, |days| MONTH_NAMES[Date::of(days).month as usize - 1])),
    function("last_day(x DATE|TIMESTAMP) -> DATE").about("The last day of the month.", "last_day(DATE '2024-02-09')", "2024-02-29")
        .binds(on_date).runs(|args| {
            let days = args.values::<i32>(0);
            args.map_or_null(|row| {
                let date = Date::of(finite_days(days.at(row).into())?);
                Date { day: date.month_length(), ..date }.days()
            })
        }),
    function("days_in_month(x DATE|TIMESTAMP) -> BIGINT").about("The length of the month.", "days_in_month(DATE '2024-02-09')", "29")
        .binds(|Call { args, call, .. }| call("day", vec![call("last_day", args)?])),
    function("ago(span INTERVAL) -> TIMESTAMPTZ").about("`now() - span`.", "ago(INTERVAL 1 DAY) < now()", "true")
        .binds(|Call { mut args, call, .. }| call("-", vec![call("now", Vec::new())?, args.remove(0)])),
    function("date(x ANY) -> DATE").about("`CAST(x AS DATE)`.", "date('2024-03-09 14:05')", "2024-03-09")
        .binds(|Call { mut args, data_type, .. }| cast(args.remove(0), &data_type, false)),
    function("age(end TIMESTAMP, start? TIMESTAMP) -> INTERVAL")
        .about("The difference in years, months, days and time. With one argument, from it to today.",
            "age(DATE '2024-03-09', DATE '2023-01-01')", "1 year 2 months 8 days")
        .binds(|mut bound| {
            if bound.args.len() == 1 {
                bound.args.insert(0, (bound.call)("today", Vec::new())?);
            }
            bound.coerce_all(&TIMESTAMP)?.finish()
        })
        .runs(|args| {
            let (ends, starts) = (args.values::<i64>(0), args.values::<i64>(1));
            args.map_or_null(|row| age(ends.at(row), starts.at(row)))
        }),
    function("time_bucket(width INTERVAL, x TIMESTAMP|DATE|TIMESTAMPTZ, origin? TIMESTAMP|TIMESTAMPTZ|INTERVAL|VARCHAR) -> x")
        .about("The start of the bucket that holds `x`. Buckets count from 2000, and weeks from a Monday, unless \
                `origin` or an offset is given. Days start in UTC, unless a zone's name is given in that place.",
            "time_bucket(INTERVAL 15 MINUTE, TIMESTAMP '2024-03-09 14:25')", "2024-03-09 14:15:00")
        .binds(bind_bucket).tries(time_bucket),
    function("timezone(zone VARCHAR, x TIMESTAMP|TIMESTAMPTZ) -> ANY; timezone(x TIMESTAMP|TIMESTAMPTZ) -> BIGINT")
        .about("`x AT TIME ZONE zone`: the time on that zone's clocks, or the moment at which they show `x`. With no zone, the seconds east of UTC.",
            "timezone('Asia/Tokyo', TIMESTAMPTZ '2024-03-09 00:00:00Z')", "2024-03-09 09:00:00")
        .binds(|mut call| {
            if call.args.len() == 1 {
                call.args.insert(0, Expr::text("timezone"));
                return call.delegate("date_part");
            }
            call.args[0].as_text().map(Zone::named).transpose()?;
            let to = if call.type_of(1) == TIMESTAMP { types::timestamp_tz() } else { TIMESTAMP };
            call.returns(to)
        })
        .tries(shift_zone),
    function("make_date(year BIGINT, month BIGINT, day BIGINT) -> DATE; make_date(days BIGINT) -> DATE")
        .about("A date from its fields, or from days since 1970.", "make_date(2024, 3, 9)", "2024-03-09")
        .tries(|args| match (args.count(), args.values::<i64>(0)) {
            (1, days) => args.checked("make_date", |row| finite_days(days.at(row))),
            _ => args.checked("make_date", dates(args)),
        }),
    function("make_time(hour BIGINT, minute BIGINT, seconds DOUBLE) -> TIME")
        .about("A time from its fields.", "make_time(14, 5, 6.5)", "14:05:06.5")
        .tries(|args| args.checked("make_time", times(args))),
    function("make_timestamp(year BIGINT, month BIGINT, day BIGINT, hour BIGINT, minute BIGINT, seconds DOUBLE) -> TIMESTAMP; \
              make_timestamp(microseconds BIGINT) -> TIMESTAMP")
        .about("A timestamp from its fields, or from microseconds since 1970.", "make_timestamp(2024, 3, 9, 14, 5, 6)", "2024-03-09 14:05:06")
        .tries(|args| {
            if args.count() == 1 {
                return from_epoch("make_timestamp", args, 1);
            }
            let (date, time) = (dates(args), times(&args.only(3..6)));
            args.checked("make_timestamp", |row| calendar::join(date(row)?, time(row)?))
        }),
    function("make_timestamptz(year BIGINT, month BIGINT, day BIGINT, hour BIGINT, minute BIGINT, seconds DOUBLE, zone? VARCHAR) -> TIMESTAMPTZ; \
              make_timestamptz(microseconds BIGINT) -> TIMESTAMPTZ")
        .about("The moment at which a zone's clocks, or the session's, show these fields.", "make_timestamptz(2024, 3, 9, 9, 0, 0, 'Asia/Tokyo')", "2024-03-09 00:00:00+00")
        .binds(|Call { mut args, call, .. }| {
            let default = if args.len() == 1 { Zone::UTC } else { session_zone() };
            let zone = args.split_off(args.len().min(6)).pop().unwrap_or(Expr::text(default.name()));
            call("timezone", vec![zone, call("make_timestamp", args)?])
        }),
    function("make_timestamp_ms(milliseconds BIGINT) -> TIMESTAMP")
        .about("A timestamp from milliseconds since 1970.", "make_timestamp_ms(1500)", "1970-01-01 00:00:01.5")
        .tries(|args| from_epoch("make_timestamp_ms", args, 1000)),
    function("make_timestamp_ns(nanoseconds BIGINT) -> TIMESTAMP_NS")
        .about("A timestamp from nanoseconds since 1970.", "make_timestamp_ns(5)", "1970-01-01 00:00:00.000000005")
        .tries(|args| from_epoch("make_timestamp_ns", args, 1)),
    function("to_timestamp(seconds DOUBLE) -> TIMESTAMPTZ")
        .about("A timestamp from seconds since 1970.", "to_timestamp(86400)", "1970-01-02 00:00:00+00")
        .tries(|args| {
            let seconds = args.values::<f64>(0);
            args.checked("to_timestamp", |row| whole((seconds.at(row) * 1e6).round_ties_even()))
        }),
    function("epoch_ms(x TIMESTAMP|TIMESTAMPTZ|TIME|INTERVAL) -> BIGINT; epoch_ms(milliseconds BIGINT) -> TIMESTAMP")
        .about("Milliseconds since 1970, to or from a timestamp.", "epoch_ms(DATE '1970-01-02')", "86400000")
        .binds(|bound| if is_integer(&bound.type_of(0)) { bound.delegate("make_timestamp_ms") } else { bound.finish() })
        .tries(|args| to_epoch("epoch_ms", args, 1_000_000)),
    function("epoch_us(x TIMESTAMP|TIMESTAMPTZ|TIME|INTERVAL) -> BIGINT")
        .about("Microseconds since 1970.", "epoch_us(TIME '00:00:01')", "1000000")
        .tries(|args| to_epoch("epoch_us", args, 1000)),
    function("epoch_ns(x TIMESTAMP|TIMESTAMP_NS|TIMESTAMPTZ|TIMESTAMPTZ_NS|TIME|INTERVAL) -> BIGINT")
        .about("Nanoseconds since 1970.", "epoch_ns(TIME '00:00:01')", "1000000000")
        .tries(|args| to_epoch("epoch_ns", args, 1)),
    function("normalized_interval(span INTERVAL) -> INTERVAL")
        .about("An equal interval with less than 30 days and 24 hours, neither of them negative.", "normalized_interval(INTERVAL 45 DAY)", "1 month 15 days")
        .runs(|args| {
            let spans = args.values::<Interval>(0);
            args.map(|row| {
                let (nanos, day) = (interval_nanos(spans.at(row)), i128::from(NANOS_PER_DAY));
                let months = nanos.div_euclid(30 * day).clamp(i32::MIN.into(), i32::MAX.into());
                Interval::new(months as i32, (nanos.rem_euclid(30 * day) / day) as i32, nanos.rem_euclid(day) as i64)
            })
        }),
    span!("millennia", "BIGINT", "2000 years"),
    span!("centuries", "BIGINT", "200 years"),
    span!("decades", "BIGINT", "20 years"),
    span!("years", "BIGINT", "2 years"),
    span!("quarters", "BIGINT", "6 months"),
    span!("months", "BIGINT", "2 months"),
    span!("weeks", "BIGINT", "14 days"),
    span!("days", "BIGINT", "2 days"),
    span!("hours", "BIGINT", "02:00:00"),
    span!("minutes", "BIGINT", "00:02:00"),
    span!("seconds", "DOUBLE", "00:00:02"),
    span!("milliseconds", "DOUBLE", "00:00:00.002"),
    span!("microseconds", "BIGINT", "00:00:00.000002"),
];

fn on_date(call: Call) -> Result<Expr> {
    call.coerce_all(&DataType::Date32)?.finish()
}

fn name(args: &Args, name: fn(i32) -> &'static str) -> Result<ArrayRef> {
    let days = args.values::<i32>(0);
    args.try_write(&mut |row, out| Ok(finite_days(days.at(row).into()).map(|days| out.push_str(name(days))).is_some()))
}

fn is_in_nanos(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Timestamp(TimeUnit::Nanosecond, _))
}

fn strftime(args: &[Expr]) -> Result<Kernel> {
    let format = TimeFormat::new(args[1].as_text().unwrap_or_default())?;
    Ok(Box::new(move |args| {
        let (ticks, from) = (args.words::<i64>(0), args.data_type(0));
        let zone = Zone::of(from);
        let name = if matches!(from, DataType::Timestamp(_, Some(_))) { zone.name() } else { "" };
        args.write(&mut |row, out| {
            let finite = match (ticks.at(row), from) {
                (ticks, DataType::Timestamp(unit, _)) => {
                    let (micros, nanos) = split_micros(ticks, *unit);
                    let east = zone.offset(micros);
                    let (days, time) = split(micros.saturating_add(i64::from(east) * MICROS_PER_SECOND));
                    is_finite(micros).then_some((days, 1000 * time + nanos, east))
                }
                (days, _) => finite_days(days).map(|days| (days, 0, 0)),
            };
            match finite {
                Some((days, nanos, east)) => format.write(days, nanos, (name, east), out),
                None => out.push_str(if ticks.at(row) < 0 { "-infinity" } else { "infinity" }),
            }
        })
    }))
}

/// Leaves each format as an argument of its own.
fn bind_strptime(mut call: Call) -> Result<Expr> {
    if let crate::data::Value::Nested(formats) = call.constant(1)? {
        call.args.truncate(1);
        call.args.extend(formats.into_iter().map(|format| Expr::literal(format, TEXT)));
        call.args.extend((call.args.len() == 1).then(|| Expr::text("")));
    }
    let formats = formats(&call.args)?;
    call.data_type = match () {
        () if formats.iter().any(|format| format.has_field("zZ")) => types::timestamp_tz(),
        () if formats.iter().any(|format| format.has_field("n")) => DataType::Timestamp(TimeUnit::Nanosecond, None),
        () => TIMESTAMP,
    };
    call.in_zone()
}

fn formats(args: &[Expr]) -> Result<Vec<TimeFormat>> {
    args[1..].iter().filter_map(Expr::as_text).map(TimeFormat::new).collect()
}

fn strptime(args: &[Expr], or_null: bool) -> Result<Kernel> {
    let formats = formats(args)?;
    Ok(Box::new(move |args| {
        let texts = args.texts(0);
        let DataType::Timestamp(unit, zone) = args.to else {
            return Err(Error::internal("strptime gives no timestamp"));
        };
        let zone = zone.is_some().then(|| Zone::of(args.to));
        args.try_map(|row| {
            let moment = formats.iter().find_map(|format| format.parse(texts.at(row).as_bytes()));
            let ticks = moment.and_then(|moment| of_moment(moment, *unit, zone.as_ref()));
            if ticks.is_none() && !or_null {
                return Err(Error::data(format!(
                    "{} does not fit the format {}",
                    args.show(0, row),
                    args.show(1, row)
                ))
                .with_hint("try_strptime gives NULL for such text, and both take a list of formats"));
            }
            Ok(ticks)
        })
    }))
}

/// Subtracts field by field, and borrows the days of the earlier month.
fn age(end: i64, start: i64) -> Option<Interval> {
    if !is_finite(end) || !is_finite(start) {
        return None;
    } else if end < start {
        return age(start, end)?.checked_neg();
    }
    let [(to, to_time), (from, from_time)] = [end, start].map(split).map(|(days, time)| (Date::of(days), time));
    let days = to.day - from.day - i64::from(to_time < from_time);
    let months = to.months() - from.months() - i64::from(days < 0);
    interval(
        months,
        days + if days < 0 { from.month_length() } else { 0 },
        (to_time - from_time).rem_euclid(MICROS_PER_DAY),
    )
}

/// Leaves timestamps in microseconds, or a zone's name as the third argument.
fn bind_bucket(mut call: Call) -> Result<Expr> {
    let (to, third) = (call.data_type.clone(), call.args.get(2).map(Expr::data_type));
    let names_zone = third == Some(TEXT)
        && call.args[2].as_text().is_none_or(|text| {
            parse::timestamp(text.as_bytes()).is_none() && parse::interval(text.as_bytes()).is_none()
        });
    call.data_type = if names_zone || to == types::timestamp_tz() { types::timestamp_tz() } else { TIMESTAMP };
    let moments = call.data_type.clone();
    call.coerce(1, &moments)?;
    match call.args.get(2).map(Expr::as_text) {
        Some(name) if names_zone => return name.map(Zone::named).transpose().and_then(|_| call.finish()),
        Some(Some(text)) if parse::timestamp(text.as_bytes()).is_none() => call.coerce(2, &INTERVAL)?,
        Some(_) if third != Some(INTERVAL) => call.coerce(2, &moments)?,
        _ => {}
    }
    cast(call.finish()?, &to, false)
}

/// The zone that each row of an argument names.
fn zones<'a>(args: &Args<'a>, at: usize) -> impl FnMut(usize) -> Result<Zone> + use<'a> {
    let (names, mut last) = (args.texts(at), ("UTC", Zone::UTC));
    move |row| {
        if names.at(row) != last.0 {
            last = (names.at(row), Zone::named(names.at(row))?);
        }
        Ok(last.1.clone())
    }
}

fn time_bucket(args: &Args) -> Result<ArrayRef> {
    let (widths, moments) = (args.values::<Interval>(0), args.values::<i64>(1));
    let offsets = (args.count() > 2 && *args.data_type(2) == INTERVAL).then(|| args.values::<Interval>(2));
    let mut zones = (args.count() > 2 && *args.data_type(2) == TEXT).then(|| zones(args, 2));
    let origins = args
        .only(0..if offsets.is_some() || zones.is_some() { 2 } else { args.count() })
        .integers_or(2, BUCKET_ORIGIN_MICROS);
    args.try_map(|row| {
        let (width, origin) = (widths.at(row), origins.at(row));
        if interval_nanos(width) <= 0 || width.months != 0 && (width.days, width.nanoseconds) != (0, 0) {
            return Err(Error::data(format!("a bucket cannot be {} wide", args.show(0, row)))
                .with_hint("give a positive width, either in months or in days and less"));
        }
        let start = match offsets.as_ref().map(|offsets| offsets.at(row)) {
            Some(offset) => (offset.checked_neg())
                .and_then(|back| add_interval(bucket(width, add_interval(moments.at(row), back)?, origin)?, offset)),
            None if let Some(zones) = &mut zones => bucket_in_zone(width, moments.at(row), origin, &zones(row)?),
            None => bucket(width, moments.at(row), origin),
        };
        start.map(Some).ok_or_else(|| args.out_of_range("time_bucket", row))
    })
}

fn bucket(width: Interval, micros: i64, origin: i64) -> Option<i64> {
    if !is_finite(micros) {
        return Some(micros);
    } else if width.months == 0 {
        let width = i64::from(width.days).checked_mul(MICROS_PER_DAY)?.checked_add(width.nanoseconds / 1000)?;
        return micros.checked_sub(micros.checked_sub(origin)?.checked_rem_euclid(width)?);
    }
    let [date, origin] = [micros, origin].map(|micros| Date::of(split(micros).0));
    let months = date.months() - (date.months() - origin.months()).rem_euclid(width.months.into());
    calendar::join(Date { day: 1, ..date }.in_month(months).days()?, 0)
}

/// Days and months go by the zone's calendar. Shorter buckets are all of one length.
fn bucket_in_zone(width: Interval, micros: i64, origin: i64, zone: &Zone) -> Option<i64> {
    if width.nanoseconds != 0 {
        return bucket(width, micros, zone.to_moment(origin)?);
    }
    zone.to_moment(bucket(width, zone.to_local(micros)?, origin)?)
}

fn shift_zone(args: &Args) -> Result<ArrayRef> {
    let (mut zones, moments) = (zones(args, 0), args.values::<i64>(1));
    let shift = if *args.to == TIMESTAMP { Zone::to_local } else { Zone::to_moment };
    args.try_map(|row| shift(&zones(row)?, moments.at(row)).map(Some).ok_or_else(|| args.out_of_range("timezone", row)))
}

/// The dates whose fields are the first three arguments.
fn dates(args: &Args) -> impl Fn(usize) -> Option<i32> + use<> {
    let [years, months, days] = [0, 1, 2].map(|at| args.values::<i64>(at));
    move |row| Date { year: years.at(row), month: months.at(row), day: days.at(row) }.days()
}

/// The times whose fields are the first three arguments.
fn times(args: &Args) -> impl Fn(usize) -> Option<i64> + use<> {
    let (hours, minutes, seconds) = (args.values::<i64>(0), args.values::<i64>(1), args.values::<f64>(2));
    move |row| {
        let (hour, minute, seconds) = (hours.at(row), minutes.at(row), seconds.at(row));
        let is_valid = (0..=24).contains(&hour) && (0..60).contains(&minute) && (0.0..61.0).contains(&seconds);
        let micros = is_valid.then(|| (60 * hour + minute) * MICROS_PER_MINUTE + (seconds * 1e6).round() as i64);
        micros.filter(|&micros| micros <= MICROS_PER_DAY)
    }
}

fn whole(number: f64) -> Option<i64> {
    (number.abs() < i64::MAX as f64).then_some(number as i64)
}

fn from_epoch(name: &str, args: &Args, ticks: i64) -> Result<ArrayRef> {
    let counts = args.values::<i64>(0);
    args.checked(name, |row| counts.at(row).checked_mul(ticks).filter(|&ticks| is_finite(ticks)))
}

fn to_epoch(name: &str, args: &Args, unit_nanos: i64) -> Result<ArrayRef> {
    if *args.data_type(0) == INTERVAL {
        let spans = args.values::<Interval>(0);
        return args.checked(name, |row| {
            i64::try_from(divide_rounding(interval_nanos(spans.at(row)), unit_nanos.into())).ok()
        });
    }
    let (ticks, tick_nanos) = (args.values::<i64>(0), if is_in_nanos(args.data_type(0)) { 1 } else { 1000 });
    args.try_map(|row| match ticks.at(row) {
        infinite if !is_finite(infinite) => Ok(None),
        ticks if unit_nanos >= tick_nanos => Ok(Some(divide_rounding(ticks, unit_nanos / tick_nanos))),
        ticks => ticks.checked_mul(tick_nanos).map(Some).ok_or_else(|| args.out_of_range(name, row)),
    })
}

fn to_interval(unit: &str, args: &Args) -> Result<ArrayRef> {
    let name = format!("to_{unit}");
    match Part::named(unit.as_bytes()).and_then(Part::length) {
        Some(Length::Micros(micros)) if args.data_type(0).is_floating() => {
            let counts = args.values::<f64>(0);
            args.checked(&name, |row| interval(0, 0, whole((counts.at(row) * micros as f64).round_ties_even())?))
        }
        length => {
            let counts = args.values::<i64>(0);
            args.checked(&name, |row| length?.times(counts.at(row)))
        }
    }
}
