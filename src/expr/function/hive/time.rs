//! Hive's functions of dates and times. They take text for either, and read it on the clocks of the session's zone.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use super::pattern::{self, Pattern};
use crate::data::Value;
use crate::data::types::{self, TEXT, TIMESTAMP};
use crate::error::Result;
use crate::expr::args::Args;
use crate::expr::calendar::{self, DAY_NAMES, Date, MICROS_PER_DAY, MICROS_PER_SECOND};
use crate::expr::coerce::cast;
use crate::expr::function::builtin::{BindByName, Builtin, Call, function, integer};
use crate::expr::parse::{self, Cursor, WrittenZone};
use crate::expr::tree::Expr;
use crate::expr::zone::Zone;

const DEFAULT_PATTERN: &str = "yyyy-MM-dd HH:mm:ss";

#[rustfmt::skip]
pub const TABLE: &[Builtin] = &[
    function("date_format(x VARCHAR|DATE|TIMESTAMP|TIMESTAMPTZ, pattern VARCHAR) -> VARCHAR")
        .about("Formats with Java's letters: `y Q M D d E a H k K h m s S X x Z V`, the ISO week `w` and weekday `u`. Other text goes in single quotes.",
            "date_format('2024-03-09', 'EEE d MMM yyyy')", "Sat 9 Mar 2024")
        .binds(|mut call| {
            call.args[0] = moment(call.args[0].clone(), call.call)?;
            bind_pattern(call)
        })
        .fails_if(has_varying_pattern).runs(|args| {
            let (moments, zone, mut patterns) = (args.values::<i64>(0), Zone::of(args.data_type(0)), Patterns::new(args));
            args.try_write(&mut |row, out| Ok(patterns.at(row)?.write(moments.at(row), &zone, out).is_some()))
        }),
    function("from_unixtime(seconds VARCHAR|BIGINT|DOUBLE, pattern? VARCHAR) -> VARCHAR")
        .about("Formats the whole seconds since 1970.", "from_unixtime(86400)", "1970-01-02 00:00:00")
        .binds(|Call { mut args, call, .. }| {
            let seconds = call("trunc", vec![cast(args.remove(0), &DataType::Float64, true)?])?;
            let moment = call("try", vec![call("timezone", vec![Expr::text("UTC"), from_epoch(seconds, MICROS_PER_SECOND, call)?])?])?;
            call("date_format", vec![moment, args.pop().unwrap_or(Expr::text(DEFAULT_PATTERN))])
        }),
    function("unix_timestamp(x? VARCHAR|DATE|TIMESTAMP|TIMESTAMPTZ, pattern? VARCHAR) -> BIGINT").aliases(&["to_unix_timestamp"])
        .about("The seconds from 1970 to `x`, or to now. The pattern for text is by default `yyyy-MM-dd HH:mm:ss`.", "unix_timestamp('02.01.1970', 'dd.MM.yyyy')", "86400")
        .binds(|Call { mut args, call, .. }| {
            let moment = match args.first().map(Expr::data_type) {
                None => call("now", args)?,
                Some(TEXT) => {
                    args.resize(2, Expr::text(DEFAULT_PATTERN));
                    call("hive moment", args)?
                }
                Some(_) => args.remove(0),
            };
            call("//", vec![call("unix_micros", vec![moment])?, integer(MICROS_PER_SECOND)])
        }),
    function("to_date(x VARCHAR|DATE|TIMESTAMP|TIMESTAMPTZ, pattern? VARCHAR) -> DATE").aliases(&["try_to_date"])
        .about("The date, or NULL if the text is none.", "to_date('2024-03-09 14:05')", "2024-03-09")
        .binds(|mut call| match (call.type_of(0), call.args.len()) {
            (TEXT, 1) => call.finish(),
            (TEXT, _) => cast(call.delegate("hive moment")?, &DataType::Date32, false),
            _ => cast(call.args.remove(0), &DataType::Date32, false),
        })
        .runs(|args| args.try_map(|row| Ok(pattern::date(args.bytes(0)(row)).map(|(days, _)| days)))),
    function("try_to_timestamp(x VARCHAR|DATE|TIMESTAMP|TIMESTAMPTZ, pattern? VARCHAR) -> TIMESTAMP")
        .about("The timestamp, or NULL if the text is none.", "try_to_timestamp('9/3/2024 2 PM', 'd/M/yyyy h a')", "2024-03-09 14:00:00")
        .binds(|mut call| {
            let moment = if call.type_of(0) == TEXT { call.delegate("hive moment")? } else { call.args.remove(0) };
            cast(moment, &TIMESTAMP, false)
        }),
    function("dateadd(x VARCHAR|DATE|TIMESTAMP|TIMESTAMPTZ, days BIGINT) -> DATE").about("The date so many days later.", "dateadd('2024-02-28', 2)", "2024-03-01")
        .binds(|call| on_date(call)?.delegate("+")),
    function("add_months(x VARCHAR|DATE|TIMESTAMP|TIMESTAMPTZ, months BIGINT) -> DATE")
        .about("The same day so many months later, or that month's last.", "add_months('2024-01-31', 1)", "2024-02-29")
        .binds(|call| on_date(call)?.finish()).tries(|args| {
            let (days, months) = (args.values::<i32>(0), args.values::<i64>(1));
            args.checked("add_months", |row| {
                let date = Date::of(days.at(row));
                date.in_month(date.months().checked_add(months.at(row))?).days()
            })
        }),
    function("months_between(end VARCHAR|DATE|TIMESTAMP|TIMESTAMPTZ, start VARCHAR|DATE|TIMESTAMP|TIMESTAMPTZ, rounds? BOOLEAN) -> DOUBLE")
        .about("The months from `start` to `end`, with 31 days to a part of one, and by default 8 places. They are whole if both are the same or the last day of a month.",
            "months_between('2024-03-31', '2024-02-29')", "1.0")
        .binds(|mut call| {
            for at in 0..2 {
                call.args[at] = (call.call)("try_to_timestamp", vec![call.args[at].clone()])?;
            }
            call.args.resize(3, Expr::literal(Value::Boolean(true), DataType::Boolean));
            call.finish()
        })
        .runs(months_between),
    function("next_day(x VARCHAR|DATE|TIMESTAMP|TIMESTAMPTZ, weekday VARCHAR) -> DATE")
        .about("The first later date with this weekday, whose name may be cut to two or three letters.", "next_day('2024-03-09', 'Mon')", "2024-03-11")
        .binds(|call| on_date(call)?.finish()).runs(|args| {
            let (days, names) = (args.values::<i32>(0), args.texts(1));
            args.map_or_null(|row| {
                let is_named = |name: &&str| [&name[..2], &name[..3], name].iter().any(|name| name.eq_ignore_ascii_case(names.at(row)));
                let ahead = (DAY_NAMES.iter().position(is_named)? as i64 - calendar::weekday(days.at(row)) + 6) % 7 + 1;
                calendar::finite_days(i64::from(calendar::finite_days(days.at(row).into())?) + ahead)
            })
        }),
    function("from_utc_timestamp(x VARCHAR|DATE|TIMESTAMP|TIMESTAMPTZ, zone VARCHAR) -> TIMESTAMP")
        .about("What a zone's clocks show when those of UTC show `x`. The zone may be an offset, such as `GMT+8`.",
            "from_utc_timestamp('2024-03-09', 'Asia/Tokyo')", "2024-03-09 09:00:00")
        .binds(bind_shift).tries(|args| shift_zone(args, Zone::to_local, 1)),
    function("to_utc_timestamp(x VARCHAR|DATE|TIMESTAMP|TIMESTAMPTZ, zone VARCHAR) -> TIMESTAMP")
        .about("The reverse.", "to_utc_timestamp('2024-03-09', 'GMT+8')", "2024-03-08 16:00:00")
        .binds(bind_shift).tries(|args| shift_zone(args, earlier_moment, -1)),
    function("unix_date(x DATE) -> BIGINT").about("The days since 1970.", "unix_date(DATE '1970-01-02')", "1")
        .binds(|call| call.delegate_with("-", Expr::literal(Value::Integer(0), DataType::Date32))),
    function("date_from_unix_date(days BIGINT) -> DATE").about("The reverse.", "date_from_unix_date(1)", "1970-01-02")
        .binds(|call| call.delegate("make_date")),
    function("unix_seconds(x TIMESTAMPTZ) -> BIGINT").about("The seconds since 1970, rounded down.", "unix_seconds(TIMESTAMP '1970-01-01 00:00:01.9')", "1")
        .runs(|args| to_epoch(args, MICROS_PER_SECOND)),
    function("unix_millis(x TIMESTAMPTZ) -> BIGINT").about("The milliseconds.", "unix_millis(TIMESTAMP '1970-01-01 00:00:01.9')", "1900")
        .runs(|args| to_epoch(args, 1000)),
    function("unix_micros(x TIMESTAMPTZ) -> BIGINT").about("The microseconds.", "unix_micros(TIMESTAMP '1970-01-01 00:00:01.9')", "1900000")
        .runs(|args| to_epoch(args, 1)),
    function("timestamp_seconds(seconds NUMBER) -> TIMESTAMP").about("The time so many seconds after 1970 began in UTC.", "timestamp_seconds(1.5)", "1970-01-01 00:00:01.5")
        .binds(|call| bind_from_epoch(call, MICROS_PER_SECOND)),
    function("timestamp_millis(milliseconds BIGINT) -> TIMESTAMP").about("The same for milliseconds.", "timestamp_millis(1500)", "1970-01-01 00:00:01.5")
        .binds(|call| bind_from_epoch(call, 1000)),
    function("timestamp_micros(microseconds BIGINT) -> TIMESTAMP").about("The same for microseconds.", "timestamp_micros(15)", "1970-01-01 00:00:00.000015")
        .binds(|call| bind_from_epoch(call, 1)),
];

