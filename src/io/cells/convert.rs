//! Cells as a column of their type. Each type has a quick parser for its usual spelling; the
//! cells that it declines get a second, careful look.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, PrimitiveArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::*;
use serde::{Deserialize, Serialize};

use super::guess::{Dates, boolean};
use super::moment::{iso_date, time_of_day};
use super::number::{self, Numeral, Window};
use super::{Cells, Formats, Guess};
use crate::data::types::TEXT;
use crate::data::{Batch, plain};
use crate::error::Result;
use crate::expr::{self, Expr, Program, parse};

/// How one column is read.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub data_type: DataType,
    /// What the type rests on, unless it was declared.
    guess: Option<Guess>,
    decimal_mark: u8,
    dates: Dates,
}

pub struct Converted {
    pub column: ArrayRef,
    /// The rows, in order, whose values the type cannot hold. They are NULL in `column`.
    pub misfits: Vec<usize>,
}

impl Reading {
    /// A declared type still takes its decimal mark and its order of day and month from the guess.
    pub fn new(guess: Guess, declared: Option<DataType>, formats: &Formats) -> Self {
        let by_option = match (&declared, &formats.date, &formats.timestamp) {
            (Some(DataType::Timestamp(..)), _, Some(_)) => Dates::TimestampFormat,
            (Some(DataType::Date32), Some(_), _) => Dates::DateFormat,
            _ => Dates::Common(None),
        };
        Self {
            guess: declared.is_none().then_some(guess),
            data_type: declared.unwrap_or_else(|| guess.data_type()),
            decimal_mark: formats.spelling.decimal_mark.or(guess.decimal_mark()).unwrap_or(b'.'),
            dates: guess.date_spelling().unwrap_or(by_option),
        }
    }

    /// The reading that would hold this cell too, unless the type was declared.
    pub fn widened(&self, cell: &[u8], formats: &Formats) -> Option<Self> {
        let mut guess = self.guess?;
        guess.add(cell.trim_ascii(), formats);
        Some(Self::new(guess, None, formats))
    }

    pub fn convert(&self, cells: Cells, formats: &Formats) -> Result<Converted> {
        let pass = Pass { reading: self, cells, formats };
        let mark = self.decimal_mark;
        let numeral = |text: &[u8], read: &dyn Fn(Numeral) -> Option<i128>| {
            Numeral::scan(&formats.without_thousands(text), mark).and_then(read)
        };
        let moment = |text: &[u8]| self.dates.read(text, formats);
        let is_common = matches!(self.dates, Dates::Common(_));
        let converted = match &self.data_type {
            DataType::Utf8View => Converted { column: Arc::new(cells.texts(Some(formats))), misfits: Vec::new() },
            DataType::Boolean => {
                let (values, nulls, misfits) = pass.run(|_, text| boolean(text), &parse::boolean);
                Converted { column: Arc::new(BooleanArray::new(values.into(), nulls)), misfits }
            }
            DataType::Float64 | DataType::Float32 => {
                let careful = |text: &[u8]| {
                    let numeral = Numeral::scan(&formats.without_thousands(text), mark).and_then(|it| it.double());
                    numeral.or_else(|| number::named_double(text))
                };
                let quick = |window: &Window, text: &[u8]| {
                    number::quick_double(window, text.len(), mark)
                        .or_else(|| if mark == b'.' { number::pointed_double(text) } else { None })
                };
                pass.primitive::<Float64Type>(DataType::Float64, quick, &careful)
            }
            DataType::UInt64 | DataType::Decimal64(..) | DataType::Decimal128(..) => {
                let (precision, scale) = crate::data::types::decimal_digits(&self.data_type).unwrap_or((20, 0));
                let limit = 10u128.pow(precision.into());
                let fits = |number: &i128| number.unsigned_abs() < limit;
                pass.primitive::<Decimal128Type>(
                    DataType::Decimal128(precision, scale),
                    |window, text| number::quick_decimal(window, text.len(), mark, scale as u32).filter(fits),
                    &|text| numeral(text, &|numeral| numeral.scaled(scale as u32)).filter(fits),
                )
            }
            integer if integer.is_integer() => pass.primitive::<Int64Type>(
                DataType::Int64,
                |window, text| number::quick_integer(window, text.len()),
                &|text| numeral(text, &|numeral| numeral.scaled(0))?.try_into().ok(),
            ),
            DataType::Date32 => pass.primitive::<Date32Type>(
                DataType::Date32,
                |_, text| iso_date(text).filter(|_| is_common),
                &|text| moment(text).map_or_else(|| parse::date(text), |moment| moment.days()),
            ),
            DataType::Time64(_) => pass.primitive::<Time64MicrosecondType>(
                self.data_type.clone(),
                |_, text| time_of_day(text),
                &parse::time,
            ),
            DataType::Timestamp(TimeUnit::Nanosecond, _) => pass.primitive::<TimestampNanosecondType>(
                self.data_type.clone(),
                |_, text| moment(text).filter(|moment| !moment.has_zone)?.all_nanos(),
                &|text| moment(text).or_else(|| parse::timestamp(text).map(Into::into))?.all_nanos(),
            ),
            DataType::Timestamp(_, zone) => pass.primitive::<TimestampMicrosecondType>(
                self.data_type.clone(),
                |_, text| Some(moment(text).filter(|it| it.nanos == 0 && (zone.is_some() || !it.has_zone))?.micros),
                &|text| {
                    let moment = moment(text).or_else(|| parse::timestamp(text).map(Into::into))?;
                    (moment.nanos == 0).then_some(moment.micros)
                },
            ),
            _ => Converted { column: Arc::new(cells.texts(Some(formats))), misfits: Vec::new() },
        };
        if converted.column.data_type() == &self.data_type { Ok(converted) } else { self.narrow(converted) }
    }

