//! Cells as a column of their type. Numbers go through a vectorized kernel first. Each type has a
//! quick parser for its usual spelling, and the cells that this declines get a careful look.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, NullArray, PrimitiveArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::*;
use bytemuck::cast_vec;
use serde::{Deserialize, Serialize};

use super::guess::{Dates, boolean};
use super::lanes::Head;
use super::moment::{Moment, iso_date, time_of_day};
use super::number::{self, DECLINED, Numeral};
use super::{Cells, Formats, Guess};
use crate::data::cpu::vectorized;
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

    /// For a column with no values, so that it fits any use. The first value widens it.
    pub fn untyped(guess: Guess, formats: &Formats) -> Self {
        Self { data_type: DataType::Null, ..Self::new(guess, None, formats) }
    }

    fn drops_nanos(&self) -> bool {
        self.guess.is_some_and(|guess| guess.drops_nanos())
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
        let any_moment = |text: &[u8], has_zone: bool| {
            let moment = moment(text).or_else(|| parse::timestamp(text).map(Moment::from))?;
            match has_zone {
                true => moment.in_zone(&formats.zone),
                false => Some(if is_common { moment.local() } else { moment }),
            }
        };
        let drops_nanos = self.drops_nanos();
        let converted = match &self.data_type {
            DataType::Null => {
                let misfits = (0..cells.rows).filter(|&row| formats.value(cells.get(row)).is_some()).collect();
                Converted { column: Arc::new(NullArray::new(cells.rows)), misfits }
            }
            DataType::Utf8View => Converted { column: cells.texts(Some(formats))?, misfits: Vec::new() },
            DataType::Boolean => {
                let (values, nulls, misfits) = pass.run(pass.all(), boolean, &parse::boolean);
                Converted { column: Arc::new(BooleanArray::new(values.into(), nulls)), misfits }
            }
            DataType::Float64 | DataType::Float32 => {
                let careful = |text: &[u8]| {
                    let numeral = Numeral::scan(&formats.without_thousands(text), mark).and_then(|it| it.double());
                    numeral.or_else(|| number::named_double(text))
                };
                let quick = |text: &[u8]| {
                    let pointed = if mark == b'.' { number::pointed_double(text) } else { None };
                    pointed.or_else(|| number::long_integer(text).filter(|it| it.abs() <= 1 << 53).map(|it| it as f64))
                };
                let (bits, rows) = pass.lanes(
                    #[inline(always)]
                    move |head| number::double(head, mark),
                );
                pass.primitive::<Float64Type>(DataType::Float64, (cast_vec(bits), rows), quick, &careful)
            }
            DataType::UInt64 | DataType::Decimal64(..) | DataType::Decimal128(..) => {
                let (precision, scale) = crate::data::types::decimal_digits(&self.data_type).unwrap_or((20, 0));
                let limit = 10u128.pow(precision.into());
                let fits = |number: &i128| number.unsigned_abs() < limit;
                let (places, integer_unit) = (scale.min(8) as u32, 10i128.pow(scale as u32));
                let (unit, rest_unit) = (10u32.pow(places), 10i128.pow(scale as u32 - places));
                let (sizes, mut rows) = pass.lanes(
                    #[inline(always)]
                    move |head| number::decimal(head, mark, places, unit),
                );
                let widen = |(row, size): (usize, u64)| {
                    let number = Some(i128::from(size as i64).saturating_mul(rest_unit)).filter(fits);
                    number.unwrap_or_else(|| {
                        rows.push(row);
                        0
                    })
                };
                let numbers = sizes.into_iter().enumerate().map(widen).collect();
                rows.sort_unstable();
                pass.primitive::<Decimal128Type>(
                    DataType::Decimal128(precision, scale),
                    (numbers, rows),
                    |text| i128::from(number::long_integer(text)?).checked_mul(integer_unit).filter(fits),
                    &|text| numeral(text, &|numeral| numeral.scaled(scale as u32)).filter(fits),
                )
            }
            integer if integer.is_integer() => {
                let (bits, rows) = pass.lanes(number::integer);
                let careful = |text: &[u8]| numeral(text, &|numeral| numeral.scaled(0))?.try_into().ok();
                pass.primitive::<Int64Type>(DataType::Int64, (cast_vec(bits), rows), number::long_integer, &careful)
            }
            DataType::Date32 => pass.primitive::<Date32Type>(
                DataType::Date32,
                pass.all(),
                |text| iso_date(text).filter(|_| is_common),
                &|text| moment(text).map_or_else(|| parse::date(text), |moment| moment.local().days()),
            ),
            DataType::Time64(_) => {
                pass.primitive::<Time64MicrosecondType>(self.data_type.clone(), pass.all(), time_of_day, &parse::time)
            }
            DataType::Timestamp(TimeUnit::Nanosecond, zone) => pass.primitive::<TimestampNanosecondType>(
                self.data_type.clone(),
                pass.all(),
                |text| moment(text).filter(|moment| moment.has_zone == zone.is_some())?.all_nanos(),
                &|text| any_moment(text, zone.is_some())?.all_nanos(),
            ),
            DataType::Timestamp(_, zone) => pass.primitive::<TimestampMicrosecondType>(
                self.data_type.clone(),
                pass.all(),
                |text| {
                    let fits = |it: &Moment| (it.nanos == 0 || drops_nanos) && zone.is_some() == it.has_zone;
                    Some(moment(text).filter(fits)?.micros)
                },
                &|text| Some(any_moment(text, zone.is_some()).filter(|it| it.nanos == 0 || drops_nanos)?.micros),
            ),
            _ => Converted { column: cells.texts(Some(formats))?, misfits: Vec::new() },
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
                && (&wider.data_type, wider.decimal_mark, wider.dates, wider.drops_nanos())
                    == (&self.data_type, self.decimal_mark, self.dates, self.drops_nanos())
        })
    }
}