#[rustfmt::skip]
pub const INTERNAL: &[Builtin] = &[
    function("hive moment(text VARCHAR, pattern? VARCHAR) -> TIMESTAMPTZ")
        .binds(bind_pattern).costly().fails_if(has_varying_pattern).runs(|args| {
            let (texts, zone, mut patterns) = (args.bytes(0), Zone::of(args.to), (args.count() > 1).then(|| Patterns::new(args)));
            args.try_map(|row| {
                let moment = match &mut patterns {
                    Some(patterns) => patterns.at(row)?.parse(texts(row)),
                    None => pattern::timestamp(texts(row)),
                };
                Ok(moment.and_then(|moment| moment.offset.map_or_else(|| earlier_moment(&zone, moment.micros), |_| Some(moment.micros))))
            })
        }),
    function("hive trunc(x DATE, unit VARCHAR) -> DATE").runs(|args| {
        let (days, units) = (args.values::<i32>(0), args.texts(1));
        args.map_or_null(|row| {
            let (days, date) = (calendar::finite_days(days.at(row).into())?, Date::of(days.at(row)));
            let month = match &*units.at(row).to_ascii_lowercase() {
                "year" | "yyyy" | "yy" => 1,
                "quarter" | "q" => date.month - (date.month - 1) % 3,
                "month" | "mon" | "mm" => date.month,
                "week" => return calendar::finite_days(i64::from(days) + 1 - calendar::iso_weekday(days)),
                _ => return None,
            };
            Date { month, day: 1, ..date }.days()
        })
    }),
];