    /// Casts to a declared type that has no parser of its own.
    fn narrow(&self, Converted { column: wide, mut misfits }: Converted) -> Result<Converted> {
        let column = match (wide.data_type(), &self.data_type) {
            (DataType::Decimal128(..), DataType::Decimal64(..)) => {
                let narrow = wide.as_primitive::<Decimal128Type>().unary::<_, Decimal64Type>(|number| number as i64);
                Arc::new(narrow.with_data_type(self.data_type.clone()))
            }
            (from, to) => {
                let cast = expr::cast(Expr::Column(0, from.clone()), to, true)?;
                plain(&Program::new(&cast)?.evaluate(&Batch::new(vec![wide.clone()], wide.len()))?)
            }
        };
        if column.null_count() > wide.null_count() {
            misfits.extend((0..wide.len()).filter(|&row| column.is_null(row) && wide.is_valid(row)));
            misfits.sort_unstable();
        }
        Ok(Converted { column, misfits })
    }

    /// Whether a guessed type stands after this value.
    fn admits(&self, text: &[u8], formats: &Formats) -> bool {
        self.widened(text, formats).is_none_or(|wider| {
            wider.data_type != TEXT
                && (&wider.data_type, wider.decimal_mark, wider.dates)
                    == (&self.data_type, self.decimal_mark, self.dates)
        })
    }
}

/// The conversion of one column of one batch.
struct Pass<'a> {
    reading: &'a Reading,
    cells: Cells<'a>,
    formats: &'a Formats,
}

impl Pass<'_> {
    #[inline(always)]
    fn primitive<T: ArrowPrimitiveType>(
        &self,
        data_type: DataType,
        quick: impl Fn(&Window, &[u8]) -> Option<T::Native>,
        careful: &dyn Fn(&[u8]) -> Option<T::Native>,
    ) -> Converted {
        let (values, nulls, misfits) = self.run(quick, careful);
        Converted {
            column: Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(data_type)),
            misfits,
        }
    }

    /// The values, the NULLs and the misfits.
    #[inline(never)]
    fn run<T: Copy + Default>(
        &self,
        quick: impl Fn(&Window, &[u8]) -> Option<T>,
        careful: &dyn Fn(&[u8]) -> Option<T>,
    ) -> (Vec<T>, Option<NullBuffer>, Vec<usize>) {
        let (cells, mut declined) = (self.cells, Vec::new());
        let mut values = vec![T::default(); cells.rows];
        for (row, value) in values.iter_mut().enumerate() {
            let (start, length) = cells.span(row);
            let rest = &cells.bytes[start..];
            match rest.first_chunk().and_then(|window| quick(window, rest.get(..length)?)) {
                Some(parsed) => *value = parsed,
                None => declined.push(row),
            }
        }
        let (nulls, misfits) =
            self.settle(&declined, &mut |row, text| careful(text).map(|it| values[row] = it).is_some());
        (values, nulls, misfits)
    }

    /// Sorts the declined rows into NULLs, misfits, and values that `store` takes.
    fn settle(
        &self,
        declined: &[usize],
        store: &mut dyn FnMut(usize, &[u8]) -> bool,
    ) -> (Option<NullBuffer>, Vec<usize>) {
        let Self { reading, cells, formats } = self;
        let named = if formats.has_named_nulls() { cells.nulls(formats) } else { None };
        if declined.is_empty() {
            return (named, Vec::new());
        }
        let (mut valid, mut misfits) = (BooleanBufferBuilder::new(cells.rows), Vec::new());
        valid.append_n(cells.rows, true);
        for &row in declined {
            match formats.value(cells.get(row)) {
                Some(text) if reading.admits(text, formats) && store(row, text) => continue,
                Some(_) => misfits.push(row),
                None => {}
            }
            valid.set_bit(row, false);
        }
        let nulls = NullBuffer::union(Some(&NullBuffer::new(valid.finish())), named.as_ref());
        (nulls.filter(|nulls| nulls.null_count() > 0), misfits)
    }
}