/// A value for each row, and in order, the rows whose values are still to be found.
type Begun<T> = (Vec<T>, Vec<usize>);

/// The conversion of one column of one batch.
struct Pass<'a> {
    reading: &'a Reading,
    cells: Cells<'a>,
    formats: &'a Formats,
}

impl Pass<'_> {
    fn all<T: Copy + Default>(&self) -> Begun<T> {
        (vec![T::default(); self.cells.rows], (0..self.cells.rows).collect())
    }

    #[inline(never)]
    #[expect(clippy::redundant_closure, reason = "it carries the attribute that inlines the kernel")]
    fn lanes(&self, kernel: impl Fn(Head) -> u64) -> Begun<u64> {
        let (mut values, mut declined) = (
            self.cells.map_heads(
                #[inline(always)]
                move |head| kernel(head),
            ),
            Vec::new(),
        );
        vectorized(
            #[inline(always)]
            || {
                for (group, values) in values.chunks_mut(64).enumerate() {
                    let is_declined = |(lane, value): (usize, &u64)| u64::from(*value == DECLINED) << lane;
                    let mut lanes = values.iter().enumerate().map(is_declined).fold(0, |all, lane| all | lane);
                    while lanes != 0 {
                        let lane = lanes.trailing_zeros() as usize;
                        declined.push(64 * group + lane);
                        (values[lane], lanes) = (0, lanes & (lanes - 1));
                    }
                }
            },
        );
        (values, declined)
    }

    #[inline(always)]
    fn primitive<T: ArrowPrimitiveType>(
        &self,
        data_type: DataType,
        begun: Begun<T::Native>,
        quick: impl Fn(&[u8]) -> Option<T::Native>,
        careful: &dyn Fn(&[u8]) -> Option<T::Native>,
    ) -> Converted {
        let (values, nulls, misfits) = self.run(begun, quick, careful);
        Converted {
            column: Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(data_type)),
            misfits,
        }
    }

    /// The values, the NULLs and the misfits.
    #[inline(never)]
    fn run<T>(
        &self,
        (mut values, mut declined): Begun<T>,
        quick: impl Fn(&[u8]) -> Option<T>,
        careful: &dyn Fn(&[u8]) -> Option<T>,
    ) -> (Vec<T>, Option<NullBuffer>, Vec<usize>) {
        let cells = self.cells;
        declined.retain(|&row| quick(cells.get(row)).map(|parsed| values[row] = parsed).is_none());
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