/// Makes a DATE of the first argument.
pub fn on_date(mut call: Call) -> Result<Call> {
    call.args[0] = (call.call)("to_date", vec![call.args[0].clone()])?;
    Ok(call)
}

/// The value as a TIMESTAMPTZ.
fn moment(value: Expr, call: BindByName) -> Result<Expr> {
    if value.data_type() == TEXT {
        call("hive moment", vec![value])
    } else {
        cast(value, &types::timestamp_tz(), false)
    }
}

fn has_varying_pattern(args: &[Expr], _: &DataType) -> bool {
    args.get(1).is_some_and(|pattern| pattern.as_value().is_none())
}

fn bind_pattern(call: Call) -> Result<Expr> {
    call.args.get(1).and_then(Expr::as_text).map(Pattern::new).transpose()?;
    call.in_zone()
}

/// The pattern that each row of the second argument spells.
struct Patterns<'a> {
    args: Args<'a>,
    last: Option<(&'a str, Pattern)>,
}

impl<'a> Patterns<'a> {
    fn new(args: &Args<'a>) -> Self {
        Self { args: *args, last: None }
    }

    fn at(&mut self, row: usize) -> Result<&Pattern> {
        let text = self.args.texts(1).at(row);
        let pattern =
            self.last.take().filter(|last| last.0 == text).map_or_else(|| Pattern::new(text), |last| Ok(last.1))?;
        Ok(&self.last.insert((text, pattern)).1)
    }
}

