//! Conversion of columns from one type to another.
//!
//! Each kernel makes NULL of a value that does not convert. That is `TRY_CAST`; `CAST` then fails
//! on the first new NULL.

pub mod json;
mod nested;
mod number;
pub mod time;

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{DataType, TimeUnit};

use super::args::Args;
use super::calendar;
use super::format::{self, Formatter};
use super::parse;
use super::word::{Exact, from_words, native};
use super::zone::Zone;
use crate::data::types::{self, BLOB, TEXT};
use crate::data::{Batch, plain};
use crate::error::{Error, Result};

/// `CAST` of every row. Text may arrive coded, and stays so if it is cast to text.
pub fn cast_column(column: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    convert(column, to, false)
}

/// An array that a program's code has made, in the type that was declared for it. A fraction is not rounded to an integer.
pub fn conform(made: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let made = crate::data::foreign::import(made)?;
    let (from, cast) = (made.data_type(), cast_column(&made, to)?);
    if to.is_integer() && from.is_numeric() && !from.is_integer() {
        let changed = arrow::compute::kernels::cmp::distinct(&cast_column(&cast, from)?, &made)?;
        let is_zero = |row: usize| crate::data::Value::at(&made, row) == crate::data::Value::float(-0.0);
        if let Some(row) = changed.values().set_indices().find(|&row| !is_zero(row)) {
            return Err(Error::data(format!(
                "{} is not a whole number, as {} needs",
                format::excerpt(&made, row),
                types::name(to)
            )));
        }
    }
    Ok(cast)
}

/// The batch with its TIMESTAMPTZs in this zone, so that they are formatted as its clocks show them.
pub fn in_zone(mut batch: Batch, zone: &str) -> Result<Batch> {
    if zone != "UTC" {
        for column in &mut batch.columns {
            *column = cast_column(column, &types::in_zone(column.data_type(), zone))?;
        }
    }
    Ok(batch)
}

/// Fails unless some values of type `from` convert to `to`.
pub fn check(from: &DataType, to: &DataType) -> Result<()> {
    use DataType::*;
    let is_number = |data_type: &DataType| data_type.is_numeric() || *data_type == Boolean;
    match (from, to) {
        _ if from == to || is_number(from) && is_number(to) => Ok(()),
        _ if types::is_json(from) || types::is_json(to) => Ok(()),
        (Null | Utf8View, _) | (_, Utf8View | Null) => Ok(()),
        (Date32 | Timestamp(..), Date32 | Timestamp(..)) | (Timestamp(..), Time64(_)) => Ok(()),
        (List(from), List(to)) | (Map(from, _), Map(to, _)) => check(from.data_type(), to.data_type()),
        (Struct(fields), Map(entry, _)) if !types::is_tuple(fields) => fields
            .iter()
            .try_for_each(|field| check(field.data_type(), types::fields(entry.data_type())[1].data_type())),
        (Struct(from), Struct(to)) if let Some(sources) = nested::sources(from, to) => {
            let pairs = sources.into_iter().zip(to).filter_map(|(source, to)| Some((&from[source?], to)));
            pairs.into_iter().try_for_each(|(from, to)| check(from.data_type(), to.data_type()))
        }
        _ => Err(Error::invalid(format!("cannot cast {} to {}", types::name(from), types::name(to)))),
    }
}

/// Whether some value of type `from` does not convert. Dates past the year 294,000 are overlooked.
pub fn can_fail(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to, Exact::of(from), Exact::of(to)) {
        (_, _, Some(from), Some(to)) => !to.covers(&from),
        (Null, ..) | (_, Utf8View, ..) | (_, Float32, Some(_), _) => false,
        _ if types::is_json(to) => *from == TEXT,
        (_, Float64 | Boolean, ..) => *from == TEXT || types::is_json(from),
        (
            Date32 | Timestamp(..),
            Date32 | Timestamp(TimeUnit::Second | TimeUnit::Millisecond | TimeUnit::Microsecond, _),
            ..,
        ) => false,
        _ => from != to,
    }
}

/// Whether a greater value never converts to a lesser one.
pub fn keeps_order(from: &DataType, to: &DataType) -> bool {
    // A zone's clocks may go back.
    let is_moment = |data_type: &DataType| {
        matches!(data_type, DataType::Date32 | DataType::Timestamp(..)) && Zone::of(data_type).is_utc()
    };
    from.is_numeric() && to.is_numeric() || is_moment(from) && is_moment(to)
}

/// `CAST`, or `TRY_CAST` with `or_null`.
pub fn convert(column: &ArrayRef, to: &DataType, or_null: bool) -> Result<ArrayRef> {
    if column.data_type() == to || matches!(column.data_type(), DataType::Dictionary(..)) && *to == TEXT {
        return Ok(column.clone());
    }
    let column = plain(column);
    check(column.data_type(), to)?;
    if column.logical_null_count() == column.len() {
        return Ok(new_null_array(to, column.len()));
    }
    let args = Args::of(&column, to);
    let converted = match (column.data_type(), to) {
        (_, DataType::Null) => new_null_array(to, column.len()),
        (from, &TEXT) if types::is_json(from) => crate::data::json::to_text(&column),
        (_, &TEXT) => to_text(&column),
        _ if types::is_json(to) => json::encode(&column, to)?,
        (from, _) if types::is_json(from) => return json::Decoder { is_strict: !or_null, convert }.decode(&args),
        (_, nested) if nested.is_nested() => nested::convert(&column, to, or_null, convert)?,
        (&TEXT, _) => from_text(&args)?,
        (from, _) if from.is_temporal() => time::convert(&args)?,
        _ => number::convert(&column, to),
    };
    if or_null || converted.logical_null_count() == column.null_count() {
        return Ok(converted);
    }
    let failed = (0..column.len()).find(|&row| column.is_valid(row) && (to.is_null() || converted.is_null(row)));
    Err(failure(&column, failed.unwrap_or(0), to))
}

fn failure(column: &ArrayRef, row: usize, to: &DataType) -> Error {
    if let Some(Err(error)) = types::is_json(to).then(|| json::read(&Args::of(column, to), 0, row)) {
        return error;
    }
    let reason = if *column.data_type() == TEXT { "" } else { ": it is out of range" };
    let hint = match to {
        DataType::Date32 | DataType::Timestamp(..) if reason.is_empty() => {
            "write it as YYYY-MM-DD [HH:MM:SS], read another format with strptime, or get NULL with TRY_CAST"
        }
        _ => "TRY_CAST gives NULL for a value that does not convert",
    };
    Error::data(format!("cannot convert {} to {}{reason}", format::excerpt(column, row), types::name(to)))
        .with_hint(hint)
}

fn to_text(column: &ArrayRef) -> ArrayRef {
    let (formatter, mut scratch) = (Formatter::new(column), Vec::new());
    let mut texts = StringViewBuilder::with_capacity(column.len());
    for row in 0..column.len() {
        texts.append_option((!formatter.is_null(row)).then(|| formatter.format(row, &mut scratch)));
    }
    Arc::new(texts.finish())
}

fn from_text(args: &Args) -> Result<ArrayRef> {
    let texts = args.texts(0);
    let text = |row: usize| texts.at(row).as_bytes();
    let each = || texts.column.iter().map(|text| text.map(str::as_bytes));
    match args.to {
        DataType::Boolean => Ok(Arc::new(each().map(|text| parse::boolean(text?)).collect::<BooleanArray>())),
        &BLOB => Ok(Arc::new(each().map(|text| parse::blob(text?)).collect::<BinaryViewArray>())),
        DataType::Float32 => args.try_map(|row| Ok(parse::float::<f32>(text(row)))),
        DataType::Float64 => args.try_map(|row| Ok(parse::double(text(row)))),
        DataType::Date32 => args.try_map(|row| Ok(parse::date_of_timestamp(text(row)))),
        DataType::Interval(_) => args.try_map(|row| Ok(parse::interval(text(row)))),
        DataType::Time64(_) => args.try_map(|row| {
            let of_timestamp = || parse::timestamp(text(row)).map(|moment| calendar::split(moment.local_micros()).1);
            Ok(parse::time(text(row)).or_else(of_timestamp))
        }),
        DataType::Timestamp(unit, has_zone) => {
            let zone = has_zone.is_some().then(|| Zone::of(args.to));
            args.try_map(|row| {
                Ok(parse::timestamp(text(row)).and_then(|moment| time::of_moment(moment, *unit, zone.as_ref())))
            })
        }
        exact => {
            let range = Exact::of(exact).ok_or_else(|| Error::unsupported(format!("the type {exact}")))?;
            let is_integer = exact.is_integer();
            let numbers = Args { to: &types::HUGEINT, ..*args }.try_map(|row| {
                let number = if is_integer {
                    parse::integer(text(row))
                } else {
                    parse::decimal(text(row), 38, range.scale as i8)
                };
                Ok(number.filter(|&number| range.holds(number)))
            })?;
            Ok(from_words(native::<i128>(&numbers), numbers.nulls().cloned(), exact))
        }
    }
}