/// What the clocks of UTC show so many units after 1970.
fn from_epoch(count: Expr, unit_micros: i64, call: BindByName) -> Result<Expr> {
    let micros = call("trunc", vec![call("*", vec![count, cast(integer(unit_micros), &DataType::Int64, false)?])?])?;
    call("make_timestamp", vec![cast(micros, &DataType::Int64, false)?])
}

fn bind_from_epoch(Call { mut args, call, .. }: Call, unit_micros: i64) -> Result<Expr> {
    cast(call("timezone", vec![Expr::text("UTC"), from_epoch(args.remove(0), unit_micros, call)?])?, &TIMESTAMP, false)
}

fn to_epoch(args: &Args, unit_micros: i64) -> Result<ArrayRef> {
    let micros = args.values::<i64>(0);
    args.map_or_null(|row| calendar::is_finite(micros.at(row)).then(|| micros.at(row).div_euclid(unit_micros)))
}

fn months_between(args: &Args) -> Result<ArrayRef> {
    let (moments, rounds) = ([0, 1].map(|at| args.values::<i64>(at)), args.flags(2));
    args.map_or_null(|row| {
        let fields = |micros: i64| Some(calendar::split(micros)).filter(|_| calendar::is_finite(micros));
        let [(end, end_time), (start, start_time)] = [fields(moments[0].at(row))?, fields(moments[1].at(row))?];
        let (end, start) = (Date::of(end), Date::of(start));
        let months = (end.months() - start.months()) as f64;
        if end.day == start.day || end.day == end.month_length() && start.day == start.month_length() {
            return Some(months);
        }
        let seconds = 86_400 * (end.day - start.day) + end_time / MICROS_PER_SECOND - start_time / MICROS_PER_SECOND;
        let months = months + seconds as f64 / (31.0 * 86_400.0);
        Some(if rounds(row) { (months * 1e8 + 0.5).floor() / 1e8 } else { months })
    })
}

/// When a zone's clocks show a time. Of two such moments Java takes the first, and DuckDB the second.
fn earlier_moment(zone: &Zone, local: i64) -> Option<i64> {
    let later = zone.to_moment(local)?;
    let earlier =
        local.saturating_sub(i64::from(zone.offset(later.saturating_sub(MICROS_PER_DAY))) * MICROS_PER_SECOND);
    Some(if zone.to_local(earlier) == Some(local) { earlier } else { later })
}

fn bind_shift(mut call: Call) -> Result<Expr> {
    call.args[0] = (call.call)("try_to_timestamp", vec![call.args[0].clone()])?;
    call.args[1].as_text().map(zone_named).transpose()?;
    call.finish()
}

fn zone_named(name: &str) -> Result<WrittenZone> {
    let name = match name {
        "PST" => "America/Los_Angeles",
        "CST" => "America/Chicago",
        "IST" => "Asia/Kolkata",
        "CTT" => "Asia/Shanghai",
        "JST" => "Asia/Tokyo",
        _ => name,
    };
    let mut cursor = Cursor(name.as_bytes());
    parse::zone(&mut cursor).filter(|_| cursor.is_done()).map_or_else(|| Zone::named(name).map(WrittenZone::Named), Ok)
}

/// `sign` is the direction in which an offset moves the time.
fn shift_zone(args: &Args, shift: fn(&Zone, i64) -> Option<i64>, sign: i64) -> Result<ArrayRef> {
    let (moments, names, mut last) = (args.values::<i64>(0), args.texts(1), ("UTC", WrittenZone::Offset(0)));
    args.try_map(|row| {
        if names.at(row) != last.0 {
            last = (names.at(row), zone_named(names.at(row))?);
        }
        Ok(match &last.1 {
            WrittenZone::Named(zone) => shift(zone, moments.at(row)),
            WrittenZone::Offset(east) => calendar::interval(0, 0, sign * i64::from(*east) * MICROS_PER_SECOND)
                .and_then(|span| calendar::add_interval(moments.at(row), span)),
        })
    })
}
